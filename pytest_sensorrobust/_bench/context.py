"""Connects a bench to the test that is running. The pytest hooks import it, so it imports no numerical library."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from .._pipeline.evaluator import Evaluator
    from .recorder import ResultRecorder


class RunningTest(Protocol):
    def get_recorder(self, context: BenchContext) -> ResultRecorder | None:
        """Return the recorder for that bench in this test."""


# A stack, since a test may run pytest in its own process. Not a context variable, so that a test's threads see it.
_running_tests: list[RunningTest] = []


@contextmanager
def record_benches(test: RunningTest) -> Iterator[None]:
    """Make every bench record into `test` while the block runs."""
    _running_tests.append(test)
    try:
        yield
    finally:
        _running_tests.pop()


class BenchContext:
    """What a bench shares with its results. It is alive as long as any of them is."""

    def __init__(self, evaluator: Evaluator, parent: BenchContext | None = None) -> None:
        """If `evaluator` has a profile, `parent` is the context of the bench itself."""
        self.evaluator = evaluator
        self._parent = parent

    def get_recorder(self) -> ResultRecorder | None:
        """Return None outside a test, as in a notebook."""
        if not _running_tests:
            return None
        return _running_tests[-1].get_recorder(self._parent or self)
