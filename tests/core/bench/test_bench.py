import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, operators
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, site_blocking, splitting_factor_shift
from pytest_sensorrobust.plugin_api import Operator


def make_spy_model(batch_sizes):
    """Return an identity model that appends the row count of each call to `batch_sizes`."""

    def predict(inputs):
        batch_sizes.append(len(inputs))
        return inputs[:, 0]

    return predict


def test_limits_are_inclusive(make_bench):
    result = make_bench().evaluate(additive_drift(0.25))
    result.require(max_mae=2.5, min_mae=2.5)
    with pytest.raises(GateFailure, match=r"breaks max_mae = 2.4999 at additive_drift\(0.25\): mae is 2.5"):
        result.require(max_mae=2.4999)
    with pytest.raises(GateFailure, match="min_mae"):
        result.require(min_mae=2.5001, max_mae=3)


def test_failure_message_has_enough_digits_to_differ_from_bound(make_bench):
    with pytest.raises(GateFailure, match=r"mae is 2\.5000001 "):
        make_bench().evaluate(additive_drift(0.25000001)).require(max_mae=2.5)


def test_replay_code_reproduces_failure(make_bench):
    bench = make_bench()
    with pytest.raises(GateFailure) as failure:
        bench.sweep(additive_drift, -0.3, 0.1, shape="ramp").require(max_mae=1)
    replay_code = re.search("replay: (.*)", str(failure.value))[1]
    with pytest.raises(GateFailure) as replayed_failure:
        eval(replay_code, {"sensor_bench": bench, "additive_drift": additive_drift})
    assert str(replayed_failure.value).splitlines()[0] == str(failure.value).splitlines()[0]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "no limit"),
        ({"by": "day"}, "no limit"),
        ({"max_mea": 1}, "Did you mean 'max_mae'"),
        ({"mae": 1}, "'max_mae' or 'min_mae'"),
        ({"max_mae": float("inf")}, "finite"),
        ({"max_mae": float("nan")}, "finite"),
        ({"max_mae": True}, "finite"),
        ({"max_mae": "5"}, "finite"),
        ({"max_mae_ratio": 2}, "nothing is perturbed"),
        ({"max_mean_deviation": 2, "min_rows": 1}, "nothing is perturbed"),
    ],
)
def test_require_rejects_invalid_and_vacuous_limits(make_bench, limits, message):
    with pytest.raises(SensorRobustError, match=message):
        make_bench().evaluate().require(**limits)


def test_result_sweep_and_explanation_reject_bool_conversion(make_bench):
    bench = make_bench()
    for value in (bench.evaluate(), bench.sweep(additive_drift, 0, 1), bench.explain()):
        with pytest.raises(SensorRobustError, match="neither true nor false"):
            bool(value)


def test_sweep_includes_both_bounds_and_zero(make_bench):
    sweep = make_bench().sweep(additive_drift, -0.1, 0.4, steps=3)
    assert sweep.levels.tolist() == [-0.1, 0, 0.15, 0.4]
    assert sweep.mae == pytest.approx([1, 0, 1.5, 4])
    assert len(make_bench().sweep(additive_drift, -0.3, 0.3)) == 13


def test_sweep_finds_failure_between_bounds(make_bench):
    bench = make_bench(lambda inputs: inputs[:, 0] + 50 * (np.abs(inputs[:, 0] % 1 - 0.5) < 0.01))
    with pytest.raises(GateFailure, match=r"at additive_drift\(0.05\).*\n1 of 13 points fail\ntolerated"):
        bench.sweep(additive_drift, 0, 0.1).require(max_mae=5)


@pytest.mark.parametrize(("low", "high"), [(0.1, 0.1), (0.2, 0.1), (0, float("inf"))])
def test_sweep_rejects_empty_reversed_and_infinite_ranges(make_bench, low, high):
    with pytest.raises(SensorRobustError, match=r"empty|reversed|finite"):
        make_bench().sweep(additive_drift, low, high)


