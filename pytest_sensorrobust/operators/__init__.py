"""The built-in operators. Call one with a level to get a perturbation; level 0 changes nothing."""

from ._adc import clipping, quantisation
from ._cross_sensitivity import cross_sensitivity
from ._device import early_life_drift, heater_offset, poisoning, site_blocking, splitting_factor_shift
from ._drift import additive_drift, multiplicative_drift, random_walk_drift
from ._dropouts import lost_samples, stuck_channel
from ._noise import noise, spikes
from ._power_cycle import power_cycle
from ._slow_response import slow_response
from ._time_stretch import time_stretch

__all__ = [
    "additive_drift",
    "clipping",
    "cross_sensitivity",
    "early_life_drift",
    "heater_offset",
    "lost_samples",
    "multiplicative_drift",
    "noise",
    "poisoning",
    "power_cycle",
    "quantisation",
    "random_walk_drift",
    "site_blocking",
    "slow_response",
    "spikes",
    "splitting_factor_shift",
    "stuck_channel",
    "time_stretch",
]
