"""Tell a value that the data leave undefined from one that the model does."""

import math

import numpy as np

from .._pipeline.predictions import PredictionResult
from .._pipeline.probes import is_constant
from .evaluated_point import EvaluatedPoint
from .metric_cache import MetricCache
from .quantities import Quantity
from .slices import DataSlice


def is_correction_impossible(point: EvaluatedPoint, data_slice: DataSlice) -> bool:
    """Tell whether `recalibrate` could not be fitted for an exact model either, as on a constant target."""
    if data_slice.fault or point.result.fault:
        return False
    exact_metrics = _build_exact_metrics(point)
    return bool(exact_metrics and exact_metrics.get_fault(data_slice))


def _is_output_constant(point: EvaluatedPoint, column: int) -> bool:
    """Tell whether the output has one value, with and without the perturbations."""
    predictions = point.result.predictions[:, column]
    if not is_constant(predictions):
        return False
    clean = point.evaluator.clean
    return not clean.fault and is_constant(np.append(predictions, clean.predictions[:, column]))


def _build_exact_metrics(point: EvaluatedPoint) -> MetricCache | None:
    if point.evaluator.targets is None:
        return None
    exact_result = PredictionResult(point.evaluator.targets)
    return MetricCache(point.partition, exact_result, lambda: exact_result, point.evaluator.training_data)


def explain_untestable_quantity(
    quantity: Quantity, value: float, point: EvaluatedPoint, data_slice: DataSlice
) -> str | None:
    """Return why the `value` of `quantity` at `point` says nothing about the model, if that is so."""
    if quantity.is_relative and _is_output_constant(point, data_slice.column):
        return "the output is constant, so a model that ignores its inputs would meet it"
    metric = quantity.metric
    if not math.isnan(value) or metric is None or metric.across_units:
        return None
    if data_slice.size and not point.metrics.get_scored_slice(metric, data_slice).size:
        return "the model flags every row"
    exact_metrics = _build_exact_metrics(point) if metric.output == "prediction" else None
    if exact_metrics and math.isnan(exact_metrics.get_value(metric, data_slice)):
        return quantity.explain_undefined_value(point, data_slice)
    if metric.name == "roc_auc" and is_constant(data_slice.targets):
        return metric.undefined_when
    caches = (point.metrics, point.metrics.clean)
    if quantity.mode == "ratio" and all(cache.get_value(metric, data_slice) == 0 for cache in caches):
        return f"{metric.name} is 0 with and without the perturbation"
    return None
