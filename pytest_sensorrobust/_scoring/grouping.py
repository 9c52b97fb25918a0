"""Split one unit's rows into the groups that `by` defines."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._pipeline.ages import compute_period_seconds
from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import select_labelled_rows
from .._types.cache import cache_per_instance
from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.formatting import format_number
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Indices, split_by_unit
from .options import Bins, GroupKey, ScoringOptions
from .periods import CALENDAR_KEYS, Periods

type _Codes = tuple[int | None, ...]
"""A group's code for each key. None stands for any value."""

_MAX_GROUPS = 20_000
_EPSILON_SECONDS = 1e-4
_DEFAULT_LIFETIME_PERIOD = "30d"
_MISSING_LABEL = "(missing)"
_ANY_LABEL = "(any)"


@dataclass(frozen=True, eq=False)
class Group:
    """The rows that have the same value for each key of `by`."""

    label: str | None
    members: Indices | slice
    """Indices into the rows that were split."""
    ages: tuple[float, float] | None = None
    """The age range in seconds, if the group lies in one period and ages are needed."""
    has_missing_key: bool = False
    """Whether its rows lack the value of a key, so that their real group is unknown."""


class _GroupCodes(NamedTuple):
    codes: Indices
    """One integer for each row. Groups are sorted by it."""
    format_label: Callable[[int], str]


class Grouping:
    """The keys of `by`, resolved for one sensor."""

    def __init__(self, evaluator: Evaluator, scoring: ScoringOptions) -> None:
        self._truth = evaluator.truth
        self._signals = evaluator.signals
        self._timeline = evaluator.timeline
        self._candidate_rows = evaluator.rows.candidate_rows
        self._lifetime = scoring.lifetime
        self._keys = [self._resolve_key(key) for key in scoring.by]
        has_lifetime = scoring.lifetime is not None
        if has_lifetime and not any(map(self._is_time_key, self._keys)):
            self._keys.insert(0, duration_seconds(_DEFAULT_LIFETIME_PERIOD, "by"))
        self._time_key = next(filter(self._is_time_key, self._keys), None)
        self._age_origins: dict[str | None, float] | None = None
        if has_lifetime or any(isinstance(key, float) for key in self._keys):
            self._age_origins = evaluator.age_origins
        self.name = ", ".join(map(_get_key_name, self._keys))

    def _resolve_key(self, key: GroupKey) -> GroupKey:
        """Validate `key`, and convert a duration string to seconds."""
        if not isinstance(key, str | Bins):
            return key
        truth = self._truth
        name = _get_key_name(key)
        if name in truth.names or name in self._signals.covariates or name in truth.columns:
            return key
        if isinstance(key, Bins) and name in self._signals.channels:
            return key
        if key in CALENDAR_KEYS:
            if truth.time is None:
                raise SensorRobustError(
                    f"by = {key!r} requires dates, but `time` is not set. Set it in [sensor], or group by a column."
                )
            return key
        if isinstance(key, str) and key[:1].isdecimal():
            return duration_seconds(key, "by")
        raise build_unknown_name_error("column", name, [*CALENDAR_KEYS, *truth.names, *truth.columns], where="`by`")

    def _is_time_key(self, key: GroupKey) -> bool:
        time = self._truth.time
        if key not in CALENDAR_KEYS or time is None:
            return isinstance(key, float)
        # A column of the same name takes precedence, except over the month or day of a date.
        return (key != "week" and time.dtype.kind == "M") or key not in self._truth.columns

    @property
    def has_only_time_keys(self) -> bool:
        return all(map(self._is_time_key, self._keys))

    @cache_per_instance
    def get_periods(self, unit: str | None, key: GroupKey | None = None) -> Periods:
        """Return the periods of the time key `key`, which defaults to the first time key."""
        time_key: Any = key or self._time_key
        origin = 0.0
        if self._age_origins:
            origin = self._age_origins[unit]
        periods = Periods(time_key, self._timeline.is_dated, origin)
        # Merging would let a lifetime pass that ends just after a failure begins.
        if self._lifetime is not None and not isinstance(time_key, str):
            return periods
        rows = self._labelled_rows_by_unit[unit]
        if not len(rows):
            return periods
        seconds = compute_period_seconds(self._truth, rows)
        if self._lifetime is not None:
            return periods.merge_partial_periods(seconds, origin, origin + self._lifetime, 0)
        row_duration = self._timeline.steps.local[rows[-1]] / MICROSECONDS_PER_SECOND
        start = seconds.min() - (row_duration if self._truth.stamp == "end" else 0) + _EPSILON_SECONDS
        return periods.merge_partial_periods(seconds, start, start + np.ptp(seconds) + row_duration, row_duration)

    @cached_property
    def _labelled_rows_by_unit(self) -> dict[str | None, Indices]:
        rows = select_labelled_rows(self._truth, self._candidate_rows)
        return {unit: rows[unit_slice] for unit, unit_slice in split_by_unit(self._truth.units, rows).items()}

    def split_rows(self, unit: str | None, rows: Indices) -> list[Group]:
        """Split `rows`, which are raw rows of `unit`, into groups."""
        if not self._keys or not len(rows):
            return [Group(None, slice(0, len(rows)))]
        encodings = [self._encode_key(key, unit, rows) for key in self._keys]
        sorted_codes = [encoding.codes for encoding in encodings]
        order = None
        if len(sorted_codes) > 1 or not (sorted_codes[0][1:] >= sorted_codes[0][:-1]).all():
            order = np.lexsort(sorted_codes[::-1])
            sorted_codes = [codes[order] for codes in sorted_codes]
        is_boundary = np.any([codes[1:] != codes[:-1] for codes in sorted_codes], axis=0)
        starts = [0, *(np.flatnonzero(is_boundary) + 1).tolist()]
        validate_group_count(len(starts))
        members_by_codes: dict[_Codes, Indices | slice] = {}
        for start, stop in pairwise([*starts, len(rows)]):
            group_codes = tuple(int(codes[start]) for codes in sorted_codes)
            members_by_codes[group_codes] = slice(start, stop) if order is None else order[start:stop]
        # A requested bin, or a period between others, is a group even without rows, so that `min_rows` applies to it.
        for empty_codes in self._list_expected_codes(list(members_by_codes)):
            members_by_codes.setdefault(empty_codes, slice(0, 0))

        groups = []
        for all_codes in sorted(members_by_codes, key=lambda codes: [code or 0 for code in codes]):
            labels = [
                _ANY_LABEL if code is None else encoding.format_label(code)
                for encoding, code in zip(encodings, all_codes, strict=True)
            ]
            ages = None
            if self._age_origins is not None and self._time_key is not None:
                ages = self.get_periods(unit).compute_age_range(all_codes[self._keys.index(self._time_key)] or 0)
            groups.append(Group(", ".join(labels), members_by_codes[all_codes], ages, _MISSING_LABEL in labels))
        return groups

    def _list_expected_codes(self, observed_codes: list[_Codes]) -> Iterator[_Codes]:
        """Yield each requested bin with each observed value of the other keys, and each period that has no row."""
        bin_codes = {index: range(1, len(key.edges)) for index, key in enumerate(self._keys) if isinstance(key, Bins)}
        if bin_codes:
            choices = {
                tuple(bin_codes.get(index, (code,)) for index, code in enumerate(codes)) for codes in observed_codes
            }
            validate_group_count(len(choices) * math.prod(map(len, bin_codes.values())))
            for codes_by_key in choices:
                yield from product(*codes_by_key)
        if self._time_key is None:
            return
        time_index = self._keys.index(self._time_key)
        periods = {codes[time_index] or 0 for codes in observed_codes}
        validate_group_count(max(periods) - min(periods) + 1)
        for period in set(range(min(periods), max(periods))) - periods:
            yield tuple(period if index == time_index else None for index in range(len(self._keys)))

    def _encode_key(self, key: GroupKey, unit: str | None, rows: Indices) -> _GroupCodes:
        if self._is_time_key(key):
            periods = self.get_periods(unit, key)
            return _GroupCodes(periods.compute_indices(compute_period_seconds(self._truth, rows)), periods.format_label)
        if isinstance(key, Bins):
            return _assign_bins(self._get_column(key.column, prefer_numeric=True)[rows], key)
        values = self._get_column(str(key))[rows]
        if values.dtype == object:
            values = values.astype(str)
        unique_values, codes = np.unique(values, return_inverse=True)
        return _GroupCodes(codes, lambda code: _format_value_label(unique_values[code]))

    def _get_column(self, name: str, *, prefer_numeric: bool = False) -> NDArray[Any]:
        """With `prefer_numeric`, a covariate, channel or target takes precedence over a recorded column `name`."""
        truth, signals = self._truth, self._signals
        use_numeric = prefer_numeric or name not in truth.columns
        if name in signals.covariates and use_numeric:
            return signals.covariates[name]
        if name in signals.channels and prefer_numeric:
            return signals.values[:, signals.channels.index(name)]
        # In a fleet, an absent row has its target from another unit, and not from the recorded column.
        if truth.targets is not None and name in truth.names and (use_numeric or truth.units):
            return truth.targets[:, truth.names.index(name)]
        return np.asarray(truth.columns[name])


