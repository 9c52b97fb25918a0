"""The alarm metrics on `Series` objects, against literal results and a row-by-row reference implementation."""

import math

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError
from pytest_sensorrobust._metrics import METRICS
from pytest_sensorrobust._metrics.alarm_options import AlarmOptions
from pytest_sensorrobust._types.metric import Series
from pytest_sensorrobust._types.options import parse_options
from pytest_sensorrobust._types.timeline import Timeline

METRIC_BY_NAME = {metric.name: metric for metric in METRICS}
INF, NAN = math.inf, math.nan
SECONDS_PER_DAY = 86400


def make_series(targets, predictions, *, time=None, step=1, starts=(0,), **alarm_options):
    """Build a series from strings with one digit for each row. A "-" in `targets` marks a row that is not scored."""
    scored_rows = np.array([row for row, digit in enumerate(targets) if digit != "-"])
    if time is not None:
        time = np.array(time)
    elif step is not None:
        time = np.arange(len(targets)) * float(step)
    return Series(
        predictions=np.array([float(predictions[row]) for row in scored_rows]),
        reference=np.array([float(targets[row]) for row in scored_rows]),
        timeline=Timeline(size=scored_rows[-1] + 1, time=time, starts=np.array(starts)).take(scored_rows),
        options=AlarmOptions(**{"above": 5} | alarm_options),
    )


def select_group(full_series, rows):
    rows = np.array(rows)
    return Series(
        predictions=full_series.predictions[rows],
        reference=full_series.reference[rows],
        timeline=full_series.timeline.take(rows),
        options=full_series.options,
        full_series=full_series,
        rows=rows,
    )


def compute_metrics(series, *names):
    """Return the values of the metrics `names`, wrapped for approximate comparison."""
    return pytest.approx([METRIC_BY_NAME[name].measure(series) for name in names], nan_ok=True)


@pytest.mark.parametrize(
    ("targets", "predictions", "options", "missed_count", "max_delay", "min_delay"),
    [
        ("09990990", "00090090", {}, 0, 2, 1),
        ("09990990", "00090009", {}, 1, INF, 2),
        ("09990990", "00000000", {}, 2, INF, INF),
        ("05550000", "09990000", {}, NAN, NAN, NAN),
        ("09990000", "05550000", {}, 1, INF, INF),
        ("09990000", "00440000", {"at": 3}, 0, 1, 1),
        ("09999990", "09909990", {"hold": 2}, 0, 5, 5),
        ("00099900", "09999900", {"hold": 2}, 0, 0, 0),
        ("09990000", "00009999", {"grace": 9}, 1, INF, INF),
        ("09999990", "09999990", {"hold": 0.3, "step": 0.1}, 0, 0.3, 0.3),
        ("09999", "09999", {"hold": 5, "time": [0, 1, 2, 9, 10]}, 0, 8, 8),
        ("09999990", "09999990", {"hold": 2, "starts": [0, 3]}, 0, 2, 2),
        ("09999990", "00099990", {"hold": 2, "starts": [0, 4]}, 1, INF, 2),
        ("099099", "009009", {"starts": [0, 3], "time": [0, 1, 2, 0, 5, 9]}, 0, 4, 1),
        ("09---990", "00000090", {}, 0, 5, 5),
        ("99000099", "09000000", {}, 1, INF, 1),
    ],
)
def test_event_metrics_match_literal_results(targets, predictions, options, missed_count, max_delay, min_delay):
    series = make_series(targets, predictions, **options)
    actual = compute_metrics(series, "missed_events", "time_to_alarm", "shortest_time_to_alarm")
    assert actual == [missed_count, max_delay, min_delay]


@pytest.mark.parametrize(
    ("targets", "predictions", "options", "daily_rate", "fraction"),
    [
        ("00000000", "09900900", {}, 2 / 8 * SECONDS_PER_DAY, 3 / 8),
        ("00000000", "09900900", {"hold": 1}, 1 / 8 * SECONDS_PER_DAY, 1 / 8),
        ("00990000", "09999900", {}, 2 / 8 * SECONDS_PER_DAY, 3 / 6),
        ("00990000", "00999900", {"grace": 1}, 1 / 8 * SECONDS_PER_DAY, 1 / 5),
        ("00990000", "00999900", {"grace": 2}, 0, 0),
        ("00990000", "00999900", {"grace": 2, "starts": [0, 5]}, 1 / 8 * SECONDS_PER_DAY, 1 / 5),
        ("00000000", "09999900", {"step": 1800}, 3 * 6, 5 / 8),
        ("00000000", "09999000", {"step": 1800}, 2 * 6, 4 / 8),
        ("00000000", "09000000", {"step": 3600}, 3, 1 / 8),
        ("0000", "0900", {"starts": [0, 2], "time": [0, 1, 5000, 5001]}, 1 / 4 * SECONDS_PER_DAY, 1 / 4),
        ("0000", "0900", {"time": [0, 1, 2, 9]}, 1 / 4 * SECONDS_PER_DAY, 1 / 4),
        ("00----00", "09000090", {"step": 1800}, 12, 2 / 4),
        ("99000000", "99999999", {"grace": 6}, NAN, NAN),
        ("00999999", "99999999", {"hold": 2}, NAN, NAN),
        ("000", "090", {"starts": [0, 1, 2]}, NAN, 1 / 3),
        ("000", "090", {"step": None}, NAN, 1 / 3),
    ],
)
def test_false_alarm_metrics_match_literal_results(targets, predictions, options, daily_rate, fraction):
    series = make_series(targets, predictions, **options)
    assert compute_metrics(series, "false_alarms_per_day", "false_alarm_share") == [daily_rate, fraction]


