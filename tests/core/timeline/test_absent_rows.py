"""A row that the log lacks counts as a blank one wherever its target is known."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, load_model, load_sensor, make_dataset, simulate

ALARM = {"above": 50, "hold": "3min"}


def build_bench(frame, reference=None, *, model=lambda rows: rows[:, 0], **options):
    if reference is not None:
        options["reference"] = {"data": reference[["time", "y"]], "time": "time"} | options.pop("reference_options", {})
        frame = frame.drop(columns="y")
    if "unit" in frame:
        options["unit_id"] = "unit"
    return Bench(model, load_sensor("recording", data=frame, channels=["x"], target="y", time="time", **options))


@pytest.mark.parametrize("max_gap", [None, "1d"])
def test_event_during_which_the_logger_was_off_is_missed(make_log, max_gap):
    frame = make_log()
    result = build_bench(frame.drop(range(175, 205)), frame, max_gap=max_gap).evaluate()
    with pytest.raises(GateFailure, match=r"misses the event at 2026-03-01 03:00:00 \(the sensor's log is absent\)"):
        result.require(alarm=ALARM, max_missed_events=0)


def test_event_in_incomplete_averaging_periods_is_missed(make_log):
    frame = make_log()
    result = build_bench(frame.assign(x=frame.x.drop(range(180, 200)))).evaluate()
    assert result.metrics(alarm={"above": 50}, average="10min").missed_events.item() == 1


def test_coverage_counts_absent_time_between_the_first_and_the_last_row(make_log):
    frame = make_log()
    log = pd.concat([frame[100:400], frame[700:1000]])
    assert build_bench(log, frame).evaluate().coverage == 600 / 900
    assert build_bench(log, frame, max_gap="6h").evaluate().coverage == 1
    assert build_bench(log, frame[frame.index < 500]).evaluate().coverage == 300 / 400
    assert build_bench(log).evaluate().coverage == 1


@pytest.mark.parametrize(("stamp", "coverage"), [("start", 120 / 1440), ("end", 60 / 1380), ("instant", 2 / 24)])
def test_long_outage_is_weighed_by_time_with_few_rows(make_log, stamp, coverage):
    frame = make_log()
    log = pd.concat([frame[:60], frame[-60:]])
    bench = build_bench(log, frame[::60], reference_options={"stamp": stamp})
    assert bench.evaluate().coverage == coverage
    assert len(bench._evaluator.truth.time) < 300


def test_absent_rows_are_invisible_to_windows_within_max_gap_and_to_datasets(make_log):
    frame = make_log()
    model = load_model(lambda windows: windows[:, -1, 0], window=5)
    bench = build_bench(frame.drop(500), frame, model=model, max_gap="2min", trained_until="2026-03-01T02:00")
    sensor = bench._evaluator.sensor
    assert (bench.evaluate().rows, len(simulate(sensor)), len(make_dataset(sensor.training()).targets)) == (
        1319,
        1439,
        120,
    )


@pytest.mark.parametrize("has_reference", [False, True])
def test_unit_is_absent_from_its_first_row_on_while_its_neighbours_log(make_log, has_reference):
    frame = make_log(units="ABC")
    minutes = frame.index % 1440
    log = frame[~((frame.unit == "B") & (minutes >= 360)) & ~((frame.unit == "C") & (minutes < 720))]
    result = build_bench(log, frame[:1440] if has_reference else None).evaluate()
    assert result.coverage == {"A": 1, "B": 0.25, "C": 1}
    with pytest.raises(GateFailure, match=r"unit B: coverage is 0.25 .*1,080 target without a sensor row"):
        result.require(max_mae=1)


def test_unit_at_another_site_is_not_absent(make_log):
    frame = make_log(units="ABCD")
    is_elsewhere = frame.unit > "B"
    frame.loc[is_elsewhere, ["x", "y"]] *= 0.5  # The sites still agree in clean air.
    minutes = frame.index % 1440
    log = frame[~((frame.unit == "C") & (minutes >= 720)) & ~((frame.unit == "D") & (minutes >= 360))]
    assert build_bench(log).evaluate().coverage == {"A": 1, "B": 1, "C": 1, "D": 0.5}


def test_period_without_rows_is_listed_and_violates_min_rows(make_log):
    frame = make_log().assign(RH=30.0)
    result = build_bench(frame.drop(range(480, 960))).evaluate()
    assert result.metrics(by="8h").rows.tolist() == [480, 0, 480]
    result.require(by="8h", max_mae=1)
    for by in ("8h", ["8h", "RH"], ["RH", "8h"]):
        with pytest.raises(GateFailure, match=r"8h to 16h.*: rows is 0 "):
            result.require(by=by, max_mae=1, min_rows=1)


def test_empty_bin_violates_min_rows_in_each_period(make_log):
    result = build_bench(
        make_log().assign(RH=np.resize([30.0, 50], 1440).clip(max=np.repeat([50, 30], 720)))
    ).evaluate()
    with pytest.raises(GateFailure, match="age 12h to 24h, RH 40 to 60: rows is 0 "):
        result.require(by=["12h", {"RH": [0, 40, 60]}], lifetime="1d", max_mae=1, min_rows=1)


def test_rows_without_a_key_and_the_first_window_do_not_form_a_failing_group(make_log):
    frame = make_log()
    frame.loc[500:510, "x"] = np.nan
    build_bench(frame).evaluate().require(by={"x": [-10, 50, 110]}, max_mae=1)
    model = load_model(lambda windows: windows[:, -1, 0], window=70)
    build_bench(make_log(), model=model).evaluate().require(by="1h", max_mae=1)


@pytest.mark.parametrize(
    ("start", "stop", "row_counts"),
    [
        ("2026-01-31T18", "2026-04-01T00", [6 + 672, 744 + 1]),
        ("2026-01-27T00", "2026-03-05T23", [120, 672, 120]),
        ("2026-01-31T22", "2026-02-01T01", [2, 2]),
    ],
)
def test_short_part_of_a_month_joins_its_neighbour(start, stop, row_counts):
    time = pd.date_range(start, stop, freq="h")
    frame = pd.DataFrame({"time": time, "x": np.arange(len(time)), "y": np.arange(len(time))})
    assert build_bench(frame).evaluate().metrics(by="month").rows.tolist() == row_counts


def test_whole_second_timestamps_of_a_slower_loop_complete_their_periods():
    seconds = np.floor(np.arange(3000) * 1.4)
    frame = pd.DataFrame({"time": seconds, "x": np.arange(3000.0), "y": np.arange(3000.0)})
    assert build_bench(frame, max_gap="3s").evaluate().metrics(average="1min").rows.item() == 70


def test_max_gap_does_not_complete_a_period_with_lost_rows(make_log):
    frame = make_log().drop(range(70, 90))
    assert build_bench(frame, max_gap="1h").evaluate().metrics(average="1h").rows.item() == 23


@pytest.mark.parametrize("loss", [0.3, 0.55, 0.7])
def test_heavy_loss_is_not_taken_for_a_slower_rate(make_log, loss):
    frame = make_log()
    is_kept = np.random.default_rng(0).random(1440) > loss
    is_kept[[0, -1]] = True
    assert build_bench(frame[is_kept], frame).evaluate().coverage == is_kept.mean()


def test_slower_rate_lowers_coverage_unless_max_gap_allows_it_and_hides_no_event(make_log):
    frame = make_log()
    log = pd.concat([frame[:360], frame[365::10]])
    assert build_bench(log, frame).evaluate().coverage == len(log) / 1436
    frame.loc[1007:1009, "y"] = 100
    result = build_bench(log, frame, max_gap="15min").evaluate()
    assert (result.coverage, result.metrics(alarm={"above": 50}).missed_events.item()) == (1, 1)


def test_hold_runs_through_pauses_that_max_gap_allows(make_log):
    frame = make_log()
    result = build_bench(frame[frame.index % 10 < 3], frame, max_gap="10min").evaluate()
    assert result.metrics(alarm={"above": 50, "hold": "10min"}).time_to_alarm.item() == 600


@pytest.mark.parametrize("variant", ["blank rows", "offset clock", "single precision", "repeated row"])
def test_unit_that_stops_is_absent_however_its_log_was_written(make_log, variant):
    frame = make_log(units="AB")
    frame["y"] += np.resize(np.arange(1440) / 7, len(frame))
    is_second, is_dead = frame.unit == "B", frame.index >= 1440 + 360
    if variant == "blank rows":
        frame.loc[is_dead, ["x", "y"]] = np.nan
    else:
        frame = frame[~is_dead]
    if variant == "offset clock":
        frame.loc[is_second, "time"] += pd.Timedelta("7s")
    if variant == "single precision":
        frame.loc[is_second, "y"] = frame.y.astype("float32").astype(float)
    if variant == "repeated row":
        frame = pd.concat([frame, frame[1500:1501]])
    assert build_bench(frame, duplicates="keep").evaluate().coverage == {"A": 1, "B": 0.25}


@pytest.mark.parametrize("has_reference", [False, True])
def test_unit_is_not_absent_beside_its_replacement_or_a_skipped_unit(make_log, has_reference):
    frame = make_log(units="AB")
    reference = frame[:1440] if has_reference else None
    first_half = frame[:720]
    assert build_bench(pd.concat([first_half, frame[1440 + 700 :]]), reference).evaluate().coverage["A"] == 1
    assert build_bench(pd.concat([first_half, frame[1440:]]), reference, skip_units="B").evaluate().coverage == {"A": 1}


def test_group_too_short_for_an_averaging_period_does_not_fail(make_log):
    frame = make_log()
    build_bench(frame.drop(range(485, 960))).evaluate().require(by="8h", average="10min", max_mae=1)
    result = build_bench(frame.assign(x=frame.x.drop(range(481, 960, 2)))).evaluate()
    with pytest.raises(GateFailure, match=r"8h to 16h: this group has targets, .*240 incomplete period"):
        result.require(by="8h", average="10min", max_mae=1, min_coverage=0.5)


def test_reference_that_slows_down_still_gives_targets(make_log):
    frame = make_log()
    reference = pd.concat([frame[:900], frame[900::2]])
    assert build_bench(frame[5::10], reference).evaluate().rows == 144


def test_each_gas_of_a_reference_has_its_own_period(make_log):
    frame = make_log().assign(z=np.where(np.arange(1440) % 60 == 0, np.arange(1440) // 60, np.nan))
    reference = {"data": frame[["time", "y", "z"]], "time": "time", "stamp": "start"}
    sensor = load_sensor(
        "recording", data=frame[["time", "x"]], channels=["x"], target=["y", "z"], time="time", reference=reference
    )
    assert sensor.truth.targets.T.tolist() == [frame.y.tolist(), (np.arange(1440) // 60).tolist()]


@pytest.mark.parametrize(("window", "options"), [(6, {}), (1, {"average": "12min"})])
def test_loss_in_the_first_group_is_not_start_up(make_log, window, options):
    frame = make_log().drop(range(2, 240, 3))
    model = load_model(lambda windows: windows[:, -1, 0], window=window)
    result = build_bench(frame, model=model, trained_until="2026-03-01T00:00:01").evaluate()
    with pytest.raises(GateFailure, match="0h to 4h: this group has targets"):
        result.require(by="4h", max_mae=1, **options)


def test_blank_averaging_period_fails_although_one_target_is_missing(make_log):
    frame = make_log()
    frame.loc[60:119, "x"], frame.loc[70, "y"] = np.nan, np.nan
    with pytest.raises(GateFailure, match="1h to 2h: this group has targets"):
        build_bench(frame).evaluate().require(by="1h", average="1h", max_mae=1)


def test_averaged_event_in_rows_without_a_key_is_missed(make_log):
    frame = make_log()
    frame.loc[180:199, "x"] = np.nan
    table = build_bench(frame).evaluate().metrics(alarm={"above": 50}, average="5min", by={"x": [-10, 110]})
    assert table.missed_events.sum() == 1


def test_absent_row_is_grouped_by_its_own_target(make_log):
    frame = make_log(units="AB")
    result = build_bench(frame[(frame.unit == "A") | (frame.y == 0)]).evaluate()
    with pytest.raises(GateFailure, match="y 100, unit B: this group has targets"):
        result.require(by="y", max_mae=1)


def test_time_of_a_clock_reset_or_a_training_file_is_not_absent(make_log, tmp_path):
    frame = make_log()
    log = frame.assign(time=frame.time.mask(frame.index.isin(range(700, 705)), frame.time - pd.Timedelta("9000D")))
    assert build_bench(log, frame, order="file").evaluate().coverage == 1435 / 1440
    for name, start in zip("abc", (0, 480, 960), strict=True):
        frame[start : start + 480][["time", "x"]].to_csv(tmp_path / f"{name}.csv", index=False)
    options = {"path": tmp_path / "*.csv", "trained_on": tmp_path / "b.csv", "channels": ["x"], "target": "y"}
    sensor = load_sensor("recording", time="time", reference={"data": frame[["time", "y"]], "time": "time"}, **options)
    assert Bench(lambda rows: rows[:, 0], sensor).evaluate().coverage == 1


def test_channel_costs_of_a_unit_with_unlabelled_rows(make_log):
    frame = make_log(units="AB").assign(z=np.arange(2880.0))
    frame.loc[frame.index % 10 > 0, "y"] = np.nan
    frame.loc[frame.unit == "B", "x"] *= 0.4
    sensor = load_sensor("recording", data=frame, channels=["x", "z"], target="y", time="time", unit_id="unit")
    with pytest.raises(GateFailure, match="unit B: missed_events is 12"):
        Bench(lambda rows: rows[:, 0], sensor).evaluate().require(alarm=ALARM, max_missed_events=0)


def test_colocation_counts_the_rows_of_each_gas_alone(make_log):
    frame = make_log()
    frame["z"] = frame.y.where((frame.index % 20 == 0) & (frame.index < 900))
    sensor = load_sensor("recording", data=frame, channels=["x"], target=["y", "z"], time="time")
    result = Bench(lambda rows: rows[:, [0, 0]], sensor).evaluate()
    result.require(recalibrate={"every": "8h", "using": "2h", "fit": "offset"}, max_mae=1)
