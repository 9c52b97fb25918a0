"""An event is excused as shorter than `min_duration` only if the data show that it was."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, load_sensor

LOSS_KINDS = pytest.mark.parametrize("loss_kind", ["blank target", "blank input", "gap", "absent"])


def evaluate_event(start, stop, lost_rows=(), loss_kind="gap", reference_step=None, **options):
    """Evaluate a model that never sounds on 600 rows, a second apart, with one event from `start` to `stop`."""
    time = np.arange(600.0)
    frame = pd.DataFrame({"time": time, "x": time % 7, "y": 100.0 * ((time >= start) & (time < stop))})
    if reference_step or loss_kind == "absent":
        options["reference"] = {"data": frame[["time", "y"]][:: reference_step or 1], "time": "time"}
        frame = frame.drop(columns="y")
    if loss_kind.startswith("blank"):
        frame.loc[list(lost_rows), "y" if loss_kind == "blank target" else "x"] = np.nan
    else:
        frame = frame.drop(list(lost_rows))
    sensor = load_sensor("recording", data=frame, channels=["x"], target="y", time="time", **options)
    return Bench(lambda rows: rows[:, 0], sensor).evaluate()


def count_events(result, min_duration=60, **options):
    """No prediction reaches `at`, so each event that counts is missed."""
    alarm = {"above": 50, "at": 1000, "min_duration": min_duration}
    return result.metrics(alarm=alarm, **options)["missed_events"].sum()


@LOSS_KINDS
@pytest.mark.parametrize("lost_rows", [[99], [100], [100, 101, 102], [120, 121, 122], [149, 150], [159], [160]])
def test_few_lost_rows_change_nothing(loss_kind, lost_rows):
    assert count_events(evaluate_event(100, 160, lost_rows, loss_kind)) == 1
    assert count_events(evaluate_event(100, 150, lost_rows, loss_kind)) == 0


@LOSS_KINDS
def test_rows_lost_inside_an_event_do_not_lengthen_it(loss_kind):
    assert count_events(evaluate_event(100, 159, range(110, 140), loss_kind)) == 0


@pytest.mark.parametrize("loss_kind", ["blank target", "gap"])
@pytest.mark.parametrize(
    ("lost_rows", "expected"),
    [(range(50, 100), 1), (range(51, 100), 0), (range(110, 160), 1), (range(110, 159), 0)],
)
def test_adjacent_time_without_a_target_counts_as_part_of_the_event(loss_kind, lost_rows, expected):
    assert count_events(evaluate_event(100, 110, lost_rows, loss_kind)) == expected


@pytest.mark.parametrize("loss_kind", ["blank input", "absent"])
def test_lost_rows_with_a_known_target_do_not_lengthen_an_event(loss_kind):
    assert count_events(evaluate_event(100, 110, range(110, 170), loss_kind)) == 0


@pytest.mark.parametrize("loss_kind", ["blank target", "gap"])
def test_parts_of_a_split_event_have_its_whole_length(loss_kind):
    assert count_events(evaluate_event(100, 160, range(120, 130), loss_kind)) == 2


@pytest.mark.parametrize(("start", "lost_rows"), [(50, range(50)), (540, range(550, 600))])
def test_blank_targets_at_either_end_count_as_part_of_the_event(start, lost_rows):
    result = evaluate_event(start, start + 10, lost_rows, "blank target")
    assert (count_events(result), count_events(result, 61)) == (1, 0)


def test_event_may_fill_the_time_between_two_readings_of_a_slow_reference():
    result = evaluate_event(91, 150, reference_step=30)  # Only the reading at 120 s shows it.
    assert (count_events(result, 59), count_events(result, 60)) == (1, 0)


@pytest.mark.parametrize("options", [{"by": "2min"}, {"by": "2min", "average": "10s"}], ids=str)
def test_group_boundary_does_not_shorten_an_event(options):
    assert count_events(evaluate_event(90, 150), **options) == (2 if "average" in options else 1)


def test_event_may_reach_into_the_adjacent_averaging_periods():
    result = evaluate_event(106, 164)  # Only the period from 120 s to 150 s has a mean above 50.
    assert [count_events(result, duration, average="30s") for duration in (58, 89, 90)] == [1, 1, 0]


@pytest.mark.parametrize("start", [80, 130])
def test_colocation_does_not_shorten_an_event(start):
    result = evaluate_event(100, 160)
    options = {"recalibrate": {"start": start, "using": 70, "fit": "offset"}}
    assert (count_events(result, **options), count_events(result, 61, **options)) == (1, 0)


def test_event_counts_if_a_lifetime_cuts_it_but_not_if_the_rows_end():
    assert count_events(evaluate_event(290, 400), lifetime="300s") == 1
    assert count_events(evaluate_event(280, 290), lifetime="300s") == 0
    assert count_events(evaluate_event(590, 600)) == 0


def test_event_counts_if_training_ends_in_it():
    assert count_events(evaluate_event(50, 120, trained_until=100)) == 1
    assert count_events(evaluate_event(110, 130, trained_until=100)) == 0


def test_limit_fails_if_every_event_is_too_short():
    with pytest.raises(GateFailure, match="missed_events is undefined: every event is shorter than `min_duration`"):
        evaluate_event(100, 110).require(alarm={"above": 50, "min_duration": 60}, max_missed_events=0)
