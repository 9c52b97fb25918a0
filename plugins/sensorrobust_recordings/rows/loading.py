"""Read the files of a data source into sorted rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pytest_sensorrobust.plugin_api import SensorRobustError

from .._options import RecordingOptions
from ..readers.column_names import normalise_name
from ..readers.files import read_tables
from ..readers.size_limits import validate_shape
from ..readers.table import Table
from ..timestamps.columns import read_timestamps
from ..timestamps.types import Timestamps, concatenate_timestamps, validate_same_clock
from .column_roles import (
    add_path_columns,
    build_read_request,
    expand_column_globs,
    validate_disjoint_roles,
    validate_same_columns,
)
from .long_format import pivot_long_table, validate_single_quantity
from .non_data_lines import drop_non_data_lines, drop_outlier_timestamps, validate_dropped_fraction
from .rows import RowSelection, downcast_indices
from .segments import split_into_segments
from .sorting import sort_rows
from .where_matching import TableMatcher
from .where_selection import apply_where

type _ColumnOrders = dict[tuple[str, ...], tuple[RecordingOptions, str]]
"""Maps each order of the input columns to the expanded options and the name of the first file that has it."""


@dataclass
class RowLoader:
    """Loads the data sources of one recording, and records whether it let files be concatenated."""

    base_directory: Path
    allow_concatenation: bool
    used_concatenation: bool = False

    def load_rows(
        self, files: Sequence[Path], options: RecordingOptions, columns_from: RowSelection | None = None
    ) -> RowSelection:
        """Return the rows sorted by unit and file. With `columns_from`, they have the columns of that selection."""
        concatenate = self.allow_concatenation and len(files) > 1
        self.used_concatenation |= concatenate
        return _read_rows(files, self.base_directory, options, columns_from, concatenate=concatenate)


def load_with_per_file_fallback[T](base_directory: Path, load_source: Callable[[RowLoader], T]) -> T:
    """Call `load_source` with small files concatenated and, if that raises, again with one table per file.

    Files that are valid individually may differ in format, so only an error from the per-file pass is reported.
    """
    loader = RowLoader(base_directory, allow_concatenation=True)
    try:
        return load_source(loader)
    except SensorRobustError:
        if not loader.used_concatenation:
            raise
    return load_source(RowLoader(base_directory, allow_concatenation=False))


def _read_rows(
    files: Sequence[Path],
    base_directory: Path,
    options: RecordingOptions,
    columns_from: RowSelection | None,
    *,
    concatenate: bool,
) -> RowSelection:
    tables, matchers, column_orders = _read_and_validate_tables(
        files, base_directory, options, columns_from, concatenate=concatenate
    )
    if columns_from:
        expanded_options = columns_from.options
    else:
        expanded_options, _ = column_orders[min(column_orders)]
    table_timestamps: list[Timestamps] = []
    where = None
    if options.where:
        for table in tables:
            validate_dropped_fraction(table)
            table.dropped_counts -= table.unparsed_counts  # Those lines may be among the excluded ones.
        source_key = "`trained_on`" if columns_from else "`path`" if files else "`data`"
        file_names = [name for table in tables for name in table.line_offsets]
        table_timestamps, where = apply_where(
            _select_all_rows(tables, files, expanded_options), matchers, options.where, source_key
        )
        kept_names = {name for table in tables if len(table) for name in table.line_offsets}
        files = [file for file, name in zip(files, file_names, strict=False) if name in kept_names]
    elif expanded_options.time:
        table_timestamps = _read_table_timestamps(tables, expanded_options.time)
    kept_tables = [table for table in tables if len(table)]
    for index, table in enumerate(kept_tables):
        validate_single_quantity(table, expanded_options)
        if table_timestamps and _has_one_series_per_file(expanded_options) and expanded_options.order != "time":
            table_timestamps[index] = drop_outlier_timestamps(table, table_timestamps[index], expanded_options.time[-1])
        if not (where and where.time_conditions):  # A dropped line may lie outside the selected time.
            validate_dropped_fraction(table)
    rows = replace(
        _select_all_rows(kept_tables, files, expanded_options),
        excluded_counts=sum((table.excluded_counts for table in tables), Counter()),
        timestamps=concatenate_timestamps(table_timestamps),
        input_orders={order: file_name for order, (_, file_name) in column_orders.items()},
        where=where,
    )
    if where:
        rows.excluded_counts.update(where.counts)
    return split_into_segments(sort_rows(rows))


def _select_all_rows(tables: Sequence[Table], files: Sequence[Path], options: RecordingOptions) -> RowSelection:
    """Return the rows of `tables` in their order, without timestamps. Each file is a part."""
    file_row_counts = np.concatenate([table.count_rows_per_file() for table in tables])
    part_ids = downcast_indices(np.arange(len(file_row_counts))).repeat(file_row_counts)
    return RowSelection(
        tables=tables,
        files=files,
        options=options,
        excluded_counts=Counter(),
        timestamps=None,
        part_ids=part_ids,
        group_ids=part_ids,
        unit_indices=np.zeros(len(part_ids), np.int8),
    )


def _read_table_timestamps(tables: Sequence[Table], time_columns: Sequence[str]) -> list[Timestamps]:
    table_timestamps = []
    for table in tables:
        table_timestamps.append(read_timestamps([table.get_column(name) for name in time_columns]))
        validate_same_clock(table_timestamps[0], table_timestamps[-1], tables[0].name, table.name)
    return table_timestamps


def _has_one_series_per_file(options: RecordingOptions) -> bool:
    return {options.unit_id, options.exposure} <= {None, "file", *options.path_columns}


def _read_and_validate_tables(
    files: Sequence[Path],
    base_directory: Path,
    options: RecordingOptions,
    columns_from: RowSelection | None,
    *,
    concatenate: bool,
) -> tuple[list[Table], list[TableMatcher], _ColumnOrders]:
    """Return the tables without their non-data lines, their matches with `where`, and the input column orders."""
    tables: list[Table] = []
    matchers: list[TableMatcher] = []
    column_orders: _ColumnOrders = {}
    row_count = 0
    for table_files, table in read_tables(files, base_directory, build_read_request(options), concatenate=concatenate):
        add_path_columns(table, table_files, base_directory, options)
        if options.where:
            matchers.append(_match_and_pivot_table(table, options))
        else:
            pivot_long_table(table, options)
        expanded = expand_column_globs(options, table)
        column_orders.setdefault(
            tuple(map(normalise_name, expanded.channels + expanded.covariates)), (expanded, table.name)
        )
        if columns_from:
            expected_options, expected_file_name = columns_from.options, columns_from.tables[0].name
        else:
            expected_options, expected_file_name = next(iter(column_orders.values()))
        validate_same_columns(expected_options, expanded, expected_file_name, table.name)
        validate_disjoint_roles(expanded, table)
        drop_non_data_lines(table, expanded.numeric_columns, expanded.time)
        tables.append(table)
        row_count += len(table)
        validate_shape("The recording", row_count, len(table.header.names))
    return tables, matchers, column_orders


def _match_and_pivot_table(table: Table, options: RecordingOptions) -> TableMatcher:
    """In a long table, `where` may name the columns of each reading, and the quantities of the pivoted rows."""
    matcher = TableMatcher(table, options, options.where)
    matcher.match_columns()
    pivot_long_table(table, options, matcher.list_pending_names())
    matcher.match_columns()
    matcher.validate_names()
    return matcher
