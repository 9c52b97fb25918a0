"""Aggregation and drawing functions that several charts share."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator, MaxNLocator
from msgspec.structs import replace

from .._types.value_formatting import format_bound
from .._types.verdict import Point, Verdict
from .axis_labels import format_label, format_metric_label

type ColourByModel = dict[str | None, str]

RED = "#c62828"
_GREEN = "#2e7d32"
_COUNT_METRICS = ("missed_events", "rows")
_MAX_LEGEND_ROW_LENGTH = 80
_CONSTANT_TOLERANCE = 1e-14  # Matplotlib's transforms add rounding errors to a limit line at 0.
_RAMP_OPTIONS = ("shape", "target")


class WorstValue(NamedTuple):
    value: float
    violates_limit: bool


def get_model_style(check: Verdict, colours: ColourByModel) -> dict[str, Any]:
    return {"color": colours[check.model], "label": format_model_label(check)}


def format_model_label(check: Verdict) -> str:
    return f" {format_label(check.model)}"  # Without the space, a name that starts with "_" is omitted from the legend.


def get_highlight_colour(check: Verdict, checks: Sequence[Verdict], colours: ColourByModel) -> str:
    """Return green if the chart shows one model, and otherwise the colour of the model of `check`."""
    if len(checks) == 1:
        return _GREEN
    return colours[check.model]


def build_example_key(point: Point) -> Hashable:
    """Return a key for the profile and the perturbations of `point`. A drift shares it with its automatic ramps."""
    options = [
        (name, key, value)
        for name, arguments in point.options.items()
        for key, value in arguments.items()
        if key not in _RAMP_OPTIONS
    ]
    return point.profile, repr(point.levels), repr(options)


def split_by_target(checks: Sequence[Verdict]) -> dict[str, list[Verdict]]:
    """Return copies of `checks` with the points and limits of each gas; none if all gases share their limits."""
    if all(limit.target is None for check in checks for limit in check.limits):
        return {}
    checks_by_target: dict[str, list[Verdict]] = {}
    for check in checks:
        for target in dict.fromkeys(point.target for point in check.points if point.target is not None):
            limits = [limit for limit in check.limits if limit.target in (None, target)]
            if all(limit.metric == "yield" for limit in limits):
                continue
            points = [point for point in check.points if point.target == target]
            units = check.units
            if units:
                failed_units = {point.unit for point in points if point.passed is False}
                units = replace(units, failed=[unit for unit in units.failed if unit in failed_units])
            target_check = replace(check, limits=limits, points=points, units=units, figures=None, confusion=None)
            checks_by_target.setdefault(target, []).append(target_check)
    return checks_by_target


def build_severity_function(check: Verdict, metric: str) -> Callable[[float], float]:
    """Return a function from a value to its largest excess over the limits on `metric`; the identity without limits."""
    signed_bounds = [
        (1 if limit.limit.startswith("max_") else -1, limit.bound) for limit in check.limits if limit.metric == metric
    ]

    def compute_severity(value: float) -> float:
        return max((sign * (value - bound) for sign, bound in signed_bounds), default=value)

    return compute_severity


def find_worst_values[K: Hashable](check: Verdict, metric: str, get_key: Callable[[Point], K]) -> dict[K, WorstValue]:
    """Group the points of `check` by `get_key`, and return the most severe value of `metric` in each group."""
    values_by_key: dict[K, list[float]] = {}
    for point in check.points:
        value = point.metrics.get(metric)
        if value is not None:
            values_by_key.setdefault(get_key(point), []).append(value)
    compute_severity = build_severity_function(check, metric)
    has_limit = any(limit.metric == metric for limit in check.limits)
    worst_values: dict[K, WorstValue] = {}
    for key, values in values_by_key.items():
        worst_value = max(values, key=compute_severity)
        worst_values[key] = WorstValue(worst_value, violates_limit=has_limit and compute_severity(worst_value) > 0)
    return worst_values


def find_undefined_failures(check: Verdict, metric: str) -> list[Point]:
    """Return the failed points that have no value for `metric`, such as the delay of an alarm that never activates."""
    return [point for point in check.points if point.passed is False and point.metrics.get(metric) is None]


def plot_worst_values(ax: Axes, positions: Sequence[float], worst_values: Sequence[WorstValue], **style: Any) -> None:
    """Plot a line through `worst_values`, and mark those that violate a limit."""
    ax.plot(positions, [worst.value for worst in worst_values], markersize=3.5, linewidth=1.4, **style)
    violations = [
        (position, worst.value) for position, worst in zip(positions, worst_values, strict=True) if worst.violates_limit
    ]
    if violations:
        ax.plot(*zip(*violations, strict=True), "x", color=RED, markersize=6, label="violates the limit")


def mark_undefined_failures(
    ax: Axes, check: Verdict, metric: str, get_position: Callable[[Point], float | None]
) -> None:
    """Mark the failed points without a value along the top of the chart."""
    all_positions = {get_position(point) for point in find_undefined_failures(check, metric)}
    positions = sorted(position for position in all_positions if position is not None)
    if positions:
        style: dict[str, Any] = {"color": RED, "clip_on": False, "label": "fails with no value"}
        ax.plot(positions, [0.97] * len(positions), "X", transform=ax.get_xaxis_transform(), **style)


def decorate_axes(ax: Axes, checks: Sequence[Verdict], metric: str, x_label: str) -> None:
    """Add the limit lines of `metric`, the axis labels, the grid and the legend."""
    limits = [limit for check in checks for limit in check.limits if limit.metric == metric]
    for bound in dict.fromkeys(limit.bound for limit in limits):
        bound_text = max((format_bound(limit) for limit in limits if limit.bound == bound), key=len)
        ax.axhline(bound, color=RED, linestyle="--", linewidth=1, label=f"limit {format_label(bound_text)}")
    ax.set(xlabel=x_label, ylabel=format_metric_label(checks, metric))
    ax.ticklabel_format(axis="y", useOffset=False)
    if metric in _COUNT_METRICS:
        ax.yaxis.set_major_locator(build_integer_locator())
    ax.grid(axis="y", color="#e6e9ed")
    ax.set_axisbelow(True)
    add_legend(ax)


def build_integer_locator() -> MaxNLocator:
    """Without `min_n_ticks`, an axis that spans a single integer gets fractional ticks."""
    return MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def label_constant_axes(ax: Axes) -> None:
    """Give an axis whose data are constant one tick, instead of Matplotlib's scale around that value."""
    for axis in (ax.xaxis, ax.yaxis):
        low, high = map(float, axis.get_data_interval())
        is_constant = math.isfinite(low) and math.isclose(low, high, abs_tol=_CONSTANT_TOLERANCE)
        if is_constant and isinstance(axis.get_major_locator(), AutoLocator):
            value = high if abs(high) > _CONSTANT_TOLERANCE else 0.0
            half_width = abs(value) or 1
            axis.set_ticks([value], [f"{value:g}"])
            set_limits = ax.set_xlim if axis is ax.xaxis else ax.set_ylim
            set_limits(value - half_width, value + half_width)


def add_legend(ax: Axes) -> None:
    """Add a legend above the chart, with one entry for each distinct label."""
    artist_by_label = {str(artist.get_label()): artist for artist in ax.get_children() if not isinstance(artist, Axis)}
    entries = {label: artist for label, artist in artist_by_label.items() if label and not label.startswith("_")}
    if entries:
        column_count = min(3, max(1, _MAX_LEGEND_ROW_LENGTH // (max(map(len, entries)) + 5)))
        placement: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
        ax.legend(entries.values(), entries, ncols=column_count, columnspacing=1, **placement)
