"""A limit must be met by some possible value of its quantity, and violated by another."""

import math
import re

import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust._bench.requirement_parser import parse_keywords
from pytest_sensorrobust._scoring.quantities import MetricQuantity
from pytest_sensorrobust.plugin_api import Metric


@pytest.mark.parametrize(
    ("key", "bound", "outcome", "suggested_bound"),
    [
        ("max_accuracy_drop", 5, "every", 0.05),
        ("max_accuracy_drop", 1, "every", 0.01),
        ("max_balanced_accuracy_regression", 2, "every", 0.02),
        ("max_f1_regression", -2, "no", -0.02),
        ("max_pearson_r2_drop", 10, "every", 0.1),
        ("max_flip_rate", 1, "every", 0.01),
        ("max_feature_share", 50, "every", 0.5),
        ("max_group_share", 80, "every", 0.8),
        ("max_share_shift", 3, "every", 0.03),
        ("min_recall", 95, "no", 0.95),
        ("min_precision", 100, "no", 1),
        ("min_r2", 80, "no", 0.8),
        ("min_coverage", 75, "no", 0.75),
        ("min_coverage", -1, "every", None),
        ("max_flip_rate", 100, "every", None),
        ("min_accuracy", 0, "every", None),
        ("min_pearson_r2", -0.5, "every", None),
        ("min_accuracy_ratio", 0, "every", None),
        ("min_rows", -1, "every", None),
        ("max_mae", -1, "no", None),
        ("max_bias_ratio", -1, "no", None),
        ("max_precision_cv", -1, "no", None),
    ],
)
def test_limit_outside_the_value_range_is_rejected(key, bound, outcome, suggested_bound):
    hint = "Set a bound inside" if suggested_bound is None else re.escape(f"set {key} = {suggested_bound}.") + "$"
    with pytest.raises(SensorRobustError, match=f"{key} = {bound} is met by {outcome} model: .*{hint}"):
        parse_keywords({key: bound})


@pytest.mark.parametrize(
    ("key", "bound"),
    [
        ("max_accuracy_drop", 0.99),
        ("max_accuracy_regression", -0.01),
        ("min_accuracy", 1),
        ("min_accuracy_ratio", 1.1),
        ("max_flip_rate", 0),
        ("max_mae", 0),
        ("max_mae_regression", -5),
        ("max_mape", 150),
        ("min_r2", -3),
        ("max_r2_drop", 2),
        ("min_r2_ratio", -1),
        ("min_slope", -5),
        ("min_coverage", 0),
        ("min_rows", 0),
    ],
)
def test_limit_inside_the_value_range_or_opt_out_is_accepted(key, bound):
    (limit,) = parse_keywords({key: bound}).limits
    assert limit.bound == bound


@pytest.mark.parametrize("key", ["max_disagreement", "max_mean_disagreement", "max_field_score"])
def test_value_range_depends_on_the_task(make_bench, key):
    def predict_label(inputs):
        return (inputs[:, 0] > 5).astype(int)

    def predict_value(inputs):
        return inputs[:, 0]

    make_bench(predict_value, options={"original": lambda inputs: inputs[:, 0]}).evaluate().require(**{key: 50})
    classifier_bench = make_bench(
        predict_label,
        targets=[0] * 6 + [1] * 5,
        task="classification",
        options={"original": lambda inputs: predict_label(inputs)},
    )
    with pytest.raises(SensorRobustError, match=f"set {key} = 0.5"):
        classifier_bench.evaluate().require(**{key: 50})


def test_limit_inside_the_value_range_can_fail(make_bench):
    bench = make_bench(lambda inputs: (inputs[:, 0] > 3).astype(int), targets=[0] * 6 + [1] * 5, task="classification")
    with pytest.raises(GateFailure, match=r"accuracy is 0\.818"):
        bench.evaluate().require(min_accuracy=0.9)


@pytest.mark.parametrize(
    ("mode", "expected_range"),
    [(None, (-2, 8)), ("drop", (-10, 10)), ("regression", (-7, 7)), ("ratio", (-math.inf, math.inf))],
)
def test_relative_ranges_are_derived_from_a_plugin_metric(mode, expected_range):
    metric = Metric(name="gain", summary="", compute=lambda *_: 0, ideal=1, value_range=(-2, 8))
    assert MetricQuantity(metric, mode).get_value_range("regression") == expected_range


@pytest.mark.parametrize("value_range", [(1, 0), (0, None), (0, math.nan), 1, {"regression": (0,)}], ids=str)
def test_invalid_value_range_is_rejected(value_range):
    with pytest.raises(SensorRobustError, match="`value_range` of the metric gain"):
        Metric(name="gain", summary="", compute=lambda *_: 0, value_range=value_range)
