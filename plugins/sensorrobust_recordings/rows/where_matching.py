"""Compare the cells of one table with the conditions of `where`."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import (
    ColumnCondition,
    ColumnMatch,
    RowFilter,
    SensorRobustError,
    build_unknown_name_error,
)

from .._options import RecordingOptions
from ..readers.cell_parsing import read_labels, read_numbers
from ..readers.cell_patterns import NUMERIC_START, Mask, is_blank, match_prefix
from ..readers.table import Column, Table
from .column_roles import expand_column_globs

MATCH, MISMATCH, INCOMPARABLE = range(3)
"""The values in `Table.where_states`."""


class TableMatcher:
    """Fills `table.where_states`, and keeps what the error messages need. Times are compared later."""

    def __init__(self, table: Table, options: RecordingOptions, row_filter: RowFilter) -> None:
        self.table = table
        self.matched_values: dict[str, frozenset[Any]] = {}
        self.present_values: dict[str, NDArray[Any]] = {}
        self._options, self._row_filter = options, row_filter
        self._incomparable_columns: dict[str, tuple[Column, Any]] = {}
        table.where_states = np.full((len(table), len(row_filter.conditions)), MATCH, np.int8, order="F")
        table.is_excluded = np.zeros(len(table), bool)

    def is_time_condition(self, condition: ColumnCondition) -> bool:
        time_columns = self._options.time or [*filter(None, [self.table.time_index_name])]
        if not time_columns:
            return False
        return condition.name == "time" or self.table.header.is_same_column(time_columns, condition.name)

    def list_pending_names(self) -> list[str]:
        """Return the names that are no column so far. They may be quantities of a long table."""
        return [
            condition.name
            for condition in self._row_filter.conditions
            if condition.name not in self.matched_values and not self.is_time_condition(condition)
        ]

    def match_columns(self) -> None:
        """Evaluate the pending conditions whose columns the table has."""
        table, pending_names = self.table, self.list_pending_names()
        assert table.where_states is not None and table.is_excluded is not None
        for index, condition in enumerate(self._row_filter.conditions):
            name = condition.name
            if name not in pending_names:
                continue
            if name == "file" and self._options.data is None:
                file_names = list(table.line_offsets)
                file_indices = table.repeat_per_row(np.arange(len(file_names)))
                match = condition.match_labels(file_names, file_indices, verbatim=True)
                self.present_values[name] = np.array(file_names, object)
                if match.is_incomparable.any():
                    raise SensorRobustError(f"`{condition.key}` must be a file name or a list of them, got bounds.")
                table.is_excluded |= ~match.is_match
            elif table.header.find_by_name(name):
                column = table.get_column(name)
                verbatim = table.header.is_same_column([self._options.unit_id], name)
                match, self.present_values[name] = _match_column(condition, column, verbatim=verbatim)
                is_mismatch = ~match.is_match & ~match.is_incomparable
                is_missing = np.zeros(len(table), bool)
                is_missing[is_mismatch] = is_blank(column.cells.filter(is_mismatch))
                table.is_excluded |= is_mismatch & ~is_missing
                if is_missing.any() and not verbatim:
                    # A failed logger leaves this cell blank too, and that time must still lower the coverage.
                    match = match._replace(is_match=match.is_match | (is_missing & self._mark_incomplete_rows()))
                if match.is_incomparable.any():
                    # The copy keeps the line numbers of rows that are dropped later.
                    self._incomparable_columns[name] = copy(table).get_column(name), table.line_numbers
            else:
                continue
            table.where_states[~match.is_match, index] = MISMATCH
            table.where_states[match.is_incomparable, index] = INCOMPARABLE
            self.matched_values[name] = match.matched_values

    def _mark_incomplete_rows(self) -> Mask:
        """Return a mask of the rows with a blank input. A long table has no input columns before its pivot."""
        is_incomplete = np.zeros(len(self.table), bool)
        with suppress(SensorRobustError):
            options = expand_column_globs(self._options, self.table)
            for name in (*options.channels, *options.covariates):
                is_incomplete |= is_blank(self.table.get_column(name).cells)
        return is_incomplete

    def validate_names(self) -> None:
        for name in self.list_pending_names():
            valid_names = [*filter(None, self.table.header.names), *(["file"] if self._options.data is None else [])]
            location = f"`{self._row_filter.key}` for {self.table.name}"
            raise build_unknown_name_error("column", name, valid_names, where=location)

    def build_cell_error(self, name: str, row: int, message: str) -> SensorRobustError:
        """Build the error for an incomparable cell, whose column a pivot may have removed."""
        column, line_numbers = self._incomparable_columns[name]
        return column.build_cell_error(int(np.argmax(line_numbers == self.table.line_numbers[row])), message)


def _match_column(condition: ColumnCondition, column: Column, *, verbatim: bool) -> tuple[ColumnMatch, NDArray[Any]]:
    """Return the match, and the column's values for error messages."""
    cells = column.cells
    has_numeric_bounds = bool(condition.bounds) and not isinstance(condition.bounds[0][1], datetime)
    has_numeric_values = bool(condition.values) and all(isinstance(value, int | float) for value in condition.values)
    is_text = cells.type == pa.string()
    # Labels are compared one by one, which is slow for measurements, and they cannot have thousands separators.
    if (has_numeric_bounds and not pa.types.is_temporal(cells.type)) or (
        not verbatim and (pa.types.is_floating(cells.type) or (has_numeric_values and column.source.thousands))
    ):
        is_word = np.zeros(len(cells), bool)
        numeric_column = column
        if is_text:
            is_word = ~match_prefix(cells, NUMERIC_START)
            numeric_column = replace(column, cells=pc.if_else(is_word, pa.scalar(None, pa.string()), cells))
        numbers = _try_read_numbers(numeric_column)
        if numbers is not None:
            match = condition.match_numbers(numbers.astype(np.float32) if cells.type == pa.float32() else numbers)
            if is_word.any():
                match = _add_word_matches(match, condition, column, is_word)
            return match, numbers
    labels, codes = read_labels(column, verbatim=verbatim, lenient=True)
    match = condition.match_labels(labels, codes, verbatim=verbatim)
    if match.is_incomparable.any():
        match = match._replace(is_incomparable=match.is_incomparable & ~is_blank(cells))
    return match, np.array(labels, object)


def _try_read_numbers(column: Column) -> NDArray[np.float64] | None:
    """Return None if a cell is invalid, so that the error depends on whether its row is excluded."""
    try:
        return read_numbers(column)
    except SensorRobustError:
        if column.source.thousands:  # As a label, "1.234" would be a fraction.
            raise
        return None


def _add_word_matches(match: ColumnMatch, condition: ColumnCondition, column: Column, is_word: Mask) -> ColumnMatch:
    """Complete `match` with the cells that are no numbers, such as "true", "n/a" and "ERR"."""
    words = column.cells.filter(is_word)
    word_match = condition.match_labels(*read_labels(replace(column, cells=words), lenient=True))
    match.is_match[is_word] = word_match.is_match
    match.is_incomparable[is_word] = word_match.is_incomparable & ~is_blank(words)
    return match._replace(matched_values=match.matched_values | word_match.matched_values)
