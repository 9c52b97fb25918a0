"""The result table: one row for each point, task and data slice. It holds no predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from .._pipeline.evaluator import Perturbations
from .._scoring.limits import Limit
from .._types.profile import summarise_profile
from .._types.verdict import Point
from .plan import Task
from .reference_model import Comparison

type UnitId = int | str | None
"""A real unit's name, or a simulated or virtual one's index. None is a single device, or the fleet as a whole."""


class LimitResult(Struct, gc=False):
    """One limit in one row."""

    limit: Limit
    value: float
    margin: float
    """Negative where the limit is violated."""
    error_message: str | None = None
    """Why `value` is not finite."""

    @property
    def relative_margin(self) -> float:
        """`margin` as a fraction of the bound, which makes limits in different units comparable."""
        return self.margin / (abs(self.limit.bound) or 1)


class ConstantError(NamedTuple):
    """The error of the constant prediction on `row_count` rows."""

    row_count: int
    error: float


class ResultRow(Struct, kw_only=True, gc=False):
    """The values of one point in one data slice. `check_limits` adds `limit_results` and `point.passed`."""

    task: Task
    point_index: int
    """Among the points of one `run_points` call."""
    requested_point: Perturbations
    perturbations: Perturbations
    """`requested_point`, with the task's ramp shape."""
    source_text: str
    """`perturbations` as Python code."""
    unit_index: int | None
    slice_index: int
    row_count: int
    """The number of scored data rows in the slice."""
    point: Point
    """The columns that the JSON report stores."""
    values: dict[str, float]
    """By quantity name."""
    lacks_data: bool = False
    """Whether `point.fault` is one of the data, and not of the model."""
    clean_values: dict[str, float] | None = None
    """The same quantities at the unperturbed point, if the plan `computes_severity`."""
    undefined_reasons: dict[str, str] | None = None
    """For each value that is not finite."""
    blocking_reasons: dict[str, str] | None = None
    """For each quantity on which no limit can be met here, whatever its value."""
    skip_reasons: dict[str, str] | None = None
    """For each quantity that a generated profile leaves undefined for any model. `values` lacks it."""
    vacuous_names: tuple[str, ...] = ()
    """The quantities that have nothing to check here, as where every row is flagged. `values` lacks them."""
    comparisons: dict[str, Comparison] | None = None
    """For each regression, if the plan has a `reference_model`."""
    model_error: float | None = None
    """The MAE or the error rate, for the comparison with a constant. None without targets or predictions."""
    unflagged_constant: ConstantError | None = None
    """On the rows of `model_error`, if the model flags the others."""
    limit_results: Sequence[LimitResult] = ()

    @property
    def is_excluded(self) -> bool:
        """Whether the limits are all for other gases, so that not even a fault fails the row."""
        return self.task.requirement.excludes_target(self.point.target)


class WorstResult(NamedTuple):
    """The row in which one limit has its smallest margin."""

    limit_result: LimitResult
    row: ResultRow


def format_location(worst: WorstResult) -> str:
    row, scope = worst.row, worst.limit_result.limit.quantity.scope
    point = row.point
    parts = [row.source_text or "clean"]
    if row.task.profile:
        parts[0] += f" under {summarise_profile(row.task.profile.value)}"
    if point.target:
        parts.append(point.target)
    if point.group is not None and (scope in ("slice", "fleet") or point.fault):
        names, labels = row.task.group_name.split(", "), point.group.split(", ")
        if len(names) != len(labels):
            names, labels = names[:1], [point.group]
        parts += [f"{name} {label}" for name, label in zip(names, labels, strict=True)]
    if point.unit is not None and row.task.has_virtual_units:
        parts.append(f"virtual unit {point.unit}")
    elif point.unit is not None and (scope != "global" or row.task.requirement.units):
        parts.append(f"unit {point.unit}")
    return ", ".join(parts)


@dataclass(frozen=True, eq=False)
class ResultTable:
    """Rows in the order in which they were evaluated."""

    rows: Sequence[ResultRow] = ()

    @cached_property
    def worst_results(self) -> list[WorstResult]:
        """One for each limit, in ascending order of the margin relative to the bound."""
        worst_by_limit: dict[Limit, WorstResult] = {}
        for row in self.rows:
            for limit_result in row.limit_results:
                worst = worst_by_limit.get(limit_result.limit)
                if worst is None or limit_result.margin < worst.limit_result.margin:
                    worst_by_limit[limit_result.limit] = WorstResult(limit_result, row)
        return sorted(worst_by_limit.values(), key=lambda worst: worst.limit_result.relative_margin)

    def split_by_point(self, point_count: int) -> list[ResultTable]:
        """Return a table for each of the `point_count` points of one `run_points` call."""
        rows_by_point: list[list[ResultRow]] = [[] for _ in range(point_count)]
        for row in self.rows:
            rows_by_point[row.point_index].append(row)
        return [ResultTable(rows) for rows in rows_by_point]


def concatenate_tables(tables: Iterable[ResultTable]) -> ResultTable:
    return ResultTable([row for table in tables for row in table.rows])
