"""Decide whether a unit or a group without a scored row fails, and explain why."""

import numpy as np

from .._types.errors import SensorRobustError
from .._types.signals import Signals
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Indices, mark_members
from .slices import Partition, SliceCoverage, select_rows_in_range

SKIP_UNITS_HINT = "If it was deployed elsewhere, add it to `skip_units`"


def explain_empty_unit(coverage: SliceCoverage, unit_rows: slice) -> str:
    partition = coverage.ungrouped_slice.partition
    is_training = partition.truth.is_training
    if is_training is not None and is_training[select_rows_in_range(partition.timeline.logged_rows, unit_rows)].all():
        return f"it has no rows after `trained_until`. {SKIP_UNITS_HINT}"
    if partition.scoring.lifetime is not None and not len(coverage.candidate_rows):
        return f"it has no rows within the lifetime. {SKIP_UNITS_HINT}"
    return f"no row can be scored ({coverage.format_dropped_counts() or 'none has a target'})"


def explain_empty_group(coverage: SliceCoverage, rows: Indices, signals: Signals, window: int) -> str | None:
    """Return the fault of a group with the raw `rows`; None if it would have no scored row without any loss either."""
    rows_by_reason = {reason: rows[mark_members(rows, dropped)] for reason, dropped in coverage.dropped_rows.items()}
    lost_rows = np.sort(np.concatenate([rows[:0], *rows_by_reason.values()]))
    if not len(lost_rows) or not _can_fill_period(coverage.ungrouped_slice.partition, lost_rows):
        return None
    inputs = [*signals.values[lost_rows].T, *(column[lost_rows] for column in signals.covariates.values())]
    if not np.isnan(np.array(inputs)).any() and (len(lost_rows) < window or _is_start_up(coverage, lost_rows)):
        return None
    reasons = ", ".join(f"{len(dropped):,} {reason}" for reason, dropped in rows_by_reason.items() if len(dropped))
    return f"this group has targets, but no row can be scored ({reasons}). To pool it with others, use a coarser `by`"


def _can_fill_period(partition: Partition, rows: Indices) -> bool:
    """Return whether the targets of `rows` span enough of one averaging period, or else span several."""
    if partition.scoring.average is None:
        return True
    durations = partition.timeline.durations[rows] / MICROSECONDS_PER_SECOND
    seconds_by_period = np.bincount(partition.assign_averaging_periods(rows), durations)
    return bool(len(seconds_by_period) > 2 or seconds_by_period.max() >= partition.min_complete_seconds)


def _is_start_up(coverage: SliceCoverage, rows: Indices) -> bool:
    """Return whether `rows` precede the unit's first prediction, with no gap since its first row."""
    partition = coverage.ungrouped_slice.partition
    first_segment, last_segment = np.searchsorted(
        partition.timeline.starts, [coverage.candidate_rows[0], rows[-1]], "right"
    )
    return bool(first_segment == last_segment and rows[-1] < partition.raw_rows[coverage.predicted_slice.rows][0])


def validate_slices(partition: Partition) -> None:
    """Raise if there is no unit or no complete averaging period, or if a file of by = "file" has no scored row."""
    slices, scoring = partition.slices, partition.scoring
    if not slices:
        skipped_names = sorted({*partition.truth.skip_units, *scoring.skip_units})
        raise SensorRobustError(
            f"`skip_units` leaves no unit to check, got {skipped_names}. Remove a unit from `skip_units`."
        )
    non_empty_labels = {data_slice.label for data_slice in slices if data_slice.size}
    empty_labels = {data_slice.label for data_slice in slices if data_slice.label is not None} - non_empty_labels
    empty_file = None
    location = ""
    if scoring.by == ("file",) and scoring.lifetime is None and empty_labels:
        empty_file = min(map(str, empty_labels))
        location = f" in {empty_file!r}"
    if scoring.average and (empty_file or not non_empty_labels):
        raise SensorRobustError(
            f"No period of average = {scoring.average!r}{location} has {scoring.completeness:.0%} of its time scored. "
            "Lower `completeness`, or change `average`. A preset sets both, so it requires more scored rows per hour. "
            "If the timestamps are rounded, increase `max_gap`. If a slow reference has means, set its `stamp`."
        )
    if empty_file:
        raise SensorRobustError(
            f'by = "file": {empty_file!r} has 0 rows that can be scored, so it cannot be checked. '
            "Fix the file, or remove it from `path` in [sensor]."
        )
