"""Insert a blank row wherever the log has none although the target is known, so that both are treated alike."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Indices, Signals, Timeline, Truth

from ..readers.cell_patterns import Mask
from ..timestamps.types import SECOND, Microseconds
from .excluded_rows import FullLog
from .insertion import Insertion, insert_rows
from .reference import ReferenceReadings
from .rows import RowSelection
from .sites import Site, fill_targets, group_units_by_site, mark_labelled_rows

_NEIGHBOUR_OFFSETS = np.arange(-2, 3)
"""The rows around a boundary of the reference between which the target may change, for any `sensor_stamp`."""


class _MissingIntervals(NamedTuple):
    """Intervals in which rows are due and the log has none."""

    previous_rows: Indices
    first_times: Microseconds
    """When the first absent row of each is due."""
    stop_times: Microseconds
    """Absent rows lie before this time."""
    steps: Microseconds

    def select(self, mask: Mask) -> _MissingIntervals:
        return _MissingIntervals(*(values[mask] for values in self))


class _NewRows(NamedTuple):
    """Absent rows, in the order in which they are inserted."""

    previous_rows: Indices
    microseconds: Microseconds
    durations: Microseconds
    targets: NDArray[Any]


def insert_absent_rows(
    signals: Signals,
    truth: Truth,
    rows: RowSelection,
    reference: ReferenceReadings | None,
    training_rows: RowSelection | None,
) -> tuple[Signals, Truth, Indices] | None:
    """Return the recording with its absent rows, and each row's adjacent logged row; None if no row is absent.

    A blank row without a target is given, in place, the one that the units beside it logged.
    """
    if truth.time is None or truth.targets is None or truth.per_exposure or not (reference or truth.units):
        return None
    timeline = truth.build_timeline(signals)
    # Elapsed times in separate files are on separate clocks.
    has_shared_clock = timeline.is_dated or len(rows.files) < 2
    # The rows that `where` excludes are not absent. Until they are inserted, new rows refer to this log.
    log = rows.full_log or FullLog(timeline=timeline, microseconds=rows.microseconds, kept_rows=np.arange(len(rows)))
    intervals = _find_missing_intervals(
        log.timeline, log.microseconds, truth.skip_units if has_shared_clock else truth.units
    )
    if reference and len(intervals.steps):
        new_rows = _build_rows_from_reference(intervals, reference, max_row_count=timeline.size)
    elif not reference and has_shared_clock:
        blank_rows = _find_unlabelled_blank_rows(signals, timeline, truth.targets)
        if not len(intervals.steps) and not len(blank_rows):
            return None
        sites = group_units_by_site(timeline, rows.microseconds, truth.targets, truth.skip_units)
        fill_targets(truth.targets, blank_rows, rows.microseconds, timeline, sites)
        new_rows = _build_rows_from_other_units(intervals, log.timeline.unit_starts, timeline, sites, truth.targets)
    else:
        return None
    is_in_gap = np.isin(new_rows.previous_rows + 1, np.append(log.timeline.starts, log.timeline.size))
    indices, neighbour_rows = log.find_neighbours(new_rows.previous_rows)
    elapsed = new_rows.microseconds - rows.microseconds[neighbour_rows]
    insertion = Insertion(
        indices,
        neighbour_rows,
        _add_microseconds(truth.time[neighbour_rows], elapsed),
        new_rows.durations,
        new_rows.targets,
        is_in_gap,
    )
    is_kept = mark_labelled_rows(new_rows.targets) & _match_known_columns(insertion, rows)
    if truth.trained_until is not None:
        is_kept &= insertion.time >= truth.trained_until
    elif truth.is_training is not None:
        is_kept &= ~truth.is_training[neighbour_rows]
    if training_rows and training_rows.has_dates:
        is_kept &= ~_mark_training_times(new_rows.microseconds, training_rows, rows)
    if not is_kept.any():
        return None
    return insert_rows(signals, truth, Insertion._make(values[is_kept] for values in insertion))


def _match_known_columns(insertion: Insertion, rows: RowSelection) -> Mask:
    """Return a mask of the absent rows whose time and targets meet `where`. Their other cells are unknown."""
    is_match = np.ones(len(insertion.time), bool)
    if rows.where is None or rows.timestamps is None:
        return is_match
    for condition in rows.options.where.conditions:
        if condition in rows.where.time_conditions:
            is_match &= condition.match_times(insertion.time, rows.timestamps.build_time_converter()).is_match
        for name, targets in zip(rows.options.target, insertion.targets.T, strict=False):
            if not rows.is_same_column([name], condition.name):
                continue
            if rows.options.is_classification:
                labels, codes = np.unique(targets, return_inverse=True)
                is_match &= condition.match_labels(labels.tolist(), codes).is_match
            else:
                is_match &= condition.match_numbers(targets).is_match
    return is_match


def _mark_training_times(microseconds: Microseconds, training_rows: RowSelection, rows: RowSelection) -> Mask:
    """Return a mask of the times that a file of `trained_on` covers, if it fills an interval without any of `rows`."""
    first_times = np.minimum.reduceat(training_rows.microseconds, training_rows.part_starts)
    last_times = np.maximum.reduceat(training_rows.microseconds, training_rows.part_starts)
    logged_times = np.sort(rows.microseconds)
    is_exclusive = np.searchsorted(logged_times, first_times) == np.searchsorted(logged_times, last_times, "right")
    started_counts = np.searchsorted(np.sort(first_times[is_exclusive]), microseconds, side="right")
    return started_counts > np.searchsorted(np.sort(last_times[is_exclusive]), microseconds)


def _find_unlabelled_blank_rows(signals: Signals, timeline: Timeline, targets: NDArray[Any]) -> Indices:
    """Return the rows with neither an input nor a target, except those before their unit's first other row."""
    rows = signals.find_blank_rows()
    rows = rows[~mark_labelled_rows(targets[rows])]
    unit_starts = timeline.unit_starts[np.searchsorted(timeline.unit_starts, rows, side="right") - 1]
    return rows[rows - unit_starts > np.arange(len(rows)) - np.searchsorted(rows, unit_starts)]