def test_device_operators_apply_first_and_signal_operators_in_order(make_bench):
    bench = make_bench(values=[2, 12], baseline=2)
    offset, gain, blocking = additive_drift(0.1), multiplicative_drift(1), site_blocking(0.5)
    assert bench.evaluate(offset, gain).predictions.tolist() == [4, 24]
    assert bench.evaluate(gain, offset).predictions.tolist() == [3, 23]
    assert bench.evaluate(offset, blocking).predictions.tolist() == [3, 8]


def test_operators_perturb_only_selected_channels_and_no_covariates(make_bench):
    bench = make_bench(lambda inputs: inputs, [[0, 0], [1, 10]], None, covariates={"T": np.array([20.0, 30.0])})
    assert bench.evaluate(additive_drift(1)).predictions[0].tolist() == [1, 10, 20]
    assert bench.evaluate(additive_drift(1, channels=["b"])).predictions[0].tolist() == [0, 10, 20]
    assert bench.evaluate(additive_drift({"a": 2, "b": -1})).predictions[0].tolist() == [2, -10, 20]
    with pytest.raises(SensorRobustError, match="Unknown channel 'T'"):
        bench.evaluate(additive_drift(0, channels=["T"]))


@pytest.mark.parametrize(
    ("perturbation", "message"),
    [
        (splitting_factor_shift(0), "does not support splitting_factor_shift"),
        (site_blocking(0.1), "baseline"),
        (additive_drift(0.1), "'b' has no span"),
        (multiplicative_drift(0.1, channels=["b"]), "changes no raw value"),
        (additive_drift, r"additive_drift\(0.1\)"),
    ],
)
def test_evaluate_rejects_ineffective_perturbations(make_bench, perturbation, message):
    with pytest.raises(SensorRobustError, match=message):
        make_bench(values=[[0, 0], [1, 0]]).evaluate(perturbation)


def test_evaluate_accepts_level_below_float_precision(make_bench):
    assert make_bench(values=[1, 2]).evaluate(additive_drift(1e-300)).mae == 0


def test_limit_applies_to_each_gas(make_bench):
    values = np.column_stack([range(11), range(0, 110, 10)])
    result = make_bench(lambda inputs: inputs, values, values).evaluate(additive_drift(0.1))
    assert result.mae == {"CO": 1, "NO2": 10}
    assert result.mae <= 10
    with pytest.raises(GateFailure, match=r"additive_drift\(0.1\), NO2"):
        result.require(max_mae=5)
    with pytest.raises(GateFailure, match="some gases"):
        assert not result.mae > 5


def test_named_outputs_are_matched_to_targets_by_name(make_bench):
    values = np.column_stack([range(11), range(0, 110, 10)])
    bench = make_bench(lambda inputs: pd.DataFrame({"NO2": inputs[:, 1], "CO": inputs[:, 0]}), values, values)
    assert bench.evaluate().mae == {"CO": 0, "NO2": 0}


def test_equivalent_points_are_evaluated_once(make_bench):
    batch_sizes = []
    bench = make_bench(make_spy_model(batch_sizes), range(1000))
    bench.sweep(additive_drift, -0.3, 0.3)
    bench.evaluate(additive_drift(0.1), multiplicative_drift(0))
    bench.evaluate(additive_drift({"a": -0.05}))
    bench.evaluate()
    assert batch_sizes.count(1000) == 13


def test_mutating_predictions_does_not_change_cache(make_bench):
    bench = make_bench()
    bench.evaluate(additive_drift(0.1)).predictions[:] = range(11)
    assert bench.evaluate(additive_drift(0.1)).mae == pytest.approx(1)


@pytest.mark.parametrize("band_start", np.arange(0.05, 0.95, 0.037).round(3).tolist())
def test_tolerance_stops_at_failure_band_of_three_percent_width(make_bench, band_start):
    def predict(inputs):
        drift = inputs[:, 1] % 1000  # Channel b is 0 or 1000, so this is the level.
        return inputs[:, 0] + 100 * ((drift >= band_start) & (drift <= band_start + 0.03))

    bench = make_bench(predict, [[0, 0], [1, 1000]], span=[1, 1])
    low, high = bench.tolerance(partial(additive_drift, channels=["b"]), 0, 1, max_mae=1)
    assert low == 0
    assert band_start - 0.001 <= high < band_start + 1e-9


