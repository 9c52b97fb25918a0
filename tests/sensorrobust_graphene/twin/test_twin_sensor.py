import shutil

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_sensor, make_dataset, simulate
from pytest_sensorrobust import operators as op

CHANNELS = ["falling", "rising"]


def replace_text(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def load_twin(fitted_project):
    return lambda **options: load_sensor("twin", path=fitted_project.twin_path, **options)


@pytest.fixture
def project_copy(fitted_project, project):
    shutil.copytree(fitted_project.directory, project.directory, dirs_exist_ok=True)
    return project


@pytest.fixture(scope="module")
def recorded_table(fitted_project):
    return simulate(load_sensor(fitted_project.spec_path))


def compute_expected_response(fitted_project, recorded_table, sites):
    seconds = (recorded_table["time"] - recorded_table["time"][0]).dt.total_seconds().to_numpy()
    return fitted_project.simulate_response(seconds, recorded_table["ppb"].to_numpy(), sites)


def test_replay_at_level_0_equals_recording(load_twin, recorded_table):
    replay = load_twin(replay=True)
    assert simulate(replay).equals(recorded_table)
    assert np.array_equal(replay.read({"site_blocking": np.zeros(2)}).values, recorded_table[CHANNELS])


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize(
    ("perturbation", "sites"),
    [
        (op.site_blocking(0.25), [(-90, 4e-4, 0.03), (-45, 2e-5, 8e-4)]),
        (op.splitting_factor_shift(0.5), [(-90, 4e-4, 0.03), (-90, 2e-5, 8e-4)]),
        # 1e12·(rate/1e12)^(300/305)
        (op.heater_offset(5), [(-120, 4e-4, 0.04998), (-60, 2e-5, 1.4145e-3)]),
    ],
    ids=["blocking", "splitting", "heater"],
)
def test_device_operators_match_simulation_of_changed_parameters(
    load_twin, fitted_project, recorded_table, replay, perturbation, sites
):
    sensor = load_twin(replay=replay, channels=["falling"], celsius=26.85)
    change = (simulate(sensor, perturbation) - simulate(sensor))["falling"].to_numpy()
    nominal_response = compute_expected_response(fitted_project, recorded_table, fitted_project.sites["falling"])
    expected = compute_expected_response(fitted_project, recorded_table, sites) - nominal_response
    assert np.abs(expected).max() > 10
    assert change == pytest.approx(expected, abs=0.5)


def test_poisoning_is_proportional_to_dose(load_twin, fitted_project, recorded_table):
    change = (simulate(load_twin(), op.poisoning(0.5)) - simulate(load_twin()))["rising"].to_numpy()
    dose = (recorded_table["ppb"] * recorded_table["time"].diff().dt.total_seconds().fillna(0)).cumsum().to_numpy()
    nominal_response = compute_expected_response(fitted_project, recorded_table, fitted_project.sites["rising"])
    assert change == pytest.approx(-0.5 * dose / dose[-1] * nominal_response, abs=0.2)


def test_simulation_has_recorded_rows_and_independent_noise(load_twin, fitted_project, recorded_table):
    simulated = simulate(load_twin())
    assert simulated.drop(columns=CHANNELS).equals(recorded_table.drop(columns=CHANNELS))
    assert (simulated["rising"] - recorded_table["rising"]).std() == pytest.approx(0.3 * 2**0.5, rel=0.15)
    assert np.array_equal(
        make_dataset(load_twin()).targets, make_dataset(load_sensor(fitted_project.spec_path)).targets
    )
    assert simulate(load_twin(channels=["rising"]))["rising"].equals(simulated["rising"])
    assert not simulate(load_twin(seed=1))["rising"].equals(simulated["rising"])


def test_noise_preserves_residual_correlations(project):
    table = project.make_table(sites={"a": project.sites["rising"], "b": project.sites["rising"]})
    common_noise = np.convolve(
        np.random.default_rng(2).normal(0, 1, 601), [1, 1], "valid"
    )  # Lag-1 autocorrelation of 0.5.
    project.write_recording(
        table.assign(a=table["a"] + common_noise, b=table["b"] - common_noise), ["a", "b"]
    ).fit_twin()
    noise = simulate(load_sensor("twin", path=project.twin_path, profile=[(50_000, 0)]))[-4000:]
    assert noise["a"].std() == pytest.approx(1.45, rel=0.15)
    assert noise["a"].autocorr() == pytest.approx(0.48, abs=0.1)
    assert noise["a"].corr(noise["b"]) == pytest.approx(-0.96, abs=0.03)


def test_new_profile_reaches_langmuir_equilibrium(load_twin):
    sensor = load_twin(profile=[(100, 0), (2000, 50)], step_s=2)
    table = simulate(sensor)
    assert table["ppb"].tolist() == [0] * 50 + [50] * 1000
    assert table["rising"][-200:].mean() == pytest.approx(1000 + 50 * 0.01 / (0.01 + 0.01), abs=0.3)
    assert (table["RH"] == 45).all()
    assert "extrapolated" not in sensor.name
    assert "extrapolated" in load_twin(profile=[(100, 101)]).name


@pytest.mark.parametrize("replay", [False, True])
def test_training_sensor_matches_recording_training_rows(load_twin, fitted_project, replay):
    expected = make_dataset(load_sensor(fitted_project.spec_path).training())
    actual = make_dataset(load_twin(replay=replay).training())
    assert np.array_equal(actual.targets, expected.targets)
    assert actual.inputs == pytest.approx(expected.inputs, abs=0 if replay else 2)
    blocked = make_dataset(load_twin(replay=replay).training(), op.site_blocking(1))
    assert blocked.inputs[:, :2] == pytest.approx(np.full((len(expected.inputs), 2), 1000), abs=1.5)


@pytest.mark.parametrize("replay", [False, True])
def test_units_vary_by_a_few_percent(load_twin, replay):
    sensor = load_twin(replay=replay)
    peaks = np.array([simulate(sensor.unit(index))["rising"].nlargest(30).mean() - 1000 for index in range(20)])
    assert sensor.unit(0) is sensor
    assert 0.015 < peaks.std() / peaks[0] < 0.06
    assert simulate(sensor.unit(3)).equals(simulate(sensor.unit(3)))


def test_builtin_features_are_raw_signals_without_memory(load_twin):
    for sensor in load_twin(), load_twin().training():
        signals = sensor.read({})
        assert np.array_equal(sensor.features(signals).values, signals.stack_inputs().values)
        assert not sensor.features_have_memory


def test_initial_coverage_in_clean_air_is_unaffected_by_site_blocking(project_copy):
    replace_text(project_copy.twin_path, "initial_coverage = 0.0", "initial_coverage = 0.5")
    sensor = load_sensor("twin", path=project_copy.twin_path)
    assert simulate(sensor)["rising"][0] == pytest.approx(1025, abs=1.5)
    assert simulate(sensor, op.site_blocking(0.5))["rising"][0] == simulate(sensor)["rising"][0]


def test_only_replay_requires_recording(project_copy, load_twin):
    project_copy.csv_path.unlink()
    project_copy.spec_path.unlink()
    assert simulate(load_sensor("twin", path=project_copy.twin_path)).equals(simulate(load_twin()))
    with pytest.raises(SensorRobustError, match=r"requires log\.sensor\.toml"):
        load_sensor("twin", path=project_copy.twin_path, replay=True)


def test_replay_rejects_changed_recording(project_copy, recorded_table):
    project_copy.csv_path.write_bytes(project_copy.csv_path.read_bytes().replace(b"\n", b"\r\n"))
    assert simulate(load_sensor("twin", path=project_copy.twin_path, replay=True)).equals(recorded_table)
    project_copy.csv_path.write_text(project_copy.csv_path.read_text().replace(",30.0,", ",31.0,", 1))
    with pytest.raises(SensorRobustError, match=r"has changed since twin\.toml was fitted"):
        load_sensor("twin", path=project_copy.twin_path, replay=True)


def test_spec_that_replays_itself_is_rejected(project_copy):
    project_copy.spec_path.write_text('[sensor]\nkind = "twin"\npath = "twin.toml"\nreplay = true')
    with pytest.raises(SensorRobustError, match="describes the recording, not a twin"):
        load_sensor(project_copy.spec_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "format 2.*Upgrade"),
        ("format = 1", "", "`format` must be 1, got None"),
        ("format = 1", "format", "not a valid twin file"),
        ("desorption = ", "desorption = -", "desorption"),
        ("drift_per_s = 0.0", "drift_per_s = nan", "drift_per_s"),
        ("drift_per_s", "drift", "unknown field `drift`"),
        ("channels.rising", "channels.other", r"must have the same channels, got \['falling', 'other'\]"),
        ('profile = "', 'profile = "AAAA', "not a valid twin file"),
    ],
)
def test_invalid_twin_file_is_rejected(project_copy, old, new, message):
    replace_text(project_copy.twin_path, old, new)
    with pytest.raises(SensorRobustError, match=message):
        load_sensor("twin", path=project_copy.twin_path)


