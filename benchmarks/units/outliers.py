"""Count false alarms and detections of outlying units in simulated fleets.

python benchmarks/units/outliers.py
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from fleets import LOG_GAIN, OFFSET, SLOPE, TRAINING_ROW_COUNT, sample_production_line
from threadpoolctl import threadpool_limits

from pytest_sensorrobust._analyses.units.outliers import find_outlying_coefficients

UNIT_COUNTS = (4, 5, 10, 30)
CHANNEL_COUNT = 4
FIRST_SEED = 5000


@dataclass(frozen=True)
class Scenario:
    """The last `faulty_count` units get `score` standard deviations in one `coefficient` of the first channel."""

    faulty_count: int = 0
    coefficient: int = SLOPE
    score: float = 0
    has_heavy_tails: bool = False
    has_short_unit: bool = False


SCENARIOS = {
    "Healthy": Scenario(),
    "Healthy, one unit with 15 rows": Scenario(has_short_unit=True),
    "Healthy, Student-t with 5 degrees of freedom": Scenario(has_heavy_tails=True),
    "One slope at 6 SD": Scenario(1, SLOPE, 6),
    "One slope at 12 SD": Scenario(1, SLOPE, 12),
    "One slope at 40 SD": Scenario(1, SLOPE, 40),
    "One offset at 12 SD": Scenario(1, OFFSET, 12),
    "One dead channel": Scenario(1, LOG_GAIN, -200),
    "Two equal slopes at 12 SD": Scenario(2, SLOPE, 12),
    "Two equal slopes at 40 SD": Scenario(2, SLOPE, 40),
}


def evaluate_fleet(scenario: Scenario, unit_count: int, seed: int) -> dict[str, bool]:
    random = np.random.default_rng([seed, unit_count])
    line = sample_production_line(CHANNEL_COUNT, random)
    scores = line.sample_scores(unit_count, random)
    if scenario.has_heavy_tails:
        scores /= np.sqrt(random.chisquare(5, scores.shape) / 5)
    faulty_indices = list(range(unit_count - scenario.faulty_count, unit_count))
    scores[faulty_indices, scenario.coefficient, 0] = scenario.score
    inputs = line.simulate_inputs(scores, random)
    if scenario.has_short_unit:
        inputs[-1, 15:TRAINING_ROW_COUNT] = np.nan
    results = find_outlying_coefficients(line.load_fleet(inputs, trained_units=["u0"]))
    reported_units = {name for result in results for name in result.units}
    faulty_units = {f"u{index}" for index in faulty_indices}
    return {
        "A healthy unit is named": bool(reported_units - faulty_units),
        "All faulty units are named": bool(faulty_units) and faulty_units <= reported_units,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleets", type=int, default=200, help="the number of fleets for each scenario and size")
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().fleets)
    records = pd.DataFrame(
        {"% of fleets": name, "units": unit_count} | evaluate_fleet(scenario, unit_count, seed)
        for name, scenario in SCENARIOS.items()
        for unit_count in UNIT_COUNTS
        for seed in seeds
    )
    print((100 * records.groupby(["% of fleets", "units"], sort=False).mean()).unstack(sort=False).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
