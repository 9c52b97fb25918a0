"""Draw round numbers from a range: its ends, about ten even steps, and a log scale near its origin."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._types.levels import compute_origin
from .choices import Choices

_MAX_STEP_FRACTION = 0.15
_MIN_DISTANCE_FRACTION = 0.005
_LOG_FACTORS = (1, 2, 3, 5, 7)
_SUBDIVISION_COUNT = 10
_ROUND_PROBABILITY = 0.3
_EXACT_PROBABILITY = 0.9
_BOUNDARY_PROBABILITY = 0.3


class ValueWeights(NamedTuple):
    """Probabilities beyond the uniform one. Their sum must be less than 1."""

    origin: float = 0.0
    ends: float = 0.0
    near_origin: float = 0.0
    """That of the values within two even steps of the origin, where thresholds tend to lie."""
    even_steps: float = 0.0
    """That of the values from one even step on."""


class RoundValues:
    """The origin is the value of the range that is nearest to 0."""

    def __init__(self, low: float, high: float, boundary_values: Sequence[float] = ()) -> None:
        self.origin = compute_origin(low, high)
        boundary_values = [value for value in boundary_values if low < value < high and value != self.origin]
        self._values, step = [low], 0.0
        if low < high:
            step = _round_down_to_125(_MAX_STEP_FRACTION * max(high - self.origin, self.origin - low))
            self._values = sorted({*_list_round_values(low, high, step), *boundary_values})
        self._origin_index = self._values.index(self.origin)
        self._end_indices = sorted({0, len(self._values) - 1} - {self._origin_index})
        self._near_indices = [
            index for index, value in enumerate(self._values) if 0 < abs(value - self.origin) <= 2 * step
        ]
        self._even_indices = [index for index, value in enumerate(self._values) if abs(value - self.origin) >= step]
        self._boundary_indices = list(map(self._values.index, boundary_values))
        self._exact_indices = {*self._end_indices, *self._boundary_indices}
        self._index_weights: dict[ValueWeights, dict[int, float]] = {}

    def draw_value(self, choices: Choices, weights: ValueWeights) -> float:
        """A failure shrinks to the round value nearest the origin that fails, and to a finer one only if none does."""
        index = choices.draw_index(len(self._values), self._get_index_weights(weights), self._origin_index)
        value = self._values[index]
        if index == self._origin_index:
            choices.draw_index(1)  # Shrinking needs the later choices to keep their indices.
            return value
        round_probability = _EXACT_PROBABILITY if index in self._exact_indices else _ROUND_PROBABILITY
        subdivision = choices.draw_index(_SUBDIVISION_COUNT, {0: round_probability})
        inner_value = self._values[index - 1 if index > self._origin_index else index + 1]
        if not subdivision:
            return value
        return _remove_rounding_error(value + (inner_value - value) * subdivision / _SUBDIVISION_COUNT)

    def _get_index_weights(self, weights: ValueWeights) -> dict[int, float]:
        if weights not in self._index_weights:
            scale = 1 - _BOUNDARY_PROBABILITY if self._boundary_indices else 1
            index_weights: dict[int, float] = {}
            for indices, weight in (
                ([self._origin_index], weights.origin),
                (self._end_indices, scale * weights.ends),
                (self._near_indices, scale * weights.near_origin),
                (self._even_indices, scale * weights.even_steps),
                (self._boundary_indices, (1 - scale) * (1 - weights.origin)),
            ):
                for index in indices if weight else ():
                    index_weights[index] = index_weights.get(index, 0) + weight / len(indices)
            self._index_weights[weights] = index_weights
        return self._index_weights[weights]


def _list_round_values(low: float, high: float, step: float) -> list[float]:
    origin = compute_origin(low, high)
    values = [step * index for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    min_distance = _MIN_DISTANCE_FRACTION * max(high - origin, origin - low)
    for exponent in range(math.floor(math.log10(min_distance)), math.ceil(math.log10(step)) + 1):
        distances = [factor * 10.0**exponent for factor in _LOG_FACTORS]
        values += [
            origin + sign * distance for distance in distances if min_distance <= distance < step for sign in (-1, 1)
        ]
    return sorted({low, origin, high, *(value for value in map(_remove_rounding_error, values) if low < value < high)})


def compute_next_round_value(value: float, width: float) -> float:
    """Return a round number just above `value`, which lies in a range of `width`."""
    return _remove_rounding_error(value + _round_down_to_125(0.02 * (abs(value) or 0.05 * width)))


def _remove_rounding_error(value: float) -> float:
    return float(f"{value:.12g}") + 0.0


def _round_down_to_125(number: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `number`."""
    number *= 1 + 1e-9
    power = 10.0 ** math.floor(math.log10(number))
    return power * max((factor for factor in (2, 5) if factor * power <= number), default=1)
