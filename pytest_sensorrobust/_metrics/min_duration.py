"""Decide whether an event or a level is shorter than `min_duration`. Unknown time counts as part of it."""

import numpy as np

from .._types.metric import TargetHistory
from .._types.time_steps import MICROSECONDS_PER_SECOND, Microseconds
from .alarm_options import AlarmOptions
from .elapsed_time import get_elapsed_time, get_timestamps
from .readings import get_target_readings
from .runs import Mask, Runs, find_block_bounds

_UNBOUNDED = np.iinfo(np.int64).max
_ROUNDING_MICROSECONDS = 1  # Three rows at 3 Hz last one second, although their step is rounded down.


def mark_short_durations(durations: Microseconds, options: AlarmOptions) -> Mask:
    min_duration: int = round(options.min_duration * MICROSECONDS_PER_SECOND)
    return durations < min_duration - _ROUNDING_MICROSECONDS


def compute_max_durations(history: TargetHistory, runs: Runs) -> Microseconds:
    """Return how long each run of target readings may have lasted: all the time between the readings around it.

    A restart and the end of the rows limit that time, since the model has no more. Training and a lifetime do not.
    """
    readings, timeline = get_target_readings(history), history.timeline
    get_timestamps(timeline, "`min_duration`")  # Raises an error that names this key.
    elapsed = get_elapsed_time(timeline)
    sequence_starts, sequence_stops = find_block_bounds(
        readings.rows[runs.starts], timeline.sequence_starts, timeline.size
    )
    previous_rows, next_rows = readings.rows[runs.starts - 1], readings.rows[runs.stops % len(readings.rows)]
    has_previous = (runs.starts > 0) & (previous_rows >= sequence_starts)
    has_next = (runs.stops < len(readings.rows)) & (next_rows < sequence_stops)

    if history.period_seconds:
        # An event may fill all but a moment of both adjacent periods. At either end, the periods of other groups and
        # those without a target are not among the rows.
        period = round(history.period_seconds * MICROSECONDS_PER_SECOND)
        durations = elapsed[next_rows] + period - elapsed[previous_rows] - 2 * _ROUNDING_MICROSECONDS
        return np.where(has_previous & has_next, durations, _UNBOUNDED)
    if len(timeline.sequence_starts) == timeline.size:  # Exposures have no duration.
        return np.zeros(len(runs.starts), np.int64)

    last_rows, row_durations = sequence_stops - 1, timeline.durations
    start_times = np.where(
        has_previous, elapsed[previous_rows] + row_durations[previous_rows], elapsed[sequence_starts]
    )
    stop_times = np.where(has_next, elapsed[next_rows], elapsed[last_rows] + row_durations[last_rows])
    durations = stop_times - np.minimum(start_times, readings.times[runs.starts])
    is_start_cut, is_stop_cut = history.is_cut
    if is_start_cut:
        durations[~has_previous & (sequence_starts == 0)] = _UNBOUNDED
    if is_stop_cut:
        durations[~has_next & (sequence_stops == timeline.size)] = _UNBOUNDED
    return durations
