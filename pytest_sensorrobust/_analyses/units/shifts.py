"""Measured changes of channels, expressed as levels of the drift operators."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..._types.signals import Signals
from ..._types.timeline import Floats, Indices

_MAX_BASELINE_DISTANCE = 3.0  # In spans.
_MAX_OVERSTATEMENT_FACTOR = 3.0


@dataclass(frozen=True, eq=False)
class Shifts:
    """Each channel's change from its reference. A case is a unit or a period; the levels are (cases, channels)."""

    additive: Floats
    multiplicative: Floats
    """NaN where it could not be measured."""
    is_gain_about_mean: NDArray[np.bool_]
    """A mask of the channels whose gain acts around their mean reading. multiplicative_drift would overstate it."""


def decompose_shifts(mean_shifts: Floats, gain_changes: Floats, baseline_distances: Floats) -> Shifts:
    """Decompose a change into the levels of additive_drift and multiplicative_drift.

    `mean_shifts` is the change of the mean reading, and `baseline_distances` is the mean reading minus the baseline.
    Both are in spans.
    """
    finite_gain_changes = np.nan_to_num(gain_changes)
    gain_effects = finite_gain_changes * baseline_distances
    additive = mean_shifts - gain_effects
    # Far from the baseline, a gain change comes with an offset that cancels it. Independent ranges would add the two.
    independent_effects = compute_max_abs(additive) + compute_max_abs(gain_effects)
    actual_effects = compute_max_abs(np.abs(mean_shifts) + np.abs(finite_gain_changes) / 2)
    is_far_from_baseline = compute_max_abs(baseline_distances) > _MAX_BASELINE_DISTANCE
    is_overstated = is_far_from_baseline & (independent_effects > _MAX_OVERSTATEMENT_FACTOR * actual_effects)
    return Shifts(np.where(is_overstated, mean_shifts, additive), gain_changes, is_overstated)


def compute_max_abs(table: Floats) -> Floats:
    """Return each column's maximum absolute value, ignoring NaN; 0 for a column without values."""
    return np.fmax.reduce(np.abs(table), axis=0, initial=0)


def get_positive_spans(signals: Signals) -> Floats:
    """Return each channel's span for use as a divisor: NaN where the span is not positive."""
    return np.where(signals.span > 0, signals.span, np.nan)


def compute_mean_baseline(signals: Signals, rows: Indices | slice) -> Floats | float:
    """Return the reading around which multiplicative_drift acts, averaged over `rows`."""
    if signals.baseline is None:
        return 0.0
    if signals.baseline.ndim == 1:
        return signals.baseline
    return np.ma.masked_invalid(signals.baseline[rows]).mean(0).filled(0)


@dataclass(frozen=True)
class CoveringRanges:
    """Ranges of levels that cover some shifts, rounded outwards to 0.01."""

    additive: tuple[float, float]
    multiplicative: tuple[float, float]
    multiplicative_channels: tuple[int, ...]
    """The indices of the channels to which `multiplicative` applies."""


def compute_covering_ranges(shifts: Shifts) -> CoveringRanges:
    """Return ranges that cover the `shifts` of all channels."""
    # A gain around the mean is covered by the offset that it causes at either end of the span.
    margins = np.where(shifts.is_gain_about_mean, np.abs(np.nan_to_num(shifts.multiplicative)) / 2, 0)
    additive_range = _compute_rounded_range(np.vstack([shifts.additive - margins, shifts.additive + margins]))
    channel_indices = np.flatnonzero(~shifts.is_gain_about_mean)
    low, high = _compute_rounded_range(shifts.multiplicative[:, channel_indices])
    return CoveringRanges(additive_range, (max(low, -1.0), high), tuple(channel_indices.tolist()))


def _compute_rounded_range(levels: Floats) -> tuple[float, float]:
    """Return the range of `levels` and 0, rounded outwards to 0.01."""
    low_percent = round(100 * float(np.fmin.reduce(levels, axis=None, initial=0)), 1)
    high_percent = round(100 * float(np.fmax.reduce(levels, axis=None, initial=0)), 1)
    return math.floor(low_percent) / 100, math.ceil(high_percent) / 100
