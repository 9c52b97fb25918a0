"""The events and the quiet rows that a unit's target defines, whatever the model predicts."""

from dataclasses import dataclass

import numpy as np

from .._types.cache import cache_per_instance
from .._types.metric import TargetHistory
from .._types.time_steps import MICROSECONDS_PER_SECOND, Microseconds
from .._types.timeline import Indices, mark_members
from .alarm_options import AlarmOptions
from .elapsed_time import get_elapsed_time, get_timestamps
from .min_duration import compute_max_durations, mark_short_durations
from .readings import get_prediction_readings, get_target_readings
from .runs import Mask, Runs, find_block_bounds


@dataclass(frozen=True, kw_only=True, eq=False)
class Events:
    """The events of one unit that the alarm must detect."""

    history_rows: Runs
    predicted_rows: Runs
    """As indices of predictions. An event without one is an empty run at the next prediction."""
    onset_times: Microseconds
    unknown_times: Microseconds
    """For how long the target is unknown just before the onset, during which the event may have begun."""
    has_clean_onset: Mask
    """Whether no earlier gas excuses an early alarm, so that the event has a shortest time to alarm."""
    is_quiet: Mask
    """The predictions whose target is known and calls for no alarm, outside every `grace` period."""
    short_durations: Microseconds
    """Of the events that are omitted because they are shorter than `min_duration`."""


@cache_per_instance
def get_events(history: TargetHistory, options: AlarmOptions) -> Events:
    readings, timeline = get_target_readings(history), history.timeline
    targets = history.targets
    if len(readings.rows) < timeline.size:
        targets = targets[readings.rows]
    is_event = options.is_event(targets)
    reading_runs = Runs.from_mask(is_event, readings.interruptions)
    rows = readings.find_held_rows(reading_runs)
    has_previous = ~mark_members(reading_runs.starts, readings.sequence_starts)
    is_continuation = has_previous & is_event[reading_runs.starts - 1]

    elevated_runs = reading_runs
    if options.quiet_below is not None:
        elevated_runs = Runs.from_mask(targets > options.quiet_below, readings.interruptions)
    exempt_rows = _find_exempt_rows(elevated_runs, history, options.grace)
    is_quiet = get_known_target_mask(history) & ~_select_predicted(history, exempt_rows)

    elapsed = get_elapsed_time(timeline)
    starts = rows.starts
    if history.is_calibration is not None:  # An event counts from its first reading outside a co-location.
        counted_readings = Runs.from_mask(~history.is_calibration[readings.rows], readings.sequence_starts)
        first_indices = reading_runs.find_first_overlap(counted_readings)
        first_rows = np.append(readings.rows, timeline.size)[first_indices]
        starts = np.where(first_indices < reading_runs.stops, first_rows, rows.stops)
        is_continuation |= starts > rows.starts
    # No alarm can sound in an event that the end of a sequence, or of a lifetime, cuts within `hold`.
    is_cut = mark_members(rows.stops, timeline.sequence_starts) | (rows.stops == timeline.size)
    is_cut &= elapsed[rows.stops - 1] - elapsed[rows.starts] < round(options.hold * MICROSECONDS_PER_SECOND)
    is_counted = (starts < rows.stops) & ~is_cut
    short_durations = np.zeros(0, np.int64)
    if options.min_duration:
        durations = _compute_event_durations(history, reading_runs, is_event)
        is_short = mark_short_durations(durations, options)
        short_durations = durations[is_short & (starts < rows.stops)]
        is_counted &= ~is_short

    has_clean_onset = ~is_continuation
    if options.min_duration or options.quiet_below is not None:
        # A slow algorithm has a head start, or sounds already, unless the previous reading is quiet.
        has_clean_onset &= ~(has_previous & exempt_rows.mark_contained(readings.rows[reading_runs.starts - 1]))
    unknown_times = np.where(is_continuation, 0, np.maximum(readings.compute_unknown_time(*reading_runs), 0))
    rows = Runs(starts[is_counted], rows.stops[is_counted])

    return Events(
        history_rows=rows,
        predicted_rows=Runs(*np.searchsorted(history.predicted_rows, rows)),
        onset_times=elapsed[rows.starts],
        unknown_times=unknown_times[is_counted],
        has_clean_onset=has_clean_onset[is_counted],
        is_quiet=is_quiet,
        short_durations=short_durations,
    )


