"""Select the scored rows. The selection uses the clean data and is the same for every perturbation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.sensor import Sensor
from .._types.signals import Signals, Truth
from .._types.timeline import Floats, Indices


class ExclusionReason(StrEnum):
    """Why a row is not scored. The values are keys of `left_out` in JSON reports, so they must not change."""

    TRAINING = "training"
    NO_FOLD = "of units outside the folds"
    CALIBRATION = "calibration"
    BEYOND_LIFETIME = "beyond the lifetime"
    NO_TARGET = "no target"
    ABSENT = "target without a sensor row"
    MISSING_INPUT = "missing input"
    SHORT_SEQUENCE = "stretch shorter than the warm-up"
    WARM_UP = "warm-up"
    INCOMPLETE_WINDOW = "incomplete window"


class NoScoredRowError(SensorRobustError):
    """Every row is excluded."""


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The scored rows, and the rows of the feature table that their predictions need."""

    raw_indices: Indices
    """The raw row index of each prediction."""
    input_rows: Indices | slice
    """The rows of the feature table that the model receives. `window_ends` and `sequences` index into them."""
    window_ends: Indices
    """The index of the last row in each prediction's window."""
    sequences: list[slice]
    """For a streaming model: the row ranges that it receives in one call each."""
    excluded_counts: dict[str, int]
    """The number of excluded rows, by reason."""
    model_input_mask: NDArray[np.bool_]
    """A mask of the raw rows that the model receives, excluding training data."""
    candidate_rows: Indices
    """The raw rows (per exposure: the last row of each) that are not training data and are within the lifetime."""
    dropped_rows: list[tuple[str, Indices]]
    """The candidates that have a target but cannot be scored, by reason."""
    lifetime_mask: NDArray[np.bool_] | None
    """A mask of the raw rows that are training data or within the lifetime. None if there is no other row."""
    reserved_mask: NDArray[np.bool_] | None
    """A mask of the raw rows that the check's process keeps from being scored, such as those of a calibration."""


class _History(NamedTuple):
    """What the model has received before each feature row. A *run* is an unbroken series of received rows."""

    is_received: NDArray[np.bool_]
    indices: Indices
    """Each row's index among the received rows."""
    run_starts: Indices
    """The start of each row's run, as an index among the received rows."""


