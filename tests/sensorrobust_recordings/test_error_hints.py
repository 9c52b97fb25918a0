"""Applying the hint in an error message gives the expected rows."""

import numpy as np
import pytest

NAN = np.nan
ISO_TIMESTAMPS = ["2024-01-13T00:00", "2024-01-13T01:00", "2024-01-13T02:00"]


def build_timed_csv(*timestamps, header="t"):
    return f"{header};a\n" + "".join(f"{timestamp};{reading}\n" for reading, timestamp in enumerate(timestamps, 1))


# File content, initial options, hint text, options that apply the hint, expected readings.
HINT_CASES = [
    ("a;b\n1;1\nERR;1\n3;1\n", {}, "add it to `missing`", {"missing": "ERR"}, [1, NAN, 3]),
    ("a;b\n1;1\nERR;1\n3;1\n", {}, "set `skip_lines`", {"skip_lines": "ERR"}, [1, 3]),
    ("a;b\n1;1\ninf;1\n3;1\n", {}, "add it to `missing`", {"missing": "inf"}, [1, NAN, 3]),
    ("a;b\n1;1\ninf;1\n3;1\n", {}, "add it to `missing`", {"missing": np.inf}, [1, NAN, 3]),
    ("a;y\n1;air\n", {"target": "y"}, '`task = "classification"`', {"task": "classification"}, [1]),
    ("a\n1\n-9999\n3\n", {}, "`missing = [-9999]`", {"missing": [-9999]}, [1, NAN, 3]),
    ("a\n1\n-9999\n3\n", {}, "`genuine = [-9999]`", {"genuine": [-9999]}, [1, -9999, 3]),
    ("a\n1\n-9999\n-8888\n3\n", {}, "`missing = [-9999]`", {"missing": [-9999, -8888]}, [1, NAN, NAN, 3]),
    ("a\n1\n-9999\n-8888\n3\n", {"missing": -9999}, "[-8888]", {"missing": [-9999, -8888]}, [1, NAN, NAN, 3]),
    (
        "a\n-9999\n-12345\n" + "".join(f"{reading}\n" for reading in range(10)),
        {},
        "`missing = [-9999]`",
        {"missing": [-9999, -12345]},
        [NAN, NAN, *range(10)],
    ),
    ("a;b\n1,234;1\n", {}, '`decimal = ","`', {"decimal": ","}, [1.234]),
    ("a;b\n1,234;1\n", {}, '`thousands = ","`', {"thousands": ","}, [1234]),
    (
        "a;b\n866.507;19.9\n1.057.207;21.5\n",
        {"covariates": "b"},
        '`thousands = "."`',
        {"thousands": "."},
        [866507, 1057207],
    ),
    ("b;a\n866.507;19.9\n1.057.207;21.5\n", {"covariates": "b"}, '`thousands = "."`', {"thousands": "."}, [19.9, 21.5]),
    ("b;c;a\n1.057.207;19.9;1.180\n", {"thousands": "."}, 'Add `decimal = "."`', {"decimal": "."}, [1.18]),
    ("b;c;a\n1.057.207;19.9;1.180\n", {"thousands": "."}, '`decimal = ","`', {"decimal": ","}, [1180]),
    (
        "a;c;b\n1.057.207;19.9;1.180\n",
        {"thousands": ".", "covariates": "b"},
        "Add `decimal",
        {"decimal": "."},
        [1057207],
    ),
    ("a;b\n1,5;1\n2,5;1\n", {"decimal": "."}, "set `decimal`", {"decimal": ","}, [1.5, 2.5]),
    ("1,2\n3,4\n", {}, "`columns = [...]`", {"columns": ["b", "a"]}, [2, 4]),
    ("a,a\n1,2\n3,4\n", {}, "`columns = [...]`", {"columns": ["b", "a"]}, [2, 4]),
    ("a,b\n1,2,3\n4,5,6\n", {}, "`columns = [...]`", {"columns": ["b", "a", "c"]}, [2, 5]),
    ("a,b,c\n1,1,1\n2,2\n3,3,3\n", {}, "`skip_broken = true`", {"skip_broken": True}, [1, 3]),
    ("t,a\n0,1\n,2\n2,3\n", {"time": "t"}, "`skip_broken = true`", {"skip_broken": True}, [1, 3]),
    ("a,b\n1,2\n\nfan,on\n3,4\n", {}, "set `skip_lines`", {"skip_lines": "fan"}, [1, 3]),
    ("t,a\n0,1\n0,3\n1,5\n", {"time": "t"}, '"mean"', {"duplicates": "mean"}, [2, 5]),
    (build_timed_csv(0, 10, 20, 30, 3, 13, 23), {"time": "t"}, '`order = "file"`', {"order": "file"}, range(1, 8)),
    (
        build_timed_csv(0, 10, 20, 30, 3, 13, 23),
        {"time": "t"},
        '`order = "time"`',
        {"order": "time"},
        [1, 5, 2, 6, 3, 7, 4],
    ),
    (
        build_timed_csv(0, 1, 2, 5000, 4, 5),
        {"time": "t"},
        "`skip_broken = true`",
        {"skip_broken": True},
        [1, 2, 3, 5, 6],
    ),
    (build_timed_csv(0, 1, 2, 5000, 4, 5), {"time": "t"}, '`order = "time"`', {"order": "time"}, [1, 2, 3, 5, 6, 4]),
    (
        build_timed_csv(ISO_TIMESTAMPS[0], "2024-13-45", ISO_TIMESTAMPS[2]),
        {"time": "t"},
        "set `skip_lines`",
        {"skip_lines": "13-45"},
        [1, 3],
    ),
]


