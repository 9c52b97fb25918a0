"""The longest lifetime that a requirement passes."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from .._pipeline.evaluator import Evaluator, Perturbations
from .._scoring.coverage import CumulativeCoverage
from .._scoring.requirement import Requirement, validate_unperturbed_requirement
from .._types.errors import IneffectivePerturbationError, SensorRobustError
from .._types.formatting import LIFE_END_TEXTS, format_age
from .._types.perturbation import Perturbation
from .._types.verdict import LifeEnd
from .._verdict.limit_checks import compute_passing_age, find_failed_units, find_life_end, has_violation, meets_yield
from .._verdict.plan import Plan, build_plan
from .._verdict.plan_limits import build_default_coverage_limits
from .._verdict.result_table import ResultRow, ResultTable
from .._verdict.runner import run_points
from .hypothesis_test import is_generated_example


class Lifetime(timedelta):
    """A timedelta that also tells whether a limit or the data ended the life."""

    ended_by: LifeEnd

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), vars(self)

    def __repr__(self) -> str:
        return f"<Lifetime of {format_age(self.total_seconds())}: {LIFE_END_TEXTS[self.ended_by]}>"


def find_lifetime(evaluator: Evaluator, point: Perturbations, requirement: Requirement) -> Lifetime:
    """Return the end of the last period up to which all limits hold; 0 if there is none."""
    _validate_lifetime_requirement(requirement, point)
    full_requirement = _set_lifetime(requirement, requirement.scoring.lifetime or math.inf)
    is_generated = is_generated_example(evaluator.profile)
    period_plan = build_plan(full_requirement, evaluator, include_unit_limits=False, is_generated=is_generated)
    rows = run_points(period_plan, [point]).rows
    passing_age = compute_passing_age(rows, period_plan.max_failed_units)
    period_ends = {passing_age, *(row.point.ages[1] for row in rows if row.point.ages)}
    candidates = sorted((end for end in period_ends if 0 < end <= passing_age), reverse=True)
    life_ends: dict[float, LifeEnd] = {math.inf: find_life_end(rows, passing_age)}

    # Coverage spans the whole lifetime, and a ramp ends with it. So the lifetime itself must pass as a check.
    def passes_lifetime(lifetime: float) -> bool:
        plan = build_plan(_set_lifetime(requirement, lifetime), evaluator, is_generated=is_generated)
        table = run_within_lifetime(plan, point)
        if not has_violation(table):
            return True
        life_ends[lifetime] = find_life_end(table.rows, compute_passing_age(table.rows, plan.max_failed_units))
        return False

    seconds = 0.0
    if candidates and passes_lifetime(candidates[0]):
        seconds = candidates[0]
    elif candidates:
        undercovered_lifetimes = _find_undercovered_lifetimes(evaluator, full_requirement)
        shorter_candidates = [lifetime for lifetime in candidates[1:] if lifetime not in undercovered_lifetimes]
        seconds = _find_first_passing(shorter_candidates, passes_lifetime)
        life_ends |= dict.fromkeys(undercovered_lifetimes, "data")
    result = Lifetime(seconds=seconds)
    result.ended_by = life_ends[min(lifetime for lifetime in life_ends if lifetime > seconds)]
    return result


def run_within_lifetime(plan: Plan, point: Perturbations) -> ResultTable:
    """Run `point` without the faults that start after the lifetime of `plan`."""
    try:
        return run_points(plan, [point])
    except IneffectivePerturbationError:
        point = tuple(fault for fault in point if not fault.window or _is_effective(plan, fault))
        return run_points(plan, [point])


def _is_effective(plan: Plan, perturbation: Perturbation) -> bool:
    try:
        run_points(plan, [(perturbation,)])
    except IneffectivePerturbationError:
        return False
    return True


def _validate_lifetime_requirement(requirement: Requirement, point: Perturbations) -> None:
    for limit in requirement.limits:
        if limit.is_regression:
            raise SensorRobustError(f"lifetime() takes no regression limit, got {limit.key}. Use require() for it.")
    if requirement.fallback_schedules:
        raise SensorRobustError(
            f"lifetime() takes one period for recalibrate.every, got {len(requirement.fallback_schedules) + 1}. "
            "Call it once for each."
        )
    if not point:
        validate_unperturbed_requirement(requirement)


def _set_lifetime(requirement: Requirement, lifetime: float) -> Requirement:
    return replace(requirement, scoring=replace(requirement.scoring, lifetime=lifetime))


def _find_undercovered_lifetimes(evaluator: Evaluator, requirement: Requirement) -> set[float]:
    """Return the period ends that `min_coverage` rules out, from one pass over all periods."""
    quantity = CumulativeCoverage()
    limits = [replace(limit, quantity=quantity) for limit in requirement.limits if limit.key == "min_coverage"]
    limits += build_default_coverage_limits(requirement, evaluator, quantity)
    plan = build_plan(replace(requirement, limits=tuple(limits), preset=None), evaluator)
    rows_by_end: dict[float, list[ResultRow]] = {}
    for row in run_points(plan, [()]).rows:
        if row.point.ages and not row.point.fault:
            rows_by_end.setdefault(row.point.ages[1], []).append(row)
    return {
        end
        for end, rows in rows_by_end.items()
        if not meets_yield(find_failed_units(ResultTable(rows)), plan.max_failed_units)
    }


def _find_first_passing(candidates: Sequence[float], passes: Callable[[float], bool]) -> float:
    """Search exponentially, then by bisection. The result has been seen to pass, or is 0."""
    start = index = 0
    while start < len(candidates):
        if passes(candidates[index]):
            return candidates[bisect_left(candidates, True, start, index, key=passes)]
        start, index = index + 1, min(2 * index + 1, len(candidates) - 1)
    return 0.0
