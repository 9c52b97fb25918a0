"""Generate profiles: holds, steps and ramps, with durations on a log scale."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, repeat
from types import MappingProxyType
from typing import NamedTuple

from hypothesis import strategies as st

from ..._types.profile import Phase, Profile, build_profile
from .choices import Choices, ChoiceStrategy
from .profile_space import ProfileSpace
from .round_values import RoundValues, ValueWeights

_ROUND_SECONDS = (
    *(factor * 10.0**exponent for exponent in range(-6, 0) for factor in (1, 2, 5)),
    *(1, 2, 3, 5, 10, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 5, 8, 12)),
    *(86400 * days for days in (1, 2, 3, 5, 7, 14, 30, 60, 90, 180, 365, 730)),
)
_REPEAT_COUNTS = (1, 2, 3, 5, 10, 20, 50, 100)
_MAX_REPEAT_COUNT = 300
_MAX_DRAWN_PHASES = 12
_EARLY_END_FACTOR = 0.15
_FAVOURED_PROBABILITY = 0.85


class _Regime(NamedTuple):
    """The probabilities with which one quantity's phases are drawn. They never change what a choice means.

    Drawing a regime first gives profiles that are slow, low or periodic throughout. Independent phases rarely are.
    """

    last_phase: float
    ramp: float
    repeat: float
    value_weights: tuple[ValueWeights, ValueWeights]
    """After the origin, and after any other value."""
    durations: tuple[float, float] = (0, 1)
    """The part of the log scale of durations that is favoured."""


_EXTREMES = ValueWeights(origin=0.1, ends=0.4), ValueWeights(origin=0.45, ends=0.1)
_NEAR_ORIGIN = ValueWeights(near_origin=0.9), ValueWeights(origin=0.15, near_origin=0.75)
_PULSES = ValueWeights(ends=0.5), ValueWeights(origin=0.85)
_REGIMES = (
    _Regime(last_phase=0.1, ramp=0.15, repeat=0.3, value_weights=_EXTREMES),
    _Regime(last_phase=0.1, ramp=0.15, repeat=0.3, value_weights=_NEAR_ORIGIN),
    _Regime(last_phase=0.2, ramp=0.6, repeat=0.1, value_weights=_NEAR_ORIGIN, durations=(0.65, 1)),
    _Regime(last_phase=0.15, ramp=0.3, repeat=0.1, value_weights=_EXTREMES, durations=(0.5, 1)),
    _Regime(last_phase=0.5, ramp=0.05, repeat=0.95, value_weights=_PULSES, durations=(0.15, 0.7)),
)


class _DrawnPhase(NamedTuple):
    microseconds: int
    value: float
    is_ramp: bool
    """Whether it reaches `value` gradually, from the previous one."""


def build_profile_strategy(
    space: ProfileSpace, boundary_values: Mapping[str, Sequence[float]] = MappingProxyType({})
) -> st.SearchStrategy[Profile]:
    """`boundary_values` are favoured values of some quantities, such as the lowest one that is an alarm event."""
    round_durations = (round(seconds * 1e6) for seconds in _ROUND_SECONDS)
    durations = [space.min_phase, *(duration for duration in round_durations if duration > space.min_phase)]
    values_by_name = {
        name: RoundValues(low, high, boundary_values.get(name, ())) for name, (low, high) in space.ranges.items()
    }

    def draw_profile(choices: Choices) -> Profile:
        phases = {
            name: _build_phases(_draw_phases(choices, values, durations, space), values.origin, space)
            for name, values in values_by_name.items()
        }
        return space.add_prefix(build_profile(phases))

    return ChoiceStrategy("profiles", draw_profile)


def _draw_phases(
    choices: Choices, values: RoundValues, durations: Sequence[int], space: ProfileSpace
) -> Iterable[_DrawnPhase]:
    """Draw a pattern of phases, which may repeat, and a last phase that fills the remaining time."""
    regime = _REGIMES[choices.draw_index(len(_REGIMES))]
    pattern: list[_DrawnPhase] = []
    remaining, value = space.duration, None
    while True:
        duration_count = bisect_right(durations, remaining - space.min_phase) if len(pattern) < _MAX_DRAWN_PHASES else 0
        duration_index = choices.draw_index(
            1 + duration_count, _compute_duration_weights(regime, duration_count, len(pattern))
        )
        duration = durations[duration_index - 1] if duration_index else remaining
        value = values.draw_value(choices, regime.value_weights[value != values.origin])
        phase = _DrawnPhase(duration, value, choices.draw_boolean(regime.ramp))
        if not duration_index:
            break
        pattern.append(phase)
        remaining -= duration

    repeat_counts = [1]
    if len(pattern) > 1:
        max_count = min(math.ceil(space.duration / (space.duration - remaining)), _MAX_REPEAT_COUNT)
        repeat_counts = [*(count for count in _REPEAT_COUNTS if count < max_count), max_count]
    weights = {
        len(repeat_counts) - 2: 0.3 * regime.repeat,
        len(repeat_counts) - 1: 0.4 * regime.repeat,
        0: 1 - regime.repeat,
    }
    repeat_count = repeat_counts[choices.draw_index(len(repeat_counts), weights)]
    return chain(*repeat(pattern, repeat_count), [phase])


@cache
def _compute_duration_weights(regime: _Regime, duration_count: int, phase_count: int) -> dict[int, float]:
    """Index 0 is the last phase. A profile that ends at once is constant, so that is rare."""
    low, high = (round(fraction * duration_count) for fraction in regime.durations)
    last_weight = regime.last_phase if phase_count > 1 else _EARLY_END_FACTOR * regime.last_phase
    favoured_weight = _FAVOURED_PROBABILITY * (1 - last_weight) / max(high - low, 1)
    return {0: last_weight} | dict.fromkeys(range(low + 1, high + 1), favoured_weight)


def _build_phases(drawn_phases: Iterable[_DrawnPhase], origin: float, space: ProfileSpace) -> list[Phase]:
    """Cut the phases off at the profile's duration, and merge equal holds."""
    phases: list[Phase] = []
    remaining, previous_value = space.duration, origin
    for duration, value, is_ramp in drawn_phases:
        if remaining - duration < space.min_phase:
            duration = remaining
        remaining -= duration
        if phases and phases[-1].start == previous_value == value:
            duration += phases.pop().microseconds
        phases.append(Phase(duration, previous_value if is_ramp else value, value))
        previous_value = value
        if not remaining:
            break
    return phases
