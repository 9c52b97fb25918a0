"""Detect readings that were classified as status lines because the logger changed its format within a file."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from pytest_sensorrobust.plugin_api import SensorRobustError

from .protocol import quote_value

_TIMESTAMP = re.compile(r"\b\d+(?:(?::\d\d)+(?:\.\d+)?|(?:[-/.]\d+){2})")
_VALUE = re.compile(r"(?:^|[:=,;|\t]|(?<=\d) ) *[-+]?\d")
_NUMBER = re.compile(r"[-+]?\d[\d.]*")
_MIN_RUN_LENGTH = 20
_MAX_DISTINCT_BOOT_LOOP_LINES = 5


def validate_no_format_change(
    file_name: str,
    status_lines: Sequence[tuple[int, str]],
    data_line_numbers: Any,
    skip_lines: str | None,
    file_ends: Any = (),
) -> None:
    """Reject long runs of `status_lines` with one template and varying values, if they exceed a third of the rows.

    Concatenated files are validated separately. `file_ends` has the last line number of each file but the last.
    """
    bounds = [0, len(data_line_numbers)]
    if len(file_ends):
        bounds[1:1] = np.searchsorted(data_line_numbers, file_ends, "right")
    for file_index, file_status_lines in groupby(status_lines, lambda entry: bisect_left(file_ends, entry[0])):
        start, stop = bounds[file_index], bounds[file_index + 1]
        _validate_status_lines(file_name, list(file_status_lines), data_line_numbers[start:stop], skip_lines)


def _validate_status_lines(
    file_name: str, status_lines: Sequence[tuple[int, str]], data_line_numbers: Any, skip_lines: str | None
) -> None:
    row_count = len(data_line_numbers)
    if len(status_lines) < max(_MIN_RUN_LENGTH, row_count / 3):
        return
    runs = defaultdict(list)
    next_rows = np.searchsorted(data_line_numbers, [line_number for line_number, _ in status_lines])
    for (line_number, text), next_row in zip(status_lines, next_rows, strict=True):
        is_ignored = text.startswith("#") or (skip_lines and re.search(skip_lines, text))
        if not is_ignored and len(_VALUE.findall(_TIMESTAMP.sub("", text))) > 1:
            runs[next_row, _NUMBER.sub("0", text)].append((line_number, text))
    readings = [entry for run in runs.values() if _is_run_of_readings(run) for entry in run]
    if 3 * len(readings) > row_count:
        line_number, text = min(readings)
        raise SensorRobustError(
            f"{file_name}, line {line_number}: {quote_value(text)} and {len(readings) - 1:,} similar lines appear to "
            f"contain readings in a different format from the {row_count:,} data rows. Use one format and the same "
            "names throughout; or, if these are status lines, set `skip_lines`."
        )


def _is_run_of_readings(run: Sequence[tuple[int, str]]) -> bool:
    if len(run) < _MIN_RUN_LENGTH:
        return False
    return len({_TIMESTAMP.sub("", text) for _, text in run}) > _MAX_DISTINCT_BOOT_LOOP_LINES
