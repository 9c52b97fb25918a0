from dataclasses import replace

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_sensor
from pytest_sensorrobust._analyses.units.variation import GAIN, measure_variation
from pytest_sensorrobust._analyses.units.virtual import build_virtual_units

COEFFICIENTS = {"A": (0, 1, 0), "B": ([2, -1], [1.2, 0.9], [0.3, 0]), "C": ([-3, 1], [0.7, 1.1], [0, -0.2])}


def convert_unit(fleet, source_name, destination_name):
    """Return the signals of `source_name`, and the same signals converted to `destination_name`."""
    variation, signals = measure_variation(fleet), fleet.read({})
    source_signals = signals.take(np.arange(400) + fleet.truth.units[source_name])
    return source_signals, variation.convert_signals(
        source_signals,
        variation.compute_mean_coefficients((source_name,)),
        variation.compute_mean_coefficients((destination_name,)),
    )


def assert_converts_a_to_b(fleet, atol):
    source_signals, actual = convert_unit(fleet, "A", "B")
    expected = [2, -1] + source_signals.values * [1.2, 0.9] + np.outer(source_signals.covariates["T"], [0.3, 0])
    expected = np.where(
        measure_variation(fleet).is_non_negative[:2], np.maximum(expected, 0.1 * source_signals.values), expected
    )
    np.testing.assert_allclose(actual.values, expected, atol=atol)


@pytest.mark.parametrize("has_target", [True, False])
def test_collocated_units_are_measured_with_or_without_a_target(make_fleet, has_target):
    fleet = make_fleet(COEFFICIENTS, has_target=has_target)
    assert measure_variation(fleet).is_collocated
    assert_converts_a_to_b(fleet, 1e-4)


def test_units_at_different_sites_are_aligned_by_target(make_fleet):
    fleet = make_fleet(COEFFICIENTS, collocated=False, gas_ranges={"B": (4, 14), "C": (0, 7)})
    assert not measure_variation(fleet).is_collocated
    assert_converts_a_to_b(fleet, 0.05)


def test_missing_rows_of_one_unit_do_not_bias_other_units(make_fleet):
    fleet = make_fleet(COEFFICIENTS)
    fleet.signals.values[800:][fleet.truth.targets[800:, 0] > 4] = np.nan
    assert_converts_a_to_b(fleet, 0.01)


def test_time_alignment_tolerates_a_clock_offset(make_fleet):
    fleet = make_fleet(COEFFICIENTS, has_target=False)
    fleet.truth.time[400:800] += np.timedelta64(700, "s")
    assert_converts_a_to_b(fleet, 1e-4)


def test_scored_rows_do_not_affect_coefficients(make_fleet):
    fleet = make_fleet(COEFFICIENTS)
    fleet.signals.values[600:800] += 100
    assert_converts_a_to_b(fleet, 1e-4)


def test_measure_variation_recovers_per_unit_covariate_offset(make_fleet):
    fleet = make_fleet(COEFFICIENTS)
    fleet.signals.covariates["T"][400:800] += 1.5
    source_signals, actual = convert_unit(fleet, "A", "B")
    np.testing.assert_allclose(actual.covariates["T"], source_signals.covariates["T"] + 1.5, atol=1e-6)
    assert_converts_a_to_b(fleet, 1e-4)


def test_constant_and_missing_channels_give_finite_coefficients(make_fleet):
    fleet = make_fleet(COEFFICIENTS | {"D": (1, 1, 0)})
    fleet.signals.values[:, 1] = 7
    fleet.signals.values[1200:, 0] = np.nan
    values = np.array([unit.read({}).values for unit in build_virtual_units(fleet, 8)])
    np.testing.assert_allclose(values[..., 1], 7)
    assert np.isfinite(measure_variation(fleet).coefficients).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"collocated": False, "has_target": False}, "no comparable rows.*A, B, C.*Set `target`"),
        ({"time": None, "has_target": False}, "no comparable rows"),
        ({"collocated": False, "gas_ranges": {"C": (20, 30)}}, "no rows comparable with the other units.*: C\\."),
        ({"is_training": np.arange(1200) < 800}, r"three units.*before `trained_until`.*only 2 \(A, B\)"),
    ],
)
def test_unmeasurable_fleet_is_rejected(make_fleet, options, message):
    with pytest.raises(SensorRobustError, match=message):
        build_virtual_units(make_fleet(COEFFICIENTS, **options), 5)


def test_unit_without_a_common_class_is_rejected(make_fleet):
    fleet = make_fleet(COEFFICIENTS, collocated=False)
    fleet.truth = replace(fleet.truth, task="classification", targets=np.repeat(["x", "x", "y"], 400))
    with pytest.raises(SensorRobustError, match=r"no rows comparable with the other units.*: C\."):
        measure_variation(fleet)


@pytest.mark.parametrize(
    "options",
    [{}, {"has_target": False}, {"time": np.arange(18_000) * 20.0}],
    ids=["collocated", "no target", "sequential"],
)
def test_measure_variation_recovers_simulated_graphene_gains(join_units, options):
    nominal = load_sensor("graphene", rows=1500)
    units = [nominal.unit(index) for index in range(1, 13)]
    gains = np.random.default_rng(0).lognormal(0, 0.2, (12, 3))
    fleet = join_units(units, **options)
    fleet.signals.values[:] *= gains.repeat(1500, axis=0)
    # The simulator's gain variation multiplies `gains`.
    expected = gains * [unit.read({}).values.std(axis=0) for unit in units]
    variation = measure_variation(fleet)
    actual = np.array([variation.compute_mean_coefficients((f"u{index}",))[:, GAIN] for index in range(12)])
    np.testing.assert_allclose(actual / actual.mean(axis=0), expected / expected.mean(axis=0), rtol=0.03)


def test_virtual_graphene_units_match_the_std_of_new_simulated_units(join_units):
    nominal = load_sensor("graphene", rows=600)
    fleet = join_units([nominal.unit(index) for index in range(1, 31)], trained_units=("u0",))
    virtual_std, simulated_std = (
        np.std([unit.read({}).values.mean(axis=0) for unit in units], axis=0)
        for units in (build_virtual_units(fleet, 200), map(nominal.unit, range(31, 131)))
    )
    np.testing.assert_allclose(virtual_std, simulated_std, rtol=0.3)


@pytest.mark.parametrize("options", [{}, {"time": None}], ids=["collocated", "equal classes"])
def test_virtual_mox_units_match_simulated_resistance_and_response_variation(join_units, options):
    nominal = load_sensor("mox", repeats=2)
    fleet = join_units([nominal.unit(index) for index in range(1, 25)], trained_units=("u0",), **options)
    assert measure_variation(fleet).is_collocated == (not options)
    resistance_stds, response_stds = [], []
    for units in (build_virtual_units(fleet, 120), map(nominal.unit, range(25, 85))):
        unit_signals = [unit.read({}) for unit in units]
        resistance_stds.append(np.log([signals.values[0] for signals in unit_signals]).std(axis=0).mean())
        mean_features = [nominal.features(signals).values.mean(axis=0) for signals in unit_signals]
        response_stds.append(np.log(mean_features).std(axis=0).mean())
    assert resistance_stds[0] == pytest.approx(0.15, rel=0.15)  # The simulator's baseline variation
    assert response_stds[0] == pytest.approx(response_stds[1], rel=0.5)
    assert response_stds[0] < 0.06
