import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, load_model, load_sensor


@pytest.fixture
def make_fleet_frame():
    """Hourly rows whose gas cycles through 0, 10, 20, 30. A unit reads `gain * gas + offset`."""

    def build_frame(units=None, hours=48):
        units = units or {"A": (1, 0), "B": (2, 5), "C": (0.5, -3)}
        gas = np.resize([0.0, 10, 20, 30], hours)
        time = pd.date_range("2024-01-01", periods=hours, freq="h")
        return pd.concat(
            [
                pd.DataFrame(
                    {"time": time, "unit": name, "hour": np.arange(hours), "s": gain * gas + offset, "gas": gas}
                )
                for name, (gain, offset) in units.items()
            ],
            ignore_index=True,
        )

    return build_frame


@pytest.fixture
def make_fleet_bench(make_fleet_frame):
    """By default the model returns the first channel, and was trained on the first day of unit A."""

    def build_bench(frame=None, model=lambda rows: rows[:, 0], model_options=None, **sensor_options):
        options = {
            "data": make_fleet_frame() if frame is None else frame,
            "channels": ["s"],
            "target": "gas",
            "time": "time",
            "unit_id": "unit",
            "trained_units": ["A"],
            "trained_until": "2024-01-02",
        } | sensor_options
        sensor = load_sensor("recording", **{key: value for key, value in options.items() if value is not None})
        return Bench(load_model(model, **model_options or {}), sensor)

    return build_bench


@pytest.fixture
def read_mae():
    """A function that returns the MAE of each unit."""

    def read_by_unit(result, **keywords):
        return result.metrics(**keywords).set_index("unit").mae.round(6).to_dict()

    return read_by_unit


@pytest.fixture
def exposure_frame():
    """Two rows for each exposure, with no clock. The second reads 1 or 2 by class on unit A, and 10 times that on B."""
    records = []
    for unit, gain in {"A": 1, "B": 10, "C": 1.1}.items():
        for index in range(12):
            level = 1 + index % 2
            exposure = {"unit": unit, "run": f"{unit}{index:02}", "index": index, "gas": ["beer", "wine"][index % 2]}
            records += [exposure | {"s": 0.0}, exposure | {"s": gain * level}]
    return pd.DataFrame(records)
