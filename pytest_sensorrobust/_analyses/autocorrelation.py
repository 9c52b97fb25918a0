"""Size the blocks of a bootstrap or a jackknife from the autocorrelation of the data."""

import math
from typing import NamedTuple

import numpy as np

from .._types.timeline import Floats, Indices

BIN_COUNT = 64
"""The resolution of the estimate. Binning removes white noise, which would mask a weak but slow component."""
_MIN_BLOCK_COUNT = 8  # With fewer, Student's t is too wide to detect drift in one of many periods.
_MAX_BLOCK_COUNT = 16
# In correlation lengths.
_MIN_BLOCK_LENGTH = 4
_PREFERRED_BLOCK_LENGTH = 16


class BlockLayout(NamedTuple):
    """A division of a series into blocks of equal length."""

    block_count: int
    error_factor: float
    """Corrects a standard error for the correlation that remains between adjacent blocks."""


def compute_bin_starts(sample_count: int, bin_count: int) -> Indices:
    """Return the start indices of at most `bin_count` non-empty bins whose sizes differ by at most 1."""
    bin_count = min(bin_count, sample_count)
    return np.arange(bin_count) * sample_count // bin_count


def estimate_correlation_length(series: Floats) -> float:
    """Return the mean absolute lag of the autocorrelation function of `series`, in samples.

    It is 0 for white noise and the time constant for an AR(1) process. Lags from the first non-positive
    autocorrelation onwards are ignored, because their sum is dominated by sampling noise.
    """
    if not np.ptp(series) > 0:
        return 0.0
    scaled_series = series / np.abs(series).max()  # The squares of large values would overflow.
    spectrum = np.fft.rfft(scaled_series - scaled_series.mean(), 2 * len(series))
    autocovariances = np.fft.irfft(np.abs(spectrum) ** 2)[: len(series)]
    positive_count = int(np.argmax(autocovariances <= 0))
    if positive_count <= 1:
        return 0.0
    autocorrelations = autocovariances[1:positive_count] / autocovariances[0]
    return float(2 * np.arange(1, positive_count) @ autocorrelations / (1 + 2 * autocorrelations.sum()))


def select_block_layout(length: float, correlation_length: float, sample_count: int) -> BlockLayout | None:
    """Divide `sample_count` samples that span `length` into blocks. Return None if it is too short for an interval."""
    relative_length = correlation_length / length
    if sample_count < _MIN_BLOCK_COUNT or _MIN_BLOCK_COUNT * _MIN_BLOCK_LENGTH * relative_length > 1:
        return None
    block_count = min(_MAX_BLOCK_COUNT, sample_count)
    while block_count > _MIN_BLOCK_COUNT and block_count * _PREFERRED_BLOCK_LENGTH * relative_length > 1:
        block_count -= 1
    # To first order, the variance of block means is too low by this fraction.
    relative_bias = (block_count + 1) * relative_length
    return BlockLayout(block_count, 1 / math.sqrt(1 - relative_bias))


def compute_critical_value(block_count: int, error_rate: float) -> float:
    """Return the two-sided quantile of Student's t for a standard error from `block_count` blocks."""
    from scipy.special import stdtrit  # Slow to import.

    return float(stdtrit(block_count - 1, 1 - error_rate / 2))
