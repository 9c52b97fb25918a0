"""In-process timings: the plugin's overhead in a sweep, and the two SHAP estimators."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import handwritten
import numpy as np
import torch

from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_overhead(row_count):
    """Compare a sweep, including its probes, with inference alone on precomputed batches."""
    model = load_model("lstm.pt")
    sensor = load_sensor(rows=row_count)
    network = handwritten.load_network("lstm.pt")
    compute_drifted_features, _ = handwritten.load_data("simulated", row_count)
    windows = handwritten.build_windows(compute_drifted_features(0))
    batch_count = -(-windows[..., 0].size // model.predictor.rows_per_batch)
    plugin_batches = np.array_split(windows, batch_count) * 21
    torch_batches = torch.from_numpy(windows).split(256) * 21
    round_count = 7 if row_count < 10_000 else 3

    def time_inference(predict, batches):
        with model.predictor.inference_context():
            return measure_seconds(lambda: list(pool.map(predict, batches)))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        timings = [
            (
                time_inference(model.predictor.predict, plugin_batches),
                time_inference(torch.inference_mode()(network.forward), torch_batches),
                measure_seconds(lambda: Bench(model, sensor).sweep(additive_drift, -0.1, 0.1, steps=21).mae),
            )
            for _ in range(round_count)
        ]
    inference_seconds, torch_seconds, sweep_seconds = map(median, zip(*timings, strict=True))
    print(
        f"Plugin overhead, LSTM, {row_count:,} rows: {1 - inference_seconds / sweep_seconds:.0%} "
        f"(sweep {sweep_seconds:.2f} s; inference alone {inference_seconds:.2f} s, "
        f"or {torch_seconds:.2f} s with torch's built-in layers)"
    )


def compare_shap_estimators(model_path):
    model = load_model(model_path)
    Bench(model, load_sensor()).explain(method="exact")  # Warm-up: shap compiles on its first call.
    for seed in range(3):
        bench = Bench(model, load_sensor(seed=seed))
        permutation_seconds = measure_seconds(bench.explain)
        exact_seconds = measure_seconds(lambda bench=bench: bench.explain(method="exact"))
        permutation_importances, exact_importances = (
            np.array(list(bench.explain(method=method).shares.values())) for method in ("permutation", "exact")
        )
        max_difference = np.abs(permutation_importances - exact_importances).max()
        print(
            f"SHAP, seed {seed}: {permutation_seconds:.2f} s; exact {exact_seconds:.2f} s "
            f"({exact_seconds / permutation_seconds:.0f}×); shares within {max_difference:.4f}"
        )


if __name__ == "__main__":
    compare_shap_estimators(sys.argv[1])
    for row_count in map(int, sys.argv[2:]):
        measure_overhead(row_count)
