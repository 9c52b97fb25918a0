"""Excel, Parquet, LIBSVM, DataFrames, third-party readers, and size size_limits."""

import re
import zipfile
from datetime import datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pytest_sensorrobust.plugin_api import FileReader, get_file_readers
from sensorrobust_recordings.readers import files, size_limits

TIMESTAMPS = pd.date_range("2024-01-31 23:00", periods=3, freq="h")


def make_frame():
    return pd.DataFrame({"time": TIMESTAMPS, "a": [1.5, np.nan, 3.5], "y": [1, 2, 3], "site": ["x", "x", "z"]})


def assert_expected_rows(sensor):
    assert_array_equal(sensor.read({}).values[:, 0], [1.5, np.nan, 3.5])
    assert_array_equal(sensor.truth.time, TIMESTAMPS.to_numpy())
    assert sensor.truth.targets.tolist() == [[1], [2], [3]]
    assert sensor.truth.columns["site"].tolist() == ["x", "x", "z"]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


@pytest.mark.parametrize(
    ("name", "method"), [("log.csv", "to_csv"), ("log.XLSX", "to_excel"), ("log.parquet", "to_parquet")]
)
@pytest.mark.parametrize("has_time_index", [False, True])
def test_csv_excel_and_parquet_give_equal_rows(load_recording, data_directory, name, method, has_time_index):
    frame = make_frame()
    if has_time_index:
        frame = frame.set_index("time")
    getattr(frame, method)(data_directory / name.lower())
    (data_directory / name.lower()).rename(data_directory / name)
    sensor = load_recording(path=name, time="time", target="y")
    assert_expected_rows(sensor)
    assert [file.name for file in sensor.files] == [name]


def test_excel_reader_finds_sheet_and_header_by_column_names(load_recording, data_directory):
    day, next_day = datetime(2024, 1, 31), datetime(2024, 2, 1)
    rows = [["Rig 4"], [], ["date", "clock", "a", "y", "site"], [None, None, "Ohm", "ppb"]]
    rows += [[day, time(23), "1,5", 1, "x"], [next_day, time(0), None, 2, "x"], [], [next_day, time(1), "3,5", 3, "z"]]
    write_workbook(data_directory / "log.xlsx", Notes=[["operator", "AB"]], Data=rows)
    sensor = load_recording(path="log.xlsx", time=["date", "clock"], target="y")
    assert_expected_rows(sensor)
    assert sensor.left_out == {"title and unit lines": 2, "empty lines": 2}


def test_multiple_matching_sheets_require_sheet_option(load_recording, get_error_message, data_directory):
    write_workbook(data_directory / "log.xlsx", May=[["a"], [1]], June=[["a"], [2], ["off"]])
    assert "'May', 'June' all contain the requested columns. Set `sheet`" in get_error_message(path="log.xlsx")
    assert load_recording(path="log.xlsx", sheet="May").read({}).values.tolist() == [[1]]
    assert "log.xlsx, line 3, column 'a': 'off'" in get_error_message(path="log.xlsx", sheet="June")


@pytest.mark.parametrize("name", ["log.xlsx", "log.parquet"])
def test_corrupt_file_error_names_the_file(get_error_message, name):
    assert f"Cannot read {name}" in get_error_message("a\n1\n", name)


@pytest.mark.parametrize("name", ["batch.dat", "batch.libsvm"])
def test_libsvm_reader_parses_lines_with_and_without_concentration(load_recording, name):
    options = {"channels": "f*", "target": "class", "task": "classification"}
    class_only = load_recording("# made by hand\n+1 1:0.5 3:-2e1\n\n2.0 2:7 \n", name, **options)
    assert class_only.read({}).channels == ("f1", "f2", "f3")
    assert class_only.read({}).values.tolist() == [[0.5, 0, -20], [0, 7, 0]]
    assert class_only.truth.targets.tolist() == [["1"], ["2"]]
    assert class_only.left_out == {"status lines": 1, "empty lines": 1}
    with_concentration = load_recording(
        "1;10.000000 1:0.5 2:1\n2;50.5 1:1 2:7\n", name, channels="f*", target="concentration"
    )
    assert with_concentration.truth.targets.tolist() == [[10], [50.5]]


