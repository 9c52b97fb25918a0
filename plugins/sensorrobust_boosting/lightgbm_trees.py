"""Load and run LightGBM's boosters."""

import copy
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import ModelRequest, import_extra

from .trees import TreesPredictor


def load_lightgbm(path: Path, request: ModelRequest) -> object:
    """Return the booster. LightGBM does not bounds-check a file's indices, so loading one needs trust."""
    lightgbm = import_extra("lightgbm", "lightgbm")
    request.require_trust(path, "a LightGBM model")
    text = path.read_text(encoding="utf-8")  # Also converts CRLF line endings, which shift the trees' offsets.
    if "\nend of trees\n" not in text:  # LightGBM would read out of bounds.
        raise EOFError("unexpected end of file before the line 'end of trees'")
    return lightgbm.Booster(model_str=text)


class LightGBMPredictor(TreesPredictor):
    """Stops at the best iteration. By default, a saved file contains no later trees."""

    kind = "LightGBM model"

    def __init__(self, booster: Any, request: ModelRequest) -> None:
        objective = booster.dump_model(num_iteration=1).get("objective", "custom").split()[0]
        super().__init__(request, booster.feature_name(), objective, has_categories=bool(booster.pandas_categorical))
        self._booster = copy.deepcopy(booster)
        self._best_iteration = booster.best_iteration
        self.feature_count = booster.num_feature()
        self.inputs = f"float64 [any, {self.feature_count}]"

    def _predict_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        return self._booster.predict(rows, num_iteration=self._best_iteration, num_threads=1)

    def _predict_class_scores(self, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
        # The raw scores are not always logits: a random forest's are sums, and "multiclassova" has a sigmoid for each.
        probabilities = self._predict_rows(rows)
        if self._objective == "multiclassova":
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return {"probabilities": probabilities}