def validate_group_count(group_count: float) -> None:
    if group_count > _MAX_GROUPS:
        raise SensorRobustError(
            f"`by` must give at most {_MAX_GROUPS:,} groups, got {group_count:,.0f}. "
            "Use longer periods, or keys with fewer distinct values."
        )


def _get_key_name(key: GroupKey) -> str:
    if isinstance(key, Bins):
        return key.column
    if isinstance(key, str):
        return key
    return "age"


def _assign_bins(values: NDArray[Any], bins: Bins) -> _GroupCodes:
    """Values outside `bins.edges` and missing values form groups too, so that the limits apply to every row."""
    if values.dtype.kind != "f":
        try:
            values = np.where(values == "", "nan", values).astype(float)
        except ValueError as error:
            raise SensorRobustError(
                f"Bins in `by` require a numeric column, got {bins.column!r} ({error}). "
                f"Use by = {bins.column!r} without edges."
            ) from None
    edges = list(map(format_number, bins.edges))
    labels = [f"below {edges[0]}", *map(" to ".join, pairwise(edges)), f"above {edges[-1]}", _MISSING_LABEL]
    codes = np.searchsorted(bins.edges, values, side="right")
    codes[values == bins.edges[-1]] -= 1  # The last bin includes its upper edge.
    codes[np.isnan(values)] = len(labels) - 1
    return _GroupCodes(codes, labels.__getitem__)


def _format_value_label(value: Any) -> str:
    if not isinstance(value, np.floating):
        return str(value) or _MISSING_LABEL
    if np.isnan(value):
        return _MISSING_LABEL
    return np.format_float_positional(value, trim="-")
