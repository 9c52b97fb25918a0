"""Verify that the data support a `lifetime`: it needs scored rows throughout."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from .._pipeline.ages import compute_period_seconds
from .._types.durations import format_duration
from .._types.formatting import format_age
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Floats, Indices
from .grouping import validate_group_count
from .slices import DataSlice, Partition, SliceCoverage

type _AgeRange = tuple[float, float]

# The longest intervals without a scored row, as fractions of a period.
_MAX_INTERVAL_FRACTION = 0.5
_MAX_FINAL_INTERVAL_FRACTION = 0.1
_MIN_ROWS_PER_PERIOD = 10
_AGE_DECIMALS = 3


def build_lifetime_slices(coverage: SliceCoverage, colocation_rows: Indices) -> list[DataSlice]:
    """Return the slices of `coverage`, clipped to the observed ages, with a fault wherever the data fall short.

    The raw `colocation_rows` and those of a calibration are not scored, but show that the device worked.
    """
    partition = coverage.ungrouped_slice.partition
    lifetime = partition.scoring.lifetime
    assert lifetime is not None
    periods = partition.grouping.get_periods(coverage.ungrouped_slice.unit)
    period_length = min(periods.length, lifetime)
    rows = np.concatenate([coverage.scored_rows, colocation_rows, coverage.calibration_rows])
    long_intervals, data_end_age = _find_long_intervals(
        partition, rows, periods.origin, _MAX_INTERVAL_FRACTION * period_length
    )
    empty_slice = replace(coverage.ungrouped_slice, rows=slice(0, 0))

    faulty_slices = []
    if long_intervals:
        ages = long_intervals[0]
        fault = (
            f"no row can be scored from an age of {format_age(ages[0])} to {format_age(ages[1])}, which is more than "
            f"half of a period of {format_duration(period_length)}. To allow that, set a longer period with `by`"
        )
        if not ages[0]:
            fault += ". Age counts from `trained_until`, also for a unit that starts later"
        faulty_slices.append(replace(empty_slice, label=f"from {format_age(ages[0])}", ages=ages, fault=fault))
    last_row_age = last_age = min(data_end_age, lifetime)
    if round(lifetime - last_age, _AGE_DECIMALS) <= _MAX_FINAL_INTERVAL_FRACTION * period_length:
        last_age = lifetime
    elif math.isfinite(lifetime):
        fault = (
            f"the rows that can be scored end at an age of {format_age(last_age)}, more than a tenth of a period "
            f"before the lifetime of {format_duration(lifetime)}"
        )
        ages = last_age, lifetime
        faulty_slices.append(replace(empty_slice, label=f"from {format_age(last_age)}", ages=ages, fault=fault))

    period_slices = []
    for data_slice in _check_row_counts(coverage, last_row_age, period_length):
        assert data_slice.ages is not None
        start, stop = data_slice.ages
        period_slices.append(replace(data_slice, ages=(start, last_age if stop >= last_row_age else stop)))
    return sorted([*period_slices, *faulty_slices], key=lambda data_slice: data_slice.ages or ())


def _find_long_intervals(
    partition: Partition, rows: Indices, origin: float, max_seconds: float
) -> tuple[list[_AgeRange], float]:
    """Return the ranges of age over `max_seconds` without any of the raw `rows`, and the age at which those end."""
    times = partition.timeline.microseconds[rows]
    if (times[1:] < times[:-1]).any():
        order = times.argsort(kind="stable")
        rows, times = rows[order], times[order]
    next_indices = np.flatnonzero(np.diff(times) > max_seconds * MICROSECONDS_PER_SECOND) + 1

    def compute_age_range(index: int) -> _AgeRange:
        start = times[index] / MICROSECONDS_PER_SECOND - origin
        duration = partition.timeline.durations[rows[index]] / MICROSECONDS_PER_SECOND
        if partition.truth.stamp == "end":
            start -= duration
        return round(float(start), _AGE_DECIMALS), round(float(start + duration), _AGE_DECIMALS)

    intervals = [(0.0, compute_age_range(0)[0])]
    intervals += [(compute_age_range(index - 1)[1], compute_age_range(index)[0]) for index in next_indices.tolist()]
    return [(start, stop) for start, stop in intervals if stop - start > max_seconds], compute_age_range(-1)[1]


def _check_row_counts(coverage: SliceCoverage, last_age: float, period_length: float) -> list[DataSlice]:
    """Return the slices of each period up to `last_age`, with a fault if the period has too few scored rows."""
    partition = coverage.ungrouped_slice.partition
    periods = partition.grouping.get_periods(coverage.ungrouped_slice.unit)
    time_range = periods.origin + np.array([0, max(last_age - 10**-_AGE_DECIMALS, 0)])
    first_index, last_index = periods.compute_indices(time_range).tolist()
    validate_group_count(last_index - first_index + 1)
    row_counts = Counter[_AgeRange | None]()
    for data_slice in coverage.slices:
        row_counts[data_slice.ages] += data_slice.size

    faults: dict[_AgeRange | None, str] = {}
    slices = [data_slice for data_slice in coverage.slices if row_counts[data_slice.ages]]
    age_ranges = [periods.compute_age_range(index) for index in range(first_index, last_index + 1)]
    starts, stops = np.array(age_ranges, float).T
    # A period that is cut short, by the end of the life, a co-location or a calibration, needs rows in proportion.
    scorable_seconds = _compute_scorable_seconds(coverage.ungrouped_slice, starts, stops.clip(max=last_age))
    calibration_rows = coverage.calibration_rows
    period_indices = periods.compute_indices(compute_period_seconds(partition.truth, calibration_rows)) - first_index
    durations = partition.timeline.durations[calibration_rows] / MICROSECONDS_PER_SECOND
    calibration_seconds = np.bincount(period_indices.clip(0, len(starts) - 1), durations, len(starts))
    fractions = (scorable_seconds - calibration_seconds) / period_length
    min_row_counts = np.ceil(np.round(_MIN_ROWS_PER_PERIOD * fractions.clip(max=1), 6)).astype(int).tolist()
    for index, (ages, min_row_count) in enumerate(zip(age_ranges, min_row_counts, strict=True), first_index):
        if row_counts[ages] >= min_row_count:
            continue
        if row_counts[ages]:
            faults[ages] = (
                f"this period has {row_counts[ages]} scored row(s), and a lifetime needs {min_row_count}. Check the "
                "unit of `lifetime`, or set a longer period with `by`"
            )
        else:
            fault = "no row of this period can be scored, so the limits cannot be checked in it"
            label = periods.format_label(index)
            slices.append(replace(coverage.ungrouped_slice, rows=slice(0, 0), label=label, ages=ages, fault=fault))
    return [replace(data_slice, fault=faults.get(data_slice.ages, data_slice.fault)) for data_slice in slices]


def _compute_scorable_seconds(data_slice: DataSlice, starts: Floats, stops: Floats) -> Floats:
    """Return the time from each of the ages `starts` to its stop that lies outside co-locations."""
    corrector = data_slice.partition.corrector
    edges = np.ravel(corrector.list_calibration_ages(data_slice.unit) if corrector else [])
    if not len(edges):
        return stops - starts
    calibration_seconds = np.append(0, np.cumsum(np.diff(edges) * (np.arange(len(edges) - 1) % 2 == 0)))
    return stops - starts - np.interp(stops, edges, calibration_seconds) + np.interp(starts, edges, calibration_seconds)
