"""Run an ONNX Runtime session."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import (
    ModelRequest,
    Predictor,
    Quantisation,
    SensorRobustError,
    errors_from,
    in_batches_of,
)

from .classifiers import are_distributions, build_probe_inputs
from .outputs import SCORE_ROLES, describe_outputs, is_label_output, is_map_output
from .tensors import FLOAT_DTYPES, format_tensor_infos, get_static_shape, list_state_inputs

_PROBE_WINDOW = 8


class GraphPredictor(Predictor):
    """Feeds one tensor, or one column for each named input. Uses the graph's batch size if that is fixed."""

    kind = "ONNX graph"
    has_single_output = True
    """If so, `predict` returns an array, whose columns the engine divides among `output_roles`."""
    score_labels: list[Any] | None = None
    """The label of each class score, if the graph stores it. `classes` has it only for a classifier operator."""

    def __init__(
        self,
        session: Any,
        info_by_role: dict[str, Any],
        quantisations: dict[str, Quantisation],
        request: ModelRequest,
        *,
        needs_single_samples: bool,
    ) -> None:
        self._session, self._features_first = session, request.features_first
        input_infos = session.get_inputs()
        self.inputs = format_tensor_infos(input_infos)
        self._state_infos = list_state_inputs(session)
        self._feature_infos = input_infos[:1] if self._state_infos else input_infos
        shapes = [get_static_shape(tensor_info) for tensor_info in self._feature_infos]
        has_column_inputs = len(shapes) > 1 and all(shape[1:] == [1] for shape in shapes)
        has_single_input = len(shapes) == 1 and len(shapes[0]) in (0, 2, 3)  # The shape is empty if it is undeclared.
        if has_single_input:
            self.input_quantisation = quantisations.get(input_infos[0].name)
        has_float_inputs = all(tensor_info.type in FLOAT_DTYPES for tensor_info in self._feature_infos)
        if not (has_column_inputs or has_single_input) or not (has_float_inputs or self.input_quantisation):
            raise SensorRobustError(
                f"The ONNX graph takes {self.inputs}. Export it with one input, of shape (batch, features) or "
                "(batch, window, features), or with one column of floats for each feature."
            )
        shape = shapes[0]
        self._input_rank = len(shape)
        self.rows_per_batch = 25_600  # For single rows, the call overhead dominates.
        if self._input_rank == 3:
            self.rows_per_batch = 3200  # The recurrent kernels are fastest on small batches.
            self.window = shape[1]
        time_axis = 2 if request.features_first else 1
        if self._state_infos and shape[time_axis] == 1:
            raise SensorRobustError(
                "The ONNX graph takes one step and its state, but does not identify the output that is the next "
                'state. Export it with a dynamic time axis, and set `window` to an integer or "full".'
            )
        self._batch_size = _select_batch_size(shape, self._state_infos, needs_single_samples=needs_single_samples)
        if has_column_inputs:
            self.feature_names = [tensor_info.name for tensor_info in self._feature_infos]
        elif shape:
            self.feature_count = shape[-1]
        has_double_input = any(tensor_info.type == "tensor(double)" for tensor_info in input_infos)
        self.dtype = np.float64 if has_double_input else np.float32
        self._quantisations = quantisations
        self._info_by_role = dict(info_by_role)
        self._score_output: tuple[str, Any] | None = None
        self._probe_window = request.window if isinstance(request.window, int) else _PROBE_WINDOW
        self._has_declared_roles = bool(request.output_roles)
        self.label_name: str | None = None
        prediction_info = self._info_by_role.get("prediction")
        if prediction_info and is_label_output(prediction_info, quantisations):
            self.label_name = prediction_info.name
            # skl2onnx also names decision values "probabilities", so undeclared scores are probed first.
            for role in SCORE_ROLES[::-1]:
                if role in info_by_role and role not in (request.output_roles or ()):
                    self._score_output = role, self._info_by_role.pop(role)

    def detect_probabilities(self) -> None:
        """Set `has_separate_probabilities` and `outputs`. Call it once `classes` and `score_labels` are set."""
        info_by_role = self._info_by_role
        if self._score_output and self._has_valid_scores(*self._score_output):
            self.has_separate_probabilities = True
            info_by_role = info_by_role | dict([self._score_output])
        output_infos = self._session.get_outputs()
        if len(output_infos) == 1:
            self.outputs = format_tensor_infos(output_infos)
            self.output_quantisation = self._quantisations.get(output_infos[0].name)
        else:
            self.outputs = describe_outputs(output_infos, info_by_role, self._quantisations)

    def _has_valid_scores(self, role: str, score_info: Any) -> bool:
        """Run the graph, since neither its names nor its operators tell probabilities from decision values."""
        if role == "logits":
            return bool(score_info.shape[-1:] != [1])
        sample_shape = [size or self._probe_window for size in get_static_shape(self._feature_infos[0])[1:]]
        if self.feature_names:
            sample_shape = [len(self.feature_names)]
        try:
            outputs = self._run_graph(build_probe_inputs(sample_shape).astype(self.dtype), {role: score_info})
        except SensorRobustError:  # The graph does not declare its input shape, or restricts its input values.
            return bool(score_info.name.casefold() == role)
        return are_distributions(np.asarray(outputs[role]))

    def predict(self, inputs: NDArray[Any]) -> Any:
        outputs = self._run_graph(inputs, self._info_by_role)
        if outputs.keys() == {"prediction"} and (self.has_single_output or not self._has_declared_roles):
            return outputs["prediction"]
        return outputs

    def predict_with_probabilities(self, inputs: NDArray[Any]) -> dict[str, Any]:
        assert self._score_output is not None
        return self._run_graph(inputs, self._info_by_role | dict([self._score_output]))

    def _run_graph(self, inputs: NDArray[Any], info_by_role: dict[str, Any]) -> dict[str, Any]:
        if self._input_rank == 3 and inputs.ndim == 2:
            raise SensorRobustError(
                f"The ONNX graph expects sequences, got inputs of shape {inputs.shape}: set `window` in [model], or "
                "--sensor-model-window."
            )
        if self.input_quantisation and self._feature_infos[0].type not in FLOAT_DTYPES:
            if self._features_first:
                inputs = self.input_quantisation.quantise(inputs.mT).mT
            else:
                inputs = self.input_quantisation.quantise(inputs)
        if all(tensor_info.type == "tensor(float16)" for tensor_info in self._feature_infos):
            with np.errstate(over="ignore"):  # An input above 65504 becomes infinite on a device too.
                inputs = inputs.astype(np.float16)
        if self._input_rank == 2:
            inputs = inputs.reshape(len(inputs), -1)
        outputs: dict[str, Any] = in_batches_of(self._batch_size, inputs, partial(self._run_batch, info_by_role))
        for role, output_info in info_by_role.items():
            if output_info.name in self._quantisations:
                outputs[role] = self._quantisations[output_info.name].dequantise(outputs[role])
            if role in SCORE_ROLES or is_map_output(output_info):
                outputs[role] = self._attach_score_labels(outputs[role])
        return outputs

    def _attach_score_labels(self, scores: NDArray[Any]) -> Any:
        if self.classes is not None or scores.shape[1:] != (len(self.score_labels or ()),):
            return scores
        import pandas as pd

        return pd.DataFrame(scores, columns=self.score_labels, copy=False)

    def convert_output(self, output: NDArray[Any], task: str) -> NDArray[Any]:
        if task == "regression" and self.label_name and self.classes is None and output.dtype.kind == "i":
            raise SensorRobustError(
                f"The ONNX graph returns {format_tensor_infos([self._info_by_role['prediction']])}, and has no scale "
                "for it. Set `output_scale` in [model] (1 for unscaled integers). If it is a fault flag, set "
                '`output_roles`. For a classifier, set task = "classification" in [sensor].'
            )
        return output

    def _run_batch(self, info_by_role: dict[str, Any], batch: NDArray[Any]) -> dict[str, NDArray[Any]]:
        sample_count = len(batch)
        input_arrays = [batch]
        if len(self._feature_infos) > 1:
            input_arrays = np.split(batch, len(self._feature_infos), axis=-1)
        input_feed = {
            tensor_info.name: np.ascontiguousarray(array, FLOAT_DTYPES.get(tensor_info.type))
            for tensor_info, array in zip(self._feature_infos, input_arrays, strict=True)
        }
        for state_info in self._state_infos:
            state_shape = [size or sample_count for size in get_static_shape(state_info)]
            input_feed[state_info.name] = np.zeros(state_shape, FLOAT_DTYPES[state_info.type])
        try:
            values = self._session.run([output_info.name for output_info in info_by_role.values()], input_feed)
        except Exception:  # Entering `errors_from` on every call would cost a small graph 25 % of its time.
            hint = "Check `window` and the features. If `len(x)` fixed a size in the export, use `x.shape[0]` instead."
            with errors_from(f"The ONNX graph cannot take inputs of shape {batch.shape}: it", hint):
                raise
        outputs = {}
        for (role, output_info), value in zip(info_by_role.items(), values, strict=True):
            if isinstance(value, list) and is_map_output(output_info):
                outputs[role] = np.array([[row[label] for label in self.score_labels or row] for row in value])
            else:
                outputs[role] = _restore_batch_axis(np.atleast_1d(value), batch)
        return outputs


