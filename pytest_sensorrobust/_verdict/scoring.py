"""Score: turn a chunk of predictions into rows of the result table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._loading.registry import get_registry
from .._metrics.skill import compute_error
from .._pipeline.compared_models import ComparedModel
from .._pipeline.evaluator import format_perturbations
from .._pipeline.row_selection import is_present
from .._scoring.applicability import get_applicable_metrics
from .._scoring.constant_predictor import get_constant_error
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.quantities import MetricQuantity, Quantity, compute_relative_value
from .._scoring.slices import DataSlice
from .._scoring.untestable import explain_untestable_quantity, is_correction_impossible
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.metric import Metric
from .._types.verdict import Point
from .execution import PredictionChunk
from .plan import Plan, Task
from .reference_model import compare_with_model
from .reference_report import describe_perturbations
from .result_table import ConstantError, ResultRow, ResultTable, UnitId


def score_chunk(chunk: PredictionChunk, task: Task, plan: Plan) -> ResultTable:
    """Return a row for each data slice of each unit, and for each group in which the units are compared."""
    perturbations = chunk.evaluated_points[0].perturbations
    source_text = format_perturbations(perturbations)
    levels, operator_options = describe_perturbations(perturbations)
    rows = []
    for evaluated, unit_index, slice_index, quantities in _select_slices(chunk, task):
        data_slice = evaluated.partition.slices[slice_index]
        is_fleet_row = bool(evaluated.peers)
        unit: UnitId = data_slice.unit if unit_index is None else unit_index
        fault = None if is_fleet_row else evaluated.metrics.get_fault(data_slice)
        may_skip = task.is_generated and task.profile is not None
        skip_reason = None
        if fault and may_skip and is_correction_impossible(evaluated, data_slice):
            skip_reason, fault = fault, None
        point = Point(
            levels=levels,
            options=operator_options,
            group=data_slice.label,
            target=data_slice.target,
            unit=None if is_fleet_row else unit,
            metrics={},
            passed=None,
            average=task.scoring.average,
            searched=plan.is_searched,
            fault=fault,
            ages=data_slice.ages,
            settings=task.scoring.settings,
            saturated=evaluated.result.saturated,
            profile=task.profile.id if task.profile else None,
        )
        row = ResultRow(
            task=task,
            point_index=chunk.point_index,
            requested_point=chunk.requested_point,
            perturbations=perturbations,
            source_text=source_text,
            unit_index=unit_index,
            slice_index=slice_index,
            row_count=data_slice.size,
            point=point,
            values={},
            lacks_data=bool(point.fault) and point.fault != evaluated.result.fault,
        )
        for quantity in quantities:
            if quantity.is_vacuous(evaluated, data_slice) and quantity not in task.extra_quantities:
                if evaluated.result.can_flag:
                    row.vacuous_names += (quantity.name,)
                continue
            value = _compute_value(row, quantity, evaluated, data_slice)
            reason = skip_reason
            if may_skip and not (fault or reason):
                reason = explain_untestable_quantity(quantity, value, evaluated, data_slice)
            if reason:
                row.skip_reasons = (row.skip_reasons or {}) | {quantity.name: reason}
                continue
            row.values[quantity.name] = value
            if plan.explains_values:
                _add_reasons(row, quantity, evaluated, data_slice)
        if plan.reference_model and not fault:
            _add_comparisons(row, quantities, evaluated, data_slice, plan.reference_model)
        if plan.computes_severity and perturbations and data_slice.size:
            row.clean_values = _compute_clean_values(row, quantities, evaluated, data_slice)
        if plan.options.compute_all_metrics and not is_fleet_row:
            _add_report_metrics(row, evaluated, data_slice, plan)
        if task.limits and data_slice.size and not (is_fleet_row or fault or skip_reason):
            _add_model_error(row, evaluated, data_slice)
        rows.append(row)
    for evaluated in chunk.evaluated_points:
        evaluated.metrics.release_predictions()
    return ResultTable(rows)


def _select_slices(
    chunk: PredictionChunk, task: Task
) -> Iterator[tuple[EvaluatedPoint, int | None, int, Sequence[Quantity]]]:
    """Yield each row's evaluated point, unit index, slice index and quantities."""
    for unit_index, evaluated in zip(task.unit_indices, chunk.evaluated_points, strict=True):
        quantities_by_target: dict[str | None, _TargetQuantities] = {}
        for slice_index, data_slice in _enumerate_task_slices(evaluated, task):
            quantities = quantities_by_target.get(data_slice.target)
            if quantities is None:
                quantities = quantities_by_target[data_slice.target] = _get_target_quantities(task, data_slice.target)
            if evaluated.metrics.get_fault(data_slice):
                yield evaluated, unit_index, slice_index, quantities.unit
            elif data_slice.size:
                yield evaluated, unit_index, slice_index, [*quantities.unit, *quantities.implicit]
            elif size_quantities := [quantity for quantity in quantities.unit if quantity.is_data_size]:
                yield evaluated, unit_index, slice_index, size_quantities

    if any(quantity.scope == "fleet" for quantity in task.quantities):
        fleet = replace(chunk.evaluated_points[0], peers=tuple(chunk.evaluated_points))
        first_slices = {group_slices[0] for group_slices in fleet.partition.slices_by_group.values()}
        for slice_index, data_slice in _enumerate_task_slices(fleet, task):
            fleet_quantities = _get_target_quantities(task, data_slice.target).fleet
            if fleet_quantities and data_slice in first_slices:
                yield fleet, task.unit_indices[0], slice_index, fleet_quantities


