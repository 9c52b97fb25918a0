"""`relaxations` for edits that change the points or the data of a check, and the reports of a deleted check."""

import json

from pytest_sensorrobust._pytest import run_verdict

EXACT_MODEL = "--sensor-model=models:get_first_channel"
BIASED_MODEL = "--sensor-model=models:add_offset"
CHECKS = "[check.first]\nrequire = { max_mae = 9, max_mae_regression = 9 }\n[check.second]\nrequire = { max_mae = 9 }\n"
HEADER = """
from hypothesis import Phase, example, given, settings, strategies as st
from pytest_sensorrobust import Bench, load_sensor
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift
from pytest_sensorrobust.strategies import levels

"""
GIVEN_TEST = """
@settings(max_examples=4, database=None)
@example(0.125)
@example(level=0.11)
@given(level=levels(0, 0.1))
def test_NAME(sensor_bench, level):
    sensor_bench.evaluate(additive_drift(level)).require(max_mae=1.5)
"""
CODE_CHANGED = "the code under @given was changed, so it may check other points"
STRATEGY = "levels(0, 0.1)"
REQUIRE_CALL = "sensor_bench.evaluate(additive_drift(level)).require(max_mae=1.5)"
SWEEP_TEST = """
def test_NAME(sensor_bench):
    sensor_bench.sweep(additive_drift, 0, 0.1, steps=3).require(max_mae=1.5)
"""
LOOP_TEST = f"""
def test_NAME(sensor_bench):
    for level in (0, 0.05, 0.1):
        {REQUIRE_CALL}
"""
SAMPLED_TEST = GIVEN_TEST.replace(STRATEGY, "st.sampled_from([0, 0.01, 0.1])")
MAPPED_TEST = GIVEN_TEST.replace(STRATEGY, "st.integers(0, 9).map(lambda value: value / 100)")
HELPER_TEST = f"""
def check_NAME(sensor_bench, level):
    {REQUIRE_CALL}
{GIVEN_TEST.replace(REQUIRE_CALL, "check_NAME(sensor_bench, level)")}"""
DRAWN_DATA_TEST = """
import random

@settings(max_examples=3, database=None)
@given(st.integers())
def test_NAME(index):
    span = 1 + random.SystemRandom().random()
    sensor = load_sensor("recording", path="log.csv", channels=["a"], target="gas", span=span)
    Bench(lambda x: x[:, 0], sensor).evaluate().require(max_mae=1)
"""
EDITS = {
    "clean": (GIVEN_TEST, "additive_drift(level)", "", [CODE_CHANGED]),
    "operator": (GIVEN_TEST, "additive", "multiplicative", [CODE_CHANGED]),
    "channels": (GIVEN_TEST, "drift(level)", "drift(level, channels=['b'])", [CODE_CHANGED]),
    "scaled": (GIVEN_TEST, "drift(level)", "drift(level / 9)", [CODE_CHANGED]),
    "helper": (HELPER_TEST, "additive_drift(level)", "", [CODE_CHANGED]),
    "example": (GIVEN_TEST, "@example(0.125)\n", "", ["@example(0.125) was removed"]),
    "generate": (GIVEN_TEST, "None", "None, phases=[Phase.explicit]", ["`phases` no longer includes Phase.generate"]),
    "explicit": (
        GIVEN_TEST,
        "None",
        "None, phases=[Phase.generate]",
        ["@example(0.11) was removed", "@example(0.125) was removed"],
    ),
    "sampled": (SAMPLED_TEST, "0.01, ", "", ["level no longer includes the level 0.01"]),
    "mapped": (MAPPED_TEST, "/ 100", "/ 900", ["the strategy of `level` was changed"]),
    "added_value": (SAMPLED_TEST, "0.01, ", "0.01, 0.02, ", []),
    "keyword": (GIVEN_TEST, "@example(0.125)", "@example(level=0.125)", []),
    "stricter": (GIVEN_TEST, "max_mae=1.5)", "max_mae=1.4, max_rmse=2)  # A comment.", []),
    "renamed": (GIVEN_TEST.replace("level=", "drift_level=").replace("level)", "drift_level)"), "drift_l", "new_l", []),
    "drawn_data": (DRAWN_DATA_TEST, "", "", []),
    "loop": (SWEEP_TEST, SWEEP_TEST, LOOP_TEST, []),
    "sweep": (LOOP_TEST, LOOP_TEST, SWEEP_TEST, []),
    "short_loop": (
        SWEEP_TEST,
        SWEEP_TEST,
        LOOP_TEST.replace(", 0.1)", ")"),
        ["additive_drift was narrowed from [0, 0.1] to the levels 0, 0.05"],
    ),
}


def write_release(project):
    project.write_spec(CHECKS)
    project.write_file("pytest.ini", "[pytest]\nsensor_compare = released.json\nsensor_spec = co.sensor.toml")
    assert project.run_pytest(EXACT_MODEL, "--sensor-first-release").ret == 0


