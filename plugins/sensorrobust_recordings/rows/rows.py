"""A single row view over all tables of a data source."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Floats, Indices, SensorRobustError, Timeline

from .._options import RecordingOptions
from ..readers.cell_parsing import format_numbers_as_labels, read_labels
from ..readers.column_names import normalise_name
from ..readers.table import Table
from ..timestamps.types import Microseconds, Timestamps
from .excluded_rows import FullLog, WhereResult
from .sentinels import read_measurements

_MEMORY_RELEASE_ROW_COUNT = 1_000_000


@dataclass(frozen=True, eq=False)
class RowSelection:
    """An ordered subset of the rows of `tables`. Cells are parsed on demand.

    A *source index* is the index of a row in the concatenation of `tables`.
    """

    tables: Sequence[Table]
    files: Sequence[Path]
    options: RecordingOptions
    excluded_counts: Counter[str]
    timestamps: Timestamps | None
    part_ids: Indices
    """The part of each row. A part is one file or, with `unit_id`, the rows of one unit in one file."""
    group_ids: Indices
    """The group of each row: its exposure or, without `exposure`, its part. Rows are sorted within their group."""
    unit_indices: Indices
    """The index in `unit_names` of each row."""
    unit_names: Sequence[str] = ()
    input_orders: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """Maps each order of the input columns to the name of a file that has it."""
    source_indices: Indices | None = None
    """The source index of each row. None selects all rows in their original order."""
    averaged_rows: tuple[Indices, Indices] | None = None
    """For `duplicates = "mean"`: the sorted source indices, and the start of each set of duplicates in them."""
    segment_starts: Indices = field(default_factory=lambda: np.zeros(1, np.intp))
    sequence_starts: Indices = field(default_factory=lambda: np.zeros(1, np.intp))
    where: WhereResult | None = None
    full_log: FullLog | None = None
    """Set if `where` excludes rows of the same devices whose times are known."""
    _inputs_by_column_index: dict[int, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.part_ids)

    @property
    def has_dates(self) -> bool:
        return bool(self.timestamps and self.timestamps.has_dates)

    @property
    def microseconds(self) -> Microseconds:
        assert self.timestamps
        return self.timestamps.microseconds

    @cached_property
    def part_starts(self) -> Indices:
        return find_run_starts(self.part_ids)

    @cached_property
    def unit_starts(self) -> dict[str, int]:
        return dict(zip(self.unit_names, find_run_starts(self.unit_indices).tolist(), strict=False))

    def build_timeline(self) -> Timeline:
        return Timeline(
            size=len(self),
            time=self.timestamps.convert_to_local_times() if self.timestamps else None,
            starts=self.segment_starts,
            sequence_starts=self.sequence_starts,
            file_starts=self.part_starts,
            units=self.unit_starts,
        )

    def is_same_column(self, patterns: Sequence[str | None], name: str) -> bool:
        return self.tables[0].header.is_same_column(patterns, name)

    def select_rows(self, row_indices: Indices) -> RowSelection:
        """Return the rows at `row_indices`, in that order."""
        timestamps = self.timestamps
        if timestamps:
            timestamps = replace(timestamps, microseconds=timestamps.microseconds[row_indices])
        return replace(
            self,
            timestamps=timestamps,
            part_ids=self.part_ids[row_indices],
            group_ids=self.group_ids[row_indices],
            unit_indices=self.unit_indices[row_indices],
            source_indices=self.get_source_indices(row_indices),
        )

    def get_source_indices(self, row_indices: Any) -> Any:
        """Map a row index, or an array of them, to source indices."""
        if self.source_indices is None:
            return row_indices
        return self.source_indices[row_indices]

    def locate_row(self, row_index: int) -> tuple[Table, int]:
        """Return the table that contains a row, and the index of the row in that table."""
        source_index = self.get_source_indices(row_index)
        table_stops = np.cumsum([len(table) for table in self.tables])
        table_index = int(np.searchsorted(table_stops, source_index, side="right"))
        table = self.tables[table_index]
        return table, int(source_index - table_stops[table_index]) + len(table)

    def format_row_location(self, row_index: int) -> str:
        """Return the file name and line number of a row, for an error message."""
        table, table_row_index = self.locate_row(row_index)
        return table.format_location(table_row_index)

    def build_cell_error(self, name: str, row_index: int, message: str) -> SensorRobustError:
        """Build an error in which `message` follows the location and value of a cell of the column `name`."""
        table, table_row_index = self.locate_row(row_index)
        return table.get_column(name).build_cell_error(table_row_index, message)

    def gather_values(self, read_values: Callable[[Table], NDArray[Any]]) -> NDArray[Any]:
        """Return one value per selected row. `read_values` returns one value per row of a table."""
        chunks = [read_values(table) for table in self.tables]
        values = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
        if self.averaged_rows and values.dtype.kind == "f":
            source_indices, set_starts = self.averaged_rows
            values = values.copy()
            values[source_indices[set_starts]] = compute_segment_means(values[source_indices], set_starts)
        if self.source_indices is None:
            return values
        return values[self.source_indices]

    def read_numeric_column(self, name: str) -> Floats:
        """Parse the column `name` as numbers. An undeclared sentinel value is an error."""
        return self.gather_values(lambda table: read_measurements(table.get_column(name)))

    def consume_numeric_columns(self, names: Sequence[str]) -> Floats:
        """Return an array of shape (rows, names), and free the cells so that a large file is not in memory twice."""
        values = np.empty((len(self), len(names)), order="F")
        for index, name in enumerate(names):
            values[:, index] = self.read_numeric_column(name)
            self._inputs_by_column_index[self.tables[0].get_column_index(name)] = values[:, index]
            for table in self.tables:
                table.cells[table.get_column_index(name)] = None
            if len(values) > _MEMORY_RELEASE_ROW_COUNT:
                pa.default_memory_pool().release_unused()
        return values

    def factorize_column(self, name: str, **label_options: bool) -> tuple[list[str], Indices]:
        """Return the sorted distinct labels of a column, and the label index of each row.

        The labels of the column "file" are the file names. `label_options` are passed to `read_labels`.
        """
        code_by_label: dict[str, int] = {}

        def read_codes(table: Table) -> Indices:
            if name == "file" and self.files:
                labels = [*table.line_offsets]
                table_codes = table.repeat_per_row(np.arange(len(table.line_offsets)))
            else:
                labels, table_codes = read_labels(table.get_column(name), **label_options)
            shared_codes = [code_by_label.setdefault(label, len(code_by_label)) for label in labels]
            return np.array(shared_codes, np.int32)[table_codes]

        codes = self.gather_values(read_codes)
        sorted_labels = sorted(code_by_label)
        rank_by_code = downcast_indices(np.argsort([code_by_label[label] for label in sorted_labels]))
        return sorted_labels, rank_by_code[codes]

    def read_label_column(self, name: str) -> NDArray[Any]:
        """Return the column `name` as text. The column "file" contains the file name of each row."""
        is_file_column = name == "file" and self.files
        if not is_file_column:
            # The cells of an input column have been freed, so its labels come from the parsed values.
            values = self._inputs_by_column_index.get(self.tables[0].get_column_index(name))
            if values is not None:
                return format_numbers_as_labels(values)
        is_unit_column = normalise_name(name) == normalise_name(self.options.unit_id or "")
        labels, codes = self.factorize_column(name, verbatim=is_unit_column)
        return np.array(labels, object if is_file_column else str)[codes]


class LazyColumns(Mapping[str, NDArray[Any]]):
    """The columns that a check may group by. Each is parsed on first access, and cached."""

    def __init__(self, rows: RowSelection) -> None:
        self._rows = rows
        self._read_column = cache(rows.read_label_column)
        self._names = [name for name in dict.fromkeys(["file", *rows.tables[0].header.names]) if name and name in self]

    def __contains__(self, name: object) -> bool:
        is_file_column = name == "file" and bool(self._rows.files)
        return is_file_column or all(table.header.find_by_name(str(name)) for table in self._rows.tables)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise KeyError(name)
        return self._read_column(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def downcast_indices(indices: Indices) -> Indices:
    """Cast `indices` to the smallest signed type that fits, which saves memory and sorts several times faster."""
    return indices.astype(np.min_scalar_type(-1 - indices.max()))


def find_run_starts(values: NDArray[Any]) -> Indices:
    """Return the start index of each run of equal values."""
    return np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)


def compute_segment_means(values: Floats, starts: Indices, min_count: Any = 1) -> Floats:
    """Return the mean from each start to the next, ignoring NaN. It is NaN with fewer than `min_count` values."""
    counts = np.add.reduceat(~np.isnan(values), starts, dtype=np.intp)
    return np.add.reduceat(np.nan_to_num(values), starts) / np.where(counts >= min_count, counts, np.nan)
