"""The rows that a perturbation with `start` or `end` acts on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._types.durations import format_duration
from .._types.errors import IneffectivePerturbationError
from .._types.perturbation import Perturbation
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.time_window import parse_bound_seconds
from .._types.timeline import Indices
from ..operators._drift import DriftOptions
from ..operators._window import SECONDS_TOLERANCE, TimeAxis, get_window_times, mark_window_rows
from .unit_rows import UnitRows, make_read_only


def mark_unit_window(perturbation: Perturbation, unit: UnitRows) -> NDArray[np.bool_] | None:
    """Return a mask of the rows of `unit` in the window of `perturbation`, or None if it has no window."""
    if perturbation.window is None:
        return None
    if isinstance(perturbation.options, DriftOptions):
        return make_read_only(perturbation.options.mark_active_rows(_build_time_axis(unit)))
    return make_read_only(mark_window_rows(_build_time_axis(unit), perturbation.window))


def mark_raw_window(
    perturbation: Perturbation, units: Sequence[UnitRows], row_count: int, blank_rows: Indices
) -> NDArray[np.bool_]:
    """Return a mask of the raw rows in the window. A blank row is in it if the rows before and after it are."""
    if perturbation.window is None:
        return np.ones(row_count, bool)
    is_active = np.zeros(row_count, bool)
    for unit in units:
        is_active[unit.rows] = mark_unit_window(perturbation, unit)
    if len(blank_rows):
        logged_rows = np.delete(np.arange(row_count), blank_rows)
        padded_mask = np.pad(is_active[logged_rows], 1)
        indices = np.searchsorted(logged_rows, blank_rows)
        is_active[blank_rows] = padded_mask[indices] & padded_mask[indices + 1]
    return is_active


def validate_window_within_data(perturbation: Perturbation, units: Sequence[UnitRows], *, has_lifetime: bool) -> None:
    """Raise if `start` or `end` is a duration past the rows of all `units`. A lifetime may truncate the window."""
    if perturbation.window is None:
        return
    for key, bound in perturbation.window.arguments.items():
        if not isinstance(bound, str) or (key == "end" and has_lifetime):
            continue
        last_seconds = [np.fmax.reduce(get_window_times(_build_time_axis(unit)).seconds) for unit in units]
        data_seconds = float(np.fmax.reduce(last_seconds, initial=0))
        excess_seconds = parse_bound_seconds(bound) - data_seconds
        if excess_seconds <= SECONDS_TOLERANCE:
            continue
        # The last row lasts for one step, and a simulator may round the duration of a profile down to whole steps.
        if key == "end" and excess_seconds < 2 * _get_last_step_seconds(units) - SECONDS_TOLERANCE:
            continue
        scope = "the lifetime" if has_lifetime else "the data"
        raise IneffectivePerturbationError(
            f"`{key}` of {perturbation!r} is past the end of {scope}, whose last row is at "
            f"{format_duration(round(data_seconds, 6))}. Use a shorter duration, or a fraction of the time.",
            perturbation.operator.name,
        )


def _get_last_step_seconds(units: Sequence[UnitRows]) -> float:
    return max((int(unit.timeline.steps.local[-1]) for unit in units), default=0) / MICROSECONDS_PER_SECOND


def _build_time_axis(unit: UnitRows) -> TimeAxis:
    return TimeAxis(unit.timeline, unit.scored_mask, unit.training_mask, unit.target_names)
