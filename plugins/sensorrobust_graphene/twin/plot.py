"""Plot a twin's predictions over its recording."""

from collections.abc import Mapping

from matplotlib import rc_context
from matplotlib.figure import Figure

from .recording import Recording
from .validation import ChannelValidation


@rc_context({"text.parse_math": False})  # A $ in a channel name does not start a formula.
def plot_fit(recording: Recording, results: Mapping[str, ChannelValidation], holdout_start: int) -> Figure:
    """Plot the concentration and each channel, with the held-out rows shaded."""
    history = recording.conditions.history
    hours = history.elapsed_s / 3600
    figure = Figure(figsize=(10, 1.2 + 2 * len(results)), layout="constrained")
    gas_axes, *channel_axes = figure.subplots(1 + len(results), sharex=True, height_ratios=[1] + [2] * len(results))
    gas_axes.plot(hours, recording.conditions.concentration, color="black", linewidth=1)
    gas_axes.set_ylabel(recording.sensor.truth.names[0])
    for axes, (name, result), readings in zip(channel_axes, results.items(), recording.signals.values.T, strict=True):
        axes.plot(hours, readings, ".", color="0.45", markersize=3, label="recording", rasterized=True)
        axes.plot(hours, result.model.predict_readings(history), color="tab:red", linewidth=1, label="twin")
        axes.set_ylabel(name)
        axes.set_title(f"held-out R² {result.r2:.3f}", loc="right", fontsize="medium")
    for axes in gas_axes, *channel_axes:
        axes.axvspan(hours[holdout_start], hours[-1], color="tab:blue", alpha=0.08, label="held out")
    channel_axes[0].legend(loc="upper right", ncols=3)
    channel_axes[-1].set_xlabel("hours")
    return figure
