"""A sensor's numeric columns, and their statistics under its default profile."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.sensor import Sensor
from .._types.signals import Signals, Truth
from .._types.timeline import Floats

# By `id`, because a sensor need not be hashable. Each generated profile would otherwise simulate the default again.
_statistics_by_sensor_id: dict[int, _DefaultStatistics] = {}


class _DefaultStatistics:
    """The cached statistics of one sensor."""

    def __init__(self) -> None:
        self.covariate_spans: dict[str, float] | None = None
        self.column_scales: dict[str, tuple[float, float]] = {}


class NumericColumns:
    """The numeric columns of one sensor. Each is parsed once."""

    def __init__(self, sensor: Sensor, signals: Signals) -> None:
        self._sensor = sensor
        self._signals = signals
        self._columns: dict[str, Floats] = {}

    def read_column(self, name: str) -> Floats:
        """Return one value of the column `name` for each raw row."""
        if name not in self._columns:
            self._columns[name] = _read_numeric_column(self._sensor.truth, self._signals, name, self._sensor.name)
        return self._columns[name]


def _read_numeric_column(truth: Truth, signals: Signals, name: str, where: str) -> Floats:
    """Return the covariate, target or other column `name`, with NaN for missing. `where` names the sensor in errors."""
    if name in signals.covariates:
        return signals.covariates[name]
    if name in truth.names and truth.targets is not None:
        if truth.task == "classification":
            raise SensorRobustError(f"The target {name!r} of {where} holds class labels. Select a numeric column.")
        column = truth.targets[:, truth.names.index(name)]
    elif name in truth.columns:
        column = np.asarray(truth.columns[name])
    else:
        raise build_unknown_name_error("column", name, [*signals.covariates, *truth.names, *truth.columns], where=where)
    values = _convert_to_floats(column, name, where)
    return np.where(np.isfinite(values), values, np.nan)


def _convert_to_floats(column: NDArray[Any], name: str, where: str) -> Floats:
    if column.dtype.kind in "biuf":
        return column.astype(float)
    # A recording's other columns are text, with "" for missing.
    labels, codes = np.unique(column.astype(str), return_inverse=True)
    numbers = []
    for label in labels.tolist():
        try:
            numbers.append(float(label or "nan"))
        except ValueError:
            raise SensorRobustError(
                f"The column {name!r} of {where} must be numeric, but contains {label!r}. Select a numeric column or, "
                "if that text marks a missing value, list it in `missing` of [sensor]."
            ) from None
    return np.array(numbers)[codes]


def measure_covariate_spans(sensor: Sensor, signals: Signals, row_mask: NDArray[np.bool_] | None) -> dict[str, float]:
    """Return each covariate's max − min over the training data, or else over the rows of `signals` in `row_mask`."""
    columns = signals.covariates
    training_sensor = sensor.training()
    if training_sensor:
        columns = training_sensor.read({}).covariates
    elif row_mask is not None:
        columns = {name: column[row_mask] for name, column in columns.items()}
    return {name: _measure_range(column) for name, column in columns.items()}


def get_default_covariate_spans(default_sensor: Sensor) -> dict[str, float]:
    """Return the covariate spans that apply under every profile of `default_sensor`."""
    statistics = _get_statistics(default_sensor)
    if statistics.covariate_spans is None:
        statistics.covariate_spans = measure_covariate_spans(default_sensor, default_sensor.read({}), None)
    return statistics.covariate_spans


def get_default_column_scale(default_sensor: Sensor, name: str) -> tuple[float, float]:
    """Return the mean and the range of the column `name` that apply under every profile of `default_sensor`."""
    column_scales = _get_statistics(default_sensor).column_scales
    if name not in column_scales:
        where = f"the default profile of {default_sensor.name}"
        column = _read_numeric_column(default_sensor.truth, default_sensor.read({}), name, where)
        column_range = _measure_range(column)
        if not column_range > 0:
            raise SensorRobustError(
                f"The column {name!r} is constant in {where}, whose range scales the level under every profile. "
                "Make it vary in `profile` of [sensor]."
            )
        column_scales[name] = float(np.nanmean(column)), column_range
    return column_scales[name]


def _measure_range(column: Floats) -> float:
    return float(np.fmax.reduce(column) - np.fmin.reduce(column))


def _get_statistics(sensor: Sensor) -> _DefaultStatistics:
    if id(sensor) not in _statistics_by_sensor_id:
        _statistics_by_sensor_id[id(sensor)] = _DefaultStatistics()
        weakref.finalize(sensor, _statistics_by_sensor_id.pop, id(sensor))
    return _statistics_by_sensor_id[id(sensor)]
