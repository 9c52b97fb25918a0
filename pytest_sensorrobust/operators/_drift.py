"""Slow changes of offset and gain."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from .._types.cache import LRUCache, cache_per_instance
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.perturbation import Channel, Operator, Perturbation
from .._types.time_window import TimeWindow, WindowOptions, parse_bound_seconds
from .._types.timeline import Floats, Indices, Timeline
from ._scaling import ScaleOptions
from ._window import (
    SECONDS_TOLERANCE,
    TimeAxis,
    build_time_axis,
    compute_elapsed_seconds,
    compute_stop_seconds,
    get_window_times,
    list_window_slices,
    mark_window_rows,
    select_clock_starts,
)

DriftShape = Literal["step", "ramp", "stretch_ramp", "scored_ramp", "age_ramp"]

_STRENGTH_CACHE_SIZE = 2


@dataclass(frozen=True)
class DriftOptions(WindowOptions):
    """How drift develops over time."""

    shape: DriftShape | None = None
    """None is a step, which a pipeline with memory also gets as a ramp."""
    start: float | str = 0.0
    """As a number, unlike that of other operators, a fraction of the time that a ramp of this `shape` spans."""
    end: float | str = 1.0
    target: str | None = None
    """The gas whose scored rows the ramp spans. None: the ramp ends where those of any gas do."""

    def __post_init__(self) -> None:
        if self.target is not None and self.shape in (None, "step"):
            raise SensorRobustError(
                f"`target` selects the rows that a ramp spans, got target={self.target!r} and shape={self.shape!r}. "
                'Set a ramp, such as shape="scored_ramp", or remove `target`.'
            )

    @property
    def is_constant(self) -> bool:
        """Whether every row gets the full drift."""
        return self.shape in (None, "step") and self.start == 0 and self.end == 1

    def mark_active_rows(self, axis: TimeAxis) -> NDArray[np.bool_]:
        """Return a mask of the rows from `start` to `end`."""
        return mark_window_rows(axis, TimeWindow(self.start, self.end), _get_progress(axis, self.shape, self.target))

    def compute_strength(self, channel: Channel) -> float | Floats:
        """Return the fraction of the full drift that each row gets."""
        if self.is_constant:
            return 1.0
        strength_cache = _get_strength_cache(channel.timeline)  # All channels of a unit share the result.
        return strength_cache.get(self, lambda: self._compute_row_strengths(build_time_axis(channel)))

    def _compute_row_strengths(self, axis: TimeAxis) -> Floats:
        if self.shape in (None, "step"):
            return self.mark_active_rows(axis).astype(float)
        if isinstance(self.start, str) or self.end != 1:
            return _compute_windowed_ramp(axis, self)
        progress = _get_progress(axis, self.shape, self.target)
        if self.start:
            return np.maximum(progress - self.start, 0) / (1 - self.start)
        return progress


def is_shapeless_drift(perturbation: Perturbation) -> bool:
    """Tell whether `perturbation` is drift with a level other than 0 and no `shape`."""
    options = perturbation.options
    return isinstance(options, DriftOptions) and options.shape is None and perturbation.max_abs_level > 0


def is_constant_drift(perturbation: Perturbation) -> bool:
    """Tell whether `perturbation` is drift that is the same on every row."""
    options = perturbation.options
    return isinstance(options, DriftOptions) and options.is_constant


def set_drift_shape(
    point: tuple[Perturbation, ...], shape: DriftShape, target: str | None = None
) -> tuple[Perturbation, ...]:
    """Return a copy of `point` in which each drift without a `shape` has this `shape` and `target`."""
    perturbations = []
    for perturbation in point:
        if is_shapeless_drift(perturbation):
            perturbation = replace(perturbation, options=replace(perturbation.options, shape=shape, target=target))
        perturbations.append(perturbation)
    return tuple(perturbations)


def compute_ramp_bounds(
    timeline: Timeline, is_scored: NDArray[np.bool_], shape: DriftShape | None
) -> tuple[Floats, Floats]:
    """Return the start and stop times of each ramp on one unit. `is_scored` has shape (rows, gases)."""
    seconds, ramp_starts = compute_elapsed_seconds(timeline), _select_ramp_starts(timeline, shape)
    start_seconds = np.minimum.reduceat(seconds, ramp_starts)
    stop_seconds = compute_stop_seconds(seconds, ramp_starts, is_scored)
    if shape in ("scored_ramp", "age_ramp"):
        scored_seconds = np.where(is_scored.any(axis=1), seconds, np.nan)
        start_seconds = np.fmax(start_seconds, np.fmin.reduceat(scored_seconds, ramp_starts))
    return start_seconds, stop_seconds


def _select_ramp_starts(timeline: Timeline, shape: DriftShape | None) -> Indices:
    """Return the start index of each block of rows that has its own ramp."""
    if shape in ("stretch_ramp", "scored_ramp"):
        return timeline.sequence_starts
    return select_clock_starts(timeline)


def _select_scored_mask(axis: TimeAxis, target: str | None) -> NDArray[np.bool_]:
    """Return the scored rows of the gas `target`, or of all gases, with shape (rows, gases)."""
    if target is None:
        return axis.scored_mask
    if target not in axis.target_names:
        raise build_unknown_name_error("target", target, axis.target_names, where="the drift's options")
    return axis.scored_mask[:, [axis.target_names.index(target)]]


@cache_per_instance
def _get_strength_cache(timeline: Timeline) -> LRUCache[Floats]:
    return LRUCache(_STRENGTH_CACHE_SIZE)


@cache_per_instance
def _get_progress_cache(timeline: Timeline) -> dict[tuple[DriftShape | None, str | None], Floats]:
    return {}


def _get_progress(axis: TimeAxis, shape: DriftShape | None, target: str | None) -> Floats:
    progress_cache = _get_progress_cache(axis.timeline)
    if (shape, target) not in progress_cache:
        progress_cache[shape, target] = _compute_progress(axis, shape, target)
    return progress_cache[shape, target]


def _compute_progress(axis: TimeAxis, shape: DriftShape | None, target: str | None) -> Floats:
    """Return each row's fraction of the ramp's duration: 0 before the ramp, and 1 from the last scored row on."""
    timeline = axis.timeline
    start_seconds, stop_seconds = compute_ramp_bounds(timeline, _select_scored_mask(axis, target), shape)
    row_counts = np.diff(_select_ramp_starts(timeline, shape), append=timeline.size)
    durations = (stop_seconds - start_seconds).repeat(row_counts)
    elapsed_seconds = compute_elapsed_seconds(timeline) - start_seconds.repeat(row_counts)
    progress = np.ones(timeline.size)
    if shape == "scored_ramp":  # With a single scored row, drift in the earlier rows would let a model compensate it.
        progress[elapsed_seconds < 0] = 0
    np.divide(elapsed_seconds, durations, out=progress, where=durations > 0)
    return np.clip(progress, 0, 1)


def _compute_windowed_ramp(axis: TimeAxis, options: DriftOptions) -> Floats:
    """Return the strength of a ramp that grows from `start` and is complete at the last scored row before `end`."""
    timeline, is_active = axis.timeline, options.mark_active_rows(axis)
    is_scored = _select_scored_mask(axis, options.target)
    seconds, ramp_starts = compute_elapsed_seconds(timeline), _select_ramp_starts(timeline, options.shape)
    start_seconds, full_stop_seconds = compute_ramp_bounds(timeline, is_scored, options.shape)
    stop_seconds = compute_stop_seconds(np.where(is_active, seconds, np.nan), ramp_starts, is_scored)
    first_seconds = np.minimum.reduceat(seconds, ramp_starts)
    if isinstance(options.start, str):
        origins = (seconds - get_window_times(axis).seconds)[ramp_starts]
        window_start_seconds = np.maximum(first_seconds, origins + parse_bound_seconds(options.start))
        start_seconds = np.maximum(start_seconds, window_start_seconds)
    else:
        window_start_seconds = first_seconds
        start_seconds = start_seconds + options.start * (full_stop_seconds - start_seconds)
    # A window that ends before the first scored row, as in a warm-up, still gets its ramp.
    start_seconds = np.where(start_seconds > stop_seconds + SECONDS_TOLERANCE, window_start_seconds, start_seconds)
    row_counts = np.diff(ramp_starts, append=timeline.size)
    durations = (stop_seconds - start_seconds).repeat(row_counts)
    elapsed_seconds = seconds - start_seconds.repeat(row_counts)
    strength = (elapsed_seconds >= -SECONDS_TOLERANCE).astype(float)  # A ramp of a single row is a step.
    np.divide(elapsed_seconds, durations, out=strength, where=durations > SECONDS_TOLERANCE)
    return np.where(is_active, np.clip(strength, 0, 1), 0)


def _add_offset(channel: Channel, level: float, options: DriftOptions) -> Floats:
    return channel.values + level * channel.span * options.compute_strength(channel)


def scale_response(channel: Channel, level: float, options: DriftOptions) -> Floats:
    response = channel.values
    if channel.baseline is not None:
        response = channel.values - channel.baseline
    change = response * (level * options.compute_strength(channel))
    np.copyto(change, 0, where=np.equal(level, 0))  # Even where the baseline is missing.
    return np.add(change, channel.values, out=change)


def _apply_random_walk(channel: Channel, level: float, options: ScaleOptions) -> Floats:
    steps = channel.random().standard_normal(len(channel.values))
    if channel.in_window is None:
        walk = steps.cumsum()
    else:
        walk = np.zeros(len(steps))
        for rows in list_window_slices(channel):
            walk[rows] = steps[rows].cumsum()
    # Scaled by its own peak in the scored rows, so that a level is equally severe for every seed.
    peak = np.abs(walk[channel.tested_mask]).max(initial=0) or np.inf
    perturbed: Floats = channel.values + walk * (level * options.compute_scale(channel) / peak)
    return perturbed


additive_drift = Operator(name="additive_drift", summary="x + level·span", apply=_add_offset, options=DriftOptions)
multiplicative_drift = Operator(
    name="multiplicative_drift",
    summary="b + (x − b)·(1 + level), around the baseline b",
    apply=scale_response,
    options=DriftOptions,
    bounds=(-1, math.inf),
)
random_walk_drift = Operator(
    name="random_walk_drift",
    summary="A random walk whose largest excursion is level·span",
    apply=_apply_random_walk,
    options=ScaleOptions,
)
