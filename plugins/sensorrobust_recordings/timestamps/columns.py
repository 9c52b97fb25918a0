"""Parse timestamps from one or more columns, in any supported format."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pytest_sensorrobust.plugin_api import build_unknown_name_error

from ..readers.table import Column
from .numbers import get_time_part_index, is_numeric_column, parse_numeric_column, parse_part_columns, prepare_columns
from .text import DATE_ORDERS, convert_to_microseconds, join_as_text, parse_text_columns, parse_with_format
from .types import MICROSECONDS_PER_UNIT, Timestamps, apply_time_zone, get_utc_offset, parse_time_zone

_NAMED_FORMATS = (*DATE_ORDERS, *MICROSECONDS_PER_UNIT, "epoch", "excel")


def read_timestamps(columns: Sequence[Column]) -> Timestamps:
    """Return the timestamp of each row, in UTC if the offset is known."""
    source = columns[0].source
    time_format = source.time_format
    if time_format in ("unix", "%s"):
        time_format = "epoch"
    if time_format is not None and "%" not in time_format and time_format not in _NAMED_FORMATS:
        raise build_unknown_name_error("time_format", time_format, [*_NAMED_FORMATS, "%d/%m/%Y %H:%M:%S"])
    # A missing-value code such as -200 is a valid time.
    columns = [replace(column, source=replace(source, missing=[])) for column in columns]
    timestamps = _parse_columns(columns, time_format)
    if source.utc_offset is None:
        return timestamps
    return apply_time_zone(timestamps, parse_time_zone(source.utc_offset), columns[0])


def _parse_columns(columns: Sequence[Column], time_format: str | None) -> Timestamps:
    first_column, *other_columns = columns
    cells = first_column.cells
    if not other_columns and pa.types.is_duration(cells.type):
        return Timestamps(np.asarray(cells.cast(pa.duration("us"), safe=False)).view(np.int64), has_dates=False)
    if not other_columns and pa.types.is_timestamp(cells.type):
        microseconds = convert_to_microseconds(first_column, cells.cast(pa.timestamp("us", cells.type.tz), safe=False))
        return Timestamps.from_row_offsets(microseconds, lambda row: get_utc_offset(cells[row].as_py()))
    if time_format and "%" in time_format:
        return parse_with_format(join_as_text(*prepare_columns(time_format, columns)), time_format)
    if not other_columns and is_numeric_column(first_column):
        return parse_numeric_column(first_column, time_format)
    if time_format and time_format not in DATE_ORDERS:
        message = f"is not a single number, which `time_format` {time_format!r} requires. Change or remove the option."
        raise join_as_text(*columns).build_cell_error(0, message)
    if other_columns and all(map(is_numeric_column, other_columns)):
        return parse_part_columns(columns, time_format)
    part_indices = [get_time_part_index(column.name) for column in columns]
    date_parts = range(3)  # Year, month and day.
    if all(part in part_indices for part in date_parts):
        date_column = join_as_text(*(columns[part_indices.index(part)] for part in date_parts))
        time_columns = [column for column, part in zip(columns, part_indices, strict=True) if part not in date_parts]
        return parse_text_columns([date_column, *time_columns], "year first")
    return parse_text_columns(columns, time_format)
