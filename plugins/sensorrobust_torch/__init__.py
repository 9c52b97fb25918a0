"""PyTorch models: files, modules in memory, and the reference networks' trainers. PYTEST_DONT_REWRITE"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from pytest_sensorrobust.plugin_api import (
    Extension,
    ModelFormat,
    ModelRequest,
    Predictor,
    Trainer,
    deferred,
    hookimpl,
    import_extra,
)

_RECURRENT_WINDOW = 25


def _defer_torch_call(target: str) -> Callable[..., Any]:
    """Return a function that imports torch and then calls `target`, a "module:name" in this package."""

    def call_target(*arguments: object) -> Any:
        import_extra("torch", "torch")
        return deferred(f"{__name__}.{target}")(*arguments)

    return call_target


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield ModelFormat(
        name="torch",
        summary="PyTorch weights, checkpoint, whole module or torch.export program",
        # The TorchScript suffixes are listed so that such a file gets an error with export instructions.
        suffixes=(".pt", ".pth", ".pt2", ".ckpt", ".ts", ".jit", ".torchscript", ".bin", ".tar"),
        load=_defer_torch_call("files:load_torch_file"),
    )
    yield ModelFormat(
        name="safetensors",
        summary="Weights for the PyTorch network that a factory builds",
        suffixes=(".safetensors",),
        load=_defer_torch_call("files:load_safetensors"),
    )
    for name, summary, window in (
        ("mlp", "Perceptron with one hidden layer", None),
        ("gru", f"GRU over the last {_RECURRENT_WINDOW} samples", _RECURRENT_WINDOW),
        ("lstm", f"LSTM over the last {_RECURRENT_WINDOW} samples", _RECURRENT_WINDOW),
    ):
        train = _defer_torch_call(f"training:train_{name}")
        yield Trainer(name=name, summary=summary, suffix=".pt", window=window, train=train)


@hookimpl
def sensorrobust_adapt_model(model: object, request: ModelRequest) -> Predictor | None:
    if "torch" not in sys.modules:
        return None
    from .adapters import adapt_torch_object

    return adapt_torch_object(model, request)
