"""The transfer function, the lag and the noise, against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pytest_sensorrobust import Profile, SensorRobustError, simulate
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, site_blocking

CROSS_SENSITIVE = {"sensitivity": {"CO": 2, "H2": 0.8, "T": 0.3}, "reference": {"T": 20}}
COLD_PROFILE = {"CO": [(10, 0), (20, 100)], "H2": [(20, 0), (10, 50)], "T": [(10, 20), (20, -10)]}


def read_channel(sensor):
    return sensor.read({}).values[:, 0]


def test_linear_reading_sums_each_sensitivity_times_distance_from_reference(load_cell):
    sensor = load_cell(CROSS_SENSITIVE, covariates=["T"], profile=COLD_PROFILE, target_unit="ppm")
    signals, truth = sensor.read({}), sensor.truth
    assert_allclose(signals.values[:, 0], [10, 201, 241])
    assert_allclose(signals.baseline[:, 0], [10, 1, 1])
    assert_allclose(signals.span, [231])
    assert sensor.features(signals).names == ("cell", "T")
    assert (truth.names, truth.target_unit, truth.time.tolist()) == (("CO",), "ppm", [0, 10, 20])
    assert truth.targets.tolist() == [[0], [100], [100]]
    assert {name: values.tolist() for name, values in truth.columns.items()} == {"H2": [0, 0, 50], "T": [20, -10, -10]}


def test_quantity_with_reference_is_not_lagged_may_be_negative_and_is_no_model_input(load_cell):
    sensor = load_cell(CROSS_SENSITIVE | {"t90": 30}, profile={"T": COLD_PROFILE["T"]})
    assert_allclose(read_channel(sensor), [10, 1, 1])
    assert sensor.features(sensor.read({})).names == ("cell",)


def test_target_with_reference_is_lagged_and_clean_air_is_at_that_reference(load_cell):
    sensor = load_cell({"reference": {"CO": 400}, "t90": 10}, profile={"CO": [(10, 400), (20, 500)]})
    assert_allclose(read_channel(sensor), [10, 10, 190])
    assert sensor.read({}).baseline.tolist() == [10]


def test_omitted_quantities_stay_at_their_reference(load_cell):
    sensor = load_cell(CROSS_SENSITIVE, covariates=["T"], profile=COLD_PROFILE)
    signals = sensor.with_profile(Profile({"H2": [(20, 5)]})).read({})
    assert (signals.values[:, 0].tolist(), signals.covariates["T"].tolist()) == ([14, 14], [20, 20])


def test_channels_use_their_own_reference_and_need_the_quantity_in_every_profile(load_cell):
    channels = {
        "first": {"sensitivity": {"CO": 1, "T": 1}, "reference": {"T": 20}},
        "second": {"sensitivity": {"T": 1}, "reference": {"T": 25}},
        "third": {"baseline": 7},
    }
    sensor = load_cell(channel=channels, profile={"T": [(10, 30)]})
    assert sensor.read({}).values.tolist() == sensor.read({}).baseline.tolist() == [[10, 5, 7]]
    with pytest.raises(SensorRobustError, match=r"omits T.*'first': 20.0, 'second': 25.0"):
        sensor.with_profile(Profile({"CO": [(10, 1)]}))


@pytest.mark.parametrize(("step", "t90"), [(1, 30), (10, 30), (30, 30), (0.1, 300)])
def test_step_response_reaches_90_percent_after_t90(load_cell, step, t90):
    readings = read_channel(load_cell({"t90": t90}, step=step, profile={"CO": [(60, 0), (4 * t90, 50)]}))
    onset, t90_rows = round(60 / step), round(t90 / step)
    assert_array_equal(readings[: onset + 1], 10)
    assert_allclose(readings[onset + t90_rows :: t90_rows], [100, 109, 109.9], rtol=1e-11)


def test_ramp_followed_by_jump_matches_continuous_solution(load_cell):
    sensor = load_cell({"t90": 30}, profile={"CO": [(100, 0, 50), (100, 5)]})
    time, tau = sensor.truth.time, 30 / math.log(10)
    during_ramp = 0.5 * (time - tau * (1 - np.exp(-time / tau)))
    after_jump = 5 + (during_ramp[10] - 5) * np.exp(-(time - 100) / tau)
    assert_allclose(read_channel(sensor), 10 + 2 * np.where(time <= 100, during_ramp, after_jump), rtol=1e-12)


@pytest.mark.parametrize("onset_seconds", [16, 24])
def test_jump_between_rows_starts_at_same_row_as_target(load_cell, onset_seconds):
    sensor = load_cell({"t90": 10}, profile={"CO": [(onset_seconds, 0), (40 - onset_seconds, 50)]})
    assert sensor.truth.targets[:, 0].tolist() == [0, 0, 50, 50]
    assert_allclose(read_channel(sensor), [10, 10, 10, 100])


def test_lag_starts_in_equilibrium_with_first_value(load_cell):
    assert_array_equal(read_channel(load_cell({"t90": 30}, profile={"CO": [(60, 50)]})), 110)


def test_each_channel_has_its_own_lag(load_cell):
    channels = {f"t{t90}": {"sensitivity": {"CO": 1}, "t90": t90} for t90 in (0, 5, 10)}
    sensor = load_cell(channel=channels, profile={"CO": [(10, 0), (20, 100)]})
    assert_allclose(sensor.read({}).values[-1], [100, 99, 90])


@pytest.mark.parametrize(("exponent", "resistance"), [(0.5, 50), (-0.5, 800)])
def test_mox_steady_state_follows_power_law_and_exponential_covariate(load_cell, exponent, resistance):
    sensitivity = {"CO": 0.1, "H2": 1, "T": -math.log(2) / 10}
    keys = {"baseline": 200, "exponent": exponent, "sensitivity": sensitivity, "reference": {"T": 20}, "t90": 30}
    signals = load_cell(keys, profile={"CO": [(20, 100)], "H2": [(20, 5)], "T": [(10, 20), (10, 30)]}).read({})
    assert_allclose(signals.values[:, 0], [resistance, resistance / 2])
    assert_allclose(signals.baseline[:, 0], [200, 100])


def test_mox_power_base_at_zero_raises(load_cell):
    sensor = load_cell({"exponent": 0.5, "sensitivity": {"CO": 1, "NO2": -0.5}})
    with pytest.raises(SensorRobustError, match=r"above 0 in channel 'cell', got 0\. Lower the concentration of NO2"):
        sensor.with_profile(Profile({"NO2": [(10, 2)]})).read({})


def test_noise_has_given_standard_deviation_and_is_not_lagged_or_shared(load_cell):
    keys = {"sensitivity": {"CO": 2}, "noise": 3, "t90": 300}
    noise = load_cell(channel={"first": keys, "second": keys}, profile={"CO": [(400_000, 0)]}).read({}).values
    assert_allclose(noise.std(axis=0), 3, rtol=0.02)
    assert_allclose(noise.mean(axis=0), 0, atol=0.06)
    correlations = np.corrcoef([noise[1:, 0], noise[:-1, 0], noise[1:, 1]])
    assert_allclose(correlations, np.eye(3), atol=0.02)


@pytest.mark.parametrize("perturbation", [multiplicative_drift(-0.5), site_blocking(0.5)])
def test_gain_operators_scale_only_gas_response(load_cell, perturbation):
    sensor = load_cell(CROSS_SENSITIVE, profile=COLD_PROFILE)
    assert_allclose(simulate(sensor, perturbation)["cell"], [10, 101, 121])


def test_noise_alone_gives_no_span(load_cell):
    sensor = load_cell({"noise": 1}, profile={"CO": [(60, 0)]})
    with pytest.raises(SensorRobustError, match=r"'cell' has no span.*cover the measuring range"):
        simulate(sensor, additive_drift(0.1))
