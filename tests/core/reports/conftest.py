import base64
import html
import re
import shutil

import pytest

# The reading equals the concentration of CO, and the span is 100.
SENSOR_TABLE = """
[sensor]
kind = "datasheet"
step = "1min"
target = "CO"
profile = { CO = [["1h", 0], ["10min", 100]], H2 = [["1h", 0]] }
channel.reading = { sensitivity = { CO = 1, H2 = 0.5 }, spread = { baseline = 1 } }
"""
FIRMWARE_SOURCE = """
import numpy as np

def read_channel(rows):
    return rows[:, 0]

def read_two_channels(rows):
    return rows[:, :2]

def subtract_first_reading(rows):
    return rows[:, 0] - rows[0, 0]

def return_nan_above_150(rows):
    return np.where(rows[:, 0] > 150, np.nan, rows[:, 0])

def raise_above_150(rows):
    if rows.max() > 150:
        raise OverflowError("too large")
    return rows[:, 0]

def classify_reading(rows):
    return np.where(rows[:, 0] > 5, "$high$", "low")
"""
TEST_HEADER = """
import pytest
from hypothesis import given, settings, strategies as st
from pytest_sensorrobust import *
from pytest_sensorrobust.operators import *
from pytest_sensorrobust.strategies import *
pytestmark = pytest.mark.sensorrobust(spec="cell.sensor.toml")
seeded = settings(derandomize=True, database=None, max_examples=20)
"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def run_report(project, monkeypatch):
    """A function that runs a spec's `checks`, or a Python test, and writes all reports.

    The result has more attributes: `histories`, as drawn; `html`; `markdown`; and `charts`, the SVG by caption.
    """
    from pytest_sensorrobust._reports import charts

    histories, draw_time_history = [], charts.draw_time_history

    def record_history(history, *arguments):
        histories.append(history)
        draw_time_history(history, *arguments)

    monkeypatch.setattr(charts, "draw_time_history", record_history)
    project.write_file("firmware.py", FIRMWARE_SOURCE)

    def run_checks(checks="", *, test="", model="read_channel", model_keys="", sensor=SENSOR_TABLE):
        checks = checks or "require = { max_mae = 1000 }"
        model_table = f'[model]\npath = "firmware:{model}"\nwindow = "full"\n{model_keys}\n'
        project.write_file("cell.sensor.toml", f"{model_table}{sensor}\n[check.c]\n{checks}")
        arguments = [project.write_file("test_cell.py", TEST_HEADER + test).name] if test else []
        result = project.run_with_reports("--sensor-html=out/r.html", *arguments)
        result.histories = histories
        result.html, result.markdown = project.read_file("out/r.html"), project.read_file("out/r.md")
        images = re.findall(r'alt="([^"]*)" src="[^,]*,([^"]*)"', result.html)
        result.charts = {html.unescape(caption): base64.b64decode(data).decode() for caption, data in images}
        return result

    return run_checks
