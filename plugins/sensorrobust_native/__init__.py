"""Models compiled into a shared library, as firmware has them. PYTEST_DONT_REWRITE"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from pytest_sensorrobust.plugin_api import Extension, ModelFormat, deferred, hookimpl


@dataclass(frozen=True)
class LibraryOptions:
    """The keys of `[model]` for a shared library."""

    function: str = "predict"
    outputs: Annotated[int, Meta(ge=1)] | None = None


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield ModelFormat(
        name="library",
        summary="Shared library with a C function that predicts; needs trust",
        suffixes=(".so", ".dylib", ".dll"),
        keys=LibraryOptions,
        load=deferred("sensorrobust_native.libraries:LibraryPredictor"),
    )
