"""Drop and count the rows that contain no measurement: empty lines, status lines, repeated headers and totals."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pytest_sensorrobust.plugin_api import Indices, SensorRobustError

from ..readers.cell_patterns import (
    KEY_AND_VALUE,
    MISSING_TOKENS,
    NUMERIC_START,
    TIME_START,
    Mask,
    has_only_leading_digits,
    is_blank,
    is_mostly_numeric,
    match_prefix,
)
from ..readers.column_names import normalise_name
from ..readers.format_change import validate_no_format_change
from ..readers.per_file import build_read_separately_error, count_per_file
from ..readers.protocol import BROKEN_LINES, EMPTY_LINES, SKIPPED_LINES, STATUS_LINES, build_no_rows_error, quote_value
from ..readers.table import Table
from ..timestamps.types import Microseconds, Timestamps, compute_median_step

_SUMMARY_LABEL_PATTERN = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|min|max|minimum|maximum|std|stdev):?"
)
_WORD_PREFIX = r"\pL\pL"
_MAX_SUMMARY_ROWS = 8
_MAX_STATUS_LINE_CELLS = 3


def drop_non_data_lines(table: Table, numeric_columns: Sequence[str], time_columns: Sequence[str]) -> None:
    """Keep the rows that have a time or a reading. A reading without a time is an error unless `skip_broken` is set."""
    if table.source.skip_lines:
        _drop_skipped_lines(table, re.compile(table.source.skip_lines), numeric_columns, time_columns)
    is_file = table.row_label == "line"
    if is_file:
        table.drop_rows(_find_comment_lines(table), STATUS_LINES)
    has_no_data = _find_rows_without_data(table, numeric_columns, time_columns)
    if has_no_data.any() and (is_file or time_columns):
        _drop_empty_and_status_lines(table, has_no_data, has_time=bool(time_columns))
    if is_file:
        table.drop_rows(_find_summary_rows(table), STATUS_LINES)
    for name in time_columns:
        cells = table.get_column(name).cells
        if cells.type == pa.string() and has_only_leading_digits(cells):
            continue
        if is_file and name == time_columns[0]:
            table.drop_rows(_find_status_lines_with_numbers(table, name), STATUS_LINES)
        has_no_time = is_blank(table.get_column(name).cells)
        if table.is_excluded is not None:
            has_no_time &= ~table.is_excluded
        if not table.source.skip_broken:
            message = "is not a time. To drop such rows, set `skip_broken = true`."
            table.get_column(name).validate_cells(~has_no_time, message)
        table.count_dropped_readings(has_no_time)
        table.drop_rows(has_no_time, BROKEN_LINES)
    if not table.count_rows_per_file().all():
        raise build_no_rows_error(table.name)


def drop_outlier_timestamps(table: Table, timestamps: Timestamps, time_column: str) -> Timestamps:
    """Drop single rows whose timestamp is far later than both neighbours, as when a line break is lost.

    Such a row is an error unless `skip_broken` is set. Return the timestamps of the remaining rows.
    """
    microseconds, file_starts = timestamps.microseconds, table.get_file_starts()
    outliers_by_file = map(_find_outlier_timestamps, np.split(microseconds, file_starts[1:]))
    outlier_rows = np.concatenate([start + rows for start, rows in zip(file_starts, outliers_by_file, strict=True)])
    if not len(outlier_rows):
        return timestamps
    if not table.source.skip_broken:
        raise table.get_column(time_column).build_cell_error(
            int(outlier_rows[0]),
            "lies far ahead of the adjacent timestamps, as when a line break is missing. To drop such rows, set "
            '`skip_broken = true`; if the timestamp is correct, set `order = "time"`.',
        )
    is_outlier = np.isin(np.arange(len(microseconds)), outlier_rows)
    table.count_dropped_readings(is_outlier)
    table.drop_rows(is_outlier, BROKEN_LINES)
    return replace(timestamps, microseconds=np.delete(microseconds, outlier_rows))


def _find_outlier_timestamps(microseconds: Microseconds) -> Indices:
    candidates = np.flatnonzero(microseconds[2:] < microseconds[1:-1]) + 1
    if not len(candidates):
        return candidates
    median_step = compute_median_step(np.diff(microseconds))
    neighbour_steps = microseconds[candidates + 1] - microseconds[candidates - 1]
    has_close_neighbours = (neighbour_steps > 0) & (neighbour_steps <= 10 * median_step)
    is_far_ahead = microseconds[candidates] - microseconds[candidates + 1] > 100 * median_step
    outliers = candidates[has_close_neighbours & is_far_ahead]
    if len(outliers) > max(1, len(microseconds) / 20):  # So many indicate unsorted rows, not corrupt lines.
        return outliers[:0]
    return outliers


def validate_dropped_fraction(table: Table) -> None:
    """Raise if less than 75 % of the readings of a file remain, the fraction that `coverage` requires of rows."""
    kept_counts = table.count_rows_per_file()
    if (table.dropped_counts > np.maximum(kept_counts / 3, 1)).any():
        raise SensorRobustError(
            f"`skip_broken` or `skip_lines` leaves out {table.dropped_counts[0]:,} lines of readings in {table.name} "
            "and keeps "
            f"{kept_counts[0]:,}, which is less than the required 75 %. Fix the lines, or narrow `skip_lines`. To "
            'score a subset intentionally, select it with `where` or with `data = "module:function"`.'
        )


def _drop_skipped_lines(
    table: Table, pattern: re.Pattern[str], numeric_columns: Sequence[str], time_columns: Sequence[str]
) -> None:
    """Drop the rows that match `skip_lines`, and count those that contain readings."""
    is_match = _find_matching_rows(table, pattern)
    if table.is_excluded is not None and is_match.any():  # `where` takes precedence, except on status lines.
        is_match &= ~table.is_excluded | _find_rows_without_data(table, numeric_columns, time_columns)
    if not is_match.any():
        return
    is_dropped_reading = is_match.copy()
    is_dropped_reading[is_match] = np.any(
        [match_prefix(table.get_column(name).cells.filter(is_match), NUMERIC_START) for name in numeric_columns], axis=0
    )
    if time_columns:  # A row of another device or quantity does not count, because its timestamp remains in the file.
        file_indices = table.repeat_per_row(np.arange(len(table.line_offsets)))
        time_cells = [table.get_column(name).cells.to_pandas() for name in time_columns]
        row_keys = pd.MultiIndex.from_arrays([file_indices, *time_cells])
        is_dropped_reading &= ~row_keys.isin(row_keys[~is_match])
    table.count_dropped_readings(is_dropped_reading)
    table.drop_rows(is_match, SKIPPED_LINES)


def _find_matching_rows(table: Table, pattern: re.Pattern[str]) -> Mask:
    """Return a mask of the rows in which `pattern` matches any text cell."""
    is_match = np.zeros(len(table), bool)
    for cells in table.cells[: table.source_column_count]:
        if cells.type == pa.string():
            matching_cells = [cell for cell in cells.unique().to_pylist() if cell and pattern.search(cell.strip())]
            is_match |= pc.is_in(cells, pa.array(matching_cells, pa.string())).to_numpy()
    return is_match


def _find_rows_without_data(table: Table, numeric_columns: Sequence[str], time_columns: Sequence[str]) -> Mask:
    """Return a mask of the rows in which no cell starts like a reading or a time."""
    column_prefixes = [(name, NUMERIC_START) for name in numeric_columns]
    column_prefixes += [(name, TIME_START) for name in time_columns]
    has_no_data = np.ones(len(table), bool)
    for name, prefix in column_prefixes:
        if has_no_data.all():
            has_no_data = ~match_prefix(table.get_column(name).cells, prefix)
        elif has_no_data.any():
            has_no_data[has_no_data] = ~match_prefix(table.get_column(name).cells.filter(has_no_data), prefix)
    return has_no_data


def _find_status_lines_with_numbers(table: Table, time_column: str) -> Mask:
    """Return a mask of lines such as "Warm-up 1 of 60", with words in the time column and in a numeric column."""
    time_cells = table.get_column(time_column).cells
    has_word_as_time = ~match_prefix(time_cells, TIME_START) & match_prefix(time_cells, _WORD_PREFIX)
    if not has_word_as_time.any():
        return has_word_as_time
    if table.is_concatenated:
        raise build_read_separately_error()
    text_columns = [cells for cells in table.cells if cells is not time_cells and cells.type == pa.string()]
    numeric_columns = [cells for cells in text_columns if is_mostly_numeric(cells.filter(~has_word_as_time))]
    word_masks = [match_prefix(cells, _WORD_PREFIX) & ~is_blank(cells) for cells in numeric_columns]
    return has_word_as_time & np.any(word_masks, axis=0)


def _find_comment_lines(table: Table) -> Mask:
    """Return a mask of the lines that start with "#", except spreadsheet errors such as #N/A.

    If at least half of the lines of a file start with "#", they are data.
    """
    cells = table.cells[0]
    if cells.type != pa.string() or has_only_leading_digits(cells):
        return np.zeros(len(cells), bool)
    has_comment_prefix = match_prefix(cells, "#([^A-Z]|.[a-z]|$)")
    is_minority_by_file = 2 * count_per_file(has_comment_prefix, table.get_file_starts()) < table.count_rows_per_file()
    is_comment: Mask = has_comment_prefix & table.repeat_per_row(is_minority_by_file)
    return is_comment


def _drop_empty_and_status_lines(table: Table, has_no_data: Mask, *, has_time: bool) -> None:
    """Classify the rows in `has_no_data` as empty lines, status lines or missing readings, and drop the first two."""
    columns = [cells.filter(has_no_data) for cells in table.cells[: table.source_column_count]]
    if has_time:
        empty_cell_masks = [is_blank(cells) for cells in columns]
    else:  # Without timestamps, a row of "NaN" is kept, to preserve the spacing of its neighbours.
        empty_cell_masks = [~match_prefix(cells, r"\S") for cells in columns]
    is_empty_candidate = np.all(empty_cell_masks, axis=0)
    is_empty, is_status = np.zeros((2, len(table)), bool)
    is_empty[has_no_data] = is_empty_candidate
    if table.row_label == "line":
        header_names = [normalise_name(name) for name in table.header.names[: len(columns)]]
        missing_markers = {normalise_name(str(marker)) for marker in table.source.missing} | MISSING_TOKENS
        status_lines = []
        text_columns = (
            cells.filter(~is_empty_candidate).cast(pa.string()).fill_null("").to_pylist() for cells in columns
        )
        row_indices = np.flatnonzero(has_no_data & ~is_empty).tolist()
        for row_index, *row_cells in zip(row_indices, *text_columns, strict=True):
            words = [normalise_name(cell) for cell in row_cells]
            may_be_new_header = row_index > 0 and words != header_names and not is_status[row_index - 1]
            if table.is_excluded is not None and table.is_excluded[row_index] and set(words).isdisjoint(header_names):
                may_be_new_header = False  # Its cells may be error codes.
            if may_be_new_header and _is_header(words, header_names, missing_markers, is_empty[row_index - 1]):
                raise SensorRobustError(
                    f"{table.format_location(row_index)}: {quote_value(' '.join(row_cells))} looks like a new "
                    "header, with different "
                    "columns or a different column order. Split the file at this line or, if it is a status line, "
                    "set `skip_lines`."
                )
            is_message = len(words) > 1 and not any(words[1:]) and words[0] not in missing_markers
            is_status[row_index] = has_time or words == header_names or is_message
            if is_status[row_index]:
                status_lines.append((int(table.line_numbers[row_index]), ",".join(row_cells)))
        validate_no_format_change(
            table.name, status_lines, table.line_numbers[~has_no_data], table.source.skip_lines, table.file_ends
        )
    table.drop_rows(is_empty, EMPTY_LINES)
    table.drop_rows(is_status[~is_empty], STATUS_LINES)


def _is_header(words: list[str], header_names: list[str], missing_markers: Set[str], after_empty_line: bool) -> bool:
    """Return whether the cells `words` of a non-data line look like column names rather than a status message."""
    names = [word for word, header_name in zip(words, header_names, strict=True) if header_name]
    if len(names) < 2 or any(map(KEY_AND_VALUE.search, names)) or len(set(names) - missing_markers) < len(names):
        return False
    return after_empty_line or len(names) > _MAX_STATUS_LINE_CELLS or not set(names).isdisjoint(header_names)


def _find_summary_rows(table: Table) -> Mask:
    """Return a mask of the trailing rows of each file that contain a summary label."""
    is_summary = np.zeros(len(table), bool)
    text_columns = [cells for cells in table.cells if cells.type == pa.string()]
    for start, row_count in zip(table.get_file_starts().tolist(), table.count_rows_per_file().tolist(), strict=True):
        for row_index in range(start + row_count - 1, start + max(row_count - 1 - _MAX_SUMMARY_ROWS, 0), -1):
            if not any(_is_summary_label(cells, start, row_index) for cells in text_columns):
                break
            is_summary[row_index] = True
    return is_summary


def _is_summary_label(cells: Any, file_start: int, row_index: int) -> bool:
    """Return whether a cell is the file's first "Total", or its first "Mean" or similar in a numeric or time column."""
    word = normalise_name(cells[row_index].as_py() or "")
    if not _SUMMARY_LABEL_PATTERN.fullmatch(word):
        return False
    if pc.index(cells[file_start:row_index], cells[row_index]).as_py() >= 0:
        return False
    return "total" in word or bool(match_prefix(cells[file_start : file_start + 1], TIME_START)[0])
