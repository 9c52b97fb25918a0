"""Tell a running Hypothesis test how near an example is to failing, and which examples test nothing."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NoReturn

from .._pipeline.evaluator import Perturbations
from .._scoring.requirement import Requirement, validate_unperturbed_requirement
from .._types.cache import cache_per_instance
from .._types.errors import IneffectivePerturbationError, SensorRobustError
from .._types.profile import Profile
from .._verdict.result_table import ResultTable
from .context import BenchContext
from .example_log import ExampleKey, ExampleLog, compute_example_key

_MAX_SCORE = 1e12
_MAX_COUNTED_SKIPS = 10  # Hypothesis ends its health check after that number of valid examples.
_MAX_NOTEBOOK_SKIPS = 30


def is_generated_example(profile: Profile | None) -> bool:
    """Tell whether Hypothesis is running an example that has a `profile`, or has drawn `perturbations`.

    Tests of levels alone are not steered: that would spend half of their examples near one level.
    """
    hypothesis = sys.modules.get("hypothesis")
    if hypothesis is None or not hypothesis.currently_in_test_context():
        return False
    from .._analyses.examples.choices import has_drawn_choices

    return profile is not None or has_drawn_choices()


def get_example_log(context: BenchContext) -> ExampleLog:
    """Return the bench's log in the running test, or in a notebook that of the `@given` function."""
    recorder = context.get_recorder()
    if recorder is None:
        from .._analyses.examples.choices import get_running_function

        return _get_notebook_log(get_running_function())
    recorder.has_examples = True
    return recorder.example_log


@cache_per_instance
def _get_notebook_log(function: object) -> ExampleLog:
    return ExampleLog()


def request_another_example(context: BenchContext) -> None:
    """Call it for an example that has skipped something. While too few have checked that, it does not count."""
    from .._analyses.examples.choices import decide_rejection_at_end

    counter = get_example_log(context).counter
    min_skipped_count = _MAX_COUNTED_SKIPS + 1
    if context.get_recorder() is None:  # Nothing reads the counts at the end, so Hypothesis has to run out of examples.
        counter.assert_any_example(_MAX_NOTEBOOK_SKIPS)
        min_skipped_count = 0
    decide_rejection_at_end(partial(counter.should_reject, min_skipped_count))


def steer_search(table: ResultTable) -> None:
    """Give Hypothesis each limit's margin to minimise."""
    import hypothesis

    for result, _ in table.worst_results:
        metric = result.limit.quantity.metric
        if result.margin == math.inf:  # The limit has nothing to check in this example.
            continue
        if metric and result.value == metric.ideal:  # Such as no missed event, which gives no slope to follow.
            continue
        with suppress(hypothesis.errors.InvalidArgument):  # A test may check a limit twice. The first one steers.
            hypothesis.target(
                min(max(-float(result.margin), -_MAX_SCORE), _MAX_SCORE), label=result.limit.qualified_key
            )


def run_effective_faults[T](
    log: ExampleLog, profile: Profile | None, point: Perturbations, run_point: Callable[[Perturbations], T]
) -> tuple[Perturbations, T]:
    """Run `point` without the faults that change nothing in this example, such as gain drift in clean air.

    Return the remaining faults, and the result.
    """
    example = compute_example_key(profile, point)
    while True:
        try:
            result = run_point(point)
        except IneffectivePerturbationError as error:
            _record_ineffective_fault(log, profile, point, error, example)
            remaining_faults = tuple(fault for fault in point if fault.operator.name != error.operator_name)
            if len(remaining_faults) != len(point) - 1:  # The error does not tell two faults of one operator apart.
                _discard_example()
            point = remaining_faults
        else:
            log.add_evaluation(profile, point)
            return point, result


@contextmanager
def discard_if_ineffective(log: ExampleLog, profile: Profile | None, point: Perturbations) -> Iterator[None]:
    """Discard the example if a fault of `point` changes nothing, where it cannot be left out, as in a sweep."""
    example = compute_example_key(profile, point)
    try:
        yield
    except IneffectivePerturbationError as error:
        _record_ineffective_fault(log, profile, point, error, example)
        _discard_example()
    log.add_evaluation(profile, point)


def _record_ineffective_fault(
    log: ExampleLog,
    profile: Profile | None,
    point: Perturbations,
    error: IneffectivePerturbationError,
    example: ExampleKey,
) -> None:
    if profile is None and not any(fault.window for fault in point):  # Then it has no effect in any example.
        raise error
    log.counter.add_outcome(error.operator_name, example, str(error))


def _discard_example() -> NoReturn:
    import hypothesis

    hypothesis.reject()


def is_trivial_example(
    log: ExampleLog, profile: Profile | None, points: Sequence[Perturbations], requirement: Requirement
) -> bool:
    """Tell whether the example has no fault, while all limits compare with the unperturbed output."""
    skip_reason = None
    try:
        if not any(points):
            validate_unperturbed_requirement(requirement)
    except SensorRobustError as error:
        skip_reason = str(error)
    if requirement.limits:
        log.counter.add_outcome(requirement.limits[0].key, compute_example_key(profile, points[-1]), skip_reason)
    return skip_reason is not None
