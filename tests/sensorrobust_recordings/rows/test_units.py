"""Recordings of several real units."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

UNIT_NAMES = ["007", "4065E0", "4065E3"]
TRAINED_UNTIL = datetime(2024, 1, 1, 2)


def build_fleet():
    """Unit n reads 100 n + (n + 1) × hour. Unit 2 has no row for hour 3, and unit 0 has none after hour 1."""
    rows = [
        (f"2024-01-01 {hour:02}:00", name, 100 * index + hour * (index + 1), hour)
        for hour in range(6)
        for index, name in enumerate(UNIT_NAMES)
        if (index, hour) != (2, 3) and (index or hour < 2)
    ]
    return pd.DataFrame(rows, columns=["t", "box", "a", "y"])


def assert_fleet_layout(sensor, names=UNIT_NAMES):
    signals = sensor.read({})
    assert signals.values[:, 0].tolist() == [0, 1, 100, 102, 104, 106, 108, 110, 200, 203, 206, 212, 215]
    assert sensor.truth.units == dict(zip(names, [0, 2, 8], strict=True))
    assert signals.starts.tolist() == [0, 2, 8, 11]
    assert sensor.truth.file_starts.tolist() == [0, 2, 8]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("file_count", [1, 2])
def test_shuffled_rows_are_sorted_by_unit_and_time(load_recording, data_directory, seed, file_count):
    rows = build_fleet()
    for index in range(file_count):
        part = rows[rows["y"] % file_count == index].sample(frac=1, random_state=seed)
        part.to_csv(data_directory / f"{index}.csv", index=False)
    sensor = load_recording(path="*.csv", time="t", unit_id="box", order="time")
    assert sensor.read({}).values[:, 0].tolist() == [0, 1, 100, 102, 104, 106, 108, 110, 200, 203, 206, 212, 215]
    assert sensor.truth.units == {"007": 0, "4065E0": 2, "4065E3": 8}
    assert sensor.truth.columns["box"][[0, 2, 8]].tolist() == UNIT_NAMES


def test_unit_id_accepts_column_path_group_or_file(load_recording, data_directory):
    assert_fleet_layout(load_recording(build_fleet().to_csv(index=False), "all.txt", time="t", unit_id="box"))
    assert_fleet_layout(load_recording(data=build_fleet().sample(frac=1, random_state=0), time="t", unit_id="box"))
    for name, rows in build_fleet().groupby("box"):
        rows.drop(columns="box").to_csv(data_directory / f"{name}.csv", index=False)
    assert_fleet_layout(load_recording(path="*.csv", time="t", unit_id="box", path_pattern=r"(?P<box>\w+)\.csv"))
    by_file = load_recording(path="*.csv", time="t", unit_id="file", trained_units="4065E0", skip_units="007.csv")
    assert_fleet_layout(by_file, [f"{name}.csv" for name in UNIT_NAMES])
    assert (by_file.truth.trained_units, by_file.truth.skip_units) == (("4065E0.csv",), ("007.csv",))


def test_units_without_time_keep_file_order(load_recording):
    sensor = load_recording("box,a\n2,1\n10,2\n2,3\n10,4\n", unit_id="box", trained_units=[2])
    assert sensor.read({}).values[:, 0].tolist() == [2, 4, 1, 3]
    assert (sensor.truth.units, sensor.read({}).starts.tolist()) == ({"10": 0, "2": 2}, [0, 2])
    assert sensor.truth.is_training.tolist() == [False, False, True, True]


def test_earlier_rows_are_not_scored_and_only_trained_units_set_span(load_recording):
    sensor = load_recording(
        data=build_fleet(), time="t", target="y", unit_id="box", trained_units=["4065E0"], trained_until=TRAINED_UNTIL
    )
    assert sensor.truth.absent.rows.tolist() == [2, 3, 4, 5, 15]
    assert_array_equal(sensor.truth.is_training, sensor.truth.targets[:, 0] < 2)
    assert (sensor.truth.trained_units, sensor.truth.trained_until) == (("4065E0",), np.datetime64(TRAINED_UNTIL))
    assert sensor.read({}).span.tolist() == [2]
    training = sensor.training()
    assert (training.read({}).values[:, 0].tolist(), training.truth.units) == ([100, 102], {"4065E0": 0})


def test_trained_units_without_trained_until_are_not_scored(load_recording):
    sensor = load_recording(data=build_fleet(), time="t", unit_id="box", trained_units=["4065E3"])
    assert np.flatnonzero(sensor.truth.is_training).tolist() == [8, 9, 10, 11, 12]
    assert sensor.read({}).span.tolist() == [15]


def test_step_baseline_and_duplicates_are_per_unit(load_recording):
    content = "box,t,a\nx,0,1\nz,0,10\nx,1,2\nx,1,4\nx,2,5\nx,5,6\nz,10,20\nz,20,30\n"
    signals = load_recording(content, time="t", unit_id="box", duplicates="mean", baseline={"first": 2}).read({})
    assert signals.values[:, 0].tolist() == [1, 3, 5, 6, 10, 20, 30]
    assert signals.starts.tolist() == [0, 3, 4]
    assert signals.baseline[:, 0].tolist() == [2, 2, 2, 2, 15, 15, 15]


def test_exposures_are_per_unit(load_recording):
    content = "box,run,t,a,y\nx,1,0,1,5\nz,1,0,2,6\nx,1,1,3,\nz,1,1,4,\nx,2,2,5,7\nz,2,2,6,8\n"
    sensor = load_recording(content, time="t", unit_id="box", exposure="run", target="y")
    assert sensor.read({}).starts.tolist() == [0, 2, 3, 5]
    assert sensor.truth.targets[:, 0].tolist() == [5, 5, 7, 6, 6, 8]


def test_each_unit_is_joined_to_reference_at_its_own_step(load_recording):
    reference = {"data": pd.DataFrame({"t": range(8), "y": range(8)}), "time": "t", "sensor_stamp": "start"}
    rows = pd.DataFrame({"box": list("xzxzxx"), "t": [0, 0, 2, 4, 4, 6], "a": 1})
    targets = load_recording(data=rows, time="t", unit_id="box", target="y", reference=reference).truth.targets
    assert targets[:, 0].tolist() == [0.5, 2.5, 4.5, 6.5, 1.5, 5.5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"data": build_fleet().replace({"box": {"007": None}})}, "row 1, column 'box': '' is not a valid unit name"),
        ({"trained_units": ["4065E1"]}, "Unknown unit '4065E1' in `trained_units`. Did you mean"),
        ({"skip_units": [7]}, "Unknown unit '7' in `skip_units`"),
        ({"trained_units": UNIT_NAMES}, "lists all 3 units, which leaves no rows to score"),
        ({"trained_units": "007", "trained_on": "log.csv"}, "mutually exclusive"),
        ({"unit_id": "bx"}, "Did you mean 'box'?"),
        ({"unit_id": None}, 'set `unit_id = "box"`'),
        ({"unit_id": None, "time": [], "trained_units": "007"}, "requires `unit_id`"),
        (
            {
                "data": build_fleet().query("box != '4065E3' or y > 1"),
                "trained_units": "4065E3",
                "trained_until": TRAINED_UNTIL,
            },
            "'4065E3' has no rows before `trained_until`",
        ),
    ],
)
def test_invalid_unit_options_are_rejected(get_error_message, options, expected):
    assert expected in get_error_message(**{"data": build_fleet(), "time": "t", "unit_id": "box", **options})


@pytest.mark.parametrize("file_count", [1, 10])
def test_airsenseur_fleet_matches_reference_errors(load_recording, data_directory, shared_data, file_count):
    path = shared_data / "airsenseur-fleet" / "fleet.csv"
    if file_count > 1:
        for name, rows in pd.read_csv(path, dtype=str).groupby("unit"):
            rows.to_csv(data_directory / f"{name}.csv", index=False)
    sensor = load_recording(
        path=path if file_count == 1 else "*.csv",
        channels="*_nA",
        covariates=["T", "RH"],
        target="ref_no2",
        time="time",
        unit_id="unit",
        trained_units="4065D0",
        trained_until=datetime(2020, 1, 25),
    )

    def get_inputs_and_target(sensor):
        inputs, target = sensor.read({}).stack_inputs().values, sensor.truth.targets[:, 0]
        return inputs, target, np.isfinite(inputs).all(axis=1) & np.isfinite(target)

    inputs, target, is_complete = get_inputs_and_target(sensor.training())
    assert is_complete.sum() == 651
    model = make_pipeline(StandardScaler(), Ridge()).fit(inputs[is_complete], target[is_complete])
    inputs, target, is_complete = get_inputs_and_target(sensor)
    scored = np.flatnonzero(is_complete & ~sensor.truth.is_training)
    errors = np.abs(model.predict(inputs[scored]) - target[scored])
    errors_by_unit = np.split(errors, np.searchsorted(scored, [*sensor.truth.units.values()][1:]))
    actual = {
        name: (len(unit_errors), round(unit_errors.mean(), 4))
        for name, unit_errors in zip(sensor.truth.units, errors_by_unit, strict=True)
    }
    assert actual == {
        "40458D": (616, 24.1187),
        "4047D0": (398, 32.3260),
        "406414": (616, 32.0114),
        "40641B": (616, 2.3026),
        "40642E": (616, 12.7874),
        "4065D0": (616, 3.7246),
        "4065E0": (397, 2.1786),
        "4065E3": (578, 29.3465),
        "4065ED": (616, 22.2141),
        "40816F": (616, 23.5003),
    }
