"""Random errors on single samples."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from .._types.perturbation import Channel, Operator
from .._types.timeline import Floats, Indices
from ._bursts import count_rows, parse_burst, select_bursts
from ._scaling import ScaleOptions


@dataclass(frozen=True)
class _SpikeOptions(ScaleOptions):
    height_spans: Annotated[float, Meta(gt=0)] = 1.0
    burst: Any = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "burst", parse_burst(self.burst))


def _add_noise(channel: Channel, level: float, options: ScaleOptions) -> Floats:
    standard_deviation = level * options.compute_scale(channel)
    return channel.values + standard_deviation * channel.random().standard_normal(len(channel.values))


def _add_spikes(channel: Channel, level: float, options: _SpikeOptions) -> Floats:
    generator = channel.random()
    if options.burst == 1:
        rows = _select_single_spikes(channel, level, generator)
        signs = generator.choice([-1.0, 1.0], len(rows))
    else:
        is_candidate = ~np.isnan(channel.values)
        if channel.in_window is not None:
            is_candidate &= channel.in_window
        rows, ranks = select_bursts(
            channel.timeline, np.flatnonzero(is_candidate), channel.tested_mask, level, options.burst, generator
        )
        signs = generator.choice([-1.0, 1.0], ranks.max(initial=0) + 1)[ranks]
    values = channel.values.copy()
    values[rows] += signs * options.height_spans * np.broadcast_to(options.compute_scale(channel), len(values))[rows]
    return values


def _select_single_spikes(channel: Channel, level: float, generator: np.random.Generator) -> Indices:
    # The permutation does not depend on `level`, so a higher level includes the spikes of a lower one.
    shuffled_rows = generator.permutation(np.flatnonzero(~np.isnan(channel.values)))
    if channel.in_window is not None:
        shuffled_rows = shuffled_rows[channel.in_window[shuffled_rows]]
    if len(shuffled_rows):  # Move a tested row to the front, so that any level above 0 changes one.
        swap_index = channel.tested_mask[shuffled_rows].argmax()
        shuffled_rows[0], shuffled_rows[swap_index] = shuffled_rows[swap_index], shuffled_rows[0]
    return shuffled_rows[: count_rows(level, len(shuffled_rows))]


noise = Operator(
    name="noise",
    summary="White noise with a standard deviation of level·span",
    apply=_add_noise,
    options=ScaleOptions,
    bounds=(0, math.inf),
)
spikes = Operator(
    name="spikes",
    summary="A fraction `level` of the samples jumps up or down by a span",
    apply=_add_spikes,
    options=_SpikeOptions,
    bounds=(0, 1),
)
