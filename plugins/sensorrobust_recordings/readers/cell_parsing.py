"""Parse cells as numbers or labels. An invalid or ambiguous cell is an error, and is never coerced."""

import re
import unicodedata
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Floats, Indices, SensorRobustError

from .cell_patterns import (
    GROUP_SEPARATORS,
    MISSING_TOKENS,
    PLAIN_NUMBER,
    build_fraction_pattern,
    build_grouped_pattern,
    contains_substring,
    factorise_cells,
    find_first_true,
    get_opposite_mark,
    has_ambiguous_thousands,
)
from .per_file import count_per_file, get_common_value
from .table import Column

_MAX_LABEL_LENGTH = 200


def read_numbers(column: Column) -> Floats:
    """Return `column` as floats, with NaN for missing values."""
    cells = column.cells
    if pa.types.is_string(cells.type):
        cells = _parse_numbers(column)
    elif pa.types.is_temporal(cells.type):
        row = max(find_first_true(cells.is_valid()), 0)
        raise column.build_cell_error(row, "is a time, not a number. List it under `time`.")
    is_float32 = cells.type == pa.float32()
    values: Floats = cells.cast(pa.float64(), safe=False).to_numpy()
    for code in column.source.missing:
        with suppress(ValueError), np.errstate(over="ignore"):
            sentinel = float(str(code).replace(",", "."))
            if is_float32:
                sentinel = float(np.float32(sentinel))
            is_missing = values == sentinel
            if is_missing.any():
                values = np.where(is_missing, np.nan, values)
    column.validate_cells(~np.isinf(values), "is not finite. If it denotes a missing value, add it to `missing`.")
    return values


def _parse_numbers(column: Column) -> Any:
    missing_tokens = [code.strip().lower() for code in column.source.missing if isinstance(code, str)]
    has_decimal_point = column.number_format.decimal == "."
    if has_decimal_point and not missing_tokens:
        numbers = _try_cast_to_float(column, column.cells)
        if numbers is not None:
            return numbers
    text = pc.utf8_trim_whitespace(column.cells)
    is_missing = pc.is_in(pc.utf8_lower(text), pa.array([*MISSING_TOKENS, *missing_tokens]))
    text = pc.if_else(is_missing, pa.scalar(None, pa.string()), text)
    if has_decimal_point:
        numbers = _try_cast_to_float(column, text)
        if numbers is not None:
            return numbers
    return _parse_localised_numbers(column, _replace_substring(text, "−", "-"))


def _parse_localised_numbers(column: Column, text: Any) -> Any:
    """Parse `text`, which may have a decimal comma or thousands separators."""
    thousands = column.source.thousands
    if thousands:
        decimal = _detect_decimal_mark_with_thousands(thousands, column, text)
    else:
        decimal = column.source.decimal or _detect_decimal_mark(column, text)
    group_mark = get_opposite_mark(decimal)
    # "1,234.5" proves that the column groups its thousands. "1.030.233" alone may be a corrupted fraction.
    grouped_fraction = f"^{build_grouped_pattern(group_mark)}[{decimal}][0-9]+$"
    has_groups = thousands == group_mark or (
        contains_substring(text, group_mark) and get_common_value(_count_matches(column, text, grouped_fraction) > 0)
    )
    separators = GROUP_SEPARATORS
    if has_groups:
        separators += group_mark
    plain_pattern = PLAIN_NUMBER.replace(r"\.", f"[{decimal}]")
    grouped_pattern = f"{build_grouped_pattern(separators)}(?:[{decimal}][0-9]*)?"
    is_valid = _match_full_cells(text, f"{plain_pattern}|{grouped_pattern}|[+-]?(?i:inf|infinity)")
    invalid_row = find_first_true(pc.invert(is_valid))
    if invalid_row >= 0:
        raise _build_number_error(column, invalid_row, text[invalid_row].as_py(), decimal, is_valid)
    for separator in separators:
        text = _replace_substring(text, separator, "")
    return _replace_substring(text, decimal, ".").cast(pa.float64())


def _build_number_error(column: Column, row: int, cell: str, decimal: str, is_valid: Any) -> SensorRobustError:
    if re.fullmatch(build_grouped_pattern(".,"), cell):
        mark = "," if "," in cell else "."
        hint = f'If {mark!r} only separates thousands, set `thousands = "{mark}"`; otherwise fix the file.'
    elif re.fullmatch(PLAIN_NUMBER, cell.replace(",", ".")):
        hint = f"The decimal mark is {decimal!r}. Fix the cell, or set `decimal` if all cells use the other mark."
    else:
        hint = "If it denotes a missing value, add it to `missing`; to exclude its line, set `skip_lines`."
        if find_first_true(is_valid) < 0:
            hint += ' For class labels, set `task = "classification"`.'
    return column.build_cell_error(row, f"is not a number. {hint}")


def _replace_substring(text: Any, old: str, new: str) -> Any:
    if old != new and contains_substring(text, old):
        return pc.replace_substring(text, old, new)
    return text


