import numpy as np
import pytest
from numpy.testing import assert_array_equal

EXPECTED_TIMES = np.array(["2024-01-31T23:00", "2024-02-01T00:00", "2024-02-01T01:00"], "M8[us]")


def format_log(header, *timestamps):
    return f"{header};a\n" + "".join(f"{timestamp};{index}\n" for index, timestamp in enumerate(timestamps))


def read_channel_values(sensor):
    return sensor.read({}).values[:, 0].tolist()


@pytest.mark.parametrize(
    ("header", "timestamps", "time_format"),
    [
        ("t", "2024-01-31T23:00:00|2024-02-01T00:00:00|2024-02-01T01:00:00", None),
        ("t", "2024-01-31 23:00|2024-02-01|2024-02-01 01:00:00.000", None),
        ("t", "2024-01-31T23:00:00Z|2024-02-01T00:00:00Z|2024-02-01T01:00:00Z", None),
        ("t", "2024-01-31 23:00-05:30|2024-02-01 01:00-04:30|2024-02-01 02:00-0430", None),
        ("t", "2024/1/31 23:00|2024/2/1 0:00|2024/2/1 1:00", None),
        ("t", "31.01.2024 23:00:00,0|01.02.2024 00:00:00,0|01.02.2024 01:00:00,0", None),
        ("t", "1/31/2024 11:00 PM|2/1/2024 12:00 AM|2/1/2024 1:00 AM", None),
        ("t", "31/01/24 23:00|01/02/24 00:00|01/02/24 01:00", "day first"),
        ("t", "31 Jan 2024 23:00|1 February 2024 00:00|01-FEB-2024 01:00", None),
        ("t", "Wed, Jan 31, 2024 23:00|Thu, Feb 1, 2024 00:00|Thu, Feb 1, 2024 01:00", None),
        ("t", "1706742000|1706745600|1706749200", None),
        ("t", "1706742000000|1706745600000|1706749200000", None),
        ("t", "1706742000000000000|1706745600000000000|1706749200000000000", "epoch"),
        ("t", "20240131230000|20240201000000|20240201010000", None),
        ("t", "2024013123|2024020100|2024020101", None),
        ("t", "45322.9583333333|45323|45323.0416666667", "excel"),
        ("t", "031-2024_23|032-2024_00|032-2024_01", "%j-%Y_%H"),
        ("date;clock", "31/01/2024;23.00.00|31/01/2024;24.00.00|01/02/2024;01.00.00", None),
        ("date;clock", "310124;230000|010224;000000|010224;010000", "%d%m%y %H%M%S"),
        ("date;hour", "2024-01-31;23|2024-02-01;0|2024-02-01;1", None),
        ("p;q;r;u;v", "2024;1;31;23;0|2024;2;1;0;0|2024;2;1;1;0", None),
        ("day;month;year;hour;minute", "31;1;2024;23;0|1;2;2024;0;0|1;2;2024;1;0", None),
        ("day;month;year;hour", "31;01;24;23|01;02;24;0|01;02;24;1", None),
        ("month;day;year;clock", "1;31;2024;23:00|2;1;2024;0:00|2;1;2024;1:00", None),
    ],
)
def test_timestamp_formats_give_equal_times(load_recording, header, timestamps, time_format):
    sensor = load_recording(format_log(header, *timestamps.split("|")), time=header.split(";"), time_format=time_format)
    assert_array_equal(sensor.truth.time, EXPECTED_TIMES)


@pytest.mark.parametrize(
    ("header", "timestamps", "time_format", "expected_seconds"),
    [
        ("t", ["0", "0,5"], None, [0, 0.5]),
        ("millis", ["1000", "1500"], None, [1, 1.5]),
        ("Time (min)", ["1", "2"], None, [60, 120]),
        ("t", ["1", "2"], "h", [3600, 7200]),
        ("t", ["23:59:59.25", "24:00:00"], None, [86399.25, 86400]),
    ],
)
def test_time_without_date_is_in_seconds(load_recording, header, timestamps, time_format, expected_seconds):
    assert (
        load_recording(format_log(header, *timestamps), time=header, time_format=time_format).truth.time.tolist()
        == expected_seconds
    )


def test_ambiguous_date_order_requires_time_format(load_recording, get_error_message):
    content = format_log("t", "01/01/2024 10:00", "01/02/2024 10:00")
    assert get_error_message(content, time="t") == (
        "log.csv, line 3, column 't': '01/02/2024 10:00' can be read as more than one date. "
        'Set `time_format` to "day first" or "month first".'
    )
    assert load_recording(content, time="t", time_format="day first").truth.time[1] == np.datetime64("2024-02-01T10")
    assert load_recording(content, time="t", time_format="month first").truth.time[1] == np.datetime64("2024-01-02T10")


