"""Select the rows on which units can be compared: at equal times if they are collocated, else at equal targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._types.errors import SensorRobustError
from ..._types.signals import Signals, Truth
from ..._types.timeline import Floats, Indices, Timeline, split_by_unit
from .conditional_model import build_design_matrix, get_row_targets, mark_complete_rows
from .regressors import select_window_lengths
from .unit_views import hash_integers, hash_rows

MIN_ROWS_PER_UNIT = 8
_SAMPLED_READINGS = 1_000_000  # The approximate sample size over all units and channels.
_MIN_SAMPLED_ROWS_PER_UNIT = 256  # Takes precedence over _SAMPLED_READINGS.
MAX_TARGET_VARIANCE_FRACTION = 0.02  # The fraction of a target's variance by which collocated units may differ.
_MIN_CORRELATION = 0.7  # Units whose readings correlate at least this much measure the same signal.
_MAX_DISCRETE_VALUES = 8  # A covariate with at most this many distinct values is a setting without measurement error.
_MAX_LISTED_NAMES = 5


@dataclass(frozen=True, eq=False)
class AlignedRows:
    """The ascending rows on which units are compared, and an estimator of the fleet's common signal in them."""

    rows: Indices
    unit_indices: Indices
    estimate_fleet_signal: Callable[[Floats, Floats], Floats]
    """Takes one column's readings and their weights."""
    is_collocated: bool
    shared_covariates: frozenset[str] = frozenset()
    """The covariates that have one true value, which each unit measures separately."""


