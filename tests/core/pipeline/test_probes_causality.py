"""The causality probe rejects a streaming model whose output depends on later rows."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import SensorRobustError

VALUES = np.random.default_rng(0).normal(size=1500).cumsum()
NON_CAUSAL_MODELS = {
    "centred mean": lambda inputs: pd.Series(inputs[:, 0]).rolling(3, center=True, min_periods=1).mean().to_numpy(),
    "mean of the segment": lambda inputs: inputs[:, 0] - inputs.mean(),
    "only on long segments": lambda inputs: inputs[:, 0] - inputs.mean() * (len(inputs) > 1000),
    "start-up calibration": lambda inputs: inputs[:, 0] - inputs[:600].mean(),
}


@pytest.mark.parametrize("model_name", NON_CAUSAL_MODELS)
def test_non_causal_streaming_model_is_rejected_unless_causal_is_false(model_name, make_bench):
    model = NON_CAUSAL_MODELS[model_name]
    with pytest.raises(SensorRobustError, match=r"looks ahead.*causal = false in \[model\]"):
        make_bench(model, VALUES, options={"window": "full"}).evaluate()
    predictions = make_bench(model, VALUES, options={"window": "full", "causal": False}).evaluate().predictions
    np.testing.assert_allclose(predictions, model(VALUES[:, None]))


def test_calibration_within_warmup_is_accepted(make_bench):
    bench = make_bench(NON_CAUSAL_MODELS["start-up calibration"], VALUES, options={"window": "full", "warmup": 600})
    assert bench.evaluate().mae == pytest.approx(abs(VALUES[:600].mean()))


def test_label_smoothed_over_later_rows_is_rejected(make_bench):
    def predict_alarm(inputs):  # Returns 1 only if both this row and the next are 1.
        return (inputs[:, 0] * np.append(inputs[1:, 0], 0)).astype(int)

    values = np.arange(1500) > 1200
    with pytest.raises(SensorRobustError, match="looks ahead"):
        make_bench(predict_alarm, values, values.astype(int), {"window": "full"}, task="classification").evaluate()


def test_per_exposure_model_may_use_all_rows_of_exposure(make_bench):
    options = {"options": {"window": "full"}, "starts": (0, 3), "per_exposure": True}
    bench = make_bench(
        lambda inputs: np.full(len(inputs), inputs.max()), [1, 2, 3, 4, 5, 9], [3, 3, 3, 9, 9, 9], **options
    )
    assert bench.evaluate().mae == 0
