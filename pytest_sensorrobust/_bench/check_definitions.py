"""Describe what a spec's check, or a call of `require`, requires. It runs no model."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from .._analyses.examples.profile_space import ProfileSpace
from .._analyses.search import compute_default_budget
from .._analyses.search_space import SearchSpace
from .._analyses.shapley import SHAPLEY_METHODS
from .._loading.ranges import LevelRange
from .._pipeline.evaluator import Evaluator, Perturbations
from .._process.process import Process
from .._scoring.options import Bins, GroupKey
from .._scoring.presets import PresetUncertainty
from .._scoring.requirement import Requirement
from .._types.check_definition import CheckDefinition, StoredBound, StoredRange, StoredRequirement
from .._types.durations import duration_seconds, format_duration
from .._types.errors import SensorRobustError
from .._types.filter_values import format_value
from .._types.levels import build_even_levels
from .._types.perturbation import Perturbation
from .._types.profile import Profile
from .._verdict.changed_data import describe_data
from .._verdict.reference_report import describe_perturbations
from .._verdict.stored_values import format_stored_value, infer_steps
from .spec import Check


def build_definition(requirements: list[StoredRequirement], evaluator: Evaluator | None) -> CheckDefinition:
    """Add the sensor's gases, channels and data, if it has loaded."""
    definition = CheckDefinition(requirements)
    if evaluator is not None:
        definition.targets = list(map(str, evaluator.truth.names))
        definition.channels = list(map(str, evaluator.signals.channels))
        definition.has_real_units = bool(evaluator.truth.units)
        definition.data = describe_data(evaluator.root)
    return definition


def describe_check(check: Check, evaluator: Evaluator | None = None) -> CheckDefinition:
    """`evaluator` is None until the sensor and the model have loaded."""
    stored = _describe_requirement(check.requirement, check.profile)
    definition = build_definition([stored], evaluator)
    stored.ranges = describe_level_ranges(check.ranges)
    stored.sizes["fuzz"] = float(check.fuzz)
    stored.budget = check.budget
    if check.profiles:
        space = describe_profile_space(check.profiles)
        stored.ranges |= space.ranges
        stored.sizes |= space.sizes
        stored.options |= space.options
    if check.has_examples:
        stored.point_source = "generated examples"
    elif definition.channels or not any(level_range.per_channel for level_range in check.ranges):
        with suppress(SensorRobustError):  # The check itself reports an unknown channel.
            _add_points(stored, SearchSpace(check.ranges, definition.channels))
    return definition


def describe_call(
    requirement: Requirement,
    points: Sequence[Perturbations],
    profile: Profile | None,
    *,
    is_sweep: bool,
    is_lifetime_measured: bool,
) -> StoredRequirement:
    """Describe one call of `require`, on a sweep or on the only one of `points`."""
    stored = _describe_requirement(requirement, profile)
    names, _ = describe_perturbations(points[0])
    stored.ranges = dict(zip(names, map(_describe_perturbation, points[0]), strict=True))
    if is_sweep:
        ((name, stored_range),) = stored.ranges.items()
        levels = sorted(perturbation.level for (perturbation,) in points if isinstance(perturbation.level, float))
        if levels:
            steps = infer_steps(levels)
            stored.ranges[name] = replace(stored_range, low=levels[0], high=levels[-1], levels=levels, steps=steps)
    if is_lifetime_measured:  # `Bench.lifetime` makes this call, but only if the model has a lifetime above 0.
        del stored.sizes["lifetime"]
        stored.is_conditional = True
    return stored


def describe_level_ranges(level_ranges: Iterable[LevelRange]) -> dict[str, StoredRange]:
    """Return them by operator name. `steps` is left unset, since it has no effect on generated examples."""
    stored_ranges = {}
    for level_range in level_ranges:
        stored_range = _describe_perturbation(level_range.build_perturbation(level_range.fixed or level_range.low))
        if level_range.fixed is None:
            stored_range.low, stored_range.high = level_range.low, level_range.high
            stored_range.levels = None if level_range.is_continuous else list(level_range.levels or ())
        stored_range.per_channel, stored_range.timed = level_range.per_channel, level_range.timed
        stored_ranges[level_range.operator.name] = stored_range
    return stored_ranges


def describe_profile_space(space: ProfileSpace) -> StoredRequirement:
    """Return the ranges and keys of `profiles`, without limits."""
    stored = StoredRequirement(
        ranges={f"profiles.ranges.{name}": StoredRange(*bounds) for name, bounds in space.ranges.items()},
        sizes={"profiles.duration": space.duration / 1e6},
    )
    if not space.has_default_min_phase:
        stored.options["profiles.min_phase"] = format_duration(space.min_phase / 1e6)
    if space.prefix:
        stored.options["profiles.prefix"] = format_stored_value(space.prefix)
    return stored


