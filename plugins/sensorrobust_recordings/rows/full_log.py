"""Locate the rows that `where` excludes among the sorted rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from pytest_sensorrobust.plugin_api import Indices, Timeline

from ..readers.cell_patterns import Mask
from ..timestamps.types import Microseconds
from .excluded_rows import ExcludedRows, FullLog, WhereResult
from .rows import RowSelection, find_run_starts


def build_full_log(rows: RowSelection, where: WhereResult) -> tuple[FullLog | None, Indices]:
    """Return the log with the excluded rows, or None if it needs none, and the rows that directly follow one."""
    excluded = where.rows
    positions = rows.gather_values(lambda table: np.asarray(table.positions))
    file_indices = where.file_indices[positions]
    clock_starts = rows.build_timeline().clock_starts
    clock_keys = where.unit_codes[positions[clock_starts]].astype(np.intp)
    excluded_keys = excluded.unit_codes.astype(np.intp)
    if not rows.has_dates:
        file_count = int(where.file_indices.max()) + 1
        clock_keys = clock_keys * file_count + file_indices[clock_starts]
        excluded_keys = excluded_keys * file_count + excluded.file_indices
    order = excluded_keys.argsort(kind="stable")
    key_ranges = np.searchsorted(excluded_keys[order], [clock_keys, clock_keys + 1]).T.tolist()

    no_rows = np.zeros(0, np.intp)
    break_rows, insertion_indices, neighbour_rows, times = [no_rows], [no_rows], [no_rows], [no_rows]
    for (start, stop), (key_start, key_stop) in zip(pairwise([*clock_starts, len(rows)]), key_ranges, strict=True):
        if key_start == key_stop:
            continue
        clock_rows = excluded.select(order[key_start:key_stop])
        microseconds = rows.microseconds[start:stop] if rows.timestamps else None
        indices, is_timed, is_break = _locate_rows(
            clock_rows, positions[start:stop], file_indices[start:stop], microseconds, rows
        )
        break_rows.append(start + indices[is_break & (indices < stop - start)])
        timed_rows = np.flatnonzero(is_timed)
        if rows.options.order == "file" and not rows.has_dates:
            timed_rows = timed_rows[indices[timed_rows].argsort(kind="stable")]
        else:
            timed_rows = timed_rows[np.lexsort((clock_rows.microseconds[timed_rows], indices[timed_rows]))]
        insertion_indices.append(start + indices[timed_rows])
        neighbour_rows.append(start + (indices[timed_rows] - 1).clip(0))
        times.append(clock_rows.microseconds[timed_rows])
    log = _insert_rows(rows, *map(np.concatenate, (insertion_indices, neighbour_rows, times)))
    return log, np.unique(np.concatenate(break_rows))


def _locate_rows(
    excluded: ExcludedRows,
    positions: Indices,
    file_indices: Indices,
    microseconds: Microseconds | None,
    rows: RowSelection,
) -> tuple[Indices, Mask, Mask]:
    """Locate `excluded` among the kept rows of one clock, which the next three arguments describe.

    Return the index of the next kept row, whether the time is usable, and whether the row ends a window.
    """
    last_index = len(positions) - 1
    order = positions.argsort(kind="stable")
    ranks = np.searchsorted(positions[order], excluded.positions)
    previous_rows, next_rows = order[(ranks - 1).clip(0)], order[ranks.clip(max=last_index)]
    is_same_file = (file_indices[previous_rows] == excluded.file_indices) & (ranks > 0)
    precedes_same_file = (file_indices[next_rows] == excluded.file_indices) & (ranks <= last_index)
    indices = np.where(is_same_file | ~precedes_same_file & (ranks > 0), previous_rows + 1, next_rows)
    is_inside_file = is_same_file & precedes_same_file
    if microseconds is None:
        return indices, excluded.has_time, is_inside_file

    times, is_timed = excluded.microseconds, excluded.has_time.copy()
    is_in_file_order = ((np.diff(positions) > 0) | (np.diff(file_indices) != 0)).all()
    is_sorted = (np.diff(microseconds) >= 0).all()
    if is_sorted and (rows.has_dates or not is_in_file_order):
        if is_in_file_order:  # A time outside the log, in the middle of a sorted file, is corrupt.
            is_timed &= ~is_inside_file | ((times >= microseconds[0]) & (times <= microseconds[-1]))
        time_indices = np.searchsorted(microseconds, times)
        previous_rows, next_rows = (time_indices - 1).clip(0), time_indices.clip(max=last_index)
        # A row at a time that is kept, or in a time that another file covers, takes no time from the kept rows.
        is_repeated = is_timed & (microseconds[next_rows] == times)
        is_covered = (
            is_timed
            & (previous_rows < next_rows)
            & (file_indices[previous_rows] == file_indices[next_rows])
            & (file_indices[next_rows] != excluded.file_indices)
        )
        is_break = np.where(is_timed, ~is_repeated & ~is_covered, is_inside_file)
        if rows.options.duplicates == "keep":
            is_break |= is_repeated & is_inside_file
        is_timed &= ~is_repeated & ~is_covered
        return np.where(is_timed, time_indices, indices), is_timed, is_break

    previous_times, next_times = microseconds[previous_rows], microseconds[next_rows]
    is_repeated = is_timed & ((times == previous_times) | (times == next_times))
    is_between = (times > previous_times) & (times < next_times)
    is_timed &= ~is_repeated & (is_between | ~is_inside_file | (next_times < previous_times))
    return indices, is_timed, is_inside_file & (~is_repeated | (rows.options.duplicates == "keep"))


def _insert_rows(rows: RowSelection, indices: Indices, neighbour_rows: Indices, times: Microseconds) -> FullLog | None:
    """Insert `times` before the ascending `indices`. Each is in the unit and file of one of `neighbour_rows`."""
    if not len(indices):
        return None
    is_distinct = np.append(True, (np.diff(times) != 0) | (np.diff(neighbour_rows) != 0))
    indices, neighbour_rows, times = indices[is_distinct], neighbour_rows[is_distinct], times[is_distinct]
    assert rows.timestamps
    is_kept = np.ones(len(rows) + len(indices), bool)
    is_kept[indices + np.arange(len(indices))] = False

    def merge_values(kept_values: Indices, excluded_values: Indices) -> Indices:
        values = np.empty(len(is_kept), kept_values.dtype)
        values[is_kept], values[~is_kept] = kept_values, excluded_values
        return values

    microseconds = merge_values(rows.microseconds, times)
    unit_starts = find_run_starts(merge_values(rows.unit_indices, rows.unit_indices[neighbour_rows]))
    timeline = Timeline(
        size=len(microseconds),
        time=replace(rows.timestamps, microseconds=microseconds).convert_to_local_times(),
        file_starts=find_run_starts(merge_values(rows.part_ids, rows.part_ids[neighbour_rows])),
        units=dict(zip(rows.unit_names, unit_starts.tolist(), strict=False)),
    )
    return FullLog(timeline=timeline, microseconds=microseconds, kept_rows=np.flatnonzero(is_kept))
