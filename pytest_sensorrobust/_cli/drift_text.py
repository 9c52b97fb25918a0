"""Format measured drift as text tables."""

from collections.abc import Iterator
from textwrap import wrap

import numpy as np

from .._analyses.units.shifts import Shifts, compute_max_abs
from .._analyses.units.temporal_drift import MAX_MEASURED_UNITS, TimeShifts
from .._analyses.units.unit_shifts import UnitShifts
from .._types.signals import Signals, Truth
from .._types.timeline import Floats, Indices

_MAX_LISTED_CHANNELS = 20
_MAX_LISTED_UNITS = 3
_MIN_IN_RANGE_FRACTION = 0.8
_MIN_EXPLAINED_VARIANCE = 0.8
_FOOTNOTE_MARKER = " *"
_LINE_WIDTH = 110
_NO_INTERVAL_NOTE = (
    "Too short: the period or the reference has too few independent rows for an interval, given the autocorrelation "
    "of the channel's noise. Drift there is neither shown nor ruled out. Use a longer recording, or add the cause of "
    "the slow variation to `target` or `covariates`."
)


def format_unit_shifts(unit_shifts: UnitShifts, signals: Signals, truth: Truth) -> Iterator[str]:
    """Tabulate the levels of the measured units, and the prediction interval for further units."""
    yield from wrap_paragraph(_format_unit_summary(unit_shifts, truth))
    measured, expected = unit_shifts.measured, unit_shifts.prediction_interval
    level_tables = [measured.additive, expected.additive, measured.multiplicative, expected.multiplicative]
    header = ["channel", "additive_drift", "to expect", "multiplicative_drift", "to expect"]
    header += [f"cross_sensitivity {name}" for name in signals.covariates]
    rows = [header]
    for channel_index in select_worst_channels(measured, _MAX_LISTED_CHANNELS):
        cell_levels = [table[:, channel_index] for table in level_tables]
        cell_levels += list(unit_shifts.cross_sensitivity[:, channel_index].T)
        rows.append([_format_channel(signals, measured, channel_index), *map(_format_range, cell_levels)])
    yield from _format_table(rows, measured)


def _format_unit_summary(unit_shifts: UnitShifts, truth: Truth) -> str:
    unit_count = len(unit_shifts.units)
    method = "side by side" if unit_shifts.is_collocated else "at equal targets"
    reference = ", ".join(unit_shifts.trained_units) or "their mean"
    if len(unit_shifts.trained_units) > _MAX_LISTED_UNITS:
        reference = "the trained units"
    text = f"Between units: {unit_count:,} units, compared {method}, against {reference}. "
    unmeasured_count = len(truth.units) - unit_count
    if unmeasured_count:
        text += f"{unmeasured_count:,} more have too few rows. "
    text += '"to expect" is the 90 % prediction interval for further units, '
    return text + f"which accounts for the sample size of {unit_count:,}."


def format_time_shifts(time_shifts: TimeShifts, signals: Signals, truth: Truth) -> Iterator[str]:
    """Tabulate each channel's largest levels over time, with their confidence."""
    yield from wrap_paragraph(_format_time_summary(time_shifts, truth))
    levels, significant = time_shifts.levels, time_shifts.significant_levels
    rows = [["channel", "additive_drift", "multiplicative_drift", "period from", "how sure"]]
    for channel_index in select_worst_channels(significant, _MAX_LISTED_CHANNELS):
        offset_half_widths = time_shifts.additive_half_width[:, channel_index]
        gain_half_widths = time_shifts.multiplicative_half_width[:, channel_index]
        offsets, gains = levels.additive[:, channel_index], levels.multiplicative[:, channel_index]
        offset_case = _select_case(offsets, significant.additive[:, channel_index], offset_half_widths)
        gain_case = _select_case(gains, significant.multiplicative[:, channel_index], gain_half_widths)
        is_offset_significant = bool(significant.additive[offset_case, channel_index])
        is_gain_significant = bool(significant.multiplicative[gain_case, channel_index])
        case_index = offset_case
        if is_gain_significant and not is_offset_significant:
            case_index = gain_case
        is_significant = is_offset_significant or is_gain_significant
        confidence = _format_confidence(time_shifts, case_index, channel_index, is_significant=is_significant)
        unit, period_start = time_shifts.cases[case_index]
        rows.append(
            [
                _format_channel(signals, levels, channel_index),
                _format_estimate(offsets[offset_case], offset_half_widths[offset_case]),
                _format_estimate(gains[gain_case], gain_half_widths[gain_case]),
                ", unit ".join(filter(None, (period_start, unit))),
                confidence,
            ]
        )
    yield from _format_table(rows, levels)
    if time_shifts.is_untested.any():
        yield ""
        yield from wrap(_NO_INTERVAL_NOTE, _LINE_WIDTH)