def _add_points(stored: StoredRequirement, space: SearchSpace) -> None:
    """Mirrors `SearchSpace.build_grid`, which would build a grid that is too large to run."""
    level_counts = []
    for axis in space.axes:
        stored_range, levels = stored.ranges[axis.range.operator.name], list(axis.range.levels or ())
        if not levels and len(space.axes) == 1 and stored.budget is None:
            levels = build_even_levels(axis.range.low, axis.range.high)
        if levels and axis.range.is_continuous:
            stored_range.levels, stored_range.steps = levels, infer_steps(levels)
        level_counts.append(len(levels))
    search_count = stored.budget or compute_default_budget(len(space.axes))
    grid_count = math.prod(level_counts)
    if grid_count == 0 or (space.has_channel_axes and grid_count > search_count):
        stored.point_source, stored.point_count = "a search", search_count
    else:
        stored.point_source = "a grid"


def _describe_perturbation(perturbation: Perturbation) -> StoredRange:
    level = perturbation.level
    stored_range = StoredRange(0.0, 0.0, fixed=level) if isinstance(level, dict) else StoredRange(level, level, [level])
    options = perturbation.arguments
    stored_range.covariates = options.pop("covariates", [])
    stored_range.channels = options.pop("channels", [] if stored_range.covariates else None)
    stored_range.options = {key: format_stored_value(value) for key, value in options.items()}
    return stored_range


def _describe_requirement(requirement: Requirement, profile: Profile | None) -> StoredRequirement:
    scoring = requirement.scoring
    stored = StoredRequirement(
        limits=_describe_limits(requirement),
        preset=requirement.preset,
        min_yield=float(requirement.min_yield or 1),
        by=list(map(_format_group_key, scoring.by)),
        skip_units=sorted(scoring.skip_units),
        options=_describe_process(requirement),
        metric_options=_describe_metric_options(requirement),
    )
    if requirement.units:
        stored.sizes["units"] = float(requirement.units)
    if scoring.lifetime:
        stored.sizes["lifetime"] = scoring.lifetime
    if scoring.average:
        stored.options["average"] = format_duration(duration_seconds(scoring.average, "average"))
    if scoring.completeness != type(scoring).completeness:
        stored.options["completeness"] = format_stored_value(scoring.completeness)
    if profile:
        stored.options["profile"] = format_stored_value(profile)
    return stored


def _describe_limits(requirement: Requirement) -> dict[str, StoredBound]:
    bounds: dict[str, StoredBound] = {}
    tables: dict[str, dict[str, float]] = {}
    for limit in requirement.limits:
        if limit.target is None:
            bounds[limit.key] = limit.bound
        else:
            bounds[limit.key] = tables.setdefault(limit.key, {})
            tables[limit.key][limit.target] = limit.bound
    return bounds


def _describe_metric_options(requirement: Requirement) -> dict[str, str]:
    """Each key that a limit reads has an entry, so that a key that comes with a new limit is no change."""
    values: dict[str, object] = {}
    for limit in requirement.limits:
        metric = limit.quantity.metric
        if metric and metric.options:
            values[metric.options[0]] = None
        elif "share" in limit.quantity.name:
            values["method"] = requirement.analysis_options.get("method", SHAPLEY_METHODS[0])
            if limit.quantity.name == "group_share":
                values["groups"] = requirement.analysis_options.get("groups")
    for key, options in requirement.scoring.metric_options:
        values[key] = {"reference_sd": options.reference_sd} if isinstance(options, PresetUncertainty) else options
    return {key: format_stored_value(value) for key, value in values.items()}


def _describe_process(requirement: Requirement) -> dict[str, str]:
    process = requirement.scoring.correction
    options: dict[str, str] = {}
    if not isinstance(process, Process):
        return options
    if process.is_cross_validated:
        options["cross_validate"] = '"unit"'
    if calibration := process.calibration:
        fit_name = format_stored_value(calibration.fit.method)
        options["calibrate"] = f"{{ fit = {fit_name}, where = {calibration.where.format_settings()} }}"
    if schedule := process.recalibration:
        entries = [f"fit = {format_stored_value(schedule.fit.method)}", f"using = {format_duration(schedule.using)}"]
        if schedule.at:
            entries.append(f"at = [{', '.join(map(format_value, schedule.at))}]")
        elif schedule.start != (schedule.every or 0):
            entries.append(f"start = {format_duration(schedule.start)}")
        if schedule.every:
            intervals = [candidate.interval or 0 for candidate in (process, *requirement.fallback_schedules)]
            entries.append(f"every = {' or '.join(map(format_duration, intervals))}")
        options["recalibrate"] = f"{{ {', '.join(entries)} }}"
    return options


def _format_group_key(key: GroupKey) -> str:
    if isinstance(key, Bins):
        return f"{key.column} = {format_stored_value(key.edges)}"
    with suppress(SensorRobustError):
        return format_duration(duration_seconds(key, "by"))
    return str(key)
