"""Reject a limit whose verdict is the same for every possible value of its quantity."""

import math
from collections.abc import Iterable
from dataclasses import replace

from .._types.errors import SensorRobustError
from .._types.metric import ValueRange
from .._types.signals import Task
from .limits import Limit


def validate_limit_ranges(limits: Iterable[Limit], task: Task | None = None) -> None:
    """Raise for a limit that every value meets, or that none does. `task` is None until the sensor is loaded."""
    for limit in limits:
        if limit.is_disabled:
            continue
        value_range = limit.quantity.get_value_range(task)
        if not _is_decisive(limit, value_range):
            raise _build_range_error(limit, value_range)


def _is_decisive(limit: Limit, value_range: ValueRange) -> bool:
    """Return whether one end of `value_range` meets `limit` and the other violates it."""
    margins = [limit.compute_margin(value) for value in value_range]
    return min(margins) < 0 <= max(margins)


def _build_range_error(limit: Limit, value_range: ValueRange) -> SensorRobustError:
    low, high = value_range
    outcome = "every" if limit.compute_margin(low) >= 0 else "no"
    if math.isinf(high):
        range_text = f"at least {low:g}"
    elif math.isinf(low):
        range_text = f"at most {high:g}"
    else:
        range_text = f"between {low:g} and {high:g}"

    hint = "Set a bound inside that range, or remove the limit."
    fraction_limit = replace(limit, bound=limit.bound / 100)
    if high == 1 and abs(limit.bound) >= 1 and not limit.is_inverted and _is_decisive(fraction_limit, value_range):
        hint = f"For {limit.bound:g} %, set {limit.qualified_key} = {fraction_limit.bound:g}."
    return SensorRobustError(
        f"{limit.qualified_key} = {limit.bound:g} is met by {outcome} model: {limit.quantity.name} is always "
        f"{range_text}. {hint}"
    )
