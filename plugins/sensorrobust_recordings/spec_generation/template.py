"""Generate the `[sensor]` table for a data file, as a template that the user completes."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pytest_sensorrobust.plugin_api import SensorRequest, SensorRobustError

from ..readers.protocol import BROKEN_LINES
from ..rows.recording import load_recording
from ..rows.sentinels import format_sentinel
from ..timestamps.types import compute_median_step
from .profiling import FileProfile, format_duration

_KEEP_DUPLICATES_LINE = 'duplicates = "keep"  # Some rows have the same timestamp. Or "first", "last" or "mean".'
_FILE_ORDER_LINE = 'order = "file"  # A clock reset starts a new segment. If the rows are only unsorted, use "time".'
_FALLBACK_LINES = ([_FILE_ORDER_LINE], [_KEEP_DUPLICATES_LINE], [_FILE_ORDER_LINE, _KEEP_DUPLICATES_LINE])


def draft_keys(path: Path, base_directory: Path) -> str:
    """Return commented TOML for the file `path`. It sets no `target`, because only the user knows that column."""
    profile = FileProfile(path)
    lines = [f"path = {_format_string(Path(os.path.relpath(path, base_directory)).as_posix())}"]
    if not profile.table.has_header:
        lines += [
            "# The file has no header. Rename its columns here and below.",
            f"columns = {_format_array(profile.table.header.names)}",
        ]
    sheet = profile.table.attrs.get("sheet")
    if sheet:
        lines.append(f"sheet = {_format_string(sheet)}")
    lines += [*_generate_column_lines(profile), *_generate_time_lines(profile), *_generate_unit_lines(profile)]
    missing_markers = dict.fromkeys(marker for column in profile.columns for marker in column.missing_markers)
    missing_list = ", ".join([*map(format_sentinel, profile.sentinels), *map(_format_string, missing_markers)])
    if missing_list:
        lines.append(f"missing = [{missing_list}]  # Likely missing-value codes. Move a real reading to `genuine`.")
    else:
        lines.append('# missing = [-999, "ERR"]  # The logger\'s missing-value codes.')
    broken_count = profile.table.excluded_counts[BROKEN_LINES]
    if broken_count:
        lines.append(f"skip_broken = true  # Drops {broken_count:,} lines with an invalid time or cell count.")
    lines.append("# baseline = { first = 10 }  # The reading in clean air, which site_blocking needs.")
    lines += map(_format_issue_comment, profile.issues)
    return "\n".join(_add_keys_needed_to_load(lines, base_directory)) + "\n"


def _add_keys_needed_to_load(lines: list[str], base_directory: Path) -> list[str]:
    """Return `lines` plus the fewest keys with which the file loads. As a last resort, `time` is commented out."""
    error_message = _explain_load_failure(lines, base_directory)
    if error_message is None:
        return lines
    for extra_lines in _FALLBACK_LINES:
        if _explain_load_failure(lines + extra_lines, base_directory) is None:
            return lines + extra_lines
    comment = _format_issue_comment(error_message)
    if comment not in lines:
        lines = [*lines, comment]
    lines_without_time = [f"# {line}" if line.startswith("time = ") else line for line in lines]
    if _explain_load_failure(lines_without_time, base_directory) is None:
        return lines_without_time
    return lines


def _explain_load_failure(lines: list[str], base_directory: Path) -> str | None:
    """Load the recording that the TOML `lines` describe. Return the error message, or None on success."""
    try:
        load_recording(SensorRequest(options=tomllib.loads("\n".join(lines)), base_directory=base_directory, seed=0))
    except SensorRobustError as error:
        return str(error)
    return None


def _generate_unit_lines(profile: FileProfile) -> Iterator[str]:
    if profile.unit_column:
        unit_names = profile.unit_names
        yield f"unit_id = {_format_string(profile.unit_column)}  # {len(unit_names):,} units. Limits hold on each."
        yield f"# trained_units = {_format_array(unit_names[:1])}  # The units that the model was trained on."


def _has_libsvm_columns(profile: FileProfile) -> bool:
    names = [column.name for column in profile.columns]
    if len(names) < 3 or names[0] != "class":
        return False
    return all(re.fullmatch(r"f\d+|concentration", name) for name in names[1:])


def _generate_column_lines(profile: FileProfile) -> Iterator[str]:
    if _has_libsvm_columns(profile):
        yield 'channels = ["f*"]'
        yield "# Choose the target. Without one, only limits such as max_flip_rate apply."
        yield '# target = "class"'
        yield '# task = "classification"'
        return
    yield "# The numeric columns. Keep the sensor's raw signals, in the model's order; remove the target."
    if profile.quantity_column:
        yield f"# Long format: each name in {_format_string(profile.quantity_column)} counts as a column."
    yield "channels = ["
    for column in profile.columns:
        if column.is_numeric:
            prefix = "" if column.is_usable else "# "
            comment = "; ".join([column.value_summary, *column.notes])
            yield f"    {prefix}{_format_string(column.name)},  # {comment}"
    yield "]"
    yield "# covariates = []  # Additional inputs that no operator perturbs, such as temperature."
    yield '# target = ""  # The column of true values. Without one, only limits such as max_mean_deviation apply.'
    text_names = [column.name for column in profile.columns if column.is_text]
    if text_names:
        yield f'# task = "classification"  # If the target contains labels. Text columns: {_format_array(text_names)}'


def _generate_time_lines(profile: FileProfile) -> Iterator[str]:
    if not profile.time_columns:
        yield '# time = ""  # No time column was found. Without one, rows count as evenly spaced.'
    else:
        if len(profile.time_columns) == 1:
            time_line = f"time = {_format_string(profile.time_columns[0])}"
        else:
            time_line = f"time = {_format_array(profile.time_columns)}"
        if profile.time_steps.any():
            time_line += f"  # A row every {format_duration(compute_median_step(profile.time_steps))}."
        yield time_line
    if profile.time_format:
        yield f'time_format = "{profile.time_format}"  # CHECK: the time format is ambiguous.'
    timestamps = profile.timestamps
    if timestamps and timestamps.has_dates:
        median = np.datetime64(int(np.median(timestamps.microseconds)) + (timestamps.offset or 0), "us")
        yield f"# trained_until = {median.astype('datetime64[s]')}  # Earlier rows are training data, and not scored."
    else:
        yield '# trained_on = ["train.csv"]  # The training data. With none, every row is scored.'


def _format_issue_comment(issue: str) -> str:
    return f"# To resolve: {_escape_unprintable(issue)}"


def _escape_unprintable(text: str) -> str:
    characters = text.encode(errors="replace").decode()
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in characters)


def _format_string(text: str) -> str:
    """Format `text` as a TOML string."""
    return _escape_unprintable(json.dumps(text, ensure_ascii=False))


def _format_array(texts: Iterable[str]) -> str:
    """Format `texts` as a TOML array of strings."""
    return f"[{', '.join(map(_format_string, texts))}]"
