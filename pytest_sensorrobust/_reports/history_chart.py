"""The chart of one point's gas, raw signals, faults and predictions on one time axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._types.value_formatting import append_unit, format_number
from .._types.verdict import Curve, Panel, TimeHistory, TimeSpan
from .axis_labels import format_label
from .chart_helpers import RED, build_integer_locator, label_constant_axes

_WIDTH_INCHES = 10.2
_TITLE_INCHES = 0.3
_INPUT_PANEL_INCHES = 0.7
_PREDICTION_PANEL_INCHES = 1.7
_LANE_INCHES = 0.32
_MAX_FAULT_LABEL_LENGTH = 130
_TIME_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60))
_MIN_TIME_UNIT_COUNT = 3
_MAX_VALUE = 1e300  # Matplotlib overflows on an axis that spans nearly all floats.
_ORANGE = "#e08214"
_PURPLE = "#6a51a3"
_ROLE_COLOURS = {"true": "#333333", "clean": "#8fb8de", "perturbed": _ORANGE, "prediction": "#1f5fa8"}
# The clean signal lies over the perturbed one, whose envelope would hide it.
_ROLE_Z_ORDERS = {"perturbed": 2.1, "clean": 2.2, "prediction": 2.3, "true": 2.4}
_CLASS_OFFSETS = {"true": 0.22, "clean": 0.0, "prediction": -0.22}
_THRESHOLD_LINE_STYLES = {"above": "--", "at": "-.", "quiet_below": ":"}
_UNSCORED_COLOURS = {"warm-up": "#8a94a0", "co-location": "#00897b", "flagged": _ORANGE}


def draw_time_history(history: TimeHistory, figure: Figure, target_unit: str | None) -> None:
    """Add a row to `figure` for each panel, and one for the faults."""
    time_unit, unit_seconds = select_time_unit(history)
    lane_count = len(history.faults) + bool(history.restarts)
    input_panels = [("Gas and conditions", history.quantities), ("Raw signals", history.signals)]
    heights = [_get_height(panel, _INPUT_PANEL_INCHES) for _, panels in input_panels for panel in panels]
    if lane_count:
        heights.append(lane_count * _LANE_INCHES)
    heights += [_get_height(panel, _PREDICTION_PANEL_INCHES) for panel in history.predictions]
    figure.set_size_inches(_WIDTH_INCHES, sum(heights) + _TITLE_INCHES * (len(heights) + 2))
    axes = list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])

    remaining_axes = iter(axes)
    for title, panels in input_panels:
        for index, panel in enumerate(panels):
            ax = next(remaining_axes)
            _plot_panel(ax, panel, unit_seconds)
            if not index:
                _add_heading(ax, title, has_legend=len(panel.curves) > 1)
    if lane_count:
        _plot_faults(next(remaining_axes), history, unit_seconds)
    for index, (panel, ax) in enumerate(zip(history.predictions, remaining_axes, strict=True)):
        _plot_panel(ax, panel, unit_seconds, target_unit)
        for reason, spans in history.unscored.items():
            _shade_spans(ax, spans, unit_seconds, _UNSCORED_COLOURS[reason], f"{reason} (not scored)")
        _shade_spans(ax, history.non_finite, unit_seconds, RED, "output not finite")
        if not index:
            _add_heading(ax, "Prediction", has_legend=True)

    end = history.duration / unit_seconds or 1
    for ax in axes:
        for seconds in history.restarts:
            ax.axvline(seconds / unit_seconds, color=_PURPLE, linewidth=1, linestyle="--")
        ax.grid(axis="x", color="#e6e9ed")
        ax.set_axisbelow(True)
    axes[-1].set(xlim=(-0.005 * end, 1.005 * end), xlabel=time_unit)
    if not history.has_clock:
        axes[-1].xaxis.set_major_locator(build_integer_locator())


def select_time_unit(history: TimeHistory) -> tuple[str, int]:
    """Return the name and the seconds of the largest unit that fits a few times into the duration."""
    if not history.has_clock:
        return "rows", 1
    for name, seconds in _TIME_UNITS:
        if history.duration >= _MIN_TIME_UNIT_COUNT * seconds:
            return name, seconds
    return "seconds", 1


def _get_height(panel: Panel, min_inches: float) -> float:
    return max(min_inches, 0.1 * len(panel.classes) * (1 + len(panel.curves)))


def _add_heading(ax: Axes, title: str, *, has_legend: bool) -> None:
    ax.set_title(title, loc="left", fontsize=9, fontweight="bold")
    if has_legend:
        handles, labels = ax.get_legend_handles_labels()
        entries = dict(zip(labels, handles, strict=True))
        placement: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        ax.legend(entries.values(), entries, ncols=7, columnspacing=1, handlelength=1.6, **placement)


def _plot_panel(ax: Axes, panel: Panel, unit_seconds: int, target_unit: str | None = None) -> None:
    for curve in panel.curves:
        _plot_curve(ax, curve, panel, unit_seconds)
    for key, threshold in panel.thresholds.items():
        label = f"{key} {format_label(append_unit(format_number(threshold), target_unit))}"
        ax.axhline(threshold, color=RED, linestyle=_THRESHOLD_LINE_STYLES[key], linewidth=0.9, label=label, zorder=3)
    if panel.classes:
        ax.set_yticks(range(len(panel.classes)), list(map(format_label, panel.classes)))
        ax.set_ylim(-0.6, len(panel.classes) - 0.4)
    else:
        ax.locator_params(axis="y", steps=[1, 2, 5, 10])
        ax.ticklabel_format(axis="y", useOffset=False)
        label_constant_axes(ax)
    ax.set_ylabel(format_label(panel.label), rotation=0, horizontalalignment="right", verticalalignment="center")


def _plot_curve(ax: Axes, curve: Curve, panel: Panel, unit_seconds: int) -> None:
    """Fill from each bin's minimum to its maximum. The outline keeps a band without height visible."""
    rows = []
    for run in curve.runs:
        for time_bin in run:
            rows += [(seconds, time_bin.low, time_bin.high) for seconds in (time_bin.start, time_bin.end)]
        rows.append((np.nan, np.nan, np.nan))
    if not rows:
        return
    seconds, lows, highs = np.clip(rows, -_MAX_VALUE, _MAX_VALUE).T
    offset = _CLASS_OFFSETS[curve.role] if panel.classes and len(panel.curves) > 1 else 0
    style: dict[str, Any] = {"color": _ROLE_COLOURS[curve.role], "zorder": _ROLE_Z_ORDERS[curve.role]}
    label = "unperturbed" if curve.role == "clean" else curve.role
    times = seconds / unit_seconds
    if panel.classes:
        ax.plot(times, lows + offset, linewidth=3, label=label, **style)
    else:
        # A noisy target must not hide the prediction.
        face_colour = (style["color"], 0.25 if curve.role == "true" else 0.8)
        band = ax.fill_between(times, lows, highs, linewidth=0.9, label=label, **style)
        band.set_facecolor(face_colour)
    isolated_times = [run[0].start for run in curve.runs if run[0].start == run[-1].end]
    is_isolated = np.isin(seconds, isolated_times) & np.isnan(np.roll(seconds, -1))
    if is_isolated.any():  # A line without length is not drawn.
        ax.plot(times[is_isolated], highs[is_isolated] + offset, "s", markersize=2.5, **style)


