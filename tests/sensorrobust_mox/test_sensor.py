import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_sensor, make_dataset, simulate
from pytest_sensorrobust import operators as op

BASELINE_GROWTH_BY_DAY_51 = {
    "SnO2Au_RGTO_1": 1.0,
    "SnO2Au_RGTO_2": 1.0,
    "SnO2Au_RGTO_3": 1.5367,
    "SnO2_RGTO_1": 2.58,
    "SnO2_RGTO_2": 2.76,
    "SnO2_RGTO_3": 2.76,
    "SnO2Au_NW_1": 2.0537,
    "SnO2Au_NW_2": 1.7644,
    "CuO_NW_1": 1.3028,
    "CuO_NW_2": 1.2455,
}
CHANNELS = list(BASELINE_GROWTH_BY_DAY_51)


@pytest.fixture(scope="module")
def ethanol_sensor():
    return load_sensor("mox", scenario="ethanol")


def simulate_first_readings(sensor, *perturbations):
    return simulate(sensor, *perturbations).groupby("exposure").first()[CHANNELS]


def compute_responses(sensor, *perturbations):
    return make_dataset(sensor, *perturbations).inputs


def test_early_life_drift_50_matches_paper_baselines(ethanol_sensor):
    ratios = simulate_first_readings(ethanol_sensor, op.early_life_drift(50)) / simulate_first_readings(ethanol_sensor)
    assert ratios.mean().to_dict() == pytest.approx(BASELINE_GROWTH_BY_DAY_51)


def test_third_gold_film_drifts_only_after_day_8(ethanol_sensor):
    fresh, day_8, day_9 = (
        simulate_first_readings(ethanol_sensor, op.early_life_drift(level))["SnO2Au_RGTO_3"] for level in (0, 7, 8)
    )
    assert day_8.equals(fresh)
    assert (day_9 > fresh).all()


def test_responses_stay_in_paper_ranges(ethanol_sensor):
    daily_responses = np.array(
        [compute_responses(ethanol_sensor, op.early_life_drift(level)).mean(axis=0) for level in range(51)]
    )
    gold_films, unresponsive, films, wires, erratic, steady = (
        daily_responses[:, columns] for columns in ([0, 2], 1, [3, 4, 5], [6, 7], 8, 9)
    )
    assert 0.88 <= gold_films.min() < gold_films.max() <= 0.96
    assert 0.81 <= films.min() < films.max() <= 0.89
    assert unresponsive.max() < 0.08
    assert (wires[-1] > wires[0]).all()
    assert 0.18 <= erratic.min() < 0.2 < 0.75 < erratic.max() <= 0.78
    assert erratic[7] == pytest.approx(0.54, abs=0.01)
    assert np.ptp(steady) < 0.05


def test_exposure_has_2_minutes_of_gas_and_13_of_recovery(ethanol_sensor):
    table = simulate(ethanol_sensor).query("exposure == 0").set_index("time")
    n_type, p_type = table["SnO2Au_NW_1"], table["CuO_NW_1"]
    assert table.index.tolist() == list(range(0, 900, 5))
    assert n_type.idxmin() == pytest.approx(120, abs=15)
    assert p_type.idxmax() == pytest.approx(120, abs=15)
    assert [n_type[895], p_type[895]] == pytest.approx([n_type[0], p_type[0]], rel=0.005)


def test_features_are_computed_from_perturbed_resistances(ethanol_sensor):
    drift = op.additive_drift(0.2, shape="ramp")
    exposures = simulate(ethanol_sensor, drift).groupby("exposure")
    n_type = exposures["SnO2_RGTO_1"].agg(lambda ohms: 1 - ohms.min() / ohms.iloc[0])
    p_type = exposures["CuO_NW_2"].agg(lambda ohms: ohms.max() / ohms.iloc[0] - 1)
    assert compute_responses(ethanol_sensor, drift)[:, [3, 9]] == pytest.approx(np.column_stack([n_type, p_type]))
    assert compute_responses(ethanol_sensor, drift)[-1, 3] < compute_responses(ethanol_sensor)[-1, 3] - 0.05


def test_features_cancel_constant_gain(ethanol_sensor):
    signals = ethanol_sensor.read({})
    scaled_signals = replace(signals, values=1.5 * signals.values)
    assert ethanol_sensor.features(scaled_signals).values == pytest.approx(ethanol_sensor.features(signals).values)
    assert getattr(ethanol_sensor, "features_have_memory", True)


def test_features_are_grouped_by_material():
    sensor = load_sensor("mox", channels=["CuO*", "SnO2_RGTO_2"])
    assert sensor.features(sensor.read({})).groups == {
        "CuO_NW": ("CuO_NW_1_response", "CuO_NW_2_response"),
        "SnO2_RGTO": ("SnO2_RGTO_2_response",),
    }


@pytest.mark.parametrize(
    ("split", "exposure_count", "days"), [("train", 45, {1, 2, 6}), ("test", 86, {26, 30, 37, 51})]
)
def test_splits_match_paper_counts_and_days(split, exposure_count, days):
    sensor = load_sensor("mox", split=split)
    classes = Counter(make_dataset(sensor).targets)
    assert (classes.total(), set(classes)) == (exposure_count, {"0", "0.5", "4.7", "7.9"})
    assert set(sensor.truth.columns["day"]) == days
    assert (np.diff(sensor.truth.time) > 0).all()


