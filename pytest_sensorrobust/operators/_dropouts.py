"""Readings that stop being updated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.options import parse_finite_number
from .._types.perturbation import Channel, Operator
from .._types.timeline import Floats, Indices
from ._bursts import count_rows, parse_burst, select_bursts
from ._window import list_window_slices


@dataclass(frozen=True)
class _StuckOptions:
    value: float | None = None

    def __post_init__(self) -> None:
        if self.value is not None:
            parse_finite_number(self.value, "`value` of stuck_channel")


@dataclass(frozen=True)
class _LostSampleOptions:
    burst: Any = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "burst", parse_burst(self.burst))


def _forward_fill_rows(values: Floats, rows: Indices | NDArray[np.bool_]) -> Floats:
    """Replace `rows` with the last reading before them. NaN values are kept, so that the scored rows do not change."""
    is_missing = np.isnan(values)
    source_rows = np.where(is_missing, 0, np.arange(len(values)))
    source_rows[rows] = 0
    return np.where(is_missing, np.nan, values[np.maximum.accumulate(source_rows)])


def _mark_changing_rows(channel: Channel) -> NDArray[np.bool_]:
    """Return a mask of the tested rows that differ from the previous reading, which a forward fill would change."""
    valid_rows = np.flatnonzero(~np.isnan(channel.values))
    readings = channel.values[valid_rows]
    is_changing = np.zeros(len(channel.values), bool)
    is_changing[valid_rows[1:]] = readings[1:] != readings[:-1]
    return is_changing & channel.tested_mask


def _apply_stuck_channel(channel: Channel, level: float, options: _StuckOptions) -> Floats:
    values = channel.values
    if not level:
        return values.copy()
    is_valid = ~np.isnan(values)
    if options.value is not None:
        is_stuck = _mark_stuck_rows(channel, level, channel.tested_mask & (values != options.value))
        return np.where(is_stuck & is_valid, options.value, values)
    is_stuck = _mark_stuck_rows(channel, level, _mark_changing_rows(channel))
    is_stuck[: is_valid.argmax() + 1] = False  # The first reading has no previous one.
    if channel.in_window is not None:
        for rows in list_window_slices(channel):
            # A window that opens a sequence holds its own first reading, and not one from before the restart.
            sequence_start = channel.starts[np.searchsorted(channel.starts, rows.start, side="right") - 1]
            first_reading_row = sequence_start + is_valid[sequence_start : rows.stop].argmax()
            if first_reading_row >= rows.start:
                is_stuck[first_reading_row] = False
    return _forward_fill_rows(values, is_stuck)


def _mark_stuck_rows(channel: Channel, level: float, is_changing: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of the last fraction `level` of the tested rows, or of each window, and of one changing row."""
    row_count = len(channel.values)
    if channel.in_window is None:
        blocks, is_counted = [slice(0, row_count)], channel.tested_mask
    else:
        blocks, is_counted = list_window_slices(channel), ~np.isnan(channel.values)
    is_stuck = np.zeros(row_count, bool)
    for block in blocks:
        changing_indices = np.flatnonzero(is_changing[block])
        if not len(changing_indices):
            continue
        counted_indices = np.flatnonzero(is_counted[block])
        stuck_row_count = max(count_rows(level, len(counted_indices)), 1)
        # Any level above 0 must change a tested row.
        start_index = min(counted_indices[-stuck_row_count], changing_indices[-1])
        is_stuck[block][start_index:] = True
    return is_stuck


def _apply_lost_samples(channel: Channel, level: float, options: _LostSampleOptions) -> Floats:
    row_count = len(channel.values)
    generator = channel.random(shared=True)
    is_droppable = ~np.isnan(channel.values)
    is_droppable[1:] &= ~np.isnan(channel.values[:-1])
    is_droppable[channel.starts] = False  # The first row of a sequence has no previous reading.
    is_effective = is_droppable & _mark_changing_rows(channel)
    if options.burst == 1:
        shuffled_rows = generator.permutation(row_count)
        if channel.in_window is not None:
            shuffled_rows = shuffled_rows[channel.in_window[shuffled_rows]]
        dropped_rows = shuffled_rows[: count_rows(level, len(shuffled_rows))]
        if level:  # Any level above 0 must change a tested row.
            dropped_rows = np.append(dropped_rows, shuffled_rows[is_effective[shuffled_rows]][:1])
    else:
        is_candidate = np.ones(row_count, bool)  # Independent of the values, so that all channels lose the same rows.
        is_candidate[channel.starts] = False
        if channel.in_window is not None:
            is_candidate &= channel.in_window
        candidate_rows = np.flatnonzero(is_candidate)
        dropped_rows, _ = select_bursts(channel.timeline, candidate_rows, is_effective, level, options.burst, generator)
    return _forward_fill_rows(channel.values, dropped_rows[is_droppable[dropped_rows]])


stuck_channel = Operator(
    name="stuck_channel",
    summary="The reading freezes for the last fraction `level` of the scored rows",
    apply=_apply_stuck_channel,
    options=_StuckOptions,
    bounds=(0, 1),
)
lost_samples = Operator(
    name="lost_samples",
    summary="A fraction `level` of the samples is lost, and the last reading is repeated",
    apply=_apply_lost_samples,
    options=_LostSampleOptions,
    bounds=(0, 1),
)
