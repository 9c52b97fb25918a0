from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, load_model, load_sensor

ROW_COUNT = 1440
ALARM = {"above": 50, "hold": "3min", "grace": "10min"}


def subtract_running_minimum(raw):
    return raw - raw.cummin()


PIPELINES = {
    "row": (lambda rows: rows[:, 0], {}, {}),
    "window": (lambda windows: windows[:, -1, 0] + 0.01 * windows[:, 0, 0], {"window": 3}, {}),
    "streaming": (lambda rows: rows[:, 0] - rows[0, 0], {"window": "full", "warmup": 5}, {}),
    "features": (lambda rows: rows[:, 0], {}, {"features": subtract_running_minimum}),
}
CHECKS = {
    "errors": {"by": "6h"},
    "alarm": {"alarm": ALARM},
    "lifetime": {"lifetime": "20h", "by": "4h"},
    "average": {"average": "10min", "alarm": {"above": 50}},
    "recalibration": {"recalibrate": {"every": "8h", "using": "2h", "fit": "offset"}, "alarm": ALARM},
}


class Pipeline(NamedTuple):
    model: object
    model_options: dict
    sensor_options: dict

    def build_bench(self, frame=None, **options):
        """Read `frame`, or else the `path` in `options`. A column "unit" makes it a fleet."""
        if frame is not None:
            options["data"] = frame
            if "unit" in frame:
                options["unit_id"] = "unit"
        sensor = load_sensor("recording", channels=["x"], target="y", time="time", **self.sensor_options | options)
        return Bench(load_model(self.model, **self.model_options), sensor)


@pytest.fixture(params=PIPELINES, scope="session")
def pipeline(request):
    return Pipeline(*PIPELINES[request.param])


@pytest.fixture(params=CHECKS, scope="session")
def check_options(request):
    return CHECKS[request.param]


@pytest.fixture(scope="session")
def make_log():
    """A factory for one day of rows, a minute apart, with a leak of 20 minutes every 2 hours."""

    def build_log(seed=0, *, drift=0.0, noise=0.5, units=()):
        generator = np.random.default_rng(seed)
        minutes = np.arange(ROW_COUNT)
        targets = np.where((minutes % 120 >= 60) & (minutes % 120 < 80), 100.0, 0)
        time = pd.Timestamp("2026-03-01") + pd.to_timedelta(minutes, unit="min")
        frames = []
        for _ in units or [None]:
            readings = targets + drift * minutes / ROW_COUNT + generator.normal(0, noise, ROW_COUNT)
            frames.append(pd.DataFrame({"time": time, "x": readings.round(3), "y": targets}))
        if not units:
            return frames[0]
        return pd.concat(
            [frame.assign(unit=name) for frame, name in zip(frames, units, strict=True)], ignore_index=True
        )

    return build_log


@pytest.fixture(scope="session")
def passes():
    """A function that tells whether a result meets the limits."""

    def check_result(result, **limits):
        try:
            result.require(**limits)
        except GateFailure:
            return False
        return True

    return check_result
