"""The results of the benches that one Python test uses: `sensor_bench`, and those that it builds itself."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from weakref import WeakSet

import pytest

from .._bench.bench import Bench, validate_sensor
from .._bench.context import BenchContext
from .._bench.example_assertions import assert_examples
from .._bench.outcome_counter import OutcomeCounter
from .._bench.read_audit import assert_default_limits
from .._bench.recorder import ResultRecorder
from .._bench.requirement_log import ExampleRequirements
from .._loading.models import load_model
from .._types.errors import GateFailure, SensorRobustError
from .._types.verdict import Verdict
from .._verdict.reference_report import format_bench_name
from .given_tests import describe_given_test
from .item_verdicts import USES_RUN_BENCH, build_placeholder, build_run_options
from .resources.run import get_run_context


def build_run_bench(item: pytest.Item, model: object, sensor: object) -> Bench:
    """Return a bench that shares the run's evaluations."""
    run, loaded_model = get_run_context(item.config), load_model(model)
    run.models.validate_fixture_model(loaded_model)
    context = BenchContext(run.get_evaluator(loaded_model, validate_sensor(sensor)))
    item.stash[USES_RUN_BENCH] = True
    context.get_recorder()  # Its verdict names the model and the sensor even if the test evaluates nothing.
    return Bench._from_context(context)


@dataclass(frozen=True)
class _OpenEntry:
    index: int
    recorder: ResultRecorder
    contexts: WeakSet[BenchContext]


class BenchResults:
    """Has a recorder, and later a verdict, for each pair of a loaded model and a sensor."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._verdicts: list[Verdict] = []
        self._open_entries: dict[tuple[int, int], _OpenEntry] = {}
        self._failures: list[GateFailure | SensorRobustError] = []
        self._regression_checks: dict[Hashable, str] = {}
        self._example_requirements = ExampleRequirements()
        self._counters: dict[tuple[str, str], OutcomeCounter] = defaultdict(OutcomeCounter)
        """By the names of the model and the sensor, since a test may build a bench for each example."""

    def get_recorder(self, context: BenchContext) -> ResultRecorder:
        evaluator = context.evaluator
        key = id(evaluator.model), id(evaluator.sensor)  # The recorder keeps both alive, so the ids are not reused.
        if key not in self._open_entries:
            self._close_unused_entries()
            index = len(self._verdicts)
            placeholder = build_placeholder(self._item)
            placeholder.name = format_bench_name(placeholder.name, index)
            placeholder.comparable_name = format_bench_name(placeholder.comparable_name, index)
            self._verdicts.append(placeholder)
            options = build_run_options(self._item, placeholder)
            counter = self._counters[evaluator.model.name, evaluator.sensor.name]
            recorder = ResultRecorder(evaluator, options, self._regression_checks, counter, self._example_requirements)
            self._open_entries[key] = _OpenEntry(index, recorder, WeakSet())
        entry = self._open_entries[key]
        entry.contexts.add(context)
        return entry.recorder

    def assert_test_completeness(self) -> None:
        """Fail a test that has passed on too few rows, or on too few generated examples."""
        for entry in self._open_entries.values():
            self._check_completeness(entry.recorder)
        if self._failures:
            raise self._failures[0]
        for counter in self._counters.values():
            counter.assert_enough_examples()

    def record_test_failure(self) -> None:
        for entry in self._open_entries.values():
            entry.recorder.record_test_failure()

    def build_verdicts(self) -> list[Verdict]:
        for key in list(self._open_entries):
            self._close_entry(key)
        if self._verdicts and (definition := self._verdicts[0].definition):
            definition.requirements += self._example_requirements.list_requirements()
            definition.max_examples, definition.strategies = describe_given_test(self._item)
        return self._verdicts

    def _close_unused_entries(self) -> None:
        """Release the data of discarded benches, so that a loop over many recordings does not hold them all."""
        for key, entry in list(self._open_entries.items()):
            if not entry.contexts:
                self._check_completeness(entry.recorder)
                self._close_entry(key)

    def _close_entry(self, key: tuple[int, int]) -> None:
        entry = self._open_entries.pop(key)
        self._verdicts[entry.index] = entry.recorder.build_verdict(self._verdicts[entry.index])

    def _check_completeness(self, recorder: ResultRecorder) -> None:
        try:
            assert_default_limits(recorder)
            assert_examples(recorder)
        except (GateFailure, SensorRobustError) as failure:
            self._failures.append(failure.with_traceback(None))  # Its frames would keep the bench's data alive.
