"""`early_life_drift` for a sensor that does not simulate it: applies the ageing of `material` to the readings."""

from typing import Any

import numpy as np

from pytest_sensorrobust.plugin_api import Channel, Floats, SensorRobustError, build_unknown_name_error

from .materials import REPLICAS

# A material name maps to its replica with the largest baseline growth, because later keys overwrite earlier ones.
_REPLICA_BY_MATERIAL = {
    replica.material.name: replica for replica in sorted(REPLICAS.values(), key=lambda replica: replica.baseline_growth)
}
_REPLICA_BY_NAME = _REPLICA_BY_MATERIAL | REPLICAS


def apply_early_life_drift(channel: Channel, level: float, options: Any) -> Floats:
    """Scale the baseline, and the response in ln(R/R0), by their change between day 1 and day 1 + `level`."""
    if options.material is None:
        material_names = ", ".join(_REPLICA_BY_MATERIAL)
        raise SensorRobustError(f"early_life_drift on this sensor requires `material`, one of: {material_names}.")
    if options.material not in _REPLICA_BY_NAME:
        raise build_unknown_name_error("material", options.material, _REPLICA_BY_NAME, where="early_life_drift")
    baseline = channel.baseline
    if baseline is None:
        baseline = _estimate_baseline(channel)
    if np.any(channel.values <= 0) or np.any(baseline <= 0):
        min_value = np.nanmin(np.append(channel.values, baseline))
        raise SensorRobustError(
            f"early_life_drift requires resistances greater than 0, got a minimum of {min_value:g} in channel "
            f"{channel.name!r} or its baseline. Record it as a resistance, or exclude it with the operator's "
            "`channels`."
        )
    replica = _REPLICA_BY_NAME[options.material]
    exponent = replica.compute_log_response(1 + level) / replica.compute_log_response(1)
    baseline_factor = replica.compute_baseline_factor(1 + level)
    return np.asarray(channel.values * baseline_factor * (channel.values / baseline) ** (exponent - 1))


def _estimate_baseline(channel: Channel) -> Floats:
    """Return, for each row, the first valid reading of its sequence, which is the paper's R0."""
    valid_rows = np.flatnonzero(~np.isnan(channel.values))
    first_readings = np.append(channel.values[valid_rows], np.nan)[np.searchsorted(valid_rows, channel.starts)]
    return np.repeat(first_readings, np.diff(channel.starts, append=len(channel.values)))
