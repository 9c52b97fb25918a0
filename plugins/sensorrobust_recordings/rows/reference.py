"""Co-location: join the readings of a reference analyser to the sensor's rows by time."""

from dataclasses import fields, replace

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError, Signals

from .._options import RecordingOptions, ReferenceOptions, SourceOptions, parse_source_options
from ..readers.column_names import normalise_name
from ..readers.files import find_source_files
from ..timestamps.types import Microseconds, validate_same_clock
from .gas_readings import MIDPOINT_OFFSETS, GasReadings
from .loading import RowLoader
from .rows import RowSelection
from .segments import parse_max_gap
from .where_selection import validate_where

_TABLE_NAME = "[sensor.reference]"


class ReferenceReadings:
    """The readings of `[sensor.reference]`, sorted by time."""

    def __init__(self, sensor_options: RecordingOptions, loader: RowLoader) -> None:
        options = parse_source_options(ReferenceOptions, sensor_options.reference or {}, _TABLE_NAME)
        _validate_reference_options(sensor_options, options)
        self.files = find_source_files(options, loader.base_directory, _TABLE_NAME)
        source_options = {field.name: getattr(options, field.name) for field in fields(SourceOptions)}
        rows = loader.load_rows(self.files, RecordingOptions(**source_options, target=sensor_options.target))
        if rows.timestamps is None:
            raise SensorRobustError(f"{_TABLE_NAME} requires `time`, to join its readings to the sensor's rows.")
        if rows.where:
            validate_where([rows.where])
        self.sensor_stamp = options.sensor_stamp
        self.target_names = rows.options.target
        self.excluded_counts = {f"{reason} of the reference": count for reason, count in rows.excluded_counts.items()}
        order = np.argsort(rows.microseconds, kind="stable")
        self._timestamps = replace(rows.timestamps, microseconds=rows.microseconds[order])
        values = rows.consume_numeric_columns(self.target_names)[order]
        self._series = [
            GasReadings(self._timestamps.microseconds, column, options, _list_excluded_times(rows, index))
            for index, column in enumerate(values.T)
        ]

    def compute_targets(self, rows: RowSelection, signals: Signals) -> Floats:
        """Return an array of shape (rows, targets), with NaN where the reference has no reading for a row's time."""
        if rows.timestamps is None:
            raise SensorRobustError(f"{_TABLE_NAME} requires `time` in [sensor] too, to join its readings to the rows.")
        validate_same_clock(rows.timestamps, self._timestamps, "[sensor]", _TABLE_NAME)
        if not rows.has_dates and max(len(rows.files), len(self.files)) > 1:
            raise SensorRobustError(
                f"Multiple files cannot be joined to {_TABLE_NAME} by timestamps without dates, got {len(rows.files)} "
                f"sensor files and {len(self.files)} reference files. Add the date to `time`."
            )
        if rows.full_log:
            local_steps, nominal_steps = (steps[rows.full_log.kept_rows] for steps in rows.full_log.timeline.steps)
        else:
            local_steps, nominal_steps = rows.build_timeline().steps
        # A slower rate is the logger's own only if `max_gap` allows it. Otherwise rows are lost.
        steps = np.where(local_steps <= parse_max_gap(rows), local_steps, nominal_steps)
        targets = self.join_readings(rows.microseconds, steps)
        self._validate_no_target_leakage(targets, signals)
        return targets

    def join_readings(self, microseconds: Microseconds, steps: Microseconds) -> Floats:
        """Return the targets of rows with the times `microseconds` and the nominal time `steps`."""
        midpoints = microseconds + np.round(MIDPOINT_OFFSETS[self.sensor_stamp] * steps).astype(np.int64)
        return np.array([series.join_readings(midpoints, steps) for series in self._series]).T

    def list_boundaries(self) -> Microseconds:
        """Return the ascending times at which a reading is taken, or its period starts or stops."""
        return np.unique(np.concatenate([times for series in self._series for times in series.list_boundaries()]))

    def validate_overlap(self, rows: RowSelection, targets: Floats | None) -> None:
        """Raise if the join gave no row a target."""
        if rows.timestamps and targets is not None and np.isnan(targets).all():
            raise SensorRobustError(
                f"No reading of {_TABLE_NAME} matches the time of a sensor row. The sensor covers "
                f"{rows.timestamps.format_range()}, and the reference {self._timestamps.format_range()}. Check `time`, "
                "`time_format` and `utc_offset` of both."
            )

    def _validate_no_target_leakage(self, targets: Floats, signals: Signals) -> None:
        """Raise if an input has both the name and the values of a target. An equal name alone is allowed."""
        inputs = {**dict(zip(signals.channels, signals.values.T, strict=True)), **signals.covariates}
        for target_name, target in zip(self.target_names, targets.T, strict=True):
            for input_name, input_values in inputs.items():
                if normalise_name(input_name) != normalise_name(target_name):
                    continue
                difference = np.abs(input_values - target)
                if (difference == 0).any() and not (difference > 0).any():
                    raise SensorRobustError(
                        f"The input {input_name!r} equals the readings of {_TABLE_NAME}, which leaks the target to "
                        "the model. Remove it from `channels` and `covariates`."
                    )


def _list_excluded_times(rows: RowSelection, target_index: int) -> Microseconds:
    """Return the times of the readings of one gas that `where` excludes."""
    if rows.where is None:
        return np.zeros(0, np.int64)
    return rows.where.rows.microseconds[rows.where.rows.has_time & rows.where.has_targets[target_index]]


def _validate_reference_options(sensor_options: RecordingOptions, options: ReferenceOptions) -> None:
    if not sensor_options.target:
        raise SensorRobustError(
            f"{_TABLE_NAME} requires `target` in [sensor]. Set it to the reference analyser's column."
        )
    if sensor_options.task != "regression" or sensor_options.exposure:
        raise SensorRobustError(
            f"{_TABLE_NAME} provides one concentration per row, so it requires regression without exposures, got "
            f"task={sensor_options.task!r} and exposure={sensor_options.exposure!r}. Remove `task` and `exposure`, or "
            f"remove {_TABLE_NAME}."
        )
    if options.duplicates == "keep" or options.order == "file":
        raise SensorRobustError(
            f"{_TABLE_NAME} requires unique, sorted timestamps, got duplicates={options.duplicates!r} and "
            f'order={options.order!r}. `duplicates` must not be "keep", and `order` must not be "file".'
        )
