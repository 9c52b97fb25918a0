import json

import pytest

CHECK = "[check.drift]\nperturb.additive_drift = [-0.1, 0.1]\nrequire = { max_mae = 6, max_mae_regression = 0.1 }\n"
EXACT_MODEL = "--sensor-model=models:get_first_channel"
OFFSET_MODEL = "--sensor-model=models:add_offset"
FIRST_RELEASE = "--sensor-first-release"


@pytest.fixture
def reference_path(project):
    project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json")
    project.write_spec(CHECK)
    return project.path / "released.json"


@pytest.mark.parametrize("extra_options", [[], ["--sensor-json=released.json"], ["--sensor-json=other.json"], ["-n1"]])
def test_first_release_creates_the_report_that_later_runs_compare_with(project, reference_path, extra_options):
    missing_report_result = project.run_pytest(EXACT_MODEL)
    missing_report_result.assert_outcomes(failed=1)
    assert FIRST_RELEASE in missing_report_result.stdout.str()

    first_result = project.run_pytest(EXACT_MODEL, FIRST_RELEASE, *extra_options, subprocess="-n1" in extra_options)
    assert first_result.ret == 0
    first_result.stdout.fnmatch_lines(["first release: regression limits were skipped", "json report: *released.json"])
    assert project.run_pytest(EXACT_MODEL).ret == 0
    project.run_pytest(OFFSET_MODEL).stdout.fnmatch_lines(["*breaks max_mae_regression = 0.1 *: mae_regression is 2 *"])


@pytest.mark.parametrize("report_name", ["other.json", "released.json"])
def test_failed_first_release_writes_no_reference_report(project, reference_path, report_name):
    project.write_spec(CHECK.replace("max_mae = 6", "max_mae = 2"))
    result = project.run_pytest(OFFSET_MODEL, FIRST_RELEASE, f"--sensor-json={report_name}")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["first release: released.json was not written, because the run failed"])
    assert {path.name for path in project.path.glob("*.json")} == {report_name} - {"released.json"}
    assert project.run_pytest(EXACT_MODEL, FIRST_RELEASE).ret == 0


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("test_other.py", "def test_other(): assert False"),
        ("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1"),
    ],
)
def test_first_release_that_fails_outside_its_checks_writes_no_report(project, reference_path, name, source):
    project.write_file(name, source)
    assert project.run_pytest(EXACT_MODEL, FIRST_RELEASE, "--sensor-json=other.json").ret == 1
    assert not reference_path.exists()
    assert json.loads(project.read_file("other.json"))["passed"] is False


@pytest.mark.parametrize("cause", ["absolute limit", "regression limit", "other test"])
def test_report_of_failed_run_is_rejected_as_reference(project, cause):
    project.write_spec(CHECK.replace("max_mae = 6", "max_mae = 2") if cause == "absolute limit" else CHECK)
    options = []
    if cause == "regression limit":
        options = ["--sensor-compare=first.json"]
        assert project.run_pytest(EXACT_MODEL, FIRST_RELEASE, *options).ret == 0
    if cause == "other test":
        project.write_file("test_other.py", "def test_other(): assert False")
    assert project.run_pytest(OFFSET_MODEL, "--sensor-json=failed.json", *options).ret == 1
    result = project.run_pytest(EXACT_MODEL, "--sensor-compare=failed.json", "co.sensor.toml")
    assert result.ret == 1
    result.stdout.fnmatch_lines([f"*failed.json is from a run that failed*{FIRST_RELEASE}*"])


def test_first_release_with_load_error_writes_no_report(project, reference_path):
    assert project.run_pytest("--sensor-model=typo.pt", FIRST_RELEASE).ret == 1
    assert not reference_path.exists()


@pytest.mark.parametrize("extra_options", [[], ["--sensor-json=released.json"], ["--sensor-compare=new.json"]])
def test_first_release_rejects_an_existing_reference_report(project, reference_path, extra_options):
    project.run_pytest(EXACT_MODEL, FIRST_RELEASE)
    original_bytes = reference_path.read_bytes()
    result = project.run_pytest(OFFSET_MODEL, FIRST_RELEASE, *extra_options)
    assert (result.ret, reference_path.read_bytes()) == (pytest.ExitCode.USAGE_ERROR, original_bytes)
    assert "not a first release" in result.stderr.str()