class _TargetQuantities(NamedTuple):
    """What is scored for one gas: on each unit, between the units, and for the implicit limits."""

    unit: list[Quantity]
    fleet: list[Quantity]
    implicit: list[Quantity]


@cache_per_instance
def _get_target_quantities(task: Task, target: str | None) -> _TargetQuantities:
    """Leave out what only other gases' limits need. It may be costly, or undefined for this gas."""
    names = {quantity.name for quantity in task.extra_quantities}
    for limit in task.limits:
        if limit.applies_to(target):
            names.add(limit.quantity.name)
            if limit.alternative:
                names.add(limit.alternative.quantity.name)
    quantities = [quantity for quantity in task.quantities if quantity.name in names]
    return _TargetQuantities(
        unit=[quantity for quantity in quantities if quantity.scope != "fleet"],
        fleet=[quantity for quantity in quantities if quantity.scope == "fleet"],
        implicit=[limit.quantity for limit in task.implicit_limits if limit.applies_to(target)],
    )


def _enumerate_task_slices(evaluated: EvaluatedPoint, task: Task) -> Iterator[tuple[int, DataSlice]]:
    """Yield the slices with their indices, except those of a gas that has another ramp than the task's."""
    for slice_index, data_slice in enumerate(evaluated.partition.slices):
        if task.ramp is None or task.ramp.includes_target(data_slice.target):
            yield slice_index, data_slice


def _compute_value(row: ResultRow, quantity: Quantity, evaluated: EvaluatedPoint, data_slice: DataSlice) -> float:
    if row.point.fault and quantity.scope != "unit":
        return math.nan
    return quantity.compute_value(evaluated, data_slice, row.task.requirement.analysis_options)


def _add_model_error(row: ResultRow, evaluated: EvaluatedPoint, data_slice: DataSlice) -> None:
    """Add what the comparison with a constant needs of the predictions."""
    unflagged_slice = evaluated.metrics.get_unflagged_slice(data_slice)
    if evaluated.partition.targets is None or not unflagged_slice.size:
        return
    if unflagged_slice is not data_slice:
        try:
            constant_error = get_constant_error(evaluated.evaluator.training_data, unflagged_slice)
        except SensorRobustError:  # The verdict stands even if the training data cannot be read.
            return
        row.unflagged_constant = ConstantError(len(unflagged_slice.targets), constant_error)
    row.model_error = row.values.get("mae")
    if row.model_error is None:
        with np.errstate(over="ignore"):
            row.model_error = compute_error(evaluated.metrics.get_predictions(unflagged_slice), unflagged_slice.targets)


