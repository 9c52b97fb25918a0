"""Every report shows the error of a constant beside the model's."""

import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError

# The targets are 0…10, so their mean has an MAE of 30/11.
MODELS_SOURCE = """
def add_one(inputs):
    return inputs[:, 0] + 1

def add_four(inputs):
    return inputs[:, 0] + 4
"""


@pytest.fixture
def run_models(project):
    project.write_file("offsets.py", MODELS_SOURCE)

    def run_spec(check_keys, *model_names):
        project.write_spec(f"[check.c]\n{check_keys}")
        arguments = [f"--sensor-model=offsets:{name}" for name in model_names]
        result = project.run_with_reports("--sensor-html=out/r.html", *arguments)
        result.texts = [
            result.stdout.str(),
            *(project.read_file(f"out/r.{suffix}") for suffix in ("md", "xml", "html")),
        ]
        return result

    return run_spec


@pytest.mark.parametrize(("model_name", "error", "beats_constant"), [("add_one", 1, True), ("add_four", 4, False)])
def test_passing_check_shows_both_errors_in_every_report(run_models, model_name, error, beats_constant):
    result = run_models("require = { max_rmse = 5 }", model_name)
    (check,) = result.report["checks"]
    assert check["passed"]
    (comparison,) = check["constant_comparisons"]
    assert comparison["model_error"] == error
    assert comparison["constant_error"] == pytest.approx(30 / 11)
    assert comparison["beats_constant"] is beats_constant
    assert check["points"][0]["metrics"]["skill"] == pytest.approx(1 - error * 11 / 30)
    for text in result.texts:
        assert "2.727" in text
        assert ("no better than a constant" in text.lower()) is not beats_constant


def test_terminal_summary_shows_the_constant_without_a_report(project):
    project.write_spec(model='path = "models:get_first_channel"')
    project.run_pytest().stdout.fnmatch_lines(["    mae 1 against a constant's 2.727 at additive_drift(*0.1)"])


def test_ranking_marks_the_model_without_skill(run_models):
    result = run_models("require = { max_field_score = 100 }", "add_one", "add_four")
    result.stdout.re_match_lines(
        [r" +1 +offsets:add_one .* in c$", r" +2 +offsets:add_four .*; no better than a constant"]
    )


def test_groups_and_units_are_pooled_and_units_without_skill_are_named(run_fleet_check):
    (comparison,) = run_fleet_check('by = "day"\nrequire = { max_mae = 10 }').check["constant_comparisons"]
    assert comparison["where"] == "clean, all groups, all 3 units"
    assert (comparison["model_error"], comparison["constant_error"]) == pytest.approx((1.5, 1.5))
    assert comparison["beats_constant"] is False  # A tie.
    assert comparison["units_without_skill"] == ["y", "z"]


def test_failure_of_a_classifier_shows_both_error_rates(make_bench):
    bench = make_bench(lambda x: (x[:, 0] > 1).astype(int), range(4), ["0", "0", "0", "1"], task="classification")
    with pytest.raises(GateFailure, match=r"NO BETTER THAN A CONSTANT: error rate 0\.25 against a constant's 0\.25"):
        bench.evaluate().require(min_accuracy=0.9)


def test_model_is_not_marked_where_the_constant_is_exact(make_bench):
    with pytest.raises(GateFailure, match=r"\nmae 1 against a constant's 0 at clean"):
        make_bench(lambda inputs: inputs[:, 0] + 1, [0, 0, 0]).evaluate().require(max_mae=0.5)


def test_unreadable_training_data_affect_only_a_limit_on_skill(make_bench, array_sensor, monkeypatch):
    def raise_error(sensor):
        raise SensorRobustError("no training data")

    monkeypatch.setattr(array_sensor, "training", raise_error)
    result = make_bench(lambda inputs: inputs[:, 0] + 1).evaluate()
    with pytest.raises(GateFailure, match="mae is 1"):
        result.require(max_mae=0.5)
    with pytest.raises(SensorRobustError, match="no training data"):
        result.require(min_skill=0.5)
