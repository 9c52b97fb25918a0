"""The checks on the examples of a Hypothesis test as a whole, once it has passed."""

from .._pipeline.derived_evaluators import get_profile_evaluator
from .._types.errors import GateFailure, SensorRobustError
from .._verdict.diagnostics import AnalysisResults
from .._verdict.limit_checks import has_violation
from .._verdict.plan import build_plan
from .._verdict.reference_report import REGENERATE_HINT
from .._verdict.runner import run_points
from .assertions import format_table_failure
from .recorder import ResultRecorder
from .replay import describe_failing_example


def assert_examples(recorder: ResultRecorder) -> None:
    """Raise if the model kept state, or if a released example has regressed."""
    if not recorder.has_examples:
        return
    recorder.evaluator.validate_state()
    _replay_reference_examples(recorder)


def _replay_reference_examples(recorder: ResultRecorder) -> None:
    """A test may compute its other limits from each example, so only the regression limits apply."""
    if not recorder.deferred_regressions:
        return
    reference_check = recorder.options.load_reference_check(recorder.evaluator)
    assert reference_check is not None and reference_check.examples is not None
    reference_count = len({example.requirement for example in reference_check.examples.checked})
    if reference_count != len(recorder.deferred_regressions):
        raise SensorRobustError(
            f"The test has {len(recorder.deferred_regressions)} sets of regression limits, and had {reference_count} "
            f"in the --sensor-compare report. They must not depend on the example. {REGENERATE_HINT}"
        )
    for index, key in enumerate(sorted(recorder.deferred_regressions)):
        requirement, keywords = recorder.deferred_regressions[key]
        for profile, point in reference_check.list_examples(index, recorder.example_log.operators):
            evaluator = get_profile_evaluator(recorder.evaluator, profile)
            plan = build_plan(requirement, evaluator, recorder.options, is_generated=True)
            table = run_points(plan, [point])
            recorder.add_table(table)
            recorder.example_log.add_evaluation(profile, point)
            recorder.example_log.add_table(table)
            if has_violation(table):
                recorder.example_log.failure = describe_failing_example(
                    point, profile, evaluator.sensor.seed, keywords, table
                )
                analyses = AnalysisResults()
                raise GateFailure(format_table_failure(table, plan, keywords, analyses, recorder.example_log.failure))
