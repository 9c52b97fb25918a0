"""The rows at which `power_cycle` restarts the device."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._types.errors import SensorRobustError
from .._types.perturbation import Perturbation
from .._types.signals import Signals, Truth
from .._types.timeline import Indices, Timeline, split_by_unit
from ..operators._power_cycle import power_cycle


def list_restart_levels(point: Sequence[Perturbation]) -> tuple[float, ...]:
    """Return the ascending levels above 0 of `power_cycle` in `point`."""
    levels = {perturbation.max_abs_level for perturbation in point if perturbation.operator is power_cycle}
    return tuple(sorted(levels - {0}))


def find_restart_rows(
    truth: Truth, timeline: Timeline, scored_rows: Indices, levels: Sequence[float], unscored_count: int
) -> Indices:
    """Return, for each unit and level, the first of `scored_rows` after that fraction of their total duration.

    A restart leaves `unscored_count` rows unscored. It is early enough for a row to follow those, or it tests nothing.
    """
    if truth.per_exposure:
        raise SensorRobustError(
            "power_cycle needs a continuous recording or simulation, got exposures, each of which already starts "
            "from fresh state. Remove it."
        )
    restart_rows = []
    for unit_slice in split_by_unit(truth.units, scored_rows).values():
        rows = scored_rows[unit_slice]
        if len(rows) > unscored_count + 1:
            elapsed = timeline.durations[rows].cumsum()
            indices = np.searchsorted(elapsed, np.round(np.multiply(levels, elapsed[-1]))) + 1
            restart_rows.append(rows[indices.clip(max=len(rows) - 1 - unscored_count)])
    if not restart_rows:
        raise SensorRobustError(
            f"power_cycle needs more than {unscored_count + 1:,} scored rows, so that one follows the model's `warmup` "
            f"or `window` after the restart, got {len(scored_rows):,}. Use a longer recording or profile."
        )
    return np.unique(np.concatenate(restart_rows))


def insert_restarts(signals: Signals, truth: Truth, restart_rows: Indices | None) -> Signals:
    """Return `signals` as `features` and the model receive them: with a new sequence from each of `restart_rows`."""
    if restart_rows is None:
        return signals
    signals = replace(
        signals,
        starts=np.union1d(signals.starts, restart_rows),
        sequence_starts=np.union1d(signals.get_sequence_starts(), restart_rows),
    )
    return replace(signals, timeline=truth.build_timeline(signals))
