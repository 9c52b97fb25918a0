"""Resolve and validate the role of each column, and add the columns of `path_pattern`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pyarrow as pa

from pytest_sensorrobust.plugin_api import SensorRobustError

from .._options import RecordingOptions, compile_pattern
from ..readers.column_names import normalise_name
from ..readers.protocol import ReadRequest
from ..readers.table import Table

_ROLES = ("target", "time", "channels", "covariates")


def build_read_request(options: RecordingOptions) -> ReadRequest:
    """Build the request for the columns that a reader must find in each file."""
    group_names = [name for name in (options.exposure, options.unit_id) if name and name != "file"]
    text_names = [*options.time, *group_names]
    if options.is_classification:
        text_names += options.target
    names = dict.fromkeys([*options.channels, *options.covariates, *options.target, *text_names])
    request = ReadRequest([name for name in names if name not in options.path_columns], options, text_names)
    request.targets = options.target
    if options.where:
        request.where_columns = options.where.column_names
    return request


def expand_column_globs(options: RecordingOptions, table: Table) -> RecordingOptions:
    """Return `options` with each glob replaced by the matching columns. `time` defaults to a time index."""
    if table.time_index_name and not options.time:
        options = replace(options, time=[table.time_index_name])
    return replace(options, **{role: table.expand_patterns(getattr(options, role)) for role in _ROLES})  # type: ignore[arg-type]


def validate_same_columns(
    expected: RecordingOptions, actual: RecordingOptions, expected_file_name: str, actual_file_name: str
) -> None:
    """Raise if a glob expands to different columns in two files."""
    for role in _ROLES:
        expected_columns = {normalise_name(name): name for name in getattr(expected, role)}
        actual_columns = {normalise_name(name): name for name in getattr(actual, role)}
        unmatched_columns = expected_columns.keys() ^ actual_columns.keys()
        if not unmatched_columns:
            continue
        column = min(unmatched_columns)
        if column in expected_columns:
            name, present_in, absent_from = expected_columns[column], expected_file_name, actual_file_name
        else:
            name, present_in, absent_from = actual_columns[column], actual_file_name, expected_file_name
        raise SensorRobustError(
            f"`{role}` matches {name!r} in {present_in}, and {absent_from} has no such column. List the model's "
            f"columns in `{role}` by name, or exclude the files that lack one."
        )


def validate_disjoint_roles(options: RecordingOptions, table: Table) -> None:
    """Raise if a column has two roles, except `time` and `covariates`. With a target as input, any model passes."""
    columns_by_role = {role: {table.get_column_index(name): name for name in getattr(options, role)} for role in _ROLES}
    for first_role, second_role in combinations(_ROLES, 2):
        if (first_role, second_role) == ("time", "covariates"):
            continue
        for column_index in columns_by_role[first_role].keys() & columns_by_role[second_role].keys():
            name = columns_by_role[first_role][column_index]
            consequence = ""
            if first_role == "target" and second_role != "time":
                consequence = ", which leaks the target to the model"
            raise SensorRobustError(
                f"The column {name!r} is in both `{first_role}` and `{second_role}`{consequence}. Remove it from "
                f"`{second_role}`, or narrow the glob."
            )


def add_path_columns(table: Table, files: Sequence[Path], base_directory: Path, options: RecordingOptions) -> None:
    """Add a column to `table` for each named group of `path_pattern`."""
    if options.path_pattern is None:
        return
    if not files or not options.path_columns:
        raise SensorRobustError(
            f"`path_pattern` requires files and a named group such as (?P<gas>[a-z]+), got {options.path_pattern!r} "
            f"and {len(files)} files."
        )
    pattern = compile_pattern(options.path_pattern, "path_pattern")
    matches = []
    for file in files:
        relative_path = file.as_posix().removeprefix(f"{base_directory.as_posix()}/")
        match = pattern.search(file.name) or pattern.search(relative_path)
        if not match:
            raise SensorRobustError(f"`path_pattern` does not match {relative_path!r}. Change it, or narrow `path`.")
        matches.append(match)
    for group in options.path_columns:
        if table.header.find_by_name(group):
            raise SensorRobustError(
                f"The group {group!r} of `path_pattern` conflicts with a column of {table.name}. Rename the group."
            )
        value_by_file = pa.array([match[group] or "" for match in matches])
        table.add_column(group, value_by_file.take(table.repeat_per_row(range(len(files)))))
