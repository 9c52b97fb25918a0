"""The HTML report's charts, as SVG images."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._types.point_counts import format_worst_slice
from .._types.verdict import Figures, Verdict
from . import example_charts, fleet_charts, level_charts, model_charts
from .axis_labels import get_target_unit
from .chart_helpers import ColourByModel, label_constant_axes, split_by_target
from .history_chart import draw_time_history

_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",
    "text.parse_math": False,  # User-supplied names must not be parsed as mathtext.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a0",
    "legend.frameon": False,
    "legend.fontsize": 8,
}
_MAX_METRICS_PER_CHECK = 2
_PATH_VERTEX_PATTERN = re.compile(rb"\nL (-?\d+\.\d\d)\d+ (-?\d+\.\d\d)\d+ ")

type _PlotFunction = Callable[[Axes], None]


@dataclass(frozen=True)
class Chart:
    """A chart's caption, and its image as a data URL."""

    caption: str
    url: str
    is_wide: bool = False
    notes: Sequence[str] = ()


def render_charts(checks: Sequence[Verdict], colours: ColourByModel) -> list[Chart]:
    """Render the charts of one check. `checks` has its verdict for each model."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Matplotlib warns of glyphs that its font lacks, but the browser renders them.
        charts = []
        for caption, plot in _select_plots(checks, colours):
            figure = Figure(figsize=(4.9, 3.3), layout="constrained")
            ax = figure.subplots()
            plot(ax)
            label_constant_axes(ax)
            charts.append(Chart(caption, _render_data_url(figure)))
        return [*charts, *_render_histories(checks)]


def _render_histories(checks: Sequence[Verdict]) -> Iterator[Chart]:
    for check in checks:
        if check.figures and (history := check.figures.history):
            figure = Figure(layout="constrained")
            draw_time_history(history, figure, get_target_unit(check))
            caption = f"Time history of {history.title}{_format_model_suffix(check, checks)}"
            yield Chart(caption, _render_data_url(figure), is_wide=True, notes=history.notes)


def _format_model_suffix(check: Verdict, checks: Sequence[Verdict]) -> str:
    return f", {check.model}" if len(checks) > 1 else ""


def _select_metrics(check: Verdict) -> list[str]:
    """Return the limited metrics that have a value, worst first. Without limits, use the first computed metric."""
    metrics = [limit.metric for limit in check.limits if limit.metric != "yield"]
    if not metrics and check.points:
        metrics = list(check.points[0].metrics)[:1]
    return [
        metric
        for metric in dict.fromkeys(metrics)
        if any(point.metrics.get(metric) is not None for point in check.points)
    ]


def _select_plots(checks: Sequence[Verdict], colours: ColourByModel) -> Iterator[tuple[str, _PlotFunction]]:
    """Yield the caption and the plot function of each chart. Limits by gas get separate charts for each gas."""
    checks_by_target = split_by_target(checks)
    if not checks_by_target:
        yield from _select_check_plots(checks, colours)
    for target, target_checks in checks_by_target.items():
        for caption, plot in _select_check_plots(target_checks, colours):
            yield f"{target}: {caption}", plot
    for check in checks:
        for caption, plot in _select_figure_plots(check):
            yield f"{caption}{_format_model_suffix(check, checks)}", plot


def _select_check_plots(checks: Sequence[Verdict], colours: ColourByModel) -> Iterator[tuple[str, _PlotFunction]]:
    """Yield the charts of all models, then those of each model."""
    scored_checks = [check for check in checks if _select_metrics(check)]
    dimensions = []
    if example_charts.has_mixed_points(scored_checks):
        yield from _select_example_plots(scored_checks, colours)
    else:
        dimensions = level_charts.find_varying_dimensions(scored_checks)
    yield from _select_shared_plots(scored_checks, dimensions, colours)
    for check in checks:
        yield from _select_model_plots(check, dimensions, colours, _format_model_suffix(check, checks))


def _select_shared_metrics(checks: Sequence[Verdict]) -> list[str]:
    """An error means little without the availability, and the reverse, so a model that can flag gets both."""
    metrics = list(dict.fromkeys(metric for check in checks for metric in _select_metrics(check)))
    flagging_points = (point for check in checks for point in check.points if "availability" in point.metrics)
    point = next(flagging_points, None)
    if point is None:
        return metrics[:_MAX_METRICS_PER_CHECK]
    error_metrics = [metric for metric in metrics if not metric.endswith("availability")]
    error_metrics = error_metrics or list(point.metrics)[:1]
    return list(dict.fromkeys([*error_metrics[:_MAX_METRICS_PER_CHECK], "availability"]))


def _select_example_plots(checks: Sequence[Verdict], colours: ColourByModel) -> Iterator[tuple[str, _PlotFunction]]:
    noun = "example" if any(check.examples for check in checks) else "point"
    metrics = _select_shared_metrics(checks)
    for metric in metrics:
        yield f"{metric} of each {noun}", partial(example_charts.plot_by_example, checks, metric, noun, colours)
    for description, profile_checks in example_charts.split_by_profile(checks):
        dimensions = level_charts.find_varying_dimensions(profile_checks)
        if len(dimensions) == 1:
            plot = partial(level_charts.plot_by_level, profile_checks, dimensions[0], metrics[0], colours)
            yield f"{metrics[0]} over the level, under {description}", plot


def _select_shared_plots(
    checks: Sequence[Verdict], dimensions: Sequence[str], colours: ColourByModel
) -> Iterator[tuple[str, _PlotFunction]]:
    for metric in _select_shared_metrics(checks):
        if len(dimensions) == 1:
            plot = partial(level_charts.plot_by_level, checks, dimensions[0], metric, colours)
            yield f"{metric} over the level", plot
        elif len(dimensions) > 2:
            yield f"{metric} at each point tried", partial(level_charts.plot_sorted_points, checks, metric, colours)
        if any(point.ages for check in checks for point in check.points):
            yield f"The worst {metric} over age", partial(fleet_charts.plot_by_age, checks, metric, colours)
        elif any(point.group is not None for check in checks for point in check.points):
            yield f"The worst {metric} in each group", partial(level_charts.plot_by_group, checks, metric, colours)


def _select_model_plots(
    check: Verdict, dimensions: Sequence[str], colours: ColourByModel, caption_suffix: str
) -> Iterator[tuple[str, _PlotFunction]]:
    metrics = _select_metrics(check)
    if metrics and check.units and check.units.count > 1:
        caption = f"The worst {metrics[0]} of each unit{caption_suffix}"
        yield caption, partial(fleet_charts.plot_by_unit, check, metrics[0], colours)
    yield from _select_comparison_plots(check, dimensions, colours)
    if metrics and len(dimensions) == 2:
        shared_metrics = _select_shared_metrics([check])
        for metric in shared_metrics if "availability" in shared_metrics else metrics[:1]:
            if any(point.metrics.get(metric) is not None for point in check.points):
                caption = f"{metric} over both levels{caption_suffix}"
                yield caption, partial(level_charts.plot_heat_map, check, dimensions, metric)


def _select_figure_plots(check: Verdict) -> Iterator[tuple[str, _PlotFunction]]:
    """Yield the charts of the predictions at one point."""
    figures, target_unit = check.figures or Figures(), get_target_unit(check)
    location = format_worst_slice(check.points)
    if trace := figures.trace:
        yield f"{trace.title[:1].upper()}{trace.title[1:]}", partial(model_charts.plot_trace, trace, target_unit)
    if figures.against_original:
        plot = partial(model_charts.plot_prediction_histogram, figures.against_original, target_unit)
        yield f"Against the original at {location}", plot
    if check.confusion:
        yield f"Confusion at {location}", partial(model_charts.plot_confusion_matrix, check.confusion)
    if reliability := figures.reliability:
        yield f"Reliability diagram ({reliability.where})", partial(model_charts.plot_reliability, reliability)
    if figures.fit:
        plot = partial(model_charts.plot_prediction_histogram, figures.fit, target_unit)
        yield f"Prediction against truth at {location}", plot
    if attribution := figures.attribution:
        yield f"SHAP shares ({attribution.where})", partial(model_charts.plot_feature_importances, attribution)
        yield "SHAP value of each sample", partial(model_charts.plot_beeswarm, attribution, target_unit)


def _select_comparison_plots(
    check: Verdict, dimensions: Sequence[str], colours: ColourByModel
) -> Iterator[tuple[str, _PlotFunction]]:
    dimension = dimensions[0] if len(dimensions) == 1 else None
    metrics = dict.fromkeys(metric for point in check.points for values in point.others.values() for metric in values)
    for metric in list(metrics)[:_MAX_METRICS_PER_CHECK]:
        reference_names = [str(reference.model) for reference in level_charts.build_reference_checks(check)]
        caption = f"{metric} of {check.model} and the {' and the '.join(reference_names)}"
        yield caption, partial(level_charts.plot_model_comparison, check, dimension, metric, colours)


def _render_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]), dpi=144)
    svg = _PATH_VERTEX_PATTERN.sub(
        rb"\nL \1 \2 ", buffer.getvalue()
    )  # Further decimals are a third of a history's size.
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
