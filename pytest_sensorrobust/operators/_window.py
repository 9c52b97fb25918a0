"""Convert a perturbation's `start` and `end` to the rows of one unit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.perturbation import Channel
from .._types.time_window import TimeWindow, WindowBound, parse_bound_seconds
from .._types.timeline import Floats, Indices, Timeline, build_default_starts

FRACTION_TOLERANCE = 1e-12
SECONDS_TOLERANCE = 5e-7
"""Above the rounding error of a date in seconds, and below the resolution of timestamps."""


class TimeAxis(NamedTuple):
    """What locates a window in the rows of one unit."""

    timeline: Timeline
    scored_mask: NDArray[np.bool_]
    """Shape (rows, gases)."""
    training_mask: NDArray[np.bool_] | None
    target_names: tuple[str, ...]


class WindowTimes(NamedTuple):
    """Each row's time since the origin: the first row of its clock that is not training data."""

    seconds: Floats
    progress: Floats
    """As a fraction of the time until the last scored row."""


def build_time_axis(channel: Channel) -> TimeAxis:
    """Return the time axis of the unit that `channel` belongs to."""
    scored_mask = channel.scored
    if scored_mask is None:
        scored_mask = channel.tested_mask[:, None]
    return TimeAxis(channel.timeline, scored_mask, channel.is_training, channel.target_names)


@cache_per_instance
def compute_elapsed_seconds(timeline: Timeline) -> Floats:
    """Return each row's time in seconds, on an axis that a clock reset does not rewind."""
    seconds = timeline.seconds
    if not timeline.is_dated:
        seconds = np.maximum(np.diff(seconds, prepend=seconds[0]), 0).cumsum()
    return seconds


def select_clock_starts(timeline: Timeline) -> Indices:
    """Return the start index of each block of a unit's rows that has its own clock, and therefore its own window."""
    if timeline.is_dated:
        return build_default_starts()
    return timeline.file_starts


def compute_stop_seconds(seconds: Floats, block_starts: Indices, is_scored: NDArray[np.bool_]) -> Floats:
    """Return the time of each block's last scored row, or else of its last row. `is_scored` is (rows, gases)."""
    stop_seconds: Floats = np.fmax.reduceat(seconds, block_starts)
    for is_gas_scored in is_scored.T:  # The gas whose reference ends first must get the full level too.
        stop_seconds = np.fmin(stop_seconds, np.fmax.reduceat(np.where(is_gas_scored, seconds, np.nan), block_starts))
    return stop_seconds


def validate_clock(timeline: Timeline, key: str, duration: str) -> None:
    """Raise if `timeline` has no timestamps with which to measure `duration`, the value of the option `key`."""
    if timeline.time is None:
        raise SensorRobustError(
            f"{key}={duration!r} is a duration, but the sensor has no timestamps. Set `time` in [sensor], or set "
            f"`{key}` to a number."
        )


def get_window_times(axis: TimeAxis) -> WindowTimes:
    """Return the times that `start` and `end` refer to. They are NaN in a file that holds only training data."""
    cache = _get_window_times_cache(axis.timeline)
    if not cache:
        cache.append(_compute_window_times(axis))
    return cache[0]


@cache_per_instance
def _get_window_times_cache(timeline: Timeline) -> list[WindowTimes]:
    return []


def _compute_window_times(axis: TimeAxis) -> WindowTimes:
    seconds, clock_starts = compute_elapsed_seconds(axis.timeline), select_clock_starts(axis.timeline)
    candidate_seconds = seconds
    if axis.training_mask is not None:
        candidate_seconds = np.where(axis.training_mask, np.nan, seconds)
    origins = np.fmin.reduceat(candidate_seconds, clock_starts)
    durations = compute_stop_seconds(seconds, clock_starts, axis.scored_mask) - origins
    row_counts = np.diff(clock_starts, append=len(seconds))
    elapsed_seconds = seconds - origins.repeat(row_counts)
    return WindowTimes(elapsed_seconds, elapsed_seconds / np.maximum(durations, SECONDS_TOLERANCE).repeat(row_counts))


def mark_window_rows(axis: TimeAxis, window: TimeWindow, progress: Floats | None = None) -> NDArray[np.bool_]:
    """Return a mask of the rows in `window`. If `progress` is given, fractions refer to it."""
    is_active = _mark_rows_from(axis, "start", window.start, progress)
    if window.end != 1:
        is_active &= ~_mark_rows_from(axis, "end", window.end, progress)
    return is_active


def _mark_rows_from(axis: TimeAxis, key: str, bound: WindowBound, progress: Floats | None) -> NDArray[np.bool_]:
    """Return a mask of the rows at or after `bound`."""
    if isinstance(bound, str):
        validate_clock(axis.timeline, key, bound)
        return get_window_times(axis).seconds >= parse_bound_seconds(bound) - SECONDS_TOLERANCE
    if progress is None:
        progress = get_window_times(axis).progress
    return progress >= bound - FRACTION_TOLERANCE


def list_window_slices(channel: Channel) -> list[slice]:
    """Return each run of consecutive rows in the window of `channel`. Each file without dates has its own."""
    is_active = channel.in_window
    assert is_active is not None
    edges = np.flatnonzero(is_active[1:] != is_active[:-1]) + 1
    bounds = sorted({*edges.tolist(), *select_clock_starts(channel.timeline).tolist(), len(is_active)})
    return [rows for rows in map(slice, bounds, bounds[1:]) if is_active[rows.start]]