def test_truncated_last_libsvm_line_is_excluded(load_recording):
    sensor = load_recording("1 1:1 2:2\n1 1:3 2:4\n2 1:5", "batch.dat", channels="f*")
    assert sensor.read({}).values.tolist() == [[1, 2], [3, 4]]
    assert sensor.left_out == {"cut-off last lines": 1}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("2 1:x", "line 2: '1:x'"),
        ("2 2:1 2:3", "line 2: '2:3'"),
        ("1:4 2:5", "line 2: expected a class label first, got '1:4'"),
        ("2 99999999:1", "too large"),
    ],
)
def test_invalid_libsvm_line_is_rejected(get_error_message, line, expected):
    assert expected in get_error_message(f"1 1:1\n{line}\n", "batch.libsvm", channels="f*")


def test_input_dataframe_is_not_modified_or_aliased(load_recording):
    frame = make_frame().fillna(-200).iloc[::-1]
    original = frame.copy(deep=True)
    sensor = load_recording(data=frame, time="time", target="y", missing=-200)
    pd.testing.assert_frame_equal(frame, original)
    frame.iloc[0, 1] = 9.0
    assert_expected_rows(sensor)
    assert sensor.files == ()


@pytest.mark.parametrize(
    "index", [TIMESTAMPS, TIMESTAMPS.rename("stamp"), TIMESTAMPS.tz_localize("Asia/Kolkata"), TIMESTAMPS.to_period()]
)
def test_datetime_index_is_used_as_time(load_recording, index):
    assert_expected_rows(load_recording(data=make_frame().drop(columns="time").set_index(index), target="y"))


@pytest.mark.parametrize(
    "cells", [pd.array([1.5, None, 3.5], "Float32"), ["1.5", None, 3.5], pd.Categorical([1.5, None, 3.5])]
)
def test_nullable_mixed_and_categorical_columns_are_read_as_numbers(load_recording, cells):
    assert_expected_rows(load_recording(data=make_frame().assign(a=cells), time="time", target="y"))


def test_invalid_dataframe_cell_error_names_the_row(get_error_message):
    assert "DataFrame, row 2, column 'a': 'off' is not a number" in get_error_message(
        data=pd.DataFrame({"a": [1, "off"]})
    )


def test_data_function_is_called_and_its_result_validated(load_recording, get_error_message, write_file):
    write_file(
        "rig.py",
        "import pandas\ndef load_frame(): return pandas.DataFrame({'a': [4]})\n"
        "def load_list(): return [4]\ndef fail(): 1 / 0",
    )
    assert load_recording(data="rig:load_frame").read({}).values.tolist() == [[4]]
    assert "must return a pandas DataFrame, got list" in get_error_message(data="rig:load_list")
    assert "ZeroDivisionError" in get_error_message(data="rig:fail")


def test_third_party_reader_supports_common_options(load_recording, get_error_message, monkeypatch):
    requested_names = []

    def read_json(path, names):
        requested_names.append(list(names))
        return pd.read_json(path)

    reader = FileReader(name="json", summary="", suffixes=(".json", ".log"), read=read_json)
    monkeypatch.setattr(files, "get_file_readers", lambda: [*get_file_readers(), reader])
    content = '{"a": [7, -200, 5], "t": [2, 1, 0]}'
    assert_array_equal(
        load_recording(content, "log.json", time="t", missing=-200).read({}).values[:, 0], [5, np.nan, 7]
    )
    assert requested_names == [["a", "t"]]
    assert "Set `format` to select one" in get_error_message(content, "rig.log")
    assert len(load_recording(content, "rig.log", format="json", missing=-200).read({}).values) == 3


def test_unknown_suffix_requires_format_option(load_recording, get_error_message):
    assert "Set `format` to one of" in get_error_message("a\n1\n", "log.001")
    assert load_recording("a\n1\n", "log.001", format="text").read({}).values.tolist() == [[1]]


@pytest.mark.parametrize(("size", "size_unit"), [(2**30, "rows"), (2**35, "bytes")])
def test_oversized_file_is_rejected_before_reading(get_error_message, write_file, size, size_unit):
    with write_file("log.csv", "a,b\n" + "1,2\n" * 100_000).open("r+b") as file:
        file.truncate(size)  # A sparse file uses no disk space.
    assert f" {size_unit}, and the limit is" in get_error_message(path="log.csv")


