"""Find the parameters that a recording does not determine."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pytest_sensorrobust.plugin_api import Floats

from .conditions import GasHistory
from .fitting import EXPONENT_BOUNDS, compute_rate_bounds
from .model import ChannelModel

_FINITE_DIFFERENCE_STEP = 1e-4
"""As a fraction of each parameter's tolerance."""
_LOG_TOLERANCE = np.log(2)
_RANGE_TOLERANCE = 0.25
_MIN_PEAK_COVERAGE = 0.1


def find_undetermined_parameters(model: ChannelModel, history: GasHistory, readings: Floats) -> list[str]:
    """Return the parameters that the bounds or the regularisation set, or whose 95 % interval exceeds the tolerance.

    The tolerance is a factor of 2 either way for gains, rates and the exponent, and a quarter of the range otherwise.
    """
    is_valid = ~np.isnan(readings)
    reading_range = float(np.ptp(readings[is_valid]))
    perturbed_models = dict(_perturb_parameters(model, reading_range, history.elapsed_s[-1]))
    predictions = model.predict_readings(history)
    jacobian = np.array(
        [
            (perturbed_model.predict_readings(history) - predictions)[is_valid] / _FINITE_DIFFERENCE_STEP
            for perturbed_model in perturbed_models.values()
        ]
    ).T
    # Autocorrelation of the residuals reduces the effective sample size.
    correlation = min(model.noise_correlation, 1 - 1 / len(readings))
    variance = max(model.noise, 1e-4 * reading_range) ** 2 * (1 + correlation) / (1 - correlation)
    _, singular_values, singular_vectors = np.linalg.svd(jacobian, full_matrices=False)
    # The ridge term keeps a parameter with no effect from making the other standard errors infinite.
    standard_errors = np.sqrt((1 / (singular_values**2 / variance + 1e-6)) @ singular_vectors**2)
    constrained_names = {*_find_parameters_on_bounds(model, history), *_find_unsaturated_parameters(model, history)}
    # `lead` describes the sampling of the test rig, not the sensor.
    return [
        name
        for name, standard_error in zip(perturbed_models, standard_errors, strict=True)
        if name != "lead" and (2 * standard_error > 1 or name in constrained_names)
    ]


def _perturb_parameters(
    model: ChannelModel, reading_range: float, duration_s: float
) -> Iterator[tuple[str, ChannelModel]]:
    """Yield the name of each fitted parameter, with a copy of `model` in which it has moved by one step."""
    factor = float(np.exp(_FINITE_DIFFERENCE_STEP * _LOG_TOLERANCE))
    increment = _FINITE_DIFFERENCE_STEP * _RANGE_TOLERANCE
    yield "baseline", replace(model, baseline=model.baseline + increment * reading_range)
    if model.drift_per_s:
        yield "drift_per_s", replace(model, drift_per_s=model.drift_per_s + increment * reading_range / duration_s)
    yield "exponent", replace(model, exponent=model.exponent * factor)
    if model.lead < 0.5:
        yield "lead", replace(model, lead=model.lead + increment)
    else:
        yield "lead", replace(model, lead=model.lead - increment)
    for index, site in enumerate(model.sites):
        changes = {field: getattr(site, field) * factor for field in ("gain", "adsorption", "desorption")}
        if site.initial_coverage:
            changes["initial_coverage"] = site.initial_coverage + increment
        for field, value in changes.items():
            sites = (*model.sites[:index], replace(site, **{field: value}), *model.sites[index + 1 :])
            yield f"sites[{index}].{field}", replace(model, sites=sites)


def _find_parameters_on_bounds(model: ChannelModel, history: GasHistory) -> Iterator[str]:
    adsorption_bounds, desorption_bounds = compute_rate_bounds(history)
    bounded_values = {"exponent": (model.exponent, np.array(EXPONENT_BOUNDS))}
    for index, site in enumerate(model.sites):
        max_on_rate = site.adsorption * history.concentration.max() ** model.exponent
        bounded_values[f"sites[{index}].adsorption"] = max_on_rate, adsorption_bounds
        bounded_values[f"sites[{index}].desorption"] = site.desorption, desorption_bounds
    for name, (value, bounds) in bounded_values.items():
        if np.isclose(value, bounds, rtol=0.02, atol=0).any():
            yield name


def _find_unsaturated_parameters(model: ChannelModel, history: GasHistory) -> Iterator[str]:
    """Far from saturation only gain × adsorption is identifiable, so the gain penalty has set both factors."""
    for index in np.flatnonzero(model.compute_coverage(history).max(axis=1) < _MIN_PEAK_COVERAGE):
        yield from (f"sites[{index}].gain", f"sites[{index}].adsorption")
