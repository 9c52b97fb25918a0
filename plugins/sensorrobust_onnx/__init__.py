"""ONNX models, run by ONNX Runtime. PYTEST_DONT_REWRITE"""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_sensorrobust.plugin_api import Extension, ModelFormat, deferred, hookimpl

# ONNX Runtime sends telemetry to Microsoft unless this is set before any code, a user's model included, imports it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True)
class GraphOptions:
    """The keys of `[model]` for a graph with integer inputs or outputs whose scale it does not store."""

    input_scale: float | list[float] | None = None
    input_zero_point: int | list[int] | None = None
    output_scale: float | list[float] | None = None
    output_zero_point: int | list[int] | None = None


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield ModelFormat(
        name="onnx",
        summary="ONNX graph, with its weights inside or in files beside it",
        suffixes=(".onnx",),
        keys=GraphOptions,
        load=deferred("sensorrobust_onnx.files:load_onnx"),
    )
