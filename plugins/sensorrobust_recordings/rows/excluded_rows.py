"""What is kept about the rows that `where` excludes: they are no data, but the logger did not lose them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pytest_sensorrobust.plugin_api import ColumnCondition, ExcludedTime, Indices, Timeline

from ..readers.cell_patterns import Mask
from ..timestamps.types import Microseconds


class ExcludedRows(NamedTuple):
    """Rows of the selected devices. A *position* is an index into all rows, before `where` and before sorting."""

    positions: Indices
    microseconds: Microseconds
    has_time: Mask
    unit_codes: Indices
    file_indices: Indices

    def select(self, indices: Indices) -> ExcludedRows:
        return ExcludedRows._make(values[indices] for values in self)


@dataclass(frozen=True, kw_only=True, eq=False)
class WhereResult:
    """The outcome of `where` on one data source."""

    rows: ExcludedRows
    has_targets: Sequence[Mask]
    """For each target, whether its cell in each of `rows` is filled."""
    unit_codes: Indices
    """By position, as is `file_indices`."""
    file_indices: Indices
    time_conditions: Sequence[ColumnCondition]
    counts: Counter[str]
    removed_units: Sequence[str]
    """The units that have no row left."""
    lost_units: Sequence[str]
    """Those of `removed_units` that no condition deselects as a whole."""
    unmatched_values: Mapping[ColumnCondition, tuple[frozenset[Any], str]]
    """For each condition with a value that no row has: the values that match, and a description of the column."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FullLog:
    """The sorted rows together with the excluded ones. Time steps, restarts and absent rows are found in these."""

    timeline: Timeline
    microseconds: Microseconds
    kept_rows: Indices
    """The index in this log of each row that `where` keeps."""

    def find_neighbours(self, rows: Indices) -> tuple[Indices, Indices]:
        """Return the index of the kept row after each of `rows`, and that of the previous one on the same clock.

        Before a clock's first kept row, both are that row.
        """
        next_rows = np.searchsorted(self.kept_rows, rows, side="right")
        clock_starts = self.timeline.clock_starts
        first_rows = np.searchsorted(self.kept_rows, clock_starts)[np.searchsorted(clock_starts, rows, "right") - 1]
        return next_rows, np.maximum(next_rows - 1, first_rows)

    def remap_starts(self, starts: Indices) -> Indices:
        """Convert start indices in this log to the indices of the next kept rows."""
        indices = np.unique(np.searchsorted(self.kept_rows, starts))
        return indices[indices < len(self.kept_rows)]

    def compute_excluded_time(self) -> ExcludedTime:
        """Return the time that excluded rows fill, without a gap, directly before and after each kept row."""
        timeline, kept_rows = self.timeline, self.kept_rows
        durations = timeline.compute_durations_without_gaps()
        excluded_durations = durations.copy()
        excluded_durations[kept_rows] = 0
        run_starts = np.zeros(timeline.size, bool)
        run_starts[timeline.starts] = True
        follows_row = ~run_starts[kept_rows]
        run_starts[kept_rows] = True
        run_indices = (run_starts.cumsum() - 1)[kept_rows]
        run_durations = np.add.reduceat(excluded_durations, np.flatnonzero(run_starts))
        return ExcludedTime(
            before=np.where(follows_row, run_durations[run_indices - 1], 0),
            after=run_durations[run_indices],
            durations=durations[kept_rows],
        )
