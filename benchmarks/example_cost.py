"""Time one generated example through each interface, against simulating and predicting the same examples directly."""

import contextlib
import io
import json
import runpy
import shutil
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, seed, settings

from pytest_sensorrobust import Bench, Profile, load_model, load_sensor
from pytest_sensorrobust.strategies import profiles

REPO_ROOT = Path(__file__).parents[1]
EXAMPLE_COUNT = 200
REPEAT_COUNT = 3
CO_SPEC = """
[model]
path = "firmware:Dose"
window = "full"
[sensor]
kind = "datasheet"
step = "10s"
target = "CO"
profile = { CO = [["1h", 0], ["1h", 400]] }
channel.nanoamps = { baseline = 10, sensitivity = { CO = 2 }, t90 = "50s", noise = 1 }
"""
ERROR_LIMITS = {"max_mae": 1000}
ALARM_LIMITS = {
    "alarm": {"above": 60, "at": 38, "grace": "4h", "min_duration": "65min", "quiet_below": 30},
    "max_missed_events": 0,
    "max_false_alarms_per_day": 0,
}
# The spec's model and sensor, the gas, its range, the duration and the limits.
JOBS = {
    "Python loop, 1,440 rows, MAE": (CO_SPEC, "CO", [0, 400], "4h", ERROR_LIMITS),
    "Python loop, 8,640 rows, MAE": (CO_SPEC, "CO", [0, 400], "1d", ERROR_LIMITS),
    "Python loop, 8,640 rows, alarm": (CO_SPEC, "CO", [0, 400], "1d", ALARM_LIMITS),
    "Python loop, 60,480 rows, alarm": (CO_SPEC, "CO", [0, 400], "7d", ALARM_LIMITS),
    "LSTM, 3,420 rows, MAE": ('[model]\npath = "lstm.pt"\n[sensor]\n', "O3", [10, 100], "19h", ERROR_LIMITS),
}
GIVEN_TEST = """
import pytest
from hypothesis import given, seed, settings
from pytest_sensorrobust.strategies import profiles

@pytest.mark.sensorrobust(spec="job.sensor.toml")
@seed(0)
@settings(max_examples={count}, database=None)
@given(profile=profiles(**{space!r}))
def test_given(sensor_bench, profile):
    sensor_bench.evaluate(profile=profile).require(**{limits!r})
"""
SETTINGS = settings(max_examples=EXAMPLE_COUNT, database=None, deadline=None, suppress_health_check=list(HealthCheck))


class DurationRecorder:
    """A pytest plugin that keeps the seconds of each test's call."""

    def __init__(self):
        self.seconds = {}

    def pytest_runtest_logreport(self, report):
        assert not report.failed, report.longreprtext
        if report.when == "call":
            self.seconds[report.nodeid.rpartition("::")[2]] = report.duration


def format_inline_table(table):
    return json.dumps(table).replace('":', '" =')


def write_project(spec, space, limits):
    options = "".join(f"{key} = {format_inline_table(limits[key])}\n" for key in limits if key == "alarm")
    bounds = format_inline_table({key: limits[key] for key in limits if key != "alarm"})
    check = f"profiles = {format_inline_table(space)}\nfuzz = {EXAMPLE_COUNT}\n{options}require = {bounds}"
    # The first check loads and probes the model.
    Path("job.sensor.toml").write_text(f"{spec}[check.load]\nrequire = {{ max_mae = 1000 }}\n[check.spec]\n{check}")
    Path("test_job.py").write_text(GIVEN_TEST.format(count=EXAMPLE_COUNT, space=space, limits=limits))
    sys.modules.pop("test_job", None)


def time_hypothesis(strategy, function):
    start_time = time.perf_counter()
    seed(0)(SETTINGS(given(strategy)(lambda profile: function(profile))))()
    return time.perf_counter() - start_time


def build_direct_function(sensor, is_lstm):
    """Return a function that simulates a profile and calls the model, as the hand-written test does."""
    if not is_lstm:
        algorithm = runpy.run_path("firmware.py")["Dose"]
        return lambda profile: algorithm().predict(sensor.with_profile(profile).read({}).values)
    handwritten = runpy.run_path(str(REPO_ROOT / "benchmarks/speed/handwritten.py"))
    predict = handwritten["load_model"]("lstm.pt")
    return lambda profile: predict(sensor.features(sensor.with_profile(profile).read({})).values)


def time_job(spec, gas, bounds, duration, limits):
    """Return the minimum milliseconds for each example, by interface."""
    space = {"ranges": {gas: bounds}, "duration": duration, "min_phase": "2min"}
    write_project(spec, space, limits)
    sensor, strategy = load_sensor("job.sensor.toml"), profiles(**space)
    bench = Bench(load_model("job.sensor.toml"), sensor)
    run_directly = build_direct_function(sensor, "lstm" in spec)
    examples: list[Profile] = []
    time_hypothesis(strategy, examples.append)
    samples = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        for profile in examples:
            run_directly(profile)
        seconds = {"direct": time.perf_counter() - start_time}
        seconds["Hypothesis alone"] = time_hypothesis(strategy, lambda profile: None)
        start_time = time.perf_counter()
        for profile in examples:
            bench.evaluate(profile=profile).require(**ERROR_LIMITS)
        seconds["notebook loop, MAE"] = time.perf_counter() - start_time
        recorder = DurationRecorder()
        with contextlib.redirect_stdout(io.StringIO()):
            pytest.main(["-q", "-p", "no:cacheprovider", "job.sensor.toml", "test_job.py"], plugins=[recorder])
        samples.append(seconds | {"spec": recorder.seconds["spec"], "@given": recorder.seconds["test_given"]})
    return {name: 1000 * min(sample[name] for sample in samples) / EXAMPLE_COUNT for name in samples[0]}


def main():
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for path in ("examples/co_alarm/firmware.py", "examples/ozone/lstm.pt"):
            shutil.copy(REPO_ROOT / path, directory)
        for name, job in JOBS.items():
            if all(word in name for word in sys.argv[1:]):
                milliseconds = time_job(*job)
                print(name, *(f"{key} {value:.2f} ms" for key, value in milliseconds.items()), sep="; ", flush=True)


if __name__ == "__main__":
    main()
