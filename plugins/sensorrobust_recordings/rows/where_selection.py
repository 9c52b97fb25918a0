"""Remove the rows that `where` excludes from the tables of a data source."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import ColumnMatch, RowFilter, SensorRobustError, format_present_values

from ..readers.cell_patterns import Mask, is_blank
from ..readers.table import Table
from ..timestamps.columns import read_timestamps
from ..timestamps.types import Timestamps, concatenate_timestamps, validate_same_clock
from .excluded_rows import ExcludedRows, WhereResult
from .rows import RowSelection
from .where_groups import RowGroups, mark_filled_cells
from .where_matching import INCOMPARABLE, MATCH, TableMatcher

# Reports store these values as keys of `left_out`.
_EXCLUDED_ROWS = "rows excluded by where"
_INCOMPLETE_EXPOSURES = "other rows of exposures that where excludes in part"
_MAX_LISTED_UNITS = 8


def apply_where(
    all_rows: RowSelection, matchers: Sequence[TableMatcher], row_filter: RowFilter, source_key: str
) -> tuple[list[Timestamps], WhereResult]:
    """Drop the excluded rows from `all_rows.tables`, which may become empty. `source_key` names them in errors.

    Return the timestamps of the remaining rows of each table that has any, and what was excluded.
    """
    tables = all_rows.tables
    table_timestamps, has_time = _read_all_timestamps(all_rows)
    timestamps = concatenate_timestamps(table_timestamps)
    if timestamps:
        microseconds = np.zeros(len(all_rows), np.int64)
        microseconds[has_time] = timestamps.microseconds
        all_rows = replace(all_rows, timestamps=replace(timestamps, microseconds=microseconds))
    matches = [
        _collect_match(index, row_filter, matchers, timestamps, has_time) for index in range(len(row_filter.conditions))
    ]

    def build_cell_error(name: str, row: int, message: str) -> SensorRobustError:
        table, table_row = all_rows.locate_row(row)
        return matchers[tables.index(table)].build_cell_error(name, table_row, message)

    is_match = row_filter.combine_matches(matches, build_cell_error)
    describe_column = partial(_describe_column, matchers, timestamps)
    if not is_match.any():
        raise SensorRobustError(
            f"`{row_filter.key}` = {row_filter.format_settings()} leaves no row of {source_key}. "
            f"{' '.join(map(describe_column, row_filter.column_names))} Correct the values, or remove a condition."
        )

    time_conditions = tuple(filter(matchers[0].is_time_condition, row_filter.conditions))
    groups = RowGroups(all_rows, has_time)
    failures = {condition: ~match.is_match for condition, match in zip(row_filter.conditions, matches, strict=True)}
    is_other_source = groups.mark_other_sources(failures, is_match, time_conditions)
    is_own_exclusion = ~is_match & ~is_other_source
    is_kept = is_match & ~groups.mark_incomplete_rows(is_match, is_own_exclusion)
    counts = Counter({_EXCLUDED_ROWS: int((~is_kept).sum())})
    if all_rows.options.exposure:
        is_incomplete = is_kept & groups.mark_exposures(~is_kept & ~is_other_source)
        counts[_INCOMPLETE_EXPOSURES] = int(is_incomplete.sum())
        is_kept &= ~is_incomplete
    if not is_kept.any():
        raise SensorRobustError(
            f"`{row_filter.key}` = {row_filter.format_settings()} excludes a part of every "
            f"{'exposure' if all_rows.options.exposure else 'row'} of {source_key}, and none is used in part. To use a "
            'part, select it with `data = "module:function"`.'
        )
    removed_units, unnamed_units, lost_units = groups.find_removed_units(failures, is_kept)
    counts += _count_removed_units(unnamed_units)

    excluded_rows = np.flatnonzero(~is_kept & ~is_other_source)
    target_masks = [
        all_rows.gather_values(partial(mark_filled_cells, name=name))[excluded_rows] for name in all_rows.options.target
    ]
    result = WhereResult(
        rows=ExcludedRows(
            positions=excluded_rows,
            microseconds=all_rows.microseconds[excluded_rows] if timestamps else np.zeros_like(excluded_rows),
            has_time=has_time[excluded_rows],
            unit_codes=groups.unit_codes[excluded_rows],
            file_indices=all_rows.part_ids[excluded_rows],
        ),
        has_targets=target_masks,
        unit_codes=groups.unit_codes,
        file_indices=all_rows.part_ids,
        time_conditions=time_conditions,
        counts=+counts,
        removed_units=removed_units,
        lost_units=lost_units,
        unmatched_values={
            condition: (match.matched_values, describe_column(condition.name))
            for condition, match in zip(row_filter.conditions, matches, strict=True)
            if len(match.matched_values) < len(condition.values)
        },
    )
    return _drop_excluded_rows(tables, table_timestamps, is_kept, has_time), result


def validate_where(results: Sequence[WhereResult]) -> None:
    """Raise if a value of `where` matches no row in any of `results`, which are those of `path` and `trained_on`."""
    for condition in results[0].unmatched_values:
        if all(condition in result.unmatched_values for result in results):
            matched_values = [value for result in results for value in result.unmatched_values[condition][0]]
            descriptions = dict.fromkeys(result.unmatched_values[condition][1] for result in results)
            condition.validate_values_matched(matched_values, partial(" In `trained_on`, ".join, descriptions))


def _count_removed_units(unit_names: Sequence[str]) -> Counter[str]:
    """Count `unit_names` under a reason that lists them."""
    if not unit_names:
        return Counter()
    names = ", ".join(unit_names[:_MAX_LISTED_UNITS])
    if len(unit_names) > _MAX_LISTED_UNITS:
        names += f" and {len(unit_names) - _MAX_LISTED_UNITS:,} more"
    return Counter({f"units with no row left by where ({names})": len(unit_names)})


def _collect_match(
    index: int, row_filter: RowFilter, matchers: Sequence[TableMatcher], timestamps: Timestamps | None, has_time: Mask
) -> ColumnMatch:
    """Return the match of the condition at `index` over all tables."""
    condition = row_filter.conditions[index]
    if matchers[0].is_time_condition(condition):
        is_match = ~has_time  # Another condition excludes those rows.
        if timestamps is None:
            return ColumnMatch(is_match, ~is_match)
        match = condition.match_times(timestamps.convert_to_local_times(), timestamps.build_time_converter())
        is_match[has_time] = match.is_match
        return ColumnMatch(is_match, np.zeros(len(has_time), bool), match.matched_values)
    states = np.concatenate([_get_states(matcher.table)[:, index] for matcher in matchers])
    matched_values = frozenset().union(*(matcher.matched_values[condition.name] for matcher in matchers))
    return ColumnMatch(states == MATCH, states == INCOMPARABLE, matched_values)


def _get_states(table: Table) -> NDArray[np.int8]:
    assert table.where_states is not None
    return table.where_states


def _describe_column(matchers: Sequence[TableMatcher], timestamps: Timestamps | None, name: str) -> str:
    if name not in matchers[0].present_values:
        return f"The times run from {timestamps.format_range()}." if timestamps else ""
    chunks: list[NDArray[Any]] = [matcher.present_values[name] for matcher in matchers]
    if len({chunk.dtype for chunk in chunks}) > 1:
        chunks = [chunk[chunk == chunk].astype(str) for chunk in chunks]
    return format_present_values(name, np.concatenate(chunks))


def _read_all_timestamps(all_rows: RowSelection) -> tuple[list[Timestamps], Mask]:
    """Return the readable timestamps of each table that has any, and a mask of their rows."""
    table_timestamps: list[Timestamps] = []
    table_names = []
    masks = []
    for table in all_rows.tables:
        timestamps, has_time = _read_table_timestamps(table, all_rows.options.time)
        masks.append(has_time)
        if timestamps:
            table_timestamps.append(timestamps)
            table_names.append(table.name)
            validate_same_clock(table_timestamps[0], timestamps, table_names[0], table.name)
    return table_timestamps, np.concatenate(masks)


def _read_table_timestamps(table: Table, time_columns: Sequence[str]) -> tuple[Timestamps | None, Mask]:
    """Only the times of matching rows must be valid. The others show the date order, and which time is excluded."""
    if not time_columns:
        return None, np.zeros(len(table), bool)

    def read_subset(mask: Mask) -> tuple[Timestamps | None, Mask]:
        if not mask.any():
            return None, mask
        subset = table if mask.all() else table.select_rows(mask, time_columns)
        return read_timestamps([subset.get_column(name) for name in time_columns]), mask

    is_match = (_get_states(table) == MATCH).all(axis=1)
    has_cells = np.logical_and.reduce([~is_blank(table.get_column(name).cells) for name in time_columns])
    with suppress(SensorRobustError):
        return read_subset(is_match | has_cells)
    with suppress(SensorRobustError):
        return read_subset(is_match | (has_cells & _mark_plausible_times(table, time_columns, is_match)))
    return read_subset(is_match)


def _mark_plausible_times(table: Table, time_columns: Sequence[str], is_match: Mask) -> Mask:
    """Return a mask of the rows whose time is spelled like that of a matching row, and is not all zeros."""
    is_plausible = np.ones(len(table), bool)
    has_nonzero_digit = np.zeros(len(table), bool)
    for name in time_columns:
        text = table.get_column(name).cells.cast(pa.string()).fill_null("")
        patterns = pc.replace_substring_regex(text, "[0-9]+", "0")
        is_plausible &= pc.is_in(patterns, patterns.filter(is_match).unique()).to_numpy()
        has_nonzero_digit |= pc.match_substring_regex(text, "[1-9]").to_numpy()
    return is_plausible & has_nonzero_digit


def _drop_excluded_rows(
    tables: Sequence[Table], table_timestamps: Sequence[Timestamps], is_kept: Mask, has_time: Mask
) -> list[Timestamps]:
    kept_timestamps = []
    remaining_timestamps = iter(table_timestamps)
    stop = 0
    for table in tables:
        start, stop = stop, stop + len(table)
        table_is_kept, table_has_time = is_kept[start:stop], has_time[start:stop]
        if table_has_time.any():
            timestamps = next(remaining_timestamps)
            microseconds = timestamps.microseconds[table_is_kept[table_has_time]]
            if len(microseconds):
                kept_timestamps.append(replace(timestamps, microseconds=microseconds))
        table.where_states = table.is_excluded = None
        table.positions = np.arange(start, stop)
        table.keep_rows(table_is_kept)
        table.remove_empty_files()
    return kept_timestamps
