"""Attach the ranges that a Hypothesis strategy draws from, so that a report can store them."""

from .._types.check_definition import StoredRequirement

type StrategyRanges = tuple[float, float] | StoredRequirement
"""The bounds of one number, or the ranges of a profile or of perturbations."""

_ATTRIBUTE = "sensorrobust_ranges"


def set_strategy_ranges[T](strategy: T, ranges: StrategyRanges) -> T:
    """Return `strategy`, which must not be shared, with `ranges`."""
    vars(strategy)[_ATTRIBUTE] = ranges
    return strategy


def get_strategy_ranges(strategy: object) -> StrategyRanges | None:
    return vars(strategy).get(_ATTRIBUTE)
