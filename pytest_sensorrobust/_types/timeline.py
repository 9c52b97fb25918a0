"""The time, segment, sequence, file and unit of each row.

A *gap* is an interval that the log lacks while the device kept running; a *segment* lies between gaps. A *restart* is
the device starting from fresh state; a *sequence* lies between restarts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .time_steps import (
    GAP_STEP_FACTOR,
    MICROSECONDS_PER_SECOND,
    Microseconds,
    TimeSteps,
    compute_time_steps,
    convert_to_microseconds,
)

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]


def build_default_starts() -> Indices:
    """Return the start indices of a single segment."""
    return np.zeros(1, np.intp)


def convert_to_seconds(time: NDArray[Any]) -> Floats:
    """Convert datetime64 values to seconds since 1970, and numeric values to floats."""
    if time.dtype.kind == "M":
        return convert_to_microseconds(time) / MICROSECONDS_PER_SECOND
    return time * 1.0


class AbsentRows(NamedTuple):
    """Rows that the log lacks although their target is known. Their inputs are NaN."""

    rows: Indices
    durations: Microseconds
    """The duration of each."""
    is_in_gap: NDArray[np.bool_]
    """False within a time step that `max_gap` allows. Such a row does not lower the coverage."""

    def take(self, rows: Indices) -> AbsentRows | None:
        """Return those among the ascending `rows`, as indices into them."""
        nearby = _find_range(self.rows, rows)
        indices = nearby.start + np.flatnonzero(mark_members(self.rows[nearby], rows))
        if not len(indices):
            return None
        return AbsentRows(np.searchsorted(rows, self.rows[indices]), self.durations[indices], self.is_in_gap[indices])


class ExcludedTime(NamedTuple):
    """For each row, the adjacent time whose rows were logged, but are excluded by the recording's `where`."""

    before: Microseconds
    after: Microseconds
    durations: Microseconds
    """The duration of each row in the log that includes the excluded rows."""

    def take(self, rows: Indices) -> ExcludedTime:
        return ExcludedTime(*(values[rows] for values in self))


@dataclass(frozen=True, kw_only=True, eq=False)
class Timeline:
    """Each row's time, segment, sequence and unit. The rows of each of those, and of a file, are contiguous."""

    size: int
    time: NDArray[Any] | None = None
    """datetime64 on the recording's own clock, or seconds."""
    starts: Indices = field(default_factory=build_default_starts)
    """The start index of each segment or exposure."""
    sequence_starts: Indices = None  # type: ignore[assignment]
    """Those of `starts` at which the device restarts. By default, all."""
    file_starts: Indices = field(default_factory=build_default_starts)
    units: Mapping[str, int] = field(default_factory=dict)
    """The start index of each unit, by name. Empty for a single device."""
    absent: AbsentRows | None = None
    excluded: ExcludedTime | None = None

    def __post_init__(self) -> None:
        if self.sequence_starts is None:
            object.__setattr__(self, "sequence_starts", self.starts)

    @property
    def is_dated(self) -> bool:
        return self.time is not None and self.time.dtype.kind == "M"

    @cached_property
    def seconds(self) -> Floats:
        """Each row's time in seconds, or its index if `time` is None."""
        if self.time is None:
            return np.arange(float(self.size))
        return convert_to_seconds(self.time)

    @cached_property
    def stretch(self) -> Indices:
        """Each row's segment index."""
        return self.assign_block_indices(self.starts)

    @cached_property
    def sequence(self) -> Indices:
        """Each row's sequence index."""
        return self.assign_block_indices(self.sequence_starts)

    @cached_property
    def unit(self) -> Indices:
        """Each row's index into `units`."""
        return self.assign_block_indices(self.unit_starts)

    @cached_property
    def unit_starts(self) -> Indices:
        return np.array(list(self.units.values()) or [0], np.intp)

    @property
    def clock_starts(self) -> Indices:
        """The start index of each block of rows that share a clock: a unit if `time` holds dates, else a file."""
        if self.is_dated:
            return self.unit_starts
        return np.union1d(self.file_starts, self.unit_starts)

    @cached_property
    def microseconds(self) -> Microseconds:
        """Each row's time. Without `time`, the rows are one second apart."""
        return convert_to_microseconds(self.seconds if self.time is None else self.time)

    @cached_property
    def logged_rows(self) -> Indices:
        """The rows that are not absent."""
        rows = np.arange(self.size)
        if self.absent:
            return np.delete(rows, self.absent.rows)
        return rows

    @cached_property
    def _logged(self) -> Timeline:
        return replace(self.take(self.logged_rows), excluded=self.excluded and self.excluded.take(self.logged_rows))

    @cached_property
    def steps(self) -> TimeSteps:
        """The time after each row at which the next one is due."""
        if not self.absent or len(self.absent.rows) == self.size:
            return compute_time_steps(self.microseconds, self.clock_starts)
        previous_indices = (np.searchsorted(self.logged_rows, np.arange(self.size), side="right") - 1).clip(0)
        return TimeSteps(*(steps[previous_indices] for steps in self._logged.steps))

    @cached_property
    def durations(self) -> Microseconds:
        """The duration of each row: until the next row or, if rows are lost, for one step."""
        if not self.absent:
            return self.compute_durations(self.steps.local)
        durations = np.empty(self.size, np.int64)
        durations[self.absent.rows] = self.absent.durations
        if len(self.logged_rows):
            durations[self.logged_rows] = self._logged.compute_durations_without_gaps()  # Absent rows fill the gaps.
        return durations

    def compute_durations_without_gaps(self) -> Microseconds:
        """Like `durations`, but a row before a gap lasts its nominal step, even where the logger has slowed down."""
        if self.absent:
            return self.durations
        steps = self.steps.local.copy()
        steps[self.starts - 1] = self.steps.nominal[self.starts - 1]
        return self.compute_durations(steps)

    def compute_durations(self, steps: Microseconds) -> Microseconds:
        """Return the time from each row to the next, or its entry in `steps` if rows are lost in between."""
        durations = self._compute_step_durations(steps)
        if self.excluded:  # Where most rows are excluded, the others would pass for those of a slower logger.
            is_adjacent = (self.excluded.before > 0) | (self.excluded.after > 0)
            return np.where(is_adjacent, self.excluded.durations, durations)
        return durations

    def _compute_step_durations(self, steps: Microseconds) -> Microseconds:
        durations = np.empty(self.size, np.int64)
        np.subtract(self.microseconds[1:], self.microseconds[:-1], out=durations[:-1])
        last_rows = np.append(self.sequence_starts[1:], self.size) - 1
        durations[last_rows] = steps[last_rows]
        rows = np.flatnonzero(durations != steps)
        actual_steps, due_steps = durations[rows], steps[rows]
        # Timestamps in whole seconds lengthen a step by up to one second, although no row is lost.
        is_rounded = (actual_steps - due_steps <= MICROSECONDS_PER_SECOND) & ~mark_members(rows + 1, self.starts)
        is_replaced = ((actual_steps > GAP_STEP_FACTOR * due_steps) & ~is_rounded) | (actual_steps < 0)
        if is_replaced.all():
            return steps
        durations[rows[is_replaced]] = due_steps[is_replaced]
        return _share_between_duplicates(durations)

    def assign_block_indices(self, starts: Indices) -> Indices:
        """Return each row's block index, for the blocks that begin at `starts`."""
        return np.arange(len(starts)).repeat(np.diff(starts, append=self.size))

    def take(self, rows: Indices) -> Timeline:
        """Select the ascending indices `rows`. Omitted rows do not split a segment."""
        if len(rows) == self.size:
            return self
        excluded = None
        if (
            self.excluded and len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        ):  # A sparse subset has its own durations.
            excluded = self.excluded.take(rows)
        return Timeline(
            size=len(rows),
            time=None if self.time is None else self.time[rows],
            starts=remap_starts(self.starts, rows),
            sequence_starts=remap_starts(self.sequence_starts, rows),
            file_starts=remap_starts(self.file_starts, rows),
            units=self._take_units(rows),
            absent=self.absent and self.absent.take(rows),
            excluded=excluded,
        )

    @cached_property
    def _unit_names(self) -> list[str]:
        return list(self.units)

    def _take_units(self, rows: Indices) -> dict[str, int]:
        """Only the units that `rows` touch are visited, so that taking each unit of a fleet takes linear time."""
        later_units = _find_range(self.unit_starts, rows)
        names = self._unit_names[max(later_units.start - 1, 0) : later_units.stop]
        return remap_unit_starts({name: self.units[name] for name in names}, rows)


