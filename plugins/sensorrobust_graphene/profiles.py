"""The ozone profiles. Each split has separate sub-profiles, which each run concatenates in a different order."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import chain, cycle

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Floats

MIN_PPB = 10.0
MAX_PPB = 100.0
HOLD_ROW_BOUNDS = (5, 11)
RISE_ROWS = 2
PLUME_FRACTION = 0.75
PRE_EXPOSURE_PPB = np.repeat([MAX_PPB, 0.0], [1800, 1800])
"""Ten hours of ozone, then ten of clean air."""


@dataclass(frozen=True, kw_only=True)
class Split:
    """A data set of the paper's size, made of runs that each start from a clean surface."""

    random_stream: int
    row_count: int
    rows_per_run: int
    subprofile_count: int
    skew: float
    """Levels are uniform samples raised to this power, so values above 1 skew them towards `MIN_PPB`."""


SPLITS = {
    "train": Split(random_stream=0, row_count=11_391, rows_per_run=3_797, subprofile_count=160, skew=1.4),
    "validation": Split(random_stream=1, row_count=3_444, rows_per_run=3_444, subprofile_count=60, skew=1.4),
    "test": Split(random_stream=2, row_count=3_444, rows_per_run=3_444, subprofile_count=60, skew=1.0),
}


def build_run_profile(split: Split, run_index: int) -> Floats:
    """Return the concentration in ppb for each row of a run. It does not depend on the sensor's seed."""
    subprofiles = _build_subprofiles(split)
    rng = np.random.default_rng([split.random_stream, 1, run_index])
    permutation_count = math.ceil(split.rows_per_run / sum(map(len, subprofiles)))
    order = np.concatenate([rng.permutation(len(subprofiles)) for _ in range(permutation_count)])
    return np.concatenate([subprofiles[index] for index in order])[: split.rows_per_run]


@cache
def _build_subprofiles(split: Split) -> list[Floats]:
    rng = np.random.default_rng([split.random_stream, 0])
    shape = split.subprofile_count, 5
    # Stratified sampling: one level from each quintile, so that every sub-profile covers the range.
    quantiles = rng.permuted((np.arange(5) + rng.random(shape)) / 5, axis=1)
    levels: Floats = MIN_PPB + (MAX_PPB - MIN_PPB) * quantiles**split.skew
    hold_rows = rng.integers(*HOLD_ROW_BOUNDS, shape, endpoint=True)
    plume_count = round(PLUME_FRACTION * split.subprofile_count)
    builders = chain([_build_plumes] * plume_count, cycle([_build_staircase, _build_steps]))
    return [
        builder(levels[index], hold_rows[index])
        for index, builder in zip(range(split.subprofile_count), builders, strict=False)
    ]


def _build_plumes(levels: Floats, hold_rows: NDArray[np.int64]) -> Floats:
    """Rise to each of `levels` in `RISE_ROWS`, then fall back to `MIN_PPB` in `hold_rows`."""
    stop_rows = np.cumsum(hold_rows + RISE_ROWS)
    knot_count = 2 * len(levels) + 1
    knot_rows, knot_ppb = np.zeros(knot_count), np.full(knot_count, MIN_PPB)
    knot_rows[1::2] = stop_rows - hold_rows
    knot_rows[2::2] = stop_rows
    knot_ppb[1::2] = levels
    return np.interp(np.arange(stop_rows[-1]), knot_rows, knot_ppb)


def _build_staircase(levels: Floats, hold_rows: NDArray[np.int64]) -> Floats:
    return _build_steps(np.sort(levels)[[0, 2, 4, 3, 1]], hold_rows)


def _build_steps(levels: Floats, hold_rows: NDArray[np.int64]) -> Floats:
    return np.concatenate([np.full(hold_rows[-1], MIN_PPB), np.repeat(levels, hold_rows)])