def test_beer_response_saturates_at_high_abv():
    dataset = make_dataset(load_sensor("mox", channels=["SnO2Au_RGTO_1"]))
    gaps = np.diff([dataset.inputs[dataset.targets == abv].mean() for abv in ("0", "0.5", "4.7", "7.9")])
    assert 0 < gaps[2] < gaps[:2].min() / 5


def test_response_increases_with_ethanol_ppm():
    dataset = make_dataset(load_sensor("mox", scenario="ethanol", ethanol_ppm=[30, 100, 300], repeats=1))
    assert dataset.targets.tolist() == [30, 100, 300]
    assert (np.diff(dataset.inputs, axis=0) > 0).all()


def test_early_life_drift_level_is_added_to_days():
    shifted = simulate_first_readings(load_sensor("mox", scenario="ethanol", days=[21]), op.early_life_drift(30))
    late = simulate_first_readings(load_sensor("mox", scenario="ethanol", days=[51]))
    assert shifted.mean().tolist() == pytest.approx(late.mean().tolist(), rel=0.01)


@pytest.mark.parametrize(("options", "level", "max_level"), [({"split": "test"}, 0.1, 0), ({"days": [1, 41]}, 11, 10)])
def test_early_life_drift_beyond_day_51_is_rejected(options, level, max_level):
    with pytest.raises(SensorRobustError, match=f"only up to day 51. Keep the level at or below {max_level},"):
        make_dataset(load_sensor("mox", **options), op.early_life_drift(level))


def test_site_blocking_scales_response(ethanol_sensor):
    assert compute_responses(ethanol_sensor, op.site_blocking(0.4)) == pytest.approx(
        0.6 * compute_responses(ethanol_sensor), abs=0.002
    )


def test_poisoning_is_proportional_to_dose(ethanol_sensor):
    response_ratios = (
        compute_responses(ethanol_sensor, op.poisoning(0.5))[:, 0] / compute_responses(ethanol_sensor)[:, 0]
    )
    assert response_ratios == pytest.approx(np.linspace(0.95, 0.5, 10), abs=0.005)


def test_heater_offset_reduces_baseline_and_response(ethanol_sensor):
    ratios = simulate_first_readings(ethanol_sensor, op.heater_offset(20)) / simulate_first_readings(ethanol_sensor)
    assert ratios["SnO2_RGTO_1"].mean() == pytest.approx(0.8413, abs=1e-4)  # exp(0.4 eV/k·(1/743.15 − 1/723.15))
    assert (compute_responses(ethanol_sensor, op.heater_offset(20)) < compute_responses(ethanol_sensor)).all()


@pytest.mark.parametrize("operator", [op.early_life_drift, op.site_blocking, op.heater_offset, op.poisoning])
def test_device_operator_changes_only_its_channel(ethanol_sensor, operator):
    clean = simulate(ethanol_sensor)[CHANNELS]
    for channel in CHANNELS:
        changed = (simulate(ethanol_sensor, operator({channel: 1e-6}))[CHANNELS] != clean).any()
        assert changed.index[changed].tolist() == [channel]


def test_noise_depends_on_seed_but_not_on_channel_selection():
    all_responses = compute_responses(load_sensor("mox", seed=3))
    assert np.array_equal(
        compute_responses(load_sensor("mox", seed=3, channels=["CuO_NW_2"]))[:, 0], all_responses[:, 9]
    )
    assert not np.isin(compute_responses(load_sensor("mox", seed=4)), all_responses).any()


def test_training_split_sets_span_and_is_disjoint_from_scored_data():
    sensor, train = load_sensor("mox"), load_sensor("mox", split="train")
    assert np.array_equal(compute_responses(sensor.training()), compute_responses(train))
    assert sensor.read({}).span.tolist() == np.ptp(train.read({}).values, axis=0).tolist()
    assert not np.isin(compute_responses(sensor), compute_responses(train)).any()


def test_unit_variation_is_equal_across_splits(ethanol_sensor):
    late = load_sensor("mox", scenario="ethanol", split="test")
    early_ratio, late_ratio = (
        simulate_first_readings(sensor.unit(2)).mean() / simulate_first_readings(sensor).mean()
        for sensor in (ethanol_sensor, late)
    )
    assert ethanol_sensor.unit(0) is ethanol_sensor
    assert early_ratio.std() > 0.05
    assert early_ratio.tolist() == pytest.approx(late_ratio.tolist(), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "wine"}, "scenario"),
        ({"days": [52]}, "<= 51"),
        ({"days": []}, "days"),
        ({"day": [3]}, "Did you mean 'days'"),
        ({"repeats": 10**9}, "at most 96 exposures of 15 minutes, got 4,000,000,000"),
        ({"channels": ["CuO_1"]}, "Did you mean 'CuO_NW_1'"),
        ({"ethanol_ppm": [100]}, 'no effect with scenario = "beer"'),
        ({"scenario": "ethanol", "ethanol_ppm": [float("nan")]}, "ethanol_ppm"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_sensor("mox", **options)


def test_sensor_module_does_not_import_sklearn_scipy_or_pandas():
    code = "import sys, sensorrobust_mox.sensor; sys.exit(bool({'sklearn', 'scipy', 'pandas'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
