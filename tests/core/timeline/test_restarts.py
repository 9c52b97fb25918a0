"""Only a window ends at a gap. State lasts until the device restarts."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, SensorRobustError, load_model, load_sensor, simulate
from pytest_sensorrobust.operators import additive_drift, slow_response

MINUTES = np.array([0, 1, 2, 3, 4, 5, 7, 8, 30, 31])


@pytest.fixture
def load_log(tmp_path):
    """Two files, cut after the third row. One row is lost at minute 6, and 21 before minute 30."""

    def load_files(readings=range(1, 11), *, has_dates=True, **options):
        time = pd.Timestamp("2026-03-01") + pd.to_timedelta(MINUTES, unit="min") if has_dates else MINUTES * 60
        frame = pd.DataFrame({"time": time, "x": readings, "y": np.arange(10.0)})
        frame[:3].to_csv(tmp_path / "a.csv", index=False)
        frame[3:].to_csv(tmp_path / "b.csv", index=False)
        return load_sensor("recording", path=tmp_path / "*.csv", channels=["x"], target="y", time="time", **options)

    return load_files


def count_rows(rows):
    return np.arange(1.0, len(rows) + 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]),
        ({"restart": "file"}, [1, 2, 3, 1, 2, 3, 4, 5, 6, 7]),
        ({"has_dates": False}, [1, 2, 3, 1, 2, 3, 4, 5, 6, 7]),
        ({"restart": "22min"}, [1, 2, 3, 4, 5, 6, 7, 8, 1, 2]),
        ({"restart": "23min"}, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]),
        ({"restart": 120, "max_gap": "1h"}, [1, 2, 3, 4, 5, 6, 1, 2, 1, 2]),
    ],
    ids=str,
)
def test_model_state_and_features_last_for_a_sequence(load_log, options, expected):
    streaming_bench = Bench(load_model(count_rows, window="full"), load_log(**options))
    feature_bench = Bench(lambda rows: rows[:, 0], load_log(features=count_rows, **options))
    assert streaming_bench.evaluate().predictions.tolist() == expected
    assert feature_bench.evaluate().predictions.tolist() == expected


def test_window_spans_files_but_no_gap(load_log):
    bench = Bench(load_model(lambda windows: windows[:, 0, 0], window=2), load_log())
    assert bench.evaluate().predictions.tolist() == [1, 2, 3, 4, 5, 7, 9]


def test_warmup_applies_once_in_each_sequence(load_log):
    model = load_model(count_rows, window="full", warmup=2)
    assert Bench(model, load_log()).evaluate().rows == 8
    assert Bench(model, load_log(restart="file")).evaluate().rows == 6


def test_stretch_ramp_spans_a_sequence(load_log):
    drift = simulate(load_log(span=31), additive_drift(1, shape="stretch_ramp")).x - np.arange(1, 11)
    assert drift.tolist() == pytest.approx(MINUTES)


def test_slow_response_keeps_settling_during_a_gap(load_log):
    """With a decay of 1/2 for each minute, the distance from the reading halves in lost rows too."""
    lagged = simulate(load_log([0] + [256] * 9), slow_response(1)).x
    assert (256 - lagged).tolist() == pytest.approx(256 / 2.0**MINUTES)


@pytest.mark.parametrize(
    ("restart", "message"), [("daily", 'must be "file", or the duration'), ("1min", "longer than the median time step")]
)
def test_invalid_restart_is_rejected(load_log, restart, message):
    with pytest.raises(SensorRobustError, match=message):
        load_log(restart=restart)


@pytest.mark.parametrize("block_length", [2, 24, 60, 128])
@pytest.mark.parametrize("is_model", [False, True], ids=["features", "model"])
def test_look_ahead_in_blocks_is_rejected(make_recording_bench, block_length, is_model):
    def subtract_block_mean(rows):
        frame = pd.DataFrame(rows)
        return frame - frame.groupby(frame.index // block_length).transform("mean")

    readings = np.random.default_rng(0).random((4 * block_length, 1))
    options = {"window": "full"} if is_model else {"sensor": {"features": subtract_block_mean}}
    model = subtract_block_mean if is_model else lambda rows: rows[:, 0]
    with pytest.raises(SensorRobustError, match="later rows"):
        make_recording_bench(model, readings, readings, **options).evaluate()


def test_row_at_a_fractional_trained_until_is_scored():
    frame = pd.DataFrame({"time": np.arange(2000) / 100, "x": np.arange(2000.0)})
    for index in (7, 14, 28, 201, 403, 805, 1607):
        sensor = load_sensor("recording", data=frame, channels=["x"], time="time", trained_until=index / 100)
        assert sensor.truth.is_training.sum() == index


def test_clock_reset_to_before_trained_until_is_rejected():
    frame = pd.DataFrame({"time": [*range(100), *range(50)], "x": np.arange(150.0)})
    with pytest.raises(SensorRobustError, match=r"is before `trained_until` .* the clock was reset"):
        load_sensor("recording", data=frame, channels=["x"], time="time", order="file", trained_until=60)
