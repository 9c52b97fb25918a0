"""Run one check of a spec, from its requirement to its verdict."""

from dataclasses import replace

from .._pipeline.derived_evaluators import get_profile_evaluator
from .._pipeline.evaluator import Evaluator
from .._types.errors import SensorRobustError
from .._types.verdict import Verdict
from .._verdict.diagnostics import AnalysisResults, diagnose_results
from .._verdict.limit_checks import has_passed
from .._verdict.plan import build_schedule_plans, get_selected_interval
from .._verdict.result_table import ResultTable
from .._verdict.run_options import RunOptions
from .._verdict.summary import summarise_results
from .point_generation import PointGenerator
from .spec import Check


class ExampleError(SensorRobustError):
    """An error on a generated example. `verdict` holds that example for the reports."""

    def __init__(self, message: str, verdict: Verdict) -> None:
        super().__init__(message)
        self.verdict = verdict


def run_check(
    check: Check, evaluator: Evaluator, options: RunOptions, seed: int, placeholder: Verdict | None = None
) -> Verdict:
    """Return the verdict on `check`, under the names in `placeholder`."""
    evaluator = get_profile_evaluator(evaluator, check.profile)
    analyses = AnalysisResults()

    def build_verdict(table: ResultTable) -> Verdict:
        return summarise_results(table, diagnose_results(table, evaluator, options, analyses), placeholder)

    run_generator = _run_examples if check.has_examples else _run_levels
    try:
        table = run_generator(check, evaluator, options, seed, analyses)
    except SensorRobustError as error:
        if analyses.examples and analyses.examples.failure:
            raise ExampleError(str(error), build_verdict(ResultTable())) from error.__cause__
        raise
    return build_verdict(table)


def _run_levels(
    check: Check, evaluator: Evaluator, options: RunOptions, seed: int, analyses: AnalysisResults
) -> ResultTable:
    # Plan. There is one plan unless `recalibrate` lists several intervals; then the longest that passes is selected.
    for plan in build_schedule_plans(check.requirement, evaluator, options):
        # Execute, score and check: each of these steps calls `run_points`.
        generator = PointGenerator(check, plan, seed)
        generator.run_grid()
        generator.run_reference_points()
        generator.run_search()
        generator.run_fuzzer()
        table = generator.build_table()
        if has_passed(table):
            break

    if has_passed(table):
        analyses.longest_interval = get_selected_interval(plan)
    else:
        analyses.tolerance = generator.find_tolerance()
        analyses.smallest_failure = generator.minimise_failure()
        table = generator.build_table()
    return table


def _run_examples(
    check: Check, evaluator: Evaluator, options: RunOptions, seed: int, analyses: AnalysisResults
) -> ResultTable:
    from .example_search import ExampleSearch  # Hypothesis is slow to import.

    if check.profiles:
        evaluator = get_profile_evaluator(evaluator, check.profiles.build_spanning_profile())
        check = replace(check, profiles=check.profiles.fit_to_step(int(evaluator.timeline.steps.nominal[0])))
    for plan in build_schedule_plans(check.requirement, evaluator, options):
        search = ExampleSearch(check, plan, seed)
        try:
            table = search.run_examples()
        finally:
            analyses.examples = search.summarise_examples()
        if has_passed(table):
            analyses.longest_interval = get_selected_interval(plan)
            break
    return table
