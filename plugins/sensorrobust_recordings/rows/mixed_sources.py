"""Detect adjacent rows that come from different devices or contain different quantities."""

import numpy as np

from ..readers.cell_patterns import UNIT_NAME, is_categorical_column
from ..readers.protocol import quote_value
from .rows import RowSelection, find_run_starts

_MIN_UNIT_SWITCH_FRACTION = 0.1


def validate_duplicates_share_source(rows: RowSelection) -> None:
    """Raise if adjacent rows with equal timestamps differ in an unused categorical column."""
    options, microseconds = rows.options, rows.microseconds
    is_duplicate = (microseconds[1:] == microseconds[:-1]) & (rows.group_ids[1:] == rows.group_ids[:-1])
    if not is_duplicate.any():
        return
    table, _ = rows.locate_row(int(is_duplicate.argmax()))
    used_columns = table.header.find_by_patterns([*options.numeric_columns, *options.time])
    for column_index, name in enumerate(table.header.names[: table.source_column_count]):
        if column_index in used_columns or not _is_in_every_table(rows, name):
            continue
        if not is_categorical_column(name, table.cells[column_index]):
            continue
        labels, codes = rows.factorize_column(name, verbatim=True, lenient=True)
        is_conflict = is_duplicate & (codes[1:] != codes[:-1])
        if not labels[0]:  # An empty cell conflicts with no label.
            is_conflict &= (codes[1:] > 0) & (codes[:-1] > 0)
        if options.duplicates == "keep":  # A state may change within one timestamp, provided that it then persists.
            starts = find_run_starts(codes)
            stops = np.append(starts[1:], len(rows))
            is_transient = np.repeat(microseconds[starts] == microseconds[stops - 1], stops - starts)
            is_conflict &= is_transient[1:] | is_transient[:-1]
        is_row_identifier = len(labels) == len(rows) and not is_duplicate.all()
        if is_conflict.any() and not is_row_identifier:
            row_index = int(is_conflict.argmax())
            previous_label = quote_value(labels[codes[row_index]])
            raise rows.build_cell_error(
                name,
                row_index + 1,
                f"differs from {previous_label} at the same timestamp ({rows.format_row_location(row_index)}), so "
                f'these rows are not duplicates. If they come from different devices, set `unit_id = "{name}"`, or '
                "select one with `where`, as a reference must. If they contain different quantities, use the quantity "
                f"names, such as {previous_label}, as column names instead of the value column. To drop the rows with "
                "one label, set `skip_lines`.",
            )


def validate_units_not_interleaved(rows: RowSelection) -> None:
    """Raise if an unused device column alternates between values, even if all timestamps are distinct."""
    options, first_table = rows.options, rows.tables[0]
    if options.unit_id or options.exposure:
        return
    used_columns = first_table.header.find_by_patterns(
        [*options.channels, *options.covariates, *options.target, *options.time]
    )
    for column_index, name in enumerate(first_table.header.names):
        if column_index in used_columns or not UNIT_NAME.fullmatch(name) or not _is_in_every_table(rows, name):
            continue
        labels, codes = rows.factorize_column(name, verbatim=True, lenient=True)
        if labels[0]:
            labelled_rows = np.arange(len(rows))
        else:
            labelled_rows = np.flatnonzero(codes > 0)
        is_switch = (np.diff(codes[labelled_rows]) != 0) & (np.diff(rows.part_ids[labelled_rows]) == 0)
        switch_rows = labelled_rows[1:][is_switch]
        if len(switch_rows) > max(2 * len(labels), _MIN_UNIT_SWITCH_FRACTION * len(rows)):
            raise rows.build_cell_error(
                name,
                int(switch_rows[0]),
                "is interleaved with other devices, and a window must not contain rows of more than one device. Set "
                f'`unit_id = "{name}"`.',
            )


def _is_in_every_table(rows: RowSelection, name: str) -> bool:
    """Return whether every table has exactly one column called `name`."""
    return all(len(table.header.find_by_name(name)) == 1 for table in rows.tables)
