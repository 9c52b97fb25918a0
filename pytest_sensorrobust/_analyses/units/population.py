"""The distribution of future units, estimated from the measured ones."""

from collections.abc import Collection

import numpy as np

from ..._types.sensor import Sensor
from ..._types.timeline import Floats
from .row_alignment import build_too_few_units_error
from .variation import GAIN, LEVEL, MIN_GAIN, SLOPES, Variation, measure_variation

MIN_UNITS = 3
# A small sample of units shows spurious correlations between channels, which a model could exploit. The correlations
# are therefore shrunk towards 0, as if this many additional units had shown none.
_UNCORRELATED_PRIOR_UNITS = 4
_MAX_LOG_EXTRAPOLATION = 2.0  # A sampled logarithm is clipped to the measured range widened by this amount.


class PopulationDistribution:
    """The predictive Student-t distribution of a unit's coefficients."""

    def __init__(
        self, variation: Variation, unit_names: Collection[str], *, scale: float = 1.0, shrink_correlations: bool = True
    ) -> None:
        """Fit the units `unit_names` of `variation`. `scale` multiplies each sample's deviation from their mean."""
        self.variation, self._scale = variation, scale
        self._shrinkage = compute_shrinkage(len(unit_names)) if shrink_correlations else 0.0
        coefficients = variation.coefficients[np.isin(variation.units, list(unit_names))]
        levels = coefficients[..., LEVEL]
        gains = np.maximum(coefficients[..., GAIN], MIN_GAIN)
        # A resistance varies multiplicatively: its level is proportional to its gain, also far from the mean.
        log_levels = np.log(np.where(levels > 0, levels, 1))
        is_level_proportional = (log_levels - np.log(gains)).var(axis=0) < log_levels.var(axis=0)
        self._is_log_scale = np.zeros(coefficients.shape[1:], bool)
        self._is_log_scale[:, LEVEL] = (levels > 0).all(axis=0) & is_level_proportional
        self._is_log_scale[:, GAIN] = True
        coefficients[..., GAIN] = gains
        coefficients[..., SLOPES] /= gains[..., None]
        np.log(coefficients, out=coefficients, where=self._is_log_scale)
        self._mean = coefficients.mean(axis=0)
        self._deviations = coefficients - self._mean
        self._lower_bounds = coefficients.min(axis=0) - _MAX_LOG_EXTRAPOLATION
        self._upper_bounds = coefficients.max(axis=0) + _MAX_LOG_EXTRAPOLATION
        self._column_ranks = np.argsort(np.argsort(variation.columns))

    def sample_coefficients(self, random: np.random.Generator) -> Floats:
        """Return the coefficients of one new unit."""
        unit_count, shrinkage = len(self._deviations), self._shrinkage
        normal_samples = random.standard_normal((len(self._column_ranks) + 1, unit_count))
        weights = np.sqrt(1 - shrinkage) * normal_samples[-1] + np.sqrt(shrinkage) * normal_samples[self._column_ranks]
        weights *= self._scale * np.sqrt((1 + 1 / unit_count) / random.chisquare(unit_count - 1))
        coefficients = self._mean + np.einsum("cu,uct->ct", weights, self._deviations)
        clipped_coefficients = np.clip(coefficients, self._lower_bounds, self._upper_bounds)
        np.exp(clipped_coefficients, out=coefficients, where=self._is_log_scale)
        coefficients[:, SLOPES] *= coefficients[:, GAIN, None]
        return coefficients


def compute_shrinkage(unit_count: int) -> float:
    """Return the fraction by which correlations between channels are reduced."""
    return _UNCORRELATED_PRIOR_UNITS / (_UNCORRELATED_PRIOR_UNITS + unit_count - 1)


def measure_population_variation(fleet: Sensor) -> Variation:
    """Measure `fleet`. Raise SensorRobustError if fewer than `MIN_UNITS` units are measurable."""
    variation = measure_variation(fleet)
    if len(variation.units) < MIN_UNITS:
        raise build_too_few_units_error(fleet.truth, variation.units)
    return variation