def _format_confidence(time_shifts: TimeShifts, case_index: int, channel_index: int, *, is_significant: bool) -> str:
    is_untested = time_shifts.is_untested[:, channel_index]
    if is_untested[case_index]:
        return "unknown: too short for an interval"
    confidence = explain_low_confidence(time_shifts, case_index, channel_index)
    if confidence is None:
        confidence = "clear" if is_significant else "no significant drift"
    if is_untested.any():
        confidence += f"; {is_untested.sum()} of {len(is_untested)} periods too short"
    return confidence


def _format_time_summary(time_shifts: TimeShifts, truth: Truth) -> str:
    text = f"Over time: {len(time_shifts.cases)} periods"
    if truth.units:
        unit_count = len({unit for unit, _ in time_shifts.cases})
        text += f" of {unit_count} units, each"
    reference = "the training rows" if time_shifts.has_training_reference else "the first period"
    text += f" against {reference}. "
    if len(truth.units) > MAX_MEASURED_UNITS:
        text += f"At most {MAX_MEASURED_UNITS} units are measured. "
    if not time_shifts.has_target:
        return text + "The table shows the largest shift common to low, middle and high readings; ± is their spread."
    return text + (
        "Rows are compared at equal targets and covariates; a gas that is in neither can still look like drift. "
        "± is a simultaneous 95 % interval over all periods of one channel. The table shows the largest level outside "
        "it, or else the level with the narrowest interval."
    )


def _select_case(levels: Floats, significant_levels: Floats, half_widths: Floats) -> int:
    """Return the index of the largest significant level, else of the narrowest interval, else of the largest level."""
    if np.isnan(half_widths).all():
        return int(np.nan_to_num(np.abs(levels), nan=-1).argmax())
    magnitudes = np.nan_to_num(np.abs(significant_levels))
    if magnitudes.any():
        return int(magnitudes.argmax())
    return int(np.nan_to_num(half_widths, nan=np.inf).argmin())


def explain_low_confidence(time_shifts: TimeShifts, case_index: int, channel_index: int) -> str | None:
    """Return the reason why a measured level is unreliable, or None if it is reliable."""
    if np.isnan(time_shifts.levels.additive[case_index, channel_index]):
        return "not measured: no span, or no readings"
    if not time_shifts.has_target:
        return "unsure: without `target`, other gas levels look the same"
    in_range_fraction = time_shifts.in_range_fraction[case_index, channel_index]
    if in_range_fraction < _MIN_IN_RANGE_FRACTION:
        return f"unsure: {1 - in_range_fraction:.0%} of its rows have new conditions"
    explained_variance = time_shifts.r_squared[case_index, channel_index]
    if not explained_variance >= _MIN_EXPLAINED_VARIANCE:  # Also true for NaN.
        return f"unsure: target and covariates explain only {np.nan_to_num(explained_variance):.0%}"
    return None


def select_worst_channels(shifts: Shifts, count: int) -> Indices:
    """Return the indices of the `count` channels with the largest levels, in ascending order."""
    magnitudes = compute_max_abs(shifts.additive) + compute_max_abs(shifts.multiplicative)
    return np.sort(np.argsort(-magnitudes, kind="stable")[:count])


def _format_channel(signals: Signals, shifts: Shifts, channel_index: int) -> str:
    name = signals.channels[channel_index]
    if shifts.is_gain_about_mean[channel_index]:
        return name + _FOOTNOTE_MARKER
    return name


def _format_range(levels: Floats) -> str:
    if np.isnan(levels).all():
        return "-"
    return f"{np.nanmin(levels):+z.2f} to {np.nanmax(levels):+z.2f}"


def _format_estimate(level: float, half_width: float) -> str:
    if np.isnan(level):
        return "-"
    if np.isnan(half_width):
        return f"{level:+z.2f} ± ?"
    return f"{level:+z.2f} ± {half_width:.2f}"


def wrap_paragraph(text: str) -> list[str]:
    """Return the lines of `text`, followed by an empty line."""
    return [*wrap(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False), ""]


def _format_table(rows: list[list[str]], shifts: Shifts) -> Iterator[str]:
    """Align `rows`, of which the first is the header, and append the notes."""
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "".join(map(str.ljust, row, widths)).rstrip()
    omitted_count = len(shifts.is_gain_about_mean) - (len(rows) - 1)
    if omitted_count > 0:
        yield f"  and {omitted_count:,} channels with smaller levels"
    if any(row[0].endswith(_FOOTNOTE_MARKER) for row in rows):
        yield "  * Its gain acts around its mean reading, far from the `baseline`. The checks use an offset for it."
