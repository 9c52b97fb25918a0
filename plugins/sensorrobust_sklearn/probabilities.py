"""Combine a classifier's labels with its probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .fast_predict import is_unmodified_instance

# Their `predict` calls `predict_proba`, and returns the class of the largest.
_ARGMAX_CLASSIFIERS = {"RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier", "CalibratedClassifierCV"}
_ONE_VS_ALL_OBJECTIVES = ("multiclassova", "multiclass_ova", "ova", "ovr")


def is_argmax_classifier(estimator: Any) -> bool:
    """Return whether the labels of `estimator` follow from its probabilities, so that one call gives both."""
    return is_unmodified_instance(_find_final_estimator(estimator), _ARGMAX_CLASSIFIERS)


def is_one_vs_all_booster(estimator: Any) -> bool:
    """Return whether `estimator` is LightGBM's classifier with a sigmoid for each class, which do not sum to 1."""
    return getattr(_find_final_estimator(estimator), "objective_", None) in _ONE_VS_ALL_OBJECTIVES


def _find_final_estimator(estimator: Any) -> Any:
    if is_unmodified_instance(estimator, {"Pipeline"}):
        return _find_final_estimator(estimator.steps[-1][1])
    if is_unmodified_instance(estimator, {"GridSearchCV", "RandomizedSearchCV"}):
        return _find_final_estimator(getattr(estimator, "best_estimator_", None))
    return estimator


def add_probabilities(output: Any, probabilities: Any) -> Any:
    """Return the `output` of `predict` with `probabilities`. A subclass's `predict` may return several roles."""
    if hasattr(output, "_asdict"):
        output = output._asdict()
    if hasattr(output, "columns") and not {"prediction", "label"}.isdisjoint(output.columns):
        output = {**output}
    if isinstance(output, Mapping):
        return output if "probabilities" in output else {**output, "probabilities": probabilities}
    if np.shape(output)[1:] in ((), (1,)):
        return {"prediction": output, "probabilities": probabilities}
    return output  # It has a score for each class already.