@pytest.mark.parametrize(
    ("targets", "predictions", "options", "expected"),
    [
        ("0099999", "0058999", {}, 2),
        ("0099900000", "0099953100", {"step": 10}, 30),
        ("0099900", "0088800", {}, INF),
        ("0099", "9999", {}, INF),
        ("0036999", "0003699", {}, 3),
        ("0099", "0009", {"time": [0, 1, 2, 7]}, 5),
        ("0099", "0099", {"starts": [0, 2]}, NAN),
        ("009999", "000099", {"starts": [0, 4]}, INF),
        ("0123456", "0123456", {}, NAN),
        ("0090000", "0090000", {}, NAN),
        ("0099", "0099", {"step": None}, NAN),
    ],
)
def test_t90_matches_literal_results(targets, predictions, options, expected):
    assert compute_metrics(make_series(targets, predictions, **options), "t90") == [expected]


def test_t90_accepts_a_response_of_exactly_90_percent():
    timeline = Timeline(size=4, time=np.arange(4.0))
    series = Series(predictions=np.array([1, 1, 0.1, 0]), reference=np.array([1.0, 1, 0, 0]), timeline=timeline)
    assert METRIC_BY_NAME["t90"].measure(series) == 0


def test_event_and_step_count_only_in_the_group_in_which_they_start():
    full_series = make_series("00999900", "00000900")
    names = "missed_events", "time_to_alarm", "t90"
    assert compute_metrics(select_group(full_series, range(4)), *names) == [0, 3, 3]
    assert compute_metrics(select_group(full_series, range(4, 8)), *names) == [NAN, NAN, 0]


def test_long_false_alarm_counts_in_each_group_that_it_overlaps():
    full_series = make_series("0" * 48, "0" * 12 + "9" * 36, step=3600)
    groups = [select_group(full_series, range(start, start + 24)) for start in (0, 24)]
    assert [METRIC_BY_NAME["false_alarms_per_day"].measure(group) for group in groups] == [12, 24]


REFERENCE_STEP = 600


def compute_reference_metrics(series, sequence_indices, group_rows):
    """Return the five alarm metrics for `group_rows`, computed row by row."""
    options, timestamps = series.options, series.timeline.time.tolist()
    row_count = len(sequence_indices)
    step_by_row = {
        row: timestamps[row + 1] - timestamps[row]
        for row in range(row_count - 1)
        if sequence_indices[row] == sequence_indices[row + 1]
    }
    delay_by_onset_row = {}
    false_alarm_count = quiet_row_count = false_alarm_row_count = possible_row_count = 0
    group_seconds = scored_seconds = 0
    for row, timestamp in enumerate(timestamps):
        if row - 1 not in step_by_row:
            sequence_start_time, grace_expiry_time, counted_hours = timestamp, -INF, 0
            onset_row = trigger_time = false_alarm_start_time = None

        if series.predictions[row] <= options.at:
            trigger_time = None
        elif trigger_time is None:
            trigger_time = timestamp
        is_active = trigger_time is not None and timestamp - trigger_time >= options.hold

        if series.reference[row] > options.above:
            if onset_row is None:
                onset_row = row
                delay_by_onset_row[onset_row] = INF
            grace_expiry_time = timestamp + options.grace
            if is_active:
                delay_by_onset_row[onset_row] = min(delay_by_onset_row[onset_row], timestamp - timestamps[onset_row])
        else:
            onset_row = None

        is_quiet = timestamp > grace_expiry_time
        if not (is_quiet and is_active):
            false_alarm_start_time, increment = None, 0
        elif false_alarm_start_time is None:
            false_alarm_start_time, counted_hours, increment = scored_seconds, 0, 1
        else:
            increment = (scored_seconds - false_alarm_start_time) // 3600 - counted_hours
            counted_hours += increment

        if row not in step_by_row and onset_row is not None and timestamp - timestamps[onset_row] < options.hold:
            del delay_by_onset_row[onset_row]

        duration = step_by_row.get(row, REFERENCE_STEP)
        if duration > 1.5 * REFERENCE_STEP:
            duration = REFERENCE_STEP
        scored_seconds += duration
        if row in group_rows:
            false_alarm_count += increment
            group_seconds += duration
            quiet_row_count += is_quiet
            false_alarm_row_count += is_quiet and is_active
            possible_row_count += is_quiet and timestamp - sequence_start_time >= options.hold

    delays = [delay for row, delay in delay_by_onset_row.items() if row in group_rows]
    event_metrics, false_alarm_metrics = [NAN] * 3, [NAN] * 2
    if delays:
        event_metrics = [delays.count(INF), max(delays), min(delays)]
    if possible_row_count:
        false_alarm_metrics = [
            false_alarm_count / group_seconds * SECONDS_PER_DAY,
            false_alarm_row_count / quiet_row_count,
        ]
    return event_metrics + false_alarm_metrics


