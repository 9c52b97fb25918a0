"""Operators that change a sensor's physics. The core declares them, and each sensor implements a subset."""

import math
from dataclasses import dataclass

from .._types.errors import SensorRobustError
from .._types.perturbation import Channel, Operator
from .._types.timeline import Floats
from ._drift import DriftOptions, scale_response


def _apply_site_blocking(channel: Channel, level: float, options: DriftOptions) -> Floats:
    if channel.baseline is None:
        raise SensorRobustError(
            "site_blocking on a recording requires the reading in clean air, and `baseline` is not set. "
            "Set `baseline` in [sensor] to a number, one number for each channel, or { first = N } rows."
        )
    return scale_response(channel, -level, options)


@dataclass(frozen=True)
class _MaterialOptions:
    material: str | None = None


splitting_factor_shift = Operator(
    name="splitting_factor_shift",
    summary="The fraction s of strong-binding sites becomes s·(1 + level)",
    device=True,
    bounds=(-1, math.inf),
)
site_blocking = Operator(
    name="site_blocking",
    summary="A fraction `level` of all sites no longer responds",
    device=True,
    apply=_apply_site_blocking,
    options=DriftOptions,
    bounds=(0, 1),
)
early_life_drift = Operator(
    name="early_life_drift",
    summary="A MOX sensor `level` days after its first measurement",
    device=True,
    bounds=(0, 50),
    options=_MaterialOptions,
)
heater_offset = Operator(
    name="heater_offset",
    summary="The heater runs `level` kelvin above its set point",
    device=True,
    bounds=(-100, 100),
)
poisoning = Operator(
    name="poisoning",
    summary="Sites are lost as the gas dose accumulates: a fraction `level` by the end",
    device=True,
    bounds=(0, 1),
)
