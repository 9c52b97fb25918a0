"""The resistance of one sensor in ethanol. The model is this project's; the paper gives none."""

import math

import numpy as np

from pytest_sensorrobust.plugin_api import Floats

from .materials import REFERENCE_PPM, Material
from .schedule import EXPOSURE_S, GAS_S, STEP_S

_BOLTZMANN_EV_PER_KELVIN = 8.617333262e-5
_ISOTHERM_EXPONENT = 0.7
_CONDUCTION_EV = 0.4
_REACTION_EV = 0.3
# Sensitivity is a Gaussian function of temperature, with its peak below the operating temperature.
_PEAK_OFFSET_K = -50.0
_SENSITIVITY_STD_K = 150.0
_TIME_S = np.arange(0.0, EXPOSURE_S, STEP_S)


def compute_thermal_baseline_factor(material: Material, heater_offset: float) -> float:
    """Return the factor on the baseline resistance, which decreases with temperature."""
    return 1 / _compute_arrhenius_factor(material, _CONDUCTION_EV, heater_offset)


def compute_relative_response(material: Material, ppm: Floats, heater_offset: float) -> Floats:
    """Return the steady-state response to `ppm`, relative to that to `REFERENCE_PPM` at the operating temperature."""

    def compute_coverage(concentration: float | Floats) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):  # In clean air the ratio is infinite, and the coverage 0.
            return np.asarray(1 / (1 + (material.half_saturation_ppm / concentration) ** _ISOTHERM_EXPONENT))

    sensitivity = np.exp((_PEAK_OFFSET_K**2 - (heater_offset - _PEAK_OFFSET_K) ** 2) / (2 * _SENSITIVITY_STD_K**2))
    return compute_coverage(ppm) / compute_coverage(REFERENCE_PPM) * float(sensitivity)


def compute_response_curve(material: Material, heater_offset: float) -> Floats:
    """Return the fraction of the response at each row: 0 at the start, and 1 at `GAS_S` if `heater_offset` is 0."""
    rate_factor = _compute_arrhenius_factor(material, _REACTION_EV, heater_offset)
    nominal_peak = np.expm1(-GAS_S / material.response_s)
    rise = np.expm1(-rate_factor * np.minimum(_TIME_S, GAS_S) / material.response_s) / nominal_peak
    decay = np.exp(-rate_factor * np.maximum(_TIME_S - GAS_S, 0) / material.recovery_s)
    return np.asarray(rise * decay)


def compute_continuous_response(material: Material, ppm: Floats, heater_offset: float) -> Floats:
    """Return the response at each row, starting in clean air. The gas is at `ppm[i]` from row i to row i + 1.

    The response approaches its steady state with the time constant `response_s` from below, and `recovery_s` from
    above. For a pulse of `GAS_S`, it equals `compute_relative_response` times `compute_response_curve`.
    """
    rate_factor = _compute_arrhenius_factor(material, _REACTION_EV, heater_offset)
    response_scale = math.exp(-rate_factor * STEP_S / material.response_s)
    recovery_scale = math.exp(-rate_factor * STEP_S / material.recovery_s)
    # The responses of `Replica` are those after `GAS_S`, slightly below the steady state.
    steady_states = compute_relative_response(material, ppm, heater_offset) / -math.expm1(-GAS_S / material.response_s)
    responses = []
    response = 0.0
    # The time constant depends on the state, so a prefix scan cannot replace this loop.
    for steady_state in steady_states.tolist():
        responses.append(response)
        scale = response_scale if steady_state > response else recovery_scale
        response = steady_state + (response - steady_state) * scale
    return np.array(responses)


def _compute_arrhenius_factor(material: Material, energy_ev: float, heater_offset: float) -> float:
    kelvin = material.celsius + 273.15
    return float(np.exp(energy_ev / _BOLTZMANN_EV_PER_KELVIN * (1 / kelvin - 1 / (kelvin + heater_offset))))
