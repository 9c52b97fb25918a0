"""Insert absent rows into a recording's signals and truth."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import AbsentRows, Indices, RecordedTruth, Signals, Truth

from ..readers.cell_patterns import Mask
from ..timestamps.types import Microseconds


class Insertion(NamedTuple):
    """Absent rows, in the order in which they are inserted."""

    indices: Indices
    """The logged row before which each is inserted."""
    neighbour_rows: Indices
    """The logged row from which each takes its file and other columns."""
    time: NDArray[Any]
    durations: Microseconds
    targets: NDArray[Any]
    is_in_gap: Mask


def insert_rows(signals: Signals, truth: Truth, insertion: Insertion) -> tuple[Signals, Truth, Indices]:
    """Return the expanded signals and truth, and the logged row from which each of their rows is taken."""
    source_rows = np.insert(np.arange(len(signals.values)), insertion.indices, insertion.neighbour_rows)
    rows = insertion.indices + np.arange(len(insertion.indices))

    expanded_signals = signals.take(source_rows)
    for column in (expanded_signals.values, *expanded_signals.covariates.values()):
        column[rows] = np.nan
    if signals.measure_span:
        expanded_signals = replace(expanded_signals, measure_span=_exclude_rows_from_mask(signals.measure_span, rows))

    expanded_truth = truth.take(source_rows)
    assert expanded_truth.time is not None and expanded_truth.targets is not None
    expanded_truth.time[rows] = insertion.time
    expanded_truth.targets[rows] = insertion.targets
    if isinstance(expanded_truth, RecordedTruth) and expanded_truth.excluded:
        expanded_truth.excluded.before[rows] = expanded_truth.excluded.after[rows] = 0
    is_training = None
    if truth.is_training is not None:
        is_training = np.insert(truth.is_training, insertion.indices, False)
    expanded_truth = replace(
        expanded_truth,
        is_training=is_training,
        trained_until=truth.trained_until,
        absent=AbsentRows(rows, insertion.durations, insertion.is_in_gap),
    )
    return expanded_signals, expanded_truth, source_rows


def _exclude_rows_from_mask[T](function: Callable[[Mask], T], rows: Indices) -> Callable[[Mask], T]:
    return lambda mask: function(np.delete(mask, rows))
