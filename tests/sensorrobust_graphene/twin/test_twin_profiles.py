"""A twin under a `Profile`."""

import numpy as np
import pytest

from pytest_sensorrobust import Profile, SensorRobustError, load_sensor, make_dataset, simulate
from pytest_sensorrobust.testing import check_sensor
from sensorrobust_graphene.twin import sensorrobust_extensions

STEP = Profile({"ppb": [(100, 0), (600, 30)]})


@pytest.fixture
def load_twin(fitted_project):
    return lambda **options: load_sensor("twin", path=fitted_project.twin_path, **options)


@pytest.mark.parametrize("options", [{"celsius": 25}, {"celsius": 25, "step_s": 2}])
def test_twin_satisfies_profile_contract(fitted_project, options):
    kind = sensorrobust_extensions()[0]
    assert check_sensor(kind, path=fitted_project.twin_path, channels=["falling"], **options) is None


def test_check_sensor_requires_explicit_skip_for_replay(fitted_project):
    options = {"path": fitted_project.twin_path, "channels": ["falling"], "celsius": 25, "replay": True}
    with pytest.raises(AssertionError, match="profile=False"):
        check_sensor(sensorrobust_extensions()[0], **options)
    check_sensor(sensorrobust_extensions()[0], profile=False, **options)


def test_step_response_matches_langmuir_closed_form(load_twin):
    sensor = load_twin(step_s=2).with_profile(STEP)
    mean_readings = np.mean([sensor.with_seed(seed).read({}).values[50:, 1] for seed in range(30)], axis=0)
    # 2e-4 × 30 ppb on and 0.01 off; the fitted `lead` of about 1 puts the step one row early.
    expected = 1000 + 50 * 0.006 / 0.016 * -np.expm1(-0.016 * 2 * np.arange(1, 301))
    assert mean_readings == pytest.approx(expected, abs=0.4)


def test_list_table_and_with_profile_give_equal_rows(load_twin):
    expected = simulate(load_twin(profile=[[100, 0], [600, 30]]))
    for sensor in (
        load_twin(profile=[["100s", 0], ["10min", 30, 30]]),
        load_twin(profile={"ppb": [[100, 0], [600, 30]]}),
        load_twin(profile=[[50, 101]]).with_profile(STEP),
    ):
        assert simulate(sensor).equals(expected)
        assert sensor.name == "twin (twin.toml)"


def test_list_form_takes_ramps(load_twin):
    assert load_twin(profile=[["1min", 0, 60]], step_s=20).truth.targets[:, 0] == pytest.approx([0, 20, 40])


def test_step_s_does_not_change_recorded_rows(load_twin):
    assert simulate(load_twin(step_s=2)).equals(simulate(load_twin()))


def test_covariate_may_be_negative_and_omitted_gas_is_zero(load_twin):
    table = simulate(load_twin(profile={"RH": [(30, -5)]}, step_s=10))
    assert table[["RH", "ppb"]].to_numpy().tolist() == [[-5, 0]] * 3


def test_training_sensor_is_shared_and_takes_profile_with_other_noise(load_twin):
    twin = load_twin()
    assert twin.unit(2).with_profile(STEP).with_seed(3).training() is twin.training()
    scored, training = (make_dataset(sensor.with_profile(STEP)) for sensor in (twin, twin.training()))
    assert np.array_equal(scored.targets, training.targets)
    assert (scored.inputs - training.inputs)[:, 1].std() == pytest.approx(0.3 * 2**0.5, rel=0.3)


def test_name_reports_extrapolation_on_every_unit(load_twin):
    sensor = load_twin().with_profile(Profile({"ppb": [(600, 0, 200)]}))
    assert sensor.unit(2).name == "twin (twin.toml, extrapolated, unit 2)"


@pytest.mark.parametrize(
    ("parameter", "phases", "message"),
    [
        ("exponent", [(100, 0, 30)], "unrecorded concentration 3 in `profile` depends on exponent"),
        ("sites[0].gain", [(100, 0, 200)], "above the recorded maximum of 100 depends on sites"),
    ],
)
def test_undetermined_parameters_restrict_every_profile(fitted_project, tmp_path, parameter, phases, message):
    path = tmp_path / "twin.toml"
    path.write_text(fitted_project.twin_path.read_text().replace("rising = []", f'rising = ["{parameter}"]'))
    twin = load_sensor("twin", path=path, step_s=10)
    for sensor in twin, twin.unit(1), twin.training(), twin.with_profile(STEP):
        with pytest.raises(SensorRobustError, match=message):
            sensor.with_profile(Profile({"ppb": phases}))


def test_unknown_quantity_is_rejected(load_twin):
    with pytest.raises(SensorRobustError, match="quantity 'T'"):
        load_twin(profile={"T": [(100, 20)]})


def test_replay_and_recording_reject_profile(load_twin, fitted_project):
    for sensor in load_twin(replay=True), load_twin(replay=True).training():
        with pytest.raises(SensorRobustError, match="Remove `replay` or `profile`"):
            sensor.with_profile(STEP)
    with pytest.raises(SensorRobustError, match="cannot take a profile"):
        load_sensor(fitted_project.spec_path, profile=STEP)
