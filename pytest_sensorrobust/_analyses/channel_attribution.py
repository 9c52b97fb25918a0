"""Which channels' drift or variation made a point fail."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._pipeline.perturber import read_signals
from .._pipeline.predictions import assemble_predictions
from .._scoring.evaluated_point import EvaluatedPoint
from .._types.errors import SensorRobustError
from .._types.sensor import Sensor
from .._types.signals import Signals
from .._types.timeline import split_by_unit
from .units.unit_views import extract_unit
from .units.variation import measure_variation
from .units.virtual import VirtualUnit

type SeverityFunction = Callable[[EvaluatedPoint], float]
"""0 at the limit, and above 0 beyond it."""
type _SignalsScorer = Callable[[Iterable[Signals]], list[float]]
type _ChannelGroup = tuple[str, ...]

_MAX_GROUPS = 48  # Each costs two evaluations.
_INITIAL_GROUPS = 16
_MIN_EXPLAINED_FRACTION = 0.2  # If all channels together account for less of the excess, its cause lies elsewhere.
_MIN_REPORTED_FRACTION = 0.005


def compute_channel_costs(
    point: EvaluatedPoint,
    unit_name: str | None,
    compute_severity: SeverityFunction,
    nominal: Sensor | None = None,
    *,
    is_drift_only: bool = False,
) -> dict[str, float]:
    """Return each channel's fraction of the cost of the drift or variation, largest first; none if it costs little.

    `nominal` is the simulated device from which the point's unit deviates, if there is one. `is_drift_only` leaves
    out the variation between units, to which a calibration is already fitted.
    """
    evaluator = point.evaluator
    perturbed_signals = evaluator.perturber.compute_signals(point.perturbations)
    if unit_name is not None and unit_name in evaluator.truth.units and not (is_drift_only or evaluator.process):
        return _attribute_on_real_unit(point, perturbed_signals, unit_name, compute_severity)
    if is_drift_only:
        nominal_signals = evaluator.signals
    elif isinstance(evaluator.sensor, VirtualUnit):
        nominal_signals = replace(evaluator.sensor.read_as_trained(), timeline=perturbed_signals.timeline)
    elif nominal is not None:
        nominal_signals = read_signals(nominal)
    else:
        nominal_signals = evaluator.signals

    def score_signals(variants: Iterable[Signals]) -> list[float]:
        return [compute_severity(replace(point, result=result)) for result in evaluator.evaluate_points(variants)]

    return _attribute_costs(perturbed_signals, nominal_signals, score_signals)


def _attribute_on_real_unit(
    point: EvaluatedPoint, fleet_signals: Signals, unit_name: str, compute_severity: SeverityFunction
) -> dict[str, float]:
    """Evaluate that unit's rows alone, so that the model's work does not grow with the fleet."""
    fleet = point.evaluator
    unit_sensor = extract_unit(fleet.sensor, fleet.signals, unit_name)
    evaluator = fleet.derive_evaluator(unit_sensor, None, include_unlabelled=fleet.include_unlabelled)
    raw_rows = split_by_unit(fleet.truth.units, len(fleet_signals.values))[unit_name]
    scored_rows = split_by_unit(fleet.truth.units, fleet.rows.raw_indices)[unit_name]
    rows_within_lifetime = np.searchsorted(
        evaluator.rows.raw_indices, fleet.rows.raw_indices[scored_rows] - raw_rows.start
    )
    fleet_result = fleet.clean if point.result.fault else point.result

    def score_signals(variants: Iterable[Signals]) -> list[float]:
        severities = []
        for result in evaluator.evaluate_points(variants):
            if not result.fault:
                parts = [(slice(None), fleet_result), (scored_rows, result.take_rows(rows_within_lifetime))]
                result = assemble_predictions(len(fleet.rows.raw_indices), parts)
            severities.append(compute_severity(replace(point, result=result)))
        return severities

    unit_signals = fleet_signals.take(np.arange(raw_rows.start, raw_rows.stop))
    perturbed_signals = replace(unit_signals, timeline=evaluator.signals.timeline)
    nominal_signals = _remove_unit_variation(fleet.sensor, evaluator.signals, unit_name)
    return _attribute_costs(perturbed_signals, nominal_signals, score_signals)


def _remove_unit_variation(fleet: Sensor, signals: Signals, unit_name: str) -> Signals:
    """Undo a unit's measured difference from the trained units, if it can be measured."""
    try:
        variation = measure_variation(fleet)
    except SensorRobustError:
        return signals
    unit_coefficients = variation.compute_mean_coefficients((unit_name,))
    trained_coefficients = variation.compute_mean_coefficients(fleet.truth.trained_units or variation.units)
    if unit_coefficients is None or trained_coefficients is None:
        return signals
    return variation.convert_signals(signals, unit_coefficients, trained_coefficients)


