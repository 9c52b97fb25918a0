"""Extensions to the `FileReader` protocol that the built-in readers use. Third-party readers may ignore them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from pytest_sensorrobust.plugin_api import SensorRobustError

from .._options import SourceOptions

# Reasons for excluding a line. Reports store these values as keys of `left_out`.
EMPTY_LINES = "empty lines"
TITLE_LINES = "title and unit lines"
STATUS_LINES = "status lines"
TRUNCATED_LINES = "cut-off last lines"
BROKEN_LINES = "broken lines"
SKIPPED_LINES = "lines matched by skip_lines"

_MAX_QUOTE_LENGTH = 80


class ReadRequest(tuple[str, ...]):
    """The column names and globs that a spec requests, with the options for reading the file."""

    source: SourceOptions
    text_columns: Sequence[str]
    """Time and label columns, which must not be converted to numbers."""
    targets: Sequence[str] = ()
    where_columns: Sequence[str] = ()
    """Names that `where` compares. They need not be columns, so they do not help to find the header."""
    pending_files: Sequence[tuple[Path, str]] = ()
    """This file and the next ones, with display names. A reader that reads several lists them in `attrs["files"]`."""

    def __new__(
        cls, names: Iterable[str], source: SourceOptions | None = None, text_columns: Sequence[str] = ()
    ) -> Self:
        if isinstance(names, cls):
            return names
        request = super().__new__(cls, names)
        request.source = source or SourceOptions()
        request.text_columns = text_columns
        return request


def build_frame(
    names: Sequence[str], columns: Iterable[Any], line_numbers: Any, excluded_counts: Mapping[str, int], **attrs: object
) -> pd.DataFrame:
    """Wrap Arrow `columns`, without a copy, in a DataFrame that is indexed by `line_numbers`."""
    arrays = {index: pd.arrays.ArrowExtensionArray(column) for index, column in enumerate(columns)}
    frame = pd.DataFrame(arrays, index=pd.Index(line_numbers, name="line"), copy=False)
    frame.columns = list(names)
    frame.attrs = {"left_out": dict(excluded_counts), **attrs}
    return frame


def build_text_columns(rows: Sequence[Sequence[str]], width: int) -> list[Any]:
    """Convert `rows` to `width` Arrow columns. Short rows are padded with empty cells."""
    return [pa.array([row[index] if index < len(row) else "" for row in rows], pa.string()) for index in range(width)]


def quote_value(value: object) -> str:
    """Quote a cell or a line for an error message, truncating it if it is long."""
    text = str(value)
    if len(text) > _MAX_QUOTE_LENGTH:
        text = text[:_MAX_QUOTE_LENGTH] + "…"
    return repr(text)


def build_no_rows_error(source_name: str) -> SensorRobustError:
    """Build the error for a source without data rows."""
    return SensorRobustError(f"{source_name} contains no data rows. Export it again, or remove it from the spec.")