def _compute_event_durations(history: TargetHistory, reading_runs: Runs, is_event: Mask) -> Microseconds:
    """Return how long each event may have lasted. Those that only an interval without a target separates may be one."""
    readings = get_target_readings(history)
    if not len(readings.gap_indices):
        return compute_max_durations(history, reading_runs)
    joined_runs = Runs.from_mask(is_event, readings.sequence_starts)
    joined_indices = np.searchsorted(joined_runs.starts, reading_runs.starts, side="right") - 1
    return compute_max_durations(history, joined_runs)[joined_indices]


def _find_exempt_rows(reading_runs: Runs, history: TargetHistory, grace: float) -> Runs:
    """Return the rows in which the alarm may sound because of `reading_runs`, their `grace` periods included."""
    readings = get_target_readings(history)
    rows = readings.find_held_rows(reading_runs)
    has_previous = ~mark_members(reading_runs.starts, readings.sequence_starts)
    # The gas may have arrived at any time after the previous reading, so those rows are not quiet either.
    starts = np.where(has_previous, readings.rows[reading_runs.starts - 1] + 1, rows.starts)
    stops = _apply_grace(rows, reading_runs, history, grace)
    stops[:-1] = np.minimum(stops[:-1], starts[1:])
    return Runs(starts, stops)


@cache_per_instance
def get_known_target_mask(history: TargetHistory) -> Mask:
    """Return a mask of the predictions outside co-locations for which a reading of the target holds."""
    readings = get_target_readings(history)
    if len(readings.rows) == history.timeline.size:
        mask = np.ones(len(history.predicted_rows), bool)
    else:
        starts = readings.interruptions
        stops = np.append(starts[1:], len(readings.rows))[: len(starts)]
        mask = _select_predicted(history, readings.find_held_rows(Runs(starts, stops)))
    if history.is_calibration is not None:
        mask &= ~history.is_calibration[history.predicted_rows]
    return mask


def _select_predicted(history: TargetHistory, rows: Runs) -> Mask:
    """Return a mask of the predictions in `rows`, which index the history."""
    return Runs(*np.searchsorted(history.predicted_rows, rows)).to_mask(len(history.predicted_rows))


def _apply_grace(rows: Runs, reading_runs: Runs, history: TargetHistory, grace: float) -> Indices:
    """Return the stop of each event's `grace` period, which ends with its sequence at the latest."""
    if not grace:
        return rows.stops.copy()
    readings, timeline = get_target_readings(history), history.timeline
    get_timestamps(timeline, "`grace`")  # Raises an error that names this key.
    elapsed = get_elapsed_time(timeline)
    end_times = elapsed[rows.stops - 1]
    precedes_gap = mark_members(rows.stops, timeline.starts)
    if timeline.absent:
        precedes_gap |= mark_members(rows.stops, timeline.absent.rows)
    if precedes_gap.any():  # The event may have lasted through the rows that the log lacks after it.
        last_due_times = readings.compute_expiry_times(reading_runs.stops) - timeline.steps.local[rows.stops - 1]
        end_times = np.where(precedes_gap, np.maximum(end_times, last_due_times), end_times)
    _, sequence_stops = find_block_bounds(rows.starts, timeline.sequence_starts, timeline.size)
    # A model's state does not recover while it gets no rows, so `grace` pauses too.
    expiry_times = get_prediction_readings(history).add_observed_time(end_times, round(grace * MICROSECONDS_PER_SECOND))
    expiry_rows = np.searchsorted(elapsed, expiry_times, side="right")
    return np.minimum(expiry_rows, sequence_stops)
