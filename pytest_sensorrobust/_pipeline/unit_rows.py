"""Split a sensor's rows by unit for the operators, in an order that is independent of file and unit names."""

import zlib
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.signals import Signals, Truth
from .._types.timeline import Floats, Indices, Timeline, remap_starts, split_by_unit

_FINGERPRINT_ROW_COUNT = 1000


@dataclass(frozen=True, eq=False)
class UnitRows:
    """The rows of one unit."""

    rows: slice | Indices
    timeline: Timeline
    under_test_mask: NDArray[np.bool_]
    scored_mask: NDArray[np.bool_]
    """Shape (rows, gases)."""
    training_mask: NDArray[np.bool_] | None
    target_names: tuple[str, ...]
    """The gas of each column of `scored_mask`. Empty if the sensor has no targets."""
    fingerprint: tuple[int, ...] = ()
    """Extends the operators' seed, so that each unit of a fleet has an independent random stream."""


def split_unit_rows(
    truth: Truth,
    signals: Signals,
    is_included: NDArray[np.bool_],
    under_test_mask: NDArray[np.bool_],
    scored_mask: NDArray[np.bool_],
) -> list[UnitRows]:
    """Split the included rows by unit, and sort each unit's files by first timestamp, then by a checksum."""
    timeline = truth.build_timeline(signals)
    target_names = () if truth.targets is None else tuple(truth.names)

    def build_unit(rows: slice | Indices, unit_timeline: Timeline, fingerprint: tuple[int, ...] = ()) -> UnitRows:
        training_mask = None if truth.is_training is None else make_read_only(truth.is_training[rows])
        masks = make_read_only(under_test_mask[rows]), make_read_only(scored_mask[rows]), training_mask
        return UnitRows(rows, unit_timeline, *masks, target_names, fingerprint)

    if not truth.units and len(timeline.file_starts) == 1 and timeline.size and is_included.all():
        return [build_unit(slice(0, timeline.size), _make_timeline_read_only(timeline))]
    units = []
    for unit_name, unit_slice in split_by_unit(truth.units, timeline.size).items():
        start, stop = unit_slice.start, unit_slice.stop
        if unit_name is not None and not under_test_mask[unit_slice].any():
            continue
        file_bounds = [*_select_starts(timeline.file_starts, start, stop).tolist(), stop]
        file_slices = list(map(slice, file_bounds, file_bounds[1:]))
        sorted_slices = file_slices
        if len(file_slices) > 1:
            sorted_slices = sorted(file_slices, key=partial(_compute_file_sort_key, timeline, signals, is_included))
        indices = np.concatenate([np.arange(file_slice.start, file_slice.stop) for file_slice in sorted_slices])
        rows: slice | Indices = unit_slice
        if sorted_slices != file_slices or not is_included[unit_slice].all():
            rows = indices = indices[is_included[indices]]
        if not len(indices):
            continue
        fingerprint: tuple[int, ...] = ()
        if unit_name is not None:
            fingerprint = (_compute_checksum(signals.values[indices[:_FINGERPRINT_ROW_COUNT]]),)
        find_starts = partial(_find_block_starts, rows=indices, is_ascending=sorted_slices == file_slices)
        unit_timeline = Timeline(
            size=len(indices),
            time=None if timeline.time is None else make_read_only(timeline.time[rows]),
            starts=find_starts(timeline.starts),
            sequence_starts=find_starts(timeline.sequence_starts),
            file_starts=find_starts(timeline.file_starts),
            units={} if unit_name is None else {unit_name: 0},
        )
        units.append(build_unit(rows, unit_timeline, fingerprint))
    return units


def _make_timeline_read_only(timeline: Timeline) -> Timeline:
    return Timeline(
        size=timeline.size,
        time=None if timeline.time is None else make_read_only(timeline.time),
        starts=make_read_only(timeline.starts),
        sequence_starts=make_read_only(timeline.sequence_starts),
        file_starts=make_read_only(timeline.file_starts),
    )


def _find_block_starts(start_indices: Indices, rows: Indices, *, is_ascending: bool) -> Indices:
    """Return the indices into `rows` at which a block of `start_indices` begins."""
    if is_ascending:
        return make_read_only(remap_starts(start_indices, rows))
    block_indices = np.searchsorted(start_indices, rows, side="right")
    return make_read_only(np.flatnonzero(np.diff(block_indices, prepend=-1)))


def _select_starts(start_indices: Indices, start: int, stop: int) -> Indices:
    """Return `start`, followed by the `start_indices` that are strictly between `start` and `stop`."""
    inner_slice = slice(np.searchsorted(start_indices, start, side="right"), np.searchsorted(start_indices, stop))
    return np.append(start, start_indices[inner_slice])


def _compute_file_sort_key(
    timeline: Timeline, signals: Signals, is_included: NDArray[np.bool_], file_slice: slice
) -> tuple[Any, int]:
    checksum = _compute_checksum(signals.values[file_slice][is_included[file_slice]])
    if timeline.time is not None and timeline.is_dated:
        return timeline.time[file_slice.start], checksum
    return 0, checksum


def _compute_checksum(values: Floats) -> int:
    return sum(zlib.crc32(np.ascontiguousarray(column).data) for column in values.T)


def make_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view of `array`."""
    view = array.view()
    view.flags.writeable = False
    return view
