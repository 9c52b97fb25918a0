"""The trained units' mean readings at each time."""

import math

import numpy as np
from numpy.typing import NDArray

from .._analyses.units.conditional_model import get_row_targets
from .._analyses.units.row_alignment import MAX_TARGET_VARIANCE_FRACTION
from .._pipeline.class_labels import list_target_labels
from .._pipeline.row_selection import take_rows
from .._types.signals import Signals, Truth
from .._types.time_steps import convert_to_microseconds
from .._types.timeline import Floats, Indices

_MIN_MATCHED_FRACTION = 0.5


class FleetMean:
    """Sums of some rows' channels and targets, in bins of one time step."""

    def __init__(self, truth: Truth, signals: Signals, is_included: NDArray[np.bool_]) -> None:
        assert truth.time is not None
        self._truth = truth
        self._values = signals.values
        rows = np.flatnonzero(is_included)
        values = take_rows(signals.values, rows)
        is_complete = np.isfinite(values).all(axis=1)
        rows, values = rows[is_complete], take_rows(values, np.flatnonzero(is_complete))
        self._is_included = np.zeros(len(is_included), bool)
        self._is_included[rows] = True
        self._origin, self._step = 0, 1
        if len(rows):
            timeline = truth.build_timeline(signals).take(rows)
            self._origin, self._step = int(timeline.microseconds.min()), max(int(np.median(timeline.steps.nominal)), 1)
        self._bins, bin_indices = np.unique(self._assign_bins(truth.time[rows]), return_inverse=True)
        self._counts = np.bincount(bin_indices)
        self._sums = _sum_columns(bin_indices, values, len(self._bins))
        targets = self._encode_targets(truth, signals, rows)
        is_labelled = np.isfinite(targets)
        with np.errstate(invalid="ignore"):
            target_sums = _sum_columns(bin_indices, np.where(is_labelled, targets, 0), len(self._bins))
            self._mean_targets = target_sums / _sum_columns(bin_indices, is_labelled, len(self._bins))
        self._target_variances = [
            column[mask].var() if mask.any() else 0 for column, mask in zip(targets.T, is_labelled.T, strict=True)
        ]

    def compute_readings(self, truth: Truth, signals: Signals, rows: Indices, omitted_rows: Indices) -> Floats | None:
        """Return the mean at the times of one unit's `rows`, or NaN; None if that unit did not stand beside the others.

        The mean leaves out `omitted_rows`, which are rows of the fleet.
        """
        assert truth.time is not None and self._truth.time is not None
        if not len(self._bins) or not len(rows):
            return None
        bin_indices, has_bin = self._find_bins(truth.time[rows])
        used_bins, used_indices = np.unique(bin_indices, return_inverse=True)
        sums, counts = self._sums[used_bins], self._counts[used_bins]
        omitted_rows = omitted_rows[self._is_included[omitted_rows]]
        if len(omitted_rows):
            omitted_bins, _ = self._find_bins(self._truth.time[omitted_rows])
            is_used = np.isin(omitted_bins, used_bins)
            omitted_indices = np.searchsorted(used_bins, omitted_bins[is_used])
            sums = sums - _sum_columns(omitted_indices, self._values[omitted_rows[is_used]], len(used_bins))
            counts = counts - np.bincount(omitted_indices, minlength=len(used_bins))
        is_matched = has_bin & (counts[used_indices] > 0)
        has_reading = np.isfinite(take_rows(signals.values, rows)).all(axis=1)
        if (is_matched & has_reading).sum() <= _MIN_MATCHED_FRACTION * has_reading.sum():
            return None
        targets = self._encode_targets(truth, signals, rows[is_matched])
        if not self._are_targets_equal(targets, self._mean_targets[bin_indices[is_matched]]):
            return None
        return np.where(is_matched[:, None], (sums / counts.clip(1)[:, None])[used_indices], np.nan)

    def _assign_bins(self, time: NDArray[np.generic]) -> NDArray[np.int64]:
        return (convert_to_microseconds(time) - self._origin + self._step // 2) // self._step

    def _find_bins(self, time: NDArray[np.generic]) -> tuple[Indices, NDArray[np.bool_]]:
        """Return the index of each time's bin, and whether that bin exists."""
        bins = self._assign_bins(time)
        indices = np.searchsorted(self._bins, bins).clip(max=len(self._bins) - 1)
        return indices, self._bins[indices] == bins

    def _encode_targets(self, truth: Truth, signals: Signals, rows: Indices) -> Floats:
        """Return the targets as numbers. A class gets a column of 0 and 1."""
        if truth.targets is None:
            return np.empty((len(rows), 0))
        targets = get_row_targets(truth, signals, rows)
        if truth.task == "regression":
            return targets
        indicators = targets[:, :, None] == np.array(list_target_labels(self._truth))
        return np.where(targets[:, :, None] == "", np.nan, indicators).reshape(
            len(rows), math.prod(indicators.shape[1:])
        )

    def _are_targets_equal(self, targets: Floats, mean_targets: Floats) -> bool:
        """Equal times mean equal air only if the targets agree. Without targets, dates are the only evidence."""
        squared_deviations = (targets - mean_targets) ** 2
        is_comparable = np.isfinite(squared_deviations)
        if not is_comparable.any():
            return self._truth.time is not None and self._truth.time.dtype.kind == "M"
        tolerances = MAX_TARGET_VARIANCE_FRACTION * np.array(self._target_variances) + 1e-18
        totals = np.where(is_comparable, squared_deviations, 0).sum(axis=0)
        return bool((totals <= tolerances * is_comparable.sum(axis=0)).all())


def _sum_columns(bin_indices: Indices, table: NDArray[np.generic], bin_count: int) -> Floats:
    sums = [np.bincount(bin_indices, column, bin_count) for column in table.T]
    return np.array(sums, float).reshape(table.shape[1], bin_count).T
