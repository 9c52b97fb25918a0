"""The interface between a loaded model and the engine."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .errors import SensorRobustError
from .quantisation import Quantisation

_TIMED_CALL_COUNT = 16
_SHORT_CALL_SECONDS = 50e-6
_short_call_lock = threading.Lock()


class Predictor(ABC):
    """A model and the input metadata from its file. Leave an attribute at None if the file does not specify it."""

    kind: str = "model"
    """A short description for `sensorrobust inspect`, such as "ONNX graph"."""
    inputs: str | None = None
    """The input types and shapes as text, for `sensorrobust inspect`. Likewise `outputs`."""
    outputs: str | None = None
    input_quantisation: Quantisation | None = None
    output_quantisation: Quantisation | None = None
    window: int | None = None
    feature_names: Sequence[str] | None = None
    """The engine selects and orders the features by these names."""
    feature_count: int | None = None
    classes: Sequence[Any] | None = None
    """A classifier's labels, in the order of its scores."""
    extra_files: Sequence[Path] = ()
    """Additional weight files, which are included in the model's hash."""
    dtype: type[np.floating[Any]] = np.float64
    accepts_views: bool = False
    """Whether `predict` accepts any memory order and neither retains nor mutates its input, so needs no copy."""
    thread_safe: bool = False
    """Whether `predict` may run on several threads at once, each using one core."""
    runs_user_code: bool = False
    """Whether a thread-safe model could still keep global state, and must be checked for it."""
    rows_per_batch: int = 6400
    """Samples × window in one such call. The default keeps a small recurrent network within one core's cache."""
    has_separate_probabilities: bool = False
    """Whether `predict` returns only labels, and `predict_with_probabilities` is implemented."""
    min_split_samples: int = 512
    """A single batch of this size is split in two, for two cores. Increase it if the per-call overhead is high."""

    @abstractmethod
    def predict(self, inputs: NDArray[Any]) -> Any:
        """Map (samples, features) or (samples, window, features) to one row per sample. `inputs` is a private copy.

        Return an array, whose columns the engine divides among `output_roles`, or a dict of arrays by role.
        """

    def predict_with_probabilities(self, inputs: NDArray[Any]) -> Any:
        """Return a dict with "prediction" and "probabilities". It replaces `predict` only where a metric needs both."""
        raise NotImplementedError

    def convert_output(self, output: NDArray[Any], task: str) -> NDArray[Any]:
        """Convert the prediction, of shape (samples, outputs), for the `task`: "regression" or "classification".

        Override it if a file does not specify whether its outputs are numbers or class scores.
        """
        return output

    def compute_saturation(self, inputs: NDArray[Any]) -> float | None:
        """Return the fraction of scaled (rows, features) `inputs` outside a quantised model's input range."""
        if self.input_quantisation is None:
            return None
        return self.input_quantisation.compute_saturation(inputs)

    def clone(self) -> Predictor:
        """Return the model in the state in which it was loaded. Called before each evaluation and each stream."""
        return self

    def inference_context(self) -> AbstractContextManager[object]:
        """Return a context that sets process-wide state, such as a thread count, around calls to `predict`."""
        return nullcontext()


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """The arguments for loading a model or a scaler."""

    trusted: bool = False
    trust_option: str = "trust=True"
    """The option that grants trust, for error messages."""
    factory: Callable[[], Any] | None = None
    """Builds the network for a file that holds weights only. `factory_args` are bound already."""
    device: str = "cpu"
    window: int | Literal["full"] | None = None
    """The `window` option as the user set it."""
    features_first: bool = False
    """Whether `predict` gets (samples, features, window). `Predictor.window` is still the size of axis 1."""
    output_roles: tuple[str, ...] | None = None
    """The `output_roles` option, for `assign_output_roles`. The engine divides the columns of a single output."""
    keys: Any = None
    """The format-specific keys of `[model]`, as an instance of `ModelFormat.keys`."""

    def require_trust(self, path: Path, kind: str) -> None:
        """Raise unless `trusted` is set. `kind` describes the file type, which can run code when loaded."""
        if not self.trusted:
            raise SensorRobustError(
                f"{path.name} is {kind}, which can run code when loaded. If you trust it, use {self.trust_option}."
            )

    def require_cpu(self, model_description: str) -> None:
        """Raise unless `device` is "cpu"."""
        if self.device != "cpu":
            raise SensorRobustError(
                f"{model_description} runs on the CPU only, got device {self.device!r}. Remove the device option."
            )


def in_batches_of(size: int | None, samples: NDArray[Any], run: Callable[[NDArray[Any]], Any]) -> Any:
    """Call `run` on batches of exactly `size`, padding the last with its last sample. None allows any size.

    `run` returns an array, or a dict of arrays.
    """
    if size is None:
        return run(samples)
    padded_samples = np.concatenate([samples, samples[-1:].repeat(-len(samples) % size, axis=0)])
    batches = padded_samples.reshape(-1, size, *samples.shape[1:])
    start_time = time.thread_time()
    outputs = list(map(run, batches[:_TIMED_CALL_COUNT]))
    are_calls_short = time.thread_time() - start_time < _TIMED_CALL_COUNT * _SHORT_CALL_SECONDS
    # Threads that contend for the GIL at every short call are slower than a single thread.
    with _short_call_lock if are_calls_short else nullcontext():
        outputs += map(run, batches[_TIMED_CALL_COUNT:])
    if isinstance(outputs[0], dict):
        return {key: np.concatenate([output[key] for output in outputs])[: len(samples)] for key in outputs[0]}
    return np.concatenate(outputs)[: len(samples)]
