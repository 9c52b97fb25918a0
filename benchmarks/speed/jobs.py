"""Time the plugin against a hand-written loop on small models, many channels, fleets and service lives."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift

DRIFT_RANGE = (-0.1, 0.1)
PARTS = ["small", "fleets", "channels"]


def simulate_recording(row_count, channel_count=6, unit_count=1):
    """Return one year of co-located units, with their rows interleaved by timestamp as a server stores them."""
    rng = np.random.default_rng(1)
    step_count = row_count // unit_count
    gas = rng.gamma(4, 10, step_count).repeat(unit_count)
    signals = np.outer(gas, rng.uniform(0.5, 2, channel_count)) + rng.normal(0, 3, (len(gas), channel_count))
    frame = pd.DataFrame(signals, columns=[f"s{index}" for index in range(channel_count)]).assign(gas=gas)
    timestamps = pd.date_range("2024-01-01", periods=step_count, freq=f"{365 * 86400_000 // step_count}ms")
    unit_ids = [f"u{index}" for index in range(unit_count)]
    return frame.assign(time=timestamps.repeat(unit_count), unit=np.tile(unit_ids, step_count))


def load_recording_sensor(frame, **sensor_options):
    return load_sensor("recording", data=frame, channels=["s*"], target="gas", time="time", **sensor_options)


def get_inputs(frame):
    return frame.filter(regex=r"^s\d").to_numpy()


def train_and_save_model(kind, frame):
    """Fit a "ridge" or "mlp" pipeline on the first 2,000 rows of `frame`, and return the path of its file."""
    if kind == "ridge":
        estimator = Ridge()
    else:
        estimator = MLPRegressor(hidden_layer_sizes=(32,), max_iter=2000, tol=1, random_state=0)
    pipeline = make_pipeline(StandardScaler(), estimator).fit(get_inputs(frame[:2000]), frame.gas[:2000])
    model_path = f"{kind}.joblib"
    joblib.dump(pipeline, model_path)
    return model_path


def time_interleaved(functions, repeat_count):
    """Return each function's minimum duration and last result. Runs are interleaved, so load affects all equally."""
    min_durations = [np.inf] * len(functions)
    results = [None] * len(functions)
    for _ in range(repeat_count):
        for index, function in enumerate(functions):
            start_time = time.perf_counter()
            results[index] = function()
            min_durations[index] = min(min_durations[index], time.perf_counter() - start_time)
    return min_durations, results


def compare_timings(job_name, run_handwritten, run_plugin, repeat_count):
    """Assert that both functions return the same value, and print their timings as a table row."""
    durations, (expected, actual) = time_interleaved([run_handwritten, run_plugin], repeat_count)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)
    handwritten_ms, plugin_ms = (1000 * duration for duration in durations)
    print(f"| {job_name} | {handwritten_ms:,.1f} | {plugin_ms:,.1f} | {handwritten_ms / plugin_ms:.1f} |", flush=True)


def time_sklearn_model(kind, level_count):
    frame = simulate_recording(5000)
    model_path = train_and_save_model(kind, frame)
    sensor = load_recording_sensor(frame)
    inputs, targets = get_inputs(frame), frame.gas.to_numpy()

    def run_handwritten():
        model = joblib.load(model_path)
        span = np.ptp(inputs, axis=0)
        levels = np.linspace(*DRIFT_RANGE, level_count)
        return max(np.abs(model.predict(inputs + level * span) - targets).mean() for level in levels)

    def run_plugin():
        sweep = Bench(load_model(model_path, trust=True), sensor).sweep(additive_drift, *DRIFT_RANGE, steps=level_count)
        sweep.require(max_mae=1e6)
        return sweep.mae.max()

    compare_timings(f"{kind}, 5,000 rows, {level_count} levels", run_handwritten, run_plugin, repeat_count=15)


