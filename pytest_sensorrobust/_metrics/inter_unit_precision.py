"""Precision between co-located units, as the US EPA and CEN/TS 17660-1 define it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from .._types.metric import Metric, Series

# Without a minimum, one unit that stops early would exclude all later rows of the other units.
_MIN_SHARED_ROW_FRACTION = 0.5
_UNDEFINED_REASON = (
    "it requires two or more units, with at least half of their rows at timestamps that all units share. "
    "Set `unit_id` or `units`; list a unit that stopped early in `skip_units`; if the clocks differ, set `average`"
)


class _Scatter(NamedTuple):
    """Statistics over the timestamps at which every unit has exactly one prediction."""

    sum_of_squares: float
    """Of the differences from the units' mean at each timestamp."""
    time_count: int
    unit_count: int
    mean: float

    @property
    def precision_sd(self) -> float:
        return math.sqrt(self.sum_of_squares / (self.time_count * self.unit_count - 1))


def _compute_scatter(series: Series) -> _Scatter | None:
    timeline = series.timeline
    unit_count = len(timeline.units)
    timestamps = timeline.seconds
    if timeline.time is None:  # The rows of simulated units are then matched by their index within the unit.
        timestamps = timestamps - timeline.unit_starts[timeline.unit]
    _, time_indices, rows_per_time = np.unique(timestamps, return_inverse=True, return_counts=True)
    units_per_time = np.bincount(np.unique(time_indices * unit_count + timeline.unit) // unit_count)
    is_flagged_time = np.bincount(time_indices, np.isnan(series.predictions)) > 0
    is_shared = ((rows_per_time == unit_count) & (units_per_time == unit_count) & ~is_flagged_time)[time_indices]
    if unit_count < 2 or is_shared.mean() < _MIN_SHARED_ROW_FRACTION:
        return None
    predictions, time_indices = series.predictions[is_shared], time_indices[is_shared]
    residuals = predictions - (np.bincount(time_indices, predictions) / unit_count)[time_indices]
    return _Scatter(float(residuals @ residuals), len(predictions) // unit_count, unit_count, float(predictions.mean()))


def _compute_standard_deviation(series: Series) -> float:
    scatter = _compute_scatter(series)
    if scatter is None:
        return math.nan
    return scatter.precision_sd


def _compute_between_unit_sd(series: Series) -> float:
    scatter = _compute_scatter(series)
    if scatter is None:
        return math.nan
    return math.sqrt(scatter.sum_of_squares / (scatter.time_count * (scatter.unit_count - 1)))


def _compute_coefficient_of_variation(series: Series) -> float:
    scatter = _compute_scatter(series)
    if scatter is not None and scatter.mean > 0:
        return 100 * scatter.precision_sd / scatter.mean
    return math.nan


_build_precision_metric = partial(
    Metric, across_units=True, worse="higher", reference="clean_predictions", value_range=(0, math.inf)
)

PRECISION_METRICS = (
    _build_precision_metric(
        name="precision_sd",
        unit_of_measure="{target}",
        summary="Standard deviation between units",
        measure=_compute_standard_deviation,
        undefined_when=_UNDEFINED_REASON,
    ),
    _build_precision_metric(
        name="precision_cv",
        unit_of_measure="%",
        summary="Standard deviation between units, in percent of the mean prediction",
        measure=_compute_coefficient_of_variation,
        undefined_when=(
            "it requires a mean prediction above 0; otherwise limit precision_sd. "
            f"Like precision_sd, {_UNDEFINED_REASON}"
        ),
    ),
    _build_precision_metric(
        name="between_unit_sd",
        unit_of_measure="{target}",
        summary="Standard deviation between units, with M − 1 degrees of freedom at each time for M units",
        measure=_compute_between_unit_sd,
        undefined_when=_UNDEFINED_REASON,
    ),
)
