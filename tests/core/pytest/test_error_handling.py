"""Any error fails the run, and leaves no report that says it passed."""

import json

import pytest


def test_model_exception_shows_only_user_frames(project):
    project.write_spec()
    project.write_file("models.py", "def model(x):\n    return {}['weights']")
    project.write_file("test_it.py", "def test_it(sensor_bench): assert sensor_bench.evaluate().mae < 1")
    result = project.run_with_reports("--sensor-model=models:model", "--sensor-spec=co.sensor.toml")
    assert set(result.statuses.values()) == {"error"}
    result.stdout.fnmatch_lines(["models:model raised KeyError('weights')*", "*return {}[[]'weights']"])
    assert "pytest_sensorrobust/_" not in result.stdout.str()


def test_sigint_writes_a_failed_report(project):
    project.write_spec()
    # A background job inherits SIGINT as ignored.
    handler_source = "from signal import *\nsignal(SIGINT, default_int_handler)\n"
    project.write_file(
        "models.py",
        handler_source + "def model(x):\n    if x.min() < 0:\n        raise_signal(SIGINT)\n    return x[:, 0]",
    )
    result = project.run_with_reports("--sensor-model=models:model", subprocess=True)
    assert (result.ret, result.statuses) == (2, {"clean": "passed", "drift": "not run"})


@pytest.mark.parametrize(("name", "text"), [("models.py", "import os\nos._exit(9)"), ("conftest.py", "import absent")])
def test_crashed_run_removes_old_reports(project, old_reports, name, text):
    project.write_spec()
    project.write_file(name, text)
    options = [f"--sensor-{report_format}={path}" for report_format, path in old_reports.items()]
    assert project.pytester.runpytest_subprocess("--sensor-model=models:get_first_channel", *options).ret != 0
    assert not any(path.exists() for path in old_reports.values())


def test_report_write_error_fails_the_run_and_removes_all_reports(project):
    project.write_spec()
    project.write_file("conftest.py", "def pytest_runtest_setup(): open('out', 'w').close()")
    result = project.run_pytest(
        "--sensor-model=models:get_first_channel",
        "--sensor-json=r.json",
        "--sensor-markdown=out/r.md",
        "--junitxml=r.xml",
    )
    assert result.ret == 1
    result.stdout.fnmatch_lines(["Cannot write *r.md: * No report was kept.", "FAILED (*"])
    assert 'failures="1"' in project.read_file("r.xml")
    assert not [path for path in project.path.iterdir() if path.name.startswith(("r.json", "tmp"))]


def test_unrelated_test_failure_is_listed_in_the_report(project):
    project.write_spec()
    project.write_file("test_other.py", "def test_other(): assert False")
    result = project.run_with_reports("--sensor-model=models:get_first_channel")
    assert result.report["problems"] == ["test_other.py::test_other failed."]


def test_usage_error_removes_old_report(project, old_reports):
    assert project.run_pytest("--sensor-json=r.json", "--sensor-model=").ret == pytest.ExitCode.USAGE_ERROR
    assert not old_reports["json"].exists()


def test_exit_status_set_in_sessionfinish_fails_the_report(project):
    project.write_spec()
    project.write_file("conftest.py", "def pytest_sessionfinish(session): session.exitstatus = 1")
    assert project.run_pytest("--sensor-model=models:get_first_channel", "--sensor-json=r.json").ret == 1
    assert json.loads(project.read_file("r.json"))["passed"] is False


@pytest.mark.parametrize("call", ["importorskip('absent')", "skip('no')", "xfail('no')", "exit('no', 0)"])
@pytest.mark.parametrize(
    "model_template",
    [
        "pytest.{}",
        "def model(x): pytest.{}",
        "def model(x):\n    if x.min() < 0: pytest.{}\n    return x[:, 0]",
    ],
    ids=["on import", "on first call", "under drift"],
)
def test_skip_or_exit_in_a_model_fails_the_run(project, model_template, call):
    project.write_spec(
        "[check.drift]\nperturb.additive_drift = [-0.1, 0]\nrequire.max_mae = 9", model='path = "models:model"'
    )
    project.write_file("models.py", "import pytest\n" + model_template.format(call))
    test_source = (
        "def test_it(sensor_bench, additive_drift): sensor_bench.evaluate(additive_drift(-0.1)).require(max_mae=9)"
    )
    project.write_file("test_it.py", f"import pytest\n@pytest.mark.sensorrobust(spec='co.sensor.toml')\n{test_source}")
    assert project.run_pytest("co.sensor.toml").ret == project.run_pytest("test_it.py").ret == 1


def test_skip_in_a_model_fails_on_own_bench_but_skip_in_a_test_is_allowed(project):
    test_source = """
import pytest
from pytest_sensorrobust import Bench, load_model, load_sensor

def test_model_skips():
    Bench(load_model(lambda x: pytest.importorskip("absent")), load_sensor(rows=50)).evaluate().require(max_mae=1)

def test_skips_itself(simulated_sensor):
    pytest.importorskip("absent")
"""
    project.write_file("test_it.py", test_source)
    result = project.run_pytest()
    result.assert_outcomes(failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*could not import 'absent'*"])


def test_load_error_is_printed_once_and_stored_in_each_verdict(project):
    project.write_spec("".join(f"[check.c{index}]\nrequire.max_mae = 1\n" for index in range(5)))
    project.write_file("models.py", "raise OSError('no ' + 'weights')")
    result = project.run_with_reports("--sensor-model=models:get_first_channel", "-rN")
    result.assert_outcomes(failed=5)
    failures, table = result.stdout.str().split("= sensorrobust =")
    assert failures.count("Traceback") == table.count("no weights") == 1
    assert failures.count("The same error as in co.sensor.toml::c0") == 4
    assert all("no weights" in check["message"] for check in result.report["checks"])


def test_error_of_a_collected_and_named_spec_is_reported_once(project):
    project.write_spec("")
    project.run_pytest("--sensor-spec=co.sensor.toml").assert_outcomes(errors=1)
