"""Time the alarm metrics against a pandas implementation: python benchmarks/alarms.py [ROWS...]

The rows are simulated at 1 Hz, with a leak every six hours, a noisy reading and one gap per day.
Each timing is the minimum CPU time of several runs. Both implementations must return the same metric values.
"""

import sys
import time
import tracemalloc

import numpy as np
import pandas as pd

from pytest_sensorrobust import Bench, load_model, load_sensor

THRESHOLD = 50
HOLD = pd.Timedelta("30s")
GRACE = pd.Timedelta("5min")
ALARM_OPTIONS = {"above": THRESHOLD, "hold": HOLD, "grace": GRACE}
LIMITS = {"max_missed_events": 0, "max_time_to_alarm": "1h", "max_false_alarms_per_day": 100}
METRIC_NAMES = ["missed_events", "time_to_alarm", "false_alarms_per_day"]


def simulate_recording(row_count):
    row_indices = np.arange(row_count)
    gas = np.where((row_indices - 3600) % 21600 < 1200, 100.0, 0)
    interference = np.where((row_indices - 9000) % 43200 < 200, 80, 0)
    reading = pd.Series(gas + interference).ewm(halflife=30).mean()
    reading += np.random.default_rng(0).normal(0, 5, row_count)
    elapsed_seconds = row_indices + 600 * (row_indices // 86400)
    timestamps = np.datetime64("2024-01-01", "us") + elapsed_seconds.astype("m8[s]")
    return pd.DataFrame({"time": timestamps, "reading": reading, "gas": gas})


def compute_metrics_with_pandas(table):
    """Return the values of `METRIC_NAMES` for `table`."""
    timestamps = table["time"]
    segment_ids = (timestamps.diff() > pd.Timedelta("1.5s")).cumsum()
    is_segment_start = segment_ids != segment_ids.shift()

    def label_runs(mask):
        return ((mask != mask.shift(fill_value=False)) | is_segment_start).cumsum()

    is_above_threshold = table["reading"] > THRESHOLD
    is_event = table["gas"] > THRESHOLD
    is_alarm = is_above_threshold & (
        timestamps - timestamps.groupby(label_runs(is_above_threshold)).transform("first") >= HOLD
    )
    times_to_alarm = [
        (event[is_alarm[event.index]].min() - event.iloc[0]).total_seconds()
        for _, event in timestamps[is_event].groupby(label_runs(is_event)[is_event])
    ]
    is_within_grace = timestamps - timestamps.where(is_event).groupby(segment_ids).ffill() <= GRACE
    is_false_alarm = is_alarm & ~is_within_grace
    false_alarm_count = sum(
        1 + (run.iloc[-1] - run.iloc[0]) // pd.Timedelta("1h")
        for _, run in timestamps[is_false_alarm].groupby(label_runs(is_false_alarm)[is_false_alarm])
    )
    return [np.isnan(times_to_alarm).sum(), max(times_to_alarm), false_alarm_count / len(table) * 86400]


def evaluate_recording(table):
    sensor = load_sensor("recording", data=table, channels=["reading"], target="gas", time="time")
    return Bench(load_model(lambda rows: rows[:, 0]), sensor).evaluate()


def check_limits(result):
    result.require(alarm=ALARM_OPTIONS, **LIMITS)


def measure_cpu_time(function, argument):
    """Return the CPU seconds of `function(argument)` and its return value."""
    start_time = time.process_time()
    return_value = function(argument)
    return time.process_time() - start_time, return_value


def run_benchmark(row_count):
    table = simulate_recording(row_count)
    repeat_count = 7 if row_count < 10_000_000 else 1
    timings = []
    for _ in range(repeat_count):
        pandas_seconds, expected = measure_cpu_time(compute_metrics_with_pandas, table)
        load_seconds, result = measure_cpu_time(evaluate_recording, table)  # A new bench has an empty cache.
        plugin_seconds, _ = measure_cpu_time(check_limits, result)
        timings.append((pandas_seconds, load_seconds, plugin_seconds))

    result = evaluate_recording(table)
    tracemalloc.start()
    check_limits(result)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    actual = result.metrics(alarm=ALARM_OPTIONS)
    np.testing.assert_allclose(actual[METRIC_NAMES].iloc[0], expected)

    pandas_seconds, load_seconds, plugin_seconds = np.min(timings, axis=0)
    print(
        f"{row_count:>11,} rows: pandas {pandas_seconds:.4f} s, alarm limits {plugin_seconds:.4f} s "
        f"({pandas_seconds / plugin_seconds:.1f}×, {peak_bytes / row_count:.0f} bytes per row); "
        f"loading and predicting {load_seconds:.4f} s"
    )


def main():
    for row_count in map(int, sys.argv[1:] or [100_000, 1_000_000, 31_536_000]):
        run_benchmark(row_count)


if __name__ == "__main__":
    main()
