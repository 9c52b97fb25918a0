"""Ranges of levels."""

import math

from .errors import SensorRobustError
from .options import parse_finite_number

DEFAULT_STEPS = 13
MAX_POINTS = 100_000


def validate_range(low: object, high: object) -> tuple[float, float]:
    """Return the bounds as floats. Raise if the range is not finite, is empty or is reversed."""
    lower_bound = parse_finite_number(low, "The start of a range")
    upper_bound = parse_finite_number(high, "The end of a range")
    if not 0 < upper_bound - lower_bound < math.inf:
        if lower_bound == upper_bound:
            reason = "empty"
        elif lower_bound > upper_bound:
            reason = "reversed"
        else:
            reason = "too wide"
        raise SensorRobustError(
            f"The range from {lower_bound:g} to {upper_bound:g} is {reason}. Use [low, high] with low < high."
        )
    return lower_bound, upper_bound


def compute_origin(low: float, high: float) -> float:
    """Return the value of the range that is nearest to 0, towards which a failure shrinks."""
    return min(max(0.0, low), high)


def round_level(level: float, width: float, digits: int = 4) -> float:
    """Round `level` to `width` × 10^-`digits` or finer, so that it prints compactly and replays exactly."""
    return round(float(level), digits - math.floor(math.log10(width))) + 0.0


def build_even_levels(low: float, high: float, steps: int = DEFAULT_STEPS) -> list[float]:
    """Return `steps` evenly spaced levels from `low` to `high` inclusive, plus 0 if it is within the range."""
    if isinstance(steps, bool) or not isinstance(steps, int) or not 2 <= steps <= MAX_POINTS:
        raise SensorRobustError(f"`steps` must be an integer from 2 to {MAX_POINTS:,}, got {steps!r}.")
    width = high - low
    interior_levels = (round_level(low + width * step / (steps - 1), width, 12) for step in range(1, steps - 1))
    return sorted({low, high, *(level for level in (*interior_levels, 0.0) if low < level < high)})
