"""The spelling of class labels. Metrics compare labels exactly, so each spelling would be a class."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.model import Model
from .._types.signals import Truth

_DECIMAL_PATTERN = re.compile(r"-?\d+\.\d+")
_DIFFERENCE_TEXT = "differ only in letter case, surrounding white space or Unicode normalisation"


def validate_label_spelling(model: Model, predictions: NDArray[Any], truth: Truth) -> None:
    """Raise if the target spells one label in two ways, or if `model` spells it differently from the target."""
    if truth.task != "classification" or truth.targets is None:
        return
    target_label_by_key: dict[str, str] = {}
    for label in map(str, np.unique(truth.targets)):
        other_label = target_label_by_key.setdefault(_normalise_label(label), label)
        if other_label != label:
            other_count, count = (np.count_nonzero(truth.targets == spelling) for spelling in (other_label, label))
            raise SensorRobustError(
                f"The target has the labels {other_label!a} ({other_count:,} rows) and {label!a} ({count:,} rows), "
                f"which {_DIFFERENCE_TEXT}. They would be scored as two classes. Use one spelling in the data or, "
                "if they are different classes, rename one."
            )

    # A declared class may be predicted only under a perturbation.
    declared_labels = model.classes or model.predictor.classes
    model_labels = [*np.unique(predictions), *(() if declared_labels is None else declared_labels)]
    if model.abstain_label is not None:
        _validate_abstain_spelling(model, map(str, model_labels))
    for label in adopt_target_spelling(map(str, model_labels), truth):
        target_label = target_label_by_key.get(_normalise_label(label), label)
        if target_label != label:
            raise SensorRobustError(
                f"{model.name} has the label {label!a} and the target has {target_label!a}, which {_DIFFERENCE_TEXT}. "
                "They would be scored as two classes. Use one spelling in the data and in the model's output, "
                "or in `classes` in [model]."
            )


def _validate_abstain_spelling(model: Model, labels: Iterable[str]) -> None:
    abstain_label = _format_label(model.abstain_label)
    for label in labels:
        if label != abstain_label and _normalise_label(label) == _normalise_label(abstain_label):
            raise SensorRobustError(
                f"{model.name} has the label {label!a} and `abstain_label` is {abstain_label!a}, which "
                f"{_DIFFERENCE_TEXT}. Use the model's spelling."
            )


@cache_per_instance
def list_target_labels(truth: Truth) -> list[str]:
    """Return the distinct labels of all rows, scored or not."""
    if truth.targets is None:
        return []
    return [str(label) for label in np.unique(truth.targets) if label]


def adopt_target_spelling(labels: Iterable[str], truth: Truth) -> list[str]:
    """Spell the model's numbers and booleans as the target does, which a reader has normalised: "1.0" as "1"."""
    target_labels = set(list_target_labels(truth))
    spellings = []
    for label in labels:
        alternative = label.lower() if label in ("True", "False") else label
        if _DECIMAL_PATTERN.fullmatch(label):
            alternative = label.rstrip("0").removesuffix(".")
        spellings.append(alternative if label not in target_labels and alternative in target_labels else label)
    return spellings


def list_declared_classes(model: Model) -> list[str]:
    """Return the labels in `classes`, or else those that the model file stores. Empty if there are neither."""
    for classes in (model.classes, model.predictor.classes):
        if classes is not None:
            return format_labels(classes)
    return []


def build_index_labels(class_count: int) -> list[str]:
    return [str(index) for index in range(class_count)]


def format_labels(labels: Iterable[Any]) -> list[str]:
    return [_format_label(label) for label in labels]


def _format_label(label: Any) -> str:
    """Return `label` as a string in which 1.0 and 1 are equal."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def _normalise_label(label: str) -> str:
    # Case folding does not preserve a normal form, so it is applied between two normalisations.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold()).strip()
