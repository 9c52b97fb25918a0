"""Find the units whose levels lie outside the distribution of the other units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._types.cache import cache_per_instance
from ..._types.sensor import Sensor
from ..._types.timeline import Floats
from .unit_shifts import measure_unit_shifts
from .variation import GAIN, LEVEL, MIN_GAIN, measure_variation

FALSE_ALARM_RATE = 0.05  # The probability that any unit of a fleet from one normal population is reported.
_MAX_OUTLIERS_PER_COEFFICIENT = 20
_LEVEL_RESOLUTION = 0.01  # Levels are printed with two decimals. This also excludes floating-point noise.
_OFFSET_INDEX, _GAIN_INDEX = 0, 1


@dataclass(frozen=True)
class OutlyingCoefficient:
    """One coefficient of one column, such as the "T slope" of a channel, in which `units` are outliers."""

    units: tuple[str, ...]
    column: str
    coefficient: str
    full_range: tuple[float, float]
    """Relative to the trained units: a fraction for the gain, otherwise in spans."""
    inlier_range: tuple[float, float]

    @property
    def range_reduction(self) -> float:
        return (self.full_range[1] - self.full_range[0]) - (self.inlier_range[1] - self.inlier_range[0])


@cache_per_instance
def find_outlying_coefficients(sensor: Sensor) -> tuple[OutlyingCoefficient, ...]:
    """Test all coefficients of a fleet of three or more units. The largest `range_reduction` comes first."""
    variation = measure_variation(sensor)
    levels = _tabulate_levels(sensor)
    # Gains are log-normal and slopes are proportional to them, as in `PopulationDistribution`.
    gains = np.maximum(1 + levels[..., _GAIN_INDEX], MIN_GAIN)
    samples = levels.copy()
    samples[..., _GAIN_INDEX] = np.log(gains)
    samples[..., _GAIN_INDEX + 1 :] /= gains[..., None]
    is_outlier = mark_outliers(samples.reshape(len(samples), -1)).reshape(samples.shape)

    coefficient_names = ["offset", "gain", *(f"{name} slope" for name in sensor.read({}).covariates)]
    results = []
    for column_index, coefficient_index in np.argwhere(is_outlier.any(axis=0)):
        unit_levels = levels[:, column_index, coefficient_index]
        unit_mask = is_outlier[:, column_index, coefficient_index]
        result = OutlyingCoefficient(
            units=tuple(sorted(variation.units[index] for index in np.flatnonzero(unit_mask))),
            column=variation.columns[column_index],
            coefficient=coefficient_names[coefficient_index],
            full_range=_compute_range(unit_levels),
            inlier_range=_compute_range(unit_levels[~unit_mask]),
        )
        if result.range_reduction >= _LEVEL_RESOLUTION:
            results.append(result)
    return tuple(sorted(results, key=lambda result: -result.range_reduction))


def mark_outliers(samples: Floats) -> NDArray[np.bool_]:
    """Return a mask of the outliers in `samples`, which is (units, coefficients) with NaN for missing values.

    This is a generalised extreme studentised deviate test of each coefficient. Step s removes the unit that is
    farthest from the mean and tests it against the remaining ones. A significant step also marks the units of the
    earlier steps, so that similar outliers cannot mask each other. `FALSE_ALARM_RATE` is divided among the
    coefficients, the units and the steps, of which step s gets 1 ÷ (s × (s + 1)).
    """
    from scipy.special import stdtr

    is_remaining = np.isfinite(samples)
    unit_counts = is_remaining.sum(axis=0)
    values = np.where(is_remaining, samples, 0)
    coefficient_indices = np.arange(samples.shape[1])
    tested_count = np.count_nonzero(unit_counts >= 3)
    is_outlier = np.zeros(samples.shape, bool)
    for step in range(1, min((len(samples) - 1) // 2, _MAX_OUTLIERS_PER_COEFFICIENT) + 1):
        distances = np.abs(_subtract_mean(values, is_remaining))
        farthest_units = np.where(is_remaining, distances, -1).argmax(axis=0)
        is_remaining[farthest_units, coefficient_indices] = False
        deviations = _subtract_mean(values, is_remaining)
        counts = np.maximum(unit_counts - step, 2)
        variances = (deviations**2).sum(axis=0, where=is_remaining) / (counts - 1) * (1 + 1 / counts)
        with np.errstate(divide="ignore", invalid="ignore"):
            t_statistics = np.abs(deviations[farthest_units, coefficient_indices]) / np.sqrt(variances)
        adjusted_p_values = 2 * stdtr(counts - 1, -t_statistics) * tested_count * (counts + 1) * step * (step + 1)
        is_significant = (adjusted_p_values < FALSE_ALARM_RATE) & (2 * step < unit_counts)
        is_outlier |= is_significant & np.isfinite(samples) & ~is_remaining
    return is_outlier


def _subtract_mean(values: Floats, mask: NDArray[np.bool_]) -> Floats:
    """Subtract from each column of `values` the mean of its rows in `mask`."""
    deviations: Floats = values - values.sum(axis=0, where=mask) / np.maximum(mask.sum(axis=0), 1)
    return deviations


def _tabulate_levels(sensor: Sensor) -> Floats:
    """Return (units, columns, 2 + covariates): offset, change of gain and slopes. NaN where there is no measurement."""
    variation, unit_shifts, signals = measure_variation(sensor), measure_unit_shifts(sensor), sensor.read({})
    levels = np.full(variation.coefficients.shape, np.nan)
    channel_count = len(signals.channels)
    levels[:, :channel_count] = np.dstack(
        [unit_shifts.measured.additive, unit_shifts.measured.multiplicative, unit_shifts.cross_sensitivity]
    )
    for column_index, (name, values) in enumerate(signals.covariates.items(), channel_count):
        if name in variation.shared_covariates:
            coefficients, reference = variation.coefficients[:, column_index], unit_shifts.reference[column_index]
            span = np.nanmax(values) - np.nanmin(values)
            levels[:, column_index, _OFFSET_INDEX] = (coefficients[:, LEVEL] - reference[LEVEL]) / span
            levels[:, column_index, _GAIN_INDEX] = coefficients[:, GAIN] / max(reference[GAIN], MIN_GAIN) - 1
    levels[~variation.is_measured] = np.nan
    return levels


def _compute_range(levels: Floats) -> tuple[float, float]:
    return float(np.nanmin(levels)), float(np.nanmax(levels))