def _add_reasons(row: ResultRow, quantity: Quantity, evaluated: EvaluatedPoint, data_slice: DataSlice) -> None:
    """Add the explanations that need the predictions, which later stages no longer have."""
    name = quantity.name
    value = row.values[name]
    if not math.isfinite(value):
        reason = evaluated.metrics.get_fault(data_slice)
        if reason is None:
            state = "infinite" if quantity.metric and math.isinf(value) else "undefined"
            reason = f"{name} is {state}: {quantity.explain_undefined_value(evaluated, data_slice)}"
        row.undefined_reasons = (row.undefined_reasons or {}) | {name: reason}
    metric = quantity.metric
    if metric and metric.find_blocking_reason and not row.point.fault:
        if not evaluated.metrics.get_scored_slice(metric, data_slice).size:
            return
        blocking_reason = metric.find_blocking_reason(evaluated.metrics.get_series(metric, data_slice))
        if blocking_reason:
            row.blocking_reasons = (row.blocking_reasons or {}) | {name: blocking_reason}


def _add_comparisons(
    row: ResultRow,
    quantities: Sequence[Quantity],
    evaluated: EvaluatedPoint,
    data_slice: DataSlice,
    reference: ComparedModel,
) -> None:
    row.comparisons = {}
    reference_metrics = {}
    for quantity in quantities:
        if isinstance(quantity, MetricQuantity) and quantity.mode == "regression" and quantity.name in row.values:
            comparison = compare_with_model(quantity, evaluated, data_slice, reference)
            row.comparisons[quantity.name] = comparison
            reference_metrics[quantity.metric.name] = convert_to_json_number(comparison.reference_value)
    if reference_metrics:
        row.point.others[f"released {reference.model.name}"] = reference_metrics


def _compute_clean_values(
    row: ResultRow, quantities: Sequence[Quantity], evaluated: EvaluatedPoint, data_slice: DataSlice
) -> dict[str, float]:
    clean_values = {}
    for quantity in quantities:
        if quantity.metric and quantity.scope == "slice" and quantity.name in row.values:
            value = evaluated.metrics.clean.get_value(quantity.metric, data_slice)
            if quantity.mode:
                value = compute_relative_value(quantity, value, value)
            clean_values[quantity.name] = value
    return clean_values


def _add_report_metrics(row: ResultRow, evaluated: EvaluatedPoint, data_slice: DataSlice, plan: Plan) -> None:
    """Add what only the reports show: every applicable metric, and the released and the original model's values."""
    point, partition = row.point, evaluated.partition
    if not data_slice.size and not point.fault:
        point.metrics["rows"] = 0.0
        return
    for metric in get_applicable_metrics(partition):
        if not evaluated.metrics.outputs.has_output(metric.output, partition.truth):
            continue
        try:
            value = evaluated.metrics.get_value(metric, data_slice)
        except SensorRobustError:
            if not (metric.needs_constant or metric.output == "probabilities"):
                raise
            value = math.nan  # Unreadable training data or invalid clean scores must not fail only with a report.
        point.metrics[metric.name] = convert_to_json_number(value)
    if not data_slice.size:
        return
    point.metrics["coverage"] = partition.get_coverage(data_slice).fraction

    reference_check = plan.reference_check
    if (
        reference_check
        and not row.task.scoring.include_unlabelled
        and (reference_point := reference_check.find_point(point))
    ):
        quantities = [limit.quantity for limit in row.task.limits if limit.applies_to(point.target)]
        names = sorted({quantity.metric.name for quantity in quantities if quantity.metric})
        point.others[f"released {reference_check.model}"] = {name: reference_point.metrics.get(name) for name in names}

    original_model = evaluated.evaluator.model.original
    if original_model and partition.targets is not None and not evaluated.metrics.original.fault:
        metric = get_registry().get_extensions(Metric)["mae" if partition.truth.task == "regression" else "accuracy"]
        predictions = data_slice.select_values(evaluated.metrics.original.predictions)
        has_prediction = is_present(predictions)
        if metric.compute and has_prediction.any():
            value = metric.compute(predictions[has_prediction], data_slice.targets[has_prediction])
            point.others[f"original {original_model.name}"] = {metric.name: convert_to_json_number(value)}


def convert_to_json_number(value: float) -> float | None:
    """Return None for NaN and infinity, which JSON lacks."""
    return float(value) if math.isfinite(value) else None
