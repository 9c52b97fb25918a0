"""`relaxations` in the JSON report, against a report with definitions and against one without them."""

import json

import pytest

from pytest_sensorrobust._pytest import run_verdict

EXACT_MODEL = "--sensor-model=models:get_first_channel"
BIASED_MODEL = "--sensor-model=models:add_offset"
CHECKS = """
[check.clean]
require = { max_mae = 1, max_mae_regression = 9 }
[check.drift]
perturb.additive_drift = [-0.1, 0.1]
by = "day"
require = { max_mae = 1.5 }
[check.steps]
perturb.additive_drift = { range = [0, 0.1], steps = 2, per_channel = true }
require = { max_mae = 1.7 }
[check.search]
perturb.additive_drift = { range = [-0.1, 0.1], per_channel = true }
perturb.multiplicative_drift = { levels = [0, 0.01] }
budget = 8
fuzz = 3
require = { max_mae = 1.6 }
"""
TESTS = """
import pytest
from hypothesis import given, settings, strategies as st
from pytest_sensorrobust import Bench
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift

def test_calls(sensor_bench):
    sensor_bench.evaluate().require(max_mae=0.5)
    sensor_bench.sweep(additive_drift, -0.1, 0.1, steps=5).require(max_mae=1.25, max_rmse=7)
    for level in (0.01, 0.02):
        sensor_bench.evaluate(multiplicative_drift(level)).require(max_bias=3, min_bias=-3)

def test_searches(sensor_bench):
    sensor_bench.tolerance(additive_drift, -1, 1, max_mae=3.5)
    sensor_bench.lifetime(additive_drift(0.3, shape="ramp"), max_mae=2.1, by="1d")

@settings(max_examples=8, database=None)
@given(level=st.floats(0.01, 0.05))
def test_given(sensor_bench, level):
    sensor_bench.evaluate(additive_drift(level)).require(max_mae=4.5, max_rmse=9 + level)
    sensor_bench.evaluate(multiplicative_drift(level)).require(max_mae=4.50)

@settings(max_examples=3, database=None)
@given(level=st.floats(0.01, 0.02))
def test_own_bench(sensor_source, level):
    Bench(lambda x: x[:, 0], sensor_source).evaluate(additive_drift(level)).require(max_mae=1 + level)

@pytest.mark.parametrize("case", ["x", "y"])
def test_cases(sensor_bench, case):
    sensor_bench.evaluate().require(min_r2=-9)
"""


class Release:
    """A project whose released.json is that of the exact model."""

    def __init__(self, project, tests, *, is_legacy):
        self.project = project
        project.write_spec(CHECKS)
        project.write_file("test_it.py", tests)
        project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json\nsensor_spec = co.sensor.toml")
        assert project.run_pytest(EXACT_MODEL, "--sensor-first-release").ret == 0
        if is_legacy:
            report = json.loads(project.read_file("released.json"))
            for check in report["checks"]:
                del check["definition"]
            project.write_file("released.json", json.dumps(report))

    def replace_text(self, name, *replacements):
        text = self.project.read_file(name)
        for old_text, new_text in replacements:
            assert old_text in text
            text = text.replace(old_text, new_text)
        self.project.write_file(name, text)

    def list_relaxations(self, *arguments, **options):
        self.result = self.project.run_with_reports(*(arguments or [EXACT_MODEL]), **options)
        entries = self.result.report["relaxations"]
        return [f"{entry['check'].removeprefix('test_it.py::')}: {entry['text']}" for entry in entries]


@pytest.fixture(params=[False, True], ids=["current", "legacy"])
def is_legacy(request):
    return request.param


@pytest.fixture
def spec_release(project):
    return Release(project, "", is_legacy=False)


def test_unchanged_project_lists_nothing_for_any_model(project, is_legacy):
    release = Release(project, TESTS, is_legacy=is_legacy)
    project.write_file("other.py", "def add_offset(x): return x[:, 0] + 0.4\ndef raise_error(x): raise ValueError")
    models = [f"--sensor-model=other:{name}" for name in ("add_offset", "raise_error", "missing")]
    assert release.list_relaxations(EXACT_MODEL, BIASED_MODEL, *models) == []
    assert {"passed", "failed", "error"} <= {check["status"] for check in release.result.report["checks"]}


