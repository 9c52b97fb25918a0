"""Long-format tables, in which each row contains a timestamp, the name of a quantity, and its value."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from pytest_sensorrobust.plugin_api import SensorRobustError

from .._options import RecordingOptions
from ..readers.cell_parsing import read_labels
from ..readers.cell_patterns import (
    NUMBER_OR_TIME,
    QUANTITY_NAME,
    UNIT_NAME,
    has_only_leading_digits,
    is_categorical_column,
    is_mostly_numeric,
)
from ..readers.column_names import Header, is_glob
from ..readers.per_file import build_read_separately_error
from ..readers.protocol import STATUS_LINES, quote_value
from ..readers.table import Table

VALUE_COLUMN_PATTERN = re.compile(
    r"(?i)_?(value|val|state|reading|result|(sample )?measurement|conc(entration)?|wert|valor)"
)
_MEASUREMENT_UNIT_COLUMN_PATTERN = re.compile(r"(?i)units?([\W_]+of[\W_]+measure(ment)?)?")
_OTHER_QUANTITIES_REASON = "rows of other quantities"
_MAX_LISTED_QUANTITIES = 10


def pivot_long_table(table: Table, options: RecordingOptions, where_names: Sequence[str] = ()) -> None:
    """Pivot `table` to wide format in place, if a column contains requested names that the header lacks.

    Quantities in `where_names` become columns too.
    """
    requested_names = [*options.channels, *options.covariates, *options.target]
    missing_names = [name for name in requested_names if not table.header.find_by_pattern(name)]
    if not missing_names:
        return
    for column_index, name in enumerate(table.header.names[: table.source_column_count]):
        if len(table.header.find_by_name(name)) != 1 or not is_categorical_column(name, table.cells[column_index]):
            continue
        labels, label_codes = read_labels(table.get_column(name), verbatim=True, lenient=True)
        labels = [" ".join(label.split()) for label in labels]
        wide_header = Header(dict.fromkeys(labels))
        if not wide_header.find_by_patterns(missing_names):
            continue
        header_indices = wide_header.find_by_patterns([*missing_names, *where_names])
        quantities = [wide_header.names[index] for index in sorted(header_indices)]
        index_by_quantity = {quantity: index for index, quantity in enumerate(quantities)}
        quantity_indices = np.array([index_by_quantity.get(label, -1) for label in labels])[label_codes]
        table.drop_rows(quantity_indices < 0, _OTHER_QUANTITIES_REASON)
        quantity_indices = quantity_indices[quantity_indices >= 0]
        if table.is_concatenated:
            check_order = any(map(is_glob, missing_names))
            _validate_same_quantities(table, labels, quantity_indices, check_order=check_order)
        _pivot_quantities(table, options, column_index, quantities, quantity_indices)
        return


def _validate_same_quantities(
    table: Table, labels: Sequence[str], quantity_indices: np.ndarray, *, check_order: bool
) -> None:
    """Request per-file reading unless each file alone would give the same columns.

    `check_order` is for globs, which expand in the order of each file.
    """
    all_quantities = pd.unique(quantity_indices).tolist()
    for file_indices in np.split(quantity_indices, table.get_file_starts()[1:]):
        file_quantities = pd.unique(file_indices).tolist()
        if len(file_quantities) < len(all_quantities) or (check_order and file_quantities != all_quantities):
            raise build_read_separately_error()
    # With numeric labels, the column may not count as categorical in every file.
    if any(label and NUMBER_OR_TIME.fullmatch(label) for label in labels):
        raise build_read_separately_error()


def _pivot_quantities(
    table: Table,
    options: RecordingOptions,
    quantity_column_index: int,
    quantities: Sequence[str],
    quantity_indices: np.ndarray,
) -> None:
    """Replace the quantity column and the value column by one column for each of `quantities`."""
    key_columns = _find_key_columns(table, options)
    if table.is_concatenated and (
        table.excluded_counts[STATUS_LINES] or not has_only_leading_digits(table.cells[key_columns[0]])
    ):
        # A text line may contain more requested names than the header, and be detected as it.
        raise build_read_separately_error()
    used_columns = {quantity_column_index, *key_columns, *table.header.find_by_patterns(options.numeric_columns)}
    if options.where:  # A numeric flag is no candidate for the value column.
        flag_names = [name for name in options.where.column_names if not VALUE_COLUMN_PATTERN.fullmatch(name)]
        used_columns |= table.header.find_by_patterns(flag_names)
    value_column_index = _find_value_column(table, used_columns)
    _validate_measurement_units(table, key_columns, quantity_indices)

    row_keys = pd.DataFrame({index: table.cells[index].to_pandas() for index in key_columns})
    row_keys["file"] = table.repeat_per_row(np.arange(len(table.line_offsets)))
    if table.where_states is not None:  # An excluded reading shares no row with a selected one.
        for index, states in enumerate(table.where_states.T):
            row_keys[f"where {index}"] = states
    # A second reading with the same key and quantity gets a separate row, to which `duplicates` then applies.
    row_keys["repeat"] = row_keys.groupby([*row_keys, quantity_indices], sort=False, dropna=False).cumcount()
    wide_row_indices = row_keys.groupby([*row_keys], sort=False, dropna=False).ngroup().to_numpy()
    first_long_rows = np.unique(wide_row_indices, return_index=True)[1]
    long_rows_by_quantity = np.full((len(quantities), len(first_long_rows)), -1)
    long_rows_by_quantity[quantity_indices, wide_row_indices] = np.arange(len(table))

    values, line_numbers = table.cells[value_column_index], np.asarray(table.line_numbers)
    pivoted_columns = (quantity_column_index, value_column_index)
    table.keep_subset(first_long_rows, [index for index in range(len(table.cells)) if index not in pivoted_columns])
    table.quantities = quantities
    for quantity, long_rows in zip(quantities, long_rows_by_quantity, strict=True):
        is_missing = long_rows < 0
        cells = values.take(pa.array(long_rows, mask=is_missing))
        table.add_column(quantity, cells, line_numbers[np.where(is_missing, first_long_rows, long_rows)])


def _find_key_columns(table: Table, options: RecordingOptions) -> list[int]:
    """Return the indices of the columns that identify a wide row: time first, then unit and exposure."""
    time_columns = options.time or [*filter(None, [table.time_index_name])]
    if not time_columns:
        raise SensorRobustError(
            f"{table.name} is in long format (one row per reading), so it requires `time` to group the readings. Set "
            "`time`."
        )
    group_columns = [name for name in (options.unit_id, options.exposure) if name and table.header.find_by_name(name)]
    return [table.get_column_index(name) for name in [*table.expand_patterns(time_columns), *group_columns]]


def _validate_measurement_units(table: Table, key_columns: Sequence[int], quantity_indices: np.ndarray) -> None:
    """Raise if the unit of measurement of a quantity, such as ppb, changes between rows."""
    for column_index, name in enumerate(table.header.names):
        if _MEASUREMENT_UNIT_COLUMN_PATTERN.fullmatch(name) and column_index not in key_columns:
            measurement_units = table.cells[column_index].to_pandas().replace("", None)
            if table.is_excluded is not None:
                measurement_units = measurement_units.mask(table.is_excluded)
            first_units = measurement_units.groupby(quantity_indices).transform("first")
            is_valid = measurement_units.isna() | (measurement_units == first_units)
            hint = (
                "Drop the rows with one of these values with `skip_lines` or, if they are device names, set "
                f'`unit_id = "{name}"`.'
            )
            table.get_column(name).validate_cells(
                is_valid, f"differs from the unit of measurement in earlier rows of that quantity. {hint}"
            )


def _find_value_column(table: Table, used_columns: set[int]) -> int:
    """Return the index of the value column. A conventional name takes precedence over numeric content."""
    unused_names = {
        index: name
        for index, name in enumerate(table.header.names[: table.source_column_count])
        if index not in used_columns and not UNIT_NAME.fullmatch(name)
    }
    name_matches = [index for index, name in unused_names.items() if VALUE_COLUMN_PATTERN.fullmatch(name)]
    if table.is_concatenated and len(name_matches) != 1:
        raise build_read_separately_error()
    numeric_matches = [index for index in name_matches or unused_names if is_mostly_numeric(table.cells[index])]
    candidates = numeric_matches or name_matches
    if len(candidates) != 1:
        raise SensorRobustError(
            f"{table.name} is in long format (one row per reading), so it must have 1 value column, found "
            f'{len(candidates)} candidates. Use `columns = [...]` to name exactly one column "value".'
        )
    return candidates[0]


def validate_single_quantity(table: Table, options: RecordingOptions) -> None:
    """Raise if a value column with several quantities is an input or target, even if all timestamps are distinct."""
    used_columns = table.header.find_by_patterns([*options.target, *filter(None, (options.unit_id, options.exposure))])
    for value_column in filter(VALUE_COLUMN_PATTERN.fullmatch, options.numeric_columns):
        for column_index, name in enumerate(table.header.names[: table.source_column_count]):
            if column_index in used_columns or not QUANTITY_NAME.fullmatch(name) or name in options.numeric_columns:
                continue
            labels, _ = read_labels(table.get_column(name), lenient=True)
            quantities = [*dict.fromkeys(filter(None, labels))]
            if len(quantities) > 1:
                quantity_list = ", ".join(map(quote_value, quantities[:_MAX_LISTED_QUANTITIES]))
                raise SensorRobustError(
                    f"In {table.name}, the column {value_column!r} contains several quantities, identified by the "
                    f"column {name!r}: {quantity_list}. Use the name of one quantity instead of {value_column!r}."
                )
