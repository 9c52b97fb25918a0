"""`where` tables, and the rows of a sensor that match them."""

import tomllib
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import SensorRobustError
from pytest_sensorrobust._types.row_filter import match_rows, parse_row_filter, validate_row_filter
from pytest_sensorrobust.plugin_api import Signals, Truth

SIGNALS = Signals(
    channels=("r",), values=np.array([[1.0], [2], [np.nan], [4]]), span=np.ones(1), covariates={"T": np.arange(4.0)}
)
COLUMNS = {
    "flag": np.array(["0", "0.0", "", "True"]),
    "box": np.array(["4065E0", "4065", "007", "7"], object),
    "count": np.arange(4),
}
UNDATED = Truth(names=("gas",), targets=np.array(["a", "b", "", "a"]), time=np.arange(4) * 1800.0, columns=COLUMNS)
DATED = Truth(time=np.datetime64("2020-01-22") + np.arange(4) * np.timedelta64(12, "h"))


def find_rows(table, truth=UNDATED, signals=SIGNALS):
    return np.flatnonzero(match_rows(parse_row_filter(table, "calibrate.where"), truth, signals)).tolist()


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"flag": 0}, [0, 1]),
        ({"flag": " 0.0"}, [0, 1]),
        ({"flag": False}, [0, 1]),
        ({"flag": 1}, [3]),
        ({"flag": {"lt": 5}}, [0, 1, 3]),
        ({"box": "4065E0"}, [0]),
        ({"box": "007"}, [2]),
        ({"box": 7}, [2, 3]),
        ({"count": [1, "3"]}, [1, 3]),
        ({"gas": "a", "T": {"gt": 0}}, [3]),
        ({"r": {"ge": 2, "le": 4}}, [1, 3]),
        ({"time": {"lt": "1h"}}, [0, 1]),
        ({"time": ["30min", 0]}, [0, 1]),
        ({"gas": "c"}, []),
    ],
)
def test_match_rows(table, expected):
    assert find_rows(table) == expected


@pytest.mark.parametrize(
    "bound",
    [date(2020, 1, 23), datetime(2020, 1, 23), "2020-01-23", pd.Timestamp("2020-01-23"), np.datetime64("2020-01-23")],
)
def test_timestamp_types_are_equivalent(bound):
    row_filter = parse_row_filter({"time": {"lt": bound}}, "where")
    assert row_filter.format_settings() == "{ time = { lt = 2020-01-23T00:00:00 } }"
    assert find_rows({"time": {"lt": bound}}, DATED) == [0, 1]


def test_equivalent_tables_are_equal_and_format_as_toml():
    row_filter = parse_row_filter({"b c": ["y", "x", "x"], "a": [0.0], "T": {"lt": 2.5, "ge": 1}}, "one")
    assert row_filter.format_settings() == '{ T = { ge = 1, lt = 2.5 }, a = 0, "b c" = ["x", "y"] }'
    assert row_filter.column_names == ("T", "a", "b c")
    assert {row_filter} == {parse_row_filter(tomllib.loads(f"w = {row_filter.format_settings()}")["w"], "other")}


def test_match_rows_after_nested_take():
    truth = UNDATED.take(np.array([1, 2, 3])).take(np.array([0, 2]))
    assert find_rows({"box": "7"}, truth, SIGNALS.take(np.array([1, 3]))) == [1]


@pytest.mark.parametrize(
    ("table", "truth", "message"),
    [
        ({}, UNDATED, "at least one column"),
        ({"flag": []}, UNDATED, "empty list"),
        ({"flag": {}}, UNDATED, "empty table"),
        ({"flag": float("nan")}, UNDATED, "A missing cell matches no value"),
        ({"time": pd.NaT}, DATED, "A missing cell matches no value"),
        ({"flag": {"ne": 1}}, UNDATED, "Unknown comparison 'ne' in `calibrate.where.flag`"),
        ({"flag": {"lt": "b"}}, UNDATED, "`calibrate.where.flag.lt` must be a number"),
        ({"flg": 0}, UNDATED, "Unknown column 'flg' in `calibrate.where`. Did you mean 'flag'"),
        ({"gas": {"lt": 1}}, UNDATED, "'a' of 'gas' is not a number"),
        ({"T": {"lt": "2020-01-01"}}, UNDATED, "contains numbers"),
        ({"time": {"lt": "2020-01-01"}}, UNDATED, "have no date"),
        ({"time": {"lt": 5}}, DATED, "must be a timestamp"),
        ({"time": {"lt": "2020-01-23T00:00Z"}}, DATED, "has a UTC offset"),
    ],
)
def test_invalid_filter_raises(table, truth, message):
    with pytest.raises(SensorRobustError, match=message):
        find_rows(table, truth)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"gas": ["a", "c"]}, 'no row has gas = "c". \'gas\' contains: "a", "b"'),
        ({"T": {"gt": 3}}, "matches no row. 'T' contains: 0, 1, 2, 3"),
    ],
)
def test_validate_row_filter_shows_present_values(table, message):
    with pytest.raises(SensorRobustError, match=message):
        validate_row_filter(parse_row_filter(table, "where"), UNDATED, SIGNALS)
