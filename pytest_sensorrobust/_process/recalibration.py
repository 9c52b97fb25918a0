"""`recalibrate`: one fit for each unit and co-location with a reference analyser, on perturbed rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._pipeline.ages import compute_ages
from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import is_present
from .._types.cache import cache_per_instance
from .._types.column_condition import convert_time_value
from .._types.durations import format_duration
from .._types.errors import SensorRobustError
from .._types.filter_values import FilterValue, format_value
from .._types.row_filter import get_time_converter
from .._types.time_steps import MICROSECONDS_PER_SECOND
from .._types.timeline import Floats, Indices, convert_to_seconds, split_by_unit
from .fits import CalibrationWindow, Fit

_MIN_ROW_COUNT = 3
_MIN_ROW_FRACTION = 0.1  # Relative to the rows that a co-location has at the unit's mean sampling rate.
_MIN_TARGET_STD_RATIO = 0.05  # Relative to the standard deviation of all of the unit's targets.
_DURATION_SLACK_FACTOR = 1.02  # The last row lies one time step before the end of its period.
_MAX_COLOCATIONS = 10_000


class UntestedIntervalError(SensorRobustError):
    """The scored rows end too early to test a recalibration schedule."""


@dataclass(frozen=True, kw_only=True)
class Recalibration:
    """Co-locations that start at the age `start`, repeat at the interval `every` and last `using`, all in seconds."""

    fit: Fit
    using: float
    every: float | None = None
    start: float = 0.0
    at: tuple[FilterValue, ...] = ()
    """The times at which they start, instead of `start` and `every`."""
    is_candidate: bool = False
    """Whether `every` may be reported as the longest interval that meets the limits."""

    def format_settings(self) -> str:
        if self.at:
            return f"recalibrate {self.fit.name} at {' '.join(map(format_value, self.at))} using {self.using:g}"
        return f"recalibrate {self.fit.name} from {self.start:g} every {self.every or 0:g} using {self.using:g}"


class Colocations:
    """A schedule, laid on the rows of one evaluator."""

    def __init__(self, schedule: Recalibration, evaluator: Evaluator) -> None:
        self._schedule = schedule
        self._truth = truth = evaluator.truth
        self._age_origins = evaluator.age_origins
        rows = evaluator.rows.candidate_rows
        ages = compute_ages(truth, rows, self._age_origins)
        is_scored = np.ones((len(rows), 1), bool)
        if truth.targets is not None:
            is_scored = is_present(truth.targets[rows])
        if len(evaluator.rows.raw_indices) < len(rows):
            has_prediction = np.zeros(evaluator.timeline.size, bool)
            has_prediction[evaluator.rows.raw_indices] = True
            is_scored &= has_prediction[rows, None]
        max_age = float(ages.max(where=is_scored.any(axis=1), initial=0))
        self._edges_by_unit = self._compute_edges(max_age)
        first_stop_age = min(float(edges[1]) for edges in self._edges_by_unit.values())
        _validate_schedule_is_tested(schedule, evaluator, max_age, first_stop_age)

        # Odd phases are co-locations, and each corrects the even phase that follows it.
        phases = np.zeros(len(rows), np.intp)
        self.windows: list[CalibrationWindow] = []
        for unit, indices in split_by_unit(truth.units, rows).items():
            phases[indices] = np.searchsorted(self._edges_by_unit[unit], ages[indices], side="right")
            self.windows += self._build_windows(unit, rows[indices], ages[indices], phases[indices], is_scored[indices])
        self._is_calibration = np.zeros(evaluator.timeline.size, bool)
        self._is_calibration[rows] = phases % 2 == 1

    def list_corrected_rows(self) -> Indices:
        """Return the raw rows that follow a co-location of their unit."""
        is_corrected = np.zeros(len(self._is_calibration), bool)
        for window in self.windows:
            is_corrected[window.corrected_rows] = True
        return np.flatnonzero(is_corrected)

    def is_calibration_row(self, rows: Indices) -> NDArray[np.bool_]:
        return self._is_calibration[rows]

    def list_calibration_ages(self, unit: str | None) -> list[tuple[float, float]]:
        edges = self._edges_by_unit.get(unit, next(iter(self._edges_by_unit.values())))
        return [(start, stop) for start, stop in edges.clip(0).reshape(-1, 2).tolist() if stop]

    def _compute_edges(self, max_age: float) -> dict[str | None, Floats]:
        """Return the ages at which each unit's co-locations start and stop, in ascending order."""
        schedule = self._schedule
        if not schedule.at:
            starts = schedule.start + np.arange(_count_colocations(schedule, max_age)) * (schedule.every or 0)
            return dict.fromkeys(self._age_origins, np.add.outer(starts, [0, schedule.using]).ravel())
        edges = np.add.outer(self._convert_start_times(), [0, schedule.using]).ravel()
        return {unit: edges - origin for unit, origin in self._age_origins.items()}

    def _convert_start_times(self) -> list[float]:
        """Return `at` in seconds on the sensor's clock."""
        schedule, truth = self._schedule, self._truth
        assert truth.time is not None
        convert_time = get_time_converter(truth)
        starts = sorted(
            (convert_time_value(value, "recalibrate.at", truth.time, convert_time) / MICROSECONDS_PER_SECOND, index)
            for index, value in enumerate(schedule.at)
        )
        for (start, index), (next_start, next_index) in pairwise(starts):
            if next_start < start + schedule.using:
                raise SensorRobustError(
                    f"The co-locations at {format_value(schedule.at[index])} and "
                    f"{format_value(schedule.at[next_index])} in recalibrate.at overlap. Shorten `using`."
                )
        first_start, first_index = starts[0]
        if truth.trained_until is not None and first_start < convert_to_seconds(np.asarray(truth.trained_until)):
            raise SensorRobustError(
                f"recalibrate.at must not precede `trained_until`, got {format_value(schedule.at[first_index])}. "
                "Use `calibrate` for earlier rows."
            )
        return [start for start, _ in starts]

    def _build_windows(
        self, unit: str | None, rows: Indices, ages: Floats, phases: Indices, is_scored: NDArray[np.bool_]
    ) -> Iterator[CalibrationWindow]:
        """The arrays have an entry for each of the unit's raw `rows`."""
        edges = self._edges_by_unit[unit]
        min_row_counts = [self._compute_min_row_count(ages[is_gas_scored]) for is_gas_scored in is_scored.T]
        min_target_stds = self._compute_min_target_stds(rows, is_scored)
        is_sorted = bool((phases[1:] >= phases[:-1]).all())
        if not is_sorted:
            order = np.argsort(phases, kind="stable")
            rows, phases, is_scored = rows[order], phases[order], is_scored[order]
        phase_starts = np.searchsorted(phases, np.arange(len(edges) + 3)).tolist()
        for index, start_age in enumerate(edges[::2].tolist()):
            # A correction lasts through the next co-location, whose rows an alarm runs on.
            start, corrected_start, scored_stop, corrected_stop = phase_starts[2 * index + 1 : 2 * index + 5]
            is_gas_corrected = is_scored[corrected_start:scored_stop].any(axis=0)
            if not (corrected_start and is_gas_corrected.any()):  # It may have ended before the unit was installed.
                continue
            corrected_rows: Indices | slice
            if is_sorted:
                corrected_rows = slice(int(rows[corrected_start]), int(rows[corrected_stop - 1]) + 1)
            else:
                corrected_rows = np.sort(rows[corrected_start:corrected_stop])
            yield CalibrationWindow(
                unit=unit,
                subject=f"the co-location {self._format_start(unit, start_age)}",
                hint=f"Increase `using`, or change `{'at' if self._schedule.at else 'start'}`",
                fault_age=start_age + self._schedule.using,
                calibration_rows=rows[start:corrected_start],
                corrected_rows=corrected_rows,
                min_row_counts=tuple((is_gas_corrected * min_row_counts).tolist()),
                min_target_stds=min_target_stds,
            )

    def _compute_min_row_count(self, scored_ages: Floats) -> int:
        if len(scored_ages) < 2:
            return 0
        duration = self._schedule.using
        expected_row_count = len(scored_ages) * duration / max(float(np.ptp(scored_ages)), duration)
        return max(_MIN_ROW_COUNT, math.ceil(_MIN_ROW_FRACTION * expected_row_count))

    def _compute_min_target_stds(self, rows: Indices, is_scored: NDArray[np.bool_]) -> tuple[float, ...]:
        targets = self._truth.targets
        if targets is None or self._truth.task != "regression":
            return (0.0,) * is_scored.shape[1]
        scored_targets = [targets[rows[mask], column] for column, mask in enumerate(is_scored.T)]
        return tuple(_MIN_TARGET_STD_RATIO * float(values.std()) if len(values) else 0.0 for values in scored_targets)

    def _format_start(self, unit: str | None, start_age: float) -> str:
        text = f"at an age of {format_duration(max(start_age, 0))}"
        if self._truth.time is not None and self._truth.time.dtype.kind == "M":
            return f"{text} ({np.datetime64(round(self._age_origins[unit] + start_age), 's')})"
        return text


