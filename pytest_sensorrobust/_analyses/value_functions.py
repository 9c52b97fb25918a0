"""The value functions from which Shapley values are computed. One player is one feature over its entire window.

A model input is described by one source index per feature. The sources are the explained samples, then the background.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._pipeline.evaluator import Evaluator
from .._pipeline.inputs import scale_inputs
from .._pipeline.predictions import PredictionResult
from .._pipeline.raw_output import RawOutput, concatenate_outputs
from .._pipeline.row_selection import extract_windows
from .._types.cache import cache_per_instance
from .._types.errors import GateFailure
from .._types.timeline import Floats, Indices

BACKGROUND_SIZE = 16
_MAX_SCALER_BATCH_VALUES = 2**21


def fill_flagged_predictions(result: PredictionResult, evaluator: Evaluator) -> NDArray[Any]:
    """A flagged number becomes the mean unperturbed one, which no feature explains. A flag is a label of its own."""
    if not result.can_flag or result.predictions.dtype.kind != "f":
        return result.predictions
    return np.where(np.isnan(result.predictions), _compute_mean_predictions(evaluator), result.predictions)


@cache_per_instance
def _compute_mean_predictions(evaluator: Evaluator) -> Floats:
    if np.isnan(evaluator.clean.predictions).all(axis=0).any():
        raise GateFailure(f"{evaluator.model.name} flags every unperturbed row, so it has no prediction to explain.")
    means: Floats = np.nanmean(evaluator.clean.predictions, axis=0, dtype=float)
    return means


class ValueFunction(ABC):
    """Maps tables of source indices to the model's outputs."""

    explained_count: int
    """The number of explained sources. The next `BACKGROUND_SIZE` sources are the background."""

    def __init__(
        self, evaluator: Evaluator, features: Floats, sample_indices: Indices, predictions: NDArray[Any]
    ) -> None:
        self._evaluator, self._features, self._sample_indices = evaluator, features, sample_indices
        self._clean_features = evaluator.compute_features(evaluator.signals)
        # For a classifier, the explained output is the indicator of the label that it predicts for the sample.
        self._predicted_labels: NDArray[Any] | None = None
        if evaluator.truth.task == "classification":
            self._predicted_labels = predictions[sample_indices]

    @abstractmethod
    def compute_outputs(self, sources: NDArray[Any]) -> Floats:
        """Map source indices of shape (inputs, features) to outputs of shape (inputs, outputs)."""

    @abstractmethod
    def group_by_sample(self, values: Floats) -> Floats:
        """Rearrange `values` from shape (explained sources, n, outputs) to (samples, n, gases)."""

    def _decode_output(self, output: RawOutput) -> NDArray[Any]:
        return fill_flagged_predictions(self._evaluator.decode_output(output), self._evaluator)

    def _scale_features(self, features: Floats) -> Floats:
        return scale_inputs(features, self._evaluator.feature_names, self._evaluator.model)


class WindowValueFunction(ValueFunction):
    """A source is one window, or one row for a model without a window."""

    def __init__(
        self,
        evaluator: Evaluator,
        features: Floats,
        sample_indices: Indices,
        predictions: NDArray[Any],
        background_indices: Indices,
    ) -> None:
        super().__init__(evaluator, features, sample_indices, predictions)
        self.explained_count = len(sample_indices)
        window_ends, window_length = evaluator.rows.window_ends, evaluator.inference.window or 1
        sample_windows = extract_windows(features, window_ends[sample_indices], window_length)
        background_windows = extract_windows(self._clean_features, window_ends[background_indices], window_length)
        self._source_windows = np.concatenate([sample_windows, background_windows]).transpose(0, 2, 1).copy()
        self._unique_labels: NDArray[Any] | None = None
        if self._predicted_labels is not None:
            self._unique_labels = np.unique(self._predicted_labels)

    def compute_outputs(self, sources: NDArray[Any]) -> Floats:
        inference, source_indices = self._evaluator.inference, sources.astype(np.intp)
        dtype = inference.model.predictor.dtype

        def build_batch(batch: slice) -> NDArray[Any]:
            return np.array(self._gather_inputs(source_indices[batch]), dtype, order="C")

        if inference.model.input_scaler is None:
            raw_output = inference.submit_batches(len(source_indices), build_batch)()
        else:
            batch_size = max(1, _MAX_SCALER_BATCH_VALUES // self._source_windows[0].size)
            batch_starts = range(0, len(source_indices), batch_size)
            raw_output = concatenate_outputs(
                [self._predict_with_scaler(source_indices[start : start + batch_size]) for start in batch_starts],
                inference.model.name,
            )
        predictions = self._decode_output(raw_output)
        if self._unique_labels is not None:
            return (predictions == self._unique_labels).astype(float)
        return predictions.astype(float)

    def _gather_inputs(self, source_indices: Indices) -> Floats:
        """Return the unscaled model inputs, with each feature taken from its source."""
        feature_indices = np.arange(source_indices.shape[1])
        windows = self._source_windows[source_indices, feature_indices].transpose(0, 2, 1)
        if self._evaluator.inference.window:
            return windows
        return windows[:, 0]

    def _predict_with_scaler(self, source_indices: Indices) -> RawOutput:
        """Return the raw model output. The scaler may be user code, so it runs outside the thread pool."""
        inference = self._evaluator.inference
        dtype = inference.model.predictor.dtype
        inputs = self._gather_inputs(source_indices)
        scaled_inputs = self._scale_features(inputs.reshape(-1, source_indices.shape[1])).reshape(
            *inputs.shape[:-1], -1
        )
        return inference.submit_batches(len(scaled_inputs), lambda batch: scaled_inputs[batch].astype(dtype))()

    def group_by_sample(self, values: Floats) -> Floats:
        if self._unique_labels is None or self._predicted_labels is None:
            return values
        label_indices = np.searchsorted(self._unique_labels, self._predicted_labels)
        return np.take_along_axis(values, label_indices[:, :, None], axis=2)


class StreamValueFunction(ValueFunction):
    """A source is the entire recording. The background sources are circular shifts of the clean recording."""

    explained_count = 1

    def compute_outputs(self, sources: NDArray[Any]) -> Floats:
        return np.array([self._evaluate_stream(source_indices) for source_indices in sources.astype(int).tolist()])

    def _evaluate_stream(self, source_indices: list[int]) -> Floats:
        shift_step = len(self._features) / BACKGROUND_SIZE
        columns = []
        for feature_index, source_index in enumerate(source_indices):
            if source_index == 0:
                columns.append(self._features[:, feature_index])
            else:
                shift = round((source_index - 0.5) * shift_step)
                columns.append(np.roll(self._clean_features[:, feature_index], shift))
        raw_output = self._evaluator.inference.submit_table(self._scale_features(np.column_stack(columns)))()
        predictions = self._decode_output(raw_output.take_rows(self._sample_indices))
        if self._predicted_labels is not None:
            return (predictions == self._predicted_labels).astype(float).ravel()
        return predictions.astype(float).ravel()

    def group_by_sample(self, values: Floats) -> Floats:
        return values[0].reshape(values.shape[1], len(self._sample_indices), -1).transpose(1, 0, 2)
