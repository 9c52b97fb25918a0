"""Timestamps and their UTC offsets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import SensorRobustError

from ..readers.table import Column

type Microseconds = NDArray[np.int64]

SECOND = 1_000_000
"""Times are integers in microseconds."""
DAY = 86_400 * SECOND
MICROSECONDS_PER_UNIT = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": SECOND, "min": 60 * SECOND, "h": 3600 * SECOND, "d": DAY}
GAP_STEP_FACTOR = 1.5
"""One missing row doubles the median step, and a logger's jitter stays well below this factor."""
_MAX_SAMPLED_STEPS = 100_000


@dataclass(frozen=True)
class Timestamps:
    """The time of each row, in microseconds since 1970 or, without dates, since the logger's time origin."""

    microseconds: Microseconds
    has_dates: bool = True
    offset: int | None = None
    """The UTC offset at the start of the recording, in microseconds. If it is known, the times are in UTC."""
    offset_lookups: tuple[tuple[Microseconds, Callable[[int], int | None]], ...] = ()
    """For each table whose UTC offset may vary: its times, and a function that returns the offset of a row."""

    @classmethod
    def from_row_offsets(cls, microseconds: Microseconds, get_row_offset: Callable[[int], int | None]) -> Timestamps:
        offset = get_row_offset(int(microseconds.argmin()))
        return cls(microseconds, offset=offset, offset_lookups=((microseconds, get_row_offset),))

    def convert_local_to_utc(self, local_time: int) -> int:
        """Convert `local_time` to UTC. If daylight saving repeats it, return the later occurrence."""
        estimate = local_time - (self.offset or 0)
        offsets = {self._get_nearest_offset(estimate + hours * 3600 * SECOND) for hours in (-2, 0, 2)}
        consistent_offsets = {offset for offset in offsets if self._get_nearest_offset(local_time - offset) == offset}
        return local_time - min(consistent_offsets or offsets)

    def convert_datetime(self, timestamp: datetime) -> np.datetime64:
        """Convert `timestamp` to the clock of `convert_to_local_times`. A naive one is in the local time of its day."""
        microseconds = int(np.datetime64(timestamp.replace(tzinfo=None), "us").astype(np.int64))
        offset = get_utc_offset(timestamp)
        utc_time = self.convert_local_to_utc(microseconds) if offset is None else microseconds - offset
        return np.datetime64(utc_time + (self.offset or 0), "us")

    def build_time_converter(self) -> Callable[[datetime], np.datetime64] | None:
        """Return a cached `convert_datetime`, or None if the UTC offset is unknown."""
        if self.offset is None:
            return None
        return cache(self.convert_datetime)

    def _get_nearest_offset(self, timestamp: int) -> int:
        """Return the UTC offset of the row nearest to `timestamp`."""
        if self.offset is None or not self.offset_lookups:
            return self.offset or 0
        microseconds, get_row_offset = min(self.offset_lookups, key=lambda lookup: np.abs(lookup[0] - timestamp).min())
        return get_row_offset(int(np.abs(microseconds - timestamp).argmin())) or 0

    def convert_to_local_times(self) -> NDArray[Any]:
        """Return datetimes at the recording's initial UTC offset or, without dates, seconds."""
        microseconds = self.microseconds
        if self.offset:
            microseconds = microseconds + self.offset
        if self.has_dates:
            return microseconds.view("datetime64[us]")
        return microseconds / SECOND

    def format_range(self) -> str:
        """Format the earliest and the latest time for a message."""
        earliest, latest = int(self.microseconds.min()), int(self.microseconds.max())
        if not self.has_dates:
            return f"{earliest / SECOND:.10g} to {latest / SECOND:.10g} s"
        text = " to ".join(str(np.datetime64(bound // SECOND, "s")) for bound in (earliest, latest))
        if self.offset is None:
            return text
        return f"{text} UTC"


def concatenate_timestamps(chunks: Sequence[Timestamps]) -> Timestamps | None:
    """Concatenate the timestamps of several tables, using the UTC offset of the table that starts first."""
    if not chunks:
        return None
    earliest = min(chunks, key=lambda chunk: chunk.microseconds.min())
    if len(chunks) == 1:
        return earliest
    return replace(
        earliest,
        microseconds=np.concatenate([chunk.microseconds for chunk in chunks]),
        offset_lookups=tuple(offset_lookup for chunk in chunks for offset_lookup in chunk.offset_lookups),
    )


def compute_median_step(steps: NDArray[Any]) -> float:
    """Return the median of the positive `steps`, or 0 if there are none."""
    if len(steps) > _MAX_SAMPLED_STEPS:
        sample = steps[np.random.default_rng(0).integers(len(steps), size=_MAX_SAMPLED_STEPS)]
        if (sample > 0).any():
            steps = sample
    positive_steps = steps[steps > 0]
    if not len(positive_steps):
        return 0.0
    # Use the lower median, so that the steps 1 and 100 reveal a gap.
    return float(np.sort(positive_steps)[(len(positive_steps) - 1) // 2])


def get_utc_offset(timestamp: datetime) -> int | None:
    """Return the UTC offset of `timestamp` in microseconds, or None if it is naive."""
    offset = timestamp.utcoffset()
    if offset is None:
        return None
    return offset // timedelta(microseconds=1)


def parse_time_zone(utc_offset: float | str) -> tzinfo:
    """Return the time zone for `utc_offset`: a number of hours, text such as "+05:30", or an IANA name."""
    try:
        if not isinstance(utc_offset, str):
            return timezone(timedelta(hours=utc_offset))
        match = re.fullmatch(r"(?:UTC|GMT)? ?([+-])(\d\d?)(?::?([0-5]\d))?", utc_offset)
        if match:
            return timezone(int(f"{match[1]}1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
        return ZoneInfo(utc_offset)
    except ValueError, OverflowError, LookupError, OSError:
        expected = 'hours such as -5, text such as "+05:30", or a time zone such as "Europe/Rome"'
        raise SensorRobustError(f"`utc_offset` is {utc_offset!r}, but must be {expected}.") from None


def apply_time_zone(timestamps: Timestamps, time_zone: tzinfo, column: Column) -> Timestamps:
    """Interpret naive `timestamps` in `time_zone`. For those in UTC, `time_zone` only defines the local time."""
    column.validate_cells(
        [timestamps.has_dates], "has no date, so `utc_offset` cannot apply. Remove it, or add the date to `time`."
    )
    times = pd.DatetimeIndex(timestamps.microseconds.view("datetime64[us]"))
    try:
        times = times.tz_localize(time_zone if timestamps.offset is None else "UTC", ambiguous="infer")
    except ValueError:
        column.validate_cells(
            times.tz_localize(time_zone, ambiguous="NaT", nonexistent="NaT").notna(),
            f"falls in the hour that {time_zone} skips or repeats for daylight saving. If the logger's clock never "
            "changes, set `utc_offset` to a number of hours.",
        )
    return Timestamps.from_row_offsets(times.asi8, lambda row: get_utc_offset(times[row].tz_convert(time_zone)))


def validate_same_clock(first: Timestamps, second: Timestamps, first_name: str, second_name: str) -> None:
    """Raise an error if only one of two sources has dates, or only one has a UTC offset."""
    if first.has_dates != second.has_dates:
        dated_name, undated_name = first_name, second_name
        if second.has_dates:
            dated_name, undated_name = second_name, first_name
        raise SensorRobustError(
            f"The times of {dated_name} have dates, and those of {undated_name} have none. Check `time`."
        )
    if (first.offset is None) != (second.offset is None):
        aware_name, naive_name = first_name, second_name
        if first.offset is None:
            aware_name, naive_name = second_name, first_name
        raise SensorRobustError(
            f"The offset from UTC is known for {aware_name}, but not for {naive_name}. Set `utc_offset` for it, "
            'such as 1, "-05:00" or "Europe/Rome".'
        )
