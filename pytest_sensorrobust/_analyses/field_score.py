"""The expected error under field drift: the built-in distribution, on virtual units where there is a fleet."""

import math
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import numpy as np

from .._pipeline.evaluator import Evaluator, format_perturbations
from .._pipeline.row_selection import is_present
from .._scoring.constant_predictor import get_constant_prediction
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.partition import get_pooled_slices
from .._scoring.quantities import Quantity
from .._scoring.slices import DataSlice
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.sensor import Sensor
from .._types.signals import Signals
from .._types.timeline import split_by_unit
from .field_drift import SCENARIO_COUNT, generate_scenarios
from .units.virtual import VirtualUnit, VirtualUnits, build_virtual_units

UNDEFINED_FIELD_SCORE_REASON = "a prediction under field drift is not finite, or the gas has no scored row"

type _ScenarioErrors = list[list[float | None]]
"""By scenario, then by gas. None for a gas with no scored row."""


class FieldScore(Quantity):
    """The mean MAE, or 1 − accuracy, over the scenarios."""

    name, worse = "field_score", "higher"
    value_range = MappingProxyType({"regression": (0, math.inf), "classification": (0, 1)})

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        if any(perturbation.max_abs_level for perturbation in point.perturbations):
            raise SensorRobustError(
                f"The field score applies its own drift, and got {format_perturbations(point.perturbations)}. "
                "Limit it in a check with no `perturb`."
            )
        return compute_field_scores(point.evaluator, data_slice.partition.scoring.skip_units)[data_slice.column]

    def explain_undefined_value(self, point: EvaluatedPoint, data_slice: DataSlice) -> str:
        return UNDEFINED_FIELD_SCORE_REASON


def compute_ranking_score(evaluator: Evaluator) -> float | None:
    """Return the mean field score over the gases, by which reports rank models. None if it is not finite."""
    score = float(np.mean(compute_field_scores(evaluator)))
    return score if math.isfinite(score) else None


def compute_field_scores(evaluator: Evaluator, skip_units: Iterable[str] = ()) -> list[float]:
    """Return the field score of each gas. `skip_units` are those of a check, and add to the sensor's."""
    return _compute_field_scores(evaluator, frozenset((*evaluator.truth.skip_units, *skip_units)))


@cache_per_instance
def _compute_field_scores(evaluator: Evaluator, skip_units: frozenset[str]) -> list[float]:
    if evaluator.truth.targets is None:
        raise SensorRobustError("The field score is an expected error, so it needs true values. Set `target`.")
    units = _try_build_virtual_units(evaluator.sensor)
    if units is None:
        return _average_errors(_compute_errors(evaluator, dict.fromkeys(range(SCENARIO_COUNT)), skip_units))
    errors = []
    base_count = min(len(units.base_names), SCENARIO_COUNT)
    for base_index in range(base_count):
        unit_by_scenario = {index: units[index] for index in range(base_index, SCENARIO_COUNT, base_count)}
        base_evaluator = evaluator.derive_evaluator(unit_by_scenario[base_index].base, None)
        errors += _compute_errors(base_evaluator, unit_by_scenario)
    return _average_errors(errors)


def _try_build_virtual_units(sensor: Sensor) -> VirtualUnits | None:
    """Where variation cannot be measured, the real units' own rows are all that shows it."""
    if sensor.truth.units:
        with suppress(SensorRobustError):
            return build_virtual_units(sensor, SCENARIO_COUNT)
    return None


def _compute_errors(
    evaluator: Evaluator, unit_by_scenario: Mapping[int, VirtualUnit | None], skip_units: Collection[str] = ()
) -> _ScenarioErrors:
    """Evaluate the scenarios whose indices are the keys of `unit_by_scenario`, each on its unit.

    The rows of the real units in `skip_units` are not scored.
    """
    targets = evaluator.targets
    assert targets is not None
    is_scored = is_present(targets)
    raw_indices = evaluator.rows.raw_indices
    for name, unit_rows in split_by_unit(evaluator.truth.units, len(evaluator.signals.values)).items():
        if name in skip_units:
            is_outside_unit = (raw_indices < unit_rows.start) | (raw_indices >= unit_rows.stop)
            is_scored = is_scored & is_outside_unit[:, None]
    gas_factors: deque[float] = deque()  # The results come back in the order of the scenarios.

    def generate_signals() -> Iterator[Signals]:
        scenarios = generate_scenarios(
            evaluator.sensor, evaluator.signals, evaluator.rows.raw_indices, list(unit_by_scenario)
        )
        for scenario, unit in zip(scenarios, unit_by_scenario.values(), strict=True):
            gas_factors.append(scenario.gas_factor)
            yield scenario.signals if unit is None else unit.apply_variation(scenario.signals)

    errors: _ScenarioErrors = []
    for result in evaluator.evaluate_points(generate_signals()):
        gas_factor = gas_factors.popleft()
        if result.fault:
            errors.append([math.nan] * targets.shape[1])
            continue
        predictions = result.predictions
        if result.can_flag:  # Leaving flagged rows out would rank first the model that flags the most.
            predictions = np.where(is_present(predictions), predictions, _get_constants(evaluator))
        if evaluator.truth.task == "classification":
            row_errors = predictions != targets
        else:
            row_errors = np.abs(predictions - gas_factor * targets)
        columns = zip(row_errors.T, is_scored.T, strict=True)
        errors.append([float(gas_errors[mask].mean()) if mask.any() else None for gas_errors, mask in columns])
    return errors


@cache_per_instance
def _get_constants(evaluator: Evaluator) -> list[float | str]:
    """Return the constant prediction of each gas."""
    return [get_constant_prediction(evaluator.training_data, data_slice) for data_slice in get_pooled_slices(evaluator)]


def _average_errors(errors: _ScenarioErrors) -> list[float]:
    means = []
    for gas_errors in zip(*errors, strict=True):
        defined_errors = [error for error in gas_errors if error is not None]
        means.append(float(np.mean(defined_errors)) if defined_errors else math.nan)
    return means
