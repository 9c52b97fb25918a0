"""`--sensor-compare` with a model."""

import pickle

import pytest
from sklearn.linear_model import LinearRegression

CHECK = "[check.c]\nrequire = { max_mae_regression = 0.5 }\n"
MORE_MODELS = """
import numpy as np

def add_one(x):
    return x[:, 0] + 1

def double(x):
    return 2 * x[:, 0]

def square(x):
    return x[:, 0] + x[:, 0] ** 2 / 10

def break_above_12(x):
    return np.where(x[:, 0] > 12, 99, x[:, 0])

def return_nan_above_12(x):
    return np.where(x[:, 0] > 12, np.nan, x[:, 0])

def flag_above_12(x):
    return {"prediction": x[:, 0], "fault": x[:, 0] > 12}

def always_flag(x):
    return {"prediction": x[:, 0], "fault": x[:, 0] > -99}

def flag_large_errors(x):
    return {"prediction": x[:, 0] + np.where(x[:, 0] > 8, 9, 1), "fault": x[:, 0] > 8}

def err_above_8(x):
    return x[:, 0] + np.where(x[:, 0] > 8, 9, 0)

def flag_above_8(x):
    return {"prediction": err_above_8(x), "fault": x[:, 0] > 8}

def compensate_offset(x):
    return np.where(x[:, 0] > 12, x[:, 0] - 20, x[:, 0])

def get_last_row(x):
    return x[:, -1, 0] + 2

def break_on_zero(x):
    return np.where(x[:, 0] == 0, 11, x[:, 0])
"""


@pytest.fixture
def compare(project):
    """A function that runs `checks` on `model` against `released`, and adds the first check as `check`."""
    project.write_file("more.py", MORE_MODELS)

    def run_comparison(model, released, checks=CHECK, *arguments, model_keys=""):
        project.write_spec(checks, model=model_keys)
        result = project.run_with_reports(f"--sensor-model={model}", f"--sensor-compare={released}", *arguments)
        result.check = result.report["checks"][0]
        result.value = next(
            (limit["value"] for limit in result.check["limits"] if "regression" in limit["limit"]), None
        )
        return result

    return run_comparison


@pytest.mark.parametrize(
    ("model", "released", "expected"),
    [("models:add_offset", "more:add_one", 1), ("more:add_one", "models:add_offset", -1)],
)
def test_regression_is_the_difference_on_the_same_rows(compare, model, released, expected):
    result = compare(model, released)
    assert (result.value, result.report["passed"], result.check["released"]) == (expected, expected < 0, released)
    assert result.check["points"][0]["others"] == {f"released {released}": {"mae": 2 if expected < 0 else 1}}


def test_search_finds_the_level_at_which_the_new_model_is_worse(compare):
    checks = CHECK + "perturb = { additive_drift = [-0.3, 0.3], multiplicative_drift = [-0.1, 0] }\n"
    result = compare("more:break_above_12", "models:get_first_channel", checks)
    assert result.statuses == {"c": "failed"}
    assert "additive_drift(0.2" in result.check["smallest_failing"]
    assert compare("models:get_first_channel", "more:break_above_12", checks).report["passed"]


def test_tolerance_is_searched_between_the_levels(compare):
    checks = CHECK + "perturb.additive_drift = { levels = [0, 0.5] }\n"
    result = compare("more:break_above_12", "models:get_first_channel", checks)
    assert result.check["tolerance"]["high"] == pytest.approx(0.2, abs=0.001)


def test_given_test_that_draws_levels_is_compared(compare, project):
    project.write_file(
        "test_levels.py",
        """
import pytest
from hypothesis import given
from pytest_sensorrobust.strategies import levels

@pytest.mark.sensorrobust(spec="co.sensor.toml")
@given(level=levels(0, 0.5))
def test_drift(sensor_bench, additive_drift, level):
    sensor_bench.evaluate(additive_drift(level)).require(max_mae_regression=0.5)
""",
    )
    result = compare("more:break_above_12", "models:get_first_channel")
    assert result.statuses == {"c": "passed", "test_levels.py::test_drift": "failed"}
    assert compare("models:get_first_channel", "more:break_above_12").report["passed"]


