"""The fits that `calibrate` and `recalibrate` share, and the rows that one fit uses."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._loading.user_code import import_object, is_import_reference, use_import_paths
from .._pipeline.predictions import CorrectionFault, CorrectionFaults
from .._pipeline.probes import is_constant
from .._pipeline.row_selection import is_present
from .._pipeline.scaler_checks import is_row_wise
from .._types.errors import SensorRobustError, errors_from
from .._types.signals import Truth
from .._types.timeline import Floats, Indices

_SINGULAR_VALUE_RATIO = 1e-7


class Stage(IntEnum):
    """What a fit corrects, in the order of the pipeline."""

    SIGNALS = 0
    MODEL = 1
    PREDICTIONS = 2


_STAGE_BY_FIT = {
    "line": Stage.PREDICTIONS,
    "offset": Stage.PREDICTIONS,
    "channels": Stage.SIGNALS,
    "direct_standardisation": Stage.SIGNALS,
    "refit": Stage.MODEL,
}


class FitError(Exception):
    """One unit's rows do not determine the fit. The message continues a sentence about those rows."""


@dataclass(frozen=True)
class Fit:
    """The `fit` of `calibrate` or `recalibrate`, which `key` names."""

    method: str | Callable[..., Any]
    key: str
    base_directory: Path = field(compare=False)
    """The directory that `method` is imported from, if it is `module:function`."""

    def __post_init__(self) -> None:
        method = self.method
        if not (callable(method) or is_import_reference(method) or method in tuple(_STAGE_BY_FIT)):
            names = ", ".join(f'"{name}"' for name in _STAGE_BY_FIT)
            raise SensorRobustError(f'{self.key}.fit must be {names} or "module:function", got {method!r}.')

    @property
    def name(self) -> str:
        return str(getattr(self.method, "__name__", self.method))

    @property
    def stage(self) -> Stage:
        if callable(self.method):
            return Stage.PREDICTIONS
        return _STAGE_BY_FIT.get(self.method, Stage.PREDICTIONS)

    @cached_property
    def function(self) -> Any:
        """The user's function, or None for a built-in fit."""
        if callable(self.method):
            return self.method
        if self.method in _STAGE_BY_FIT:
            return None
        return import_object(self.method, self.base_directory)


class CalibrationWindow(NamedTuple):
    """The rows that one fit uses on one unit, and those that it corrects. An exposure counts as its last raw row."""

    unit: str | None
    subject: str
    """The start of a fault's message, such as "the calibration"."""
    hint: str
    """How to select more rows."""
    fault_age: float
    """The age, in seconds, from which the unit fails if the fit does."""
    calibration_rows: Indices
    corrected_rows: Indices | slice
    min_row_counts: tuple[int, ...]
    """For each gas. 0 if no corrected row is scored for it."""
    min_target_stds: tuple[float, ...]

    def add_faults(self, faults: CorrectionFaults, error: FitError, columns: Iterable[int] | None = None) -> None:
        """Fail the unit for the gases in `columns`, or for all. An earlier fault is kept."""
        for column in range(len(self.min_row_counts)) if columns is None else columns:
            key = self.unit, column
            if key not in faults or self.fault_age < faults[key].start_age:
                faults[key] = CorrectionFault(f"{self.subject} {error}", self.fault_age)

    def validate_row_count(self, row_count: int, min_row_count: int) -> None:
        if row_count >= min_row_count:
            return
        message = f"has {row_count:,} rows and requires at least {min_row_count:,}"
        if (unusable_count := len(self.calibration_rows) - row_count) > 0:
            message += f"; {unusable_count:,} more lack a target or an input, or lie in a warm-up or incomplete window"
        raise FitError(f"{message}. {self.hint}")

    def validate_targets_vary(self, fit: Fit, targets_by_column: Mapping[int, NDArray[Any]]) -> None:
        """Raise unless the targets of at least one of the gases vary enough to determine a slope."""
        for column, targets in targets_by_column.items():
            min_std = self.min_target_stds[column]
            if len(targets) and not is_constant(targets) and (not min_std or targets.std() > min_std):
                return
        message = f'has one target only, or too little variation in its targets, for fit = "{fit.name}". {self.hint}'
        if fit.method == "line":
            message += '. For one target, set fit = "offset"'
        raise FitError(message)


