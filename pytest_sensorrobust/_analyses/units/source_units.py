"""Select the real units from which virtual units are drawn, so that fitting a model does not bias its yield."""

from dataclasses import dataclass
from pathlib import Path

from ..._types.errors import SensorRobustError
from ..._types.sensor import Sensor
from .outliers import find_outlying_coefficients
from .population import MIN_UNITS, PopulationDistribution, compute_shrinkage, measure_population_variation
from .row_alignment import build_too_few_units_error, format_names

# The untrained units suffice if they are at least as many as the trained units, clipped to these bounds. With three,
# the Student-t distribution has an infinite variance.
_MIN_UNTRAINED_UNITS = 4
_SUFFICIENT_UNTRAINED_UNITS = 10


@dataclass(frozen=True)
class SourceUnits:
    """The units that define the population of a check."""

    names: tuple[str, ...]
    trained_count: int
    """The number of measured units that the model was trained on."""
    excludes_trained_units: bool = False
    scale: float = 1.0
    """The factor on each virtual unit's deviation from the mean."""


def select_source_units(sensor: Sensor) -> SourceUnits:
    """Return the source units for checks. A model that is fitted to several units has a lower error on those."""
    variation = measure_population_variation(sensor)
    untrained_units, trained_count = _split_measured_units(sensor, variation.units)
    if trained_count < 2:  # One unit shows the model no variation.
        return SourceUnits(variation.units, trained_count)
    required_count = min(max(trained_count, _MIN_UNTRAINED_UNITS), _SUFFICIENT_UNTRAINED_UNITS)
    if len(untrained_units) >= required_count:
        outlying_units = {name for result in find_outlying_coefficients(sensor) for name in result.units}
        if outlying_units.issubset(untrained_units):  # Excluding an outlier would raise the yield.
            return SourceUnits(untrained_units, trained_count, excludes_trained_units=True)
    column_count = len(sensor.read({}).channels) + len(variation.shared_covariates)
    scale = compute_optimism_factor(len(variation.units), trained_count, column_count)
    return SourceUnits(variation.units, trained_count, scale=scale)


def compute_optimism_factor(unit_count: int, trained_count: int, column_count: int) -> float:
    """Return the estimated ratio of a fitted model's spread on new units to its spread on the measured units.

    As in generalised cross-validation, it is 1 ÷ (1 − d ÷ ν) for a fit that uses d of ν degrees of freedom.
    """
    # One weight is needed for the gas. The others can cancel differences between units, of which there are
    # `trained_count` − 1. The smooth minimum of the two counts is the effective rank of a regularised fit.
    weight_count, difference_count = column_count - 1, trained_count - 1
    effective_rank = weight_count * difference_count / (weight_count + difference_count)
    # The part of the covariance that shrinkage replaces has no sampling error to fit.
    fitted_degrees_of_freedom = (1 - compute_shrinkage(unit_count)) * effective_rank
    return 1 / (1 - fitted_degrees_of_freedom / (unit_count - 1))


def fit_check_population(sensor: Sensor) -> PopulationDistribution:
    """Return the distribution of the units that checks evaluate."""
    source = select_source_units(sensor)
    return PopulationDistribution(
        measure_population_variation(sensor),
        source.names,
        scale=source.scale,
        shrink_correlations=not source.excludes_trained_units,
    )


def fit_training_population(sensor: Sensor) -> PopulationDistribution:
    """Return the distribution of the units that `make_dataset` generates. Only trained units define it."""
    trained_units = sensor.truth.trained_units or tuple(sensor.truth.units)
    if len(trained_units) < MIN_UNITS:
        raise SensorRobustError(
            f"`units` in make_dataset() requires at least three trained units to measure their variation, got "
            f"{len(trained_units)} ({format_names(trained_units)}). Untrained units are not used, because that "
            "would overestimate the yield. Add units to `trained_units` or `trained_on`, or remove `units`."
        )
    variation = measure_population_variation(sensor)
    measured_units = [name for name in trained_units if name in variation.units]
    if len(measured_units) < MIN_UNITS:
        raise build_too_few_units_error(sensor.truth, measured_units)
    return PopulationDistribution(variation, measured_units)


def _split_measured_units(sensor: Sensor, measured_units: tuple[str, ...]) -> tuple[tuple[str, ...], int]:
    """Return the `measured_units` that are known to be untrained, and the number that may be trained."""
    trained_units = set(sensor.truth.trained_units)
    if not trained_units and sensor.truth.is_training is None and (training := sensor.training()):  # `trained_on`
        trained_units = set(training.truth.units)
        file_names = {path.name for path in training.files}
        if trained_units and all(Path(name).name in file_names for name in trained_units):
            # With `unit_id = "file"`, a scored file can come from the same device as any training file.
            return (), min(len(trained_units), len(measured_units))
    if not trained_units:
        return (), len(measured_units)
    untrained_units = tuple(name for name in measured_units if name not in trained_units)
    return untrained_units, len(measured_units) - len(untrained_units)
