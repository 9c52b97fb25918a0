"""The alarm runs on every prediction, and events come from the target's own timeline."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, load_sensor

ALARM = {"above": 50, "hold": "10s"}
LEAK = np.repeat([0.0, 100, 0], [100, 60, 200])


def evaluate_log(readings, targets, lost_rows=(), reference_step=None):
    """A row each second. With `reference_step`, the targets come from a reference with that time step."""
    frame = pd.DataFrame({"time": np.arange(float(len(readings))), "x": readings, "y": targets})
    options = {}
    if reference_step:
        options["reference"] = {"data": frame[["time", "y"]][::reference_step], "time": "time"}
        frame = frame.drop(columns="y")
    sensor = load_sensor(
        "recording", data=frame.drop(list(lost_rows)), channels=["x"], target="y", time="time", **options
    )
    return Bench(lambda rows: rows[:, 0], sensor).evaluate()


def read_metrics(result, *names, **options):
    return result.metrics(**{"alarm": ALARM} | options)[list(names)].iloc[0].tolist()


@pytest.mark.parametrize("reference_step", [None, 1])
@pytest.mark.parametrize("lost_row", [99, 100, 101, 109, 110, 111, 150, 159, 160])
def test_one_lost_row_does_not_count_against_an_exact_model(reference_step, lost_row):
    result = evaluate_log(LEAK, LEAK, [lost_row], reference_step)
    result.require(
        alarm=ALARM,
        max_missed_events=0,
        min_time_to_alarm=10,
        max_time_to_alarm=10,
        max_false_alarms_per_day=0,
        max_t90=0,
    )


@pytest.mark.parametrize("reference_step", [None, 1])
def test_time_in_which_the_log_is_absent_counts_against_the_model(reference_step):
    with pytest.raises(GateFailure, match=r"sounds 30s into the event .* is absent"):
        evaluate_log(LEAK, LEAK, range(100, 120), reference_step).require(alarm=ALARM, max_time_to_alarm=15)


def test_hold_pauses_during_a_gap_and_is_not_reset():
    """Rows 100 to 104 count for 5 s, so the other 5 s end at row 135."""
    assert read_metrics(evaluate_log(LEAK, LEAK, range(105, 130), 1), "time_to_alarm") == [35]


def test_frequent_gaps_do_not_suppress_a_false_alarm():
    result = evaluate_log(LEAK, np.arange(360) % 2, lost_rows=range(100, 160, 4))
    assert read_metrics(result, "false_alarms_per_day")[0] > 0


@pytest.mark.parametrize(("blank_count", "missed_count"), [(3, 0), (4, 1)])
def test_interval_without_a_target_ends_the_event(blank_count, missed_count):
    targets = LEAK.copy()
    targets[130 : 130 + blank_count] = np.nan
    readings = np.where(np.arange(360) < 130, LEAK, 0)
    assert read_metrics(evaluate_log(readings, targets), "missed_events") == [missed_count]


def test_event_that_continues_after_a_gap_has_no_shortest_delay():
    assert read_metrics(evaluate_log(LEAK, LEAK, range(120, 140)), "shortest_time_to_alarm") == [10]


def test_false_alarm_between_two_readings_of_a_slow_reference_counts():
    readings = LEAK.copy()
    readings[215:235] = 100
    result = evaluate_log(readings, LEAK, reference_step=30)
    assert read_metrics(result, "missed_events", "false_alarms_per_day") == [0, 86400 / 360]


def test_exact_model_has_no_false_alarm_before_a_slow_reference_sees_the_gas():
    result = evaluate_log(LEAK, LEAK, reference_step=30)
    assert read_metrics(result, "time_to_alarm", "false_alarm_share") == [0, 0]


def test_hold_is_not_met_by_the_labelled_rows_alone():
    readings = np.where(np.arange(360) % 5 == 2, 0, LEAK)
    assert read_metrics(evaluate_log(readings, LEAK, reference_step=10), "missed_events") == [1]


def test_errors_are_the_same_with_and_without_an_alarm_on_unlabelled_rows():
    result = evaluate_log(LEAK + np.arange(360) / 100, LEAK, reference_step=30)
    assert read_metrics(result, "mae", "rows", "coverage") == pytest.approx([1.65, 12, 1])


@pytest.mark.parametrize("start", [50, 95, 105, 150])
def test_colocation_does_not_cut_an_event(start):
    result = evaluate_log(np.tile(LEAK, 2), np.tile(LEAK, 2))
    recalibrate = {"start": start, "using": 55, "fit": "offset"}
    result.require(alarm=ALARM, recalibrate=recalibrate, max_missed_events=0, max_time_to_alarm=10)


def test_alarm_during_a_colocation_runs_on_the_previous_correction():
    """The raw readings stay below the threshold, and the second co-location starts 5 s into the leak."""
    result = evaluate_log(LEAK - 70, LEAK)
    recalibrate = {"start": 0, "every": 105, "using": 50, "fit": "offset"}
    assert read_metrics(result, "time_to_alarm", recalibrate=recalibrate) == [10]


def test_wait_counts_from_the_start_of_an_interval_without_a_target():
    targets = LEAK.copy()
    targets[95:120] = np.nan
    assert read_metrics(evaluate_log(LEAK, targets), "time_to_alarm") == [15]


@pytest.mark.parametrize("reference_step", [None, 1])
def test_grace_pauses_while_the_log_is_absent(reference_step):
    """A filter that missed the end of the event recovers only on the rows after the gap."""
    readings = LEAK.copy()
    readings[240:255] = 100
    result = evaluate_log(readings, LEAK, range(150, 240), reference_step)
    fractions = [read_metrics(result, "false_alarm_share", alarm=ALARM | {"grace": grace})[0] for grace in (15, 5)]
    assert fractions[0] == 0 < fractions[1]
