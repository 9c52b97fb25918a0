"""The response time of the prediction to a step in the target."""

import math
from dataclasses import dataclass

import numpy as np

from .._types.cache import cache_per_instance
from .._types.durations import format_duration
from .._types.metric import FailureDetail, Metric, Series, TargetHistory
from .._types.time_steps import MICROSECONDS_PER_SECOND, Microseconds
from .._types.timeline import Floats, Indices
from .alarm_options import ALARM_OPTIONS, AlarmOptions
from .elapsed_time import find_context_rows, format_microseconds, format_row_location, get_timestamps
from .min_duration import compute_max_durations, mark_short_durations
from .readings import get_history, get_prediction_readings, get_target_readings
from .runs import Mask, Runs, find_block_bounds, find_indices_in_group

_THRESHOLD_FRACTION = 0.9 - 1e-12  # The epsilon accepts a response of exactly 90 % despite rounding errors.
_BELOW_THRESHOLD_PENALTY = 9  # A response stays past the threshold if at most one row in ten falls back, as noise does.


@dataclass(frozen=True, kw_only=True, eq=False)
class _Steps:
    """The steps in one unit's target. Each leads from the end of one plateau to the end of the next."""

    history_rows: Runs
    """From the first reading after the earlier plateau."""
    predicted_rows: Runs
    """As indices of predictions, from the first one after the earlier plateau."""
    has_initial_prediction: Mask
    """Whether the last row of the earlier plateau has a prediction."""
    start_times: Microseconds
    unknown_times: Microseconds
    """For how long the target is unknown before the first reading. `start_times` lie that much earlier."""
    initial_values: Floats
    final_values: Floats

    @property
    def thresholds(self) -> Floats:
        return self.initial_values + _THRESHOLD_FRACTION * (self.final_values - self.initial_values)


@cache_per_instance
def _get_steps(history: TargetHistory, options: AlarmOptions | None) -> _Steps:
    """Find the steps between plateaus, which are two or more consecutive readings of the same target."""
    readings = get_target_readings(history)
    targets = history.targets[readings.rows]
    equals_previous = np.append(False, targets[1:] == targets[:-1])
    equals_previous[readings.sequence_starts] = False
    second_indices, plateau_stops = Runs.from_mask(equals_previous, readings.sequence_starts)
    starts, stops = plateau_stops[:-1], plateau_stops[1:]
    sequence_starts, _ = find_block_bounds(stops - 1, readings.sequence_starts, len(targets))
    unknown_times = readings.compute_unknown_time(starts, stops)
    is_step = (targets[stops - 1] != targets[starts - 1]) & (sequence_starts < starts)
    is_step &= unknown_times >= 0
    if options and options.min_duration:  # The response has to settle on both plateaus, and a ramp is no step.
        plateaus = Runs(second_indices - 1, plateau_stops)
        is_short = mark_short_durations(compute_max_durations(history, plateaus), options)
        is_step &= ~is_short[:-1] & ~is_short[1:] & (plateaus.starts[1:] == starts)
    if history.is_calibration is not None:
        is_step &= ~history.is_calibration[readings.rows[starts]]
    starts, stops, unknown_times = starts[is_step], stops[is_step], unknown_times[is_step]

    initial_rows, stop_rows = readings.rows[starts - 1], readings.rows[stops - 1] + 1
    predicted_rows = Runs(*np.searchsorted(history.predicted_rows, [initial_rows + 1, stop_rows]))
    return _Steps(
        history_rows=Runs(readings.rows[starts], stop_rows),
        predicted_rows=predicted_rows,
        has_initial_prediction=history.predicted_rows[predicted_rows.starts - 1] == initial_rows,
        start_times=readings.times[starts] - unknown_times,
        unknown_times=unknown_times,
        initial_values=targets[starts - 1],
        final_values=targets[stops - 1],
    )


@cache_per_instance
def _get_delays(series: Series) -> tuple[Floats, Mask]:
    """Return the response time to each step, and a mask of those whose threshold was crossed before they started."""
    history, predictions = get_history(series), series.predictions
    get_timestamps(history.timeline, "t90")  # Raises an error that names this metric.
    steps = _get_steps(history, series.options)
    runs = steps.predicted_rows
    if not len(runs.starts):
        return np.zeros(0), np.zeros(0, bool)
    directions = np.sign(steps.final_values - steps.initial_values)
    excess = predictions - runs.expand_values(steps.thresholds, len(predictions))
    excess *= runs.expand_values(directions.astype(np.int8), len(predictions))
    is_flagged = np.isnan(predictions)
    response_rows = _find_settling_rows(excess > 0, is_flagged, runs)
    initial_rows = runs.starts - 1
    if is_flagged.any():  # A flagged row shows neither a response nor its absence.
        unflagged_rows = np.append(np.flatnonzero(~is_flagged), len(predictions))
        response_rows = unflagged_rows[np.searchsorted(unflagged_rows, response_rows)]
        previous_indices = np.searchsorted(unflagged_rows, initial_rows, side="right") - 1
        initial_rows = np.where(previous_indices < 0, initial_rows, unflagged_rows[previous_indices])
    is_crossed_early = steps.has_initial_prediction & ((predictions[initial_rows] - steps.thresholds) * directions > 0)

    readings = get_prediction_readings(history)
    has_response = (response_rows < runs.stops) & ~is_crossed_early
    response_rows = response_rows[has_response]
    response_times = readings.times[response_rows] - readings.compute_single_loss(response_rows)
    delays = np.full(len(has_response), np.inf)
    delays[has_response] = (response_times - steps.start_times[has_response]).clip(0) / MICROSECONDS_PER_SECOND
    return delays, is_crossed_early