@pytest.mark.parametrize(
    ("options", "perturbations", "message"),
    [
        ({"replay": True, "profile": [(100, 1)]}, [], "Remove `replay` or `profile`"),
        ({"replay": True, "step_s": 1}, [], "Remove `replay` or `step_s`"),
        ({"profile": [(1e10, 1)]}, [], "1 to 2,000,000 rows"),
        ({"profile": [(100, 0), (1, 50), (100, 0)]}, [], r"phase \['1s', 50\] of ppb has no row"),
        ({"profile": [(100, -1)]}, [], "at least 0, got ppb = -1"),
        ({"profile": []}, [], "must be a list of 1 to"),
        ({}, [op.heater_offset(5)], "Set `celsius`"),
        ({}, [op.splitting_factor_shift(-0.1)], "at least 2 site classes .* got 1 .* on channel 'rising'"),
        ({"channels": ["falling"]}, [op.splitting_factor_shift(3)], "strong-binding sites exceed the total site count"),
    ],
)
def test_twin_rejects_unsupported_options_and_perturbations(load_twin, options, perturbations, message):
    with pytest.raises(SensorRobustError, match=message):
        simulate(load_twin(**options), *perturbations)


@pytest.mark.parametrize(
    ("parameter", "options", "perturbations"),
    [
        ("sites[0].desorption", {"celsius": 25}, [op.heater_offset(5)]),
        ("sites[0].gain", {}, [op.splitting_factor_shift(0.1)]),
        ("exponent", {"profile": [(100, 12.3)]}, []),
        ("sites[0].gain", {"profile": [(100, 101)]}, []),
    ],
)
def test_twin_rejects_operations_that_depend_on_undetermined_parameters(
    project_copy, parameter, options, perturbations
):
    replace_text(project_copy.twin_path, "rising = []", f'rising = ["{parameter}"]')
    with pytest.raises(SensorRobustError, match="of channel 'rising', which the recording does not determine"):
        simulate(load_sensor("twin", path=project_copy.twin_path, **options), *perturbations)
    assert "falling" in simulate(
        load_sensor("twin", path=project_copy.twin_path, channels=["falling"], **options), *perturbations
    )
    assert "rising" in simulate(load_sensor("twin", path=project_copy.twin_path, profile=[(100, 0), (100, 30)]))


@pytest.mark.parametrize("operator", [op.site_blocking, op.poisoning])
def test_site_loss_requires_determined_baseline_or_clean_air_start(project_copy, monkeypatch, operator):
    replace_text(project_copy.twin_path, "rising = []", 'rising = ["baseline"]')
    assert "rising" in simulate(load_sensor("twin", path=project_copy.twin_path), operator(0.1))
    monkeypatch.setattr("sensorrobust_graphene.twin.shared_state._MAX_CLEAN_AIR_FRACTION", -1)
    with pytest.raises(SensorRobustError, match="Record from clean air"):
        simulate(load_sensor("twin", path=project_copy.twin_path), operator(0.1))
