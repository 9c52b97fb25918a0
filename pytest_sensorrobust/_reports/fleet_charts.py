"""Charts of a metric over a check's units, and over their age."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from .._types.formatting import format_age
from .._types.verdict import Point, Verdict
from .axis_labels import format_label
from .chart_helpers import (
    RED,
    ColourByModel,
    build_integer_locator,
    build_severity_function,
    decorate_axes,
    find_undefined_failures,
    find_worst_values,
    get_highlight_colour,
    get_model_style,
    mark_undefined_failures,
    plot_worst_values,
)

_MAX_LABELLED_UNITS = 30
_MAX_SHADED_COLOCATIONS = 200
_SECONDS_PER_HOUR = 3600
_SECONDS_PER_DAY = 86400


def plot_by_unit(check: Verdict, metric: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot each unit's worst value of `metric`: first the units that fail without a value, then by severity."""
    undefined_failures = find_undefined_failures(check, metric)
    undefined_units = dict.fromkeys(point.unit for point in undefined_failures if point.unit is not None)
    worst_by_unit = find_worst_values(check, metric, lambda point: point.unit)
    compute_severity = build_severity_function(check, metric)
    ranked_units = [unit for unit in worst_by_unit if unit is not None and unit not in undefined_units]
    ranked_units.sort(key=lambda unit: -compute_severity(worst_by_unit[unit].value))
    worst_values = [worst_by_unit[unit] for unit in ranked_units]

    unit_count = len(undefined_units) + len(ranked_units)
    positions = range(len(undefined_units) + 1, unit_count + 1)
    if unit_count <= _MAX_LABELLED_UNITS:
        failed_units: set[int | str] = set()
        if check.units:
            failed_units.update(check.units.failed)
        bar_colours = [RED if unit in failed_units else colours[check.model] for unit in ranked_units]
        ax.bar(positions, [worst.value for worst in worst_values], color=bar_colours)
        ax.set_xticks(range(1, unit_count + 1), list(map(format_label, [*undefined_units, *ranked_units])), rotation=90)
    else:
        ax.xaxis.set_major_locator(build_integer_locator())
        plot_worst_values(ax, positions, worst_values, **get_model_style(check, colours))
    position_by_unit: dict[object, int] = {unit: position for position, unit in enumerate(undefined_units, 1)}
    mark_undefined_failures(ax, check, metric, lambda point: position_by_unit.get(point.unit))
    decorate_axes(ax, [check], metric, "units, worst first")


def plot_by_age(checks: Sequence[Verdict], metric: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot the worst value of `metric` in each period, the co-locations, and the age up to which the limits are met."""
    max_age = max(point.ages[1] for check in checks for point in check.points if point.ages)
    seconds_per_unit, time_unit = _SECONDS_PER_HOUR, "hours"
    if max_age >= 2 * _SECONDS_PER_DAY:
        seconds_per_unit, time_unit = _SECONDS_PER_DAY, "days"

    def compute_midpoint(period: tuple[float, float]) -> float:
        return sum(period) / 2 / seconds_per_unit

    def get_position(point: Point) -> float | None:
        if point.ages is None:
            return None
        return compute_midpoint(point.ages)

    for check in checks:
        worst_by_period = find_worst_values(check, metric, lambda point: point.ages)
        periods = sorted(period for period in worst_by_period if period)
        midpoints = [compute_midpoint(period) for period in periods]
        worst_values = [worst_by_period[period] for period in periods]
        plot_worst_values(ax, midpoints, worst_values, marker="o", **get_model_style(check, colours))
        mark_undefined_failures(ax, check, metric, get_position)
        if check.life and check.life.held is not None:
            colour = get_highlight_colour(check, checks, colours)
            label = f"held {format_age(check.life.held)}"
            ax.axvline(check.life.held / seconds_per_unit, color=colour, linewidth=1.5, label=label)
    lifetime = checks[0].life
    if lifetime:
        for start_age, stop_age in lifetime.colocations[:_MAX_SHADED_COLOCATIONS]:
            left, right = start_age / seconds_per_unit, stop_age / seconds_per_unit
            ax.axvspan(left, right, color="#8a94a0", alpha=0.25, linewidth=0, label="co-location")
    ax.set_xlim(0, 1.02 * max_age / seconds_per_unit)
    decorate_axes(ax, checks, metric, f"age ({time_unit})")