@cache_per_instance
def get_colocations(evaluator: Evaluator, schedule: Recalibration) -> Colocations:
    return Colocations(schedule, evaluator)


def _count_colocations(schedule: Recalibration, max_age: float) -> int:
    """Return the number of co-locations up to `max_age`, at least 1. Raise if it exceeds `_MAX_COLOCATIONS`."""
    if not schedule.every:
        return 1
    count = int((max_age - schedule.start) // schedule.every) + 1
    if count > _MAX_COLOCATIONS:
        raise SensorRobustError(
            f"recalibrate.every must give at most {_MAX_COLOCATIONS:,} co-locations, got {count:,} with "
            f"every={format_duration(schedule.every)!r}. Increase `every`."
        )
    return max(count, 1)


def _validate_schedule_is_tested(
    schedule: Recalibration, evaluator: Evaluator, max_age: float, first_stop_age: float
) -> None:
    """Raise if the scored rows, which end at `max_age`, are too short to test `schedule`."""
    max_testable_interval = max(schedule.start, _DURATION_SLACK_FACTOR * max_age - schedule.start)
    if schedule.is_candidate and schedule.every and max_testable_interval < schedule.every:
        raise UntestedIntervalError(
            f"recalibrate.every={format_duration(schedule.every)!r} cannot be checked, because the scored rows span no "
            "interval of that length without a co-location. Add a shorter interval to `every`."
        )
    if max_age >= first_stop_age:
        return
    # A `lifetime` may end before the first co-location does, but a whole recording must not. A listed interval may be
    # reported as the longest that passes, so it must be exercised.
    if schedule.is_candidate or evaluator.lifetime in (None, math.inf):
        hint = "Add an earlier time to `at`" if schedule.at else "Reduce `every` or `start`"
        raise UntestedIntervalError(
            f"The first co-location ends at an age of {format_duration(first_stop_age)}, after the last "
            f"scored row, so `recalibrate` would correct nothing. {hint}, or remove `recalibrate`."
        )
