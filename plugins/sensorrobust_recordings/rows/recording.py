"""The sensor kind "recording"."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from pytest_sensorrobust.plugin_api import (
    Floats,
    RecordedTruth,
    Sensor,
    SensorRequest,
    SensorRobustError,
    Signals,
    Truth,
)

from .._options import RecordingOptions, parse_source_options
from ..readers.cell_patterns import Mask
from ..readers.files import find_files, find_source_files
from .absent_rows import insert_absent_rows
from .leakage import validate_no_leakage
from .loading import RowLoader, load_with_per_file_fallback
from .reference import ReferenceReadings
from .rows import LazyColumns, RowSelection
from .segments import read_target
from .span_and_baseline import compute_baseline, measure_span
from .training import (
    exclude_training_files,
    resolve_skipped_units,
    resolve_unit_names,
    split_rows,
    validate_no_lost_units,
)
from .where_selection import validate_where

_MAX_LISTED_FILES = 3
_INPUT_ORDER_MESSAGE = (
    "{} and {} hold the inputs in different orders, so a glob cannot tell in which order the model takes them. "
    "List them by name in `channels` and `covariates`, in the model's order."
)


@dataclass(eq=False, repr=False)
class Recording(Sensor):
    """Recorded signals. Only signal operators, and signal-level fallbacks of device operators, can perturb them."""

    name: str
    signals: Signals
    truth: Truth
    seed: int = 0
    files: tuple[Path, ...] = ()
    left_out: Mapping[str, int] = field(default_factory=dict)
    trained_on: Recording | None = None
    training_rows: Mask | None = None

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.truth.build_timeline(self.signals).logged_rows):,} rows>"

    def read(self, device: Mapping[str, Floats]) -> Signals:
        return self.signals

    def training(self) -> Sensor | None:
        if self.training_rows is None:
            return self.trained_on
        row_indices = np.flatnonzero(self.training_rows)
        return replace(
            self,
            name=f"training rows of {self.name}",
            signals=self.signals.take(row_indices),
            truth=replace(self.truth.take(row_indices), trained_units=(), skip_units=()),
            training_rows=None,
        )


def load_recording(request: SensorRequest) -> Recording:
    """Load the recording that `request.options`, the `[sensor]` table, describes."""
    return load_with_per_file_fallback(request.base_directory, partial(_load_sources, request))


def _load_sources(request: SensorRequest, loader: RowLoader) -> Recording:
    """Load the scored rows, and the reference readings and training files if the options name any."""
    options = parse_source_options(RecordingOptions, request.options, "[sensor]")
    base_directory = request.base_directory
    scored_files = find_source_files(options, base_directory, "A recording")
    _validate_options(options)
    reference = None
    if options.reference is not None:
        reference = ReferenceReadings(options, loader)
        options = replace(options, target=[])  # The target columns are in the reference's files.
    training_files: list[Path] = []
    if options.trained_on is not None:
        training_files = find_files(options.trained_on, base_directory, "trained_on")
    if training_files:
        scored_files = exclude_training_files(scored_files, training_files, options.path, base_directory)

    rows = loader.load_rows(scored_files, options)
    training_rows = None
    if training_files:
        training_rows = loader.load_rows(training_files, options, columns_from=rows)
    if options.where:
        validate_where([selection.where for selection in (rows, training_rows) if selection and selection.where])
        validate_no_lost_units(rows)
    input_orders = rows.input_orders
    recording = _build_recording(rows, reference, request.seed)
    recording.files = (*scored_files, *training_files)
    if reference:
        reference.validate_overlap(rows, recording.truth.targets)
        recording.files += tuple(reference.files)
    if training_rows:
        training_rows = replace(training_rows, options=replace(rows.options, skip_units=[]))
        input_orders = {**training_rows.input_orders, **input_orders}
        training = _build_recording(training_rows, reference, request.seed)
        validate_no_leakage(rows, recording.signals.values, training_rows, training.signals.values)
        recording.signals = replace(
            recording.signals,
            span=training.signals.span,
            validate_span=training.signals.validate_span,
            measure_span=None,
        )
        recording.trained_on = training
    if len(input_orders) > 1:
        first_file, second_file, *_ = input_orders.values()
        recording.signals = replace(recording.signals, order_error=_INPUT_ORDER_MESSAGE.format(first_file, second_file))
    pa.default_memory_pool().release_unused()
    _add_absent_rows(recording, rows, reference, training_rows)
    return recording


def _add_absent_rows(
    recording: Recording, rows: RowSelection, reference: ReferenceReadings | None, training_rows: RowSelection | None
) -> None:
    expansion = insert_absent_rows(recording.signals, recording.truth, rows, reference, training_rows)
    if expansion is None:
        return
    recording.signals, recording.truth, source_rows = expansion
    if recording.training_rows is not None:
        assert recording.truth.is_training is not None
        recording.training_rows = recording.training_rows[source_rows] & recording.truth.is_training


def _validate_options(options: RecordingOptions) -> None:
    if options.trained_on is not None and (options.trained_until is not None or options.trained_units):
        other_key = "trained_units" if options.trained_units else "trained_until"
        raise SensorRobustError(
            f"`trained_on` and `{other_key}` both define the training data and are mutually exclusive. Remove one of "
            "them."
        )
    if not options.channels:
        raise SensorRobustError(
            "A recording requires `channels`. Set it to the columns that contain the sensor's raw signals."
        )
    if options.max_gap is not None and not options.time and options.data is None:
        raise SensorRobustError(
            f"`max_gap` requires `time`, got max_gap={options.max_gap!r} without it. Set `time` to the time column, "
            "or remove `max_gap`."
        )


def _build_recording(rows: RowSelection, reference: ReferenceReadings | None, seed: int) -> Recording:
    options = rows.options
    split = split_rows(rows)
    values = rows.consume_numeric_columns(options.channels)
    signals = Signals(
        channels=tuple(options.channels),
        values=values,
        span=np.empty(0),  # Its validation needs the targets.
        baseline=compute_baseline(options.baseline, values, rows.sequence_starts, options.channels),
        covariates=dict(zip(options.covariates, rows.consume_numeric_columns(options.covariates).T, strict=True)),
        starts=rows.segment_starts,
        sequence_starts=rows.sequence_starts,
    )
    target_names = options.target
    targets = None
    excluded_counts = +rows.excluded_counts
    if options.target:
        targets = np.stack([read_target(rows, name) for name in options.target]).T
    if reference:
        target_names = reference.target_names
        targets = reference.compute_targets(rows, signals)
        excluded_counts += Counter(reference.excluded_counts)
    span, validate_span = measure_span(rows, values, targets, split.training_mask)
    signals = replace(signals, span=span, validate_span=validate_span)
    if split.training_mask is None:
        signals = replace(signals, measure_span=partial(measure_span, rows, values, targets))
    truth = RecordedTruth(
        names=tuple(target_names),
        targets=targets,
        task=options.task,
        target_unit=options.target_unit,
        time=rows.timestamps.convert_to_local_times() if rows.timestamps else None,
        is_training=split.unscored_mask,
        trained_until=split.trained_until,
        stamp=reference.sensor_stamp if reference else "instant",
        file_starts=rows.part_starts,
        units=rows.unit_starts,
        trained_units=resolve_unit_names(rows, "trained_units"),
        skip_units=resolve_skipped_units(rows),
        per_exposure=options.exposure is not None,
        columns=LazyColumns(rows),
        is_time_column=partial(rows.is_same_column, options.time),
        is_unit_column=partial(rows.is_same_column, [options.unit_id]),
        convert_time=rows.timestamps.build_time_converter() if rows.timestamps else None,
        excluded=rows.full_log.compute_excluded_time() if rows.full_log else None,
    )
    return Recording(
        name=_format_recording_name(rows),
        signals=signals,
        truth=truth,
        seed=seed,
        files=tuple(rows.files),
        left_out=dict(excluded_counts),
        training_rows=split.training_mask,
    )


def _format_recording_name(rows: RowSelection) -> str:
    file_names = [name for table in rows.tables for name in table.line_offsets]
    if len(file_names) > _MAX_LISTED_FILES:
        return f"recording {file_names[0]} and {len(file_names) - 1} more files"
    return f"recording {', '.join(file_names)}"
