"""The cells of a file or a DataFrame, with their source locations."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pytest_sensorrobust.plugin_api import Indices, SensorRobustError, build_unknown_name_error

from .._options import SourceOptions
from .cell_patterns import Mask, build_fraction_pattern, contains_substring
from .column_names import Header
from .per_file import count_per_file, get_common_value
from .protocol import BROKEN_LINES, quote_value
from .size_limits import validate_shape

_PRESERVED_TYPES = ("int", "uint", "halffloat", "float", "double", "bool", "timestamp", "duration")
_FORMAT_SAMPLE_ROWS = 100


@dataclass(frozen=True)
class NumberFormat:
    """The number format that the options and the first rows of a table imply for its columns."""

    decimal: str
    is_thousands_mark_in_fractions: bool
    is_1904: bool
    """Whether serial dates count from 1904."""


@dataclass(frozen=True)
class Column:
    """The cells of one column: Arrow text, numbers or times."""

    name: str
    cells: Any
    format_location: Callable[[int], str]
    source: SourceOptions
    number_format: NumberFormat
    file_starts: Indices
    display_cells: Any = None
    """The cells that error messages quote, if `cells` are substrings of them."""

    @property
    def is_concatenated(self) -> bool:
        """Whether the column spans several files. After an error, those files are read again separately."""
        return len(self.file_starts) > 1

    def build_cell_error(self, row: int, message: str) -> SensorRobustError:
        """Build the error for the cell in `row`. `message` follows its location and value."""
        cell = (self.display_cells or self.cells)[row : row + 1].cast(pa.string())[0].as_py()
        return SensorRobustError(
            f"{self.format_location(row)}, column {self.name!r}: {quote_value(cell or '')} {message}"
        )

    def validate_cells(self, is_valid: Any, message: str, codes: Indices | slice = slice(None)) -> None:
        """Raise an error for the first invalid cell. If given, `codes` maps each row to an index into `is_valid`."""
        if not np.all(is_valid):
            raise self.build_cell_error(int(np.asarray(is_valid)[codes].argmin()), message)


class Table:
    """The normalised form of a DataFrame from any reader. The DataFrame itself is never modified."""

    def __init__(self, frame: pd.DataFrame, name: str, source: SourceOptions) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise SensorRobustError(f"`data` or a reader must return a pandas DataFrame, got {type(frame).__name__}.")
        validate_shape(name, *frame.shape)
        if source.columns and len(source.columns) != frame.shape[1]:
            raise SensorRobustError(
                f"`columns` must name all {frame.shape[1]} columns of {name}, got {len(source.columns)} names."
            )
        self.name = name
        self.source = source
        self.line_offsets: dict[str, int] = frame.attrs.get("files") or {name: 0}
        """For each file, the offset added to its line numbers so that they increase throughout the table."""
        self.file_ends = np.array([*self.line_offsets.values()])[1:] + frame.attrs.get("preamble_line_count", 0)
        """The last line number of each file but the last."""
        self.excluded_counts: Counter[str] = Counter(frame.attrs.get("left_out", {}))
        self.has_header: bool = frame.attrs.get("has_header", True)
        if frame.index.name == "line":
            self.row_label = "line"
            self.line_numbers = frame.index
        else:
            self.row_label = "row"
            self.line_numbers = pd.RangeIndex(1, len(frame) + 1)
        self.header = Header(source.columns or [str(label).strip() for label in frame.columns])
        self.cells = [_convert_to_arrow(series) for _, series in frame.items()]
        self._line_numbers_by_column: dict[int, Any] = {}
        self.attrs = frame.attrs
        self.dropped_counts: Indices = np.array(frame.attrs.get("dropped_counts", [self.excluded_counts[BROKEN_LINES]]))
        """For each file, the number of lines with readings that `skip_broken` or `skip_lines` has dropped."""
        self.unparsed_counts = self.dropped_counts.copy()
        """Those of `dropped_counts` that the reader did not split into cells."""
        self.quantities: Sequence[str] = ()
        """The columns that were pivoted from long format."""
        self.where_states: Any = None
        """(rows, conditions): the result of each condition of `where`, until it is applied."""
        self.is_excluded: Mask | None = None
        """The rows that `where` will exclude for a cell that is not blank."""
        self.positions: Indices | None = None
        """After `where`: the index that each row had among the rows of all tables."""
        self.time_index_name: str | None = None
        if self.row_label == "row":
            self._add_index_columns(frame.index)
        self.source_column_count = len(self.cells)
        self._number_format = self._detect_number_format()

    def _add_index_columns(self, index: pd.Index) -> None:
        """Add each level of `index` that has a name or contains times as a column."""
        for level, label in enumerate(index.names):
            values = index.get_level_values(level)
            if isinstance(values, pd.PeriodIndex):
                values = values.to_timestamp()
            if isinstance(values, pd.DatetimeIndex | pd.TimedeltaIndex):
                default_label = "index" if "time" in self.header.names else "time"
                label = self.time_index_name = str(label or default_label)
            if label is not None and str(label) not in self.header.names:
                self.add_column(str(label), values)

    def _detect_number_format(self) -> NumberFormat:
        decimal = self.source.decimal_mark
        if not decimal and (self.attrs.get("decimal") == "," or self._has_leading_fractions(",")):
            decimal = ","
        thousands = self.source.thousands
        return NumberFormat(
            decimal=decimal or ".",
            is_thousands_mark_in_fractions=bool(thousands and self._has_leading_fractions(thousands)),
            is_1904=self.attrs.get("is_1904", False),
        )

    def _has_leading_fractions(self, mark: str) -> bool:
        """Return whether a cell in the first rows of each file proves that `mark` is the decimal mark."""
        starts = self.get_file_starts()
        stop = min(int(starts[-1]) + _FORMAT_SAMPLE_ROWS, len(self))
        is_sampled = np.arange(stop) - np.repeat(starts, np.diff(starts, append=stop)) < _FORMAT_SAMPLE_ROWS
        has_fraction = np.zeros(stop, bool)
        for head in (cells[:stop] for cells in self.cells if cells.type == pa.string()):
            if contains_substring(head, mark):
                sample = pc.utf8_trim_whitespace(head.filter(is_sampled))
                is_fraction = pc.match_substring_regex(sample, f"(?m){build_fraction_pattern(mark)}")
                has_fraction[is_sampled] |= is_fraction.fill_null(False).to_numpy()
        return bool(get_common_value(count_per_file(has_fraction, starts) > 0))

    @property
    def is_concatenated(self) -> bool:
        return len(self.line_offsets) > 1

    def __len__(self) -> int:
        return len(self.line_numbers)

    def format_location(self, row: int, column_index: int = -1) -> str:
        """Return the file name and the line or row number of `row`, for an error message."""
        file_index = np.searchsorted(self.get_file_starts(), row, "right") - 1
        file_name, line_offset = [*self.line_offsets.items()][file_index]
        line_numbers = self._line_numbers_by_column.get(column_index, self.line_numbers)
        return f"{file_name}, {self.row_label} {line_numbers[row] - line_offset}"

    def get_file_starts(self) -> Indices:
        """Return the index of the first row of each file."""
        if not self.is_concatenated:
            return np.zeros(1, np.intp)
        return np.append(0, self.line_numbers.searchsorted(self.file_ends, "right")).astype(np.intp)

    def count_rows_per_file(self) -> Indices:
        """Count the rows of each file."""
        return np.diff(self.get_file_starts(), append=len(self))

    def repeat_per_row(self, per_file_values: Any) -> Any:
        """Repeat each of `per_file_values` for every row of its file."""
        return np.repeat(per_file_values, self.count_rows_per_file())

    def expand_patterns(self, patterns: Iterable[str]) -> list[str]:
        """Expand names and globs. A literal name keeps its spelling, and a glob's matches are in header order."""
        name_by_index: dict[int, str] = {}
        for pattern in patterns:
            names = [pattern]
            if not self.header.find_by_name(pattern):
                names = [self.header.names[index] for index in self.header.find_by_pattern(pattern)] or names
            for name in names:
                name_by_index.setdefault(self.get_column_index(name), name)
        return list(name_by_index.values())

    def get_column_index(self, name: str) -> int:
        """Return the index of the column called `name`, which must exist and be unique."""
        indices = self.header.find_by_name(name)
        if not indices:
            raise build_unknown_name_error("column", name, filter(None, self.header.names), where=self.name)
        if len(indices) > 1:
            raise SensorRobustError(
                f"In {self.name}, columns {indices[0] + 1} and {indices[1] + 1} are both called {name!r}. "
                "Give each column a unique name with `columns = [...]`."
            )
        return indices[0]

    def get_column(self, name: str) -> Column:
        """Return the column called `name`."""
        index = self.get_column_index(name)
        format_location = partial(self.format_location, column_index=index)
        return Column(
            name, self.cells[index], format_location, self.source, self._number_format, self.get_file_starts()
        )

    def add_column(self, name: str, cells: Any, line_numbers: Any = None) -> None:
        """Append a column. `line_numbers` locates its cells, if they come from other lines than their rows."""
        if line_numbers is not None:
            self._line_numbers_by_column[len(self.cells)] = line_numbers
        self.header = Header([*self.header.names, name])
        self.cells.append(_convert_to_arrow(cells))

    def keep_subset(self, rows: Indices, column_indices: Sequence[int]) -> None:
        """Reduce the table to `rows` and `column_indices`, which must include all appended columns."""
        self.source_column_count -= len(self.cells) - len(column_indices)
        self.header = Header(self.header.names[index] for index in column_indices)
        self.cells = [self.cells[index].take(rows) for index in column_indices]
        self._select_row_metadata(rows)

    def select_rows(self, mask: Mask, names: Sequence[str]) -> Table:
        """Return a copy with the rows in `mask`, of which there must be one, and the cells of `names` only."""
        table = copy(self)
        indices = {self.get_column_index(name) for name in names}
        table.cells = [cells if index in indices else None for index, cells in enumerate(self.cells)]
        table.keep_rows(mask)
        table.remove_empty_files()
        return table

    def count_dropped_readings(self, mask: Mask) -> None:
        """Count the rows in `mask` as dropped readings. Call this before dropping them."""
        self.dropped_counts += count_per_file(mask, self.get_file_starts())

    def drop_rows(self, mask: Mask, reason: str) -> None:
        """Drop the rows in `mask`, and count them under `reason`."""
        count = int(mask.sum())
        if count:
            self.keep_rows(~mask)
            self.excluded_counts[reason] += count

    def keep_rows(self, mask: Mask) -> None:
        """Reduce the table to the rows in `mask`."""
        if not mask.all():
            arrow_mask = pa.array(mask)
            self.cells = [None if cells is None else cells.filter(arrow_mask) for cells in self.cells]
            self._line_numbers_by_column = {
                index: line_numbers[mask] for index, line_numbers in self._line_numbers_by_column.items()
            }
            self._select_row_metadata(mask)

    def _select_row_metadata(self, rows: Indices | Mask) -> None:
        self.line_numbers = self.line_numbers[rows]
        columns: list[Any] = [self.where_states, self.is_excluded, self.positions]
        self.where_states, self.is_excluded, self.positions = (
            None if values is None else values[rows] for values in columns
        )

    def remove_empty_files(self) -> None:
        """Forget the files that have no row left, unless none has."""
        file_indices = np.flatnonzero(self.count_rows_per_file())
        if 0 < len(file_indices) < len(self.line_offsets):
            line_offsets = list(self.line_offsets.items())
            self.line_offsets = dict(line_offsets[index] for index in file_indices)
            self.file_ends = self.file_ends[file_indices[:-1]]
            self.dropped_counts = self.dropped_counts[file_indices]
            self.name = next(iter(self.line_offsets))


def _convert_to_arrow(values: Any) -> Any:
    """Return `values` as a chunked array of numbers, times or text. Any other type is converted to text."""
    try:
        cells = values
        if not isinstance(values, pa.ChunkedArray):  # pa.array would convert a chunked array cell by cell.
            cells = pa.array(values, from_pandas=True)
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if not str(cells.type).startswith(_PRESERVED_TYPES):
            cells = cells.cast(pa.string())
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        text = [str(cell).encode(errors="replace") for cell in values]
        cells = pa.array(text, pa.string(), mask=np.asarray(pd.isna(values)))
    if isinstance(cells, pa.ChunkedArray):
        return cells
    return pa.chunked_array([cells])
