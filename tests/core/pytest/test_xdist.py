import subprocess
import sys
from contextlib import ExitStack

import pytest

pytest.importorskip("xdist")

CHECKS = """
[check.days]
by = "day"
require = { max_mae = 1 }
[check.fuzz]
perturb.additive_drift = { range = [-0.1, 0.1], per_channel = true }
perturb.noise = [0, 0.01]
fuzz = 10
require = { max_mae = 2 }
"""
MODEL_OPTIONS = ["--sensor-model=models:get_first_channel", "--sensor-model=models:amplify_difference"]
SERVER_SOURCE = """
import socket
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
socketserver.execmodel = get_execmodel("thread")
socketserver.startserver(server, loop=False)
"""


def test_distributed_report_equals_serial_report(project):
    project.write_spec(CHECKS)
    project.write_file(
        "test_it.py", "def test_it(sensor_bench, noise): sensor_bench.sweep(noise, 0, 0.1).require(max_mae=1)"
    )
    arguments = [*MODEL_OPTIONS, "--sensor-spec=co.sensor.toml"]
    serial_result = project.run_with_reports(*arguments)
    distributed_result = project.run_with_reports(*arguments, "-n2", "--sensor-html=r.html", subprocess=True)
    distributed_result.assert_outcomes(passed=4, failed=2)
    distributed_result.stdout.fnmatch_lines(
        ["sensorrobust: model models:get_first_channel; sensor recording log.csv; spec co.sensor.toml; *"]
    )
    assert distributed_result.report["checks"] == serial_result.report["checks"]
    assert "Prediction against truth" in project.read_file("r.html")


def test_builtin_spec_and_unevaluated_model_error_apply_with_workers(project):
    result = project.run_with_reports(*MODEL_OPTIONS, "-n2", "-k", "clean and first_channel", subprocess=True)
    assert result.statuses == {"clean": "failed"}
    result.stdout.fnmatch_lines(["No test that ran evaluated models:amplify_difference.*"])


def test_crashed_worker_fails_its_check(project):
    project.write_spec()
    project.write_file(
        "models.py", "import os\ndef model(x):\n    if x.min() < 0:\n        os._exit(9)\n    return x[:, 0]"
    )
    result = project.run_with_reports("--sensor-model=models:model", "-n1", subprocess=True)
    assert (result.ret, result.statuses) == (1, {"clean": "passed", "drift": "error"})


def test_socket_workers_run_without_a_shared_file_system(project, tmp_path):
    project.write_spec(CHECKS)
    project.write_file("pytest.ini", "[pytest]")
    project.write_file(
        "test_threads.py",
        "from pytest_sensorrobust._pipeline import thread_pool\n"
        "def test_cores_are_shared(simulated_sensor): assert thread_pool._process_count == 2",
    )
    serial_result = project.run_with_reports(*MODEL_OPTIONS, "co.sensor.toml")
    with ExitStack() as stack:
        workers = []
        for name in ("one", "two"):
            directory = tmp_path / name
            directory.mkdir()
            for file_name in ("co.sensor.toml", "models.py", "log.csv", "pytest.ini", "test_threads.py"):
                (directory / file_name).write_bytes((project.path / file_name).read_bytes())
            server = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", SERVER_SOURCE], stdout=subprocess.PIPE)
            )
            stack.callback(server.kill)
            workers.append(f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir={directory}")
        for file_name in ("models.py", "log.csv", "co.sensor.toml", "test_threads.py"):
            (project.path / file_name).unlink()
        distributed_result = project.run_with_reports(*MODEL_OPTIONS, "--dist=load", *workers, subprocess=True)
    distributed_result.assert_outcomes(passed=4, failed=1)
    assert distributed_result.report["checks"][:4] == serial_result.report["checks"]
    assert not list(tmp_path.glob("*/out/r.json"))
