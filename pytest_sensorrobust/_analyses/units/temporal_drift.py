"""Each channel's drift since training, with confidence intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._types.sensor import Sensor
from ..._types.timeline import Floats, Indices, split_by_unit
from ..autocorrelation import compute_critical_value
from .conditional_model import build_design_matrix, get_row_targets, mark_complete_rows
from .jackknife import ChannelJackknife, compute_jackknife_error, fit_line
from .periods import DriftPeriods, build_drift_periods
from .regressors import select_window_lengths
from .residual_noise import PeriodSample
from .shifts import Shifts, compute_mean_baseline, decompose_shifts, get_positive_spans
from .unit_views import compute_fingerprint, extract_unit

MAX_MEASURED_UNITS = 12
_MAX_SAMPLED_ROWS = 4000  # Applies to the reference and to each period.
_MIN_ROWS = 12
_MAX_NEGLIGIBLE_LEVEL = 0.005
_QUANTILES = (0.1, 0.5, 0.9)
_MIN_R_SQUARED_FOR_GAIN = 0.5
_MIN_IN_RANGE_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class TimeShifts:
    """The drift in each period of each unit. Arrays are (cases, channels)."""

    cases: list[tuple[str, str]]
    """The unit's name, which is empty for a single device, and the period's formatted start."""
    has_training_reference: bool
    has_target: bool
    levels: Shifts
    additive_half_width: Floats
    """The half-width of the simultaneous 95 % confidence interval, or NaN if the periods are too short for one.

    Without a target: the range over the quantiles.
    """
    multiplicative_half_width: Floats
    r_squared: Floats
    """The fraction of a channel's variance that target and covariates explain: the minimum of reference and period."""
    in_range_fraction: Floats
    """The fraction of the period's rows whose target and covariates lie within the range of the reference."""

    @property
    def significant_levels(self) -> Shifts:
        """`levels`, with 0 for those that are negligible or not statistically significant."""
        additive = self._zero_insignificant_levels(self.levels.additive, self.additive_half_width)
        multiplicative = self._zero_insignificant_levels(self.levels.multiplicative, self.multiplicative_half_width)
        return Shifts(additive, multiplicative, self.levels.is_gain_about_mean)

    @property
    def is_untested(self) -> NDArray[np.bool_]:
        """A mask of the measured levels that have no interval, so that drift is neither shown nor ruled out."""
        return np.isfinite(self.levels.additive) & np.isnan(self.additive_half_width)

    def _zero_insignificant_levels(self, levels: Floats, half_widths: Floats) -> Floats:
        is_significant = np.abs(levels) > _MAX_NEGLIGIBLE_LEVEL
        if self.has_target:  # Otherwise `half_widths` is not a confidence interval.
            is_significant &= np.abs(levels) > half_widths
        return np.where(is_significant, levels, 0)


class _PeriodEstimate(NamedTuple):
    """One period's drift. Each array has one value per channel; shifts are in spans."""

    mean_shift: Floats
    gain_change: Floats
    mean_shift_error: Floats
    additive_error: Floats
    gain_error: Floats
    r_squared: Floats
    in_range_fraction: Floats
    block_count: Floats


def measure_temporal_drift(sensor: Sensor) -> TimeShifts | None:
    """Compare each unit with its earlier rows. Return None if no unit has enough rows."""
    cases = []
    estimates: list[_PeriodEstimate] = []
    baseline_distances = []
    has_training_reference = True
    has_target = sensor.truth.targets is not None
    for unit_name, unit in _select_units(sensor):
        periods = build_drift_periods(unit)
        if periods is None:
            continue
        signals, reference_rows = periods.signals, periods.reference_rows
        mean_reading = np.ma.masked_invalid(signals.values[reference_rows]).mean(axis=0).filled(np.nan)
        baseline_distance = (mean_reading - compute_mean_baseline(signals, reference_rows)) / get_positive_spans(
            signals
        )
        if has_target:
            unit_estimates = _estimate_by_regression(periods, mean_reading, baseline_distance)
        else:
            unit_estimates = _estimate_by_quantiles(periods)
        for period_start, estimate in unit_estimates:
            cases.append((unit_name, period_start))
            estimates.append(estimate)
            baseline_distances.append(baseline_distance)
            has_training_reference &= periods.has_training_reference
    if not cases:
        return None

    stacked = _PeriodEstimate(*np.stack(estimates, axis=1))
    critical_value = np.ones_like(stacked.block_count)
    for block_count in set(stacked.block_count.ravel()) - {0}:
        # Bonferroni correction: the largest of many estimates is large by chance.
        critical_value[stacked.block_count == block_count] = compute_critical_value(int(block_count), 0.05 / len(cases))
    gain_half_width = critical_value * stacked.gain_error
    # An insignificant gain would propagate its error into the offset.
    is_gain_significant = np.abs(stacked.gain_change) > gain_half_width
    significant_gain_change = np.where(is_gain_significant, stacked.gain_change, 0)
    levels = decompose_shifts(stacked.mean_shift, significant_gain_change, np.array(baseline_distances))
    additive_error = np.where(
        is_gain_significant & ~levels.is_gain_about_mean, stacked.additive_error, stacked.mean_shift_error
    )
    return TimeShifts(
        cases=cases,
        has_training_reference=has_training_reference,
        has_target=has_target,
        levels=replace(levels, multiplicative=stacked.gain_change),
        additive_half_width=critical_value * additive_error,
        multiplicative_half_width=gain_half_width,
        r_squared=stacked.r_squared,
        in_range_fraction=stacked.in_range_fraction,
    )


