"""Count the unseen units whose error is under the 90th percentile of the virtual units' errors.

python benchmarks/units/yield_coverage.py [--data DATA] [--model NAME ...]
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from fleets import TRAINING_ROW_COUNT, sample_production_line
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from zoo import CHANNEL_BY_GAS, CHANNELS, COVARIATES, RETRAINED_MODELS, TRAINED_UNTIL, build_models

from pytest_sensorrobust import load_sensor, make_dataset
from pytest_sensorrobust._analyses.units.population import PopulationDistribution
from pytest_sensorrobust._analyses.units.variation import measure_variation
from pytest_sensorrobust._analyses.units.virtual import VirtualUnits, build_virtual_units
from pytest_sensorrobust.plugin_api import Sensor

VIRTUAL_UNIT_COUNT = 200
TRAINING_UNIT_COUNT = 50
SIMULATED_UNSEEN_UNIT_COUNT = 200
FIRST_SEED = 5000  # The method was developed on seeds from 100 to 1,029.
# Pairs of the number of known units and the number of trained units among them.
REAL_DESIGNS = [(5, 1), (5, 3), (5, 5), (7, 3)]
SIMULATED_DESIGNS = [(3, 1), (8, 1), (3, 3), (5, 3), (5, 5), (8, 4), (8, 8), (20, 5), (20, 17), (20, 20)]

type Rows = tuple[np.ndarray, np.ndarray]  # The inputs and targets of one unit's scored rows.


@dataclass(frozen=True)
class Task:
    sensor: Sensor
    unseen_units: list[Rows]
    labels: dict[str, int]


def generate_real_tasks(path: Path, fleet_count: int) -> Iterator[Task]:
    """Split the boxes at random. The target gas changes with each split."""
    fleet = pd.read_csv(path, parse_dates=["time"], dtype={"unit": str})
    for seed in range(FIRST_SEED, FIRST_SEED + fleet_count):
        gas = list(CHANNEL_BY_GAS)[seed % len(CHANNEL_BY_GAS)]
        names = np.random.default_rng(seed).permutation(sorted(fleet.unit.unique())).tolist()
        scored_rows = fleet[fleet.time >= TRAINED_UNTIL].dropna(subset=[*CHANNELS, *COVARIATES, gas])
        rows_by_unit = {
            name: (rows[CHANNELS + COVARIATES].to_numpy(), rows[gas].to_numpy())
            for name, rows in scored_rows.groupby("unit")
        }
        options = {"channels": CHANNELS, "covariates": COVARIATES, "target": gas, "time": "time", "unit_id": "unit"}
        options |= {"trained_until": TRAINED_UNTIL, "seed": seed}
        for unit_count, trained_count in REAL_DESIGNS:
            known_rows = fleet[fleet.unit.isin(names[:unit_count])]
            sensor = load_sensor("recording", data=known_rows, trained_units=names[:trained_count], **options)
            labels = {"units": unit_count, "trained": trained_count, "channels": len(CHANNELS), "seed": seed}
            yield Task(sensor, [rows_by_unit[name] for name in names[unit_count:]], labels)


def generate_simulated_tasks(channel_counts: Sequence[int], fleet_count: int) -> Iterator[Task]:
    seeds = range(FIRST_SEED, FIRST_SEED + fleet_count)
    for channel_count, (unit_count, trained_count), seed in product(channel_counts, SIMULATED_DESIGNS, seeds):
        random = np.random.default_rng([seed, channel_count, unit_count, trained_count])
        line = sample_production_line(channel_count, random)
        inputs = line.simulate_inputs(line.sample_scores(unit_count + SIMULATED_UNSEEN_UNIT_COUNT, random), random)
        trained_units = [f"u{index}" for index in range(trained_count)]
        sensor = line.load_fleet(inputs[:unit_count], trained_units=trained_units, seed=seed)
        scored = slice(TRAINING_ROW_COUNT, None)
        labels = {"units": unit_count, "trained": trained_count, "channels": channel_count, "seed": seed}
        yield Task(sensor, [(unit[scored], line.gas[scored]) for unit in inputs[unit_count:]], labels)


def read_scored_rows(units: VirtualUnits) -> list[Rows]:
    unit_rows = []
    for unit in units:
        inputs, targets = unit.read({}).stack_inputs().values, unit.truth.targets[:, 0]
        is_scored = ~unit.truth.is_training & np.isfinite(targets) & np.isfinite(inputs).all(axis=1)
        unit_rows.append((inputs[is_scored], targets[is_scored]))
    return unit_rows


def compute_maes(model: BaseEstimator, units: list[Rows]) -> np.ndarray:
    inputs, targets = map(np.concatenate, zip(*units, strict=True))
    unit_indices = np.repeat(np.arange(len(units)), [len(unit_targets) for _, unit_targets in units])
    return np.bincount(unit_indices, np.abs(model.predict(inputs) - targets)) / np.bincount(unit_indices)


def measure_coverage(task: Task, models: dict[str, BaseEstimator]) -> Iterator[dict[str, object]]:
    """Yield a record for each model and training set. "uncorrected" draws from all units, without widening."""
    sensor, trained_count = task.sensor, task.labels["trained"]
    datasets = {"real rows": make_dataset(sensor.training())}
    if trained_count >= 3:
        datasets["virtual units"] = make_dataset(sensor.training(), units=TRAINING_UNIT_COUNT)
    variation = measure_variation(sensor)
    uncorrected_population = PopulationDistribution(variation, variation.units)
    uncorrected_units = read_scored_rows(VirtualUnits(sensor, uncorrected_population, range(VIRTUAL_UNIT_COUNT)))
    check_units = read_scored_rows(build_virtual_units(sensor, VIRTUAL_UNIT_COUNT))
    for (model_name, estimator), (training_name, dataset) in product(models.items(), datasets.items()):
        model = clone(estimator).fit(dataset.inputs, dataset.targets)
        unseen_maes = compute_maes(model, task.unseen_units)
        forecast = np.quantile(compute_maes(model, check_units), 0.9)
        uncorrected_forecast = np.quantile(compute_maes(model, uncorrected_units), 0.9)
        yield task.labels | {
            "model": model_name,
            "training": training_name,
            "coverage": 100 * np.mean(unseen_maes <= forecast),
            "uncorrected": 100 * np.mean(unseen_maes <= uncorrected_forecast),
            "forecast ÷ actual": forecast / np.quantile(unseen_maes, 0.9),
        }


def print_tables(records: pd.DataFrame) -> None:
    groups = records.groupby(["units", "trained", "training", "channels", "model"])
    tables = {
        "Unseen units under the 90th percentile, %": groups.coverage.mean().round(1),
        "Its standard error": groups.coverage.sem().round(1),
        "The same, uncorrected": groups.uncorrected.mean().round(1),
        "Median ratio of the forecast to the actual 90th percentile": groups["forecast ÷ actual"].median().round(2),
    }
    for title, values in tables.items():
        print(title, values.unstack(["channels", "model"]).to_string(), "", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="directory with airsenseur-fleet/fleet.csv; simulate if omitted")
    parser.add_argument("--model", nargs="+", choices=RETRAINED_MODELS, default=["ridge"])
    parser.add_argument("--channels", nargs="+", type=int, default=[2, 4, 12], help="of the simulated fleets")
    parser.add_argument("--fleets", type=int, default=48, help="the number of fleets or splits for each design")
    arguments = parser.parse_args()

    tasks = generate_simulated_tasks(arguments.channels, arguments.fleets)
    if arguments.data:
        tasks = generate_real_tasks(arguments.data / "airsenseur-fleet" / "fleet.csv", arguments.fleets)
    models = {name: build_models("ref_no2")[name] for name in arguments.model}  # These do not depend on the gas.
    print_tables(pd.DataFrame([record for task in tasks for record in measure_coverage(task, models)]))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        main()
