"""All rows of a unit, scored or not, for the metrics that follow events and steps through time."""

from dataclasses import replace

import numpy as np

from .._pipeline.row_selection import is_present
from .._types.cache import cache_per_instance
from .._types.durations import duration_seconds
from .._types.metric import TargetHistory
from .._types.timeline import Indices, mark_members
from .slices import DataSlice, SliceCoverage


@cache_per_instance
def get_unit_history(coverage: SliceCoverage) -> TargetHistory:
    """Return the history of one gas on one unit. Its predictions are those of `coverage.predicted_slice`."""
    predicted_slice, rows = coverage.predicted_slice, coverage.candidate_rows
    partition = predicted_slice.partition
    assert partition.truth.targets is not None
    is_calibration = None
    if partition.corrector:
        is_calibration = partition.corrector.is_calibration_row(rows)
    if predicted_slice.size == len(rows):
        timeline, targets = predicted_slice.timeline, predicted_slice.targets
        predicted_rows = rows if rows[-1] == len(rows) - 1 else np.arange(len(rows))
    else:
        timeline, targets = partition.timeline.take(rows), partition.truth.targets[rows, predicted_slice.column]
        predicted_rows = np.searchsorted(rows, partition.raw_rows[predicted_slice.rows])
    restart_rows = partition.restart_rows
    if restart_rows is not None:
        restart_rows = np.flatnonzero(mark_members(rows, restart_rows))
    sequence_bounds = np.append(partition.timeline.sequence_starts, partition.timeline.size)
    return TargetHistory(
        timeline=timeline,
        targets=targets,
        predicted_rows=predicted_rows,
        is_calibration=is_calibration,
        is_cut=(rows[0] not in sequence_bounds, rows[-1] + 1 not in sequence_bounds),
        restart_rows=restart_rows,
    )


@cache_per_instance
def get_group_rows(data_slice: DataSlice) -> Indices:
    """Return a group's indices among its unit's predictions. An unscored one belongs to the next scored row's."""
    coverage = data_slice.partition.get_coverage(data_slice)
    predicted_slice, scored_indices = coverage.predicted_slice, coverage.ungrouped_slice.indices
    offset = predicted_slice.indices[0]
    if len(scored_indices) == predicted_slice.size:
        return data_slice.indices - offset
    ranks = np.searchsorted(scored_indices, data_slice.indices)
    starts = np.where(ranks > 0, scored_indices[ranks - 1] + 1 - offset, 0)
    stops = np.where(ranks < len(scored_indices) - 1, data_slice.indices + 1 - offset, predicted_slice.size)
    counts = stops - starts
    return np.arange(counts.sum()) + (stops - counts.cumsum()).repeat(counts)


def merge_unscored_rows(slices: list[DataSlice]) -> list[DataSlice]:
    """Add the `candidate_rows` of each empty averaged slice to the slice of the next scored row, to keep its events."""
    unscored_chunks = [data_slice.candidate_rows for data_slice in slices if not data_slice.size]
    scored_chunks = [data_slice.partition.raw_rows[data_slice.rows] for data_slice in slices]
    if len(unscored_chunks) in (0, len(slices)):
        return slices
    unscored_rows = np.concatenate([rows for rows in unscored_chunks if rows is not None])
    scored_rows = np.concatenate(scored_chunks)
    order = scored_rows.argsort(kind="stable")
    next_indices = order[np.searchsorted(scored_rows[order], unscored_rows).clip(max=len(order) - 1)]
    slice_indices = np.searchsorted(np.cumsum(list(map(len, scored_chunks))), next_indices, side="right")
    merged_slices = list(slices)
    by_slice = slice_indices.argsort(kind="stable")
    indices, chunk_starts = np.unique(slice_indices[by_slice], return_index=True)
    for index, added_rows in zip(indices.tolist(), np.split(unscored_rows[by_slice], chunk_starts[1:]), strict=False):
        rows = slices[index].candidate_rows
        assert rows is not None
        merged_slices[index] = replace(slices[index], candidate_rows=np.union1d(rows, added_rows))
    return merged_slices


@cache_per_instance
def get_averaged_history(data_slice: DataSlice) -> TargetHistory:
    """Return a history with a row for each averaging period of a group. An incomplete one has no prediction."""
    partition, rows = data_slice.partition, data_slice.candidate_rows
    truth = partition.truth
    assert truth.targets is not None and rows is not None
    period_indices = partition.assign_averaging_periods(rows)
    is_labelled = is_present(truth.targets[rows, data_slice.column])
    rows, period_indices = rows[is_labelled], period_indices[is_labelled]
    starts = np.flatnonzero(np.diff(period_indices, prepend=-1))
    durations = partition.timeline.durations[rows].clip(1)
    target_sums = np.add.reduceat(truth.targets[rows, data_slice.column] * durations, starts)
    targets = target_sums / np.add.reduceat(durations, starts)

    first_scored_rows = partition.raw_rows[data_slice.indices[data_slice.period_starts]]
    predicted_rows = np.searchsorted(rows[starts], first_scored_rows, side="right") - 1
    targets[predicted_rows] = data_slice.targets
    is_calibration = None
    if partition.corrector:
        is_calibration = np.logical_or.reduceat(partition.corrector.is_calibration_row(rows), starts)
        is_calibration[predicted_rows] = False
    timeline = partition.build_period_timeline(rows[starts])
    # `max_gap` applies to rows. Between periods, any long time step is a gap.
    timeline = replace(timeline, starts=np.arange(timeline.size))
    return TargetHistory(
        timeline=timeline,
        targets=targets,
        predicted_rows=predicted_rows,
        is_calibration=is_calibration,
        period_seconds=duration_seconds(partition.scoring.average, "average"),
    )
