"""Profiles, seeds, units and training data, and the sensor in checks and commands."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pytest_sensorrobust import Bench, GateFailure, Profile, SensorRobustError, load_model, make_dataset
from pytest_sensorrobust._cli.main import main
from pytest_sensorrobust.testing import check_sensor
from sensorrobust_datasheet import sensorrobust_extensions

SPREAD = {"baseline": 2, "sensitivity": 0.15}
CLEAN_AIR = Profile({"CO": [("5min", 0)]})
SPEC = """
[sensor]
kind = "datasheet"
step = "10s"
target = "CO"
covariates = ["T"]
profile = { CO = [["1h", 0], ["30min", 150]], H2 = [["90min", 0]], T = [["90min", 20]] }

[sensor.channel.nanoamps]
baseline = 10
sensitivity = { CO = 2, H2 = 0.8, T = 0.3 }
reference = { T = 20 }
t90 = "30s"
noise = 1
spread = { baseline = 2, sensitivity = 0.15 }
"""


def read_channel(sensor):
    return sensor.read({}).values[:, 0]


def convert_to_ppm(inputs):
    return (inputs[:, 0] - 10) / 2


@pytest.mark.parametrize("channel_keys", [{}, {"spread": SPREAD}, {"spread": SPREAD, "exponent": 0.5, "t90": 30}])
def test_sensor_satisfies_plugin_contract(channel_keys):
    (kind,) = sensorrobust_extensions()
    channel = {"baseline": 10, "sensitivity": {"CO": 2}, "noise": 1, **channel_keys}
    profile = {"CO": [["1min", 0], ["1min", 150]]}
    assert check_sensor(kind, step="10s", target="CO", profile=profile, channel={"cell": channel}) is None


def test_target_may_be_several_gases_or_absent(load_cell):
    keys = {"sensitivity": {"CO": 2, "H2": 1}}
    profile = {"CO": [(10, 1)], "H2": [(10, 3)]}
    truth = load_cell(keys, target=["H2", "CO"], profile=profile).truth
    assert (truth.names, truth.targets.tolist(), list(truth.columns)) == (("H2", "CO"), [[3, 1]], [])
    truth = load_cell(keys, target=[], profile=profile).truth
    assert (truth.names, truth.targets, list(truth.columns)) == ((), None, ["CO", "H2"])


def test_span_is_that_of_nominal_unit_under_default_profile(load_cell):
    sensor = load_cell({"noise": 1, "spread": SPREAD})
    derived = sensor.with_profile(CLEAN_AIR)
    for variant in (sensor, derived, derived.with_seed(7), derived.unit(3), derived.training()):
        assert variant.read({}).span.tolist() == [300]
    assert derived.read({}).get_sequence_starts().tolist() == [0]
    assert not sensor.features_have_memory


def test_noise_depends_on_seed_and_row_but_not_on_profile(load_cell):
    sensor = load_cell({"noise": 1})
    noise = read_channel(sensor.with_profile(CLEAN_AIR)) - 10
    assert_allclose(read_channel(sensor) - np.repeat([10, 310], 6), noise[:12], atol=1e-12)
    reseeded_readings = read_channel(sensor.with_profile(CLEAN_AIR).with_seed(1))
    assert not np.isin(reseeded_readings - 10, noise).any()
    assert_array_equal(reseeded_readings, read_channel(load_cell({"noise": 1}, seed=1).with_profile(CLEAN_AIR)))


def test_training_data_have_default_profile_and_other_noise(load_cell):
    sensor = load_cell({"noise": 1, "spread": SPREAD})
    training = sensor.with_profile(CLEAN_AIR).training()
    assert_array_equal(training.truth.targets, sensor.truth.targets)
    assert_array_equal(read_channel(training), read_channel(sensor.training()))
    assert not np.isin(read_channel(training), read_channel(sensor)).any()
    assert not np.isin(read_channel(training.unit(1)), read_channel(sensor.unit(1))).any()
    assert not np.isin(read_channel(training.with_profile(CLEAN_AIR)), read_channel(sensor)).any()
    assert make_dataset(training, units=3).inputs.shape == (36, 1)


def test_unit_is_same_device_under_every_profile_and_noise_seed(load_cell):
    sensor = load_cell({"spread": SPREAD})
    profile = Profile({"CO": [(10, 150), (10, 0)]})
    expected = read_channel(sensor.unit(4))[[-1, 0]]
    assert_array_equal(read_channel(sensor.unit(4).with_profile(profile)), expected)
    assert_array_equal(read_channel(sensor.with_profile(profile).with_seed(9).unit(4)), expected)
    assert read_channel(sensor.with_profile(profile).unit(0)).tolist() == [310, 10]
    assert read_channel(load_cell({"spread": SPREAD}, seed=1).unit(4))[0] != expected[1]


def test_each_unit_has_its_own_noise(load_cell):
    sensor = load_cell({"noise": 1, "spread": {"sensitivity": 0.1}}).with_profile(CLEAN_AIR)
    assert len({reading for index in range(3) for reading in read_channel(sensor.unit(index))}) == 90


def test_spread_is_standard_deviation_and_keeps_sign_of_sensitivity(load_cell):
    keys = {"sensitivity": {"CO": -2}, "spread": {"baseline": 20, "sensitivity": 0.5}}
    sensor = load_cell(keys, profile={"CO": [(10, 0), (10, 1)]})
    baselines, readings = np.array([read_channel(sensor.unit(index)) for index in range(1, 3001)]).T
    sensitivities = readings - baselines
    assert_allclose([baselines.mean(), baselines.std()], [10, 20], atol=1.2)
    assert_allclose([sensitivities.mean(), sensitivities.std()], [-2, 1], atol=0.08)
    assert sensitivities.max() < 0


def test_spread_keeps_mox_baseline_positive(load_cell):
    sensor = load_cell({"exponent": 0.5, "spread": {"baseline": 6}})
    baselines = np.array([sensor.unit(index).read({}).baseline[0] for index in range(1, 2001)])
    assert_allclose([baselines.mean(), baselines.std()], [10, 6], atol=0.6)
    assert baselines.min() > 0


def test_units_without_spread_raise_despite_noise(load_cell):
    bench = Bench(load_model(convert_to_ppm), load_cell({"noise": 1}))
    with pytest.raises(SensorRobustError, match=r"copies of one device.*\[sensor.channel.cell\]"):
        bench.evaluate().require(max_mae=5, units=5)


def test_model_passes_on_nominal_unit_and_fails_across_units(load_cell):
    result = Bench(load_model(convert_to_ppm), load_cell({"spread": SPREAD})).evaluate()
    result.require(max_mae=1e-9)
    with pytest.raises(GateFailure, match="max_mae"):
        result.require(max_mae=5, units=20)


def test_check_groups_by_interfering_gas(load_cell):
    profile = {"CO": [(600, 0, 100)], "H2": [(500, 0), (100, 10)]}
    result = Bench(
        load_model(convert_to_ppm), load_cell({"sensitivity": {"CO": 2, "H2": 1}}, profile=profile)
    ).evaluate()
    result.require(max_mae=1)
    with pytest.raises(GateFailure, match="H2"):
        result.require(max_mae=1, by="H2")


def test_inspect_and_simulate_describe_spec(tmp_path, capsys):
    spec_path = tmp_path / "co.sensor.toml"
    spec_path.write_text(SPEC)
    assert main(["inspect", str(spec_path)]) == 0
    assert "nanoamps: span 300, 0 missing" in capsys.readouterr().out
    assert main(["simulate", str(spec_path), "-o", str(tmp_path / "co.csv")]) == 0
    header, *rows = (tmp_path / "co.csv").read_text().replace('"', "").splitlines()
    assert (header, len(rows)) == ("time,nanoamps,T,CO", 540)


def test_simulation_imports_neither_scipy_nor_pandas(tmp_path):
    (tmp_path / "co.toml").write_text(SPEC)
    script = (
        "import sys; from pytest_sensorrobust import load_sensor; load_sensor('co.toml').read({});"
        "assert not {'scipy', 'pandas'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
