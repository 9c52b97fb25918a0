"""A data slice is one gas, on one unit, in one group of rows. Metrics are computed per data slice."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._pipeline.ages import compute_period_seconds
from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import ExclusionReason, mark_labelled_rows
from .._pipeline.unit_rows import make_read_only
from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError
from .._types.signals import Truth
from .._types.timeline import Indices, Timeline
from .averaging import assign_periods
from .grouping import Grouping
from .options import Corrector, ScoringOptions

INCOMPLETE_PERIOD = "incomplete period"
"""The reason for dropping the rows of an averaging period that is below `completeness`. Reports store it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DataSlice:
    """A subset of the scored rows of one gas."""

    partition: Partition
    column: int
    target: str | None
    """The name of the gas, or None if there is only one."""
    unit: str | None
    rows: Indices | slice
    """Indices into the predictions."""
    label: str | None = None
    ages: tuple[float, float] | None = None
    period_starts: Indices | None = None
    """The start index of each averaging period within `rows`."""
    candidate_rows: Indices | None = None
    """With `average`: all raw rows of the group, scored or not."""
    fault: str | None = None
    """Why the slice fails regardless of the predictions."""

    @cached_property
    def size(self) -> int:
        """The number of rows, before any averaging."""
        if isinstance(self.rows, slice):
            return int(self.rows.stop - self.rows.start)
        return len(self.rows)

    @cached_property
    def indices(self) -> Indices:
        if isinstance(self.rows, slice):
            return np.arange(self.rows.start, self.rows.stop)
        return self.rows

    def select_values(self, table: NDArray[Any], *, skip_nan: bool = False) -> NDArray[Any]:
        """Return the slice's values in the (rows, gases) array `table`, averaged if it has periods.

        With `skip_nan`, a period is NaN only if all of its rows are.
        """
        values = table[:, self.column][self.rows]
        if values.dtype.kind == "f":
            values = values.astype(np.float64, copy=False)
        if self.period_starts is None or not len(values):
            return make_read_only(values)
        row_counts = np.diff(self.period_starts, append=len(values))
        if skip_nan:
            row_counts = np.add.reduceat(~np.isnan(values), self.period_starts, dtype=np.intp)
            values = np.nan_to_num(values)
        with np.errstate(invalid="ignore"):
            values = np.add.reduceat(values, self.period_starts) / row_counts
        return make_read_only(values)

    def select_rows(self, is_selected: NDArray[np.bool_]) -> DataSlice:
        """Return the slice of the rows in the mask `is_selected`. A period without any of them is dropped."""
        if is_selected.all():
            return self
        period_starts = None
        if self.period_starts is not None:
            row_counts = np.add.reduceat(is_selected, self.period_starts, dtype=np.intp)
            period_starts = (row_counts.cumsum() - row_counts)[row_counts > 0]
        return replace(self, rows=self.indices[is_selected], period_starts=period_starts)

    @cached_property
    def targets(self) -> NDArray[Any]:
        assert self.partition.targets is not None
        return self.select_values(self.partition.targets)

    @cached_property
    def timeline(self) -> Timeline:
        """The timestamp of an averaged row is the start of its period."""
        partition = self.partition
        raw_rows = partition.raw_rows[self.rows]
        if self.period_starts is None:
            return partition.timeline.take(raw_rows)
        return partition.build_period_timeline(raw_rows[self.period_starts])


@dataclass(frozen=True, kw_only=True, eq=False)
class SliceCoverage:
    """The scored and the dropped rows of one gas on one unit."""

    ungrouped_slice: DataSlice
    """The scored rows, before grouping and averaging."""
    predicted_slice: DataSlice
    """The rows that have a prediction, with or without a target."""
    candidate_rows: Indices
    """The raw rows that are not training data and are within the lifetime."""
    calibration_rows: Indices
    """The raw rows that would be scored if `calibrate` did not use them."""
    slices: list[DataSlice]
    dropped_rows: dict[str, Indices]
    """By reason, the raw rows that count against the coverage."""
    incomplete_rows: Indices | None = None
    """The raw rows of incomplete averaging periods. They are dropped, unless excluded rows would complete it."""

    @cached_property
    def scored_rows(self) -> Indices:
        """The raw rows of all groups."""
        rows = self.ungrouped_slice.partition.raw_rows[self.ungrouped_slice.rows]
        if self.incomplete_rows is not None:
            return np.setdiff1d(rows, self.incomplete_rows, assume_unique=True)
        return rows

    @cached_property
    def fraction(self) -> float:
        """The fraction of the expected time that is scored."""
        if not len(self.scored_rows):
            return 0.0
        if not self.dropped_rows:
            return 1.0
        weights = self.ungrouped_slice.partition.row_weights
        scored_weight = int(weights[self.scored_rows].sum())
        return scored_weight / (scored_weight + sum(int(weights[rows].sum()) for rows in self.dropped_rows.values()))

    def format_dropped_counts(self) -> str:
        return ", ".join(f"{len(rows):,} {reason}" for reason, rows in self.dropped_rows.items())


