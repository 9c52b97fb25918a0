"""The reference's readings of one gas, and the target that they give a row."""

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError, Timeline, duration_seconds

from .._options import ReferenceOptions
from ..timestamps.types import GAP_STEP_FACTOR, SECOND, Microseconds, compute_median_step
from .rows import compute_segment_means

_MIN_READING_FRACTION = 0.75
_MIN_READINGS_FOR_OWN_PERIOD = 20  # With fewer, blank cells between them may be chance.
MIDPOINT_OFFSETS = {"instant": 0.0, "start": 0.5, "end": -0.5}
"""The offset from a timestamp to the midpoint of its period, as a fraction of the period, for each `stamp`."""


class GasReadings:
    """Each gas has its own period, and a blank cell counts like an absent line."""

    def __init__(
        self, microseconds: Microseconds, values: Floats, options: ReferenceOptions, excluded_times: Microseconds
    ) -> None:
        """The readings at `excluded_times` give no target, but show the period, so that no other one covers them."""
        has_value = ~np.isnan(values)
        if len(excluded_times):
            times = np.union1d(microseconds, excluded_times)
            indices = np.searchsorted(times, microseconds[has_value])
            kept_values, values = values[has_value], np.full(len(times), np.nan)
            values[indices] = kept_values
            microseconds, has_value = times, ~np.isnan(values) | np.isin(times, excluded_times)
        has_own_period = has_value.sum() >= _MIN_READINGS_FOR_OWN_PERIOD
        self._period = _estimate_sampling_period(microseconds[has_value] if has_own_period else microseconds)
        if has_value.any():
            microseconds, values = microseconds[has_value], values[has_value]
        self._microseconds, self._values, self._stamp = microseconds, values, options.stamp
        if options.period is not None:
            self._period = duration_seconds(options.period, "period") * SECOND
        if options.stamp != "instant" and not self._period:
            raise SensorRobustError(
                f"[sensor.reference] has stamp={options.stamp!r}, and its period cannot be inferred. Set `period` to "
                "the duration that one reading covers."
            )
        self._steps: Floats = np.broadcast_to(self._period or np.inf, len(microseconds))
        if options.stamp == "instant" and options.period is None:  # An analyser may change its sampling rate.
            local_steps = Timeline(size=len(microseconds), time=microseconds.view("M8[us]")).steps.local
            self._steps = np.where(local_steps > GAP_STEP_FACTOR * self._period, local_steps, self._steps)

    def list_boundaries(self) -> tuple[Microseconds, Microseconds]:
        """Return both ends of each reading's period."""
        return self._microseconds, self._microseconds + round(2 * MIDPOINT_OFFSETS[self._stamp] * self._period)

    def join_readings(self, midpoints: Microseconds, steps: Microseconds) -> Floats:
        """Return the target, or NaN, of each row that is centred on one of `midpoints` and lasts one of `steps`."""
        is_within_period = (self._stamp != "instant") & (self._period >= steps)
        targets = np.empty(len(midpoints))
        targets[is_within_period] = self._look_up_readings(midpoints[is_within_period])
        targets[~is_within_period] = self._average_readings(midpoints[~is_within_period], steps[~is_within_period])
        return targets

    def _look_up_readings(self, midpoints: Microseconds) -> Floats:
        """Return the reading whose half-open period contains each of `midpoints`, or NaN."""
        period_starts = self._microseconds
        if self._stamp == "end":
            period_starts = period_starts - round(self._period)
        indices = np.searchsorted(period_starts, midpoints, side="right") - 1
        # A period is not extended if the next reading is late.
        is_covered = (indices >= 0) & (midpoints - period_starts[indices] < self._period)
        return np.where(is_covered, self._values[indices], np.nan)

    def _average_readings(self, midpoints: Microseconds, steps: Microseconds) -> Floats:
        """Return the mean of the readings within half a step of each of `midpoints`, or NaN if too few exist."""
        reading_midpoints = self._microseconds + round(MIDPOINT_OFFSETS[self._stamp] * self._period)
        half_steps = steps // 2
        window_bounds = [midpoints - half_steps, midpoints + np.maximum(half_steps, 1)]
        starts, stops = np.searchsorted(reading_midpoints, window_bounds)
        reading_steps = self._steps[starts.clip(max=len(self._steps) - 1)]
        expected_counts = np.maximum(np.round(steps / reading_steps, 1) // 1, 1)
        # With interleaved starts and stops, the even segments are the windows and the odd ones are discarded.
        bounds = np.column_stack([starts, stops]).ravel()
        min_counts = np.repeat(_MIN_READING_FRACTION * expected_counts, 2)
        means = compute_segment_means(np.append(self._values, np.nan), bounds, min_counts)[::2]
        return np.where(stops > starts, means, np.nan)


def _estimate_sampling_period(microseconds: Microseconds) -> float:
    """Return the median of the shortest time steps, which is the period even if most readings are missing."""
    steps = np.diff(microseconds)
    if not len(steps):
        return 0.0
    return compute_median_step(steps[steps <= GAP_STEP_FACTOR * np.quantile(steps, 0.05, method="lower")])
