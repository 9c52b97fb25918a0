"""Run a TFLite model, with separate interpreters for each thread."""

import threading
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, Quantisation, SensorRobustError, in_batches_of

_INTERPRETER_CACHE_SIZE = 8

type _Outputs = dict[str, NDArray[Any]]


class StateStorage(Enum):
    """Where a model stores values between calls."""

    NONE = auto()
    TENSORS = auto()
    RESOURCES = auto()
    """`reset_all_variables` does not reset resource variables, so a reset needs a new interpreter."""


def create_interpreter(
    content: bytes, resolver_type: OpResolverType, input_shape: tuple[int, ...] | None = None
) -> Any:
    """Return a single-threaded interpreter for `input_shape`, which defaults to the shape in the file."""
    interpreter = Interpreter(model_content=content, num_threads=1, experimental_op_resolver_type=resolver_type)
    if input_shape:
        interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], input_shape, strict=True)
    interpreter.allocate_tensors()
    return interpreter


def read_quantisation(tensor_details: Any) -> Quantisation | None:
    """Return the quantisation in `tensor_details`, or None unless the tensor has a scale and an integer dtype."""
    scale, zero_point = tensor_details["quantization"]
    if scale and np.issubdtype(tensor_details["dtype"], np.integer):
        return Quantisation(scale=scale, zero_point=zero_point, dtype=tensor_details["dtype"], rounds_ties_away=True)
    return None


def format_tensor(tensor_details: Any) -> str:
    return f"{np.dtype(tensor_details['dtype'])} {tensor_details['shape_signature'].tolist()}".replace("-1", "any")


