"""What a `@given` test draws its examples from, for its `CheckDefinition`. It reads private names of Hypothesis."""

import inspect
import math
from numbers import Real
from typing import Any

import pytest

from .._bench.source_digests import compute_strategy_digest
from .._bench.strategy_ranges import get_strategy_ranges
from .._types.check_definition import StoredRange, StoredRequirement, StoredStrategy
from .._verdict.stored_values import format_stored_value
from .private_api import get_given_arguments, get_number_bounds


def describe_given_test(item: pytest.Item) -> tuple[int | None, dict[str, StoredStrategy]]:
    """Return `CheckDefinition.max_examples` and `CheckDefinition.strategies`."""
    test: Any = getattr(item, "obj", None)
    arguments = get_given_arguments(test)
    if arguments is None:
        return None, {}
    from hypothesis import Phase

    max_examples, strategies = arguments
    phases = test._hypothesis_internal_use_settings.phases
    function = inspect.unwrap(test.hypothesis.inner_test)
    examples = _list_explicit_examples(test, function) if Phase.explicit in phases else []
    stored_strategies = {}
    for name, strategy in strategies.items():
        stored = StoredStrategy(_describe_domain(name, strategy))
        stored.examples = [format_stored_value(example.get(name)) for example in examples]
        if stored.domain is None:
            stored.code_digest = compute_strategy_digest(function.__code__, name)
        stored_strategies[name] = stored
    return max_examples if Phase.generate in phases else 0, stored_strategies


def _list_explicit_examples(test: Any, function: Any) -> list[dict[str, object]]:
    """Return the arguments of each `@example` that must pass. Positional ones fill the last parameters."""
    parameter_names = inspect.getfullargspec(function).args
    return [
        example.kwargs or dict(zip(reversed(parameter_names), reversed(example.args), strict=False))
        for example in getattr(test, "hypothesis_explicit_examples", ())
        if example.raises is None
    ]


def _describe_domain(name: str, strategy: Any) -> StoredRequirement | None:
    from hypothesis.strategies._internal.lazy import unwrap_strategies
    from hypothesis.strategies._internal.strategies import SampledFromStrategy

    ranges = get_strategy_ranges(strategy) or get_number_bounds(strategy)
    if isinstance(ranges, StoredRequirement):
        return ranges
    if all(bound is not None and math.isfinite(bound) for bound in ranges):
        return StoredRequirement(ranges={name: StoredRange(float(ranges[0]), float(ranges[1]))})
    strategy = unwrap_strategies(strategy)  # type: ignore[no-untyped-call]
    if not isinstance(strategy, SampledFromStrategy) or strategy._transformations:
        return None
    if not all(isinstance(value, Real) and math.isfinite(value) for value in strategy.elements):
        return None
    levels = sorted(set(map(float, strategy.elements)))
    return StoredRequirement(ranges={name: StoredRange(levels[0], levels[-1], levels)})
