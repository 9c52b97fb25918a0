"""The MOX array under a `Profile`."""

import numpy as np
import pytest

import sensorrobust_mox
from pytest_sensorrobust import Bench, GateFailure, Profile, SensorRobustError, load_sensor, make_dataset
from pytest_sensorrobust import operators as op
from pytest_sensorrobust.testing import check_sensor
from sensorrobust_mox import noise

PULSE = Profile({"ethanol": [("2min", 300), ("13min", 0)]})


@pytest.fixture
def disable_noise(monkeypatch):
    for name in "RESPONSE_STD", "BASELINE_STD", "READING_STD":
        monkeypatch.setattr(noise, name, 0)
    monkeypatch.setitem(noise.DOSE_STD, "ethanol", 0)


def read_values(sensor, **levels):
    return sensor.read({name: np.full(10, level) for name, level in levels.items()}).values


@pytest.mark.parametrize("options", [{"profile": PULSE}, {"scenario": "ethanol", "split": "train", "days": [3, 9]}])
def test_array_satisfies_profile_contract(options):
    assert check_sensor(sensorrobust_mox.sensorrobust_extensions()[0], **options) is None


@pytest.mark.parametrize(("age", "tolerance"), [(50, 1e-12), (0, 1e-3)])
@pytest.mark.parametrize(
    ("ppm", "unit_index", "levels"),
    [(300, 0, {}), (5, 3, {"heater_offset": -40}), (5000, 0, {"heater_offset": 30, "site_blocking": 0.3})],
)
def test_pulse_reproduces_exposure(disable_noise, age, tolerance, ppm, unit_index, levels):
    array = load_sensor("mox", scenario="ethanol", ethanol_ppm=[ppm], repeats=1, seed=2)
    pulse_sensor = array.with_profile(Profile({"ethanol": [("2min", ppm), ("13min", 0)]})).with_seed(7)
    actual, expected = (
        read_values(sensor.unit(unit_index), early_life_drift=age, **levels) for sensor in (pulse_sensor, array)
    )
    assert actual == pytest.approx(expected, rel=tolerance)


def test_step_down_recovers_to_isotherm(disable_noise):
    profile = {"ethanol": [("1h", 300), ("1h", 100)]}
    ohms = load_sensor("mox", profile=profile, days=[51], channels=["CuO_NW_2"]).read({}).values[:, 0]
    high = np.log(1.41) / (1 - np.exp(-120 / 28))
    low = high * 0.5 * (1 + (100 / 300) ** 0.7)  # Half saturated at 100 ppm.
    seconds = 5 * np.arange(720)
    expected = np.append(high * (1 - np.exp(-seconds / 28)), low + (high - low) * np.exp(-seconds / 110))
    assert ohms == pytest.approx(11e3 * 1.2455 * np.exp(expected), rel=1e-10)


def test_array_ages_during_profile(disable_noise):
    sensor = load_sensor("mox", profile={"ethanol": [("51d", 0)]}, channels=["SnO2_RGTO_1"])
    signals = sensor.read({})
    assert signals.values[[0, -1], 0] == pytest.approx([45e3, 45e3 * 2.58])
    assert np.array_equal(signals.values, signals.baseline)
    assert sensor.truth.columns["day"][[0, 17_279, 17_280, -1]].tolist() == [1, 1, 2, 51]


def test_early_life_drift_must_keep_profile_within_day_51():
    assert read_values(load_sensor("mox", profile={"ethanol": [("24h", 0)]}), early_life_drift=50).size
    with pytest.raises(SensorRobustError, match=r"from day 2 to day 52, .* at or below 49"):
        read_values(load_sensor("mox", profile={"ethanol": [("25h", 0)]}), early_life_drift=50)


def test_poisoning_follows_dose(disable_noise):
    sensor = load_sensor("mox", profile=PULSE)
    baseline = sensor.read({}).baseline
    ratios = (read_values(sensor, poisoning=0.6) - baseline)[1:] / (read_values(sensor) - baseline)[1:]
    assert ratios[:, 0] == pytest.approx(1 - 0.6 * np.minimum(np.arange(2, 181) / 24, 1))
    clean_air_sensor = sensor.with_profile(Profile({"ethanol": [("1h", 0)]}))
    assert np.array_equal(read_values(clean_air_sensor, poisoning=1), read_values(clean_air_sensor))


def test_noise_has_documented_size():
    signals = load_sensor("mox", profile={"ethanol": [("24h", 0)]}, days=[51]).read({})
    assert (signals.values / signals.baseline).std() == pytest.approx(0.0005, rel=0.02)
    assert np.log(signals.baseline[::180]).std(axis=0).mean() == pytest.approx(0.005, rel=0.1)


def test_inputs_are_raw_resistances_without_memory():
    sensor = load_sensor("mox", profile=PULSE, channels=["CuO*"])
    for source in sensor, sensor.training():
        dataset = make_dataset(source)
        assert np.array_equal(dataset.inputs, source.read({}).values)
        assert dataset.feature_names == source.features(source.read({})).groups["CuO_NW"] == ("CuO_NW_1", "CuO_NW_2")
        assert not source.features_have_memory
    assert (sensor.truth.names, sensor.truth.target_unit, sensor.truth.task) == (("ethanol",), "ppm", "regression")


def test_model_from_training_data_passes_and_fails_after_ageing():
    sensor = load_sensor("mox", profile={"ethanol": [("10min", 0), ("2h", 0, 400)]}, channels=["SnO2Au_NW_1"])
    training = make_dataset(sensor.training())
    coefficients = np.polyfit(np.log(training.inputs[:, 0]) - 13, training.targets, 3)
    bench = Bench(lambda inputs: np.polyval(coefficients, np.log(inputs[:, 0]) - 13), sensor)
    bench.evaluate().require(max_mae=30)
    with pytest.raises(GateFailure):
        bench.evaluate(op.early_life_drift(50)).require(max_mae=30)


def test_training_sensor_is_shared_and_has_other_noise():
    array = load_sensor("mox")
    sensor = array.with_profile(PULSE)
    assert array.unit(2).with_profile(PULSE).with_seed(3).training() is sensor.training()
    assert not np.isin(read_values(sensor), read_values(sensor.training().with_profile(PULSE))).any()


@pytest.mark.parametrize(("options", "day"), [({}, 1), ({"split": "test"}, 26), ({"days": [40, 9]}, 9)])
def test_profile_starts_on_first_measurement_day(options, day):
    sensor = load_sensor("mox", **options).with_profile(PULSE)
    assert sensor.name == f"mox (ethanol profile, from day {day})"
    assert set(sensor.truth.columns["day"]) == {day}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "beer"}, "Remove `scenario` or `profile`"),
        ({"repeats": 2}, "Remove `repeats` or `profile`"),
        ({"ethanol_ppm": [100]}, "Remove `ethanol_ppm` or `profile`"),
        ({"days": [1, 2]}, "the one day on which it starts"),
        ({"profile": {"abv": [("1h", 1)]}}, "quantity 'abv'"),
        ({"profile": {"ethanol": [("1h", -1)]}}, "at least 0, got ethanol = -1"),
        ({"profile": {"ethanol": [("1h", 10_001)]}}, "at most 10,000 ppm"),
        ({"profile": {"ethanol": [("1000000d", 1)]}}, "at most 51d"),
        ({"profile": {"ethanol": [("25h", 1)]}, "days": [51]}, "at most 1d"),
    ],
)
def test_invalid_options_with_profile_are_rejected(options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_sensor("mox", **{"profile": PULSE, **options})
