"""The forecasting tasks. Only the development parts were used to choose the drift distribution."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

GASES = ("CO", "C6H6", "NOx", "NO2")
# The first day of each training period, by part.
AIR_QUALITY_START_DATES = {
    "development-1": ("2004-03-10", "2004-06-10", "2004-09-10"),
    "development-2": ("2004-04-25", "2004-07-25", "2004-10-25"),
    "development-3": ("2004-04-02", "2004-05-18", "2004-07-02", "2004-08-17", "2004-10-02", "2004-11-17"),
    "held-out": ("2004-03-21", "2004-05-06", "2004-06-21", "2004-08-05", "2004-09-21", "2004-11-05"),
}
# Early batches, later batches, and the gas whose concentration is the target (None: classify the gas).
GAS_DRIFT_SPLITS = {
    "development-1": (
        ((1,), (3, 4, 5), None),
        ((2,), (4, 5), None),
        ((1,), (3, 4, 5), 2),
        ((2,), (4, 5), 5),
    ),
    "development-2": (
        ((1, 2), (3, 4, 5), None),
        ((3,), (4, 5), None),
        ((4,), (5,), None),
        ((2,), (4, 5), 1),
        ((3,), (4, 5), 4),
    ),
    "development-3": (
        ((2, 3), (4, 5), None),
        ((1, 2, 3), (4, 5), None),
        ((3, 4), (5,), None),
        ((2, 3, 4), (5,), None),
        ((1, 2, 3, 4), (5,), None),
        *(((3,), (4, 5), gas) for gas in (1, 2, 3, 5)),
    ),
    "held-out": (
        ((1,), (2,), None),
        ((2,), (3,), None),
        ((1, 3), (4, 5), None),
        ((1, 4), (5,), None),
        ((2, 4), (5,), None),
        ((1, 2), (3, 4, 5), 1),
        ((2,), (3, 4, 5), 2),
        ((1, 2), (3, 4, 5), 4),
        ((1, 2), (3, 4, 5), 5),
    ),
}


@dataclass(frozen=True)
class Task:
    """Models are fitted on `training` and get a field score on `early`; `later` gives their real field error."""

    name: str
    channels: list[str]
    covariates: list[str]
    target: str
    training: pd.DataFrame
    early: pd.DataFrame
    later: pd.DataFrame

    @property
    def input_columns(self) -> list[str]:
        return self.channels + self.covariates

    @property
    def kind(self) -> str:
        if self.target == "gas":
            return "classification"
        return "regression"


def load_tasks(data_directory: Path, part: str) -> Iterator[Task]:
    yield from _load_air_quality_tasks(data_directory / "air-quality" / "AirQualityUCI.csv", part)
    yield from _load_gas_drift_tasks(data_directory / "gas-drift", part)


def _load_air_quality_tasks(path: Path, part: str) -> Iterator[Task]:
    """Yield tasks with 45 `training` days, 15 `early` days, a gap of 30 days, and the remaining rows as `later`."""
    table = pd.read_csv(path, sep=";", decimal=",", na_values=[-200]).dropna(subset="Date")
    table["time"] = pd.to_datetime(table.Date + table.Time, format="%d/%m/%Y%H.%M.%S")
    channels = [name for name in table if name.startswith("PT08")]
    covariates = ["T", "RH"]
    for start_date in AIR_QUALITY_START_DATES[part]:
        for gas in GASES:
            target = f"{gas}(GT)"
            rows = table[["time", *channels, *covariates, target]].dropna()
            elapsed_days = (rows.time - pd.Timestamp(start_date)).dt.days
            training = rows[elapsed_days.between(0, 44)]
            early = rows[elapsed_days.between(45, 59)]
            later = rows[elapsed_days >= 90]
            yield Task(f"{gas} from {start_date}", channels, covariates, target, training, early, later)


def _load_gas_drift_tasks(directory: Path, part: str) -> Iterator[Task]:
    """Yield tasks that split the early batches, which have no timestamps, at random: 70 % `training`, 30 % `early`."""
    channels = [f"f{index}" for index in range(1, 129)]
    batches = {}
    for batch_id in range(1, 6):
        table = pd.read_csv(directory / f"batch{batch_id}.dat", sep=r";| \d+:", header=None, engine="python")
        batches[batch_id] = table.set_axis(["gas", "concentration", *channels], axis=1)
    for early_batch_ids, later_batch_ids, gas in GAS_DRIFT_SPLITS[part]:
        early = pd.concat([batches[batch_id] for batch_id in early_batch_ids])
        later = pd.concat([batches[batch_id] for batch_id in later_batch_ids])
        if gas:
            early, later = early[early.gas == gas], later[later.gas == gas]
            target, target_label = "concentration", f"ppm of gas {gas}"
        else:
            target, target_label = "gas", "which gas"
        is_training = np.random.default_rng(0).random(len(early)) < 0.7
        name = f"{target_label} from batch {'+'.join(map(str, early_batch_ids))}"
        yield Task(name, channels, [], target, early[is_training], early[~is_training], later)
