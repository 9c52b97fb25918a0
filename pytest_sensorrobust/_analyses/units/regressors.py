"""The functions of the targets on which a channel is regressed."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..._types.timeline import Floats, Indices

_WINDOW_LENGTHS = (4, 16, 64, 256, 1024)  # In rows. Moving averages of the gas model a sensor's response lag.


def select_window_lengths(max_length: int) -> tuple[int, ...]:
    """Return the moving-average window lengths up to `max_length` rows."""
    return tuple(length for length in _WINDOW_LENGTHS if length <= max_length)


def generate_gas_regressors(targets: Floats, starts: Indices, window_lengths: tuple[int, ...]) -> Iterator[Floats]:
    """Yield each gas and its trailing moving averages, each followed by its square root, which models saturation.

    Missing values are interpolated. The averages restart at each of `starts`.
    """
    segment_bounds = list(pairwise([*starts, len(targets)]))
    for concentrations in targets.T:
        finite_values = concentrations[np.isfinite(concentrations)]
        fill_value = 0.0
        if len(finite_values):
            fill_value = float(np.median(finite_values))
        segments = [_interpolate_missing(concentrations[start:stop], fill_value) for start, stop in segment_bounds]
        for window_length in (1, *window_lengths):
            moving_average = np.concatenate([_compute_moving_average(segment, window_length) for segment in segments])
            yield from (moving_average, np.sqrt(np.abs(moving_average)))


def _interpolate_missing(values: Floats, fill_value: float) -> Floats:
    """Interpolate non-finite `values` linearly. `fill_value` is used only if no value is finite."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return np.full(len(values), fill_value)
    rows = np.arange(len(values))
    return np.interp(rows, rows[is_finite], values[is_finite])


def _compute_moving_average(values: Floats, window_length: int) -> Floats:
    if window_length == 1:
        return values
    cumulative_sums = np.append(0, np.cumsum(values))
    window_starts = np.maximum(np.arange(len(values)) + 1 - window_length, 0)
    return (cumulative_sums[1:] - cumulative_sums[window_starts]) / window_length
