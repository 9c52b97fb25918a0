"""Smoke-test the installed package in an empty directory outside the checkout. tox and .ci/run call this."""

import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

REPO_ROOT = Path(__file__).resolve().parents[1]


def run_command(*command, expected_exit_code=0):
    process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    output = process.stdout + process.stderr
    assert process.returncode == expected_exit_code, output
    print(*command, "=>", output.strip().splitlines()[-1])
    return output


package_path = Path(find_spec("pytest_sensorrobust").origin)
assert "site-packages" in package_path.parts, (
    f"pytest_sensorrobust must be imported from site-packages, got {package_path}"
)
pytest_command = (sys.executable, "-m", "pytest")
sensorrobust_executable = shutil.which("sensorrobust", path=Path(sys.executable).parent)

with tempfile.TemporaryDirectory() as working_directory:
    shutil.copy(REPO_ROOT / "examples/ozone/lstm.pt", working_directory)
    if "--without-torch" not in sys.argv:
        assert "7 passed" in run_command(*pytest_command, "--sensor-model=lstm.pt")
    else:
        error_output = run_command(*pytest_command, "--sensor-model=lstm.pt", expected_exit_code=1)
        assert "pytest-sensorrobust[torch]" in error_output

    run_command(sensorrobust_executable, "train", "svr")
    Path(working_directory, "svr.sensor.toml").write_text(
        "[check.drift]\nperturb.noise = [0, 0.01]\nrequire = { min_r2 = 0.3 }"
    )
    run_command(*pytest_command, "--sensor-model=svr.joblib", "--sensor-trust-model", "--sensor-html=r.html")
    assert "Sensor gate passed" in Path(working_directory, "r.html").read_text(encoding="utf-8")
    assert "recordings" in run_command(sensorrobust_executable, "list")
    shutil.copy(REPO_ROOT / "examples/co_alarm/co.sensor.toml", Path(working_directory, "co.toml"))
    assert "nanoamps" in run_command(sensorrobust_executable, "simulate", "co.toml")

    # In a wheel, pytest marks the packages for assertion rewriting, and warns about any that were imported first.
    script = """
import sys, pytest, pytest_sensorrobust, sensorrobust_mox
assert pytest.main(["-Werror", "--sensor-model=svr.joblib", "--sensor-trust-model", "-q"]) == 0
assert "@pytest_ar" not in vars(sys.modules["pytest_sensorrobust._bench.check_runner"])
"""
    Path(working_directory, "script.py").write_text(script)
    run_command(sys.executable, "script.py")
