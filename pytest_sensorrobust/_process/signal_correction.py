"""Correct a unit's raw channels, by the fits "channels" and "direct_standardisation"."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._pipeline.predictions import CorrectionFaults
from .._pipeline.row_selection import take_rows
from .._types.signals import Signals, Truth
from .._types.timeline import Floats, Indices
from .fits import CalibrationWindow, Fit, FitError, fit_channels, select_targets
from .row_indices import expand_exposures


class ChannelMap(NamedTuple):
    """A fitted correction, and the raw rows that it applies to."""

    rows: Indices | slice
    weights: Floats
    offsets: Floats

    def write_corrected(self, source: Floats, destination: Floats) -> None:
        """Correct `rows` of `source` into `destination`. Temporary arrays would cost more than the arithmetic."""
        columns, output = source.T[:, self.rows], destination.T[:, self.rows]
        if self.weights.ndim == 1:
            np.multiply(columns, self.weights[:, None], out=output)
        else:
            np.matmul(self.weights.T, columns, out=output)
        output += self.offsets[:, None]
        if not isinstance(self.rows, slice):
            destination.T[:, self.rows] = output


class ChannelWindow(NamedTuple):
    """A window, with the trained units' readings for its calibration rows."""

    window: CalibrationWindow
    raw_rows: Indices
    reference: Floats

    def fit_map(self, fit: Fit, truth: Truth, signals: Signals) -> ChannelMap:
        window, readings = self.window, take_rows(signals.values, self.raw_rows)
        is_complete = np.isfinite(readings).all(axis=1) & np.isfinite(self.reference).all(axis=1)
        rows = self.raw_rows[is_complete]
        min_row_count = len(signals.channels) + 1 if fit.method == "direct_standardisation" else 2
        window.validate_row_count(len(rows), max(min_row_count, *window.min_row_counts))
        targets_by_column = select_targets(truth, rows)
        if any(map(len, targets_by_column.values())) and not truth.per_exposure:  # An exposure starts in clean air.
            window.validate_targets_vary(fit, targets_by_column)
        reference = self.reference
        if len(rows) < len(readings):
            readings, reference = readings[is_complete], reference[is_complete]
        weights, offsets = fit_channels(fit, window, signals.channels, readings, reference)
        return ChannelMap(expand_exposures(truth, signals, window.corrected_rows), weights, offsets)


def fit_channel_maps(
    fit: Fit, windows: Iterable[ChannelWindow], truth: Truth, signals: Signals, faults: CorrectionFaults
) -> list[ChannelMap]:
    """Fit each of `windows` on `signals`. One that fails gets an entry in `faults` instead of a map."""
    channel_maps = []
    for channel_window in windows:
        try:
            channel_maps.append(channel_window.fit_map(fit, truth, signals))
        except FitError as error:
            channel_window.window.add_faults(faults, error)
    return channel_maps


def apply_channel_maps(channel_maps: list[ChannelMap], signals: Signals) -> Signals:
    """Return `signals` with corrected channels. The clean-air baseline is corrected with them."""
    if not channel_maps:
        return signals

    is_uncorrected = np.ones(len(signals.values), bool)
    for channel_map in channel_maps:
        is_uncorrected[channel_map.rows] = False
    uncorrected_rows = np.flatnonzero(is_uncorrected)

    def correct_table(table: Floats) -> Floats:
        source, corrected = np.broadcast_to(table, signals.values.shape), np.empty(signals.values.shape, order="F")
        corrected[uncorrected_rows] = source[uncorrected_rows]
        for channel_map in channel_maps:
            channel_map.write_corrected(source, corrected)
        return corrected

    baseline = None if signals.baseline is None else correct_table(signals.baseline)
    return replace(signals, values=correct_table(signals.values), baseline=baseline)
