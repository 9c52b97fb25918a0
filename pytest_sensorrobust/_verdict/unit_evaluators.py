"""The evaluator of a task: the bench's own, or one for a simulated or virtual unit, a lifetime or other rows."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from .._analyses.units.virtual import build_virtual_units
from .._pipeline.evaluator import Evaluator
from .._pipeline.unit_process import ProgressReporter, UnitProcess, ignore_progress
from .._scoring.options import ScoringOptions
from .._scoring.requirement import Requirement
from .._types.cache import LRUCache, cache_per_instance
from .._types.errors import SensorRobustError
from .._types.sensor import Sensor

MAX_UNITS = 1000
_CACHE_BYTES = 512 * 2**20


def list_unit_indices(requirement: Requirement) -> Sequence[int | None]:
    """Return the index of each simulated or virtual unit, or just None for the bench's own sensor."""
    if requirement.units is None:
        return [None]
    return range(requirement.units)


def get_unit_evaluator(
    evaluator: Evaluator,
    unit_index: int | None,
    scoring: ScoringOptions,
    report_progress: ProgressReporter = ignore_progress,
) -> Evaluator:
    """Return the evaluator for the unit `unit_index` of `evaluator`'s sensor, on the rows that `scoring` selects."""
    if unit_index == 0 and not evaluator.truth.units:
        evaluator.sensor.unit(0)  # Raises for a single recording, which rejects even `units = 1`.
        unit_index = None
    include_unlabelled = scoring.include_unlabelled or scoring.predict_unlabelled
    process = scoring.correction.bind(evaluator) if scoring.correction else None
    if process and unit_index is None and not _has_effect(evaluator, process):
        process = None  # The check then shares its predictions with the others.
    needs_other_predictions = include_unlabelled or process or scoring.predict_probabilities
    if unit_index is None and scoring.lifetime in (None, math.inf) and not needs_other_predictions:
        return evaluator
    is_calibrated = unit_index is not None and scoring.correction is not None
    key = (unit_index, scoring.lifetime, include_unlabelled, process, is_calibrated, scoring.predict_probabilities)
    return _get_evaluator_cache(evaluator).get(key, partial(_build_evaluator, evaluator, *key, report_progress))


@cache_per_instance
def _has_effect(evaluator: Evaluator, process: UnitProcess) -> bool:
    if process.changes_predictions:
        return True
    masks = process.mark_reserved_rows(evaluator.truth, evaluator.signals).values()
    return any(mask[evaluator.rows.candidate_rows].any() for mask in masks)


def _build_evaluator(
    evaluator: Evaluator,
    unit_index: int | None,
    lifetime: float | None,
    include_unlabelled: bool,
    process: UnitProcess | None,
    is_calibrated: bool,
    include_probabilities: bool,
    report_progress: ProgressReporter,
) -> Evaluator:
    sensor = process.select_sensor() if process else evaluator.sensor
    if unit_index is not None and sensor.truth.units:
        sensor = _get_virtual_units(evaluator, is_calibrated)[unit_index].with_seed(sensor.seed)
    elif unit_index is not None:
        sensor = sensor.unit(unit_index).with_seed(sensor.seed)
    derived = evaluator.derive_evaluator(
        sensor,
        lifetime,
        include_unlabelled=include_unlabelled,
        process=process,
        report_progress=report_progress,
        include_probabilities=include_probabilities,
    )
    if unit_index and np.array_equal(derived.signals.values, evaluator.signals.values, equal_nan=True):
        raise SensorRobustError(f"Unit {unit_index} of {sensor.name} equals unit 0, so `units` would test one device.")
    return derived


@cache_per_instance
def _get_virtual_units(evaluator: Evaluator, is_calibrated: bool) -> Sequence[Sensor]:
    return build_virtual_units(evaluator.sensor, MAX_UNITS, is_calibrated=is_calibrated)


@cache_per_instance
def _get_evaluator_cache(evaluator: Evaluator) -> LRUCache[Evaluator]:
    return LRUCache(_CACHE_BYTES, lambda derived: 4 * derived.signals.values.nbytes)
