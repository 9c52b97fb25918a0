"""What a limit can bound: a metric, or an analysis that takes many evaluations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, Literal

from .._types.metric import FailureDetail, Metric, ValueRange
from .._types.signals import Task
from .evaluated_point import EvaluatedPoint
from .metric_cache import MetricCache, compute_inter_unit_metric
from .slices import DataSlice

type Mode = Literal["ratio", "drop", "regression"]
MODES: tuple[Mode, ...] = ("ratio", "drop", "regression")
_UNBOUNDED_RANGE: ValueRange = (-math.inf, math.inf)
_get_metrics, _get_clean_metrics = attrgetter("metrics"), attrgetter("metrics.clean")


class Quantity(ABC):
    """Has a value in each data slice of an evaluated point."""

    name: str
    metric: Metric | None = None
    mode: Mode | None = None
    needs_perturbation: bool = False
    """Whether every model has the same value at the unperturbed point."""
    worse: Literal["higher", "lower"] | None = None
    scope: Literal["slice", "unit", "fleet", "global"] = "global"
    """What it has one value for."""
    is_error: bool = False
    """Whether it compares the predictions with the targets or with the original model's."""
    is_relative: bool = False
    """Whether it compares one output with another: the unperturbed one, the original model's or another unit's."""
    value_range: ValueRange | Mapping[Task, ValueRange] = _UNBOUNDED_RANGE
    """As `Metric.value_range`."""
    is_always_reported: bool = False
    """Whether an implicit limit on it is listed also where it holds."""

    @property
    def is_data_size(self) -> bool:
        """Whether it counts the data, whatever the model predicts."""
        return self.name == "rows" or self.scope == "unit"

    @property
    def needs_probabilities(self) -> bool:
        return self.metric is not None and self.metric.output == "probabilities"

    def get_value_range(self, task: Task | None) -> ValueRange:
        """Return the possible values. A range that depends on the task is unbounded if `task` is None."""
        if not isinstance(self.value_range, Mapping):
            return self.value_range
        if task is None:
            return _UNBOUNDED_RANGE
        return self.value_range.get(task, _UNBOUNDED_RANGE)

    @abstractmethod
    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        """Return the value, or NaN. `options` are the check's keys for analyses, such as `groups`."""

    def is_vacuous(self, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
        """Tell whether a limit has nothing to check in `data_slice`, given which rows the model flags."""
        return False

    def explain_undefined_value(self, point: EvaluatedPoint, data_slice: DataSlice) -> str:
        """Explain a value that is not finite although the predictions are."""
        return "its value is not finite"

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail | None:
        """Describe the rows that cause a value to violate a limit."""
        return None

    def rank_value(self, value: float) -> float:
        """Return a sort key that is higher for a worse `value`, and highest for one that is not finite."""
        if not math.isfinite(value):
            return math.inf
        if self.worse == "lower":
            return -value
        return value


class MetricQuantity(Quantity):
    """A metric, or its ratio, drop or regression."""

    metric: Metric

    def __init__(self, metric: Metric, mode: Mode | None = None) -> None:
        self.metric = metric
        self.mode = mode
        self.name = f"{metric.name}_{mode}" if mode else metric.name
        self.scope = "fleet" if metric.across_units else "slice"
        self.is_error = metric.reference != "clean_predictions"
        is_deviation = not self.is_error and metric.name != "rows" and not metric.across_units
        self.needs_perturbation = mode in ("ratio", "drop") or is_deviation
        self.is_relative = mode in ("ratio", "drop") or (
            metric.reference not in ("targets", None) and not self.is_data_size
        )
        self.value_range = metric.value_range
        self.worse = metric.worse
        if mode == "regression":
            self.worse = "higher"
        elif mode == "drop" and metric.worse:
            self.worse = "lower" if metric.worse == "higher" else "higher"

    def get_value_range(self, task: Task | None) -> ValueRange:
        low, high = super().get_value_range(task)
        ideal = self.metric.ideal
        if self.mode is None:
            return low, high
        if self.mode == "ratio":
            return (0, math.inf) if low >= 0 or ideal == 0 else _UNBOUNDED_RANGE
        max_change = high - low
        if self.mode == "regression" and low < ideal < high:
            max_change = max(ideal - low, high - ideal)
        return -max_change, max_change

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        """For a regression, return the metric itself: `check_limits` relates it to the reference report."""
        value = self.compute_metric(point, data_slice, _get_metrics)
        if self.mode in (None, "regression"):
            return value
        return compute_relative_value(self, value, self.compute_metric(point, data_slice, _get_clean_metrics))

    def is_vacuous(self, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
        """Where every row is flagged, the availability decides. An unperturbed unit must have some prediction."""
        if not point.result.can_flag or self.metric.across_units or self.is_data_size:
            return False
        if point.metrics.get_fault(data_slice):
            return False
        scored_slice = point.metrics.get_scored_slice(self.metric, data_slice)
        if scored_slice.size or not data_slice.size:
            return False
        unit_slice = point.partition.get_coverage(data_slice).ungrouped_slice
        is_perturbed = any(perturbation.max_abs_level for perturbation in point.perturbations)
        return is_perturbed or bool(point.metrics.get_unflagged_slice(unit_slice).size)

    def compute_metric(
        self, point: EvaluatedPoint, data_slice: DataSlice, get_cache: Callable[[EvaluatedPoint], MetricCache]
    ) -> float:
        """Return the metric of the predictions that `get_cache` selects for `point`, or for each of its peers."""
        if not self.metric.across_units:
            return get_cache(point).get_value(self.metric, data_slice)
        unit_slices = []
        for peer in point.peers or [point]:
            peer_slices = peer.partition.slices_by_group.get((data_slice.label, data_slice.column), ())
            unit_slices += [(get_cache(peer), peer_slice) for peer_slice in peer_slices]
        return compute_inter_unit_metric(self.metric, unit_slices)

    def explain_undefined_value(self, point: EvaluatedPoint, data_slice: DataSlice) -> str:
        for peer in point.peers:
            for peer_slice in peer.partition.slices_by_group.get((data_slice.label, data_slice.column), ()):
                if fault := peer.metrics.get_fault(peer_slice):
                    return f"it needs every unit, but on {peer_slice.unit or peer.evaluator.sensor.name}, {fault}"
        if self.mode == "ratio":
            clean_value = self.compute_metric(point, data_slice, _get_clean_metrics)
            if -math.inf < clean_value <= 0:
                alternative = "its drop" if self.metric.worse == "lower" else "it directly"
                return f"the unperturbed {self.metric.name} is {clean_value:g}; limit {alternative} instead"
        if detail := self.describe_failure(point, data_slice):
            return detail.text
        return point.metrics.explain_undefined_value(self.metric, data_slice)

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail | None:
        if self.metric.incident is None or not point.metrics.get_scored_slice(self.metric, data_slice).size:
            return None
        return self.metric.incident(point.metrics.get_series(self.metric, data_slice))

    def rank_value(self, value: float) -> float:
        if self.worse or not math.isfinite(value):
            return super().rank_value(value)
        if self.mode is None:
            return compute_distance_from_ideal(self.metric, value)
        if self.mode == "ratio" and self.metric.ideal != 0:
            return abs(value - 1)
        return abs(value)


def compute_distance_from_ideal(metric: Metric, value: float) -> float:
    """Return a number that grows as `value` moves away from `metric.ideal`, which may be infinite."""
    if math.isinf(metric.ideal):
        return -value * math.copysign(1, metric.ideal)
    return abs(value - metric.ideal)


def compute_relative_value(quantity: Quantity, value: float, reference: float) -> float:
    """Relate a metric's `value` to its unperturbed or released value, `reference`, as `quantity.mode` defines."""
    metric = quantity.metric
    assert metric is not None
    if quantity.mode == "ratio":
        if reference == 0 or reference < 0 < metric.ideal:  # Over a negative R², a worse model has the higher ratio.
            return math.nan
        result = value / reference
        if metric.ideal == 0:  # A bias is no better for having changed its sign.
            result = abs(result)
    elif quantity.mode == "drop":
        result = reference - value
    else:
        result = compute_distance_from_ideal(metric, value) - compute_distance_from_ideal(metric, reference)
    return float(f"{result:.12g}")  # Limits are inclusive, and 0.8 − 0.7 rounds to just over 0.1.
