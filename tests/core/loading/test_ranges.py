"""The entries of a check's `perturb`."""

import pytest

from pytest_sensorrobust import SensorRobustError
from pytest_sensorrobust._loading.ranges import parse_range
from pytest_sensorrobust.operators import additive_drift, noise
from pytest_sensorrobust.plugin_api import Operator


def test_range_accepts_operator_and_tuple():
    operator = Operator(name="unregistered", summary="", apply=lambda channel, level, _: channel.values + level)
    level_range = parse_range(operator, (0, 0.5))
    assert (level_range.operator, level_range.low, level_range.high, level_range.timed) == (operator, 0, 0.5, False)
    assert parse_range(noise, {"levels": (0.2, 0.1)}).levels == (0.1, 0.2)


@pytest.mark.parametrize("operator", [noise, additive_drift], ids=repr)
def test_window_comes_from_table_or_from_caller(operator):
    expected = operator(0.1, start="1h", end=0.5)
    assert parse_range(operator.name, {"levels": 0.1, "start": "1h", "end": 0.5}).build_perturbation(0.1) == expected
    level_range = parse_range(operator.name, {"range": (0, 1), "timed": True})
    assert level_range.timed
    assert level_range.build_perturbation(0.1, start="1h", end=0.5) == expected


@pytest.mark.parametrize(
    ("name", "keys", "expected_message"),
    [
        ("noise", {"timed": True, "end": 0.5}, "Remove `timed` or `end`"),
        ("additive_drift", {"timed": True, "start": 0.5}, "Remove `timed` or `start`"),
        ("noise", {"strat": 0.5}, "Did you mean 'start'"),
        ("poisoning", {"timed": True}, "poisoning does not accept"),
        ("poisoning", {"start": 0.5}, "does not accept `start`"),
        ("power_cycle", {"timed": True}, "power_cycle does not accept"),
        ("power_cycle", {"per_channel": True}, "does not accept `per_channel`"),
        ("power_cycle", {"channels": ["a"]}, "whole device"),
    ],
)
def test_invalid_keys_are_rejected(name, keys, expected_message):
    with pytest.raises(SensorRobustError, match=expected_message):
        parse_range(name, {"range": [0, 1], **keys})


def test_spec_applies_window(project):
    check = (
        'perturb.stuck_channel = {{ levels = [1], start = "2h", end = "{}" }}\nrequire = {{ max_peak_error = 2.5 }}\n'
    )
    project.write_spec(f"[check.short]\n{check.format('4h')}[check.long]\n{check.format('5h')}")
    result = project.run_with_reports("--sensor-model=models:get_first_channel")
    assert result.statuses == {"short": "passed", "long": "failed"}
