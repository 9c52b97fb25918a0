"""Run Hypothesis outside a user's test: seeded, silent, and whatever settings profile is loaded."""

from collections.abc import Callable, Container, Hashable, Sequence
from contextlib import suppress

import hypothesis
from hypothesis import strategies as st


class StopGeneration(BaseException):
    """Stops Hypothesis, which would treat an `Exception` as a test failure."""


def run_hypothesis[T](
    strategy: st.SearchStrategy[T],
    test: Callable[[T], None],
    max_examples: int,
    seed: int,
    phases: Sequence[hypothesis.Phase],
) -> None:
    """Call `test` with examples, until it raises `StopGeneration` or a failure, which propagates once it is shrunk."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=max_examples,
        database=None,
        deadline=None,
        phases=phases,
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def run_example(example: T) -> None:
        test(example)

    with suppress(StopGeneration):
        run_example()


def draw_distinct_examples[T: Hashable](
    strategy: st.SearchStrategy[T], count: int, seed: int, excluded: Container[T] = ()
) -> list[T]:
    """Draw `count` distinct examples that are not in `excluded`; fewer only if `strategy` is exhausted."""
    examples: dict[T, None] = {}

    def collect_example(example: T) -> None:
        if example not in excluded:
            examples[example] = None
        if len(examples) == count:
            raise StopGeneration

    run_hypothesis(strategy, collect_example, 4 * count + 20, seed, [hypothesis.Phase.generate])
    return list(examples)
