from dataclasses import replace

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_sensor, make_dataset
from pytest_sensorrobust.operators import additive_drift, site_blocking
from pytest_sensorrobust.plugin_api import Signals
from sensorrobust_graphene.device import NOMINAL_DEVICE
from sensorrobust_graphene.features import ENERGY_WINDOW_ROWS, compute_features

DEVICE_OPERATORS = ["splitting_factor_shift", "site_blocking", "heater_offset", "poisoning"]


@pytest.fixture(scope="module")
def sensor():
    return load_sensor("graphene")


def read_values(sensor, **levels):
    return sensor.read({name: np.broadcast_to(level, 3) for name, level in levels.items()}).values


@pytest.mark.parametrize(("split", "row_count"), [("train", 11_391), ("validation", 3_444), ("test", 3_444)])
def test_splits_have_paper_row_counts(split, row_count):
    sensor = load_sensor("graphene", split=split)
    dataset = make_dataset(sensor)
    assert dataset.feature_names == ("R0", "R1", "R2", "dR0", "dR1", "dR2", "E01", "E02", "E12")
    assert dataset.inputs.shape == (row_count, 9)
    assert dataset.targets.min() == 10
    assert 90 < dataset.targets.max() <= 100
    assert sensor.truth.target_unit == "ppb"
    assert sensor.truth.time[:3].tolist() == [0, 20, 40]


def test_splits_have_only_minimum_concentration_in_common(sensor):
    test, train, validation = (
        set(load_sensor("graphene", split=split).truth.targets.ravel()) for split in ("test", "train", "validation")
    )
    assert test & train == test & validation == train & validation == {10}


def test_seed_changes_noise_but_not_profile(sensor):
    reseeded_sensor = load_sensor("graphene", seed=1)
    assert np.array_equal(reseeded_sensor.truth.targets, sensor.truth.targets)
    assert np.all(read_values(reseeded_sensor) != read_values(sensor))
    assert np.array_equal(read_values(load_sensor("graphene")), read_values(sensor))


def test_splits_have_independent_noise(sensor):
    sensors = sensor, load_sensor("graphene", split="validation")
    noise = [read_values(split_sensor, site_blocking=1.0).ravel() for split_sensor in sensors]
    assert abs(np.corrcoef(*noise)[0, 1]) < 0.05
    assert noise[0].std() == pytest.approx(NOMINAL_DEVICE.readout_noise, rel=0.05)


@pytest.mark.parametrize("pre_exposed", [False, True])
def test_span_comes_from_training_split(pre_exposed):
    train = read_values(load_sensor("graphene", split="train", pre_exposed=pre_exposed))
    sensor = load_sensor("graphene", pre_exposed=pre_exposed, rows=50)
    assert sensor.read({}).span.tolist() == (train.max(axis=0) - train.min(axis=0)).tolist()
    assert np.array_equal(read_values(sensor.training()), train)


def test_shorter_recording_is_prefix_of_longer_one(sensor):
    long_sensor = load_sensor("graphene", rows=7000)
    assert long_sensor.read({}).starts.tolist() == [0, 3444, 6888]
    assert np.array_equal(read_values(long_sensor)[:3444], read_values(sensor))
    assert np.array_equal(read_values(load_sensor("graphene", rows=1)), read_values(sensor)[:1])
    assert not np.array_equal(long_sensor.truth.targets[:3444], long_sensor.truth.targets[3444:6888])
    assert len(make_dataset(long_sensor, window=25).targets) == 7000 - 3 * 24


def test_selected_channels_match_full_array(sensor):
    two_channel_sensor = load_sensor("graphene", channels=["R2", "R0"])
    assert make_dataset(two_channel_sensor).feature_names == ("R2", "R0", "dR2", "dR0", "E02")
    for name in DEVICE_OPERATORS:
        actual = two_channel_sensor.read({name: np.array([0.2, 0.0])}).values
        assert np.array_equal(actual, read_values(sensor, **{name: [0, 0, 0.2]})[:, [2, 0]])
    one_channel_sensor = load_sensor("graphene", channels=["R1"])
    assert one_channel_sensor.features(one_channel_sensor.read({})).groups == {
        "resistances": ("R1",),
        "derivatives": ("dR1",),
    }


@pytest.mark.parametrize("name", DEVICE_OPERATORS)
def test_device_operator_changes_only_its_channel_and_preserves_noise(sensor, name):
    clean = read_values(sensor).copy()
    change = read_values(sensor, **{name: [0, 1e-4, 0]}) - clean
    assert not change[:, [0, 2]].any()
    assert 0 < np.abs(change).max() < NOMINAL_DEVICE.readout_noise / 10
    assert np.array_equal(read_values(sensor, **{name: 0.0}), clean)


@pytest.mark.parametrize(("shift", "blocked"), [(0, 0), (0.3, 0), (-1, 0), (0.3, 0.6)])
def test_noise_free_signal_equals_weighted_coverage(monkeypatch, shift, blocked):
    monkeypatch.setattr(
        "sensorrobust_graphene.sensor.NOMINAL_DEVICE", replace(NOMINAL_DEVICE, site_count=np.inf, readout_noise=0)
    )
    sensor = load_sensor("graphene")
    terms = NOMINAL_DEVICE.simulate_coverage(sensor.truth.targets[:, 0], np.zeros(3), np.zeros((3, 2, 1)))
    strong_fraction = NOMINAL_DEVICE.strong_fraction * (1 + shift)
    expected = (
        -NOMINAL_DEVICE.gain * (1 - blocked) * ((1 - strong_fraction) * terms[:, 0].T + strong_fraction * terms[:, 1].T)
    )
    assert read_values(sensor, splitting_factor_shift=shift, site_blocking=blocked) == pytest.approx(expected)


