"""Find the specs that `testpaths` excludes. This also runs in projects that do not use the plugin, so keep it fast."""

import os
import re
from collections.abc import Iterator
from fnmatch import translate
from pathlib import Path

import pytest

from .options import SPEC_SUFFIX


def find_specs_outside_testpaths(config: pytest.Config) -> list[Path]:
    """Return the specs that pytest would collect if `testpaths` were not set."""
    if config.args_source is not pytest.Config.ArgsSource.TESTPATHS or config.getoption("sensor_spec"):
        return []

    def is_ignored(spec_path: Path) -> bool:
        paths = [path for path in (spec_path, *spec_path.parents) if config.rootpath in path.parents]
        return any(config.hook.pytest_ignore_collect(collection_path=path, config=config) for path in paths)

    # pytest_ignore_collect is far slower than listing a directory, so it is called only for the specs found.
    return sorted(spec_path for spec_path in _iter_spec_files(config) if not is_ignored(spec_path))


def _iter_spec_files(config: pytest.Config) -> Iterator[Path]:
    excluded_paths = {
        os.path.normpath(config.rootpath / path) for path in (*config.args, *(config.option.ignore or ()))
    }
    is_pruned = re.compile("|".join(map(translate, ["__pycache__", *config.getini("norecursedirs")]))).match
    root = str(config.rootpath)
    pending_directories = [root]
    while pending_directories:
        directory = pending_directories.pop()
        if directory in excluded_paths:
            continue
        try:
            entries = {entry.name: entry for entry in os.scandir(directory)}
        except OSError:  # For example, no permission to list the directory.
            continue
        if directory != root and ("pyvenv.cfg" in entries or "conda-meta" in entries):
            continue
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if not is_pruned(name):
                    pending_directories.append(entry.path)
            elif name.lower().endswith(SPEC_SUFFIX) and entry.path not in excluded_paths:
                yield Path(entry.path)
