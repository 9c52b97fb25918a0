"""The metric extension type and its inputs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .errors import SensorRobustError
from .signals import Task
from .timeline import Indices, Timeline

type ValueRange = tuple[float, float]
"""The lowest and the highest possible value, both inclusive. Either may be infinite."""

type MetricOutput = Literal["prediction", "fault", "interval", "probabilities"]


@dataclass(frozen=True, kw_only=True, eq=False)
class TargetHistory:
    """All rows of one unit after training and within the lifetime, with or without a target or a prediction."""

    timeline: Timeline
    targets: NDArray[Any]
    """NaN, or "" for class labels, where a row has none."""
    predicted_rows: Indices
    """The index of each row of the `Series`."""
    is_calibration: NDArray[np.bool_] | None = None
    """The rows of co-locations, which must not count."""
    is_cut: tuple[bool, bool] = (False, False)
    """Whether the device ran before the first row, as in training, and after the last, as beyond a lifetime."""
    restart_rows: Indices | None = None
    """The rows at which `power_cycle` restarts the device. Unlike a sequence start, they do not end an event."""
    period_seconds: float = 0
    """With `average`: the period of each row."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """The scored rows of one gas in one group.

    Rows that the model flags are left out. For an alarm, and if the metric `needs_history`, they are NaN or "" instead.
    """

    predictions: NDArray[Any]
    reference: NDArray[Any]
    timeline: Timeline
    options: Any = None
    """An instance of the metric's `options`, if the check sets them."""
    full_series: Series | None = None
    """With `by` and no `average`: all of the unit's rows, for a metric that needs rows outside the group."""
    rows: Indices | None = None
    """The indices of the group's rows in `full_series`."""
    history: TargetHistory | None = None
    """Set on all of a unit's rows if the metric `needs_history`. They then include those without a target."""
    constant_prediction: float | str | None = None
    """If the metric `needs_constant`: the training targets' mean, or their most frequent class."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FailureDetail:
    """The rows that cause a metric's value, such as the event that an alarm missed."""

    text: str
    rows: slice | None = None
    """The rows that the HTML report plots: a slice of the series, or of its `full_series` if that is set."""
    thresholds: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    """A metric. It defines the limits `max_<name>` and `min_<name>`, and their ratio, drop and regression forms."""

    name: str
    summary: str
    compute: Callable[[NDArray[Any], NDArray[Any]], float] | None = None
    """Takes the predictions and the reference for one gas and one group, both 1-D. NaN where it is undefined."""
    measure: Callable[[Series], float] | None = None
    """Replaces `compute` for a metric that needs the rows' times, segments or units, or has options."""
    options: tuple[str, type] | None = None
    """A key of a check, and the frozen dataclass of the table that it takes. Metrics may share one."""
    needs_options: bool = False
    incident: Callable[[Series], FailureDetail | None] | None = None
    """Returns the cause of a value that violates a limit or is not finite."""
    find_blocking_reason: Callable[[Series], str | None] | None = None
    """Returns the reason why every limit on the metric fails for this series, regardless of the value."""
    needs_history: bool = False
    """Whether `measure` follows the unit through time, so that the model must also run on rows without a target."""
    needs_constant: bool = False
    """Whether `measure` reads `Series.constant_prediction`, which may require simulating the training data."""
    is_row_wise: bool = False
    """Whether `measure` ignores the rows' order and times, so that they can be resampled for a confidence interval."""
    across_units: bool = False
    """Whether `measure` gets the rows of all units together."""
    is_duration: bool = False
    """Whether it is in seconds, so that its limits may be text such as "3min"."""
    unit_of_measure: str | None = None
    """What reports print after its values. "{target}" stands for the sensor's `target_unit`."""
    for_min_limit: str | None = None
    """The metric that `min_<name>` bounds instead, such as the shortest delay if this one is the longest."""
    worse: Literal["higher", "lower"] | None = None
    """The direction in which the metric degrades, if there is only one. An inverted limit is rejected."""
    ideal: float = 0.0
    """The value of a perfect model; may be infinite. Further from it is worse."""
    value_range: ValueRange | Mapping[Task, ValueRange] = (-math.inf, math.inf)
    """Its possible values, or those for each task. A limit that all of them meet, or that none meets, is rejected."""
    task: Task | None = "regression"
    """None for any task."""
    reference: Literal["targets", "clean_predictions", "original_predictions"] | None = "targets"
    output: MetricOutput = "prediction"
    """What `compute` gets instead of the predictions, never averaged: the flags, an interval of shape (rows, 2), or
    probabilities of shape (rows, classes), for which the targets are column indices."""
    undefined_when: str = "its value is not finite"

    @property
    def is_interval_coverage(self) -> bool:
        """Whether it compares the interval with the targets, so that a wider one may score better."""
        return self.output == "interval" and self.reference == "targets"

    def __post_init__(self) -> None:
        if (self.compute is None) == (self.measure is None):
            raise SensorRobustError(f"The metric {self.name} must define exactly one of `compute` and `measure`.")
        ranges = self.value_range.values() if isinstance(self.value_range, Mapping) else [self.value_range]
        if not all(map(_is_value_range, ranges)):
            raise SensorRobustError(
                f"The `value_range` of the metric {self.name} must be (low, high) with low < high, or a dict of these "
                f"by task, got {self.value_range!r}."
            )


def _is_value_range(value: Any) -> bool:
    try:
        low, high = value
        return float(low) < float(high)
    except TypeError, ValueError:
        return False
