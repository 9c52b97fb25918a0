"""Separate a channel's noise from its drift and its daily cycle, and measure the autocorrelation of the noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._types.timeline import Floats, Indices
from ..autocorrelation import BIN_COUNT, compute_bin_starts, estimate_correlation_length

_BIN_COUNTS = (
    BIN_COUNT,
    BIN_COUNT // 4,
)  # Wider bins show a weaker slow component, and the median cancels their noise.
_BACKFITTING_ITERATIONS = 4
_MIN_NET_SLOPE_FRACTION = 0.8  # Eight independent normal slopes exceed it with a probability of about 6 %.
_RELATIVE_RESIDUAL_TOLERANCE = 1e-4  # Smaller residuals come from the ridge penalty and from rounding.


@dataclass(frozen=True, eq=False)
class PeriodSample:
    """The sampled rows of the reference or of one period."""

    indices: Indices
    """Ascending indices into the sampled rows of all periods."""
    ranks: Indices
    """Consecutive integers from 0. The rows of one exposure have correlated errors, so they share a rank."""
    length: float
    """The number of rows, or of exposures, that the sample represents."""
    positions: Floats
    """Each row's elapsed time, or its exposure's index. Unlike `ranks`, it advances over omitted rows."""
    hours: Indices | None
    """Each row's hour of the day, or None if the periods do not consist of whole days."""

    @property
    def rank_count(self) -> int:
        return int(self.ranks[-1]) + 1


class _PeriodResiduals:
    """One sample's readings, after regression on its own offset and gain."""

    def __init__(self, sample: PeriodSample, predictions: Floats, readings: Floats) -> None:
        self.sample = sample
        is_finite = np.isfinite(predictions + readings)[sample.indices]
        indices = sample.indices[is_finite]
        self.ranks = sample.ranks[is_finite]
        self.hours = None if sample.hours is None else sample.hours[is_finite]
        self.gain_regressor = predictions[indices] - predictions[indices].mean()
        self.tolerance = _RELATIVE_RESIDUAL_TOLERANCE * readings[indices].std()
        positions = sample.positions[is_finite]
        level_regressors = np.column_stack([np.ones(len(indices)), self.gain_regressor])
        table = np.column_stack([readings[indices], positions, positions * self.gain_regressor])
        table -= level_regressors @ np.linalg.lstsq(level_regressors, table)[0]
        self.values, self.trend_regressors = table[:, 0], table[:, 1:]

    def estimate_correlation_lengths(self, noise: Floats, bin_length: float) -> list[float]:
        """Return the correlation lengths of the rows' influence on the offset and on the gain."""
        if noise.std() <= self.tolerance:
            return [0.0, 0.0]
        sample = self.sample
        bin_starts = compute_bin_starts(sample.rank_count, round(sample.length / bin_length))
        bin_indices = np.searchsorted(bin_starts, self.ranks, side="right") - 1
        noise = noise - noise.mean()
        return [
            estimate_correlation_length(np.bincount(bin_indices, influences)) * sample.length / len(bin_starts)
            for influences in (noise, noise * self.gain_regressor)
        ]


def estimate_noise_correlation_length(samples: Sequence[PeriodSample], predictions: Floats, readings: Floats) -> float:
    """Return the correlation length of the noise in `readings`, in the unit of `PeriodSample.length`."""
    is_finite = np.isfinite(predictions + readings)
    periods = [_PeriodResiduals(sample, predictions, readings) for sample in samples if is_finite[sample.indices].any()]
    if not periods:
        return 0.0
    noises = _remove_trend_and_daily_cycle(periods)
    min_length = min(period.sample.length for period in periods)
    lengths = [
        [period.estimate_correlation_lengths(noise, min_length / bin_count) for bin_count in _BIN_COUNTS]
        for period, noise in zip(periods, noises, strict=True)
    ]
    # The median ignores a period in which the drift is a step.
    return float(np.median(lengths, axis=0).max())


def _remove_trend_and_daily_cycle(periods: Sequence[_PeriodResiduals]) -> list[Floats]:
    """The trend is the signal, and the cycle averages out over whole days. Neither is autocorrelated noise."""
    trends = [np.zeros(len(period.values)) for period in periods]
    for _ in range(_BACKFITTING_ITERATIONS):
        cycles = _fit_daily_cycle(periods, trends)
        trends = _fit_trends(periods, cycles)
    return [period.values - trend - cycle for period, trend, cycle in zip(periods, trends, cycles, strict=True)]


def _fit_daily_cycle(periods: Sequence[_PeriodResiduals], trends: Sequence[Floats]) -> list[Floats]:
    """Return each row's median residual at its hour of the day, over all `periods`."""
    hours_by_period = [period.hours for period in periods if period.hours is not None]
    if not hours_by_period:
        return [np.zeros(len(period.values)) for period in periods]
    all_hours = np.concatenate(hours_by_period)
    residuals = np.concatenate([period.values - trend for period, trend in zip(periods, trends, strict=True)])
    medians = np.zeros(all_hours.max() + 1)
    for hour in np.unique(all_hours):
        medians[hour] = np.median(residuals[all_hours == hour])
    return [medians[hours] for hours in hours_by_period]


def _fit_trends(periods: Sequence[_PeriodResiduals], cycles: Sequence[Floats]) -> list[Floats]:
    """Return the linear trends of offset and gain. Slopes that cancel between periods are slow noise."""
    slopes = np.array(
        [
            np.linalg.lstsq(period.trend_regressors, period.values - cycle)[0]
            for period, cycle in zip(periods, cycles, strict=True)
        ]
    )
    is_monotonic = np.abs(slopes.sum(axis=0)) > _MIN_NET_SLOPE_FRACTION * np.abs(slopes).sum(axis=0)
    slopes = np.where(is_monotonic, slopes, np.median(slopes, axis=0))
    return [period.trend_regressors @ period_slopes for period, period_slopes in zip(periods, slopes, strict=True)]
