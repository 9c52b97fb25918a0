"""Detect scored rows that also occur in the training files, even if one copy was saved with lower precision."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError

from ..readers.cell_patterns import Mask
from .rows import RowSelection, find_run_starts
from .training import LEAKAGE_EXPLANATION

type Hashes = NDArray[np.uint64]

_PRECISION_SAMPLE_SIZE = 1000
_UNLIMITED_DECIMALS = 40
_FLOAT64_DIGITS = 17
_MIN_MATCH_FRACTION = 0.75
_MIN_DISTINCT_ROWS = 5
_CHANCE_MATCHES_BY_WINDOW_SIZE = {1: 10, 6: 6, 16: 0}
"""The number of matching windows that is attributed to chance, in addition to an allowance for repeated windows."""
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def validate_no_leakage(
    scored: RowSelection, scored_values: Floats, training: RowSelection, training_values: Floats
) -> None:
    """Raise if the two selections share more rows than a low-resolution sensor repeats by chance."""
    scored_rounded = np.empty_like(scored_values, np.float32)
    training_rounded = np.empty_like(training_values, np.float32)
    for index in range(scored_values.shape[1]):
        with np.errstate(all="ignore"):
            scored_rounded[:, index], training_rounded[:, index] = _round_to_common_precision(
                scored_values[:, index], training_values[:, index]
            )
    is_complete = ~np.isnan(scored_values).any(axis=1)
    if scored.has_dates and training.has_dates:
        is_leaked = _match_timed_rows(scored, scored_values, training, training_values)
    else:
        is_exact_copy = _match_sequences(scored_values, training_values)
        is_leaked = is_exact_copy | _match_sequences(scored_rounded, training_rounded)
    if not (is_leaked & is_complete).any() and scored.timestamps and training.timestamps:
        is_leaked = _match_rounded_timed_rows(scored, scored_rounded, training, training_rounded)
    is_leaked = is_leaked & is_complete
    if is_leaked.any():
        raise SensorRobustError(
            f"{is_leaked.sum():,} rows to be scored are also in `trained_on`, the first at "
            f"{scored.format_row_location(int(is_leaked.argmax()))}. {LEAKAGE_EXPLANATION} Remove these rows, or use "
            "`trained_until`."
        )


def _match_timed_rows(
    scored: RowSelection,
    scored_values: NDArray[np.floating],
    training: RowSelection,
    training_values: NDArray[np.floating],
) -> Mask:
    """Return a mask of the scored rows whose timestamp and values equal those of a training row."""
    return _is_in(_hash_rows(scored.microseconds, scored_values), _hash_rows(training.microseconds, training_values))


def _match_rounded_timed_rows(
    scored: RowSelection,
    scored_values: NDArray[np.floating],
    training: RowSelection,
    training_values: NDArray[np.floating],
) -> Mask:
    """Return a mask of the scored rows that match a training row in the timestamp and in most channels.

    A second device may have run at the same times, so the mask is all False unless most common timestamps match.
    """
    channel_matches = [
        _match_timed_rows(scored, scored_channel, training, training_channel)
        for scored_channel, training_channel in zip(scored_values.T, training_values.T, strict=True)
    ]
    is_match: Mask = np.mean(channel_matches, axis=0) >= _MIN_MATCH_FRACTION
    common_timestamp_count = min(
        _is_in(scored.microseconds, training.microseconds).sum(),
        _is_in(training.microseconds, scored.microseconds).sum(),
    )
    both_have_dates = scored.has_dates and training.has_dates
    is_informative = both_have_dates or len(pd.unique(_hash_rows(scored_values[is_match]))) >= _MIN_DISTINCT_ROWS
    if is_informative and is_match.sum() >= _MIN_MATCH_FRACTION * common_timestamp_count:
        return is_match
    return np.zeros(len(is_match), bool)


def _round_to_common_precision(*arrays: Floats) -> list[Floats]:
    """Round `arrays` to the number of decimals, or of significant digits, of the least precise one."""
    samples = [array[:: len(array) // _PRECISION_SAMPLE_SIZE + 1] for array in arrays]

    def is_lossless_for_any_array(decimals: int, digits: int) -> bool:
        return any(
            np.allclose(_round_values(sample, decimals, digits), sample, rtol=1e-13, atol=0, equal_nan=True)
            for sample in samples
        )

    lossless_decimals = (count for count in range(12) if is_lossless_for_any_array(count, _FLOAT64_DIGITS))
    lossless_digits = (count for count in range(3, 8) if is_lossless_for_any_array(_UNLIMITED_DECIMALS, count))
    decimals = next(lossless_decimals, _UNLIMITED_DECIMALS)
    digits = next(lossless_digits, _FLOAT64_DIGITS)
    return [_round_values(array, decimals, digits) for array in arrays]


def _round_values(values: Floats, decimals: int, digits: int) -> Floats:
    """Round `values` to at most `decimals` decimals and at most `digits` significant digits."""
    scale = 10 ** np.minimum(decimals, digits - 1 - np.floor(np.log10(np.abs(values))))
    return np.round(values * scale) / scale + 0.0  # Adding 0.0 converts -0.0, whose hash differs.


def _hash_rows(*arrays: NDArray[np.generic]) -> Hashes:
    """Return one hash per row over all columns of the 1-D or 2-D `arrays`."""
    hashes = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        for column in np.atleast_2d(array.T):
            hashes = hashes * _HASH_MULTIPLIER + pd.util.hash_array(column)
    return hashes


def _is_in(values: NDArray[np.generic], candidates: NDArray[np.generic]) -> Mask:
    return pd.Index(values).isin(candidates)


def _match_sequences(scored_values: NDArray[np.floating], training_values: NDArray[np.floating]) -> Mask:
    """Return a mask of the scored rows that occur in the training data in the same order.

    Windows of more than one row are compared after run-length encoding, so equal adjacent rows count as one.
    """
    scored_rows, training_rows = _hash_rows(scored_values), _hash_rows(training_values)
    scored_runs, scored_run_lengths = _hash_runs(scored_rows)
    training_runs, _ = _hash_runs(training_rows)
    for window_size, chance_count in _CHANCE_MATCHES_BY_WINDOW_SIZE.items():
        if window_size > min(len(scored_runs), len(training_runs)):
            break
        if window_size == 1:
            scored_windows, training_windows = scored_rows, training_rows
        else:
            scored_windows = _hash_windows(scored_runs, window_size)
            training_windows = _hash_windows(training_runs, window_size)
        is_match = _is_in(scored_windows, training_windows)
        repeat_count = _count_repeated_hashes(scored_windows) + _count_repeated_hashes(training_windows)
        if len(pd.unique(scored_windows[is_match])) > chance_count + 2 * repeat_count:
            if window_size == 1:
                return is_match
            return np.repeat(np.convolve(is_match, np.ones(window_size)) > 0, scored_run_lengths)
    return np.zeros(len(scored_values), bool)


def _hash_runs(row_hashes: Hashes) -> tuple[Hashes, NDArray[np.intp]]:
    """Return the hash and the length of each run of equal rows."""
    starts = find_run_starts(row_hashes)
    lengths = np.diff(starts, append=len(row_hashes))
    return _hash_rows(row_hashes[starts], lengths), lengths


def _count_repeated_hashes(hashes: Hashes) -> int:
    return len(pd.unique(hashes[pd.Index(hashes).duplicated()]))


def _hash_windows(hashes: Hashes, window_size: int) -> Hashes:
    weights = _HASH_MULTIPLIER ** np.arange(window_size, dtype=np.uint64)
    return np.lib.stride_tricks.sliding_window_view(hashes, window_size) @ weights
