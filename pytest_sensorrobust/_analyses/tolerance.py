"""The widest interval of levels around 0 in which all limits are met."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from .._types.levels import round_level

LevelChecker = Callable[[Sequence[float]], Iterable[bool]]
"""Returns, for each level, whether it meets the limits."""

_SCAN_STEP = 0.025  # As a fraction of the range. The scan cannot miss a failing interval of 3 % of the range.
_PRECISION = 0.001
_BATCH_SIZE = 2  # Allows parallel evaluation, and wastes at most one evaluation.


def find_tolerance_interval(
    check_levels: LevelChecker, low: float, high: float, failing_levels: Sequence[float] = ()
) -> tuple[float, float] | None:
    """Return the outermost passing levels around 0, or None if 0 fails. `failing_levels` are known to fail."""
    if not all(check_levels([0.0])):
        return None
    range_width = high - low
    lower_bound = _find_boundary(check_levels, low, range_width, failing_levels)
    upper_bound = _find_boundary(check_levels, high, range_width, failing_levels)
    return lower_bound, upper_bound


def _find_boundary(
    check_levels: LevelChecker, end_level: float, range_width: float, failing_levels: Sequence[float]
) -> float:
    """Scan from 0 to `end_level`, and return the last passing level before the first failure."""
    end_level = min([end_level, *(level for level in failing_levels if level * end_level > 0)], key=abs)
    step_count = math.ceil(abs(end_level) / (_SCAN_STEP * range_width))
    if not step_count:
        return 0.0
    levels = [
        *(round_level(level, range_width) for level in np.linspace(0, end_level, step_count + 1)[1:-1]),
        end_level,
    ]
    passing_level = 0.0
    # The error is not monotonic in the level, so a bisection of the entire range could miss a failure.
    for start in range(0, len(levels), _BATCH_SIZE):
        batch = levels[start : start + _BATCH_SIZE]
        for level, passed in zip(batch, check_levels(batch), strict=True):
            if not passed:
                return _bisect_boundary(check_levels, passing_level, level, range_width)
            passing_level = level
    return passing_level


def _bisect_boundary(
    check_levels: LevelChecker, passing_level: float, failing_level: float, range_width: float
) -> float:
    while abs(failing_level - passing_level) > _PRECISION * range_width:
        midpoint = round_level((passing_level + failing_level) / 2, range_width)
        if midpoint in (passing_level, failing_level):
            break
        if all(check_levels([midpoint])):
            passing_level = midpoint
        else:
            failing_level = midpoint
    return passing_level
