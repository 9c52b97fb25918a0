"""Metrics of what a model says about its own predictions: fault flags, intervals and class probabilities."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._types.metric import Metric
from .._types.timeline import Floats, Indices

CALIBRATION_BIN_COUNT = 15
_MIN_PROBABILITY = float(np.finfo(np.float64).eps)  # As in scikit-learn, so that one row cannot make the loss infinite.


def _compute_availability(is_flagged: NDArray[np.bool_], _: object) -> float:
    return (len(is_flagged) - int(np.count_nonzero(is_flagged))) / len(is_flagged)


def _compute_interval_coverage(interval: Floats, targets: Floats) -> float:
    return float(((interval[:, 0] <= targets) & (targets <= interval[:, 1])).mean())


def _compute_interval_width(interval: Floats, _: object) -> float:
    return float((interval[:, 1] - interval[:, 0]).mean())


def _select_true_probabilities(probabilities: Floats, class_indices: Indices) -> Floats:
    return probabilities[np.arange(len(probabilities)), class_indices]


def _compute_log_loss(probabilities: Floats, class_indices: Indices) -> float:
    true_probabilities = _select_true_probabilities(probabilities, class_indices)
    return float(-np.log(true_probabilities.clip(_MIN_PROBABILITY, 1)).mean()) + 0.0


def _compute_brier_score(probabilities: Floats, class_indices: Indices) -> float:
    errors = probabilities.copy()
    errors[np.arange(len(errors)), class_indices] -= 1
    score = float(np.einsum("rc,rc->", errors, errors)) / len(errors)
    if probabilities.shape[1] == 2:  # The binary Brier score counts one of the two equal errors.
        return score / 2
    return score


def compute_reliability_bins(probabilities: Floats, class_indices: Indices) -> tuple[Indices, Floats, Floats]:
    """Return, for each bin of the top probability, its row count, its sum of that probability, and its correct rows."""
    top_indices = probabilities.argmax(axis=1)
    confidences = _select_true_probabilities(probabilities, top_indices)
    # A bin includes its upper edge. The rounding keeps a probability such as 0.6 = 9/15 in the bin that ends there.
    bins = (np.ceil((confidences * CALIBRATION_BIN_COUNT).round(5)).astype(int) - 1).clip(0, CALIBRATION_BIN_COUNT - 1)
    count_rows = partial(np.bincount, bins, minlength=CALIBRATION_BIN_COUNT)
    return count_rows(), count_rows(confidences).astype(float), count_rows(top_indices == class_indices).astype(float)


def _compute_calibration_error(probabilities: Floats, class_indices: Indices) -> float:
    _, confidence_sums, correct_counts = compute_reliability_bins(probabilities, class_indices)
    return float(np.abs(confidence_sums - correct_counts).sum()) / len(probabilities)


def _compute_roc_auc(probabilities: Floats, class_indices: Indices) -> float:
    """Average over the classes that these rows have. A tie counts as half."""
    true_classes = np.flatnonzero(np.bincount(class_indices))
    if len(true_classes) < 2:
        return math.nan
    areas = []
    for class_index in true_classes:
        is_positive = class_indices == class_index
        positives, negatives = (np.sort(probabilities[mask, class_index]) for mask in (is_positive, ~is_positive))
        doubled_count = (
            negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
        )
        areas.append(doubled_count / (2 * len(positives) * len(negatives)))
    return float(np.mean(areas))


AVAILABILITY_METRIC = Metric(
    name="availability",
    summary="Fraction of the rows that the model does not flag",
    compute=_compute_availability,
    output="fault",
    reference=None,
    task=None,
    ideal=1,
    value_range=(0, 1),
)
FLAG_DISAGREEMENT_METRIC = Metric(
    name="flag_disagreement",
    summary="Fraction of the rows that only one of the model and its original flags",
    compute=lambda is_flagged, is_flagged_by_original: (is_flagged != is_flagged_by_original).mean(),
    output="fault",
    reference="original_predictions",
    task=None,
    worse="higher",
    value_range=(0, 1),
)
INTERVAL_WIDTH_METRIC = Metric(
    name="interval_width",
    summary="Mean of upper − lower",
    compute=_compute_interval_width,
    output="interval",
    reference=None,
    worse="higher",
    value_range=(0, math.inf),
    unit_of_measure="{target}",
)
_build_probability_metric = partial(Metric, output="probabilities", task="classification")
CALIBRATION_ERROR_METRIC = _build_probability_metric(
    name="calibration_error",
    summary="Mean difference between the top probability and the accuracy, in 15 equal bins",
    compute=_compute_calibration_error,
    worse="higher",
    value_range=(0, 1),
)

SELF_ASSESSMENT_METRICS = (
    AVAILABILITY_METRIC,
    FLAG_DISAGREEMENT_METRIC,
    Metric(
        name="interval_coverage",
        summary="Fraction of the targets from lower to upper",
        compute=_compute_interval_coverage,
        output="interval",
        worse="lower",
        ideal=1,
        value_range=(0, 1),
    ),
    INTERVAL_WIDTH_METRIC,
    _build_probability_metric(
        name="log_loss",
        summary="Mean negative logarithm of the true class's probability",
        compute=_compute_log_loss,
        worse="higher",
        value_range=(0, math.inf),
    ),
    _build_probability_metric(
        name="brier_score",
        summary="Mean squared error of the probabilities, summed over the classes; for two classes, of one",
        compute=_compute_brier_score,
        worse="higher",
        value_range=(0, 2),
    ),
    CALIBRATION_ERROR_METRIC,
    _build_probability_metric(
        name="roc_auc",
        summary="Area under the ROC curve, one class against the rest, macro-averaged",
        compute=_compute_roc_auc,
        worse="lower",
        ideal=1,
        value_range=(0, 1),
        undefined_when="the target has only one class in these rows",
    ),
)