def test_edits_to_python_tests_are_listed_unless_they_keep_every_point(project):
    old_tests = [test.replace("NAME", name) for name, (test, *_) in EDITS.items()]
    project.write_file("test_it.py", HEADER + "".join(old_tests))
    write_release(project)
    assert project.run_with_reports(EXACT_MODEL, BIASED_MODEL).report["relaxations"] == []
    new_tests = [test.replace(old, new).replace("NAME", name) for name, (test, old, new, _) in EDITS.items()]
    project.write_file("test_it.py", HEADER + "".join(new_tests))
    result = project.run_with_reports(EXACT_MODEL)
    assert result.ret == 0
    assert [(entry["check"], entry["text"]) for entry in result.report["relaxations"]] == [
        (f"test_it.py::test_{name}", text) for name, (*_, texts) in EDITS.items() for text in texts
    ]


def test_changed_data_are_listed_once_without_a_report_file(project, monkeypatch):
    write_release(project)
    spec_text = project.read_file("co.sensor.toml")
    reports = []
    monkeypatch.setattr(run_verdict, "format_summary_lines", lambda report, width: reports.append(report) or [])

    def list_relaxations(old_text, new_text):
        project.write_file("co.sensor.toml", spec_text.replace(old_text, new_text))
        arguments = EXACT_MODEL, "--sensor-compare=models:add_offset", "--sensor-compare=released.json"
        assert project.run_pytest(*arguments).ret == 0
        return [f"{entry.check}: {entry.text}" for entry in reports[-1].relaxations]

    prefix = "co.sensor.toml: the data were changed (110 rows to score then, "
    assert list_relaxations("", "") == []
    assert list_relaxations("[sensor]", "[sensor]\nspan = 0.001") == [
        prefix + "110 now); `span` was changed from [10, 10] to [0.001, 0.001]"
    ]
    assert list_relaxations("[sensor]", "[sensor]\ntrained_until = 2024-01-03T00:00:00") == [
        prefix + "62 now); `trained_until` was changed from none to 2024-01-03T00:00:00"
    ]
    assert list_relaxations('["a", "b"]', '["a"]') == [
        prefix + "110 now); the channels no longer include b; `span` was changed from [10, 10] to [10]"
    ]


def test_another_window_changes_no_data(project):
    write_release(project)
    project.write_spec(CHECKS, model="window = 5")
    report = project.run_with_reports(EXACT_MODEL).report
    assert report["checks"][1]["rows"] == 106
    assert report["relaxations"] == []


def test_skipped_unit_and_dropped_gas_are_listed(project):
    rows = [f"{unit},{row},{row},{row}" for unit in "xyz" for row in range(20)]
    project.write_file("fleet.csv", "\n".join(["unit,a,CO,NO2", *rows, ""]))
    project.write_file("gases.py", "def predict_both(x): return x[:, [0, 0]]")
    spec_text = "[sensor]\nkind = 'recording'\npath = 'fleet.csv'\nchannels = ['a']\nunit_id = 'unit'\n{}\n"
    project.write_file("co.sensor.toml", spec_text.format("target = ['CO', 'NO2']") + CHECKS)
    project.run_pytest("--sensor-model=gases:predict_both", "--sensor-compare=old.json", "--sensor-first-release")
    project.write_file("co.sensor.toml", spec_text.format("target = 'CO'\nskip_units = ['y']") + CHECKS)
    (entry,) = project.run_with_reports(EXACT_MODEL, "--sensor-compare=old.json").report["relaxations"]
    assert entry["text"] == (
        "the data were changed (60 rows to score then, 40 now); the gases no longer include NO2; "
        '`skip_units` was changed from [] to ["y"]'
    )


def test_changed_data_are_listed_against_a_report_without_definitions(project):
    write_release(project)
    report = json.loads(project.read_file("released.json"))
    for check in report["checks"]:
        del check["definition"]
    project.write_file("released.json", json.dumps(report))
    project.write_file("log.csv", project.read_file("log.csv").replace(",3,3,3", ",3,3,4"))
    expected = [{"check": "co.sensor.toml", "text": "the data were changed"}]
    assert project.run_with_reports(EXACT_MODEL).report["relaxations"] == expected


def test_deleted_check_counts_once_for_each_model(project):
    write_release(project)
    project.write_spec(CHECKS.partition("[check.second]")[0])
    result = project.run_with_reports(EXACT_MODEL, BIASED_MODEL)
    result.stdout.fnmatch_lines(
        ["*get_first_channel*1 of 2*", "*add_offset*1 of 2*", "*4 checks over all models: 2 not run*"]
    )


def test_tables_name_the_gas_of_a_limit(run_fleet_check, project):
    result = run_fleet_check("require = { max_mae = { gas = 9 }, max_rmse = 9 }")
    result.stdout.fnmatch_lines(["* mae.gas  *"])
    assert "| `mae.gas` |" in project.read_file("out/r.md")
    assert "<td>mae.gas</td>" in result.html
    assert "<td>rmse</td>" in result.html
