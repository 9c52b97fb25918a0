"""Charts of a metric and its limits over a check's points."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.ticker import FuncFormatter, MaxNLocator
from msgspec.structs import replace

from .._types.point_counts import build_levels_key
from .._types.value_formatting import format_bound
from .._types.verdict import Point, Verdict
from .axis_labels import format_label, format_level_label, format_metric_label
from .chart_helpers import (
    ColourByModel,
    add_legend,
    build_integer_locator,
    decorate_axes,
    find_worst_values,
    format_model_label,
    get_highlight_colour,
    get_model_style,
    mark_undefined_failures,
    plot_worst_values,
)

_HEAT_MAP_RESOLUTION = 120
_REFERENCE_COLOURS = ("#555555", "#e08214")


def _flatten_levels(point: Point) -> dict[str, float]:
    """Return the level in each dimension. A dimension is an operator, or one channel of an operator."""
    levels: dict[str, float] = {}
    for operator_name, level in point.levels.items():
        if isinstance(level, dict):
            levels |= {f"{operator_name} {channel}": channel_level for channel, channel_level in level.items()}
        else:
            levels[operator_name] = level
    return levels


def _get_level(dimension: str, point: Point) -> float:
    return _flatten_levels(point).get(dimension, 0.0)


def find_varying_dimensions(checks: Sequence[Verdict]) -> list[str]:
    """Return the operators, or their channels, whose level differs between points."""
    point_levels = [_flatten_levels(point) for check in checks for point in check.points]
    dimensions = dict.fromkeys(dimension for levels in point_levels for dimension in levels)
    return [dimension for dimension in dimensions if len({levels.get(dimension, 0.0) for levels in point_levels}) > 1]


def build_reference_checks(check: Verdict) -> list[Verdict]:
    """Return a copy of `check` for each reference model (released or original), with that model's metric values."""
    model_names = dict.fromkeys(model_name for point in check.points for model_name in point.others)
    reference_checks = []
    for model_name in model_names:
        points = [replace(point, metrics=point.others.get(model_name, {})) for point in check.points]
        reference_checks.append(replace(check, model=model_name, points=points))
    return reference_checks


