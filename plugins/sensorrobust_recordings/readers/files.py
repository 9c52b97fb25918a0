"""Find the files that a spec names, and read each with the reader for its format."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_sensorrobust.plugin_api import (
    FileReader,
    SensorRobustError,
    build_unknown_name_error,
    errors_from,
    get_file_readers,
    import_object,
)

from .._options import SourceOptions
from .protocol import ReadRequest
from .size_limits import MAX_TOTAL_BYTES, validate_size
from .table import Table

_MAX_CONCATENATED_FILES = 1000
_LFS_POINTER_PREFIX = b"version https://git-lfs"
_EXCEL_LOCK_FILE_PREFIX = "~$"


def find_files(patterns: Sequence[str], base_directory: Path, key: str) -> list[Path]:
    """Expand the paths and globs in `patterns`. The matches of a glob are in natural order: batch2 before batch10."""
    files: dict[Path, Path] = {}
    for pattern in patterns:
        for file in _expand_pattern(pattern, base_directory, key):
            files.setdefault(file.resolve(), file)
    if not files:
        raise SensorRobustError(f"`{key}` must name at least one file, got an empty list.")
    validate_size(f"`{key}`", sum(file.stat().st_size for file in files), MAX_TOTAL_BYTES, "bytes")
    return list(files.values())


def _expand_pattern(pattern: str, base_directory: Path, key: str) -> list[Path]:
    expanded_pattern = os.path.expanduser(pattern)  # noqa: PTH111
    literal_path = base_directory / expanded_pattern
    if literal_path.is_dir():
        raise SensorRobustError(
            f'`{key}` must name files, got the directory {pattern!r}. Use a glob such as "{pattern}/*.csv".'
        )
    if literal_path.is_file():
        return [literal_path]
    names = glob.glob(expanded_pattern, root_dir=base_directory, recursive=True)  # noqa: PTH207
    paths = [base_directory / name for name in sorted(names, key=_build_natural_sort_key)]
    files = [path for path in paths if path.is_file() and not path.name.startswith(_EXCEL_LOCK_FILE_PREFIX)]
    if not files:
        hint = f"Add the file to that directory, or correct `{key}`."
        raise SensorRobustError(f"`{key}` is {pattern!r}, which matches no file in {base_directory}. {hint}")
    return files


def _build_natural_sort_key(name: str) -> list[tuple[int, str]]:
    return [(int(part) if index % 2 else 0, part) for index, part in enumerate(re.split(r"([0-9]+)", name))]


def find_source_files(source: SourceOptions, base_directory: Path, section: str) -> list[Path]:
    """Return the files that `source.path` matches, or an empty list if `source.data` is set."""
    if (source.path is None) == (source.data is None):
        actual = "neither" if source.path is None else "both"
        raise SensorRobustError(f"{section} needs either `path`, for files, or `data`, for a DataFrame, got {actual}.")
    if source.path is None:
        return []
    return find_files(source.path, base_directory, "path")


def _build_display_names(files: Sequence[Path], base_directory: Path) -> list[str]:
    """Return paths relative to `base_directory` or, if a file is outside it, to the common parent of `files`."""
    paths = [os.path.abspath(file) for file in files]  # noqa: PTH100
    prefix = os.path.abspath(base_directory).rstrip(os.sep) + os.sep  # noqa: PTH100
    if not all(path.startswith(prefix) for path in paths):
        prefix = os.path.commonpath({os.path.dirname(path) for path in paths}).rstrip(os.sep) + os.sep  # noqa: PTH120
    return [path.removeprefix(prefix).replace(os.sep, "/") for path in paths]


def read_tables(
    files: Sequence[Path], base_directory: Path, request: ReadRequest, *, concatenate: bool
) -> Iterator[tuple[Sequence[Path], Table]]:
    """Yield each table with its files. If `files` is empty, yield the table of the `data` option.

    If `concatenate` is true, consecutive small files may be concatenated into one table.
    """
    if not files:
        yield (), _load_data_table(request.source, base_directory)
    named_files = [*zip(files, _build_display_names(files, base_directory), strict=True)]
    start = 0
    while start < len(files):
        request.pending_files = named_files[start : start + _MAX_CONCATENATED_FILES] if concatenate else ()
        table = read_table(*named_files[start], request)
        stop = start + len(table.line_offsets)
        yield files[start:stop], table
        start = stop


def read_table(file: Path, display_name: str, request: ReadRequest) -> Table:
    """Read `file`, which error messages call `display_name`."""
    reader = _select_reader(file, request.source.format)
    try:
        with errors_from(
            f"Cannot read {display_name} as {reader.name}: the reader", "Export it again, or set `format`."
        ):
            with file.open("rb") as stream:
                if stream.read(len(_LFS_POINTER_PREFIX)) == _LFS_POINTER_PREFIX:
                    raise SensorRobustError(f"{display_name} is a Git LFS pointer, not the data. Run `git lfs pull`.")
            frame = reader.read(file, request)
    except SensorRobustError as error:
        message = str(error)
        # Readers report only the base name, which is not unique across directories.
        if display_name not in message:
            message = message.replace(file.name, display_name)
        raise SensorRobustError(message) from error.__cause__
    return Table(frame, display_name, request.source)


def _select_reader(file: Path, format_name: str | None) -> FileReader:
    readers = {reader.name: reader for reader in get_file_readers()}
    if format_name not in (None, *readers):
        raise build_unknown_name_error("format", format_name, readers)
    candidates = [name for name in readers if file.name.lower().endswith(tuple(map(str.lower, readers[name].suffixes)))]
    if format_name or len(candidates) == 1:
        return readers[format_name or candidates[0]]
    if candidates:
        raise SensorRobustError(
            f"The readers {' and '.join(candidates)} support {file.name}. Set `format` to select one."
        )
    raise SensorRobustError(
        f"No reader supports the suffix of {file.name}. Set `format` to one of {', '.join(sorted(readers))}, "
        'or read it yourself with `data = "module:function"`.'
    )


def _load_data_table(source: SourceOptions, base_directory: Path) -> Table:
    """Load `source.data`: a DataFrame, a function that returns one, or the import path of either."""
    data = source.data
    display_name = "DataFrame"
    if isinstance(source.data, str):
        data = import_object(source.data, base_directory)
        display_name = source.data
    with errors_from("The function in `data`"):
        if callable(data):
            data = data()
    return Table(data, display_name, source)
