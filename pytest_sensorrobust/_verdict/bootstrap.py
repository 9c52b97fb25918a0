"""The confidence interval of the deciding value."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._analyses.autocorrelation import (
    BIN_COUNT,
    compute_bin_starts,
    compute_critical_value,
    estimate_correlation_length,
    select_block_layout,
)
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.quantities import Quantity, compute_relative_value
from .._scoring.slices import DataSlice
from .._types.metric import Metric
from .._types.timeline import Floats
from .result_table import LimitResult

_RESAMPLE_COUNT = 200
_MIN_ROWS = 25
Z_95 = 1.959964

type _Estimator = Callable[[list[slice]], float]
"""Computes the deciding value on the concatenation of some row ranges."""


class IntervalResult(NamedTuple):
    """Both fields are None for a quantity that is not a function of individual rows."""

    bounds: tuple[float, float] | None = None
    omission_reason: str | None = None


_UNDEFINED_RESULT = IntervalResult(omission_reason="the value is undefined on a subset of the rows")


def compute_bootstrap_interval(
    limit_result: LimitResult, point: EvaluatedPoint, data_slice: DataSlice
) -> IntervalResult:
    """Return a 95 % interval from a circular block bootstrap, with blocks sized from the autocorrelation."""
    quantity = limit_result.limit.quantity
    metric = quantity.metric
    if limit_result.error_message or metric is None or metric.name == "rows" or limit_result.limit.is_disabled:
        return IntervalResult()
    if metric.compute is None and not metric.is_row_wise:
        return IntervalResult()
    if quantity.mode in ("ratio", "drop") and _has_other_clean_rows(metric, point, data_slice):
        return IntervalResult(omission_reason="the model flags other rows without the perturbation")
    outputs, references = point.metrics.get_arguments(metric, data_slice)
    row_count = len(outputs)
    if row_count < _MIN_ROWS:
        return IntervalResult(omission_reason=f"the recording is too short: {row_count} of {_MIN_ROWS} required rows")
    estimator = _build_estimator(limit_result, point, data_slice)
    value = estimator([slice(None)])

    # Omitting each bin in turn gives its influence on the value, whatever the metric.
    bin_edges = np.append(compute_bin_starts(row_count, BIN_COUNT), row_count)
    subsets = ([slice(start), slice(stop, None)] for start, stop in pairwise(bin_edges))
    jackknife_estimates = _compute_estimates(estimator, subsets)
    if not np.isfinite(jackknife_estimates).all():
        return _UNDEFINED_RESULT
    if np.count_nonzero(~np.isclose(jackknife_estimates, value, rtol=1e-11, atol=0)) <= 1:
        # Resampling never exceeds an observed maximum, and never produces an error that was not observed.
        return IntervalResult(omission_reason="the value is a maximum, or does not vary between rows")
    binned_series = [value - jackknife_estimates]
    if point.evaluator.truth.task == "regression" and metric.output == "prediction":
        # An absolute or squared error hides most of a slow component, which the signed error shows.
        errors = outputs - references
        binned_series.append(np.add.reduceat(errors, bin_edges[:-1]) / np.diff(bin_edges))
    correlation_length = max(map(estimate_correlation_length, binned_series))
    layout = select_block_layout(len(jackknife_estimates), correlation_length, row_count)
    if layout is None:
        return IntervalResult(omission_reason="the recording is too short for the autocorrelation of its errors")

    block_count = layout.block_count
    block_lengths = np.diff(compute_bin_starts(row_count, block_count), append=row_count)
    random = np.random.default_rng(point.evaluator.sensor.seed)
    resamples = random.integers(row_count, size=(_RESAMPLE_COUNT, block_count))
    estimates = _compute_estimates(
        estimator, (_build_circular_ranges(starts, starts + block_lengths, row_count) for starts in resamples)
    )
    if not np.isfinite(estimates).all():
        return _UNDEFINED_RESULT
    # Percentiles alone ignore the bias and the uncertainty of a variance from few blocks.
    error_factor = layout.error_factor * math.sqrt(block_count / (block_count - 1))
    expansion_factor = error_factor * compute_critical_value(block_count, 0.05) / Z_95
    low, median, high = np.quantile(estimates, [0.025, 0.5, 0.975]).tolist()
    bounds = value + expansion_factor * (low - median), value + expansion_factor * (high - median)
    return IntervalResult(_clip_to_ideal(bounds, estimates, quantity))


def _has_other_clean_rows(metric: Metric, point: EvaluatedPoint, data_slice: DataSlice) -> bool:
    scored_slice, clean_slice = (
        cache.get_scored_slice(metric, data_slice) for cache in (point.metrics, point.metrics.clean)
    )
    return scored_slice is not clean_slice and not np.array_equal(scored_slice.indices, clean_slice.indices)


def _build_estimator(limit_result: LimitResult, point: EvaluatedPoint, data_slice: DataSlice) -> _Estimator:
    quantity = limit_result.limit.quantity
    metric = quantity.metric
    assert metric is not None
    compute_metric = metric.compute or _bind_series(metric, point, data_slice)
    predictions, references = point.metrics.get_arguments(metric, data_slice)
    clean_predictions, _ = point.metrics.clean.get_arguments(metric, data_slice)

    def compute_estimate(row_ranges: list[slice]) -> float:
        reference = _concatenate_ranges(references, row_ranges)
        estimate = float(compute_metric(_concatenate_ranges(predictions, row_ranges), reference))
        if quantity.mode == "regression":  # The report has no predictions, so its metric counts as fixed.
            full_value = point.metrics.get_value(metric, data_slice)
            return limit_result.value + compute_relative_value(quantity, estimate, full_value)
        if quantity.mode:
            clean_estimate = compute_metric(_concatenate_ranges(clean_predictions, row_ranges), reference)
            return compute_relative_value(quantity, estimate, clean_estimate)
        return estimate

    def compute_estimate_or_nan(row_ranges: list[slice]) -> float:
        try:
            with np.errstate(all="ignore"):
                return compute_estimate(row_ranges)
        except ArithmeticError:
            return math.nan

    return compute_estimate_or_nan


def _bind_series(
    metric: Metric, point: EvaluatedPoint, data_slice: DataSlice
) -> Callable[[NDArray[Any], NDArray[Any]], float]:
    """Return `metric.measure` as a function of resampled rows. Its options and its constant stay fixed."""
    measure, series = metric.measure, point.metrics.get_series(metric, data_slice)
    assert measure is not None
    return lambda predictions, reference: measure(replace(series, predictions=predictions, reference=reference))


def _compute_estimates(estimator: _Estimator, samples: Iterable[list[slice]]) -> Floats:
    return np.array([estimator(row_ranges) for row_ranges in samples])


def _concatenate_ranges(column: NDArray[Any], row_ranges: list[slice]) -> NDArray[Any]:
    return np.concatenate([column[row_range] for row_range in row_ranges])


def _build_circular_ranges(starts: Iterable[int], stops: Iterable[int], row_count: int) -> list[slice]:
    """Wrap the ranges that exceed `row_count`, so that every row is equally likely to be sampled."""
    row_ranges = []
    for start, stop in zip(starts, stops, strict=True):
        row_ranges.append(slice(start, stop))
        if stop > row_count:
            row_ranges.append(slice(stop - row_count))
    return row_ranges


def _clip_to_ideal(bounds: tuple[float, float], estimates: Floats, quantity: Quantity) -> tuple[float, float]:
    """Keep the expanded `bounds` from passing the metric's ideal value, as in a negative MAE or an accuracy above 1."""
    metric = quantity.metric
    assert metric is not None
    low, high = bounds
    if quantity.mode:
        return bounds
    if metric.worse == "higher" and estimates.min() >= metric.ideal:
        low = max(low, float(metric.ideal))
    if (metric.worse == "lower" or metric.output == "fault") and estimates.max() <= metric.ideal:
        high = min(high, float(metric.ideal))
    return low, high
