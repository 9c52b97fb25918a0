"""Choose the points of a spec's check: a grid, a search, the fuzzer's draws, and smaller failures."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from .._analyses.fuzz import draw_level_vectors
from .._analyses.search import compute_default_budget, search_worst_point, shrink_failure
from .._analyses.search_space import LevelVector, SearchSpace
from .._types.errors import SensorRobustError
from .._types.timeline import Floats
from .._types.verdict import Tolerance
from .._verdict.limit_checks import compute_severity, fails_at_point
from .._verdict.plan import Plan, build_plan
from .._verdict.result_table import ResultTable, concatenate_tables
from .._verdict.runner import run_points
from .replay import format_replay_code
from .spec import Check
from .tolerance_search import find_tolerance

_MAX_RESULT_ROWS = 2_000_000


def validate_result_count(plan: Plan, point_count: int) -> None:
    unit_count = plan.requirement.units or 1
    row_count = point_count * unit_count * plan.slice_count
    if row_count > _MAX_RESULT_ROWS:
        raise SensorRobustError(
            f"The check has {row_count:,} results ({point_count:,} points × {unit_count:,} simulated or virtual "
            f"units × {plan.slice_count:,} slices by real unit, group and gas); the maximum is "
            f"{_MAX_RESULT_ROWS:,}. Reduce `steps`, `units` or `by`."
        )


class PointGenerator:
    """Runs each level vector of one check once, under one plan."""

    def __init__(self, check: Check, plan: Plan, seed: int) -> None:
        self._check = check
        self._seed = seed
        self._space = SearchSpace(check.ranges, plan.evaluator.signals.channels)
        self._grid = self._space.build_grid(check.budget)
        self._budget = check.budget or compute_default_budget(len(self._space.axes))
        self._tables: list[ResultTable] = []
        self._table_by_levels: dict[LevelVector, ResultTable] = {}
        self._validate_size(plan)

        self._plan = replace(plan, computes_severity=self._grid is None)
        # New levels have no counterpart in the reference report, so only the other limits apply to them.
        if plan.reference_check:
            plan = build_plan(plan.requirement, plan.evaluator, plan.options, include_regression_limits=False)
        self._search_plan = replace(plan, computes_severity=self._grid is None, is_searched=True)

    def _validate_size(self, plan: Plan) -> None:
        check = self._check
        if check.budget and self._grid is not None and not self._space.has_channel_axes:
            raise SensorRobustError(
                f"budget = {check.budget} is for a search, which needs a range without `steps`. Remove `budget`."
            )
        if self._grid is None:
            max_level_count = max(len(axis.range.levels or ()) for axis in self._space.axes)
            point_count = max(self._budget, max_level_count) + check.fuzz
        else:
            point_count = len(self._grid) + check.fuzz
        validate_result_count(plan, point_count)
        plan.options.progress.set_total(point_count * sum(len(task.unit_indices) for task in plan.tasks))

    def build_table(self) -> ResultTable:
        """Return the rows of all points so far."""
        return concatenate_tables(self._tables)

    def run_grid(self) -> None:
        self._run_levels(self._grid or [], self._plan)

    def run_reference_points(self) -> None:
        """Replay the points that the reference report's search found, so that regression limits apply to them."""
        if self._plan.reference_check is None:
            return
        space = self._space
        reference_points = self._plan.reference_check.points.values()
        candidates = [space.find_levels(point.levels) for point in reference_points if point.searched]
        # Every search includes these two corners, so the report lacks one if a range has changed since.
        candidates += [space.select_levels([coordinate] * len(space.axes)) for coordinate in (0, 1)]
        self._run_levels([levels for levels in candidates if levels is not None], replace(self._plan, is_searched=True))

    def run_search(self) -> None:
        if self._grid is not None or not self._search_plan.limits:
            return
        space = self._space
        worst_coordinates = search_worst_point(self._compute_severities, space.origin, self._budget, self._seed)
        # The search samples an axis evenly, so it can miss listed levels that lie close together, as 0.001 and 0.01.
        level_vectors = space.cover_listed_levels(self._table_by_levels, space.select_levels(worst_coordinates))
        self._run_levels(level_vectors, self._search_plan)

    def run_fuzzer(self) -> None:
        if self._check.fuzz and self._search_plan.limits:
            level_vectors = draw_level_vectors(self._space, self._check.fuzz, self._seed, self._table_by_levels)
            self._run_levels(level_vectors, self._search_plan)

    def find_tolerance(self) -> Tolerance | None:
        """Return the passing interval around 0, if the check has one operator and some level of it fails."""
        if not self._has_single_axis or not any(map(self._fails_at, self._table_by_levels)):
            return None
        (level_range,) = self._check.ranges
        table_by_level = {level: table for (level,), table in self._table_by_levels.items()}
        return find_tolerance(
            self._plan, level_range.build_perturbation, level_range.low, level_range.high, table_by_level
        )

    def minimise_failure(self) -> str | None:
        """Return Python code for the smallest failing point. With several axes, it is shrunk further."""
        space = self._space
        failing_levels = list(filter(self._fails_at, self._table_by_levels))
        if not failing_levels or not space.axes:
            return None
        smallest = min(failing_levels, key=self._compute_distance_from_origin)
        if not self._has_single_axis and self._search_plan.limits:
            coordinates = shrink_failure(self._fails_at_coordinates, space.compute_coordinates(smallest), space.origin)
            shrunk = space.select_levels(coordinates, between_steps=True)
            if self._fails_at(shrunk):
                smallest = shrunk
        perturbations = tuple(
            perturbation for perturbation in space.build_point(smallest) if perturbation.max_abs_level
        )
        return format_replay_code(perturbations, self._check.profile, self._check.require_keywords)

    @property
    def _has_single_axis(self) -> bool:
        return len(self._space.axes) == len(self._check.ranges) == 1 and not self._space.has_channel_axes

    def _run_levels(self, level_vectors: Iterable[LevelVector], plan: Plan) -> None:
        new_vectors = [levels for levels in dict.fromkeys(level_vectors) if levels not in self._table_by_levels]
        if new_vectors:
            table = run_points(plan, [self._space.build_point(levels) for levels in new_vectors])
            self._tables.append(table)
            self._table_by_levels |= zip(new_vectors, table.split_by_point(len(new_vectors)), strict=True)

    def _fails_at(self, levels: LevelVector) -> bool:
        return levels in self._table_by_levels and fails_at_point(self._table_by_levels[levels], self._plan)

    def _fails_at_coordinates(self, coordinates: Floats) -> bool:
        levels = self._space.select_levels(coordinates, between_steps=True)
        self._run_levels([levels], self._search_plan)
        return self._fails_at(levels)

    def _compute_severities(self, coordinates: Floats) -> Floats:
        level_vectors = [self._space.select_levels(row) for row in coordinates]
        self._run_levels(level_vectors, self._search_plan)
        return np.array([compute_severity(self._table_by_levels[levels], self._plan) for levels in level_vectors])

    def _compute_distance_from_origin(self, levels: LevelVector) -> float:
        return float(np.abs(self._space.compute_coordinates(levels) - self._space.origin).sum())
