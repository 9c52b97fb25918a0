"""Collect the specs that the options name, and decide whether the built-in spec runs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest

from .._bench.spec import BUILTIN_SPEC, Spec
from .._types.errors import SensorRobustError
from .options import MARKER, SPEC_SUFFIX
from .resources.run import RunContext, get_run_context
from .resources.specs import get_spec_key, get_spec_path
from .spec_items import CheckItem, ErrorItem, SpecFile

_IGNORED_BY_DEFAULT = ("__pycache__", ".*", "*.egg", "_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}")


def add_spec_items(
    session: pytest.Session, items: list[pytest.Item], ignored_paths: list[Path], unfinished_collector_ids: set[str]
) -> None:
    """Extend `items` in place. `unfinished_collector_ids` holds the collectors that were skipped or failed."""
    run = get_run_context(session.config)
    spec_paths = [get_spec_path(spec_option) for spec_option in run.options.specs]
    needs_spec = run.options.models and not spec_paths and not unfinished_collector_ids
    if needs_spec and not _may_have_user_limits(run.config, items, ignored_paths):
        spec_paths = [BUILTIN_SPEC]
    for path in spec_paths:
        collected_checks = {(get_spec_key(item.path), item.name) for item in items if isinstance(item, CheckItem)}
        collector = SpecFile.from_spec_path(Path(os.path.normpath(path)), session, collected_checks)
        if collector.nodeid not in unfinished_collector_ids:
            items += session.genitems(collector)
    run.models.set_collected_specs(iter_item_specs(run, items))


def iter_item_specs(run: RunContext, items: list[pytest.Item]) -> Iterator[Spec | None]:
    """Yield the spec of each item that checks a model, or None for a test that has no bound spec."""
    for item in items:
        if isinstance(item, CheckItem):
            yield item.spec
        elif "sensor_bench" in getattr(item, "fixturenames", ()):
            with suppress(SensorRobustError):  # The test reports the error when it runs.
                yield run.specs.get_bound_spec(item)


def _may_have_user_limits(config: pytest.Config, items: list[pytest.Item], ignored_paths: list[Path]) -> bool:
    """Return whether the project may define limits, collected or not. The built-in spec must never replace them."""
    return (
        config.args_source is pytest.Config.ArgsSource.ARGS
        or any(config.getoption(name, None) for name in ("ignore", "ignore_glob", "deselect", "lf"))
        or any(not _is_ignored_by_default(path) for path in ignored_paths)
        or any(item.get_closest_marker(MARKER) for item in items)
        # Includes files that this run does not collect: outside `testpaths`, or above the invocation directory.
        or any(_contains_limits(path, config) for path in _iter_source_files(config.rootpath))
    )


def _contains_limits(path: Path, config: pytest.Config) -> bool:
    is_test_module = any(fnmatch(path.name, pattern) for pattern in config.getini("python_files"))
    if not is_test_module:
        return path.name.lower().endswith(SPEC_SUFFIX.lstrip("."))  # Also matches a misnamed "co_sensor.toml".
    return path.is_file() and re.search(rb"\bsensor_(bench|model)\b", path.read_bytes()) is not None


def _is_ignored_by_default(path: Path) -> bool:
    if not path.is_dir():
        return False
    return _is_tool_directory(path) or any(fnmatch(path.name, pattern) for pattern in _IGNORED_BY_DEFAULT)


def _is_tool_directory(directory: Path) -> bool:
    """Return whether `directory` belongs to git or npm, or is a virtual environment."""
    return directory.name in (".git", "node_modules") or any(
        os.path.exists(directory / name)  # noqa: PTH110 (Path.exists raises without permission for the directory)
        for name in ("pyvenv.cfg", "conda-meta")
    )


def _iter_source_files(root: Path) -> Iterator[Path]:
    for directory, subdirectories, file_names in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if not _is_tool_directory(Path(directory, name))]
        yield from (Path(directory, name) for name in file_names if name.lower().endswith((".toml", ".py")))


def build_uncollected_spec_items(session: pytest.Session, uncollected_specs: list[Path]) -> list[ErrorItem]:
    """Return a failing item for each spec outside `testpaths` that `sensor_spec` does not name."""
    run = get_run_context(session.config)
    named_spec_keys = {get_spec_key(get_spec_path(spec_option)) for spec_option in run.options.specs}
    return [
        ErrorItem.from_parent(
            SpecFile.from_spec_path(path, session),
            name="outside_testpaths",
            error_message=f"{run.specs.format_label(path)} is outside `testpaths`, so its limits were not checked. "
            "Add it to `testpaths` or `sensor_spec`, or exclude it with --ignore.",
        )
        for path in uncollected_specs
        if get_spec_key(path) not in named_spec_keys
    ]
