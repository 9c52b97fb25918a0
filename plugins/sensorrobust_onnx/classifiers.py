"""Find a classifier's labels, and test whether its scores are probabilities."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

_VALUE_PRESERVING_OPERATORS = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze"}
_LOOKUP_OPERATORS = {"ArrayFeatureExtractor", "Gather"}
_ORDER_PRESERVING_OPERATORS = {
    *_VALUE_PRESERVING_OPERATORS,
    *("Unsqueeze", "Softmax", "LogSoftmax", "Sigmoid", "Exp", "Log", "Normalizer", "ZipMap"),
    *("QuantizeLinear", "DequantizeLinear", "QLinearSoftmax"),
}
_CLASSIFIER_OPERATORS = {"LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"}
_PROBE_SCALES = (0, 0.01, 0.1, 1, 10, 100, 1000, 100_000)
_SUM_TOLERANCE_PER_CLASS = 0.005  # An int8 softmax has steps of 1/256.


def find_class_labels(attributes: Iterable[Any]) -> list[Any] | None:
    """Return the class labels in the `attributes` of classifier operators, or None unless all have the same labels."""
    label_sets = {
        (*attribute.ints, *(label.decode() for label in attribute.strings))
        for attribute in attributes
        if attribute.name.startswith("classlabels_")
    } - {()}
    if len(label_sets) != 1:
        return None
    return list(label_sets.pop())


def find_score_labels(graph: Any, label_name: str | None, base_directory: Path) -> list[Any] | None:
    """Return the label of each score: the keys of a ZipMap, or the table in which `label_name` is looked up."""
    for node in graph.node:
        if node.op_type == "ZipMap":
            return find_class_labels(node.attribute)
    node_by_output = {name: node for node in graph.node for name in node.output}
    node = node_by_output.get(label_name)
    while node is not None and node.op_type in _VALUE_PRESERVING_OPERATORS:
        node = node_by_output.get(node.input[0])
    if node is None or node.op_type not in _LOOKUP_OPERATORS:
        return None
    for tensor in graph.initializer:
        if tensor.name == node.input[0]:
            return list(onnx.numpy_helper.to_array(tensor, str(base_directory)).ravel().tolist())
    return None


def is_label_of_scores(graph: Any, label_name: str, score_name: str) -> bool:
    """Return whether both outputs come from one classifier operator, or the label from the largest of the scores."""
    node_by_output = {name: node for node in graph.node for name in node.output}

    def find_source(name: str) -> str:
        while (node := node_by_output.get(name)) is not None:
            if node.op_type in _LOOKUP_OPERATORS and node.input[0] not in node_by_output:  # A table of labels.
                name = node.input[1]
            elif node.op_type in _ORDER_PRESERVING_OPERATORS:
                name = node.input[0]
            else:
                break
        return name

    label_node = node_by_output.get(find_source(label_name))
    if label_node is None:
        return False
    if label_node.op_type in _CLASSIFIER_OPERATORS:
        return bool(find_source(score_name) == label_node.output[1])
    return label_node.op_type in ("ArgMax", "TopK") and find_source(label_node.input[0]) == find_source(score_name)


def build_probe_inputs(sample_shape: list[int]) -> NDArray[Any]:
    """Return inputs of both signs and of many magnitudes, since the range of the features is not known."""
    samples = np.random.default_rng(0).normal(size=(len(_PROBE_SCALES), *sample_shape))
    samples = (samples.T * _PROBE_SCALES).T
    return np.concatenate([np.abs(samples), samples, -samples])


def are_distributions(scores: NDArray[Any]) -> bool:
    """Return whether `scores` has finite rows, and each of those is a distribution over at least 2 classes."""
    rows = scores.reshape(-1, scores.shape[-1]).astype(float)
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[rows.any(axis=1)]  # Far from the training data, every class's likelihood may underflow.
    tolerance = _SUM_TOLERANCE_PER_CLASS * rows.shape[1]
    has_unit_sums = (np.abs(rows.sum(axis=1) - 1) <= tolerance).all()
    return bool(scores.ndim > 1 and rows.shape[1] > 1 and len(rows) and has_unit_sums and (rows >= -tolerance).all())
