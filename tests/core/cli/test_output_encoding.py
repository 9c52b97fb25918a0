"""Output on a cp1252 stream, which a pipe is on Western Windows before Python 3.15."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stdout

import pytest

from pytest_sensorrobust._cli.main import main


@pytest.fixture
def spec_path(project):
    """A spec whose first channel has a name outside cp1252."""
    project.write_file("log.csv", project.read_file("log.csv").replace("time,a,", "time,ΔR,"))
    path = project.write_spec(
        '[check.drift]\nperturb.additive_drift = { levels = 0.5, channels = ["ΔR"] }\nrequire.max_mae = 1'
    )
    return project.write_file(path.name, project.read_file(path.name).replace('"a"', '"ΔR"'))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["list"], "1 − SSres/SStot"),
        (["inspect", "co.sensor.toml"], "ΔR"),
        (["drift", "co.sensor.toml"], "ΔR"),
        (["simulate", "co.sensor.toml"], "ΔR"),
        (["init", "-o", "Δ.sensor.toml"], "wrote Δ.sensor.toml"),
    ],
)
def test_command_writes_utf8(spec_path, arguments, expected):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="cp1252")) as stream:
        assert main(arguments) == 0
    stream.flush()
    assert expected in stream.buffer.getvalue().decode("utf-8")


def test_pytest_escapes_only_unencodable_characters(spec_path):
    command = [sys.executable, "-m", "pytest", "--sensor-model=models:get_first_channel"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = subprocess.run(command, env=environment, capture_output=True, encoding="cp1252", check=False)
    assert process.returncode == 1
    assert r"\u0394R" in process.stdout
    assert r"\n" not in process.stdout
    assert "FAILED (1 check: 1 failed)" in process.stdout.splitlines()
