"""Parse and format durations."""

import math
import re
from datetime import timedelta
from numbers import Real

from .errors import SensorRobustError

_SECONDS_PER_TIME_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "min": 60, "h": 3600, "d": 86400}
_DURATION_PATTERN = re.compile(r"\s*(\d+\.?\d*)\s*([a-z]+)\s*")
_MIN_SECONDS = 1e-6
_MAX_SECONDS = 1e11


def duration_seconds(value: object, key: str, *, allow_zero: bool = False) -> float:
    """Convert a number, a timedelta or a string such as "90min" to seconds. `key` names `value` in errors."""
    seconds = math.nan
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, Real) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str):
        match = _DURATION_PATTERN.fullmatch(value.lower())
        if match:
            seconds = float(match[1]) * _SECONDS_PER_TIME_UNIT.get(match[2], math.nan)
    if not (_MIN_SECONDS <= seconds < _MAX_SECONDS or (allow_zero and seconds == 0)):
        comparison = ">=" if allow_zero else ">"
        raise SensorRobustError(
            f"`{key}` is {value!r}, but must be a period. Use a number of seconds {comparison} 0, "
            'or a string such as "500ms", "30s", "90min", "2h" or "30d".'
        )
    return seconds


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest time unit that divides it without a remainder."""
    time_unit = next((name for name in ("d", "h", "min") if seconds % _SECONDS_PER_TIME_UNIT[name] == 0), "s")
    return f"{seconds / _SECONDS_PER_TIME_UNIT[time_unit]:.6f}".rstrip("0").rstrip(".") + time_unit
