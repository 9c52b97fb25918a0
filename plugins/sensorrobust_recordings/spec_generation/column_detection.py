"""Heuristics that identify the time, quantity, unit and reading columns of a table without a spec."""

import re
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa

from ..readers.cell_patterns import (
    QUANTITY_NAME,
    TIME_START,
    UNIT_NAME,
    is_blank,
    is_categorical_column,
    is_mostly_numeric,
    sample_cells,
)
from ..readers.column_names import normalise_name
from ..readers.table import Table
from ..rows.long_format import VALUE_COLUMN_PATTERN
from ..timestamps.numbers import get_time_part_index

_TIME_COLUMN_PATTERN = re.compile(
    r"\b(date ?time|date|time( ?stamp)?|epoch|unix|millis|elapsed|uptime|ts|datum|zeit|^seconds)\b"
)
_DATE_OR_TIME_PATTERN = re.compile(r"(?i)\d:\d\d|^\d+([-/.])\d\d?\1\d+$|\d[ -][a-z]{3,}[ -]\d|[a-z]{3,} \d\d?, \d{4}")
_TIME_OF_DAY_PATTERN = re.compile(r"\d+[:.]\d\d([:.]\d\d([.,]\d+)?)?(?!\.)\W*[a-zA-Z]*")
_HOUR, _MINUTE, _SECOND = 3, 4, 5  # Indices of time components, where the year is 0.


def contains_readings(name: str, cells: Any) -> bool:
    """Return whether a column contains numeric readings, as opposed to text or device IDs such as 4065D0 or 17."""
    if not is_mostly_numeric(cells):
        return False
    values = sample_cells(cells).cast(pa.string()).unique().to_pylist()
    has_alphanumeric_id = any(re.fullmatch(r"\d+[A-DF-Za-df-z]\w*", value) for value in values)
    if has_alphanumeric_id and is_categorical_column("", cells):
        return False
    if UNIT_NAME.fullmatch(name):
        return any("." in value or "," in value for value in values)
    return True


def detect_time_columns(table: Table, names: list[str]) -> list[str]:
    """Return those of `names` that together give the timestamp, or an empty list."""
    if table.time_index_name:
        return [table.time_index_name]
    name_by_component = {get_time_part_index(name): name for name in reversed(names) if len(name) > 1}
    component_names = []
    for component in range(7):
        if component not in name_by_component:
            break
        component_names.append(name_by_component[component])
    if len(component_names) >= 3:
        return component_names

    sample_by_name: dict[str, str] = {}
    name_matches = []
    for name in names:
        cells = table.get_column(name).cells
        if not is_mostly_numeric(cells, TIME_START):
            continue
        first_cells = sample_cells(cells[:2000])[:20].cast(pa.string()).to_pylist()
        sample = first_cells[len(first_cells) // 2].strip() if first_cells else ""
        if _DATE_OR_TIME_PATTERN.search(sample):
            sample_by_name[name] = sample
        elif _TIME_COLUMN_PATTERN.search(normalise_name(name)) or name == "t":
            name_matches.append(name)
    if not sample_by_name:
        return name_matches[:1]

    time_of_day_names = [name for name, sample in sample_by_name.items() if _TIME_OF_DAY_PATTERN.fullmatch(sample)]
    date_names = [name for name in sample_by_name if name not in time_of_day_names]
    first_name = (date_names or time_of_day_names)[0]
    if ":" in sample_by_name[first_name]:
        return [first_name]
    for name in time_of_day_names:
        if name != first_name:
            return [first_name, name]
    if _HOUR not in name_by_component:
        return [first_name]
    components = [component for component in (_HOUR, _MINUTE, _SECOND) if component in name_by_component]
    return [first_name, *(name_by_component[component] for component in components)]


def detect_quantity_column(table: Table, names: list[str], time_columns: list[str]) -> str | None:
    """Return the column that contains the quantity of each row, or None if `table` is not in long format."""
    value_names = [name for name in names if VALUE_COLUMN_PATTERN.fullmatch(name)]
    if not time_columns or not any(is_mostly_numeric(table.get_column(name).cells) for name in value_names):
        return None
    candidates = [name for name in names if name not in value_names]
    name_matches = [
        name
        for name in candidates
        if QUANTITY_NAME.fullmatch(name) and _build_dataframe(table, [name])[name].nunique() > 1
    ]
    content_matches = (
        name
        for name in candidates
        if not UNIT_NAME.fullmatch(name) and _explains_duplicate_timestamps(table, name, time_columns)
    )
    return next(chain(name_matches, content_matches), None)


def detect_unit_column(table: Table, names: list[str], time_columns: list[str], *, is_long_format: bool) -> str | None:
    """Return the column that identifies the device of each row, or None."""
    for name in sorted(names, key=lambda name: not UNIT_NAME.fullmatch(name)):
        # In long format, a column called "unit" contains the unit of measurement.
        if is_long_format and (not UNIT_NAME.fullmatch(name) or name.lower() == "unit"):
            continue
        cells = table.get_column(name).cells
        has_repeated_ids = 1 < len(cells.unique()) <= len(cells) / 2 and not is_blank(cells).any()
        if not has_repeated_ids:
            continue
        has_device_name = UNIT_NAME.fullmatch(name) and not name.lower().startswith(("site", "station"))
        if has_device_name or is_long_format or _explains_duplicate_timestamps(table, name, time_columns):
            return name
    return None


def _explains_duplicate_timestamps(table: Table, name: str, time_columns: list[str]) -> bool:
    """Return whether over 10 % of the timestamps are duplicates, and the column `name` distinguishes most of those."""
    if not time_columns or not is_categorical_column(name, table.get_column(name).cells):
        return False
    frame = _build_dataframe(table, [*time_columns, name])
    duplicate_count = frame.duplicated(time_columns).sum()
    if 10 * duplicate_count <= len(frame):
        return False
    return bool(2 * frame.duplicated().sum() < duplicate_count and frame[name].duplicated().any())


def _build_dataframe(table: Table, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: table.get_column(name).cells.to_pandas() for name in names})
