"""The time of the rows that `where` excludes is not lost, and the time of absent rows still is."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import Bench, GateFailure, load_model, load_sensor, make_dataset

MINUTES = np.arange(100)
TIME = pd.Timestamp("2026-03-01") + pd.to_timedelta(MINUTES, unit="min")
REFERENCE = pd.DataFrame({"time": TIME, "y": MINUTES + 1.0})


def make_log(excluded=(), absent=(), **columns):
    frame = REFERENCE.assign(x=MINUTES + 1.0, flag=np.isin(MINUTES, excluded).astype(int), **columns)
    return frame.drop(index=list(absent))


def load_log(frame, where=None, **options):
    where = where or {"flag": 0}
    return load_sensor("recording", data=frame, channels="x", target="y", time="time", where=where, **options)


def load_colocated_log(frame, where=None, **options):
    return load_log(frame.drop(columns="y"), where, reference={"data": REFERENCE, "time": "time"}, **options)


def evaluate(sensor):
    return Bench(load_model(lambda rows: rows[:, 0]), sensor).evaluate()


def list_absent_minutes(sensor):
    truth = sensor.truth
    if truth.absent is None:
        return []
    return ((truth.time[truth.absent.rows] - TIME[0].to_datetime64()) // np.timedelta64(1, "m")).tolist()


@pytest.mark.parametrize(
    ("excluded", "absent", "expected"),
    [
        (range(20, 80), [], 1),
        (range(20, 40), range(40, 80), 0.5),
        ([20, 61], range(21, 61), 58 / 98),
        (range(10), range(10, 55), 0.5),
        (range(90, 100), range(45, 90), 0.5),
        (MINUTES[MINUTES % 5 > 0], range(50, 60), 18 / 28),
    ],
    ids=["excluded", "adjacent", "enclosed", "leading", "trailing", "mostly excluded"],
)
def test_only_absent_rows_lower_coverage(excluded, absent, expected):
    sensor = load_colocated_log(make_log(excluded, absent))
    assert list_absent_minutes(sensor) == list(absent)
    result = evaluate(sensor)
    result.require(max_mae=0, min_coverage=expected - 1e-9)
    if expected < 1:
        with pytest.raises(GateFailure, match="coverage"):
            result.require(max_mae=0, min_coverage=expected + 1e-3)


@settings(max_examples=25, deadline=None)
@given(st.sets(st.integers(0, 99), max_size=60), st.sets(st.integers(1, 98), max_size=20), st.booleans())
def test_absent_rows_do_not_depend_on_excluded_rows(excluded, absent, is_reversed):
    frame = make_log(list(excluded), absent)
    sensor = load_colocated_log(frame[::-1] if is_reversed else frame)
    assert list_absent_minutes(sensor) == sorted(absent)
    assert sensor.read({}).sequence_starts.tolist() == [0]


def test_absent_rows_outside_time_bounds_do_not_count():
    frame = make_log(absent=[*range(10, 30), *range(70, 90)])
    sensor = load_colocated_log(frame, {"time": {"ge": TIME[25], "lt": TIME[72]}})
    assert list_absent_minutes(sensor) == [25, 26, 27, 28, 29, 70, 71]


@pytest.mark.parametrize("name", ["device", "colour"])
def test_rows_of_another_device_do_not_excuse_absent_rows(name):
    frame = pd.concat([make_log([5], range(20, 80), **{name: "A"}), make_log(**{name: "B"})]).sort_values("time")
    assert list_absent_minutes(load_colocated_log(frame, {name: "A", "flag": 0})) == list(range(20, 80))


@pytest.mark.parametrize("load", [load_log, load_colocated_log])
def test_unit_whose_last_rows_are_excluded_does_not_stop_early(load):
    frame = pd.concat(
        [
            make_log(unit="A"),
            make_log(range(40, 100), unit="B"),
            make_log(range(40, 50), range(50, 100), unit="C"),
        ]
    )
    sensor = load(frame, unit_id="unit")
    assert list_absent_minutes(sensor) == list(range(50, 100))
    with pytest.raises(GateFailure, match="unit C"):
        evaluate(sensor).require(max_mae=0)
    evaluate(load(frame, {"flag": 0, "unit": ["A", "B"]}, unit_id="unit")).require(max_mae=0, min_coverage=1)


def test_absent_rows_before_a_later_units_first_row():
    frame = pd.concat([make_log(unit="A"), make_log([0], range(1, 50), unit="B")])
    sensor = load_log(frame, unit_id="unit")
    assert sensor.truth.units == {"A": 0, "B": 100}
    evaluate(sensor).require(max_mae=0, min_coverage=50 / 99)
    with pytest.raises(GateFailure, match="unit B"):
        evaluate(sensor).require(max_mae=0)


def test_absent_rows_meet_a_condition_on_the_target():
    frame = pd.concat([make_log(unit="A"), make_log(absent=range(40, 60), unit="B")])
    assert list_absent_minutes(load_log(frame, {"y": {"le": 45}}, unit_id="unit")) == [40, 41, 42, 43, 44]


def test_device_keeps_running_through_excluded_rows():
    sensor = load_log(make_log(range(10, 40), range(60, 80)), restart="10min")
    assert sensor.read({}).starts.tolist() == [0, 10, 30]
    assert sensor.read({}).sequence_starts.tolist() == [0, 30]


def test_no_window_spans_an_excluded_row():
    windows = make_dataset(load_log(make_log([50]), max_gap="1h"), window=3).inputs[:, :, 0]
    assert len(windows) == 95
    assert (np.diff(windows) == 1).all()


def test_lifetime_needs_rows_in_excluded_time():
    evaluate(load_log(make_log([50]))).require(max_mae=0, lifetime="100min", by="20min")
    with pytest.raises(GateFailure, match="no row"):
        evaluate(load_log(make_log(range(30, 70)))).require(max_mae=0, lifetime="100min", by="20min")


def test_remaining_rows_do_not_fill_an_averaging_period():
    frame = make_log(MINUTES[(MINUTES % 5 > 0) & (MINUTES < 90)])
    frame.loc[:89, "x"] += 50
    evaluate(load_log(frame)).require(max_mae=0, average="10min", min_coverage=0.1)


@pytest.mark.parametrize("sensor_stamp", ["instant", "end"])
@pytest.mark.parametrize(
    ("excluded", "absent", "expected"),
    [
        ([12, 13, 14, 15], [], 1),
        (range(16, 35), [], 1),
        ([12, 13], [15, 16], 90 / 92),  # With 2 absent rows, the period would be complete.
        ([12, 13], [15, 16, 17], 90 / 98),
    ],
)
def test_period_that_where_leaves_incomplete_is_not_lost(excluded, absent, expected, sensor_stamp):
    frame = make_log(excluded, absent).drop(columns="y")
    if sensor_stamp == "end":
        frame["time"] += pd.Timedelta("1min")
    reference = {"data": REFERENCE, "time": "time", "stamp": "start", "sensor_stamp": sensor_stamp}
    result = evaluate(load_log(frame, reference=reference))
    result.require(max_mae=0, average="10min", min_coverage=expected - 1e-9)
    if expected < 1:
        with pytest.raises(GateFailure, match="coverage"):
            result.require(max_mae=0, average="10min", min_coverage=expected + 1e-3)


@pytest.mark.parametrize("stamp", ["instant", "start"])
def test_excluded_reference_row_gives_no_target(stamp):
    reference = {"data": REFERENCE.assign(qc=MINUTES % 2), "time": "time", "stamp": stamp, "where": {"qc": 0}}
    sensor = load_log(make_log().drop(columns="y"), reference=reference)
    np.testing.assert_array_equal(sensor.truth.targets[:, 0], np.where(MINUTES % 2, np.nan, MINUTES + 1))
    assert sensor.left_out == {"rows excluded by where of the reference": 50}


def test_flag_of_one_reference_gas_leaves_the_other():
    long_frame = REFERENCE.assign(z=2.0).melt("time", var_name="parameter").assign(qc=0)
    long_frame.loc[3, "qc"] = 1
    reference = {"data": long_frame, "time": "time", "where": {"qc": 0}}
    sensor = load_sensor(
        "recording", data=make_log(), channels="x", target=["y", "z"], time="time", reference=reference
    )
    np.testing.assert_array_equal(sensor.truth.targets[2:5], [[3, 2], [np.nan, 2], [5, 2]])


@pytest.mark.parametrize(
    ("unit", "row_count", "mae"),
    [("AC9", 1655, 6.1255), ("AC10", 1635, 5.6116), ("AC11", 1764, 6.6348), ("AC12", 1840, 6.0839)],
)
def test_empa_units_without_malfunctions(shared_data, unit, row_count, mae):
    sensor = load_sensor(
        "recording",
        path=shared_data / "empa-haerkingen" / "units.csv",
        channels=["no_a", "no_b", "no2_a", "no2_b"],
        covariates=["T", "RH"],
        target="ref_no2",
        time="time",
        trained_until="2020-01-09",
        where={"malfunction": 0, "unit": unit},
    )
    training = make_dataset(sensor.training())
    model = make_pipeline(StandardScaler(), Ridge(alpha=1)).fit(training.inputs, training.targets)
    result = Bench(load_model(model), sensor).evaluate()
    assert len(make_dataset(sensor).targets) == row_count
    assert float(result.mae) == pytest.approx(mae, abs=5e-5)
    result.require(max_mae=7, min_coverage=0.99)


def test_long_frame_with_excluded_input_does_not_lower_coverage():
    frame = make_log().assign(z=1.0).drop(columns="flag").melt("time", var_name="parameter")
    frame["flag"] = (frame.parameter == "z") & (frame.time >= TIME[50])
    evaluate(load_log(frame, covariates="z")).require(max_mae=0, min_coverage=1)


@pytest.mark.parametrize("where", [{"malfunction": 0}, {"T": {"ge": 0}}], ids=str)
@pytest.mark.parametrize("is_file", [False, True])
def test_failed_logger_with_a_blank_flag_lowers_coverage(tmp_path, where, is_file):
    frame = pd.DataFrame({"s": np.arange(10.0), "T": 20.0, "malfunction": 0.0, "gas": np.arange(10.0)})
    frame.loc[6:, ["s", "T", "malfunction"]] = np.nan
    frame.to_csv(tmp_path / "log.csv", index=False)
    source = {"path": tmp_path / "log.csv"} if is_file else {"data": frame}
    sensor = load_sensor("recording", channels=["s"], covariates=["T"], target="gas", where=where, **source)
    assert Bench(lambda rows: rows[:, 0], sensor).evaluate().coverage == 0.6
