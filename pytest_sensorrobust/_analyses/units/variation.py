"""A linear model of each unit's readings as a function of the fleet's common signal and the covariates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..._types.cache import cache_per_instance
from ..._types.sensor import Sensor
from ..._types.signals import Signals
from ..._types.timeline import Floats, Indices, remap_unit_starts, split_by_unit
from .conditional_model import compute_column_scales
from .row_alignment import MIN_ROWS_PER_UNIT, AlignedRows, align_rows
from .unit_views import compute_fingerprint

LEVEL, GAIN, SLOPES = 0, 1, slice(2, None)  # Indices into the last axis of the coefficients.
MIN_GAIN = 0.05
_MIN_READING_FRACTION = 0.1  # The lower bound of a converted non-negative reading, relative to the original.
_PRIOR_SCALE = 0.3  # The prior effect of a change of gain or slope, as a fraction of the channel's standard deviation.
_MAX_ITERATIONS = 50
_CONVERGENCE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Variation:
    """Each unit's coefficients: reading = level + gain × centred fleet signal + slopes × centred covariates."""

    units: tuple[str, ...]
    """Sorted by the fingerprint of their readings."""
    columns: tuple[str, ...]
    """The channels, then the covariates."""
    coefficients: Floats
    """(units, columns, 2 + covariates)"""
    is_measured: NDArray[np.bool_]
    """(units, columns): False where a unit has too few readings, and gets the mean coefficients of the others."""
    is_non_negative: NDArray[np.bool_]
    """A mask of the columns in which no unit has a negative reading."""
    shared_covariates: frozenset[str]
    is_collocated: bool

    def compute_mean_coefficients(self, unit_names: Iterable[str | None]) -> Floats | None:
        """Return the mean coefficients of the measured units among `unit_names`, or None if none was measured."""
        requested_names = set(unit_names)
        unit_indices = [index for index, name in enumerate(self.units) if name in requested_names]
        if not unit_indices:
            return None
        return self.coefficients[unit_indices].mean(axis=0)

    def convert_signals(self, signals: Signals, source: Floats, destination: Floats) -> Signals:
        """Convert `signals` from a unit with the `source` coefficients to one with the `destination` coefficients.

        Noise and missing values are preserved.
        """
        channel_count = len(signals.channels)
        channels = slice(channel_count)
        gain_ratios = destination[:, GAIN] / np.where(np.abs(source[:, GAIN]) < MIN_GAIN, MIN_GAIN, source[:, GAIN])

        def convert_columns(values: Floats, columns: int | slice, offset: Floats | float = 0.0) -> Floats:
            new_values = destination[columns, LEVEL] + gain_ratios[columns] * (values - source[columns, LEVEL]) + offset
            # Features may take the logarithm of a resistance or a humidity.
            lower_bounds = _MIN_READING_FRACTION * values
            return np.where(self.is_non_negative[columns], np.maximum(new_values, lower_bounds), new_values)

        covariates = dict(signals.covariates)
        centred_covariates = np.zeros((len(signals.values), len(signals.covariates)))
        for covariate_index, (name, covariate) in enumerate(signals.covariates.items()):
            column_index = channel_count + covariate_index
            level, gain = source[column_index, LEVEL], max(source[column_index, GAIN], MIN_GAIN)
            centred_covariates[:, covariate_index] = np.nan_to_num(covariate - level) / gain
            if name in self.shared_covariates:
                covariates[name] = convert_columns(covariate, column_index)
        slope_changes = destination[channels, SLOPES] - gain_ratios[channels, None] * source[channels, SLOPES]
        covariate_component = centred_covariates @ slope_changes.T
        baseline = signals.baseline
        # A per-row baseline was measured by the unit; a constant one is configuration and does not change.
        if baseline is not None and baseline.ndim == 2:
            baseline = convert_columns(baseline, channels, covariate_component)
        values = convert_columns(signals.values, channels, covariate_component)
        return replace(signals, values=values, covariates=covariates, baseline=baseline)


@cache_per_instance
def measure_variation(sensor: Sensor) -> Variation:
    """Fit the coefficients of two or more units on the rows before `trained_until`."""
    signals = sensor.read({})
    aligned_rows = align_rows(sensor.truth, signals)
    rows = aligned_rows.rows
    # Number the units consecutively, since some may have no aligned rows.
    aligned_rows = replace(aligned_rows, unit_indices=np.unique(aligned_rows.unit_indices, return_inverse=True)[1])
    starts_by_unit = remap_unit_starts(sensor.truth.units, rows)
    unit_names, unit_starts = list(starts_by_unit), np.array(list(starts_by_unit.values()), np.intp)
    channel_count, covariate_count = len(signals.channels), len(signals.covariates)

    coefficients = np.zeros((len(unit_names), channel_count + covariate_count, 2 + covariate_count))
    centred_covariates = np.zeros((len(rows), covariate_count))
    for covariate_index, (name, covariate) in enumerate(signals.covariates.items()):
        column_index = channel_count + covariate_index
        true_values = covariate[rows]
        if name in aligned_rows.shared_covariates:
            levels_and_gains, true_values = _fit_column(
                aligned_rows, unit_starts, true_values, np.empty((len(rows), 0))
            )
            coefficients[:, column_index, :2] = levels_and_gains
        else:
            coefficients[:, column_index, :2] = _compute_finite_mean(true_values), 1
        centred_covariates[:, covariate_index] = np.nan_to_num(true_values - _compute_finite_mean(true_values))
    readings = signals.values[rows]
    for channel_index, channel_readings in enumerate(readings.T):
        coefficients[:, channel_index], _ = _fit_column(aligned_rows, unit_starts, channel_readings, centred_covariates)

    unit_slices = split_by_unit(starts_by_unit, len(rows)).values()
    fingerprints = [compute_fingerprint(readings[unit_slice]) for unit_slice in unit_slices]
    unit_order = np.argsort(np.array(fingerprints, np.uint64))
    all_columns = (*signals.values.T, *signals.covariates.values())
    reading_counts = [np.add.reduceat(np.isfinite(column[rows]), unit_starts, dtype=np.intp) for column in all_columns]
    return Variation(
        units=tuple(unit_names[index] for index in unit_order),
        columns=(*signals.channels, *signals.covariates),
        coefficients=coefficients[unit_order],
        is_measured=np.transpose(reading_counts)[unit_order] >= MIN_ROWS_PER_UNIT,
        is_non_negative=np.array([not (column < 0).any() for column in all_columns]),
        shared_covariates=aligned_rows.shared_covariates,
        is_collocated=aligned_rows.is_collocated,
    )


