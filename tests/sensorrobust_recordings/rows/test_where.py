"""Which rows `where` selects, in every format."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import load_sensor
from pytest_sensorrobust._types.row_filter import match_rows, parse_row_filter

EXCLUDED = "rows excluded by where"
FRAME = pd.DataFrame({"t": [0, 1, 2, 3, 4], "a": [10.5, 11, 12, 13, 14], "flag": [0, 0, 1, 0, 0]})
FLEET = pd.DataFrame(
    {"unit": [*"AABBCC"], "site": [*"xxxxyy"], "t": [0, 1] * 3, "a": range(6), "flag": [0, 1, 0, 0, 1, 1]}
)


def get_values(sensor):
    return sensor.read({}).values[:, 0].tolist()


def get_starts(sensor):
    return sensor.read({}).starts.tolist()


WRITERS = {
    "log.csv": lambda path: FRAME.to_csv(path, index=False),
    "comma.csv": lambda path: FRAME.astype(float).to_csv(path, index=False, sep=";", decimal=","),
    "log.xlsx": lambda path: FRAME.astype({"flag": bool}).to_excel(path, index=False),
    "log.parquet": lambda path: FRAME.astype({"flag": "float32"}).to_parquet(path),
    "bool.parquet": lambda path: FRAME.astype({"flag": bool}).to_parquet(path),
    "log.txt": lambda path: path.write_text("".join(f"t={t} a={a} flag={f}\n" for t, a, f in FRAME.to_numpy())),
    "long.csv": lambda path: FRAME.melt(["t", "flag"], var_name="parameter").to_csv(path, index=False),
    "quantity.csv": lambda path: FRAME.melt("t", var_name="parameter").to_csv(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("value", [0, "0", False, [0.0], {"lt": 0.5}])
def test_where_selects_rows_in_every_format(load_recording, data_directory, name, value):
    WRITERS[name](data_directory / name)
    sensor = load_recording(path=name, time="t", max_gap=100, where={"flag": value})
    assert get_values(sensor) == [10.5, 11, 13, 14]
    assert get_starts(sensor) == [0, 2]
    assert sensor.read({}).sequence_starts.tolist() == [0]
    assert sensor.left_out == {EXCLUDED: 1}


def test_where_without_time_ends_windows(load_recording):
    assert get_starts(load_recording(data=FRAME, where={"flag": 0})) == [0, 2]
    sensor = load_recording("1 1:5\n2 1:6\n1 1:7\n", "log.svm", channels="f1", where={"class": 1})
    assert (get_values(sensor), get_starts(sensor)) == ([5, 7], [0, 1])


def test_cell_spellings_and_missing_cells(load_recording):
    text = "a,flag\n1, 0 \n2,0.0\n3,FALSE\n4,\n5,-200\n6,n/a\n7,true\n8,NA\n"
    assert get_values(load_recording(text, where={"flag": 0})) == [1, 2, 3]
    assert get_values(load_recording(text, where={"flag": {"le": 1}}, missing=-200)) == [1, 2, 3, 7]


def test_thousands_separator_and_float32(load_recording):
    assert get_values(load_recording("a;p\n1;1.200\n2;900\n", thousands=".", where={"p": {"gt": 1000}})) == [1]
    frame = pd.DataFrame({"a": [1, 2], "p": np.array([0.1, 0.2], np.float32)})
    assert get_values(load_recording(data=frame, where={"p": 0.1})) == [1]
    assert get_values(load_recording(data=frame, where={"p": {"le": 0.1}})) == [1]


@pytest.mark.parametrize("options", [{}, {"skip_broken": True}, {"skip_lines": "ERR"}])
@pytest.mark.parametrize("time", ["2024-01-01 00:02", "", "12:ab", "0000-00-00 00:00", "1970-01-01 00:00"])
def test_garbage_in_excluded_rows_is_ignored(load_recording, time, options):
    lines = ["2024-01-01 00:00,1,5,0", "2024-01-01 00:01,2,5,0", f"{time},7,ERR,1", f"{time},-9999,9x,1"]
    text = "\n".join(["t,a,T,flag", *lines, "2024-01-01 00:03,4,5,0\n"])
    where = {"flag": 0, "T": {"gt": 0}}
    sensor = load_recording(text, time="t", covariates="T", where=where, max_gap="1h", **options)
    assert (get_values(sensor), get_starts(sensor)) == ([1, 2, 4], [0, 2])
    assert sensor.left_out == {EXCLUDED: 2}
    assert sensor.read({}).span.tolist() == [3]


def test_skip_lines_cannot_drop_most_selected_rows(get_error_message):
    text = "a,flag,note\n" + "1,1,\n" * 50 + "2,0,odd\n" * 5 + "3,0,\n" * 5
    assert "leaves out 5 lines of readings in log.csv and keeps 5" in get_error_message(
        text, where={"flag": 0}, skip_lines="odd"
    )


def test_excluded_rows_settle_the_date_order(load_recording):
    text = "t,a,flag\n01/02/2024,1,0\n02/02/2024,2,0\n13/02/2024,3,1\n"
    assert load_recording(text, time="t", where={"flag": 0}).truth.time[0] == np.datetime64("2024-02-01")


def test_status_lines_are_not_excluded_rows(load_recording):
    sensor = load_recording(
        "t,a,flag\n0,1,0\nt,a,flag\nrebooting\n\n1,2,0\n2,3,1\n", time="t", where={"flag": {"le": 0}}
    )
    assert sensor.left_out == {"status lines": 2, "empty lines": 1, EXCLUDED: 1}
    assert get_starts(sensor) == [0]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"state": ["ok", "okk"]}, '`where.state`: no row has state = "okk". \'state\' contains: "bad", "ok".'),
        ({"state": "OK"}, 'leaves no row of `path`. \'state\' contains: "bad", "ok".'),
        ({"a": {"gt": 9}}, "'a' contains: 1, 2."),
        ({"time": {"gt": 9}}, "The times run from 0 to 1 s."),
        ({"state": {"gt": 0}}, "log.csv, line 3, column 'state': 'ok' is not a number"),
        ({"stat": "ok"}, "Unknown column 'stat' in `where` for log.csv. Did you mean 'state'?"),
        ({"file": {"gt": 0}}, "must be a file name"),
        ("state == 1", "`where` must be a table"),
    ],
)
def test_invalid_where_raises(get_error_message, where, expected):
    assert expected in get_error_message("t,a,state\n,,\n0,1,ok\n1,2,bad\n", time="t", where=where)


@pytest.mark.parametrize("name", ["time", "Stamp"])
@pytest.mark.parametrize(
    "bound", ["2024-07-01T12:00", datetime(2024, 7, 1, 10, tzinfo=UTC), np.datetime64("2024-07-01T12:00", "ns")]
)
def test_time_bound_uses_the_clock_of_trained_until(load_recording, name, bound):
    text = "stamp,a\n2024-01-01 12:00,1\n2024-07-01 11:30,2\n2024-07-01 12:00,3\n"
    options = {"time": "stamp", "utc_offset": "Europe/Rome"}
    assert get_values(load_recording(text, where={name: {"lt": bound}}, **options)) == [1, 2]
    sensor = load_recording(text, trained_until="2024-07-01T12:00", **options)
    mask = match_rows(parse_row_filter({name: {"lt": bound}}, "where"), sensor.truth, sensor.read({}))
    assert mask.tolist() == sensor.truth.is_training.tolist() == [True, True, False]


def test_time_bound_on_datetime_index(load_recording):
    frame = pd.DataFrame({"a": [1, 2, 3]}, pd.date_range("2024-01-01", periods=3))
    assert get_values(load_recording(data=frame, where={"time": {"ge": "2024-01-02"}})) == [2, 3]


@pytest.mark.parametrize("where", [{"file": ["day1.csv", "day3.csv"]}, {"day": [1, 3]}, {"flag": 0}])
def test_where_excludes_a_whole_file(load_recording, write_file, where):
    for day in (1, 2, 3, 4):
        value = day if day % 2 else "ERR"
        write_file(f"day{day}.csv", f"t,a,flag\n2024-01-0{day} 00:00,{value},{1 - day % 2}\n")
    options = {"time": "t", "path_pattern": r"day(?P<day>\d)", "max_gap": "9d"}
    sensor = load_recording(path="day*.csv", where=where, **options)
    assert (get_values(sensor), get_starts(sensor)) == ([1, 3], [0, 1])
    assert sensor.truth.columns["file"].tolist() == ["day1.csv", "day3.csv"]
    assert len(sensor.files) == 4


def test_where_applies_to_training_files(load_recording, write_file):
    write_file("train.csv", "t,a,state\n2024-01-01,1,old\n2024-01-02,3,old\n2024-01-03,900,bad\n")
    text = "t,a,state\n2024-01-03,900,bad\n2024-01-04,5,new\n"
    sensor = load_recording(text, time="t", trained_on="train.csv", where={"state": ["old", "new"]})
    assert get_values(sensor.training()) == [1, 3]
    assert sensor.read({}).span.tolist() == [2]


def test_baseline_skips_excluded_rows(load_recording):
    sensor = load_recording("a,flag\n900,1\n2,0\n4,0\n", baseline={"first": 1}, where={"flag": 0})
    assert np.unique(sensor.read({}).baseline).tolist() == [2]


def test_units_that_where_removes(load_recording, get_error_message):
    options = {"data": FLEET, "time": "t", "unit_id": "unit"}
    sensor = load_recording(where={"unit": ["A", "B"], "flag": 0}, **options)
    assert (list(sensor.truth.units), sensor.left_out) == (["A", "B"], {EXCLUDED: 3})
    named_unit = {"units with no row left by where (C)": 1}
    assert load_recording(where={"site": "x"}, **options).left_out == {EXCLUDED: 2, **named_unit}
    assert "leaves no row of 1 unit(s), which no check would cover: 'C'" in get_error_message(
        where={"flag": 0}, **options
    )
    sensor = load_recording(where={"flag": 0}, skip_units="C", **options)
    assert (sensor.truth.skip_units, sensor.left_out) == ((), {EXCLUDED: 3, **named_unit})
    assert "`where` excludes all its rows" in get_error_message(where={"site": "x"}, trained_units="C", **options)


def test_unit_names_are_compared_verbatim(load_recording):
    sensor = load_recording("u,a\n1.1,1\n1.10,2\n", unit_id="u", where={"u": "1.10"})
    assert list(sensor.truth.units) == ["1.10"]


@pytest.mark.parametrize(("name", "offset"), [("device", 0), ("device", 0.5), ("colour", 0)])
def test_rows_of_another_device_end_no_window(load_recording, name, offset):
    frame = pd.concat([FRAME.assign(**{name: "A"}), FRAME.assign(**{name: "B"}, t=FRAME.t + offset, flag=1)])
    sensor = load_recording(data=frame.sort_values("t"), time="t", where={name: "A", "flag": 0})
    assert (get_values(sensor), get_starts(sensor)) == ([10.5, 11, 13, 14], [0, 2])


def test_exposure_with_an_excluded_row_is_excluded(load_recording, get_error_message):
    text = "run,a,flag\n1,1,0\n1,2,0\n2,ERR,0\n2,4,1\n3,5,0\n3,6,0\n"
    sensor = load_recording(text, exposure="run", where={"flag": 0})
    assert (get_values(sensor), get_starts(sensor)) == ([1, 2, 5, 6], [0, 2])
    assert sensor.left_out == {EXCLUDED: 1, "other rows of exposures that where excludes in part": 1}
    assert "a part of every exposure" in get_error_message(text, exposure="run", where={"flag": 1})


def test_long_format_flags_apply_to_each_reading(load_recording):
    readings = [
        (time, name, time + 1, "bad" if (time, name) in [(1, "b"), (3, "y")] else "ok")
        for time in range(5)
        for name in "aby"
    ]
    frame = pd.DataFrame(readings, columns=["t", "parameter", "value", "qc"])
    sensor = load_recording(data=frame, channels=["a", "b"], target="y", time="t", where={"qc": "ok"})
    assert (get_values(sensor), get_starts(sensor)) == ([1, 3, 4, 5], [0, 1])
    np.testing.assert_array_equal(sensor.truth.targets[:, 0], [1, 3, np.nan, 5])


def test_where_selects_one_quantity_of_a_long_table(load_recording):
    frame = FRAME.melt("t", var_name="parameter").sort_values("t")
    sensor = load_recording(data=frame, channels="value", time="t", where={"parameter": "a"})
    assert (get_values(sensor), get_starts(sensor)) == ([10.5, 11, 12, 13, 14], [0])


def test_spec_with_where_loads(write_file):
    write_file("log.csv", "t,a,flag\n2024-01-01,1,0\n2024-01-02,2,1\n2024-01-03,3,0\n")
    keys = 'path = "log.csv"\nchannels = "a"\ntime = "t"\nwhere = { flag = false, time = { lt = 2024-01-03 } }'
    assert get_values(load_sensor(write_file("log.sensor.toml", f'[sensor]\nkind = "recording"\n{keys}\n'))) == [1]
