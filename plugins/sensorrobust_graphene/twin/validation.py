"""Fit each channel on the start of a recording, and validate it on the held-out rest."""

import math
from dataclasses import dataclass

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError

from .conditions import Conditions
from .fitting import FITTED_FRACTION, fit_channel
from .identifiability import find_undetermined_parameters
from .model import ChannelModel

_MIN_FITTED_ROWS = 50
_MIN_HOLDOUT_ROWS = 15
_MIN_DETRENDED_R2 = 0.5


@dataclass(frozen=True, kw_only=True)
class ChannelValidation:
    """One fitted channel, with its scores on the held-out rows."""

    model: ChannelModel
    r2: float
    detrended_r2: float
    """R² after removing a linear trend from both the readings and the predictions."""
    undetermined: list[str]
    residuals: Floats
    """On the fitted rows; 0 where there is no reading."""

    def explain_rejection(self, min_r2: float) -> str | None:
        """Return why this channel fails validation, or None if it passes."""
        if not self.r2 >= min_r2:
            return f"held-out R² of {self.r2:.6g} is below --min-r2={min_r2:g}"
        min_detrended_r2 = min(min_r2, _MIN_DETRENDED_R2)
        if not self.detrended_r2 >= min_detrended_r2:
            return (
                f"detrended R² of {self.detrended_r2:.3g} is below {min_detrended_r2:g}, so the fit explains a linear "
                "trend and not the gas response"
            )
        return None


def find_holdout_start(conditions: Conditions) -> int:
    """Return the index of the first held-out row. Rows without a concentration do not count in `FITTED_FRACTION`."""
    labelled_rows = np.flatnonzero(~np.isnan(conditions.concentration))
    min_row_count = math.ceil(_MIN_FITTED_ROWS / FITTED_FRACTION)
    if len(labelled_rows) < min_row_count:
        raise SensorRobustError(
            f"A twin requires at least {min_row_count} rows with a concentration, got {len(labelled_rows)}. "
            "Use a longer recording."
        )
    holdout_start = int(labelled_rows[round(FITTED_FRACTION * len(labelled_rows))])
    history = conditions.history
    for label, rows in ("first 70 %", slice(holdout_start)), ("last 30 %", slice(holdout_start, None)):
        if not np.ptp(history.concentration[rows]) or not history.step_s[rows].any():
            raise SensorRobustError(
                f"The concentration or the time is constant in the {label} of the recording, so a twin cannot be "
                "both fitted and validated. Use a recording in which the concentration varies throughout."
            )
    return holdout_start


def fit_and_validate_channel(
    name: str, readings: Floats, conditions: Conditions, holdout_start: int
) -> ChannelValidation:
    """Fit the rows before `holdout_start`, then score a forecast of the later rows from the concentration alone."""
    readings = np.where(np.isnan(conditions.concentration), np.nan, readings)
    valid_rows = np.flatnonzero(~np.isnan(readings))
    fitted_rows, holdout_rows = valid_rows[valid_rows < holdout_start], valid_rows[valid_rows >= holdout_start]
    holdout_readings = readings[holdout_rows]
    _validate_readings(name, readings[fitted_rows], "first 70 %", _MIN_FITTED_ROWS)
    _validate_readings(name, holdout_readings, "last 30 %", _MIN_HOLDOUT_ROWS)

    history = conditions.history
    fitted_history, fitted_readings = history.take_prefix(holdout_start), readings[:holdout_start]
    model = fit_channel(fitted_history, fitted_readings)
    residuals = np.nan_to_num(readings - model.predict_readings(history))
    holdout_errors, holdout_elapsed_s = residuals[holdout_rows], history.elapsed_s[holdout_rows]

    def compute_detrended_variance(values: Floats) -> float:
        trend = np.polynomial.Polynomial.fit(holdout_elapsed_s, values, 1)(holdout_elapsed_s)
        # The second term keeps rounding error from deciding the ratio when the readings are linear.
        return float(np.var(values - trend) + 1e-12 * holdout_readings.var())

    return ChannelValidation(
        model=model,
        r2=float(1 - np.mean(holdout_errors**2) / holdout_readings.var()),
        detrended_r2=1 - compute_detrended_variance(holdout_errors) / compute_detrended_variance(holdout_readings),
        undetermined=find_undetermined_parameters(model, fitted_history, fitted_readings),
        residuals=residuals[:holdout_start],
    )


def _validate_readings(name: str, readings: Floats, label: str, min_count: int) -> None:
    if len(readings) < min_count or not np.ptp(readings):
        raise SensorRobustError(
            f"Channel {name!r} must have at least {min_count} readings and 2 distinct values in the {label} of the "
            f"recording, got {len(readings)} and {len(np.unique(readings))}. Remove it from `channels`."
        )
