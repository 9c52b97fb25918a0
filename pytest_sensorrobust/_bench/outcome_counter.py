"""Keep a test from passing on generated examples that cannot check one of its limits or operators."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from .._types.errors import GateFailure

_MIN_CHECKED_COUNT = 10
MAX_EXTRA_EXAMPLES = 300
"""How many more examples are drawn while too few have checked a subject."""


@dataclass
class _Outcomes:
    """The examples that have checked one subject, and those that could not."""

    label: str
    checked: set[Hashable] = field(default_factory=set)
    skipped: set[Hashable] = field(default_factory=set)
    skip_reason: str = ""

    @property
    def is_insufficient(self) -> bool:
        return bool(self.skipped) and len(self.checked) < _MIN_CHECKED_COUNT

    def build_failure(self) -> GateFailure:
        return GateFailure(
            f"Only {len(self.checked)} of {len(self.checked) + len(self.skipped):,} generated examples checked "
            f"{self.label}; the minimum is {_MIN_CHECKED_COUNT}. In the last of the others: "
            f"{self.skip_reason.rstrip('.')}.\nWiden the ranges or the duration, or generate more examples."
        )


class OutcomeCounter:
    """Counts by subject: a limit or an operator."""

    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, Hashable], _Outcomes] = {}
        self._is_rejected_by_choices: dict[Hashable, bool] = {}
        self._rejected_count = 0

    def add_outcome(self, label: str, example: Hashable, skip_reason: str | None, variant: Hashable = None) -> None:
        """Subjects with the same `label` and another `variant` are counted separately."""
        outcomes = self._outcomes.get((label, variant))
        if outcomes is None:
            outcomes = self._outcomes[label, variant] = _Outcomes(label)
        if skip_reason is None:
            outcomes.checked.add(example)
            outcomes.skipped.discard(example)  # One group or unit that checks it is enough.
        elif example not in outcomes.checked:
            outcomes.skipped.add(example)
            outcomes.skip_reason = skip_reason

    def has_subject(self, label: str) -> bool:
        return (label, None) in self._outcomes

    def needs_examples(self, min_skipped_count: int = 0) -> bool:
        """Tell whether too few examples have checked a subject that at least `min_skipped_count` have skipped."""
        return any(
            outcomes.is_insufficient and len(outcomes.skipped) >= min_skipped_count
            for outcomes in self._outcomes.values()
        )

    def should_reject(self, min_skipped_count: int, choices: Hashable) -> bool:
        """Tell whether an example that has skipped something is not to count. Hypothesis may ask again."""
        if choices not in self._is_rejected_by_choices:
            is_rejected = self.needs_examples(min_skipped_count)
            if min_skipped_count:  # `assert_enough_examples` follows, so the search may give up.
                is_rejected = is_rejected and self._rejected_count < MAX_EXTRA_EXAMPLES
            self._is_rejected_by_choices[choices] = is_rejected
            self._rejected_count += is_rejected
        return self._is_rejected_by_choices[choices]

    def assert_enough_examples(self) -> None:
        for outcomes in self._outcomes.values():
            if outcomes.is_insufficient:
                raise outcomes.build_failure()

    def assert_any_example(self, max_skipped_count: int) -> None:
        """Raise `GateFailure` if over `max_skipped_count` examples have skipped a subject, and none has checked it."""
        for outcomes in self._outcomes.values():
            if not outcomes.checked and len(outcomes.skipped) > max_skipped_count:
                raise outcomes.build_failure()

    def count_skipped_examples(self) -> dict[str, int]:
        return {outcomes.label: len(outcomes.skipped) for outcomes in self._outcomes.values() if outcomes.skipped}
