"""Classification metrics."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.metric import Metric, Series
from .alarm_options import ALARM_OPTIONS, get_alarm_masks


def compute_confusion_matrix(predictions: NDArray[Any], targets: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the labels, and the counts with one row per true label and one column per predicted label."""
    labels, codes = np.unique(np.concatenate([targets, predictions]), return_inverse=True)
    flat_indices = codes[: len(targets)] * len(labels) + codes[len(targets) :]
    return labels, np.bincount(flat_indices, minlength=len(labels) ** 2).reshape(len(labels), -1)


def _compute_balanced_accuracy(predictions: NDArray[Any], targets: NDArray[Any]) -> float:
    _, counts = compute_confusion_matrix(predictions, targets)
    support = counts.sum(axis=1)
    return float((counts.diagonal()[support > 0] / support[support > 0]).mean())


def _compute_macro_f1(predictions: NDArray[Any], targets: NDArray[Any]) -> float:
    _, counts = compute_confusion_matrix(predictions, targets)
    return float((2 * counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1))).mean())


def _compute_true_positive_fraction(series: Series, *, is_recall: bool) -> float:
    """Return the recall or the precision: of the alarm's classes if `alarm` is set, and otherwise the macro average."""
    if series.options is None:
        _, counts = compute_confusion_matrix(series.predictions, series.reference)
        class_totals = counts.sum(axis=1 if is_recall else 0)
        return float((counts.diagonal() / class_totals.clip(1)).mean())
    is_event, is_triggered = get_alarm_masks(series.full_series or series)
    if series.rows is not None:
        is_event, is_triggered = is_event[series.rows], is_triggered[series.rows]
    positive_count = np.count_nonzero(is_event if is_recall else is_triggered)
    if not positive_count:
        return math.nan
    return float(np.count_nonzero(is_event & is_triggered) / positive_count)


CLASSIFICATION_METRICS = (
    Metric(
        name="accuracy",
        value_range=(0, 1),
        worse="lower",
        summary="Fraction of correct labels",
        compute=lambda predictions, targets: (predictions == targets).mean(),
        ideal=1,
        task="classification",
    ),
    Metric(
        name="balanced_accuracy",
        value_range=(0, 1),
        worse="lower",
        summary="Mean recall over the true classes",
        compute=_compute_balanced_accuracy,
        ideal=1,
        task="classification",
    ),
    Metric(
        name="f1",
        value_range=(0, 1),
        worse="lower",
        summary="Macro-averaged F1",
        compute=_compute_macro_f1,
        ideal=1,
        task="classification",
    ),
    Metric(
        name="recall",
        value_range=(0, 1),
        worse="lower",
        summary="Macro-averaged recall, or that of the alarm's classes",
        measure=partial(_compute_true_positive_fraction, is_recall=True),
        options=ALARM_OPTIONS,
        ideal=1,
        task="classification",
        undefined_when="no target in these rows is one of the classes in `on`",
    ),
    Metric(
        name="precision",
        value_range=(0, 1),
        worse="lower",
        summary="Macro-averaged precision, or that of the alarm's classes",
        measure=partial(_compute_true_positive_fraction, is_recall=False),
        options=ALARM_OPTIONS,
        ideal=1,
        task="classification",
        undefined_when="no prediction in these rows is one of the classes in `on`",
    ),
)
