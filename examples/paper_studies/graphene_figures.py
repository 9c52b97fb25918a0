"""The figures of the graphene studies. A line is the mean over seeds, and its band is their range."""

import pandas as pd
from matplotlib.figure import Figure

COLOURS = {"svr": "C0", "mlp": "C1", "gru": "C2", "lstm": "C3"}
METRIC_LABELS = {"mae": "MAE (ppb)", "rmse": "RMSE (ppb)", "r2": "R²", "mape": "MAPE (%)"}


def plot_predictions(results: dict) -> Figure:
    figure = Figure(figsize=(12, 8), layout="constrained")
    for axes, (model, result) in zip(figure.subplots(len(results), sharex=True), results.items(), strict=True):
        row_slice = slice(-540, None)  # The last three hours: the whole run is too dense to read.
        hours = result.time[row_slice] / 3600
        axes.plot(hours, result.targets[row_slice], color="black", linewidth=0.8, label="truth")
        axes.plot(hours, result.predictions[row_slice], color=COLOURS[model], linewidth=1, label=model.upper())
        axes.set(ylabel="ozone (ppb)")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(xlabel="hours")
    return figure


def plot_splitting(errors: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, metric in zip(figure.subplots(2, 2).flat, METRIC_LABELS, strict=True):
        plot_error_curves(axes, errors, "splitting", "splitting factor shift", metric)
    return figure


def plot_augmentation(errors: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, model in zip(figure.subplots(1, 2, sharey=True), ["lstm", "mlp"], strict=True):
        rows = errors[errors["model"] == model]
        plot_error_curves(axes, rows, "splitting", "splitting factor shift")
        plot_error_curves(
            axes, rows, "augmented", "splitting factor shift", label_suffix=", also trained on ±15 %", linestyle="--"
        )
    return figure


def plot_drift(errors: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    for (additive_axes, multiplicative_axes), metric in zip(figure.subplots(2, 2), ["mae", "mape"], strict=True):
        plot_error_curves(
            additive_axes, errors, "additive", "additive drift (training spans; negative is downward)", metric
        )
        plot_error_curves(multiplicative_axes, errors, "multiplicative", "multiplicative drift", metric)
    return figure


def plot_ageing(errors: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ["mae", "rmse"], strict=True):
        plot_error_curves(axes, errors, "ageing", "fraction of sites blocked", metric)
    return figure


def plot_shap_ranking(importances: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    subplots = figure.subplots(1, len(importances), sharex=True)
    for axes, (model, row) in zip(subplots, importances.iterrows(), strict=True):
        ranked = row.sort_values()
        # The energy features are highlighted.
        colours = [COLOURS[model] if name.startswith("E") else "0.7" for name in ranked.index]
        axes.barh(ranked.index, ranked, color=colours)
        axes.set(title=model.upper(), xlabel="fraction of mean |SHAP value|")
    return figure


def plot_error_curves(
    axes, errors: pd.DataFrame, study: str, x_label: str, metric="mae", label_suffix="", **style
) -> None:
    for model, rows in errors[errors["study"] == study].groupby("model", sort=False):
        values_by_level = rows.groupby("level")[metric]
        axes.plot(values_by_level.mean(), color=COLOURS[model], marker=".", label=model.upper() + label_suffix, **style)
        min_values, max_values = values_by_level.min(), values_by_level.max()
        axes.fill_between(min_values.index, min_values, max_values, color=COLOURS[model], alpha=0.15, linewidth=0)
    axes.set(xlabel=x_label, ylabel=METRIC_LABELS[metric])
    axes.legend()
