"""User features must be causal, unless `causal = false` is set."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, SensorRobustError, load_sensor


def make_frame(row_count=50):
    gas = np.random.default_rng(0).uniform(1, 9, row_count)
    return pd.DataFrame({"time": np.arange(row_count, dtype=float), "a": gas, "gas": gas})


def load_recording(**sensor_options):
    return load_sensor("recording", **{"channels": ["a"], "target": "gas", "time": "time"} | sensor_options)


def load_fleet(**sensor_options):
    frame = make_frame(300).assign(time=pd.date_range("2024-01-01", periods=300, freq="h"))
    frame.loc[0, ["a", "gas"]] = 0
    unit_frames = [frame.assign(unit=f"u{index}", a=10 * frame.a + index) for index in range(4)]
    return load_recording(data=pd.concat(unit_frames), unit_id="unit", **sensor_options)


@pytest.mark.parametrize(
    "features",
    [
        lambda raw: (raw - raw.mean()) / raw.std(),
        lambda raw: raw - raw.min(),
        lambda raw: raw / raw.max(),
        lambda raw: raw.rolling(3, center=True).mean(),
        lambda raw: raw.shift(-1),
    ],
)
def test_look_ahead_features_are_rejected_unless_causal_is_false(features):
    with pytest.raises(SensorRobustError, match=r"depend on later rows.*causal = false"):
        Bench(lambda inputs: inputs[:, 0], load_recording(data=make_frame(), features=features))
    assert (
        Bench(lambda inputs: inputs[:, 0], load_recording(data=make_frame(), features=features, causal=False))
        .evaluate()
        .rows
        >= 48
    )


@pytest.mark.parametrize("features", [lambda raw: raw.ewm(span=9).mean(), lambda raw: raw.rolling(30).std(), np.log])
def test_causal_features_are_accepted(features):
    assert (
        Bench(lambda inputs: inputs[:, 0], load_recording(data=make_frame(), features=features)).evaluate().rows >= 21
    )


def test_virtual_units_exclude_last_row_of_look_ahead_features():
    bench = Bench(lambda inputs: inputs[:, 0] / 10, load_fleet(features=lambda raw: raw.shift(-1), causal=False))
    assert bench.evaluate().metrics(units=3).rows.tolist() == [299] * 3