def test_tolerance_is_conservative_and_clipped_to_range(make_bench):
    low, high = make_bench().tolerance(additive_drift, -0.9, 0.1, max_mae=1.37)
    assert -0.137 <= low <= -0.136
    assert high == 0.1


def test_tolerance_raises_if_unperturbed_point_fails(make_bench):
    with pytest.raises(GateFailure, match="max_mae"):
        make_bench(lambda inputs: inputs[:, 0] + 3).tolerance(additive_drift, -1, 1, max_mae=1)


def test_to_frame_and_plot_contain_result_values(make_bench):
    bench = make_bench(values=[0, 10], time=np.array([0.0, 20.0]))
    result = bench.evaluate(additive_drift(0.1))
    sweep = bench.sweep(additive_drift, 0, 0.2, steps=2)
    expected = {"time": [0, 20], "target": [0, 10], "prediction": [1, 11], "clean_prediction": [0, 10]}
    assert result.to_frame().to_dict("list") == expected
    assert sweep.to_frame()[["level", "mae"]].to_numpy().tolist() == [[0, 0], [0.2, 2]]
    assert [line.get_ydata().tolist() for line in result.plot(Figure().subplots()).lines][1] == [1, 11]
    assert sweep.plot("bias", Figure().subplots()).lines[0].get_xydata().tolist() == [[0, 0], [0.2, 2]]


def test_field_score_can_be_limited_and_takes_at_most_64_evaluations(make_bench):
    batch_sizes = []
    bench = make_bench(make_spy_model(batch_sizes), range(1000))
    score = bench.field_score()
    assert score > 0
    assert batch_sizes.count(1000) <= 64
    bench.evaluate().require(max_field_score=score)
    with pytest.raises(GateFailure, match="field_score"):
        bench.evaluate().require(max_field_score=0.99 * score)


def test_bench_rejects_sensor_name_instead_of_sensor():
    with pytest.raises(SensorRobustError, match="load_sensor"):
        Bench(len, "graphene")


def test_perturbation_must_change_scored_rows(make_bench):
    bench = make_bench(values=range(100), targets=[*range(50), *[np.nan] * 50], is_training=np.arange(100) < 40)
    assert bench.evaluate(additive_drift(1, start=0.99)).mae == 99 / 10  # `start` is relative to the last scored row.

    def shift_unscored_rows(channel, level, _):
        return np.where(channel.values >= 50, channel.values + level, channel.values)

    unscored_shift = Operator(name="unscored_shift", summary="", apply=shift_unscored_rows)
    with pytest.raises(SensorRobustError, match="changes no raw value in the scored rows"):
        bench.evaluate(unscored_shift(1))
    for operator in (operators.stuck_channel, operators.spikes, operators.lost_samples, operators.clipping):
        assert bench.evaluate(operator(0.001)).mae > 0


def test_rows_with_missing_covariate_do_not_count_as_perturbed(make_bench):
    bench = make_bench(values=range(20), covariates={"RH": np.array([*range(16), *[np.nan] * 4])})
    assert bench.evaluate(additive_drift(1, start=0.9)).mae == 2 * 19 / 16
    assert bench.evaluate(operators.stuck_channel(0.125)).mae == (1 + 2) / 16


def test_random_walk_reaches_its_level_in_scored_rows(make_bench):
    bench = make_bench(values=range(101), is_training=np.arange(101) < 98)
    assert bench.evaluate(operators.random_walk_drift(0.1)).peak_error == pytest.approx(10)


def test_bias_ratio_ignores_signs(make_bench):
    result = make_bench(lambda inputs: inputs[:, 0] + 1).evaluate(additive_drift(-1))
    assert (result.bias, result.bias_ratio) == (-9, 9)


def test_multi_gas_metrics_are_compared_per_gas(make_bench):
    values = np.column_stack([range(11), range(0, 110, 10)])
    bench = make_bench(lambda inputs: inputs, values, values)
    assert bench.evaluate(additive_drift(0.1)).mae < bench.evaluate(additive_drift(0.2)).mae


def test_failure_message_does_not_round_row_count(make_bench):
    with pytest.raises(GateFailure, match="rows is 12345 "):
        make_bench(values=range(12345)).evaluate().require(max_rows=5)
