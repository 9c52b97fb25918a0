"""Calendar periods and age periods."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from .._types.durations import duration_seconds, format_duration
from .._types.errors import SensorRobustError
from .._types.timeline import Floats, Indices

_SECONDS_PER_DAY = 86400
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday.
_LABEL_FORMATS = {"month": "%Y-%m", "week": "%G-W%V", "day": "%Y-%m-%d"}
CALENDAR_KEYS = tuple(_LABEL_FORMATS)
_DAYS_PER_MONTH = 30
_MAX_MERGED_FRACTION = 0.1


@dataclass(frozen=True)
class Periods:
    """Consecutive half-open periods, identified by an integer index."""

    by: str | float
    """One of `CALENDAR_KEYS`, or the length of an age period in seconds."""
    is_dated: bool
    origin: float
    """The time at age 0, in seconds."""
    merged_first_index: int | None = None
    """A partial first period that is merged into the next one."""
    merged_last_index: int | None = None
    """A partial last period that is merged into the previous one."""

    def __post_init__(self) -> None:
        if self.by == "month" and not self.is_dated:
            raise SensorRobustError(
                "by = 'month' requires dates, but `time` has none. Set it in [sensor] to dates, or group by a column."
            )

    @cached_property
    def _grid(self) -> tuple[float, float]:
        """The start of period 0 and the period length, in seconds."""
        if not isinstance(self.by, str):
            return self.origin, self.by
        if self.by != "week":
            return 0, _SECONDS_PER_DAY
        if self.is_dated:
            return -_EPOCH_WEEKDAY * _SECONDS_PER_DAY, 7 * _SECONDS_PER_DAY
        return 0, 7 * _SECONDS_PER_DAY

    @property
    def length(self) -> float:
        """The length of a period in seconds; a month counts as 30 days."""
        return _DAYS_PER_MONTH * _SECONDS_PER_DAY if self.by == "month" else self._grid[1]

    def merge_partial_periods(self, seconds: Floats, start: float, stop: float, row_duration: float) -> Periods:
        """Merge each end period into its neighbour, if it has under a tenth of that one's time from `start` to `stop`.

        `seconds` are the times of the rows, each of which lasts `row_duration`. A neighbour must have rows.
        """

        def compute_overlap(index: int) -> float:
            return min(self._compute_start(index + 1), stop) - max(self._compute_start(index), start)

        def should_merge(index: int, neighbour: int) -> bool:
            if max(compute_overlap(index), row_duration) >= _MAX_MERGED_FRACTION * compute_overlap(neighbour):
                return False
            is_inside = (seconds >= self._compute_start(neighbour)) & (seconds < self._compute_start(neighbour + 1))
            return bool(is_inside.any())

        periods = self
        (first_index,) = self.compute_indices(np.array([start])).tolist()
        if should_merge(first_index, first_index + 1):
            periods = replace(periods, merged_first_index=first_index)
        if math.isfinite(stop):
            (last_index,) = self.compute_indices(np.array([stop - 1e-3])).tolist()
            if should_merge(last_index, last_index - 1):
                periods = replace(periods, merged_last_index=last_index)
        return periods

    def compute_indices(self, seconds: Floats) -> Indices:
        """Return the period index of each time in `seconds`."""
        indices = self._compute_unmerged_indices(seconds)
        if self.merged_first_index is not None:
            indices[indices == self.merged_first_index] += 1
        if self.merged_last_index is not None:
            indices[indices == self.merged_last_index] -= 1
        return indices

    def _compute_unmerged_indices(self, seconds: Floats) -> Indices:
        if self.by == "month":
            return np.floor(seconds).astype(np.int64).astype("M8[s]").astype("M8[M]").astype(np.intp)
        grid_start, period_length = self._grid
        indices = np.floor((seconds - grid_start) / period_length).astype(np.intp)
        if isinstance(self.by, str):
            return indices
        return np.maximum(indices, 0)

    def _compute_start(self, index: int) -> float:
        if self.by == "month":
            return float(np.datetime64(index, "M").astype("M8[s]").astype(np.int64))
        grid_start, period_length = self._grid
        return grid_start + index * period_length

    def compute_age_range(self, index: int) -> tuple[float, float]:
        """Return the ages in seconds at which period `index` starts and stops."""
        start_index = index - (index - 1 == self.merged_first_index)
        stop_index = index + 1 + (index + 1 == self.merged_last_index)
        if not isinstance(self.by, str):
            return start_index * self.by, stop_index * self.by
        return max(self._compute_start(start_index) - self.origin, 0), self._compute_start(stop_index) - self.origin

    def format_label(self, index: int) -> str:
        """Return the group label of period `index`. Reports store it, so it must never change."""
        if not isinstance(self.by, str):
            start, stop = index * self.by, (index + 1) * self.by
            time_unit = format_duration(self.by).lstrip("0123456789.")
            unit_seconds = duration_seconds(f"1{time_unit}", "by")
            return f"{start / unit_seconds:.12g}{time_unit} to {stop / unit_seconds:.12g}{time_unit}"
        if not self.is_dated:
            return str(index + 1)
        start_date = datetime(1970, 1, 1) + timedelta(seconds=self._compute_start(index))
        return start_date.strftime(_LABEL_FORMATS[self.by])
