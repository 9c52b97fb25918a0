"""Rank models by field score on early data, and compare with their real error months later.

python benchmarks/field_score/run.py DATA
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pandas as pd
from tasks import AIR_QUALITY_START_DATES, Task, load_tasks
from threadpoolctl import threadpool_limits
from zoo import fit_models

from pytest_sensorrobust import Bench, load_model, load_sensor


def measure_errors(task: Task, part: str, seed: int) -> pd.DataFrame:
    """Return each model's clean error, field score and later error."""
    with tempfile.TemporaryDirectory() as directory:
        paths = {name: Path(directory, f"{name}.csv") for name in ("training", "early", "later")}
        for name, path in paths.items():
            getattr(task, name).to_csv(path, index=False)
        sensor_options = {
            "channels": task.channels,
            "covariates": task.covariates,
            "target": task.target,
            "task": task.kind,
        }
        if "time" in task.early:
            sensor_options["time"] = "time"
        # Separate sensors, so that the field score has no access to the later rows.
        early_sensor = load_sensor(
            "recording", path=paths["early"], trained_on=paths["training"], seed=seed, **sensor_options
        )
        later_sensor = load_sensor("recording", path=paths["later"], **sensor_options)

        errors_by_model = {}
        for name, estimator in fit_models(task, part):
            if len(set(estimator.predict(task.early[task.input_columns].to_numpy(float)))) == 1:
                print(f"{task.name}: skipped model {name!r}: a constant prediction has no field score", file=sys.stderr)
                continue
            model = load_model(estimator)
            bench = Bench(model, early_sensor)
            errors_by_model[name] = (
                _compute_error(bench, task),
                bench.field_score(),
                _compute_error(Bench(model, later_sensor), task),
            )
    return pd.DataFrame(errors_by_model, index=["clean", "score", "later"]).T


def _compute_error(bench: Bench, task: Task) -> float:
    result = bench.evaluate()
    if task.kind == "classification":
        return 1 - result.accuracy
    return result.mae


def summarise_errors(errors: pd.DataFrame) -> dict[str, float]:
    correlations = errors.corr("spearman").later
    later_errors = errors.later
    return {
        "Spearman, clean": correlations.clean,
        "Spearman, score": correlations.score,
        "Later ÷ clean": later_errors.median() / errors.clean.median(),
        "Later ÷ score": later_errors.median() / errors.score.median(),
        # Models that tie for the minimum are selected with equal probability.
        "Pick, clean": later_errors[errors.clean == errors.clean.min()].mean() / later_errors.median(),
        "Pick, score": later_errors[errors.score == errors.score.min()].mean() / later_errors.median(),
    }


def _print_row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="directory that contains air-quality/AirQualityUCI.csv and gas-drift/batch1.dat to 5"
    )
    parser.add_argument("--part", choices=list(AIR_QUALITY_START_DATES), help="run only the tasks of this part")
    parser.add_argument("--seed", type=int, default=0, help="seed of the drift scenarios")
    parser.add_argument("--csv", type=Path, help="output file for every model's three errors")
    arguments = parser.parse_args()

    parts = [arguments.part] if arguments.part else list(AIR_QUALITY_START_DATES)
    errors_by_task = {}
    for part in parts:
        summaries = []
        for task in load_tasks(arguments.data, part):
            errors_by_task[part, task.name] = measure_errors(task, part, arguments.seed)
            summary = summarise_errors(errors_by_task[part, task.name])
            summaries.append(summary)
            if len(summaries) == 1:
                _print_row(f"{part.capitalize()} task", *summary)
                _print_row(*["---"] * (len(summary) + 1))
            _print_row(task.name, *summary.values())
        table = pd.DataFrame(summaries)
        _print_row("**Mean**", *table.mean())
        _print_row("**Median**", *table.median())
        print()
    if arguments.csv:
        pd.concat(errors_by_task, names=["part", "task", "model"]).to_csv(arguments.csv)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
