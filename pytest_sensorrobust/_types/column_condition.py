"""Compare one column with the values or bounds that a `where` table gives for it."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import SensorRobustError
from .filter_values import (
    FilterValue,
    format_value,
    normalise_label,
    parse_number,
    parse_quantity,
    parse_timestamp,
    parse_value,
)
from .time_steps import convert_to_microseconds

type Mask = NDArray[np.bool_]
type TimeConverter = Callable[[datetime], np.datetime64]
"""Converts a timestamp, with or without a UTC offset, to the clock of a time column."""

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "ge": operator.ge,
    "gt": operator.gt,
    "le": operator.le,
    "lt": operator.lt,
}
_MAX_LISTED_VALUES = 20


class ColumnMatch(NamedTuple):
    """The result of comparing a column with a condition."""

    is_match: Mask
    is_incomparable: Mask
    """The cells that are not missing, and cannot be compared with a bound."""
    matched_values: frozenset[FilterValue] = frozenset()


@dataclass(frozen=True)
class ColumnCondition:
    """A cell matches if it equals one of `values`, or satisfies all `bounds`. A missing cell matches nothing."""

    name: str
    values: tuple[FilterValue, ...]
    bounds: tuple[tuple[str, FilterValue], ...]
    key: str = field(compare=False)
    """The name in messages, such as "calibrate.where.time"."""

    def format_settings(self) -> str:
        """Format the condition as a TOML key and value."""
        name = self.name if re.fullmatch(r"[A-Za-z0-9_-]+", self.name) else format_value(self.name)
        if self.bounds:
            bounds = ", ".join(f"{comparison} = {format_value(bound)}" for comparison, bound in self.bounds)
            return f"{name} = {{ {bounds} }}"
        values = ", ".join(map(format_value, self.values))
        return f"{name} = {values}" if len(self.values) == 1 else f"{name} = [{values}]"

    def match_numbers(self, numbers: NDArray[Any]) -> ColumnMatch:
        """Compare `numbers`, in which NaN is missing."""
        if self.bounds and isinstance(self.bounds[0][1], datetime):
            raise SensorRobustError(
                f"`{self.key}` compares with {format_value(self.bounds[0][1])}, but {self.name!r} contains numbers. "
                "Use a number, or compare `time`."
            )
        return self._match_array(numbers, lambda value: parse_number(value) if isinstance(value, str) else value)

    def match_times(self, time: NDArray[Any], convert_time: TimeConverter | None = None) -> ColumnMatch:
        """Compare datetime64 values or seconds. `convert_time` is None if their UTC offset is unknown."""
        is_missing = np.isnan(time)
        if is_missing.any():
            time = np.where(is_missing, np.zeros(1, time.dtype), time)
        match = self._match_array(
            convert_to_microseconds(time), lambda value: convert_time_value(value, self.key, time, convert_time)
        )
        return match._replace(is_match=match.is_match & ~is_missing)

    def match_labels(self, labels: Sequence[str], codes: NDArray[Any], *, verbatim: bool = False) -> ColumnMatch:
        """Compare the text cells `labels[codes]`, in which "" is missing. If `verbatim`, "3.0" is not "3"."""
        is_match = np.zeros(len(labels), bool)
        is_incomparable = np.zeros(len(labels), bool)
        matched_values: set[FilterValue] = set()
        normalise: Callable[[str], str] = str if verbatim else normalise_label
        values_by_key: dict[object, list[FilterValue]] = {}
        for value in self.values:
            values_by_key.setdefault(normalise(value) if isinstance(value, str) else value, []).append(value)
        for index, label in enumerate(map(str.strip, labels)):
            quantity = parse_timestamp(label) or parse_number(label)
            if self.values:
                equal_values = [*values_by_key.get(normalise(label), ()), *values_by_key.get(quantity, ())]
                matched_values.update(equal_values)
                is_match[index] = bool(equal_values)
            elif label:
                try:
                    is_match[index] = all(_COMPARISONS[name](quantity, bound) for name, bound in self.bounds)
                except TypeError:
                    is_incomparable[index] = True
        return ColumnMatch(is_match[codes], is_incomparable[codes], frozenset(matched_values))

    def explain_incomparable_cell(self) -> str:
        """Return the end of an error message that starts with the value of an incomparable cell."""
        bound = self.bounds[0][1]
        expected = "a number"
        if isinstance(bound, datetime):
            expected = f"an ISO 8601 timestamp {'with' if bound.tzinfo else 'without'} a UTC offset"
        return (
            f"is not {expected}, so `{self.key}` cannot compare it with {format_value(bound)}. If it denotes a "
            "missing value, add it to `missing`; to select text, use a list of values."
        )

    def validate_values_matched(
        self, matched_values: Iterable[FilterValue], describe_column: Callable[[], str]
    ) -> None:
        """Raise if one of `values` is not in `matched_values`, since a typo would select fewer rows."""
        unmatched_values = tuple(sorted(set(self.values).difference(matched_values), key=format_value))
        if unmatched_values:
            raise SensorRobustError(
                f"`{self.key}`: no row has {replace(self, values=unmatched_values).format_settings()}. "
                f"{describe_column()} Correct the value, or remove it."
            )

    def _match_array(self, cells: NDArray[Any], convert_value: Callable[[FilterValue], Any]) -> ColumnMatch:
        is_match = np.full(len(cells), not self.values)
        matched_values = set()
        for value in self.values:
            number = convert_value(value)
            if isinstance(number, int | float):
                is_equal = cells == number
                is_match |= is_equal
                if is_equal.any():
                    matched_values.add(value)
        for comparison, bound in self.bounds:
            is_match &= _COMPARISONS[comparison](cells, convert_value(bound))
        return ColumnMatch(is_match, np.zeros(len(cells), bool), frozenset(matched_values))


def convert_time_value(value: FilterValue, key: str, time: NDArray[Any], convert_time: TimeConverter | None) -> int:
    """Return `value` in microseconds on the clock of `time`. `key` names it in errors."""
    quantity = parse_quantity(value, key)
    if time.dtype.kind != "M":
        if isinstance(quantity, datetime):
            raise SensorRobustError(
                f'`{key}` must be a number of seconds or a duration such as "2h" because the timestamps '
                f"have no date, got {format_value(value)}. If they are dates, set `time_format`."
            )
        return round(quantity * 1_000_000)
    if not isinstance(quantity, datetime):
        raise SensorRobustError(
            f"`{key}` must be a timestamp such as 2020-01-23T00:00:00 because the timestamps have "
            f"dates, got {format_value(value)}."
        )
    if convert_time:
        return int(convert_time(quantity).astype("M8[us]").astype(np.int64))
    if quantity.tzinfo:
        raise SensorRobustError(
            f"`{key}` has a UTC offset ({format_value(quantity)}), but the recording's timestamps have "
            "none. Remove the offset, or set `utc_offset`."
        )
    return int(np.datetime64(quantity, "us").astype(np.int64))


def parse_condition(name: str, raw_value: object, key: str) -> ColumnCondition:
    """Parse a value, a list of values, or a table of bounds for the column `name`."""
    if isinstance(raw_value, Mapping):
        return ColumnCondition(name, (), _parse_bounds(raw_value, key), key)
    raw_values = [raw_value]
    is_scalar = isinstance(raw_value, str | bytes) or getattr(raw_value, "ndim", None) == 0
    if isinstance(raw_value, Iterable) and not is_scalar:
        raw_values = list(raw_value)
    if not raw_values:
        raise SensorRobustError(f"`{key}` is an empty list, which matches no row. List at least one value.")
    values = {parse_value(value, key) for value in raw_values}
    return ColumnCondition(name, tuple(sorted(values, key=format_value)), (), key)


def _parse_bounds(table: Mapping[Any, object], key: str) -> tuple[tuple[str, FilterValue], ...]:
    if not table:
        raise SensorRobustError(f"`{key}` is an empty table. Set at least one of ge, gt, le and lt.")
    bounds = {}
    for comparison, value in table.items():
        if comparison not in _COMPARISONS:
            raise SensorRobustError(f"Unknown comparison {comparison!r} in `{key}`. Choose from: ge, gt, le, lt.")
        bound_key = f"{key}.{comparison}"
        bounds[comparison] = parse_quantity(parse_value(value, bound_key), bound_key)
    if len({isinstance(bound, datetime) for bound in bounds.values()}) > 1:
        raise SensorRobustError(f"The bounds of `{key}` must be all numbers or all timestamps, got {dict(table)!r}.")
    return tuple(sorted(bounds.items()))


def format_present_values(name: str, values: NDArray[Any]) -> str:
    """Return a sentence that lists the distinct `values` of the column `name`, or their range if they are many."""
    is_text = values.dtype.kind in "OUT"
    distinct_values = np.unique(values[values != ""] if is_text else values[~np.isnan(values)])
    if not len(distinct_values):
        return f"All cells of {name!r} are missing."

    def format_cell(cell: Any) -> str:
        value = parse_value(cell, name)
        is_number = isinstance(value, str) and str(parse_number(value)) == value
        return str(value) if is_number else format_value(value)

    if is_text and len(distinct_values) > _MAX_LISTED_VALUES:
        numbers = [parse_number(cell) for cell in distinct_values]
        if None not in numbers:
            return format_present_values(name, np.array(numbers, float))
    elif len(distinct_values) > _MAX_LISTED_VALUES:
        return f"{name!r} ranges from {format_cell(distinct_values[0])} to {format_cell(distinct_values[-1])}."
    text = ", ".join(map(format_cell, distinct_values[:_MAX_LISTED_VALUES]))
    if len(distinct_values) > _MAX_LISTED_VALUES:
        text += f" and {len(distinct_values) - _MAX_LISTED_VALUES:,} more"
    return f"{name!r} contains: {text}."
