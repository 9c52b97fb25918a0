"""Every route to a metric gives the value that require() checks."""

import numpy as np
import pytest

from pytest_sensorrobust import Bench, GateFailure
from pytest_sensorrobust.operators import additive_drift
from pytest_sensorrobust.plugin_api import Features


@pytest.fixture
def self_zeroing_bench(make_bench):
    """The signal is 0…10. A step is compensated, and a ramp of level l adds 0…10·l."""
    return make_bench(lambda rows: rows[:, 0] - rows[0, 0], options={"window": "full"})


def test_all_routes_give_the_error_of_the_ramp(self_zeroing_bench):
    result = self_zeroing_bench.evaluate(additive_drift(1))
    sweep = self_zeroing_bench.sweep(additive_drift, 0, 1, steps=2)
    frame = result.to_frame()
    assert result.mae == result.metrics().mae.item() == sweep.mae[1] == sweep[1].mae == 5
    assert sweep.to_frame().mae.tolist() == [0, 5]
    assert abs(result.predictions - result.targets).mean() == abs(frame.prediction - frame.target).mean() == 5
    assert repr(result) == "<Result additive_drift(1.0, shape='scored_ramp'): mae 5.0>"
    result.require(max_mae=5)
    with pytest.raises(GateFailure, match="mae is 5 "):
        result.require(max_mae=4.999)


def test_perturbations_replay_the_predictions(self_zeroing_bench):
    result = self_zeroing_bench.evaluate(additive_drift(1))
    assert result.perturbations == (additive_drift(1, shape="scored_ramp"),)
    assert self_zeroing_bench.evaluate(*result.perturbations).predictions.tolist() == list(range(0, 21, 2))


def test_deviation_is_that_of_the_step(self_zeroing_bench):
    result = self_zeroing_bench.evaluate(additive_drift(1))
    assert result.peak_deviation == result.metrics().peak_deviation.item() == 0


def test_each_metric_takes_its_own_worse_shape(make_bench):
    """The step adds 10 to every row, and the ramp doubles the slope."""
    result = make_bench(options={"window": "full"}).evaluate(additive_drift(1))
    assert result.perturbations == (additive_drift(1),)
    assert (result.mae, result.bias, result.slope, result.intercept) == pytest.approx((10, 10, 2, 10))


def test_two_sided_metric_takes_the_value_furthest_from_its_ideal(self_zeroing_bench):
    result = self_zeroing_bench.evaluate(additive_drift(-0.5))
    assert (result.bias, result.slope) == pytest.approx((-2.5, 0.5))


def test_metrics_with_recalibration_include_the_age_ramp(make_bench):
    bench = make_bench(values=range(101), time=np.arange(101.0))
    keys = {"recalibrate": {"using": 11, "fit": "offset"}}
    assert bench.evaluate(additive_drift(0.1, shape="step")).metrics(**keys).peak_error.item() == pytest.approx(0)
    # The ramp adds 0.1 per row, and the offset is fitted around row 5.
    assert bench.evaluate(additive_drift(0.1)).metrics(**keys).peak_error.item() == pytest.approx(9.5)


def test_deviation_includes_unlabelled_rows(make_bench):
    bench = make_bench(lambda rows: rows[:, 0] ** 2, targets=[0, 1, 4, *[np.nan] * 8])
    result = bench.evaluate(additive_drift(0.1))
    assert result.peak_deviation == result.metrics().peak_deviation.item() == 11**2 - 10**2


def test_ramp_spans_the_scored_rows_alone(make_bench):
    bench = make_bench(options={"window": "full"}, is_training=np.arange(11) < 8, span=[10])
    scored_ramp = bench.evaluate(additive_drift(1, shape="scored_ramp"))
    stretch_ramp = bench.evaluate(additive_drift(1, shape="stretch_ramp"))
    assert (scored_ramp.predictions - scored_ramp.targets).tolist() == [0, 5, 10]
    assert (stretch_ramp.predictions - stretch_ramp.targets).tolist() == [8, 9, 10]


def test_features_of_a_plugin_sensor_count_as_memory(array_sensor):
    class SelfZeroingSensor(array_sensor):
        def features(self, signals):
            return Features(names=signals.channels, values=signals.values - signals.values[0])

    bench = Bench(lambda rows: rows[:, 0], SelfZeroingSensor(range(11), range(11)))
    assert bench.evaluate(additive_drift(1)).mae == 5
