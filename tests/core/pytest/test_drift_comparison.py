"""Regression limits on drift without a `shape`."""

import json

import pytest

STREAMING_MODELS = """
def subtract_fixed_offset(rows):
    return rows[:, 0] - 0.8 * rows[:, 1] + 0.8 * (rows[:, 1] - rows[0, 1])

def subtract_first_row(rows):
    return rows[:, 0] - rows[0, 0]
"""
CHECK = "[check.drift]\nperturb.additive_drift = 0.2\nrequire = { max_mae_regression = 0.1 }\n"


@pytest.fixture
def release_model(project):
    """Release a model, and convert the points of its report as an earlier version would have written them."""
    project.write_file("streaming.py", STREAMING_MODELS)
    project.write_spec(CHECK, model='window = "full"')

    def write_reference_report(name, convert_points):
        options = "--sensor-compare=released.json", "--sensor-first-release", f"--sensor-model=streaming:{name}"
        project.run_pytest(*options).assert_outcomes(passed=1)
        report = json.loads(project.read_file("released.json"))
        report["checks"][0]["points"] = convert_points(*report["checks"][0]["points"])
        project.write_file("released.json", json.dumps(report))

    return write_reference_report


def test_ramp_is_compared_with_the_step_if_the_report_has_no_ramp(project, release_model):
    """The released step has an MAE of 0.4, and the new model's ramp one of 1."""
    release_model("subtract_fixed_offset", lambda step, ramp: [step])
    result = project.run_pytest("--sensor-compare=released.json", "--sensor-model=streaming:subtract_first_row")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*shape='scored_ramp'): mae_regression is 0.6 *the released report lacks this ramp*"])


def test_ramp_is_compared_with_the_stretch_ramp_of_an_earlier_report(project, release_model):
    earlier_options = {"options": {"additive_drift": {"shape": "stretch_ramp"}}}
    release_model("subtract_first_row", lambda step, ramp: [step, ramp | earlier_options])
    project.run_pytest("--sensor-compare=released.json", "--sensor-model=streaming:subtract_first_row").assert_outcomes(
        passed=1
    )
