import json

import pytest


def test_plugin_operator_and_metric_are_available_only_after_installation(copy_example, install_example, pytester):
    project_directory = copy_example("humidity_plugin")
    pytester.runpytest("humid.sensor.toml").stdout.fnmatch_lines(["*Unknown limit 'max_p99_error'*"])

    install_example("humidity_plugin")
    pytester.runpytest_subprocess("--sensor-json=r.json").assert_outcomes(passed=2)
    (limit,) = json.loads((project_directory / "r.json").read_text())["checks"][0]["limits"]
    # A quarter of the rows lose 0.1 of a span of 20, and the model halves the signal.
    assert (limit["limit"], limit["value"]) == ("max_p99_error", pytest.approx(1))
