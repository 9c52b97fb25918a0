"""Long-format and transposed tables: one row per reading, one row per channel, or one column per hour."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pytest_sensorrobust import SensorRobustError, load_sensor
from sensorrobust_recordings.spec_generation.describe import describe_file
from sensorrobust_recordings.spec_generation.template import draft_keys

LONG_CSV = "time,parameter,value,unit\n" + "".join(
    f"2024-05-01 0{hour}:00,{gas},{base + hour},{unit}\n"
    for hour in range(4)
    for gas, base, unit in (("O3", 40, "ppb"), ("NO2", 10, "ppb"), ("CO", 1, "ppm"))
    if (gas, hour) != ("NO2", 2)
)
SENSOR_CSV = "time,a\n" + "".join(f"2024-05-01 0{hour}:00,{hour}\n" for hour in range(4))
STATE_HISTORY_CSV = "entity_id,state,last_changed\n" + "".join(
    f"sensor.{name},{base + hour},2024-05-01T0{hour}:00:0{lag}\n"
    for name, base, lag in (("ndir", 400, 1), ("mq", 700, 2))
    for hour in range(4)
)


def test_quantity_names_can_be_used_as_columns(load_recording):
    sensor = load_recording(LONG_CSV, channels=["CO", "O3"], target="NO2", time="time")
    assert sensor.read({}).values.tolist() == [[1, 40], [2, 41], [3, 42], [4, 43]]
    assert_array_equal(sensor.truth.targets[:, 0], [10, 11, np.nan, 13])
    assert load_recording(LONG_CSV, channels="*O?", time="time").left_out == {"rows of other quantities": 4}


@pytest.mark.parametrize(
    ("content", "time", "column", "name", "expected"),
    [
        (LONG_CSV, "time", "value", "NO2", [10, 11, np.nan, 13]),
        (LONG_CSV.replace("parameter", "what"), "time", "value", "NO2", [10, 11, np.nan, 13]),
        (STATE_HISTORY_CSV, "last_changed", "state", "sensor.ndir", [400, 401, 402, 403]),
    ],
)
@pytest.mark.parametrize("duplicates", [None, "first", "mean"])
def test_long_reference_quantities_are_never_merged(
    load_recording, get_error_message, write_file, content, time, column, name, expected, duplicates
):
    write_file("reference.txt", content)
    reference = {"path": "reference.txt", "time": time, "duplicates": duplicates, "order": "time"}
    assert repr(name) in get_error_message(SENSOR_CSV, time="time", target=column, reference=reference)
    assert_array_equal(
        load_recording(SENSOR_CSV, time="time", target=name, reference=reference).truth.targets[:, 0], expected
    )


def test_whitespace_in_quantity_names_is_normalised(load_recording):
    sensor = load_recording("t,name,value\n0,raw a,1\n1,raw\u00a0a,2\n", channels="raw a", time="t")
    assert sensor.read({}).values.tolist() == [[1], [2]]


def test_long_table_is_pivoted_per_unit(load_recording, get_error_message):
    rows = [
        (time, device, name, 100 * device + 10 * time + len(name))
        for time in range(2)
        for device in (1, 2)
        for name in ("a", "yy")
    ]
    options = {"data": pd.DataFrame(rows, columns=["t", "device", "name", "x"]), "time": "t", "target": "yy"}
    assert 'set `unit_id = "device"`' in get_error_message(duplicates="mean", **options)
    sensor = load_recording(unit_id="device", **options)
    assert sensor.read({}).values[:, 0].tolist() == [101, 111, 201, 211]
    assert sensor.truth.targets[:, 0].tolist() == [102, 112, 202, 212]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (LONG_CSV.replace(",11,", ",off,"), {}, "line 6, column 'NO2': 'off' is not a number"),
        (
            LONG_CSV.replace("13,ppb", "25,ug/m3"),
            {},
            "line 11, column 'unit': 'ug/m3' differs from the unit of measurement",
        ),
        (LONG_CSV + "2024-05-01 03:00,NO2,99,ppb\n", {}, "repeats the time"),
        (LONG_CSV, {"time": []}, "requires `time`"),
        ("time,gas,x,z\n0,O3,1,2\n0,NO2,1,2\n", {}, 'name exactly one column "value"'),
    ],
)
def test_ambiguous_long_table_is_rejected(get_error_message, content, options, expected):
    assert expected in get_error_message(content, **{"channels": "O3", "target": "NO2", "time": "time", **options})


@pytest.mark.parametrize(
    ("content", "channels"), [(LONG_CSV, ("O3", "NO2", "CO")), (STATE_HISTORY_CSV, ("sensor.ndir", "sensor.mq"))]
)
def test_draft_for_long_table_loads(write_file, data_directory, content, channels):
    path = write_file("log.csv", content)
    options = tomllib.loads(draft_keys(path, data_directory))
    assert (load_sensor("recording", **options).read({}).channels, "unit_id" in options) == (channels, False)
    assert "Long format" in describe_file(path)


@pytest.mark.parametrize("duplicates", [None, "first", "last", "mean", "keep"])
def test_equal_timestamps_with_different_labels_are_not_duplicates(load_recording, get_error_message, duplicates):
    content = "t,rig,a\n0,east,1\n0,west,5\n1,east,2\n1,west,6\n"
    assert "line 3, column 'rig': 'west' differs from 'east'" in get_error_message(
        content, time="t", duplicates=duplicates
    )
    assert load_recording(content, time="t", unit_id="rig").read({}).values[:, 0].tolist() == [1, 2, 5, 6]
    assert load_recording(content, time="t", skip_lines="west").read({}).values[:, 0].tolist() == [1, 2]


def test_persistent_state_change_and_sparse_note_are_valid_duplicates(load_recording):
    content = "t,state,a\n0,cold,1\n0,cold,2\n1,cold,3\n1,hot,4\n2,hot,5\n"
    assert len(load_recording(content, time="t", duplicates="keep").read({}).values) == 5
    content = "t,note,a\n0,,1\n0,resent,3\n1,,5\n"
    assert load_recording(content, time="t", duplicates="mean").read({}).values.tolist() == [[2], [5]]


def test_interleaved_devices_require_unit_id(load_recording, get_error_message):
    content = "t,device_id,a\n" + "".join(f"{time},{time % 2},{time}\n" for time in range(8))
    assert 'Set `unit_id = "device_id"`' in get_error_message(content, time="t")
    assert load_recording(content, time="t", unit_id="device_id").read({}).values[:, 0].tolist() == [
        0,
        2,
        4,
        6,
        1,
        3,
        5,
        7,
    ]


def write_suggested_function(write_file, message):
    write_file("reshape.py", message[message.index("import pathlib") :])


@pytest.mark.parametrize("name", ["runs/log.csv", "log.xlsx"])
@pytest.mark.parametrize("options", [{"channels": "S*", "time": "time_s"}, {"channels": ["S1", "S2"]}])
def test_suggested_function_reads_channels_as_rows(
    load_recording, get_error_message, write_file, data_directory, name, options
):
    table = pd.DataFrame([["time_s", 0, 5, 10], ["S1", 1.5, 2.5, 3.5], ["S2", 7, 8, 9]])
    path = write_file(name, table.to_csv(header=False, index=False, sep=";", decimal=","))
    if name.endswith("xlsx"):
        table.to_excel(path, header=False, index=False)
    message = get_error_message(path=name, **options)
    assert "a row for each channel" in message
    write_suggested_function(write_file, message)
    assert load_recording(data="reshape:load_table", **options).read({}).values.tolist() == [
        [1.5, 7],
        [2.5, 8],
        [3.5, 9],
    ]
    with pytest.raises(SensorRobustError, match="a row for each channel"):
        draft_keys(path, data_directory)


@pytest.mark.parametrize(
    ("target", "converted_target"), [("O3", "O3"), ("ozone", "ozone"), ("H01", "value"), ("H*", "O3")]
)
def test_suggested_function_reads_hours_as_columns(
    load_recording, get_error_message, write_file, target, converted_target
):
    header = ",".join(f"H{hour:02}" for hour in range(1, 25))
    write_file("station.txt", f"Site 4\nGas,Date,{header}\nO3,2024-05-01,{','.join(map(str, range(30, 54)))}\n")
    message = get_error_message(
        SENSOR_CSV, time="time", target=target, reference={"path": "station.txt", "time": "Date"}
    )
    assert "a column for each hour" in message
    write_suggested_function(write_file, message)
    reference = {"data": "reshape:load_table", "time": ["Date", "hour"], "stamp": "start"}
    assert load_recording(SENSOR_CSV, time="time", target=converted_target, reference=reference).truth.targets[
        :, 0
    ].tolist() == [
        30,
        31,
        32,
        33,
    ]
