import pytest

from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift

ANY_EXPOSURE_ALARM = {"above": 60, "at": 38, "hold": "30s", "grace": "6h", "min_duration": "100min", "quiet_below": 15}


def test_dose_model_passes_and_threshold_model_fails_on_false_and_early_alarms(copy_example, pytester):
    copy_example("co_alarm")
    pytester.runpytest().assert_outcomes(passed=13)
    result = pytester.runpytest("--sensor-model=firmware:Threshold")
    result.assert_outcomes(failed=13)
    result.stdout.fnmatch_lines(["*breaks max_false_alarms_per_day = 0.1 *false alarm is at 720??s*"])  # 20 h
    result.stdout.fnmatch_lines(["*breaks min_time_to_alarm = *the event at 36000s*"])  # 10 h
    result.stdout.re_match_lines([r".*breaks min_time_to_alarm = 90 s at clean under CO \d+ for 1d; H2 0 for 1d:"])


def test_dose_model_meets_generated_check_limits_at_range_extremes(copy_example):
    spec_path = copy_example("co_alarm") / "co.sensor.toml"
    bench = Bench(load_model(spec_path), load_sensor(spec_path))

    def compute_metrics(drift_sign, profile):
        faults = additive_drift(0.005 * drift_sign, shape="step"), multiplicative_drift(0.1 * drift_sign, shape="step")
        return bench.evaluate(*faults, profile=profile).metrics(alarm=ANY_EXPOSURE_ALARM).iloc[0]

    # Each wait is the rise of the dose to 38, plus 30 s of `hold` and the cell's time constant of 22 s.
    slowest = compute_metrics(-1, {"CO": [("8h", 0), ("3h", 60.01)]})
    assert slowest["time_to_alarm"] == pytest.approx(4860 + 52, abs=75)  # 3600 × ln(54 / 14)
    fastest = compute_metrics(1, {"CO": [("12h", 400), ("361min", 15), ("3h", 400)], "H2": [("1h", 20)]})
    assert fastest["shortest_time_to_alarm"] == pytest.approx(83 + 52, abs=20)  # 3600 × ln(422.4 / 412.8)
    assert fastest["false_alarms_per_day"] == 0


@pytest.mark.parametrize(
    ("check_name", "old_text", "new_text", "violated_limit"),
    [
        ("drift", "[check.drift]\n", "[check.drift]\nperturb.power_cycle = 0.15\n", "max_time_to_alarm"),
        ("any_exposure", "H2 = [0, 20]", "H2 = [0, 200]", "max_false_alarms_per_day"),
    ],
    ids=["power_cycle", "hydrogen"],
)
def test_dose_model_fails_under_faults_in_readme(
    copy_example, pytester, check_name, old_text, new_text, violated_limit
):
    spec_path = copy_example("co_alarm") / "co.sensor.toml"
    spec_path.write_text(spec_path.read_text(encoding="utf-8").replace(old_text, new_text), encoding="utf-8")
    result = pytester.runpytest(f"co.sensor.toml::{check_name}")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"*firmware:Dose breaks {violated_limit} = *"])
