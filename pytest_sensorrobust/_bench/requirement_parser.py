"""Parse the keys of a check, or the keywords of `require`, into a requirement."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from .._analyses.quantity_registry import get_quantities
from .._loading.registry import Registry, get_registry
from .._metrics.uncertainty import UNCERTAINTY_KEY
from .._scoring.limit_ranges import validate_limit_ranges
from .._scoring.limits import Limit, parse_limits
from .._scoring.options import Bins, ScoringOptions
from .._scoring.presets import PRESET_AVERAGE, PRESET_COMPLETENESS, PresetUncertainty, get_preset
from .._scoring.requirement import Requirement, validate_limit_combinations
from .._types.cache import cache_per_instance
from .._types.durations import duration_seconds, format_duration
from .._types.errors import SensorRobustError
from .._types.metric import Metric
from .._types.options import parse_finite_number, parse_options
from .._verdict.unit_evaluators import MAX_UNITS
from .process_parser import ProcessOptions, add_process_options


@dataclass(frozen=True)
class _RequirementOptions(ProcessOptions):
    by: Any = None
    average: Any = None
    completeness: Annotated[float, Meta(gt=0, le=1)] | None = None
    preset: str | None = None
    groups: dict[str, list[str]] | None = None
    method: str | None = None
    units: Annotated[int, Meta(ge=1, le=MAX_UNITS)] | None = None
    skip_units: list[str | int] | str = field(default_factory=list)
    lifetime: Any = None


@dataclass(frozen=True)
class _PresetUncertaintyOptions:
    reference_sd: float = 0.0


def list_option_keys() -> list[str]:
    """Return the keys that a check, or `require`, takes besides its limits."""
    return [*(option.name for option in fields(_RequirementOptions)), *_get_metric_option_schemas()]


def parse_keywords(keywords: Mapping[str, Any]) -> Requirement:
    """Parse the keyword arguments of `require`."""
    if "profile" in keywords:
        raise SensorRobustError("`profile` selects the data, so pass it to evaluate() or sweep(), not to require().")
    options = {key: keywords[key] for key in list_option_keys() if key in keywords}
    bounds = {key: value for key, value in keywords.items() if key not in options}
    return parse_requirement(bounds, options)


def parse_requirement(
    bounds: Mapping[str, Any], options: Mapping[str, Any], base_directory: Path | None = None
) -> Requirement:
    """Parse limits and their options. `module:function` is looked up in `base_directory`."""
    bounds = dict(bounds)
    min_yield = bounds.pop("min_yield", None)
    if not bounds and not options.get("preset"):
        raise SensorRobustError("There is no limit, so nothing would be checked. Require one, such as max_mae = 5.")
    if isinstance(min_yield, Mapping):
        raise SensorRobustError(
            f"min_yield must be one number, since a unit passes or fails as a whole, got {min_yield!r}. "
            "For a yield by gas, give each gas a check of its own."
        )
    if min_yield is not None and not 0 < parse_finite_number(min_yield, "The limit min_yield") <= 1:
        raise SensorRobustError(f"min_yield must be a fraction of the units, above 0 and at most 1, got {min_yield:g}.")
    requirement = parse_scoring_options(options, base_directory)
    requirement = replace(requirement, limits=parse_limits(bounds, get_quantities()), min_yield=min_yield)

    ungrouped_scoring = ScoringOptions(skip_units=requirement.scoring.skip_units)
    for limit in requirement.limits:
        if limit.quantity.scope == "global" and requirement.scoring != ungrouped_scoring:
            raise SensorRobustError(
                f"{limit.key} cannot be grouped or averaged, nor calibrated or cross-validated. "
                "Give it a check of its own."
            )
        _validate_average(limit, requirement)
        if limit.is_regression and requirement.fallback_schedules:
            raise SensorRobustError(
                f"{limit.key} needs one schedule to compare, got recalibrate.every = "
                f"{options['recalibrate']['every']!r}. Give it a single period."
            )
    _validate_metric_options_used(requirement)
    validate_limit_combinations(requirement)
    validate_limit_ranges(requirement.limits)
    return requirement


def parse_scoring_options(options: Mapping[str, Any], base_directory: Path | None = None) -> Requirement:
    """Parse the options alone, into a requirement with no limits."""
    schemas = _get_metric_option_schemas()
    parsed = parse_options(
        _RequirementOptions, {key: options[key] for key in options if key not in schemas}, "the check"
    )
    metric_options = _parse_metric_options(options, parsed.preset)
    average = _parse_average(parsed)
    skipped_units = [parsed.skip_units] if isinstance(parsed.skip_units, str) else parsed.skip_units
    if skipped_units and parsed.units:
        raise SensorRobustError(
            f"units = {parsed.units} checks virtual units alone, so skip_units = {skipped_units!r} has no effect. "
            "Put it in [sensor]."
        )
    lifetime = None
    if parsed.lifetime is not None:
        lifetime = duration_seconds(parsed.lifetime, "lifetime")
    scoring = ScoringOptions(
        by=tuple(_parse_group_keys(parsed.by)),
        average=average,
        completeness=parsed.completeness or PRESET_COMPLETENESS,
        metric_options=tuple(metric_options.items()),
        lifetime=lifetime,
        skip_units=tuple(map(str, skipped_units)),
    )
    requirement = Requirement(
        scoring=scoring,
        preset=parsed.preset,
        analysis_options={key: options[key] for key in ("groups", "method") if options.get(key)},
        units=parsed.units,
        is_lifetime_unitless=isinstance(parsed.lifetime, Real),
    )
    return add_process_options(requirement, parsed, base_directory or Path.cwd())


def _parse_metric_options(options: Mapping[str, Any], preset_name: str | None) -> dict[str, Any]:
    is_cen_preset = preset_name is not None and get_preset(preset_name).is_cen
    metric_options: dict[str, Any] = {}
    for key, schema in _get_metric_option_schemas().items():
        if key == UNCERTAINTY_KEY and is_cen_preset:
            metric_options[key] = _parse_preset_uncertainty(options.get(key, {}), str(preset_name))
        elif key in options:
            metric_options[key] = parse_options(schema, options[key], f"`{key}`")
    return metric_options


def _parse_preset_uncertainty(table: Any, preset_name: str) -> PresetUncertainty:
    if isinstance(table, Mapping) and "at" in table:
        raise SensorRobustError(
            f"{preset_name} fixes uncertainty.at to {get_preset(preset_name).limit_value:g} ug/m3, got "
            f"at = {table['at']!r}. Remove it; only `reference_sd` may be set."
        )
    options = parse_options(_PresetUncertaintyOptions, table, f"`{UNCERTAINTY_KEY}`")
    return PresetUncertainty(preset_name, options.reference_sd)


def _get_metric_option_schemas() -> dict[str, type]:
    return _collect_metric_option_schemas(get_registry())


@cache_per_instance
def _collect_metric_option_schemas(registry: Registry) -> dict[str, type]:
    return dict(metric.options for metric in registry.get_extensions(Metric).values() if metric.options)


def list_unused_metric_options(requirement: Requirement) -> list[str]:
    """Return the keys, such as `alarm`, that no limit of `requirement` reads."""
    limited_metrics = [limit.quantity.metric for limit in requirement.limits]
    used_keys = {metric.options[0] for metric in limited_metrics if metric and metric.options}
    if requirement.preset and get_preset(requirement.preset).is_cen:
        used_keys.add(UNCERTAINTY_KEY)
    return [key for key in _get_metric_option_schemas() if key not in used_keys]


def _validate_metric_options_used(requirement: Requirement) -> None:
    for key, _ in requirement.scoring.metric_options:
        if key in list_unused_metric_options(requirement):
            metrics = get_registry().get_extensions(Metric).values()
            names = [metric.name for metric in metrics if metric.options and metric.options[0] == key]
            raise SensorRobustError(f"No limit uses `{key}`. Limit one of {', '.join(names)}; or remove it.")


def _validate_average(limit: Limit, requirement: Requirement) -> None:
    """Averages hide short events and short delays."""
    metric, average = limit.quantity.metric, requirement.scoring.average
    if metric is None or average is None:
        return
    if requirement.preset and (metric.is_duration or metric.needs_options) and not metric.is_row_wise:
        raise SensorRobustError(
            f"{requirement.preset} scores hourly means, in which {limit.key} would miss short events. "
            "Give it a check of its own."
        )
    if metric.is_duration and limit.key == f"max_{metric.name}" and limit.bound < duration_seconds(average, "average"):
        raise SensorRobustError(
            f"{limit.qualified_key} is shorter than `average`: got {format_duration(limit.bound)} and {average}. "
            "A delay within one period would count as 0. Remove `average`, or shorten it."
        )


def _parse_average(options: _RequirementOptions) -> str | None:
    average = options.average
    period_seconds = duration_seconds(PRESET_AVERAGE if average is None else average, "average")
    if options.preset is not None:
        if period_seconds != 3600 or options.completeness not in (None, PRESET_COMPLETENESS):
            raise SensorRobustError(
                f"{options.preset} fixes `average` to 1h and `completeness` to 0.75, got average={average!r} and "
                f"completeness={options.completeness!r}. Remove them."
            )
        return PRESET_AVERAGE
    if average is None and options.completeness is not None:
        raise SensorRobustError(
            f'completeness = {options.completeness:g} is for averaging. Add average = "1h", or remove it.'
        )
    if average is None or isinstance(average, str):
        return average
    return format_duration(period_seconds)


def _parse_group_keys(by: Any) -> Iterator[str | float | Bins]:
    if by is None:
        return
    if isinstance(by, list | dict) and not by:
        raise SensorRobustError('`by` is empty. Name a period such as "month", or a column; or remove it.')
    for key in by if isinstance(by, list) else [by]:
        if isinstance(key, dict):
            yield from (_parse_bins(column, edges) for column, edges in key.items())
        elif isinstance(key, str):
            yield key
        else:
            yield duration_seconds(key, "by")


def _parse_bins(column: str, edges: Any) -> Bins:
    numbers = []
    if isinstance(edges, list):
        numbers = [parse_finite_number(edge, f"An edge of {column}") for edge in edges]
    if len(numbers) < 2 or sorted(set(numbers)) != numbers:
        raise SensorRobustError(f"The bins of {column!r} need rising edges, such as [0, 40, 70, 100], got {edges!r}.")
    return Bins(column, tuple(numbers))
