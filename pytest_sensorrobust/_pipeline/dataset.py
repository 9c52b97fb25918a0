"""A sensor's rows as the inputs and targets of a training set."""

from .._types.errors import SensorRobustError
from .._types.sensor import Sensor
from .._types.signals import Dataset, Features
from .label_decoding import restore_label_types
from .perturber import read_signals
from .row_selection import ScoredRows, extract_windows, is_present, select_rows, take_rows


def build_dataset(sensor: Sensor, window: int | None) -> Dataset:
    """Return the unperturbed rows of `sensor` that have every target."""
    signals = read_signals(sensor)
    features = sensor.features(signals)
    return extract_dataset(sensor, features, select_rows(sensor, signals, features.values, window), window)


def extract_dataset(sensor: Sensor, features: Features, rows: ScoredRows, window: int | None) -> Dataset:
    """Return those of `rows` that have every target."""
    if sensor.truth.targets is None:
        raise SensorRobustError(f"{sensor.name} has no target to train on. Set `target`.")
    targets = sensor.truth.targets[rows.raw_indices]
    has_all_targets = is_present(targets).all(axis=1)
    if not has_all_targets.any():
        raise SensorRobustError(f"No row of {sensor.name} has every target. Train on one `target` at a time.")
    return Dataset(
        inputs=extract_windows(take_rows(features.values, rows.input_rows), rows.window_ends[has_all_targets], window),
        targets=restore_label_types(targets[has_all_targets]),
        feature_names=features.names,
    )
