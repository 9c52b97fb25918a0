"""Each gas gets the automatic ramp over its own scored rows."""

import json

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift

ROW_INDICES = np.arange(40)
SIGNAL = ROW_INDICES % 11.0
"""It starts at 0 and has a span of 10, so `additive_drift(1)` adds 10."""


def subtract_first_reading(inputs):
    return (inputs[:, :1] - inputs[0, 0]).repeat(2, axis=1)


def build_targets(rows):
    return np.where(np.isin(ROW_INDICES, rows), SIGNAL, np.nan)


@pytest.fixture
def make_two_gas_bench(make_bench):
    def build_bench(co_rows, no2_rows, model=subtract_first_reading, **sensor_options):
        targets = np.column_stack([build_targets(co_rows), build_targets(no2_rows)])
        return make_bench(model, SIGNAL, targets, {"window": "full"}, **sensor_options)

    return build_bench


def test_later_gas_gets_ramp_and_failure_replays(make_two_gas_bench):
    def track_baseline(inputs):
        """CO is exact. NO2 is zeroed at the first row of its reference."""
        no2 = inputs[:, 0].copy()
        no2[22:] -= no2[22:23]
        return np.column_stack([SIGNAL[: len(inputs)], no2])

    bench = make_two_gas_bench(range(20), range(22, 40), track_baseline)
    result = bench.evaluate(additive_drift(1))
    assert result.mae == pytest.approx({"CO": 0, "NO2": 5})
    message = r"additive_drift\(1.0, shape='scored_ramp', target='NO2'\), NO2: mae is 5 "
    with pytest.raises(GateFailure, match=message) as failure:
        result.require(max_mae=4.9, min_coverage=0)
    result.require(max_mae=5.1, min_coverage=0)
    replay_code = str(failure.value).split("replay: ")[1]
    with pytest.raises(GateFailure, match=message):
        eval(replay_code, {"sensor_bench": bench, "additive_drift": additive_drift})


def test_short_reference_does_not_steepen_ramp_of_other_gas(make_two_gas_bench):
    result = make_two_gas_bench(range(5), range(40)).evaluate(additive_drift(1))
    assert result.mae == pytest.approx({"CO": 5, "NO2": 5})
    assert result.metrics().mae.tolist() == pytest.approx([5, 5])
    result.require(max_mae=5.1, min_coverage=0)


def test_predictions_of_each_gas_come_from_its_own_ramp(make_two_gas_bench):
    result = make_two_gas_bench(range(20), range(20, 40)).evaluate(additive_drift(1))
    errors = result.predictions - result.targets
    assert errors[:20, 0] == pytest.approx(np.linspace(0, 10, 20))
    assert errors[20:, 1] == pytest.approx(np.linspace(0, 10, 20))
    assert result.perturbations == (additive_drift(1, shape="scored_ramp", target="CO"),)


def test_gases_with_same_first_and_last_row_share_one_ramp(make_two_gas_bench):
    bench = make_two_gas_bench(range(40), range(0, 40, 3))
    assert bench.evaluate(additive_drift(1)).perturbations == (additive_drift(1, shape="scored_ramp"),)


def test_evaluation_count_is_number_of_distinct_row_ranges(make_bench):
    full_length_calls = []

    def predict_gases(inputs):
        full_length_calls.append(len(inputs) == 40 and not np.array_equal(inputs[:, 0], SIGNAL))
        return inputs.repeat(3, axis=1)

    targets = np.column_stack([SIGNAL, build_targets(range(9)), SIGNAL])
    bench = make_bench(predict_gases, SIGNAL, targets, {"window": "full"}, names=("CO", "NO2", "O3"))
    bench.evaluate(additive_drift(1)).require(max_mae=11, min_coverage=0)
    assert sum(full_length_calls) == 3  # The step, the ramp of CO and O3, and that of NO2.


