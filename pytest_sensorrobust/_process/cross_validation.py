"""`cross_validate = "unit"`: split the trained units into folds, each scored by a model of the other units."""

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._analyses.units.row_alignment import format_names
from .._analyses.units.unit_views import UnitView, compute_fingerprint
from .._pipeline.perturber import read_signals
from .._types.errors import SensorRobustError
from .._types.sensor import Sensor
from .._types.signals import Truth
from .._types.timeline import Floats, Indices, split_by_unit

_MAX_UNITS_LEFT_OUT_SINGLY = 20
_FOLD_COUNT = 10
_MIN_KEPT_FRACTION = 0.5
_RANDOM_STREAM_ID = 0x666F6C64


class Folds:
    """The folds of one sensor."""

    def __init__(self, sensor: Sensor) -> None:
        training = sensor.training() or sensor
        self._training = training.with_seed(sensor.seed)
        self._signals = read_signals(self._training)
        self._timeline = self._training.truth.build_timeline(self._signals)
        self._unit_slices = split_by_unit(training.truth.units, len(self._signals.values))
        trained_units = list(training.truth.units)
        if len(trained_units) < 2:
            raise SensorRobustError(
                f'cross_validate = "unit" needs training data of at least 2 units, but {sensor.name} has '
                f"{len(trained_units) or 1}. Set `unit_id` in [sensor], and list more units in `trained_units`."
            )
        truth = sensor.truth
        has_test_rows = truth.trained_until is not None
        if truth.is_training is None and training is not sensor:  # The training data are in `trained_on`.
            missing_units = [unit for unit in trained_units if unit not in truth.units]
            has_test_rows = len(missing_units) < len(trained_units)
            if has_test_rows and missing_units:
                raise SensorRobustError(
                    f'cross_validate = "unit" scores each trained unit, but {sensor.name} has no rows of '
                    f"{format_names(missing_units)}. Add its later rows, or exclude it with `where` in [sensor]."
                )
        source = sensor if has_test_rows else self._training
        skipped_units = tuple(
            unit for unit in source.truth.units if unit in truth.skip_units or unit not in training.truth.units
        )
        self.scored_sensor = copy.copy(source)
        """The later rows of the trained units; or their training rows, if the sensor has no others."""
        object.__setattr__(self.scored_sensor, "truth", replace(source.truth, skip_units=skipped_units))
        self.unit_groups = self._assign_units(trained_units)
        """The units that each fold leaves out."""
        self.index_by_unit: dict[str | None, int] = {
            unit: index for index, units in enumerate(self.unit_groups) for unit in units
        }
        self._scores_training_times = not has_test_rows and self._timeline.is_dated

    def _assign_units(self, units: list[str]) -> list[list[str]]:
        if len(units) <= _MAX_UNITS_LEFT_OUT_SINGLY:
            return [[unit] for unit in units]
        # Sorting by content makes the folds independent of the units' names and order.
        units = sorted(units, key=lambda unit: compute_fingerprint(self._signals.values[self._unit_slices[unit]]))
        order = np.random.default_rng([self._training.seed, _RANDOM_STREAM_ID]).permutation(len(units))
        return [[units[index] for index in order[fold::_FOLD_COUNT]] for fold in range(_FOLD_COUNT)]

    @cached_property
    def _row_folds(self) -> Indices:
        return self.assign_folds(self._training.truth, len(self._signals.values))

    @cached_property
    def _unit_extremes(self) -> tuple[Floats, Floats]:
        """The minima and the maxima, of shape (units, channels)."""
        columns, starts = self._signals.values.T, list(self._training.truth.units.values())
        return np.fmin.reduceat(columns, starts, axis=1).T, np.fmax.reduceat(columns, starts, axis=1).T

    def assign_folds(self, truth: Truth, row_count: int) -> Indices:
        """Return the index of the fold that leaves out each raw row's unit; -1 for a unit that was not trained on."""
        fold_indices = [self.index_by_unit.get(unit, -1) for unit in truth.units]
        return np.repeat(fold_indices, np.diff(list(truth.units.values()), append=row_count))

    def mark_skipped_rows(self, truth: Truth, row_count: int) -> NDArray[np.bool_]:
        """Return a mask of the raw rows that no fold scores."""
        is_skipped = [unit in truth.skip_units for unit in truth.units]
        return np.repeat(is_skipped, np.diff(list(truth.units.values()), append=row_count))

    def build_training_sensor(self, fold_index: int) -> Sensor:
        """Return the training rows of the units outside one fold. Their span is measured on them alone."""
        is_included = self._row_folds != fold_index
        if self._scores_training_times:
            is_included = self._drop_simultaneous_rows(is_included, fold_index)
        rows = np.flatnonzero(is_included)
        signals = self._signals.take(rows)
        is_other_unit = [self.index_by_unit[unit] != fold_index for unit in self._unit_slices]
        minima, maxima = self._unit_extremes
        span = np.fmax.reduce(maxima[is_other_unit]) - np.fmin.reduce(minima[is_other_unit])
        truth = replace(self._training.truth.take(rows), trained_units=(), skip_units=())
        name = f"the fold of {self._training.name} without {format_names(self.unit_groups[fold_index])}"
        return UnitView(self._training, replace(signals, span=span), truth, name)

    def _drop_simultaneous_rows(self, is_included: NDArray[np.bool_], fold_index: int) -> NDArray[np.bool_]:
        """A model could memorise the targets from the other units' readings of the same air."""
        timeline = self._timeline
        times, starts = timeline.microseconds, timeline.starts
        is_left_out = ~is_included[starts]
        first_times, last_times = (reduce.reduceat(times, starts)[is_left_out] for reduce in (np.minimum, np.maximum))
        margins = timeline.steps.nominal[starts[is_left_out]] // 2  # The units' timestamps need not be equal.
        order = np.argsort(first_times - margins)
        end_times = np.append(times.min() - 1, np.maximum.accumulate((last_times + margins)[order]))
        is_simultaneous = times <= end_times[np.searchsorted((first_times - margins)[order], times, side="right")]
        if self._training.truth.per_exposure:
            is_simultaneous = np.logical_or.reduceat(is_simultaneous, starts)[timeline.stretch]
        is_kept = is_included & ~is_simultaneous
        if is_kept.sum() < _MIN_KEPT_FRACTION * is_included.sum():
            raise SensorRobustError(
                f'cross_validate = "unit" would score {self.unit_groups[fold_index][0]!r} at the times of most of its '
                "training rows, so a model could memorise their targets. Set `trained_until` in [sensor]."
            )
        return is_kept
