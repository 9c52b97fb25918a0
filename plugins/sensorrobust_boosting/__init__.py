"""Boosted trees from XGBoost and LightGBM: native model files and in-memory boosters. PYTEST_DONT_REWRITE"""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pytest_sensorrobust.plugin_api import Extension, ModelFormat, ModelRequest, Predictor, deferred, hookimpl

_XGBOOST_HEADER = rb'\{L\x00{7}\x07learner|\s*\{\s*("version":[^\]]*\],\s*)?"learner"'
_LIGHTGBM_HEADER = rb"tree\r?\nversion="


def _has_header(pattern: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(256)) is not None


@hookimpl
def sensorrobust_extensions() -> Iterator[Extension]:
    yield ModelFormat(
        name="xgboost",
        summary="XGBoost model from `save_model`",
        suffixes=(".json", ".ubj"),
        recognises=partial(_has_header, _XGBOOST_HEADER),
        load=deferred("sensorrobust_boosting.xgboost_trees:load_xgboost"),
    )
    yield ModelFormat(
        name="lightgbm",
        summary="LightGBM model from `save_model`",
        suffixes=(".txt",),
        recognises=partial(_has_header, _LIGHTGBM_HEADER),
        load=deferred("sensorrobust_boosting.lightgbm_trees:load_lightgbm"),
    )


@hookimpl(tryfirst=True)  # It validates XGBoost's estimators before the scikit-learn plugin takes them.
def sensorrobust_adapt_model(model: object, request: ModelRequest) -> Predictor | None:
    if request.output_roles and sys.modules.get("xgboost"):
        from .xgboost_trees import validate_estimator_roles

        validate_estimator_roles(model, request.output_roles)
    if isinstance(model, getattr(sys.modules.get("xgboost"), "Booster", ())):
        from .xgboost_trees import XGBoostPredictor

        return XGBoostPredictor(model, request)
    if isinstance(model, getattr(sys.modules.get("lightgbm"), "Booster", ())):
        from .lightgbm_trees import LightGBMPredictor

        return LightGBMPredictor(model, request)
    return None