def select_rows(
    sensor: Sensor,
    signals: Signals,
    table: Floats,
    window: int | Literal["full"] | None,
    warmup: int = 0,
    is_within_lifetime: Callable[[Indices], NDArray[np.bool_]] | None = None,
    *,
    include_unlabelled: bool = False,
    restart_rows: Indices | None = None,
    reserved_masks: Mapping[str, NDArray[np.bool_]] | None = None,
) -> ScoredRows:
    """Select the rows of `table` that have a target for at least one gas and no missing input in their window."""
    truth = sensor.truth
    row_count = len(table)
    segment_stops = np.append(signals.starts[1:], len(signals.values))
    raw_rows = _map_to_raw_rows(sensor, signals, row_count, segment_stops)
    if truth.per_exposure and (window is None) != (row_count == len(segment_stops)):
        raise SensorRobustError(
            f"Each exposure needs one prediction, got window={window!r} and {row_count:,} feature rows for "
            f"{len(segment_stops):,} exposures. Either use `features` that return one row per exposure and omit "
            '`window`, or set `window`: N for the last N rows of each exposure, "full" for all its rows.'
        )

    # Indexing a mask with all of its indices would only copy it.
    raw_indexer: Indices | slice = slice(None) if row_count == len(signals.values) else raw_rows
    is_streaming = window == "full"
    uses_history = window not in (None, 1)
    min_run_length = warmup + 1 if window == "full" else window or 1
    has_inputs = np.isfinite(table).all(axis=1)
    is_logged = np.ones(row_count, bool)
    if truth.absent:
        is_logged[truth.absent.rows] = False
        has_inputs &= is_logged
    history, has_history = None, has_inputs
    if uses_history:
        # Only a window ends at a gap. A streaming model keeps its state, and gets the next complete row.
        if is_streaming and not truth.per_exposure:
            history = _trace_history(has_inputs, has_inputs, signals.get_sequence_starts())
        else:
            history = _trace_history(is_logged, has_inputs, signals.starts)
        has_history = has_inputs & (history.indices - history.run_starts + 1 >= min_run_length)
    is_selected = np.ones(row_count, bool)
    if truth.per_exposure and row_count > len(segment_stops):
        is_selected = np.isin(np.arange(row_count), segment_stops - 1)
        if history and is_streaming:
            has_history &= np.isin(history.run_starts, signals.starts)

    excluded_counts = dict(sensor.left_out)
    dropped_rows: list[tuple[str, Indices]] = []

    def exclude_rows(reason: str, keep_mask: NDArray[np.bool_], *, record_as_dropped: bool = False) -> None:
        is_excluded = is_selected & ~keep_mask
        if excluded_count := np.count_nonzero(is_excluded):
            excluded_counts[str(reason)] = int(excluded_count)
            np.logical_and(is_selected, keep_mask, out=is_selected)
            if record_as_dropped:
                dropped_rows.append((reason, raw_rows[is_excluded]))

    if truth.is_training is not None:
        exclude_rows(ExclusionReason.TRAINING, ~truth.is_training[raw_indexer])
    reserved_mask = None
    if reserved_masks:
        reserved_mask = np.logical_or.reduce(list(reserved_masks.values()))
        for reason, mask in reserved_masks.items():
            exclude_rows(reason, ~mask[raw_indexer])
    lifetime_mask = None
    if is_within_lifetime is not None:
        exclude_rows(ExclusionReason.BEYOND_LIFETIME, is_within_lifetime(raw_rows))
        if ExclusionReason.BEYOND_LIFETIME in excluded_counts:
            lifetime_mask = _mark_lifetime_rows(truth, signals, raw_rows[is_selected])
            if reserved_mask is not None:
                lifetime_mask |= reserved_mask
    candidates = raw_rows
    if not is_selected.all():
        candidates = raw_rows[is_selected]
    if truth.targets is not None and not include_unlabelled:
        exclude_rows(ExclusionReason.NO_TARGET, mark_labelled_rows(truth.targets)[raw_indexer])
    exclude_rows(ExclusionReason.ABSENT, is_logged, record_as_dropped=True)
    exclude_rows(ExclusionReason.MISSING_INPUT, has_inputs, record_as_dropped=True)
    if history and is_streaming:
        # Rows count as warm-up only if their sequence outlasts it. Otherwise a device that restarts ever more often
        # would have all its rows excluded as warm-up, which coverage permits.
        outlasts_warmup = np.zeros(row_count + 1, bool)
        outlasts_warmup[history.run_starts[has_history]] = True
        if restart_rows is not None:  # The check has asked for these, so they are no defect of the data.
            outlasts_warmup[history.run_starts[restart_rows]] = True
        exclude_rows(ExclusionReason.SHORT_SEQUENCE, outlasts_warmup[history.run_starts], record_as_dropped=True)
        exclude_rows(ExclusionReason.WARM_UP, has_history, record_as_dropped=True)
    else:
        exclude_rows(ExclusionReason.INCOMPLETE_WINDOW, has_history, record_as_dropped=True)
    window_ends = np.flatnonzero(is_selected)
    if not len(window_ends):
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in excluded_counts.items()) or "it has no rows"
        keys = "`trained_until`, `missing`, `max_gap` and `window`"
        if ExclusionReason.CALIBRATION in excluded_counts:
            keys = f"calibrate.where, {keys}"
        raise NoScoredRowError(f"No row of {sensor.name} can be scored ({reasons}). Check {keys}.")

    is_needed, window_starts, needed_rows = is_selected, window_ends, window_ends
    if history:
        start_indices = history.indices[window_ends] - min_run_length + 1
        if is_streaming:
            start_indices = history.run_starts[window_ends]
        window_starts = np.flatnonzero(history.is_received)[start_indices]
        is_needed = _mark_rows_in_windows(window_starts, window_ends, row_count) & history.is_received
        needed_rows = np.flatnonzero(is_needed)
    model_input_mask = is_needed
    if row_count != len(signals.values):
        model_input_mask = is_needed.repeat(segment_stops - signals.starts)
    if truth.is_training is not None:
        model_input_mask = model_input_mask & ~truth.is_training
    if reserved_mask is not None:
        model_input_mask = model_input_mask & ~reserved_mask
    sequences = []
    if is_streaming:
        bounds = np.append(np.searchsorted(needed_rows, np.unique(window_starts)), len(needed_rows)).tolist()
        sequences = list(map(slice, bounds[:-1], bounds[1:]))
    needed, relative_ends = _build_row_indexer(needed_rows, window_ends)
    return ScoredRows(
        raw_indices=raw_rows[window_ends],
        input_rows=needed,
        window_ends=relative_ends,
        sequences=sequences,
        excluded_counts=excluded_counts,
        candidate_rows=candidates,
        dropped_rows=dropped_rows,
        model_input_mask=model_input_mask,
        lifetime_mask=lifetime_mask,
        reserved_mask=reserved_mask,
    )


def _trace_history(is_received: NDArray[np.bool_], has_inputs: NDArray[np.bool_], starts: Indices) -> _History:
    """Find the runs of received rows, which end before `starts` and at a received row that lacks an input."""
    indices = is_received.cumsum() - is_received
    run_starts = np.where(is_received & ~has_inputs, indices + 1, 0)
    run_starts[starts] = np.maximum(run_starts[starts], indices[starts])
    return _History(is_received, indices, np.maximum.accumulate(run_starts))


