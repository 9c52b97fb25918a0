"""The checks of a Python test's `require`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from msgspec import structs

from .._pipeline.evaluator import Perturbations
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.requirement import Requirement, validate_unperturbed_requirement
from .._types.errors import GateFailure
from .._types.formatting import format_failure
from .._types.verdict import ExampleSummary, FailingExample
from .._verdict.diagnostics import AnalysisResults, diagnose_results
from .._verdict.limit_checks import has_passed, has_violation, meets_yield
from .._verdict.plan import Plan, build_schedule_plans, get_selected_interval
from .._verdict.result_table import ResultRow, ResultTable
from .._verdict.run_options import RunOptions
from .._verdict.runner import run_points
from .._verdict.summary import summarise_results
from .check_definitions import describe_call
from .context import BenchContext
from .hypothesis_test import (
    discard_if_ineffective,
    get_example_log,
    is_generated_example,
    is_trivial_example,
    request_another_example,
    steer_search,
)
from .lifetime_search import Lifetime
from .recorder import ResultRecorder
from .replay import describe_failing_example, format_replay_code
from .requirement_parser import parse_keywords
from .tolerance_search import SweepLevels, find_tolerance


def assert_limits(
    context: BenchContext,
    points: Sequence[Perturbations],
    keywords: Mapping[str, Any],
    cached_points: Mapping[str, EvaluatedPoint],
    sweep: SweepLevels | None = None,
) -> timedelta | None:
    """Raise `GateFailure` unless the limits in `keywords` hold at all `points`. Return the selected interval."""
    evaluator, recorder = context.evaluator, context.get_recorder()
    requirement = parse_keywords(keywords)
    evaluator.model.on_use()
    if recorder and recorder.options.stores_definition:
        is_measured = isinstance(keywords.get("lifetime"), Lifetime)
        recorder.requirement_log.add_call(
            describe_call(
                requirement, points, evaluator.profile, is_sweep=bool(sweep), is_lifetime_measured=is_measured
            )
        )
    if recorder:
        recorder.mark_checked((limit.quantity.name for limit in requirement.limits), evaluator.profile, points)
    if recorder and requirement.has_regression_limit and not recorder.options.load_reference_model:
        recorder.register_regression_check()

    failing_example = None
    if is_generated_example(evaluator.profile):
        if is_trivial_example(get_example_log(context), evaluator.profile, points, requirement):
            request_another_example(context)
            return None
        plan, table = _check_example(context, points, requirement, keywords, cached_points)
        is_failed = has_violation(table)
        if is_failed:
            point = _find_failing_row(table).requested_point
            failing_example = describe_failing_example(point, evaluator.profile, evaluator.sensor.seed, keywords, table)
    else:
        if not any(points):
            validate_unperturbed_requirement(requirement)
        plan, table = _run_schedules(context, points, requirement, cached_points)
        is_failed = not has_passed(table)
    if recorder and failing_example:
        recorder.set_failing_example(failing_example, table)
    elif recorder:
        recorder.add_table(table)

    if is_failed:
        analyses = AnalysisResults()
        if sweep:
            table_by_level = dict(zip(sweep.levels, table.split_by_point(len(points)), strict=True))
            low, high = sweep.levels[0], sweep.levels[-1]
            analyses.tolerance = find_tolerance(plan, sweep.build_perturbation, low, high, table_by_level)
        if recorder and analyses.tolerance:
            recorder.analyses.tolerance = analyses.tolerance
        # In a test, the channel costs are computed once at its end, not at each step of Hypothesis's shrinking.
        include_costs = not (recorder or failing_example)
        raise GateFailure(
            format_table_failure(table, plan, keywords, analyses, failing_example, include_channel_costs=include_costs)
        )

    interval = get_selected_interval(plan)
    if recorder:
        recorder.analyses.longest_interval = interval or recorder.analyses.longest_interval
        if requirement.min_yield is not None and table.worst_results:
            _assert_cumulative_yield(recorder, table, plan)
    return None if interval is None else timedelta(seconds=interval)


def _run_schedules(
    context: BenchContext,
    points: Sequence[Perturbations],
    requirement: Requirement,
    cached_points: Mapping[str, EvaluatedPoint],
    **plan_options: Any,
) -> tuple[Plan, ResultTable]:
    """Return the results under the first recalibration schedule that passes, or else under the last."""
    recorder = context.get_recorder()
    options = recorder.options if recorder else RunOptions()
    for plan in build_schedule_plans(requirement, context.evaluator, options, **plan_options):
        table = run_points(structs.replace(plan, cached_points=cached_points), points)
        if has_passed(table):
            break
    return plan, table


def _check_example(
    context: BenchContext,
    points: Sequence[Perturbations],
    requirement: Requirement,
    keywords: Mapping[str, Any],
    cached_points: Mapping[str, EvaluatedPoint],
) -> tuple[Plan, ResultTable]:
    """Check one example of a Hypothesis test, and steer the next ones."""
    evaluator, recorder = context.evaluator, context.get_recorder()
    log = get_example_log(context)
    include_regression_limits = True
    if recorder and requirement.has_regression_limit:
        reference_check = recorder.options.load_reference_check(evaluator)
        if reference_check and reference_check.examples and reference_check.examples.checked:
            recorder.defer_regression_limits(requirement, keywords)
            include_regression_limits = False
    with discard_if_ineffective(log, evaluator.profile, points[-1]):
        plan, table = _run_schedules(
            context,
            points,
            requirement,
            cached_points,
            is_generated=True,
            include_regression_limits=include_regression_limits,
        )
    log.add_table(table, _find_call_site())
    steer_search(table)
    if any(row.skip_reasons for row in table.rows):
        request_another_example(context)
    return plan, table


def _find_call_site() -> tuple[str, int]:
    """Return the file and line of the test's call, so that two calls with one limit have separate counts."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _assert_cumulative_yield(recorder: ResultRecorder, table: ResultTable, plan: Plan) -> None:
    """Under `@given` or in a loop, each point alone may meet the yield although all of them together do not."""
    failed_units = recorder.merge_failed_units(table, plan)
    if not meets_yield(failed_units, plan.max_failed_units):
        row = table.worst_results[0].row
        raise GateFailure(
            f"{plan.evaluator.model.name} breaks min_yield = {plan.requirement.min_yield:g}: with {row.source_text}, "
            f"{len(failed_units):,} of {row.task.unit_count:,} units have failed at some point of this test"
        )


def format_table_failure(
    table: ResultTable,
    plan: Plan,
    keywords: Mapping[str, Any],
    analyses: AnalysisResults,
    example: FailingExample | None = None,
    *,
    include_channel_costs: bool = False,
) -> str:
    """Describe the violations in `table`, and how to replay them."""
    options = replace(plan.options, compute_all_metrics=False, include_figures=False)
    diagnostics = diagnose_results(
        table, plan.evaluator, options, analyses, include_channel_costs=include_channel_costs
    )
    verdict = summarise_results(table, diagnostics)
    if example:
        return format_failure(structs.replace(verdict, examples=ExampleSummary(count=1, failure=example)))
    message = format_failure(verdict)
    replay_code = format_replay_code(_find_failing_row(table).perturbations, plan.evaluator.profile, keywords)
    return f"{message}\nreplay: {replay_code}"


def _find_failing_row(table: ResultTable) -> ResultRow:
    rows = [worst.row for worst in table.worst_results] or [row for row in table.rows if row.point.fault]
    return rows[0]
