"""Quantities for how much of a unit's data is scored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._pipeline.ages import compute_period_seconds
from .._pipeline.row_selection import ExclusionReason
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.metric import FailureDetail
from .._types.timeline import Floats
from .evaluated_point import EvaluatedPoint
from .presets import Preset
from .quantities import Quantity
from .slices import INCOMPLETE_PERIOD, DataSlice, Partition

DEFAULT_MIN_COVERAGE = 0.75
_MICROSECONDS_PER_HOUR = 3_600_000_000


class Coverage(Quantity):
    """The fraction of the expected time that is scored."""

    name, scope, worse = "coverage", "unit", "lower"
    value_range = (0, 1)

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        return point.partition.get_coverage(data_slice).fraction

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        coverage = point.partition.get_coverage(data_slice)
        text = f"{len(coverage.scored_rows):,} rows are scored; dropped: {coverage.format_dropped_counts() or 'none'}"
        if coverage.dropped_rows.keys() & {
            ExclusionReason.ABSENT,
            ExclusionReason.INCOMPLETE_WINDOW,
            INCOMPLETE_PERIOD,
        }:
            text += ". If the logger pauses, slows down or rounds its timestamps, increase `max_gap` in [sensor]"
        if ExclusionReason.ABSENT in coverage.dropped_rows and data_slice.unit is not None:
            text += ". If the unit was removed before the others, lower `min_coverage` or add it to `skip_units`"
        return FailureDetail(text=text)


class CumulativeCoverage(Quantity):
    """The coverage that a lifetime has if it ends with the slice's period."""

    name, scope, worse = "cumulative_coverage", "slice", "lower"

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        assert data_slice.ages is not None
        scored_weight, dropped_weight = (
            int(cumulative_weights[np.searchsorted(ages, data_slice.ages[1])])
            for ages, cumulative_weights in _get_weights_by_age(point.partition, data_slice.unit, data_slice.column)
        )
        return scored_weight / max(scored_weight + dropped_weight, 1)


@cache_per_instance
def _get_weights_by_age(partition: Partition, unit: str | None, column: int) -> list[tuple[Floats, NDArray[np.int64]]]:
    """Return the sorted ages, and the total weight before each, of the scored rows and of the dropped rows."""
    coverage = partition.coverages[unit, column]
    origin = partition.grouping.get_periods(unit).origin
    tables = []
    for rows in (coverage.scored_rows, np.concatenate([coverage.scored_rows[:0], *coverage.dropped_rows.values()])):
        ages = compute_period_seconds(partition.truth, rows) - origin
        order = ages.argsort(kind="stable")
        tables.append((ages[order], np.append(0, partition.row_weights[rows[order]].cumsum())))
    return tables


class ScoredHours(Quantity):
    """A preset's test duration, over all groups together."""

    name, scope, worse = "scored_hours", "unit", "lower"

    def __init__(self, preset: Preset) -> None:
        self._preset = preset

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        return _count_scored_hours(point.partition)[data_slice.unit, data_slice.column]

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(
            text=f"the protocol requires {self._preset.campaign_days} days, {100 * self._preset.data_capture:g} % "
            "complete; set `min_rows` to require another number of hours"
        )


class CampaignDays(Quantity):
    """The duration of a unit's data after training, scored or not, to the nearest hour."""

    name, scope, worse = "campaign_days", "unit", "lower"

    def __init__(self, preset: Preset) -> None:
        self._preset = preset

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        return _count_campaign_hours(point.partition, data_slice.unit, data_slice.column) / 24

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(
            text=f"the protocol requires a campaign of {self._preset.campaign_days} days; set `min_rows` to require a "
            "number of scored hours instead"
        )


class DataCapture(Quantity):
    """The coverage if the time that a unit's log lacks counts too, although no target is known for it."""

    name, scope, worse = "data_capture", "unit", "lower"

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        return _compute_data_capture(point.partition, data_slice.unit, data_slice.column)

    def describe_failure(self, point: EvaluatedPoint, data_slice: DataSlice) -> FailureDetail:
        return FailureDetail(
            text="time that the log lacks counts too; select one campaign with `where`, or set `min_coverage`"
        )


@cache_per_instance
def _compute_data_capture(partition: Partition, unit: str | None, column: int) -> float:
    coverage, timeline = partition.coverages[unit, column], partition.timeline
    rows = coverage.candidate_rows
    rows = rows[:-1][np.diff(rows) == 1]
    lost_times = timeline.microseconds[rows + 1] - timeline.microseconds[rows] - timeline.durations[rows]
    if timeline.excluded is not None:
        lost_times -= timeline.excluded.after[rows] + timeline.excluded.before[rows + 1]
    scored_time = int(partition.row_weights[coverage.scored_rows].sum())
    if not scored_time:
        return 0.0
    return scored_time / (scored_time / coverage.fraction + int(lost_times.clip(0).sum()))


@cache_per_instance
def _count_campaign_hours(partition: Partition, unit: str | None, column: int) -> int:
    coverage = partition.coverages[unit, column]
    rows = np.append(coverage.candidate_rows, coverage.calibration_rows)
    return round(int(partition.row_weights[rows].sum()) / _MICROSECONDS_PER_HOUR)


@cache_per_instance
def _count_scored_hours(partition: Partition) -> dict[tuple[str | None, int], int]:
    hour_counts = {}
    for key, coverage in partition.coverages.items():
        hour_starts = [data_slice.timeline.seconds for data_slice in coverage.slices if data_slice.size]
        if not partition.timeline.is_dated:
            hour_counts[key] = sum(map(len, hour_starts))
        elif any(len(np.unique(starts)) < len(starts) for starts in hour_starts):
            raise SensorRobustError(
                "`preset` requires unique hours, got duplicates. If the recording contains several devices, each must "
                'meet the preset: set `unit_id` in [sensor] to the device column, or to "file". '
                "If it contains one device, set `duplicates`."
            )
        else:
            hour_counts[key] = len(np.unique(np.concatenate([[], *hour_starts])))
    return hour_counts