def _select_units(sensor: Sensor) -> Iterator[tuple[str, Sensor]]:
    """Yield the names and views of at most `MAX_MEASURED_UNITS` units, trained units first."""
    if not sensor.truth.units:
        yield "", sensor
        return
    signals, trained_units = sensor.read({}), set(sensor.truth.trained_units)
    unit_slices = split_by_unit(sensor.truth.units, len(signals.values))

    def compute_sort_key(unit_name: str) -> tuple[bool, int]:
        return unit_name not in trained_units, compute_fingerprint(signals.values[unit_slices[unit_name]])

    for unit_name in sorted(sensor.truth.units, key=compute_sort_key)[:MAX_MEASURED_UNITS]:
        yield unit_name, extract_unit(sensor, signals, unit_name)


def _estimate_by_quantiles(periods: DriftPeriods) -> Iterator[tuple[str, _PeriodEstimate]]:
    """Estimate the shift that all `_QUANTILES` have in common, since more gas does not move the clean-air quantile."""
    signals = periods.signals
    reference_quantiles = _compute_quantiles(signals.values[periods.reference_rows])
    undefined = np.full(len(signals.channels), np.nan)
    for period_start, rows in periods.rows_by_period.items():
        quantile_shifts = (_compute_quantiles(signals.values[rows]) - reference_quantiles) / get_positive_spans(signals)
        shift_range = np.ptp(quantile_shifts, axis=0)
        estimate = _PeriodEstimate(
            mean_shift=np.clip(0, quantile_shifts.min(axis=0), quantile_shifts.max(axis=0)),
            gain_change=undefined,
            mean_shift_error=shift_range,
            additive_error=shift_range,
            gain_error=undefined,
            r_squared=undefined,
            in_range_fraction=undefined,
            block_count=np.zeros(len(signals.channels)),
        )
        yield period_start, estimate


def _compute_quantiles(readings: Floats) -> Floats:
    """Return an array of shape (quantiles, channels), with NaN for a channel without finite `readings`."""
    quantiles = np.full((len(_QUANTILES), readings.shape[1]), np.nan)
    for channel_index, column in enumerate(readings.T):
        finite_values = column[np.isfinite(column)]
        if len(finite_values):
            quantiles[:, channel_index] = np.quantile(finite_values, _QUANTILES)
    return quantiles


