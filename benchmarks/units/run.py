"""Rank models on virtual units derived from five real units, and compare with their error on five other units.

python benchmarks/units/run.py DATA
"""

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from yield_coverage import compute_maes, read_scored_rows
from zoo import (
    CHANNEL_BY_GAS,
    CHANNELS,
    COVARIATES,
    RETRAINED_MODELS,
    SEEDS,
    TRAINED_UNTIL,
    Split,
    build_models,
    generate_splits,
)

from pytest_sensorrobust import Bench, load_sensor, make_dataset
from pytest_sensorrobust._analyses.units.virtual import build_virtual_units

GASES = list(CHANNEL_BY_GAS)
INPUT_COLUMNS = CHANNELS + COVARIATES
VIRTUAL_UNIT_COUNT = 100
TRAINING_UNIT_COUNT = 50
SCORE_TITLES = {
    "clean": "Clean error on the trained box",
    "built-in": "Field score, from the trained box alone",
    "known": "Mean error on the five known boxes",
    "field": "Field score, on the fleet",
    "virtual": "Mean error on virtual units",
}


def measure_errors(fleet: pd.DataFrame, split: Split, gas: str, directory: Path) -> Iterator[dict[str, object]]:
    """Yield one record of errors per model and training set.

    Every model is trained on one unit; `RETRAINED_MODELS` also on all known units and on their virtual units.
    """
    path = directory / "known.csv"
    sensor_options = {"channels": CHANNELS, "covariates": COVARIATES, "target": gas, "time": "time"}
    sensor_options |= {"seed": split.seed, "path": path, "trained_until": TRAINED_UNTIL}
    trained_unit = split.known_units[0]
    # Neither sensor contains a row of an unseen unit.
    fleet[fleet.unit == trained_unit].to_csv(path, index=False)
    single_unit_sensor = load_sensor("recording", **sensor_options)
    fleet[fleet.unit.isin(split.known_units)].to_csv(path, index=False)
    fleet_sensor = load_sensor("recording", unit_id="unit", trained_units=[trained_unit], **sensor_options)
    pooled_training_sensor = load_sensor("recording", unit_id="unit", **sensor_options).training()

    complete_rows = fleet.dropna(subset=[*INPUT_COLUMNS, gas])
    test_rows = complete_rows[complete_rows.time >= TRAINED_UNTIL]
    training_sets = {
        "plain": make_dataset(fleet_sensor.training()),
        "hardened": make_dataset(pooled_training_sensor, units=TRAINING_UNIT_COUNT),
        "pooled": make_dataset(pooled_training_sensor),
    }
    virtual_units = read_scored_rows(build_virtual_units(fleet_sensor.with_seed(split.seed + 1000), VIRTUAL_UNIT_COUNT))
    for model_name, estimator in build_models(gas).items():
        for training_name, dataset in training_sets.items():
            if training_name != "plain" and model_name not in RETRAINED_MODELS:
                continue
            model = clone(estimator).fit(dataset.inputs, dataset.targets)
            real_errors = (test_rows[gas] - model.predict(test_rows[INPUT_COLUMNS].to_numpy())).abs()
            real_maes = real_errors.groupby(test_rows.unit).mean()
            record = {
                "split": split.seed,
                "gas": gas,
                "model": model_name,
                "training": training_name,
                "clean": real_maes[trained_unit],
                "known": real_maes[split.known_units].mean(),
                "unseen": real_maes[split.unseen_units].mean(),
            }
            if training_name == "plain":
                virtual_maes = compute_maes(model, virtual_units)
                record["virtual"] = virtual_maes.mean()
                record["covered"] = (real_maes[split.unseen_units] <= np.quantile(virtual_maes, 0.9)).mean()
                record["built-in"] = Bench(model, single_unit_sensor).field_score()
                record["field"] = Bench(model, fleet_sensor).field_score()
            yield record


def print_correlation_table(errors: pd.DataFrame) -> None:
    errors_by_task = errors[errors.training == "plain"].groupby(["gas", "split"])
    correlations = errors_by_task[[*SCORE_TITLES, "unseen"]].corr("spearman").unseen.unstack()
    _print_row("Spearman with the error on unseen boxes", *GASES, "All", "Worst task")
    for score_name, title in SCORE_TITLES.items():
        _print_summary_row(title, correlations[score_name])
    _print_summary_row("Unseen boxes under the 90th percentile", errors_by_task.covered.mean())


def print_retraining_table(errors: pd.DataFrame) -> None:
    _print_row("Model", "Trained on", "Unseen ÷ plain", *GASES, "Clean ÷ plain")
    table = errors.set_index(["model", "training", "gas", "split"]).sort_index()
    for model_name in RETRAINED_MODELS:
        single_unit_errors = table.loc[model_name, "plain"]
        for training_name in ("hardened", "pooled"):
            retrained_errors = table.loc[model_name, training_name]
            ratios = retrained_errors.groupby("gas").mean() / single_unit_errors.groupby("gas").mean()
            _print_row(
                model_name,
                training_name,
                ratios.unseen.mean(),
                *ratios.unseen[GASES],
                ratios.clean.mean(),
            )


def _print_summary_row(title: str, task_values: pd.Series) -> None:
    """Print the mean of `task_values` for each gas, its overall mean and its minimum."""
    _print_row(title, *task_values.groupby("gas").mean()[GASES], task_values.mean(), task_values.min())


def _print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory that contains airsenseur-fleet/fleet.csv")
    parser.add_argument("--part", choices=list(SEEDS), default="reported", help="the set of random splits to run")
    parser.add_argument("--csv", type=Path, help="output file for every model's errors")
    arguments = parser.parse_args()

    fleet = pd.read_csv(arguments.data / "airsenseur-fleet" / "fleet.csv", parse_dates=["time"], dtype={"unit": str})
    records = []
    with tempfile.TemporaryDirectory() as directory:
        for split in generate_splits(fleet.unit.unique().tolist(), arguments.part):
            for gas in GASES:
                records.extend(measure_errors(fleet, split, gas, Path(directory)))
    errors = pd.DataFrame(records)
    if arguments.csv:
        errors.to_csv(arguments.csv, index=False)
    print_correlation_table(errors)
    print()
    print_retraining_table(errors)


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        main()
