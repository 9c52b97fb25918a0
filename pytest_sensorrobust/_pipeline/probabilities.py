"""Turn a classifier's scores into probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.timeline import Floats
from .predictions import ClassScores, PredictionResult
from .row_selection import is_present

# An int8 softmax has steps of 1/256, so each class may be off by 0.002.
_SUM_TOLERANCE_PER_CLASS = 0.005


def has_unnamed_logits(clean: PredictionResult) -> bool:
    """Tell whether the unperturbed point has scores without a role that are logits. That holds for every point."""
    if clean.scores is None or clean.scores.role != "prediction":
        return False
    values = _select_scored_values(clean)
    # A regression on indicators also has negative scores, but those sum to 1.
    return bool((values < 0).any() and not _mark_unit_sums(values).all())


def explain_invalid_probabilities(result: PredictionResult) -> str | None:
    """Return why the scores of the rows that are not flagged are no distribution, if that is so."""
    values = _select_scored_values(result)
    is_invalid = (values < 0).any(axis=1) | ~_mark_unit_sums(values)
    if not is_invalid.any():
        return None
    row = values[is_invalid.argmax()]
    return (
        f"the class scores of {is_invalid.sum():,} of {len(values):,} rows are no probabilities: the first has a sum "
        f"of {np.nansum(row):.4g} and a minimum of {np.nanmin(row):.4g}. Return scores that are at least 0 and sum to "
        '1. If they are logits, name them "logits", in a dict or in `output_roles`'
    )


def _select_scored_values(result: PredictionResult) -> NDArray[Any]:
    assert result.scores is not None
    values = result.scores.values
    is_scored = is_present(result.predictions[:, 0])
    return (values if is_scored.all() else values[is_scored]).astype(float, copy=False)


def _mark_unit_sums(values: Floats) -> NDArray[np.bool_]:
    is_close: NDArray[np.bool_] = np.abs(np.nansum(values, axis=1) - 1) <= _SUM_TOLERANCE_PER_CLASS * values.shape[1]
    return is_close


def list_scored_classes(scores: ClassScores, target_labels: Sequence[str]) -> list[str]:
    """Return the model's classes, and then those that only the target has, which get a probability of 0."""
    return list(dict.fromkeys([*scores.class_names, *target_labels]))


def compute_probabilities(values: NDArray[Any], class_count: int, *, is_logits: bool) -> Floats:
    """Return a table of `class_count` columns, whose first ones are those of `values`, and whose rows sum to 1."""
    weights = values.astype(float)
    if is_logits:
        weights = np.exp(weights - np.fmax.reduce(weights, axis=1, keepdims=True))
    probabilities = np.zeros((len(values), class_count))
    np.copyto(probabilities[:, : values.shape[1]], weights, where=~np.isnan(weights))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities
