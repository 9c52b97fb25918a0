"""Run a linear model or an MLP as matrix products, which cost less than scikit-learn's input validation."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LINEAR_MODELS = {"LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"}
_ACTIVATIONS: dict[str, Callable[[NDArray[Any]], object]] = {
    "relu": lambda values: np.maximum(values, 0, out=values),
    "tanh": lambda values: np.tanh(values, out=values),
}
_MAX_MEAN_TO_SCALE_RATIO = 1e6  # Above it, folding a scaler's mean into the intercept would lose precision.


def build_fast_predict(estimator: Any) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """Return an equivalent of `estimator.predict`, or None if `estimator` is not supported.

    Linear and MLP regressors are supported, alone or in a pipeline after any number of `StandardScaler` steps.
    """
    steps = [estimator]
    if is_unmodified_instance(estimator, {"Pipeline"}):
        steps = [step for _, step in estimator.steps]
    *scalers, regressor = steps
    if is_unmodified_instance(regressor, _LINEAR_MODELS):
        layers = [(np.atleast_2d(regressor.coef_), regressor.intercept_)]
    elif _is_supported_mlp(regressor):
        layers = [(weights.T, bias) for weights, bias in zip(regressor.coefs_, regressor.intercepts_, strict=True)]
    else:
        return None
    if not all(is_unmodified_instance(scaler, {"StandardScaler"}) for scaler in scalers):
        return None
    (input_weights, input_bias), *remaining_layers = [
        (np.array(weights, float), np.array(bias, float).reshape(-1, 1)) for weights, bias in layers
    ]
    for scaler in reversed(scalers):
        scale = scaler.scale_ if scaler.with_std else 1.0
        mean = scaler.mean_ if scaler.with_mean else 0.0
        if np.any(np.abs(mean) > _MAX_MEAN_TO_SCALE_RATIO * scale):
            return None
        input_weights = input_weights / scale
        input_bias = input_bias - (input_weights * mean).sum(axis=1, keepdims=True)
    apply_activation = _ACTIVATIONS[regressor.activation if remaining_layers else "relu"]

    def predict_rows(rows: NDArray[Any]) -> NDArray[Any]:
        values = input_weights @ rows.T  # Shape (neurons, samples): numpy is fastest along a long contiguous axis.
        values += input_bias
        for weights, bias in remaining_layers:
            apply_activation(values)
            values = weights @ values
            values += bias
        if len(values) == 1:
            return values[0]
        return values.T

    return predict_rows


def _is_supported_mlp(regressor: Any) -> bool:
    return (
        is_unmodified_instance(regressor, {"MLPRegressor"})
        and regressor.activation in _ACTIVATIONS
        and regressor.out_activation_ == "identity"
    )


def is_unmodified_instance(estimator: object, class_names: set[str]) -> bool:
    """Return whether `estimator` is exactly one of scikit-learn's `class_names`, with no method overridden."""
    is_exact_type = type(estimator).__module__.startswith("sklearn.") and type(estimator).__name__ in class_names
    return is_exact_type and not vars(estimator).keys() & {"predict", "transform"}
