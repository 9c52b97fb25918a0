"""The results of one bench in one Python test."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from .._pipeline.evaluator import Evaluator, Perturbations, format_perturbations
from .._scoring.requirement import Requirement
from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError
from .._types.profile import Profile
from .._types.verdict import FailingExample, Verdict
from .._verdict.diagnostics import AnalysisResults, diagnose_results
from .._verdict.limit_checks import find_failed_units, meets_yield
from .._verdict.plan import Plan
from .._verdict.provenance import compute_data_hashes, compute_file_hashes
from .._verdict.result_table import ResultTable, UnitId, concatenate_tables
from .._verdict.run_options import RunOptions
from .._verdict.summary import summarise_results
from .check_definitions import build_definition
from .example_log import ExampleLog, format_regression_limits
from .outcome_counter import OutcomeCounter
from .replay import describe_failing_example
from .requirement_log import ExampleRequirements, RequirementLog

_DEFAULT_QUANTITY_NAMES = {"availability", "interval_width", "flag_disagreement"}

type QuantityKey = tuple[str, Profile | None, str]
"""A quantity's name, a profile, and a point as Python code."""


class ReadViolation(NamedTuple):
    """A default limit that fails where a test has read values."""

    table: ResultTable
    plan: Plan
    keywords: Mapping[str, Any]


class ResultRecorder:
    """Collects the tables of a test's calls, for its verdict in the reports."""

    def __init__(
        self,
        evaluator: Evaluator,
        options: RunOptions,
        regression_checks: dict[Hashable, str],
        counter: OutcomeCounter | None = None,
        example_requirements: ExampleRequirements | None = None,
    ) -> None:
        """`regression_checks` is shared by a test's recorders: by data hashes, the check with regression limits."""
        self.evaluator = evaluator
        self.options = options
        self.analyses = AnalysisResults()
        self.value_reads: dict[Hashable, tuple[Requirement, Mapping[str, Any], Profile | None]] = {}
        """The options, parsed and as keywords, and the profile with which the test has read values."""
        self.read_violations: dict[QuantityKey, ReadViolation] = {}
        self._checked_quantities: set[QuantityKey] = set()
        self.example_log = ExampleLog(counter)
        self.requirement_log = RequirementLog(example_requirements or ExampleRequirements())
        self.has_examples = False
        """Whether the bench has been used inside a Hypothesis test."""
        self.last_example: tuple[Perturbations, Profile | None] | None = None
        self.deferred_regressions: dict[str, tuple[Requirement, Mapping[str, Any]]] = {}
        """The requirements whose regression limits apply to the reference report's examples, not to the new ones."""
        self._failing_example_table = ResultTable()
        self._regression_checks = regression_checks
        self._tables: list[ResultTable] = []
        self._failed_units: dict[Hashable, set[UnitId]] = {}
        if options.compute_all_metrics:
            compute_file_hashes(evaluator)  # Cached now, since the test may go on to replace or delete its files.

    @property
    def has_limits(self) -> bool:
        return any(table.worst_results for table in (*self._tables, self._failing_example_table))

    def add_table(self, table: ResultTable) -> None:
        self._tables.append(table)

    def set_failing_example(self, example: FailingExample, table: ResultTable) -> None:
        """Hypothesis runs the shrunk example last, so each failure replaces the previous one."""
        self.example_log.failure, self._failing_example_table = example, table
        self.example_log.is_shrinking = True

    def record_test_failure(self) -> None:
        """Report the last example as the failing one, if `require` has reported none, as for a bare assert."""
        if self.last_example and not self.example_log.failure:
            point, profile = self.last_example
            self.example_log.failure = describe_failing_example(
                point, profile, self.evaluator.sensor.seed, {}, ResultTable()
            )

    def defer_regression_limits(self, requirement: Requirement, keywords: Mapping[str, Any]) -> None:
        requirement = replace(requirement, limits=tuple(limit for limit in requirement.limits if limit.is_regression))
        self.deferred_regressions[format_regression_limits(requirement)] = requirement, keywords

    def add_value_read(
        self, requirement: Requirement, keywords: Mapping[str, Any], profile: Profile | None = None
    ) -> None:
        self.analyses.read_scorings.add(requirement.scoring)
        # One generated profile of each duration stands for the others, which would all have to run again.
        profile_key = profile.duration if profile and self.has_examples else profile
        self.value_reads[requirement.scoring, requirement.units, profile_key] = requirement, keywords, profile

    def mark_checked(self, names: Iterable[str], profile: Profile | None, points: Sequence[Perturbations]) -> None:
        """Record that the test limits or reads the quantities `names` at `points`, which replaces their defaults."""
        for name in set(names) & _DEFAULT_QUANTITY_NAMES:
            for point in points:
                key = name, profile, format_perturbations(point)
                self._checked_quantities.add(key)
                self.read_violations.pop(key, None)

    def add_read_violation(self, key: QuantityKey, violation: ReadViolation) -> None:
        if key not in self._checked_quantities:
            self.read_violations.setdefault(key, violation)

    def register_regression_check(self) -> None:
        """Raise if another bench of the test has regression limits on the same rows.

        Benches are matched with the reference report by index, and only their data hashes can reveal a changed order.
        """
        check_name = self.options.check_name
        other_name = self._regression_checks.setdefault(compute_data_hashes(self.evaluator), check_name)
        if other_name != check_name:
            raise SensorRobustError(
                f"{other_name!r} and {check_name!r} both have regression limits on the same data, so each could be "
                "compared with the other's released values. Give each model a test of its own, as with "
                "pytest.mark.parametrize; for one model, build one Bench."
            )

    def merge_failed_units(self, table: ResultTable, plan: Plan) -> set[UnitId]:
        """Return the units that fail in `table`, or failed in an earlier call with the same requirement.

        They are stored only while they meet the yield, so that Hypothesis's replays are deterministic.
        """
        key = _build_requirement_key(plan.requirement)
        failed_units = self._failed_units.get(key, set()) | find_failed_units(table)
        if meets_yield(failed_units, plan.max_failed_units):
            self._failed_units[key] = failed_units
        return failed_units

    def build_verdict(self, placeholder: Verdict) -> Verdict:
        table = concatenate_tables([*self._tables, self._failing_example_table])
        self.analyses.examples = self.example_log.summarise(include_examples=self.options.compute_all_metrics)
        diagnostics = diagnose_results(table, self.evaluator, self.options, self.analyses)
        verdict = summarise_results(table, diagnostics, placeholder)
        if self.options.stores_definition:
            verdict.definition = build_definition(self.requirement_log.list_requirements(), self.evaluator)
        return verdict


def _build_requirement_key(requirement: Requirement) -> Hashable:
    """Equal for requirements that mean the same, however their keywords were ordered or spelt."""
    scoring = requirement.scoring
    fields: tuple[object, ...] = (
        frozenset(requirement.limits),
        requirement.preset,
        requirement.units,
        requirement.min_yield,
        frozenset(map(_normalise_period, scoring.by)),
        frozenset(scoring.skip_units),
        _normalise_period(scoring.average),
        scoring.completeness,
        scoring.lifetime,
        scoring.metric_options,
        requirement.fallback_schedules or scoring.correction,
    )
    return fields


def _normalise_period(key: object) -> object:
    """Return the seconds of a duration such as "30d", and any other key as it is."""
    with suppress(SensorRobustError):
        return duration_seconds(key, "by")
    return key
