"""Plot measured drift."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._analyses.units.shifts import compute_max_abs
from .._analyses.units.temporal_drift import TimeShifts
from .._analyses.units.unit_shifts import UnitShifts
from .._types.formatting import escape_control_characters
from .drift_text import select_worst_channels

_MAX_PLOTTED_CHANNELS = 10  # The length of Matplotlib's default colour cycle.
_AXIS_LABELS = {"additive": "additive_drift, in spans", "multiplicative": "multiplicative_drift"}


def plot_drift(unit_shifts: UnitShifts | None, time_shifts: TimeShifts | None, channels: Sequence[str]) -> Figure:
    """Plot one row of charts for `unit_shifts` and one for `time_shifts`, with a column for each operator."""
    labels = list(map(_escape_label, channels))
    row_count = sum(shifts is not None for shifts in (unit_shifts, time_shifts))
    figure = Figure(figsize=(12, 4 * row_count), layout="constrained")
    axes_rows = list(figure.subplots(row_count, 2, squeeze=False))
    if unit_shifts is not None:
        _plot_unit_shifts(axes_rows.pop(0), unit_shifts, labels)
    if time_shifts is not None:
        _plot_time_shifts(axes_rows.pop(0), time_shifts, labels)
    return figure


def _plot_unit_shifts(axes_row: Sequence[Axes], unit_shifts: UnitShifts, labels: Sequence[str]) -> None:
    channel_indices = select_worst_channels(unit_shifts.measured, _MAX_PLOTTED_CHANNELS)
    ticks = np.arange(len(channel_indices))
    for axes, (component, axis_label) in zip(axes_row, _AXIS_LABELS.items(), strict=True):
        levels = getattr(unit_shifts.measured, component)[:, channel_indices]
        low, high = getattr(unit_shifts.prediction_interval, component)[:, channel_indices]
        axes.hlines(ticks, low, high, linewidth=12, color="0.85", label="90 % of further units")
        axes.plot(levels.ravel(), np.tile(ticks, len(levels)), "o", alpha=0.7, label="a measured unit")
        axes.axvline(0, color="0.3", linewidth=0.8)
        axes.set_yticks(ticks, [labels[index] for index in channel_indices])
        axes.set(xlabel=axis_label, title="Between units", ylim=(len(channel_indices) - 0.5, -1))
    axes_row[0].legend(ncols=2, loc="upper center", frameon=False)


def _plot_time_shifts(axes_row: Sequence[Axes], time_shifts: TimeShifts, labels: Sequence[str]) -> None:
    """Plot the levels in each period, for the unit with the largest significant level."""
    significant = time_shifts.significant_levels
    case_units = np.array([unit for unit, _ in time_shifts.cases])
    worst_unit = case_units[compute_max_abs(np.hstack([significant.additive, significant.multiplicative]).T).argmax()]
    case_indices = np.flatnonzero(case_units == worst_unit)
    channel_indices = select_worst_channels(significant, _MAX_PLOTTED_CHANNELS)
    selection = np.ix_(case_indices, channel_indices)
    ticks = np.arange(len(case_indices))
    period_labels = [_escape_label(time_shifts.cases[index][1]) for index in case_indices]
    for axes, (component, axis_label) in zip(axes_row, _AXIS_LABELS.items(), strict=True):
        levels = getattr(time_shifts.levels, component)[selection]
        half_widths = getattr(time_shifts, f"{component}_half_width")[selection]
        lines = axes.plot(ticks, levels, "o-")
        for line, level, half_width in zip(lines, levels.T, half_widths.T, strict=True):
            low, high = level - half_width, level + half_width
            axes.fill_between(ticks, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
        axes.axhline(0, color="0.3", linewidth=0.8)
        axes.set_xticks(ticks, period_labels, rotation=30, ha="right", fontsize="small")
        # Scale the axis to the levels, because a wide confidence band would flatten the lines.
        axis_limit = 1.5 * max(float(compute_max_abs(levels).max()), 0.02)
        if not np.isfinite(levels).any():
            title = "Not measured"
        elif worst_unit:
            title = f"Over time, unit {_escape_label(worst_unit)}"
        else:
            title = "Over time"
        if np.isfinite(levels).any() and time_shifts.is_untested[selection].any():
            title += " (no band: too short for an interval)"
        axes.set(ylabel=axis_label, ylim=(-axis_limit, axis_limit), title=title)
    legend_labels = [labels[index] for index in channel_indices]
    axes_row[1].legend(lines, legend_labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _escape_label(name: str) -> str:
    """Escape mathtext, and characters outside Latin-1, which the font may lack."""
    return escape_control_characters(name).encode("latin-1", "backslashreplace").decode("latin-1").replace("$", r"\$")
