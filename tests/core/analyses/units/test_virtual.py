from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pytest_sensorrobust import Bench, SensorRobustError, load_model, load_sensor, make_dataset
from pytest_sensorrobust._analyses.units.virtual import build_virtual_units

COEFFICIENTS = {"A": (-5, 1, 0), "B": (-3, 1, 0), "C": (-8, 1, 0), "D": (-4, 1, 0)}


def read_units(units):
    return np.array([unit.read({}).values for unit in units])


def test_offsets_follow_the_predictive_t_distribution(make_fleet):
    offsets = [-5, -3, -8, -4]
    units = build_virtual_units(make_fleet(COEFFICIENTS, trained_units=("C",)), 2000)
    sampled_offsets = (read_units(units) - units[0].base.read({}).values)[:, 0, 0] - 8
    predictive_distribution = stats.t(3, np.mean(offsets), np.std(offsets, ddof=1) * np.sqrt(1 + 1 / 4))
    assert stats.kstest(sampled_offsets, predictive_distribution.cdf).pvalue > 0.01
    assert stats.kstest(sampled_offsets, stats.norm(np.mean(offsets), np.std(offsets, ddof=1)).cdf).pvalue < 1e-4


def test_correlation_between_channels_is_shrunk_for_few_units(make_fleet):
    # The difference between channels a and b is the same in all four units.
    units = build_virtual_units(make_fleet(COEFFICIENTS, trained_units=("A",)), 200)
    offsets = (read_units(units) - units[0].base.read({}).values)[:, 0]
    assert 0.2 < stats.spearmanr(*offsets.T).statistic < 0.6


def test_virtual_unit_depends_on_the_seed_and_not_on_the_count(make_fleet):
    short_sequence, long_sequence = (
        read_units(build_virtual_units(make_fleet(COEFFICIENTS), count)) for count in (3, 20)
    )
    np.testing.assert_array_equal(short_sequence, long_sequence[:3])
    assert not np.allclose(short_sequence, read_units(build_virtual_units(make_fleet(COEFFICIENTS, seed=1), 3)))


@pytest.mark.parametrize("collocated", [True, False])
def test_virtual_units_are_invariant_to_unit_names_and_order(make_fleet, collocated):
    fleet = make_fleet(COEFFICIENTS, collocated=collocated, noise_std=0.1)
    renamed = make_fleet(
        {"_" * index + name: COEFFICIENTS[name] for index, name in enumerate("CADB")},
        collocated=collocated,
        noise_std=0.1,
    )
    renamed.signals = replace(renamed.signals, channels=("b", "a"), values=renamed.signals.values[:, ::-1])
    expected = read_units(build_virtual_units(fleet, 9))
    np.testing.assert_allclose(read_units(build_virtual_units(renamed, 9))[..., ::-1], expected, atol=1e-7)


def test_virtual_unit_is_a_single_device_based_on_the_trained_unit(make_fleet):
    fleet = make_fleet(COEFFICIENTS, trained_units=("B",))
    unit = build_virtual_units(fleet, 1)[0]
    assert (unit.truth.units, unit.truth.trained_until) == ({}, fleet.truth.trained_until)
    np.testing.assert_array_equal(unit.base.read({}).values, fleet.signals.values[400:800])
    assert unit.read({}).span.tolist() == [10, 10]
    # Windows extend into the training rows.
    result = Bench(load_model(lambda inputs: inputs[:, -1, 0] + 3, window=5), unit.base).evaluate()
    assert (result.rows, result.mae) == (200, pytest.approx(0))


def test_untrained_units_are_bases_if_the_trained_unit_has_no_scored_rows(make_fleet):
    fleet = make_fleet(
        COEFFICIENTS, trained_units=("A",), trained_until=None, is_training=np.arange(1600) < 400, skip_units=("D",)
    )
    assert sorted(build_virtual_units(fleet, 1).base_names) == ["B", "C"]


def test_make_dataset_uses_different_virtual_units_than_checks(make_fleet):
    fleet = make_fleet(COEFFICIENTS)
    # With one column, checks and `make_dataset` draw from the same distribution.
    fleet.signals = replace(
        fleet.signals, channels=("a",), values=fleet.signals.values[:, :1], covariates={}, span=np.array([10.0])
    )
    original_dataset, augmented_dataset = make_dataset(fleet), make_dataset(fleet, units=30)
    np.testing.assert_array_equal(augmented_dataset.targets, np.tile(original_dataset.targets[:200], 30))
    offsets = augmented_dataset.inputs[::200, 0] - original_dataset.inputs[0, 0]
    check_offsets = read_units(build_virtual_units(fleet, 30))[:, 0, 0] - original_dataset.inputs[0, 0]
    assert offsets.std() > 1
    assert np.abs(offsets[:, None] - check_offsets).min() > 1e-6


def test_make_dataset_uses_simulated_units_for_a_simulator():
    training = load_sensor("mox").training()
    dataset = make_dataset(training, units=3)
    assert dataset.inputs.shape == (135, 10)
    assert not np.allclose(dataset.inputs[:45], dataset.inputs[45:90])
    np.testing.assert_array_equal(dataset.targets, np.tile(make_dataset(training).targets, 3))


@pytest.mark.parametrize("units", [0, 1001, 2.5, True])
def test_make_dataset_rejects_an_invalid_unit_count(make_fleet, units):
    with pytest.raises(SensorRobustError, match="an integer from 1 to 1,000"):
        make_dataset(make_fleet(COEFFICIENTS), units=units)


def test_field_score_increases_with_the_measured_variation(make_fleet):
    def compute_field_score(offset_step):
        fleet = make_fleet(
            {name: (-5 + offset_step * multiple, 1, 0) for name, multiple in zip("ABC", (0, -1, 1), strict=True)},
            trained_units=("A",),
        )
        fleet.signals.values[600:800] = fleet.signals.values[1000:] = np.nan  # Only the trained unit is scored.
        return Bench(lambda inputs: inputs[:, 0] + 5, fleet).field_score()

    assert compute_field_score(0) < 1.5
    assert (
        10 < compute_field_score(10) < 25
    )  # A Student-t with 2 degrees of freedom and scale 11.5 has a mean absolute value of 16.
