"""A scaler must transform each row independently of the others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, minmax_scale, scale

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift

BATCH_DEPENDENT_FUNCTIONS = {
    "standardise": scale,
    "minmax": minmax_scale,
    "centre": lambda rows: rows - rows.mean(axis=0),
    "divide by maximum": lambda rows: rows / rows.max(axis=0),
    "subtract minimum": lambda rows: rows - rows.min(axis=0),
    "subtract first row": lambda rows: rows - rows[0],
    "difference": lambda rows: np.diff(rows, axis=0, prepend=rows[:1]),
}


@pytest.mark.parametrize("values", [range(1, 301), [1, 9] * 150], ids=["ramp", "square wave"])
@pytest.mark.parametrize("name", BATCH_DEPENDENT_FUNCTIONS)
@pytest.mark.parametrize(("key", "argument"), [("input_scaler", "func"), ("target_scaler", "inverse_func")])
def test_batch_dependent_scaler_is_rejected(make_bench, key, argument, name, values):
    scaler = FunctionTransformer(**{argument: BATCH_DEPENDENT_FUNCTIONS[name]})
    with pytest.raises(SensorRobustError, match=f"`{key}` for one row depends on the other rows"):
        make_bench(values=values, options={key: scaler}).evaluate(additive_drift(0.5))


def test_row_wise_scalers_preserve_drift(make_bench):
    """The span is 10, and the scalers are inverse to each other."""
    options = {
        "input_scaler": FunctionTransformer(np.log1p),
        "target_scaler": FunctionTransformer(np.log1p, np.expm1),
    }
    result = make_bench(options=options).evaluate(additive_drift(0.5))
    assert result.mae == pytest.approx(5)
    with pytest.raises(GateFailure):
        result.require(max_mae=4.9)


def test_single_precision_pipeline_is_accepted(make_bench):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 16)), columns=list("abcdefghijklmnop"))
    cast_to_float32 = FunctionTransformer(lambda rows: rows.astype(np.float32))
    scaler = make_pipeline(StandardScaler(), cast_to_float32, PCA(4)).fit(frame)
    bench = make_bench(values=frame.to_numpy(), options={"input_scaler": scaler})
    np.testing.assert_allclose(bench.evaluate().predictions, scaler.transform(frame)[:, 0], atol=1e-4)
