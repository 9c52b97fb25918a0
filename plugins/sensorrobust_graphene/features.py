"""The paper's features: resistances, their derivatives, and an energy term for each pair of channels."""

from itertools import combinations, pairwise

import numpy as np

from pytest_sensorrobust.plugin_api import Features, Signals

from .device import SAMPLE_SECONDS

ENERGY_WINDOW_ROWS = 50


def compute_features(signals: Signals) -> Features:
    """Compute the features causally. Each run is padded at its start with its first reading."""
    channels, readings = signals.channels, signals.values.T
    row_count = readings.shape[1]
    channel_pairs = list(combinations(range(len(channels)), 2))
    groups = {
        "resistances": channels,
        "derivatives": tuple(f"d{name}" for name in channels),
        "energy": tuple("E" + "".join(sorted(channels[index][1:] for index in pair)) for pair in channel_pairs),
    }
    names = tuple(name for group in groups.values() for name in group)
    table = np.empty((len(names), row_count))
    resistances, derivatives, energies = np.split(table, [len(channels), 2 * len(channels)])

    resistances[:] = readings
    np.subtract(readings[:, 1:], readings[:, :-1], out=derivatives[:, 1:])
    derivatives[:, signals.starts] = 0
    derivatives /= SAMPLE_SECONDS
    kernel = np.full(ENERGY_WINDOW_ROWS, SAMPLE_SECONDS)
    for start, stop in pairwise([*signals.starts, row_count]):
        for energy, (left_index, right_index) in zip(energies, channel_pairs, strict=True):
            product = readings[left_index, start:stop] * readings[right_index, start:stop]
            padded_product = np.concatenate([np.full(ENERGY_WINDOW_ROWS - 1, product[0]), product])
            energy[start:stop] = np.correlate(padded_product, kernel)
    return Features(names=names, values=table.T, groups={name: group for name, group in groups.items() if group})
