"""The two values by which operators scale: the span of each channel, and its baseline (the reading in clean air)."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from pytest_sensorrobust.plugin_api import Floats, Indices, SensorRobustError, build_unknown_name_error

from ..readers.cell_patterns import Mask
from .rows import RowSelection, compute_segment_means

type PerChannelOption = float | list[float] | dict[str, float]

_MIN_ROWS_FOR_OUTLIER_TEST = 5
_MIN_ROWS_FOR_STRICT_THRESHOLD = 30
_MAX_OUTLIER_FRACTION = 0.05


def measure_span(
    rows: RowSelection, values: Floats, targets: Any, training_mask: Mask | None
) -> tuple[Floats, Callable[[str], str | None]]:
    """Return the span of each channel, and a function that explains why the span of a named channel is unreliable."""
    configured_span = _parse_span_option(rows)
    index_by_channel = {name: index for index, name in enumerate(rows.options.channels)}
    explain_outlier = partial(_explain_span_outlier, rows, values, targets, training_mask)

    @cache
    def validate_span(channel: str) -> str | None:
        if np.isnan(configured_span[index_by_channel[channel]]):
            return explain_outlier(index_by_channel[channel])
        return None

    return _compute_span(rows, values, configured_span, training_mask), validate_span


def _compute_span(rows: RowSelection, values: Floats, configured_span: Floats, training_mask: Mask | None) -> Floats:
    """Return `configured_span` where it is set, otherwise max − min over the training data."""
    span = configured_span.copy()
    for channel_index in np.flatnonzero(np.isnan(span)):
        channel_values = values[:, channel_index]
        if training_mask is not None:
            channel_values = channel_values[training_mask]
        span[channel_index] = np.fmax.reduce(channel_values) - np.fmin.reduce(channel_values)
        if np.isnan(span[channel_index]):
            scope = "" if training_mask is None else " in the training data"
            name = rows.options.channels[channel_index]
            raise SensorRobustError(f"The channel {name!r} has no value{scope}. Remove it from `channels`.")
    return span


def _parse_span_option(rows: RowSelection) -> Floats:
    """Return the value of `span` for each channel, with NaN where it is not set."""
    option = rows.options.span
    span = _parse_per_channel_option({} if option is None else option, rows.options.channels, "span")
    if (span <= 0).any():
        raise SensorRobustError(
            f"`span`, the width of a channel's normal range, must be greater than 0, got {option!r}."
        )
    return span


def _explain_span_outlier(
    rows: RowSelection, values: Floats, targets: Any, training_mask: Mask | None, channel_index: int
) -> str | None:
    """Return an error message if single-sample outliers determine the span of a channel, otherwise None.

    A sample at which a target peaks too is an exposure, not an outlier.
    """
    channel = rows.options.channels[channel_index]
    is_valid = ~np.isnan(values[:, channel_index])
    if training_mask is not None:
        is_valid &= training_mask
    row_indices = np.flatnonzero(is_valid)
    if len(row_indices) < _MIN_ROWS_FOR_OUTLIER_TEST:
        return None
    excess, range_width = _compute_excess_over_robust_range(values[row_indices, channel_index])
    threshold_factor = 2 if len(row_indices) >= _MIN_ROWS_FOR_STRICT_THRESHOLD else 20
    is_outlier = excess > range_width * threshold_factor
    if targets is not None and not rows.options.is_classification:
        for target in targets.T:
            target_excess, target_range_width = _compute_excess_over_robust_range(target[row_indices])
            is_outlier &= ~(target_excess > target_range_width / 2)
    if not 0 < is_outlier.sum() <= max(1, _MAX_OUTLIER_FRACTION * len(row_indices)):
        return None
    row_index = int(row_indices[np.where(is_outlier, excess, 0).argmax()])
    value = f"{values[row_index, channel_index]:.15g}"
    suggested_span = f"span = {{ {json.dumps(channel, ensure_ascii=False)} = {range_width or 1:.6g} }}"
    return (
        f"{rows.format_row_location(row_index)}, column {channel!r}: {value} is a single-sample outlier that would "
        f"determine the channel's span. If it is not a reading, add {value} to `missing`. Otherwise set the span "
        f"explicitly; without outliers it is `{suggested_span}`."
    )


def _compute_excess_over_robust_range(values: Floats) -> tuple[Floats, float]:
    """Return the distance of each value outside the robust range, and the width of that range.

    The robust range extends to the lowest and highest levels that two adjacent samples both reach.
    """
    low = np.fmin.reduce(np.maximum(values[1:], values[:-1]))
    high = np.fmax.reduce(np.minimum(values[1:], values[:-1]))
    # That range is empty for alternating values, so it is extended to the interquartile range.
    quartiles = pd.Series(values).quantile([0.25, 0.75]).to_numpy()
    low, high = np.fmin(low, quartiles[0]), np.fmax(high, quartiles[1])
    return np.maximum(low - values, values - high), float(high - low)


def _parse_per_channel_option(
    option: PerChannelOption, channels: list[str], key: str, extra_names: tuple[str, ...] = ()
) -> Floats:
    """Return one number per channel, with NaN for channels that a table omits.

    `extra_names` are suggested, in addition to `channels`, for an unknown name.
    """
    if isinstance(option, dict):
        for name in option.keys() - channels:
            raise build_unknown_name_error("channel", name, [*channels, *extra_names], where=f"`{key}`")
        is_valid = bool(np.isfinite([*option.values()]).all())
        numbers = [option.get(name, np.nan) for name in channels]
    elif isinstance(option, list):
        is_valid = bool(np.isfinite(option).all()) and len(option) == len(channels)
        numbers = option
    else:
        is_valid = bool(np.isfinite(option))
        numbers = [option]
    if not is_valid:
        raise _build_per_channel_error(option, channels, key)
    return np.full(len(channels), numbers, float)


def _build_per_channel_error(option: PerChannelOption, channels: list[str], key: str) -> SensorRobustError:
    alternative = (", or { first = N } for the mean of the first N rows") if key == "baseline" else ""
    return SensorRobustError(
        f"`{key}` must have a finite number for each of {len(channels)} channels, got {option!r}. Use one number, or "
        f"a list or table with one number per channel{alternative}."
    )


def compute_baseline(
    option: PerChannelOption | None, values: Floats, sequence_starts: Indices, channels: list[str]
) -> Floats | None:
    """Return the baseline with shape (channels,), or (rows, channels) if `option` is `{ first = N }`."""
    if option is None:
        return None
    if isinstance(option, dict) and list(option) == ["first"]:
        row_count = option["first"]
        if not (row_count >= 1 and float(row_count).is_integer()):
            raise SensorRobustError(f"`baseline.first` must be a positive integer number of rows, got {row_count:g}.")
        return _average_first_readings(values, sequence_starts, row_count)
    baseline = _parse_per_channel_option(option, channels, "baseline", ("first",))
    if np.isnan(baseline).any():
        raise _build_per_channel_error(option, channels, "baseline")
    return baseline


def _average_first_readings(values: Floats, sequence_starts: Indices, reading_count: float) -> Floats:
    """Return, for each row, the mean of the first `reading_count` non-NaN readings of its sequence."""
    sequence_lengths = np.diff(sequence_starts, append=len(values))
    baseline = np.empty_like(values)
    for channel_index, channel_values in enumerate(values.T):
        is_valid = ~np.isnan(channel_values)
        preceding_counts = is_valid.cumsum() - is_valid
        rank_in_sequence = preceding_counts - np.repeat(preceding_counts[sequence_starts], sequence_lengths)
        is_included = is_valid & (rank_in_sequence < reading_count)
        means = compute_segment_means(np.where(is_included, channel_values, np.nan), sequence_starts)
        baseline[:, channel_index] = np.repeat(means, sequence_lengths)
    return baseline
