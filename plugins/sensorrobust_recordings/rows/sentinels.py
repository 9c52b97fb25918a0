"""Detect sentinel values, which a logger writes for a missing reading, that `missing` does not list."""

import numpy as np

from pytest_sensorrobust.plugin_api import Floats

from ..readers.cell_parsing import read_numbers
from ..readers.table import Column

_INTEGER_LIMITS = (2**15 - 1, -(2**15), 2**16 - 1, 2**24 - 1, 2**31 - 1, -(2**31), 2**32 - 1, 2**32, 2**63, 2**64)
_REPEATED_NINES = (-99, -99.9, -99.99, -999, -999.9, -999.99, 999.9, 9999.9)
_REPEATED_DIGITS = [sign * int(digit * count) for digit in "789" for count in range(4, 10) for sign in (1, -1)]
_KNOWN_SENTINELS = np.array([*_INTEGER_LIMITS, *_REPEATED_NINES, *_REPEATED_DIGITS, -888, -777, -200, -127], float)
_MAX_OUTLIERS_PER_TAIL = 3
_OVERFLOW_THRESHOLD = 1e37  # Meters report an overflow as 9.9e37, and the float32 maximum is 3.4e38.


def _is_known_sentinel(values: Floats) -> np.ndarray:
    return np.isin(values, _KNOWN_SENTINELS) | (np.abs(values) >= _OVERFLOW_THRESHOLD)


def _contains_known_sentinel(values: Floats) -> bool:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    candidates = _KNOWN_SENTINELS[(low <= _KNOWN_SENTINELS) & (high >= _KNOWN_SENTINELS)]
    return bool(max(-low, high) >= _OVERFLOW_THRESHOLD) or any(sentinel in values for sentinel in candidates)


def find_likely_sentinels(values: Floats) -> list[float]:
    """Return the known sentinels in `values` that are far from all other values, or negative when no other is."""
    if not _contains_known_sentinel(values):
        return []
    distinct_values = np.unique(values[~np.isnan(values)])
    is_known = _is_known_sentinel(distinct_values)
    candidates, readings = distinct_values[is_known], distinct_values[~is_known]
    trimmed_readings = readings[_MAX_OUTLIERS_PER_TAIL:-_MAX_OUTLIERS_PER_TAIL]
    if len(trimmed_readings) > _MAX_OUTLIERS_PER_TAIL:  # An unknown sentinel must not mask a known one.
        readings = readings[np.abs(readings - np.median(trimmed_readings)) <= 10 * np.ptp(trimmed_readings)]
    low, high = readings.min(initial=np.inf), readings.max(initial=-np.inf)
    margin = max(high - low, 0) / 2
    is_out_of_range = (candidates < low - margin) | (candidates > high + margin)
    has_other_sign = (candidates < 0) & (low >= 0)
    return candidates[is_out_of_range | has_other_sign].tolist()


def format_sentinel(sentinel: float) -> str:
    """Format `sentinel` as a TOML number."""
    if sentinel.is_integer() and abs(sentinel) < 1e15:
        return f"{sentinel:.0f}"
    return repr(sentinel)


def read_measurements(column: Column) -> Floats:
    """Parse `column` as numbers, and raise for a likely sentinel that neither `missing` nor `genuine` lists.

    As a reading, a sentinel would determine the span of a channel and the variance of a target.
    """
    values = read_numbers(column)
    if column.is_concatenated and not _contains_known_sentinel(values):
        return values
    for file_values in np.split(values, column.file_starts[1:]):
        for sentinel in find_likely_sentinels(file_values):
            if sentinel not in column.source.genuine:
                literal = format_sentinel(sentinel)
                hint = (
                    f"If it is a sentinel, set `missing = [{literal}]`; if it is a reading, set "
                    f"`genuine = [{literal}]`."
                )
                if column.source.missing or column.source.genuine:
                    hint += " Keep the values that these keys already list."
                column.validate_cells(values != sentinel, f"looks like a code for a missing value. {hint}")
    return values