def _find_missing_intervals(
    timeline: Timeline, microseconds: Microseconds, unrelated_units: Collection[str]
) -> _MissingIntervals:
    """Return the missing intervals between a unit's rows, and from its last row to the last one of the units beside it.

    Those started before half of its log was written, which excludes a unit that replaces it.
    """
    last_rows = np.append(timeline.unit_starts[1:], timeline.size) - 1
    first_times = np.minimum.reduceat(microseconds, timeline.unit_starts)
    last_times = np.maximum.reduceat(microseconds, timeline.unit_starts)
    is_unrelated = [name in unrelated_units for name in timeline.units or [""]]
    order = first_times.argsort()
    started_counts = np.searchsorted(first_times[order], (first_times + last_times) // 2, side="right")
    fleet_last_times = np.maximum.accumulate(np.where(is_unrelated, first_times, last_times)[order])[started_counts - 1]

    nominal_steps = timeline.steps.nominal
    precedes_interval = np.append(np.diff(microseconds) > timeline.compute_durations(nominal_steps)[:-1], False)
    precedes_interval[timeline.clock_starts[1:] - 1] = False
    precedes_interval[last_rows] = (microseconds[last_rows] == last_times) & (fleet_last_times > last_times)
    rows = np.flatnonzero(precedes_interval)
    steps = nominal_steps[rows]
    stop_times = microseconds[np.minimum(rows + 1, timeline.size - 1)] - steps // 2
    is_last = np.isin(rows, last_rows)
    stop_times[is_last] = fleet_last_times[precedes_interval[last_rows]] + 1
    steps = np.where(steps > 0, steps, nominal_steps.max())  # A unit with one row has no step of its own.
    latest_times = microseconds
    if len(timeline.sequence_starts) > len(timeline.unit_starts):  # A clock that is reset and set again loses no time.
        unit_times = np.split(microseconds, timeline.unit_starts[1:])
        latest_times = np.concatenate([np.maximum.accumulate(times) for times in unit_times])
    intervals = _MissingIntervals(rows, latest_times[rows] + steps, stop_times, steps)
    return intervals.select((steps > 0) & (intervals.first_times < intervals.stop_times))


def _expand_ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """Return every index in the half-open ranges, and the range that each belongs to."""
    counts = np.maximum(stops - starts, 0)
    range_indices = np.arange(len(counts)).repeat(counts)
    return np.arange(len(range_indices)) + (starts - counts.cumsum() + counts)[range_indices], range_indices


def _build_rows_from_reference(
    intervals: _MissingIntervals, reference: ReferenceReadings, max_row_count: int
) -> _NewRows:
    """Return a row for each time step, or slot, in the intervals. Slots are numbered across all intervals."""
    slot_counts = -((intervals.first_times - intervals.stop_times) // intervals.steps)
    slot_offsets = slot_counts.cumsum() - slot_counts
    if slot_counts.sum() <= max_row_count:
        slots = np.arange(slot_counts.sum())
    else:
        slots = _find_boundary_slots(intervals, reference.list_boundaries(), slot_offsets, slot_counts)
    interval_indices = np.searchsorted(slot_offsets, slots, side="right") - 1
    steps = intervals.steps[interval_indices]
    microseconds = intervals.first_times[interval_indices] + (slots - slot_offsets[interval_indices]) * steps
    durations = np.diff(slots, append=slots[-1] + 1) * steps
    targets = reference.join_readings(microseconds, steps)
    return _NewRows(intervals.previous_rows[interval_indices], microseconds, durations, targets)


def _find_boundary_slots(
    intervals: _MissingIntervals, boundaries: Microseconds, offsets: Indices, counts: Indices
) -> Indices:
    """Return only the slots at which the target may change, so that a long interval costs no more than its readings."""
    boundary_indices, interval_indices = _expand_ranges(
        np.searchsorted(boundaries, intervals.first_times - intervals.steps),
        np.searchsorted(boundaries, intervals.stop_times + intervals.steps),
    )
    elapsed = boundaries[boundary_indices] - intervals.first_times[interval_indices]
    slots = (elapsed // intervals.steps[interval_indices])[:, None] + _NEIGHBOUR_OFFSETS
    slots = slots.clip(0, counts[interval_indices, None] - 1) + offsets[interval_indices, None]
    return np.unique(np.concatenate([slots.ravel(), offsets, offsets + counts - 1]))


def _build_rows_from_other_units(
    intervals: _MissingIntervals,
    unit_starts: Indices,
    timeline: Timeline,
    sites: list[Site | None],
    targets: NDArray[Any],
) -> _NewRows:
    """Return the rows that other units of the same site logged during the intervals, which `unit_starts` divide."""
    unit_bounds = np.searchsorted(intervals.previous_rows, np.append(unit_starts, np.iinfo(np.intp).max))
    chunks = [_NewRows(intervals.previous_rows[:0], intervals.steps[:0], intervals.steps[:0], targets[:0])]
    for site, start, stop in zip(sites, unit_bounds, unit_bounds[1:], strict=False):
        if site is None or start == stop:
            continue
        site_indices, interval_indices = _expand_ranges(
            np.searchsorted(
                site.microseconds, intervals.first_times[start:stop] - intervals.steps[start:stop] // 2, "right"
            ),
            np.searchsorted(site.microseconds, intervals.stop_times[start:stop]),
        )
        # Units may sample at different times, and then each of their rows stands for less than its own step.
        site_steps = np.diff(site.microseconds, append=np.iinfo(np.int64).max // 2)[site_indices]
        durations = np.minimum(site_steps, timeline.durations[site.rows[site_indices]])
        previous_rows = intervals.previous_rows[start + interval_indices]
        chunks.append(_NewRows(previous_rows, site.microseconds[site_indices], durations, site.targets[site_indices]))
    return _NewRows(*map(np.concatenate, zip(*chunks, strict=True)))


def _add_microseconds(time: NDArray[Any], microseconds: Microseconds) -> NDArray[Any]:
    if time.dtype.kind == "M":
        return time + microseconds.view("m8[us]")
    return np.round(time + microseconds / SECOND, 6)
