"""The graphene sensor under a `Profile`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import sensorrobust_graphene
from pytest_sensorrobust import Profile, SensorRobustError, load_sensor
from pytest_sensorrobust.testing import check_sensor
from sensorrobust_graphene.device import NOMINAL_DEVICE

PULSE = Profile({"O3": [("1h", 0), ("1h", 80), ("1h", 0)]})


@pytest.fixture
def disable_noise(monkeypatch):
    device = replace(NOMINAL_DEVICE, site_count=np.inf, readout_noise=0)
    monkeypatch.setattr("sensorrobust_graphene.sensor.NOMINAL_DEVICE", device)


def compute_expected_r0(ppb, row_count, heater_offset=0, strong_fraction=0.03):
    """Return the closed-form step response of R0: a geometric series over the heater cycles."""
    on_rate = np.array([[3.6e-6], [1.05e-6]]) * ppb
    hot_rate, cool_rate = (
        on_rate + 20 * np.exp(-np.array([[0.198], [0.59]]) / (8.617333262e-5 * (kelvin + heater_offset)))
        for kelvin in (408.15, 338.15)
    )
    hot_decay, cool_decay = np.exp(-10 * hot_rate), np.exp(-10 * cool_rate)
    hot_gain, cool_gain = on_rate / hot_rate * (1 - hot_decay), on_rate / cool_rate * (1 - cool_decay)
    cycle_decay = hot_decay * cool_decay
    start = (hot_gain * cool_decay + cool_gain) * (1 - cycle_decay ** np.arange(row_count)) / (1 - cycle_decay)
    after_hot = start * hot_decay + hot_gain
    weak, strong = on_rate / cool_rate + (after_hot - on_rate / cool_rate) * (1 - cool_decay) / (10 * cool_rate)
    return -0.5 * ((1 - strong_fraction) * weak + strong_fraction * strong)


@pytest.mark.parametrize(
    "options", [{}, {"split": "train", "rows": 300}, {"pre_exposed": True, "channels": ["R2", "R0"]}]
)
def test_graphene_satisfies_profile_contract(options):
    assert check_sensor(sensorrobust_graphene.sensorrobust_extensions()[0], **options) is None


@pytest.mark.parametrize(
    ("levels", "parameters", "factor"),
    [
        ({}, {}, 1),
        ({"site_blocking": 0.25}, {}, 0.75),
        ({"heater_offset": 20}, {"heater_offset": 20}, 1),
        ({"splitting_factor_shift": 1}, {"strong_fraction": 0.06}, 1),
        ({"poisoning": 0.5}, {}, 1 - 0.5 * np.arange(1, 5401) / 5400),
    ],
)
def test_step_response_matches_closed_form(disable_noise, levels, parameters, factor):
    sensor = load_sensor("graphene", profile={"O3": [("1h", 0), ("30h", 50)]})
    r0 = sensor.read({name: np.full(3, level) for name, level in levels.items()}).values[:, 0]
    assert not r0[:180].any()
    assert r0[180:] == pytest.approx(factor * compute_expected_r0(50, 5400, **parameters), rel=1e-8)


def test_pre_exposure_precedes_profile(disable_noise):
    pre_exposure = Profile({"O3": [("10h", 100), ("10h", 0)]})
    full_values = load_sensor("graphene", profile=pre_exposure + PULSE).read({}).values
    values = load_sensor("graphene", profile=PULSE, pre_exposed=True).read({}).values
    assert values == pytest.approx(full_values[3600:] - full_values[3599], abs=1e-15)


def test_unit_under_builtin_gas_equals_unit_without_profile(disable_noise):
    sensor = load_sensor("graphene", rows=200, seed=4)
    profile = Profile({"O3": [(20, ppb) for ppb in sensor.truth.targets[:, 0]]})
    expected = sensor.unit(3).read({}).values
    for unit in sensor.with_profile(profile).with_seed(9).unit(3), sensor.unit(3).with_seed(9).with_profile(profile):
        assert unit.read({}).values == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("pre_exposed", [False, True])
def test_poisoning_without_gas_changes_nothing(pre_exposed):
    sensor = load_sensor("graphene", profile={"O3": [("1h", 0)]}, pre_exposed=pre_exposed)
    assert np.array_equal(sensor.read({"poisoning": np.ones(3)}).values, sensor.read({}).values)


def test_noise_differs_between_splits_and_from_training_data():
    sensor = load_sensor("graphene")
    noise, training_noise = (
        source.with_profile(Profile({"O3": [("10h", 0)]})).read({}).values for source in (sensor, sensor.training())
    )
    assert noise.std() == pytest.approx(9e-5, rel=0.05)
    assert abs(np.corrcoef(noise.ravel(), training_noise.ravel())[0, 1]) < 0.05


def test_profiles_units_and_seeds_share_span_and_training_sensor():
    sensor = load_sensor("graphene")
    for variant in sensor.with_profile(PULSE).with_seed(5).unit(2), sensor.unit(2).with_profile(PULSE):
        assert variant.training() is sensor.training()
        assert variant.read({}).span is sensor.read({}).span


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": {"NO2": [("1h", 1)]}}, "quantity 'NO2'"),
        ({"profile": {"O3": [("1h", 5, -1)]}}, "at least 0, got O3 = -1"),
        ({"profile": PULSE, "rows": 100}, "Remove `rows`"),
    ],
)
def test_invalid_profile_is_rejected(options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_sensor("graphene", **options)


def test_row_limit_is_checked_before_allocation():
    sensor = load_sensor("graphene")
    tracemalloc.start()
    try:
        with pytest.raises(SensorRobustError, match="1 to 2,000,000 rows, got 2,000,001"):
            sensor.with_profile(Profile({"O3": [(20 * 2_000_001, 50)]}))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000
