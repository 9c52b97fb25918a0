"""The one path from points to checked results."""

from collections.abc import Sequence

from .._pipeline.evaluator import Perturbations
from .execution import execute_points
from .limit_checks import check_limits
from .plan import Plan
from .result_table import ResultTable, concatenate_tables
from .scoring import score_chunk


def run_points(plan: Plan, points: Sequence[Perturbations]) -> ResultTable:
    """Evaluate `points` in each task of `plan`, score the predictions, and check the limits."""
    tables = [
        score_chunk(chunk, task, plan)
        for task in plan.tasks  # row set × unit × drift shape
        for chunk in execute_points(points, task, plan)
    ]
    return check_limits(concatenate_tables(tables), plan)
