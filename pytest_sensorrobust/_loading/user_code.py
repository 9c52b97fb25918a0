"""Import user modules from the directory of the file that refers to them."""

import importlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from .._types.errors import SensorRobustError, build_unknown_name_error

_IMPORT_REFERENCE_PATTERN = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_modules_by_directory: dict[Path, dict[str, ModuleType]] = {}
_directory_stack: list[Path] = []


def is_import_reference(text: object) -> bool:
    """Return whether `text` has the form `module:name`."""
    return isinstance(text, str) and _IMPORT_REFERENCE_PATTERN.fullmatch(text) is not None


def import_object(reference: str, directory: Path) -> Any:
    """Import the object that `reference` (`module:name`) refers to, searching `directory` first."""
    if not is_import_reference(reference):
        raise SensorRobustError(f"{reference!r} is not of the form module:name, such as 'models:build'.")
    module_name, _, name = reference.partition(":")
    importlib.invalidate_caches()
    try:
        with use_import_paths(directory):
            module = importlib.import_module(module_name)
    except SensorRobustError as error:
        raise SensorRobustError(f"Importing {module_name}: {error}") from error.__cause__
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise SensorRobustError(
                f"Cannot find the module of {reference!r}. Put {module_name.replace('.', '/')}.py beside the spec "
                "that names it or, for an option, in the directory where pytest starts."
            ) from None
        raise SensorRobustError(f"Importing {module_name} raised {error!r}.") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        public_names = [attribute for attribute in vars(module) if not attribute.startswith("_")]
        raise build_unknown_name_error("name", name, public_names, where=f"module {module_name}") from None


def list_importable_names(directory: Path) -> set[str]:
    """Return the names of the possible modules and packages in `directory`, including namespace packages."""
    with os.scandir(directory) as entries:
        names = {
            entry.name.removesuffix(".py")
            for entry in entries
            if entry.name.endswith(".py") or ("." not in entry.name and entry.is_dir())
        }
    return names - sys.stdlib_module_names


@contextmanager
def use_import_paths(*directories: Path | None) -> Iterator[None]:
    """Make the modules in `directories` importable within the context, so that each may have its own `models.py`.

    All code from a directory runs within this context, however it is wrapped, so it may import sibling modules lazily.
    """
    with ExitStack() as stack:
        for directory in filter(None, directories):
            resolved_directory = directory.resolve()
            # Re-entering the innermost directory would briefly remove modules that other threads are using.
            if _directory_stack[-1:] != [resolved_directory]:
                stack.enter_context(_activate_directory(resolved_directory))
        yield


@contextmanager
def _activate_directory(directory: Path) -> Iterator[None]:
    local_modules = _modules_by_directory.setdefault(directory, {})
    names = list_importable_names(directory)
    # An installed library stays in sys.modules even if a subdirectory, such as `onnx/`, has the same name.
    previous_modules = _pop_modules(
        {name for name in names if name in sys.modules and not _is_library(sys.modules[name])}
    )

    def is_local(name: str, module: ModuleType | None) -> bool:
        return module is not None and (module is local_modules.get(name) or _is_loaded_from(directory, name, module))

    local_modules |= {name: module for name, module in previous_modules.items() if is_local(name, module)}
    sys.modules.update(local_modules)
    sys.path.insert(0, str(directory))
    _directory_stack.append(directory)
    try:
        yield
    finally:
        _directory_stack.pop()
        local_modules |= _pop_modules({name for name in names if is_local(name, sys.modules.get(name))})
        sys.path.remove(str(directory))
        sys.modules.update(previous_modules)


def _pop_modules(packages: set[str]) -> dict[str, ModuleType]:
    """Remove `packages` and their submodules from `sys.modules`, and return them."""
    prefixes = tuple(f"{name}." for name in packages if "__path__" in vars(sys.modules[name]))
    submodules = []
    if prefixes:  # Scanning all modules would cost as much as a short generated example.
        submodules = [name for name in list(sys.modules) if name.startswith(prefixes)]
    return {name: sys.modules.pop(name) for name in (*packages, *submodules)}


def _is_library(module: ModuleType) -> bool:
    path_parts = Path(vars(module).get("__file__") or "").parts
    return module.__name__ == "__main__" or "site-packages" in path_parts or "dist-packages" in path_parts


def _is_loaded_from(directory: Path, name: str, module: ModuleType) -> bool:
    expected_path = directory.joinpath(*name.split("."))
    file_name = vars(module).get("__file__")
    if file_name:
        module_path = Path(file_name).parent.resolve() / Path(file_name).name
        return module_path in (expected_path.with_suffix(".py"), expected_path / "__init__.py")
    # A namespace package. Its live `__path__` follows sys.path, and would need its parent to be imported.
    search_paths = getattr(vars(module).get("__path__"), "_path", ())
    return any(Path(search_path).resolve() == expected_path for search_path in search_paths)
