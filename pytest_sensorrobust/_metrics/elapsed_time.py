"""The time axis of the metrics that measure delays, and the location of a row in their messages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.cache import cache_per_instance
from .._types.durations import format_duration
from .._types.errors import SensorRobustError
from .._types.time_steps import MICROSECONDS_PER_SECOND, Microseconds
from .._types.timeline import Timeline
from .runs import find_block_bounds

_MIN_CONTEXT_ROWS = 5


def get_timestamps(timeline: Timeline, required_by: str) -> NDArray[Any]:
    """Return `timeline.time`. If it is None, raise an error that names the feature `required_by`."""
    if timeline.time is None:
        raise SensorRobustError(
            f"{required_by} requires a timestamp for each row, and the sensor has none. Set `time` in [sensor]."
        )
    return timeline.time


@cache_per_instance
def get_elapsed_time(timeline: Timeline) -> Microseconds:
    """Return each row's time on an axis that never decreases, even where a restart resets the clock."""
    if len(timeline.sequence_starts) == 1:
        return timeline.microseconds
    steps = np.diff(timeline.microseconds, prepend=0)
    steps[timeline.sequence_starts] = 1
    return steps.cumsum(out=steps)


def format_microseconds(microseconds: Any) -> str:
    return format_duration(int(microseconds) / MICROSECONDS_PER_SECOND)


def format_row_location(timeline: Timeline, row: int) -> str:
    """Return the timestamp or number of `row`, by which a user can find it in the recording."""
    if timeline.time is None:
        return f"row {row + 1:,}"
    if timeline.is_dated:
        return str(timeline.time[row].astype("M8[us]")).replace("T", " ").rstrip("0").removesuffix(".")
    location = f"{round(float(timeline.time[row]), 6):.12g}s"
    if len(timeline.sequence_starts) > 1:
        sequence_number = np.searchsorted(timeline.sequence_starts, row, side="right")
        location += f" in sequence {sequence_number}"
    return location


def find_context_rows(timeline: Timeline, start: int, stop: int) -> slice:
    """Return the rows from `start` to `stop` with a margin on both sides, clipped to the sequence of `start`."""
    (min_start,), (max_stop,) = find_block_bounds(np.array([start]), timeline.sequence_starts, timeline.size)
    margin = max((stop - start) // 2, _MIN_CONTEXT_ROWS)
    return slice(int(max(start - margin, min_start)), int(min(stop + margin, max_stop)))
