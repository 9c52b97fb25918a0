"""A process that exits before pytest has finished must not report success."""

import platform

import pytest

requires_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="C exit handlers need glibc")

MODEL_OPTION = "--sensor-model=firmware:predict"
# Only the drift check produces a negative input.
MODEL_SOURCE = """
import ctypes, os, sys, threading

def predict(x):
    if x.min() < 0:
        {statement}
    return x[:, 0]
"""
C_EXIT = "ctypes.CDLL(None).exit(0)"


@pytest.fixture
def run_statement(project):
    def run_model(statement, *arguments):
        project.write_spec()
        project.write_file("firmware.py", MODEL_SOURCE.format(statement=statement))
        return project.run_pytest(MODEL_OPTION, *arguments, subprocess=True)

    return run_model


@pytest.mark.parametrize(
    "statement",
    [
        "os._exit(0)",
        "os._exit(256)",
        pytest.param(C_EXIT, marks=requires_glibc),
        pytest.param("ctypes.PyDLL(None).quick_exit(0)", marks=requires_glibc),
        pytest.param(
            "(thread := threading.Thread(target=ctypes.CDLL(None).exit, args=[0])).start(); thread.join()",
            marks=requires_glibc,
        ),
    ],
)
def test_exit_in_model_fails_the_run_and_names_the_check(run_statement, statement):
    result = run_statement(statement)
    assert result.ret == 1
    result.stderr.fnmatch_lines(["sensorrobust: *exit* terminated pytest while running co.sensor.toml::drift (call)*"])


def test_nonzero_os_exit_keeps_its_status(run_statement):
    assert run_statement("os._exit(9)").ret == 9


@pytest.mark.skipif(platform.system() != "Linux", reason="it calls fork and the C library")
class TestOtherProcesses:
    @pytest.mark.parametrize("statement", ["os._exit(0)", C_EXIT])
    def test_forked_child_keeps_its_status(self, run_statement, statement):
        assert run_statement(f"assert os.waitpid(os.fork() or {statement}, 0)[1] == 0").ret == 0

    def test_xdist_reports_c_underscore_exit_as_a_crash(self, run_statement):
        result = run_statement("ctypes.CDLL(None)._exit(0)", "-n1")
        assert result.ret == 1
        result.assert_outcomes(passed=1, failed=1)


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("import os\nos._exit(0)", ["--sensor-json=r.json"]),
        ("import os\nos._exit(0)", ["--sensor-json=r.json", "-n1", "--max-worker-restart=0"]),
        ("import os\ndef test_model(simulated_sensor): os._exit(0)", []),
        ("import os\nfrom pytest_sensorrobust import Bench\ndef test_model(): os._exit(0)", []),
        (
            "import os, pytest_sensorrobust as sr\n"
            "def test_model(): sr.Bench(lambda rows: os._exit(0), sr.load_sensor()).evaluate()",
            [],
        ),
    ],
    ids=["collection", "collection on a worker", "fixture", "own bench", "late import"],
)
def test_exit_in_python_test_fails_the_run(project, source, arguments):
    project.write_file("test_model.py", source)
    assert project.run_pytest(*arguments, subprocess=True).ret == 1


@pytest.mark.parametrize(("statement", "expected_status"), [("pass", 0), ("x = x + 5", 1)])
@pytest.mark.parametrize("conftest", ["", "import os\ndef pytest_unconfigure(): os._exit(0)"])
def test_finished_run_keeps_its_status(project, run_statement, statement, expected_status, conftest):
    project.write_file("conftest.py", conftest)
    assert run_statement(statement).ret == expected_status


def test_program_that_calls_pytest_main_keeps_its_status(project):
    project.write_spec()
    source = "import os, pytest\noriginal = os._exit\npytest.main(['--sensor-model=models:add_offset'])\n"
    result = project.pytester.runpython_c(source + "assert os._exit is original")
    assert result.ret == 0
    result.assert_outcomes(failed=2)


def test_project_without_plugin_use_is_not_guarded(pytester):
    pytester.makepyfile("import os\ndef test_exit(): os._exit(0)")
    assert pytester.runpytest_subprocess().ret == 0
