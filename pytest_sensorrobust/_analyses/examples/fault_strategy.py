"""Generate perturbations: their levels, and when they start and end."""

from collections.abc import Sequence

from hypothesis import strategies as st

from ..._loading.ranges import LevelRange
from ..._pipeline.evaluator import Perturbations
from ..._types.options import select_names
from ..._types.perturbation import Level, Perturbation
from ...operators._power_cycle import power_cycle
from .choices import Choices, ChoiceStrategy
from .round_values import RoundValues, ValueWeights

_LEVEL_WEIGHTS = ValueWeights(origin=0.1, ends=0.5)
_START_STEP = 0.05
_LENGTHS = (1, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002)  # Fractions of the time.
_LENGTH_WEIGHTS = {0: 0.3, 1: 0.1, 2: 0.1, 3: 0.05}


class _FaultSource:
    """Draws the perturbations of one operator."""

    def __init__(self, level_range: LevelRange, channels: Sequence[str]) -> None:
        self._range = level_range
        self._values = RoundValues(level_range.low, level_range.high)
        # The level of power_cycle is a time, and a restart at either end does the least.
        self._weights = ValueWeights(even_steps=0.9) if level_range.operator is power_cycle else _LEVEL_WEIGHTS
        self._channels: Sequence[str] = ()
        if level_range.per_channel:
            patterns = level_range.build_perturbation(0.0).channels
            self._channels = select_names(channels if patterns is None else patterns, channels, "channel")

    def draw_perturbation(self, choices: Choices) -> Perturbation:
        level: Level
        if self._range.fixed is not None:
            level = self._range.fixed
        elif self._channels:
            level = {name: self._draw_level(choices) for name in self._channels}
        else:
            level = self._draw_level(choices)
        window = _draw_window(choices) if self._range.timed else {}
        return self._range.build_perturbation(level, **window)

    def _draw_level(self, choices: Choices) -> float:
        levels = self._range.levels
        if levels and not self._range.is_continuous:
            return levels[choices.draw_index(len(levels), shrink_target=levels.index(min(levels, key=abs)))]
        return self._values.draw_value(choices, self._weights)


def _draw_window(choices: Choices) -> dict[str, float]:
    """Return `start` and `end`, unless they have their defaults."""
    length = _LENGTHS[choices.draw_index(len(_LENGTHS), _LENGTH_WEIGHTS)]
    start = round(choices.draw_index(int((1 - length) / _START_STEP + 1e-9) + 1) * _START_STEP, 6)
    end = round(start + length, 6)
    window = {"start": start} if start else {}
    if end < 1:
        window["end"] = end
    return window


def build_fault_strategy(
    ranges: Sequence[LevelRange], channels: Sequence[str] = (), max_count: int | None = None
) -> st.SearchStrategy[Perturbations]:
    """Draw a level for each of `ranges`, or for up to `max_count` of them. Those at level 0 are omitted."""
    sources = [_FaultSource(level_range, channels) for level_range in ranges]

    def draw_faults(choices: Choices) -> Perturbations:
        if max_count is None or max_count >= len(sources):
            point = [source.draw_perturbation(choices) for source in sources]
        else:
            point = _draw_subset(choices, sources, max_count)
        return tuple(perturbation for perturbation in point if perturbation.max_abs_level)

    return ChoiceStrategy("perturbations", draw_faults)


def _draw_subset(choices: Choices, sources: Sequence[_FaultSource], max_count: int) -> list[Perturbation]:
    """Return 1 to `max_count` perturbations, in the order of `sources`."""
    perturbation_by_index = {}
    for remaining_count in range(max_count - 1, -1, -1):
        index = choices.draw_index(len(sources))
        perturbation_by_index[index] = sources[index].draw_perturbation(choices)
        if not choices.draw_boolean(remaining_count / (remaining_count + 0.5)):
            break
    return [perturbation_by_index[index] for index in sorted(perturbation_by_index)]
