"""The sensor that a twin is fitted to, and replays."""

import hashlib
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pytest_sensorrobust import load_sensor
from pytest_sensorrobust.plugin_api import Sensor, SensorRobustError, Signals

from .conditions import MAX_ROWS, Conditions


@dataclass(frozen=True, kw_only=True, eq=False)
class Recording:
    """The sensor of a spec, with its unperturbed signals."""

    sensor: Sensor
    signals: Signals
    conditions: Conditions
    has_features: bool

    def compute_sha256(self) -> str:
        """Hash the parsed inputs of the fit, so that line endings and separators do not affect the digest."""
        digest = hashlib.sha256("\n".join(self.signals.channels).encode())
        for array in self.signals.values, self.conditions.concentration, self.conditions.history.step_s:
            digest.update(np.nan_to_num(array, nan=np.inf).astype("<f8").tobytes())
        return digest.hexdigest()


def load_recording(spec: Path) -> Recording:
    """Load the sensor of `spec`, and validate that a twin can be fitted to it."""
    try:
        sensor_table = dict(tomllib.loads(spec.read_text(encoding="utf-8-sig"))["sensor"])
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise SensorRobustError(
            f"Cannot read a [sensor] table from {spec}: {error}. Pass a spec that has a [sensor] table."
        ) from None
    # Loading a twin here could recurse without end.
    if spec.suffix.lower() != ".toml" or sensor_table.get("kind") == "twin":
        raise SensorRobustError(
            f"The spec must be a .toml file that describes the recording, not a twin, got {spec.name} with "
            f"kind={sensor_table.get('kind')!r}."
        )
    sensor = load_sensor(spec)
    truth = sensor.truth
    if truth.targets is None or truth.task != "regression" or len(truth.names) != 1 or truth.per_exposure:
        raise SensorRobustError(
            f"A twin requires the concentration of one gas in each row, got target={list(truth.names)}, "
            f"task={truth.task!r} and per_exposure={truth.per_exposure}. In {spec.name}, set `target` to that one "
            "column, and remove `task` and `exposure`."
        )
    row_count = len(truth.targets)
    if row_count > MAX_ROWS:
        raise SensorRobustError(
            f"The recording of a twin must have at most {MAX_ROWS:,} rows, got {row_count:,} in {sensor.name}. "
            "Use a subset of the rows."
        )
    signals = sensor.read({})
    time, is_training, concentration = truth.time, truth.is_training, truth.targets[:, 0]
    if time is None:
        time = np.arange(float(row_count))
    if is_training is None:
        is_training = np.zeros(row_count, bool)
    if truth.absent:  # A twin has the rows of the log.
        rows = truth.build_timeline(signals).logged_rows
        signals = replace(signals.take(rows), starts=np.searchsorted(rows, signals.starts))
        time, is_training, concentration = time[rows], is_training[rows], concentration[rows]
    conditions = Conditions(
        time=time,
        concentration=concentration,
        starts=signals.starts,
        sequence_starts=signals.get_sequence_starts(),
        is_training=is_training,
        covariates=signals.covariates,
    )
    return Recording(sensor=sensor, signals=signals, conditions=conditions, has_features="features" in sensor_table)
