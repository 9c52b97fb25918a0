"""Import this package's modules, and Hypothesis's for `fuzz`, from the bytecode that pip compiled.

pytest rewrites the asserts of every package in a plugin's wheel, which recompiles each module. Skipping that saves
a quarter of the run time of a small spec in a fresh CI job.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder

_BUNDLED_PLUGINS = (
    "boosting",
    "datasheet",
    "graphene",
    "mox",
    "native",
    "onnx",
    "recordings",
    "sklearn",
    "tflite",
    "torch",
)


class _NoRewriteFinder:
    """Finds submodules only: pytest warns if a package marked for rewriting was imported without its hook."""

    def __init__(self, *prefixes: str) -> None:
        self._prefixes = prefixes

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if path and name.startswith(self._prefixes):
            return PathFinder.find_spec(name, path)
        return None


@contextmanager
def skip_assertion_rewriting() -> Iterator[None]:
    finder = _NoRewriteFinder("hypothesis.")
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


sys.meta_path.insert(
    0, _NoRewriteFinder("pytest_sensorrobust.", *(f"sensorrobust_{name}." for name in _BUNDLED_PLUGINS))
)
