"""The default limits on flags and intervals, in a test that asserts on values itself."""

import pytest

MODEL_SOURCE = """
def predict(x):
    return {"prediction": x[:, 0], "lower": x[:, 0] - 99, "upper": x[:, 0] + 99, "fault": x[:, 0] > THRESHOLD}
"""


@pytest.mark.parametrize(
    ("threshold", "statements", "violated_limit"),
    [
        (10, "assert evaluate(0.1).mae < 2", None),
        (10, "assert evaluate(0.5).mae < 9", "min_availability"),
        (10, "evaluate(0.1).require(max_mae=2); assert evaluate(0.5).mae < 9", "min_availability"),
        (10, "assert evaluate(0.5).mae < 9 and evaluate(0.5).availability > 0.5", None),
        (10, "assert evaluate(0.5).mae < 9; evaluate(0.5).require(min_availability=0.5)", None),
        (5, "assert evaluate(0.1).mae < 9 and evaluate(0.1).availability > 0", "min_unperturbed_availability"),
        (10, "evaluate(0).require(min_availability=0.99); assert evaluate(0.5).mae < 9", "min_availability"),
        (5, "assert sensor_bench.evaluate().availability > 0.5", None),
        (10, "assert evaluate(0.1).interval_coverage > 0.9", "max_interval_width"),
        (10, "assert evaluate(0.1).metrics().interval_coverage.item() > 0.9", "max_interval_width"),
        (10, "assert evaluate(0.1).interval_coverage > 0.9 and evaluate(0.1).interval_width < 200", None),
    ],
)
def test_bare_assert_gets_the_default_limits(project, threshold, statements, violated_limit):
    project.write_file("flagging.py", f"THRESHOLD = {threshold}{MODEL_SOURCE}")
    project.write_spec(model='path = "flagging:predict"')
    project.write_file(
        "test_values.py",
        f"""
import pytest

@pytest.mark.sensorrobust(spec="co.sensor.toml")
def test_values(sensor_bench, additive_drift):
    evaluate = lambda level: sensor_bench.evaluate(additive_drift(level))
    {statements}
""",
    )
    (check,) = project.run_with_reports("test_values.py").report["checks"]
    assert check["passed"] is (violated_limit is None)
    assert f"breaks {violated_limit}" in (check["message"] or "breaks None")


def test_bare_assert_on_a_disagreement_notices_a_lost_flag(project):
    project.write_file("flagging.py", f"THRESHOLD = 5{MODEL_SOURCE}")
    project.write_spec(model='path = "models:get_first_channel"\noriginal = "flagging:predict"')
    project.write_file(
        "test_values.py", "def test_values(sensor_bench):\n    assert sensor_bench.evaluate().disagreement == 0"
    )
    result = project.run_with_reports("--sensor-spec=co.sensor.toml", "-k", "test_values")
    assert "breaks max_flag_disagreement" in result.report["checks"][0]["message"]
