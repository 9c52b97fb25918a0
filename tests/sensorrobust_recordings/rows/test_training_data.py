"""Training rows are never scored, and no outlier in them determines the span."""

import re
import tomllib
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, SensorRobustError, load_model
from pytest_sensorrobust.operators import additive_drift


def generate_frame(seed, row_count=200):
    values = np.random.default_rng(seed).normal([50, 3000], [5, 400], (row_count, 2))
    return pd.DataFrame(values, columns=["a", "b"]).assign(t=pd.date_range("2024-01-01", periods=row_count, freq="min"))


@pytest.mark.parametrize(
    "save_frame",
    [
        lambda rows, path: rows.to_csv(path, float_format="%.2f"),
        lambda rows, path: rows.to_csv(path, float_format="%.0f"),
        lambda rows, path: rows.to_csv(path, float_format="%.4g"),
        lambda rows, path: rows.astype({"a": "float32", "b": "float32"}).to_csv(path),
        lambda rows, path: rows.astype({"a": "float32", "b": "float32"}).astype({"a": float, "b": float}).to_csv(path),
    ],
)
@pytest.mark.parametrize("time", ["t", []])
def test_rounded_copy_is_rejected_and_second_device_is_accepted(
    load_recording, get_error_message, data_directory, save_frame, time
):
    options = {"channels": ["a", "b"], "time": time, "trained_on": "train.csv"}
    save_frame(generate_frame(0)[:120], data_directory / "train.csv")
    assert "rows to be scored are also in `trained_on`" in get_error_message(data=generate_frame(0), **options)
    assert len(load_recording(data=generate_frame(0)[120:], **options).read({}).values) == 80
    if time:
        assert len(load_recording(data=generate_frame(1), **options).read({}).values) == 200


@pytest.mark.parametrize("noise", [0.3, 1, 20])
@pytest.mark.parametrize("restarts", [False, True])
def test_overlap_of_integer_channels_is_rejected_and_second_run_is_accepted(
    load_recording, get_error_message, data_directory, noise, restarts
):
    def simulate_run(seed):
        counts = 500 + 5 * np.sin(np.arange(500) / 40) + np.random.default_rng(seed).normal(0, noise, 500)
        return pd.DataFrame({"t": range(500), "a": counts.round().astype(int)})

    simulate_run(0)[:400].to_csv(data_directory / "train.csv")
    scored = simulate_run(0)[100:]
    if restarts:
        scored = scored.assign(t=scored["t"] - 100)
    assert "are also in `trained_on`" in get_error_message(data=scored, time="t", trained_on="train.csv")
    assert len(load_recording(data=simulate_run(1), time="t", trained_on="train.csv").read({}).values) == 500


@pytest.mark.parametrize("representation", ["zone", "offsets", "offsets in text", "aware", "epoch"])
@pytest.mark.parametrize(("start", "cutoff"), [("2024-07-01", "2024-12-01 12:00"), ("2024-01-01", "2024-06-01 12:00")])
def test_trained_until_follows_daylight_saving_time(load_recording, representation, start, cutoff):
    times = pd.date_range(start, periods=200 * 24, freq="h", tz="Europe/Rome")
    cells, options = {
        "zone": (times.tz_localize(None), {"utc_offset": "Europe/Rome"}),
        "offsets": (times.strftime("%Y-%m-%dT%H:%M%z"), {}),
        "offsets in text": (times.strftime("%d.%m.%Y %H:%M %z"), {}),
        "aware": (times, {}),
        "epoch": (times.as_unit("s").asi8, {"utc_offset": "Europe/Rome"}),
    }[representation]
    rows = pd.DataFrame({"t": cells, "a": 1})
    truth = load_recording(data=rows, time="t", trained_until=datetime.fromisoformat(cutoff), **options).truth
    assert str(times[truth.is_training.sum()]).startswith(cutoff)
    assert truth.time[truth.is_training.sum()] == truth.trained_until


def build_csv_with_peak(width, target_follows=False):
    readings = 10 + np.arange(100) % 10 / 9
    targets = readings if target_follows else readings.copy()
    readings[40 : 40 + width] = 100_000
    return pd.DataFrame({"t": range(100), "a": readings, "y": targets}).to_csv(index=False)


def test_outlier_that_determines_span_is_reported(load_recording):
    def read_signals(**options):
        return load_recording(build_csv_with_peak(1), target="y", time="t", trained_until=50, **options).read({})

    error_message = read_signals().validate_span("a")
    assert error_message.startswith("log.csv, line 42, column 'a': 100000 is a single-sample outlier")
    suggested_options = tomllib.loads(re.search(r"`(span = .*)`", error_message)[1])
    # The suggested span is the range that two adjacent samples both reach: from 10 + 1/9 to 11.
    for options, span in (({"missing": 100000}, 1), (suggested_options, 8 / 9), ({"span": 2}, 2), ({"span": [2]}, 2)):
        assert (read_signals(**options).span[0], read_signals(**options).validate_span("a")) == (
            pytest.approx(span),
            None,
        )


@pytest.mark.parametrize(
    "content", [build_csv_with_peak(2), build_csv_with_peak(1, target_follows=True), "a,y\n" + "0,1\n90,1\n" * 30]
)
def test_short_exposure_is_not_an_outlier(load_recording, content):
    assert load_recording(content, target="y").read({}).validate_span("a") is None


def test_span_outlier_raises_only_for_operators_that_use_span(load_recording):
    options, model = {"target": "y", "time": "t", "trained_until": 50}, load_model(lambda rows: rows[:, 0])
    bench = Bench(model, load_recording(build_csv_with_peak(1), **options))
    assert bench.evaluate().mae == 0
    with pytest.raises(SensorRobustError, match="line 42"):
        bench.evaluate(additive_drift(0.01))
    assert Bench(model, load_recording(build_csv_with_peak(1), span=2, **options)).evaluate(
        additive_drift(0.01)
    ).mae == pytest.approx(0.02)


def test_span_outlier_error_locates_training_file(load_recording, write_file):
    write_file("train.csv", build_csv_with_peak(1))
    assert (
        load_recording("a\n1\n2\n", trained_on="train.csv").read({}).validate_span("a").startswith("train.csv, line 42")
    )


@pytest.mark.parametrize(
    ("span", "expected"),
    [(0, "greater than 0, got 0"), ([1, 2], "for each of 1 channels"), ({"b": 1}, "Unknown channel 'b'")],
)
def test_invalid_span_is_rejected(get_error_message, span, expected):
    assert expected in get_error_message("a\n1\n", span=span)
