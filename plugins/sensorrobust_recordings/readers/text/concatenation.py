"""Read small text files with the same layout as one table, to avoid the overhead per file."""

import codecs
import re
from collections import Counter
from itertools import accumulate, batched
from pathlib import Path

import pandas as pd

from ..cell_patterns import has_fractions
from ..layout import Layout, is_unit_row
from ..protocol import ReadRequest
from ..transposed_tables import is_series_row
from .blocks import split_line
from .delimited import TYPE_SAMPLE_ROWS, read_body

_MAX_FILE_BYTES = 2**18
_CHUNK_BYTES = 2**20
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_QUOTED_COMMA = re.compile(r'"[^",\n]*,[0-9][^",\n]*"')
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_concatenated(
    path: Path, encoding: str, separator: str, layout: Layout, request: ReadRequest
) -> pd.DataFrame | None:
    """Return the rows of `path` and of the compatible files that follow it, or None if there are no such files.

    Lines are numbered as if the body of each file directly followed the previous one.
    """
    source = request.source
    # In long format, the header lacks some of the requested names.
    is_layout_certain = layout.match_count == len(request) or (
        layout.match_count and not any(map(is_series_row, layout.rows))
    )
    if encoding.lower().startswith("utf-32") or not is_layout_certain or (source.skip_broken and not source.time):
        return None
    signatures = []
    bodies = {}
    for file, display_name in request.pending_files:
        try:
            preamble, body = _split_file(file, encoding, layout)
        except OSError, UnicodeError:
            break
        signatures.append((preamble, file.suffix, _detect_dialect(body, encoding, separator, layout, request)))
        if not body or signatures[-1] != signatures[0] or not _is_safe_to_concatenate(body):
            break
        bodies[display_name] = body.encode()
    if len(bodies) < 2:
        return None
    line_offsets = [*accumulate((body.count(b"\n") for body in bodies.values()), initial=0)]
    files_per_chunk = max(_CHUNK_BYTES * len(bodies) // sum(map(len, bodies.values())), 1)
    chunks = [*map(b"".join, batched(bodies.values(), files_per_chunk, strict=False))]
    file_ends = [layout.start + offset for offset in line_offsets[1:]]
    frame = read_body(path.name, separator, layout, request, lambda: chunks, file_ends)
    later_preamble_counts = Counter(
        {reason: count * (len(bodies) - 1) for reason, count in layout.count_preamble_lines().items()}
    )
    frame.attrs |= {
        "files": dict(zip(bodies, line_offsets, strict=False)),
        "preamble_line_count": layout.start,
        "left_out": later_preamble_counts + Counter(frame.attrs["left_out"]),
    }
    return frame


def _split_file(file: Path, encoding: str, layout: Layout) -> tuple[object, str]:
    """Return a comparable form of the preamble of `file`, and its body. A large file gives None and ""."""
    with file.open("rb", buffering=0) as stream:
        data = stream.read(_MAX_FILE_BYTES)
        if stream.read(1):
            return None, ""
    text = data.decode(encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    *preamble, body = text.split("\n", layout.start)
    for index, line in enumerate(preamble):
        if index != layout.header_index:  # A title may contain a date or a serial number.
            preamble[index] = re.sub("[0-9]+", "0", line)
    if body and not body.endswith("\n"):
        body += "\n"
    return (preamble, data.startswith(_BYTE_ORDER_MARKS)), body


def _detect_dialect(body: str, encoding: str, separator: str, layout: Layout, request: ReadRequest) -> object:
    """Return the properties that are inferred from the first file, and must therefore be equal in the others."""
    # A code page is detected from the characters of the first file, and may be wrong for other characters.
    non_ascii_characters: set[str] = set()
    if not encoding.lower().startswith("utf") and not body.isascii():
        non_ascii_characters = set(_NON_ASCII.findall(body))
    if request.source.decimal_mark:
        has_commas = False
    elif separator == ",":
        has_commas = bool(_QUOTED_COMMA.search(body))
    else:
        has_commas = "," in body
    has_decimal_commas = False
    if has_commas:
        rows = (split_line(line, separator) for line in body.split("\n", TYPE_SAMPLE_ROWS)[:TYPE_SAMPLE_ROWS])
        has_decimal_commas = any(len(row) >= len(layout.names) and has_fractions([row], ",") for row in rows)
    first_row = split_line(body[: body.find("\n")], separator)
    return non_ascii_characters, has_commas, has_decimal_commas, is_unit_row(first_row, request)


def _is_safe_to_concatenate(body: str) -> bool:
    """Return whether `body` has no carriage return, no unclosed quote and few comments."""
    has_many_comments = "#" in body and 4 * body.count("#") > body.count("\n")
    return not ("\r" in body or has_many_comments or body.count('"') % 2)