@pytest.mark.parametrize(
    ("header", "timestamps", "options", "expected"),
    [
        ("t", ["2024-02-28 10:00", "2024-02-30 10:00"], {}, "line 3, column 't': '2024-02-30 10:00' is not a time"),
        ("t", ["2024-02-28 10:00", "2024-02-28 25:00"], {}, "line 3"),
        ("t", ["31/01/2024", "01/31/2024"], {}, "line 3"),
        ("t", ["2024-01-01 10:00Z", "2024-01-01 11:00"], {}, "has no UTC offset"),
        ("t", ["45322.5", "45323.5"], {}, '"excel" or "s"'),
        ("t", ["2024-01-01", "2024-01-02"], {"time_format": "%d.%m.%Y"}, "does not match `time_format`"),
        ("t", ["1", "2"], {"time_format": "dayfirst"}, "Did you mean 'day first'?"),
        ("year;month;day", ["2023;2;28", "2023;2;29"], {}, "line 3, column 'day': '29' is not a day of that month"),
        ("p;q;r", ["1;2;2024", "2;2;2024"], {}, "is not a year"),
    ],
)
def test_invalid_or_ambiguous_timestamp_is_rejected(get_error_message, header, timestamps, options, expected):
    assert expected in get_error_message(format_log(header, *timestamps), time=header.split(";"), **options)


def test_lexicographically_sorted_minutes_are_sorted_by_time(load_recording):
    minutes = sorted(map(str, range(60)))
    content = "year,month,day,hour,minute,a\n" + "".join(f"2024,1,1,0,{minute},{minute}\n" for minute in minutes)
    sensor = load_recording(content, time=["year", "month", "day", "hour", "minute"])
    assert read_channel_values(sensor) == list(range(60))
    assert sensor.read({}).starts.tolist() == [0]


def test_duplicate_timestamps_require_duplicates_option(get_error_message):
    assert get_error_message(format_log("t", 0, 1, 1, 2), time="t") == (
        "log.csv, line 4, column 't': '1' repeats the time of line 3. "
        'Set `duplicates` to "first", "last", "mean" or "keep".'
    )


@pytest.mark.parametrize(
    ("duplicates", "expected"),
    [("first", [0, 1, 3]), ("last", [0, 2, 3]), ("mean", [0, 1.5, 3]), ("keep", [0, 1, 2, 3])],
)
def test_duplicates_option_selects_or_averages_rows(load_recording, duplicates, expected):
    sensor = load_recording(format_log("t", 0, 1, 1, 2), time="t", duplicates=duplicates)
    assert read_channel_values(sensor) == expected
    assert sum(sensor.left_out.values()) == 4 - len(expected)
    assert sensor.read({}).starts.tolist() == [0]


@pytest.mark.parametrize(
    "timestamps",
    [
        (0, 10, 20, 30, 3, 13, 23),
        (960, 970, 980, 990, 0, 10, 20),
        ("23:59:20", "23:59:30", "23:59:40", "23:59:50", "00:00:00", "00:00:10", "00:00:20"),
    ],
)
def test_clock_reset_requires_order_option(load_recording, get_error_message, timestamps):
    message = get_error_message(format_log("t", *timestamps), time="t")
    assert "line 6" in message
    assert '`order = "file"`' in message
    sensor = load_recording(format_log("t", *timestamps), time="t", order="file")
    assert read_channel_values(sensor) == list(range(7))
    assert sensor.read({}).starts.tolist() == [0, 4]


def test_time_zone_resolves_daylight_saving_transitions(load_recording, get_error_message):
    content = format_log("t", "2024-10-27 01:00", "2024-10-27 02:00", "2024-10-27 02:00", "2024-10-27 03:00")
    sensor = load_recording(content, time="t", utc_offset="Europe/Rome")
    assert_array_equal(sensor.truth.time, np.arange("2024-10-27T01", "2024-10-27T05", dtype="M8[h]"))
    assert "daylight saving" in get_error_message(
        format_log("t", "2024-03-31 01:30", "2024-03-31 02:30"), time="t", utc_offset="Europe/Rome"
    )


def test_utc_offset_converts_epoch_times_to_local_time(load_recording):
    sensor = load_recording(format_log("t", 1706742000, 1706745600), time="t", utc_offset="-01:30")
    assert sensor.truth.time[0] == np.datetime64("2024-01-31T21:30")


@pytest.mark.parametrize(
    ("timestamps", "max_gap", "expected_starts"),
    [
        ((0, 3600, 7200, 14400, 18000), None, [0, 3]),
        ((0, 1, 2.3, 2.9, 4, 5), None, [0]),
        ((0, 3600, 7200, 14400, 18000), "2h", [0]),
        ((0, 10, 20, 32), 11, [0, 3]),
        ((0, 1, 100), None, [0, 2]),
        ((5,), None, [0]),
    ],
)
def test_missing_row_starts_segment_but_jitter_does_not(load_recording, timestamps, max_gap, expected_starts):
    assert (
        load_recording(format_log("t", *timestamps), time="t", max_gap=max_gap).read({}).starts.tolist()
        == expected_starts
    )