def test_alarm_metrics_match_the_reference_implementation():
    names = "missed_events", "time_to_alarm", "shortest_time_to_alarm", "false_alarms_per_day", "false_alarm_share"
    generator = np.random.default_rng(0)
    for _ in range(300):
        targets, predictions = (
            generator.choice(["0", "4", "9"], 60).repeat(generator.integers(1, 6, 60))[:60] for _ in range(2)
        )
        targets[generator.random(60) < generator.choice([0, 0.1])] = "-"
        starts = np.unique([0, *generator.integers(60, size=generator.integers(4))])
        sequence_indices = np.searchsorted(starts, range(60), side="right")
        raw_rows = np.flatnonzero(targets != "-")
        timestamps = (
            generator.choice([500, REFERENCE_STEP, 5400], 60, p=[0.1, 0.85, 0.05]).cumsum() - 500_000 * sequence_indices
        )
        options = {key: int(generator.choice([0, 600, 1000, 6000])) for key in ("hold", "grace")}
        options["at"] = int(generator.choice([3, 5]))
        full_series = make_series(targets, predictions, time=timestamps, starts=starts, **options)
        sampled_rows = np.flatnonzero(generator.random(len(raw_rows)) < 0.5)
        for series, group_rows in ((full_series, range(60)), (select_group(full_series, sampled_rows), sampled_rows)):
            expected = compute_reference_metrics(full_series, sequence_indices[raw_rows], group_rows)
            assert compute_metrics(series, *names) == expected


TIMESTAMPS = np.datetime64("2024-03-04T10:00:00") + np.arange(8) * np.timedelta64(30, "s")


@pytest.mark.parametrize(
    ("name", "targets", "predictions", "options", "expected_text"),
    [
        (
            "missed_events",
            "09990900",
            "00400000",
            {"time": TIMESTAMPS},
            "at 2024-03-04 10:00:30 (lasting 1min) and 1 more",
        ),
        ("missed_events", "09990900", "00400000", {}, "peaks at 4 in it"),
        ("missed_events", "09990000", "00000900", {"starts": [0, 4]}, "truncated by a restart"),
        ("missed_events", "00000099", "00000900", {"step": None}, "row 7 (2 rows)"),
        ("missed_events", "00000000", "00000900", {}, "no scored target is above 5"),
        ("time_to_alarm", "09990990", "00090900", {}, "sounds 2s into the event at 1s (lasting 2s)"),
        ("time_to_alarm", "09990990", "00090000", {}, "misses the event at 5s"),
        ("shortest_time_to_alarm", "09990990", "00090900", {}, "sounds from the start of the event at 5s"),
        ("false_alarm_share", "00000000", "09009900", {"starts": [0, 3]}, "2 false alarms is at 4s in sequence 2"),
        ("false_alarms_per_day", "99000000", "99999999", {"grace": 6}, "shorten `grace`"),
        ("false_alarms_per_day", "000", "090", {"starts": [0, 1, 2]}, "Limit false_alarm_share"),
        ("t90", "0099999", "0058999", {}, "takes 2s to reach 90 % of the step from 0 to 9 at 2s"),
        ("t90", "0099900", "0088800", {}, "never reaches"),
        ("t90", "0099", "9999", {}, "before the step starts"),
        ("t90", "0123", "0123", {}, "makes no step"),
    ],
)
def test_failure_detail_states_the_cause_and_the_location(name, targets, predictions, options, expected_text):
    assert expected_text in METRIC_BY_NAME[name].incident(make_series(targets, predictions, **options)).text


def test_failure_detail_has_context_rows_clipped_to_the_sequence():
    series = make_series("0" * 10 + "99" + "0" * 10, "0" * 22, starts=[0, 8], at=3)
    detail = METRIC_BY_NAME["missed_events"].incident(series)
    assert (detail.rows, detail.thresholds) == (slice(8, 17), {"above": 5, "at": 3})


@pytest.mark.parametrize(
    "table",
    [{}, {"above": 1, "on": ["a"]}, {"on": []}, {"on": ["a"], "at": 1}, {"at": 1}, {"above": NAN}, {"above": "50"}]
    + [{"above": 1, key: value} for key in ("hold", "grace", "at") for value in ("soon", True, -INF)],
    ids=str,
)
def test_invalid_alarm_table_is_rejected(table):
    with pytest.raises(SensorRobustError, match=r"`(alarm|above|at|hold|grace)`"):
        parse_options(AlarmOptions, table, "`alarm`")


def test_equivalent_alarm_tables_are_equal():
    assert len({AlarmOptions(above=5, hold="1min"), AlarmOptions(above=5.0, at=5, hold=60, grace="0s")}) == 1
    assert len({parse_options(AlarmOptions, {"on": on}, "`alarm`") for on in (3, "3", [3], ["3", 3])}) == 1
