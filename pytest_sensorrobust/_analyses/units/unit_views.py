"""Views of single units of a fleet, and content hashes that order them reproducibly."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..._types.sensor import Sensor
from ..._types.signals import Features, Signals, Truth
from ..._types.timeline import Floats, Indices, split_by_unit


class UnitView(Sensor):
    """A subset of the rows of `source`, presented as a single device with the same features."""

    def __init__(self, source: Sensor, signals: Signals, truth: Truth, name: str) -> None:
        self._source, self._signals = source, signals
        self.user_features = source.user_features
        self.name, self.truth, self.seed, self.files = name, truth, source.seed, source.files

    def read(self, device: Mapping[str, Floats]) -> Signals:
        return self._signals

    def features(self, signals: Signals) -> Features:
        return self._source.features(signals)

    def training(self) -> Sensor | None:
        if self.truth.is_training is None or not self.truth.is_training.any():
            return None
        rows = np.flatnonzero(self.truth.is_training)
        return UnitView(self._source, self._signals.take(rows), self.truth.take(rows), f"training rows of {self.name}")


def extract_unit(sensor: Sensor, signals: Signals, unit_name: str | None) -> UnitView:
    """Return a view of all rows of one unit; `unit_name` is None for a single device. Training rows stay unscored."""
    fleet_truth = sensor.truth
    unit_slice = split_by_unit(fleet_truth.units, len(signals.values))[unit_name]
    rows = np.arange(unit_slice.start, unit_slice.stop)
    is_training = None
    if fleet_truth.is_training is not None:
        is_training = fleet_truth.is_training[unit_slice]
    truth = replace(
        fleet_truth.take(rows),
        is_training=is_training,
        trained_until=fleet_truth.trained_until,
        units={},
        trained_units=(),
        skip_units=(),
    )
    view_name = sensor.name
    if unit_name:
        view_name = f"unit {unit_name} of {sensor.name}"
    return UnitView(sensor, signals.take(rows), truth, view_name)


def hash_rows(values: Floats) -> NDArray[np.uint64]:
    """Return a hash of each row that is independent of the column order."""
    bits = np.nan_to_num(values + 0.0).view(np.uint64)
    return hash_integers(np.add.reduce(hash_integers(bits), axis=1))


def compute_fingerprint(values: Floats) -> int:
    """Return a content hash of `values`: a sort key for units or files that is independent of their names and order."""
    return int(hash_rows(values).sum())


def hash_integers(integers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Map `integers` to hashes that are uniformly distributed over 64 bits."""
    mixed_bits = (integers ^ (integers >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed_bits ^ (mixed_bits >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


def get_clock_starts(truth: Truth) -> Indices:
    """Return the first row of each block of rows that share a clock: a unit if `time` holds dates, else a file."""
    if truth.time is not None and truth.time.dtype.kind == "M":
        return np.array(list(truth.units.values()) or [0], np.intp)
    return truth.file_starts
