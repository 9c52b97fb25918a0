"""The coverage of the deciding value's interval, and the cases that get none."""

import numpy as np
import pytest
from scipy.signal import lfilter

from pytest_sensorrobust._bench.check_runner import run_check
from pytest_sensorrobust._bench.spec import read_spec
from pytest_sensorrobust._verdict.run_options import RunOptions

ROW_COUNT = 3000
TARGETS = np.random.default_rng(100).uniform(10, 20, ROW_COUNT)


@pytest.fixture
def get_limit_summary(make_bench, tmp_path):
    def run_clean_check(errors, limit="max_mae = 100"):
        path = tmp_path / "clean.sensor.toml"
        path.write_text(f"[check.clean]\nrequire = {{ {limit} }}\n")
        targets = TARGETS[: len(errors)]
        evaluator = make_bench(values=targets + errors, targets=targets)._evaluator
        return run_check(read_spec(path).checks[0], evaluator, RunOptions(compute_all_metrics=True), 0).limits[0]

    return run_clean_check


def generate_ar1(seed, time_constant):
    correlation = np.exp(-1 / time_constant)
    innovations = np.random.default_rng(seed).normal(size=2 * ROW_COUNT)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)[ROW_COUNT:]


@pytest.mark.parametrize("time_constant", [0.1, 10, 60])
@pytest.mark.parametrize(("limit", "expected"), [("max_mae = 100", np.sqrt(2 / np.pi)), ("max_rmse = 100", 1)])
def test_interval_covers_population_value(get_limit_summary, time_constant, limit, expected):
    results = [get_limit_summary(generate_ar1(seed, time_constant), limit).interval for seed in range(60)]
    intervals = [interval for interval in results if interval]
    assert len(intervals) >= 42
    assert np.mean([low <= expected <= high for low, high in intervals]) >= 0.87


@pytest.mark.parametrize("repeat_count", [1, 25])
def test_interval_width_follows_number_of_independent_errors(get_limit_summary, repeat_count):
    independent_count = ROW_COUNT // repeat_count
    samples = np.random.default_rng(0).uniform(0, 2, (30, independent_count))
    intervals = [get_limit_summary(errors.repeat(repeat_count)).interval for errors in samples]
    median_width = np.median([np.ptp(interval) for interval in intervals if interval])
    expected_width = 2 * 1.96 * np.sqrt(1 / 3 / independent_count)
    assert 0.95 < median_width / expected_width < 1.25


def test_errors_with_trend_get_no_interval(get_limit_summary):
    assert get_limit_summary(np.linspace(0, 3, ROW_COUNT) + generate_ar1(0, 1)).interval is None


def test_interval_requires_25_rows(get_limit_summary):
    errors = np.resize([0.5, -1.5, 1.0], 25)
    assert get_limit_summary(errors).interval is not None
    assert get_limit_summary(errors[:24]).interval is None


def test_maximum_and_constant_error_get_no_interval(get_limit_summary):
    assert get_limit_summary(generate_ar1(0, 1), "max_peak_error = 100").interval is None
    assert get_limit_summary(np.zeros(ROW_COUNT)).interval is None


def test_interval_does_not_pass_ideal_value(get_limit_summary):
    errors = np.zeros(ROW_COUNT)
    errors[[500, 2000]] = 30
    low, high = get_limit_summary(errors).interval
    assert low == 0
    assert high > 0.02
