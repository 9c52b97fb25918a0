"""Clipping and quantisation by an analogue-to-digital converter."""

import numpy as np

from .._types.perturbation import Channel, Operator
from .._types.timeline import Floats


def _apply_clipping(channel: Channel, level: float, _: object) -> Floats:
    tested_values = channel.values[channel.tested_mask]
    if not level or not len(tested_values):
        return channel.values.copy()
    minimum, maximum = tested_values.min(), tested_values.max()
    margin = level * (maximum - minimum) / 2
    clipped: Floats = np.clip(channel.values, minimum + margin, maximum - margin)
    return clipped


def _apply_quantisation(channel: Channel, level: float, _: object) -> Floats:
    step = level * channel.span
    if step < np.finfo(float).tiny ** 0.5:  # Far below the precision of a reading; division could overflow.
        return channel.values.copy()
    # Round to the centre of each step, so that readings that are already on the grid change too.
    return (np.floor(channel.values / step) + 0.5) * step


clipping = Operator(
    name="clipping",
    summary="A fraction `level` of the channel's range is clipped, half at each end",
    apply=_apply_clipping,
    bounds=(0, 1),
)
quantisation = Operator(
    name="quantisation",
    summary="Readings are quantised in steps of level·span; 1/256 is 8 bits over the span",
    apply=_apply_quantisation,
    bounds=(0, 1),
)
