"""Time flags with an interval, probabilities, and a comparison with the released model, against loops by hand."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from hypothesis import Phase, example, given, settings
from jobs import DRIFT_RANGE, load_recording_sensor, simulate_recording
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

from pytest_sensorrobust import Bench, load_model
from pytest_sensorrobust._bench.check_runner import run_check
from pytest_sensorrobust._bench.spec import _parse_check
from pytest_sensorrobust._pipeline.evaluator import Evaluator
from pytest_sensorrobust._verdict.run_options import RunOptions
from pytest_sensorrobust.operators import additive_drift
from pytest_sensorrobust.strategies import levels

CHANNELS = [f"s{index}" for index in range(6)]
LEVELS = np.linspace(*DRIFT_RANGE, 13).tolist()
ROW_COUNTS = (5_000, 50_000)
WINDOW = 25
REPEAT_COUNT = 3


class FlaggingNetwork(torch.nn.Module):
    """Untrained, which costs the same time. It flags a few per cent of the rows."""

    def __init__(self, threshold):
        super().__init__()
        self.lstm, self.head = torch.nn.LSTM(len(CHANNELS), 50, batch_first=True), torch.nn.Linear(50, 1)
        self.threshold = threshold

    def forward(self, windows):
        prediction = self.head(self.lstm(windows)[0][:, -1])[:, 0]
        fault = windows[:, -1, 0] > self.threshold
        return {"prediction": prediction, "lower": prediction - 1, "upper": prediction + 1, "fault": fault}


def predict_network(network, inputs):
    windows = sliding_window_view(inputs.astype(np.float32), WINDOW, axis=0).transpose(0, 2, 1)
    with torch.inference_mode():
        return {role: tensor.numpy() for role, tensor in network(torch.tensor(windows)).items()}


def score_flags(network, targets, inputs):
    outputs = predict_network(network, inputs)
    is_scored, targets = ~outputs["fault"], targets[WINDOW - 1 :]
    is_covered = (outputs["lower"] <= targets) & (targets <= outputs["upper"])
    error = np.percentile(np.abs(outputs["prediction"] - targets)[is_scored], 95)
    return error, is_scored.mean(), is_covered[is_scored].mean()


def score_probabilities(forest, labels, inputs):
    probabilities = forest.predict_proba(inputs)
    return metrics.log_loss(labels, probabilities), metrics.roc_auc_score(labels, probabilities, multi_class="ovr")


def score_regression(networks, targets, inputs):
    errors = [np.abs(predict_network(network, inputs)["prediction"] - targets[WINDOW - 1 :]) for network in networks]
    return errors[0].mean() - errors[1].mean()


def run_spec(load, sensor, limits, released=None):
    check = _parse_check("check", {"require": limits, "perturb": {"additive_drift": {"levels": LEVELS}}}, Path())
    reference = released and released()
    options = RunOptions(load_reference_model=reference and (lambda _: reference))
    assert run_check(check, Evaluator(load(), sensor), options, 0).passed


def run_sweep(load, sensor, limits):
    Bench(load(), sensor).sweep(additive_drift, *DRIFT_RANGE, steps=len(LEVELS)).require(**limits)


def run_given(load, sensor, limits):
    """Hypothesis runs the same levels, as explicit examples."""
    bench = Bench(load(), sensor)

    @settings(phases=[Phase.explicit], deadline=None, database=None)
    @given(level=levels(*DRIFT_RANGE))
    def check_level(level):
        bench.evaluate(additive_drift(level)).require(**limits)

    for level in LEVELS:
        check_level = example(level=level)(check_level)
    check_level()


def time_call(function):
    start_time = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start_time)


def time_size(row_count):
    frame = simulate_recording(row_count)
    frame[CHANNELS] /= frame[CHANNELS].std()
    inputs, targets = frame[CHANNELS].to_numpy(), frame.gas.to_numpy()
    labels = np.array(["low", "medium", "high"])[np.digitize(targets, np.quantile(targets, [1 / 3, 2 / 3]))]
    sensor = load_recording_sensor(frame)
    class_sensor = load_recording_sensor(frame.assign(gas=labels), task="classification")
    networks = [FlaggingNetwork(float(np.quantile(inputs[:, 0], 0.99))).eval() for _ in range(2)]
    forest = RandomForestClassifier(50, min_samples_leaf=5, random_state=0).fit(inputs[:5000], labels[:5000])
    load_network, load_released = (partial(load_model, network, window=WINDOW) for network in networks)

    flag_limits = {"max_p95_error": 1e9, "min_availability": 0.1, "max_interval_coverage": 0.99}
    flag_job = load_network, sensor, flag_limits
    probability_job = partial(load_model, forest), class_sensor, {"max_log_loss": 99, "min_roc_auc": 0.1}
    interfaces = run_spec, run_sweep, run_given
    jobs = {
        "LSTM with a flag and an interval": (
            partial(score_flags, networks[0], targets),
            [partial(run, *flag_job) for run in interfaces],
        ),
        "Forest with probabilities": (
            partial(score_probabilities, forest, labels),
            [partial(run, *probability_job) for run in interfaces],
        ),
        "LSTM against the released one": (
            partial(score_regression, networks, targets),
            [partial(run_spec, load_network, sensor, {"max_mae_regression": 1e9}, load_released)],
        ),
    }
    for name, (score, runs) in jobs.items():
        functions = [lambda score=score: [score(inputs + level * np.ptp(inputs, axis=0)) for level in LEVELS], *runs]
        loop_ms, *plugin_ms = np.min([list(map(time_call, functions)) for _ in range(REPEAT_COUNT)], axis=0)
        cells = [name, f"{row_count:,}", f"{loop_ms:,.0f}"]
        cells += [f"{milliseconds:,.0f} ({loop_ms / milliseconds:.1f}×)" for milliseconds in plugin_ms]
        print("|", *(f"{cell} |" for cell in cells + [""] * (len(interfaces) - len(runs))), flush=True)


def main():
    torch.manual_seed(0)
    print("| Job | Rows | By hand, ms | Spec, ms | `sweep()`, ms | `@given`, ms |\n|---|---|---|---|---|---|")
    for row_count in ROW_COUNTS:
        time_size(row_count)


if __name__ == "__main__":
    main()
