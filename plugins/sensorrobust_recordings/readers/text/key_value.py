"""Read key-value lines such as `12:01:03.120 -> MQ135: 432 ppm, T: 21.0`, as a serial monitor prints them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow as pa

from pytest_sensorrobust.plugin_api import SensorRobustError

from ..cell_patterns import has_numeric_prefix
from ..column_names import Header, normalise_name
from ..format_change import validate_no_format_change
from ..protocol import BROKEN_LINES, EMPTY_LINES, STATUS_LINES, ReadRequest, build_frame, quote_value
from ..size_limits import validate_shape

type _Pairs = list[tuple[str, str]]

_TIMESTAMP = re.compile(r"\ufeff?\[?(\d[-+\d:./ TZ]{0,40}?)\]?(?:\s*->|[\s,;|])\s*(?=[^\W\d])")
# A key may contain spaces only if a separator marks its start.
_KEY = re.compile(r"(?:^|[,;|\t]) {0,9}([^\W\d][^:=,;|\t]{0,60}?) *[:=]|\s([^\W\d][^\s:=,;|]{0,60}) *[:=]")
_VALUE_AND_UNIT = re.compile(r"([-+]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s*([^-+\d\s:./].*)?")
_MIN_KEY_FRACTION = 0.2


def _parse_pairs(line: str) -> _Pairs:
    line = line.strip()
    timestamp = _TIMESTAMP.match(line)
    if timestamp:
        line = line[timestamp.end() :]
    else:
        line = line.lstrip("\ufeff")
    # Each pair has three parts: the two alternative groups of `_KEY`, and the value.
    _, *parts = _KEY.split(line)
    pairs = [
        (parts[index] or parts[index + 1], parts[index + 2].strip().strip(",;|")) for index in range(0, len(parts), 3)
    ]
    if timestamp and pairs and "time" not in dict(pairs):
        return [("time", timestamp[1]), *pairs]
    return pairs


def is_key_value_format(lines: Sequence[str], header_line: str) -> bool:
    """Return whether a numeric key occurs in more `lines` than plain rows do, and there is no ordinary header."""
    if header_line and not _parse_pairs(header_line):
        return False
    key_counts = Counter(
        key for line in lines for key, value in _parse_pairs(line) if has_numeric_prefix(value) and key != "time"
    )
    plain_row_count = sum(has_numeric_prefix(line) and not _parse_pairs(line) for line in lines)
    return max(key_counts.values(), default=0) > max(plain_row_count, 1)


def read_key_value_lines(raw_lines: Iterable[str], request: ReadRequest, file_name: str) -> pd.DataFrame:
    """Return a column for each requested or frequent key. A timestamp before the first key is the column `time`."""
    lines = [line.strip() for line in raw_lines]
    pairs_by_line = _normalise_keys([*map(_parse_pairs, lines)], request)
    key_counts = Counter(key for pairs in pairs_by_line for key, _ in pairs)
    header = Header(key_counts)
    requested_keys = {header.names[index] for index in header.find_by_patterns(request)}
    min_count = _MIN_KEY_FRACTION * max(key_counts.values(), default=0)
    needed_keys = requested_keys | {header.names[index] for index in header.find_by_patterns(request.where_columns)}
    names = [key for key, count in key_counts.items() if key in needed_keys or count >= min_count]
    time_keys = {"time", *(header.names[index] for index in header.find_by_patterns(request.source.time))}
    reading_keys = (requested_keys or set(names)) - time_keys

    rows: dict[int, dict[str, str]] = {}
    excluded_counts: Counter[str] = Counter()
    for line_number, (line, pairs) in enumerate(zip(lines, pairs_by_line, strict=True), 1):
        row = dict(pairs)
        if not line:
            excluded_counts[EMPTY_LINES] += 1
        elif line.startswith("#") or reading_keys.isdisjoint(row):
            excluded_counts[STATUS_LINES] += 1
        elif len(row) == len(pairs):
            rows[line_number] = row
        elif request.source.skip_broken:
            excluded_counts[BROKEN_LINES] += 1
        else:
            hint = "To exclude such lines, set `skip_broken = true`."
            raise SensorRobustError(f"{file_name}, line {line_number}: {quote_value(line)} has a duplicate key. {hint}")
    if len(reading_keys) > 1 and all(len(row.keys() & reading_keys) == 1 for row in rows.values()):
        raise SensorRobustError(
            f"{file_name} has each of {', '.join(sorted(reading_keys))} on a separate line, so they cannot be grouped "
            'into rows. Print them on one line, or join them yourself with `data = "module:function"`.'
        )

    # If a row is as wide as a complete one but lacks a requested key, that key was renamed.
    complete_width = min((len(row) for row in rows.values() if requested_keys <= row.keys()), default=len(key_counts))
    regular_line_numbers = {
        line_number for line_number, row in rows.items() if requested_keys <= row.keys() or len(row) < complete_width
    }
    irregular_lines = [
        (line_number, line)
        for line_number, line in enumerate(lines, 1)
        if line and line_number not in regular_line_numbers
    ]
    validate_no_format_change(file_name, irregular_lines, sorted(regular_line_numbers), request.source.skip_lines)
    validate_shape(file_name, len(rows), len(names))
    columns = [_strip_unit_suffix([row.get(key, "") for row in rows.values()]) for key in names]
    return build_frame(names, (pa.array(cells, pa.string()) for cells in columns), [*rows], excluded_counts)


def _normalise_keys(pairs_by_line: list[_Pairs], request: ReadRequest) -> list[_Pairs]:
    """Spell keys as in the most common key sequence.

    Only lines that have most of its keys are changed, so the `t` in `t=900 heap=3` does not become `T`.
    """
    key_sequences = [tuple(key for key, _ in pairs) for pairs in pairs_by_line]
    sequence_counts = Counter(key_sequences)
    header = Header({key for keys in sequence_counts for key in keys} - {"time"})
    requested_keys = {
        normalise_name(header.names[index]) for index in header.find_by_patterns(request) or range(len(header.names))
    }
    candidates = (keys for keys in sequence_counts if requested_keys & {*map(normalise_name, keys)})
    canonical_header = Header(max(candidates, key=sequence_counts.__getitem__, default=()))
    reading_keys = {*map(normalise_name, canonical_header.names)} - {"time"}
    replacements = {}
    for keys in sequence_counts:
        new_keys = tuple(_get_canonical_key(key, keys, canonical_header) for key in keys)
        if new_keys != keys and 2 * len(reading_keys & {*map(normalise_name, keys)}) > len(reading_keys):
            replacements[keys] = new_keys
    normalised_lines = []
    for keys, pairs in zip(key_sequences, pairs_by_line, strict=True):
        if keys in replacements:
            pairs = [(key, value) for key, (_, value) in zip(replacements[keys], pairs, strict=True)]
        normalised_lines.append(pairs)
    return normalised_lines


def _get_canonical_key(key: str, line_keys: Sequence[str], canonical_header: Header) -> str:
    """Return the spelling of `key` in `canonical_header`, unless it is ambiguous or already among `line_keys`."""
    indices = canonical_header.find_by_name(key)
    if len(indices) == 1 and canonical_header.names[indices[0]] not in line_keys:
        return canonical_header.names[indices[0]]
    return key


def _strip_unit_suffix(cells: list[str]) -> list[str]:
    """Remove the most common unit. A cell with another, such as "kOhm" among "Ohm", is kept and rejected later."""
    matches = [_VALUE_AND_UNIT.fullmatch(cell) for cell in cells]
    unit_counts = Counter(match[2] for match in matches if match)
    common_unit = max(unit_counts, key=unit_counts.__getitem__, default=None)
    return [match[1] if match and match[2] == common_unit else cell for cell, match in zip(cells, matches, strict=True)]
