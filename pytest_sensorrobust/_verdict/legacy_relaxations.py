"""Compare a check with a report that stores no `definition`, through what its `limits` and `points` prove.

The old requirement starts as a copy of the new one, so whatever such a report does not show counts as unchanged.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from .._types.check_definition import CheckDefinition, StoredBound, StoredRange, StoredRequirement
from .._types.durations import duration_seconds, format_duration
from .._types.verdict import LimitSummary, Point, Verdict
from .relaxations import compare_definitions
from .relaxed_conditions import compare_conditions
from .relaxed_limits import compare_limit
from .stored_values import infer_steps

# `limits` does not tell these from explicit limits, and lists the last group only for some models.
_PRESET_BOUND_KEYS = (
    *("min_slope", "max_slope", "min_intercept", "max_intercept"),
    *("min_pearson_r2", "max_rmse", "max_expanded_uncertainty", "max_between_unit_sd"),
)
_PRESET_OPTIONAL_KEYS = ("max_precision_sd", "max_precision_cv", "min_rows", "min_data_capture", "min_campaign_days")

type _BoundsByLimit = dict[tuple[str, str | None], list[float]]


def compare_legacy_check(reference: Verdict, verdict: Verdict, new: CheckDefinition, *, is_complete: bool) -> list[str]:
    """Return a clause for each relaxation of `verdict`, whose definition is `new`."""
    points = [point for point in reference.points if point.passed is not None]
    if not points:
        return []
    if reference.spec is None and any((point.settings or "").startswith("lifetime") for point in points):
        is_complete = False  # Whether `Bench.lifetime` records its limits depends on the model.
    texts = _compare_limits(reference, new, is_complete=is_complete)
    if reference.not_covered:  # Every preset leaves something uncovered.
        texts += _compare_preset(reference, verdict, new, is_complete=is_complete)
    if reference.spec is not None:
        texts += _compare_spec_conditions(reference, points, new)
    elif is_complete and new.requirements:
        texts += _compare_test_conditions(reference, points, new)
    return list(dict.fromkeys(texts))


def _compare_limits(reference: Verdict, new: CheckDefinition, *, is_complete: bool) -> list[str]:
    ignored_keys = {"min_yield", *(name for requirement in new.requirements for name in requirement.varying)}
    if reference.not_covered:
        ignored_keys |= {*_PRESET_BOUND_KEYS, *_PRESET_OPTIONAL_KEYS}
    old_bounds = _group_bounds(reference.limits)
    has_examples = any(requirement.is_generated for requirement in new.requirements)
    if has_examples or not is_complete:  # Then only a limit with one bound is sure to be the same call's.
        ignored_keys |= {key for (key, _), bounds in old_bounds.items() if len(bounds) > 1}
    old_bounds = {limit: bounds for limit, bounds in old_bounds.items() if limit[0] not in ignored_keys}
    old = StoredRequirement(_select_strictest_bounds(old_bounds), varying=sorted(ignored_keys))
    new_requirements = [StoredRequirement(requirement.limits) for requirement in new.requirements]
    for requirement in (old, *new_requirements):
        requirement.preset = reference.preset  # For its default limits.
    old_definition, new_definition = CheckDefinition([old]), CheckDefinition(new_requirements, new.targets)
    texts = compare_definitions(old_definition, new_definition, is_complete=is_complete)

    # Several calls with one key are paired in the order of their bounds.
    for (key, target), bounds in old_bounds.items():
        values = (requirement.limits.get(key) for requirement in new.requirements)
        new_bounds = _sort_bounds(key, (value for value in values if isinstance(value, float)))
        if target is None and len(new_bounds) == len(bounds):
            for old_bound, new_bound in zip(bounds[1:], new_bounds[1:], strict=True):
                texts += _compare_single_bound(key, old_bound, new_bound)
    return texts


def _compare_preset(reference: Verdict, verdict: Verdict, new: CheckDefinition, *, is_complete: bool) -> list[str]:
    """The reports of 0.2.0 lack the preset's name, so another preset shows only in its bounds."""
    if not is_complete:
        return []
    if not any(requirement.preset for requirement in new.requirements):
        return ["the preset was removed"]
    new_bounds = _group_bounds(verdict.limits)
    texts = []
    for (key, target), bounds in _group_bounds(reference.limits).items():
        if key in _PRESET_BOUND_KEYS and (key, target) in new_bounds:
            texts += _compare_single_bound(key, bounds[0], new_bounds[key, target][0])
    return texts