def _try_cast_to_float(column: Column, text: Any) -> Any:
    """Return `text` as floats, or None if the cast fails or a point may be a thousands separator."""
    with suppress(pa.ArrowInvalid):
        text[:100].cast(pa.float64())  # A failing cast is slow, so try a few cells first.
        numbers = text.cast(pa.float64())
        if not has_ambiguous_thousands(numbers, column.file_starts):
            return numbers
    return None


def _match_full_cells(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def _count_matches(column: Column, text: Any, pattern: str) -> Indices:
    """Count the cells of `text` that match `pattern`, per file."""
    return count_per_file(pc.match_substring_regex(text, pattern), column.file_starts)


def _detect_decimal_mark_with_thousands(thousands: str, column: Column, text: Any) -> str:
    """Return the decimal mark of `column`. A logger may use `thousands` as the decimal mark in some columns."""
    count_matches = partial(_count_matches, column, text)
    opposite_mark = get_opposite_mark(thousands)
    if not contains_substring(text, thousands):
        return opposite_mark
    is_ambiguous = count_matches(f"[{thousands}].*[.,]") == 0
    if not is_ambiguous.any():
        return opposite_mark
    mark_counts = count_matches(f"[{thousands}]")
    fraction_counts = count_matches(build_fraction_pattern(thousands))
    opposite_fraction_counts = count_matches(build_fraction_pattern(opposite_mark))
    if not get_common_value(is_ambiguous & (mark_counts > 0) & (opposite_fraction_counts == 0)):
        return opposite_mark
    is_mostly_fractions = 2 * fraction_counts >= mark_counts
    is_mark_in_all_cells = mark_counts == count_matches(".")
    if get_common_value((fraction_counts > 0) & (is_mostly_fractions | is_mark_in_all_cells)):
        return thousands
    if column.number_format.is_thousands_mark_in_fractions and not column.source.decimal:
        raise column.build_cell_error(
            find_first_true(pc.match_substring(text, thousands)),
            f'may be a grouped integer, or a fraction as in other columns. Add `decimal = "{thousands}"` if it is a '
            f'fraction, or `decimal = "{opposite_mark}"` if not.',
        )
    return column.number_format.decimal


def _detect_decimal_mark(column: Column, text: Any) -> str:
    point_counts = _count_matches(column, text, build_fraction_pattern("."))
    comma_counts = _count_matches(column, text, build_fraction_pattern(","))
    if get_common_value(point_counts + comma_counts > 0):
        if get_common_value(point_counts >= comma_counts):
            return "."
        return ","
    decimal = column.number_format.decimal
    ambiguous_marks = []
    if decimal == ".":
        ambiguous_marks.append(",")
    # In a column that also contains "987", "1.234" is more likely 1234 than a fraction.
    if find_first_true(_match_full_cells(text, "[+-]?[1-9][0-9]{2}")) >= 0:
        ambiguous_marks.append(decimal)
    for mark in ambiguous_marks:
        row = find_first_true(_match_full_cells(text, f"[+-]?[0-9]+[{mark}][0-9]{{3}}"))
        if row >= 0:
            raise column.build_cell_error(
                row, f'may be a fraction or a grouped integer. Set `decimal = "{mark}"` or `thousands = "{mark}"`.'
            )
    return decimal


def read_labels(column: Column, *, verbatim: bool = False, lenient: bool = False) -> tuple[list[str], Indices]:
    """Return the labels of `column`, with "" for missing values, and the label index of each row.

    Unless `verbatim` is true, numbers are normalised: 3.0 becomes "3". `lenient` turns off the validation of labels.
    """
    cells, codes = factorise_cells(column.cells.cast(pa.string()).fill_null(""))
    missing_labels = {"nan", "n/a", "#n/a", *(_normalise_label(str(code)).casefold() for code in column.source.missing)}
    labels = [unicodedata.normalize("NFC", cell.strip()) for cell in cells.to_pylist()]
    if not verbatim:
        labels = [_normalise_label(label, column.number_format.decimal) for label in labels]
    if not lenient:
        column.validate_cells(
            ["\ufffd" not in label for label in labels], "contains undecodable bytes. Set `encoding`.", codes
        )
        message = f"exceeds the maximum label length of {_MAX_LABEL_LENGTH} characters."
        column.validate_cells([len(label) <= _MAX_LABEL_LENGTH for label in labels], message, codes)
    return ["" if label.casefold() in missing_labels else label for label in labels], codes


def format_numbers_as_labels(values: Floats) -> NDArray[np.str_]:
    """Format `values` as labels, with "" for NaN."""
    unique_values, codes = np.unique(values, return_inverse=True)
    return np.array(["" if np.isnan(value) else _normalise_label(str(value)) for value in unique_values], str)[codes]


def _normalise_label(cell: str, decimal: str = ".") -> str:
    """Return the canonical form of a numeric label. Other labels are returned unchanged."""
    text = cell.replace(decimal, ".")
    if not re.fullmatch(PLAIN_NUMBER, text) or not re.search(r"[.+]|[eE]-", text):
        return cell
    number = float(text)
    if number.is_integer() and abs(number) < 1e16:
        return str(int(number))
    return str(number)