class LitePredictor(Predictor):
    """Runs whole batches if the model allows it. A stateful model is reset before each window or segment."""

    kind = "TFLite model"
    dtype = np.float32
    thread_safe = True
    rows_per_batch = 51_200
    has_single_output = True
    """If so, `predict` returns an array, whose columns the engine divides among `output_roles`."""

    def __init__(
        self,
        content: bytes,
        resolver_type: OpResolverType,
        input_details: Any,
        output_details_by_role: dict[str, Any],
        state_storage: StateStorage,
        request: ModelRequest,
    ) -> None:
        self._content, self._resolver_type, self._state_storage = content, resolver_type, state_storage
        self._input_details = input_details
        self._tensor_index_by_role = {role: details["index"] for role, details in output_details_by_role.items()}
        self._thread_local = threading.local()
        # Unlike `input_quantisation`, this is None for a float input that the model quantises itself.
        self._integer_input_quantisation = read_quantisation(input_details)
        self._quantisation_by_role = {
            role: read_quantisation(details) for role, details in output_details_by_role.items()
        }
        if not (self._integer_input_quantisation or np.issubdtype(input_details["dtype"], np.floating)):
            raise SensorRobustError(
                f"The TFLite model's input is {np.dtype(input_details['dtype'])}, and has no scale. Convert it with a "
                "float input."
            )
        output_scale_count = max(
            len(details["quantization_parameters"]["scales"]) for details in output_details_by_role.values()
        )
        if output_scale_count > 1:
            raise SensorRobustError(
                f"The TFLite model's output must have one scale, got {output_scale_count}. Convert it with a float "
                "output."
            )
        static_shape = [size if size > 0 else None for size in input_details["shape_signature"].tolist()]
        self._batch_size, *self._sample_shape = static_shape
        is_stateful = state_storage is not StateStorage.NONE
        if is_stateful or not self._is_batch_resizable():
            self._batch_size = int(input_details["shape"][0])
        self.feature_count = self._sample_shape[-1]
        self._is_stepwise = is_stateful and self._sample_shape[:-1] in ([], [1])
        self._is_full_window, self._features_first = request.window == "full", request.features_first
        if len(self._sample_shape) == 2 and not self._is_stepwise:
            self.window = self._sample_shape[0]

    def _is_batch_resizable(self) -> bool:
        """Try a batch of 2: a model with a dynamic batch axis may still have a constant size in a reshape."""
        input_shape = (2, *self._input_details["shape"][1:])
        try:
            interpreter = create_interpreter(self._content, self._resolver_type, input_shape)
            outputs = self._invoke_interpreter(interpreter, np.zeros(input_shape, self._input_details["dtype"]))
        except RuntimeError, ValueError:
            return False
        return all(len(output) == 2 for output in outputs.values())

    def predict(self, inputs: NDArray[Any]) -> Any:
        self._validate_sample_shape(inputs.shape[1:])
        if self._integer_input_quantisation:
            inputs = self._integer_input_quantisation.quantise(inputs)
        else:
            inputs = inputs.astype(self._input_details["dtype"], copy=False)
        if self._is_stepwise:
            outputs = _stack_outputs([self._run_sequence(rows) for rows in inputs])
            if not self._is_full_window:
                outputs = {role: output[:, -1] for role, output in outputs.items()}
        else:
            if len(self._sample_shape) == 1:
                inputs = inputs.reshape(len(inputs), -1)
            outputs = in_batches_of(self._batch_size, inputs, self._build_batch_runner(inputs))
        for role, quantisation in self._quantisation_by_role.items():
            if quantisation:
                outputs[role] = quantisation.dequantise(outputs[role])
        if self.has_single_output and "prediction" in outputs:
            return outputs["prediction"]
        return outputs

    def _validate_sample_shape(self, shape: tuple[int, ...]) -> None:
        if self._is_stepwise and (len(shape) == 1 or self._features_first):
            raise SensorRobustError(
                'The TFLite model takes one row in each call, and is stateful. Set window = "full", and remove any '
                "`layout`."
            )
        if len(shape) < len(self._sample_shape):
            raise SensorRobustError(
                f"The TFLite model expects sequences, got samples of shape {shape}: set `window` in [model], or "
                "--sensor-model-window."
            )
        if len(shape) > len(self._sample_shape) and not self._is_stepwise and shape[0] * shape[1] != self.feature_count:
            raise SensorRobustError(
                f"The TFLite model takes single rows, got windows of shape {shape}. Remove `window`."
            )

    def _run_sequence(self, rows: NDArray[Any]) -> _Outputs:
        """Invoke the model once for each of `rows`, starting from its initial state."""
        input_shape = tuple(self._input_details["shape"])
        interpreter = self._get_interpreter(input_shape)
        samples = rows.reshape(len(rows), 1, *input_shape[1:])
        batches = np.ascontiguousarray(np.broadcast_to(samples, (len(rows), *input_shape)))
        outputs = _stack_outputs([self._invoke_interpreter(interpreter, batch) for batch in batches])
        return {role: output[:, 0].reshape(len(rows), -1) for role, output in outputs.items()}

    def _build_batch_runner(self, samples: NDArray[Any]) -> Callable[[NDArray[Any]], _Outputs]:
        input_shape = (self._batch_size or len(samples), *samples.shape[1:])
        if self._state_storage is StateStorage.RESOURCES:
            return lambda batch: self._invoke_interpreter(self._get_interpreter(input_shape), batch)
        interpreter = self._get_interpreter(input_shape)

        def run_batch(batch: NDArray[Any]) -> _Outputs:
            interpreter.reset_all_variables()
            return self._invoke_interpreter(interpreter, batch)

        return run_batch

    def _get_interpreter(self, input_shape: tuple[int, ...]) -> Any:
        """Return this thread's interpreter for `input_shape`, in its initial state."""
        if self._state_storage is StateStorage.RESOURCES:
            return create_interpreter(self._content, self._resolver_type, input_shape)
        cache = vars(self._thread_local).setdefault("interpreter_by_shape", {})
        if input_shape not in cache:
            if len(cache) == _INTERPRETER_CACHE_SIZE:
                cache.clear()
            cache[input_shape] = create_interpreter(self._content, self._resolver_type, input_shape)
        cache[input_shape].reset_all_variables()
        return cache[input_shape]

    def _invoke_interpreter(self, interpreter: Any, batch: NDArray[Any]) -> _Outputs:
        interpreter.set_tensor(self._input_details["index"], batch)
        interpreter.invoke()
        outputs = {}
        for role, tensor_index in self._tensor_index_by_role.items():
            output = interpreter.get_tensor(tensor_index)
            outputs[role] = output if output.ndim else output[None]  # `squeeze` removed a batch axis of size 1.
        return outputs


def _stack_outputs(outputs: list[_Outputs]) -> _Outputs:
    return {role: np.stack([output[role] for output in outputs]) for role in outputs[0]}
