import json
import os
from xml.etree import ElementTree

import numpy as np
import pytest

from pytest_sensorrobust import Bench, load_model
from pytest_sensorrobust.plugin_api import Sensor, Signals, Truth

CHANNEL_LETTERS = "abcdefghijklmnop"

MODELS_SOURCE = """
def get_first_channel(x):
    return x[:, 0] if x.ndim == 2 else x[:, -1, 0]

def add_offset(x):
    return x[:, 0] + 2

def amplify_difference(x):
    return 3 * x[:, 0] - 2 * x[:, 1]
"""
SENSOR_TABLE = """
[sensor]
kind = "recording"
path = "{path}"
channels = ["a", "b"]
target = "gas"
time = "time"
"""
CLEAN_CHECK = "[check.clean]\nrequire = { max_mae = 1 }\n"
DRIFT_CHECK = "[check.drift]\nperturb.additive_drift = [-0.1, 0.1]\nrequire = { max_mae = 1.5 }\n"


def format_channel_name(index):
    if index < len(CHANNEL_LETTERS):
        return CHANNEL_LETTERS[index]
    return f"c{index}"


class ArraySensor(Sensor):
    """A minimal plugin sensor that reads the channels a, b, c… from an array."""

    name = "array"

    def __init__(self, values, targets, *, baseline=None, starts=(0,), span=None, covariates=None, **truth_fields):
        values = np.array(values, float).reshape(len(values), -1)
        channel_count = values.shape[1]
        if span is None:
            span = np.nanmax(values, axis=0) - np.nanmin(values, axis=0)
        if baseline is not None:
            baseline = np.full(channel_count, float(baseline))
        self.signals = Signals(
            channels=tuple(format_channel_name(index) for index in range(channel_count)),
            values=values,
            span=np.array(span, float),
            baseline=baseline,
            starts=np.array(starts),
            covariates=covariates or {},
        )
        if targets is not None:
            target_type = str if truth_fields.get("task") == "classification" else float
            targets = np.array(targets, target_type).reshape(len(values), -1)
            truth_fields = {"names": ("CO", "NO2")[: targets.shape[1]], "targets": targets} | truth_fields
        file_names = truth_fields.get("columns", {}).get("file")
        if file_names is not None:
            truth_fields["file_starts"] = np.flatnonzero(np.append(True, file_names[1:] != file_names[:-1]))
        self.truth = Truth(**truth_fields)

    def read(self, device):
        return self.signals


@pytest.fixture(scope="session")
def array_sensor():
    return ArraySensor


@pytest.fixture(scope="session")
def make_bench():
    """By default: one channel 0…10 that equals the target, and an exact model. Drift l gives an MAE of 10·|l|."""

    def build_bench(model=lambda x: x[:, 0], values=range(11), targets="values", options=None, **sensor):
        if isinstance(targets, str):
            targets = np.array(values).reshape(len(values), -1)[:, 0]
        return Bench(load_model(model, **(options or {})), ArraySensor(values, targets, **sensor))

    return build_bench


class Project:
    """A user's project directory, with models.py and log.csv.

    Both channels equal the target, which runs from 0 to 10. Drift l gives `get_first_channel` an MAE of 10·|l|.
    """

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.write_file("models.py", MODELS_SOURCE)
        rows = [f"2024-01-{1 + row // 24:02}T{row % 24:02}:00,{row % 11},{row % 11},{row % 11}" for row in range(110)]
        self.write_file("log.csv", "\n".join(["time,a,b,gas", *rows, ""]))

    def write_file(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def read_file(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def write_spec(self, checks=CLEAN_CHECK + DRIFT_CHECK, name="co.sensor.toml", model=""):
        """Write a spec for log.csv. `checks` holds the check tables, and `model` the keys of [model]."""
        data_path = os.path.relpath(self.path / "log.csv", (self.path / name).parent)
        return self.write_file(name, f"[model]\n{model}\n{SENSOR_TABLE.format(path=data_path)}{checks}")

    def run_pytest(self, *arguments, subprocess=False):
        if subprocess:
            return self.pytester.runpytest_subprocess(*arguments)
        return self.pytester.runpytest(*arguments)

    def run_with_reports(self, *arguments, subprocess=False):
        """Run pytest, and assert that the exit code, the terminal and the JUnit, JSON and Markdown reports agree.

        The result has two more attributes: `report`, the JSON report, and `statuses`, by check name.
        """
        report_options = "--sensor-json=out/r.json", "--sensor-markdown=out/r.md", "--junitxml=out/r.xml"
        result = self.run_pytest(*report_options, *arguments, subprocess=subprocess)
        report = json.loads(self.read_file("out/r.json"))
        junit_suite = ElementTree.parse(self.path / "out/r.xml").find("testsuite")
        passed = result.ret == pytest.ExitCode.OK
        assert report["passed"] is passed
        if result.ret != pytest.ExitCode.INTERRUPTED:
            assert (junit_suite.get("failures") == junit_suite.get("errors") == "0") is passed
        assert ("PASSED" in self.read_file("out/r.md").splitlines()[0]) is passed
        result.stdout.fnmatch_lines(["PASSED (*" if passed else "FAILED (*"])
        assert str(self.path) not in json.dumps(report)
        result.report = report
        result.statuses = {check["name"]: check["status"] for check in report["checks"]}
        return result


@pytest.fixture
def project(pytester):
    return Project(pytester)


@pytest.fixture
def old_reports(project, repo):
    """The paths, by format, of reports that the released version wrote, copied into the project."""
    suffixes = {"json": "json", "html": "html", "markdown": "md"}
    return {
        report_format: (repo / f"tests/released/report.{suffix}").copy(project.path / f"r.{suffix}")
        for report_format, suffix in suffixes.items()
    }


@pytest.fixture
def run_fleet_check(project):
    """A function that runs one check on 4 days of the units <x>, y and z. On day d, their errors are 0, d and 2·d.

    The result has two more attributes than that of `run_with_reports`: `check`, from the JSON report, and `html`.
    """
    rows = [
        f"2024-01-{1 + hour // 24:02}T{hour % 24:02}:00,{unit},{hour % 6 + rate * (hour // 24)},{hour % 5},{hour % 6}"
        for hour in range(96)
        for rate, unit in enumerate(["<x>", "y", "z"])
    ]
    project.write_file("fleet.csv", "\n".join(["time,unit,a,b,gas", *rows, ""]))
    sensor_table = SENSOR_TABLE.format(path="fleet.csv") + 'unit_id = "unit"\n'

    def run_check(check_keys, model_keys=""):
        model_table = f'[model]\npath = "models:get_first_channel"\n{model_keys}\n'
        project.write_file("fleet.sensor.toml", f"{model_table}{sensor_table}[check.c]\n{check_keys}")
        result = project.run_with_reports("--sensor-html=out/r.html")
        result.check = result.report["checks"][0]
        result.html = project.read_file("out/r.html")
        return result

    return run_check
