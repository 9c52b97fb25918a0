"""The limits that keep a model from passing by flagging its rows, or by widening its interval."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._metrics.self_assessment import AVAILABILITY_METRIC, FLAG_DISAGREEMENT_METRIC, INTERVAL_WIDTH_METRIC
from .._types.cache import cache_per_instance
from .._types.metric import FailureDetail
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .evaluated_point import EvaluatedPoint
from .limits import Limit
from .quantities import MetricQuantity, Quantity
from .slices import DataSlice, SliceCoverage

DEFAULT_MIN_AVAILABILITY = 0.75
DEFAULT_MAX_FLAG_DISAGREEMENT = 0.05


class DefaultAvailability(MetricQuantity):
    """`availability`, for a model that can flag, in a check without `min_availability`."""

    is_always_reported = True

    def __init__(self) -> None:
        super().__init__(AVAILABILITY_METRIC)

    def is_vacuous(self, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
        return not point.result.can_flag

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(text="errors are scored on the other rows only; to accept fewer, set `min_availability`")


class UnperturbedAvailability(Quantity):
    """`availability` without the point's perturbations."""

    name, scope, worse = "unperturbed_availability", "slice", "lower"
    value_range = (0, 1)

    def is_vacuous(self, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
        return not (point.result.can_flag and point.perturbations)

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        return point.metrics.clean.get_value(AVAILABILITY_METRIC, data_slice)

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(
            text="the model flags these rows without the perturbations too, so its flags say nothing about them. "
            "If they are right, leave those rows out: with `where`, or with a narrower profile"
        )


class UnflaggedAmount(Quantity):
    """A preset's amount of data, `base`, without the averaging periods that flags leave incomplete."""

    scope, worse = "unit", "lower"

    def __init__(self, base: Quantity) -> None:
        self.name, self._base = f"unflagged_{base.name}", base

    def is_vacuous(self, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
        return not point.result.can_flag

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        fraction = _compute_complete_fraction(point, point.partition.get_coverage(data_slice))
        return round(fraction * self._base.compute_value(point, data_slice, options), 9)

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(text="the protocol counts a flagged row as lost; to accept more, set `min_availability`")


@cache_per_instance
def _compute_complete_fraction(point: EvaluatedPoint, coverage: SliceCoverage) -> float:
    """Return the fraction of a unit's scored periods that still reach `completeness` without their flagged rows."""
    partition, masks = point.partition, []
    for data_slice in coverage.slices:
        if data_slice.size and data_slice.period_starts is not None:
            is_flagged = point.metrics.outputs.select_output("fault", data_slice)
            seconds = partition.row_weights[partition.raw_rows[data_slice.rows]] / MICROSECONDS_PER_SECOND
            unflagged_seconds = np.add.reduceat(seconds * ~is_flagged, data_slice.period_starts)
            has_flag = np.logical_or.reduceat(is_flagged, data_slice.period_starts)
            masks.append(~has_flag | (unflagged_seconds >= partition.min_complete_seconds))
    return float(np.concatenate(masks).mean())


class DefaultFlagDisagreement(MetricQuantity):
    """`flag_disagreement`, in a check that limits a disagreement, which leaves flagged rows out."""

    def __init__(self) -> None:
        super().__init__(FLAG_DISAGREEMENT_METRIC)

    def is_vacuous(self, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
        return not (point.result.can_flag or point.metrics.original.can_flag)

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(
            text="the outputs cannot be compared on these rows; to accept more, set `max_flag_disagreement`"
        )


class DefaultIntervalWidth(MetricQuantity):
    """`interval_width`, in a check that limits `interval_coverage` and has no `max_interval_width`."""

    def __init__(self) -> None:
        super().__init__(INTERVAL_WIDTH_METRIC)

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(
            text="the interval is wider than the range of all targets, so its coverage says nothing. Flag such rows, "
            "or set `max_interval_width`"
        )


DEFAULT_AVAILABILITY_LIMIT = Limit("min_availability", DefaultAvailability(), DEFAULT_MIN_AVAILABILITY)
UNPERTURBED_AVAILABILITY_LIMIT = Limit(
    "min_unperturbed_availability", UnperturbedAvailability(), DEFAULT_MIN_AVAILABILITY
)
DEFAULT_FLAG_DISAGREEMENT_LIMIT = Limit(
    "max_flag_disagreement", DefaultFlagDisagreement(), DEFAULT_MAX_FLAG_DISAGREEMENT
)
