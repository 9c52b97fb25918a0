"""Patterns and predicates for numbers, times and missing values in cells."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Indices

type Mask = NDArray[np.bool_]

MISSING_TOKENS = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none"})
"""Case-insensitive tokens that denote a missing value in every file."""
PLAIN_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
NUMERIC_START = r"[+\-−]?[.,]?[0-9]"
GROUP_SEPARATORS = " \u00a0\u202f\u2009'\u2019"
TIME_START = (
    rf"(?i:(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+)*{NUMERIC_START}"
)
UNIT_NAME = re.compile(
    r"(?i)(unit|device|box|node|board|monitor|serial|station|site|sensor(?=.))[\W_]*(id|no|nr|number|name|code)?|sn|mac"
)
KEY_AND_VALUE = re.compile(r"[^\W\d]: ?\d")
"""Occurs in a microcontroller's boot log, but not in a header."""
QUANTITY_NAME = re.compile(
    r"(?i)(entity|param(eter)?|pollutant|species|variable|quantity|metric|measurement|_?field|topic|component)"
    r"[\W_]*(id|name|code)?"
)
NUMBER_OR_TIME = re.compile(r"[-+−\d.,:/\sTZ]*([eE][-+]?\d+)?(?: ?[AP]M)?")
_MAX_SAMPLE_SIZE = 2000
_NUMERIC_START_REGEX = re.compile(NUMERIC_START)


def has_numeric_prefix(cell: str) -> bool:
    """Return whether `cell` starts like a number, a date or a time."""
    return _NUMERIC_START_REGEX.match(cell) is not None


def build_grouped_pattern(separators: str) -> str:
    """Build the regular expression for integers whose thousands are grouped by any of `separators`."""
    return f"[+-]?[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+"


def build_fraction_pattern(decimal: str) -> str:
    """Build the regular expression for numbers in which `decimal` cannot be a thousands separator."""
    grouped_pattern = build_grouped_pattern(get_opposite_mark(decimal) + GROUP_SEPARATORS)
    return (
        f"^(?:[+-]?(?:[0-9]*[{decimal}](?:[0-9]{{1,2}}|[0-9]{{4,}})|(?:0?|[0-9]{{4,}})[{decimal}][0-9]+"
        f"|[0-9]*[{decimal}][0-9]+[eE][+-]?[0-9]+)|{grouped_pattern}[{decimal}][0-9]+)$"
    )


def get_opposite_mark(mark: str) -> str:
    """Return a comma for a point, and a point for a comma."""
    return "," if mark == "." else "."


def has_fractions(rows: Iterable[Sequence[str]], mark: str) -> bool:
    """Return whether a cell in `rows` proves that `mark` is the decimal mark."""
    text = "\n".join(cell.strip() for row in rows for cell in row if mark in cell)
    return re.search(build_fraction_pattern(mark), text, re.MULTILINE) is not None


def has_ambiguous_thousands(numbers: Any, file_starts: Any) -> bool:
    """Return whether the `numbers` of a file may be grouped integers, such as 987 and 1.234, parsed as floats."""
    samples = [numbers]
    if len(file_starts) == 1:
        samples.insert(0, numbers[:1000])  # The first rows are nearly always conclusive.
    for sample in samples:
        values = sample.to_numpy()
        if not len(values):
            return False
        is_fraction = values > np.floor(values)
        is_unambiguous = (values >= 1000) | (is_fraction & ((values >= 100) | (values < 1)))
        masks = [is_unambiguous, is_fraction, values >= 100]
        is_conclusive, has_fraction, has_hundreds = np.logical_or.reduceat(masks, file_starts, axis=1)
        if is_conclusive.all():
            return False
    return bool((~is_conclusive & has_fraction & has_hundreds).any())


def find_first_true(mask: Any) -> int:
    """Return the index of the first true value in an Arrow `mask`, or -1."""
    return int(pc.index(mask, True).as_py())


def factorise_cells(cells: Any) -> tuple[Any, Indices]:
    """Return the unique values of `cells`, which must have no nulls, and the index of each row's value."""
    encoded = cells.dictionary_encode().combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy()


def match_prefix(cells: Any, prefix_pattern: str) -> Mask:
    """Return a mask of the `cells` that match `prefix_pattern` after whitespace. Typed cells match unless blank."""
    if cells.type != pa.string():
        return ~is_blank(cells)
    return pc.match_substring_regex(cells, rf"^[\s\p{{Zs}}]*{prefix_pattern}").fill_null(False).to_numpy()


def is_categorical_column(name: str, cells: Any) -> bool:
    """Return whether `name` is typical of a device or quantity column, or `cells` are mostly non-numeric text."""
    if UNIT_NAME.fullmatch(name) or QUANTITY_NAME.fullmatch(name):
        return True
    if cells.type != pa.string():
        return False
    is_word = [not NUMBER_OR_TIME.fullmatch(cell) for cell in sample_cells(cells).unique().to_pylist()]
    return 2 * sum(is_word) >= len(is_word) > 0


def sample_cells(cells: Any) -> Any:
    """Return an evenly spaced sample of the non-blank `cells`."""
    cells = cells.filter(~is_blank(cells))
    return cells.take(np.arange(0, len(cells), len(cells) // _MAX_SAMPLE_SIZE + 1))


def is_mostly_numeric(cells: Any, prefix_pattern: str = NUMERIC_START) -> bool:
    """Return whether at least half of a sample of the non-blank `cells` start with `prefix_pattern`."""
    sample = sample_cells(cells)
    return bool(len(sample) and match_prefix(sample, prefix_pattern).mean() >= 0.5)


def _get_string_offsets(chunk: Any) -> NDArray[np.int32]:
    return np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, 4 * chunk.offset)


def has_only_leading_digits(text: Any) -> bool:
    """Return whether every cell of `text` starts with a digit. Reading the buffers is ten times as fast as Arrow."""
    for chunk in filter(len, text.chunks):
        offsets = _get_string_offsets(chunk)
        if chunk.null_count or (offsets[1:] == offsets[:-1]).any():
            return False
        if (np.frombuffer(chunk.buffers()[2], np.uint8)[offsets[:-1]] - np.uint8(ord("0")) > 9).any():
            return False
    return True


def contains_substring(text: Any, substring: str) -> bool:
    """Return whether the data buffers of `text` contain `substring`. This is a fast filter for slower searches."""
    for chunk in filter(len, text.chunks):
        offsets = _get_string_offsets(chunk)
        if substring.encode() in chunk.buffers()[2][offsets[0] : offsets[-1]].to_pybytes():
            return True
    return False


def is_blank(cells: Any) -> Mask:
    """Return a mask of the `cells` that are null, empty or a missing-value token such as "NaN"."""
    if cells.type != pa.string():
        return np.asarray(cells.is_null(nan_is_null=True), bool)
    if has_only_leading_digits(cells):
        return np.zeros(len(cells), bool)
    return np.asarray(
        pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells.fill_null(""))), pa.array(MISSING_TOKENS)), bool
    )
