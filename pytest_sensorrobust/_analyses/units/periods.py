"""Split one device's rows into reference rows and later periods."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._types.sensor import Sensor
from ..._types.signals import Signals, Truth
from ..._types.timeline import Floats, Indices, Timeline
from .unit_views import get_clock_starts

SECONDS_PER_DAY = 86400
_SECONDS_PER_HOUR = 3600
_MAX_TIME_PERIODS = 8
_MAX_FILE_PERIODS = 48
_MIN_ROWS = 24
_MIN_EXPOSURES = 8


@dataclass(frozen=True, eq=False)
class DriftPeriods:
    """One device's signals and their periods. The rows of separate training files are appended to the signals."""

    signals: Signals
    truth: Truth
    reference_rows: Indices
    has_training_reference: bool
    """Whether `reference_rows` are the training data. Otherwise they are the first period."""
    rows_by_period: dict[str, Indices]
    """The rows of each later period, keyed by its formatted start."""
    seconds: Floats
    """Each row's time, or its index if there is no `time`."""
    hours: Indices | None
    """Each row's hour of the day, or None unless the periods consist of whole days."""


def build_drift_periods(sensor: Sensor) -> DriftPeriods | None:
    """Return the periods of `sensor`, or None if it has too few rows for a reference and one later period."""
    signals, truth = sensor.read({}), sensor.truth
    rows, reference_rows = np.arange(len(signals.values)), np.empty(0, np.intp)
    if truth.is_training is not None and 0 < truth.is_training.sum() < len(rows):
        rows, reference_rows = rows[~truth.is_training], rows[truth.is_training]
    rows_by_period = _split_into_periods(signals, truth, rows)
    timeline = truth.build_timeline(signals)
    seconds = timeline.seconds
    has_whole_days = not _is_split_by_file(timeline) and _spans_several_days(timeline, rows)
    if truth.is_training is None:
        training = sensor.training()
        if training is not None and training != sensor:
            training_signals = training.read({})
            seconds = np.append(seconds, training.truth.build_timeline(training_signals).seconds)
            signals, truth = _append_rows(signals, truth, training_signals, training.truth)
            reference_rows = np.arange(len(rows), len(signals.values))
    has_training_reference = len(reference_rows) >= _MIN_ROWS
    if not has_training_reference and rows_by_period:
        reference_rows = rows_by_period.pop(next(iter(rows_by_period)))
    if not rows_by_period:
        return None
    hours = None
    if has_whole_days:
        hours = (seconds % SECONDS_PER_DAY // _SECONDS_PER_HOUR).astype(np.intp)
    return DriftPeriods(signals, truth, reference_rows, has_training_reference, rows_by_period, seconds, hours)


def _is_split_by_file(timeline: Timeline) -> bool:
    return not timeline.is_dated and len(timeline.file_starts) > 1


def _spans_several_days(timeline: Timeline, rows: Indices) -> bool:
    return timeline.time is not None and bool(np.ptp(timeline.seconds[rows]) >= 2 * SECONDS_PER_DAY)


def _split_into_periods(signals: Signals, truth: Truth, rows: Indices) -> dict[str, Indices]:
    """Split `rows` by time, or by file if there are several undated files. A sample is a row or an exposure."""
    timeline = truth.build_timeline(signals)
    sample_starts, min_samples = rows, _MIN_ROWS
    if truth.per_exposure:  # All rows of an exposure belong to the period of its first row.
        sample_starts, min_samples = signals.starts[timeline.stretch[rows]], _MIN_EXPOSURES
    is_split_by_file = _is_split_by_file(timeline)
    if is_split_by_file:
        files_per_period = math.ceil(len(truth.file_starts) / _MAX_FILE_PERIODS)
        period_indices = timeline.assign_block_indices(truth.file_starts)[sample_starts] // files_per_period
    else:
        period_indices = _assign_time_periods(timeline, sample_starts, min_samples)

    periods = []
    for period_index in np.unique(period_indices):
        is_in_period = period_indices == period_index
        periods.append((rows[is_in_period], len(np.unique(sample_starts[is_in_period]))))
    if not is_split_by_file:
        # A very short last period would measure the daily cycle instead of drift.
        median_sample_count = np.median([sample_count for _, sample_count in periods])
        min_samples = max(min_samples, math.ceil(median_sample_count / 4))
    return {
        _format_period_start(truth, timeline, int(period_rows[0]), is_split_by_file): period_rows
        for period_rows, sample_count in periods
        if sample_count >= min_samples
    }


def _assign_time_periods(timeline: Timeline, sample_starts: Indices, min_samples: int) -> Indices:
    """Return a period index for each of `sample_starts`. All periods have the same duration."""
    elapsed_seconds = timeline.seconds[sample_starts] - timeline.seconds[sample_starts].min()
    period_count = min(max(len(np.unique(sample_starts)) // (2 * min_samples), 2), _MAX_TIME_PERIODS)
    period_seconds = float(elapsed_seconds.max() + 1e-6) / period_count
    if _spans_several_days(timeline, sample_starts):
        # The daily cycle averages out over an integer number of days.
        period_seconds = math.ceil(period_seconds / SECONDS_PER_DAY) * SECONDS_PER_DAY
    return (elapsed_seconds // period_seconds).astype(np.intp)


def _format_period_start(truth: Truth, timeline: Timeline, row: int, is_split_by_file: bool) -> str:
    if is_split_by_file:
        if "file" in truth.columns:
            return str(truth.columns["file"][row])
        return f"file {np.searchsorted(truth.file_starts, row, side='right')}"
    if truth.time is None:
        return f"row {row + 1:,}"
    if timeline.is_dated:
        return str(truth.time[row].astype("datetime64[s]"))
    return f"{truth.time[row]:,.10g} s"


def _append_rows(signals: Signals, truth: Truth, extra_signals: Signals, extra_truth: Truth) -> tuple[Signals, Truth]:
    row_offset = len(signals.values)
    baseline = signals.baseline
    if baseline is not None and extra_signals.baseline is not None:
        extra_baseline = np.broadcast_to(extra_signals.baseline, extra_signals.values.shape)
        baseline = np.vstack([np.broadcast_to(baseline, signals.values.shape), extra_baseline])
    covariates = {
        name: np.append(values, extra_signals.covariates[name]) for name, values in signals.covariates.items()
    }
    joined_signals = replace(
        signals,
        values=np.vstack([signals.values, extra_signals.values]),
        baseline=baseline,
        covariates=covariates,
        starts=np.append(signals.starts, extra_signals.starts + row_offset),
    )
    targets = None
    if truth.targets is not None and extra_truth.targets is not None:
        targets = np.vstack([truth.targets, extra_truth.targets])
    time = None
    if truth.time is not None:
        # The periods are already assigned, so `time` only has to mark the rows as consecutive.
        time = np.arange(float(len(joined_signals.values)))
    # The new `time` is undated, so each file would restart the clock, even within a dated log.
    file_starts = np.append(get_clock_starts(truth), get_clock_starts(extra_truth) + row_offset)
    return joined_signals, replace(truth, targets=targets, time=time, file_starts=file_starts, columns={})
