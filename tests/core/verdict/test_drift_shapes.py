"""A pipeline with memory can compensate a step, so drift without a `shape` is also evaluated as a ramp."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, noise


def make_frame(row_count=50):
    gas = np.random.default_rng(0).uniform(1, 9, row_count)
    return pd.DataFrame({"time": np.arange(row_count, dtype=float), "a": gas, "gas": gas})


def make_two_channel_frame(row_count=101):
    """Return channel `a` with a span of 10, channel `b` with a span of 1, and their sum as the target."""
    time = np.arange(row_count, dtype=float)
    return pd.DataFrame({"time": time, "a": time % 11, "b": time % 2, "gas": time % 11 + time % 2})


def load_recording(**sensor_options):
    return load_sensor("recording", **{"channels": ["a"], "target": "gas", "time": "time"} | sensor_options)


def load_fleet(**sensor_options):
    frame = make_frame(300).assign(time=pd.date_range("2024-01-01", periods=300, freq="h"))
    frame.loc[0, ["a", "gas"]] = 0
    unit_frames = [frame.assign(unit=f"u{index}", a=10 * frame.a + index) for index in range(4)]
    return load_recording(data=pd.concat(unit_frames), unit_id="unit", **sensor_options)


@pytest.fixture
def compensating_bench(make_bench):
    """Two segments of 0…10, and a model that subtracts each segment's first reading and has a bias of 1."""
    return make_bench(
        lambda inputs: inputs[:, 0] - inputs[0, 0] + 1, [*range(11)] * 2, options={"window": "full"}, starts=[0, 11]
    )


def test_shapeless_drift_is_also_checked_as_ramp_in_each_segment(compensating_bench):
    assert compensating_bench.evaluate(additive_drift(1, shape="step")).mae == 1
    with pytest.raises(GateFailure, match=r"additive_drift\(1.0, shape='scored_ramp'\): mae_ratio is 6 "):
        compensating_bench.evaluate(additive_drift(1)).require(max_mae_ratio=1.001)


def test_ramp_shape_applies_to_every_shapeless_drift_of_point(compensating_bench):
    with pytest.raises(
        GateFailure, match=r"shape='scored_ramp'\), multiplicative_drift\(0.01, shape='scored_ramp'\): mae is"
    ):
        compensating_bench.evaluate(additive_drift(1), multiplicative_drift(0.01)).require(max_mae=2)


def test_explicit_step_deviation_limit_and_exposures_get_no_ramp(compensating_bench, make_bench):
    assert compensating_bench.evaluate(additive_drift(1, shape="step")).require(max_mae=1) is None
    assert compensating_bench.evaluate(additive_drift(1)).require(max_peak_deviation=0) is None
    sensor_options = {"values": [0, 1, 0, 2], "targets": [1, 1, 2, 2], "starts": [0, 2], "per_exposure": True}
    exposure_bench = make_bench(
        lambda inputs: inputs[:, 1, 0] - inputs[:, 0, 0], options={"window": 2}, **sensor_options
    )
    assert exposure_bench.evaluate(additive_drift(1)).require(max_mae=0) is None


def test_ramp_fails_model_that_compensates_step_up_to_rounding(make_bench):
    values = np.append(0, np.random.default_rng(0).uniform(0, 100, 300))
    bench = make_bench(lambda inputs: inputs[:, 0].round() - inputs[0, 0].round(), values, options={"window": "full"})
    assert 0 < bench.evaluate(additive_drift(0.333, shape="step")).mae < 1
    with pytest.raises(GateFailure, match="scored_ramp"):
        bench.evaluate(additive_drift(0.333)).require(max_mae=1)


@pytest.mark.parametrize("compensating_stage", ["model", "features"])
@pytest.mark.parametrize("weight", [1, 20])
def test_ramp_fails_pipeline_that_compensates_step_in_one_channel(compensating_stage, weight):
    frame = make_two_channel_frame().assign(gas=lambda frame: frame.a + weight * frame.b)
    sensor_options = {"data": frame, "channels": ["a", "b"]}
    if compensating_stage == "model":
        model = load_model(lambda inputs: inputs[:, 0] - inputs[0, 0] + weight * inputs[:, 1], window="full")
        bench = Bench(model, load_recording(**sensor_options))
    else:
        sensor = load_recording(features=lambda raw: raw.assign(a=raw.a - raw.a[0]), **sensor_options)
        bench = Bench(lambda inputs: inputs[:, 0] + weight * inputs[:, 1], sensor)
    # The step's error is the drift of `b` alone. At the end of the ramp, the drift of `a` adds 10.
    assert bench.evaluate(additive_drift(1, shape="step")).peak_error == pytest.approx(weight)
    with pytest.raises(GateFailure, match=rf"scored_ramp'\): peak_error is {weight + 10} "):
        bench.evaluate(additive_drift(1)).require(max_peak_error=weight + 1)


