"""TensorFlow Lite models, run by LiteRT. PYTEST_DONT_REWRITE"""

from collections.abc import Iterator
from pathlib import Path

from pytest_sensorrobust.plugin_api import Extension, ModelFormat, ModelRequest, Predictor, hookimpl, import_extra


def _load_model(path: Path, request: ModelRequest) -> Predictor:
    import_extra("ai_edge_litert", "tflite", newest_python=(3, 14))
    from .files import load_tflite

    return load_tflite(path, request)


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield ModelFormat(
        name="tflite",
        summary="TensorFlow Lite model, float or quantised; needs trust",
        suffixes=(".tflite",),
        load=_load_model,
    )
