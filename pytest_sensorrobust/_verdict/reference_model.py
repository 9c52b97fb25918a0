"""Score the released model on the rows and points of the checked one, for `<metric>_regression` limits."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._metrics.skill import SKILL_METRIC
from .._pipeline.compared_models import ComparedModel, evaluate_compared_model, get_compared_evaluator
from .._pipeline.evaluator import Evaluator, Perturbations
from .._pipeline.predictions import drop_predictions, fill_predictions, select_predictions
from .._pipeline.row_selection import is_present
from .._scoring.evaluated_point import EvaluatedPoint, evaluate_original, get_clean_metrics, has_logits
from .._scoring.metric_cache import MetricCache
from .._scoring.options import Correction, Corrector
from .._scoring.partition import get_pooled_slices
from .._scoring.quantities import MetricQuantity, compute_relative_value
from .._scoring.slices import DataSlice, Partition
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.model import build_compared_model_error

REFERENCE_OPTION = "--sensor-compare"


class Comparison(NamedTuple):
    """One metric of both models, on the rows that both can predict."""

    value: float
    reference_value: float
    reason: str | None = None
    """Why there is no regression to compute."""
    is_waived: bool = False
    """Whether the limit then holds."""
    is_reference_blocked: bool = False
    """Whether the metric's `find_blocking_reason` applies to the released model, so that it is no regression."""


def compare_with_model(
    quantity: MetricQuantity, point: EvaluatedPoint, data_slice: DataSlice, reference: ComparedModel
) -> Comparison:
    """Return the worse of two comparisons: on each model's own unflagged rows, and on those of the checked one.

    The first alone would reward flagging the hard rows. In the second, the released model's unperturbed output stands
    in where it flags, so a model that has lost a flag must stay as accurate as that.
    """
    metric, cache = quantity.metric, _get_reference_metrics(point, reference)
    if fault := cache.get_fault(data_slice):
        return Comparison(math.nan, math.nan, f"for the released model, {fault}")
    if not point.metrics.get_scored_slice(metric, data_slice).size:
        return Comparison(math.nan, math.nan, point.metrics.explain_undefined_value(metric, data_slice))
    if not _get_own_metrics(point, reference).get_scored_slice(metric, data_slice).size:
        return Comparison(math.nan, math.nan, "the released model's window leaves none of these rows", is_waived=True)

    def compute_metric(get_cache: Callable[[EvaluatedPoint, ComparedModel], MetricCache]) -> float:
        return quantity.compute_metric(point, data_slice, lambda peer: get_cache(peer, reference))

    value = compute_metric(_get_own_metrics)
    try:
        reference_value = compute_metric(_get_reference_metrics)
        if not cache.get_scored_slice(metric, data_slice).size:
            cache = cache.clean
            reference_value = compute_metric(lambda peer, _: _get_reference_metrics(peer, reference).clean)
        is_always_flagged = not cache.get_scored_slice(metric, data_slice).size
        if is_always_flagged and not metric.across_units:
            reference_value = cache.get_value(metric, point.partition.get_coverage(data_slice).ungrouped_slice)
    except SensorRobustError as error:
        raise build_compared_model_error(error, REFERENCE_OPTION) from error.__cause__
    comparison = Comparison(value, reference_value)
    if metric.find_blocking_reason and cache.get_scored_slice(metric, data_slice).size:
        is_blocked = bool(metric.find_blocking_reason(cache.get_series(metric, data_slice)))
        comparison = comparison._replace(is_reference_blocked=is_blocked)
    if math.isinf(reference_value) and not math.isnan(value):
        return comparison._replace(reason=f"the released model's {metric.name} is infinite here", is_waived=True)
    if not math.isfinite(reference_value):
        reason = cache.get_fault(data_slice) or cache.explain_undefined_value(metric, data_slice)
        return comparison._replace(reason=f"the released model's {metric.name} is undefined here: {reason}")
    if not math.isfinite(value):
        return comparison._replace(reason=f"{metric.name} is not finite on the rows that both models predict")
    if (point.result.can_flag or cache.can_flag) and not cache.includes_flagged_rows(metric):
        common = Comparison(
            compute_metric(lambda peer, _: _get_common_metrics(peer, reference)[0]),
            compute_metric(lambda peer, _: _get_common_metrics(peer, reference)[1]),
        )
        if compute_relative_value(quantity, *common[:2]) > compute_relative_value(quantity, value, reference_value):
            return common
    return comparison