class FittedWindows(NamedTuple):
    """A calibration or a recalibration, laid on the rows of one evaluator."""

    fit: Fit
    windows: list[CalibrationWindow]


def select_targets(truth: Truth, rows: Indices) -> dict[int, NDArray[Any]]:
    """Return the targets that the raw `rows` have, by column."""
    if truth.targets is None:
        return {}
    return {column: targets[is_present(targets)] for column, targets in enumerate(truth.targets[rows].T)}


def fit_predictions(
    fit: Fit, window: CalibrationWindow, column: int, predictions: Floats, targets: Floats
) -> Callable[[Floats], Floats]:
    """Return the correction that maps the `predictions` of one gas to their `targets`."""
    min_row_count = 2 if fit.method == "line" else 1
    window.validate_row_count(len(targets), max(min_row_count, window.min_row_counts[column]))
    if fit.function:
        return _call_user_fit(fit, predictions, targets)
    mean_prediction, mean_target = predictions.mean(), targets.mean()
    slope = 1.0
    if fit.method == "line":
        window.validate_targets_vary(fit, {column: targets})
        if is_constant(predictions):
            raise FitError(f'has constant predictions, so fit = "line" is singular. {window.hint}')
        centred = predictions - mean_prediction
        slope = float(centred @ (targets - mean_target) / (centred @ centred))
    return lambda values: (values - mean_prediction) * slope + mean_target


def _call_user_fit(fit: Fit, predictions: Floats, targets: Floats) -> Callable[[Floats], Floats]:
    hint = "`fit` must take predictions and targets, and return a function."

    def correct_values(values: Floats) -> Floats:
        # Fitted right before each use, since the function may reuse one estimator for all units.
        with errors_from("`fit`", hint), use_import_paths(fit.base_directory):
            try:
                apply_correction = fit.function(predictions.copy(), targets.copy())
            except np.linalg.LinAlgError as error:
                singular_error = FitError(f"is singular: `fit` raised {error!r}")
            else:
                return _apply_row_wise(fit, apply_correction, values)
        raise singular_error

    return correct_values


def _apply_row_wise(fit: Fit, apply_correction: Callable[[Floats], Any], values: Floats) -> Floats:
    def transform_rows(table: Floats) -> Floats:
        return np.asarray(apply_correction(table[:, 0].copy()), float).reshape(table.shape)

    corrected = transform_rows(values[:, None])
    if not is_row_wise(transform_rows, values[:, None], corrected):
        raise SensorRobustError(
            f"The function that {fit.key}.fit returns depends on the other predictions that it gets, which can hide a "
            "drift. Compute its statistics from the calibration's predictions alone."
        )
    return corrected[:, 0]


def fit_channels(
    fit: Fit, window: CalibrationWindow, channels: tuple[str, ...], readings: Floats, reference: Floats
) -> tuple[Floats, Floats]:
    """Return the weights and the offsets that map `readings` to `reference`, which have the shape (rows, channels).

    The weights are a gain for each channel, or a matrix of shape (channels, channels).
    """
    for name, column, reference_column in zip(channels, readings.T, reference.T, strict=True):
        if is_constant(column) or is_constant(reference_column):
            owner = "this unit" if is_constant(column) else "the trained units"
            raise FitError(f'has a constant {name!r} on {owner}, so fit = "{fit.name}" is singular. {window.hint}')
    mean_reading, mean_reference = readings.mean(axis=0), reference.mean(axis=0)
    centred, centred_reference = readings - mean_reading, reference - mean_reference
    squares = np.einsum("rc,rc->c", centred, centred)
    if fit.method == "channels":
        gains = np.einsum("rc,rc->c", centred, centred_reference) / squares
        return gains, mean_reference - mean_reading * gains
    norms = np.sqrt(squares)  # Scaled columns make the rank independent of the channels' units.
    weights, _, rank, _ = np.linalg.lstsq(centred / norms, centred_reference, rcond=_SINGULAR_VALUE_RATIO)
    if rank < len(channels):
        raise FitError(
            f'has {rank} independent channel(s) of {len(channels)}, so fit = "{fit.name}" is singular. {window.hint}. '
            'With few independent gases, set fit = "channels"'
        )
    weights /= norms[:, None]
    return weights, mean_reference - mean_reading @ weights
