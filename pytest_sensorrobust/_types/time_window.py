"""The interval in which a perturbation acts: its `start` and `end`."""

from dataclasses import dataclass
from datetime import timedelta
from numbers import Real

import numpy as np

from .durations import duration_seconds, format_duration
from .errors import SensorRobustError

type WindowBound = float | str
"""A fraction of the time, or a duration as normalised text."""

WINDOW_KEYS = ("start", "end")


@dataclass(frozen=True)
class TimeWindow:
    """The rows with `start` <= t < `end`. An `end` of 1 includes the last row."""

    start: WindowBound = 0.0
    end: WindowBound = 1.0

    @property
    def arguments(self) -> dict[str, WindowBound]:
        """The bounds that differ from their defaults."""
        arguments = {}
        if self.start != 0:
            arguments["start"] = self.start
        if self.end != 1:
            arguments["end"] = self.end
        return arguments


class WindowOptions:
    """A base class for operator options whose fields `start` and `end` receive the bounds of the `TimeWindow`."""


def parse_window(start: object, end: object, operator_name: str) -> TimeWindow | None:
    """Validate and normalise the bounds. Return None if they select all rows."""
    window = TimeWindow(_parse_bound(start, "start", operator_name), _parse_bound(end, "end", operator_name))
    start_number, end_number = _convert_to_number(window.start), _convert_to_number(window.end)
    # The order of a fraction and a duration depends on the data, except at the limits.
    is_comparable = isinstance(window.start, str) == isinstance(window.end, str)
    if window.start == 1 or end_number == 0 or (is_comparable and start_number >= end_number):
        raise SensorRobustError(f"`start` of {operator_name} must be before `end`, got start={start!r}, end={end!r}.")
    if not window.arguments:
        return None
    return window


def normalise_duration(value: object, key: str, *, allow_zero: bool = False) -> str:
    """Return the same text for equal durations, in whole microseconds. `key` names `value` in errors."""
    seconds = round(duration_seconds(value, key, allow_zero=allow_zero), 6)
    if not seconds:
        return "0s"
    return format_duration(seconds)


def parse_bound_seconds(bound: str) -> float:
    """Convert a bound that is a duration to seconds."""
    return duration_seconds(bound, "start", allow_zero=True)


def _convert_to_number(bound: WindowBound) -> float:
    if isinstance(bound, str):
        return parse_bound_seconds(bound)
    return bound


def _parse_bound(value: object, key: str, operator_name: str) -> WindowBound:
    if isinstance(value, np.timedelta64):  # It would pass for a number.
        value = value.astype("m8[us]").item()
    if isinstance(value, str | timedelta):
        try:
            return normalise_duration(value, key, allow_zero=True)
        except SensorRobustError:  # Its message offers a number of seconds, which is a fraction here.
            pass
    elif isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value) + 0.0  # Adding zero turns -0.0 into 0.0.
    raise SensorRobustError(
        f"`{key}` of {operator_name} must be a fraction of the time from 0 to 1, or a duration such as "
        f'"30s", "90min", "2h" or "30d", got {value!r}.'
    )