@pytest.mark.parametrize("features", [None, np.log1p, lambda raw: raw.ewm(span=9).mean()])
@pytest.mark.parametrize("window", ["full", None])
def test_ramp_is_evaluated_exactly_for_pipelines_with_memory(features, window):
    sensor_options = {}
    if features:
        sensor_options["features"] = features
    model = load_model(lambda inputs: inputs[:, 0], window=window)
    bench = Bench(model, load_recording(data=make_two_channel_frame(), channels=["a", "b"], **sensor_options))
    for point in [(additive_drift(1),), (additive_drift(0.2), multiplicative_drift(0.1), noise(0.001))]:
        with pytest.raises(GateFailure) as failure:
            bench.evaluate(*point).require(max_mae=0)
        assert ("2 of 2 points fail" in str(failure.value)) == bool(features or window)


@pytest.mark.parametrize(
    ("estimate_offset", "point", "expected_peak"),
    [
        (lambda first_reading: min(first_reading, 0), [additive_drift(-0.2)], "2 "),
        (
            lambda first_reading: first_reading if abs(first_reading) < 0.8 else 0,
            [additive_drift(0.07), noise(1e-6)],
            "0.7",
        ),
    ],
)
def test_ramp_fails_model_that_compensates_only_one_sign_or_small_levels(estimate_offset, point, expected_peak):
    model = load_model(lambda inputs: inputs[:, 0] - estimate_offset(inputs[0, 0]), window="full")
    bench = Bench(model, load_recording(data=make_two_channel_frame().assign(gas=lambda frame: frame.a)))
    with pytest.raises(GateFailure, match=rf"scored_ramp.*: peak_error is {expected_peak}"):
        bench.evaluate(*point).require(max_peak_error=0.5)


def test_ramp_fails_difference_of_compensated_channels():
    frame = make_two_channel_frame().assign(b=lambda frame: 10 * frame.b, gas=lambda frame: frame.a - frame.b)
    sensor = load_recording(data=frame, channels=["a", "b"], features=lambda raw: raw - raw.iloc[0])
    bench = Bench(lambda inputs: inputs[:, 0] - inputs[:, 1], sensor)
    with pytest.raises(GateFailure, match=r"scored_ramp.*: peak_error is 4[.0]* "):
        bench.evaluate(additive_drift({"a": 0.2, "b": -0.2}), noise(1e-9)).require(max_peak_error=1)


def test_model_with_memory_and_recalibration_gets_scored_ramp_and_age_ramp():
    frame = make_two_channel_frame(1001).assign(gas=lambda frame: frame.a)
    model = load_model(lambda inputs: inputs[:, 0] - inputs[0, 0], window="full")
    bench = Bench(model, load_recording(data=frame, trained_until=900))
    # Over the last 100 rows, both ramps rise by 10.
    with pytest.raises(GateFailure, match=r"scored_ramp'\): peak_error is 9.5 .*\n2 of 3 points fail"):
        bench.evaluate(additive_drift(1)).require(max_peak_error=2, recalibrate={"using": 11, "fit": "offset"})


def test_ramp_fails_model_that_compensates_one_of_many_channels():
    unused_channels = {f"c{index}": np.arange(101) for index in range(20)}
    frame = make_two_channel_frame().assign(gas=lambda frame: frame.a + 20 * frame.b, **unused_channels)
    model = load_model(lambda inputs: inputs[:, 0] - inputs[0, 0] + 20 * inputs[:, 1], window="full")
    bench = Bench(model, load_recording(data=frame, channels=["a", "b", "c*"]))
    with pytest.raises(GateFailure, match=r"scored_ramp'\): peak_error is 30 "):
        bench.evaluate(additive_drift(1)).require(max_peak_error=21)


def test_virtual_units_with_user_features_get_ramp():
    bench = Bench(lambda inputs: inputs[:, 0] / 10, load_fleet(features=lambda raw: raw.round() - raw.round().iloc[0]))
    bench.evaluate(additive_drift(0.333, shape="step")).require(max_mae=0.5, units=3)
    with pytest.raises(GateFailure, match="scored_ramp"):
        bench.evaluate(additive_drift(0.333)).require(max_mae=0.5, units=3)


@pytest.mark.parametrize("targets", ["values", None])
def test_disagreement_of_two_compensating_models_is_checked_on_ramp(make_bench, targets):
    options = {"window": "full", "original": lambda inputs: inputs[:, 0] - np.append(inputs[0, 0], inputs[:-1, 0])}
    values = np.append(np.zeros(10), 1)
    bench = make_bench(lambda inputs: inputs[:, 0] - inputs[0, 0], values, targets, options)
    assert bench.evaluate(additive_drift(10, shape="step")).disagreement == 0
    with pytest.raises(GateFailure, match=r"scored_ramp'\): disagreement is 9 "):
        bench.evaluate(additive_drift(10)).require(max_disagreement=1)
