"""A limit may be a table by gas. Each entry bounds its gas alone."""

import json
import math
import re
import tomllib
from datetime import timedelta

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift

VALUES = np.arange(11.0)
TWO_GASES = np.column_stack([VALUES, VALUES])
MODEL_SOURCE = """
import json, pathlib

def predict(inputs):
    return inputs + json.loads(pathlib.Path("offsets.json").read_text())
"""
SPEC = """
[model]
path = "offset:predict"
[sensor]
kind = "recording"
path = "two.csv"
channels = ["a", "b"]
target = ["NO2", "O3"]
[check.c]
"""
SIMULATOR_SPEC = """
[model]
path = "offset:predict"
[sensor]
kind = "datasheet"
step = "1min"
target = ["NO2", "O3"]
profile = { NO2 = [["10min", 0], ["10min", 10]], O3 = [["10min", 10], ["10min", 0]] }
channel.a = { sensitivity = { NO2 = 1 } }
channel.b = { sensitivity = { O3 = 1 } }
[check.c]
"""


@pytest.fixture
def bench(make_bench):
    """The errors are 1 for CO and 4 for NO2. Drift l adds 10·l to both."""
    return make_bench(lambda inputs: inputs + np.array([1, 4]), TWO_GASES, TWO_GASES)


@pytest.fixture
def run_check(project):
    """A function that runs a check with errors of 1 for NO2 and 4 for O3."""
    project.write_file("two.csv", "a,b,NO2,O3\n" + "".join(f"{row},{row},{row},{row}\n" for row in range(11)))

    def run_spec(keys, *arguments, spec=SPEC, offsets=(1, 4)):
        project.write_file("offset.py", MODEL_SOURCE)
        project.write_file("offsets.json", json.dumps(offsets))
        project.write_file("two.sensor.toml", spec + keys)
        result = project.run_with_reports(*arguments)
        result.check = result.report["checks"][0]
        return result

    return run_spec


def test_each_entry_bounds_its_own_gas(bench):
    result = bench.evaluate()
    result.require(max_mae={"CO": 1, "NO2": 4})
    with pytest.raises(GateFailure, match=r"breaks max_mae\.CO = 0\.5 at clean, CO: mae is 1 ") as failure:
        result.require(max_mae={"CO": 0.5, "NO2": 4})
    assert "max_mae.NO2" not in str(failure.value)
    assert str(failure.value).endswith("require(max_mae={'CO': 0.5, 'NO2': 4})")
    with pytest.raises(GateFailure, match=r"breaks max_mae\.NO2 = 3 at clean, NO2"):
        result.require(max_mae={"CO": 5, "NO2": 3})


def test_table_applies_to_the_only_gas(make_bench):
    result = make_bench(lambda inputs: inputs[:, 0] + 2).evaluate()
    result.require(max_mae={"CO": 2})
    with pytest.raises(GateFailure, match="mae is 2"):
        result.require(max_mae={"CO": 1})
    with pytest.raises(SensorRobustError, match="Unknown gas 'O3' in the limit max_mae"):
        result.require(max_mae={"O3": 1})


def test_table_names_the_outputs_of_unlabelled_data(make_bench):
    result = make_bench(lambda inputs: inputs * np.array([1, 3]), TWO_GASES, None).evaluate(additive_drift(0.1))
    result.require(max_mean_deviation={"output 0": 1.01, "output 1": 3.01})
    with pytest.raises(GateFailure, match=r'max_mean_deviation\."output 1" = 2'):
        result.require(max_mean_deviation={"output 1": 2})


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"max_mae": {"CO": 5, "no2": 5}}, "Unknown gas 'no2' in the limit max_mae. Did you mean 'NO2'?"),
        ({"max_mae": {}}, "at least one gas"),
        ({"max_mae": {None: 5}}, "at least one gas"),
        ({"max_mae": {"CO": math.nan}}, "The limit max_mae.CO must be a finite number"),
        ({"max_mae": {"CO": {"a": 1}}}, "The limit max_mae.CO must be a finite number"),
        ({"min_pearson_r2": {"CO": 90}}, "set min_pearson_r2.CO = 0.9"),
        ({"max_mae": {"CO": 5}, "min_mae": {"NO2": 1}}, "min_mae.NO2 is met by an arbitrarily worse model"),
        ({"max_mae": {"CO": 5}, "min_mae": 0.5}, "min_mae is met by an arbitrarily worse model"),
        ({"max_bias": {"CO": 5}, "min_bias": {"NO2": -5}}, "Add min_bias.CO, such as min_bias.CO = -5."),
        ({"max_bias": 5, "min_bias": {"CO": -5}}, "Add min_bias.NO2, such as min_bias.NO2 = -5."),
        ({"max_mae": 5, "min_yield": {"CO": 0.5}}, "min_yield must be one number"),
    ],
)
def test_invalid_table_is_rejected(bench, keywords, expected_message):
    with pytest.raises(SensorRobustError, match=re.escape(expected_message)):
        bench.evaluate().require(**keywords)


def test_signed_pair_may_mix_a_number_and_a_table(bench):
    bench.evaluate().require(min_bias=-1, max_bias={"CO": 1, "NO2": 4})


def test_tolerance_ends_at_the_first_gas_that_fails(bench):
    low, high = bench.tolerance(additive_drift, -1, 1, max_mae={"CO": 3, "NO2": 5})
    assert (low, high) == pytest.approx((-0.4, 0.1), abs=0.003)


