"""A counter at the end of pytest's current line, for long checks."""

import time
from contextlib import nullcontext
from typing import Any, Self

import pytest

from .._verdict.run_options import Progress

_INITIAL_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.2
_PROGRESS_LINE = pytest.StashKey[Any]()


class ProgressLine(Progress):
    """Shown only on a terminal, and erased before pytest writes again."""

    def __init__(self, config: pytest.Config) -> None:
        self._capture = config.pluginmanager.get_plugin("capturemanager")
        self._next_update_time: float | None = None
        self._is_visible = False
        self._count = 0
        self._total = 0

    @classmethod
    def find_on_terminal(cls, config: pytest.Config) -> Self | None:
        """Return the run's progress line, or None if the output is not a terminal."""
        reporter = config.pluginmanager.get_plugin("terminalreporter")
        if reporter is None or hasattr(config, "workerinput") or not reporter.isatty:
            return None
        line: Self = config.stash.setdefault(_PROGRESS_LINE, cls(config))
        return line

    def set_total(self, point_count: int) -> None:
        self._count, self._total = 0, point_count

    def advance_count(self) -> None:
        self._count += 1
        now = time.monotonic()
        if self._next_update_time is None:
            self._next_update_time = now + _INITIAL_DELAY_SECONDS
        if now < self._next_update_time:
            return
        self._next_update_time = now + _REFRESH_SECONDS
        self._is_visible = True
        if self._count <= self._total:
            self._write_text(f" {self._count:,}/{self._total:,} points")
        else:
            self._write_text(f" {self._count:,} points")

    def _write_training(self, text: str) -> None:
        self._is_visible = True
        self._write_text(f" {text}")

    def clear_line(self) -> None:
        if self._is_visible:
            self._write_text("")
        self._next_update_time = None
        self._is_visible = False
        self._count = self._total = 0

    def _write_text(self, text: str) -> None:
        with self._capture.global_and_fixture_disabled() if self._capture else nullcontext():
            # Bypasses pytest's writer, which would count these characters towards the width of its line.
            print(f"\x1b7\x1b[K{text}\x1b8", end="", flush=True)
