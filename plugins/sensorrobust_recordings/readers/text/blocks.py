"""Split text into blocks of complete rows, and the rows into cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv as arrow_csv

from ..layout import SAMPLE_LINE_COUNT, Row

_BLOCK_SIZE = 2**20
_THREAD_COUNT = 2


class Block(NamedTuple):
    """Consecutive rows of a text table."""

    table: Any
    """The rows that have the expected number of cells."""
    irregular_rows: dict[int, str]
    """The text of the other rows, by their index among all rows of the block."""
    has_multiline_rows: bool
    """Whether a quoted cell may contain a newline."""


def split_line(line: str, separator: str) -> Row:
    """Return the cells of `line`, stripped of whitespace."""
    if '"' not in line or len(line) > csv.field_size_limit():
        if separator == " ":
            return line.removeprefix("# ").split()
        return [cell.strip() for cell in line.split(separator)]
    if separator == " ":
        line = line.strip()
    line = line.replace("\r", " ").replace("\n", " ")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def read_chunks(file: io.TextIOWrapper, skip_count: int) -> Iterator[bytes]:
    """Yield the text after the first `skip_count` lines as UTF-8, in chunks of complete rows."""
    stream: Any = file
    # Decoding and encoding again would take 25 % longer.
    if codecs.lookup(file.encoding).name == "utf-8" and file.newlines in ("\n", "\r\n"):
        stream = file.buffer
    stream.seek(0)
    for _ in range(skip_count):
        stream.readline()
    while chunk := _encode_utf8(stream.read(_BLOCK_SIZE) + stream.readline()):
        if b'"' in chunk and chunk.count(b'"') % 2:
            for _ in range(SAMPLE_LINE_COUNT):
                line = _encode_utf8(stream.readline())
                chunk += line
                if not line or line.count(b'"') % 2:
                    break
        yield chunk.removeprefix(codecs.BOM_UTF8)


def _encode_utf8(text: bytes | str) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if text.isascii():
        return text
    return text.decode(errors="replace").encode()


def parse_chunks(chunks: Iterator[bytes], separator: str, convert_options: Any) -> Iterator[Block]:
    """Parse each chunk while the next ones are read. The first is parsed inline, so a small file starts no thread."""
    parse_chunk = partial(_parse_chunk, separator=separator, convert_options=convert_options)
    yield from map(parse_chunk, islice(chunks, 1))
    with ThreadPoolExecutor(_THREAD_COUNT) as executor:
        yield from executor.map(parse_chunk, chunks, buffersize=_THREAD_COUNT + 1)


def _parse_chunk(chunk: bytes, separator: str, convert_options: Any) -> Block:
    has_quotes = b'"' in chunk
    if separator == " ":
        chunk = b"".join([b" ".join(line.split()) + b"\n" for line in chunk.splitlines()])
    elif has_quotes:
        chunk = re.sub(re.escape(separator).encode() + b' +"', lambda _: f'{separator}"'.encode(), chunk)
    irregular_rows: dict[int, str] = {}

    def record_irregular_row(row: Any) -> str:
        irregular_rows[row.number - 1] = row.text
        return "skip"

    names = sorted(convert_options.column_types, key=int)
    table = arrow_csv.read_csv(
        pa.BufferReader(chunk),
        # Arrow reports the numbers of invalid rows only in single-threaded mode.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(chunk) + 1),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=record_irregular_row,
        ),
        convert_options,
    )
    row_count = len(table) + len(irregular_rows)
    has_multiline_rows = has_quotes and (chunk.count(b"\n") > row_count or chunk.count(b'"') % 2 == 1)
    return Block(table, irregular_rows, has_multiline_rows)
