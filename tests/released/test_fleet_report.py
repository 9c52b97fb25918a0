"""Version 0.2.0 wrote fleet/report.json from simulated data. Never write it again."""

import json
from pathlib import Path

import pytest

FLEET_DIRECTORY = Path(__file__).parent / "fleet"


@pytest.fixture
def run_comparison(pytester):
    FLEET_DIRECTORY.copy_into(pytester.path)

    def run(*arguments):
        options = "--sensor-spec=fleet/fleet.toml", "--sensor-compare=fleet/report.json", "--sensor-json=new.json"
        result = pytester.runpytest(*options, *arguments)
        return result, json.loads((pytester.path / "new.json").read_text())["checks"]

    return run


def test_same_model_reproduces_every_stored_point(run_comparison):
    result, checks = run_comparison()
    result.assert_outcomes(passed=5)
    stored_checks = json.loads((FLEET_DIRECTORY / "report.json").read_text())["checks"]
    for check, stored_check in zip(checks, stored_checks, strict=True):
        for point, stored_point in zip(check["points"], stored_check["points"], strict=True):
            for key in ("levels", "options", "group", "unit", "settings", "ages"):
                assert point.get(key) == stored_point.get(key)
            stored_metrics = {name: value for name, value in stored_point["metrics"].items() if value is not None}
            assert {name: point["metrics"][name] for name in stored_metrics} == pytest.approx(stored_metrics, abs=1e-9)


def test_worse_model_fails_the_regression_limits(run_comparison):
    result, checks = run_comparison("--sensor-model=fleet.fleet_model:predict_with_offset")
    result.assert_outcomes(failed=5)
    for check in checks:
        (limit,) = [limit for limit in check["limits"] if limit["limit"] == "max_mae_regression"]
        assert limit["value"] > 0.1
