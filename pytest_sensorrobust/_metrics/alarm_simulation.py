"""Run the alarm on every prediction of one unit, and compare it with the events."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._types.cache import cache_per_instance
from .._types.metric import Series, TargetHistory
from .._types.time_steps import MICROSECONDS_PER_SECOND, Microseconds
from .._types.timeline import Floats, Indices
from .alarm_events import Events, get_events, get_known_target_mask
from .alarm_options import mark_triggered_rows
from .elapsed_time import get_timestamps
from .readings import get_history, get_prediction_readings
from .runs import Mask, Runs

_MICROSECONDS_PER_HOUR = 3600 * MICROSECONDS_PER_SECOND


@dataclass(frozen=True, kw_only=True, eq=False)
class AlarmAnalysis:
    """The detections and false alarms of one unit. Rows are indices of predictions."""

    history: TargetHistory
    events: Events
    hold: int
    is_missed: Mask
    trigger_rows: Indices
    """For each detected event: where the predictions begin to trigger the alarm that sounds in it."""
    activation_rows: Indices
    """Where that alarm begins to sound."""
    is_false_alarm_possible: Mask
    """The quiet rows that are at least `hold` after the start of their sequence."""
    is_false_alarm: Mask
    false_alarms: Runs

    @cached_property
    def min_delays(self) -> Floats:
        """The seconds from each event's first row to its detection; infinite if it is missed."""
        return self._convert_to_delays(0)

    @cached_property
    def max_delays(self) -> Floats:
        """The seconds from each event's earliest onset to its detection. One lost row is assumed to have triggered."""
        readings, events = get_prediction_readings(self.history), self.events
        is_detected = ~self.is_missed
        if not len(readings.gap_indices):
            return self._convert_to_delays(events.unknown_times[is_detected])
        trigger_times = readings.times[self.trigger_rows]
        max_reductions = (trigger_times - events.onset_times[is_detected]).clip(0)
        reductions = np.minimum(readings.compute_single_loss(self.trigger_rows), max_reductions)
        losses = readings.compute_single_loss(self.activation_rows)
        was_due_earlier = (
            readings.add_observed_time(trigger_times, self.hold) <= readings.times[self.activation_rows] - losses
        )
        reductions += np.where(was_due_earlier, losses, 0)
        return self._convert_to_delays(events.unknown_times[is_detected] - reductions)

    def _convert_to_delays(self, corrections: Microseconds | int) -> Floats:
        is_detected = ~self.is_missed
        detection_times = get_prediction_readings(self.history).times[self.activation_rows]
        delays = np.full(len(is_detected), np.inf)
        microseconds = detection_times - self.events.onset_times[is_detected] + corrections
        delays[is_detected] = np.maximum(microseconds, 0) / MICROSECONDS_PER_SECOND
        return delays

    @cached_property
    def counted_false_alarm_rows(self) -> Indices:
        """The rows at which a false alarm is counted: its first row, and again after each full hour."""
        starts, stops = self.false_alarms
        if not len(starts):
            return starts
        scored_time = get_scored_time(self.history)
        counts = 1 + (scored_time[stops - 1] - scored_time[starts]) // _MICROSECONDS_PER_HOUR
        rows = starts.repeat(counts)
        hour_offsets = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
        repeat_indices = np.flatnonzero(hour_offsets)
        repeat_times = scored_time[rows[repeat_indices]] + hour_offsets[repeat_indices] * _MICROSECONDS_PER_HOUR
        rows[repeat_indices] = np.searchsorted(scored_time, repeat_times)
        return rows


@cache_per_instance
def get_alarm_analysis(series: Series) -> AlarmAnalysis:
    """Simulate the alarm on `series`, which must have all predictions of one unit."""
    history, options = get_history(series), series.options
    row_count = len(series.predictions)
    is_triggered = mark_triggered_rows(options, series.predictions, history.targets)
    events = get_events(history, options)
    sequence_starts = get_prediction_readings(history).sequence_starts
    if history.restart_rows is not None:
        restart_indices = np.searchsorted(history.predicted_rows, history.restart_rows)
        sequence_starts = np.union1d(sequence_starts, restart_indices[restart_indices < row_count])
    hold = round(options.hold * MICROSECONDS_PER_SECOND)
    triggered_runs = Runs.from_mask(is_triggered, sequence_starts)
    active_runs = _apply_hold(triggered_runs, hold, history)
    sequences = Runs(sequence_starts, np.append(sequence_starts[1:], row_count))
    is_false_alarm = active_runs.to_mask(row_count) & events.is_quiet
    detection_rows = events.predicted_rows.find_first_overlap(active_runs)
    is_missed = detection_rows == events.predicted_rows.stops
    trigger_rows, activation_rows = (
        runs.starts[np.searchsorted(runs.starts, detection_rows[~is_missed], side="right") - 1]
        for runs in (triggered_runs, active_runs)
    )
    return AlarmAnalysis(
        history=history,
        events=events,
        hold=hold,
        is_missed=is_missed,
        trigger_rows=trigger_rows,
        activation_rows=activation_rows,
        is_false_alarm_possible=_apply_hold(sequences, hold, history).to_mask(row_count) & events.is_quiet,
        is_false_alarm=is_false_alarm,
        false_alarms=Runs.from_mask(is_false_alarm, sequence_starts),
    )


@cache_per_instance
def get_scored_time(history: TargetHistory) -> Microseconds:
    """Return the time with a prediction and a known target that precedes each prediction, and then the total."""
    timeline = history.timeline
    scored_time = np.zeros(len(history.predicted_rows) + 1, np.int64)
    if len(timeline.sequence_starts) == timeline.size:  # Exposures have no duration.
        return scored_time
    durations = timeline.durations
    if len(history.predicted_rows) < timeline.size:
        durations = durations[history.predicted_rows]
    np.multiply(durations, get_known_target_mask(history), out=scored_time[1:])
    return scored_time.cumsum(out=scored_time)


def _apply_hold(runs: Runs, hold: int, history: TargetHistory) -> Runs:
    """Remove the first `hold` microseconds of each run, and drop the runs that are shorter."""
    if not hold:
        return runs
    get_timestamps(history.timeline, "`hold`")  # Raises an error that names this key.
    readings = get_prediction_readings(history)
    activation_times = readings.add_observed_time(readings.times[runs.starts], hold)
    is_long_enough = readings.times[runs.stops - 1] >= activation_times
    return Runs(np.searchsorted(readings.times, activation_times[is_long_enough]), runs.stops[is_long_enough])
