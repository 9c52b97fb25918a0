"""The interface through which an evaluator calibrates units, or predicts with models that a recipe has trained."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._types.sensor import Sensor
from .._types.signals import Signals, Truth
from .predictions import CorrectionFaults, PredictionResult

type PendingResult = Callable[[], PredictionResult]

type ProgressReporter = Callable[[int, int], None]
"""Takes the number of models that are trained so far, and their total."""


def ignore_progress(count: int, total: int) -> None:
    """A `ProgressReporter` that displays nothing."""


class ProcessStages(Protocol):
    """A process that is fitted to the rows of one evaluator."""

    def correct_signals(self, evaluator: Any, signals: Signals, faults: CorrectionFaults) -> Signals:
        """Return the raw `signals` with calibrated channels, and add to `faults`."""

    def submit_signals(self, evaluator: Any, signals: Signals) -> PendingResult:
        """Start predicting from the raw `signals`. `evaluator` is an argument, to avoid a reference cycle."""


class UnitProcess(Protocol):
    """Equivalent processes compare equal."""

    def __hash__(self) -> int: ...

    @property
    def trains_models(self) -> bool:
        """Whether a recipe's models predict instead of the evaluator's."""

    @property
    def changes_predictions(self) -> bool:
        """False if it only reserves rows."""

    def select_sensor(self) -> Sensor:
        """Return the sensor whose real units are scored."""

    def mark_reserved_rows(self, truth: Truth, signals: Signals) -> dict[str, NDArray[np.bool_]]:
        """Return masks of the raw rows that are never scored, by reason."""

    def prepare_stages(self, evaluator: Any, report_progress: ProgressReporter) -> ProcessStages:
        """Fit everything that does not depend on the perturbations."""
