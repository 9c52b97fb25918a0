"""The trained units' mean readings at given targets and covariates."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._analyses.units.conditional_model import (
    compute_column_scales,
    compute_exposure_phases,
    get_row_targets,
    mark_complete_rows,
)
from .._pipeline.row_selection import is_present
from .._types.signals import Signals, Truth
from .._types.timeline import Floats, Indices

_SINGULAR_VALUE_RATIO = 1e-7


class _GroupModel(NamedTuple):
    """A linear model of all channels, for one class and phase of an exposure."""

    mean_regressors: Floats
    mean_readings: Floats
    weights: Floats
    target_keys: NDArray[np.void]
    """The distinct targets of the training rows, sorted."""
    mean_residuals: Floats
    """For each of `target_keys`. With them, a target that the training data hold gets exactly its mean."""

    def compute_readings(self, regressors: Floats, keys: NDArray[np.void]) -> Floats:
        readings = self.mean_readings + (regressors - self.mean_regressors) @ self.weights
        indices = np.searchsorted(self.target_keys, keys).clip(max=len(self.target_keys) - 1)
        is_known = self.target_keys[indices] == keys
        readings[is_known] += self.mean_residuals[indices[is_known]]
        return readings


class TargetResponse:
    """Regresses the training data's channels on each gas, its square root and the covariates."""

    def __init__(self, truth: Truth, signals: Signals) -> None:
        rows = np.flatnonzero(mark_complete_rows(truth, signals) & np.isfinite(signals.values).all(axis=1))
        self._columns = np.flatnonzero(is_present(get_row_targets(truth, signals, rows)).all(axis=0))
        self._models = {
            key: _fit_group(regressors, signals.values[rows[indices]], target_keys)
            for key, indices, regressors, target_keys in self._split_groups(truth, signals, rows)
        }

    def compute_readings(self, truth: Truth, signals: Signals, rows: Indices) -> Floats:
        """Return the readings for the raw `rows`. They are NaN for a missing target or an untrained class."""
        readings = np.full((len(rows), len(signals.channels)), np.nan)
        for key, indices, regressors, target_keys in self._split_groups(truth, signals, rows):
            if key in self._models:
                readings[indices] = self._models[key].compute_readings(regressors, target_keys)
        return readings

    def _split_groups(
        self, truth: Truth, signals: Signals, rows: Indices
    ) -> Iterator[tuple[Hashable, Indices, Floats, NDArray[np.void]]]:
        """Yield each class and phase, with the indices into `rows`, the regressors and the target keys of its rows."""
        if not len(rows):
            return
        targets = get_row_targets(truth, signals, rows)[:, self._columns]
        labels, concentrations = targets[:, :0].astype(str), targets
        if truth.task == "classification":
            labels, concentrations = targets.astype(str), np.zeros((len(rows), 1))
        covariates = [values[rows] for values in signals.covariates.values()]
        regressors = np.column_stack([concentrations, np.sqrt(np.abs(concentrations)), *covariates])
        phases = np.zeros(len(rows), np.intp)
        if truth.per_exposure:
            phases = compute_exposure_phases(signals, rows)
        group_table = np.column_stack([labels, phases.astype("U2")])
        _, first_indices, group_indices = np.unique(_build_row_keys(group_table), True, True)
        target_keys = _build_row_keys(concentrations + 0.0)
        for group_index, first_index in enumerate(first_indices):
            indices = np.flatnonzero(group_indices == group_index)
            yield tuple(group_table[first_index].tolist()), indices, regressors[indices], target_keys[indices]


def _build_row_keys(table: NDArray[Any]) -> NDArray[np.void]:
    """Return one sortable value for each row."""
    return np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()


def _fit_group(regressors: Floats, readings: Floats, keys: NDArray[np.void]) -> _GroupModel:
    mean_regressors, mean_readings = regressors.mean(axis=0), readings.mean(axis=0)
    scales = compute_column_scales(regressors)
    centred, centred_readings = regressors - mean_regressors, readings - mean_readings
    weights = np.linalg.lstsq(centred / scales, centred_readings, rcond=_SINGULAR_VALUE_RATIO)[0] / scales[:, None]
    residuals = centred_readings - centred @ weights
    target_keys, key_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    mean_residuals = np.array([np.bincount(key_indices, column) / counts for column in residuals.T]).T
    return _GroupModel(mean_regressors, mean_readings, weights, target_keys, mean_residuals)
