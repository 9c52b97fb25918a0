"""Execute: run the model on a task's points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._pipeline.derived_evaluators import group_by_evaluator
from .._pipeline.evaluator import Evaluator, Perturbations, format_perturbations
from .._pipeline.predictions import PredictionResult
from .._pipeline.row_selection import ScoredRows
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.partition import get_partition
from .._types.cache import cache_per_instance
from .._types.timeline import Indices
from ..operators._drift import is_constant_drift
from .plan import Plan, Task
from .ramps import apply_ramp
from .unit_evaluators import get_unit_evaluator


class PredictionChunk(NamedTuple):
    """The predictions of one point. They are released once it is scored."""

    point_index: int
    requested_point: Perturbations
    """The point before its drift was given the task's shape."""
    evaluated_points: list[EvaluatedPoint]
    """One for each of the task's `unit_indices`."""


def execute_points(points: Sequence[Perturbations], task: Task, plan: Plan) -> Iterator[PredictionChunk]:
    """Yield a chunk for each of `points` that `task` applies to."""
    shaped_points = apply_ramp(points, task.ramp)
    if not shaped_points:
        return
    if len(task.unit_indices) == 1:
        evaluated_points = _evaluate_on_unit(list(shaped_points.values()), task.unit_indices[0], task, plan)
        for index, evaluated_point in zip(shaped_points, evaluated_points, strict=True):
            yield PredictionChunk(index, points[index], [evaluated_point])
        return
    for index, point in shaped_points.items():  # One point at a time, so that memory does not grow with the points.
        on_all_units: list[EvaluatedPoint] = []
        for unit_index in task.unit_indices:
            on_all_units += _evaluate_on_unit([point], unit_index, task, plan)
        yield PredictionChunk(index, points[index], on_all_units)


def _evaluate_on_unit(
    points: Sequence[Perturbations], unit_index: int | None, task: Task, plan: Plan
) -> Iterator[EvaluatedPoint]:
    unit_evaluator = get_unit_evaluator(plan.evaluator, unit_index, task.scoring)
    for evaluator, group in group_by_evaluator(unit_evaluator, points):
        yield from _evaluate_on_rows(group, evaluator, task, plan)


def _evaluate_on_rows(
    points: Sequence[Perturbations], evaluator: Evaluator, task: Task, plan: Plan
) -> Iterator[EvaluatedPoint]:
    partition = get_partition(evaluator, task.scoring)
    if cached_points := _find_cached_points(points, evaluator, task, plan):
        for cached in cached_points:
            if cached.partition is partition:
                yield cached
            else:
                yield EvaluatedPoint(evaluator, partition, cached.perturbations, _restrict_result(cached, evaluator))
        return
    for point, result in zip(points, evaluator.evaluate_points(points), strict=True):
        plan.options.progress.advance_count()
        yield EvaluatedPoint(evaluator, partition, point, result)


def _find_cached_points(
    points: Sequence[Perturbations], evaluator: Evaluator, task: Task, plan: Plan
) -> list[EvaluatedPoint] | None:
    """Return the caller's evaluations of `points`, if it has them all and they are valid on `evaluator`'s rows."""
    scoring = task.scoring
    needs_more = scoring.include_unlabelled or scoring.predict_unlabelled or scoring.predict_probabilities
    if not plan.cached_points or evaluator.sensor is not plan.evaluator.sensor or needs_more or evaluator.process:
        return None
    cached_points = []
    for point in points:
        cached = plan.cached_points.get(format_perturbations(point))
        if cached is None or (evaluator is not cached.evaluator and not _is_valid_for_lifetime(cached, evaluator)):
            return None
        cached_points.append(cached)
    return cached_points


def _is_valid_for_lifetime(point: EvaluatedPoint, evaluator: Evaluator) -> bool:
    """A step from the first row, unlike a ramp, does not depend on where the scored rows end, unless its span does."""
    has_same_spans = np.array_equal(evaluator.perturber.spans, point.evaluator.perturber.spans)
    if any(perturbation.covariates or not has_same_spans for perturbation in point.perturbations):
        return False
    if point.result.fault or point.result.saturated is not None:
        return False
    return all(map(is_constant_drift, point.perturbations))


def _restrict_result(point: EvaluatedPoint, evaluator: Evaluator) -> PredictionResult:
    """Select the rows of `evaluator`'s lifetime from the predictions of `point`."""
    if evaluator is point.evaluator:
        return point.result
    if point.evaluator.is_clean_result(point.result):
        return evaluator.clean
    return point.result.take_rows(_get_row_indices(evaluator, point.evaluator.rows))


@cache_per_instance
def _get_row_indices(evaluator: Evaluator, source_rows: ScoredRows) -> Indices | slice:
    rows = evaluator.rows.raw_indices
    if source_rows.raw_indices[len(rows) - 1] == rows[-1]:
        return slice(len(rows))
    return np.searchsorted(source_rows.raw_indices, rows)
