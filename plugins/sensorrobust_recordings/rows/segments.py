"""Split sorted rows into segments and sequences, or exposures, and read the target of each exposure."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Indices, SensorRobustError, Timeline, duration_seconds

from ..readers.cell_patterns import Mask
from ..readers.protocol import BROKEN_LINES, quote_value
from ..readers.table import Table
from ..timestamps.types import GAP_STEP_FACTOR, SECOND, Microseconds, compute_median_step
from .full_log import build_full_log
from .rows import RowSelection, find_run_starts


def split_into_segments(rows: RowSelection) -> RowSelection:
    """Return `rows` with the start of each segment and sequence. An exposure is both."""
    min_restart_gap = _parse_restart(rows)
    if rows.options.exposure:
        _validate_contiguous_exposures(rows)
        exposure_starts = find_run_starts(rows.group_ids)
        return replace(rows, segment_starts=exposure_starts, sequence_starts=exposure_starts)
    log, break_rows = None, np.zeros(0, np.intp)
    if rows.where:
        log, break_rows = build_full_log(rows, rows.where)
    if rows.timestamps is None:
        sequence_starts = rows.part_starts
        segment_starts = np.union1d(sequence_starts, find_run_starts(rows.gather_values(_compute_line_offsets)))
    elif log is None:
        segment_starts, sequence_starts = _find_starts(rows, rows.build_timeline(), rows.microseconds, min_restart_gap)
    else:
        segment_starts, sequence_starts = _find_starts(rows, log.timeline, log.microseconds, min_restart_gap)
        log = replace(log, timeline=replace(log.timeline, starts=segment_starts, sequence_starts=sequence_starts))
        segment_starts, sequence_starts = log.remap_starts(segment_starts), log.remap_starts(sequence_starts)
    if len(break_rows):
        segment_starts = np.union1d(segment_starts, break_rows)
    return replace(rows, segment_starts=segment_starts, sequence_starts=sequence_starts, full_log=log)


def _find_starts(
    rows: RowSelection, timeline: Timeline, microseconds: Microseconds, min_restart_gap: int
) -> tuple[Indices, Indices]:
    """Return the start indices in `timeline` of each segment and each sequence."""
    steps = np.diff(microseconds)
    sequence_starts = timeline.file_starts if rows.options.restart == "file" else timeline.clock_starts
    sequence_starts = np.union1d(sequence_starts, np.flatnonzero((steps < 0) | (steps >= min_restart_gap)) + 1)
    max_gap = parse_max_gap(rows) or GAP_STEP_FACTOR * timeline.steps.nominal[:-1]
    return np.union1d(sequence_starts, np.flatnonzero(steps > max_gap) + 1), sequence_starts


def _parse_restart(rows: RowSelection) -> int:
    """Return the shortest time step, in microseconds, after which the device restarts."""
    restart = rows.options.restart
    if restart is None or restart == "file":
        return np.iinfo(np.int64).max
    try:
        microseconds = round(duration_seconds(restart, "restart") * SECOND)
    except SensorRobustError:
        raise SensorRobustError(
            f'`restart` must be "file", or the duration of the shortest gap that is a restart, such as "10min"; got '
            f"{restart!r}."
        ) from None
    if rows.timestamps is None:
        raise SensorRobustError(f"restart={restart!r} requires `time`. Set it to the time column, or remove `restart`.")
    median_step = compute_median_step(np.diff(rows.microseconds))
    if microseconds <= median_step:
        raise SensorRobustError(
            f"`restart` must be longer than the median time step of {median_step / SECOND:g} s, got {restart!r}. "
            "The device would restart at most rows: increase `restart`."
        )
    return microseconds


def parse_max_gap(rows: RowSelection) -> float:
    """Return `max_gap` in microseconds, or 0 if it is not set."""
    if rows.options.max_gap is None:
        return 0
    return duration_seconds(rows.options.max_gap, "max_gap") * SECOND


def _compute_line_offsets(table: Table) -> Indices:
    """Return line number minus row index. Without timestamps, only a change in it locates a dropped broken line."""
    if not table.excluded_counts[BROKEN_LINES]:
        return np.zeros(len(table), np.intp)
    return np.asarray(table.line_numbers) - np.arange(len(table))


def _validate_contiguous_exposures(rows: RowSelection) -> None:
    """Raise if an exposure contains a step above `max_gap`, or resumes after another exposure."""
    if rows.timestamps:
        steps = np.diff(rows.microseconds)
        max_gap = parse_max_gap(rows)
        is_same_exposure = rows.group_ids[1:] == rows.group_ids[:-1]
        if max_gap:
            is_gap = is_same_exposure & (steps > max_gap)
            if is_gap.any():
                raise rows.build_cell_error(
                    rows.options.time[-1],
                    int(is_gap.argmax()) + 1,
                    f"is {steps[is_gap.argmax()] / SECOND:g} s after the previous row of the same exposure, which "
                    f"exceeds max_gap={rows.options.max_gap!r}. Increase `max_gap`, or remove the exposure.",
                )
        is_resumed = _find_resumed_exposures(rows, steps, is_same_exposure, max_gap)
    else:
        is_resumed = rows.group_ids[1:] < rows.group_ids[:-1]
    if is_resumed.any():
        raise rows.build_cell_error(
            str(rows.options.exposure),
            int(is_resumed.argmax()) + 1,
            "resumes after another exposure. Give each exposure a unique value in the `exposure` column.",
        )


def _find_resumed_exposures(rows: RowSelection, steps: Microseconds, is_same_exposure: Mask, max_gap: float) -> Mask:
    """Return a mask of the `steps` that are gaps within an exposure during which another exposure starts.

    Such rows are more likely to be two exposures with the same label.
    """
    is_resumed: Mask = rows.group_ids[1:] < rows.group_ids[:-1]
    for start, stop in zip(rows.part_starts, [*rows.part_starts[1:], len(rows)], strict=True):
        is_within_exposure = is_same_exposure[start : stop - 1]
        if is_within_exposure.all():
            continue
        microseconds, part_steps = rows.microseconds[start:stop], steps[start : stop - 1]
        start_times = np.sort(microseconds[np.append(True, ~is_within_exposure)])
        gap_threshold = max_gap or GAP_STEP_FACTOR * compute_median_step(part_steps[is_within_exposure])
        is_gap = is_within_exposure & (part_steps > gap_threshold)
        starts_before_gap = np.searchsorted(start_times, microseconds[:-1], side="right")
        starts_before_resumption = np.searchsorted(start_times, microseconds[1:])
        is_resumed[start : stop - 1] = is_gap & (starts_before_resumption > starts_before_gap)
    return is_resumed


def read_target(rows: RowSelection, name: str) -> NDArray[Any]:
    """Return the target column `name`. An exposure must have one value, which is broadcast to all its rows."""
    if rows.options.is_classification:
        values = rows.read_label_column(name)
    else:
        values = rows.read_numeric_column(name)
    if rows.options.exposure is None:
        return values
    labelled_rows = np.flatnonzero(values != "" if rows.options.is_classification else ~np.isnan(values))
    exposure_indices = np.searchsorted(rows.segment_starts, labelled_rows, side="right") - 1
    is_conflict = (np.diff(exposure_indices) == 0) & (values[labelled_rows[1:]] != values[labelled_rows[:-1]])
    if is_conflict.any():
        previous_value = values[labelled_rows[is_conflict.argmax()]]
        raise rows.build_cell_error(
            name,
            int(labelled_rows[is_conflict.argmax() + 1]),
            f"differs from {quote_value(previous_value)} earlier in the same exposure, and an exposure has only one "
            "prediction. Keep the target constant or empty within an exposure, or remove `exposure`.",
        )
    target_rows = rows.segment_starts.copy()
    target_rows[exposure_indices] = labelled_rows
    return np.repeat(values[target_rows], np.diff(rows.segment_starts, append=len(rows)))
