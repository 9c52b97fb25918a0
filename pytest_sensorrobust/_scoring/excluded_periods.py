"""Find the averaging periods that are incomplete only because rows are excluded on purpose."""

import numpy as np
from numpy.typing import NDArray

from .._pipeline.ages import compute_period_seconds
from .._types.durations import duration_seconds
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Indices, mark_members
from .slices import Partition


def mark_excused_rows(
    partition: Partition, candidates: Indices, rows: Indices, calibration_rows: Indices
) -> NDArray[np.bool_]:
    """Return a mask of the `rows`, all in incomplete periods, whose period the excluded time would complete.

    That is the time which `where` excludes, and that of `calibration_rows`. `candidates` are the raw rows of one unit,
    and include `rows`.
    """
    excluded = partition.timeline.excluded
    if excluded is None and not len(calibration_rows):
        return np.zeros(len(rows), bool)
    candidates = np.union1d(candidates, calibration_rows)
    durations = partition.timeline.durations[candidates] / MICROSECONDS_PER_SECOND
    before = after = np.zeros(len(candidates))
    if excluded is not None:
        before, after = (values[candidates] / MICROSECONDS_PER_SECOND for values in (excluded.before, excluded.after))
    period_seconds = duration_seconds(partition.scoring.average, "average")
    period_indices = partition.assign_averaging_periods(candidates)
    starts = compute_period_seconds(partition.truth, candidates) % period_seconds
    if partition.truth.stamp == "end":
        starts = np.ceil(starts * 1000) / 1000 - durations
    after = np.minimum(after, period_seconds - starts - durations).clip(0)
    # The excluded time between two rows must not count for both.
    counted_until = np.where(np.diff(period_indices, prepend=-1), 0, np.roll(starts + durations + after, 1))
    before = np.minimum(before, starts - counted_until).clip(0)
    excluded_seconds = np.bincount(
        period_indices, before + after + durations * mark_members(candidates, calibration_rows)
    )
    indices = np.searchsorted(candidates, rows)
    scored_seconds = np.bincount(period_indices[indices], durations[indices], len(excluded_seconds))
    is_excused = (excluded_seconds > 0) & (scored_seconds + excluded_seconds >= partition.min_complete_seconds)
    return is_excused[period_indices[indices]]
