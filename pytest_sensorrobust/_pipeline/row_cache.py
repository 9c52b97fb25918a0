"""Share the timeline and the scored rows between profiles. A check's examples differ only in their values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._types.sensor import Sensor
from .._types.signals import Signals
from .._types.timeline import Floats, Timeline
from .row_selection import ScoredRows, is_present


class RowCache:
    """Holds the timeline and the scored rows of the latest profile, for one model."""

    def __init__(self) -> None:
        self._timeline: Timeline | None = None
        self._rows: ScoredRows | None = None

    def share_timeline(self, signals: Signals) -> Signals:
        """Return `signals` with the previous timeline if that is equal, since it has cached its time steps."""
        assert signals.timeline is not None
        if self._timeline and _are_timelines_equal(self._timeline, signals.timeline):
            return replace(signals, timeline=self._timeline)
        self._timeline, self._rows = signals.timeline, None
        return signals

    def get_rows(
        self, sensor: Sensor, signals: Signals, table: Floats, select_rows: Callable[[], ScoredRows]
    ) -> ScoredRows:
        """If no value is missing, the result of `select_rows` depends on the timeline alone."""
        truth = sensor.truth
        has_training_rows = truth.is_training is not None and truth.is_training.any()
        scores_all_rows = not (truth.per_exposure or sensor.left_out or has_training_rows)
        columns = (signals.values, table, truth.targets, *signals.covariates.values())
        is_complete = all(column is None or is_present(column).all() for column in columns)
        if (
            signals.timeline is not self._timeline
            or len(table) != len(signals.values)
            or not (scores_all_rows and is_complete)
        ):
            return select_rows()
        self._rows = self._rows or select_rows()
        return self._rows


def _are_timelines_equal(left: Timeline, right: Timeline) -> bool:
    if left.size != right.size or left.units or right.units or left.absent or right.absent:
        return False
    names = ("time", "starts", "sequence_starts", "file_starts")
    return all(np.array_equal(getattr(left, name), getattr(right, name)) for name in names)