def _fit_column(
    aligned_rows: AlignedRows, unit_starts: Indices, readings: Floats, covariates: Floats
) -> tuple[Floats, Floats]:
    """Return each unit's coefficients for one column, and the fleet signal.

    They are fitted by alternating least squares, so that the fleet signal has no step where a unit joins or leaves.
    """
    unit_indices, is_finite = aligned_rows.unit_indices, np.isfinite(readings)
    fleet_mean = _compute_finite_mean(readings)
    reading_std = 0.0
    if is_finite.any():
        reading_std = float(readings[is_finite].std())
    is_measured = np.bincount(unit_indices, is_finite) >= MIN_ROWS_PER_UNIT
    # Relative to the fleet's coefficients: level `fleet_mean`, gain 1 and slopes 0.
    deviations = np.zeros((len(unit_starts), 2 + covariates.shape[1]))
    fleet_signal = np.full(len(readings), fleet_mean)
    if not (reading_std > 0 and is_measured.any()):
        return deviations + np.append([fleet_mean, 1], deviations[0, SLOPES]), fleet_signal
    centred_deviations = deviations
    for _ in range(_MAX_ITERATIONS):
        gains = np.maximum(1 + centred_deviations[:, GAIN], MIN_GAIN)[unit_indices]
        covariate_component = np.einsum("ij,ij->i", covariates, centred_deviations[unit_indices, SLOPES])
        offsets = centred_deviations[unit_indices, LEVEL] + covariate_component
        corrected_readings = fleet_mean + (readings - fleet_mean - offsets) / gains
        fleet_signal = aligned_rows.estimate_fleet_signal(corrected_readings, gains * is_finite)
        fleet_mean = _compute_finite_mean(fleet_signal)

        regressors = np.column_stack([np.nan_to_num(fleet_signal - fleet_mean), covariates])
        residuals = np.where(is_finite, readings - fleet_signal, 0)
        deviations = _fit_ridge_per_unit(residuals, regressors, is_finite, unit_starts, reading_std)
        deviations[~is_measured] = deviations[is_measured].mean(axis=0)

        previous_deviations, centred_deviations = centred_deviations, deviations - deviations.mean(axis=0)
        updates = np.abs(centred_deviations - previous_deviations) * np.append(1, regressors.std(axis=0))
        if updates.max() < _CONVERGENCE_TOLERANCE * reading_std:
            break
    deviations[:, LEVEL] += fleet_mean
    deviations[:, GAIN] += 1
    return deviations, fleet_signal


def _fit_ridge_per_unit(
    residuals: Floats, regressors: Floats, is_finite: NDArray[np.bool_], unit_starts: Indices, reading_std: float
) -> Floats:
    """Return each unit's intercept and slopes. Slopes that its rows do not determine are shrunk towards 0."""
    scales = np.append(1, compute_column_scales(regressors))
    coefficient_count = len(scales)
    design = np.column_stack([np.ones(len(regressors)), regressors]) / scales * is_finite[:, None]
    gram = np.stack([np.add.reduceat(design * column[:, None], unit_starts) for column in design.T], axis=1)
    gram += 1e-9 * np.eye(coefficient_count)
    moments = np.add.reduceat(design * residuals[:, None], unit_starts)[..., None]

    unpenalised_solution = np.linalg.solve(gram, moments)
    squared_errors = np.add.reduceat(residuals**2, unit_starts) - (unpenalised_solution * moments).sum(axis=(1, 2))
    noise_variances = np.maximum(squared_errors, 0) / np.maximum(gram[:, 0, 0] - coefficient_count, 1)
    # The effect of a gain is relative to the fleet signal, which may be a small part of the channel's variance.
    is_gain = np.arange(coefficient_count) == GAIN
    prior_stds = _PRIOR_SCALE * np.where(is_gain, min(scales[GAIN], reading_std), reading_std)
    is_penalised = np.diag(np.arange(coefficient_count) > 0)
    penalties = noise_variances[:, None, None] * is_penalised / prior_stds**2
    return np.linalg.solve(gram + penalties, moments)[..., 0] / scales


def _compute_finite_mean(values: Floats) -> float:
    """Return the mean of the finite `values`, or 0 if there are none."""
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return 0.0
    return float(finite_values.mean())
