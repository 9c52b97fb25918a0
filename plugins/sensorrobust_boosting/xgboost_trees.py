"""Load and run XGBoost's boosters."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import ModelRequest, SensorRobustError, import_extra

from .trees import TreesPredictor


def load_xgboost(path: Path, request: ModelRequest) -> object:
    """Return the booster. XGBoost does not bounds-check a file's indices, so loading one needs trust."""
    xgboost = import_extra("xgboost", "xgboost")
    request.require_trust(path, "an XGBoost model")
    return xgboost.Booster(model_file=bytearray(path.read_bytes()))  # The format is detected from the bytes.


class XGBoostPredictor(TreesPredictor):
    """Stops at the best iteration, as XGBoost's estimators do and its boosters do not."""

    kind = "XGBoost model"
    dtype = np.float32

    def __init__(self, booster: Any, request: ModelRequest) -> None:
        learner = json.loads(booster.save_config())["learner"]
        has_categories = "c" in (booster.feature_types or ())
        # XGBClassifier applies its threshold whatever the objective, and records its type in the file.
        is_classifier = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type") == "classifier"
        super().__init__(
            request,
            booster.feature_names or (),
            learner["objective"]["name"],
            has_categories=has_categories,
            is_classifier=is_classifier,
        )
        self._booster = booster.copy()
        self._booster.set_param({"nthread": 1, "device": "cpu"})
        self._is_linear = learner["gradient_booster"]["name"] == "gblinear"
        self._iteration_range = (0, int(booster.attr("best_iteration") or -1) + 1)
        self.feature_count = booster.num_features()
        self.inputs = f"float32 [any, {self.feature_count}]"
        if quantiles := _read_quantiles(booster):
            _validate_quantile_roles(quantiles, request.output_roles or ())
            self.outputs = f"the quantiles {_format_quantiles(quantiles)} ({self._objective})"

    def _predict_class_scores(self, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {"logits": self._predict_rows(rows, raw_scores=True)}  # "multi:softmax" would return only the label.

    def _predict_rows(self, rows: NDArray[Any], *, raw_scores: bool = False) -> NDArray[Any]:
        if self._is_linear:  # gblinear supports neither `iteration_range` nor `inplace_predict`.
            matrix = import_extra("xgboost", "xgboost").DMatrix(rows, nthread=1)
            return self._booster.predict(matrix, output_margin=raw_scores, validate_features=False)
        predict_type = "margin" if raw_scores else "value"
        return self._booster.inplace_predict(
            rows, iteration_range=self._iteration_range, predict_type=predict_type, validate_features=False
        )


def validate_estimator_roles(estimator: Any, output_roles: tuple[str, ...]) -> None:
    """Validate the quantiles of an XGBoost estimator, also in a pipeline, a search or a TransformedTargetRegressor."""
    if isinstance(estimator, import_extra("xgboost", "xgboost").XGBModel):
        if estimator.__sklearn_is_fitted__():
            _validate_quantile_roles(_read_quantiles(estimator.get_booster()), output_roles)
    elif type(estimator).__module__.startswith("sklearn."):
        if hasattr(estimator, "steps"):
            validate_estimator_roles(estimator.steps[-1][1], output_roles)
        for name in ("best_estimator_", "regressor_"):
            validate_estimator_roles(getattr(estimator, name, None), output_roles)


def _read_quantiles(booster: Any) -> list[float]:
    objective = json.loads(booster.save_config())["learner"]["objective"]
    text = objective.get("quantile_loss_param", {}).get("quantile_alpha", "")
    return [float(number) for number in re.findall(r"[\d.]+(?:[eE][-+]?\d+)?", text)]


def _validate_quantile_roles(quantiles: list[float], output_roles: tuple[str, ...]) -> None:
    """Raise unless `output_roles` has "lower", "prediction" and "upper" in the order of increasing `quantiles`."""
    if len(output_roles) != len(quantiles) or len(quantiles) == 1:
        return
    roles = [role for _, role in sorted(zip(quantiles, output_roles, strict=True)) if role != "unused"]
    if roles not in (["prediction"], ["lower", "prediction", "upper"]):
        raise SensorRobustError(
            f"The XGBoost model returns the quantiles {_format_quantiles(quantiles)}, but `output_roles` is "
            f'{list(output_roles)}. Of three quantiles, the smallest is "lower" and the largest is "upper".'
        )


def _format_quantiles(quantiles: list[float]) -> str:
    return ", ".join(f"{quantile:g}" for quantile in quantiles)
