"""The time step of each row. Times are integer microseconds, so that a delay equal to its limit meets it."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Microseconds = NDArray[np.int64]

MICROSECONDS_PER_SECOND = 1_000_000
GAP_STEP_FACTOR = 1.5
"""One lost row doubles a time step, and a logger's jitter stays well below this factor."""
_NEIGHBOUR_COUNT = 51
_SIMILAR_STEP_FACTOR = 1.2
_MAX_SAMPLED_STEPS = 20_000
_CHUNK_SIZE = 20_000


def convert_to_microseconds(timestamps: NDArray[Any]) -> Microseconds:
    """Convert datetime64 values or seconds to microseconds."""
    if timestamps.dtype.kind == "M":
        return timestamps.astype("M8[us]", copy=False).view(np.int64)
    microseconds = np.multiply(timestamps, MICROSECONDS_PER_SECOND, dtype=float)
    return np.rint(microseconds, out=microseconds).astype(np.int64)


class TimeSteps(NamedTuple):
    """For each row, the time after which the next one is due; 0 if its clock never advances."""

    local: Microseconds
    """At the sampling rate around the row."""
    nominal: Microseconds
    """The same, but at most the base step of the row's clock, since a slower rate may be a loss of rows."""


def compute_time_steps(microseconds: Microseconds, clock_starts: NDArray[np.intp]) -> TimeSteps:
    """Return each clock's base step or, where a step is far from that, the median of the neighbouring steps."""
    bounds = pairwise([*clock_starts.tolist(), len(microseconds)])
    chunks = [_compute_clock_steps(microseconds[start:stop]) for start, stop in bounds]
    if len(chunks) == 1:
        return chunks[0]
    local_steps = np.concatenate([microseconds[:0], *(chunk.local for chunk in chunks)])
    if all(chunk.local is chunk.nominal for chunk in chunks):
        return TimeSteps(local_steps, local_steps)
    return TimeSteps(local_steps, np.concatenate([chunk.nominal for chunk in chunks]))


def _compute_clock_steps(microseconds: Microseconds) -> TimeSteps:
    steps = np.diff(microseconds)
    max_step = int(steps.max(initial=0))
    min_step = int(steps.min(initial=max_step))
    if max_step in (0, min_step):
        return _build_constant_steps(max_step, len(microseconds))
    is_forward = steps > 0
    if min_step <= 0:
        steps = steps[is_forward]
    base_step = _estimate_base_step(steps)
    is_irregular = (steps > int(GAP_STEP_FACTOR * base_step)) | (steps < int(base_step / GAP_STEP_FACTOR))
    irregular_indices = np.flatnonzero(is_irregular)
    local_medians = _compute_local_medians(steps, irregular_indices)
    if (local_medians == base_step).all():
        return _build_constant_steps(base_step, len(microseconds))
    local_steps = np.full(len(steps), base_step)
    local_steps[irregular_indices] = local_medians
    next_step_indices = np.append(0, is_forward.cumsum())
    local_steps = local_steps[np.minimum(next_step_indices, len(steps) - 1)]
    return TimeSteps(local_steps, np.minimum(local_steps, base_step))


def _build_constant_steps(step: int, row_count: int) -> TimeSteps:
    steps = np.broadcast_to(np.int64(step), row_count)
    return TimeSteps(steps, steps)


def _estimate_base_step(steps: Microseconds) -> int:
    """Return the median of `steps`, or the most frequent step if that is much shorter, as when most rows are lost."""
    if len(steps) > _MAX_SAMPLED_STEPS:
        steps = steps[np.random.default_rng(0).integers(len(steps), size=_MAX_SAMPLED_STEPS)]
    steps = np.sort(steps)
    median_step = int(steps[(len(steps) - 1) // 2])
    similar_counts = np.searchsorted(steps, steps * _SIMILAR_STEP_FACTOR, side="right") - np.arange(len(steps))
    first_index = similar_counts.argmax()
    mode_step = int(steps[first_index + (similar_counts[first_index] - 1) // 2])
    return mode_step if GAP_STEP_FACTOR * mode_step < median_step and similar_counts[first_index] > 2 else median_step


def _compute_local_medians(steps: Microseconds, indices: NDArray[np.intp]) -> Microseconds:
    """With the lower median, the steps 1 and 100 reveal a gap."""
    window_length = min(_NEIGHBOUR_COUNT, len(steps))
    median_index = (window_length - 1) // 2
    windows = np.lib.stride_tricks.sliding_window_view(steps, window_length)
    window_starts = (indices - window_length // 2).clip(0, len(windows) - 1)
    chunks = np.split(window_starts, range(_CHUNK_SIZE, len(indices), _CHUNK_SIZE))
    return np.concatenate([np.partition(windows[chunk], median_index)[:, median_index].copy() for chunk in chunks])
