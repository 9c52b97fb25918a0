import tomllib

import pandas as pd
import pytest

from pytest_sensorrobust import load_sensor
from sensorrobust_recordings.spec_generation.describe import describe_file
from sensorrobust_recordings.spec_generation.template import draft_keys


def build_faulty_log():
    rows = [
        f"2024-01-31;10:{minute:02}:00;{-200 if minute == 3 else minute};4294967295;"
        f"{min(minute, 9)},5;{'' if minute < 2 else 1 + minute % 2};x\n"
        for minute in (*range(40), *range(50, 60))
    ]
    return "Rig 4\nDate;Time;good;dead;frozen;ref;site\n" + "".join(rows) + "\n"


def test_describe_file_summarises_time_and_columns(write_file):
    lines = [" ".join(line.split()) for line in describe_file(write_file("log.csv", build_faulty_log())).splitlines()]
    assert lines == [
        "log.csv: 50 rows, 7 columns",
        "Left out: 1 title and unit lines, 1 empty lines",
        "Time: in 'Date', 'Time', from 2024-01-31T10:00:00 to 2024-01-31T10:59:00",
        "Step: 1 min; gaps: 1, the longest 11 min",
        "",
        "column values missing",
        "good 0 to 59 0 -200 in 1 rows: a missing-value code?",
        "dead no readings 0 4294967295 in 50 rows: a missing-value code?; stuck throughout",
        "frozen 0.5 to 9.5 0 stuck at 9.5 for 41 rows",
        "ref 1 to 2 2",
        "site text, 1 distinct values 0",
    ]


def test_describe_file_reports_ambiguities_and_continues(write_file):
    text = describe_file(write_file("log.csv", "day,a,b\n01/02/2024,1,1\n01/03/2024,off,2\n01/04/2024,3,3\n"))
    assert "`time_format`" in text
    assert "line 3, column 'a': 'off' is not a number" in text
    assert "1 to 3" in text


@pytest.mark.parametrize(
    ("content", "time"),
    [
        ("a,stamp\n1,2024-01-31T10:00:00\n2,2024-01-31T10:00:01\n", "stamp"),
        ("Date,Time,a\n31.01.2024,18.00.00,1\n31.01.2024,19.00.00,2\n", ["Date", "Time"]),
        ("Date,a\n31.01.24,1\n01.02.24,2\n", "Date"),
        ("year,month,day,hour,a\n2024,1,1,0,1\n2024,1,1,1,2\n", ["year", "month", "day", "hour"]),
        ("time_s,a\n0,1\n1,2\n", "time_s"),
        ("a,b\ns,ppm\n0,1\n1,2\n", None),
    ],
)
def test_draft_detects_time_columns(write_file, data_directory, content, time):
    options = tomllib.loads(draft_keys(write_file("log.csv", content), data_directory))
    assert options.get("time") == time
    assert "a" in options["channels"]


def test_draft_loads_and_sets_no_target(write_file, data_directory):
    path = write_file("data/log.csv", build_faulty_log().replace("4294967295", "7"))
    options = tomllib.loads(draft_keys(path, data_directory))
    assert options == {
        "path": "data/log.csv",
        "channels": ["good", "dead", "frozen", "ref"],
        "time": ["Date", "Time"],
        "missing": [-200],
    }
    assert load_sensor("recording", **options).read({}).starts.tolist() == [0, 40]


@pytest.mark.parametrize(
    ("name", "content", "channels"),
    [("log.txt", "1 2\n3 4\n", ("column1", "column2")), ("batch.dat", "1;5 1:1 2:2\n2;5 1:3 2:4\n", ("f1", "f2"))],
)
def test_draft_for_file_without_header_loads(write_file, data_directory, name, content, channels):
    options = tomllib.loads(draft_keys(write_file(name, content), data_directory))
    assert load_sensor("recording", **options).read({}).channels == channels
    assert "target" not in options


def test_draft_escapes_column_names(data_directory):
    names = ['say "hi"', "back\\slash", 'x"]\ntarget = "y', "R [kΩ]", "#\x7f\x1b", "*"]
    pd.DataFrame({**{name: [1, 2] for name in names}, "note\nseed = 1": ["p", "q"]}).to_parquet(
        data_directory / "log.parquet"
    )
    options = tomllib.loads(draft_keys(data_directory / "log.parquet", data_directory))
    assert options == {"path": "log.parquet", "channels": names}
    assert load_sensor("recording", **options).read({}).channels == tuple(names)


@pytest.mark.parametrize(
    ("header", "names"), [("unit", ["4065D0", "4065E3"]), ("device_id", ["1", "2"]), ("who", ["east", "west"])]
)
def test_unit_column_is_detected(write_file, data_directory, header, names):
    rows = "".join(f"2024-01-01 0{hour}:00,{name},{hour}.5\n" for hour in range(4) for name in names)
    path = write_file("log.csv", f"time,{header},a\n{rows}")
    options = tomllib.loads(draft_keys(path, data_directory))
    assert options == {"path": "log.csv", "channels": ["a"], "time": "time", "unit_id": header}
    assert list(load_sensor("recording", **options).truth.units) == names
    text = describe_file(path)
    assert f"Units: 2 in {header!r}: {names[0]!r}, {names[1]!r}\n" in text
    assert "Step: 1 h; gaps: 0" in text
    assert "To resolve" not in text


@pytest.mark.parametrize(
    ("content", "added_options"),
    [
        ("time,a\n0,1\n0,2\n1,3\n", {"duplicates": "keep"}),
        ("time,a\n0,1\n1,ERR\n2,3\n", {"missing": ["ERR"]}),
        ("time,a,dead\n0,1,65535\n1,2,65535\n2,3,65535\n", {"missing": [65535]}),
        ("time,a,r\n0,1,1.030.233\n1,2,987.125\n2,3,987.125\n", {}),
        ("time,a\n01/02/2024,1\n02/02/2024,2\n03/02/2024,3\n", {"time_format": "day first"}),
        ("time,a\n45304,1\n45305,2\n45306,3\n", {"time_format": "excel"}),
        ("time,a,gas\n0,1,air\n1,2,air\n2,3,CO\n", {}),
    ],
)
def test_draft_adds_options_needed_to_load(write_file, data_directory, content, added_options):
    options = tomllib.loads(draft_keys(write_file("log.csv", content), data_directory))
    assert options == {"path": "log.csv", "channels": ["a"], "time": "time", **added_options}
    assert len(load_sensor("recording", **options).read({}).values) == 3
