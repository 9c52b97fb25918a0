"""Reduce rows to a few hundred bins of time, so that a figure's size does not depend on the row count."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._types.timeline import Floats, Indices
from .._types.verdict import TimeBin, TimeSpan

BIN_COUNT = 300
_GAP_FACTOR = 1.5


class TimeBinner:
    """Bins the columns of rows that have the ascending times `seconds`, from 0."""

    def __init__(self, seconds: Floats, min_bin_rows: int = 1) -> None:
        self._seconds = seconds
        self._min_bin_rows = min_bin_rows
        self._bin_seconds = float(seconds[-1]) / BIN_COUNT or 1.0

    def bin_values(self, values: Floats, is_expected: NDArray[np.bool_] | None = None) -> list[list[TimeBin]]:
        """Return the bins of each run of rows between gaps. A value that is not finite is missing.

        A step over a bin that skips a row of `is_expected` is a gap, even if it is the median step.
        """
        is_finite = np.isfinite(values)
        seconds, values = self._seconds[is_finite], values[is_finite]
        if not len(values):
            return []
        is_gap = self._mark_gaps(seconds)
        if is_expected is not None:
            skips_row = np.diff(np.cumsum(is_expected & ~is_finite)[is_finite]) > 0
            is_gap |= skips_row & (np.diff(seconds) > self._bin_seconds)
        run_starts = np.flatnonzero(np.append(True, is_gap))

        # A run with too few rows shares its minimum and maximum with a neighbour, but the gap between them stays.
        bin_indices = np.minimum(np.floor(seconds / self._bin_seconds), BIN_COUNT - 1)
        pool_starts = np.concatenate(
            [
                start + self._select_starts(np.flatnonzero(np.diff(bin_indices[start:stop])) + 1, stop - start)
                for start, stop in pairwise([*self._select_starts(run_starts[1:], len(values)).tolist(), len(values)])
            ]
        )
        starts = np.union1d(pool_starts, run_starts)
        last_rows = np.append(starts[1:], len(values)) - 1
        pools = np.searchsorted(pool_starts, starts, side="right") - 1
        minima, maxima = np.minimum.reduceat(values, pool_starts), np.maximum.reduceat(values, pool_starts)
        table = np.column_stack([seconds[starts], seconds[last_rows], minima[pools], maxima[pools]])
        runs = np.split(table, np.searchsorted(starts, run_starts[1:]))
        return [[TimeBin(*row) for row in run.tolist()] for run in runs]

    def find_spans(self, mask: NDArray[np.bool_], is_present: NDArray[np.bool_] | None = None) -> list[TimeSpan]:
        """Return the times of the first and last row of each run in `mask`, among the rows in `is_present`.

        Runs that are less than one bin apart are joined.
        """
        seconds = self._seconds
        if is_present is not None:
            seconds, mask = seconds[is_present], mask[is_present]
        rows = np.flatnonzero(mask)
        if not len(rows):
            return []
        is_interrupted = (np.diff(rows) > 1) | self._mark_gaps(seconds)[rows[:-1]]
        is_break = is_interrupted & (np.diff(seconds[rows]) > self._bin_seconds)
        first_rows, last_rows = rows[np.append(True, is_break)], rows[np.append(is_break, True)]
        return list(zip(seconds[first_rows].tolist(), seconds[last_rows].tolist(), strict=True))

    def _mark_gaps(self, seconds: Floats) -> NDArray[np.bool_]:
        """Return a mask of the steps over a bin and well over the median step, so a sparse reference has no gaps."""
        steps = np.diff(seconds)
        if not len(steps):
            return np.zeros(0, bool)
        return steps > max(self._bin_seconds, _GAP_FACTOR * float(np.median(steps)))

    def _select_starts(self, candidates: Indices, row_count: int) -> Indices:
        """Return 0, and those of `candidates` that leave `min_bin_rows` in each part."""
        starts = [0]
        for candidate in candidates.tolist():
            if min(candidate - starts[-1], row_count - candidate) >= self._min_bin_rows:
                starts.append(candidate)
        return np.array(starts)
