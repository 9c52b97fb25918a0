"""An error in the clock rate or the sample rate."""

import math

import numpy as np

from .._types.perturbation import Channel, Operator
from .._types.timeline import Floats
from ._window import list_window_slices


def _apply_time_stretch(channel: Channel, level: float, _: object) -> Floats:
    values, timeline = channel.values.copy(), channel.timeline
    valid_rows = np.flatnonzero(~np.isnan(values))
    if not level or not len(valid_rows):
        return values
    sequence_indices = timeline.sequence[valid_rows]
    elapsed = timeline.seconds[valid_rows] - timeline.seconds[timeline.sequence_starts][sequence_indices]
    sequence_starts = np.flatnonzero(np.diff(sequence_indices, prepend=-1))
    sequence_sizes = np.diff(sequence_starts, append=len(valid_rows))
    min_times, max_times = elapsed[sequence_starts], elapsed[sequence_starts + sequence_sizes - 1]
    sample_times = elapsed * (1 + level)
    if channel.in_window is not None:  # The error accumulates from the window's first row.
        sample_times -= level * _compute_window_offsets(channel)[valid_rows]
    sample_times = sample_times.clip(min_times.repeat(sequence_sizes), max_times.repeat(sequence_sizes))
    # Concatenate the sequences on one time axis, 1 s apart, so that a single call interpolates each independently.
    offsets = (np.cumsum(max_times + 1) - (max_times + 1)).repeat(sequence_sizes)
    values[valid_rows] = np.interp(sample_times + offsets, elapsed + offsets, values[valid_rows])
    return values


def _compute_window_offsets(channel: Channel) -> Floats:
    """Return, for each row in the window, the time into its sequence at which the window starts, or 0 if earlier."""
    timeline = channel.timeline
    offsets = np.zeros(timeline.size)
    for rows in list_window_slices(channel):
        sequence_index = timeline.sequence[rows.start]
        offset = timeline.seconds[rows.start] - timeline.seconds[timeline.sequence_starts[sequence_index]]
        offsets[rows][timeline.sequence[rows] == sequence_index] = offset
    return offsets


time_stretch = Operator(
    name="time_stretch",
    summary="The signal runs faster by a fraction `level` within each sequence, as with a clock-rate error",
    apply=_apply_time_stretch,
    bounds=(-1, math.inf),
)
