"""A regression of a channel's readings on the targets and the covariates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._pipeline.row_selection import list_last_rows
from ..._types.signals import Signals, Truth
from ..._types.timeline import Floats, Indices, remap_starts, split_by_unit
from .regressors import generate_gas_regressors
from .unit_views import get_clock_starts

_PHASE_COUNT = 16  # An exposure's rows are compared with the rows in the same phase of other exposures.
_RIDGE_PENALTY = 1e-6


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The regressors of some rows. Each group of rows has a separate linear model."""

    group_indices: Indices
    """Each row's group: one per combination of class and exposure phase."""
    regressors: Floats
    """(rows, regressors)"""

    @cached_property
    def _rows_by_group(self) -> list[Indices]:
        order = np.argsort(self.group_indices, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.group_indices[order])) + 1)

    @cached_property
    def _standardised_regressors(self) -> Floats:
        return (self.regressors - self.regressors.mean(axis=0)) / compute_column_scales(self.regressors)

    def compute_fitted_values(self, readings: Floats, weights: Floats) -> Floats:
        """Fit one channel by weighted least squares. A group whose `weights` are all 0 gets NaN."""
        fitted_values = np.full(len(readings), np.nan)
        for rows in self._rows_by_group:
            total_weight = weights[rows].sum()
            if total_weight > 0:
                fitted_values[rows] = self._fit_group(rows, np.nan_to_num(readings[rows]), weights[rows] / total_weight)
        return fitted_values

    def _fit_group(self, rows: Indices, readings: Floats, normalised_weights: Floats) -> Floats:
        regressors = self._standardised_regressors[rows]
        regressors -= normalised_weights @ regressors
        weighted_regressors = regressors.T * normalised_weights
        mean_reading = normalised_weights @ readings
        gram = weighted_regressors @ regressors + _RIDGE_PENALTY * np.eye(regressors.shape[1])
        return mean_reading + regressors @ np.linalg.solve(gram, weighted_regressors @ (readings - mean_reading))


def compute_column_scales(table: Floats) -> Floats:
    """Return each column's standard deviation. A constant column gets infinity, so that division maps it to 0."""
    return np.where(np.ptp(table, axis=0) > 1e-12 * np.abs(table).max(axis=0), table.std(axis=0), np.inf)


def mark_complete_rows(truth: Truth, signals: Signals) -> NDArray[np.bool_]:
    """Return a mask of the rows with all covariates and targets.

    A target with fewer than half as many values as the most complete target is ignored.
    """
    if truth.targets is None:
        return np.zeros(len(signals.values), bool)
    targets = get_row_targets(truth, signals)
    if truth.task == "regression":
        is_labelled = np.isfinite(targets)
    else:
        is_labelled = targets != ""
    label_counts = is_labelled.sum(axis=0)
    is_complete: NDArray[np.bool_] = is_labelled[:, 2 * label_counts > label_counts.max() - 1].all(axis=1)
    for covariate in signals.covariates.values():
        is_complete &= np.isfinite(covariate)
    return is_complete


def get_row_targets(truth: Truth, signals: Signals, rows: Indices | None = None) -> NDArray[Any]:
    """Return the targets of the raw `rows`, or of all. With `per_exposure`, a row gets those of its exposure."""
    assert truth.targets is not None
    if not truth.per_exposure:
        return truth.targets if rows is None else truth.targets[rows]
    if rows is None:
        rows = np.arange(len(signals.values))
    return truth.targets[list_last_rows(signals)[np.searchsorted(signals.starts, rows, side="right") - 1]]


def compute_exposure_phases(signals: Signals, rows: Indices) -> Indices:
    """Return the index of the part of its exposure in which each of the raw `rows` lies."""
    exposure_indices = np.searchsorted(signals.starts, rows, side="right") - 1
    exposure_lengths = np.diff(signals.starts, append=len(signals.values))
    return (rows - signals.starts[exposure_indices]) * _PHASE_COUNT // exposure_lengths[exposure_indices]


def build_design_matrix(truth: Truth, signals: Signals, rows: Indices, window_lengths: tuple[int, ...]) -> DesignMatrix:
    """Return the design matrix of the ascending `rows`, which `mark_complete_rows` must accept."""
    targets = get_row_targets(truth, signals)
    group_indices = np.zeros(len(rows), np.intp)
    regressors = [covariate[rows] for covariate in signals.covariates.values()]
    if truth.task == "classification":
        group_indices = np.unique(targets[rows].astype(str), axis=0, return_inverse=True)[1].ravel()
    else:
        if truth.per_exposure or truth.time is None:
            window_lengths = ()  # The rows may be independent samples, so moving averages do not apply.
        targets = targets[:, np.isfinite(targets[rows]).all(axis=0)]
        regressors += list(_compute_gas_regressors(truth, targets, rows, window_lengths))
    if truth.per_exposure:
        group_indices = group_indices * _PHASE_COUNT + compute_exposure_phases(signals, rows)
    return DesignMatrix(group_indices, np.array(regressors).reshape(-1, len(rows)).T)


def _compute_gas_regressors(truth: Truth, targets: Floats, rows: Indices, window_lengths: tuple[int, ...]) -> Floats:
    """Return an array of shape (regressors, rows). It is computed unit by unit to limit peak memory."""
    clock_starts = get_clock_starts(truth)
    selected_slices = split_by_unit(truth.units, rows)
    regressors_by_unit = []
    for unit_name, unit_slice in split_by_unit(truth.units, len(targets)).items():
        local_rows = rows[selected_slices[unit_name]] - unit_slice.start
        local_starts = remap_starts(clock_starts, np.arange(unit_slice.start, unit_slice.stop))
        regressors = generate_gas_regressors(targets[unit_slice], local_starts, window_lengths)
        regressors_by_unit.append([regressor[local_rows] for regressor in regressors])
    return np.hstack(regressors_by_unit)
