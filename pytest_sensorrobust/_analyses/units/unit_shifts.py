"""The shifts of a fleet's units relative to the trained units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._types.sensor import Sensor
from ..._types.timeline import Floats, split_by_unit
from .population import PopulationDistribution, measure_population_variation
from .shifts import Shifts, compute_mean_baseline, decompose_shifts, get_positive_spans
from .variation import GAIN, LEVEL, MIN_GAIN, SLOPES, Variation

_SAMPLED_UNITS = 2000
_INTERVAL_QUANTILES = (0.05, 0.95)


@dataclass(frozen=True, eq=False)
class UnitShifts:
    """The shifts of the measured units, and a prediction interval for future units."""

    units: tuple[str, ...]
    trained_units: tuple[str, ...]
    """The units whose mean is the reference. If empty, the reference is the mean of all units."""
    is_collocated: bool
    measured: Shifts
    cross_sensitivity: Floats
    """(units, channels, covariates)"""
    variation: Variation
    reference: Floats
    """The mean coefficients of the reference units, for all columns."""
    spans: Floats
    baseline_distances: Floats

    @cached_property
    def prediction_interval(self) -> Shifts:
        """Two cases: the lower and the upper bound of the 90 % prediction interval.

        A channel's levels do not depend on a model, so all measured units define it.
        """
        population = PopulationDistribution(self.variation, self.units)
        random = np.random.default_rng(0)
        coefficients = np.array([population.sample_coefficients(random) for _ in range(_SAMPLED_UNITS)])
        mean_shifts, gain_ratios = _compare_channels(coefficients, self.reference, self.spans)
        multiplicative = gain_ratios - 1
        gain_effects = np.where(self.measured.is_gain_about_mean, 0, multiplicative * self.baseline_distances)
        return replace(
            self.measured,
            additive=np.quantile(mean_shifts - gain_effects, _INTERVAL_QUANTILES, axis=0),
            multiplicative=np.quantile(multiplicative, _INTERVAL_QUANTILES, axis=0),
        )


def measure_unit_shifts(sensor: Sensor) -> UnitShifts:
    """Measure a fleet of three or more units."""
    variation, signals = measure_population_variation(sensor), sensor.read({})
    channels = slice(len(signals.channels))
    spans = get_positive_spans(signals)

    trained_units = tuple(sorted(set(sensor.truth.trained_units) & set(variation.units)))
    reference_units = trained_units or variation.units
    reference = variation.compute_mean_coefficients(reference_units)
    assert reference is not None
    unit_slices = split_by_unit(sensor.truth.units, len(signals.values))
    baseline = np.mean([compute_mean_baseline(signals, unit_slices[name]) for name in reference_units], axis=0)
    baseline_distances = (reference[None, channels, LEVEL] - baseline) / spans
    mean_shifts, gain_ratios = _compare_channels(variation.coefficients, reference, spans)

    covariate_ranges = np.array(
        [np.fmax.reduce(values) - np.fmin.reduce(values) for values in signals.covariates.values()]
    )
    slope_changes = variation.coefficients[:, channels, SLOPES] - gain_ratios[..., None] * reference[channels, SLOPES]
    return UnitShifts(
        units=variation.units,
        trained_units=trained_units,
        is_collocated=variation.is_collocated,
        measured=decompose_shifts(mean_shifts, gain_ratios - 1, baseline_distances),
        cross_sensitivity=slope_changes * covariate_ranges / spans[:, None],
        variation=variation,
        reference=reference,
        spans=spans,
        baseline_distances=baseline_distances,
    )


def _compare_channels(coefficients: Floats, reference: Floats, spans: Floats) -> tuple[Floats, Floats]:
    """Return each unit's shift of the mean reading in spans, and its gain ratio. Both are (units, channels)."""
    channels = slice(len(spans))
    mean_shifts = (coefficients[:, channels, LEVEL] - reference[channels, LEVEL]) / spans
    return mean_shifts, coefficients[:, channels, GAIN] / np.maximum(reference[channels, GAIN], MIN_GAIN)