@pytest.mark.parametrize(("content", "options", "hint", "hint_options", "expected"), HINT_CASES)
def test_cell_and_line_hints_give_expected_values(
    load_recording, get_error_message, content, options, hint, hint_options, expected
):
    assert hint in get_error_message(content, **options)
    np.testing.assert_array_equal(load_recording(content, **options | hint_options).read({}).values[:, 0], expected)


@pytest.mark.parametrize(
    ("timestamps", "time_format", "expected"),
    [
        (["2401130000", "2401130100", "2401130200"], "%y%m%d%H%M", ISO_TIMESTAMPS),
        (["240113000000", "240113010000", "240113020000"], "%y%m%d%H%M%S", ISO_TIMESTAMPS),
        (["1301240000", "1301240100", "1301240200"], "%d%m%y%H%M", ISO_TIMESTAMPS),
        (["1701130000", "1701130001"], "epoch", ["2023-11-28T00:06:40", "2023-11-28T00:06:41"]),
        (["240113", "240114"], "%y%m%d", ["2024-01-13", "2024-01-14"]),
        (["1022024", "2022024"], "%d%m%Y", ["2024-02-01", "2024-02-02"]),
        (["45304", "45304.5"], "excel", ["2024-01-13", "2024-01-13T12:00"]),
        (["45304", "45304.5"], "s", [45304, 45304.5]),
        (["125958", "125959", "130000"], "%H%M%S", [46798, 46799, 46800]),
        (["000000", "000010"], "%H%M%S", [0, 10]),
        (["5940", "5950", "10000", "10010"], "%H%M%S", [3580, 3590, 3600, 3610]),
        (["120000", "120100", "120200"], "s", [120000, 120100, 120200]),
        (["940", "950", "1000", "1010"], "%H%M", [34800, 35400, 36000, 36600]),
        (["01/02/2024", "02/02/2024"], "day first", ["2024-02-01", "2024-02-02"]),
    ],
)
def test_time_format_hint_gives_expected_timestamps(
    load_recording, get_error_message, timestamps, time_format, expected
):
    assert f'"{time_format}"' in get_error_message(build_timed_csv(*timestamps), time="t")
    time = load_recording(build_timed_csv(*timestamps), time="t", time_format=time_format).truth.time
    np.testing.assert_array_equal(time, np.array(expected, time.dtype))


def test_two_digit_year_hints_give_expected_timestamps(load_recording, get_error_message):
    content, names = build_timed_csv("24;1;13;0", "24;1;13;1", "24;1;13;2", header="p;q;r;u"), ["p", "q", "r", "u"]
    assert 'starts "%y %m %d"' in get_error_message(content, time=names)
    np.testing.assert_array_equal(
        load_recording(content, time=names, time_format="%y %m %d %H").truth.time, np.array(ISO_TIMESTAMPS, "M8")
    )
    content, names = content.replace("p;q;r;u", "year;month;day;hour"), ["year", "month", "day", "hour"]
    assert "Remove `time_format`" in get_error_message(content, time=names, time_format="%d %m %y %H")
    np.testing.assert_array_equal(load_recording(content, time=names).truth.time, np.array(ISO_TIMESTAMPS, "M8"))


def test_time_zone_hint_resolves_daylight_saving_change(load_recording, get_error_message):
    content = build_timed_csv(
        *(
            f"2024-10-27 {time_of_day}"
            for time_of_day in ("01:40", "02:00", "02:20", "02:40", "02:00", "02:20", "02:40")
        )
    )
    assert '"Europe/Rome"' in get_error_message(content, time="t")
    assert (
        np.diff(load_recording(content, time="t", utc_offset="Europe/Rome").truth.time).tolist()
        == [np.timedelta64(20, "m")] * 6
    )


def test_unit_id_hint_resolves_overlapping_files(load_recording, get_error_message, write_file):
    write_file("x.csv", build_timed_csv(*ISO_TIMESTAMPS))
    write_file("z.csv", build_timed_csv(*ISO_TIMESTAMPS).replace(";1", ";9"))
    assert '`unit_id = "file"`' in get_error_message(path="*.csv", time="t")
    assert load_recording(path="*.csv", time="t", unit_id="file").read({}).values[:, 0].tolist() == [1, 2, 3, 9, 2, 3]
