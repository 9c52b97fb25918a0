"""The limits of a plan: the explicit ones, the preset's, and those that apply by default."""

from dataclasses import replace

import numpy as np

from .._loading.registry import get_registry
from .._pipeline.evaluator import Evaluator
from .._scoring.availability import (
    DEFAULT_AVAILABILITY_LIMIT,
    DEFAULT_FLAG_DISAGREEMENT_LIMIT,
    UNPERTURBED_AVAILABILITY_LIMIT,
    DefaultIntervalWidth,
    UnflaggedAmount,
)
from .._scoring.coverage import DEFAULT_MIN_COVERAGE, CampaignDays, Coverage, DataCapture, ScoredHours
from .._scoring.limit_ranges import validate_limit_ranges
from .._scoring.limits import Limit, list_named_targets, parse_limits, validate_limit_targets
from .._scoring.presets import build_preset_limits, get_preset
from .._scoring.quantities import MetricQuantity, Quantity
from .._scoring.requirement import Requirement, validate_limit_combinations
from .._types.cache import cache_per_instance
from .._types.metric import Metric


def resolve_limits(requirement: Requirement, evaluator: Evaluator) -> tuple[Limit, ...]:
    """Return the explicit limits and the preset's, validated against the sensor."""
    validate_limit_ranges(requirement.limits, evaluator.truth.task)
    if list_named_targets(requirement.limits):
        target_names = evaluator.target_names
        validate_limit_targets(requirement.limits, target_names)
        validate_limit_combinations(requirement, target_names)
    return (*requirement.limits, *_parse_preset_limits(requirement, evaluator))


def select_limits_for_units(limits: tuple[Limit, ...], requirement: Requirement, unit_count: int) -> tuple[Limit, ...]:
    """Drop the preset's limits between units if there is only one unit."""
    if unit_count > 1:
        return limits
    return tuple(limit for limit in limits if limit.quantity.scope != "fleet" or limit in requirement.limits)


def _parse_preset_limits(requirement: Requirement, evaluator: Evaluator) -> tuple[Limit, ...]:
    if requirement.preset is None:
        return ()
    quantities = {name: MetricQuantity(metric) for name, metric in get_registry().get_extensions(Metric).items()}
    bounds = build_preset_limits(requirement.preset, evaluator.truth)
    limits = {limit.key: limit for limit in parse_limits(bounds, quantities)}
    if alternative := limits.pop("max_precision_cv", None):
        limits["max_precision_sd"] = replace(limits["max_precision_sd"], alternative=alternative)
    return tuple(limits.values())


def build_implicit_limits(requirement: Requirement, evaluator: Evaluator) -> tuple[Limit, ...]:
    limits = []
    if requirement.limits or requirement.preset:
        limits += build_default_coverage_limits(requirement, evaluator, Coverage())
        limits += build_self_assessment_limits(requirement, evaluator)
    if requirement.preset and not any(limit.key == "min_coverage" for limit in requirement.limits):
        preset = get_preset(requirement.preset)
        if preset.is_cen:
            limits.append(Limit("min_data_capture", DataCapture(), preset.data_capture))
    if requirement.preset and not any(limit.key == "min_rows" for limit in requirement.limits):
        preset = get_preset(requirement.preset)
        limits.append(Limit("min_rows", ScoredHours(preset), preset.min_hours))
        if preset.is_cen:  # The hours alone would admit 20 complete days for class 2.
            limits.append(Limit("min_campaign_days", CampaignDays(preset), preset.campaign_days))
    if requirement.preset and not any(limit.key == "min_availability" for limit in requirement.limits):
        for limit in [limit for limit in limits if limit.key in ("min_coverage", "min_data_capture", "min_rows")]:
            quantity = UnflaggedAmount(limit.quantity)
            limits.append(replace(limit, key=f"min_{quantity.name}", quantity=quantity))
    return tuple(limits)


def build_default_coverage_limits(requirement: Requirement, evaluator: Evaluator, quantity: Quantity) -> list[Limit]:
    """Return the default `min_coverage`, on `quantity`, for the gases that have limits and no explicit one."""
    bound = DEFAULT_MIN_COVERAGE
    if requirement.preset:
        bound = get_preset(requirement.preset).data_capture
    return _apply_default(Limit("min_coverage", quantity, bound), requirement, evaluator)


def build_self_assessment_limits(requirement: Requirement, evaluator: Evaluator) -> list[Limit]:
    """Return the default limits on the model's flags and on its interval."""
    limits = _apply_default(DEFAULT_AVAILABILITY_LIMIT, requirement, evaluator)
    limits += _apply_default(UNPERTURBED_AVAILABILITY_LIMIT, requirement, evaluator)
    for limit in requirement.limits:
        metric = limit.quantity.metric
        if metric and metric.reference == "original_predictions":
            limits += _apply_default(DEFAULT_FLAG_DISAGREEMENT_LIMIT, requirement, evaluator)
        if metric and metric.is_interval_coverage:
            limits += [
                default
                for default in build_default_width_limits(requirement, evaluator)
                if limit.applies_to(default.target)
            ]
    return list(dict.fromkeys(limits))


def build_default_width_limits(requirement: Requirement, evaluator: Evaluator) -> list[Limit]:
    """An interval as wide as the range of all targets covers them all, whatever the inputs."""
    limits = []
    names = evaluator.truth.names
    for name, target_range in zip(names, _compute_target_ranges(evaluator), strict=True):
        target = name if len(names) > 1 else None
        is_replaced = any(
            limit.key == "max_interval_width" and limit.applies_to(target) for limit in requirement.limits
        )
        if target_range > 0 and not is_replaced:
            limits.append(Limit("max_interval_width", DefaultIntervalWidth(), target_range, target=target))
    return limits


@cache_per_instance
def _compute_target_ranges(evaluator: Evaluator) -> list[float]:
    """Over the sensor's own data, its training data and the profile, so that a narrow selection does not count."""
    ranges = []
    for column, name in enumerate(evaluator.truth.names if evaluator.truth.task == "regression" else ()):
        tables = (evaluator.truth.targets, evaluator.root.truth.targets)
        columns = [table[:, column] for table in tables if table is not None]
        targets = np.concatenate([*columns, evaluator.training_data.targets_by_name.get(name, [])])
        ranges.append(float(np.fmax.reduce(targets) - np.fmin.reduce(targets)))
    return ranges or [0.0] * len(evaluator.truth.names)


def _apply_default(default_limit: Limit, requirement: Requirement, evaluator: Evaluator) -> list[Limit]:
    """Return `default_limit` for the gases that have limits, but none with its key."""
    explicit_limits = [limit for limit in requirement.limits if limit.key == default_limit.key]
    if not list_named_targets(requirement.limits):
        return [] if explicit_limits else [default_limit]
    return [
        replace(default_limit, target=target)
        for target in evaluator.target_names
        if not requirement.excludes_target(target) and not any(limit.applies_to(target) for limit in explicit_limits)
    ]
