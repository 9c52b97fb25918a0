"""A first-order lag in the sensor's response."""

import math

import numpy as np

from .._types.perturbation import Channel, Operator
from .._types.time_steps import GAP_STEP_FACTOR
from .._types.timeline import Floats, mark_members


def _apply_lag_filter(channel: Channel, level: float, _: object) -> Floats:
    from scipy.signal import lfilter  # Slow to import, and only this operator needs it.

    decay = level / (1 + level)  # The mean delay of this filter is exactly `level` rows.
    values = channel.values.copy()
    valid_rows = np.flatnonzero(~np.isnan(values))
    if not len(valid_rows):
        return values
    timeline = channel.timeline.take(valid_rows)
    readings = values[valid_rows]
    # The sensor keeps settling while the log has a gap.
    steps = np.diff(timeline.microseconds)
    local_steps = channel.timeline.steps.local[valid_rows[:-1]].clip(1)
    follows_gap = np.flatnonzero(steps > GAP_STEP_FACTOR * local_steps) + 1
    reset_indices = timeline.sequence_starts
    if channel.in_window is not None:  # The lag continues from the true reading before the window.
        is_active = channel.in_window[valid_rows]
        reset_indices = np.union1d(reset_indices, np.flatnonzero(is_active[1:] & ~is_active[:-1]))
    starts = np.union1d(follows_gap, reset_indices)
    state_weights = np.zeros(len(starts))
    continues = ~mark_members(starts, reset_indices)
    state_weights[continues] = decay ** (steps[starts[continues] - 1] / local_steps[starts[continues] - 1] - 1)
    output = 0.0
    for segment, state_weight in zip(np.split(readings, starts[1:]), state_weights.tolist(), strict=True):
        state = segment[0] + state_weight * (output - segment[0])
        segment[:] = lfilter([1 - decay], [1, -decay], segment, zi=[decay * state])[0]
        output = segment[-1]
    values[valid_rows] = readings
    return values


slow_response = Operator(
    name="slow_response",
    summary="A first-order lag that delays the signal by `level` rows on average",
    apply=_apply_lag_filter,
    bounds=(0, math.inf),
)
