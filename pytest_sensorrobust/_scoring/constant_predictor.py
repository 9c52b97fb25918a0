"""The constant that `skill` and the reports compare a model with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._metrics.skill import compute_constant_error
from .._pipeline.training_data import TrainingData
from .._types.cache import cache_per_instance
from .slices import DataSlice, Partition


def get_constant_prediction(training_data: TrainingData, data_slice: DataSlice) -> float | str:
    """Return the mean or the most frequent class of the training targets of the slice's gas.

    Without any, use its scored targets, over all groups and real units.
    """
    name = data_slice.partition.truth.names[data_slice.column]
    if name in training_data.targets_by_name:
        return _fit_training_targets(training_data, name)
    return _fit_scored_targets(data_slice.partition, data_slice.column)


def get_constant_error(training_data: TrainingData, data_slice: DataSlice) -> float:
    """Return the MAE or the error rate of the constant in `data_slice`."""
    return compute_constant_error(get_constant_prediction(training_data, data_slice), data_slice.targets)


@cache_per_instance
def _fit_training_targets(training_data: TrainingData, name: str) -> float | str:
    return _fit_constant(training_data.targets_by_name[name])


@cache_per_instance
def _fit_scored_targets(partition: Partition, column: int) -> float | str:
    unit_targets = [partition.coverages[unit, column].ungrouped_slice.targets for unit in partition.unit_names]
    return _fit_constant(np.concatenate(unit_targets))


def _fit_constant(targets: NDArray[Any]) -> float | str:
    """Of equally frequent classes, the first in sort order is selected."""
    if targets.dtype.kind == "f":
        return float(targets.mean(dtype=np.float64))
    labels, counts = np.unique(targets, return_counts=True)
    return str(labels[counts.argmax()])