def _find_settling_rows(is_past_threshold: Mask, is_flagged: Mask, runs: Runs) -> Indices:
    """Return the first row of each run from which the response stays past the threshold, or the run's stop.

    That is the first minimum of a running score that rises on each row past the threshold, and falls on the others.
    """
    size = len(is_past_threshold) + 2
    keys = np.zeros(size, np.int64)
    increments = np.where(is_past_threshold, size, -_BELOW_THRESHOLD_PENALTY * size)
    increments[is_flagged] = 0
    np.cumsum(increments, out=keys[1:-1])
    keys += np.arange(size)
    # With interleaved starts and stops, the even segments are the runs and the odd ones are discarded.
    return np.minimum.reduceat(keys, np.column_stack([runs.starts, runs.stops + 1]).ravel())[::2] % size


def _find_slowest_step(series: Series) -> int | None:
    """Return the index, among the unit's steps, of the slowest one that starts in the group."""
    full_series = series.full_series or series
    delays, _ = _get_delays(full_series)
    history = get_history(full_series)
    first_rows = np.searchsorted(history.predicted_rows, _get_steps(history, series.options).history_rows.starts)
    step_indices = find_indices_in_group(first_rows.clip(max=full_series.timeline.size - 1), series.rows)
    if not len(step_indices):
        return None
    return int(step_indices[delays[step_indices].argmax()])


def _compute_t90(series: Series) -> float:
    if series.timeline.time is None:
        return math.nan
    step_index = _find_slowest_step(series)
    if step_index is None:
        return math.nan
    delays, _ = _get_delays(series.full_series or series)
    return float(delays[step_index])


def _describe_slowest_step(series: Series) -> FailureDetail:
    index = _find_slowest_step(series)
    if index is None and series.options and series.options.min_duration:
        return FailureDetail(
            text="the target makes no step here. A step requires two adjacent levels that each last `min_duration` = "
            f"{format_duration(series.options.min_duration)}, with no ramp between them"
        )
    if index is None:
        return FailureDetail(
            text="the target makes no step here. A step requires one value on two consecutive rows, and then another"
        )
    full_series = series.full_series or series
    history = get_history(full_series)
    steps, timeline = _get_steps(history, series.options), history.timeline
    delays, is_crossed_early = _get_delays(full_series)
    location = format_row_location(timeline, int(steps.history_rows.starts[index]))
    step_text = f"90 % of the step from {steps.initial_values[index]:g} to {steps.final_values[index]:g} at {location}"
    start, stop = int(steps.predicted_rows.starts[index]), int(steps.predicted_rows.stops[index])
    if start == stop:
        return FailureDetail(text=f"the prediction never reaches {step_text}: the sensor's log has no reading for it")
    if is_crossed_early[index]:
        text = f"the prediction is beyond {step_text} before the step starts"
    elif math.isinf(delays[index]):
        text = f"the prediction never reaches {step_text} and stays there"
        if steps.history_rows.stops[index] in (*timeline.sequence_starts, timeline.size):
            text += "; the step is truncated by a restart or the end of the rows"
    else:
        text = f"the prediction takes {format_duration(delays[index])} to reach {step_text}"
        if steps.unknown_times[index]:
            text += (
                f", counted from {format_microseconds(steps.unknown_times[index])} earlier, where the target is absent"
            )
    context_rows = find_context_rows(full_series.timeline, start, stop)
    return FailureDetail(text=text, rows=context_rows, thresholds={"90 %": float(steps.thresholds[index])})


RESPONSE_TIME_METRICS = (
    Metric(
        name="t90",
        worse="higher",
        summary="Longest time to reach 90 % of a step in the target and stay there, in seconds",
        measure=_compute_t90,
        incident=_describe_slowest_step,
        options=ALARM_OPTIONS,
        is_duration=True,
        needs_history=True,
        value_range=(0, math.inf),
    ),
)
