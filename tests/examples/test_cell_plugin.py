import json

import pytest


def test_cell_plugin_passes_compensated_and_fails_naive_calibration(install_example, pytester):
    project_directory = install_example("cell_plugin")
    pytester.runpytest_subprocess("--sensor-json=r.json").assert_outcomes(passed=5)
    checks = {check["name"]: check for check in json.loads((project_directory / "r.json").read_text())["checks"]}
    # A 2 % sensitivity loss at a mean of 5 ppm is 0.1 ppm; the tolerance covers the noise.
    assert checks["dry_air"]["limits"][0]["value"] == pytest.approx(0.1, abs=0.01)
    assert len({point["metrics"]["mae"] for point in checks["production"]["points"]}) == 10

    result = pytester.runpytest_subprocess("--sensor-model=calibration:naive")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["calibration:naive breaks max_mae = 0.15 ppm at *"])
