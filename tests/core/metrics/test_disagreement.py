"""The disagreement metrics, which compare the shipped model with its original."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from pytest_sensorrobust import GateFailure, SensorRobustError, load_model
from pytest_sensorrobust.operators import additive_drift, noise


def predict_identity(inputs):
    return inputs[:, 0]


def predict_saturated(inputs):
    return np.minimum(inputs[:, 0], 12)


def test_both_models_get_the_same_inputs_at_each_point(make_bench):
    bench = make_bench(predict_saturated, targets=None, options={"original": predict_identity})
    assert (bench.evaluate().disagreement, bench.evaluate(noise(0.01)).disagreement) == (0, 0)
    result = bench.evaluate(additive_drift(0.5))
    assert (result.disagreement, result.mean_disagreement) == (3, (1 + 2 + 3) / 11)
    with pytest.raises(GateFailure, match="disagreement is 3 "):
        result.require(max_disagreement=0.5)
    assert bench.tolerance(additive_drift, -1, 1, max_disagreement=0.5) == pytest.approx((-1, 0.25), abs=0.002)


def test_disagreement_of_classifiers_is_the_fraction_of_labels_that_differ(make_bench):
    options = {"original": lambda inputs: np.where(inputs[:, 0] > 1, "high", "low")}
    bench = make_bench(
        lambda inputs: np.where(inputs[:, 0] > 2, "high", "low"), range(5), None, options, task="classification"
    )
    assert (bench.evaluate().disagreement, bench.evaluate().mean_disagreement) == (0.2, 0.2)


def test_disagreement_excludes_rows_without_an_output_of_the_original(make_bench):
    def make_window_bench(window):
        return make_bench(options={"original": load_model(lambda inputs: inputs[:, 0, 0], window=window)})

    result = make_window_bench(3).evaluate()
    assert (result.disagreement, result.mean_disagreement) == (2, 2)
    with pytest.raises(GateFailure, match="for the original, only 6 of the 11 rows"):
        make_window_bench(6).evaluate().require(max_disagreement=99)


def test_non_finite_output_of_the_original_fails_the_point(make_bench):
    bench = make_bench(options={"original": lambda inputs: np.where(inputs[:, 0] < 0, np.nan, inputs[:, 0])})
    with pytest.raises(GateFailure, match=r"for the original, 1 of 11 predictions are not finite"):
        bench.evaluate(additive_drift(-0.1)).require(max_disagreement=99)


def test_disagreement_limit_is_rejected_without_an_original(make_bench):
    with pytest.raises(SensorRobustError, match="Set `original`"):
        make_bench().evaluate().require(max_disagreement=1)


def test_input_error_of_the_original_says_where_to_set_its_keys(make_bench):
    original = LinearRegression().fit([[0, 1], [1, 0], [1, 1]], [0, 1, 2])
    with pytest.raises(SensorRobustError, match=r"`original`: .* takes 2 features.*a TOML file of its own"):
        make_bench(predict_identity, options={"original": original}).evaluate().require(max_disagreement=1)
