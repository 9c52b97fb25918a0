"""Decode a classifier's raw output: labels, flags and class scores."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.model import Model
from .._types.output_roles import PREDICTION_ROLES, SCORE_ROLES
from .._types.signals import Truth
from .class_labels import (
    adopt_target_spelling,
    build_index_labels,
    format_labels,
    list_declared_classes,
    list_target_labels,
)
from .output_checks import Mask, NonFiniteError, decode_flags, validate_finite_output
from .predictions import ClassScores, PredictionResult
from .raw_output import RawOutput
from .unit_rows import make_read_only

_MISSING_LABELS = {"", "nan", "None", "<NA>"}
_MAX_LISTED_LABELS = 8


def decode_classification(output: RawOutput, model: Model, truth: Truth) -> PredictionResult:
    if model.target_scaler is not None or "lower" in output.tables:
        subject = "An interval" if model.target_scaler is None else "`target_scaler`"
        raise SensorRobustError(
            f"{subject} applies only to regression, but {model.name} is used for classification. Name the "
            "outputs of a classifier with `classes`."
        )
    table = next(output.tables[role] for role in PREDICTION_ROLES if role in output.tables)
    class_names = _resolve_class_names(model) or list(output.score_classes or ()) or None
    is_flagged = decode_flags(output, 1, model)
    abstain_labels = []
    if model.abstain_label is not None:
        abstain_labels = adopt_target_spelling(format_labels([model.abstain_label]), truth)
    if abstain_labels and table.shape[1] == 1 and abstain_labels[0] not in (class_names or ()):
        # Such a label, as -1, is no index into `classes`.
        unique_values, indices = np.unique(table[:, 0], return_inverse=True)
        is_abstention = np.isin(format_labels(unique_values), abstain_labels)[indices, None]
        is_flagged = is_abstention if is_flagged is None else is_flagged | is_abstention

    scores = _decode_scores(output, class_names, is_flagged, model, truth)
    # Beside scores, `classes` names their columns. If it has numbers, a label is one of those, and no index.
    if scores and class_names and any(name.removeprefix("-").isdecimal() for name in class_names):
        model = model if model.predictor.classes else replace(model, classes=None)
    if scores and (table.shape[1] > 1 or "prediction" not in output.tables):
        labels = np.array(scores.class_names)[table.argmax(axis=1), None]
    elif is_flagged is None:
        labels = _decode_labels(table, class_names, model, truth)
    else:
        available_labels = _decode_labels(table[~is_flagged[:, 0]], class_names, model, truth)
        labels = np.zeros(table.shape, available_labels.dtype)
        labels[~is_flagged[:, 0]] = available_labels
    if is_flagged is not None:
        labels[is_flagged] = ""
    if abstain_labels:
        labels[labels == abstain_labels[0]] = ""
    can_flag = is_flagged is not None or bool(abstain_labels)
    return PredictionResult(make_read_only(labels), can_flag=can_flag, scores=scores)


def _resolve_class_names(model: Model) -> list[str]:
    class_names = list_declared_classes(model)
    if model.classes is not None and model.predictor.classes is not None:
        predictor_classes = format_labels(model.predictor.classes)
        if predictor_classes != class_names and set(predictor_classes) == set(class_names):
            raise SensorRobustError(
                f"`classes` must not reorder the classes stored in {model.name} ({', '.join(predictor_classes)}), got "
                f"{', '.join(class_names)}. Remove `classes`."
            )
    return class_names


def _find_score_role(output: RawOutput) -> str | None:
    if role := next((role for role in SCORE_ROLES if role in output.tables), None):
        return role
    if output.tables["prediction"].shape[1] > 1:
        return "prediction"
    return None


def _decode_scores(
    output: RawOutput, class_names: list[str] | None, is_flagged: Mask | None, model: Model, truth: Truth
) -> ClassScores | None:
    """Without `class_names`, the column index is the label."""
    role = _find_score_role(output)
    if role is None:
        return None
    values = output.tables[role]
    class_count = values.shape[1]
    has_label = output.tables.get("prediction", values).shape[1] == 1
    is_consistent = has_label or all(
        table.shape[1] == class_count for name, table in output.tables.items() if name in PREDICTION_ROLES
    )
    expected_count = len(class_names) if class_names else max(class_count, 2)
    if values.dtype.kind not in "fiub" or class_count != expected_count or not is_consistent:
        raise SensorRobustError(
            f"{model.name} returned {class_count} values per row. A classifier must return one label, or one score for "
            "each name in `classes`."
        )
    for name in PREDICTION_ROLES:
        if name in output.tables and output.tables[name].shape[1] > 1 and output.tables[name].dtype.kind == "f":
            validate_finite_output(output.tables[name], is_flagged)
    labels = build_index_labels(class_count)
    if class_names:
        labels = adopt_target_spelling(class_names, truth)
    elif "prediction" in output.tables and has_label and set(list_target_labels(truth)) != set(labels):
        labels = [f"column {label}" for label in labels]  # The label needs no names, so only its scores are unusable.
    return ClassScores(values, tuple(labels), role)


def _decode_labels(output: NDArray[Any], class_names: list[str] | None, model: Model, truth: Truth) -> NDArray[np.str_]:
    if output.dtype.kind == "f":
        validate_finite_output(output)
    predictor_classes = None
    if model.predictor.classes is not None:
        predictor_classes = format_labels(model.predictor.classes)
    unique_values, label_indices = np.unique(output[:, 0], return_inverse=True)
    labels = format_labels(list(unique_values))
    _validate_no_missing_labels(output, labels, truth)
    if model.classes is not None and class_names is not None and (predictor_classes or output.dtype.kind in "fiub"):
        if output.dtype == bool and not predictor_classes:
            labels = format_labels(unique_values.astype(int).tolist())
        raw_classes = predictor_classes or build_index_labels(len(class_names))
        if len(raw_classes) != len(class_names) or not set(labels) <= set(raw_classes):
            raise SensorRobustError(
                f"{model.name} returned {labels[-1]}, but `classes` names the outputs {', '.join(raw_classes)}. "
                "List one name per class in the model's order. A model with one probability or logit must return a "
                "score per class."
            )
        labels = [class_names[raw_classes.index(label)] for label in labels]
    elif output.dtype.kind == "f" and not predictor_classes:
        _validate_no_fractional_labels(unique_values, model, truth)
    return np.array(adopt_target_spelling(labels, truth), str)[label_indices, None]


def validate_score_columns(output: RawOutput, model: Model, truth: Truth) -> None:
    """Raise if `output` has unnamed class scores, unless the labels of `truth` are exactly their column indices."""
    if truth.task != "classification" or output.score_classes or list_declared_classes(model):
        return
    if output.tables.get("prediction", np.empty((0, 0))).shape[1] == 1:
        return
    class_count = next(output.tables[role] for role in PREDICTION_ROLES if role in output.tables).shape[1]
    # A class that the target lacks may have any label, and so may shift the columns of the other classes.
    target_labels = list_target_labels(truth)
    if target_labels and set(target_labels) != set(build_index_labels(class_count)):
        raise SensorRobustError(
            f"{model.name} returns {class_count} scores but no class names, and the target has the labels "
            f"{_format_label_list(target_labels)}, which do not identify its columns. List them, in order, as "
            f"`classes` in [model]: all {class_count} classes that it was trained on, also if they are 0 to "
            f"{class_count - 1}."
        )


def _validate_no_fractional_labels(values: NDArray[Any], model: Model, truth: Truth) -> None:
    """Raise if `values` are probabilities or logits. Read as labels, they would never equal an alarm's class."""
    fractional_values = values[values != np.round(values)]
    if not len(fractional_values):
        return
    target_labels = list_target_labels(truth)
    if target_labels and all(label.removeprefix("-").isdecimal() for label in target_labels):
        raise SensorRobustError(
            f"{model.name} returned {fractional_values[-1]:g}, but the target has the integer labels "
            f"{_format_label_list(target_labels)}. A model with one probability or logit must return a label, or a "
            "score per class. If that value is a label, return it as text."
        )


def _format_label_list(labels: list[str]) -> str:
    if len(labels) <= _MAX_LISTED_LABELS:
        return ", ".join(labels)
    return f"{', '.join(labels[:_MAX_LISTED_LABELS])}, …"


def _validate_no_missing_labels(output: NDArray[Any], labels: list[str], truth: Truth) -> None:
    """Raise if one of `labels` denotes a missing value, unless the target has a class of that name."""
    for label in _MISSING_LABELS.intersection(labels):
        if not label or truth.targets is None or label not in truth.targets:
            missing_count = np.count_nonzero(output == label)
            raise NonFiniteError(f"{missing_count:,} of {len(output):,} predictions are NaN or None")


def restore_label_types(values: NDArray[Any]) -> NDArray[Any]:
    """Convert integer labels from strings back to integers, and drop the gas axis if its length is 1."""
    if values.shape[1] == 1:
        values = values[:, 0]
    if values.dtype.kind in "UOT" and all(label.isdecimal() and str(int(label)) == label for label in set(values.flat)):
        return values.astype(int)
    return values
