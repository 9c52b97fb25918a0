"""Lazy imports of large or optional libraries."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from .errors import SensorRobustError


def deferred(target: str) -> Callable[..., Any]:
    """Return a proxy that imports the function `module:name` on its first call, to keep start-up fast."""
    module_name, _, function_name = target.partition(":")
    return lambda *arguments: getattr(import_module(module_name), function_name)(*arguments)


def import_extra(module: str, extra: str, *, newest_python: tuple[int, int] | None = None) -> ModuleType:
    """Import an optional library, or raise an error that names the `extra` to install.

    `newest_python` is the latest Python version for which the library has a build.
    """
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        hint = f": install pytest-sensorrobust[{extra}]"
        if newest_python and sys.version_info[:2] > newest_python:
            current, supported = (f"{version[0]}.{version[1]}" for version in (sys.version_info, newest_python))
            hint = f", which has no build for Python {current} yet{hint} on Python {supported}, and run the gate there"
        raise SensorRobustError(f"This needs {error.name}{hint}.") from None
