"""Let Hypothesis generate, steer and shrink the examples of a spec's check."""

import hashlib
import math
from contextlib import suppress
from functools import partial

import hypothesis
from hypothesis import strategies as st

from .._analyses.examples.engine import StopGeneration, run_hypothesis
from .._analyses.examples.fault_strategy import build_fault_strategy
from .._analyses.examples.profile_space import ProfileSpace
from .._analyses.examples.profile_strategy import build_profile_strategy
from .._analyses.examples.round_values import compute_next_round_value
from .._loading.user_code import use_import_paths
from .._pipeline.derived_evaluators import get_profile_evaluator
from .._pipeline.evaluator import Perturbations
from .._types.errors import GateFailure, SensorRobustError
from .._types.formatting import format_example
from .._types.profile import Profile
from .._types.verdict import ExampleSummary
from .._verdict.limit_checks import has_violation
from .._verdict.plan import Plan, build_plan
from .._verdict.reference_report import REGENERATE_HINT
from .._verdict.result_table import ResultTable, concatenate_tables
from .._verdict.runner import run_points
from .example_log import ExampleKey, ExampleLog, compute_example_key
from .hypothesis_test import is_trivial_example, run_effective_faults, steer_search
from .outcome_counter import MAX_EXTRA_EXAMPLES
from .point_generation import validate_result_count
from .replay import describe_failing_example
from .spec import Check

type _Example = tuple[Profile | None, Perturbations]

_PHASES = hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink
_MIN_RUN_SIZE = 20
_EXAMPLE_FACTOR = 1.7  # Hypothesis steers after half of `max_examples`, so about the last quarter of `fuzz` is steered.


class _ExampleFailure(Exception):
    """Makes Hypothesis shrink an example that violates a limit."""