def test_both_models_are_scored_on_the_rows_that_both_predict(compare, project):
    """The released window drops the first row, on which the new model is 11 off, as on 9 of the other 109."""
    project.write_file("released.toml", '[model]\npath = "models:get_first_channel"\nwindow = 2\n')
    assert compare("more:break_on_zero", "released.toml").value == pytest.approx(9 * 11 / 109)


def test_each_model_gets_its_own_calibration(compare):
    checks = CHECK + "calibrate = { where = { time = { lt = 2024-01-01T11:00:00 } } }\n"
    assert compare("models:add_offset", "more:double", checks).value == pytest.approx(0, abs=1e-9)
    assert compare("more:square", "more:double", checks).value == pytest.approx(0.4, abs=0.05)


def test_released_model_from_another_directory_uses_its_own_modules(compare, project):
    project.write_file(
        "released/models.py", "def add_offset(x):\n    import offsets\n    return x[:, 0] + offsets.VALUE\n"
    )
    project.write_file("released/offsets.py", "VALUE = 0.25\n")
    project.write_file("offsets.py", "VALUE = 2\n")
    project.write_file("released/model.toml", '[model]\npath = "models:add_offset"\n')
    checks = CHECK + "perturb.additive_drift = [0, 0.1]\n"
    assert compare("models:add_offset", "released/model.toml", checks).value == 1.75


@pytest.mark.parametrize(
    ("model", "released", "expected"),
    [("more:flag_large_errors", "more:err_above_8", 1), ("more:err_above_8", "more:flag_above_8", 18 / 11)],
    ids=["new flag hides the hard rows", "flag was lost"],
)
def test_flags_cannot_hide_a_regression(compare, model, released, expected):
    assert compare(model, released).value == pytest.approx(expected)


@pytest.mark.parametrize(("model", "expected"), [("more:compensate_offset", 0), ("more:add_one", 21)])
def test_unperturbed_value_stands_in_where_only_the_released_model_flags(compare, model, expected):
    assert compare(model, "more:flag_above_12", CHECK + "perturb.additive_drift = { levels = [2] }\n").value == expected


@pytest.mark.parametrize(
    ("released", "reason"),
    [
        ("more:always_flag", "the released model's mae is undefined here: all 110 rows are flagged"),
        ("more:return_nan_above_12", "for the released model, 110 of 110 predictions are not finite"),
    ],
)
def test_point_without_a_released_value_fails(compare, released, reason):
    result = compare("more:add_one", released, CHECK + "perturb.additive_drift = { levels = [2] }\n")
    assert not result.report["passed"]
    assert reason in result.check["limits"][0]["reason"]


def test_flag_that_is_lost_on_a_part_of_the_rows_is_a_regression(compare):
    """Shifted by 5, the released model is off by 5 on 8 of 11 rows, and was exact on the 3 that it now flags."""
    checks = CHECK + "perturb.additive_drift = { levels = [0.5] }\n"
    assert compare("models:get_first_channel", "more:flag_above_12", checks).value == pytest.approx(5 - 40 / 11)


def test_group_that_the_released_model_always_flags_is_compared_with_its_whole_unit(compare):
    assert compare("more:add_one", "more:flag_above_8", CHECK + 'by = "gas"\n').value == 1


def test_limit_that_has_only_flagged_rows_is_listed(compare):
    checks = CHECK.replace(" }", ", min_availability = 0 }") + "perturb.additive_drift = { levels = [2] }\n"
    result = compare("more:flag_above_12", "more:add_one", checks)
    assert result.report["passed"]
    assert result.check["limits"][-1]["reason"] == "every row is flagged, so the availability decides"


def test_both_models_share_the_colocations_whatever_their_windows(compare, project):
    project.write_file("released.toml", '[model]\npath = "more:get_last_row"\nwindow = 6\n')
    checks = CHECK + 'recalibrate = { every = "1d", using = "11h" }\n'
    assert compare("models:add_offset", "released.toml", checks).value == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("limit", ["max_missed_events_regression = 0", "max_time_to_alarm_regression = 0"])
@pytest.mark.parametrize(("released", "passed"), [("more:add_one", True), ("models:add_offset", False)])
def test_missed_event_is_a_regression_only_if_the_released_model_detects_it(compare, limit, released, passed):
    checks = f"[check.c]\nalarm = {{ above = 9, at = 11.5 }}\nrequire = {{ {limit} }}\n"
    assert compare("models:get_first_channel", released, checks).report["passed"] is passed


