import json
import tomllib

import pytest

from pytest_sensorrobust import Bench, load_model, load_sensor

# The reading equals the concentration, and the span is 100.
SENSOR_TABLE = """
[sensor]
kind = "datasheet"
step = "1min"
target = "CO"
profile = { CO = [["1h", 0], ["10min", 100], ["50min", 0]] }
channel.reading = { sensitivity = { CO = 1 }, spread = { baseline = 1 } }
"""
MODELS_SOURCE = """
import numpy as np

def exact(rows):
    return rows[:, 0]

def offset(rows):
    return rows[:, 0] + 1

def always_zero(rows):
    return 0 * rows[:, 0]

def wrong_in_clean_air(rows):
    return rows[:, 0] + 50 * (np.maximum.accumulate(rows[:, 0]) == 0) * (np.arange(len(rows)) > 100)

def wraps_at_150(rows):
    return np.fmod(rows[:, 0], 150)

def raises_above_150(rows):
    if rows.max() > 150:
        raise OverflowError("too large")
    return rows[:, 0]

def nan_above_150(rows):
    return np.where(rows[:, 0] > 150, np.nan, rows[:, 0])

def zeroes_at_start(rows):
    return rows[:, 0] - rows[0, 0]

def constant_above_150(rows):
    return np.full(len(rows), 75.0) if rows[0, 0] > 150 else rows[:, 0]

latch = []

def latches_globally(rows):
    if rows.max() > 150:
        latch.append(1)
    return rows[:, 0] + (0.5 if latch else 0)
"""


@pytest.fixture(scope="session")
def ideal_sensor():
    return load_sensor(**tomllib.loads(SENSOR_TABLE)["sensor"])


@pytest.fixture
def make_ideal_bench(ideal_sensor):
    def build_bench(model=lambda rows: rows[:, 0], **model_options):
        return Bench(load_model(model, **model_options), ideal_sensor)

    return build_bench


class CellProject:
    """A project with a streaming model on the ideal sensor."""

    def __init__(self, pytester):
        self.pytester = pytester
        pytester.makepyfile(models=MODELS_SOURCE)

    def write_spec(self, checks, sensor_table=SENSOR_TABLE):
        self.pytester.makefile(".sensor.toml", cell=f'[model]\nwindow = "full"\n{sensor_table}\n{checks}')

    def run_model(self, model, *arguments):
        """Return pytest's result, and the JSON report's first check."""
        result = self.pytester.runpytest(f"--sensor-model=models:{model}", "--sensor-json=report.json", *arguments)
        return result, json.loads((self.pytester.path / "report.json").read_text())["checks"][0]

    def run_spec(self, checks, model, *arguments):
        self.write_spec(checks)
        return self.run_model(model, *arguments)

    def run_test(self, source, model, *arguments):
        self.write_spec("[check.clean]\nrequire = { max_mae = 1000 }")
        header = (
            "import pytest\nfrom hypothesis import given, settings\n"
            "from pytest_sensorrobust.operators import *\nfrom pytest_sensorrobust.strategies import *\n"
            'pytestmark = pytest.mark.sensorrobust(spec="cell.sensor.toml")\n'
            "seeded = settings(derandomize=True, database=None, max_examples=40)\n"
            'any_day = profiles({"CO": (0, 200)}, duration="2h", min_phase="2min")\n'
        )
        self.pytester.makepyfile(test_cell=header + source)
        return self.run_model(model, "test_cell.py", *arguments)


@pytest.fixture
def cell_project(pytester):
    return CellProject(pytester)
