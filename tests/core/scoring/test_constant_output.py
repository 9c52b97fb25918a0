"""A constant output is accepted only on a constant target, and only by limits that compare it with that target."""

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift

CLEAN_AIR = [0.0] * 11
CONSTANT_OUTPUT_ERROR = "is constant on the scored rows, as is the target"


def apply_dead_band(inputs):
    return np.where(inputs[:, 0] > 12, inputs[:, 0], 0.0)


def predict_zero(inputs):
    return np.zeros(len(inputs))


def test_absolute_limits_check_a_constant_output_in_clean_air(make_bench):
    bench = make_bench(apply_dead_band, targets=CLEAN_AIR)
    limits = {"max_false_alarm_share": 0, "alarm": {"above": 5}}
    bench.evaluate(additive_drift(0.1)).require(max_mae=0, min_rows=11, **limits)
    with pytest.raises(GateFailure, match=r"false_alarm_share is 0\.2727"):  # The rows 13, 14 and 15 of 5…15.
        bench.evaluate(additive_drift(0.5)).require(**limits)


def test_tolerance_is_rejected_for_a_constant_output(make_bench):
    with pytest.raises(SensorRobustError, match=f"{CONSTANT_OUTPUT_ERROR}, so tolerance"):
        make_bench(predict_zero, targets=CLEAN_AIR).tolerance(additive_drift, -1, 1, max_mae=1)


def test_wrong_constant_output_fails_an_absolute_limit(make_bench):
    with pytest.raises(GateFailure, match="mae is 3 "):
        make_bench(predict_zero, targets=[3.0] * 11).evaluate().require(max_mae=1)


@pytest.mark.parametrize("name", ["mae_ratio", "mean_deviation", "peak_deviation", "disagreement", "precision_sd"])
def test_relative_quantity_is_rejected_for_a_constant_output(make_bench, name):
    bench = make_bench(predict_zero, targets=[3.0] * 11, options={"original": apply_dead_band})
    result, sweep = bench.evaluate(additive_drift(0.1)), bench.sweep(additive_drift, -0.1, 0.1, steps=3)
    limits = {f"max_{name}": 2, "max_mae": 5}
    for read_or_check in (
        lambda: result.require(**limits),
        lambda: sweep.require(**limits),
        lambda: bench.tolerance(additive_drift, -1, 1, **limits),
        lambda: getattr(result, name),
        lambda: getattr(sweep, name),
    ):
        with pytest.raises(SensorRobustError, match=f"{CONSTANT_OUTPUT_ERROR}, so {name} "):
            read_or_check()
    assert name not in result.metrics()
    assert name not in sweep.to_frame()
    assert result.metrics().mae.item() == 3


@pytest.mark.parametrize("key", ["max_flip_rate", "max_accuracy_drop"])
def test_relative_limit_is_rejected_for_a_constant_label(make_bench, key):
    bench = make_bench(lambda inputs: ["air"] * len(inputs), targets=["air"] * 11, task="classification")
    result = bench.evaluate(additive_drift(0.1))
    result.require(min_accuracy=1)
    with pytest.raises(SensorRobustError, match=CONSTANT_OUTPUT_ERROR):
        result.require(**{key: 0.1})


def test_relative_limit_in_a_spec_is_rejected_for_a_constant_output(project):
    rows = [f"2024-01-01T00:{row:02},{row},{row},0" for row in range(30)]
    project.write_file("log.csv", "\n".join(["time,a,b,gas", *rows, ""]))
    project.write_file("zero.py", "def predict(x):\n    return 0 * x[:, 0]\n")
    checks = [
        f"[check.{name}]\nperturb.additive_drift = [-0.1, 0.1]\nrequire = {{ max_{name} = 1 }}\n"
        for name in ("mae", "peak_deviation")
    ]
    project.write_spec("".join(checks), model='path = "zero:predict"')
    assert project.run_with_reports("--sensor-html=out/r.html").statuses == {"mae": "passed", "peak_deviation": "error"}


@pytest.mark.parametrize("targets", [[0.0] * 10 + [0.5], None], ids=["varying target", "no target"])
def test_constant_output_is_rejected_without_a_constant_target(make_bench, targets):
    with pytest.raises(SensorRobustError, match=r"is constant \(0\.0 on all 11 scored rows\)"):
        make_bench(predict_zero, targets=targets).evaluate()


def test_each_gas_is_compared_with_its_own_target(make_bench):
    targets = np.column_stack([np.arange(11), [np.nan, *CLEAN_AIR[1:]]])
    result = make_bench(lambda inputs: inputs * [1, 0], targets=targets).evaluate(additive_drift(0.1))
    result.require(max_mae=1.01)
    with pytest.raises(SensorRobustError, match="for 'NO2' is constant"):
        result.require(max_peak_deviation=2)
    with pytest.raises(SensorRobustError, match="would pass any relative limit"):
        make_bench(lambda inputs: inputs * [0, 1], targets=targets).evaluate()


def test_varying_output_in_clean_air_accepts_relative_limits(make_bench):
    assert make_bench(targets=CLEAN_AIR).evaluate(additive_drift(0.1)).peak_deviation == pytest.approx(1)