def plot_model_comparison(check: Verdict, dimension: str | None, metric: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot the model and its reference models over the level of `dimension`, or over the points if that is None."""
    distinct_keys = dict.fromkeys(map(build_levels_key, check.points))
    position_by_key = {key: position for position, key in enumerate(distinct_keys, 1)}

    def get_position(point: Point) -> float:
        if dimension:
            return _get_level(dimension, point)
        return position_by_key[build_levels_key(point)]

    model_checks = [check, *build_reference_checks(check)]
    for model_check, colour in zip(model_checks, [colours[check.model], *_REFERENCE_COLOURS], strict=False):
        worst_values = find_worst_values(model_check, metric, get_position)
        if not worst_values:
            continue
        if not dimension:
            line_style = "none"
        elif model_check is check:
            line_style = "-"
        else:
            line_style = "--"
        positions = sorted(worst_values)
        values = [worst_values[position].value for position in positions]
        style: dict[str, Any] = {"color": colour, "linestyle": line_style, "label": format_model_label(model_check)}
        ax.plot(positions, values, marker="o", markersize=3.5, **style)
    if dimension:
        decorate_axes(ax, [check], metric, format_level_label([check], dimension))
        return
    ax.xaxis.set_major_locator(build_integer_locator())
    if len(distinct_keys) == 1:
        levels = _flatten_levels(check.points[0])
        ax.set_xticks([1], [format_label(", ".join(f"{name} {level:g}" for name, level in levels.items()) or "clean")])
    decorate_axes(ax, [check], metric, "point")


def plot_by_level(checks: Sequence[Verdict], dimension: str, metric: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot `metric` over the level of `dimension`, and shade the tolerance interval."""
    get_level = partial(_get_level, dimension)
    for check in checks:
        worst_by_level = find_worst_values(check, metric, get_level)
        levels = sorted(worst_by_level)
        worst_values = [worst_by_level[level] for level in levels]
        plot_worst_values(ax, levels, worst_values, marker="o", **get_model_style(check, colours))
        mark_undefined_failures(ax, check, metric, get_level)
        if check.tolerance:
            low, high = check.tolerance.low, check.tolerance.high
        elif check.passed and check.limits and levels and len(checks) == 1:
            low, high = levels[0], levels[-1]
        else:
            continue
        colour = get_highlight_colour(check, checks, colours)
        ax.axvspan(low, high, color=colour, alpha=0.1, linewidth=0, label="tolerated")
    decorate_axes(ax, checks, metric, format_level_label(checks, dimension))


def plot_sorted_points(checks: Sequence[Verdict], metric: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot `metric` at each point in ascending order, for a search space with more than two dimensions."""
    for check in checks:
        worst_values = sorted(find_worst_values(check, metric, build_levels_key).values())
        positions = range(1, len(worst_values) + 1)
        plot_worst_values(ax, positions, worst_values, marker="o", linestyle="none", **get_model_style(check, colours))
    ax.xaxis.set_major_locator(build_integer_locator())
    decorate_axes(ax, checks, metric, "points, sorted by value")


def plot_by_group(checks: Sequence[Verdict], metric: str, colours: ColourByModel, ax: Axes) -> None:
    """Plot the worst value of `metric` in each group."""
    groups = list(dict.fromkeys(point.group for check in checks for point in check.points))
    index_by_group = {group: index for index, group in enumerate(groups)}

    def get_group_index(point: Point) -> int:
        return index_by_group[point.group]

    def format_tick(position: float, _: object) -> str:
        if position not in index_by_group.values():
            return ""
        return format_label(groups[int(position)] or "all")

    for check in checks:
        worst_by_index = find_worst_values(check, metric, get_group_index)
        style = get_model_style(check, colours)
        plot_worst_values(ax, list(worst_by_index), list(worst_by_index.values()), marker="o", **style)
        mark_undefined_failures(ax, check, metric, get_group_index)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.xaxis.set_major_formatter(FuncFormatter(format_tick))
    ax.tick_params(axis="x", labelrotation=45)
    decorate_axes(ax, checks, metric, "")


def plot_heat_map(check: Verdict, dimensions: Sequence[str], metric: str, ax: Axes) -> None:
    """Plot `metric` over two `dimensions`. Each pixel has the value of the nearest evaluated point."""
    worst_by_levels = find_worst_values(
        check, metric, lambda point: tuple(_get_level(dimension, point) for dimension in dimensions)
    )
    coordinates = np.array(list(worst_by_levels))
    values = np.array([worst.value for worst in worst_by_levels.values()])
    is_violation = np.array([worst.violates_limit for worst in worst_by_levels.values()])

    origin = coordinates.min(axis=0)
    level_ranges = np.ptp(coordinates, axis=0)
    scales = np.where(level_ranges > 0, level_ranges, 1)
    unit_x, unit_y = ((coordinates - origin) / scales).T
    pixel_grid = np.linspace(-0.04, 1.04, _HEAT_MAP_RESOLUTION)
    squared_x_distances = (pixel_grid[:, None] - unit_x) ** 2
    nearest_indices = np.array(
        [(squared_x_distances + (pixel_y - unit_y) ** 2).argmin(axis=1) for pixel_y in pixel_grid]
    )

    limit = next((limit for limit in check.limits if limit.metric == metric), None)
    norm, colour_map, colour_bar_label = Normalize(), "Blues", format_metric_label([check], metric)
    if limit is not None:
        half_range = float(np.abs(values - limit.bound).max()) or abs(limit.bound) or 1
        norm = TwoSlopeNorm(limit.bound, limit.bound - half_range, limit.bound + half_range)
        colour_map = "RdBu_r" if limit.limit.startswith("max_") else "RdBu"
        colour_bar_label += f"\nlimit {format_label(format_bound(limit))}"
    left, bottom = origin + scales * pixel_grid[0]
    right, top = origin + scales * pixel_grid[-1]
    extent = (left, right, bottom, top)
    image = ax.imshow(values[nearest_indices], origin="lower", aspect="auto", extent=extent, norm=norm, cmap=colour_map)
    colour_bar = ax.figure.colorbar(image, label=colour_bar_label)
    if values.min() == values.max():
        colour_bar.set_ticks(sorted({values[0], limit.bound if limit else values[0]}))
    if limit is not None:
        colour_bar.ax.axhline(limit.bound, color="black", linewidth=1)

    marker_style: dict[str, Any] = {"markerfacecolor": "white", "color": "#222"}
    ax.plot(*coordinates[~is_violation].T, "o", markersize=3.5, label="evaluated point", **marker_style)
    if is_violation.any():
        ax.plot(*coordinates[is_violation].T, "X", markersize=6, label="violates the limit", **marker_style)
    ax.set(xlabel=format_level_label([check], dimensions[0]), ylabel=format_level_label([check], dimensions[1]))
    ax.xaxis.set_major_locator(MaxNLocator(6))
    for axis, level, level_range in zip((ax.xaxis, ax.yaxis), origin, level_ranges, strict=True):
        if not level_range:  # The metric is undefined at the other levels.
            axis.set_ticks([level])
    add_legend(ax)
