"""The levels around 0 at which a requirement holds."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from .._analyses.tolerance import find_tolerance_interval
from .._types.perturbation import Perturbation
from .._types.verdict import Tolerance
from .._verdict.limit_checks import fails_at_point, find_failed_units, meets_yield
from .._verdict.plan import Plan, build_plan
from .._verdict.result_table import ResultTable, UnitId
from .._verdict.run_options import RunOptions
from .._verdict.runner import run_points

type PerturbationBuilder = Callable[[float], Perturbation]


class SweepLevels(NamedTuple):
    """An operator with its options, and the ascending levels at which it was evaluated."""

    build_perturbation: PerturbationBuilder
    levels: list[float]


def find_tolerance(
    plan: Plan,
    build_perturbation: PerturbationBuilder,
    low: float,
    high: float,
    table_by_level: Mapping[float, ResultTable],
) -> Tolerance | None:
    """Search from 0 towards `low` and `high`. `table_by_level` has the levels checked so far. None if 0 fails."""
    low, high = min(low, 0), max(high, 0)
    failing_levels = [level for level, table in table_by_level.items() if fails_at_point(table, plan)]
    if plan.reference_check:  # A regression is known only at the levels that the reference report has.
        low = _find_last_passing_level(low, table_by_level, failing_levels)
        high = _find_last_passing_level(high, table_by_level, failing_levels)
    search_plan = build_plan(
        plan.requirement,
        plan.evaluator,
        RunOptions(load_reference_model=plan.options.load_reference_model),
        include_regression_limits=plan.reference_model is not None,
        is_generated=plan.tasks[0].is_generated,
    )
    if not search_plan.limits or 0 in failing_levels or low == high:
        return None
    failed_units: set[UnitId] = set()

    def check_levels(levels: Sequence[float]) -> Iterator[bool]:
        table = run_points(search_plan, [(build_perturbation(level),) for level in levels])
        for level_table in table.split_by_point(len(levels)):
            # A unit must pass over the whole interval, so the units that fail within it add up.
            cumulative_failed_units = failed_units | find_failed_units(level_table)
            passed = meets_yield(cumulative_failed_units, search_plan.max_failed_units)
            if passed:
                failed_units.update(cumulative_failed_units)
            yield passed

    interval = find_tolerance_interval(check_levels, low, high, failing_levels)
    if interval is None:
        return None
    return Tolerance(build_perturbation(0.0).operator.name, *interval)


def _find_last_passing_level(bound: float, levels: Iterable[float], failing_levels: Collection[float]) -> float:
    outward_levels = sorted((level for level in levels if level * bound > 0), key=abs)
    return [0.0, *takewhile(lambda level: level not in failing_levels, outward_levels)][-1]