def time_torch_model(level_count):
    import torch

    frame = simulate_recording(5000)
    sensor = load_recording_sensor(frame)
    inputs, targets = get_inputs(frame), frame.gas.to_numpy()

    def build_network():
        return torch.nn.Sequential(torch.nn.Linear(6, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    torch.save(build_network().state_dict(), "mlp.pt")

    @torch.inference_mode()
    def run_handwritten():
        network = build_network().eval()
        network.load_state_dict(torch.load("mlp.pt"))
        span = np.ptp(inputs, axis=0)
        levels = np.linspace(*DRIFT_RANGE, level_count)
        outputs = (network(torch.from_numpy(inputs + level * span).float()) for level in levels)
        return max(np.abs(output.numpy()[:, 0] - targets).mean() for output in outputs)

    def run_plugin():
        model = load_model("mlp.pt", factory=build_network)
        sweep = Bench(model, sensor).sweep(additive_drift, *DRIFT_RANGE, steps=level_count)
        sweep.require(max_mae=1e6)
        return sweep.mae.max()

    compare_timings(f"torch MLP, 5,000 rows, {level_count} levels", run_handwritten, run_plugin, repeat_count=15)


def predict_under_drift(model, frame, include_ramps):
    """Yield `frame` with a `prediction` column for each of 13 drift levels."""
    inputs = get_inputs(frame)
    span = np.ptp(inputs, axis=0)
    for level in np.linspace(*DRIFT_RANGE, 13):
        yield frame.assign(prediction=model.predict(inputs + level * span))
        if include_ramps and level:  # Recalibration compensates a step, so the plugin also checks a ramp.
            yield frame.assign(prediction=model.predict(inputs + np.outer(np.linspace(0, level, len(inputs)), span)))


def compute_absolute_errors(frame):
    return (frame.prediction - frame.gas).abs()


def compute_worst_unit_mae(frame):
    return compute_absolute_errors(frame).groupby(frame.unit).mean().max()


def compute_worst_period_mae(frame):
    """Return the maximum MAE over the first twelve 30-day periods."""
    period_indices = (frame.time - frame.time.iloc[0]) // pd.Timedelta("30D")
    return compute_absolute_errors(frame).groupby(period_indices).mean()[:12].max()


def compute_recalibrated_mae(frame):
    """Return the MAE with a linear recalibration on the first 7 days of each 90-day period after the first."""
    age = frame.time - frame.time.iloc[0]
    period_indices = age // pd.Timedelta("90D")
    is_in_window = age % pd.Timedelta("90D") < pd.Timedelta("7D")
    errors = []
    for period_index, rows in frame.groupby(period_indices):
        is_calibration = is_in_window[rows.index] & (period_index > 0)
        coefficients = [1, 0]
        if period_index > 0:
            coefficients = np.polyfit(rows.prediction[is_calibration], rows.gas[is_calibration], 1)
        errors.append((np.polyval(coefficients, rows.prediction[~is_calibration]) - rows.gas[~is_calibration]).abs())
    return pd.concat(errors).mean()


def time_fleet_and_service_life(row_count):
    single_unit_frame = simulate_recording(row_count)
    fleet_frame = simulate_recording(row_count, unit_count=50)
    model = joblib.load(train_and_save_model("ridge", single_unit_frame))

    def time_job(job_name, frame, compute_mae, sensor_options, **require_options):
        sensor = load_recording_sensor(frame, **sensor_options)
        include_ramps = "recalibrate" in require_options

        def run_handwritten():
            return max(map(compute_mae, predict_under_drift(model, frame, include_ramps)))

        expected_mae = run_handwritten()

        def run_plugin():
            sweep = Bench(model, sensor).sweep(additive_drift, *DRIFT_RANGE)
            sweep.require(max_mae=expected_mae * (1 + 1e-6), **require_options)
            return expected_mae

        label = f"{job_name}, ridge, {row_count:,} rows, 13 levels"
        compare_timings(label, run_handwritten, run_plugin, repeat_count=5)

    time_job("50 units", fleet_frame, compute_worst_unit_mae, {"unit_id": "unit"})
    time_job("Lifetime", single_unit_frame, compute_worst_period_mae, {}, lifetime="360d")
    schedule = {"every": "90d", "using": "7d"}
    time_job("Recalibration", single_unit_frame, compute_recalibrated_mae, {}, recalibrate=schedule)


def prepare_per_channel_check(channel_count):
    """Write a recording, a model and a spec, and return a function that runs pytest on them."""
    frame = simulate_recording(5000, channel_count)
    stem = f"c{channel_count}"
    frame.to_parquet(f"{stem}.parquet")
    Path(train_and_save_model("ridge", frame)).rename(f"{stem}.joblib")
    Path(f"{stem}.sensor.toml").write_text(
        f'[model]\npath = "{stem}.joblib"\ntrust = true\n'
        f'[sensor]\nkind = "recording"\npath = "{stem}.parquet"\nchannels = ["s*"]\ntarget = "gas"\n'
        "[check.c]\nperturb.additive_drift = { range = [-0.1, 0.1], per_channel = true }\nrequire.max_mae = 1e6\n"
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{stem}.sensor.toml"]
    return lambda: subprocess.run(command, check=True, capture_output=True, text=True).stdout


def time_per_channel_search():
    checks = [prepare_per_channel_check(16), prepare_per_channel_check(160)]
    (small_seconds, large_seconds), _ = time_interleaved(checks, repeat_count=2)
    print(
        f"\nper_channel, whole process: 16 channels {small_seconds:.2f} s, "
        f"160 channels {large_seconds:.2f} s ({large_seconds / small_seconds:.1f}×)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parts = parser.parse_args().parts or PARTS
    print("| Job | By hand, ms | Plugin, ms | × |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        if "small" in parts:
            for kind in ("ridge", "mlp"):
                time_sklearn_model(kind, 41)
                time_sklearn_model(kind, 201)
            time_torch_model(41)
            time_torch_model(201)
        if "fleets" in parts:
            time_fleet_and_service_life(100_000)
            time_fleet_and_service_life(1_000_000)
        if "channels" in parts:
            time_per_channel_search()


if __name__ == "__main__":
    main()
