"""Every input either loads correctly or raises a specific SensorRobustError."""

import os
import tomllib
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pytest_sensorrobust import SensorRobustError
from sensorrobust_recordings.spec_generation.describe import describe_file
from sensorrobust_recordings.spec_generation.template import draft_keys

deterministic_settings = settings(
    max_examples=int(os.environ.get("RECORDING_EXAMPLES", "120")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
CELLS = st.sampled_from(
    [
        *(
            "",
            " ",
            "0",
            "1",
            "2",
            "-3.5",
            "1,5",
            "1.234",
            "1e400",
            "1e300",
            "987",
            "-200",
            "nan",
            "inf",
            "x",
            '"',
            '"a,b"',
            "#",
        ),
        *("a", "t", "y", "Total", "é", "\x00", "1:2", "10:00", "25:61", "2024-01-31", "2024-01-31 10:00", "01/02/2024"),
        *("2024-01-31T10:00Z", "9999-12-31", "1706742000", "20240131", "45322.5", "1 Jan 2024", "4294967295"),
    ]
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "time": st.sampled_from(["t", ["t", "y"]]),
        "time_format": st.sampled_from(["day first", "ms", "epoch", "excel", "%Y-%m-%d", "%Q"]),
        "target": st.just("y"),
        "task": st.just("classification"),
        "exposure": st.sampled_from(["y", "file"]),
        "duplicates": st.sampled_from(["first", "last", "mean", "keep"]),
        "order": st.sampled_from(["file", "time"]),
        "utc_offset": st.sampled_from([1, "Europe/Rome"]),
        "baseline": st.just({"first": 2}),
        "missing": st.just([-200, "x"]),
        "skip_broken": st.just(True),
        "trained_until": st.sampled_from([1, datetime(2024, 1, 31, 5)]),
    },
)
COLUMNS = st.lists(CELLS, min_size=1, max_size=3).map(st.sampled_from)
ROWS = st.tuples(COLUMNS, COLUMNS, COLUMNS).flatmap(
    lambda columns: st.lists(st.one_of(*[st.tuples(*columns)] * 4, st.lists(CELLS, max_size=4)), max_size=6)
)


def assert_valid_or_rejected(load_recording, *arguments, **options):
    try:
        sensor = load_recording(*arguments, **options)
        columns = list(sensor.truth.columns.values())
    except SensorRobustError as error:
        assert "Cannot read" not in str(error), "a reader crashed"
        return None
    signals, truth = sensor.read({}), sensor.truth
    row_count = len(signals.values)
    assert row_count and not np.isinf(signals.values).any() and np.isfinite(signals.span).all()
    assert signals.starts[0] == 0 and (np.diff(signals.starts, append=row_count) > 0).all()
    assert all(len(array) == row_count for array in (truth.targets, truth.time, *columns) if array is not None)
    if truth.time is not None:
        assert all((segment[1:] >= segment[:-1]).all() for segment in np.split(truth.time, signals.starts[1:]))
    return sensor


@deterministic_settings
@given(rows=ROWS, separator=st.sampled_from(",;\t "), options=OPTIONS)
def test_any_table_loads_or_raises_and_accounts_for_every_line(load_recording, rows, separator, options):
    content = "".join(separator.join(row) + "\n" for row in [("t", "a", "y"), *rows])
    sensor = assert_valid_or_rejected(load_recording, content, **options)
    if sensor and '"' not in content:
        assert len(sensor.read({}).values) + sum(sensor.left_out.values()) == len(rows)


@deterministic_settings
@given(
    content=st.one_of(st.binary(max_size=60), st.text('a1:.,; \t\r\n"#-e', max_size=40).map(str.encode)),
    prefix=st.sampled_from([b"", b"a,b\n", b"a\n1\n", b"1 1:2\n", b"\xff\xfe"]),
    name=st.sampled_from(["log.csv", "log.libsvm"]),
)
def test_any_bytes_load_or_raise_sensorrobust_error(load_recording, content, prefix, name):
    assert_valid_or_rejected(load_recording, prefix + content, name, channels="[af]*")


@deterministic_settings
@given(rows=ROWS, header=st.lists(CELLS, max_size=3))
def test_any_table_can_be_described_and_drafted(write_file, data_directory, rows, header):
    path = write_file("log.csv", "".join(",".join(row) + "\n" for row in [header, *rows]))
    with suppress(SensorRobustError):
        assert describe_file(path).startswith("log.csv: ")
        assert tomllib.loads(draft_keys(path, data_directory))["path"] == "log.csv"


COLUMN_VALUES = st.sampled_from(
    [
        CELLS,
        st.floats(),
        st.integers(),
        st.booleans(),
        st.datetimes(),
        st.dates(),
        st.times(),
        st.timedeltas(timedelta(-9), timedelta(9)),
        st.binary(max_size=2),
        st.lists(st.integers(0, 1), max_size=1),
        st.one_of(st.none(), CELLS, st.floats()),
    ]
).flatmap(lambda cells: st.lists(cells, min_size=3, max_size=3))


@deterministic_settings
@given(
    times=COLUMN_VALUES, readings=st.one_of(st.just([1, 2, 3]), COLUMN_VALUES), targets=COLUMN_VALUES, options=OPTIONS
)
def test_any_dataframe_loads_or_raises_sensorrobust_error(load_recording, times, readings, targets, options):
    assert_valid_or_rejected(load_recording, data=pd.DataFrame({"t": times, "a": readings, "y": targets}), **options)


@deterministic_settings
@given(
    values=st.lists(st.one_of(st.just(np.nan), st.floats(-90, 9000)), min_size=2, max_size=8).filter(
        lambda values: not np.isnan(values).all()
    ),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("|", "."), (" ; ", ".")]),
    number_format=st.sampled_from([".2f", ".4f", ".3e"]),
    time_format=st.sampled_from(["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], ["Prüfstand 4", ""], ["gain: 2.5", "# a, T"]]),
    order=st.permutations(range(3)),
)
def test_table_round_trips_through_common_dialects(
    load_recording, values, dialect, number_format, time_format, encoding, line_end, title, order
):
    separator, decimal_mark = dialect
    times = [datetime(2024, 1, 31, 22) + timedelta(hours=hour) for hour in range(len(values))]
    cells = [format(value, number_format) for value in values]
    rows = [
        ("t", "a", "µg/m³"),
        *(
            (f"{time:{time_format}}", cell.replace(".", decimal_mark), "1")
            for time, cell in zip(times, cells, strict=True)
        ),
    ]
    lines = [*title, *(separator.join(row[index] for index in order) for row in rows), ""]
    sensor = load_recording(line_end.join(lines).encode(encoding), time="t", target="µg/m³", genuine=[999.9])
    assert_array_equal(sensor.read({}).values[:, 0], list(map(float, cells)))
    assert sensor.truth.time.tolist() == times
