"""Separate the training data from the rows to score."""

import filecmp
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pytest_sensorrobust.plugin_api import SensorRobustError, build_unknown_name_error

from ..readers.cell_patterns import Mask
from ..timestamps.types import SECOND, Timestamps
from .rows import RowSelection

LEAKAGE_EXPLANATION = "Scoring a model on its training data overestimates its accuracy."
_MAX_LISTED_UNITS = 20


@dataclass(frozen=True)
class TrainingSplit:
    """The row masks that `trained_until` and `trained_units` define. All fields are None if neither is set."""

    unscored_mask: Mask | None = None
    training_mask: Mask | None = None
    trained_until: Any = None
    """In the recording's local time."""


def split_rows(rows: RowSelection) -> TrainingSplit:
    """Split `rows`. Rows before `trained_until` are never scored; those of `trained_units` are the training data."""
    trained_units = resolve_unit_names(rows, "trained_units")
    is_trained_unit = None
    if trained_units:
        is_trained_unit = np.isin(rows.unit_names, trained_units)[rows.unit_indices]
    if rows.options.trained_until is None:
        if trained_units and len(trained_units) == len(rows.unit_names):
            raise SensorRobustError(
                f"`trained_units` lists all {len(trained_units)} units, which leaves no rows to score. Set "
                "`trained_until`."
            )
        return TrainingSplit(is_trained_unit, is_trained_unit)
    is_before_cutoff, trained_until = _find_rows_before_cutoff(rows.options.trained_until, rows)
    if is_trained_unit is None:
        return TrainingSplit(is_before_cutoff, is_before_cutoff, trained_until)
    training_mask = is_before_cutoff & is_trained_unit
    units_without_rows = np.setdiff1d(rows.unit_indices[is_trained_unit], rows.unit_indices[training_mask]).tolist()
    if units_without_rows:
        unit_name = rows.unit_names[units_without_rows[0]]
        raise SensorRobustError(
            f"The unit {unit_name!r} has no rows before `trained_until` ({rows.options.trained_until}), so no model "
            "was trained on it. Remove it from `trained_units`, or choose a later time."
        )
    return TrainingSplit(is_before_cutoff, training_mask, trained_until)


def resolve_unit_names(rows: RowSelection, key: str) -> tuple[str, ...]:
    """Return the units that the option `key` lists. With `unit_id = "file"`, a unique file stem is an alias."""
    requested_names = [str(name) for name in getattr(rows.options, key)]
    if requested_names and not rows.unit_names:
        raise SensorRobustError(
            f'`{key}` requires `unit_id`. Set it to the column that identifies the unit of each row, or to "file".'
        )
    removed_units = set(rows.where.removed_units if rows.where else ())
    unit_names = [*rows.unit_names, *sorted(removed_units)]
    unit_by_alias = {unit: unit for unit in unit_names}
    if requested_names and rows.options.unit_id == "file":
        stem_counts = Counter(Path(unit).stem for unit in unit_names)
        unit_by_stem = {Path(unit).stem: unit for unit in unit_names if stem_counts[Path(unit).stem] == 1}
        unit_by_alias = unit_by_stem | unit_by_alias
    for name in requested_names:
        if name not in unit_by_alias:
            raise build_unknown_name_error("unit", name, rows.unit_names, where=f"`{key}`")
        if key == "trained_units" and unit_by_alias[name] in removed_units:
            raise SensorRobustError(
                f"`trained_units` lists {name!r}, but `where` excludes all its rows. Let `where` select the unit; to "
                "leave it out of checks, add it to `skip_units`."
            )
    return tuple(dict.fromkeys(unit_by_alias[name] for name in requested_names))


def resolve_skipped_units(rows: RowSelection) -> tuple[str, ...]:
    """Return the units of `skip_units` that have rows."""
    skipped_units = resolve_unit_names(rows, "skip_units")
    return tuple(name for name in skipped_units if name in rows.unit_starts)


def validate_no_lost_units(rows: RowSelection) -> None:
    """Raise if `where` leaves no row of a unit that it does not deselect, which would then escape every check."""
    if rows.where is None:
        return
    skipped_units = resolve_unit_names(rows, "skip_units")
    lost_units = [name for name in rows.where.lost_units if name not in skipped_units]
    if lost_units:
        raise SensorRobustError(
            f"`where` = {rows.options.where.format_settings()} leaves no row of {len(lost_units):,} unit(s), which no "
            f"check would cover: {', '.join(map(repr, lost_units[:_MAX_LISTED_UNITS]))}. If that is intended, add "
            f"them to `skip_units`, or list the others in `where` under {rows.options.unit_id!r}."
        )