def _compare_spec_conditions(reference: Verdict, points: Sequence[Point], new: CheckDefinition) -> list[str]:
    (requirement,) = new.requirements
    old = replace(
        requirement,
        min_yield=_get_min_yield(reference),
        ranges=dict(requirement.ranges) if reference.examples else {},  # Its points show only some operators.
        sizes=dict(requirement.sizes),
        options={key: text for key, text in requirement.options.items() if key != "average"},
    )
    grid_points = [] if reference.examples else [point for point in points if not point.searched]
    if grid_points:
        old.point_source = "a grid"
    for name in dict.fromkeys(name for point in points for name in point.levels):
        old.ranges[name] = _derive_range(name, grid_points or points, requirement.ranges.get(name), bool(grid_points))
    units = {point.unit for point in points}
    old.skip_units = [unit for unit in requirement.skip_units if unit not in units]
    if simulated_unit_count := sum(isinstance(unit, int) for unit in units):
        old.sizes["units"] = simulated_unit_count
    if reference.life and reference.life.asked:
        old.sizes["lifetime"] = reference.life.asked
    if average := points[0].average:
        old.options["average"] = format_duration(duration_seconds(average, "average"))
    texts = [change.text for change in compare_conditions(old, requirement, new)]
    # A lifetime forms periods of age without `by`.
    if not requirement.by and any(point.group is not None and point.ages is None for point in points):
        texts.append("`by` was removed")
    return texts


def _compare_test_conditions(reference: Verdict, points: Sequence[Point], new: CheckDefinition) -> list[str]:
    """The report does not tell the calls apart, so each operator's levels are compared over all of them."""
    old = StoredRequirement(min_yield=_get_min_yield(reference))
    merged = StoredRequirement(min_yield=max(requirement.min_yield for requirement in new.requirements))
    has_fixed_levels = not (reference.tolerance or any(requirement.is_generated for requirement in new.requirements))
    if has_fixed_levels:
        for name in dict.fromkeys(name for point in points for name in point.levels):
            levels = [level for point in points if isinstance(level := point.levels.get(name), float)]
            ranges = [requirement.ranges[name] for requirement in new.requirements if name in requirement.ranges]
            if levels:
                old.ranges[name] = StoredRange(min(levels), max(levels))
            if ranges:
                merged.ranges[name] = StoredRange(min(item.low for item in ranges), max(item.high for item in ranges))
    return [change.text for change in compare_conditions(old, merged, new)]


def _derive_range(name: str, points: Sequence[Point], new: StoredRange | None, is_grid: bool) -> StoredRange:
    """Searched and drawn levels depend on the model, but they lie within the range, so their hull is safe."""
    points = [point for point in points if name in point.levels]
    values = [point.levels[name] for point in points]
    tables = [value for value in values if isinstance(value, dict)]
    levels = sorted({level for value in values for level in (value.values() if isinstance(value, dict) else [value])})
    old = replace(new or StoredRange(0, 0), low=levels[0], high=levels[-1], steps=None, fixed=None)
    if tables and not old.per_channel and all(table == tables[0] for table in tables):
        return replace(old, fixed=tables[0])
    old.per_channel = bool(tables)
    if tables:
        old.channels = list(tables[0])
    else:
        options = points[0].options.get(name, {})
        old.covariates = options.get("covariates", [])
        old.channels = options.get("channels", [] if old.covariates else None)
    if is_grid:
        old.levels, old.steps = levels, infer_steps(levels)
    elif old.levels is not None:
        old.levels = sorted({old.low, old.high})
    return old


def _get_min_yield(reference: Verdict) -> float:
    return next((limit.bound for limit in reference.limits if limit.limit == "min_yield"), 1.0)


def _compare_single_bound(key: str, old_bound: float, new_bound: float) -> list[str]:
    changes = compare_limit(key, StoredRequirement({key: old_bound}), StoredRequirement({key: new_bound}), ())
    return [change.text for change in changes]


def _sort_bounds(key: str, bounds: Iterable[float]) -> list[float]:
    """Return the distinct `bounds`, the strictest first."""
    return sorted(set(bounds), reverse=key.startswith("min_"))


def _group_bounds(limits: Iterable[LimitSummary]) -> _BoundsByLimit:
    bounds = defaultdict(list)
    for limit in limits:
        bounds[limit.limit, limit.target].append(limit.bound)
    return {limit: _sort_bounds(limit[0], values) for limit, values in bounds.items()}


def _select_strictest_bounds(bounds_by_limit: _BoundsByLimit) -> dict[str, StoredBound]:
    limits: dict[str, StoredBound] = {}
    for (key, target), bounds in bounds_by_limit.items():
        if target is None:
            limits[key] = bounds[0]
        elif isinstance(table := limits.setdefault(key, {}), dict):
            table[target] = bounds[0]
    return limits
