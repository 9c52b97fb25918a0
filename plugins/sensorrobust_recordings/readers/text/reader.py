"""Read CSV, TSV and text logs."""

import io
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import chardet
import pandas as pd

from .. import libsvm
from ..layout import SAMPLE_LINE_COUNT, Layout, compute_modal_width, find_layout, get_filled_width
from ..protocol import ReadRequest
from ..size_limits import validate_shape, validate_size
from ..transposed_tables import validate_orientation
from .blocks import read_chunks, split_line
from .concatenation import read_concatenated
from .delimited import read_body
from .key_value import is_key_value_format, read_key_value_lines

_SEPARATORS = ("\t", ";", "|", ",", " ")
# chardet misdetects a short header such as "µg/m³" if all code pages are allowed, or if its input includes numbers.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251")
_SAMPLE_BYTES = 2**18
_MAX_LINE_LENGTH = 2**22
_MIN_REGULAR_FRACTION = 0.6


def read_text_file(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """Return the table in the text file `path`, concatenated with any compatible `pending_files` of the request."""
    request = ReadRequest(names)
    with _open_text_file(path, request.source.encoding) as file:
        head = file.read(_SAMPLE_BYTES) + file.readline(_MAX_LINE_LENGTH + 1)
        lines = head.lstrip("\ufeff").split("\n")[:SAMPLE_LINE_COUNT]
        validate_size(path.name, max(map(len, lines)), _MAX_LINE_LENGTH, "characters in a line")
        if libsvm.is_libsvm_format(lines):
            return libsvm.read_libsvm_file(path, names, file.encoding)
        separator, layout = _select_separator(lines, request, path.name)
        if not request.source.columns and is_key_value_format(lines, _get_header_line(lines, layout)):
            file.seek(0)
            return read_key_value_lines(file, request, path.name)
        pandas_separator = r"\s+" if separator == " " else separator
        validate_orientation(layout, request, path.name, "read_csv", sep=pandas_separator, encoding=file.encoding)
        layout.validate_header(request, path.name)
        bytes_per_line = len(head.encode(file.encoding, "replace")) / max(head.count("\n"), 1)
        # The first lines are often the shortest, so the estimate is reduced. The exact count is validated later.
        validate_shape(path.name, 0.8 * path.stat().st_size / bytes_per_line, len(layout.names))
        frame = read_concatenated(path, file.encoding, separator, layout, request)
        if frame is not None:
            return frame
        return read_body(path.name, separator, layout, request, partial(read_chunks, file, layout.start))


def _get_header_line(lines: list[str], layout: Layout) -> str:
    """Return the header line if it matches a requested name or the width of the rows, and "" otherwise."""
    if layout.header_index is None:
        return ""
    if layout.match_count or get_filled_width(layout.names) == compute_modal_width(layout.rows[layout.start :])[0] > 1:
        return lines[layout.header_index]
    return ""


def _open_text_file(path: Path, encoding: str | None) -> io.TextIOWrapper:
    with path.open("rb") as file:
        words = [word for word in re.findall(rb"[A-Za-z\x80-\xff]+", file.read(_SAMPLE_BYTES)) if not word.isascii()]
    encoding = encoding or chardet.detect(b" ".join(words), include_encodings=_ENCODINGS)["encoding"]
    return path.open(encoding=encoding, errors="replace")


def _select_separator(lines: list[str], request: ReadRequest, file_name: str) -> tuple[str, Layout]:
    """Select the separator that matches the most requested names. Ties go to one that gives a regular table."""
    if request.source.separator:
        separators = [request.source.separator]
    else:
        separators = [separator for separator in _SEPARATORS if any(separator in line for line in lines)] or [","]
    candidates = []
    for separator in separators:
        layout = find_layout([split_line(line, separator) for line in lines], request, file_name)
        width, fraction = compute_modal_width(layout.rows[layout.start :])
        is_regular = width > 1 and fraction > _MIN_REGULAR_FRACTION
        score = (layout.match_count, is_regular, is_regular and width == len(request.source.columns or ()))
        candidates.append((score, separator, layout))
        if is_regular and layout.has_header and layout.match_count == len(request) > 0:
            break
    return max(candidates, key=lambda candidate: candidate[0])[1:]