def _find_rows_before_cutoff(trained_until: Any, rows: RowSelection) -> tuple[Mask, Any]:
    """Return a mask of the rows before `trained_until`, and that time in the recording's local time.

    The mask includes all rows of an exposure that starts before `trained_until`.
    """
    if rows.timestamps is None:
        raise SensorRobustError(
            "`trained_until` requires `time`. Set `time` to the time column, or list files in `trained_on`."
        )
    cutoff, local_cutoff = _parse_cutoff(trained_until, rows.timestamps)
    is_before: Mask = rows.microseconds < cutoff
    if rows.options.exposure:
        exposure_lengths = np.diff(rows.segment_starts, append=len(rows))
        is_before = np.repeat(np.logical_or.reduceat(is_before, rows.segment_starts), exposure_lengths)
    else:
        _validate_no_reset_before_cutoff(trained_until, rows, is_before)
    if is_before.all() or not is_before.any():
        purpose = "score" if is_before.any() else "train on"
        raise SensorRobustError(
            f"`trained_until` is {trained_until}, which leaves no rows to {purpose}: "
            f"the recording runs from {rows.timestamps.format_range()}. Choose a time in between."
        )
    return is_before, local_cutoff


def _validate_no_reset_before_cutoff(trained_until: Any, rows: RowSelection, is_before: Mask) -> None:
    """Raise if a clock reset would turn rows that follow scored ones into training rows, which are never checked."""
    returns_to_training = is_before[1:] & ~is_before[:-1] & (rows.part_ids[1:] == rows.part_ids[:-1])
    if returns_to_training.any():
        raise rows.build_cell_error(
            rows.options.time[-1],
            int(returns_to_training.argmax()) + 1,
            f"is before `trained_until` ({trained_until}), but follows later rows, so the clock was reset and the row "
            "would not be scored. Correct the times, or put the training rows in a file of their own for `trained_on`.",
        )


def _parse_cutoff(trained_until: Any, timestamps: Timestamps) -> tuple[float, Any]:
    """Return `trained_until` in the microseconds of `timestamps`, and in the recording's local time."""
    if not timestamps.has_dates:
        if isinstance(trained_until, bool) or not isinstance(trained_until, int | float):
            raise SensorRobustError(
                "`trained_until` must be a number of seconds because the recording's timestamps have no date, got "
                f"{trained_until!r}. If the timestamps are dates, set `time_format`."
            )
        return np.round(trained_until * SECOND), float(trained_until)
    timestamp = _parse_timestamp(trained_until)
    if timestamp.tzinfo and timestamps.offset is None:
        raise SensorRobustError(
            f"`trained_until` has a UTC offset ({trained_until}), but the recording's timestamps have none. Remove "
            "the offset, or set `utc_offset`."
        )
    local_cutoff = timestamps.convert_datetime(timestamp)
    return int(local_cutoff.astype(np.int64)) - (timestamps.offset or 0), local_cutoff


def _parse_timestamp(value: Any) -> pd.Timestamp:
    if (isinstance(value, date) and value is not pd.NaT) or (isinstance(value, str) and value[:4].isdigit()):
        with suppress(ValueError):
            return pd.to_datetime(value, format="ISO8601")
    raise SensorRobustError(f"`trained_until` must be a timestamp such as 2004-05-09T18:00:00, got {value!r}.")


def exclude_training_files(
    files: list[Path], training_files: list[Path], path_option: list[str] | None, base_directory: Path
) -> list[Path]:
    """Return `files` without the training files that a glob in `path_option` matched.

    A training file that `path_option` names explicitly is an error, and so is a copy of one.
    """
    explicit_files = {base_directory / name for name in path_option or ()}
    training_files_by_size: dict[int, list[Path]] = {}
    for file in training_files:
        training_files_by_size.setdefault(file.stat().st_size, []).append(file)
    scored_files = []
    for file in files:
        same_size_files = training_files_by_size.get(file.stat().st_size, [])
        if file not in explicit_files and any(map(file.samefile, same_size_files)):
            continue
        for training_file in same_size_files:
            if filecmp.cmp(file, training_file, shallow=False):
                relation = f"a copy of {training_file.name} in `trained_on`"
                if file.samefile(training_file):
                    relation = "also in `trained_on`"
                raise SensorRobustError(
                    f"{file.name} in `path` is {relation}. {LEAKAGE_EXPLANATION} Remove it from `path`."
                )
        scored_files.append(file)
    if files and not scored_files:
        raise SensorRobustError(
            "Every file in `path` is also in `trained_on`, which leaves no file to score. Narrow `trained_on`."
        )
    return scored_files
