"""Count the unseen boxes whose calibrated error is under the 90th percentile of the calibrated virtual units.

python benchmarks/units/calibrated_yield.py DATA
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from zoo import CHANNEL_BY_GAS, CHANNELS, COVARIATES, TRAINED_UNTIL, build_models

from pytest_sensorrobust import Bench, load_model, load_sensor

FITS = ["offset", "line", "channels", "direct_standardisation", "refit"]
KNOWN_UNIT_COUNT = 5
VIRTUAL_UNIT_COUNT = 50
WHERE = {"time": {"lt": "2020-01-23"}}


def measure_split(fleet, seed, trained_count):
    names = np.random.default_rng(seed).permutation(sorted(fleet.unit.unique())).tolist()
    gas = list(CHANNEL_BY_GAS)[seed % len(CHANNEL_BY_GAS)]
    model = load_model(train=build_models(gas)["ridge"])
    options = {"channels": CHANNELS, "covariates": COVARIATES, "target": gas, "time": "time", "unit_id": "unit"}
    options |= {"trained_until": TRAINED_UNTIL, "trained_units": names[:trained_count], "seed": seed}
    known, everything = (
        Bench(model, load_sensor("recording", data=rows, **options)).evaluate()
        for rows in (fleet[fleet.unit.isin(names[:KNOWN_UNIT_COUNT])], fleet)
    )
    for fit in FITS:
        calibrate = {"where": WHERE, "fit": fit}
        forecast = known.metrics(units=VIRTUAL_UNIT_COUNT, calibrate=calibrate).mae.quantile(0.9)
        unseen_maes = everything.metrics(calibrate=calibrate).set_index("unit").mae[names[KNOWN_UNIT_COUNT:]]
        yield {"trained": trained_count, "fit": fit, "coverage": 100 * np.mean(unseen_maes <= forecast)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with airsenseur-fleet/fleet.csv")
    parser.add_argument("--seeds", nargs=2, type=int, default=[5000, 5048], metavar=("START", "STOP"))
    arguments = parser.parse_args()
    fleet = pd.read_csv(arguments.data / "airsenseur-fleet" / "fleet.csv", parse_dates=["time"], dtype={"unit": str})
    designs = product(range(*arguments.seeds), [1, KNOWN_UNIT_COUNT])
    records = pd.DataFrame([record for design in designs for record in measure_split(fleet, *design)])
    print(records.groupby(["trained", "fit"]).coverage.agg(["mean", "sem"]).round(1).unstack("trained").to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
