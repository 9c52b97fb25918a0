"""For each interface, the program that a user would run: one hand-written, and one that uses the plugin."""

import sys
from dataclasses import dataclass

from handwritten import FEATURE_NAMES

PYTEST_COMMAND = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
# Sums the durations of the tests' call phases, which exclude imports and loading.
CONFTEST = """
durations = []
def pytest_runtest_logreport(report):
    if report.when == "call":
        durations.append(report.duration)
def pytest_unconfigure():
    print("evaluation", sum(durations))
"""
HANDWRITTEN_FIXTURE = """
import numpy as np, pytest, handwritten
@pytest.fixture(scope="module")
def compute_mae():
    return handwritten.build_mae_function({model_path!r}, {sensor_kind!r}, {row_count})
"""
HANDWRITTEN_LOOP = """
@pytest.mark.parametrize("level", np.linspace(-0.1, 0.1, {level_count}).tolist())
def test_drift(compute_mae, level):
    assert compute_mae(level) < 1e6
"""
HANDWRITTEN_GIVEN = """
from hypothesis import given, settings, strategies
@settings(max_examples={level_count}, deadline=None, database=None)
@given(strategies.floats(-0.1, 0.1))
def test_drift(compute_mae, level):
    assert compute_mae(level) < 1e6
"""
HANDWRITTEN_NOTEBOOK = """
import time, numpy as np, handwritten
compute_mae = handwritten.build_mae_function({model_path!r}, {sensor_kind!r}, {row_count})
start_time = time.perf_counter()
errors = [compute_mae(level) for level in np.linspace(-0.1, 0.1, {level_count})]
print("evaluation", time.perf_counter() - start_time)
print("mae", errors[0])
"""
HANDWRITTEN_EXPORT = """
import pandas as pd, handwritten
compute_drifted_features, targets = handwritten.load_data({sensor_kind!r}, {row_count})
pd.DataFrame(compute_drifted_features(0.1), columns=handwritten.FEATURE_NAMES).assign(ozone=targets).to_csv("out.csv")
"""
SPEC = """
[model]
path = "{model_path}"
trust = true
[sensor]
{sensor_options}
[check.drift]
perturb.additive_drift = {{ range = [-0.1, 0.1], steps = {level_count} }}
require = {{ max_mae = 1e6 }}
"""
PLUGIN_FIXTURES = """
import numpy as np, pytest
@pytest.mark.sensorrobust(spec="case.toml")
@pytest.mark.parametrize("level", np.linspace(-0.1, 0.1, {level_count}).tolist())
def test_drift(sensor_bench, additive_drift, level):
    assert sensor_bench.evaluate(additive_drift(level)).mae < 1e6
"""
PLUGIN_GIVEN = """
import pytest
from hypothesis import given, settings
from pytest_sensorrobust.strategies import levels
@pytest.mark.sensorrobust(spec="case.toml")
@settings(max_examples={level_count}, database=None)
@given(level=levels(-0.1, 0.1))
def test_drift(sensor_bench, additive_drift, level):
    assert sensor_bench.evaluate(additive_drift(level)).mae < 1e6
"""
PLUGIN_NOTEBOOK = """
import time
from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift
model, sensor = load_model("case.toml"), load_sensor("case.toml")
start_time = time.perf_counter()
errors = Bench(model, sensor).sweep(additive_drift, -0.1, 0.1, steps={level_count}).mae
print("evaluation", time.perf_counter() - start_time)
print("mae", errors[0])
"""
# The hand-written template and the plugin's, which is empty if the interface needs no Python file.
PROGRAMS = {
    "spec": (HANDWRITTEN_FIXTURE + HANDWRITTEN_LOOP, ""),
    "fixtures": (HANDWRITTEN_FIXTURE + HANDWRITTEN_LOOP, PLUGIN_FIXTURES),
    "given": (HANDWRITTEN_FIXTURE + HANDWRITTEN_GIVEN, PLUGIN_GIVEN),
    "notebook": (HANDWRITTEN_NOTEBOOK, PLUGIN_NOTEBOOK),
    "sensorrobust": (HANDWRITTEN_EXPORT, ""),
}


@dataclass(frozen=True)
class Case:
    interface: str
    model_path: str
    sensor_kind: str
    row_count: int
    level_count: int

    def write_programs(self, directory):
        if self.sensor_kind == "recorded":
            sensor_options = (
                f'kind = "recording"\npath = "{self.row_count}.csv"\nchannels = {FEATURE_NAMES}\n'
                'target = "ozone"\ntime = "time"'
            )
        else:
            sensor_options = f"rows = {self.row_count}"
        handwritten_template, plugin_template = PROGRAMS[self.interface]
        templates = {"without_plugin.py": handwritten_template, "with_plugin.py": plugin_template, "case.toml": SPEC}
        for file_name, template in templates.items():
            (directory / file_name).write_text(template.format(**vars(self), sensor_options=sensor_options))
        (directory / "conftest.py").write_text(CONFTEST)

    def build_commands(self):
        """Return the commands that run the hand-written program and the plugin's program."""
        if self.interface == "notebook":
            return [sys.executable, "without_plugin.py"], [sys.executable, "with_plugin.py"]
        if self.interface == "sensorrobust":
            export_options = ["--perturb=additive_drift=0.1", "-o", "with_plugin.csv", "--force"]
            return [sys.executable, "without_plugin.py"], ["sensorrobust", "simulate", "case.toml", *export_options]
        handwritten_command = [*PYTEST_COMMAND, "-p", "no:sensorrobust", "without_plugin.py"]
        if self.interface == "spec":
            return handwritten_command, [*PYTEST_COMMAND, "--sensor-spec=case.toml", "--sensor-json=report.json"]
        return handwritten_command, [*PYTEST_COMMAND, "with_plugin.py"]
