"""The false positive rate and the power of the intervals of drift over time."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from pytest_sensorrobust import load_sensor
from pytest_sensorrobust._analyses.units.temporal_drift import measure_temporal_drift

ROW_COUNT = 24 * 24 * 4
TIME = pd.date_range("2026-03-01", periods=ROW_COUNT, freq="15min")
ELAPSED_FRACTION = np.linspace(0, 1, ROW_COUNT)
GAS = np.random.default_rng(100).uniform(0, 20, ROW_COUNT)
DAILY_CYCLE = np.sin(2 * np.pi * np.arange(ROW_COUNT) / 96)


def generate_ar1(seed, time_constant):
    correlation = np.exp(-1 / time_constant)
    innovations = np.random.default_rng(seed).normal(size=2 * ROW_COUNT)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)[ROW_COUNT:]


@pytest.fixture
def measure_drift(array_sensor):
    return lambda errors: measure_temporal_drift(array_sensor(GAS + errors, GAS, time=TIME.to_numpy()))


@pytest.mark.parametrize(("time_constant", "white_noise_std"), [(4, 0), (30, 0), (150, 0), (150, 1)])
def test_autocorrelated_noise_is_rarely_reported_as_drift(measure_drift, time_constant, white_noise_std):
    false_positive_count = 0
    for seed in range(30):
        white_noise = np.random.default_rng([seed, 1]).normal(0, white_noise_std, ROW_COUNT)
        time_shifts = measure_drift(generate_ar1(seed, time_constant) + white_noise)
        false_positive_count += time_shifts.significant_levels.additive.any()
    assert false_positive_count <= 4


@pytest.mark.parametrize("noise_std", [0.05, 0.5])
@pytest.mark.parametrize("cycle_amplitude", [0, 1])
@pytest.mark.parametrize(
    "drift",
    [ELAPSED_FRACTION, ELAPSED_FRACTION > 0.57, np.sqrt(ELAPSED_FRACTION), np.maximum(2 * ELAPSED_FRACTION - 1, 0)],
    ids=["ramp", "step", "square_root", "late_ramp"],
)
def test_drift_and_daily_cycle_do_not_count_as_autocorrelation(measure_drift, drift, cycle_amplitude, noise_std):
    time_shifts = measure_drift(4 * drift + cycle_amplitude * DAILY_CYCLE + noise_std * generate_ar1(0, 2))
    assert time_shifts.significant_levels.additive[-1, 0] > 0.08


def test_short_reference_gives_no_interval(array_sensor):
    def measure_with_reference(row_count):
        is_training = np.arange(ROW_COUNT) < row_count
        readings = GAS + generate_ar1(0, 3)
        return measure_temporal_drift(array_sensor(readings, GAS, time=TIME.to_numpy(), is_training=is_training))

    assert measure_with_reference(30).is_untested.all()
    assert not measure_with_reference(400).is_untested.any()


def test_result_is_independent_of_file_boundaries(tmp_path):
    gas = 10 + 3 * generate_ar1(1, 5)
    readings = lfilter([0.3], [1, -0.7], gas) + 0.2 * generate_ar1(2, 2) + ELAPSED_FRACTION
    frame = pd.DataFrame({"time": TIME, "gas": gas, "a": readings})
    frame[:600].to_csv(tmp_path / "training.csv", index=False)
    frame[600:].to_csv(tmp_path / "whole.csv", index=False)
    for index, start in enumerate(range(600, ROW_COUNT, 250)):
        frame[start : start + 250].to_csv(tmp_path / f"part{index}.csv", index=False)
    options = {"trained_on": tmp_path / "training.csv", "channels": ["a"], "target": "gas", "time": "time"}
    expected, actual = (
        measure_temporal_drift(load_sensor("recording", path=tmp_path / name, **options))
        for name in ("whole.csv", "part*.csv")
    )
    assert not expected.is_untested.any()
    np.testing.assert_allclose(actual.levels.additive, expected.levels.additive)
    np.testing.assert_allclose(actual.additive_half_width, expected.additive_half_width)


def test_air_quality_channels_drift_downwards(shared_data):
    sensor = load_sensor(
        "recording",
        path=shared_data / "air-quality/AirQualityUCI.csv",
        channels=["PT08.S3(NOx)", "PT08.S4(NO2)"],
        covariates=["T", "RH"],
        target="CO(GT)",
        time=["Date", "Time"],
        missing=[-200],
        trained_until="2004-05-09T18:00",
    )
    assert (measure_temporal_drift(sensor).significant_levels.additive.min(axis=0) < -0.15).all()