def _attribute_costs(perturbed: Signals, nominal: Signals, score_signals: _SignalsScorer) -> dict[str, float]:
    columns = zip(
        perturbed.stack_inputs().names, perturbed.stack_inputs().values.T, nominal.stack_inputs().values.T, strict=True
    )
    changed_names = sorted(name for name, new, old in columns if not np.allclose(new, old, 1e-12, 0, equal_nan=True))
    if not changed_names:
        return {}
    perturbed_severity, nominal_severity = score_signals([perturbed, nominal])
    if not nominal_severity < perturbed_severity:
        return {}
    if perturbed_severity - nominal_severity < _MIN_EXPLAINED_FRACTION * perturbed_severity:
        return {}
    if len(changed_names) == 1:
        return {changed_names[0]: 1.0}

    def generate_variants(groups: list[_ChannelGroup]) -> Iterator[Signals]:
        for group in groups:
            yield _replace_channels(perturbed, nominal, group)
            yield _replace_channels(nominal, perturbed, group)

    def score_groups(groups: list[_ChannelGroup]) -> dict[_ChannelGroup, float]:
        """Add the gain from restoring a group alone and the loss from perturbing it alone: either may be masked."""
        severities = np.array(score_signals(generate_variants(groups)))
        restored, perturbed_only = severities[::2], severities[1::2]
        if math.isinf(perturbed_severity):
            group_costs = 1.0 * np.isfinite(restored) + np.isinf(perturbed_only)
        else:
            restored, perturbed_only = np.nan_to_num(
                [restored, perturbed_only], nan=perturbed_severity, posinf=perturbed_severity
            )
            group_costs = (perturbed_severity - restored) + (perturbed_only - nominal_severity)
        return dict(zip(groups, np.maximum(group_costs, 0).tolist(), strict=True))

    # With many channels, only the costliest groups are split, until single channels remain.
    group_count = len(changed_names) if len(changed_names) <= _MAX_GROUPS else _INITIAL_GROUPS
    costs = score_groups(_split_names(changed_names, group_count))
    for _ in range((_MAX_GROUPS - _INITIAL_GROUPS) // 2):
        if divisible_groups := [group for group in costs if len(group) > 1 and costs[group]]:
            costliest_group = max(divisible_groups, key=lambda group: costs[group] / math.sqrt(len(group)))
            del costs[costliest_group]
            costs |= score_groups(_split_names(list(costliest_group), 2))
    total_cost = sum(costs.values())
    fractions = {
        group[0]: cost / total_cost
        for group, cost in costs.items()
        if len(group) == 1 and cost > _MIN_REPORTED_FRACTION * total_cost
    }
    return dict(sorted(fractions.items(), key=lambda entry: -entry[1]))


def _split_names(names: list[str], group_count: int) -> list[_ChannelGroup]:
    edges = [len(names) * index // group_count for index in range(group_count + 1)]
    return [tuple(names[start:stop]) for start, stop in pairwise(edges)]


def _replace_channels(signals: Signals, source: Signals, names: _ChannelGroup) -> Signals:
    """Return `signals`, with the channels and covariates in `names` taken from `source`."""
    is_replaced = np.isin(signals.channels, names)
    baseline = signals.baseline
    if baseline is not None and source.baseline is not None:
        baseline = np.where(is_replaced, source.baseline, baseline)
    covariates = {name: (source if name in names else signals).covariates[name] for name in signals.covariates}
    values = np.where(is_replaced, source.values, signals.values)
    return replace(signals, values=values, baseline=baseline, covariates=covariates)
