"""Evaluate another model on an evaluator's signals and rows: the `original`, or the released one."""

from dataclasses import replace
from typing import NamedTuple

from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.model import Model, build_compared_model_error
from .evaluator import Evaluator, EvaluatorSetup, Perturbations
from .predictions import PredictionResult, result_cache
from .restarts import list_restart_levels
from .row_cache import RowCache


class ComparedModel(NamedTuple):
    model: Model
    key: str
    """The key or the option that names it, for error messages."""
    include_probabilities: bool = False


@cache_per_instance
def get_compared_evaluator(setup: EvaluatorSetup, compared: ComparedModel) -> Evaluator:
    """Its rows differ from those of `setup` if its window or its inputs do. Only the first ancestor is probed."""
    parent = None
    if setup.parent:
        parent = get_compared_evaluator(setup.parent, compared)
    elif compared.include_probabilities:
        parent = get_compared_evaluator(setup, compared._replace(include_probabilities=False))
    source = setup.source and setup.source._replace(row_cache=RowCache())
    try:
        evaluator = Evaluator(
            replace(compared.model, requests_probabilities=compared.include_probabilities),
            setup.sensor,
            lifetime=setup.lifetime,
            include_unlabelled=setup.include_unlabelled,
            parent=parent,
            source=source,
            restart_rows=setup.restart_rows,
            process=setup.process,
            age_rows=setup.rows,
        )
        _ = evaluator.output_count
    except SensorRobustError as error:
        raise build_compared_model_error(error, compared.key) from error.__cause__
    return evaluator


def evaluate_compared_model(setup: EvaluatorSetup, compared: ComparedModel, point: Perturbations) -> PredictionResult:
    """Return the predictions for the rows of its own evaluator, from the signals that `setup` perturbs."""
    evaluator = get_compared_evaluator(setup, compared)
    resolved = setup.perturber.resolve_perturbations(point)
    if not resolved and not list_restart_levels(point):
        return evaluator.clean

    def evaluate_signals() -> PredictionResult:
        (result,) = evaluator.evaluate_points([setup.perturber.apply_steps(resolved)])
        return result

    key = (evaluator.cache_token, *(perturbation.key for perturbation in resolved))
    return result_cache.get(key, evaluate_signals)
