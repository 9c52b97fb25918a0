import json
import shutil
import sys

import pytest


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler (`cc`) is on PATH")
def test_float_model_passes_and_library_passes_only_with_clamping(pytester, copy_example, shared_data, skip_if_missing):
    skip_if_missing("emlearn")
    shutil.copy(shared_data / "air-quality" / "AirQualityUCI.csv", copy_example("firmware"))

    def run_gate(*arguments):
        pytester.runpytest("--sensor-json=report.json", *arguments)
        checks = json.loads((pytester.path / "report.json").read_text())["checks"]
        clean, drift, _ = checks
        max_maes = [round(max(point["metrics"]["mae"] for point in check["points"]), 3) for check in (clean, drift)]
        return [check["passed"] for check in checks], max_maes

    assert pytester.run(sys.executable, "build.py").ret == 0
    assert run_gate() == ([True, False, False], [0.381, 1.361])
    assert run_gate("--sensor-model=forest.joblib", "--sensor-trust-model") == ([True] * 3, [0.378, 0.979])
    assert pytester.run(sys.executable, "build.py", "-DCLAMP").ret == 0
    assert run_gate() == ([True] * 3, [0.381, 0.969])
