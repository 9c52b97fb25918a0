"""The hint in the error for an unknown name."""

import pytest

from pytest_sensorrobust import Bench, SensorRobustError
from pytest_sensorrobust._types.errors import build_unknown_name_error

VALID_NAMES = ["max_mae", "max_mae_ratio", "max_flip_rate", "additive_drift", "channels", "mae", "R0", "CuO_NW_1"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        pytest.param("max_mea", "max_mae", id="transposition"),
        pytest.param("mea", "mae", id="transposition in short name"),
        pytest.param("aditive_drift", "additive_drift", id="deletion"),
        pytest.param("chanels", "channels", id="deletion of double letter"),
        pytest.param("channelss", "channels", id="insertion"),
        pytest.param("additive-drift", "additive_drift", id="substitution"),
        pytest.param("MAX_MAE", "max_mae", id="case"),
        pytest.param("flip_rate", "max_flip_rate", id="missing prefix"),
        pytest.param("additive", "additive_drift", id="missing suffix"),
        pytest.param("CuO_1", "CuO_NW_1", id="missing infix"),
    ],
)
def test_unknown_name_error_suggests_near_miss(name, expected):
    error = build_unknown_name_error("key", name, VALID_NAMES, where="[check]")
    assert str(error) == f"Unknown key {name!r} in [check]. Did you mean {expected!r}?"


@pytest.mark.parametrize("name", ["calibrate", "max_latency", "max_slew_rate", "baseline_drift", "R9", "a", ""])
def test_unknown_name_error_lists_valid_names_if_none_is_a_near_miss(name):
    error = build_unknown_name_error("key", name, VALID_NAMES)
    assert str(error) == f"Unknown key {name!r}. Choose from: {', '.join(VALID_NAMES)}."


def test_unknown_name_error_lists_most_similar_of_many_names_first():
    valid_names = [*(f"channel_{index}" for index in range(300)), "relative_humidity"]
    message = str(build_unknown_name_error("column", "humidity_percent", valid_names))
    assert "Choose from 301 names, the most similar first: relative_humidity, " in message
    assert message.count("channel_") == 19


def test_unknown_name_error_advises_removal_if_no_name_is_valid():
    error = build_unknown_name_error("covariate", "RH", [])
    assert str(error) == "Unknown covariate 'RH'. There are no valid names; remove it."


def test_require_does_not_suggest_unrelated_limit(array_sensor):
    result = Bench(lambda inputs: inputs[:, 0], array_sensor(range(10), range(10))).evaluate()
    with pytest.raises(SensorRobustError, match=r"Unknown limit 'latency_rate'\. Choose from \d+ names"):
        result.require(latency_rate=1)
