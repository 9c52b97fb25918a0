"""The data of the reports' figures, binned or thinned so that a report holds no raw row."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._metrics.classification import compute_confusion_matrix
from .._metrics.self_assessment import CALIBRATION_ERROR_METRIC, compute_reliability_bins
from .._pipeline.row_selection import is_present
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.quantities import Quantity
from .._scoring.slices import DataSlice
from .._types.timeline import Floats
from .._types.verdict import ConfusionMatrix, PredictionHistogram, ReliabilityBins, Trace

_HISTOGRAM_BINS = 60
_MAX_CLASSES = 50
_TRACE_BINS = 300
_FLAGGED_LABEL = "(flagged)"


def build_confusion_matrix(point: EvaluatedPoint, data_slice: DataSlice) -> ConfusionMatrix | None:
    predictions = point.metrics.get_predictions(data_slice)
    labels, counts = compute_confusion_matrix(predictions, _get_expected_values(point, data_slice))
    if len(labels) > _MAX_CLASSES:
        return None
    if labels[0] == "":  # A last column. It gets a row only if the reference, the unperturbed output, is flagged too.
        labels, counts = np.append(labels[1:], _FLAGGED_LABEL), np.roll(counts, -1, axis=(0, 1))
        counts = counts if counts[-1].any() else counts[:-1]
    return ConfusionMatrix(labels.tolist(), counts.tolist())


def build_reliability_bins(point: EvaluatedPoint, data_slice: DataSlice, location: str) -> ReliabilityBins | None:
    """Return None unless the model gives probabilities for rows with a target."""
    metrics = point.metrics
    if point.partition.targets is None or not metrics.outputs.has_output("probabilities", point.partition.truth):
        return None
    counts, confidence_sums, correct_counts = compute_reliability_bins(
        *metrics.get_arguments(CALIBRATION_ERROR_METRIC, data_slice)
    )
    has_rows = counts > 0
    if not has_rows.any():
        return None
    confidences, accuracies = (
        np.divide(sums[has_rows], counts[has_rows]) for sums in (confidence_sums, correct_counts)
    )
    return ReliabilityBins(location, confidences.tolist(), accuracies.tolist(), counts[has_rows].tolist())


def build_target_histogram(point: EvaluatedPoint, data_slice: DataSlice) -> PredictionHistogram | None:
    """Bin the predictions against the targets, or against the unperturbed output where there are none."""
    truth = point.partition.truth
    data_slice = point.metrics.get_unflagged_slice(data_slice)
    label = "unperturbed output" if point.partition.targets is None else truth.names[data_slice.column]
    return _build_histogram(point.metrics.get_predictions(data_slice), _get_expected_values(point, data_slice), label)


def build_original_histogram(point: EvaluatedPoint, data_slice: DataSlice) -> PredictionHistogram | None:
    """Bin the predictions against the original model's."""
    original = point.metrics.original
    if original.fault:
        return None
    predictions = point.metrics.get_predictions(data_slice)
    return _build_histogram(predictions, data_slice.select_values(original.predictions), "original")


def build_trace(quantity: Quantity, point: EvaluatedPoint, data_slice: DataSlice) -> Trace | None:
    """Return the rows that cause a failure, over time, if the metric names them."""
    detail = quantity.describe_failure(point, data_slice)
    if quantity.metric is None or detail is None or detail.rows is None:
        return None
    series = point.metrics.get_series(quantity.metric, data_slice)
    series = series.full_series or series
    seconds = series.timeline.seconds[detail.rows]
    predictions = series.predictions[detail.rows]
    has_value = is_present(predictions)
    indices = np.arange(len(seconds))
    if len(indices) > 2 * _TRACE_BINS:
        _, ranks = np.unique(predictions, return_inverse=True)
        bins = [
            rows[has_value[rows]] if has_value[rows].any() else rows for rows in np.array_split(indices, _TRACE_BINS)
        ]
        indices = np.unique([(rows[ranks[rows].argmin()], rows[ranks[rows].argmax()]) for rows in bins])
    return Trace(
        title=detail.text,
        seconds=(seconds[indices] - seconds[0]).tolist(),
        reference=_fill_missing_values(series.reference, detail.rows)[indices].tolist(),
        predictions=[predictions[index].item() if has_value[index] else "" for index in indices],  # JSON has no NaN.
        thresholds=dict(detail.thresholds),
    )


def _fill_missing_values(values: NDArray[Any], rows: slice) -> NDArray[Any]:
    """Return `values[rows]`, with the previous value, or else the first, in place of a missing one."""
    present_rows = np.flatnonzero(is_present(values))
    previous_indices = np.searchsorted(present_rows, np.arange(len(values))[rows], side="right") - 1
    return values[present_rows[previous_indices.clip(0)]]


def _get_expected_values(point: EvaluatedPoint, data_slice: DataSlice) -> NDArray[Any]:
    if point.partition.targets is None:
        return point.metrics.clean.get_predictions(data_slice)
    return data_slice.targets


def _build_histogram(predictions: Floats, reference: Floats, label: str) -> PredictionHistogram | None:
    is_complete = is_present(reference) & is_present(predictions)
    if not is_complete.any():
        return None
    predictions, reference = predictions[is_complete], reference[is_complete]
    low, high = min(predictions.min(), reference.min()), max(predictions.max(), reference.max())
    edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)
    if math.isclose(low, high):  # One bin holds a constant.
        half_width = abs(high) or 1
        edges = np.array([high - half_width, high + half_width])
    counts, _, _ = np.histogram2d(reference, predictions, [edges, edges])
    return PredictionHistogram(label, edges.tolist(), counts.astype(int).tolist())
