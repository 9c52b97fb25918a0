"""The generated examples of one bench, for its verdict."""

from collections.abc import Hashable

from .._pipeline.evaluator import Perturbations, format_perturbations
from .._scoring.requirement import Requirement
from .._types.perturbation import Operator
from .._types.profile import Profile
from .._types.verdict import Example, ExampleSummary, FailingExample
from .._verdict.reference_report import describe_perturbations
from .._verdict.result_table import ResultTable
from .outcome_counter import OutcomeCounter

type ExampleKey = tuple[Profile | None, str]


def compute_example_key(profile: Profile | None, point: Perturbations) -> ExampleKey:
    return profile, format_perturbations(point)


def format_regression_limits(requirement: Requirement) -> str:
    """Return a text that identifies the regression limits of `requirement`, and sorts alike in every run."""
    limits = sorted((limit.qualified_key, limit.bound) for limit in requirement.limits if limit.is_regression)
    if not limits:
        return ""
    scoring = requirement.scoring
    options = scoring.settings, scoring.by, scoring.average, scoring.skip_units, requirement.units
    return repr((options, limits, requirement.min_yield))


class ExampleLog:
    """Records each example, and tells `counter` what it has checked."""

    def __init__(self, counter: OutcomeCounter | None = None) -> None:
        self.counter = counter or OutcomeCounter()
        self.is_shrinking = False
        """Whether an example has failed. Later ones are not counted."""
        self.failure: FailingExample | None = None
        self._examples: dict[str, dict[ExampleKey, tuple[str | None, Perturbations]]] = {}
        """By `format_regression_limits`: the profile ids and points that a later release can replay."""
        self.operators: dict[str, Operator] = {}
        self._evaluated_examples: set[ExampleKey] = set()

    def add_evaluation(self, profile: Profile | None, point: Perturbations) -> None:
        if self.is_shrinking:
            return
        example = compute_example_key(profile, point)
        self._evaluated_examples.add(example)
        for perturbation in point:
            self.operators[perturbation.operator.name] = perturbation.operator
            if perturbation.max_abs_level:
                self.counter.add_outcome(perturbation.operator.name, example, None)

    def add_table(self, table: ResultTable, call_site: Hashable = None) -> None:
        """Record a checked `table`. Its profile alone decides what is defined, so limits count distinct profiles."""
        for row in table.rows:
            profile, scoring, target = row.task.profile, row.task.requirement.scoring, row.point.target
            example = compute_example_key(profile and profile.value, row.requested_point)
            # The values that a regression limit compares are certain to be stored only if it was checked.
            requirement = row.task.requirement
            if not requirement.has_regression_limit or any(limit.is_regression for limit in row.task.limits):
                examples = self._examples.setdefault(format_regression_limits(requirement), {})
                examples[example] = row.point.profile, row.requested_point
            for limit in row.task.limits if profile and not self.is_shrinking else ():
                skip_reason = (row.skip_reasons or {}).get(limit.quantity.name)
                if limit.applies_to(target) and (skip_reason or limit.quantity.name in row.values):
                    label = f"{limit.key} for {target}" if target else limit.key
                    self.counter.add_outcome(label, row.point.profile, skip_reason, (scoring, call_site))

    def summarise(self, *, include_examples: bool) -> ExampleSummary | None:
        example_count = len(self._evaluated_examples)
        if not example_count and not self.failure:
            return None
        summary = ExampleSummary(example_count, self.counter.count_skipped_examples(), failure=self.failure)
        if include_examples:
            for index, key in enumerate(sorted(filter(None, self._examples)) or self._examples):
                summary.checked += [
                    Example(*describe_perturbations(point), profile_id, index)
                    for profile_id, point in self._examples[key].values()
                ]
        return summary
