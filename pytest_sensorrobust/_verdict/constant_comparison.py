"""Compare the model's error with a constant's, for each gas at its worst point. It runs no model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._metrics.skill import compute_skill
from .._pipeline.evaluator import Evaluator
from .._scoring.constant_predictor import get_constant_error
from .._scoring.partition import get_partition
from .._types.profile import summarise_profile
from .._types.verdict import ConstantComparison
from .history_point import get_row_evaluator
from .result_table import ResultRow, ResultTable, UnitId


class _SliceErrors(NamedTuple):
    unit: UnitId
    row_count: int
    model_error: float
    constant_error: float


def compare_with_constant(table: ResultTable, evaluator: Evaluator) -> list[ConstantComparison]:
    """Return a comparison for each gas that has targets and a limit."""
    rows_by_target: dict[str | None, list[ResultRow]] = {}
    for row in table.rows:
        if row.model_error is not None and math.isfinite(row.model_error) and not row.is_excluded:
            rows_by_target.setdefault(row.point.target, []).append(row)
    return [_compare_at_worst_point(rows, evaluator) for rows in rows_by_target.values()]


def _compare_at_worst_point(rows: Sequence[ResultRow], evaluator: Evaluator) -> ConstantComparison:
    """Groups are pooled, since a constant wins in any group whose targets happen to lie near it."""
    worst_row = min(rows, key=_rank_row)
    row_evaluator = get_row_evaluator(worst_row, evaluator)
    partition = get_partition(row_evaluator, worst_row.task.scoring)
    row_by_slice = {row.slice_index: row for row in rows if _has_same_evaluation(row, worst_row)}
    slice_errors = []
    for slice_index, row in row_by_slice.items():
        assert row.model_error is not None
        data_slice = partition.slices[slice_index]
        row_count, constant_error = row.unflagged_constant or (
            len(data_slice.targets),
            get_constant_error(row_evaluator.training_data, data_slice),
        )
        slice_errors.append(_SliceErrors(row.point.unit, row_count, row.model_error, constant_error))

    errors_by_unit: dict[UnitId, list[_SliceErrors]] = {}
    for errors in slice_errors:
        errors_by_unit.setdefault(errors.unit, []).append(errors)
    units_without_skill = [
        unit
        for unit, unit_errors in errors_by_unit.items()
        if unit is not None and compute_skill(*_pool_errors(unit_errors)) <= 0
    ]
    model_error, constant_error = _pool_errors(slice_errors)
    skill = compute_skill(model_error, constant_error)
    return ConstantComparison(
        target=worst_row.point.target,
        metric="mae" if partition.truth.task == "regression" else "error rate",
        model_error=model_error,
        constant_error=constant_error,
        beats_constant=None if math.isnan(skill) else skill > 0,
        where=_format_location(worst_row, len(errors_by_unit), is_grouped=len(slice_errors) > len(errors_by_unit)),
        units_without_skill=units_without_skill if len(errors_by_unit) > 1 else [],
    )


def _rank_row(row: ResultRow) -> tuple[float, float]:
    """The smallest margin comes first, and among equal margins the largest error."""
    margin = math.inf
    for result in row.limit_results:
        margin = min(margin, result.relative_margin)
    return margin, -(row.model_error or 0)


def _has_same_evaluation(row: ResultRow, other: ResultRow) -> bool:
    return row.task is other.task and row.source_text == other.source_text and row.unit_index == other.unit_index


def _pool_errors(slice_errors: Sequence[_SliceErrors]) -> tuple[float, float]:
    """Return the model's and the constant's error over the rows of all slices."""
    row_count = sum(errors.row_count for errors in slice_errors)
    model_error = sum(errors.model_error * (errors.row_count / row_count) for errors in slice_errors)
    constant_error = sum(errors.constant_error * (errors.row_count / row_count) for errors in slice_errors)
    return model_error, constant_error


def _format_location(row: ResultRow, unit_count: int, *, is_grouped: bool) -> str:
    parts = [row.source_text or "clean"]
    if row.task.profile:
        parts[0] += f" under {summarise_profile(row.task.profile.value)}"
    if row.point.target:
        parts.append(row.point.target)
    if is_grouped:
        parts.append("all groups")
    if unit_count > 1:
        parts.append(f"all {unit_count:,} units")
    elif row.point.unit is not None and row.task.has_virtual_units:
        parts.append(f"virtual unit {row.point.unit}")
    elif row.point.unit is not None:
        parts.append(f"unit {row.point.unit}")
    return ", ".join(parts)
