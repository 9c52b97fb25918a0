"""Charts of points that differ in more than their levels: in their profile, their operators or their windows."""

from collections.abc import Callable, Hashable, Sequence

from matplotlib.axes import Axes
from msgspec.structs import replace

from .._types.point_counts import build_levels_key
from .._types.profile import Profile, summarise_profile
from .._types.time_window import WINDOW_KEYS
from .._types.verdict import Point, Verdict
from .chart_helpers import (
    ColourByModel,
    build_example_key,
    build_integer_locator,
    decorate_axes,
    find_undefined_failures,
    find_worst_values,
    get_model_style,
    mark_undefined_failures,
    plot_worst_values,
)

_MAX_PROFILES_WITH_CHARTS = 4


def has_mixed_points(checks: Sequence[Verdict]) -> bool:
    """Return whether a chart over the levels would join points that are not comparable."""
    points = [point for check in checks for point in check.points]
    if len({point.profile for point in points}) > 1:
        return True
    operator_windows = {
        (name, *(point.options.get(name, {}).get(key) for key in WINDOW_KEYS))
        for point in points
        for name in point.levels
    }
    if len(operator_windows) > len({name for name, *_ in operator_windows}):
        return True
    operator_sets = {frozenset(point.levels) for point in points if point.levels}
    return len(operator_sets) > 1 and any(check.examples for check in checks)


def split_by_profile(checks: Sequence[Verdict]) -> list[tuple[str, list[Verdict]]]:
    """Return a description of each of a few fixed profiles, with copies of `checks` that have only its points."""
    profile_ids = dict.fromkeys(point.profile for check in checks for point in check.points)
    if len(profile_ids) > _MAX_PROFILES_WITH_CHARTS or any(check.examples for check in checks):
        return []
    stored_profiles = {key: profile for check in checks for key, profile in check.profiles.items()}
    groups = []
    for profile_id in profile_ids:
        description = "the sensor's own data"
        if profile_id is not None:
            description = summarise_profile(Profile(stored_profiles[profile_id].phases))
        profile_checks = []
        for check in checks:
            if points := [point for point in check.points if point.profile == profile_id]:
                profile_checks.append(replace(check, points=points, tolerance=None))  # It holds for one profile only.
        if not has_mixed_points(profile_checks):
            groups.append((description, profile_checks))
    return groups


def plot_by_example(checks: Sequence[Verdict], metric: str, noun: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot the worst value of `metric` in each example, in ascending order, and circle the failing example."""
    for check in checks:
        worst_by_key = find_worst_values(check, metric, _select_key_function(check))
        keys = sorted(worst_by_key, key=worst_by_key.__getitem__)
        style = get_model_style(check, colours)
        worst_values = [worst_by_key[key] for key in keys]
        plot_worst_values(ax, range(1, len(keys) + 1), worst_values, marker="o", linestyle="none", **style)
        if (failure_key := _find_failure_key(check)) in worst_by_key:
            position, value = keys.index(failure_key) + 1, worst_by_key[failure_key].value
            ax.plot(position, value, "o", color="#222", fillstyle="none", markersize=11, label="failing example")
        _mark_undefined_examples(ax, check, metric, len(keys) + 1)
    ax.xaxis.set_major_locator(build_integer_locator())
    decorate_axes(ax, checks, metric, f"{noun}s, sorted by value")


def _select_key_function(check: Verdict) -> Callable[[Point], Hashable]:
    """An automatic ramp is a point of its own, but belongs to the example of its drift."""
    return build_example_key if check.examples else build_levels_key


def _mark_undefined_examples(ax: Axes, check: Verdict, metric: str, first_position: int) -> None:
    """An example that skips `metric` also has no value for it, but then it fails on another limit."""
    has_undefined_limit = any(limit.metric == metric and limit.value is None for limit in check.limits)
    points = [point for point in find_undefined_failures(check, metric) if point.fault or has_undefined_limit]
    get_key = _select_key_function(check)
    keys = dict.fromkeys(map(get_key, points))
    position_by_key = {key: position for position, key in enumerate(keys, first_position)}
    mark_undefined_failures(ax, check, metric, lambda point: position_by_key.get(get_key(point)))


def _find_failure_key(check: Verdict) -> Hashable:
    failure = check.examples.failure if check.examples else None
    if failure is None or not check.points:
        return None
    profile_id = next((key for key, stored in check.profiles.items() if stored.phases == failure.profile), None)
    point = replace(check.points[0], profile=profile_id, levels=failure.levels, options=failure.options)
    return build_example_key(point)
