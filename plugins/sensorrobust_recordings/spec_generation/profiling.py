"""Profile the contents of a data file without a spec."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pytest_sensorrobust.plugin_api import Floats, Indices, SensorRobustError

from .._options import RecordingOptions, SourceOptions
from ..readers.cell_parsing import read_labels, read_numbers
from ..readers.cell_patterns import NUMERIC_START, is_blank, match_prefix
from ..readers.files import read_table
from ..readers.protocol import ReadRequest
from ..readers.table import Column
from ..rows.long_format import pivot_long_table
from ..rows.non_data_lines import drop_non_data_lines, drop_outlier_timestamps
from ..rows.sentinels import find_likely_sentinels, format_sentinel
from ..timestamps.columns import read_timestamps
from ..timestamps.text import DATE_ORDERS
from ..timestamps.types import MICROSECONDS_PER_UNIT, Microseconds, Timestamps
from .column_detection import contains_readings, detect_quantity_column, detect_time_columns, detect_unit_column

_MAX_MISSING_MARKERS = 5
_MIN_STUCK_RUN_RATIO = 20
_SERIAL_DATE_KEYWORD = "spreadsheet"
"""Occurs in the error of `read_time` for numbers that may be Excel serial dates."""


@dataclass
class ColumnProfile:
    """Summary statistics of one column."""

    name: str
    is_numeric: bool = False
    is_text: bool = False
    value_summary: str = ""
    missing_count: int = 0
    sentinels: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing_markers: list[str] = field(default_factory=list)
    """The non-numeric cells of a numeric column, such as "ERR", which probably mark missing values."""
    is_usable: bool = False


class FileProfile:
    """The structure of a file, read as leniently as possible. `issues` lists what a spec must resolve."""

    def __init__(self, path: Path) -> None:
        self.table = table = read_table(path, path.name, ReadRequest((), SourceOptions(skip_broken=True)))
        names = [name for name in table.header.names if name and len(table.header.find_by_name(name)) == 1]
        duplicate_names = sorted({*filter(None, table.header.names)} - {*names})
        self.issues = [f"Several columns are called {name!r}. Rename them with `columns`." for name in duplicate_names]

        self.time_columns = detect_time_columns(table, names)
        data_names = [name for name in names if name not in self.time_columns]
        numeric_names = [name for name in data_names if contains_readings(name, table.get_column(name).cells)]
        drop_non_data_lines(table, numeric_names or data_names, self.time_columns)
        self.quantity_column = detect_quantity_column(table, data_names, self.time_columns)
        text_names = [name for name in data_names if name != self.quantity_column and name not in numeric_names]
        self.unit_column = detect_unit_column(
            table, text_names, self.time_columns, is_long_format=bool(self.quantity_column)
        )
        if self.quantity_column:
            data_names = numeric_names = self._pivot_quantities(self.quantity_column)

        self.timestamps: Timestamps | None = None
        self.time_format: str | None = None
        if self.time_columns:
            self._read_timestamps()
        self.unit_names, unit_indices = self._read_units()
        self.time_steps, self.backward_step_count = self._compute_time_steps(unit_indices)
        duplicate_count = int((self.time_steps == 0).sum())
        if duplicate_count:
            self.issues.append(f"{duplicate_count:,} rows have a duplicate timestamp. Set `duplicates`, or `exposure`.")
        self.columns = [
            self._profile_column(name, name in numeric_names) for name in data_names if name != self.unit_column
        ]

    @property
    def sentinels(self) -> list[float]:
        """The likely sentinel values of all columns, sorted."""
        return sorted({sentinel for column in self.columns for sentinel in column.sentinels})

    def _pivot_quantities(self, quantity_column: str) -> list[str]:
        """Pivot the table to wide format, and return the names of the new columns."""
        labels, _ = read_labels(self.table.get_column(quantity_column), verbatim=True, lenient=True)
        quantities = [label for label in dict.fromkeys(labels) if label and not self.table.header.find_by_name(label)]
        options = RecordingOptions(channels=quantities, time=self.time_columns, unit_id=self.unit_column)
        pivot_long_table(self.table, options)
        return [name for name in quantities if len(self.table.header.find_by_name(name)) == 1]

    def _read_timestamps(self) -> None:
        """Set `timestamps`. On an error, record it as an issue and guess `time_format`."""
        try:
            self.timestamps = read_timestamps([self.table.get_column(name) for name in self.time_columns])
            if not self.unit_column:
                self.timestamps = drop_outlier_timestamps(self.table, self.timestamps, self.time_columns[-1])
        except SensorRobustError as error:
            self.issues.append(str(error))
            self.time_format = self._guess_time_format(str(error))

    def _guess_time_format(self, error_message: str) -> str | None:
        """Return the `time_format` with which ambiguous dates cover the shortest period."""
        time_formats: list[str] = [*DATE_ORDERS]
        if _SERIAL_DATE_KEYWORD in error_message:
            time_formats.append("excel")
        durations = {}
        for time_format in time_formats:
            with suppress(SensorRobustError):
                source = SourceOptions(time_format=time_format)
                columns = [replace(self.table.get_column(name), source=source) for name in self.time_columns]
                durations[time_format] = np.ptp(read_timestamps(columns).microseconds)
        return min(durations, key=durations.__getitem__, default=None)

    def _read_units(self) -> tuple[list[str], Indices]:
        """Return the sorted unit names, and an integer for each row that identifies its unit."""
        if not self.unit_column:
            return [], np.zeros(len(self.table), np.intp)
        labels, codes = read_labels(self.table.get_column(self.unit_column), verbatim=True, lenient=True)
        return sorted(set(labels)), pd.factorize(np.array(labels))[0][codes]

    def _compute_time_steps(self, unit_indices: Indices) -> tuple[Microseconds, int]:
        """Return the time steps within each unit after sorting, and the number of negative steps before sorting."""
        if not self.timestamps:
            return np.zeros(0, np.int64), 0
        microseconds = pd.Series(self.timestamps.microseconds)
        backward_step_count = int((microseconds.groupby(unit_indices).diff() < 0).sum())
        order = np.lexsort((microseconds, unit_indices))
        is_same_unit = np.diff(unit_indices[order]) == 0
        return np.diff(microseconds.to_numpy()[order])[is_same_unit], backward_step_count

    def _profile_column(self, name: str, is_numeric: bool) -> ColumnProfile:
        column = self.table.get_column(name)
        profile = ColumnProfile(name, is_numeric, missing_count=int(is_blank(column.cells).sum()))
        if not is_numeric:
            profile.is_text = profile.missing_count < len(self.table)
            profile.value_summary = "empty"
            if profile.is_text:
                profile.value_summary = f"text, {len(column.cells.unique()):,} distinct values"
            return profile
        try:
            values = read_numbers(column)
        except SensorRobustError as error:
            self.issues.append(str(error))
            missing_markers = _find_missing_markers(column)
            try:
                values = read_numbers(replace(column, source=replace(column.source, missing=[*missing_markers])))
            except SensorRobustError:
                profile.value_summary = "not all numbers"
                return profile
            profile.missing_markers = missing_markers
        profile.sentinels = find_likely_sentinels(values)
        for sentinel in profile.sentinels:
            row_count = (values == sentinel).sum()
            profile.notes.append(f"{format_sentinel(sentinel)} in {row_count:,} rows: a missing-value code?")
        values = values[~np.isnan(values) & ~np.isin(values, profile.sentinels)]
        profile.value_summary = "no readings"
        if len(values):
            profile.value_summary = f"{values.min():.6g} to {values.max():.6g}"
            min_row_width = self.table.attrs.get("min_width", 1e9)
            is_absent_from_short_rows = not self.quantity_column and self.table.get_column_index(name) >= min_row_width
            profile.is_usable = not is_absent_from_short_rows
        stuck_note = _describe_stuck_values(values)
        if stuck_note:
            profile.notes.append(stuck_note)
        return profile


def _find_missing_markers(column: Column) -> list[str]:
    """Return the first distinct cells of `column` that are neither numeric nor blank."""
    is_text = ~match_prefix(column.cells, NUMERIC_START) & ~is_blank(column.cells)
    return [cell.strip() for cell in column.cells.filter(is_text).unique()[:_MAX_MISSING_MARKERS].to_pylist()]


def _describe_stuck_values(values: Floats) -> str | None:
    """Return a note if `values` is constant, or has an unusually long run of one value."""
    run_bounds = np.concatenate([[0], np.flatnonzero(np.diff(values)) + 1, [len(values)]])
    run_lengths = np.diff(run_bounds)
    if len(run_lengths) == 1:
        return "stuck throughout"
    # The threshold is relative to the median run length, because a set point has long runs by design.
    if run_lengths.max() >= _MIN_STUCK_RUN_RATIO * np.median(run_lengths):
        return f"stuck at {values[run_bounds[run_lengths.argmax()]]:.6g} for {run_lengths.max():,} rows"
    return None


def format_duration(microseconds: float) -> str:
    """Format a duration in the largest time unit that it reaches."""
    time_unit = next(
        (unit for unit in ("d", "h", "min", "s", "ms") if microseconds >= MICROSECONDS_PER_UNIT[unit]), "us"
    )
    return f"{microseconds / MICROSECONDS_PER_UNIT[time_unit]:.4g} {time_unit}"
