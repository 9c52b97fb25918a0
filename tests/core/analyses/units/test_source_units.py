"""The real units that define the virtual units of checks and of `make_dataset`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_sensor, make_dataset
from pytest_sensorrobust._analyses.units.description import describe_unit_variation
from pytest_sensorrobust._analyses.units.source_units import compute_optimism_factor, select_source_units
from pytest_sensorrobust._analyses.units.unit_views import UnitView
from pytest_sensorrobust._analyses.units.virtual import build_virtual_units

ROW_COUNT = 40
GAS = 1 + np.arange(ROW_COUNT) * 7 % ROW_COUNT / 4
OPTIONS = {"channels": ["c*"], "target": "gas", "time": "time", "unit_id": "unit"}
OFFSETS = np.array([[-5, -6], [-3, -4], [-8, -3], [-4, -7], [-9, -2], [-2, -5], [-6, -9], [-7, -8]], float)


def build_frame(offsets):
    """Return units u0, u1… whose channels read the gas plus `offsets`, which is (units, channels)."""
    readings = (offsets[:, None] + GAS[:, None]).reshape(-1, offsets.shape[1])
    return (
        pd.DataFrame(readings)
        .add_prefix("c")
        .assign(
            time=np.tile(np.arange(ROW_COUNT), len(offsets)),
            gas=np.tile(GAS, len(offsets)),
            unit=np.repeat(list_names(len(offsets)), ROW_COUNT),
        )
    )


def list_names(count):
    return [f"u{index}" for index in range(count)]


def load_fleet(offsets, trained_count=0):
    options = OPTIONS | {"trained_units": list_names(trained_count), "trained_until": ROW_COUNT // 2}
    return load_sensor("recording", data=build_frame(offsets), **options)


def sample_offsets(fleet, count):
    return np.array([unit.read({}).values[0] - GAS[0] for unit in build_virtual_units(fleet, count)])


def assert_predictive_distribution(samples, offsets, factor=1):
    scale = factor * offsets.std(ddof=1) * np.sqrt(1 + 1 / len(offsets))
    assert stats.kstest(samples, stats.t(len(offsets) - 1, offsets.mean(), scale).cdf).pvalue > 0.01


def test_training_data_does_not_depend_on_untrained_units():
    changed_offsets = np.vstack([OFFSETS[:3], -10 * OFFSETS[3:6]])
    expected = make_dataset(load_fleet(OFFSETS, 3).training(), units=20).inputs
    actual = make_dataset(load_fleet(changed_offsets, 3).training(), units=20).inputs
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("use_training_sensor", [True, False])
def test_training_units_follow_the_trained_units_without_widening(use_training_sensor):
    fleet = load_fleet(OFFSETS, 4)
    dataset = make_dataset(fleet.training() if use_training_sensor else fleet, units=1000)
    assert_predictive_distribution((dataset.inputs[:, 0] - dataset.targets)[:: ROW_COUNT // 2], OFFSETS[:4, 0])


def test_make_dataset_measures_only_the_rows_of_a_view():
    training = load_fleet(OFFSETS, 4).training()
    rows = np.arange(3 * ROW_COUNT // 2)
    view = UnitView(training, training.read({}).take(rows), training.truth.take(rows), "fold")
    expected = make_dataset(load_fleet(OFFSETS, 3).training(), units=10).inputs
    np.testing.assert_allclose(make_dataset(view, units=10).inputs, expected)


@pytest.mark.parametrize(("trained_count", "actual"), [(1, r"1 \(u0\)"), (2, r"2 \(u0, u1\)")])
def test_make_dataset_rejects_fewer_than_three_trained_units(trained_count, actual):
    fleet = load_fleet(OFFSETS, trained_count)
    for sensor in (fleet, fleet.training()):
        with pytest.raises(SensorRobustError, match=f"three trained units.*got {actual}.*Add units to `trained_units`"):
            make_dataset(sensor, units=5)


def test_check_draws_from_the_untrained_units():
    fleet = load_fleet(OFFSETS, 3)
    assert_predictive_distribution(sample_offsets(fleet, 1500)[:, 0], OFFSETS[3:, 0])
    assert describe_unit_variation(fleet) == [
        "Virtual units are drawn from the 5 measured units that the model was not trained on (u3, u4, u5, u6, u7)."
    ]


@pytest.mark.parametrize("trained_count", [0, 5])
def test_check_widens_the_distribution_if_all_units_are_trained(trained_count):
    offsets = np.tile(OFFSETS[:5], 4)[:, :7]
    fleet = load_fleet(offsets, trained_count)
    # The effective rank is 4 × 6 ÷ 10, and half of it is fitted: 1 ÷ (1 − 1.2 ÷ 4).
    assert_predictive_distribution(sample_offsets(fleet, 1500)[:, 0], offsets[:, 0], factor=10 / 7)
    assert describe_unit_variation(fleet) == [
        "Virtual units are drawn from all 5 measured units (u0, u1, u2, u3, u4), with the spread widened × 1.43 for a "
        "model trained on 5 of them."
    ]


def test_single_channel_has_no_optimism():
    assert compute_optimism_factor(unit_count=5, trained_count=5, column_count=1) == 1


@pytest.mark.parametrize(
    ("unit_count", "trained_count", "expected_count"),
    [(8, 1, 8), (5, 2, 5), (6, 2, 4), (9, 5, 9), (10, 5, 5), (29, 20, 29), (30, 20, 10)],
)
def test_untrained_units_are_the_source_if_there_are_enough(unit_count, trained_count, expected_count):
    source = select_source_units(load_fleet(np.resize(OFFSETS, (unit_count, 2)), trained_count))
    assert len(source.names) == expected_count
    assert (source.scale > 1) == (trained_count > 1 and expected_count == unit_count)


def test_outlying_trained_unit_stays_in_the_source():
    assert len(select_source_units(load_fleet(np.vstack([[500, -5], OFFSETS]), 3)).names) == 9


@pytest.mark.parametrize(
    ("trained_slice", "expected"),
    [(slice(3), (5, 0, False)), (slice(2, 5), (5, 2, True)), (slice(3, 8), (5, 5, True)), (slice(3, 4), (5, 1, False))],
    ids=["disjoint", "overlapping", "equal", "one unit"],
)
def test_units_of_trained_on_count_as_trained(tmp_path, trained_slice, expected):
    frame = build_frame(OFFSETS)
    is_training = frame.time < ROW_COUNT // 2
    frame[is_training & frame.unit.isin(list_names(8)[trained_slice])].to_csv(tmp_path / "train.csv", index=False)
    frame[~is_training & (frame.unit >= "u3")].to_csv(tmp_path / "test.csv", index=False)
    source = select_source_units(
        load_sensor("recording", path=tmp_path / "test.csv", trained_on=tmp_path / "train.csv", **OPTIONS)
    )
    assert (len(source.names), source.trained_count, source.scale > 1) == expected


def test_files_of_trained_on_may_be_the_same_devices(tmp_path):
    frame = build_frame(np.pi * OFFSETS[:5])  # No row occurs twice.
    for (name, is_training), rows in frame.groupby(["unit", frame.time < ROW_COUNT // 2]):
        rows.drop(columns="unit").to_csv(tmp_path / f"{'train' if is_training else 'test'}_{name}.csv", index=False)
    options = OPTIONS | {"unit_id": "file", "path": tmp_path / "test_*.csv", "trained_on": tmp_path / "train_*.csv"}
    source = select_source_units(load_sensor("recording", **options))
    assert (source.trained_count, source.scale) == (5, pytest.approx(1 / 0.9))


def test_model_that_cancels_the_offsets_of_its_trained_units_fails_the_yield():
    # The offsets of the trained units cancel in the mean of both channels. Those of the others do not.
    offsets = np.array([[-4, 4], [0, 0], [4, -4], [-1.5, -1], [0.5, 2], [2, 1], [-1, -2]]) - 20
    result = Bench(lambda inputs: inputs.mean(axis=1) + 20, load_fleet(offsets, 3)).evaluate()
    result.require(max_mae=8, units=100, min_yield=0.9)
    with pytest.raises(GateFailure, match="min_yield"):
        result.require(max_mae=1, units=100, min_yield=0.5)


@pytest.mark.parametrize(("unit_count", "trained_count"), [(8, 8), (8, 6), (9, 4)])
def test_90th_percentile_covers_new_units_of_a_hardened_model(unit_count, trained_count):
    coverages = []
    for seed in range(30):
        fleet = load_fleet(np.random.default_rng(seed).normal(-10, 1, (unit_count, 10)), trained_count).with_seed(seed)
        dataset = make_dataset(fleet.training(), units=40)
        design = np.column_stack([dataset.inputs, np.ones(len(dataset.inputs))])
        *weights, intercept = np.linalg.lstsq(design, dataset.targets)[0]
        # The error at the mean gas is linear in the offsets, so its distribution on new units is normal.
        bias = intercept + GAS.mean() * (sum(weights) - 1)
        forecast = np.quantile(np.abs(sample_offsets(fleet, 100) @ weights + bias), 0.9)
        error_distribution = stats.norm(bias - 10 * sum(weights), np.linalg.norm(weights))
        coverages.append(error_distribution.cdf(forecast) - error_distribution.cdf(-forecast))
    assert 0.85 < np.mean(coverages) < 0.97
