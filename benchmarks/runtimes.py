"""Time the plugin's inference loop against direct calls to each runtime on the same rows.

    python benchmarks/runtimes.py

Both sides predict 34,440 rows five times with a loaded model, as a short sweep does. Each timing is the minimum of
five interleaved rounds. The hand-written side makes one call for all rows where the runtime allows it. The plugin
splits the rows into batches, runs them on its threads, and validates the outputs. CPU time excludes the subprocesses
that run a shared library.
"""

import ctypes
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import setuptools  # noqa: F401  # emlearn needs its distutils.

# isort: split
import emlearn
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import torch
import xgboost
from ai_edge_litert.interpreter import Interpreter
from sklearn.ensemble import RandomForestRegressor

from pytest_sensorrobust import load_model, load_sensor
from pytest_sensorrobust._pipeline.evaluator import Evaluator
from sensorrobust_torch.reference import build_untrained_network

TFLITE_DIRECTORY = Path(__file__).resolve().parents[1] / "tests/sensorrobust_tflite/files"
LEVEL_COUNT = 5
ROUND_COUNT = 5
INPUTS = np.random.default_rng(0).uniform(size=(34_440, 3)).round(4)
TARGETS = np.sin(6 * INPUTS) @ [4, 2, -1]


def build_model_inputs(window_length=None):
    """Return `INPUTS` as float32, in sliding windows if `window_length` is set."""
    inputs = INPUTS.astype(np.float32)
    if not window_length:
        return inputs
    return np.ascontiguousarray(np.lib.stride_tricks.sliding_window_view(inputs, window_length, axis=0).mT)


def prepare_tflite(name, window_length=None):
    path = TFLITE_DIRECTORY / f"{name}.tflite"
    interpreter = Interpreter(str(path))
    (input_details,) = interpreter.get_input_details()
    (output_details,) = interpreter.get_output_details()
    is_batched = input_details["shape_signature"][0] == -1
    if is_batched:
        interpreter.resize_tensor_input(input_details["index"], build_model_inputs(window_length).shape)
    interpreter.allocate_tensors()

    def predict_directly():
        inputs = build_model_inputs(window_length)
        input_scale, input_zero_point = input_details["quantization"]
        if input_scale:
            inputs = np.clip(np.round(inputs / input_scale) + input_zero_point, -128, 127).astype(np.int8)
        batches = [inputs] if is_batched else inputs[:, None]
        outputs = []
        for batch in batches:
            interpreter.reset_all_variables()
            interpreter.set_tensor(input_details["index"], batch)
            interpreter.invoke()
            outputs.append(interpreter.get_tensor(output_details["index"]))
        output_scale, output_zero_point = output_details["quantization"]
        return (np.concatenate(outputs).astype(float) - output_zero_point) * (output_scale or 1)

    return path, predict_directly


def prepare_onnx(network, window_length=None):
    example_input = torch.zeros(2, *build_model_inputs(window_length).shape[1:])
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, (example_input,), "net.onnx", dynamic_shapes=[{0: "n"}], external_data=False, verbose=False
        )
    session = onnxruntime.InferenceSession("net.onnx")
    input_name = session.get_inputs()[0].name
    return "net.onnx", lambda: session.run(None, {input_name: build_model_inputs(window_length)})[0]


def prepare_xgboost():
    booster = xgboost.XGBRegressor().fit(INPUTS[:2000], TARGETS[:2000]).get_booster()
    booster.save_model("co.ubj")
    return "co.ubj", lambda: booster.inplace_predict(INPUTS)


def prepare_lightgbm():
    booster = lightgbm.LGBMRegressor(verbose=-1).fit(INPUTS[:2000], TARGETS[:2000]).booster_
    booster.save_model("co.txt")
    return "co.txt", lambda: booster.predict(INPUTS)


def prepare_shared_library():
    forest = RandomForestRegressor(10, max_depth=6, random_state=0).fit(INPUTS[:2000], TARGETS[:2000])
    c_source = emlearn.convert(forest, dtype="float").save(name="forest", include_proba=False)
    Path("co.c").write_text(c_source + "void predict(const float *in, float *out) { *out = forest_predict(in, 3); }")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-include", "stdint.h", "co.c", "-o", "co.so"], check=True)
    predict_row = ctypes.CDLL("./co.so").predict
    predict_row.argtypes = [ctypes.c_void_p] * 2

    def predict_directly():
        inputs = build_model_inputs()
        outputs = np.empty(len(INPUTS), np.float32)
        input_address, output_address = inputs.ctypes.data, outputs.ctypes.data
        for row_index in range(len(INPUTS)):
            predict_row(input_address + 12 * row_index, output_address + 4 * row_index)
        return outputs

    return "co.so", predict_directly


# Each function returns the model's path and a function that predicts `INPUTS` without the plugin.
CASES = {
    "TFLite, float, 8 units": lambda: prepare_tflite("dense"),
    "TFLite, int8, 8 units": lambda: prepare_tflite("dense_int8"),
    "TFLite, int8 convolution": lambda: prepare_tflite("convolution_int8", 4),
    "TFLite, LSTM at batch size 1": lambda: prepare_tflite("lstm_fused", 4),
    "ONNX, MLP": lambda: prepare_onnx(build_untrained_network("mlp", "abc")),
    "ONNX, LSTM": lambda: prepare_onnx(build_untrained_network("lstm", "abc"), 25),
    "XGBoost, 100 trees": prepare_xgboost,
    "LightGBM, 100 trees": prepare_lightgbm,
    "Shared library, 10 trees": prepare_shared_library,
}


def time_sweep(run_sweep):
    """Return the wall-clock and CPU milliseconds per level of one call to `run_sweep`."""
    time.sleep(0.02)  # The runtimes' worker threads busy-wait briefly after a call.
    start_times = np.array([time.perf_counter(), time.process_time()])
    run_sweep()
    elapsed_seconds = [time.perf_counter(), time.process_time()] - start_times
    return 1000 / LEVEL_COUNT * elapsed_seconds


def compare_timings(model_path, predict_directly):
    """Return the minimum `time_sweep` results of the direct calls and of the plugin."""
    evaluator = Evaluator(load_model(model_path, trust=True), load_sensor("recording", path="log.csv", channels=["*"]))
    np.testing.assert_allclose(evaluator.clean.predictions.ravel(), predict_directly().ravel(), atol=0.03)

    def run_direct_sweep():
        return [predict_directly() for _ in range(LEVEL_COUNT)]

    def run_plugin_sweep():
        with evaluator.inference.inference_context():
            return [
                evaluator.decode_output(evaluator.inference.submit_table(INPUTS)()).predictions
                for _ in range(LEVEL_COUNT)
            ]

    timings = [(time_sweep(run_direct_sweep), time_sweep(run_plugin_sweep)) for _ in range(ROUND_COUNT)]
    return np.min(timings, axis=0)


def main():
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        pd.DataFrame(INPUTS, columns=list("abc")).to_csv("log.csv", index=False)
        print("| Runtime | By hand, ms | The gate, ms | Ratio | Ratio of CPU time |\n|---|---|---|---|---|")
        for case_name, prepare_case in CASES.items():
            direct_ms, plugin_ms = compare_timings(*prepare_case())
            wall_ratio, cpu_ratio = plugin_ms / direct_ms
            print(f"| {case_name} | {direct_ms[0]:.2f} | {plugin_ms[0]:.2f} | {wall_ratio:.2f} | {cpu_ratio:.2f} |")


if __name__ == "__main__":
    main()
