"""Metrics of missed events, alarm delays and false alarms. An event counts only in the group in which it starts."""

import math
from functools import partial

import numpy as np

from .._types.durations import format_duration
from .._types.metric import FailureDetail, Metric, Series
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Floats, Indices
from .alarm_options import ALARM_OPTIONS
from .alarm_simulation import AlarmAnalysis, get_alarm_analysis, get_scored_time
from .alarm_undefined import explain_absent_events, explain_absent_onsets, explain_absent_quiet_rows
from .elapsed_time import find_context_rows, format_microseconds, format_row_location, get_timestamps
from .readings import get_prediction_readings, get_target_readings
from .runs import Mask, find_indices_in_group

_MICROSECONDS_PER_DAY = 86400 * MICROSECONDS_PER_SECOND
_ALWAYS_ON_FRACTION = 0.9  # Below 1, so that a stuck alarm is detected even if its filter takes some rows to rise.


def _get_full_series(series: Series) -> Series:
    return series.full_series or series


def _get_analysis(series: Series) -> AlarmAnalysis:
    return get_alarm_analysis(_get_full_series(series))


def _count_group_rows(series: Series, mask: Mask) -> int:
    """Count the true values of `mask`, which covers the full series, in the rows of the group."""
    if series.rows is not None:
        mask = mask[series.rows]
    return int(np.count_nonzero(mask))


def _find_event_indices(series: Series) -> Indices:
    """Return the indices of the group's events. An event without a prediction belongs to the next one."""
    if series.rows is None:
        return np.arange(len(_get_analysis(series).is_missed))
    last_row = _get_full_series(series).timeline.size - 1
    return find_indices_in_group(np.minimum(_get_analysis(series).events.predicted_rows.starts, last_row), series.rows)


def _find_missed_event_indices(series: Series) -> Indices:
    event_indices = _find_event_indices(series)
    return event_indices[_get_analysis(series).is_missed[event_indices]]


def _count_missed_events(series: Series) -> float:
    if not len(_find_event_indices(series)):
        return math.nan
    return len(_find_missed_event_indices(series))


def _find_extreme_delay(series: Series, *, is_longest: bool) -> tuple[int, float] | None:
    """Return the group's event with the longest or the shortest time to alarm, and that time in seconds."""
    get_timestamps(series.timeline, "time_to_alarm")  # Raises an error that names this metric.
    analysis, event_indices = _get_analysis(series), _find_event_indices(series)
    if not is_longest:
        event_indices = event_indices[analysis.events.has_clean_onset[event_indices]]
    if not len(event_indices):
        return None
    delays: Floats = analysis.max_delays if is_longest else analysis.min_delays
    select_index = np.argmax if is_longest else np.argmin
    event_index = int(event_indices[select_index(delays[event_indices])])
    return event_index, float(delays[event_index])


def _compute_time_to_alarm(series: Series, *, is_longest: bool) -> float:
    if series.timeline.time is None:
        return math.nan
    extreme_delay = _find_extreme_delay(series, is_longest=is_longest)
    return extreme_delay[1] if extreme_delay else math.nan


def _is_false_alarm_possible(series: Series) -> bool:
    return _count_group_rows(series, _get_analysis(series).is_false_alarm_possible) > 0


def _compute_false_alarm_fraction(series: Series) -> float:
    if not _is_false_alarm_possible(series):
        return math.nan
    analysis = _get_analysis(series)
    return _count_group_rows(series, analysis.is_false_alarm) / _count_group_rows(series, analysis.events.is_quiet)


def _compute_scored_days(series: Series) -> float:
    scored_time = get_scored_time(_get_analysis(series).history)
    if series.rows is None:
        microseconds = scored_time[-1]
    else:
        microseconds = (scored_time[series.rows + 1] - scored_time[series.rows]).sum()
    return int(microseconds) / _MICROSECONDS_PER_DAY


def _compute_false_alarms_per_day(series: Series) -> float:
    if series.timeline.time is None or not _is_false_alarm_possible(series):
        return math.nan
    scored_days = _compute_scored_days(series)
    if not scored_days:
        return math.nan
    counted_rows = _get_analysis(series).counted_false_alarm_rows
    return len(find_indices_in_group(counted_rows, series.rows)) / scored_days