def test_gases_that_differ_only_in_one_sequence_get_separate_ramps(make_two_gas_bench):
    bench = make_two_gas_bench(range(40), [*range(5), *range(22, 40)], starts=[0, 22])
    assert bench.evaluate(additive_drift(1)).mae == pytest.approx({"CO": 5, "NO2": 5})


def test_gases_that_differ_only_within_lifetime_get_separate_ramps(make_two_gas_bench):
    bench = make_two_gas_bench(range(40), [*range(5), *range(30, 40)], time=ROW_INDICES * 1.0)
    table = bench.evaluate(additive_drift(1)).metrics(lifetime="20s", by="20s")
    assert table.mae.dropna().tolist() == pytest.approx([5, 5])


def test_single_scored_row_gets_full_level_after_zero_drift(make_two_gas_bench):
    assert make_two_gas_bench(range(40), [30]).evaluate(additive_drift(1)).mae == pytest.approx({"CO": 5, "NO2": 10})


def test_recalibration_gets_age_ramp_for_each_gas():
    frame = pd.DataFrame({"time": ROW_INDICES, "a": SIGNAL, "CO": build_targets(range(21)), "NO2": SIGNAL})
    sensor = load_sensor("recording", data=frame, channels=["a"], target=["CO", "NO2"], time="time")
    result = Bench(load_model(lambda inputs: inputs.repeat(2, axis=1)), sensor).evaluate(additive_drift(1))
    table = result.metrics(recalibrate={"using": 5, "fit": "offset"})
    # The offset is the ramp's mean over rows 0 to 4, which is its value in row 2.
    assert table.peak_error.tolist() == pytest.approx([10 * (20 - 2) / 20, 10 * (39 - 2) / 39])


def test_explicit_shape_keeps_ramp_that_all_gases_share(make_two_gas_bench):
    result = make_two_gas_bench(range(20), range(20, 40)).evaluate(additive_drift(1, shape="scored_ramp"))
    assert result.mae == pytest.approx({"CO": 5, "NO2": 10})


def test_invalid_target_option_is_rejected(make_two_gas_bench):
    with pytest.raises(SensorRobustError, match="Unknown target 'NO'"):
        make_two_gas_bench(range(40), range(40)).evaluate(additive_drift(1, shape="ramp", target="NO"))
    with pytest.raises(SensorRobustError, match="got target='CO' and shape=None"):
        additive_drift(1, target="CO")


@pytest.mark.parametrize("has_shared_ramp", [False, True])
def test_regression_limit_compares_each_gas_with_reference_report(project, has_shared_ramp):
    frame = pd.DataFrame({"a": SIGNAL, "CO": build_targets(range(20)), "NO2": build_targets(range(20, 40))})
    frame.to_csv(project.path / "gases.csv", index=False)
    model_source = "def predict(x): return ({gain} * (x[:, :1] - x[0, 0])).repeat(2, axis=1)"
    project.write_file("old_model.py", model_source.format(gain=1))
    project.write_file("new_model.py", model_source.format(gain=1.01))
    project.write_file(
        "gases.sensor.toml",
        '[model]\nwindow = "full"\n'
        '[sensor]\nkind = "recording"\npath = "gases.csv"\nchannels = ["a"]\ntarget = ["CO", "NO2"]\n'
        "[check.drift]\nperturb.additive_drift = { levels = [1] }\n"
        "require = { max_mae_regression = 0.07, min_coverage = 0 }\n",
    )
    report = project.run_with_reports("--sensor-model=old_model:predict", "--sensor-first-release").report
    if has_shared_ramp:
        for point in report["checks"][0]["points"]:
            point.get("options", {}).get("additive_drift", {}).pop("target", None)
    project.write_file("reference.json", json.dumps(report))
    options = "--sensor-compare=reference.json", "--sensor-html=out/r.html"
    project.run_with_reports("--sensor-model=old_model:predict", *options).assert_outcomes(passed=1)
    # The gain adds about 0.05 to the step's MAE, and 0.1 to the ramp's.
    project.run_with_reports("--sensor-model=new_model:predict", *options).assert_outcomes(failed=1)
