import numpy as np
import pytest

from pytest_sensorrobust import (
    Bench,
    GateFailure,
    Profile,
    SensorRobustError,
    load_sensor,
    make_dataset,
    simulate,
)
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, stuck_channel
from pytest_sensorrobust.strategies import profiles

HIGH = Profile({"CO": [("30min", 0), ("10min", 400)]})
TEN_HOURS = Profile({"CO": [("5h", 1), ("5h", 1, 301)]})


def test_evaluate_scores_rows_of_profile_with_default_span(make_ideal_bench):
    bench = make_ideal_bench()
    assert bench.evaluate(multiplicative_drift(0.1), profile=HIGH).mae == pytest.approx(40 * 10 / 40)
    assert bench.evaluate(additive_drift(0.1), profile={"CO": [["40min", 400]]}).mae == pytest.approx(10)
    assert bench.evaluate().rows == 120


def test_sweep_tolerance_and_lifetime_take_profile(make_ideal_bench):
    bench = make_ideal_bench()
    assert bench.sweep(multiplicative_drift, 0, 0.2, steps=3, profile=HIGH).peak_error == pytest.approx([0, 40, 80])
    tolerance = bench.tolerance(multiplicative_drift, -0.5, 0.5, profile=HIGH, max_peak_error=40.1)
    assert tolerance == pytest.approx((-0.1, 0.1), abs=0.001)
    lifetime = bench.lifetime(multiplicative_drift(0.1), profile=TEN_HOURS, by="1h", max_peak_error=13)
    assert lifetime.total_seconds() == 7 * 3600


def test_lifetime_ends_before_fault_that_starts_later(make_ideal_bench):
    fault = stuck_channel(1, value=-99, start="270min")
    lifetime = make_ideal_bench().lifetime(fault, profile=TEN_HOURS, by="1h", max_peak_error=1)
    assert lifetime.total_seconds() == 4 * 3600


def test_rows_of_one_profile_are_not_reused_for_another_with_missing_features():
    channel = {"reading": {"sensitivity": {"CO": 1}}}
    sensor = load_sensor(
        "datasheet",
        step=60,
        target="CO",
        profile=HIGH,
        channel=channel,
        features=lambda raw: raw.where(raw.cummax() > 0),
    )
    bench = Bench(lambda rows: rows[:, 0], sensor.with_profile(TEN_HOURS))
    profiles_in_order = [{"CO": [["40min", 5]]}, HIGH, {"CO": [["40min", 7]]}, {"CO": [["50min", 7]]}]
    assert [bench.evaluate(profile=profile).rows for profile in profiles_in_order] == [40, 10, 40, 50]


def test_units_get_profile(make_ideal_bench):
    table = make_ideal_bench().evaluate(multiplicative_drift(0.1), profile=HIGH).metrics(units=3)
    assert table["rows"].tolist() == [40] * 3
    assert table["peak_error"].between(36, 44).all()


def test_failure_names_profile_and_replays_it(make_ideal_bench):
    with pytest.raises(GateFailure) as failure:
        make_ideal_bench().evaluate(multiplicative_drift(0.1), profile=HIGH).require(max_mae=1)
    assert "under CO 0 for 30min, then 400 for 10min: mae is 10" in str(failure.value)
    assert f"evaluate(multiplicative_drift(0.1), profile={HIGH!r}).require(max_mae=1)" in str(failure.value)


def test_limit_that_fixed_profile_leaves_undefined_fails(make_ideal_bench):
    with pytest.raises(GateFailure, match="r2 is undefined"):
        make_ideal_bench().evaluate(profile={"CO": [["1h", 5]]}).require(min_r2=0.9)


def test_model_is_probed_on_profile_if_default_output_is_constant():
    channel = {"reading": {"sensitivity": {"CO": 1}}}
    sensor = load_sensor("datasheet", step=60, target="CO", profile={"CO": [["1h", 0]]}, channel=channel)
    bench = Bench(lambda rows: rows[:, 0] - rows[:, 0].mean(), sensor)
    with pytest.raises(SensorRobustError, match="depends on the other rows"):
        bench.evaluate(profile=HIGH)


def test_profile_on_sensor_without_simulator_is_rejected(make_bench):
    with pytest.raises(SensorRobustError, match="array cannot take a profile"):
        make_bench().evaluate(profile=HIGH)


def test_require_points_profile_to_evaluate(make_ideal_bench):
    with pytest.raises(SensorRobustError, match=r"pass it to evaluate\(\)"):
        make_ideal_bench().evaluate().require(profile=HIGH, max_mae=1)


def test_spec_check_takes_profile_and_reports_it(cell_project):
    checks = '[check.high]\nprofile = { CO = [["1h", 160]] }\nrequire = { max_mae = 1 }'
    result, check = cell_project.run_spec(checks, "wraps_at_150")
    assert (result.ret, check["limits"][0]["value"], check["rows"]) == (1, 150, 60)
    assert check["profiles"][check["points"][0]["profile"]]["phases"] == {"CO": [["1h", 160]]}
    assert cell_project.run_model("exact")[0].ret == 0


def test_simulate_and_make_dataset_take_profile(ideal_sensor):
    frame = simulate(ideal_sensor, additive_drift(0.1), profile=HIGH)
    assert frame["reading"].tolist() == [10] * 30 + [410] * 10
    assert make_dataset(ideal_sensor, window=11, profile=HIGH).inputs.shape == (30, 11, 1)


def test_make_dataset_draws_seeded_profiles_without_windows_across_them(ideal_sensor):
    strategy = profiles({"CO": (0, 200)}, duration="1h", min_phase="2min")
    dataset = make_dataset(ideal_sensor, window=5, profiles=strategy, count=12)
    assert dataset.inputs.shape == (12 * 56, 5, 1)
    assert np.array_equal(dataset.inputs[:, -1, 0], dataset.targets)
    assert len(np.unique(dataset.targets.reshape(12, -1), axis=0)) > 9
    table = {"ranges": {"CO": [0, 200]}, "duration": "1h", "min_phase": "2min"}
    assert np.array_equal(make_dataset(ideal_sensor, window=5, profiles=table, count=12).inputs, dataset.inputs)
    assert len(make_dataset(ideal_sensor, multiplicative_drift(0.1), profiles=table, count=12, units=2).inputs) == 1440


def test_training_profiles_have_other_noise_than_each_other_and_checks():
    channel = {"reading": {"sensitivity": {"CO": 1}, "noise": 1}}
    sensor = load_sensor("datasheet", step=60, target="CO", profile=HIGH, channel=channel)
    first, second = make_dataset(sensor, profiles=[HIGH, HIGH]).inputs.reshape(2, -1)
    checked = make_dataset(sensor, profile=HIGH).inputs.ravel()
    assert len({*first, *second, *checked}) == 120


@pytest.mark.parametrize(
    "keywords",
    [{"count": 3}, {"profile": HIGH, "profiles": [HIGH]}, {"profiles": HIGH}, {"profiles": [HIGH], "count": 2}],
)
def test_make_dataset_rejects_contradictory_profile_arguments(ideal_sensor, keywords):
    with pytest.raises(SensorRobustError, match="`profiles`"):
        make_dataset(ideal_sensor, **keywords)