def align_rows(truth: Truth, signals: Signals) -> AlignedRows:
    """Align the rows before `trained_until`. Units with fewer than `MIN_ROWS_PER_UNIT` of them are excluded."""
    timeline = truth.build_timeline(signals)
    is_usable = ~np.isnan(signals.values).all(axis=1)
    if truth.trained_until is not None and truth.is_training is not None:
        is_usable &= truth.is_training
    is_measurable = np.bincount(timeline.unit[is_usable], minlength=len(truth.units)) >= MIN_ROWS_PER_UNIT
    measurable_count = int(is_measurable.sum())
    if measurable_count < 2:
        raise build_too_few_units_error(truth, list(compress(truth.units, is_measurable)))
    is_usable &= is_measurable[timeline.unit]
    rows_per_unit = max(_MIN_SAMPLED_ROWS_PER_UNIT, _SAMPLED_READINGS // (len(signals.channels) * measurable_count))

    best_linked_mask = np.zeros(len(truth.units), bool)
    for alignment_method in (_align_by_time, _align_by_target):
        aligned_rows, is_linked = alignment_method(truth, signals, timeline, is_usable, rows_per_unit)
        if aligned_rows is not None and (is_linked == is_measurable).all():
            return aligned_rows
        best_linked_mask = max(best_linked_mask, is_linked, key=np.sum)
    unlinked_units = list(compress(truth.units, is_measurable & ~best_linked_mask))
    raise _build_unlinked_units_error(truth, unlinked_units, has_linked_units=bool(best_linked_mask.any()))


def build_too_few_units_error(truth: Truth, measurable_units: Sequence[str]) -> SensorRobustError:
    """Build the error for a fleet with too few `measurable_units` to estimate the variation."""
    actual = "none"
    if measurable_units:
        actual = f"only {len(measurable_units)} ({format_names(measurable_units)})"
    hint = "Add the rows of more units"
    if truth.trained_until is not None and len(truth.units) > 2:
        hint += ", or choose a later `trained_until`"
    return SensorRobustError(
        f"Measuring unit variation requires three units with at least {MIN_ROWS_PER_UNIT} rows{_format_cutoff(truth)}, "
        f"got {actual}. {hint}."
    )


def _build_unlinked_units_error(truth: Truth, unit_names: Sequence[str], has_linked_units: bool) -> SensorRobustError:
    summary = "The units have no comparable rows"
    if has_linked_units:
        summary = "These units have no rows comparable with the other units"
    hint = "Set `target` to compare them at equal target values"
    if truth.targets is not None:
        hint = "Add rows in which their `target` values overlap"
    return SensorRobustError(
        f"{summary}{_format_cutoff(truth)}: {format_names(unit_names)}. They were not collocated "
        f"(in the same air at the same `time`). {hint}, or add rows from a period in which they were collocated."
    )


def _align_by_time(
    truth: Truth, signals: Signals, timeline: Timeline, is_usable: NDArray[np.bool_], rows_per_unit: int
) -> tuple[AlignedRows | None, NDArray[np.bool_]]:
    """Return the aligned rows, or None if the units are not collocated, and a mask of the units that they link."""
    no_units = np.zeros(len(truth.units), bool)
    if truth.time is None:
        return None, no_units
    rows, time_bins = _sample_simultaneous_rows(timeline, np.flatnonzero(is_usable), rows_per_unit)
    if not len(rows):
        return None, no_units
    unit_indices = timeline.unit[rows]

    def is_correlated(column: Floats) -> bool:
        return _compute_inter_unit_correlation(column[rows], unit_indices, time_bins) >= _MIN_CORRELATION

    def estimate_fleet_signal(readings: Floats, weights: Floats) -> Floats:
        return _compute_group_means(readings, time_bins, weights)[time_bins]

    is_collocated = _have_equal_targets(truth, signals, rows, unit_indices, time_bins)
    if is_collocated is None:
        is_collocated = any(map(is_correlated, signals.values.T))
    if not is_collocated:
        return None, no_units
    shared_covariates = frozenset(
        name
        for name, covariate in signals.covariates.items()
        if len(np.unique(covariate[rows])) > _MAX_DISCRETE_VALUES and is_correlated(covariate)
    )
    aligned_rows = AlignedRows(
        rows, unit_indices, estimate_fleet_signal, is_collocated=True, shared_covariates=shared_covariates
    )
    return aligned_rows, _mark_largest_component(unit_indices, time_bins, len(truth.units))


def _sample_simultaneous_rows(timeline: Timeline, rows: Indices, rows_per_unit: int) -> tuple[Indices, Indices]:
    """Return a sample of the `rows` that share a time bin with another unit, and the index of each one's bin."""
    unit_indices, seconds = timeline.unit[rows], timeline.seconds[rows]
    steps_by_unit = [np.diff(seconds[unit_slice]) for unit_slice in split_by_unit(timeline.units, rows).values()]
    median_steps = [np.median(steps[steps > 0]) for steps in steps_by_unit if (steps > 0).any()]
    if not median_steps:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    # Loggers are not synchronised, so timestamps are rounded to bins of one sampling step.
    elapsed_steps = np.floor((seconds - seconds.min()) / np.median(median_steps) + 0.5)
    bin_keys, time_bins = np.unique(elapsed_steps, return_inverse=True)
    min_unit_indices = np.full(len(bin_keys), len(timeline.units))
    max_unit_indices = np.zeros(len(bin_keys), np.intp)
    np.minimum.at(min_unit_indices, time_bins, unit_indices)
    np.maximum.at(max_unit_indices, time_bins, unit_indices)
    is_shared = (min_unit_indices < max_unit_indices)[time_bins]
    # A time bin is sampled or dropped for all units together.
    unit_probabilities = rows_per_unit / np.bincount(unit_indices, is_shared).clip(1)
    bin_probabilities = np.zeros(len(bin_keys))
    np.maximum.at(bin_probabilities, time_bins, unit_probabilities[unit_indices])
    is_bin_sampled = hash_integers(bin_keys.astype(np.uint64)) / 2.0**64 < bin_probabilities
    is_sampled = is_shared & is_bin_sampled[time_bins]
    return rows[is_sampled], np.unique(time_bins[is_sampled], return_inverse=True)[1]


def _align_by_target(
    truth: Truth, signals: Signals, timeline: Timeline, is_usable: NDArray[np.bool_], rows_per_unit: int
) -> tuple[AlignedRows | None, NDArray[np.bool_]]:
    """Return the aligned rows, or None if no row is complete, and a mask of the units that they link."""
    unit_count = len(truth.units)
    rows = np.flatnonzero(is_usable & mark_complete_rows(truth, signals))
    if not len(rows):
        return None, np.zeros(unit_count, bool)
    row_counts = np.bincount(timeline.unit[rows], minlength=unit_count)
    probabilities = (rows_per_unit / row_counts.clip(1))[timeline.unit[rows]]
    # Timestamps are the better key, because rows with equal readings would be sampled or dropped together.
    if truth.time is not None:
        row_hashes = hash_integers(timeline.seconds[rows].view(np.uint64))
    else:
        row_hashes = hash_rows(signals.values[rows])
    rows = rows[row_hashes / 2.0**64 < probabilities]
    unit_indices, targets = timeline.unit[rows], get_row_targets(truth, signals)[rows]
    if truth.task == "classification":
        class_indices = np.unique(targets[:, 0], return_inverse=True)[1]
        is_linked = _mark_largest_component(unit_indices, class_indices, unit_count)
    else:
        is_linked = np.any([_mark_overlapping_units(gas, unit_indices, unit_count) for gas in targets.T], axis=0)
    window_lengths = select_window_lengths(int(np.median(row_counts[row_counts > 0])))
    design_matrix = build_design_matrix(truth, signals, rows, window_lengths)
    return AlignedRows(rows, unit_indices, design_matrix.compute_fitted_values, is_collocated=False), is_linked


def _have_equal_targets(
    truth: Truth, signals: Signals, rows: Indices, unit_indices: Indices, time_bins: Indices
) -> bool | None:
    """Return whether the units' targets agree within each time bin, or None if no bin has two targets."""
    if truth.targets is None:
        return None
    agreements = []
    for target in get_row_targets(truth, signals)[rows].T:
        if truth.task == "classification":
            target = np.where(target == "", np.nan, np.unique(target, return_inverse=True)[1])
        is_comparable = np.isfinite(target)
        is_comparable &= np.bincount(time_bins, is_comparable)[time_bins] > 1
        if not is_comparable.any():
            continue
        deviations = target - _compute_group_means(target, time_bins, is_comparable)[time_bins]
        if truth.task == "classification":
            deviations = np.abs(deviations) > 1e-9
            tolerance = 5 * MAX_TARGET_VARIANCE_FRACTION
        else:
            values = target[is_comparable]
            tolerance = MAX_TARGET_VARIANCE_FRACTION * values.var() + 1e-18 * np.mean(values**2)
        mean_squared_deviations = _compute_group_means(deviations**2.0, unit_indices, is_comparable)
        agreements.append(np.nanmax(mean_squared_deviations) <= tolerance)
    if not agreements:
        return None
    return all(agreements)


def _compute_inter_unit_correlation(readings: Floats, unit_indices: Indices, time_bins: Indices) -> float:
    """Return the median correlation between a unit's `readings` and the sum of the other units' readings."""
    is_finite = np.isfinite(readings)
    centred = np.where(is_finite, readings - _compute_group_means(readings, unit_indices, is_finite)[unit_indices], 0)
    other_sums = np.where(is_finite, np.bincount(time_bins, centred)[time_bins] - centred, 0)
    norms = np.sqrt(np.bincount(unit_indices, centred**2) * np.bincount(unit_indices, other_sums**2))
    if not norms.any():
        return 0.0
    return float(np.median(np.bincount(unit_indices, centred * other_sums)[norms > 0] / norms[norms > 0]))


def _compute_group_means(values: Floats, group_indices: Indices, weights: NDArray[Any]) -> Floats:
    total_weights = np.bincount(group_indices, weights)
    weighted_sums = np.bincount(group_indices, np.nan_to_num(values) * weights)
    return weighted_sums / np.where(total_weights > 0, total_weights, np.nan)


def _mark_largest_component(unit_indices: Indices, group_indices: Indices, unit_count: int) -> NDArray[np.bool_]:
    """Return a mask of the units in the largest connected component of the bipartite graph of units and groups."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    node_count = unit_count + group_indices.max() + 1
    edges = (unit_indices, unit_count + group_indices)
    graph = coo_array((np.ones(len(unit_indices)), edges), shape=(node_count, node_count))
    component_labels = connected_components(graph, directed=False)[1][:unit_count]
    component_sizes = np.bincount(component_labels)
    has_enough_rows = np.bincount(unit_indices, minlength=unit_count) >= MIN_ROWS_PER_UNIT
    return (component_labels == component_sizes.argmax()) & has_enough_rows & (component_sizes.max() > 1)


def _mark_overlapping_units(concentrations: Floats, unit_indices: Indices, unit_count: int) -> NDArray[np.bool_]:
    """Return a mask of the units whose range of `concentrations` overlaps the median range, if at least two do."""
    minima, maxima = np.full((2, unit_count), np.nan)
    np.fmin.at(minima, unit_indices, concentrations)
    np.fmax.at(maxima, unit_indices, concentrations)
    if np.isnan(minima).all():
        return np.zeros(unit_count, bool)
    is_overlapping = (minima <= np.nanmedian(maxima)) & (maxima >= np.nanmedian(minima))
    is_overlapping &= np.bincount(unit_indices, minlength=unit_count) >= MIN_ROWS_PER_UNIT
    return is_overlapping & (is_overlapping.sum() > 1)


def _format_cutoff(truth: Truth) -> str:
    if truth.trained_until is None:
        return ""
    return " before `trained_until`"


def format_names(names: Sequence[str]) -> str:
    """Return a comma-separated list of the first `names` in sorted order."""
    text = ", ".join(sorted(names)[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
    return text
