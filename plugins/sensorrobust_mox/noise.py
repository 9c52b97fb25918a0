"""The noise of the array and the variation between units. The relative standard deviations are all assumed."""

import zlib

import numpy as np

from .materials import Replica

DOSE_STD = {"beer": 0.07, "ethanol": 0.01}
RESPONSE_STD = 0.01
BASELINE_STD = 0.005
READING_STD = 0.0005
_UNIT_BASELINE_STD = 0.15
_UNIT_RESPONSE_STD = 0.04


def create_rng(seed: int, unit_index: int, stream_key: str) -> np.random.Generator:
    """Return a generator that is independent of those with other arguments."""
    return np.random.default_rng([seed, unit_index, zlib.crc32(stream_key.encode())])


def sample_unit_factors(replica: Replica, seed: int, unit_index: int) -> tuple[float, float]:
    """Return a unit's factors on the baseline and on ln(R/R0). They are equal on all splits, days and profiles."""
    if not unit_index:
        return 1.0, 1.0
    rng = create_rng(seed, unit_index, replica.name)
    baseline_factor, response_factor = rng.lognormal(0, [_UNIT_BASELINE_STD, _UNIT_RESPONSE_STD])
    return baseline_factor, response_factor