def _explain_never_on_alarm(series: Series) -> str | None:
    event_count = len(_find_event_indices(series))
    if not event_count or len(_find_missed_event_indices(series)) < event_count:
        return None
    return f"the alarm sounds in no event (0 of {event_count:,})"


def _explain_always_on_alarm(series: Series) -> str | None:
    analysis = _get_analysis(series)
    active_count = _count_group_rows(series, analysis.is_false_alarm)
    possible_count = _count_group_rows(series, analysis.is_false_alarm_possible)
    if not possible_count or active_count < _ALWAYS_ON_FRACTION * possible_count:
        return None
    return (
        f"the alarm is effectively always on: it sounds on {active_count:,} of the {possible_count:,} quiet rows "
        "on which it can sound"
    )


def _build_failure_detail(series: Series, text: str, start: int, stop: int) -> FailureDetail:
    options = series.options
    thresholds: dict[str, float] = {}
    if not options.on:
        thresholds["above"] = options.above
        if options.at != options.above:
            thresholds["at"] = options.at
        if options.quiet_below is not None:
            thresholds["quiet_below"] = options.quiet_below
    context_rows = find_context_rows(_get_full_series(series).timeline, start, stop)
    return FailureDetail(text=text, rows=context_rows, thresholds=thresholds)


def _format_run_length(series: Series, start: int, stop: int) -> str:
    timeline = _get_full_series(series).timeline
    row_count = stop - start
    if row_count == 1:
        return "one row"
    if timeline.time is None:
        return f"{row_count:,} rows"
    times = get_prediction_readings(_get_analysis(series).history).times
    return f"lasting {format_microseconds(times[stop - 1] - times[start])}"


def _get_event_bounds(series: Series, event_index: int) -> tuple[int, int]:
    rows = _get_analysis(series).events.predicted_rows
    return int(rows.starts[event_index]), int(rows.stops[event_index])


def _format_event(series: Series, event_index: int) -> str:
    analysis = _get_analysis(series)
    history, events = analysis.history, analysis.events
    start, stop = _get_event_bounds(series, event_index)
    onset_row = int(events.history_rows.starts[event_index])
    is_onset_absent = history.timeline.absent is not None and onset_row in history.timeline.absent.rows
    if start == stop:
        description = "the sensor's log is absent" if is_onset_absent else "no row of it has a prediction"
    elif is_onset_absent:
        description = "the sensor's log is absent at its start"
    elif onset_row != history.predicted_rows[start]:
        description = "its first rows have no prediction"
    elif events.unknown_times[event_index]:
        description = (
            f"counted from {format_microseconds(events.unknown_times[event_index])} earlier, where the target is absent"
        )
    else:
        description = _format_run_length(series, start, stop)
    return f"the event at {format_row_location(history.timeline, onset_row)} ({description})"


def _describe_absent_events(series: Series) -> FailureDetail:
    events = _get_analysis(series).events
    return FailureDetail(text=explain_absent_events(events, series.options, is_group=series.rows is not None))


def _describe_first_missed_event(series: Series) -> FailureDetail | None:
    if not len(_find_event_indices(series)):
        return _describe_absent_events(series)
    missed_indices = _find_missed_event_indices(series)
    if not len(missed_indices):
        return None
    text = f"the alarm misses {_format_event(series, missed_indices[0])}"
    if len(missed_indices) > 1:
        text += f" and {len(missed_indices) - 1:,} more"
    start, stop = _get_event_bounds(series, missed_indices[0])
    if start == stop:
        return FailureDetail(text=text)
    full_series = _get_full_series(series)
    predictions = full_series.predictions[start:stop]
    is_flagged = predictions == "" if series.options.on else np.isnan(predictions)
    if is_flagged.any():
        text += f"; the model flags {is_flagged.sum():,} of its {len(predictions):,} rows"
    if not (series.options.on or is_flagged.all()):
        text += f"; the prediction peaks at {predictions[~is_flagged].max():.6g} in it"
    analysis = _get_analysis(series)
    readings = get_target_readings(analysis.history)
    next_reading = np.searchsorted(readings.rows, analysis.events.history_rows.stops[missed_indices[0]])
    if next_reading == len(readings.rows):
        text += "; the event is truncated by the end of the scored rows"
    elif next_reading in readings.sequence_starts:
        text += "; the event is truncated by a restart"
    elif next_reading in readings.interruptions:
        text += "; the event is truncated by an interval without a target"
    return _build_failure_detail(series, text, start, stop)


