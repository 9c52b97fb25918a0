"""The timeline through specs, reports and public recordings."""

import json

import pandas as pd
import pytest

from pytest_sensorrobust import Bench, load_sensor

SPEC = """
model.path = "model:predict"

[sensor]
kind = "recording"
path = "log.csv"
channels = ["x"]
target = "y"
time = "time"
reference = { path = "reference.csv", time = "time" }

[check.limit]
lifetime = "20h"
by = "4h"
require = { max_mae = 5 }

[check.data]
lifetime = "28h"
by = "4h"
require = { max_mae = 50 }

[check.alarm]
alarm = { above = 50 }
require = { max_false_alarms_per_day = 0 }
"""
PYTHON_TEST = """
import pytest

@pytest.mark.sensorrobust(spec="gate.sensor.toml")
def test_life(sensor_bench):
    assert sensor_bench.lifetime(by="4h", max_mae=5).ended_by == "limit"
"""


def test_reports_tell_what_ended_a_life_and_draw_unlabelled_rows(pytester, make_log):
    frame = make_log(drift=10)
    frame.loc[1001:1003, "x"] = 70  # A false alarm between two readings of the reference.
    frame[["time", "x"]].drop(range(300, 310)).to_csv(pytester.path / "log.csv", index=False)
    frame[["time", "y"]][::5].to_csv(pytester.path / "reference.csv", index=False)
    pytester.makefile(".sensor.toml", gate=SPEC)
    pytester.makepyfile(model="def predict(rows): return rows[:, 0]", test_life=PYTHON_TEST)
    result = pytester.runpytest("--sensor-json=report.json", "--sensor-html=report.html")
    result.assert_outcomes(passed=1, failed=3)
    checks = json.loads((pytester.path / "report.json").read_text())["checks"]
    lives = {
        check["name"]: (check["life"]["held"] / 3600, check["life"]["ended_by"]) for check in checks if check["life"]
    }
    assert lives == {
        "limit": (12, "limit"),
        "data": (pytest.approx(23.93, abs=0.01), "data"),
        "test_life.py::test_life": (12, "limit"),
    }
    page = (pytester.path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("a limit ended the life", "the data ended the life", "false alarm is at"))


@pytest.mark.parametrize(
    ("path", "channels", "trained_until"),
    [
        ("airsenseur-fleet/fleet.csv", ["no2_nA"], "2020-01-25"),
        ("empa-haerkingen/units.csv", ["no2_a"], "2020-01-09"),
    ],
)
def test_coverage_of_public_fleets_matches_pandas(shared_data, path, channels, trained_until):
    options = {"channels": channels, "target": "ref_no2", "time": "time", "unit_id": "unit"}
    sensor = load_sensor("recording", path=shared_data / path, trained_until=trained_until, **options)
    frame = pd.read_csv(shared_data / path, parse_dates=["time"]).query("time >= @trained_until")
    labelled = frame.dropna(subset="ref_no2")
    expected = labelled.dropna(subset=channels).groupby("unit").size() / labelled.time.nunique()
    assert Bench(lambda rows: rows[:, 0], sensor).evaluate().coverage == pytest.approx(expected.to_dict(), abs=0.005)


@pytest.mark.parametrize(("change", "is_refused"), [("none", False), ("restart", True), ("earlier release", True)])
def test_report_with_other_restarts_is_refused_as_a_reference(pytester, make_log, change, is_refused):
    make_log(drift=10).drop(range(300, 330)).to_csv(pytester.path / "log.csv", index=False)
    pytester.makepyfile(model="def predict(rows): return rows[:, 0] - rows[0, 0]")
    spec = """
    model = { path = "model:predict", window = "full" }
    sensor = { kind = "recording", path = "log.csv", channels = ["x"], target = "y", time = "time" }
    check.main.require.max_mae_regression = 0
    """
    pytester.makefile(".sensor.toml", gate=spec)
    pytester.runpytest("--sensor-first-release", "--sensor-json=released.json").assert_outcomes(passed=1)
    path = pytester.path / "released.json"
    if change == "restart":
        pytester.makefile(".sensor.toml", gate=spec.replace('"time" }', '"time", restart = "10min" }'))
    elif change == "earlier release":
        path.write_text(path.read_text().replace('"sequences"', '"unknown"'))
    result = pytester.runpytest("--sensor-compare=released.json")
    assert (result.ret != 0, "restarted the model's state at other rows" in result.stdout.str()) == (is_refused,) * 2
