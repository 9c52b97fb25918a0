"""Physics common to adsorption sensors: Langmuir kinetics, and the effect of ageing on the site classes.

Time is the last axis of every array.
"""

from dataclasses import dataclass

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError

_MIN_DIVISOR = 1e-150


@dataclass(frozen=True, eq=False)
class AffineMap:
    """Maps the state at the start of a time step to `scale * state + offset`."""

    scale: Floats
    offset: Floats

    def __call__(self, state: Floats) -> Floats:
        return self.scale * state + self.offset

    def append_map(self, next_map: AffineMap) -> AffineMap:
        """Return the composition that applies this map and then `next_map`."""
        return AffineMap(next_map.scale * self.scale, next_map(self.offset))


def solve_langmuir_step(
    on_rate: Floats | float, off_rate: Floats | float, duration: Floats | float
) -> tuple[AffineMap, AffineMap]:
    """Solve dθ/dt = on_rate·(1−θ) − off_rate·θ exactly. Return the maps to the final θ and to the mean θ."""
    # With a zero rate or duration, the clamped divisors give the limit of the formulae.
    total_rate = np.maximum(np.add(on_rate, off_rate), _MIN_DIVISOR)
    equilibrium = on_rate / total_rate
    decay_exponent = np.maximum(total_rate * duration, _MIN_DIVISOR)
    settled_fraction = -np.expm1(-decay_exponent)
    mean_scale = settled_fraction / decay_exponent
    end_map = AffineMap(1 - settled_fraction, equilibrium * settled_fraction)
    mean_map = AffineMap(mean_scale, equilibrium * (1 - mean_scale))
    return end_map, mean_map


def compute_start_states(step_maps: AffineMap, initial_state: Floats | float = 0.0) -> Floats:
    """Return the state before each of the consecutive `step_maps`. `initial_state` has no time axis."""
    scale, offset = np.broadcast_arrays(step_maps.scale, step_maps.offset)
    states = np.empty(offset.shape)
    states[..., 0] = initial_state
    step_count = offset.shape[-1]
    if step_count == 1:
        return states

    # A prefix scan: composing adjacent maps halves the series, so it takes linear time with no loop and no division.
    even, odd = slice(0, step_count - 1, 2), slice(1, None, 2)
    even_maps = AffineMap(scale[..., even], offset[..., even])
    if step_count > 2:
        pair_maps = even_maps.append_map(AffineMap(scale[..., odd], offset[..., odd]))
        states[..., even] = compute_start_states(pair_maps, initial_state)
        if step_count % 2:
            states[..., -1] = pair_maps.scale[..., -1] * states[..., -3] + pair_maps.offset[..., -1]
    states[..., odd] = even_maps(states[..., even])
    return states


def shift_splitting_factor(site_fractions: Floats, level: float) -> Floats:
    """Scale the last (strongest-binding) of `site_fractions` by 1 + `level`, and the others to preserve the sum."""
    strong_fraction, weak_fraction = float(site_fractions[-1]), float(site_fractions[:-1].sum())
    if strong_fraction * level > weak_fraction:
        max_level = np.floor(weak_fraction / strong_fraction * 1000) / 1000
        raise SensorRobustError(
            f"splitting_factor_shift({level:g}) would make the strong-binding sites exceed the total site count. "
            f"Use a level of at most {max_level:g}."
        )
    shifted_fractions = site_fractions.copy()
    if weak_fraction:
        shifted_fractions *= 1 - strong_fraction * level / weak_fraction
    shifted_fractions[-1] = strong_fraction * (1 + level)
    return shifted_fractions


def compute_dose_fraction(concentration: Floats, duration: Floats | float = 1.0) -> Floats:
    """Return the cumulative gas dose at the end of each step, as a fraction of the total dose."""
    dose = np.cumsum(concentration * duration)
    if dose[-1] > 0:
        return dose / dose[-1]
    return dose


def compute_responsive_fraction(blocking_level: float, poisoning_level: float, dose_fraction: Floats) -> Floats | float:
    """Return the fraction of sites that still respond. Poisoning grows in proportion to `dose_fraction`."""
    if not poisoning_level:
        return 1 - blocking_level
    return (1 - blocking_level) * (1 - poisoning_level * dose_fraction)
