"""Hypothesis strategies for levels, profiles and perturbations."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from numbers import Integral
from typing import Any

from hypothesis import strategies as st

from ._analyses.examples.fault_strategy import build_fault_strategy
from ._analyses.examples.profile_space import parse_profile_space
from ._analyses.examples.profile_strategy import build_profile_strategy
from ._bench.check_definitions import describe_level_ranges, describe_profile_space
from ._bench.strategy_ranges import set_strategy_ranges
from ._loading.ranges import parse_range
from ._types.check_definition import StoredRequirement
from ._types.errors import SensorRobustError
from ._types.levels import compute_origin, round_level, validate_range
from ._types.perturbation import Operator, Perturbation
from ._types.profile import Profile

__all__ = ["levels", "perturbations", "profiles"]

_STEP_COUNT = 1000
_EXTRA_STEP_COUNT = 100


def levels(low: float, high: float) -> st.SearchStrategy[float]:
    """Draw levels from `low` to `high`, favouring both bounds. A failure shrinks to the failing level nearest 0."""
    low, high = validate_range(low, high)
    origin = compute_origin(low, high)
    step_size = (high - low) / _STEP_COUNT
    # Integer steps shrink to the boundary of a failure, whereas floats would shrink to a round number.
    # Steps beyond a bound are clipped to it, which raises the probability of the bounds.
    min_step = max_step = 0
    if low < origin:
        min_step = -(round((origin - low) / step_size) + _EXTRA_STEP_COUNT)
    if origin < high:
        max_step = round((high - origin) / step_size) + _EXTRA_STEP_COUNT

    def convert_to_level(step: int) -> float:
        if step == 0:
            return origin
        return min(max(round_level(origin + step * step_size, high - low), low), high)

    return set_strategy_ranges(st.integers(min_step, max_step).map(convert_to_level), (low, high))


def profiles(
    ranges: Mapping[str, tuple[float, float]],
    *,
    duration: float | str | timedelta,
    min_phase: float | str | timedelta | None = None,
    prefix: Profile | None = None,
) -> st.SearchStrategy[Profile]:
    """Draw holds, steps and ramps of each quantity within its range. A failure shrinks to few phases and round values.

    `min_phase` is a hundredth of `duration` by default. `prefix` goes first, and does not count towards `duration`.
    """
    table = {"ranges": ranges, "duration": duration, "min_phase": min_phase, "prefix": prefix}
    space = parse_profile_space(table)
    return set_strategy_ranges(build_profile_strategy(space), describe_profile_space(space))


def perturbations(
    ranges: Mapping[Operator | str, Any], *, max_count: int | None = None, timed: bool = False
) -> st.SearchStrategy[tuple[Perturbation, ...]]:
    """Draw a tuple of perturbations, for `evaluate(*faults)`: all operators together, or up to `max_count` of them.

    Each value of `ranges` is `(low, high)`, or a dict with the keys of a spec's `perturb` entry. `timed` also draws
    `start` and `end` for each operator that takes them and has neither.
    """
    if not isinstance(ranges, Mapping) or not ranges:
        raise SensorRobustError(f"`ranges` must be a dict such as {{additive_drift: (-0.1, 0.1)}}, got {ranges!r}.")
    if max_count is not None and (not isinstance(max_count, Integral) or max_count < 1):
        raise SensorRobustError(f"`max_count` must be an integer of at least 1, got {max_count!r}.")
    level_ranges = []
    for operator, raw_value in ranges.items():
        level_range = parse_range(operator, raw_value)
        if level_range.per_channel:
            raise SensorRobustError(
                f"`per_channel` of {operator} needs the sensor's channels, so it works only in a spec. "
                "Set `channels`, or draw a dict of levels()."
            )
        if timed and level_range.operator.accepts_window and not {"start", "end"} & level_range.options.keys():
            level_range = replace(level_range, timed=True)
        level_ranges.append(level_range)
    stored = StoredRequirement(ranges=describe_level_ranges(level_ranges))
    if max_count is not None and max_count < len(level_ranges):
        stored.sizes["max_count"] = float(max_count)
    return set_strategy_ranges(build_fault_strategy(level_ranges, max_count=max_count), stored)
