"""The studies of Abbatangelo et al. on the simulated MOX array: ageing, the PCA, and the classifiers over k."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from pytest_sensorrobust import load_sensor, make_dataset, simulate
from sensorrobust_mox import ARCHITECTURES, KNNANNClassifier

DAYS = [1, 2, 6, 8, 26, 30, 37, 51]
MATERIALS = ["SnO2Au_RGTO", "SnO2_RGTO", "SnO2Au_NW", "CuO_NW"]
SELECTED_CHANNELS = ["SnO2Au_RGTO_1", "SnO2Au_NW_1", "SnO2Au_NW_2"]


def run_studies(output_directory: Path, quick: bool) -> None:
    run_ageing_study(output_directory)
    run_pca_study(output_directory)
    if quick:
        run_neighbours_study(output_directory, neighbour_counts=[1, 15], seeds=[0])
    else:
        run_neighbours_study(output_directory, neighbour_counts=range(1, 16), seeds=[0, 1, 2])


def run_ageing_study(output_directory: Path) -> None:
    """Write the baseline and the response to 300 ppm of ethanol, from ten exposures on each of `DAYS`."""
    table = simulate(load_sensor("mox", scenario="ethanol", days=DAYS))
    table["day"] = (table["time"] // 86_400 + 1).astype(int)
    first_rows = table.groupby("exposure").first().groupby("day")
    means, standard_deviations = first_rows.mean(), first_rows.std()
    channels = [name.removesuffix("_response") for name in table if name.endswith("_response")]

    figure = Figure(figsize=(13, 8.5), layout="constrained")
    for material, (curve_axes, baseline_axes, response_axes) in zip(MATERIALS, figure.subplots(3, 4).T, strict=True):
        for day, rows in table.groupby("day"):
            curve = rows.groupby(rows["time"] % 900 / 60)[f"{material}_1"].mean()
            curve_axes.plot(curve / 1000, linewidth=1, label=f"day {day}")
        for name in (name for name in channels if name.startswith(material)):
            style = {"marker": ".", "capsize": 2, "label": f"#{name[-1]}"}
            initial_baseline = means[name].iloc[0]
            baseline_axes.errorbar(
                DAYS, means[name] / initial_baseline, standard_deviations[name] / initial_baseline, **style
            )
            response_axes.errorbar(DAYS, means[f"{name}_response"], standard_deviations[f"{name}_response"], **style)
        curve_axes.set(title=material.replace("_", " "), xlabel="minutes", ylabel="resistance of #1 (kΩ)")
        baseline_axes.set(xlabel="day", ylabel="baseline ÷ day 1", ylim=(0.9, 2.9))
        response_axes.set(xlabel="day", ylabel="ΔR/R0", ylim=(0, 1))
        baseline_axes.legend()
    figure.axes[0].legend(ncols=2, fontsize="small")
    figure.savefig(output_directory / "mox_ageing.png")

    responses = means[[f"{name}_response" for name in channels]].set_axis(channels, axis=1)
    summary = {
        "baseline_day_51_over_day_1": means[channels].iloc[-1] / means[channels].iloc[0],
        "lowest_response": responses.min(),
        "highest_response": responses.max(),
    }
    pd.DataFrame(summary).to_csv(output_directory / "mox_ageing.csv", index_label="sensor", float_format="%.3f")


def run_pca_study(output_directory: Path) -> None:
    """Write the projection of the beers onto the first two principal components of all ten responses."""
    training_set, test_set = (make_dataset(load_sensor("mox", split=split)) for split in ("train", "test"))
    pca = PCA(2).fit(np.vstack([training_set.inputs, test_set.inputs]))
    explained_percent = 100 * pca.explained_variance_ratio_

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for dataset, marker, period in (training_set, "o", "days 1 to 6"), (test_set, "x", "days 26 to 51"):
        for colour_index, abv in enumerate(np.unique(dataset.targets)):
            scores = pca.transform(dataset.inputs[dataset.targets == abv])
            axes.scatter(*scores.T, color=f"C{colour_index}", marker=marker, s=18, label=f"{abv} % ABV, {period}")
    axes.set(xlabel=f"PC1 ({explained_percent[0]:.1f} %)", ylabel=f"PC2 ({explained_percent[1]:.1f} %)")
    figure.legend(loc="outside right center")
    figure.savefig(output_directory / "mox_pca.png")

    loadings = pd.DataFrame(pca.components_, index=["PC1", "PC2"], columns=training_set.feature_names)
    loadings.insert(0, "explained_percent", explained_percent)
    loadings.to_csv(output_directory / "mox_pca.csv", index_label="component", float_format="%.3f")


def run_neighbours_study(output_directory: Path, neighbour_counts, seeds) -> None:
    """Write the accuracy on days 26 to 51 after training on days 1 to 6, as the mean over seeds."""
    rows = []
    for seed in seeds:
        training_set, test_set = (
            make_dataset(load_sensor("mox", split=split, channels=SELECTED_CHANNELS, seed=seed))
            for split in ("train", "test")
        )
        for neighbour_count in neighbour_counts:
            models = {
                name: KNNANNClassifier(neighbour_count, architecture=name, random_state=seed) for name in ARCHITECTURES
            }
            for name, model in {"k-NN": KNeighborsClassifier(neighbour_count), **models}.items():
                accuracy = model.fit(training_set.inputs, training_set.targets).score(test_set.inputs, test_set.targets)
                rows.append({"k": neighbour_count, "model": name, "percent": 100 * accuracy})
    table = pd.DataFrame(rows).pivot_table(index="k", columns="model", values="percent", sort=False)
    table.to_csv(output_directory / "mox_neighbours.csv", float_format="%.2f")

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot(table["k-NN"], "k--", linewidth=3, label="k-NN")
    for name, marker in zip(ARCHITECTURES, "os^vx+", strict=True):
        axes.plot(table[name], marker=marker, fillstyle="none", linewidth=1, label=f"k-NN-ANN, {name}")
    axes.axhline(96.51, color="0.5", linestyle=":", label="the paper's best")
    axes.set(xlabel="k", ylabel="accuracy (%)", xticks=list(neighbour_counts), ylim=(90, 100))
    figure.legend(loc="outside right center")
    figure.savefig(output_directory / "mox_neighbours.png")
