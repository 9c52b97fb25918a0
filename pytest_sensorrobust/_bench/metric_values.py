"""Read metrics as numbers. They come from `run_points`, so each is the value that `require` would check."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from .._analyses.quantity_registry import get_quantities
from .._pipeline.evaluator import Perturbations
from .._scoring.applicability import get_applicable_metrics
from .._scoring.constant_output import list_constant_targets
from .._scoring.evaluated_point import EvaluatedPoint, get_clean_metrics
from .._scoring.partition import get_partition
from .._scoring.quantities import Quantity
from .._scoring.requirement import Requirement
from .._types.cache import cache_per_instance
from .._types.errors import GateFailure, SensorRobustError
from .._verdict.plan import Plan, build_plan, request_probabilities
from .._verdict.ramps import Ramp
from .._verdict.result_table import ResultRow, ResultTable, UnitId
from .._verdict.runner import run_points
from .._verdict.unit_evaluators import get_unit_evaluator, list_unit_indices
from .context import BenchContext
from .hypothesis_test import is_generated_example
from .read_audit import audit_read
from .requirement_parser import parse_scoring_options

type _SliceKey = tuple[UnitId, str | None, str | None]
"""A unit, a group and a gas."""


@dataclass(frozen=True, eq=False)
class MetricReader:
    """Some points, with the predictions that `Bench.evaluate` or `Bench.sweep` computed for them."""

    context: BenchContext
    points: Sequence[Perturbations]
    cached_points: Mapping[str, EvaluatedPoint]

    def list_applicable_quantities(
        self, requirement: Requirement | None = None, *, include_extra_outputs: bool = False
    ) -> list[Quantity]:
        """Return the single-unit metrics that can be read. The first is the default."""
        requirement = requirement or Requirement()
        scoring, evaluator = requirement.scoring, self.context.evaluator
        if include_extra_outputs:
            scoring = request_probabilities(scoring, evaluator)
        evaluator = get_unit_evaluator(evaluator, list_unit_indices(requirement)[0], scoring)
        partition = get_partition(evaluator, scoring)
        quantities = [
            get_quantities()[metric.name]
            for metric in get_applicable_metrics(partition)
            if metric.output == "prediction"
            or (
                include_extra_outputs
                and get_clean_metrics(evaluator, partition).outputs.has_output(metric.output, partition.truth)
            )
        ]
        if not requirement.scoring.checks_recipe and list_constant_targets(self.context.evaluator):
            return [quantity for quantity in quantities if not quantity.is_relative]
        return quantities

    def record_value_read(self, keywords: Mapping[str, Any] | None = None, quantity: Quantity | None = None) -> None:
        """Make the running test check the default limits on the rows that `keywords` select."""
        recorder = self.context.get_recorder()
        if recorder is None:
            return
        requirement = _parse_read_options(keywords) if keywords else Requirement()
        recorder.add_value_read(requirement, keywords or {}, self.context.evaluator.profile)
        if quantity:
            recorder.mark_checked([quantity.name], self.context.evaluator.profile, self.points)
        audit_read(
            recorder,
            self.context.evaluator,
            self.points,
            self.cached_points,
            requirement,
            keywords or {},
            metric=quantity.metric if quantity else None,
        )

    def read_quantity(self, quantity: Quantity, *, allow_undefined: bool = False) -> list[dict[Any, float]]:
        """Return, for each point, the values by gas, by unit, or by both. The key is None if there is one value."""
        values_by_point = []
        for table in self._run_plan(_get_quantity_plan(self.context, quantity), explains_values=not allow_undefined):
            values = {}
            for (unit, _, target), rows in _group_by_slice(table).items():
                row = _select_worst_row(rows, quantity)
                if row is None:
                    continue
                # A NaN would pass a test that is written as "fail if above".
                if row.undefined_reasons:
                    prefix = f"unit {unit}: " if unit else ""
                    message = prefix + row.undefined_reasons[quantity.name]
                    if is_generated_example(self.context.evaluator.profile):
                        message += ". Limit it with require(), which skips an example that cannot check it"
                    raise GateFailure(message)
                key = (unit, target) if unit and target else unit or target
                values[key] = row.values[quantity.name]
            values_by_point.append(values)
        return values_by_point

    def read_all_metrics(self, keywords: Mapping[str, Any]) -> list[list[dict[str, Any]]]:
        """Return, for each point, a record for each unit, group and gas. An undefined metric is NaN."""
        requirement = _parse_read_options(keywords)
        if requirement.fallback_schedules:
            raise SensorRobustError(
                f"metrics() takes one period for recalibrate.every, got {len(requirement.fallback_schedules) + 1}. "
                "Call it once for each."
            )
        quantities = [
            *self.list_applicable_quantities(requirement, include_extra_outputs=True),
            get_quantities()["coverage"],
        ]
        plan = build_plan(requirement, self.context.evaluator, extra_quantities=quantities)
        self.record_value_read(keywords)
        return [
            [_build_record(key, rows, quantities) for key, rows in _group_by_slice(table).items()]
            for table in self._run_plan(plan)
        ]

    def select_worse_ramps(self) -> dict[Ramp, Perturbations]:
        """Return the only point under each ramp whose gases have a larger error than under the step."""
        if len(self.cached_points) == 1:
            return {}
        quantity = next((quantity for quantity in self.list_applicable_quantities() if quantity.is_error), None)
        if quantity is None or quantity.metric is None:
            return {}
        (table,) = self._run_plan(_get_quantity_plan(self.context, quantity))
        point_by_ramp: dict[Ramp, Perturbations] = {}
        errors: dict[str | None, dict[Ramp | None, float]] = defaultdict(lambda: defaultdict(float))
        for row in table.rows:
            error = abs(row.values[quantity.name] - quantity.metric.ideal)
            if math.isfinite(error) and not row.task.scoring.include_unlabelled:
                errors[row.point.target][row.task.ramp] += error * row.row_count
                if row.task.ramp:
                    point_by_ramp[row.task.ramp] = row.perturbations

        def compute_error_increase(ramp: Ramp) -> float:
            """Gases have different units of measure, so each counts relative to its larger error."""
            return sum(
                (by_ramp[ramp] - by_ramp[None]) / (max(by_ramp.values()) or 1)
                for target, by_ramp in errors.items()
                if ramp.includes_target(target)
            )

        return {ramp: point for ramp, point in point_by_ramp.items() if compute_error_increase(ramp) > 0}

    def _run_plan(self, plan: Plan, *, explains_values: bool = False) -> list[ResultTable]:
        plan = structs.replace(plan, cached_points=self.cached_points, explains_values=explains_values)
        table = run_points(plan, self.points)
        return table.split_by_point(len(self.points))


def _parse_read_options(keywords: Mapping[str, Any]) -> Requirement:
    """A preset only sets the averaging here."""
    return replace(parse_scoring_options(keywords), preset=None)


@cache_per_instance
def _get_quantity_plan(context: BenchContext, quantity: Quantity) -> Plan:
    return build_plan(Requirement(), context.evaluator, extra_quantities=[quantity])


def _group_by_slice(table: ResultTable) -> dict[_SliceKey, list[ResultRow]]:
    """Group the rows of one point that differ only in the shape of drift, or in including unlabelled data."""
    groups: dict[_SliceKey, list[ResultRow]] = {}
    for row in table.rows:
        key = row.point.unit, row.point.group, row.point.target
        if key in groups or not row.task.scoring.include_unlabelled:
            groups.setdefault(key, []).append(row)
    return groups


def _select_worst_row(rows: Sequence[ResultRow], quantity: Quantity) -> ResultRow | None:
    scored_rows = [row for row in rows if quantity.name in row.values]
    return max(scored_rows, key=lambda row: quantity.rank_value(row.values[quantity.name]), default=None)


def _build_record(key: _SliceKey, rows: Sequence[ResultRow], quantities: Sequence[Quantity]) -> dict[str, Any]:
    labels = zip(("unit", "group", "target"), key, strict=True)
    record: dict[str, Any] = {name: label for name, label in labels if label is not None}
    if not rows[0].row_count:
        return record | {"rows": 0, "coverage": rows[0].values["coverage"]}
    for quantity in quantities:
        if row := _select_worst_row(rows, quantity):
            record[quantity.name] = row.values[quantity.name]
    return record