def _mark_lifetime_rows(truth: Truth, signals: Signals, candidate_rows: Indices) -> NDArray[np.bool_]:
    mask = np.zeros(len(signals.values), bool)
    mask[candidate_rows] = True
    if truth.per_exposure:
        mask = np.logical_or.reduceat(mask, signals.starts).repeat(np.diff(signals.starts, append=len(mask)))
    if truth.is_training is not None:
        mask |= truth.is_training
    return mask


def _map_to_raw_rows(sensor: Sensor, signals: Signals, row_count: int, segment_stops: Indices) -> Indices:
    """Return the raw row index of each of the `row_count` feature rows."""
    if row_count == len(signals.values):
        return np.arange(row_count)
    if sensor.truth.per_exposure and row_count == len(segment_stops):
        return segment_stops - 1
    raise SensorRobustError(
        f"{sensor.name} returned {row_count} rows of features for {len(signals.values)} raw rows. `features` must "
        "return one row per raw row or, with exposures, one per exposure."
    )


def _mark_rows_in_windows(window_starts: Indices, window_ends: Indices, row_count: int) -> NDArray[np.bool_]:
    """Return a mask of the rows in at least one window. `window_ends` are inclusive."""
    length = row_count + 1
    overlap_changes = np.bincount(window_starts, minlength=length) - np.bincount(window_ends + 1, minlength=length)
    return overlap_changes.cumsum()[:-1] > 0


def _build_row_indexer(rows: Indices, window_ends: Indices) -> tuple[Indices | slice, Indices]:
    """Return an indexer that selects `rows`, and the indices of `window_ends` within that selection."""
    start, stop = int(rows[0]), int(rows[-1]) + 1
    if stop - start == len(rows):  # A slice selects contiguous rows without a copy.
        return slice(start, stop), window_ends - start
    if len(rows) == len(window_ends):
        return rows, np.arange(len(rows))
    return rows, np.searchsorted(rows, window_ends)


def select_labelled_rows(truth: Truth, rows: Indices) -> Indices:
    """Return those of the raw `rows` that have a target, or all of them if the sensor has no target."""
    if truth.targets is None:
        return rows
    return rows[mark_labelled_rows(truth.targets)[rows]]


def mark_rows_under_test(truth: Truth, signals: Signals) -> NDArray[np.bool_]:
    """Return a mask of the raw rows that any model could be scored on: not training data, with target and inputs."""
    if truth.targets is None:
        is_candidate = np.ones(len(signals.values), bool)
    else:
        is_candidate = mark_labelled_rows(truth.targets)
    if truth.is_training is not None:
        is_candidate &= ~truth.is_training
    if truth.per_exposure:
        return is_candidate[get_prediction_rows(truth, signals)]
    is_complete = is_candidate.copy()
    for column in (*signals.values.T, *signals.covariates.values()):
        is_complete &= ~np.isnan(column)
    if is_complete.any():
        return is_complete
    return is_candidate  # A model need not use every input.


def list_last_rows(signals: Signals) -> Indices:
    """Return the last raw row of each exposure."""
    return np.append(signals.starts[1:], len(signals.values)) - 1


def get_prediction_rows(truth: Truth, signals: Signals) -> Indices | slice:
    """Return an indexer that gives each raw row the value of the row that carries its prediction."""
    if not truth.per_exposure:
        return slice(None)
    return list_last_rows(signals).repeat(np.diff(signals.starts, append=len(signals.values)))


def is_present(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the numbers or labels in `values` that are not missing."""
    return np.isfinite(values) if values.dtype.kind == "f" else values != ""


def mark_labelled_rows(targets: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the rows that have a target for at least one gas."""
    return np.logical_or.reduce([is_present(column) for column in targets.T])


def take_rows(table: NDArray[Any], rows: Indices | slice) -> NDArray[Any]:
    """Return `table[rows]` in the memory order of `table`. Indexing a column-major one takes several times as long."""
    if isinstance(rows, slice) or not table.flags.f_contiguous:
        return table[rows]
    return table.T.take(rows, axis=1, mode="clip").T


def extract_windows(
    table: NDArray[Any], window_ends: Indices, window: int | None, dtype: type = np.float64
) -> NDArray[Any]:
    """Copy the `window` rows up to and including each of the ascending `window_ends`; one row if `window` is None."""
    window_length = window or 1
    start = window_ends[0] - window_length + 1
    if window_ends[-1] - start > 4 * len(window_ends) * window_length:  # Sparse windows: skip the rows between them.
        rows = window_ends
        if window is not None:
            rows = window_ends[:, None] + np.arange(1 - window, 1)
        return np.ascontiguousarray(table[rows], dtype)
    block: NDArray[Any] = np.array(table[start : window_ends[-1] + 1], dtype, order="C")
    if window is None:
        if len(block) == len(window_ends):
            return block
        return block[window_ends - start]
    windows: NDArray[Any] = np.lib.stride_tricks.sliding_window_view(block, (window, block.shape[1]))
    return windows[window_ends - window_ends[0], 0]