def test_model_that_always_flags_fails_a_regression_limit(compare):
    result = compare("more:always_flag", "more:add_one", CHECK.replace(" }", ", min_availability = 0 }"))
    assert not result.report["passed"]
    assert "all 110 rows are flagged" in result.check["message"]


def test_released_model_that_loses_to_a_constant_needs_its_own_table(compare, project):
    assert "no better than a constant" in compare("more:add_one", "more:double").check["message"]
    project.write_file("released.toml", '[model]\npath = "more:double"\n')
    assert compare("more:add_one", "released.toml").value == -4
    project.write_file("released.toml", '[model]\npath = "more:double"\n[sensor]\nfeatures = "more:double"\n')
    assert "has features = 'more:double' in [sensor]" in compare("more:add_one", "released.toml").check["message"]


def test_two_released_models_are_refused(compare, project):
    result = project.run_pytest("--sensor-compare=more:double", "--sensor-compare=more:add_one")
    assert result.ret == pytest.ExitCode.USAGE_ERROR


def test_first_release_still_compares_with_a_model_in_the_ini_file(compare, project):
    project.write_file("pytest.ini", "[pytest]\nsensor_compare =\n  released.json\n  more:add_one\n")
    project.write_spec(CHECK)
    for model, is_written in (("models:add_offset", False), ("models:get_first_channel", True)):
        project.run_pytest(f"--sensor-model={model}", "--sensor-first-release")
        assert (project.path / "released.json").exists() is is_written


def test_spec_does_not_grant_trust_to_the_released_model(compare, project):
    (project.path / "old.pkl").write_bytes(pickle.dumps(LinearRegression().fit([[0, 0], [1, 1]], [0, 1])))
    result = compare("more:add_one", "old.pkl", model_keys="trust = true")
    assert "use --sensor-trust-model" in result.check["message"]
    assert compare("more:add_one", "old.pkl", CHECK, "--sensor-trust-model").value == pytest.approx(1)


@pytest.mark.parametrize(
    ("released", "checks", "model_keys", "message"),
    [
        ("more:add_one", CHECK, "", "names more:add_one itself"),
        ("missing.onnx", CHECK, "", "--sensor-compare: Cannot read"),
        ("more:double", CHECK, 'target_scaler = "scalers:identity"', "Give --sensor-compare a TOML file"),
        ("more:double", "[check.c]\nrequire = { max_mae = 9 }\n", "", "No limit uses the --sensor-compare model"),
    ],
)
def test_comparison_that_would_mean_nothing_fails(compare, project, released, checks, model_keys, message):
    project.write_file(
        "scalers.py", "from sklearn.preprocessing import FunctionTransformer\nidentity = FunctionTransformer()\n"
    )
    result = compare("more:add_one", released, checks, model_keys=model_keys)
    assert not result.report["passed"]
    assert message in " ".join([result.check["message"] or "", *result.report["problems"]])


def test_model_is_compared_on_new_data_while_the_report_lists_relaxed_limits(compare, project):
    project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json\n")
    project.write_spec(CHECK)
    assert project.run_pytest("--sensor-model=more:add_one", "--sensor-first-release").ret == 0
    project.write_file("log.csv", project.read_file("log.csv") + "2024-01-05T14:00,3,3,3\n")
    result = compare("models:add_offset", "more:add_one", CHECK.replace("0.5", "5"))
    assert (result.value, result.report["passed"]) == (1, True)
    assert result.report["relaxations"] == [
        {"check": "co.sensor.toml", "text": "the data were changed (110 rows to score then, 111 now)"},
        {"check": "c", "text": "max_mae_regression was raised from 0.5 to 5"},
    ]


def test_first_release_never_overwrites_a_released_model(project):
    project.write_spec(CHECK)
    path = project.write_file("old.onnx", "weights")
    result = project.run_pytest(
        "--sensor-model=models:add_offset", "--sensor-compare=old.onnx", "--sensor-first-release"
    )
    assert (result.ret, path.read_text()) == (pytest.ExitCode.USAGE_ERROR, "weights")