def _plot_faults(ax: Axes, history: TimeHistory, unit_seconds: int) -> None:
    """Draw a lane for each operator, from the top, with its label above it."""
    labels = list(history.faults)
    for lane, spans in enumerate(history.faults.values()):
        bars = [(start / unit_seconds, (end - start) / unit_seconds) for start, end in spans]
        ax.broken_barh(bars, (lane + 0.6, 0.25), color=_ORANGE, linewidth=1.5)
    if history.restarts:
        times = [seconds / unit_seconds for seconds in history.restarts]
        ax.plot(times, [len(labels) + 0.7] * len(times), "v", color=_PURPLE)
        labels.append("power_cycle: restart")
    for lane, label in enumerate(labels):
        text = format_label(label, _MAX_FAULT_LABEL_LENGTH)
        ax.text(0.005, lane + 0.48, text, transform=ax.get_yaxis_transform(), fontsize=8, in_layout=False)
    ax.set(ylim=(len(labels), 0), yticks=[])
    _add_heading(ax, "Faults", has_legend=False)


def _shade_spans(ax: Axes, spans: Sequence[TimeSpan], unit_seconds: int, colour: str, label: str) -> None:
    for start, end in spans:
        ax.axvspan(start / unit_seconds, end / unit_seconds, color=colour, alpha=0.25, linewidth=1, label=label)
