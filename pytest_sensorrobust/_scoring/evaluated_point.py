"""The predictions of one point on one unit, ready to be scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._pipeline.compared_models import ComparedModel, evaluate_compared_model, get_compared_evaluator
from .._pipeline.evaluator import Evaluator, EvaluatorSetup, Perturbations
from .._pipeline.predictions import PredictionResult, select_predictions
from .._types.cache import cache_per_instance
from .._types.model import Model
from .metric_cache import MetricCache
from .slices import Partition


@dataclass(eq=False)
class EvaluatedPoint:
    """Exists while its point is scored or diagnosed, or while a `Result` holds it."""

    evaluator: Evaluator
    partition: Partition
    perturbations: Perturbations
    result: PredictionResult
    peers: tuple[EvaluatedPoint, ...] = ()
    """The same point on every simulated or virtual unit, for inter-unit metrics."""

    @cached_property
    def metrics(self) -> MetricCache:
        get_clean = partial(get_clean_metrics, self.evaluator, self.partition)
        if self.evaluator.is_clean_result(self.result):
            return get_clean()
        return _build_metrics(self.evaluator, self.partition, self.result, self.perturbations, get_clean)


def _build_metrics(
    evaluator: Evaluator,
    partition: Partition,
    result: PredictionResult,
    point: Perturbations,
    get_clean: Callable[[], MetricCache] | None = None,
) -> MetricCache:
    return MetricCache(
        partition,
        result,
        partial(evaluate_original, evaluator.setup, evaluator.model, point),
        evaluator.training_data,
        get_clean,
        has_logits=has_logits(result, evaluator),
    )


def has_logits(result: PredictionResult, evaluator: Evaluator) -> bool:
    role = result.scores.role if result.scores else None
    return role == "logits" or (role == "prediction" and evaluator.output_kind.has_unnamed_logits)


def evaluate_original(setup: EvaluatorSetup, model: Model, point: Perturbations) -> PredictionResult:
    """Evaluate the `original` of `model` on the rows of `setup`. A longer window leaves the first ones missing."""
    if model.original is None:
        return PredictionResult(np.empty((0, 0)), f"{model.name} names none in `original`")
    original = ComparedModel(model.original, "`original`")
    result = evaluate_compared_model(setup, original, point)
    return select_predictions(result, get_compared_evaluator(setup, original).rows.raw_indices, setup.rows)


@cache_per_instance
def get_clean_metrics(evaluator: Evaluator, partition: Partition) -> MetricCache:
    """Return the metrics of the unperturbed point."""
    return _build_metrics(evaluator, partition, evaluator.clean, ())
