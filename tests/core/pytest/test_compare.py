import json

import pytest

DRIFT_CHECK = """
[check.drift]
perturb.additive_drift = { range = [-0.1, 0.1], per_channel = true }
fuzz = 5
require = { max_mae_regression = 0.1 }
"""
CLEAN_CHECK = "[check.clean]\nrequire = { max_mae = 9 }\n"
EXACT_MODEL = "--sensor-model=models:get_first_channel"
COMPARE_OPTION = "--sensor-compare=released.json"


@pytest.fixture
def reference_report(project):
    """The JSON report of the exact model, which is also in released.json."""
    project.write_spec(DRIFT_CHECK + CLEAN_CHECK)
    result = project.run_pytest(EXACT_MODEL, "--sensor-json=released.json")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*no released model to compare with*"])
    return json.loads(project.read_file("released.json"))


def test_renamed_equivalent_model_passes_at_the_reference_points(project, reference_report):
    project.write_file("next_version.py", "def model(x): return x[:, 0] + 0.05")
    result = project.run_with_reports("--sensor-model=next_version:model", COMPARE_OPTION)
    assert result.ret == 0
    reference_check, check = (report["checks"][0] for report in (reference_report, result.report))
    assert [point["levels"] for point in check["points"]] == [point["levels"] for point in reference_check["points"]]
    assert check["limits"][0]["value"] == pytest.approx(0.05)


def test_equally_accurate_but_less_robust_model_fails(project, reference_report):
    result = project.run_with_reports("--sensor-model=models:amplify_difference", COMPARE_OPTION)
    assert result.statuses == {"drift": "failed", "clean": "passed"}
    assert result.report["checks"][0]["limits"][0]["value"] == pytest.approx(5 - 1)


def test_fuzzed_levels_are_read_from_the_reference_report(project, reference_report):
    reference_report["checks"][0]["points"][-1]["levels"] = {"additive_drift": {"a": 0.0123456, "b": 0.0}}
    reference_report["checks"][0]["points"][-1]["metrics"]["mae"] = 0.0
    project.write_file("released.json", json.dumps(reference_report))
    project.run_pytest(EXACT_MODEL, COMPARE_OPTION).stdout.fnmatch_lines(["*breaks max_mae_regression*0.0123456*"])


def replace_in_log(project, old_text, new_text):
    project.write_file("log.csv", project.read_file("log.csv").replace(old_text, new_text))


@pytest.mark.parametrize(
    ("modify_project", "arguments", "message"),
    [
        (lambda project: (project.path / "released.json").unlink(), [], "Cannot read the report"),
        (lambda project: project.write_file("released.json", "{}"), [], "not a report"),
        (lambda project: project.write_file("released.json", '{"format": 2}'), [], "format 2"),
        (lambda project: replace_in_log(project, ",3,3,3", ",3,3,4"), [], "other data"),
        (lambda project: replace_in_log(project, "2024", "2025"), [], "other data"),
        (lambda project: project.write_spec("seed = 1" + DRIFT_CHECK + CLEAN_CHECK), [], "another [sensor] seed"),
        (lambda project: None, ["--sensor-seed=1"], "another seed"),
        (lambda project: None, ["--sensor-model-window=2"], "other rows"),
        (lambda project: project.write_spec(DRIFT_CHECK), [], "did not run: clean"),
        (
            lambda project: project.write_spec(DRIFT_CHECK.replace("_regression = 0.1", " = 9") + CLEAN_CHECK),
            [],
            "No limit uses",
        ),
        (
            lambda project: project.write_spec(DRIFT_CHECK.replace("true", "true, shape = 'ramp'") + CLEAN_CHECK),
            [],
            "has no mae for",
        ),
        (
            lambda project: project.write_spec(DRIFT_CHECK.replace("[-0.1, 0.1]", "[-0.2, 0.2]") + CLEAN_CHECK),
            [],
            "has no mae for",
        ),
    ],
)
def test_invalid_comparison_fails_the_run(project, reference_report, modify_project, arguments, message):
    modify_project(project)
    result = project.run_with_reports(EXACT_MODEL, COMPARE_OPTION, *arguments)
    assert result.ret == 1
    assert message in result.stdout.str()


def test_python_test_measures_regression_in_the_direction_of_each_metric(project):
    project.write_spec(CLEAN_CHECK)
    test_source = (
        "def test_it(sensor_bench): sensor_bench.evaluate().require(max_r2_regression=0.1, max_bias_regression=1)"
    )
    project.write_file("test_it.py", test_source)
    spec_option = "--sensor-spec=co.sensor.toml"
    project.run_pytest(EXACT_MODEL, spec_option, "--sensor-json=released.json")
    project.write_file("other_models.py", "def subtract_offset(x): return x[:, 0] - 2")
    result = project.run_with_reports(
        EXACT_MODEL, "--sensor-model=other_models:subtract_offset", spec_option, COMPARE_OPTION
    )
    result.assert_outcomes(passed=3, failed=1)
    values = {limit["metric"]: limit["value"] for limit in result.report["checks"][-1]["limits"]}
    assert values == pytest.approx({"r2_regression": 0.4, "bias_regression": 2})


def test_deselected_reference_check_is_reported_as_not_run(project, reference_report):
    result = project.run_with_reports(EXACT_MODEL, COMPARE_OPTION, "-k", "drift")
    assert (result.ret, result.statuses) == (1, {"drift": "passed", "clean": "not run"})
    result.stdout.fnmatch_lines(["FAILED (2 checks: 1 not run, 1 passed)"])
    assert "200%" not in result.stdout.str()


def test_compare_ini_key_allows_test_selection_but_not_deleted_checks(project, reference_report):
    project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json\naddopts = -m 'not slow'")
    project.write_spec(DRIFT_CHECK + CLEAN_CHECK, model='path = "models:get_first_channel"')
    project.write_file("test_other.py", "def test_other(): pass")
    for selection in ["-k", "clean"], ["co.sensor.toml::drift"], ["test_other.py"], ["-m", "not sensorrobust"]:
        project.run_pytest(*selection).assert_outcomes(passed=1)
        assert project.run_pytest(*selection, "--sensor-markdown=r.md").ret == 1
    project.run_pytest("-k", "drift", "--sensor-model=models:amplify_difference").assert_outcomes(failed=1)

    project.write_spec(DRIFT_CHECK, model='path = "models:get_first_channel"')
    assert project.run_pytest().ret == project.run_pytest(".").ret == project.run_pytest("-k", "drift").ret == 1
    (project.path / "co.sensor.toml").unlink()
    assert project.run_pytest().ret == project.run_pytest("test_other.py").ret == 1
