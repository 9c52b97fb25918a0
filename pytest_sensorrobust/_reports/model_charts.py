"""Charts of a model's predictions and attributions at one point."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from .._types.value_formatting import append_unit
from .._types.verdict import Attribution, ConfusionMatrix, PredictionHistogram, ReliabilityBins, Trace
from .axis_labels import format_axis_label, format_label
from .chart_helpers import RED, add_legend

_BLUE = "#1f5fa8"
_DENSITY_COLOUR_MAP = LinearSegmentedColormap.from_list("density", ["#bcd4ee", "#0b2f5c"])
_MAX_FEATURES = 12
_MAX_ANNOTATED_CLASSES = 12
_MAX_HORIZONTAL_LABEL_CHARACTERS = 40


def plot_prediction_histogram(histogram: PredictionHistogram, target_unit: str | None, ax: Axes) -> None:
    """Plot the 2-D histogram of the predictions against their reference."""
    counts = np.ma.masked_equal(histogram.counts, 0).T
    low, high = histogram.edges[0], histogram.edges[-1]
    norm = LogNorm(1, max(counts.max(), 10))
    extent = (low, high, low, high)
    image = ax.imshow(counts, origin="lower", aspect="auto", extent=extent, norm=norm, cmap=_DENSITY_COLOUR_MAP)
    ax.figure.colorbar(image, label="rows", format="%d")
    ax.plot([low, high], [low, high], color="#555", linewidth=0.8)
    ax.set(
        xlabel=format_axis_label(histogram.reference, target_unit), ylabel=format_axis_label("prediction", target_unit)
    )
    if len(histogram.counts) == 1:
        ax.set(xticks=[(low + high) / 2], yticks=[(low + high) / 2])


def plot_confusion_matrix(matrix: ConfusionMatrix, ax: Axes) -> None:
    """Plot the true classes as rows and the predicted classes as columns."""
    counts = np.array(matrix.counts)
    labels = list(map(format_label, matrix.labels))
    ax.imshow(counts, cmap="Blues", aspect="auto", vmin=0)
    if len(labels) <= _MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if count > counts.max() / 2 else "#222"
            ax.text(column, row, str(count), ha="center", va="center", color=colour)
    rotation = 0
    if sum(map(len, labels)) > _MAX_HORIZONTAL_LABEL_CHARACTERS:
        rotation = 45
    ax.set_xticks(range(len(labels)), labels, rotation=rotation)
    ax.set_yticks(range(len(counts)), labels[: len(counts)])
    ax.set(xlabel="predicted", ylabel="true")


def plot_reliability(bins: ReliabilityBins, ax: Axes) -> None:
    """Plot the accuracy over the top probability. A marker's area grows with its bin's rows."""
    ax.plot([0, 1], [0, 1], color="#555", linewidth=0.8, label="calibrated")
    ax.plot(bins.confidences, bins.accuracies, color=_BLUE, linewidth=1)
    areas = 8 + 160 * np.array(bins.counts) / max(bins.counts)
    ax.scatter(bins.confidences, bins.accuracies, areas, color=_BLUE, clip_on=False, zorder=3)
    ax.plot([], [], "o", color=_BLUE, label=f"bins of {min(bins.counts):,} to {max(bins.counts):,} rows")
    ax.text(0.98, 0.03, "overconfident", color="#555", horizontalalignment="right")
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="top probability", ylabel="accuracy")
    add_legend(ax)


def _label_top_features(attribution: Attribution, ax: Axes) -> list[str]:
    """Label the y axis with the most important features, and return their names in ascending order of importance."""
    feature_names = sorted(attribution.shares, key=attribution.shares.__getitem__)[-_MAX_FEATURES:]
    ax.set_yticks(range(len(feature_names)), list(map(format_label, feature_names)))
    return feature_names


def plot_feature_importances(attribution: Attribution, ax: Axes) -> None:
    """Plot each top feature's fraction of the mean absolute SHAP value."""
    importances = [attribution.shares[feature_name] for feature_name in _label_top_features(attribution, ax)]
    ax.bar_label(ax.barh(range(len(importances)), importances, color=_BLUE), fmt="%.2f", padding=3)
    ax.margins(x=0.12)
    ax.set_xlabel("fraction of the mean absolute SHAP value")


def plot_beeswarm(attribution: Attribution, target_unit: str | None, ax: Axes) -> None:
    """Plot each sample's SHAP value, coloured by the rank of its feature value."""
    generator = np.random.default_rng(0)
    for row, feature_name in enumerate(_label_top_features(attribution, ax)):
        shap_values, ranks = attribution.values[feature_name], attribution.ranks[feature_name]
        jittered_rows = row + generator.uniform(-0.22, 0.22, len(shap_values))
        markers = ax.scatter(shap_values, jittered_rows, c=ranks, s=9, cmap="coolwarm", vmin=0, vmax=1)
    ax.figure.colorbar(markers, label="feature value").set_ticks([0, 1], labels=["low", "high"])
    ax.axvline(0, color="#8a94a0", linewidth=0.8)
    ax.set_xlabel(format_axis_label("effect on the prediction", target_unit))


def plot_trace(trace: Trace, target_unit: str | None, ax: Axes) -> None:
    """Plot the predictions and the targets over time, around the rows that caused a failure."""
    seconds_per_unit, time_unit = 1, "seconds"
    if trace.seconds[-1] > 600:
        seconds_per_unit, time_unit = 60, "minutes"
    times = np.array(trace.seconds) / seconds_per_unit
    classes = sorted({value for value in (*trace.reference, *trace.predictions) if isinstance(value, str) and value})
    position_by_class: dict[float | str, float] = {"": np.nan, **{name: index for index, name in enumerate(classes)}}
    for values, label, colour in ((trace.reference, "true", "#555"), (trace.predictions, "prediction", _BLUE)):
        plotted_values = [position_by_class.get(value, value) for value in values]
        ax.plot(times, plotted_values, drawstyle="steps-post", color=colour, linewidth=1.2, label=label)
    for name, threshold in trace.thresholds.items():
        label = f"{format_label(name)} {format_label(append_unit(f'{threshold:g}', target_unit))}"
        ax.axhline(threshold, color=RED, linestyle="--", linewidth=1, label=label)
    if classes:
        ax.set_yticks(range(len(classes)), list(map(format_label, classes)))
    ax.set(xlabel=time_unit, ylabel=format_label(target_unit or ""))
    add_legend(ax)
