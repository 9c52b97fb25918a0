"""Run a scikit-learn estimator."""

import copy
import pickle
import types
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, SensorRobustError

from .fast_predict import build_fast_predict
from .probabilities import add_probabilities, is_argmax_classifier, is_one_vs_all_booster
from .traversal import collect_objects

_STATELESS_LIBRARIES = {
    "sklearn",
    "_loss",
    "numpy",
    "scipy",
    "pandas",
    "builtins",
    "collections",
    "copyreg",
    "functools",
}
_SPURIOUS_WARNING = "`sklearn.utils.parallel.delayed` should be used with"


class EstimatorPredictor(Predictor):
    """Shares an estimator between threads if it contains only library code. One with user code is copied instead."""

    inputs = "float64"

    def __init__(self, estimator: Any, request: ModelRequest) -> None:
        name = type(estimator).__name__
        request.require_cpu(f"A scikit-learn {name}")
        if not hasattr(estimator, "predict"):
            raise SensorRobustError(
                f"A {name} has no `predict`, so it is not a model. Pass a scaler as `input_scaler` or `target_scaler`."
            )
        self.kind = f"scikit-learn {name}"
        self.thread_safe = _is_library_code(estimator)
        self._fast_predict = None
        if self.thread_safe:  # User classes need not follow the conventions of `check_is_fitted`.
            _validate_fitted(estimator)
            self._fast_predict = build_fast_predict(estimator)
        self.accepts_views = self._fast_predict is not None
        self._estimator = estimator if self._fast_predict else _copy_estimator(estimator)
        self._config = sklearn.get_config()
        final_step = estimator
        if hasattr(estimator, "steps"):
            final_step = estimator.steps[-1][1]
        if type(final_step).__module__.startswith("sklearn.linear_model."):  # The per-batch overhead dominates.
            self.min_split_samples = self.rows_per_batch = 51_200
        elif self._fast_predict:
            self.min_split_samples = self.rows_per_batch
        self.feature_count = getattr(estimator, "n_features_in_", None)
        feature_names = getattr(estimator, "feature_names_in_", None)
        if feature_names is not None:
            self.feature_names = [str(feature_name) for feature_name in feature_names]
        classes = getattr(estimator, "classes_", None)
        if isinstance(classes, np.ndarray):
            self.classes = classes.tolist()
        # With any other role, `predict` returns a table whose columns the engine divides.
        output_roles = set(request.output_roles or ())
        is_classifier = self.classes is not None and output_roles <= {"prediction", "probabilities", "logits"}
        has_probabilities = is_classifier and hasattr(estimator, "predict_proba")
        has_score_role = is_classifier and bool(output_roles - {"prediction"})
        self._returns_only_labels = has_score_role and not has_probabilities and self.thread_safe
        self._needs_normalisation = has_probabilities and is_one_vs_all_booster(estimator)
        self._is_argmax = has_probabilities and is_argmax_classifier(estimator)
        self.has_separate_probabilities = has_probabilities and not self._is_argmax
        self._always_predicts_probabilities = has_probabilities and has_score_role
        if has_probabilities:
            self.outputs = "prediction: the label from predict\nprobabilities: from predict_proba"

    def clone(self) -> Predictor:
        if self._fast_predict:
            return self
        predictor = copy.copy(self)
        predictor._config = sklearn.get_config()  # It is thread-local, and `predict` may run on another thread.
        if not self.thread_safe:
            predictor._estimator = _copy_estimator(self._estimator)
        return predictor

    def predict(self, inputs: NDArray[Any]) -> Any:
        rows = self._flatten_windows(inputs)
        if self._is_argmax:
            return {"probabilities": self._call_estimator("predict_proba", rows)}
        if self._always_predicts_probabilities:
            return self.predict_with_probabilities(inputs)
        if self._returns_only_labels:  # The engine would give a bare array the score role.
            return {"prediction": self._call_estimator("predict", rows)}
        if self._fast_predict:
            return self._fast_predict(rows)
        return self._call_estimator("predict", rows)

    def predict_with_probabilities(self, inputs: NDArray[Any]) -> Any:
        rows = self._flatten_windows(inputs)
        # A step with copy=False overwrites its input.
        probabilities = self._call_estimator("predict_proba", rows.copy())
        if self._needs_normalisation:
            probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
        return add_probabilities(self._call_estimator("predict", rows), probabilities)

    def _flatten_windows(self, inputs: NDArray[Any]) -> NDArray[Any]:
        rows = inputs.reshape(len(inputs), -1)
        if inputs.ndim == 3 and self.feature_count == inputs.shape[2] != rows.shape[1]:
            raise SensorRobustError(
                f"The estimator was fitted on single rows, got windows of {inputs.shape[1]} rows. Remove `window`."
            )
        return rows

    def _call_estimator(self, method_name: str, rows: NDArray[Any]) -> Any:
        # A forest's joblib workers would oversubscribe the cores, and sum its trees in a nondeterministic order.
        with joblib.parallel_config(backend="sequential"), sklearn.config_context(**self._config):
            return getattr(self._estimator, method_name)(self._attach_feature_names(rows))

    def _attach_feature_names(self, rows: NDArray[Any]) -> Any:
        if self.feature_names is None:
            return rows
        import pandas as pd

        return pd.DataFrame(rows, columns=self.feature_names, copy=False)

    @contextmanager
    def inference_context(self) -> Iterator[None]:
        # scikit-learn swaps the warning filters while it validates an input, and threads can leave them swapped.
        with warnings.catch_warnings():
            # A forest also clears the filters temporarily, which makes a forest on another thread warn.
            warnings.filterwarnings("ignore", _SPURIOUS_WARNING)
            show_warning = warnings.showwarning

            def show_filtered_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
                if not str(message).startswith(_SPURIOUS_WARNING):
                    show_warning(message, *args, **kwargs)

            warnings.showwarning = show_filtered_warning
            yield


def _copy_estimator(estimator: Any) -> Any:
    try:
        return copy.deepcopy(estimator)
    except TypeError:  # It has a lock or a native handle. The core checks such a model for state instead.
        return estimator


def _validate_fitted(estimator: Any) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise SensorRobustError(f"The {type(estimator).__name__} is not fitted. Call `fit` before saving it.") from None


def _is_library_code(estimator: object) -> bool:
    try:
        objects = collect_objects(estimator)
    except pickle.PicklingError, AttributeError, TypeError:  # A lambda or a local class, for instance.
        return False
    return {_get_package_name(value) for value in objects} <= _STATELESS_LIBRARIES


def _get_package_name(value: object) -> str:
    """Return the top-level package that defines `value` if it is a class or a function, and its type otherwise."""
    definition = value if isinstance(value, type | types.FunctionType) else type(value)
    return str(definition.__module__).partition(".")[0]