class ExampleSearch:
    """Runs the examples of one check, under one recalibration schedule."""

    def __init__(self, check: Check, plan: Plan, seed: int) -> None:
        """`plan` is for any profile of the check."""
        validate_result_count(plan, check.fuzz)
        self._check, self._plan, self._seed = check, plan, seed
        self._log = ExampleLog()
        self._results: dict[ExampleKey, tuple[Perturbations, ResultTable]] = {}
        """The faults that have an effect, and their rows."""
        self._passing_tables: list[ResultTable] = []
        self._failure: tuple[_Example, ResultTable] | None = None
        self._last_example: _Example | None = None

    def run_examples(self) -> ResultTable:
        """Return the rows of the passing examples and, if one fails, of the shrunk one."""
        root = self._plan.evaluator.root
        with use_import_paths(*root.model.code_directories):  # Once, and not for each example.
            self._replay_reference_examples()
            has_search_limit = not all(limit.is_regression for limit in self._plan.limits)
            if not self._failure and (has_search_limit or not self._plan.reference_check):
                self._search()
        root.validate_state()

        tables = list(self._passing_tables)
        if self._failure:
            (profile, point), table = self._failure
            self._log.failure = describe_failing_example(
                point, profile, self._plan.evaluator.sensor.seed, self._check.require_keywords, table
            )
            self._log.add_table(table)
            tables.append(table)
        else:
            self._log.counter.assert_enough_examples()
            if self._results and (names := self._list_unapplied_operators()):
                raise GateFailure(f"No generated example applied {names[0]}. Raise `fuzz`.")
        return concatenate_tables(tables)

    def summarise_examples(self) -> ExampleSummary | None:
        summary = self._log.summarise(include_examples=self._plan.options.compute_all_metrics)
        if summary:
            summary.space = self._compute_space_digest()
        return summary

    def _compute_space_digest(self) -> str:
        """Stored reports are matched on it, so it must never change."""
        return hashlib.sha256(self._check.space_text.encode()).hexdigest()[:12]

    def _replay_reference_examples(self) -> None:
        """Only the released model's examples have values for regression limits to compare with."""
        reference_check = self._plan.reference_check
        if reference_check is None:
            return
        if not reference_check.examples or reference_check.examples.space != self._compute_space_digest():
            raise SensorRobustError(
                f"The --sensor-compare report was made with other `profiles` or `perturb`. {REGENERATE_HINT}"
            )
        for example in reference_check.list_examples():
            table = self._run_example(example, include_regression_limits=True)
            self._log.add_evaluation(*example)
            if not has_violation(table):
                self._add_passing_table(table)
            elif not self._failure or _compute_example_size(example) < _compute_example_size(self._failure[0]):
                self._failure = example, table

    def _search(self) -> None:
        check = self._check
        profiles: st.SearchStrategy[Profile | None] = st.just(check.profile)
        if check.profiles:
            profiles = build_profile_strategy(check.profiles, _find_boundary_values(check.profiles, self._plan))
        strategy = st.tuples(profiles, build_fault_strategy(check.ranges, self._plan.evaluator.signals.channels))
        self._plan.options.progress.set_total(check.fuzz * sum(len(task.unit_indices) for task in self._plan.tasks))
        # Hypothesis counts an example again if other choices lead to it, so one run can fall short of `fuzz`.
        previous_count = -1
        max_examples = math.ceil(max(check.fuzz, _MIN_RUN_SIZE) * _EXAMPLE_FACTOR)
        while previous_count < len(self._results) and self._needs_examples() and not self._failure:
            previous_count = len(self._results)
            try:
                with suppress(_ExampleFailure, hypothesis.errors.Unsatisfiable):
                    seed = self._seed * (check.fuzz + MAX_EXTRA_EXAMPLES) + previous_count
                    run_hypothesis(strategy, self._check_example, max_examples, seed, _PHASES)
            except SensorRobustError as error:
                raise self._build_example_error(error) from error.__cause__

    def _list_unapplied_operators(self) -> list[str]:
        return [name for name in self._check.list_operator_names() if not self._log.counter.has_subject(name)]

    def _needs_examples(self) -> bool:
        """Go beyond `fuzz` while too few examples have checked a limit, so that a rare event fails no model."""
        if len(self._results) < self._check.fuzz:
            return True
        is_incomplete = self._log.counter.needs_examples() or bool(self._list_unapplied_operators())
        return is_incomplete and len(self._results) < self._check.fuzz + MAX_EXTRA_EXAMPLES

    def _check_example(self, example: _Example) -> None:
        profile, point = example
        if not (self._log.is_shrinking or self._needs_examples()):
            raise StopGeneration
        key = compute_example_key(profile, point)
        if key not in self._results:
            try:
                self._results[key] = run_effective_faults(
                    self._log, profile, point, partial(self._run_new_example, profile)
                )
            except SensorRobustError:
                self._log.is_shrinking = True
                raise
            _, table = self._results[key]
            if not self._log.is_shrinking and not has_violation(table):
                self._add_passing_table(table)
        point, table = self._results[key]
        if has_violation(table):
            self._failure, self._log.is_shrinking = ((profile, point), table), True  # The shrunk example runs last.
            raise _ExampleFailure
        steer_search(table)

    def _run_new_example(self, profile: Profile | None, point: Perturbations) -> ResultTable:
        self._last_example = profile, point
        if is_trivial_example(self._log, profile, [point], self._plan.requirement):
            return ResultTable()
        return self._run_example((profile, point), include_regression_limits=not self._plan.reference_check)

    def _add_passing_table(self, table: ResultTable) -> None:
        self._passing_tables.append(table)
        self._log.add_table(table)

    def _run_example(self, example: _Example, *, include_regression_limits: bool) -> ResultTable:
        profile, point = example
        plan = build_plan(
            self._plan.requirement,
            get_profile_evaluator(self._plan.evaluator.root, profile, defers_state_check=True),
            self._plan.options,
            include_regression_limits=include_regression_limits,
            is_generated=True,
        )
        return run_points(plan, [point])

    def _build_example_error(self, error: SensorRobustError) -> SensorRobustError:
        """Add the shrunk example to an error, such as an overflow that the model raises."""
        assert self._last_example is not None
        profile, point = self._last_example
        self._log.failure = describe_failing_example(
            point, profile, self._plan.evaluator.sensor.seed, self._check.require_keywords, ResultTable()
        )
        return SensorRobustError("\n".join([str(error), *format_example(self._log.failure)]))


def _find_boundary_values(space: ProfileSpace, plan: Plan) -> dict[str, list[float]]:
    """An alarm is slowest just above `above`, and nearest to a false alarm on the highest quiet value."""
    alarm = dict(plan.requirement.scoring.metric_options).get("alarm")
    if alarm is None or alarm.above is None:
        return {}
    highest_quiet_value = alarm.above if alarm.quiet_below is None else alarm.quiet_below
    return {
        name: [highest_quiet_value, compute_next_round_value(alarm.above, high - low)]
        for name, (low, high) in space.ranges.items()
        if name in plan.evaluator.truth.names and low < high
    }


def _compute_example_size(example: _Example) -> int:
    profile, point = example
    return len(point) + (sum(map(len, profile.phases.values())) if profile else 0)