def test_counting_noise_is_binomial_in_responsive_sites():
    sensors = [load_sensor("graphene", seed=seed, rows=500) for seed in range(40)]
    last_readings = np.array([read_values(sensor, site_blocking=0.75)[-1] for sensor in sensors])
    coverage = NOMINAL_DEVICE.simulate_coverage(sensors[0].truth.targets[:, 0], np.zeros(3), np.zeros((3, 2, 1)))[
        :, :2, -1
    ]
    site_counts = (
        0.25
        * NOMINAL_DEVICE.site_count
        * np.column_stack([1 - NOMINAL_DEVICE.strong_fraction, NOMINAL_DEVICE.strong_fraction])
    )
    variance = (site_counts * coverage * (1 - coverage)).sum(axis=1) * (
        NOMINAL_DEVICE.gain / NOMINAL_DEVICE.site_count
    ) ** 2
    expected_variance = variance + NOMINAL_DEVICE.readout_noise**2
    assert np.mean(last_readings.var(axis=0, ddof=1) / expected_variance) == pytest.approx(1, abs=0.35)


def test_poisoning_equals_site_blocking_scaled_by_dose(sensor):
    ppb = sensor.truth.targets[:, 0]
    poisoned = read_values(sensor, poisoning=0.5)
    for row in 0, 1000, 3443:
        assert poisoned[row] == pytest.approx(
            read_values(sensor, site_blocking=0.5 * ppb[: row + 1].sum() / ppb.sum())[row]
        )


def test_heater_offset_reduces_coverage(sensor):
    hot, clean, cold = (read_values(sensor, heater_offset=kelvin).mean(axis=0) for kelvin in (10.0, 0.0, -10.0))
    assert np.all((cold < clean) & (clean < hot) & (hot < 0))


def test_pre_exposed_sensor_starts_at_zero_and_drifts_less(sensor):
    fresh, pre_exposed = read_values(sensor), read_values(load_sensor("graphene", pre_exposed=True))
    assert np.all(np.abs(pre_exposed[0]) < 0.1 * np.ptp(fresh, axis=0))
    drift = [np.abs(values[-1000:].mean(axis=0) - values[:100].mean(axis=0)) for values in (pre_exposed, fresh)]
    assert np.all(drift[0] < drift[1] / 2)


def test_units_vary_but_have_same_targets_and_training_data(sensor):
    assert sensor.unit(0) is sensor
    units = [sensor.unit(index) for index in range(1, 21)]
    assert np.array_equal(read_values(sensor.unit(1)), read_values(units[0]))
    assert np.array_equal(units[0].truth.targets, sensor.truth.targets)
    assert np.array_equal(read_values(units[0].training()), read_values(sensor.training()))
    assert np.all(read_values(units[0], site_blocking=1.0) != read_values(sensor, site_blocking=1.0))
    responses = np.array([read_values(unit).mean(axis=0) for unit in units]) / read_values(sensor).mean(axis=0)
    assert 0.015 < responses.std() < 0.07


def test_features_match_literal_values():
    values = np.array([[1.0, 2.0], [3.0, -2.0], [5.0, 1.0], [6.0, 1.0]])
    signals = Signals(channels=("R0", "R1"), values=values, span=np.ones(2), starts=np.array([0, 2]))
    features = compute_features(signals)
    assert features.values[:, :4].tolist() == [[1, 2, 0, 0], [3, -2, 0.1, -0.2], [5, 1, 0, 0], [6, 1, 0.05, 0]]
    padding_rows = ENERGY_WINDOW_ROWS - 1
    assert (features.values[:, 4] / 20).tolist() == [
        2 * ENERGY_WINDOW_ROWS,
        2 * padding_rows - 6,
        5 * ENERGY_WINDOW_ROWS,
        5 * padding_rows + 6,
    ]
    assert features.groups == {"resistances": ("R0", "R1"), "derivatives": ("dR0", "dR1"), "energy": ("E01",)}


def test_features_are_computed_after_drift(sensor):
    clean, drifted = make_dataset(sensor).inputs, make_dataset(sensor, additive_drift(0.2)).inputs
    assert drifted[:, :3] - clean[:, :3] == pytest.approx(np.tile(0.2 * sensor.read({}).span, (3444, 1)))
    assert drifted[:, 3:6] == pytest.approx(clean[:, 3:6], abs=1e-12)
    window = drifted[501 - ENERGY_WINDOW_ROWS : 501]
    assert drifted[500, 7] == pytest.approx(20 * window[:, 0] @ window[:, 2])


def test_features_forget_first_reading_after_energy_window(sensor):
    signals = sensor.read({})
    values = signals.values.copy()
    values[0] += 1
    actual = sensor.features(replace(signals, values=values)).values
    assert np.array_equal(actual[ENERGY_WINDOW_ROWS:], sensor.features(signals).values[ENERGY_WINDOW_ROWS:])
    assert not sensor.features_have_memory


def test_site_blocking_operator_is_passed_to_simulator(sensor):
    assert np.array_equal(
        make_dataset(sensor, site_blocking(0.4)).inputs[:, :3], read_values(sensor, site_blocking=0.4)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "training"}, "train"),
        ({"rows": 0}, "between 1 and 3,444,000"),
        ({"rows": 10**12}, "between 1 and 3,444,000"),
        ({"rows": 2.5}, "rows"),
        ({"channels": ["R3"]}, "R3"),
        ({"channels": []}, "at least one"),
        ({"preexposed": True}, "pre_exposed"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_sensor("graphene", **options)
