import numpy as np
import pytest
from scipy.signal import lfilter

from pytest_sensorrobust._analyses.autocorrelation import estimate_correlation_length, select_block_layout


@pytest.mark.parametrize("correlation", [0.5, 0.9, 0.98])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_correlation_length_matches_ar1_formula(correlation, scale):
    series = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=1_000_000))
    expected = 2 * correlation / (1 - correlation**2)  # Σ|k|·φ^|k| ÷ Σφ^|k|
    assert estimate_correlation_length(scale * series) == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("series", [[0.0] * 9, [0.1] * 9, [3.0], [1.0, -1.0] * 9])
def test_correlation_length_is_zero_without_positive_autocorrelation(series):
    assert estimate_correlation_length(np.array(series)) == 0


@pytest.mark.parametrize(("correlation_length", "expected_count"), [(0, 16), (10, 16), (16, 12), (100, 8)])
def test_blocks_lengthen_with_correlation_length(correlation_length, expected_count):
    assert select_block_layout(3200, correlation_length, 3200).block_count == expected_count


def test_short_series_has_no_block_layout():
    assert select_block_layout(3200, 101, 3200) is None
    assert select_block_layout(7, 0, 7) is None
    assert select_block_layout(9, 0, 9) == (9, 1)


def test_error_factor_removes_bias_of_block_means():
    row_count, time_constant = 800, 20
    lags = np.abs(np.subtract.outer(np.arange(row_count), np.arange(row_count)))
    covariances = np.exp(-lags / time_constant)
    block_count, error_factor = select_block_layout(row_count, time_constant, row_count)
    block_length = row_count // block_count
    expected_variance = (covariances[:block_length, :block_length].mean() - covariances.mean()) / (block_count - 1)
    assert error_factor**2 * expected_variance == pytest.approx(covariances.mean(), rel=0.05)
