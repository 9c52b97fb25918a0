"""Generate TOML checks whose ranges cover the measured drift."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from .._analyses.units.shifts import CoveringRanges, Shifts, compute_covering_ranges
from .._analyses.units.temporal_drift import TimeShifts
from .._analyses.units.unit_shifts import UnitShifts
from .._types.signals import Signals, Truth
from .drift_text import explain_low_confidence


def compute_unit_ranges(unit_shifts: UnitShifts) -> CoveringRanges:
    """Return ranges that cover the measured units and the prediction interval for further units."""
    measured, expected = unit_shifts.measured, unit_shifts.prediction_interval
    additive = np.vstack([measured.additive, expected.additive])
    multiplicative = np.vstack([measured.multiplicative, expected.multiplicative])
    return compute_covering_ranges(Shifts(additive, multiplicative, measured.is_gain_about_mean))


def format_suggested_checks(
    unit_shifts: UnitShifts | None, time_shifts: TimeShifts | None, signals: Signals, truth: Truth
) -> Iterator[str]:
    """Yield the TOML lines of the checks. Ranges are literals, so that a gate does not loosen as the data degrades."""
    require_line = f"require = {{ {_get_default_limit(truth)} }}"
    yield "# Checks to paste. Each range covers the channel with the largest level. Replace the limits with your own."
    if unit_shifts is not None:
        yield from _format_check("[check.unit_spread]", compute_unit_ranges(unit_shifts), signals, require_line)
    if time_shifts is not None:
        yield from _format_temporal_check(time_shifts, signals, require_line)
    if unit_shifts is not None:
        yield from _format_cross_sensitivity_checks(unit_shifts, signals, require_line)


def _format_check(header: str, ranges: CoveringRanges, signals: Signals, require_line: str) -> list[str]:
    perturb_lines = _format_perturb_lines(ranges, signals.channels)
    if not perturb_lines:
        return ["", f"# No {header}: no level differs significantly from 0."]
    return ["", header, *perturb_lines, require_line]


def _format_temporal_check(time_shifts: TimeShifts, signals: Signals, require_line: str) -> list[str]:
    header = "[check.measured_drift]"
    is_untested = time_shifts.is_untested
    if is_untested.any() and np.isnan(time_shifts.additive_half_width).all():
        return ["", f"# No {header}: the recording is too short to distinguish drift from noise."]
    if _has_unreliable_level(time_shifts):
        header += "    # based on levels marked as unsure"
    lines = _format_check(header, compute_covering_ranges(time_shifts.significant_levels), signals, require_line)
    if is_untested.any():
        max_offset = np.abs(time_shifts.levels.additive[is_untested]).max()
        lines.append(f"# Not covered: periods too short for an interval, with offsets of up to {max_offset:.2f} spans.")
    return lines


def _get_default_limit(truth: Truth) -> str:
    if truth.task != "regression":
        return "max_flip_rate = 0.1"
    if truth.targets is None:
        return "max_mean_deviation = 1.0"
    return "max_mae_ratio = 1.5"


def _has_unreliable_level(time_shifts: TimeShifts) -> bool:
    """Return whether any significant level has a low confidence."""
    significant = time_shifts.significant_levels
    indices = np.argwhere(np.logical_or(significant.additive, significant.multiplicative)).tolist()
    return any(explain_low_confidence(time_shifts, case_index, channel_index) for case_index, channel_index in indices)


def _format_perturb_lines(ranges: CoveringRanges, channels: Sequence[str]) -> list[str]:
    """Return one `perturb` entry for each non-empty range."""
    channels_option = ""
    if 0 < len(ranges.multiplicative_channels) < len(channels):
        scaled_channels = [channels[index] for index in ranges.multiplicative_channels]
        channels_option = f", channels = {json.dumps(scaled_channels, ensure_ascii=False)}"
    entries = (
        ("additive_drift", ranges.additive, ""),
        ("multiplicative_drift", ranges.multiplicative, channels_option),
    )
    return [
        f"perturb.{operator} = {{ range = [{low:g}, {high:g}], per_channel = true{extra_options} }}"
        for operator, (low, high), extra_options in entries
        if low < high
    ]


def _format_cross_sensitivity_checks(unit_shifts: UnitShifts, signals: Signals, require_line: str) -> Iterator[str]:
    for covariate_index, covariate in enumerate(signals.covariates):
        levels = np.append(0, unit_shifts.cross_sensitivity[:, :, covariate_index])
        low = np.floor(100 * np.nanmin(levels) + 0.5) / 100
        high = np.ceil(100 * np.nanmax(levels) - 0.5) / 100
        if low < high:
            quoted_name = json.dumps(covariate, ensure_ascii=False)
            options = f"range = [{low:zg}, {high:zg}], per_channel = true, covariate = {quoted_name}"
            yield ""
            yield f"[check.unit_slope_{covariate_index + 1}]"
            yield f"perturb.cross_sensitivity = {{ {options} }}"
            yield require_line
