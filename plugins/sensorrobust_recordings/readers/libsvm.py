"""Read LIBSVM files, with or without a concentration after the class."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pytest_sensorrobust.plugin_api import SensorRobustError

from .cell_patterns import has_numeric_prefix
from .protocol import EMPTY_LINES, STATUS_LINES, TRUNCATED_LINES, build_frame, build_no_rows_error, quote_value
from .size_limits import MAX_LIBSVM_BYTES, validate_shape, validate_size

_LIBSVM_LINE = re.compile(r"\ufeff?\s*[^\s:,|/]+(\s+(0|[1-9]\d*):[^\s:,;|]+)+\s*(#.*)?")
_DATE = re.compile(r"\d([-.])\d\d?\1\d")
_ANY_PAIR = re.compile(r"\s\d+:[^\s:]+(\s|$)")
_VALID_PAIR = r"^\d{1,9}:[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:nan|inf))$"


def is_libsvm_format(lines: Sequence[str]) -> bool:
    """Return whether most of the first `lines` of a text file are in LIBSVM format."""
    sample = [line for line in lines if line.strip() and not line.startswith("#")][:5]
    matching_lines = [line for line in sample if _LIBSVM_LINE.fullmatch(line) and not _DATE.search(line.split()[0])]
    return 2 * len(matching_lines) > len(sample)


def read_libsvm_file(path: Path, _: Sequence[str], encoding: str = "utf-8-sig") -> pd.DataFrame:
    """Return the columns `class`, `concentration` if present, and `f1` to `fN`. An omitted feature is 0."""
    validate_size(path.name, path.stat().st_size, MAX_LIBSVM_BYTES, "bytes")
    with path.open(encoding=encoding, errors="replace") as file:
        lines = file.readlines()
    rows: dict[int, list[str]] = {}
    excluded_counts: Counter[str] = Counter()
    for line_number, line in enumerate(lines, 1):
        row = line.partition("#")[0].split(None, 1)
        if row and (has_numeric_prefix(row[0]) or _ANY_PAIR.search(" ".join(row))):
            rows[line_number] = row
        elif line.strip():
            excluded_counts[STATUS_LINES] += 1
        else:
            excluded_counts[EMPTY_LINES] += 1
    feature_texts = ["".join(row[1:]).strip() or None for row in rows.values()]
    if _is_last_line_truncated(feature_texts) and not lines[-1].endswith("\n"):
        del feature_texts[-1], rows[max(rows)]
        excluded_counts[TRUNCATED_LINES] += 1
    line_numbers = list(rows)
    labels = [row[0] for row in rows.values()]
    if not any(feature_texts):
        raise build_no_rows_error(path.name)
    for line_number, label in zip(line_numbers, labels, strict=True):
        if ":" in label:
            raise SensorRobustError(
                f"{path.name}, line {line_number}: expected a class label first, got {quote_value(label)}. Add the "
                "label."
            )
    pairs_by_row = pc.ascii_split_whitespace(pa.array(feature_texts, pa.large_string()))
    first_index, values = _parse_features(path.name, line_numbers, pairs_by_row)
    columns = {"class": pa.array([label.partition(";")[0] for label in labels])}
    if any(";" in label for label in labels):
        columns["concentration"] = pa.array([label.partition(";")[2] for label in labels])
    columns |= {f"f{index}": pa.array(column) for index, column in enumerate(values, first_index)}
    return build_frame(list(columns), columns.values(), line_numbers, excluded_counts)


def _is_last_line_truncated(feature_texts: list[str | None]) -> bool:
    """Return whether the last line lacks the feature with which all other lines end."""
    last_pairs = [(text or "").rpartition(" ")[2].partition(":") for text in feature_texts]
    common_indices = {index for index, _, _ in last_pairs[:-1]}
    if len(last_pairs) <= 2 or len(common_indices) != 1:
        return False
    last_index, _, last_value = last_pairs[-1]
    return last_index not in common_indices or not last_value


def _parse_features(file_name: str, line_numbers: list[int], pairs_by_row: Any) -> tuple[int, Any]:
    """Return the index of the first feature, 0 or 1, and the values with shape (features, rows)."""
    row_indices = pc.list_parent_indices(pairs_by_row).to_numpy()
    pairs = pairs_by_row.flatten()

    def build_pair_error(pair_index: int, message: str) -> SensorRobustError:
        location = f"{file_name}, line {line_numbers[row_indices[pair_index]]}"
        return SensorRobustError(f"{location}: {quote_value(pairs[pair_index])} {message}. Fix the line.")

    invalid_index = pc.index(pc.match_substring_regex(pairs, _VALID_PAIR), False).as_py()
    if invalid_index >= 0:
        raise build_pair_error(invalid_index, "is not of the form index:number")
    indices_and_values = pc.split_pattern(pairs, ":").flatten().cast(pa.float64()).to_numpy()
    feature_indices = indices_and_values[::2].astype(np.int64)
    unordered_pairs = np.flatnonzero((np.diff(feature_indices) <= 0) & (np.diff(row_indices) == 0))
    if len(unordered_pairs):
        raise build_pair_error(int(unordered_pairs[0]) + 1, "follows a feature of the same or a higher index")
    first_index = min(int(feature_indices.min()), 1)
    validate_shape(file_name, len(line_numbers), int(feature_indices.max()))
    values = np.zeros((feature_indices.max() - first_index + 1, len(line_numbers)))
    values[feature_indices - first_index, row_indices] = indices_and_values[1::2]
    return first_index, values
