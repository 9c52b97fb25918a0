"""Parse the lines below the header of a text table, and count the lines that are not data rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from pytest_sensorrobust.plugin_api import SensorRobustError

from ..cell_patterns import (
    MISSING_TOKENS,
    PLAIN_NUMBER,
    find_first_true,
    has_ambiguous_thousands,
    has_fractions,
    has_numeric_prefix,
)
from ..column_names import Header
from ..format_change import validate_no_format_change
from ..layout import Layout, Row, compute_modal_width, get_filled_width, select_table_rows
from ..per_file import build_read_separately_error
from ..protocol import (
    BROKEN_LINES,
    EMPTY_LINES,
    SKIPPED_LINES,
    STATUS_LINES,
    TRUNCATED_LINES,
    ReadRequest,
    build_frame,
    build_no_rows_error,
    build_text_columns,
    quote_value,
)
from ..size_limits import validate_shape
from .blocks import Block, parse_chunks, split_line

TYPE_SAMPLE_ROWS = 40
_COMMENT_COLUMN_NAME = re.compile("note|remark|comment|status|event|flag|message|error|marker", re.IGNORECASE)
_MIN_SHORT_ROW_FRACTION = 0.2
_BROKEN_LINE_HINT = "To exclude such lines, set `skip_broken = true`; if the header is wrong, set `columns`."


def read_body(
    file_name: str,
    separator: str,
    layout: Layout,
    request: ReadRequest,
    get_chunks: Callable[[], Iterable[bytes]],
    file_ends: Sequence[int] = (),
) -> pd.DataFrame:
    """Return the rows, indexed by line number. For concatenated files, `file_ends` has each last line number."""
    try:
        return BodyParser(file_name, separator, layout, request, convert_numbers=True).parse(get_chunks(), file_ends)
    except NonNumericColumnError:
        return BodyParser(file_name, separator, layout, request, convert_numbers=False).parse(get_chunks(), file_ends)


class NonNumericColumnError(Exception):
    """A column that starts with plain numbers must be parsed again as text."""


class BodyParser:
    """One pass over the lines below a header. With `convert_numbers`, Arrow converts plain numbers while parsing."""

    def __init__(
        self, file_name: str, separator: str, layout: Layout, request: ReadRequest, *, convert_numbers: bool
    ) -> None:
        self._file_name = file_name
        self._separator = separator
        self._source = request.source
        self._names = layout.names
        self._has_header = layout.has_header
        self._line_count = layout.start
        self._excluded_counts = layout.count_preamble_lines()
        self._dropped_line_numbers: list[int] = []
        self._status_lines: list[tuple[int, str]] = []

        body_rows = select_table_rows(layout.rows[layout.start :])
        modal_width = compute_modal_width(body_rows)[0]
        sample = [*islice((row for row in body_rows if len(row) == modal_width), TYPE_SAMPLE_ROWS)]
        self._is_numeric = [any(has_numeric_prefix(row[index]) for row in sample) for index in range(modal_width)]
        header = Header(self._names)
        requested_indices = header.find_by_patterns(request)
        self._min_width = self._compute_min_width(body_rows, requested_indices)
        self._width = max(modal_width, self._min_width)

        self._decimal = self._source.decimal_mark or ("," if has_fractions(sample, ",") else ".")
        self._null_values = [variant for token in MISSING_TOKENS for variant in (token, token.upper(), token.title())]
        self._null_values += [code for code in self._source.missing if isinstance(code, str)]
        self._column_types = dict.fromkeys(map(str, range(self._width)), pa.string())
        measured_indices = requested_indices - header.find_by_patterns(request.text_columns)
        if convert_numbers and not self._source.skip_lines:
            for index in measured_indices & set(range(modal_width)):
                if self._are_plain_numbers(row[index] for row in sample):
                    self._column_types[str(index)] = pa.float64()
        self._has_unconverted_numbers = any(
            self._column_types.get(str(index)) != pa.float64() for index in measured_indices
        )

    def _compute_min_width(self, body_rows: Sequence[Row], requested_indices: set[int]) -> int:
        """Return the minimum number of cells in a valid row."""
        # A row may omit trailing comment columns that the spec does not use.
        required = requested_indices | {index for index, is_numeric in enumerate(self._is_numeric) if is_numeric}
        required |= {index for index, name in enumerate(self._names) if name and not _COMMENT_COLUMN_NAME.search(name)}
        min_width = min(max(required, default=0) + 1, len(self._names))
        width_counts = Counter(map(len, body_rows))
        if not width_counts[len(self._names)]:
            return min_width
        # It may also omit other unused columns, if the logger does so regularly.
        min_count = max(_MIN_SHORT_ROW_FRACTION * len(body_rows), 3)
        last_required_index = max([1, *requested_indices])
        frequent_widths = [width for width, count in width_counts.items() if count >= min_count]
        return min([min_width, *(width for width in frequent_widths if width > last_required_index)])

    def _are_plain_numbers(self, cells: Iterable[str]) -> bool:
        pattern = re.compile(PLAIN_NUMBER.replace(r"\.", f"[{self._decimal}]"))
        return all(
            pattern.fullmatch(cell) or cell in self._null_values or cell.lower() in MISSING_TOKENS for cell in cells
        )

    def parse(self, chunks: Iterable[bytes], file_ends: Sequence[int]) -> pd.DataFrame:
        if file_ends and self._has_unconverted_numbers and not self._is_text_mode_equivalent():
            raise build_read_separately_error()
        blocks = [*self._parse_blocks(chunks)]
        if not blocks:
            raise build_no_rows_error(self._file_name)
        tables, block_line_numbers, block_irregular_lines = zip(*blocks, strict=True)
        table = pa.concat_tables(tables)
        line_numbers = block_line_numbers[0].append([*block_line_numbers[1:]])
        recovered_rows = self._recover_rows([*chain(*block_irregular_lines)], line_numbers, file_ends)
        self._validate_unnamed_columns(table, line_numbers)
        self._validate_converted_numbers(table, line_numbers, file_ends)
        width = len(self._names)
        if recovered_rows:
            if file_ends:
                raise build_read_separately_error()
            self._ensure_text_mode()
            recovered_table = pa.table(build_text_columns([*recovered_rows.values()], width), [*map(str, range(width))])
            line_numbers, order = line_numbers.append(pd.Index([*recovered_rows])).sort_values(return_indexer=True)
            table = pa.concat_tables([table, recovered_table], promote_options="default").take(order)
        validate_no_format_change(
            self._file_name, self._status_lines, line_numbers, self._source.skip_lines, file_ends[:-1]
        )
        columns = [*table.columns, *[pa.nulls(len(table), pa.string())] * (width - table.num_columns)][:width]
        dropped_file_indices = np.searchsorted(file_ends[:-1], self._dropped_line_numbers)
        return build_frame(
            self._names,
            columns,
            line_numbers,
            self._excluded_counts,
            min_width=self._min_width,
            decimal=self._decimal,
            has_header=self._has_header,
            dropped_counts=np.bincount(dropped_file_indices, minlength=len(file_ends) or 1).tolist(),
        )

    def _recover_rows(
        self, irregular_lines: list[tuple[int, str]], line_numbers: pd.Index, file_ends: Sequence[int]
    ) -> dict[int, Row]:
        """Return the `irregular_lines` that are valid rows, by line number."""
        non_empty_lines = (line_number for line_number, text in irregular_lines if text.strip())
        last_lines = {max([*line_numbers[-1:], *non_empty_lines], default=0), *file_ends}
        rows = {}
        for line_number, text in irregular_lines:
            row = self._parse_irregular_line(line_number, text, is_last=line_number in last_lines)
            if row:
                rows[line_number] = row
        return rows

    def _validate_unnamed_columns(self, table: Any, line_numbers: pd.Index) -> None:
        """Reject a non-empty cell beyond the last named column."""
        for column in table.columns[len(self._names) :]:
            row = find_first_true(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
            if row >= 0:
                self._ensure_text_mode()
                text = self._separator.join(str(cells[row]) for cells in table.columns)
                hint = "Name every column with `columns = [...]`."
                raise self._build_width_error(line_numbers[row], text, self._width, hint)

    def _validate_converted_numbers(self, table: Any, line_numbers: pd.Index, file_ends: Sequence[int]) -> None:
        """Fall back to text if the decimal mark in a converted column may be a thousands separator."""
        file_starts = np.unique(
            line_numbers.searchsorted([0, *file_ends[:-1]], "right").clip(max=len(line_numbers) - 1)
        )
        columns = (column for column in table.columns if column.type == pa.float64())
        if not self._source.decimal_mark and any(has_ambiguous_thousands(column, file_starts) for column in columns):
            raise NonNumericColumnError

    def _is_text_mode_equivalent(self) -> bool:
        """Return whether parsing a file as text gives the same result as converting numbers, as a separate read may."""
        has_missing_tokens = any(isinstance(code, str) for code in self._source.missing)
        return bool(self._source.skip_lines or (self._source.time and not has_missing_tokens))

    def _ensure_text_mode(self) -> None:
        if pa.float64() in self._column_types.values():
            raise NonNumericColumnError

    def _parse_blocks(self, chunks: Iterable[bytes]) -> Iterator[tuple[Any, pd.Index, list[tuple[int, str]]]]:
        """Yield the regular rows of each chunk, their line numbers, and the irregular lines as (line number, text)."""
        convert_options = arrow_csv.ConvertOptions(
            column_types=self._column_types,
            decimal_point=self._decimal,
            null_values=self._null_values,
            check_utf8=False,
        )
        terminated_chunks = (chunk if chunk.endswith(b"\n") else chunk + b"\n" for chunk in chunks)
        try:
            for block in parse_chunks(terminated_chunks, self._separator, convert_options):
                yield block.table, *self._assign_line_numbers(block)
                validate_shape(self._file_name, self._line_count, self._width)
        except pa.ArrowInvalid as error:
            self._ensure_text_mode()
            raise SensorRobustError(
                f"{self._file_name} cannot be parsed as delimited text: {error}. Set `format` or `encoding`."
            ) from None

    def _assign_line_numbers(self, block: Block) -> tuple[pd.Index, list[tuple[int, str]]]:
        table = block.table
        first_line_number = self._line_count + 1
        row_count = len(table) + len(block.irregular_rows)
        self._line_count += row_count
        if not block.irregular_rows and not block.has_multiline_rows:
            return pd.RangeIndex(first_line_number, first_line_number + row_count), []
        is_regular = np.ones(row_count, bool)
        is_regular[list(block.irregular_rows)] = False
        lines_per_row = np.ones(row_count, np.int64)
        if block.has_multiline_rows:
            for column in table.columns:
                if column.type == pa.string():
                    lines_per_row[is_regular] += pc.count_substring(column, "\n").to_numpy()
        line_numbers = first_line_number + lines_per_row.cumsum() - lines_per_row
        self._line_count += int(lines_per_row.sum()) - row_count
        multiline_indices = np.flatnonzero(lines_per_row[is_regular] > 1)
        multiline_rows = table.take(multiline_indices).to_pylist()
        for line_number, row in zip(line_numbers[is_regular][multiline_indices], multiline_rows, strict=True):
            self._validate_quotes(int(line_number), " ".join(cell for cell in row.values() if isinstance(cell, str)))
        irregular_lines = [(int(line_numbers[index]), text) for index, text in block.irregular_rows.items()]
        return pd.Index(line_numbers[is_regular]), irregular_lines

    def _validate_quotes(self, line_number: int, text: str) -> None:
        """Reject a multiline row if one of its continuation lines has as many separators as a data row."""
        if any(line.count(self._separator) >= max(self._min_width - 1, 1) for line in text.split("\n")[1:]):
            raise SensorRobustError(
                f"{self._file_name}, line {line_number}: a quotation mark is not closed, so the following rows are "
                f"parsed as one cell: {quote_value(text)}. Close or remove it."
            )

    def _parse_irregular_line(self, line_number: int, text: str, *, is_last: bool) -> Row | None:
        """Return the cells of `text` if it is a valid row. Otherwise count it as excluded, or raise an error."""
        self._validate_quotes(line_number, text)
        row = split_line(text, self._separator)
        if not any(row):
            reason = EMPTY_LINES
        elif self._source.skip_lines and any(re.search(self._source.skip_lines, part) for part in (text, *row)):
            reason = SKIPPED_LINES
        elif not self._is_data_like(row):
            reason = STATUS_LINES
            self._status_lines.append((line_number, text))
        elif len(row) >= self._min_width and get_filled_width(row) <= len(self._names):
            return row
        elif is_last and len(row) < self._min_width:
            reason = TRUNCATED_LINES
        elif self._source.skip_broken:
            reason = BROKEN_LINES
        else:
            raise self._build_width_error(line_number, text, len(row), _BROKEN_LINE_HINT)
        self._excluded_counts[reason] += 1
        if reason in (SKIPPED_LINES, BROKEN_LINES) and self._is_data_like(row):
            self._dropped_line_numbers.append(line_number)
        return None

    def _is_data_like(self, row: Row) -> bool:
        if row[0].startswith("#") or (len(row) == 1 and re.search(r"[^\W\d]{2}", row[0])):
            return False
        cells = [cell for cell, is_numeric in zip(row, self._is_numeric, strict=False) if is_numeric and cell]
        return 2 * sum(map(has_numeric_prefix, cells)) > len(cells) or not self._is_numeric

    def _build_width_error(self, line_number: int, text: str, cell_count: int, hint: str) -> SensorRobustError:
        return SensorRobustError(
            f"{self._file_name}, line {line_number}: {quote_value(text)} has {cell_count} cells for {len(self._names)} "
            f"column names, so its values may be in the wrong columns. {hint} "
            f"If {self._separator!r} is not the delimiter, set `separator`."
        )
