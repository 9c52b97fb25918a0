"""Assign rows to the averaging periods that `average` defines."""

import numpy as np
from numpy.typing import NDArray

from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Floats, Indices, Timeline


def compute_row_durations(timeline: Timeline, rows: Indices, average: str) -> Floats:
    """Return the duration in seconds of each raw row in `rows`, which must be those of one device."""
    selection = timeline.take(rows)
    is_repeated = np.diff(selection.microseconds) == 0
    is_repeated[selection.sequence_starts[1:] - 1] = False
    if is_repeated.any():
        raise SensorRobustError(
            f"average = {average!r} requires unique timestamps, got duplicates. If the rows come from "
            "several devices, their errors would cancel in a mean: set `unit_id` to the device column. "
            'If they come from one device, set duplicates = "mean".'
        )
    median_step = np.median(selection.steps.local) / MICROSECONDS_PER_SECOND
    if median_step > 1.01 * duration_seconds(average, "average"):
        raise SensorRobustError(
            f"`average` must be at least the median time step of {median_step:g} s, got {average!r}. "
            "Use a longer period."
        )
    return selection.compute_durations_without_gaps() / MICROSECONDS_PER_SECOND


def assign_periods(seconds: Floats, period_seconds: float) -> Indices:
    """Number the averaging periods of rows with the times `seconds`, in the order of the rows."""
    # A time that does not increase starts another device or run, whose errors must not cancel those of this one.
    is_boundary = (np.diff(seconds) <= 0) | (np.diff(seconds // period_seconds) != 0)
    return np.append(0, is_boundary.cumsum())[: len(seconds)]


def select_complete_periods(
    period_indices: Indices, durations: Floats, is_scored: NDArray[np.bool_], min_seconds: float
) -> tuple[Indices, Indices]:
    """Return the scored rows of the periods in which they last `min_seconds`, and each period's start among them."""
    rows = np.flatnonzero(is_scored)
    if not len(rows):
        return rows, rows
    starts = np.flatnonzero(np.diff(period_indices[rows], prepend=-1))
    row_counts = np.diff(starts, append=len(rows))
    is_complete = np.add.reduceat(durations[rows], starts) >= min_seconds
    complete_counts = row_counts[is_complete]
    return rows[np.repeat(is_complete, row_counts)], complete_counts.cumsum() - complete_counts
