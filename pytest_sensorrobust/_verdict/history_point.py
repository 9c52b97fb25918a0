"""Select the point whose time history the HTML report draws."""

from collections.abc import Sequence
from typing import NamedTuple

from .._pipeline.derived_evaluators import get_point_evaluator, get_profile_evaluator
from .._pipeline.evaluator import Evaluator, Perturbations
from .._pipeline.restarts import list_restart_levels
from .._scoring.options import ScoringOptions
from .._types.profile import Profile, compute_profile_id
from .._types.verdict import Example, FailingExample
from .reference_report import describe_perturbations, restore_perturbations
from .result_table import ResultRow, ResultTable, WorstResult
from .unit_evaluators import get_unit_evaluator


class HistoryPoint(NamedTuple):
    """A point, on the evaluator of its profile, unit and restarts."""

    title: str
    evaluator: Evaluator
    perturbations: Perturbations
    scoring: ScoringOptions
    slice_index: int = 0
    unit_index: int | None = None
    shows_inputs: bool = True
    """Whether the figure has the gas and the raw signals, besides the predictions."""


def get_row_evaluator(row: ResultRow, evaluator: Evaluator) -> Evaluator:
    """Return the evaluator that produced `row`, given any evaluator of the same bench."""
    task = row.task
    evaluator = get_profile_evaluator(evaluator, task.profile.value if task.profile else None)
    evaluator = get_unit_evaluator(evaluator, row.unit_index, task.scoring)
    return get_point_evaluator(evaluator, row.perturbations)


def select_history_point(
    table: ResultTable, evaluator: Evaluator, failure: FailingExample | None
) -> HistoryPoint | None:
    """Return the failing example, or else the worst point. None if neither the data nor any point depend on time."""
    shows_inputs = bool(failure) or any(map(_depends_on_time, table.rows))
    if failure:
        title = "the failing example"
        profile = Profile(failure.profile) if failure.profile else None
        rows = _find_example_rows(table, failure, profile)
        if not rows:  # The model raised, so the example has no result.
            perturbations = restore_perturbations(Example(failure.levels, failure.options))
            evaluator = get_point_evaluator(get_profile_evaluator(evaluator, profile), perturbations)
            return HistoryPoint(title, evaluator, perturbations, ScoringOptions())
    elif shows_inputs or (table.rows and evaluator.timeline.time is not None):
        title, rows = "the worst point", table.rows
    else:
        return None
    row = _select_worst_row(rows)
    evaluator = get_row_evaluator(row, evaluator)
    return HistoryPoint(
        title, evaluator, row.perturbations, row.task.scoring, row.slice_index, row.unit_index, shows_inputs
    )


def _find_example_rows(table: ResultTable, failure: FailingExample, profile: Profile | None) -> Sequence[ResultRow]:
    profile_id = compute_profile_id(profile) if profile else None
    return [
        row
        for row in table.rows
        if row.point.profile == profile_id
        and describe_perturbations(row.requested_point) == (failure.levels, failure.options)
    ]


def _depends_on_time(row: ResultRow) -> bool:
    has_window = any(perturbation.window for perturbation in row.perturbations)
    return bool(row.task.profile or has_window or list_restart_levels(row.perturbations))


def _select_worst_row(rows: Sequence[ResultRow]) -> ResultRow:
    """A Python test also has rows without limits. One in which the model fails outranks a limit that is met."""
    worst_results = ResultTable(rows).worst_results
    if worst_results and worst_results[0].limit_result.margin < 0:
        return _select_unit_row(worst_results[0], rows)
    if fault_row := next((row for row in rows if row.point.fault and not row.lacks_data), None):
        return fault_row
    if worst_results:
        return _select_unit_row(worst_results[0], rows)
    return max(rows, key=_get_error)


def _select_unit_row(worst: WorstResult, rows: Sequence[ResultRow]) -> ResultRow:
    """A quantity of the whole fleet, such as its precision, has no worst unit. Then the largest error decides."""
    if worst.limit_result.limit.quantity.scope in ("slice", "unit"):
        return worst.row
    point_rows = [
        row
        for row in rows
        if row.row_count
        and row.source_text == worst.row.source_text
        and (row.point.profile, row.point.target) == (worst.row.point.profile, worst.row.point.target)
        and row.task.scoring == worst.row.task.scoring
    ]
    return max(point_rows, key=_get_error, default=worst.row)


def _get_error(row: ResultRow) -> float:
    metrics = row.point.metrics
    if (accuracy := metrics.get("accuracy")) is not None:
        return 1 - accuracy
    return metrics.get("mae") or metrics.get("mean_deviation") or metrics.get("flip_rate") or 0.0
