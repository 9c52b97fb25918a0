"""A model's error relative to that of a constant prediction."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.metric import Metric, Series
from .regression import compute_mean_absolute_error

_RELATIVE_TOLERANCE = 1e-12


def compute_error(predictions: Any, targets: NDArray[Any]) -> float:
    """Return the MAE for numbers, and the error rate for class labels. `predictions` may be a scalar."""
    if targets.dtype.kind == "f":
        return compute_mean_absolute_error(predictions, targets)
    return int(np.count_nonzero(predictions != targets)) / len(targets)


def compute_constant_error(constant: float | str, targets: NDArray[Any]) -> float:
    """The mean of equal numbers may differ from them by a rounding error, which counts as 0."""
    error = compute_error(constant, targets)
    if not isinstance(constant, str) and error <= _RELATIVE_TOLERANCE * abs(constant):
        return 0.0
    return error


def compute_skill(error: float, constant_error: float) -> float:
    """Return NaN if `constant_error` is 0. The result is rounded, so that the constant itself scores exactly 0."""
    if constant_error == 0:
        return math.nan
    return round(1 - error / constant_error, 12) + 0.0


def _measure_skill(series: Series) -> float:
    assert series.constant_prediction is not None
    constant_error = compute_constant_error(series.constant_prediction, series.reference)
    return compute_skill(compute_error(series.predictions, series.reference), constant_error)


SKILL_METRIC = Metric(
    name="skill",
    summary="1 − the MAE or error rate ÷ that of the training targets' mean or most frequent class",
    measure=_measure_skill,
    needs_constant=True,
    is_row_wise=True,
    value_range=(-math.inf, 1),
    worse="lower",
    ideal=1,
    task=None,
    undefined_when=(
        "every target in these rows equals the constant prediction, whose error is therefore 0; "
        "limit mae or accuracy instead, or use larger groups"
    ),
)
