"""Differences between the shipped model and its original. Rows for which the original has no output are excluded."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.metric import Metric


def _compute_differences(predictions: NDArray[Any], original_predictions: NDArray[Any]) -> NDArray[Any]:
    """Return the absolute differences of numbers, or a mask of the labels that differ."""
    if predictions.dtype.kind == "f":
        return np.abs(predictions - original_predictions)[~np.isnan(original_predictions)]
    return (predictions != original_predictions)[original_predictions != ""]


def _compute_mean_disagreement(predictions: NDArray[Any], original_predictions: NDArray[Any]) -> float:
    differences = _compute_differences(predictions, original_predictions)
    if not len(differences):
        return math.nan
    return float(differences.mean())


def _compute_disagreement(predictions: NDArray[Any], original_predictions: NDArray[Any]) -> float:
    if predictions.dtype.kind != "f":
        return _compute_mean_disagreement(predictions, original_predictions)
    return float(np.fmax.reduce(np.abs(predictions - original_predictions)))


_build_disagreement_metric = partial(
    Metric,
    task=None,
    reference="original_predictions",
    worse="higher",
    value_range={"regression": (0, math.inf), "classification": (0, 1)},
)

DISAGREEMENT_METRICS = (
    _build_disagreement_metric(
        name="disagreement",
        unit_of_measure="{target}",
        summary="Largest absolute difference from the original's output; for classes, the fraction that differ",
        compute=_compute_disagreement,
    ),
    _build_disagreement_metric(
        name="mean_disagreement",
        unit_of_measure="{target}",
        summary="Mean absolute difference from the original's output",
        compute=_compute_mean_disagreement,
    ),
)
