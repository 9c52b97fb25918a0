"""Convert a table of readings to the phases of a profile."""

import numpy as np
import pandas as pd

from .errors import SensorRobustError, build_unknown_name_error
from .timeline import Floats


def convert_frame_to_phases(frame: pd.DataFrame, time: str) -> dict[str, list[tuple[float, float, float]]]:
    """Return a ramp between each two readings of each column. The last row lasts as long as the one before it."""
    if not isinstance(frame, pd.DataFrame):
        raise SensorRobustError(f"`frame` must be a DataFrame, got a {type(frame).__name__}.")
    if time not in frame.columns and time in frame.index.names:
        frame = frame.reset_index(time)
    if time not in frame.columns:
        raise build_unknown_name_error("column", time, map(str, frame.columns), where="the profile's frame")
    if len(frame) < 2 or not frame.columns.is_unique:
        raise SensorRobustError(
            f"A profile's frame needs 2 rows and unique column names, got {len(frame)} and {list(frame.columns)}."
        )
    seconds = _convert_to_seconds(frame[time])
    stop_seconds = 2 * seconds[-1] - seconds[-2]
    return {str(name): _convert_column(frame[name], seconds, stop_seconds) for name in frame.columns if name != time}


def _convert_to_seconds(times: pd.Series) -> Floats:
    if times.dtype.kind not in "mMiuf":
        raise SensorRobustError(
            f"The column {times.name!r} must hold dates, timedeltas or seconds, got {times.iloc[0]!r}. "
            "Convert it with pandas.to_datetime."
        )
    elapsed = times - times.iloc[0]
    if times.dtype.kind in "mM":
        elapsed = elapsed.dt.total_seconds()
    seconds: Floats = elapsed.to_numpy(float, na_value=np.nan).round(6)
    is_ascending = np.diff(seconds) > 0
    if not is_ascending.all():
        index = int(is_ascending.argmin())
        raise SensorRobustError(
            f"The column {times.name!r} must be strictly ascending, got {times.iloc[index]} and then "
            f"{times.iloc[index + 1]}. Sort the frame, and drop blank and duplicate times."
        )
    return seconds


def _convert_column(column: pd.Series, seconds: Floats, stop_seconds: float) -> list[tuple[float, float, float]]:
    if column.dtype.kind not in "iuf" or column.isna().all():
        raise SensorRobustError(
            f"The column {column.name!r} must hold numbers, got {column.iloc[0]!r}. Select only the time and the "
            "sensor's quantities."
        )
    values = column.to_numpy(float, na_value=np.nan)
    has_value = ~np.isnan(values)
    knot_seconds = np.unique(np.concatenate([[0], seconds[has_value], [stop_seconds]]))
    knot_values = np.interp(knot_seconds, seconds[has_value], values[has_value])
    is_inside_hold = np.zeros(len(knot_values), bool)
    is_inside_hold[1:-1] = (knot_values[:-2] == knot_values[1:-1]) & (knot_values[1:-1] == knot_values[2:])
    knot_seconds, knot_values = knot_seconds[~is_inside_hold], knot_values[~is_inside_hold]
    return list(zip(np.diff(knot_seconds).tolist(), knot_values[:-1].tolist(), knot_values[1:].tolist(), strict=True))