def _describe_alarm_delay(series: Series, *, is_longest: bool) -> FailureDetail | None:
    extreme_delay = _find_extreme_delay(series, is_longest=is_longest)
    if not len(_find_event_indices(series)):
        return _describe_absent_events(series)
    if extreme_delay is None:
        return FailureDetail(text=explain_absent_onsets(series.options))
    event_index, delay = extreme_delay
    if math.isinf(delay):
        return _describe_first_missed_event(series)
    if delay:
        text = f"the alarm sounds {format_duration(delay)} into {_format_event(series, event_index)}"
    else:
        text = f"the alarm sounds from the start of {_format_event(series, event_index)}"
    start, stop = _get_event_bounds(series, event_index)
    return _build_failure_detail(series, text, start, stop)


def _describe_longest_false_alarm(series: Series) -> FailureDetail | None:
    if not _is_false_alarm_possible(series):
        return FailureDetail(text=explain_absent_quiet_rows(series.options))
    starts, stops = _get_analysis(series).false_alarms
    if series.rows is not None:  # Select by overlap, because a false alarm may start in another group.
        overlaps_group = np.searchsorted(series.rows, starts) < np.searchsorted(series.rows, stops)
        starts, stops = starts[overlaps_group], stops[overlaps_group]
    if not len(starts):
        return None
    longest_index = (stops - starts).argmax()
    start, stop = int(starts[longest_index]), int(stops[longest_index])
    subject = "the false alarm"
    if len(starts) > 1:
        subject = f"the longest of {len(starts):,} false alarms"
    location = format_row_location(_get_full_series(series).timeline, start)
    text = f"{subject} is at {location} ({_format_run_length(series, start, stop)})"
    return _build_failure_detail(series, text, start, stop)


def _describe_false_alarm_rate(series: Series) -> FailureDetail | None:
    get_timestamps(series.timeline, "false_alarms_per_day")  # Raises an error that names this metric.
    if not _compute_scored_days(series):
        return FailureDetail(
            text="every sequence has a duration of 0, as exposures do. Limit false_alarm_share instead"
        )
    return _describe_longest_false_alarm(series)


_build_alarm_metric = partial(
    Metric,
    options=ALARM_OPTIONS,
    needs_options=True,
    needs_history=True,
    task=None,
    worse="higher",
    value_range=(0, math.inf),
)

ALARM_METRICS = (
    _build_alarm_metric(
        name="missed_events",
        summary="Number of events in which the alarm never sounds",
        measure=_count_missed_events,
        incident=_describe_first_missed_event,
        find_blocking_reason=_explain_never_on_alarm,
    ),
    _build_alarm_metric(
        name="time_to_alarm",
        summary="Longest delay from the start of an event to the alarm, in seconds",
        measure=partial(_compute_time_to_alarm, is_longest=True),
        incident=partial(_describe_alarm_delay, is_longest=True),
        is_duration=True,
        for_min_limit="shortest_time_to_alarm",
    ),
    _build_alarm_metric(
        name="shortest_time_to_alarm",
        summary="Shortest delay from the start of an event to the alarm; min_time_to_alarm limits it",
        measure=partial(_compute_time_to_alarm, is_longest=False),
        incident=partial(_describe_alarm_delay, is_longest=False),
        is_duration=True,
        worse="lower",
        ideal=math.inf,
    ),
    _build_alarm_metric(
        name="false_alarms_per_day",
        unit_of_measure="per day",
        summary="False alarms per day of scored time; each counts again after every full hour",
        measure=_compute_false_alarms_per_day,
        incident=_describe_false_alarm_rate,
        find_blocking_reason=_explain_always_on_alarm,
    ),
    _build_alarm_metric(
        name="false_alarm_share",
        summary="Fraction of the quiet rows on which the alarm sounds",
        measure=_compute_false_alarm_fraction,
        value_range=(0, 1),
        incident=_describe_longest_false_alarm,
        find_blocking_reason=_explain_always_on_alarm,
    ),
)
