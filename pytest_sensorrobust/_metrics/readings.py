"""The rows of a unit that have a target, or a prediction, and the intervals in which there is none."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._types.cache import cache_per_instance
from .._types.metric import Series, TargetHistory
from .._types.time_steps import GAP_STEP_FACTOR, Microseconds
from .._types.timeline import Indices, Timeline, mark_members
from .elapsed_time import get_elapsed_time
from .runs import Mask, Runs, find_block_bounds

_MAX_BRIDGED_ROWS = 3  # At a loss of 2 %, 4 consecutive rows are lost once in 6 million.


@dataclass(frozen=True, eq=False)
class Readings:
    """Some rows of a unit. Each holds until the next one is due."""

    timeline: Timeline
    """Of all the unit's rows."""
    rows: Indices
    times: Microseconds
    """On the axis of `get_elapsed_time`."""
    due_steps: Microseconds
    """The time after each reading at which the next one is due."""
    sequence_starts: Indices
    gap_indices: Indices
    """The readings that come late, because rows or readings were lost before them."""

    @cached_property
    def interruptions(self) -> Indices:
        """The readings that start a sequence, or follow an interval that is too long to bridge."""
        if not len(self.gap_indices):
            return self.sequence_starts
        row_steps = self.timeline.steps.local[self.rows[self.gap_indices - 1]]
        is_long = self.compute_lost_time(self.gap_indices) > (_MAX_BRIDGED_ROWS + 0.5) * row_steps
        return np.union1d(self.sequence_starts, self.gap_indices[is_long])

    def compute_lost_time(self, indices: Indices) -> Microseconds:
        """Return how long each of the readings `indices` is overdue, if any was lost before it; otherwise 0."""
        if not len(self.gap_indices):
            return np.zeros(len(indices), np.int64)
        previous = (indices - 1).clip(0)
        delays = self.times[indices] - self.times[previous] - self.due_steps[previous]
        return np.where(mark_members(indices, self.gap_indices), delays, 0)

    def compute_single_loss(self, indices: Indices) -> Microseconds:
        """Like `compute_lost_time`, but 0 unless exactly one reading was lost."""
        lost_times = self.compute_lost_time(indices)
        if not len(self.gap_indices):
            return lost_times
        return np.where(lost_times <= GAP_STEP_FACTOR * self.due_steps[(indices - 1).clip(0)], lost_times, 0)

    def compute_unknown_time(self, starts: Indices, stops: Indices) -> Microseconds:
        """Return how long before the readings `starts` the change of the target that they show may have happened.

        One lost reading does not count. Nor does an interval longer than the readings up to `stops`: it is negative.
        """
        unknown_times = self.compute_lost_time(starts) - self.compute_single_loss(starts)
        return np.where(unknown_times <= self.times[stops - 1] - self.times[starts], unknown_times, -1)

    @cached_property
    def _pauses(self) -> tuple[Microseconds, Microseconds, Microseconds]:
        """The length of each interruption, when it ends, and the total length of those before it."""
        lost_times = self.compute_lost_time(self.interruptions)
        return lost_times, self.times[self.interruptions], np.append(0, lost_times.cumsum())

    def add_observed_time(self, times: Microseconds, duration: int) -> Microseconds:
        """Return the times that lie `duration` after `times`, on a clock that stops during each interruption."""
        if not len(self.gap_indices):
            return times + duration
        lost_times, resume_times, total_losses = self._pauses
        next_indices = np.searchsorted(resume_times, times, side="right")
        pause_times = np.append(resume_times - lost_times, np.iinfo(np.int64).max)
        observed_times = np.minimum(times, pause_times[next_indices]) - total_losses[next_indices] + duration
        pause_counts = np.searchsorted(resume_times - total_losses[1:], observed_times, side="right")
        return observed_times + total_losses[pause_counts]

    def compute_expiry_times(self, stops: Indices) -> Microseconds:
        """Return until when the reading before each of `stops` holds: the next one, if it is near enough."""
        next_times = self.times[np.minimum(stops, len(self.rows) - 1)]
        is_bridged = (stops < len(self.rows)) & ~mark_members(stops, self.interruptions)
        return np.where(is_bridged, next_times, self.times[stops - 1] + self.due_steps[stops - 1])

    def find_held_rows(self, runs: Runs) -> Runs:
        """Convert runs of readings to runs of the unit's rows, in which each run's last reading holds."""
        size = self.timeline.size
        if len(self.rows) == size:
            return runs
        last_rows = self.rows[runs.stops - 1]
        next_rows = np.where(runs.stops < len(self.rows), self.rows[np.minimum(runs.stops, len(self.rows) - 1)], size)
        _, sequence_stops = find_block_bounds(last_rows, self.timeline.sequence_starts, size)
        expiry_times = self.compute_expiry_times(runs.stops) - self.timeline.steps.local[last_rows] // 2
        stops = np.searchsorted(get_elapsed_time(self.timeline), expiry_times)
        return Runs(self.rows[runs.starts], stops.clip(last_rows + 1, np.minimum(next_rows, sequence_stops)))


@cache_per_instance
def get_history(series: Series) -> TargetHistory:
    """Return all rows of the unit of `series`. Without a history, those are its own."""
    return series.history or TargetHistory(
        timeline=series.timeline, targets=series.reference, predicted_rows=np.arange(series.timeline.size)
    )


@cache_per_instance
def get_prediction_readings(history: TargetHistory) -> Readings:
    return _build_readings(history.timeline, history.predicted_rows)


@cache_per_instance
def get_target_readings(history: TargetHistory) -> Readings:
    targets = history.targets
    is_labelled: Mask = np.isfinite(targets) if targets.dtype.kind in "fiu" else targets != ""
    if len(history.predicted_rows) == len(targets) and is_labelled.all():
        return get_prediction_readings(history)
    return _build_readings(history.timeline, np.flatnonzero(is_labelled))


def _build_readings(timeline: Timeline, rows: Indices) -> Readings:
    times, selection = get_elapsed_time(timeline), timeline
    if len(rows) < timeline.size:
        times = times[rows]
        if timeline.time is None:
            selection = replace(timeline, time=timeline.seconds)
        selection = selection.take(rows)
    due_steps = selection.steps.local
    if selection.absent:
        due_steps = due_steps.copy()
        due_steps[selection.absent.rows] = np.maximum(due_steps[selection.absent.rows], selection.absent.durations)

    # Adjacent logged rows of one segment are never late, because `max_gap` allows their time step.
    candidates = selection.starts[1:]
    if len(rows) < timeline.size:
        ranks = rows
        if timeline.absent:
            ranks = rows - np.searchsorted(timeline.absent.rows[~timeline.absent.is_in_gap], rows)
        candidates = np.union1d(candidates, np.flatnonzero(np.diff(ranks) > 1) + 1)
    if selection.absent:
        candidates = np.union1d(candidates, selection.absent.rows[selection.absent.is_in_gap])
    candidates = candidates[~mark_members(candidates, selection.sequence_starts)]
    is_late = times[candidates] - times[candidates - 1] > GAP_STEP_FACTOR * due_steps[candidates - 1]
    return Readings(timeline, rows, times, due_steps, selection.sequence_starts, candidates[is_late])
