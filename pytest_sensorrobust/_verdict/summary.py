"""Summarise: combine a result table and its diagnostics into a verdict. It runs no model."""

import math
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from .._types.point_counts import count_points
from .._types.profile import convert_to_table
from .._types.verdict import LimitSummary, Point, StoredProfile, Verdict, YieldSummary
from .bootstrap import Z_95
from .diagnostics import Diagnostics
from .limit_checks import get_max_failed_units, has_passed, meets_yield
from .reference_report import build_point_key
from .result_table import ResultTable, WorstResult, format_location


def summarise_results(table: ResultTable, diagnostics: Diagnostics, placeholder: Verdict | None = None) -> Verdict:
    """Return the verdict on `table`, under the names in `placeholder`."""
    points_by_key = _merge_points(table)
    points = list(points_by_key.values())
    index_by_key = {key: index for index, key in enumerate(points_by_key)}
    limits = [
        _build_limit_summary(worst, index_by_key[build_point_key(worst.row.point)], diagnostics)
        for worst in table.worst_results
    ]
    units = _build_yield_summary(points, diagnostics)
    if limits:
        limits[0].interval = diagnostics.confidence_interval
        limits[0].no_interval_reason = diagnostics.no_interval_reason
        min_yield = table.worst_results[0].row.task.requirement.min_yield
        if units and min_yield is not None:
            is_met = meets_yield(units.failed, get_max_failed_units(table))
            limits = _add_yield_limit(limits, points, units, min_yield, is_met=is_met)

    passed = has_passed(table)
    return replace(
        placeholder or Verdict(name=""),
        model=diagnostics.model_name,
        sensor=diagnostics.sensor_name,
        passed=passed,
        status="passed" if passed else "failed",
        rows=diagnostics.row_count,
        left_out=diagnostics.excluded_counts,
        tried=count_points(points),
        limits=limits,
        tolerance=diagnostics.analyses.tolerance,
        smallest_failing=diagnostics.analyses.smallest_failure,
        field_score=diagnostics.field_score,
        confusion=diagnostics.confusion_matrix,
        units=units,
        life=diagnostics.lifetime,
        longest_interval=diagnostics.analyses.longest_interval,
        channel_costs=diagnostics.channel_costs,
        saturated=max((point.saturated for point in points if point.saturated is not None), default=None),
        constant_comparisons=diagnostics.constant_comparisons,
        process=diagnostics.process,
        recipe=diagnostics.recipe_name,
        preset=diagnostics.preset,
        not_covered=diagnostics.uncovered_requirements,
        not_checked=_list_unchecked_targets(table),
        released=diagnostics.reference_model_name,
        data_hash=diagnostics.data_hash,
        rows_hash=diagnostics.rows_hash,
        sequences=diagnostics.sequence_count,
        files=diagnostics.file_hashes,
        units_of_measure=diagnostics.units_of_measure,
        points=points,
        profiles=_collect_profiles(table),
        examples=diagnostics.analyses.examples,
        figures=diagnostics.figures,
    )


def _list_unchecked_targets(table: ResultTable) -> list[str]:
    """A limit on the amount of data checks no model, and a ratio checks none at the unperturbed point."""
    if all(result.limit.target is None for result, _ in table.worst_results):
        return []
    is_checked_by_target: dict[str, bool] = {}
    for row in table.rows:
        target = row.point.target
        if target is None or is_checked_by_target.get(target):
            continue
        is_perturbed = any(perturbation.max_abs_level for perturbation in row.perturbations)
        is_checked_by_target[target] = any(
            limit.applies_to(target)
            and limit.is_informative
            and (is_perturbed or not limit.quantity.needs_perturbation)
            for limit in row.task.requirement.limits
        )
    return [target for target, is_checked in is_checked_by_target.items() if not is_checked]


def _collect_profiles(table: ResultTable) -> dict[str, StoredProfile]:
    """Return the profiles that a report needs."""
    profiles = {row.task.profile.id: row.task.profile for row in table.rows if row.task.profile}
    return {
        profile_id: StoredProfile(convert_to_table(profile.value), profile.data_hash)
        for profile_id, profile in profiles.items()
        if profile.data_hash
    }


def _merge_points(table: ResultTable) -> dict[Hashable, Point]:
    """A point that a test checks twice is reported once, and must pass twice."""
    points: dict[Hashable, Point] = {}
    for row in table.rows:
        point = row.point
        key = build_point_key(point)
        if earlier := points.get(key):
            passed = earlier.passed
            if point.passed is not None:
                passed = point.passed and earlier.passed is not False
            point = replace(earlier, metrics=earlier.metrics | point.metrics, passed=passed)
        points[key] = point
    return points


def _build_limit_summary(worst: WorstResult, point_index: int, diagnostics: Diagnostics) -> LimitSummary:
    result = worst.limit_result
    is_defined = result.error_message is None
    return LimitSummary(
        limit=result.limit.key,
        metric=result.limit.quantity.name,
        bound=result.limit.bound,
        passed=result.margin >= 0,
        value=result.value if is_defined else None,
        margin=result.margin if is_defined else None,
        point=point_index,
        where=format_location(worst),
        reason=result.error_message,
        detail=diagnostics.failure_details.get(result.limit),
        target=result.limit.target,
        unit_of_measure=diagnostics.units_of_measure.get(result.limit.quantity.name),
    )


def _build_yield_summary(points: Sequence[Point], diagnostics: Diagnostics) -> YieldSummary | None:
    """A unit passes if it meets the limits at every point."""
    passed_by_unit: dict[int | str, bool] = {}
    for point in points:
        if point.unit is not None and point.passed is not None:
            passed_by_unit[point.unit] = passed_by_unit.get(point.unit, True) and point.passed
    if not passed_by_unit:
        return None
    unit_count = len(passed_by_unit)
    fraction = sum(passed_by_unit.values()) / unit_count
    return YieldSummary(
        count=unit_count,
        failed=[unit for unit, passed in passed_by_unit.items() if not passed],
        share=fraction,
        interval=_compute_wilson_interval(fraction, unit_count),
        measured=diagnostics.measured_unit_counts,
        notes=diagnostics.variation_notes,
    )


def _compute_wilson_interval(fraction: float, count: int) -> tuple[float, float]:
    """Unlike the normal approximation, it keeps a width at a `fraction` of 0 or 1."""
    denominator = 1 + Z_95**2 / count
    centre = (fraction + Z_95**2 / (2 * count)) / denominator
    half_width = Z_95 * math.sqrt(fraction * (1 - fraction) / count + Z_95**2 / (4 * count**2)) / denominator
    return max(centre - half_width, 0), min(centre + half_width, 1)


def _add_yield_limit(
    limits: list[LimitSummary], points: Sequence[Point], units: YieldSummary, min_yield: float, *, is_met: bool
) -> list[LimitSummary]:
    """Put the yield first. If it is met, so are the limits that only single units violate."""
    yield_limit = LimitSummary(
        limit="min_yield",
        metric="yield",
        bound=min_yield,
        passed=is_met,
        value=units.share,
        margin=round(units.share - min_yield, 12),
        point=limits[0].point,
        where=f"{units.count - len(units.failed):,} of {units.count:,} units",
        interval=units.interval,
    )
    if is_met:
        limits = [replace(limit, passed=limit.passed or points[limit.point].unit is not None) for limit in limits]
    return [yield_limit, *limits]