def _estimate_by_regression(
    periods: DriftPeriods, mean_reading: Floats, baseline_distance: Floats
) -> Iterator[tuple[str, _PeriodEstimate]]:
    """Regress each period's readings on those predicted from the reference. The errors are from a block jackknife."""
    signals, truth = periods.signals, periods.truth
    is_complete = mark_complete_rows(truth, signals)
    reference_rows = _sample_complete_rows(periods.reference_rows, is_complete)
    if len(reference_rows) < _MIN_ROWS:
        return
    rows_by_period = {start: _sample_complete_rows(rows, is_complete) for start, rows in periods.rows_by_period.items()}
    sampled_rows = np.sort(np.concatenate([reference_rows, *rows_by_period.values()]))
    window_lengths = select_window_lengths(int(is_complete[periods.reference_rows].sum()) // 16)
    design_matrix = build_design_matrix(truth, signals, sampled_rows, window_lengths)
    readings = signals.values[sampled_rows]

    # All indices below are indices into `sampled_rows`.
    reference_indices = np.searchsorted(sampled_rows, reference_rows)
    is_in_range = _mark_in_range_rows(periods, sampled_rows, reference_indices)
    samples_by_period: dict[str, PeriodSample] = {}
    in_range_fractions = []
    for period_start, rows in rows_by_period.items():
        if not len(rows):
            continue
        indices = np.searchsorted(sampled_rows, rows)
        in_range_fraction = float(is_in_range[indices].mean())
        # Outside the range of the reference the fit extrapolates, so such rows are used only if few others remain.
        if in_range_fraction >= _MIN_IN_RANGE_FRACTION:
            indices = indices[is_in_range[indices]]
        if len(indices) >= _MIN_ROWS:
            stride = is_complete[periods.rows_by_period[period_start]].sum() / len(rows)
            samples_by_period[period_start] = _build_sample(periods, sampled_rows, indices, stride)
            in_range_fractions.append(in_range_fraction)
    if not samples_by_period:
        return
    reference_stride = is_complete[periods.reference_rows].sum() / len(reference_rows)
    reference = _build_sample(periods, sampled_rows, reference_indices, reference_stride)

    estimates_by_channel = []
    for column, span, distance in zip(
        (readings - mean_reading).T, get_positive_spans(signals), baseline_distance, strict=True
    ):
        jackknife = ChannelJackknife(design_matrix, column, reference, list(samples_by_period.values()))
        estimates_by_channel.append(list(_estimate_channel(jackknife, span, distance, in_range_fractions)))
    for period_start, fields in zip(samples_by_period, np.stack(estimates_by_channel, axis=-1), strict=True):
        estimate = _PeriodEstimate(*fields)
        if np.isfinite(estimate.mean_shift).any():
            yield period_start, estimate


def _build_sample(periods: DriftPeriods, sampled_rows: Indices, indices: Indices, stride: float) -> PeriodSample:
    """`stride` is the number of complete rows that each sampled row represents."""
    rows = sampled_rows[indices]
    if periods.truth.per_exposure:
        exposure_indices = np.searchsorted(periods.signals.starts, rows, side="right")
        unique_indices, ranks = np.unique(exposure_indices, return_inverse=True)
        positions = exposure_indices - exposure_indices[0]
        return PeriodSample(indices, ranks, len(unique_indices), positions.astype(float), hours=None)
    hours = None if periods.hours is None else periods.hours[rows]
    return PeriodSample(
        indices, np.arange(len(rows)), stride * len(rows), periods.seconds[rows] - periods.seconds[rows[0]], hours
    )


def _estimate_channel(
    jackknife: ChannelJackknife, span: float, baseline_distance: float, in_range_fractions: list[float]
) -> Iterator[tuple[float, ...]]:
    """Yield one channel's fields of `_PeriodEstimate` for each period."""
    predictions, readings = jackknife.predictions, jackknife.readings
    _, _, reference_r_squared = fit_line(
        predictions[jackknife.reference.indices], readings[jackknife.reference.indices]
    )
    layouts = jackknife.select_block_layouts()
    replicates = jackknife.fit_replicates(layouts)
    for period, layout, line_fits, in_range_fraction in zip(
        jackknife.periods, layouts, replicates, in_range_fractions, strict=True
    ):
        period_predictions = predictions[period.indices]
        full_fit = fit_line(period_predictions, readings[period.indices])
        mean_differences, gain_changes, period_r_squared = np.vstack([full_fit, line_fits]).T
        r_squared = np.fmin(reference_r_squared, period_r_squared[0])
        if not r_squared >= _MIN_R_SQUARED_FOR_GAIN:  # Also true for NaN.
            gain_changes = np.full_like(gain_changes, np.nan)
        mean_prediction = np.nansum(period_predictions) / max(int(np.isfinite(period_predictions).sum()), 1)
        mean_shifts = (mean_differences - np.nan_to_num(gain_changes) * mean_prediction) / span
        additive_shifts = mean_shifts - np.nan_to_num(gain_changes) * baseline_distance
        errors = [
            compute_jackknife_error(values[1:], layout) for values in (mean_shifts, additive_shifts, gain_changes)
        ]
        yield mean_shifts[0], gain_changes[0], *errors, r_squared, in_range_fraction, len(line_fits)


def _mark_in_range_rows(periods: DriftPeriods, rows: Indices, reference_indices: Indices) -> NDArray[np.bool_]:
    """Return a mask of the `rows` whose targets and covariates lie within those of `rows[reference_indices]`."""
    targets = get_row_targets(periods.truth, periods.signals)[rows]
    covariates = [covariate[rows] for covariate in periods.signals.covariates.values()]
    is_in_range = np.ones(len(rows), bool)
    for column in (*targets.T, *covariates):
        reference_values = column[reference_indices]
        if column.dtype.kind == "f":
            is_in_range &= ~((column < np.fmin.reduce(reference_values)) | (column > np.fmax.reduce(reference_values)))
        else:
            is_in_range &= np.isin(column, reference_values)
    return is_in_range


def _sample_complete_rows(rows: Indices, is_complete: NDArray[np.bool_]) -> Indices:
    complete_rows = rows[is_complete[rows]]
    if len(complete_rows) <= _MAX_SAMPLED_ROWS:
        return complete_rows
    # The sample is random because a fixed stride could alias with the daily cycle.
    return np.sort(np.random.default_rng(0).choice(complete_rows, _MAX_SAMPLED_ROWS, replace=False))
