"""A metric that has one value for each gas, or each unit."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from .._types.errors import GateFailure


class MetricByKey(dict[Any, float]):
    """Values by gas or unit. A comparison with a number must come out the same for all, or it fails the test."""

    def _compare_values(self, compare: Callable[[float, float], bool], other: float | MetricByKey) -> bool:
        bounds = other if isinstance(other, Mapping) else dict.fromkeys(self, other)
        outcomes = {compare(value, bounds[key]) for key, value in self.items()}
        if len(outcomes) > 1:
            raise GateFailure(f"The comparison with {other} holds for some gases or units and not for others: {self}")
        return outcomes.pop()

    def __lt__(self, other: float | MetricByKey) -> bool:
        return self._compare_values(operator.lt, other)

    def __le__(self, other: float | MetricByKey) -> bool:
        return self._compare_values(operator.le, other)

    def __gt__(self, other: float | MetricByKey) -> bool:
        return self._compare_values(operator.gt, other)

    def __ge__(self, other: float | MetricByKey) -> bool:
        return self._compare_values(operator.ge, other)


def unwrap_single_value(values: Mapping[Any, float]) -> float | MetricByKey:
    """Return the number itself if its key is None: there is one gas on one unit."""
    if None in values:
        return values[None]
    return MetricByKey(values)
