"""The default checks that `sensorrobust init` writes. Ranges are measured if that needs no target."""

from contextlib import suppress

import numpy as np

from .._analyses.units.description import describe_outlying_units
from .._analyses.units.periods import SECONDS_PER_DAY
from .._analyses.units.shifts import compute_covering_ranges
from .._analyses.units.temporal_drift import measure_temporal_drift
from .._analyses.units.unit_shifts import measure_unit_shifts
from .._types.errors import SensorRobustError
from .._types.formatting import escape_control_characters
from .._types.sensor import Sensor
from .drift_checks import compute_unit_ranges
from .drift_text import wrap_paragraph

_DEFAULT_LEVEL = 0.05
_COMBINED_LEVEL_FACTOR = 0.4  # Independent per-channel levels are more severe than one shared level.
_MIN_RECORDING_DAYS = 14

_BASE_TEMPLATE = """
# These limits are starting points. Replace them with what your product needs.

[check.clean]
require = {{ {clean} }}

{origin}
{outlier_comments}\
# Once [sensor] is complete, `sensorrobust drift` on this file measures the ranges.
[check.offset_drift]
perturb = {{ additive_drift = [-{offset:g}, {offset:g}] }}    # in spans of each channel
require = {{ {drifted} }}

[check.field]
perturb.additive_drift = {{ range = [-{per_channel_offset:g}, {per_channel_offset:g}], per_channel = true }}
perturb.multiplicative_drift = [-{gain:g}, {gain:g}]
require = {{ {drifted} }}
"""
_PRODUCTION_TEMPLATE = """
[check.production]
units = 200    # virtual units, drawn from the variation among the real ones
require = {{ {clean}, min_yield = 0.95 }}
"""
_ALARM_TEMPLATE = """
# If the model drives an alarm, limit both sides: one that is always on misses nothing.
# [check.alarm]
# alarm = {{ {event}, hold = "30s", grace = "5min" }}
# perturb.additive_drift = [-{offset:g}, {offset:g}]
# require = {{ max_missed_events = 0, max_time_to_alarm = "3min", max_false_alarms_per_day = 0.1 }}
"""
_TEMPLATE_VALUES_BY_TASK = {
    "regression": {"clean": "min_r2 = 0.8", "drifted": "min_r2 = 0.7, max_mae_ratio = 1.5", "event": "above = 50"},
    "classification": {
        "clean": "min_accuracy = 0.9",
        "drifted": "min_accuracy = 0.85, max_flip_rate = 0.1",
        "event": 'on = ["smoke"]',
    },
}


def format_default_checks(task: str, sensor: Sensor | None = None) -> str:
    """Return the checks as commented TOML. A measured range replaces the default only if it is wider."""
    template = _BASE_TEMPLATE
    offset_by_origin = {"# These ranges are defaults, not measurements.": _DEFAULT_LEVEL}
    gain = _COMBINED_LEVEL_FACTOR * _DEFAULT_LEVEL
    outlier_comments = ""
    if sensor is not None:
        if sensor.truth.units:
            with suppress(SensorRobustError):
                unit_shifts = measure_unit_shifts(sensor)
                ranges = compute_unit_ranges(unit_shifts)
                origin = f"# These ranges come from the spread of the {len(unit_shifts.units):,} units."
                offset_by_origin[origin] = _compute_max_magnitude(ranges.additive)
                if not unit_shifts.measured.is_gain_about_mean.any():
                    gain = min(max(gain, _COMBINED_LEVEL_FACTOR * _compute_max_magnitude(ranges.multiplicative)), 1)
                template += _PRODUCTION_TEMPLATE
                outlier_comments = _format_comments(describe_outlying_units(sensor))
        temporal_offset = _measure_max_temporal_offset(sensor)
        if temporal_offset:
            origin = "# The offsets are the largest shift of a column over time, including gas and weather effects."
            offset_by_origin[origin] = temporal_offset
        if sensor.truth.time is not None:
            template += _ALARM_TEMPLATE
    origin, offset = max(offset_by_origin.items(), key=lambda item: item[1])
    return template.format(
        origin=origin,
        outlier_comments=outlier_comments,
        offset=round(offset, 2),
        per_channel_offset=round(_COMBINED_LEVEL_FACTOR * offset, 2),
        gain=round(gain, 2),
        **_TEMPLATE_VALUES_BY_TASK[task],
    )


def _format_comments(sentences: list[str]) -> str:
    lines = [line for sentence in sentences for line in wrap_paragraph(escape_control_characters(sentence))]
    return "".join(f"# {line}\n" for line in lines if line)


def _compute_max_magnitude(bounds: tuple[float, float]) -> float:
    return max(map(abs, bounds))


def _measure_max_temporal_offset(sensor: Sensor) -> float:
    """Return the largest absolute additive drift over time, or 0 if the recording is too short to measure it."""
    timeline = sensor.truth.build_timeline(sensor.read({}))
    if timeline.time is None or np.ptp(timeline.seconds) < _MIN_RECORDING_DAYS * SECONDS_PER_DAY:
        return 0.0
    time_shifts = measure_temporal_drift(sensor)
    if time_shifts is None:
        return 0.0
    return _compute_max_magnitude(compute_covering_ranges(time_shifts.levels).additive)
