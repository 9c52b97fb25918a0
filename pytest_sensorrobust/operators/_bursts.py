"""Select random runs of consecutive rows, for the option `burst`."""

import math
from datetime import timedelta
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.durations import duration_seconds
from .._types.errors import SensorRobustError
from .._types.time_steps import MICROSECONDS_PER_SECOND, convert_to_microseconds
from .._types.time_window import normalise_duration
from .._types.timeline import Indices, Timeline
from ._window import compute_elapsed_seconds, validate_clock


class Bursts(NamedTuple):
    """The rows of the selected bursts."""

    rows: Indices
    ranks: Indices
    """For each of `rows`: the rank of its burst in a random order that does not depend on the level."""


def parse_burst(value: object) -> int | str:
    """Return a row count, or a duration as normalised text."""
    if isinstance(value, str | timedelta):
        try:
            return normalise_duration(value, "burst")
        except SensorRobustError:  # Its message offers a number of seconds, which is a row count here.
            pass
    elif isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1:
        return int(value)
    raise SensorRobustError(
        f'`burst` must be an integer row count of at least 1, or a duration such as "30s" or "5min", got {value!r}.'
    )


def count_rows(level: float, row_count: int) -> int:
    """Return the fraction `level` of `row_count`, rounded up."""
    return math.ceil(round(level * row_count, 9))


def select_bursts(
    timeline: Timeline,
    candidate_rows: Indices,
    is_effective: NDArray[np.bool_],
    level: float,
    burst: int | str,
    generator: np.random.Generator,
) -> Bursts:
    """Select whole bursts that cover the fraction `level` of `candidate_rows`, and a row of the mask `is_effective`."""
    if isinstance(burst, str):
        validate_clock(timeline, "burst", burst)
    if not level or not len(candidate_rows):
        return Bursts(candidate_rows[:0], candidate_rows[:0])
    if isinstance(burst, str):
        positions = convert_to_microseconds(compute_elapsed_seconds(timeline)[candidate_rows])
        positions -= positions.min()
        length = round(duration_seconds(burst, "burst") * MICROSECONDS_PER_SECOND)
    else:
        positions, length = np.arange(len(candidate_rows)), min(burst, len(candidate_rows))
    ranks = _rank_bursts(positions, length, generator)
    last_rank = np.searchsorted(np.bincount(ranks).cumsum(), count_rows(level, len(ranks)))
    is_selected = ranks <= last_rank
    effective_ranks = ranks[is_effective[candidate_rows]]
    if len(effective_ranks):  # Any level above 0 must change a tested row.
        is_selected |= ranks == effective_ranks.min()
    return Bursts(candidate_rows[is_selected], ranks[is_selected])


def _rank_bursts(positions: NDArray[np.int64], length: int, generator: np.random.Generator) -> Indices:
    """Divide `positions` into bursts of `length` at a random phase, and return the rank of each position's burst."""
    extent = int(positions.max()) + 1
    phase = int(generator.integers(min(2 * length, max(extent - length, 0) + 1)))
    slots = (positions - phase) // length
    first_indices = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
    slots = slots[first_indices]
    # Even slots come first, so that bursts do not merge while there is room. Those that an edge truncates come last.
    is_truncated = (phase + slots * length < 0) | (phase + (slots + 1) * length > extent)
    order = np.argsort(np.where(is_truncated, 2, slots % 2) + generator.random(len(slots)))
    ranks = np.empty(len(slots), np.intp)
    ranks[order] = np.arange(len(slots))
    return ranks.repeat(np.diff(first_indices, append=len(positions)))
