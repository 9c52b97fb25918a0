"""Use a sensor's data outside a check: as a DataFrame, as a training set, or to train a reference model."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from .._analyses.units.virtual import build_virtual_training_units
from .._loading.registry import get_registry
from .._loading.sensors import DEFAULT_KIND, load_sensor
from .._pipeline.dataset import extract_dataset
from .._pipeline.perturber import Perturber, read_signals
from .._pipeline.restarts import find_restart_rows, insert_restarts, list_restart_levels
from .._pipeline.row_selection import mark_rows_under_test, select_rows
from .._types.errors import IneffectivePerturbationError, SensorRobustError
from .._types.extensions import Trainer
from .._types.perturbation import Perturbation
from .._types.profile import ProfileLike
from .._types.sensor import Sensor, apply_profile
from .._types.signals import Dataset, Signals
from .._types.timeline import Indices
from .._verdict.unit_evaluators import MAX_UNITS
from .training_profiles import apply_training_profiles, list_training_profiles

if TYPE_CHECKING:
    import pandas as pd

# No check evaluates a unit with such an index, so training units never leak into a check.
_TRAINING_UNIT_START_INDEX = 1_000_000
_MAX_INPUT_VALUES = 500_000_000


def make_dataset(
    sensor: Sensor,
    *perturbations: Perturbation,
    window: int | None = None,
    units: int | None = None,
    profile: ProfileLike | None = None,
    profiles: Any = None,
    count: int | None = None,
) -> Dataset:
    """Return the inputs and targets of the rows that have every target, shaped for a model with this `window`.

    If `units` is set, concatenate the rows of that number of virtual or simulated units. Virtual units
    require three trained units. `profiles` is a strategy: each unit then runs through `count` of its profiles, 100 by
    default.
    """
    if sensor is None:
        raise SensorRobustError(
            "make_dataset() takes a sensor, got None. training() returns None without `trained_until`, `trained_units` "
            "or `trained_on`, and for the sensor that `train` gets, which is the training data itself."
        )
    if sensor.truth.targets is None:
        raise SensorRobustError(f"{sensor.name} has no target to train on. Set `target`.")
    if window is not None and (not isinstance(window, int) or window < 1):
        raise SensorRobustError(f"`window` must be a positive integer number of rows, got {window!r}.")
    if units is not None and (
        isinstance(units, bool) or not isinstance(units, Integral) or not 1 <= units <= MAX_UNITS
    ):
        raise SensorRobustError(f"`units` must be an integer from 1 to {MAX_UNITS:,}, got {units!r}.")
    if (profile is not None and profiles is not None) or (count is not None and profiles is None):
        raise SensorRobustError("make_dataset() takes either `profile`, or `profiles` with an optional `count`.")

    default_sensor = None if profile is None and profiles is None else sensor
    sources: Iterable[Sensor] = [apply_profile(sensor, profile)]
    source_count = units or 1
    if profiles is not None:
        training_profiles = list_training_profiles(profiles, count, sensor.seed)
        sources = apply_training_profiles(sensor, training_profiles)
        source_count *= len(training_profiles)
    if units is not None:
        sources = (unit for source in sources for unit in _build_training_units(source, units))

    datasets: list[Dataset] = []
    ineffective_counts = Counter[str]()
    for source in sources:
        faults = perturbations
        while True:
            try:
                datasets.append(_build_dataset(source, faults, window, default_sensor))
                break
            except IneffectivePerturbationError as error:  # Such as gain drift in a generated profile without gas.
                ineffective_counts[error.operator_name] += 1
                if profiles is None or ineffective_counts[error.operator_name] >= source_count:
                    raise
                faults = tuple(fault for fault in faults if fault.operator.name != error.operator_name)
        if source_count > 1 and (value_count := datasets[0].inputs.size * source_count) > _MAX_INPUT_VALUES:
            raise SensorRobustError(
                f"units={units} and count={count} give {value_count:,} input values; the maximum is "
                f"{_MAX_INPUT_VALUES:,}. Reduce `units` or `count`."
            )
    return _concatenate_datasets(datasets)


def _build_training_units(sensor: Sensor, unit_count: int) -> Iterable[Sensor]:
    unit_indices = range(_TRAINING_UNIT_START_INDEX, _TRAINING_UNIT_START_INDEX + unit_count)
    if sensor.truth.units:
        return build_virtual_training_units(sensor, unit_indices)
    return (sensor.unit(index).with_seed(sensor.seed) for index in unit_indices)


def _compute_model_signals(
    perturber: Perturber,
    sensor: Sensor,
    perturbations: Sequence[Perturbation],
    scored_rows: Indices,
    window: int | None = None,
) -> tuple[Signals, Indices | None]:
    """Return the perturbed signals, and the rows at which `power_cycle` restarts the device."""
    signals, restart_rows = perturber.compute_signals(perturbations), None
    if levels := list_restart_levels(perturbations):
        timeline = sensor.truth.build_timeline(signals)
        restart_rows = find_restart_rows(sensor.truth, timeline, scored_rows, levels, (window or 1) - 1)
    return insert_restarts(signals, sensor.truth, restart_rows), restart_rows


def _build_dataset(
    sensor: Sensor, perturbations: Sequence[Perturbation], window: int | None, default_sensor: Sensor | None
) -> Dataset:
    perturber = Perturber(sensor, read_signals(sensor), default_sensor=default_sensor)
    features = sensor.features(perturber.clean_signals)
    rows = select_rows(sensor, perturber.clean_signals, features.values, window)
    if perturbations:
        signals, restart_rows = _compute_model_signals(perturber, sensor, perturbations, rows.raw_indices, window)
        features = sensor.features(signals)
        if restart_rows is not None:
            rows = select_rows(sensor, signals, features.values, window)
    return extract_dataset(sensor, features, rows, window)


def _concatenate_datasets(datasets: Sequence[Dataset]) -> Dataset:
    if len(datasets) == 1:
        return datasets[0]
    return Dataset(
        inputs=np.concatenate([dataset.inputs for dataset in datasets]),
        targets=np.concatenate([dataset.targets for dataset in datasets]),
        feature_names=datasets[0].feature_names,
    )


def simulate(sensor: Sensor, *perturbations: Perturbation, profile: ProfileLike | None = None) -> pd.DataFrame:
    """Return time, raw signals, features and targets, with one row per raw row. A duplicate name gets a prefix."""
    import pandas as pd

    default_sensor = None if profile is None else sensor
    sensor = apply_profile(sensor, profile)
    truth, clean_signals = sensor.truth, read_signals(sensor)
    perturber = Perturber(sensor, clean_signals, default_sensor=default_sensor)
    tested_rows = np.flatnonzero(mark_rows_under_test(truth, clean_signals))
    signals, _ = _compute_model_signals(perturber, sensor, perturbations, tested_rows)
    raw_inputs = signals.stack_inputs()
    features = sensor.features(signals)
    timeline = truth.build_timeline(signals)

    feature_values = features.values
    if len(feature_values) != len(raw_inputs.values):  # There is one feature row for each exposure.
        feature_values = feature_values[timeline.stretch]
    feature_columns = dict(zip(features.names, feature_values.T, strict=True))
    used_names = set(feature_columns)

    raw_columns: dict[str, Any] = {}
    for name, values in zip(raw_inputs.names, raw_inputs.values.T, strict=True):
        if name in feature_columns and np.array_equal(values, feature_columns[name], equal_nan=True):
            raw_columns[name] = values
        else:
            raw_columns[_reserve_column_name(name, "raw", used_names)] = values

    target_columns: dict[str, Any] = {}
    if truth.targets is not None:
        for name, targets in zip(truth.names, truth.targets.T, strict=True):
            target_columns[_reserve_column_name(name, "true", used_names)] = targets

    index_columns: dict[str, Any] = {}
    if truth.time is not None:
        index_columns[_reserve_column_name("time", "row", used_names)] = truth.time
    if truth.units:
        unit_names = np.array(list(truth.units), object)
        index_columns[_reserve_column_name("unit", "row", used_names)] = unit_names[timeline.unit]
    if truth.per_exposure:
        index_columns[_reserve_column_name("exposure", "row", used_names)] = timeline.stretch

    frame = pd.DataFrame(index_columns | raw_columns | feature_columns | target_columns)
    if truth.absent:
        return frame.drop(index=truth.absent.rows).reset_index(drop=True)
    return frame


def _reserve_column_name(name: str, prefix: str, used_names: set[str]) -> str:
    """Prepend `prefix` to `name` until it is not in `used_names`, add it to that set, and return it."""
    while name in used_names:
        name = f"{prefix}_{name}"
    used_names.add(name)
    return name


def train_model(
    name: str,
    path: str | os.PathLike[str],
    *,
    sensor: str = DEFAULT_KIND,
    seed: int = 0,
    augment: Iterable[Perturbation] = (),
    progress: Callable[[float], None] | None = None,
    **sensor_options: Any,
) -> None:
    """Train a reference model on a simulator and save it. Each of `augment` adds a perturbed copy of the data."""
    trainer = get_registry().get_extension(Trainer, name, "reference model")
    path = Path(path)
    if path.suffix != trainer.suffix or not path.parent.is_dir():
        raise SensorRobustError(
            f"Cannot save {name}: `path` must be a {trainer.suffix} file in an existing directory, got {path}."
        )
    points = [(), *((perturbation,) for perturbation in augment)]
    report_progress = progress or (lambda fraction: None)

    def load_split(split: str) -> Dataset:
        split_sensor = load_sensor(sensor, split=split, seed=seed, **sensor_options)
        return _concatenate_datasets([make_dataset(split_sensor, *point, window=trainer.window) for point in points])

    # The file is replaced atomically, so an interrupted run leaves an existing model intact.
    with TemporaryDirectory(dir=path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        trainer.train(load_split("train"), load_split("validation"), temporary_path, seed, report_progress)
        temporary_path.replace(path)
