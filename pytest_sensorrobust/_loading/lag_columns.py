"""Feed windows to a model whose named columns are lags of the sensor's features, such as `co_lag2`."""

import copy
import re
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.predictor import Predictor

_LAG_PATTERN = re.compile(r"(.+)[_ .]lag[_ ]?(\d+)", re.IGNORECASE)
_COPIED_ATTRIBUTES = (
    *("kind", "inputs", "outputs", "classes", "extra_files", "dtype"),
    *("thread_safe", "runs_user_code", "rows_per_batch", "min_split_samples", "has_separate_probabilities"),
)


def parse_lag_column(column_name: str) -> tuple[str, int]:
    """Return the feature name and the lag in rows. A `column_name` without a lag suffix has lag 0."""
    if match := _LAG_PATTERN.fullmatch(column_name):
        return match[1], int(match[2])
    return column_name, 0


def adapt_lag_columns(predictor: Predictor, window: int, name: str, *, features_first: bool) -> Predictor:
    """Return a predictor that takes windows of `window` rows if `predictor` has lag columns, or else `predictor`."""
    column_names = predictor.feature_names or ()
    columns = [parse_lag_column(column_name) for column_name in column_names]
    max_lag = max((lag for _, lag in columns), default=0)
    if predictor.window or window == 1 or not max_lag:
        return predictor
    if max_lag >= window:
        raise SensorRobustError(
            f"{name} has a column with a lag of {max_lag} rows, so `window` must be at least {max_lag + 1}, got "
            f"{window}. Lag 0 is the row that is scored."
        )
    return _LagPredictor(predictor, columns, features_first=features_first)


class _LagPredictor(Predictor):
    """Selects each column by feature name and lag, so the order of the columns in training does not matter."""

    def __init__(self, predictor: Predictor, columns: list[tuple[str, int]], *, features_first: bool) -> None:
        for attribute in _COPIED_ATTRIBUTES:
            setattr(self, attribute, getattr(predictor, attribute))
        self._predictor, self._features_first = predictor, features_first
        feature_names = list(dict.fromkeys(feature_name for feature_name, _ in columns))
        self.feature_names, self.feature_count = feature_names, len(feature_names)
        self._feature_indices = [feature_names.index(feature_name) for feature_name, _ in columns]
        self._row_indices = [-1 - lag for _, lag in columns]

    def predict(self, inputs: NDArray[Any]) -> Any:
        return self._predictor.predict(self._select_columns(inputs))

    def predict_with_probabilities(self, inputs: NDArray[Any]) -> Any:
        return self._predictor.predict_with_probabilities(self._select_columns(inputs))

    def _select_columns(self, inputs: NDArray[Any]) -> NDArray[Any]:
        windows = inputs.mT if self._features_first else inputs
        return windows[:, self._row_indices, self._feature_indices].copy(order="C")

    def convert_output(self, output: NDArray[Any], task: str) -> NDArray[Any]:
        return self._predictor.convert_output(output, task)

    def clone(self) -> Predictor:
        lag_predictor = copy.copy(self)
        lag_predictor._predictor = self._predictor.clone()
        return lag_predictor

    def inference_context(self) -> AbstractContextManager[object]:
        return self._predictor.inference_context()
