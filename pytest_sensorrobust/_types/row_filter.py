"""A `where` table, and the rows of a sensor that match it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .column_condition import (
    ColumnCondition,
    ColumnMatch,
    Mask,
    TimeConverter,
    format_present_values,
    parse_condition,
)
from .errors import SensorRobustError, build_unknown_name_error
from .signals import Signals, Truth, _ColumnSelection
from .timeline import ExcludedTime, Indices, Timeline

_TIME_NAME = "time"


@dataclass(frozen=True, kw_only=True, eq=False)
class RecordedTruth(Truth):
    """A `Truth` that also says how `where` reads the columns of its source files, and what it has excluded."""

    is_time_column: Callable[[str], bool]
    """Whether a name is that of the column from which `time` was read."""
    is_unit_column: Callable[[str], bool]
    convert_time: TimeConverter | None = None
    """None if the UTC offset of `time` is unknown."""
    excluded: ExcludedTime | None = None

    def take(self, rows: Indices) -> RecordedTruth:
        truth = super().take(rows)
        assert isinstance(truth, RecordedTruth)
        return replace(truth, excluded=self.excluded and self.excluded.take(rows))

    def build_timeline(self, signals: Signals) -> Timeline:
        return replace(super().build_timeline(signals), excluded=self.excluded)


@dataclass(frozen=True)
class RowFilter:
    """A row matches if it meets all `conditions`, which are sorted by column name."""

    conditions: tuple[ColumnCondition, ...]
    key: str = field(compare=False)
    """The name in messages, such as "calibrate.where"."""

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(condition.name for condition in self.conditions)

    def format_settings(self) -> str:
        """Format the filter as an inline TOML table. Reports store this text, so it must not change."""
        return f"{{ {', '.join(condition.format_settings() for condition in self.conditions)} }}"

    def combine_matches(
        self, matches: list[ColumnMatch], build_cell_error: Callable[[str, int, str], SensorRobustError]
    ) -> Mask:
        """Return the rows that meet every condition. An incomparable cell is an error unless its row is excluded.

        `build_cell_error` takes a column name, a row index and the text that follows the cell's value.
        """
        is_selected: Mask = np.logical_and.reduce([match.is_match | match.is_incomparable for match in matches])
        for condition, match in zip(self.conditions, matches, strict=True):
            is_invalid = is_selected & match.is_incomparable
            if is_invalid.any():
                raise build_cell_error(condition.name, int(is_invalid.argmax()), condition.explain_incomparable_cell())
        return is_selected


def get_time_converter(truth: Truth) -> TimeConverter | None:
    return truth.convert_time if isinstance(truth, RecordedTruth) else None


def parse_row_filter(table: object, key: str) -> RowFilter:
    """Parse a `where` table. `key` names it in messages."""
    if not isinstance(table, Mapping) or not table or not all(isinstance(name, str) for name in table):
        raise SensorRobustError(
            f"`{key}` must be a table with at least one column name, such as {{ malfunction = 0 }}, got {table!r}."
        )
    return RowFilter(tuple(parse_condition(name, table[name], f"{key}.{name}") for name in sorted(table)), key)


def match_rows(row_filter: RowFilter, truth: Truth, signals: Signals) -> Mask:
    """Return a mask of the raw rows that match `row_filter`. It may select none."""

    def build_cell_error(name: str, row: int, message: str) -> SensorRobustError:
        cell = _read_column(name, row_filter.key, truth, signals)[row]
        return SensorRobustError(f"The value {str(cell)!r} of {name!r} {message}")

    matches = [match for _, _, match in _match_conditions(row_filter, truth, signals)]
    return row_filter.combine_matches(matches, build_cell_error)


def validate_row_filter(row_filter: RowFilter, truth: Truth, signals: Signals) -> None:
    """Raise if a listed value, or the whole filter, matches no row. The message shows the values present."""
    descriptions = []
    for condition, column, match in _match_conditions(row_filter, truth, signals):
        descriptions.append(partial(format_present_values, condition.name, column))
        condition.validate_values_matched(match.matched_values, descriptions[-1])
    if not match_rows(row_filter, truth, signals).any():
        raise SensorRobustError(
            f"`{row_filter.key}` = {row_filter.format_settings()} matches no row. "
            + " ".join(describe_column() for describe_column in descriptions)
        )


def _match_conditions(
    row_filter: RowFilter, truth: Truth, signals: Signals
) -> Iterator[tuple[ColumnCondition, NDArray[Any], ColumnMatch]]:
    for condition in row_filter.conditions:
        column = _read_column(condition.name, row_filter.key, truth, signals)
        if column is truth.time:
            match = condition.match_times(column, get_time_converter(truth))
        elif column.dtype.kind == "M":
            match = condition.match_times(column)
        elif column.dtype.kind in "biuf":
            match = condition.match_numbers(column)
        else:
            labels, codes = np.unique(column.astype(str, copy=False), return_inverse=True)
            verbatim = isinstance(truth, RecordedTruth) and truth.is_unit_column(condition.name)
            match = condition.match_labels(labels.tolist(), codes, verbatim=verbatim)
        yield condition, column, match


def _read_column(name: str, key: str, truth: Truth, signals: Signals) -> NDArray[Any]:
    """Parsed values take precedence over `truth.columns`, which holds a recording's cells as text."""
    if truth.time is not None and (
        name == _TIME_NAME or (isinstance(truth, RecordedTruth) and truth.is_time_column(name))
    ):
        return truth.time
    if truth.targets is not None and name in truth.names:
        return truth.targets[:, truth.names.index(name)]
    if name in signals.covariates:
        return signals.covariates[name]
    if name in signals.channels:
        return signals.values[:, signals.channels.index(name)]
    # Composing the indices first avoids a copy of the fleet's column for each unit.
    columns = truth.columns
    rows: Any = slice(None)
    while isinstance(columns, _ColumnSelection):
        rows = columns.rows[rows]
        columns = columns.columns
    if name in columns:
        return np.asarray(columns[name])[rows]
    time_names = [] if truth.time is None else [_TIME_NAME]
    valid_names = [*time_names, *truth.names, *signals.covariates, *signals.channels, *columns]
    raise build_unknown_name_error("column", name, valid_names, where=f"`{key}`")
