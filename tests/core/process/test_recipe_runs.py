"""A recipe in a pytest run."""

import json
from datetime import datetime

import pytest

from pytest_sensorrobust import GateFailure

SPEC = """
[model]
train = "recipe:estimator"

[sensor]
kind = "recording"
path = "fleet.csv"
channels = ["s"]
target = "gas"
time = "time"
unit_id = "unit"
trained_until = 2024-01-02T00:00:00

[check.recipe]
cross_validate = "unit"
calibrate = { where = { time = { lt = 2024-01-01T04:00:00 } } }
require = { max_mae = 0.1 }
"""
PYTHON_TEST = """
import pytest

@pytest.mark.sensorrobust(spec="fleet.sensor.toml")
def test_recipe(sensor_bench):
    result = sensor_bench.evaluate()
    result.require(max_mae=99, {keywords})
    {statement}
"""


@pytest.fixture(autouse=True)
def write_project(pytester, make_fleet_frame):
    make_fleet_frame().to_csv(pytester.path / "fleet.csv", index=False)
    (pytester.path / "fleet.sensor.toml").write_text(SPEC)
    pytester.makepyfile(
        recipe="from sklearn.linear_model import Ridge\nestimator = Ridge()", shipped="model = lambda rows: rows[:, 0]"
    )


def test_report_names_the_recipe_and_hashes_its_file(pytester):
    assert pytester.runpytest("--sensor-json=report.json").ret == 0
    (check,) = json.loads((pytester.path / "report.json").read_text())["checks"]
    assert (check["model"], check["recipe"], check["units"]["count"]) == ("recipe:estimator", "recipe:estimator", 3)
    assert "train: recipe.py" in check["files"]
    assert check["points"][0]["settings"] == (
        "cross_validate unit, calibrate line where { time = { lt = 2024-01-01T04:00:00 } }"
    )


def test_cross_validation_does_not_count_as_evaluating_the_model(pytester):
    result = pytester.runpytest("--sensor-model=shipped:model")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*No test that ran evaluated shipped:model*"])
    result.stdout.fnmatch_lines(["*this checks the recipe recipe:estimator, not shipped:model*"])


@pytest.mark.parametrize(
    ("keywords", "statement", "exit_code"),
    [
        ("cross_validate='unit'", "", 1),
        ("calibrate={'where': {'hour': {'lt': 4}}, 'fit': 'refit'}", "", 1),
        ("calibrate={'where': {'hour': {'lt': 4}}}", "", 0),
        ("cross_validate='unit'", "result.require(max_mae=99)", 0),
        ("cross_validate='unit'", "assert result.mae['A'] == 0", 0),
    ],
)
def test_python_test_counts_only_if_it_checks_the_model(pytester, keywords, statement, exit_code):
    pytester.makepyfile(test_recipe=PYTHON_TEST.format(keywords=keywords, statement=statement))
    assert pytester.runpytest("test_recipe.py", "--sensor-model=shipped:model").ret == exit_code


def test_bare_assert_cannot_skip_a_unit_without_a_calibration(pytester):
    """pandas ignores that unit's NaN."""
    pytester.makepyfile(
        test_bare="""
        import pytest

        @pytest.mark.sensorrobust(spec="fleet.sensor.toml")
        def test_bare(sensor_bench):
            calibrate = {"where": {"hour": {"lt": 4}, "unit": ["A", "B"]}}
            assert sensor_bench.evaluate().metrics(calibrate=calibrate).mae.max() < 1
        """
    )
    result = pytester.runpytest("test_bare.py")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*unit C*no row matches*"])


def test_replay_line_with_a_date_runs_without_an_import(make_fleet_bench):
    bench = make_fleet_bench()
    calibrate = {"where": {"time": {"lt": datetime(2024, 1, 1, 4)}}, "fit": "offset"}
    with pytest.raises(GateFailure) as first:
        bench.evaluate().require(calibrate=calibrate, max_mae=1)
    with pytest.raises(GateFailure) as second:
        exec(str(first.value).partition("replay: ")[2], {"sensor_bench": bench})
    assert str(second.value) == str(first.value)


def test_comparison_names_a_changed_calibration(pytester):
    spec = pytester.path / "fleet.sensor.toml"
    spec.write_text(
        SPEC.replace("max_mae = 0.1", "max_mae = 99, max_mae_regression = 0.1").replace(
            "00 } } }", '00 } }, fit = "offset" }'
        )
    )
    assert pytester.runpytest("--sensor-first-release", "--sensor-compare=released.json").ret == 0
    spec.write_text(spec.read_text().replace('"offset"', '"line"'))
    result = pytester.runpytest("--sensor-compare=released.json")
    result.stdout.fnmatch_lines(["*settings (*calibrate line*); it has*calibrate offset*"])
