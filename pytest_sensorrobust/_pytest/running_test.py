"""The test that is running, as its benches see it. Every test has one, so it loads nothing until a bench is used."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from .._bench.context import BenchContext

if TYPE_CHECKING:
    from .._bench.recorder import ResultRecorder
    from .bench_results import BenchResults


class RunningItem:
    def __init__(self, item: pytest.Item, on_bench_use: Callable[[], None]) -> None:
        self._item = item
        self._on_bench_use = on_bench_use
        self.bench_results: BenchResults | None = None
        self.shared_fixture_depth = 0
        """The number of fixtures with a wider scope than the function that are being set up."""

    def get_recorder(self, context: BenchContext) -> ResultRecorder | None:
        self._on_bench_use()
        if not isinstance(self._item, pytest.Function):  # Such as a bench inside the model that a spec's check runs.
            return None
        if self.bench_results is None:
            from .bench_results import BenchResults

            self.bench_results = BenchResults(self._item)
        recorder = self.bench_results.get_recorder(context)
        # Such a fixture runs in whichever test comes first, which depends on the selection and on the workers.
        recorder.requirement_log.is_paused = self.shared_fixture_depth > 0
        return recorder
