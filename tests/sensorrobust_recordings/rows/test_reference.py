"""Co-location: targets from a reference analyser's own file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

NAN = np.nan
NOON = pd.Timestamp("2024-06-01 12:00")


def build_frame(minutes, **columns):
    return pd.DataFrame({"t": NOON + pd.to_timedelta(list(minutes), "min"), **columns})


@pytest.fixture
def join_targets(load_recording):
    def join_targets(sensor_minutes, reference_minutes, readings, **options):
        reference = {"data": build_frame(reference_minutes, no2=readings), "time": "t", **options}
        sensor = load_recording(data=build_frame(sensor_minutes, a=1.0), time="t", target="no2", reference=reference)
        return sensor.truth.targets[:, 0]

    return join_targets


def test_reference_with_different_rate_and_utc_offset_is_joined(load_recording, write_file):
    write_file(
        "analyser.csv",
        "Station 7\nUTC;NO2\n" + "".join(f"2024-06-01 10:{minute:02};{minute},5\n" for minute in range(30)),
    )
    reference = {"path": "analyser.csv", "time": "UTC", "utc_offset": 0}
    content = "t,a\n2024-06-01 12:05,1\n2024-06-01 12:15,2\n2024-06-01 12:25,3\n2024-06-01 12:35,4\n"
    sensor = load_recording(content, time="t", utc_offset="+02:00", target="NO2", reference=reference)
    assert_array_equal(sensor.truth.targets[:, 0], [5, 15, 25, NAN])
    assert sensor.truth.time[0] == np.datetime64("2024-06-01T12:05")
    assert [file.name for file in sensor.files] == ["log.csv", "analyser.csv"]
    assert sensor.left_out == {"title and unit lines of the reference": 1}


def test_instant_reading_is_assigned_only_to_nearest_row(join_targets):
    assert_array_equal(join_targets(range(7), [0.2, 2.9, 6], [1, 2, 3]), [1, NAN, NAN, 2, NAN, NAN, 3])


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [("start", [1, 1, 2, 2, NAN, NAN, 4, 4, NAN]), ("end", [2, 2, NAN, NAN, 4, 4, NAN, NAN, NAN])],
)
def test_period_mean_covers_its_period_but_not_gaps(join_targets, stamp, expected):
    assert_array_equal(join_targets(range(0, 270, 30), [0, 60, 180], [1, 2, 4], stamp=stamp), expected)


@pytest.mark.parametrize("sensor_stamp", ["instant", "start", "end"])
@pytest.mark.parametrize("step", [15, 60, 120])
def test_start_and_end_stamps_give_equal_targets(join_targets, sensor_stamp, step):
    starts, readings = np.array([0, 60, 120, 180, 300, 360]), [1, 2, 4, 8, 16, 32]
    start_stamped_targets = join_targets(
        range(0, 480, step), starts, readings, stamp="start", sensor_stamp=sensor_stamp
    )
    assert_array_equal(
        join_targets(range(0, 480, step), starts + 60, readings, stamp="end", sensor_stamp=sensor_stamp),
        start_stamped_targets,
    )
    assert np.isfinite(start_stamped_targets).any()


def test_truth_stamp_equals_sensor_stamp(load_recording):
    reference = {"data": build_frame([0, 1], no2=2.0), "time": "t", "stamp": "start", "sensor_stamp": "end"}
    assert (
        load_recording(data=build_frame([1, 2], a=1.0), time="t", target="no2", reference=reference).truth.stamp
        == "end"
    )


def test_missing_reading_is_not_forward_filled(join_targets):
    targets = join_targets(range(0, 180, 30), [0, 60, 120], [1, -999, 3], stamp="start", missing=-999)
    assert_array_equal(targets, [1, 1, NAN, NAN, 3, 3])


def test_period_is_inferred_when_most_readings_are_missing(join_targets):
    targets = join_targets(range(0, 600, 60), [0, 60, 240, 420, 600], [1, 2, 3, 4, 5], stamp="start")
    assert_array_equal(targets, [1, 2, NAN, NAN, 3, NAN, NAN, 4, NAN, NAN])


def test_period_option_overrides_inferred_period(join_targets):
    assert_array_equal(join_targets([0, 10, 20, 30], [0, 60], [1, 2], stamp="start", period="20min"), [1, 1, NAN, NAN])


def test_mean_requires_three_quarters_of_readings(join_targets):
    minutes = [0, 15, 30, 45, 60, 75, 90, 120, 135]
    assert_array_equal(join_targets([0, 60, 120], minutes, minutes, sensor_stamp="start"), [22.5, 75, NAN])


def test_start_stamped_sensor_aligns_with_end_stamped_reference(join_targets):
    targets = join_targets([0, 60, 120], [60, 120, 180], [1, 2, 3], stamp="end", sensor_stamp="start")
    assert targets.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("options", "reference", "expected"),
    [
        ({}, {"utc_offset": 0}, "known for [sensor.reference], but not for [sensor]"),
        ({"utc_offset": 1}, {}, "known for [sensor], but not for [sensor.reference]"),
        ({"utc_offset": 1}, {"utc_offset": -5}, "No reading of [sensor.reference] matches the time of a sensor row"),
        ({"time": []}, {}, "requires `time` in [sensor]"),
        ({}, {"time": []}, "requires `time`"),
        ({"target": []}, {}, "requires `target`"),
        ({"target": "o3"}, {}, "Unknown column 'o3'"),
        ({"covariates": "no2"}, {}, "leaks the target to the model"),
        ({"task": "classification"}, {}, "Remove `task`"),
        ({}, {"stmap": "end"}, "Did you mean 'stamp'?"),
        ({}, {"duplicates": "keep"}, "requires unique, sorted timestamps, got duplicates='keep'"),
    ],
)
def test_invalid_reference_options_are_rejected(get_error_message, options, reference, expected):
    rows = build_frame([0, 1], a=1.0, no2=2.0)
    options = {"data": rows, "time": "t", "target": "no2", **options}
    assert expected in get_error_message(reference={"data": rows, "time": "t", **reference}, **options)
