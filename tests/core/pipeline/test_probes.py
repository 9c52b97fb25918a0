"""A model whose scores would be invalid is rejected, regardless of the limits."""

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift

RNG = np.random.default_rng(0)


class StatefulModel:
    call_count = 0

    def __call__(self, inputs):
        self.call_count += 1
        return inputs[:, 0] + self.call_count


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda inputs: np.full(len(inputs), 5.0), "constant"),
        (lambda inputs: np.where(inputs[:, 0] == 3, np.nan, inputs[:, 0]), "1 of 300 predictions are not finite"),
        (lambda inputs: np.ma.masked_equal(inputs[:, 0], 3), "not finite"),
        (lambda inputs: inputs[:-1, 0], "shape"),
        (lambda inputs: inputs.T, "shape"),
        (lambda inputs: np.hstack([inputs, inputs]), "wrong shape"),
        (lambda inputs: inputs.mean(), "shape"),
        (lambda inputs: None, "NoneType"),
        (lambda inputs: inputs[:, 0].astype(str), "text"),
        (lambda inputs: inputs[:, 0] + RNG.normal(size=len(inputs)), "random"),
        (StatefulModel(), "keeps state"),
        (lambda inputs: inputs[:, 0] - inputs.mean(), "other rows of its batch"),
        (lambda inputs: inputs[:, 0] / inputs.max(), "other rows of its batch"),
        (lambda inputs: np.cumsum(inputs[:, 0]), "other rows of its batch"),
        (lambda inputs: inputs[:, 0] + np.arange(len(inputs)), "other rows of its batch"),
        (lambda inputs: 1 / 0, "ZeroDivisionError"),
        (lambda inputs: exit(0), "SystemExit"),
    ],
)
def test_invalid_model_is_rejected(make_bench, model, message):
    with pytest.raises(SensorRobustError, match=message):
        make_bench(model, range(300)).evaluate().require(max_mae=1e30)


def test_batch_dependent_classifier_is_rejected(make_bench):
    labels = (np.arange(300) >= 150).astype(int)
    with pytest.raises(SensorRobustError, match="other rows"):
        make_bench(
            lambda inputs: (inputs[:, 0] > inputs.mean()).astype(int), range(300), labels, task="classification"
        ).evaluate()


def test_nan_prediction_under_drift_fails_the_point(make_bench):
    bench = make_bench(lambda inputs: np.where(inputs[:, 0] < 0, np.nan, inputs[:, 0]))
    with pytest.raises(GateFailure, match=r"additive_drift\(-0.1\): 1 of 11 predictions are not finite"):
        bench.evaluate(additive_drift(-0.1))
    assert bench.tolerance(additive_drift, -1, 1, max_mae=1e9) == (0, 1)


def test_state_changed_only_by_perturbed_inputs_is_detected(make_bench):
    running_minimum = [0.0]

    def predict_values(inputs):
        running_minimum[0] = min(running_minimum[0], inputs.min())
        return inputs[:, 0] - running_minimum[0]

    with pytest.raises(SensorRobustError, match="keeps state"):
        make_bench(predict_values).evaluate(additive_drift(-0.1))


def test_model_may_mutate_input_and_reuse_output_buffer(make_bench):
    buffer = np.zeros(11)

    def predict_values(inputs):
        buffer[: len(inputs)] = inputs[:, 0]
        inputs[:] = -1
        return buffer[: len(inputs)]

    assert make_bench(predict_values).sweep(additive_drift, 0, 0.2, steps=3).mae == pytest.approx([0, 1, 2])


@pytest.mark.parametrize("shape", [(1, -1, 1), (-1, 1, 1), (-1, 1, 1, 1)])
def test_singleton_output_axes_are_dropped(shape, make_bench):
    assert make_bench(lambda inputs: 2 * inputs.reshape(shape)).evaluate().mae == 5


def test_time_axis_in_output_is_not_interpreted_as_gas_axis(make_bench):
    with pytest.raises(SensorRobustError, match="only the last step"):
        make_bench(lambda inputs: inputs, range(11), np.ones((11, 2)), {"window": 2}).evaluate()


@pytest.mark.parametrize("point", [(), (additive_drift(0.1),)], ids=["clean", "perturbed"])
def test_cached_point_is_not_served_after_model_state_has_changed(make_bench, point):
    state = {"gain": 1}
    bench = make_bench(lambda inputs: state["gain"] * inputs[:, 0])
    bench.evaluate(*point).require(max_mae=1.01)
    state["gain"] = 5
    with pytest.raises(SensorRobustError, match="keeps state"):
        bench.evaluate(*point)
