"""Validate that features are finite wherever their inputs are present."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.sensor import Sensor
from .._types.signals import Features, Signals
from .._types.timeline import Floats, Indices, Timeline
from .output_checks import NonFiniteError
from .row_selection import take_rows


def take_finite_rows(features: Features, rows: Indices | slice) -> Floats:
    """Return `rows` of the features. Raise `NonFiniteError` unless they are all finite."""
    table = take_rows(features.values, rows)
    if not np.isfinite(table).all():
        name = features.names[np.isfinite(table).all(axis=0).argmin()]
        raise NonFiniteError(f"the feature {name!r} is not finite (NaN or infinite)")
    return table


def validate_finite_features(sensor: Sensor, signals: Signals, features: Features) -> None:
    """Raise if a feature is non-finite anywhere except at the start of a sequence or after a missing input.

    Excluding such rows from scoring would hide the drift that made the feature non-finite.
    """
    if np.isfinite(features.values).all():
        return
    truth = sensor.truth
    timeline = truth.build_timeline(signals)
    is_invalid = _mark_invalid_values(sensor, signals, features, timeline)
    if not is_invalid.any():
        return
    row, column = np.argwhere(is_invalid)[0]
    if len(is_invalid) != timeline.size:  # One feature row for each exposure.
        row = signals.starts[row]
    location = f"row {row + 1}"
    if truth.time is not None and timeline.is_dated:
        location = str(np.datetime_as_string(truth.time[row], "s"))
    raise SensorRobustError(
        f"The feature {features.names[column]!r} is not finite in {is_invalid.any(axis=1).sum():,} rows although no "
        f"input is missing, first at {location}. The device would have no prediction for these rows. Make `features` "
        "return a finite value for every reading, for example by clipping the argument of a logarithm."
    )


def _mark_invalid_values(sensor: Sensor, signals: Signals, features: Features, timeline: Timeline) -> NDArray[np.bool_]:
    """Return a mask of the non-finite feature values that neither a sequence boundary nor a missing input explains."""
    has_missing_input = np.isnan(signals.stack_inputs().values).any(axis=1)
    is_checked = ~has_missing_input
    if sensor.truth.is_training is not None:
        is_checked &= ~sensor.truth.is_training
    is_invalid: NDArray[np.bool_]
    if len(features.values) < timeline.size:  # One feature row for each exposure.
        is_invalid = ~np.isfinite(features.values) & np.logical_and.reduceat(is_checked, signals.starts)[:, None]
        return is_invalid

    allow_trailing = sensor.user_features is not None and not sensor.user_features.causal
    is_invalid = _mark_gaps(features.values, timeline, allow_trailing=allow_trailing) & is_checked[:, None]
    if is_invalid.any() and has_missing_input.any():
        # A gap that disappears after interpolation was caused by an earlier missing input.
        recomputed = sensor.features(_interpolate_signals(signals))
        recomputed_table = recomputed.values[:, [recomputed.names.index(name) for name in features.names]]
        is_invalid &= _mark_gaps(recomputed_table, timeline, allow_trailing=allow_trailing)
    return is_invalid


def _mark_gaps(table: Floats, timeline: Timeline, *, allow_trailing: bool) -> NDArray[np.bool_]:
    """Return a mask of the non-finite values that follow a finite value in the same column and sequence.

    With `allow_trailing`, those after the sequence's last finite value are not marked.
    """
    is_finite = np.isfinite(table)
    finite_counts = np.vstack([np.zeros(table.shape[1], int), is_finite.cumsum(axis=0)])
    sequence_bounds = np.append(timeline.sequence_starts, timeline.size)
    is_gap: NDArray[np.bool_] = ~is_finite & (finite_counts[1:] > finite_counts[sequence_bounds[timeline.sequence]])
    if allow_trailing:
        is_gap &= finite_counts[1:] < finite_counts[sequence_bounds[timeline.sequence + 1]]
    return is_gap


def _interpolate_signals(signals: Signals) -> Signals:
    values = np.array([_interpolate_column(column) for column in signals.values.T]).T
    covariates = {name: _interpolate_column(column) for name, column in signals.covariates.items()}
    return replace(signals, values=values, covariates=covariates)


def _interpolate_column(column: Floats) -> Floats:
    is_valid = ~np.isnan(column)
    if not is_valid.any():
        return column
    rows = np.arange(len(column))
    return np.interp(rows, rows[is_valid], column[is_valid])
