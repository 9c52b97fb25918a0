"""Convert between raw rows, exposures and predictions. An exposure's last row carries its prediction."""

from typing import overload

import numpy as np

from .._types.signals import Signals, Truth
from .._types.timeline import Indices


@overload
def expand_exposures(truth: Truth, signals: Signals, rows: Indices) -> Indices: ...
@overload
def expand_exposures(truth: Truth, signals: Signals, rows: slice) -> slice: ...
def expand_exposures(truth: Truth, signals: Signals, rows: Indices | slice) -> Indices | slice:
    """Return all raw rows of the exposures whose last rows are `rows`. Without exposures, return `rows`."""
    if not truth.per_exposure:
        return rows
    starts = signals.starts
    if isinstance(rows, slice):
        return slice(int(starts[np.searchsorted(starts, rows.start, side="right") - 1]), rows.stop)
    lengths = rows + 1 - starts[np.searchsorted(starts, rows, side="right") - 1]
    return np.arange(lengths.sum()) + (rows + 1 - lengths.cumsum()).repeat(lengths)


@overload
def locate_rows(all_rows: Indices, rows: Indices) -> Indices: ...
@overload
def locate_rows(all_rows: Indices, rows: slice) -> slice: ...
def locate_rows(all_rows: Indices, rows: Indices | slice) -> Indices | slice:
    """Return the indices into `all_rows` of those of `rows` that it contains. Both are ascending raw rows."""
    if isinstance(rows, slice):
        return slice(*np.searchsorted(all_rows, [rows.start, rows.stop]).tolist())
    if not len(rows):
        return rows
    start, stop = np.searchsorted(all_rows, [rows[0], rows[-1] + 1]).tolist()
    is_selected = np.zeros(rows[-1] + 1 - rows[0], bool)
    is_selected[rows - rows[0]] = True
    return start + np.flatnonzero(is_selected[all_rows[start:stop] - rows[0]])
