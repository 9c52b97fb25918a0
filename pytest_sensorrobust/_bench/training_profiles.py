"""The sensors from which `make_dataset` takes rows: under one profile, or under many generated ones."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from .._analyses.examples.profile_space import parse_profile_space
from .._types.errors import SensorRobustError
from .._types.profile import Profile, parse_profile
from .._types.sensor import Sensor

_DEFAULT_COUNT = 100
_MAX_COUNT = 10_000
# No check has such a seed, so neither the profiles nor the noise of training data recur in one.
_TRAINING_SEED_START = 2**40


def list_training_profiles(profiles: Any, count: int | None, seed: int) -> list[Profile]:
    """`profiles` is a strategy, the table `profiles` of a check, or a list."""
    if isinstance(profiles, Sequence) and profiles and count is None:
        return list(map(parse_profile, profiles))
    from hypothesis.strategies import SearchStrategy

    from .._analyses.examples.engine import draw_distinct_examples
    from .._analyses.examples.profile_strategy import build_profile_strategy

    if isinstance(profiles, Mapping):
        profiles = build_profile_strategy(parse_profile_space(profiles))
    if not isinstance(profiles, SearchStrategy):
        raise SensorRobustError(
            "`profiles` must be a strategy such as profiles(…), a dict of its arguments, or a list of profiles without "
            f"`count`, got {profiles!r:.200} and count={count!r}."
        )
    count = _DEFAULT_COUNT if count is None else count
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= count <= _MAX_COUNT:
        raise SensorRobustError(f"`count` must be an integer from 1 to {_MAX_COUNT:,}, got {count!r}.")
    return draw_distinct_examples(profiles.map(parse_profile), int(count), _TRAINING_SEED_START + seed)


def apply_training_profiles(sensor: Sensor, profiles: Sequence[Profile]) -> Iterator[Sensor]:
    """Yield `sensor` under each of `profiles`, each time with other noise."""
    for index, profile in enumerate(profiles):
        yield sensor.with_profile(profile).with_seed(_TRAINING_SEED_START + sensor.seed * _MAX_COUNT + index)
