import numpy as np
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift
from pytest_sensorrobust.plugin_api import Operator

SIGN_SAMPLES = np.random.default_rng(0).choice([-1.0, 1.0], size=(600, 3))
NORMAL_SAMPLES = np.random.default_rng(0).normal(size=(600, 4))


def predict_from_windows(windows):
    return np.tanh(windows[:, 0, 0] * windows[:, -1, 1]) + windows[:, :, 2].max(axis=1) * windows[:, 1, 0]


@pytest.mark.parametrize("method", ["permutation", "exact"])
def test_linear_model_values_equal_weight_times_distance_from_background(make_bench, method):
    weights = np.array([6.0, -3.0, 1.0, 0.0])
    bench = make_bench(lambda inputs: inputs @ weights, NORMAL_SAMPLES, None)
    explanation = bench.explain(method=method)
    shap_explanation = explanation.to_shap()
    offsets = shap_explanation.values - shap_explanation.data * weights
    assert np.ptp(offsets, axis=0) == pytest.approx(0, abs=1e-9)
    assert offsets[0].sum() == pytest.approx(-shap_explanation.base_values[0])
    assert explanation.shares == pytest.approx({"a": 0.6, "b": 0.3, "c": 0.1, "d": 0}, abs=0.04)


@pytest.mark.parametrize("window", [3, "full"])
def test_values_sum_to_the_prediction_and_match_the_exact_method(make_bench, window):
    def predict_from_stream(rows):
        return np.tanh(rows[:, 0] * np.append(0, rows[:-1, 1])) + rows[:, 2]

    model = predict_from_windows
    if window == "full":
        model = predict_from_stream
    bench = make_bench(model, NORMAL_SAMPLES, None, {"window": window})
    drift = additive_drift(0.1)
    permutation_explanation, exact_explanation = bench.explain(drift), bench.explain(drift, method="exact")
    for explanation in (permutation_explanation, exact_explanation):
        shap_explanation = explanation.to_shap()
        predictions = bench.evaluate(drift).predictions[explanation.samples]
        assert shap_explanation.base_values + shap_explanation.values.sum(axis=1) == pytest.approx(predictions)
    assert permutation_explanation.shares == pytest.approx(exact_explanation.shares, abs=0.02)
    assert permutation_explanation.shares["d"] == 0


def test_all_time_steps_of_a_feature_form_one_player(make_bench):
    shares = make_bench(lambda inputs: inputs[:, 0, 1], NORMAL_SAMPLES, None, {"window": 5}).explain().shares
    assert shares == {"a": 0, "b": 1, "c": 0, "d": 0}


def test_classifier_values_explain_the_predicted_label(make_bench):
    bench = make_bench(
        lambda inputs: np.where(inputs[:, 2] > 0, "up", "down"), NORMAL_SAMPLES, None, task="classification"
    )
    shap_explanation = bench.explain().to_shap()
    assert shap_explanation.base_values + shap_explanation.values[:, 2] == pytest.approx(1)


def test_permutation_method_handles_128_features_and_exact_method_rejects_them(make_bench):
    values = np.random.default_rng(1).normal(size=(300, 128))
    shares = make_bench(lambda inputs: inputs[:, 5] * inputs[:, 100], values, None).explain().shares
    assert shares["f"] + shares["c100"] == pytest.approx(1)
    with pytest.raises(SensorRobustError, match="limit is 14"):
        make_bench(lambda inputs: inputs[:, 5], values, None).explain(method="exact")


def test_feature_and_group_share_limits_fail_when_exceeded(make_bench):
    bench = make_bench(lambda inputs: inputs @ [6, 3, 1], SIGN_SAMPLES, None)
    groups = {"ab": ["a", "b"]}
    bench.explain(groups=groups).require(max_feature_share=0.7, max_group_share=0.95)
    with pytest.raises(GateFailure, match=r"feature_share is 0\.[56]"):
        bench.explain().require(max_feature_share=0.5)
    with pytest.raises(GateFailure, match=r"group_share is 0\.[89]"):
        bench.explain(groups=groups).require(max_group_share=0.8)
    with pytest.raises(SensorRobustError, match="no groups"):
        bench.explain().require(max_group_share=0.8)


def test_drift_on_one_channel_increases_share_shift(make_bench):
    bench = make_bench(lambda inputs: inputs @ [6, 3, 1], SIGN_SAMPLES, None)
    bench.explain(additive_drift(0.01)).require(max_share_shift=0.02)
    with pytest.raises(GateFailure, match=r"share_shift is 0\.4"):  # From 1/10 to 10/19.
        bench.explain(additive_drift({"c": 5})).require(max_share_shift=0.3)


