"""Sort rows by unit, file, exposure and time, and resolve duplicate timestamps."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Indices

from ..timestamps.types import GAP_STEP_FACTOR, compute_median_step
from .mixed_sources import validate_duplicates_share_source, validate_units_not_interleaved
from .rows import RowSelection, downcast_indices, find_run_starts

_DUPLICATE_REASON = "rows with a repeated time"


def sort_rows(rows: RowSelection) -> RowSelection:
    """Sort `rows`. A clock reset is an error without `order`, and a duplicate timestamp without `duplicates`."""
    options = rows.options
    if options.unit_id:
        unit_names, unit_indices = _factorize_required_column(rows, options.unit_id, "unit")
        part_keys = unit_indices.astype(np.intp) * len(rows) + rows.part_ids
        part_ids = downcast_indices(pd.factorize(part_keys, sort=True)[0])
        rows = replace(rows, unit_names=unit_names, unit_indices=unit_indices, part_ids=part_ids, group_ids=part_ids)
        rows = _sort_by_group(rows)
    if rows.has_dates:
        rows = _sort_files_by_time(rows)
    if options.exposure and not (options.exposure == "file" and rows.files):
        exposure_names, exposure_indices = _factorize_required_column(rows, options.exposure, "exposure")
        group_keys = rows.part_ids.astype(np.intp) * len(exposure_names) + exposure_indices
        rows = replace(rows, group_ids=pd.factorize(group_keys)[0])
    if rows.timestamps is None:
        return rows
    rows = _sort_by_group(rows)
    if options.order != "file":
        rows = _sort_by_time(rows)
    rows = _resolve_duplicates(rows)
    validate_units_not_interleaved(rows)
    if not rows.has_dates:
        return rows
    if options.exposure:
        return _sort_exposures_by_time(rows)
    return _resolve_file_overlap(rows)


def _factorize_required_column(rows: RowSelection, column: str, label_kind: str) -> tuple[list[str], Indices]:
    """Factorize a column in which no cell may be empty. `label_kind` is for the error message."""
    labels, codes = rows.factorize_column(column, verbatim=True)
    if not labels[0]:
        raise rows.build_cell_error(
            column, int(codes.argmin()), f"is not a valid {label_kind} name. Every row must have one."
        )
    return labels, codes


def _sort_by_group(rows: RowSelection) -> RowSelection:
    if (rows.group_ids[1:] < rows.group_ids[:-1]).any():
        return rows.select_rows(rows.group_ids.argsort(kind="stable"))
    return rows


def _sort_exposures_by_time(rows: RowSelection) -> RowSelection:
    """Sort the exposures of each part by their first timestamp."""
    starts = find_run_starts(rows.group_ids)
    group_ranks = np.lexsort((rows.microseconds[starts], rows.part_ids[starts])).argsort()
    return _sort_by_group(replace(rows, group_ids=group_ranks[rows.group_ids]))


def _compute_part_time_ranges(rows: RowSelection) -> pd.DataFrame:
    """Return the unit index, and the first and last timestamp, of each part."""
    return pd.DataFrame(
        {
            "unit": rows.unit_indices[rows.part_starts],
            "first": np.minimum.reduceat(rows.microseconds, rows.part_starts),
            "last": np.maximum.reduceat(rows.microseconds, rows.part_starts),
        }
    )


def _sort_files_by_time(rows: RowSelection) -> RowSelection:
    if len(rows.files) < 2:
        return rows
    parts = _compute_part_time_ranges(rows)
    if parts.duplicated().any():  # Break ties by content, so that the order does not depend on file names.
        readings = pd.DataFrame({name: rows.read_numeric_column(name) for name in rows.options.numeric_columns})
        row_hashes = pd.util.hash_pandas_object(readings, index=False).to_numpy()
        parts["content_hash"] = np.add.reduceat(row_hashes, rows.part_starts)
    part_ranks = downcast_indices(parts.sort_values([*parts]).index.to_numpy().argsort())
    part_ids = part_ranks[rows.part_ids]
    return _sort_by_group(replace(rows, part_ids=part_ids, group_ids=part_ids))


def _sort_by_time(rows: RowSelection) -> RowSelection:
    """Sort each group by time. If `order` is not set, a clock reset is an error."""
    microseconds = rows.microseconds
    is_same_group = rows.group_ids[1:] == rows.group_ids[:-1]
    backward_steps = np.flatnonzero((microseconds[1:] < microseconds[:-1]) & is_same_group)
    if not len(backward_steps):
        return rows
    order = np.arange(len(rows))
    part_bounds = np.append(rows.part_starts, len(rows))
    reset_rows = []
    for bound_index in pd.unique(np.searchsorted(part_bounds, backward_steps, side="right")):
        start, stop = part_bounds[bound_index - 1 : bound_index + 1]
        order[start:stop] = start + np.lexsort((microseconds[start:stop], rows.group_ids[start:stop]))
        steps = np.diff(microseconds[start:stop])
        is_within_group = is_same_group[start : stop - 1]
        sorted_steps = np.diff(microseconds[order[start:stop]])[is_within_group]
        if rows.options.order is None and _is_clock_reset(steps[is_within_group], sorted_steps, rows.has_dates):
            reset_rows.append(start + int(np.where(is_within_group, steps, 0).argmin()) + 1)
    if not reset_rows:
        return rows.select_rows(order)
    if rows.has_dates:
        validate_duplicates_share_source(rows.select_rows(order))
    raise rows.build_cell_error(
        rows.options.time[-1],
        reset_rows[0],
        "is earlier than the row before: the clock may have been reset, or set back at the end of daylight saving "
        'time. Set `order = "file"` to keep the file order, `order = "time"` to sort the rows, or `utc_offset` to a '
        'time zone such as "Europe/Rome".',
    )


def _is_clock_reset(steps: NDArray[Any], sorted_steps: NDArray[Any], has_dates: bool) -> bool:
    """Distinguish a clock reset from shuffled rows, given the time steps before and after sorting."""
    median_step = compute_median_step(steps)
    if (steps < 0).sum() > max(1, len(steps) / 20) or not median_step:
        return False
    short_step_count = ((steps >= 0) & (steps <= median_step / 2)).sum()
    # A single additional duplicate is left to `duplicates`.
    if (sorted_steps <= median_step / 2).sum() > short_step_count + 1:
        return True
    # After a counter overflow, or a time of day that passes midnight, sorting creates a gap that the file lacks.
    gap_threshold = GAP_STEP_FACTOR * median_step
    return not has_dates and bool((sorted_steps > gap_threshold).sum() > (steps > gap_threshold).sum())


def _resolve_duplicates(rows: RowSelection) -> RowSelection:
    """Apply `duplicates` within each group."""
    is_duplicate = (rows.microseconds[1:] == rows.microseconds[:-1]) & (rows.group_ids[1:] == rows.group_ids[:-1])
    if not is_duplicate.any():
        return rows
    validate_duplicates_share_source(rows)
    duplicate_rows = np.flatnonzero(is_duplicate) + 1
    policy = rows.options.duplicates
    if policy is None:
        previous_line = rows.format_row_location(int(duplicate_rows[0]) - 1).rpartition(", ")[2]
        message = f'repeats the time of {previous_line}. Set `duplicates` to "first", "last", "mean" or "keep".'
        raise rows.build_cell_error(rows.options.time[-1], int(duplicate_rows[0]), message)
    if policy == "keep":
        return rows
    if policy == "last":
        return _drop_duplicate_rows(rows, duplicate_rows - 1)
    if policy == "mean":
        set_starts = np.flatnonzero(np.append(True, ~is_duplicate))
        rows = replace(rows, averaged_rows=(rows.get_source_indices(np.arange(len(rows))), set_starts))
    return _drop_duplicate_rows(rows, duplicate_rows)


def _resolve_file_overlap(rows: RowSelection) -> RowSelection:
    """Apply `duplicates` to timestamps that occur in several files of a unit, as in overlapping exports."""
    policy = rows.options.duplicates
    if len(rows.files) < 2 or policy == "keep":
        return rows
    parts = _compute_part_time_ranges(rows)
    previous_last_timestamp = parts.groupby("unit")["last"].cummax().shift(fill_value=0)
    overlaps_previous = (parts["first"] <= previous_last_timestamp) & parts.duplicated("unit")
    if not overlaps_previous.any():
        return rows
    merged_part_ids = downcast_indices((~overlaps_previous).cumsum().to_numpy() - 1)[rows.part_ids]
    order = np.lexsort((rows.microseconds, merged_part_ids))
    merged = replace(rows, part_ids=merged_part_ids, group_ids=merged_part_ids).select_rows(order)
    is_same_time = (np.diff(merged.microseconds) == 0) & (np.diff(merged.part_ids) == 0)
    is_other_file = np.diff(rows.part_ids[order]) != 0
    duplicate_rows = np.flatnonzero(is_same_time & is_other_file) + 1
    if len(duplicate_rows):
        validate_duplicates_share_source(merged)
        if policy not in ("first", "last"):
            previous_location = merged.format_row_location(int(duplicate_rows[0]) - 1)
            raise merged.build_cell_error(
                rows.options.time[-1],
                int(duplicate_rows[0]),
                f'repeats the time of {previous_location}. Set `duplicates` to "first" or "last"; '
                'or, if each file is from another device, set `unit_id = "file"`.',
            )
    dropped_rows = duplicate_rows - 1 if policy == "last" else duplicate_rows
    # A unit is one device, so its overlapping files form one time series.
    if rows.unit_names and rows.options.order != "file":
        return _drop_duplicate_rows(merged, dropped_rows)
    return _drop_duplicate_rows(rows, order[dropped_rows])


def _drop_duplicate_rows(rows: RowSelection, row_indices: Indices) -> RowSelection:
    rows = replace(rows, excluded_counts=rows.excluded_counts + Counter({_DUPLICATE_REASON: len(row_indices)}))
    return rows.select_rows(np.delete(np.arange(len(rows)), row_indices))