def _restore_batch_axis(output: NDArray[Any], batch: NDArray[Any]) -> NDArray[Any]:
    sample_count = len(batch)
    if len(output) == sample_count:
        return output
    if output.ndim == 3 and output.shape[:2] == (1, sample_count):  # A head on a recurrent layer's final state.
        return output[0]
    # skl2onnx flattens a multi-target output into one column, and `squeeze()` removes a batch axis of size 1.
    is_flattened = batch.ndim == 2 and output.shape[1:] == (1,) and len(output) % sample_count == 0
    is_squeezed = sample_count == 1 and output.ndim == 1
    if is_flattened or is_squeezed:
        return output.reshape(sample_count, -1)
    raise SensorRobustError(
        f"The ONNX graph must return one row for each sample, got shape {output.shape} for a batch of shape "
        f"{batch.shape}. Its first axis must be the batch, as with torch's batch_first=True. Fix it and export it "
        "again."
    )


def _select_batch_size(
    input_shape: list[int | None], state_infos: list[Any], *, needs_single_samples: bool
) -> int | None:
    """Return the batch size that the graph requires, or None if it accepts any."""
    if any(None not in get_static_shape(state_info) for state_info in state_infos):
        return get_static_shape(state_infos[0])[1]
    if input_shape and input_shape[0]:
        return input_shape[0]
    if needs_single_samples:
        return 1
    return None
