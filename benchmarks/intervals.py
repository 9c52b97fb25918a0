"""Measure the error rates of the 95 % intervals: python benchmarks/intervals.py [RECORDING_COUNT [SEED]]

Each recording has 16 days of 5-minute rows, with noise of standard deviation 1. Half of the recordings lose 10 % of
their rows at random and three runs of 12 hours. Drift is a step of 2 halfway, or a ramp from 0 to 4.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust._analyses.units.temporal_drift import measure_temporal_drift
from pytest_sensorrobust._bench.check_runner import run_check
from pytest_sensorrobust._bench.spec import read_spec
from pytest_sensorrobust._verdict.run_options import RunOptions

ROWS_PER_HOUR = 12
ROW_COUNT = 16 * 24 * ROWS_PER_HOUR
TIME = pd.date_range("2026-01-01", periods=ROW_COUNT, freq="5min")
STEP = 2.0 * (np.arange(ROW_COUNT) >= ROW_COUNT // 2)
RAMP = np.linspace(0, 4, ROW_COUNT)


def generate_ar1(random, hours):
    correlation = np.exp(-1 / (hours * ROWS_PER_HOUR))
    initial_state = [correlation * random.normal()]
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], random.normal(size=ROW_COUNT), zi=initial_state)[0]


def add_white_noise(random, series):
    return np.sqrt(0.2) * series + np.sqrt(0.8) * random.normal(size=ROW_COUNT)


def generate_daily_cycle(random):
    phases = 2 * np.pi * (np.arange(ROW_COUNT) / (24 * ROWS_PER_HOUR) + random.uniform())
    return np.sin(phases) + np.sqrt(0.5) * random.normal(size=ROW_COUNT)


PROCESSES = {
    "White noise": lambda random: random.normal(size=ROW_COUNT),
    **{f"AR(1), {hours:g} h": lambda random, hours=hours: generate_ar1(random, hours) for hours in (0.5, 2, 5, 15, 60)},
    **{
        f"AR(1), {hours:g} h, + white": lambda random, hours=hours: add_white_noise(random, generate_ar1(random, hours))
        for hours in (1, 5, 60)
    },
    "Daily cycle + white": generate_daily_cycle,
}


def build_sensor(gas, errors, is_retained):
    frame = pd.DataFrame({"time": TIME, "signal": gas + errors, "gas": gas})[is_retained]
    return load_sensor("recording", data=frame, channels=["signal"], target="gas", time="time")


def count_outcomes(generate_noise, random, check, population_mae, *, has_lost_rows):
    """Return which events occur in one random recording."""
    is_retained = np.ones(ROW_COUNT, bool)
    if has_lost_rows:
        is_retained = random.uniform(size=ROW_COUNT) > 0.1
        for start in random.integers(ROW_COUNT, size=3):
            is_retained[start : start + 12 * ROWS_PER_HOUR] = False
    gas, noise = random.uniform(10, 30, ROW_COUNT), generate_noise(random)
    sensor = build_sensor(gas, noise, is_retained)
    evaluator = Bench(load_model(lambda inputs: inputs[:, 0]), sensor)._evaluator
    interval = run_check(check, evaluator, RunOptions(compute_all_metrics=True), 0).limits[0].interval
    time_shifts = measure_temporal_drift(sensor)
    outcomes = Counter(
        mae_interval=int(interval is not None),
        covered=int(interval is not None and interval[0] <= population_mae <= interval[1]),
        drift_interval=int(np.isfinite(time_shifts.additive_half_width).any()),
        false_offset=int(time_shifts.significant_levels.additive.any()),
        false_gain=int(time_shifts.significant_levels.multiplicative.any()),
    )
    for name, drift in (("step", STEP), ("ramp", RAMP)):
        time_shifts = measure_temporal_drift(build_sensor(gas, noise + drift, is_retained))
        outcomes[name] = int((time_shifts.significant_levels.additive > 0).any())
    return outcomes


def main(recording_count=200, seed=2027):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "clean.sensor.toml")
        path.write_text("[check.clean]\nrequire = { max_mae = 100 }\n")
        (check,) = read_spec(path).checks
    print("noise | lost rows | MAE interval | covered | drift interval | false offset | false gain | step | ramp")
    for index, (name, generate_noise) in enumerate(PROCESSES.items()):
        random = np.random.default_rng([seed, index])
        population_mae = np.sqrt(2 / np.pi)
        if generate_noise is generate_daily_cycle:
            population_mae = np.mean([np.abs(generate_noise(random)).mean() for _ in range(1000)])
        for has_lost_rows in (False, True):
            totals = Counter()
            for _ in range(recording_count // 2):
                totals.update(
                    count_outcomes(generate_noise, random, check, population_mae, has_lost_rows=has_lost_rows)
                )
            print(name, has_lost_rows, *totals.values(), sep=" | ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