def test_spec_relaxations_are_listed_once_for_several_models(project, is_legacy):
    release = Release(project, "", is_legacy=is_legacy)
    release.replace_text(
        "co.sensor.toml",
        ("max_mae = 1,", "max_mae = 10,"),
        ('[-0.1, 0.1]\nby = "day"', "[0, 0.1]"),
        ("0.1], per_channel = true", "0.1], per_channel = true, channels = ['a']"),
    )
    expected = [
        "clean: max_mae was raised from 1 to 10",
        "drift: additive_drift was narrowed from [-0.1, 0.1] to [0, 0.1]",
        "drift: `by` was removed" + ("" if is_legacy else " (it was day)"),
        "search: additive_drift no longer acts on b",
    ]
    assert release.list_relaxations() == expected
    assert release.result.ret == 0
    assert release.list_relaxations(EXACT_MODEL, BIASED_MODEL) == expected
    assert release.result.ret == 1


def test_python_test_relaxations_are_listed(project, is_legacy):
    release = Release(project, TESTS, is_legacy=is_legacy)
    release.replace_text(
        "test_it.py",
        ("max_mae=1.25, max_rmse=7", "max_mae=12.5"),
        ("-0.1, 0.1, steps=5", "-0.05, 0.1, steps=5"),
        ("(0.01, 0.02):", "(0.01,):"),
        ("max_mae=4.50", "max_mae=45"),
        ("max_examples=8", "max_examples=4"),
        ("floats(0.01, 0.05)", "floats(0.01, 0.03)"),
        ("max_mae=3.5", "max_mae=3.75"),
        ('["x", "y"]', '["x"]'),
    )
    expected = {
        "test_calls: max_mae was raised from 1.25 to 12.5",
        "test_calls: max_rmse was removed (it was 7)",
        "test_calls: additive_drift was narrowed from [-0.1, 0.1] to [-0.05, 0.1]",
        "test_cases[y]: the check was removed",
    }
    if is_legacy:
        expected.add("test_calls: multiplicative_drift was narrowed from [0.01, 0.02] to 0.01")
    else:
        expected |= {
            "test_calls: multiplicative_drift no longer includes the level 0.02",
            "test_searches: max_mae was raised from 3.5 to 3.75",
            "test_given: max_mae was raised from 4.5 to 45",
            "test_given: `max_examples` was lowered from 8 to 4",
            "test_given: level was narrowed from [0.01, 0.05] to [0.01, 0.03]",
        }
    assert set(release.list_relaxations()) == expected


def test_failed_python_test_lists_only_the_calls_that_it_reached(project):
    release = Release(project, TESTS.partition("def test_searches")[0], is_legacy=False)
    release.replace_text("test_it.py", ("max_mae=0.5", "max_mae=0.75"))
    assert release.list_relaxations(BIASED_MODEL) == ["test_calls: max_mae was raised from 0.5 to 0.75"]


def test_workers_give_the_same_entries(project):
    release = Release(project, TESTS.partition("def test_searches")[0], is_legacy=False)
    release.replace_text("co.sensor.toml", ("max_mae = 1,", "max_mae = 10,"))
    release.replace_text("test_it.py", ("max_rmse=7", "max_rmse=8"))
    assert release.list_relaxations(EXACT_MODEL, "-n1", "-k", "not search", subprocess=True) == [
        "clean: max_mae was raised from 1 to 10",
        "test_calls: max_rmse was raised from 7 to 8",
    ]


def test_check_that_raises_still_lists_its_relaxations(spec_release):
    expected = ["clean: max_mae was raised from 1 to 10"]
    spec_release.replace_text("co.sensor.toml", ("max_mae = 1,", "max_mae = 10,"))
    assert spec_release.list_relaxations("--sensor-model=models:missing") == expected
    assert spec_release.list_relaxations(EXACT_MODEL, "--sensor-seed=1") == expected
    spec_release.replace_text("log.csv", (",3,3,3", ",3,3,4"))
    data_entry = "co.sensor.toml: the data were changed (110 rows to score then, 110 now)"
    assert spec_release.list_relaxations() == [data_entry, *expected]
    assert spec_release.result.statuses["clean"] == "error"


