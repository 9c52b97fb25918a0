"""`min_yield` over several `require` calls of one test."""


def test_failed_units_accumulate_regardless_of_keyword_order_and_spelling(project):
    """The span is 10. Unit c fails under upward drift, and d under downward drift."""
    offsets = {"a": 0, "b": 0, "c": 3, "d": -3}
    rows = [f"{hour},{unit},{hour + offset},{hour}" for unit, offset in offsets.items() for hour in range(20)]
    project.write_file("fleet.csv", "\n".join(["time,unit,a,gas", *rows, ""]))
    project.write_file(
        "test_yield.py",
        """
import models
from pytest_sensorrobust import Bench, load_sensor
from pytest_sensorrobust.operators import additive_drift

def test_yield():
    columns = {"channels": ["a"], "target": "gas", "unit_id": "unit", "time": "time"}
    sensor = load_sensor("recording", path="fleet.csv", span=10, **columns)
    bench = Bench(models.get_first_channel, sensor)
    bench.evaluate(additive_drift(0.2)).require(max_mae=4, min_yield=0.75, by="1h")
    bench.evaluate(additive_drift(-0.2)).require(by="60min", min_yield=0.75, max_mae=4.0)
""",
    )
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*2 of 4 units have failed at some point of this test"])


def test_failed_units_accumulate_over_hypothesis_examples(run_fleet_check, project):
    """The span is 11. With a bias of 0, 1.5 and 3, x fails below a drift of -0.05 and z above 0.05."""
    run_fleet_check("require = { max_mae = 9 }")
    project.write_file(
        "test_it.py",
        """
from hypothesis import given
from pytest_sensorrobust.strategies import levels
@given(level=levels(-0.1, 0.1))
def test_it(sensor_bench, additive_drift, level):
    sensor_bench.evaluate(additive_drift(level)).require(min_bias=-0.55, max_bias=3.55, min_yield=0.6)
""",
    )
    result = project.run_pytest("test_it.py", "--sensor-spec=fleet.sensor.toml")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["E*breaks min_yield = 0.6: with * 2 of 3 units have failed at some point of this test"]
    )
