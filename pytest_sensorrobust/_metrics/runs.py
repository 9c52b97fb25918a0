"""Runs of consecutive rows, and the blocks and groups that contain them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.timeline import Indices

type Mask = NDArray[np.bool_]

_MAX_INDEX = np.iinfo(np.intp).max


class Runs(NamedTuple):
    """Ascending, non-overlapping, half-open ranges of rows."""

    starts: Indices
    stops: Indices

    @classmethod
    def from_mask(cls, mask: Mask, split_indices: Indices) -> Runs:
        """Return the runs of true values in `mask`, split before each row in `split_indices`."""
        is_boundary = np.ones(len(mask) + 1, bool)
        np.not_equal(mask[1:], mask[:-1], out=is_boundary[1:-1])
        is_boundary[split_indices] = True
        boundaries = np.flatnonzero(is_boundary)
        is_true_run = mask[boundaries[:-1]]
        return cls(boundaries[:-1][is_true_run], boundaries[1:][is_true_run])

    def expand_values[T: np.generic](self, run_values: NDArray[T], row_count: int) -> NDArray[T]:
        """Return an array with the value of its run for each row, and zero for rows outside every run."""
        block_values = np.zeros(2 * len(run_values) + 1, run_values.dtype)
        block_values[1::2] = run_values
        bounds = np.empty(len(block_values) + 1, np.intp)
        bounds[0], bounds[1:-1:2], bounds[2:-1:2], bounds[-1] = 0, self.starts, self.stops, row_count
        return block_values.repeat(bounds[1:] - bounds[:-1])

    def to_mask(self, row_count: int) -> Mask:
        return self.expand_values(np.ones(len(self.starts), bool), row_count)

    def mark_contained(self, rows: Indices) -> Mask:
        """Return a mask of the `rows` that lie in a run."""
        return self.starts.searchsorted(rows, side="right") > self.stops.searchsorted(rows, side="right")

    def find_first_overlap(self, other: Runs) -> Indices:
        """Return the first row of each run that is also in `other`, or the run's stop if there is none."""
        next_run_indices = np.searchsorted(other.stops, self.starts, side="right")
        next_starts = np.concatenate([other.starts, [_MAX_INDEX]])[next_run_indices]
        return np.minimum(np.maximum(next_starts, self.starts), self.stops)


def find_block_bounds(rows: Indices, block_starts: Indices, row_count: int) -> tuple[Indices, Indices]:
    """Return the start and the stop of the block, such as a sequence, that contains each of `rows`."""
    next_block_indices = np.searchsorted(block_starts, rows, side="right")
    return block_starts[next_block_indices - 1], np.concatenate([block_starts, [row_count]])[next_block_indices]


def find_indices_in_group(rows: Indices, group_rows: Indices | None) -> Indices:
    """Return the indices of those ascending `rows` that are in `group_rows`, or all indices if that is None."""
    if group_rows is None:
        return np.arange(len(rows))
    start, stop = np.searchsorted(rows, [group_rows[0], group_rows[-1] + 1])
    candidates = rows[start:stop]
    return start + np.flatnonzero(group_rows[np.searchsorted(group_rows, candidates)] == candidates)
