"""A block jackknife of the regression of each period's readings on those predicted from the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._types.timeline import Floats, Indices
from ..autocorrelation import BlockLayout, select_block_layout
from .conditional_model import DesignMatrix
from .residual_noise import PeriodSample, estimate_noise_correlation_length


@dataclass(frozen=True, eq=False)
class ChannelJackknife:
    """Compares the `readings` of one channel in each of `periods` with those in `reference`."""

    design_matrix: DesignMatrix
    readings: Floats
    reference: PeriodSample
    periods: Sequence[PeriodSample]

    @cached_property
    def predictions(self) -> Floats:
        return self._predict_readings(self.reference.indices)

    def select_block_layouts(self) -> list[BlockLayout | None]:
        """Return the blocks of each period: None if it, or the reference, is too short for an interval."""
        samples = [self.reference, *self.periods]
        correlation_length = estimate_noise_correlation_length(samples, self.predictions, self.readings)
        return [
            select_block_layout(
                min(self.reference.length, period.length),
                correlation_length,
                min(self.reference.rank_count, period.rank_count),
            )
            for period in self.periods
        ]

    def fit_replicates(self, layouts: Sequence[BlockLayout | None]) -> list[Floats]:
        """Return, for each period, the result of `fit_line` without each block, with shape (blocks, 3)."""
        block_counts = [layout.block_count if layout else 0 for layout in layouts]
        replicates = [np.empty((block_count, 3)) for block_count in block_counts]
        for block_count in set(block_counts):
            for block_index in range(block_count):
                predictions = self._predict_readings(_omit_block(self.reference, block_index, block_count))
                for period, line_fits in zip(self.periods, replicates, strict=True):
                    if len(line_fits) == block_count:
                        retained = _omit_block(period, block_index, block_count)
                        line_fits[block_index] = fit_line(predictions[retained], self.readings[retained])
        return replicates

    def _predict_readings(self, training_indices: Indices) -> Floats:
        weights = np.zeros(len(self.readings))
        weights[training_indices] = np.isfinite(self.readings[training_indices])
        return self.design_matrix.compute_fitted_values(self.readings, weights)


def _omit_block(sample: PeriodSample, block_index: int, block_count: int) -> Indices:
    return sample.indices[sample.ranks * block_count // sample.rank_count != block_index]


def fit_line(predictions: Floats, readings: Floats) -> tuple[float, float, float]:
    """Regress `readings` on `predictions`. Return the mean difference, the slope − 1, and R²."""
    is_finite = np.isfinite(predictions + readings)
    if not is_finite.any():
        return np.nan, np.nan, np.nan
    predictions, readings = predictions[is_finite], readings[is_finite]
    mean_difference = float(readings.mean() - predictions.mean())
    x, y = predictions - predictions.mean(), readings - readings.mean()
    xx, xy, yy = x @ x, x @ y, y @ y
    if not xx > 1e-12 * yy:
        return mean_difference, np.nan, np.nan
    with np.errstate(all="ignore"):
        return mean_difference, float(xy / xx - 1), float(xy**2 / (xx * yy))


def compute_jackknife_error(estimates: Floats, layout: BlockLayout | None) -> float:
    """Return the standard error from the leave-one-block-out `estimates`, or NaN without a `layout`."""
    if layout is None:
        return np.nan
    return float(layout.error_factor * np.sqrt(layout.block_count - 1) * estimates.std())
