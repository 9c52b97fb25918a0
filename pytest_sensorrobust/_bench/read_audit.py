"""The default limits of a test that asserts on values itself, instead of calling `require`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from .._pipeline.derived_evaluators import get_profile_evaluator
from .._pipeline.evaluator import Evaluator, Perturbations, format_perturbations
from .._scoring.availability import (
    DEFAULT_AVAILABILITY_LIMIT,
    DEFAULT_FLAG_DISAGREEMENT_LIMIT,
    UnperturbedAvailability,
)
from .._scoring.coverage import DEFAULT_MIN_COVERAGE, Coverage
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.limits import Limit
from .._scoring.requirement import Requirement
from .._types.errors import GateFailure
from .._types.metric import Metric
from .._verdict.diagnostics import AnalysisResults
from .._verdict.limit_checks import has_passed
from .._verdict.plan import build_plan
from .._verdict.plan_limits import build_default_width_limits
from .._verdict.runner import run_points
from .assertions import format_table_failure
from .recorder import ReadViolation, ResultRecorder


def audit_read(
    recorder: ResultRecorder,
    evaluator: Evaluator,
    points: Sequence[Perturbations],
    cached_points: Mapping[str, EvaluatedPoint],
    requirement: Requirement,
    keywords: Mapping[str, Any],
    *,
    metric: Metric | None,
) -> None:
    """Record the default limits on flags and intervals that `points` violate. The test may still replace them.

    `metric` is None if the test has read predictions, or all metrics.
    """
    limits = []
    if requirement.scoring.checks_recipe or any(point.result.can_flag for point in cached_points.values()):
        limits.append(DEFAULT_AVAILABILITY_LIMIT)
    has_interval = any(point.result.interval is not None for point in cached_points.values())
    if has_interval and (metric is None or metric.is_interval_coverage):
        limits += build_default_width_limits(requirement, evaluator)
    if metric and metric.reference == "original_predictions":
        limits.append(DEFAULT_FLAG_DISAGREEMENT_LIMIT)
    if not limits:
        return
    plan = build_plan(replace(requirement, limits=tuple(limits)), evaluator, include_unit_limits=False)
    table = run_points(structs.replace(plan, cached_points=cached_points), points)
    replay_keywords = {limit.key: limit.bound for limit in limits} | dict(keywords)
    for point, point_table in zip(points, table.split_by_point(len(points)), strict=True):
        for result, row in point_table.worst_results:
            if result.margin < 0 and not row.point.fault:
                key = result.limit.quantity.name, evaluator.profile, format_perturbations(point)
                recorder.add_read_violation(key, ReadViolation(point_table, plan, replay_keywords))


def assert_default_limits(recorder: ResultRecorder) -> None:
    """Raise `GateFailure` if the values that a test has read rest on too few rows, or on too wide an interval."""
    if recorder.read_violations:
        # A model that flags unperturbed rows also lowers the other availability, so that cause comes first.
        key = min(recorder.read_violations, key=lambda key: key[0] != UnperturbedAvailability.name)
        table, plan, keywords = recorder.read_violations[key]
        recorder.add_table(table)
        message = format_table_failure(table, plan, keywords, AnalysisResults())
        raise GateFailure(f"{message}\nThe test asserts on values that need this limit.")
    if not recorder.has_limits:
        _assert_default_coverage(recorder)


def _assert_default_coverage(recorder: ResultRecorder) -> None:
    limit = Limit("min_coverage", Coverage(), DEFAULT_MIN_COVERAGE)
    for requirement, keywords, profile in recorder.value_reads.values():
        evaluator = get_profile_evaluator(recorder.evaluator, profile)
        plan = build_plan(replace(requirement, limits=(limit,)), evaluator, recorder.options)
        plan = structs.replace(plan, tasks=tuple(replace(task, implicit_limits=()) for task in plan.tasks))
        table = run_points(plan, [()])
        if not has_passed(table):
            recorder.add_table(table)
            message = format_table_failure(table, plan, {limit.key: limit.bound, **keywords}, AnalysisResults())
            raise GateFailure(f"{message}\nTo accept fewer rows, call .require(min_coverage=…).")
