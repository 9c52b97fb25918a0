"""The exact response of a first-order lag to a piecewise-linear input."""

import math

import numpy as np

from pytest_sensorrobust.plugin_api import Floats

_NEGLIGIBLE_WEIGHT = 2.0**-60


def apply_lag(values: Floats, left_limits: Floats, t90_rows: float) -> Floats:
    """Solve τ·dy/dt = x − y from y = `values[0]`. x is linear from each of `values` to the next left limit."""
    rate = math.log(10) / t90_rows
    # The deviation y − x decays by exp(−rate) in each row. A ramp and a jump in that row each add to it.
    deviations = np.zeros(len(values))
    deviations[1:] = (left_limits[1:] - values[:-1]) * (math.expm1(-rate) / rate) + (left_limits[1:] - values[1:])
    # A prefix scan solves the recurrence. scipy.signal.lfilter would too, but takes a second to import.
    shift = 1
    while shift < len(values) and (weight := math.exp(-rate * shift)) > _NEGLIGIBLE_WEIGHT:
        deviations[shift:] += weight * deviations[:-shift]
        shift *= 2
    return values + deviations
