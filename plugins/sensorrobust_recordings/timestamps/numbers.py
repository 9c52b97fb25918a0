"""Parse timestamps from numbers: epoch and elapsed time, serial dates, or parts such as year, month and day."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError

from ..readers.cell_parsing import read_numbers
from ..readers.column_names import normalise_name
from ..readers.table import Column
from .text import join_as_text, parse_dates, parse_with_format
from .types import DAY, GAP_STEP_FACTOR, MICROSECONDS_PER_UNIT, SECOND, Microseconds, Timestamps, compute_median_step

_NUMBER = re.compile(r"\s*[+-]?([0-9]*[.,]?[0-9]+\.?([eE][+-]?[0-9]+)?|[0-9]{1,3}(,[0-9]{3})+\.[0-9]+)\s*")
_MIN_EPOCH_SECONDS, _MAX_EPOCH_SECONDS = 6e8, 4.2e9  # 1989 to 2103
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 32_000, 60_000  # 1987 to 2064
_SERIAL_DATE_OF_1970 = 25_569
_DAYS_FROM_1900_TO_1904 = 1462
_AMBIGUOUS_FORMATS_BY_LENGTH = {
    6: ("%y%m%d", "%d%m%y"),
    8: ("%y%m%d%H", "%d%m%Y", "%m%d%Y"),
    10: ("%y%m%d%H%M", "%d%m%y%H%M"),
    12: ("%y%m%d%H%M%S", "%d%m%y%H%M%S", "%d%m%Y%H%M"),
    14: ("%d%m%Y%H%M%S",),
}
_DATE_PART_DIRECTIVES = ("%[Yy]", "%[mbB]", "%[dj]")
_ISO_FORMAT_BY_LENGTH = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_TIME_UNIT_PATTERNS = {
    "d": "dd?|days?",
    "h": "hh?|hrs?|hours?",
    "min": "mi|mins?|minutes?",
    "s": "ss?|secs?|seconds?",
    "ms": "ms|msec|millis(econds?)?",
    "us": "[uμ]s|micros(econds)?",
    "ns": "ns|nanos(econds)?",
}
_PART_NAME_PATTERNS = ("y|yr|yy|yyyy|years?", "mo|mon|months?", *_TIME_UNIT_PATTERNS.values())[:7]
_YEAR_PART, _DAY_PART, _HOUR_PART = 0, 2, 3
# The length in microseconds and the maximum value of the hour, minute, second and millisecond.
_TIME_OF_DAY_PARTS = (
    (MICROSECONDS_PER_UNIT["h"], 24),
    (MICROSECONDS_PER_UNIT["min"], 59.999999),
    (SECOND, 60.999999),
    (MICROSECONDS_PER_UNIT["ms"], 999.999),
)


def is_numeric_column(column: Column) -> bool:
    """Return whether the first cell of `column` is a plain number."""
    if column.cells.type != pa.string():
        return not pa.types.is_temporal(column.cells.type)
    return _NUMBER.fullmatch(column.cells[0].as_py()) is not None


def parse_numeric_column(column: Column, time_format: str | None) -> Timestamps:
    """Parse a column with one number per row: epoch time, elapsed time, a serial date or a date in digits."""
    values = read_numbers(column)
    minimum, maximum = values.min(), values.max()
    median = np.median(values[:: len(values) // 1000 + 1])
    if column.is_concatenated and maximum >= _MIN_EPOCH_SECONDS and maximum > 2 * minimum:
        raise column.build_cell_error(0, "may use a different time unit or origin from the other files.")
    if time_format == "excel":
        days = values - _SERIAL_DATE_OF_1970
        if column.number_format.is_1904:
            days += _DAYS_FROM_1900_TO_1904
        # Round to milliseconds, because a serial date does not have microsecond precision.
        return Timestamps((_scale_to_microseconds(column, days, DAY) + 500) // 1000 * 1000)
    digit_count = len(f"{maximum:.0f}")
    starts_with_year = digit_count in _ISO_FORMAT_BY_LENGTH and 1980 < minimum / 10 ** (digit_count - 4) < 2100
    if time_format is None and starts_with_year and not (values % 1).any():
        with suppress(SensorRobustError):  # Unless all values are valid dates, they are counts of a time unit.
            text_column = join_as_text(replace(column, cells=pa.array(values, pa.int64())))
            return parse_with_format(text_column, _ISO_FORMAT_BY_LENGTH[digit_count])
    time_unit = _infer_time_unit(column.name, time_format)
    if not time_unit and time_format != "epoch":
        _validate_not_compact_time(column, values, digit_count)
    candidate_units = [time_unit] if time_unit else ["s", "ms", "us", "ns"]
    for candidate in candidate_units:
        if _MIN_EPOCH_SECONDS < median * (MICROSECONDS_PER_UNIT[candidate] / SECOND) < _MAX_EPOCH_SECONDS:
            return Timestamps(_scale_to_microseconds(column, values, MICROSECONDS_PER_UNIT[candidate]), offset=0)
    if time_format == "epoch":
        return Timestamps(_scale_to_microseconds(column, values, SECOND), offset=0)
    if not time_unit and _MIN_SERIAL_DATE < minimum <= maximum < _MAX_SERIAL_DATE:
        # Spec generation detects this error by the word "spreadsheet".
        raise column.build_cell_error(0, 'may be a spreadsheet date or seconds. Set `time_format` to "excel" or "s".')
    return Timestamps(_scale_to_microseconds(column, values, MICROSECONDS_PER_UNIT[time_unit or "s"]), has_dates=False)


def _validate_not_compact_time(column: Column, values: Floats, digit_count: int) -> None:
    """Reject `values` that may also be dates or times of day without separators."""
    formats = _find_time_of_day_formats(column, values) + _find_date_formats(values, digit_count)
    if formats:
        count_format = '"epoch"' if values.min() > _MIN_EPOCH_SECONDS else '"s"'
        choices = " or ".join(f'"{time_format}"' for time_format in formats)
        raise column.build_cell_error(
            0, f"may be a count, or a time without separators. Set `time_format` to {count_format} or to {choices}."
        )


def _find_date_formats(values: Floats, digit_count: int) -> list[str]:
    """Return the date formats without separators that match a sample of `values`."""
    sample = np.append(values[:20], values[:: len(values) // 100 + 1])
    if (sample % 1).any():
        return []
    width = digit_count + digit_count % 2
    formats = []
    for date_format in _AMBIGUOUS_FORMATS_BY_LENGTH.get(width, ()):
        with suppress(ValueError):
            timestamps = [datetime.strptime(f"{value:0{width}.0f}", date_format) for value in sample]
            if all(1980 < timestamp.year < 2100 for timestamp in timestamps):
                formats.append(date_format)
    return formats


def _find_time_of_day_formats(column: Column, values: Floats) -> list[str]:
    """Return the matching formats if `values` may be times of day, such as 235930, which jump from 59 to 100."""
    if not 0 <= values.min() <= values.max() < 240_000 or (values % 100 >= 60).any() or (values % 10_000 >= 6000).any():
        return []
    seconds = values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100
    has_fewer_gaps = _count_gaps(seconds) < _count_gaps(values)
    is_zero_padded = any(re.fullmatch(r"0\d{5}", cell) for cell in join_as_text(column).cells[:100].to_pylist())
    if not (is_zero_padded or has_fewer_gaps or (values.min() >= 10_000 and np.ptp(values) >= 100)):
        return []
    formats = ["%H%M%S"]
    if (values % 1).any():
        formats = ["%H%M%S.%f"]
    if values.max() < 2400 and not is_zero_padded:
        formats.append("%H%M")
    return formats


def _count_gaps(times: Floats) -> int:
    steps = np.diff(times)
    return int(np.sum(steps > GAP_STEP_FACTOR * compute_median_step(steps)))


def prepare_columns(time_format: str, columns: Sequence[Column]) -> Sequence[Column]:
    """Restore leading zeros, as in 13000 for "%H%M%S". Reject a `time_format` that contradicts the column names."""
    patterns = time_format.split()
    if len(patterns) != len(columns):
        return columns
    prepared_columns = []
    for column, pattern in zip(columns, patterns, strict=True):
        part = get_time_part_index(column.name)
        if (
            len(columns) > 2
            and part is not None
            and part <= _DAY_PART
            and not re.fullmatch(_DATE_PART_DIRECTIVES[part], pattern)
        ):
            raise column.build_cell_error(
                0, f"would be parsed as {pattern}, contrary to its column name. Remove `time_format`."
            )
        if re.fullmatch(r"(%[ymdHMS]){2,}|%d%m%Y(%[HMS])*|%m%d%Y", pattern):
            text = pc.utf8_trim_whitespace(join_as_text(column).cells)
            width = len(pattern.replace("%Y", "YYYY"))
            column = replace(column, cells=pc.utf8_lpad(text, width, "0"))
        prepared_columns.append(column)
    return prepared_columns


def _infer_time_unit(column_name: str, time_format: str | None) -> str | None:
    """Return the time unit that `time_format` sets or, by default, that the last word of `column_name` names."""
    if time_format in MICROSECONDS_PER_UNIT:
        return time_format
    words = re.findall(r"[^\W\d_]+", normalise_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column_name)))
    if time_format == "epoch" or not words:
        return None
    return next(
        (time_unit for time_unit, pattern in _TIME_UNIT_PATTERNS.items() if re.fullmatch(pattern, words[-1])), None
    )


def _scale_to_microseconds(column: Column, values: Floats, scale: float) -> Microseconds:
    column.validate_cells(np.abs(values) < 2e17 / scale, "is too large for a time. Set `time_format` to its unit.")
    return np.round(values * scale).astype(np.int64)


def get_time_part_index(column_name: str) -> int | None:
    """Return 0 if `column_name` denotes the year, 1 for the month, and so on up to 6 for the millisecond."""
    normalised_name = normalise_name(column_name)
    return next(
        (index for index, pattern in enumerate(_PART_NAME_PATTERNS) if re.fullmatch(pattern, normalised_name)), None
    )


def parse_part_columns(columns: Sequence[Column], date_order: str | None) -> Timestamps:
    """Parse columns for the date (or year, month and day), then for hour, minute, second and millisecond if present."""
    if all(get_time_part_index(column.name) is not None for column in columns):
        columns = sorted(columns, key=lambda column: get_time_part_index(column.name) or 0)
    parts = [get_time_part_index(column.name) for column in columns]
    if parts[0] == _HOUR_PART:
        first_part = _HOUR_PART
    elif is_numeric_column(columns[0]):
        first_part = _YEAR_PART
    else:
        first_part = _DAY_PART  # The first column is a complete date.
    is_ordered = all(part in (None, expected_part) for expected_part, part in enumerate(parts, first_part))
    if first_part + len(columns) not in range(3, 8) or not is_ordered:
        raise join_as_text(*columns).build_cell_error(
            0, 'is not year, month, day, hour, minute and second in order. Set `time_format`, such as "%Y %j %H".'
        )
    microseconds = np.zeros(len(columns[0].cells), np.int64)
    if first_part == _YEAR_PART:
        microseconds += _parse_calendar_days(columns[:3]) * DAY
    elif first_part == _DAY_PART:
        microseconds += parse_dates(join_as_text(columns[0]), date_order) * DAY
    hint = 'Set `time_format`, such as "%Y-%m-%d %H%M".'
    for column, (scale, maximum) in zip(columns[_HOUR_PART - first_part :], _TIME_OF_DAY_PARTS, strict=False):
        values = read_numbers(column)
        column.validate_cells((values >= 0) & (values <= maximum), f"must be between 0 and {maximum}. {hint}")
        microseconds += _scale_to_microseconds(column, values, scale)
    return Timestamps(microseconds, has_dates=first_part != _HOUR_PART)


def _parse_calendar_days(columns: Sequence[Column]) -> Microseconds:
    """Return the days since 1970 for the `columns` year, month and day."""
    parts = [read_numbers(column) for column in columns]
    if get_time_part_index(columns[0].name) == _YEAR_PART:
        years = parts[0]
        centuries = np.where(years < 69, 2000, 1900)
        parts[0] = np.where((years >= 0) & (years < 100), years + centuries, years)
    hint = 'List year, month and day in that order; for a year in two digits, `time_format` starts "%y %m %d".'
    ranges = (("year", 1900, 2200), ("month", 1, 12), ("day", 1, 31))
    for column, values, (name, minimum, maximum) in zip(columns, parts, ranges, strict=True):
        column.validate_cells((values >= minimum) & (values <= maximum) & (values % 1 == 0), f"is not a {name}. {hint}")
    year, month, day = (values.astype(np.int64) for values in parts)
    months = ((year - 1970) * 12 + month - 1).view("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).view("timedelta64[D]")
    columns[2].validate_cells(days.astype("datetime64[M]") == months, f"is not a day of that month. {hint}")
    return days.view(np.int64)
