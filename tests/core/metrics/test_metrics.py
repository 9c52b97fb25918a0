import numpy as np
import pytest
from scipy.stats import linregress
from sklearn import metrics

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift


def test_regression_metrics_agree_with_scikit_learn_and_scipy(make_bench):
    generator = np.random.default_rng(0)
    targets = generator.uniform(1, 9, 300)
    predictions = 0.8 * targets + 1.5 + generator.normal(size=300)
    result = make_bench(values=predictions, targets=targets).evaluate()
    line = linregress(targets, predictions)
    expected = {
        "mae": metrics.mean_absolute_error(targets, predictions),
        "rmse": metrics.root_mean_squared_error(targets, predictions),
        "r2": metrics.r2_score(targets, predictions),
        "mape": 100 * metrics.mean_absolute_percentage_error(targets, predictions),
        "peak_error": metrics.max_error(targets, predictions),
        "bias": predictions.mean() - targets.mean(),
        "slope": line.slope,
        "intercept": line.intercept,
        "pearson_r2": line.rvalue**2,
        "rows": 300,
    }
    assert {name: getattr(result, name) for name in expected} == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_classification_metrics_agree_with_scikit_learn(make_bench):
    generator = np.random.default_rng(0)
    targets = generator.choice(3, 200, p=[0.7, 0.2, 0.1])
    predictions = np.where(generator.random(200) < 0.7, targets, generator.integers(4, size=200))
    result = make_bench(values=predictions, targets=targets, task="classification").evaluate()
    assert result.accuracy == pytest.approx(metrics.accuracy_score(targets, predictions))
    assert result.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(targets, predictions))
    assert result.f1 == pytest.approx(metrics.f1_score(targets, predictions, average="macro"))
    assert result.predictions.tolist() == predictions.tolist()


def test_flip_rate_counts_changed_labels_without_a_target(make_bench):
    bench = make_bench(lambda inputs: np.where(inputs[:, 0] > 5, "high", "low"), targets=None, task="classification")
    assert bench.evaluate(additive_drift(0.2)).flip_rate == pytest.approx(2 / 11)


def test_deviations_need_no_target(make_bench):
    result = make_bench(lambda inputs: inputs[:, 0] ** 2, values=[0, 1, 2], targets=None).evaluate(additive_drift(0.5))
    assert (result.mean_deviation, result.peak_deviation) == (3, 5)
    with pytest.raises(SensorRobustError, match="needs true values"):
        result.require(max_mae=100)


def test_column_vector_of_predictions_does_not_broadcast(make_bench):
    assert make_bench(lambda inputs: inputs[:, :1]).evaluate().mae == 0


def test_ratio_and_drop_compare_with_the_unperturbed_result(make_bench):
    result = make_bench(lambda inputs: inputs[:, 0] + 1).evaluate(additive_drift(0.2))
    assert result.mae_ratio == pytest.approx(3)
    assert result.r2_drop == pytest.approx((9 - 1) / 10)


def test_mape_with_a_zero_target_fails_only_if_it_is_requested(make_bench):
    result = make_bench().evaluate()
    result.require(max_mae=1)
    with pytest.raises(GateFailure, match="a target is 0"):
        result.require(max_mape=1e30)
    with pytest.raises(GateFailure, match="a target is 0"):
        assert not result.mape > 5


def test_r2_of_a_constant_target_fails(make_bench):
    with pytest.raises(GateFailure, match="the target is constant"):
        make_bench(targets=[0.1] * 11).evaluate().require(min_r2=-1e9)


def test_r2_ratio_fails_if_the_unperturbed_r2_is_negative(make_bench):
    with pytest.raises(GateFailure, match="limit its drop"):
        make_bench(lambda inputs: inputs[:, 0] + 5).evaluate(additive_drift(0.5)).require(min_r2_ratio=0.9)


def test_classification_metric_is_rejected_for_a_regression_task(make_bench):
    with pytest.raises(SensorRobustError, match='task = "classification"'):
        make_bench().evaluate().require(min_accuracy=0.5)