@cache_per_instance
def validate_reference_skill(evaluator: Evaluator, reference: ComparedModel) -> None:
    """Raise if only the checked model beats a constant on the unperturbed rows, as after a scaler was removed."""
    if evaluator.targets is None:
        return
    for data_slice in get_pooled_slices(evaluator):
        caches = (
            get_clean_metrics(evaluator, data_slice.partition),
            _get_clean_reference_metrics(evaluator, data_slice.partition, reference),
        )
        skill, reference_skill = (cache.get_value(SKILL_METRIC, data_slice) for cache in caches)
        if reference_skill <= 0 < skill:
            raise SensorRobustError(
                f"The {REFERENCE_OPTION} model is no better than a constant on the unperturbed data (skill "
                f"{reference_skill:.3g}), so any model would pass. It may need another scaler, window or `features`. "
                f"Give {REFERENCE_OPTION} a TOML file with its own [model] table, also if it really is that poor."
            )


@cache_per_instance
def _get_reference_metrics(point: EvaluatedPoint, reference: ComparedModel) -> MetricCache:
    return _build_reference_metrics(point.evaluator, point.partition, point.perturbations, reference)


@cache_per_instance
def _get_clean_reference_metrics(evaluator: Evaluator, partition: Partition, reference: ComparedModel) -> MetricCache:
    return _build_reference_metrics(evaluator, partition, (), reference)


def _build_reference_metrics(
    evaluator: Evaluator, partition: Partition, point: Perturbations, reference: ComparedModel
) -> MetricCache:
    setup = evaluator.setup
    reference_evaluator = get_compared_evaluator(setup, reference)
    result = evaluate_compared_model(setup, reference, point)
    if partition.scoring.correction and not result.fault:  # Each model is calibrated on its own predictions.
        result = _get_corrector(reference_evaluator, partition.scoring.correction)(result)
    result = select_predictions(result, reference_evaluator.rows.raw_indices, setup.rows)
    if len(result.unpredicted_rows):
        result = replace(result, can_flag=True)
    get_clean = None
    if point:
        get_clean = partial(_get_clean_reference_metrics, evaluator, partition, reference)
    return MetricCache(
        partition,
        result,
        partial(evaluate_original, setup, reference.model, point),
        evaluator.training_data,
        get_clean,
        has_logits=has_logits(result, reference_evaluator),
        is_corrected=True,
    )


@cache_per_instance
def _get_corrector(evaluator: Evaluator, correction: Correction) -> Corrector:
    return correction.prepare(evaluator)


@cache_per_instance
def _get_common_metrics(point: EvaluatedPoint, reference: ComparedModel) -> tuple[MetricCache, MetricCache]:
    """Return the metrics of the checked model and of the released one with its flags filled in, on the same rows."""
    caches = point.metrics, _get_reference_metrics(point, reference)
    if any(cache.result.fault for cache in caches):
        return caches
    if caches[1].can_flag and not caches[1].clean.result.fault:
        caches = caches[0], caches[1].replace_result(fill_predictions(caches[1].result, caches[1].clean.result))
    is_missing = ~(is_present(caches[0].predictions) & is_present(caches[1].predictions))
    own, released = (cache.replace_result(drop_predictions(cache.result, is_missing)) for cache in caches)
    return own, released


@cache_per_instance
def _get_own_metrics(point: EvaluatedPoint, reference: ComparedModel) -> MetricCache:
    """Return the checked model's metrics without the rows that the released one lacks."""
    rows = np.asarray(_get_reference_metrics(point, reference).result.unpredicted_rows)
    if not rows.size or point.result.fault:
        return point.metrics
    return point.metrics.replace_result(drop_predictions(point.metrics.result, rows))
