"""The option `relative`: what the level of a random error is a multiple of."""

from dataclasses import dataclass

import numpy as np

from .._types.perturbation import Channel
from .._types.timeline import Floats


@dataclass(frozen=True)
class ScaleOptions:
    """The options of an operator whose level is a multiple of the span or, with `relative`, of the reading."""

    relative: bool = False

    def compute_scale(self, channel: Channel) -> float | Floats:
        """Return the span, or the magnitude of each reading."""
        if self.relative:
            return np.abs(channel.values)
        return channel.span
