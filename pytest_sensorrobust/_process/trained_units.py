"""What a model was trained on: the reference for a unit's channels, and the recipe's models."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from .._analyses.units.virtual import VirtualUnit
from .._pipeline.evaluator import Evaluator
from .._pipeline.perturber import read_signals
from .._types.cache import LRUCache, cache_per_instance
from .._types.errors import SensorRobustError
from .._types.model import Model
from .._types.sensor import Sensor
from .._types.signals import Signals
from .._types.time_steps import convert_to_microseconds
from .._types.timeline import Floats, Indices, split_by_unit
from .cross_validation import Folds
from .fits import CalibrationWindow
from .fleet_mean import FleetMean
from .recipes import RecipeRunner
from .row_indices import expand_exposures
from .target_response import TargetResponse

_FLEET_MEAN_CACHE_SIZE = 32
_STEP_ROW_COUNT = 16

type TimeRange = tuple[float, float]
"""In microseconds, inclusive."""


class TrainedUnits:
    """Shared by all checks of one bench. A `fold_index` leaves that fold's units out, and None leaves out none."""

    def __init__(self, model: Model, sensor: Sensor, root: TrainedUnits | None) -> None:
        """If `sensor` has a check's profile, `root` is that of the sensor's own data."""
        self.model, self.sensor, self._root = model, sensor, root
        self.recipe_runner = RecipeRunner(model)
        self.fold_models: dict[int, Model] = {}
        self._fleet_means = LRUCache[FleetMean](_FLEET_MEAN_CACHE_SIZE)

    @cached_property
    def folds(self) -> Folds:
        return Folds(self.sensor)

    def compute_reference(
        self,
        evaluator: Evaluator,
        unit: str | None,
        rows: Indices,
        fold_index: int | None,
        time_range: TimeRange,
        *,
        is_perturbed: bool,
    ) -> Floats:
        """Return the trained units' mean readings for the raw `rows` of one unit: at their time, or at their target.

        `time_range` spans the rows of all units that are fitted together.
        """
        truth, signals = evaluator.truth, evaluator.signals
        if not len(rows):
            return signals.values[rows]
        root, readings = self._root or self, None
        if truth.time is not None:
            omitted_rows = self._find_later_rows(evaluator.sensor, unit, fold_index) if is_perturbed else rows[:0]
            readings = self._get_fleet_mean(fold_index, time_range).compute_readings(truth, signals, rows, omitted_rows)
        if readings is None and (training_mean := root._get_training_mean(fold_index)):
            readings = training_mean.compute_readings(truth, signals, rows, rows[:0])
        if readings is None:
            readings = root._get_target_response(fold_index).compute_readings(truth, signals, rows)
        return readings

    def _find_later_rows(self, sensor: Sensor, unit: str | None, fold_index: int | None) -> Indices:
        """A unit's own later rows are no reference for a recalibration: they would undo any perturbation exactly."""
        if isinstance(sensor, VirtualUnit):
            unit = sensor.base_name
        elif fold_index is not None or (unit is None and sensor is not self.sensor):
            return np.empty(0, np.intp)
        unit_slice = self._unit_slices[unit]
        rows = np.arange(unit_slice.start, unit_slice.stop)
        is_training = self.sensor.truth.is_training
        if is_training is None:
            return rows
        return rows[~is_training[unit_slice]]

    @cached_property
    def _signals(self) -> Signals:
        return read_signals(self.sensor)

    @cached_property
    def _unit_slices(self) -> dict[str | None, slice]:
        return split_by_unit(self.sensor.truth.units, len(self._signals.values))

    @cached_property
    def _trained_names(self) -> set[str | None]:
        truth = self.sensor.truth
        if truth.trained_units:
            return set(truth.trained_units)
        if truth.units and truth.is_training is None and (training := self.sensor.training()):
            return set(training.truth.units)
        return {
            unit
            for unit, unit_slice in self._unit_slices.items()
            if truth.is_training is None or truth.is_training[unit_slice].any()
        }

    def _get_fleet_mean(self, fold_index: int | None, time_range: TimeRange) -> FleetMean:
        return self._fleet_means.get((fold_index, time_range), partial(self._build_fleet_mean, fold_index, time_range))

    def _build_fleet_mean(self, fold_index: int | None, time_range: TimeRange) -> FleetMean:
        truth, trained_units = self.sensor.truth, set(self._trained_names)
        if fold_index is not None:
            trained_units -= set(self.folds.unit_groups[fold_index])
        is_trained = np.zeros(len(self._signals.values), bool)
        for unit in trained_units & self._unit_slices.keys():
            is_trained[self._unit_slices[unit]] = True
        assert truth.time is not None
        times = convert_to_microseconds(truth.time)
        return FleetMean(truth, self._signals, is_trained & (times >= time_range[0]) & (times <= time_range[1]))

    def _select_training(self, fold_index: int | None) -> Sensor | None:
        if fold_index is None:
            return self.sensor.training()
        return self.folds.build_training_sensor(fold_index)

    @cache_per_instance
    def _get_training_mean(self, fold_index: int | None) -> FleetMean | None:
        """Return the mean of training data that are no rows of the sensor, such as those of `trained_on`."""
        truth = self.sensor.truth
        if truth.is_training is not None or truth.time is None:
            return None
        training = self._select_training(fold_index)
        if training is None or training.truth.time is None or training.truth.time.dtype.kind != truth.time.dtype.kind:
            return None
        signals = read_signals(training)
        return FleetMean(training.truth, signals, np.ones(len(signals.values), bool))

    @cache_per_instance
    def _get_target_response(self, fold_index: int | None) -> TargetResponse:
        training = self._select_training(fold_index)
        if training is None or training.truth.targets is None:
            raise SensorRobustError(
                "A fit of the channels needs the trained units' readings at the same time or at the same target, but "
                f"{self.sensor.name} has neither. Set `trained_units`; or set `target`, and `trained_until` or "
                "`trained_on`."
            )
        return TargetResponse(training.truth, training.read({}))


def compute_time_range(evaluator: Evaluator, windows: Sequence[CalibrationWindow]) -> TimeRange:
    """Return a range that includes the calibration rows of `windows`, with a margin for unequal timestamps."""
    if isinstance(evaluator.sensor, VirtualUnit):  # With one range for all bases, they share the mean.
        return -math.inf, math.inf
    truth, signals = evaluator.truth, evaluator.signals
    rows = np.concatenate([np.empty(0, np.intp), *(window.calibration_rows for window in windows)])
    if truth.time is None or not len(rows):
        return 0, 0
    times = convert_to_microseconds(truth.time[expand_exposures(truth, signals, rows)])
    margin = int(np.abs(np.diff(convert_to_microseconds(truth.time[:_STEP_ROW_COUNT]))).max(initial=0))
    return int(times.min()) - margin, int(times.max()) + margin


@cache_per_instance
def get_trained_units(evaluator: Evaluator) -> TrainedUnits:
    """`evaluator` is a bench's own, or that of a profile."""
    root = get_trained_units(evaluator.root) if evaluator.source else None
    return TrainedUnits(evaluator.model, evaluator.sensor, root)
