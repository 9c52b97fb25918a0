import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_sensorrobust import load_sensor
from pytest_sensorrobust._analyses.units.description import describe_outlying_units, describe_unit_variation
from pytest_sensorrobust._analyses.units.outliers import find_outlying_coefficients, mark_outliers

HEALTHY_UNITS = {
    name: ([-20 + offset, -20 - offset], 1, [slope, 0])
    for name, offset, slope in zip(
        "ABCDEFG", [0, 0.5, -0.5, 1, -1, 0.2, -0.2], [0, 0.02, -0.02, 0.05, -0.05, 0.01, -0.01], strict=True
    )
}


def list_outliers(fleet):
    return [(result.units, result.column, result.coefficient) for result in find_outlying_coefficients(fleet)]


@pytest.mark.parametrize(("factor", "expected"), [(0.99, False), (1.01, True)])
def test_threshold_is_the_bonferroni_quantile_of_the_studentised_deviation(factor, expected):
    samples = np.tile(np.array([-2.0, -1, 0, 1, 2, 0])[:, None], 3)
    # Half of 5 % goes to the first step: 6 units, 3 coefficients and two tails. The others have a variance of 2.5.
    samples[5, 0] = factor * stats.t(4).isf(0.025 / 36) * np.sqrt(2.5 * (1 + 1 / 5))
    assert np.argwhere(mark_outliers(samples)).tolist() == ([[5, 0]] if expected else [])


@pytest.mark.parametrize("unit_count", [3, 5, 7, 30])
def test_false_alarm_rate_is_at_most_five_percent(unit_count):
    fleets = np.random.default_rng(unit_count).standard_normal((1000, unit_count, 12))
    assert 0.01 < np.mean([mark_outliers(samples).any() for samples in fleets]) < 0.06


def test_missing_and_constant_coefficients_have_no_outliers():
    samples = np.full((7, 3), np.nan)
    samples[:, 0] = 1
    samples[:2, 1] = 0, 1000
    assert not mark_outliers(samples).any()


def test_healthy_fleet_has_no_outliers(make_fleet):
    assert describe_outlying_units(make_fleet(HEALTHY_UNITS)) == []


def test_faulty_unit_is_named_with_its_effect(make_fleet):
    fleet = make_fleet(HEALTHY_UNITS | {"X": (-20, 1, [-2, 0])}, trained_units=("A",))
    fleet.signals.covariates["T"][-1] = 5  # With the next line, the range of T equals the span of 10.
    fleet.signals.covariates["T"][-2] = -5
    _, sentence, hint = describe_unit_variation(fleet)
    assert sentence == (
        f"Unit X differs from the others: without it, the range of the T slope of {fleet.signals.channels[0]} is "
        "-0.05 to +0.05 spans instead of -2.00 to +0.05."
    )
    assert "`where`" in hint


def test_two_equal_faults_do_not_mask_each_other(make_fleet):
    fleet = make_fleet(HEALTHY_UNITS | dict.fromkeys("XY", (-20, 1, [-2, 0])))
    assert describe_outlying_units(fleet)[0].startswith("Units X, Y differ from the others: without them, ")


@pytest.mark.parametrize("trained_unit", ["A", "X"])
def test_dead_channel_is_an_outlier_in_gain(make_fleet, trained_unit):
    fleet = make_fleet(HEALTHY_UNITS | {"X": (-20, [1, 0], 0)}, trained_units=(trained_unit,), noise_std=0.01)
    outliers = list_outliers(fleet)
    assert (("X",), fleet.signals.channels[1], "gain") in outliers
    assert {units for units, _, _ in outliers} == {("X",)}


def test_faulty_covariate_is_an_outlier(make_fleet):
    fleet = make_fleet(HEALTHY_UNITS)
    fleet.signals.covariates["T"][400:800] += 10
    assert list_outliers(fleet) == [(("B",), "T", "offset")]


def test_units_without_a_channel_do_not_make_the_others_outliers(make_fleet):
    fleet = make_fleet(HEALTHY_UNITS)
    fleet.signals.values[800:, 0] = np.nan
    assert list_outliers(fleet) == []


def test_description_is_empty_without_measurable_variation(make_fleet):
    assert describe_unit_variation(make_fleet({"A": (0, 1, 0), "B": (1, 1, 0)})) == []
    assert describe_unit_variation(load_sensor("mox")) == []


def test_description_counts_units_with_too_few_rows(make_fleet):
    fleet = make_fleet(HEALTHY_UNITS, trained_units=("A",))
    fleet.signals.values[2400:] = np.nan
    assert describe_unit_variation(fleet) == [
        "Virtual units are drawn from all 6 measured units (A, B, C, D, E and 1 more); 1 of 7 had too few rows before "
        "`trained_until`."
    ]


def test_fault_added_to_a_real_fleet_is_the_only_outlier(shared_data):
    frame = pd.read_csv(shared_data / "airsenseur-fleet" / "fleet.csv", dtype={"unit": str})
    options = {"channels": ["*_nA"], "covariates": ["T", "RH"], "target": "ref_no2", "time": "time", "unit_id": "unit"}
    options |= {"trained_units": ["4065D0"], "trained_until": "2020-01-25T00:00:00"}
    assert list_outliers(load_sensor("recording", data=frame, **options)) == []
    frame["no2_nA"] -= 10 * frame["T"] * (frame.unit == "40642E")
    outliers = list_outliers(load_sensor("recording", data=frame, **options))
    assert outliers[0] == (("40642E",), "no2_nA", "T slope")
    assert {units for units, _, _ in outliers} == {("40642E",)}
