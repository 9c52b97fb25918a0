"""A limit on one side of `bias` or `intercept` would pass any error of the other sign."""

import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust._bench.requirement_parser import parse_keywords


@pytest.mark.parametrize(
    ("keywords", "expected_hint"),
    [
        ({"max_bias": 1}, "Add min_bias, such as min_bias = -1."),
        ({"min_bias": -2.5, "max_mae": 9}, "Add max_bias, such as max_bias = 2.5."),
        ({"max_intercept": 3, "min_bias": -1, "max_bias": 1}, "Add min_intercept, such as min_intercept = -3."),
        ({"max_bias_drop": 1}, "Add min_bias_drop, such as min_bias_drop = -1."),
        ({"min_intercept": 3}, "Add max_intercept."),
        ({"max_bias": 0, "min_bias_drop": -1, "max_bias_drop": 1}, "Add min_bias."),
        ({"max_bias": 1, "preset": "epa-o3"}, "Add min_bias, such as min_bias = -1."),
    ],
)
def test_one_sided_limit_is_rejected_with_missing_key(keywords, expected_hint):
    with pytest.raises(SensorRobustError) as error:
        parse_keywords(keywords)
    assert str(error.value).endswith(expected_hint)


@pytest.mark.parametrize(
    "keywords", [{"max_bias_ratio": 2}, {"max_bias_regression": 1}, {"max_intercept": 1, "preset": "epa-o3"}]
)
def test_limit_that_bounds_both_signs_is_accepted(keywords):
    assert len(parse_keywords(keywords).limits) == 1


def test_negative_bias_never_passes(make_bench):
    result = make_bench(lambda inputs: inputs[:, 0] - 50).evaluate()
    with pytest.raises(SensorRobustError, match="Add min_bias"):
        result.require(max_bias=1)
    with pytest.raises(GateFailure, match="bias is -50"):
        result.require(min_bias=-1, max_bias=1)
    result.require(min_bias=-50, max_bias=1)
