import numpy as np
import pytest
from sklearn.linear_model import Lasso, LinearRegression, PoissonRegressor, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sensorrobust_sklearn.fast_predict import build_fast_predict

INPUTS = np.random.default_rng(0).normal([5, -300, 1e4], [1, 20, 300], (50, 3))
TARGETS = np.abs(INPUTS @ [[1, 0.5], [0.1, 0], [0.01, -0.02]])


@pytest.mark.parametrize("targets", [TARGETS, TARGETS[:, 0]])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=(5, 4), tol=1e9, random_state=0)),
        make_pipeline(StandardScaler(), MLPRegressor(hidden_layer_sizes=3, activation="tanh", tol=1e9, random_state=0)),
        LinearRegression(fit_intercept=False),
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(StandardScaler(with_mean=False), StandardScaler(with_std=False), Lasso(0.01)),
    ],
)
def test_fast_predict_matches_scikit_learn(model, targets):
    model.fit(INPUTS, targets)
    np.testing.assert_allclose(
        build_fast_predict(model)(2 * INPUTS).ravel(), model.predict(2 * INPUTS).ravel(), rtol=1e-10
    )


class ClippedRidge(Ridge):
    def predict(self, inputs):
        return super().predict(inputs).clip(0)


@pytest.mark.parametrize(
    ("model", "offset"),
    [
        (ClippedRidge(), 0),
        (MLPRegressor(hidden_layer_sizes=3, activation="logistic", tol=1e9), 0),
        (make_pipeline(StandardScaler(), PoissonRegressor()), 0),
        (make_pipeline(MinMaxScaler(clip=True), Ridge()), 0),
        (make_pipeline(StandardScaler(), Ridge()), 1e12),
    ],
)
def test_unsupported_model_has_no_fast_predict(model, offset):
    assert build_fast_predict(model.fit(INPUTS + offset, TARGETS[:, 0])) is None