def test_row_limit_applies_to_all_formats_and_across_files(get_error_message, write_file, data_directory, monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_ROWS", 2)
    make_frame().to_parquet(data_directory / "log.parquet")
    for name in "123":
        write_file(f"{name}.csv", f"a\n{name}\n")
    for options in ({"path": "log.parquet"}, {"path": "*.csv"}, {"data": make_frame()}):
        assert "about 3 rows, and the limit is 2" in get_error_message(**options)


def test_one_year_at_1_hz_is_within_size_limits():
    assert size_limits.validate_shape("year.csv", 366 * 86_400, 30) is None


def test_oversized_line_is_rejected(get_error_message, write_file):
    with write_file("log.csv", "a,b\n1,").open("r+b") as file:
        file.truncate(2**33)
    assert "characters in a line" in get_error_message(path="log.csv")


def test_excel_serial_dates_use_workbook_epoch(load_recording, data_directory):
    workbook = openpyxl.Workbook()
    workbook.epoch = datetime(1904, 1, 1)
    for row in (["t", "a"], [366, 1], [366.5, 2]):
        workbook.active.append(row)
    workbook.save(data_directory / "log.xlsx")
    time = load_recording(path="log.xlsx", time="t", time_format="excel").truth.time
    assert time.tolist() == [datetime(1905, 1, 1), datetime(1905, 1, 1, 12)]


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_excel_times_beyond_24_hours_are_elapsed_time(load_recording, data_directory, epoch):
    workbook = openpyxl.Workbook()
    workbook.epoch = epoch
    workbook.active.append(["t", "a"])
    for days in (0, 0.5, 1, 1.5, 61.25):
        workbook.active.append([days, 1])
        workbook.active.cell(workbook.active.max_row, 1).number_format = "h:mm:ss"
    workbook.save(data_directory / "log.xlsx")
    assert (load_recording(path="log.xlsx", time="t").truth.time / 3600).tolist() == [0, 12, 24, 36, 1470]


@pytest.mark.parametrize(
    ("cell_xml", "expected"),
    [("><f>B3*2</f><v/>", None), ("><f>B3*2</f><v>0</v>", None), (' t="str"><f>""</f><v></v>', np.nan)],
)
def test_excel_formula_requires_saved_value(load_recording, get_error_message, data_directory, cell_xml, expected):
    write_workbook(data_directory / "plain.xlsx", Data=[["a", "b"], [1, 2], [777, 3]])
    with (
        zipfile.ZipFile(data_directory / "plain.xlsx") as original_archive,
        zipfile.ZipFile(data_directory / "log.xlsx", "w") as patched_archive,
    ):
        for name in original_archive.namelist():
            patched_archive.writestr(name, original_archive.read(name).replace(b' t="n"><v>777</v>', cell_xml.encode()))
    assert load_recording(path="log.xlsx", channels="b").read({}).values.tolist() == [[2], [3]]
    if expected is None:
        assert "log.xlsx, cell A3: the formula has no saved value" in get_error_message(path="log.xlsx")
    else:
        assert_array_equal(load_recording(path="log.xlsx").read({}).values[:, 0], [1, expected])


@pytest.mark.parametrize(
    ("element", "is_accepted"),
    [
        (b"", True),
        (b'<calcPr calcId="1"/>', True),
        (b'<calcPr fullCalcOnLoad="0"/>', True),
        (b"<calcPr calcId='1' fullCalcOnLoad='true'/>", False),
    ],
)
def test_excel_zero_result_is_placeholder_only_with_full_calc_on_load(
    load_recording, get_error_message, data_directory, element, is_accepted
):
    write_workbook(data_directory / "plain.xlsx", Data=[["a", "b"], [1, 2], [777, 3]])
    with (
        zipfile.ZipFile(data_directory / "plain.xlsx") as original_archive,
        zipfile.ZipFile(data_directory / "log.xlsx", "w") as patched_archive,
    ):
        for name in original_archive.namelist():
            content = original_archive.read(name).replace(b"<v>777</v>", b"<f>B3-3</f><v>0</v>")
            patched_archive.writestr(name, re.sub(rb"<calcPr[^>]*>", element, content))
    if is_accepted:
        assert load_recording(path="log.xlsx").read({}).values[:, 0].tolist() == [1, 0]
    else:
        assert "cell A3: the formula has no saved value" in get_error_message(path="log.xlsx")