class Partition:
    """The data slices of one evaluator's rows under one `ScoringOptions`. Use `build_partition` to create it."""

    def __init__(self, evaluator: Evaluator, scoring: ScoringOptions) -> None:
        truth = evaluator.truth
        self.scoring = scoring
        self.truth = truth
        self.targets = None if scoring.include_unlabelled else evaluator.targets
        self.raw_rows = evaluator.rows.raw_indices
        self.timeline = evaluator.timeline
        self.restart_rows = evaluator.restart_rows
        self._row_selection = evaluator.rows
        conflict = _find_averaging_conflict(truth)
        if scoring.average and conflict:
            raise SensorRobustError(
                f"average = {scoring.average!r} requires a regression over time, got {conflict}. "
                "Set `time` in [sensor], or remove `average`."
            )
        self.has_original = evaluator.model.original is not None
        self.corrector: Corrector | None = None
        if scoring.correction:
            self.corrector = scoring.correction.prepare(evaluator)
        self.grouping = Grouping(evaluator, scoring)
        self.coverages: dict[tuple[str | None, int], SliceCoverage] = {}
        self.slices: list[DataSlice] = []

    def get_coverage(self, data_slice: DataSlice) -> SliceCoverage:
        return self.coverages[data_slice.unit, data_slice.column]

    @cached_property
    def _period_seconds(self) -> float:
        return duration_seconds(self.scoring.average, "average")

    @property
    def min_complete_seconds(self) -> float:
        """The scored time at which an averaging period reaches `completeness`."""
        return (self.scoring.completeness - 1e-6) * self._period_seconds

    def assign_averaging_periods(self, rows: Indices) -> Indices:
        """Return the index of the averaging period of each of the raw `rows`, counted from the first."""
        return assign_periods(compute_period_seconds(self.truth, rows), self._period_seconds)

    def build_period_timeline(self, first_rows: Indices) -> Timeline:
        """Return a timeline with a row for each averaging period, given the first raw row of each."""
        period_seconds = self._period_seconds
        time: NDArray[Any] = compute_period_seconds(self.truth, first_rows) // period_seconds * period_seconds
        if self.timeline.is_dated:
            time = (time * 1e6).astype(np.int64).view("M8[us]")
        return replace(self.timeline.take(first_rows), time=time, absent=None)

    @cached_property
    def row_weights(self) -> NDArray[np.int64]:
        """What each raw row adds to the coverage: its duration, or 1 for an exposure or without `time`."""
        timeline = self.timeline
        if timeline.time is None or self.truth.per_exposure:
            return np.ones(timeline.size, np.int64)
        weights = timeline.durations.clip(1)
        if timeline.absent:
            weights[timeline.absent.rows[~timeline.absent.is_in_gap]] = 0
        return weights

    @cached_property
    def unit_names(self) -> list[str | None]:
        return list(dict.fromkeys(unit for unit, _ in self.coverages))

    @cached_property
    def slices_by_group(self) -> dict[tuple[str | None, int], list[DataSlice]]:
        """The non-empty slices of all units, by group label and column."""
        slices: dict[tuple[str | None, int], list[DataSlice]] = {}
        for data_slice in self.slices:
            if data_slice.size:
                slices.setdefault((data_slice.label, data_slice.column), []).append(data_slice)
        return slices

    def count_rows(self) -> tuple[int, dict[str, int]]:
        """Return the number of rows scored for at least one gas, and the number of excluded rows by reason."""
        is_selected, is_scored = np.zeros((2, len(self.raw_rows)), bool)
        for coverage in self.coverages.values():
            is_selected[coverage.ungrouped_slice.rows] = True
            for data_slice in coverage.slices:
                is_scored[data_slice.rows] = True
        is_labelled = np.ones(len(self.raw_rows), bool)
        if self.targets is not None:
            is_labelled = mark_labelled_rows(self.targets)
        calibration_count = 0
        if self.corrector:
            calibration_count = int((self.corrector.is_calibration_row(self.raw_rows) & is_labelled).sum())
        empty_group_count = sum(
            not data_slice.size for data_slice in self.slices if data_slice.column == 0 and data_slice.label is not None
        )
        # Reports store these keys.
        counts = {
            str(ExclusionReason.NO_TARGET): int((~is_labelled).sum()),
            "co-location": calibration_count,
            "of skipped units": max(int((is_labelled & ~is_selected).sum()) - calibration_count, 0),
            INCOMPLETE_PERIOD: int((is_selected & ~is_scored).sum()),
            f"{self.grouping.name} groups with no scored row": empty_group_count,
        }
        non_zero_counts = {reason: count for reason, count in counts.items() if count}
        return int(is_scored.sum()), self._row_selection.excluded_counts | non_zero_counts


def _find_averaging_conflict(truth: Truth) -> str | None:
    """Return the property of the sensor that rules out `average`, if there is one."""
    if truth.task != "regression":
        return f"task = {truth.task!r}"
    if truth.per_exposure:
        return "one prediction per exposure"
    if truth.time is None:
        return "a sensor without `time`"
    return None


def select_rows_in_range(rows: Indices, row_range: slice) -> Indices:
    """Return the sorted `rows` that lie from `row_range.start` up to `row_range.stop`."""
    return rows[np.searchsorted(rows, row_range.start) : np.searchsorted(rows, row_range.stop)]
