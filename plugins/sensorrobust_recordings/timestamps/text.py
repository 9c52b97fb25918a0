"""Parse dates and times of day from text. An ambiguous order of day and month is an error."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pytest_sensorrobust.plugin_api import SensorRobustError

from ..readers.cell_patterns import factorise_cells
from ..readers.table import Column
from .types import DAY, SECOND, Microseconds, Timestamps, get_utc_offset

DATE_ORDERS = {"day first": "dmy", "month first": "mdy", "year first": "ymd"}
_WEEKDAY_OR_ORDINAL_SUFFIX = re.compile(r"^\s*(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W|(?<=[0-9])(st|nd|rd|th)\b")
_DATE_AND_TIME = r"^(?P<date>.*?[0-9])(?:[\sT_,;]+(?P<time>[0-9]{1,2}[:.][0-9].*))?$"
_TIME_OF_DAY = (
    r"(?i)^[\sT_,;]*(?P<hour>[0-9]{1,6})[:.](?P<minute>[0-5]?[0-9])"
    r"(?:[:.](?P<second>[0-5]?[0-9]|60)(?:[.,](?P<fraction>[0-9]{1,6})[0-9]*)?)?\s*(?:(?P<meridiem>[ap])\.?m\.?)?"
    r"\s*(?P<zone>(?:z|utc|gmt)?(?:(?P<zone_hour>[+-][01]?[0-9])(?::?(?P<zone_minute>[0-5][0-9]))?)?)\s*$"
)
_UNKNOWN_FORMAT_MESSAGE = (
    'is not a time in a known format. Set `time_format`, such as "%d/%m/%Y %H:%M:%S"; to exclude its line, '
    "set `skip_lines`."
)
_MIN_MICROSECONDS, _MAX_MICROSECONDS = np.array(["1700", "2250"], "datetime64[us]").view(np.int64)


def convert_to_microseconds(column: Column, times: Any) -> Microseconds:
    """Return the `times` of `column` as integers. A time outside the years 1700 to 2250 is an error."""
    microseconds: Microseconds = np.asarray(times).view(np.int64)
    is_in_range = (microseconds >= _MIN_MICROSECONDS) & (microseconds <= _MAX_MICROSECONDS)
    column.validate_cells(
        is_in_range, "is outside the years 1700 to 2250. Set `time_format`, or exclude it with `skip_lines`."
    )
    return microseconds


def join_as_text(*columns: Column) -> Column:
    """Cast `columns` to text and join them with spaces. A column of timestamps contributes only its dates."""
    texts = []
    for column in columns:
        cells = column.cells
        if pa.types.is_duration(cells.type):
            cells = cells.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.time64("us"))
        elif pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.date32(), safe=False)
        texts.append(cells.cast("utf8"))
    joined_text = texts[0]
    if len(texts) > 1:
        joined_text = pc.binary_join_element_wise(*map(pc.utf8_trim_whitespace, texts), " ")
    return replace(columns[0], name=" + ".join(column.name for column in columns), cells=joined_text)


def parse_with_format(column: Column, time_format: str) -> Timestamps:
    """Parse a text column with the `strptime` pattern `time_format`."""
    text = pc.utf8_trim_whitespace(column.cells).to_pandas()
    try:
        times = pd.DatetimeIndex(pd.to_datetime(text, format=time_format, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise SensorRobustError(f"`time_format` {time_format!r} is not a strptime pattern: {error}.") from None
    is_parsed = times.notna() & ~text.isin(["now", "today"]).to_numpy()
    column.validate_cells(is_parsed, f"does not match `time_format` {time_format!r}. Fix the cell or the format.")
    microseconds = convert_to_microseconds(column, times.as_unit("us").asi8)
    if set("YyGcxdjmbB").isdisjoint(re.findall("%(.)", time_format)):
        return Timestamps(microseconds % DAY, has_dates=False)
    return Timestamps.from_row_offsets(
        microseconds, lambda row: get_utc_offset(pd.to_datetime(text.iloc[row], format=time_format))
    )


def parse_text_columns(columns: Sequence[Column], date_order: str | None) -> Timestamps:
    """Parse `columns` that contain a date, a time of day, or both."""
    if len(columns) == 2:
        date_column, time_column = sorted(map(join_as_text, columns), key=lambda column: ":" in column.cells[0].as_py())
    else:
        column = join_as_text(*columns)
        for arrow_type in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                column.cells[:10].cast(arrow_type)  # A failing cast is slow, so try a few cells first.
                microseconds = convert_to_microseconds(column, column.cells.cast(arrow_type))
                return Timestamps.from_row_offsets(
                    microseconds, lambda row: get_utc_offset(pd.Timestamp(column.cells[row].as_py()))
                )
        if re.match(r"\s*[0-9]+:", column.cells[0].as_py()):
            return Timestamps(_parse_times_of_day(column, has_date=False)[0], has_dates=False)
        date_column, time_column = (
            replace(column, cells=part, display_cells=column.cells) for part in _split_date_and_time(column.cells)
        )
    microseconds, offsets = _parse_times_of_day(time_column, has_date=True)
    microseconds = microseconds + parse_dates(date_column, date_order) * DAY
    if offsets is None:
        return Timestamps.from_row_offsets(convert_to_microseconds(date_column, microseconds), lambda _: None)
    microseconds = convert_to_microseconds(date_column, microseconds - offsets)
    return Timestamps.from_row_offsets(microseconds, lambda row: int(offsets[row]))


def _split_date_and_time(cells: Any) -> list[Any]:
    text = pc.utf8_trim_whitespace(cells)
    first_match = re.match(_DATE_AND_TIME, text[0].as_py())
    if first_match and first_match["time"] and pc.all(pc.string_is_ascii(text)).as_py():
        # Loggers write dates of fixed length, and slicing is many times faster than a regular expression.
        binary = text.cast(pa.binary())
        date_length = first_match.end("date")
        if len(pc.binary_slice(binary, date_length, date_length + 1).unique()) == 1 and " " not in first_match["date"]:
            bounds = ((0, date_length), (date_length, 2**20))
            return [pc.binary_slice(binary, start, stop).cast(pa.string()) for start, stop in bounds]
    return [part.fill_null("") for part in pc.extract_regex(text, _DATE_AND_TIME).flatten()]


def _parse_times_of_day(column: Column, *, has_date: bool) -> tuple[Microseconds, Microseconds | None]:
    """Return the microseconds since midnight, and the UTC offsets if the cells have any."""
    cells, codes = factorise_cells(column.cells)
    matches = pc.extract_regex(pc.if_else(pc.equal(cells, ""), "0:00", cells), _TIME_OF_DAY)
    column.validate_cells(np.asarray(matches.is_valid()), _UNKNOWN_FORMAT_MESSAGE, codes)
    hour, minute, second, fraction, meridiem, zone, zone_hour, zone_minute = matches.flatten()
    hour, minute, second, fraction, zone_hour, zone_minute = (
        pc.utf8_lpad(part, 1, "0").cast(pa.float64()).to_numpy()
        for part in (hour, minute, second, pc.utf8_rpad(fraction, 6, "0"), zone_hour, zone_minute)
    )
    has_meridiem = np.asarray(pc.not_equal(meridiem, ""))
    has_zone = np.asarray(pc.not_equal(zone, ""))
    is_pm = np.asarray(pc.equal(pc.ascii_lower(meridiem), "p"))
    hour_of_day = np.where(has_meridiem, hour % 12 + np.where(is_pm, 12, 0), hour)
    microseconds = (((hour_of_day * 60 + minute) * 60 + second) * SECOND + fraction).astype(np.int64)
    is_invalid = (has_meridiem & (hour > 12)) | (has_date & (microseconds > DAY))
    column.validate_cells(~is_invalid, _UNKNOWN_FORMAT_MESSAGE, codes)
    if not has_zone.any():
        return microseconds[codes], None
    column.validate_cells(has_zone, "has no UTC offset, but other rows have one. Add the offset.", codes)
    offsets = ((zone_hour * 60 + np.copysign(zone_minute, zone_hour)) * 60 * SECOND).astype(np.int64)
    return microseconds[codes], offsets[codes]


def parse_dates(column: Column, date_order: str | None) -> Microseconds:
    """Return the days since 1970. Without `date_order`, all orders that parse every row must give the same dates."""
    unique_cells, codes = factorise_cells(column.cells)
    cells = unique_cells.to_pylist()
    if column.is_concatenated and not date_order:
        column.validate_cells(
            [_is_unambiguous_date(cell) for cell in cells],
            "has an ambiguous date order, which must be detected per file.",
            codes,
        )
    orders = [date_order] if date_order else list(DATE_ORDERS)
    days_by_order = {order: _parse_leading_dates(cells, DATE_ORDERS[order]) for order in orders}
    column.validate_cells(np.arange(len(cells)) < max(map(len, days_by_order.values())), _UNKNOWN_FORMAT_MESSAGE, codes)
    valid_orders = [order for order in orders if len(days_by_order[order]) == len(cells)]
    days = np.array([days_by_order[order] for order in valid_orders], np.int64)
    choices = " or ".join(f'"{order}"' for order in valid_orders)
    message = f"can be read as more than one date. Set `time_format` to {choices}."
    column.validate_cells((days == days[0]).all(axis=0), message, codes)
    return days[0][codes]


def _is_unambiguous_date(cell: str) -> bool:
    return len({day for field_order in DATE_ORDERS.values() for day in _parse_leading_dates([cell], field_order)}) == 1


def _parse_leading_dates(cells: list[str], field_order: str) -> list[int]:
    """Return the days since 1970 for `cells`, stopping at the first that is invalid in `field_order`."""
    days = []
    with suppress(ValueError):
        for cell in cells:
            text = _WEEKDAY_OR_ORDINAL_SUFFIX.sub("", cell.lower()).strip()
            text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
            tokens = re.findall(r"[0-9]+|[^\W\d_]+", text)
            cell_order = field_order
            if re.match(r"\d{4}", text):  # A leading four-digit year determines the order.
                cell_order = "ymd"
            fields = dict(zip(cell_order, tokens, strict=True))
            year_directive = "%Y" if len(fields["y"]) == 4 else "%y"
            month_directive = "%b" if fields["m"].isalpha() else "%m"
            parsed_date = date.strptime(
                f"{fields['y']} {fields['m'][:3]} {fields['d']}", f"{year_directive} {month_directive} %d"
            )
            days.append((parsed_date - date(1970, 1, 1)).days)
    return days