def _share_between_duplicates(durations: Microseconds) -> Microseconds:
    """Divide the duration of the last row with a timestamp evenly among all rows with that timestamp."""
    if durations.all():
        return durations
    last_rows = np.append(np.flatnonzero(durations[:-1]), len(durations) - 1)
    row_counts = np.diff(last_rows, prepend=-1)
    return (durations[last_rows] // row_counts).repeat(row_counts)


def remap_starts(starts: Indices, rows: Indices) -> Indices:
    """Convert the start indices `starts` to indices into the ascending `rows`."""
    if not len(rows):
        return rows
    return np.unique(np.append(0, np.searchsorted(rows, starts[_find_range(starts, rows)])))


def _find_range(indices: Indices, rows: Indices) -> slice:
    """Return the slice of the ascending `indices` that lie from the first to the last of `rows`."""
    if not len(rows):
        return slice(0, 0)
    return slice(*np.searchsorted(indices, [rows[0], rows[-1] + 1]).tolist())


def mark_members(values: Indices, sorted_values: Indices) -> NDArray[np.bool_]:
    """Return a mask of the `values` that are in `sorted_values`. Unlike `np.isin`, it does not read them all."""
    return np.searchsorted(sorted_values, values, side="right") > np.searchsorted(sorted_values, values)


def split_by_unit(unit_starts: Mapping[str, int], rows: Indices | int) -> dict[str | None, slice]:
    """Return each unit's slice of `rows`: ascending row indices, or a row count. A single device has the key None."""
    starts = list(unit_starts.values()) or [0]
    if isinstance(rows, np.ndarray):
        edges = [*np.searchsorted(rows, starts).tolist(), len(rows)]
    else:
        edges = [*starts, rows]
    return dict(zip(unit_starts or [None], map(slice, edges, edges[1:]), strict=True))


def remap_unit_starts(unit_starts: Mapping[str, int], rows: Indices) -> dict[str, int]:
    """Return the index in the ascending `rows` at which each unit starts. Units without a row are omitted."""
    unit_slices = split_by_unit(unit_starts, rows)
    return {
        name: unit_slice.start
        for name, unit_slice in unit_slices.items()
        if name is not None and unit_slice.start < unit_slice.stop
    }
