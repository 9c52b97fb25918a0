"""The age of a row: the time from the end of training to its measurement."""

from collections.abc import Mapping

import numpy as np

from .._types.errors import SensorRobustError
from .._types.signals import Truth
from .._types.timeline import Floats, Indices, convert_to_seconds, split_by_unit

_EPSILON_SECONDS = 1e-5
_MAX_ROWS_FOR_MEDIAN_STEP = 1000


def compute_period_seconds(truth: Truth, rows: Indices | slice) -> Floats:
    """Return the time, in seconds, that assigns each of `rows` to a period.

    With `stamp == "end"`, a mean whose timestamp is on a period boundary belongs to the earlier period.
    """
    assert truth.time is not None
    seconds = convert_to_seconds(truth.time[rows])
    if truth.stamp == "end":
        return seconds - _EPSILON_SECONDS
    return seconds


def compute_age_origins(truth: Truth, scored_rows: Indices) -> dict[str | None, float]:
    """Return the time of age 0 for each unit, in seconds: `trained_until`, or else the unit's first scored row."""
    if truth.time is None:
        raise SensorRobustError(
            "Computing the age of a row requires timestamps, but the sensor has none. Set `time` in [sensor]."
        )
    origin_by_unit = {}
    for unit_name, unit_slice in split_by_unit(truth.units, scored_rows).items():
        timestamps = truth.time[scored_rows[unit_slice]]
        if timestamps.dtype.kind != "M" and (np.diff(timestamps) < 0).any():
            raise SensorRobustError(
                "The values of `time` have no dates and restart, so the age of a row is undefined. Add dates to them "
                'or, if each file is one device, set unit_id = "file".'
            )
        if truth.trained_until is not None:
            origin = float(convert_to_seconds(np.asarray(truth.trained_until)))
        elif len(timestamps):
            origin = float(convert_to_seconds(timestamps.min()))
            # The first averaging interval starts one step before its timestamp.
            if truth.stamp == "end" and len(timestamps) > 1:
                seconds = np.sort(convert_to_seconds(timestamps[:_MAX_ROWS_FOR_MEDIAN_STEP]))
                origin -= float(np.median(np.diff(seconds)))
        else:
            origin = 0.0
        origin_by_unit[unit_name] = origin
    return origin_by_unit


def compute_ages(truth: Truth, rows: Indices, origin_by_unit: Mapping[str | None, float]) -> Floats:
    """Return the age of each of `rows`, in seconds. `rows` must be in ascending order."""
    seconds = compute_period_seconds(truth, rows)
    for unit_name, unit_slice in split_by_unit(truth.units, rows).items():
        seconds[unit_slice] -= origin_by_unit[unit_name]
    return np.maximum(seconds, 0, out=seconds)