def test_first_release_writes_to_sensor_json_without_compare_ini_key(project):
    project.write_spec(CHECK)
    assert [project.run_pytest(EXACT_MODEL, FIRST_RELEASE, "--sensor-json=r.json").ret for _ in range(2)] == [0, 4]
    assert project.run_pytest(EXACT_MODEL, "--sensor-compare=r.json").ret == 0


@pytest.mark.parametrize(
    ("ini", "arguments", "message"),
    [
        ("sensor_first_release = true", [], "not an ini key"),
        (f"addopts = {FIRST_RELEASE}", ["--sensor-json=r.json"], "must be passed on the command line"),
        ("", [FIRST_RELEASE], "requires an output path"),
        ("sensor_compare = r.json", [FIRST_RELEASE, OFFSET_MODEL], "at most one model, got 2"),
        ("sensor_compare = r.json", [FIRST_RELEASE, "--sensor-html=r.json"], "would overwrite"),
    ],
)
def test_first_release_rejects_invalid_options(project, ini, arguments, message):
    project.write_file("pytest.ini", f"[pytest]\n{ini}")
    project.write_spec(CHECK)
    assert message in project.run_pytest(EXACT_MODEL, *arguments).stderr.str()
    assert not (project.path / "r.json").exists()


TEST_SOURCE = """
import pytest

class TestLimits:
    def test_absolute(self, sensor_bench):
        sensor_bench.evaluate().require(max_mae=6)

    def test_regression(self, sensor_bench):
        sensor_bench.evaluate().require(max_mae_regression=0.1)
"""
SELECTIONS = [["-k", "Limits"], ["-m", "sensorrobust"], ["test_limits.py::TestLimits"], ["-kLimits", "-n1"]]


@pytest.fixture
def run_offset_model(project, reference_path):
    """Release the exact model with a spec and two Python tests. Return a function that runs the offset model."""
    project.write_spec("[check.clean]\nrequire = { max_mae = 6, max_rmse_regression = 5 }")
    project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json\nsensor_spec = co.sensor.toml")
    project.write_file("test_limits.py", TEST_SOURCE)
    assert project.run_pytest(EXACT_MODEL, FIRST_RELEASE).ret == 0
    return lambda selection: project.run_pytest(OFFSET_MODEL, *selection, subprocess="-n1" in selection)


@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("replacement", ["def was_regression", "@pytest.mark.skip\n    def test_regression"])
def test_selection_does_not_hide_deleted_or_skipped_tests(project, run_offset_model, selection, replacement):
    project.write_file("test_limits.py", TEST_SOURCE.replace("def test_regression", replacement))
    result = run_offset_model(selection)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*did not run: test_limits.py::TestLimits::test_regression. *"])


@pytest.mark.parametrize(
    "selection",
    [["-k", "absolute"], ["-kabsolute", "-n1"], ["test_limits.py::TestLimits::test_absolute"], ["co.sensor.toml"]],
)
def test_deselected_python_test_does_not_fail_the_comparison(run_offset_model, selection):
    assert run_offset_model(selection).ret == 0


@pytest.mark.parametrize("override", ["", "other.json"])
def test_reference_report_stays_protected_if_ini_key_is_overridden(project, reference_path, override):
    project.run_pytest(EXACT_MODEL, FIRST_RELEASE)
    original_bytes = reference_path.read_bytes()
    assert project.run_pytest(EXACT_MODEL, "-o", f"sensor_compare={override}", "--sensor-json=released.json").ret == 4
    assert reference_path.read_bytes() == original_bytes


def test_undefined_metric_fails_a_first_release_with_its_explanation(project, reference_path):
    project.write_spec("[check.quick]\nrequire = { max_mae = 6, max_t90_regression = 3 }\n")
    result = project.run_pytest(EXACT_MODEL, FIRST_RELEASE)
    result.assert_outcomes(failed=1)
    assert "the target makes no step" in result.stdout.str()
