"""Time `calibrate` and `cross_validate` against a loop over pandas groups. Neither side counts the training."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import DRIFT_RANGE, load_recording_sensor, simulate_recording
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import Bench, load_model, make_dataset
from pytest_sensorrobust._bench.check_runner import run_check
from pytest_sensorrobust._bench.spec import _parse_check
from pytest_sensorrobust._pipeline.evaluator import Evaluator
from pytest_sensorrobust._verdict.run_options import RunOptions
from pytest_sensorrobust.operators import additive_drift

CHANNELS = [f"s{index}" for index in range(6)]
CALIBRATED_UNTIL, TRAINED_UNTIL = pd.Timestamp("2024-02-01"), pd.Timestamp("2024-04-01")
# The numbers of rows, units and levels.
SIZES = [
    (100_000, 10, 1),
    (100_000, 10, 13),
    (100_000, 100, 1),
    (100_000, 100, 13),
    (1_000_000, 10, 13),
    (1_000_000, 1000, 1),
]
REPEAT_COUNT = 3


class Trainer:
    """Fits ridge regressions, and adds up the time that it takes."""

    seconds = 0.0

    def fit_frame(self, frame):
        return self._time_fit(lambda: (frame[CHANNELS].to_numpy(), frame.gas))

    def fit_sensor(self, sensor):
        return self._time_fit(lambda: ((dataset := make_dataset(sensor)).inputs, dataset.targets))

    def _time_fit(self, get_data):
        start_time = time.perf_counter()
        model = make_pipeline(StandardScaler(), Ridge()).fit(*get_data())
        self.seconds += time.perf_counter() - start_time
        return model


def compute_worst_mae(predict, rows, shifts):
    inputs = rows[CHANNELS].to_numpy()
    return max((predict(inputs + shift) - rows.gas).abs().mean() for shift in shifts)


def run_line_loop(frame, model, shifts):
    for _, rows in frame.groupby("unit"):
        calibration = rows[rows.time < CALIBRATED_UNTIL]
        line = np.polyfit(model.predict(calibration[CHANNELS].to_numpy()), calibration.gas, 1)
        scored_rows = rows[rows.time >= TRAINED_UNTIL]
        yield compute_worst_mae(lambda inputs, line=line: np.polyval(line, model.predict(inputs)), scored_rows, shifts)


def run_channel_loop(frame, model, shifts):
    reference = frame[frame.time < CALIBRATED_UNTIL].groupby("time")[CHANNELS].mean()
    for _, rows in frame.groupby("unit"):
        calibration = rows[rows.time < CALIBRATED_UNTIL]
        unit_reference = reference.loc[calibration.time]
        lines = np.array([np.polyfit(calibration[name], unit_reference[name], 1) for name in CHANNELS]).T
        scored_rows = rows[rows.time >= TRAINED_UNTIL]
        yield compute_worst_mae(lambda inputs, ab=lines: model.predict(inputs * ab[0] + ab[1]), scored_rows, shifts)


def run_fold_loop(frame, folds, trainer, shifts):
    training, scored = frame[frame.time < TRAINED_UNTIL], frame[frame.time >= TRAINED_UNTIL]
    for units in folds:
        model = trainer.fit_frame(training[~training.unit.isin(units)])
        for _, rows in scored[scored.unit.isin(units)].groupby("unit"):
            yield compute_worst_mae(model.predict, rows, shifts)


def find_folds(sensor, model):
    """Return the units that each of the plugin's folds leaves out, so that both sides compute the same errors."""
    folds = []

    def record_fold(training):
        folds.append(sensor.truth.units.keys() - training.truth.units.keys())
        return Trainer().fit_sensor(training)

    Bench(load_model(model, train=record_fold), sensor).evaluate().require(cross_validate="unit", max_mae=1e9)
    return folds


def time_size(row_count, unit_count, step_count):
    frame = simulate_recording(row_count, unit_count=unit_count)
    sensor = load_recording_sensor(frame, unit_id="unit", trained_until=TRAINED_UNTIL)
    training, trainer = frame[frame.time < TRAINED_UNTIL], Trainer()
    model = trainer.fit_frame(training)
    levels = np.linspace(*DRIFT_RANGE, step_count) if step_count > 1 else [0]
    shifts = np.outer(levels, np.ptp(training[CHANNELS], axis=0))
    where = {"time": {"lt": CALIBRATED_UNTIL}}
    jobs = {
        "line": (partial(run_line_loop, frame, model), {"calibrate": {"where": where}}),
        "channels": (partial(run_channel_loop, frame, model), {"calibrate": {"where": where, "fit": "channels"}}),
        "folds": (partial(run_fold_loop, frame, find_folds(sensor, model), trainer), {"cross_validate": "unit"}),
    }

    def run_python(keywords, max_mae):
        bench = Bench(load_model(model, train=trainer.fit_sensor), sensor)
        result = bench.sweep(additive_drift, *DRIFT_RANGE, steps=step_count) if step_count > 1 else bench.evaluate()
        result.require(max_mae=max_mae, **keywords)

    def run_spec(keywords, max_mae):
        table = {"require": {"max_mae": max_mae}, **keywords}
        if step_count > 1:
            table["perturb"] = {"additive_drift": {"levels": list(map(float, levels))}}
        evaluator = Evaluator(load_model(model, train=trainer.fit_sensor), sensor)
        assert run_check(_parse_check("check", table, Path()), evaluator, RunOptions(), 0).passed

    def time_call(function):
        trainer.seconds, start_time = 0.0, time.perf_counter()
        function()
        return 1000 * (time.perf_counter() - start_time - trainer.seconds)

    for name, (run_loop, keywords) in jobs.items():
        functions = [lambda run_loop=run_loop: max(run_loop(shifts))]
        max_mae = functions[0]() * (1 + 1e-6)
        functions += [partial(run_spec, keywords, max_mae), partial(run_python, keywords, max_mae)]
        loop_ms, *plugin_ms = np.min([list(map(time_call, functions)) for _ in range(REPEAT_COUNT)], axis=0)
        cells = [name, f"{row_count:,}", f"{unit_count:,}", step_count, f"{loop_ms:,.0f}"]
        cells += [f"{milliseconds:,.0f} ({loop_ms / milliseconds:.1f}×)" for milliseconds in plugin_ms]
        print("|", *(f"{cell} |" for cell in cells), flush=True)


def main():
    print("| Job | Rows | Units | Levels | By hand, ms | Spec, ms | Python, ms |\n|---|---|---|---|---|---|---|")
    for size in SIZES:
        time_size(*size)


if __name__ == "__main__":
    main()