def test_terminal_summary_gets_the_entries_without_a_report_file(spec_release, monkeypatch):
    reports = []
    monkeypatch.setattr(run_verdict, "format_summary_lines", lambda report, width: reports.append(report) or [])
    spec_release.replace_text("co.sensor.toml", ("max_mae = 1,", "max_mae = 10,"))
    assert spec_release.project.run_pytest(EXACT_MODEL).ret == 0
    assert [entry.text for entry in reports[0].relaxations] == ["max_mae was raised from 1 to 10"]


def test_only_a_deleted_check_is_listed_as_removed(project):
    tests = "def test_first(sensor_bench): sensor_bench.evaluate().require(max_mae=1)\n"
    release = Release(project, tests + tests.replace("first", "second"), is_legacy=False)
    for arguments in ["-k", "clean"], ["test_it.py::test_first"], ["--ignore=test_it.py"]:
        assert release.list_relaxations(EXACT_MODEL, *arguments) == []
    for prefix in "import pytest; pytestmark = pytest.mark.skip\n", "import missing_module\n":
        project.write_file("test_it.py", prefix + tests + tests.replace("first", "second"))
        assert release.list_relaxations() == []
    project.write_file("test_it.py", tests)
    project.write_spec(CHECKS.partition("[check.search]")[0])
    assert release.list_relaxations() == ["search: the check was removed", "test_second: the check was removed"]


def test_loosened_copy_of_a_spec_is_compared_with_the_original(spec_release):
    project = spec_release.project
    project.write_spec(CHECKS.replace("max_mae = 1,", "max_mae = 10,"), name="copy.toml")
    project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json")
    arguments = EXACT_MODEL, "--sensor-spec=copy.toml", "test_it.py"
    assert spec_release.list_relaxations(*arguments) == ["clean: max_mae was raised from 1 to 10"]


def test_call_in_a_shared_fixture_belongs_to_no_test(project):
    tests = """
import pytest
from pytest_sensorrobust import Bench, load_sensor

@pytest.fixture(scope="module")
def bench():
    bench = Bench(lambda x: x[:, 0], load_sensor("recording", path="log.csv", channels=["a"], target="gas"))
    bench.evaluate().require(max_rmse=1)
    return bench

def test_first(bench): bench.evaluate().require(max_mae=1)
def test_second(bench): bench.evaluate().require(max_mae=1)
"""
    release = Release(project, tests, is_legacy=False)
    release.replace_text("test_it.py", ("def test_first", "def test_added(bench): pass\ndef test_first"))
    assert release.list_relaxations() == []


def test_call_that_only_some_examples_reach_is_never_listed_as_removed(project):
    tests = """
import os
from hypothesis import given, strategies as st

@given(index=st.integers(0, 9))
def test_it(sensor_bench, index):
    sensor_bench.evaluate().require(max_mae=2)
    if index > 5 and not os.path.exists("released.json"):  # As if no later run drew such an example.
        sensor_bench.evaluate().require(max_mae=1, max_rmse=1)
"""
    assert Release(project, tests, is_legacy=False).list_relaxations() == []


def test_narrowed_plugin_strategies_are_listed(project):
    tests = """
from hypothesis import given, settings
from pytest_sensorrobust.strategies import levels, perturbations, profiles

@settings(max_examples=60, derandomize=True)
@given(
    level=levels(-2, 2),
    faults=perturbations({"additive_drift": (-0.1, 0.1), "multiplicative_drift": (0, 0.1)}, timed=True),
    profile=profiles({"CO": (0, 400)}, duration="2h"),
)
def test_it(sensor_bench, level, faults, profile):
    sensor_bench.evaluate(*faults).require(max_mae=2.5)
"""
    release = Release(project, tests, is_legacy=False)
    assert release.list_relaxations(EXACT_MODEL, BIASED_MODEL) == []
    replacements = ("(-2, 2)", "(-1, 1)"), ("(-0.1,", "(0,"), ("timed=True", "timed=True, max_count=1"), ("400", "40")
    release.replace_text("test_it.py", *replacements)
    assert release.list_relaxations() == [
        "test_it: level was narrowed from [-2, 2] to [-1, 1]",
        "test_it: additive_drift was narrowed from [-0.1, 0.1] to [0, 0.1]",
        "test_it: `max_count` was changed from none to 1",
        "test_it: profiles.ranges.CO was narrowed from [0, 400] to [0, 40]",
    ]
