"""The options `value`, `burst` and `relative`, and the columns of `cross_sensitivity`."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import medfilt

from pytest_sensorrobust import Bench, SensorRobustError, load_sensor, operators
from pytest_sensorrobust._types.errors import IneffectivePerturbationError
from pytest_sensorrobust.operators import cross_sensitivity, lost_samples, spikes, stuck_channel
from pytest_sensorrobust.testing import check_operator

NAN = np.nan


def list_run_lengths(mask):
    edges = np.flatnonzero(np.diff(np.pad(mask, 1)))
    return (edges[1::2] - edges[::2]).tolist()


def test_stuck_value_replaces_readings_but_not_missing_ones(perturb):
    np.testing.assert_array_equal(perturb(stuck_channel(0.5, value=0), [1, 2, 3, NAN, 5]), [1, 2, 0, NAN, 0])
    assert perturb(stuck_channel(1, value=7), [4, 4, 4]).tolist() == [7, 7, 7]
    with pytest.raises(IneffectivePerturbationError):
        perturb(stuck_channel(1, value=4), [4, 4, 4])


@pytest.mark.parametrize("operator", [lost_samples, spikes], ids=repr)
@pytest.mark.parametrize("burst", [5, "5min"])
def test_bursts_have_their_length_and_cover_the_level(perturb, operator, burst):
    masks = [perturb(operator(level, burst=burst), range(1000)) != range(1000) for level in (1e-6, 0.1, 0.4)]
    assert [list_run_lengths(mask) for mask in masks] == [[5], [5] * 20, [5] * 80]
    assert masks[2][masks[1]].all()
    is_changed = perturb(operator(0.1, burst=burst, start="200min", end="300min"), range(1000)) != range(1000)
    assert list_run_lengths(is_changed[200:300]) == [5, 5]
    assert np.count_nonzero(perturb(operator(1, burst=burst), range(1000)) != range(1000)) >= 999


def test_bursts_of_lost_samples_are_shared_by_channels(make_perturber):
    values = np.arange(100.0)[:, None] * [1, 2]
    actual = make_perturber(values, span=[1, 1]).compute_signals([lost_samples(0.2, burst=4)]).values
    assert np.array_equal(2 * actual[:, 0], actual[:, 1])


def test_burst_of_three_spikes_passes_median_filter_of_five(perturb):
    peaks = [np.abs(medfilt(perturb(spikes(0.01, burst=burst), np.zeros(1000)), 5)).max() for burst in (1, 2, 3)]
    assert peaks == [0, 0, 10]
    bursts = perturb(spikes(0.3, burst=3), np.zeros(1000))
    assert set(bursts[bursts != 0].reshape(-1, 3).sum(axis=1)) == {-30, 30}


@pytest.mark.parametrize("operator", [lost_samples, spikes], ids=repr)
def test_smallest_burst_level_changes_a_scored_row(perturb, operator):
    assert perturb(operator(1e-6, burst=3), range(500), is_training=np.arange(500) < 499)[-1] != 499


def test_relative_errors_scale_with_reading_and_need_no_span(perturb):
    values = np.tile([-2.0, 200], 5000)

    def compute_relative_errors(perturbation):
        return (perturb(perturbation, values, span=[0]) - values) / np.abs(values)

    errors = compute_relative_errors(operators.noise(0.1, relative=True))
    assert [errors[::2].std(), errors[1::2].std()] == pytest.approx([0.1, 0.1], rel=0.04)
    assert set(compute_relative_errors(spikes(0.1, height_spans=0.5, relative=True))) == {-0.5, 0, 0.5}
    assert np.abs(compute_relative_errors(operators.random_walk_drift(0.3, relative=True))).max() == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        (stuck_channel, {"value": 0}),
        (lost_samples, {"burst": 7}),
        (spikes, {"burst": 3, "relative": True}),
        (spikes, {"burst": 10**30}),
        (operators.noise, {"relative": True}),
        (operators.random_walk_drift, {"relative": True}),
    ],
)
def test_options_pass_check_operator(operator, options):
    assert check_operator(operator, **options) is None


@pytest.mark.parametrize("burst", [0, -1, 2.5, True, "3", "0s", None])
def test_invalid_burst_is_rejected(burst):
    with pytest.raises(SensorRobustError, match="`burst` must be an integer row count"):
        spikes(0.1, burst=burst)


def test_stuck_value_must_be_finite():
    with pytest.raises(SensorRobustError, match="`value` of stuck_channel must be a finite number"):
        stuck_channel(1, value=NAN)


def test_cross_sensitivity_takes_target_or_numeric_column(perturb):
    columns = {"H2": np.array([4, 2, 0]), "site": np.array([*"abc"]), "flow": np.ones(3)}
    options = {"values": [0, 0, 0], "columns": columns}
    assert perturb(cross_sensitivity(0.2, covariate="CO"), **options).tolist() == [-1, 0, 1]
    assert perturb(cross_sensitivity(0.2, covariate="H2"), **options).tolist() == [1, 0, -1]
    with pytest.raises(SensorRobustError, match="'site' of array must be numeric, but contains 'a'"):
        perturb(cross_sensitivity(0.2, covariate="site"), **options)
    with pytest.raises(SensorRobustError, match=r"Unknown column 'h2' in array\. Did you mean 'H2'"):
        perturb(cross_sensitivity(0.2, covariate="h2"), **options)
    with pytest.raises(SensorRobustError, match="class labels"):
        perturb(cross_sensitivity(0.2, covariate="CO"), task="classification", **options)
    with pytest.raises(IneffectivePerturbationError, match="constant"):
        perturb(cross_sensitivity(0.2, covariate="flow"), **options)


def test_cross_sensitivity_takes_other_column_of_recording():
    frame = pd.DataFrame({"a": [0.0, 5, 7, 10], "gas": [0.0, 5, 7, 10], "H2": [0.5, NAN, 1.5, 2.5]})
    bench = Bench(lambda inputs: inputs[:, 0], load_sensor("recording", data=frame, channels=["a"], target="gas"))
    assert bench.evaluate(cross_sensitivity(0.2, covariate="H2")).predictions.tolist() == [-1, 5, 7, 11]


def test_default_sensor_scales_levels_under_a_profile(array_sensor, make_perturber):
    def build_columns(*values):
        return {"covariates": {"RH": np.array(values)}, "columns": {"H2": np.array(values), "T": np.ones(2)}}

    default_sensor = array_sensor([0, 10], [0, 10], **build_columns(0.0, 10.0))
    perturber = make_perturber([0, 0], default_sensor, targets=[25, 25], **build_columns(25.0, 25.0))
    for name in ("RH", "H2", "CO"):
        assert perturber.compute_signals([cross_sensitivity(0.1, covariate=name)]).values[:, 0].tolist() == [2, 2]
    signals = perturber.compute_signals([operators.additive_drift(0.1, covariates="RH")])
    assert signals.covariates["RH"].tolist() == [26, 26]
    with pytest.raises(SensorRobustError, match="constant in the default profile") as error_info:
        perturber.compute_signals([cross_sensitivity(0.1, covariate="T")])
    assert error_info.type is SensorRobustError