def test_shares_are_computed_per_gas(make_bench):
    shares = make_bench(lambda inputs: inputs[:, [1, 0]], SIGN_SAMPLES, SIGN_SAMPLES[:, :2]).explain().shares
    assert shares["a"] == {"CO": 0, "NO2": 1}


def test_shap_plots_accept_the_reference_lstm_explanation(reference_lstm):
    import matplotlib.pyplot as plt
    import shap

    plt.switch_backend("agg")
    explanation = Bench(reference_lstm, load_sensor()).explain()
    assert set(explanation.group_shares) == {"resistances", "derivatives", "energy"}
    top_feature = max(explanation.shares, key=explanation.shares.get)
    assert shap.plots.bar(explanation.to_shap(), show=False).get_yticklabels()[0].get_text() == top_feature
    plt.close("all")
    assert shap.plots.beeswarm(explanation.to_shap(), show=False).collections
    plt.close("all")


def build_rare_event_inputs():
    """Return 20,000 rows of noise. In 0.5 % of them, `a` has an event; in another 0.5 %, `c` does."""
    inputs = np.random.default_rng(0).normal(0, 0.1, (20_000, 4))
    inputs[5000:5100, 0] += 500
    inputs[9000:9100, 2] += 200
    return inputs


def compute_linear_shares(inputs, weights, background=None):
    """In a linear model, a Shapley value is the weight times the distance from the background's mean."""
    background = inputs if background is None else background
    mean_absolute_values = np.abs((inputs - background.mean(axis=0)) * weights).mean(axis=0)
    return mean_absolute_values / mean_absolute_values.sum()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("method", "window"), [("permutation", None), ("exact", None), ("permutation", "full")])
def test_shares_include_rare_events(array_sensor, seed, method, window):
    inputs, weights = build_rare_event_inputs(), np.array([1.0, 1, 0, 1])
    bench = Bench(load_model(lambda rows: rows @ weights, window=window), array_sensor(inputs, None).with_seed(seed))
    explanation = bench.explain(method=method)
    assert list(explanation.shares.values()) == pytest.approx(compute_linear_shares(inputs, weights), abs=0.04)
    with pytest.raises(GateFailure, match="feature_share"):
        explanation.require(max_feature_share=0.9)


def test_unweighted_mean_of_shap_explanation_gives_the_shares(make_bench):
    inputs = np.random.default_rng(0).normal(size=(20_000, 3))
    inputs[:100, 0] += 100
    explanation = make_bench(lambda rows: rows.sum(axis=1), inputs, None).explain()
    mean_absolute_values = np.abs(explanation.to_shap().values).mean(axis=0)
    expected = list(explanation.shares.values())
    assert mean_absolute_values / mean_absolute_values.sum() == pytest.approx(expected, abs=0.02)
    assert np.mean(explanation.samples < 100) == pytest.approx(0.005, abs=0.002)


@pytest.mark.parametrize("seed", range(5))
def test_shares_include_rare_events_of_each_gas(array_sensor, seed):
    inputs, weights = build_rare_event_inputs(), np.array([[1.0, 0], [1, 1], [0, 1], [1, 1]])
    shares = Bench(lambda rows: rows @ weights, array_sensor(inputs, inputs @ weights).with_seed(seed)).explain().shares
    for gas, gas_weights in zip(["CO", "NO2"], weights.T, strict=True):
        gas_shares = [share[gas] for share in shares.values()]
        assert gas_shares == pytest.approx(compute_linear_shares(inputs, gas_weights), abs=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_classifier_shares_include_rare_classes(array_sensor, seed):
    def predict_label(rows):
        return np.where(rows[:, 0] > 9, "smoke", np.where(rows[:, 2] > 9, "steam", "air"))

    sensor = array_sensor(build_rare_event_inputs(), None, task="classification").with_seed(seed)
    assert Bench(predict_label, sensor).explain().shares == pytest.approx(
        {"a": 0.5, "b": 0, "c": 0.5, "d": 0}, abs=0.15
    )


@pytest.mark.parametrize("seed", range(5))
def test_shares_include_rare_rows_that_a_perturbation_changes(array_sensor, seed):
    pulse = np.where(np.arange(20_000) % 200 == 0, 1000.0, 0)
    add_pulse = Operator(name="pulse", summary="", apply=lambda channel, level, _: channel.values + level * pulse)
    inputs = np.random.default_rng(0).normal(size=(20_000, 3))
    bench = Bench(lambda rows: rows.sum(axis=1), array_sensor(inputs, None).with_seed(seed))
    shares = bench.explain(add_pulse(1, channels=["b"])).shares
    expected = compute_linear_shares(inputs + np.outer(pulse, [0, 1, 0]), 1, background=inputs)
    assert list(shares.values()) == pytest.approx(expected, abs=0.06)