def test_default_coverage_applies_to_each_gas_with_limits_and_no_explicit_one(make_bench):
    values = np.where(VALUES[:, None] < 5, np.nan, TWO_GASES)
    targets = np.column_stack([np.where(VALUES < 5, np.nan, VALUES), VALUES])  # The coverage of NO2 is 6/11.
    result = make_bench(lambda inputs: inputs, values, targets).evaluate()
    result.require(max_mae={"CO": 1})
    result.require(max_mae=1, min_coverage={"NO2": 0.5})
    with pytest.raises(GateFailure, match=r"min_coverage\.NO2 = 0\.75"):
        result.require(max_mae=1, min_coverage={"CO": 0.5})


def test_lifetime_ignores_a_gas_without_limits(make_bench):
    days = np.arange(10.0).repeat(24)
    values = np.tile([[0.0, 0], [1, 1], [2, 2], [3, 3]], (60, 1))
    targets = values - np.column_stack([days, 2 * days])
    bench = make_bench(lambda inputs: inputs, values, targets, time=np.arange(240) * 3600.0)
    assert bench.lifetime(max_mae={"CO": 5, "NO2": 6}, by="1d") == timedelta(days=4)
    assert bench.lifetime(max_mae={"CO": 5}, by="1d") == timedelta(days=6)


def test_yield_counts_a_unit_that_fails_for_any_gas(make_bench):
    targets = np.tile(TWO_GASES, (4, 1))
    values = targets + np.array([[0, 0], [2, 0], [0, 5], [0, 2]]).repeat(11, axis=0)
    unit_starts = {"a": 0, "b": 11, "c": 22, "d": 33}
    bench = make_bench(lambda inputs: inputs, values, targets, units=unit_starts, starts=(0, 11, 22, 33))
    bench.evaluate().require(max_mae={"CO": 1, "NO2": 3}, min_yield=0.5)
    with pytest.raises(GateFailure, match="failed: b, c"):
        bench.evaluate().require(max_mae={"CO": 1, "NO2": 3}, min_yield=0.75)


@pytest.mark.parametrize("other_limit", ["", ", min_rows = 5", ", max_mae_ratio = 2"])
def test_gas_without_an_effective_limit_is_listed_in_every_report(run_check, project, other_limit):
    result = run_check(f"require = {{ max_mae = {{ NO2 = 2 }}{other_limit} }}", "--sensor-html=out/r.html")
    assert result.check["passed"]
    assert result.check["not_checked"] == ["O3"]
    for text in (result.stdout.str(), *(project.read_file(f"out/r.{suffix}") for suffix in ("md", "html", "xml"))):
        assert re.search("(?i)not checked.*O3", text)


def test_search_and_reports_use_the_bound_of_each_gas(run_check, project):
    keys = "perturb.additive_drift = { range = [0, 1] }\nfuzz = 5\nrequire = { max_mae = { NO2 = 3, O3 = 20 } }"
    check = run_check(keys, "--sensor-html=out/r.html").check
    assert [(limit["target"], limit["bound"], limit["passed"]) for limit in check["limits"]] == [
        ("NO2", 3, False),
        ("O3", 20, True),
    ]
    assert check["tolerance"]["high"] == pytest.approx(0.2, abs=0.002)
    assert check["not_checked"] == []
    assert "sensorrobust max_mae.O3=20" in project.read_file("out/r.xml")
    captions = re.findall("<figcaption>(.*?)<", project.read_file("out/r.html"))
    assert captions[:2] == ["NO2: mae over the level", "O3: mae over the level"]


def test_regression_limit_is_by_gas(run_check, project):
    keys = "require = { max_mae_regression = { NO2 = 0.5, O3 = 2 } }"
    project.write_file("released.json", json.dumps(run_check(keys, "--sensor-first-release").report))
    assert run_check(keys, "--sensor-compare=released.json", offsets=(1.25, 5.5)).check["passed"]
    check = run_check(keys, "--sensor-compare=released.json", offsets=(2.0, 5)).check
    assert [(limit["target"], limit["value"], limit["passed"]) for limit in check["limits"]] == [
        ("NO2", 1, False),
        ("O3", 1, True),
    ]


def test_failing_example_drops_only_the_entry_that_its_profile_cannot_check(run_check):
    keys = """
    profiles = { duration = "20min", ranges = { NO2 = [0, 10], O3 = [0, 0] } }
    require = { min_r2 = { NO2 = 0.999, O3 = 0.5 } }
    """
    check = run_check(keys, spec=SIMULATOR_SPEC).check
    replay = tomllib.loads(check["examples"]["failure"]["check"])["check"]["failing_example"]
    assert replay["require"] == {"min_r2": {"NO2": 0.999}}


def test_generated_examples_do_not_count_a_limit_for_another_gas(run_check):
    keys = """
    profiles = { duration = "20min", ranges = { NO2 = [0, 10], O3 = [0, 0] } }
    fuzz = 15
    require = { min_pearson_r2 = { NO2 = 0.9 }, max_mae = { O3 = 5 } }
    """
    check = run_check(keys, spec=SIMULATOR_SPEC).check
    assert check["passed"]
    assert "min_pearson_r2 for O3" not in check["examples"]["skipped"]


def test_named_gas_with_only_an_unperturbed_ratio_is_an_error(make_recording_bench):
    result = make_recording_bench(lambda rows: rows * [1, 100], TWO_GASES, TWO_GASES).evaluate()
    with pytest.raises(SensorRobustError, match=r"max_mae_ratio\.gas1 compares with the unperturbed output"):
        result.require(max_mae={"gas0": 1}, max_mae_ratio={"gas1": 1.1})
