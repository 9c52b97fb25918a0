"""scikit-learn estimators, their file formats, and the reference SVR's trainer. PYTEST_DONT_REWRITE"""

import sys
from collections.abc import Iterator

from pytest_sensorrobust.plugin_api import Extension, ModelFormat, ModelRequest, Predictor, Trainer, deferred, hookimpl


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield ModelFormat(
        name="skops",
        summary="scikit-learn estimator or scaler saved by skops",
        suffixes=(".skops",),
        load=deferred("sensorrobust_sklearn.skops_files:load_skops"),
    )
    yield ModelFormat(
        name="pickle",
        summary="Any Python object saved by joblib or pickle; needs trust",
        suffixes=(".joblib", ".pkl", ".pickle", ".sav", ".save", ".joblib.gz", ".pkl.gz"),
        load=deferred("sensorrobust_sklearn.pickles:load_pickle"),
    )
    yield Trainer(
        name="svr",
        summary="Support vector regression",
        suffix=".joblib",
        train=deferred("sensorrobust_sklearn.training:train_svr"),
    )


@hookimpl
def sensorrobust_adapt_model(model: object, request: ModelRequest) -> Predictor | None:
    sklearn_base = sys.modules.get("sklearn.base")
    if sklearn_base is None or not isinstance(model, sklearn_base.BaseEstimator):
        return None
    from .estimators import EstimatorPredictor

    return EstimatorPredictor(model, request)
