"""The base class of the XGBoost and LightGBM predictors."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, SensorRobustError

# A regressor and a binary classifier can have the same one of these objectives, so the sensor's task decides.
_PROBABILITY_OBJECTIVES = {
    *("binary:logistic", "binary:logitraw", "binary:hinge", "reg:logistic"),  # XGBoost
    *("binary", "cross_entropy", "cross_entropy_lambda"),  # LightGBM
}


class TreesPredictor(Predictor):
    """The files store no class labels, so those come from `classes`."""

    thread_safe = True
    rows_per_batch = 51_200

    def __init__(
        self,
        request: ModelRequest,
        feature_names: Sequence[str],
        objective: str,
        *,
        has_categories: bool,
        is_classifier: bool = False,
    ) -> None:
        request.require_cpu(f"The {self.kind}")
        if has_categories:
            raise SensorRobustError(
                f"The {self.kind} was trained on a DataFrame with categories, but a sensor provides only numeric "
                "arrays. Write a function that builds that DataFrame and predicts from it, and pass it as module:name."
            )
        # A booster trained on an array has generated names, such as "Column_0".
        if any(name.removeprefix("Column_") != str(index) for index, name in enumerate(feature_names)):
            self.feature_names = list(feature_names)
        self._objective = objective
        self._is_multiclass = objective.startswith("multi")
        self._is_probability = not self._is_multiclass and (is_classifier or objective in _PROBABILITY_OBJECTIVES)
        output_roles = set(request.output_roles or ())
        has_only_class_roles = output_roles <= {"prediction", "probabilities", "logits"}
        if self._is_multiclass and not has_only_class_roles:
            raise SensorRobustError(
                f"The {self.kind} returns only a score for each class ({objective}), but `output_roles` is "
                f"{list(request.output_roles or ())}. Remove it. For a class that means a fault, set `abstain_label`."
            )
        self._has_score_role = has_only_class_roles and bool(output_roles - {"prediction"})
        output_kind = "numbers"
        if self._is_multiclass:
            output_kind = "probabilities, one for each class"
        elif self._is_probability:
            output_kind = "a number, or the probabilities of two classes"
        self.outputs = f"{output_kind} ({objective})"

    @abstractmethod
    def _predict_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Predict `rows` on one thread."""

    @abstractmethod
    def _predict_class_scores(self, rows: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return the "probabilities" or the "logits" of a multiclass model."""

    def predict(self, inputs: NDArray[Any]) -> NDArray[Any] | dict[str, NDArray[Any]]:
        rows = inputs.reshape(len(inputs), -1)
        if rows.shape[1] != self.feature_count:
            raise SensorRobustError(
                f"The {self.kind} was fitted on single rows of {self.feature_count} features, got windows of shape "
                f"{inputs.shape[1:]}. Remove `window`."
            )
        if self._is_multiclass:
            return self._predict_class_scores(rows)
        output = self._predict_rows(rows)
        if self._is_probability and self._has_score_role:
            return {"probabilities": self._compute_binary_probabilities(output.reshape(len(rows), -1))}
        return output

    def convert_output(self, output: NDArray[Any], task: str) -> NDArray[Any]:
        if task == "regression" and self._is_multiclass:
            raise SensorRobustError(
                f'The {self.kind} is a classifier ({self._objective}). Set task = "classification" in [sensor].'
            )
        if task == "regression" or not self._is_probability:
            return output
        return self._compute_binary_probabilities(output)

    def _compute_binary_probabilities(self, output: NDArray[Any]) -> NDArray[Any]:
        if output.shape[1] > 1:
            raise SensorRobustError(
                f"The {self.kind} must return one label for each row, got {output.shape[1]}. Train one model for each "
                "label."
            )
        if self._objective == "binary:logitraw":
            margins = output.astype(float)
            return np.exp(-np.logaddexp(0, np.column_stack([margins, -margins])))
        return np.column_stack([1 - output, output])
