"""The predictions behind a result or a sweep."""

from collections.abc import Sequence

from msgspec import structs

from .._pipeline.derived_evaluators import group_by_evaluator
from .._pipeline.evaluator import Perturbations, format_perturbations
from .._pipeline.perturber import validate_perturbations
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.options import ScoringOptions
from .._scoring.partition import get_partition
from .._scoring.requirement import Requirement
from .._types.errors import GateFailure
from .._types.profile import summarise_profile
from .._verdict.plan import build_plan
from .._verdict.ramps import apply_ramp, list_ramps
from .._verdict.runner import run_points
from .context import BenchContext
from .hypothesis_test import (
    discard_if_ineffective,
    get_example_log,
    is_generated_example,
    request_another_example,
    run_effective_faults,
)

_DEFAULT_SCORING = ScoringOptions()


def evaluate_point(context: BenchContext, point: Perturbations) -> tuple[Perturbations, dict[str, EvaluatedPoint]]:
    """Like `evaluate_points`. Also return `point`, in a generated example without the faults that have no effect."""
    validate_perturbations(point)
    profile = context.evaluator.profile
    if not is_generated_example(profile):
        return point, _evaluate_and_record(context, [point])[0]
    effective_point, (evaluated,) = run_effective_faults(
        get_example_log(context), profile, point, lambda faults: _evaluate_example(context, [faults])
    )
    if effective_point != point:
        request_another_example(context)
    return effective_point, evaluated


def evaluate_points(context: BenchContext, points: Sequence[Perturbations]) -> list[dict[str, EvaluatedPoint]]:
    """Return the predictions of each point under each shape of drift, by source text. Raise on a fault."""
    for point in points:
        validate_perturbations(point)
    profile = context.evaluator.profile
    if not is_generated_example(profile):
        return _evaluate_and_record(context, points)
    with discard_if_ineffective(get_example_log(context), profile, max(points, key=_compute_max_level)):
        return _evaluate_example(context, points)


def _compute_max_level(point: Perturbations) -> float:
    return max((perturbation.max_abs_level for perturbation in point), default=0)


def _evaluate_example(context: BenchContext, points: Sequence[Perturbations]) -> list[dict[str, EvaluatedPoint]]:
    if recorder := context.get_recorder():
        recorder.last_example = points[-1], context.evaluator.profile
    return _evaluate_and_record(context, points)


def _evaluate_and_record(context: BenchContext, points: Sequence[Perturbations]) -> list[dict[str, EvaluatedPoint]]:
    evaluator, recorder = context.evaluator, context.get_recorder()
    if not evaluator.model.is_trained:  # A requirement may still train models of its own.
        return [{} for _ in points]
    evaluated_by_point = _evaluate_shapes(context, points)
    cached_points = {text: evaluated for by_text in evaluated_by_point for text, evaluated in by_text.items()}

    if recorder:  # The report shows each point, also where the test checks it with a bare assert.
        plan = build_plan(Requirement(), evaluator, recorder.options)
        recorder.add_table(run_points(structs.replace(plan, cached_points=cached_points), points))
    for location, evaluated in cached_points.items():
        if fault := evaluated.result.fault:
            if evaluator.profile:
                location = f"{location or 'clean'} under {summarise_profile(evaluator.profile)}"
            raise GateFailure(f"{evaluator.model.name} fails at {location}: {fault}")
    return evaluated_by_point


def _evaluate_shapes(context: BenchContext, points: Sequence[Perturbations]) -> list[dict[str, EvaluatedPoint]]:
    recorder = context.get_recorder()
    ramps = [None, *list_ramps(context.evaluator, _DEFAULT_SCORING)]
    shaped_points = [entry for ramp in ramps for entry in apply_ramp(points, ramp).items()]
    indices = (index for index, _ in shaped_points)
    evaluated_by_point: list[dict[str, EvaluatedPoint]] = [{} for _ in points]
    for evaluator, group in group_by_evaluator(context.evaluator, (point for _, point in shaped_points)):
        partition = get_partition(evaluator, _DEFAULT_SCORING)
        for point, result in zip(group, evaluator.evaluate_points(group), strict=True):
            evaluated = EvaluatedPoint(evaluator, partition, point, result)
            evaluated_by_point[next(indices)][format_perturbations(point)] = evaluated
            if recorder:
                recorder.options.progress.advance_count()
    return evaluated_by_point
