"""Axis labels with their unit of measure."""

from collections.abc import Sequence

from .._types.formatting import escape_control_characters
from .._types.verdict import Verdict

_MAX_LABEL_LENGTH = 32
_SPAN_FRACTION = "fraction of span"
_LEVEL_UNITS = {
    "additive_drift": _SPAN_FRACTION,
    "clipping": "fraction of range",
    "cross_sensitivity": _SPAN_FRACTION,
    "early_life_drift": "days",
    "heater_offset": "K",
    "lost_samples": "fraction of rows",
    "multiplicative_drift": "relative change in gain",
    "noise": _SPAN_FRACTION,
    "poisoning": "fraction of sites",
    "power_cycle": "fraction of scored time",
    "quantisation": _SPAN_FRACTION,
    "random_walk_drift": _SPAN_FRACTION,
    "site_blocking": "fraction of sites",
    "slow_response": "rows",
    "spikes": "fraction of rows",
    "splitting_factor_shift": "relative change",
    "stuck_channel": "fraction of rows",
    "time_stretch": "relative change in rate",
}


def format_label(name: object, max_length: int = _MAX_LABEL_LENGTH) -> str:
    """Escape a user-supplied name, and shorten it to `max_length` characters."""
    label = escape_control_characters(str(name))
    if len(label) <= max_length:
        return label
    half_length = max_length // 2
    return f"{label[: half_length - 1]}…{label[-half_length:]}"


def format_axis_label(name: str, unit_of_measure: str | None) -> str:
    if not unit_of_measure or name.replace("_", " ").endswith(f" {unit_of_measure}"):  # As in false_alarms_per_day.
        return format_label(name)
    return f"{format_label(name)} ({format_label(unit_of_measure)})"


def format_metric_label(checks: Sequence[Verdict], metric: str) -> str:
    return format_axis_label(metric, next(filter(None, (check.units_of_measure.get(metric) for check in checks)), None))


def format_level_label(checks: Sequence[Verdict], dimension: str) -> str:
    """Label the levels of `dimension`: an operator's name, which a number or a channel may follow."""
    unit_of_measure = _LEVEL_UNITS.get(dimension.partition(" ")[0])
    if unit_of_measure == _SPAN_FRACTION:
        relative_flags = {
            bool(point.options.get(name, {}).get("relative"))
            for check in checks
            for point in check.points
            for name in point.levels
            if name == dimension or (isinstance(point.levels[name], dict) and dimension.startswith(f"{name} "))
        }
        if True in relative_flags:
            unit_of_measure = None if False in relative_flags else "fraction of reading"
    return format_axis_label(dimension, unit_of_measure)


def get_target_unit(check: Verdict) -> str | None:
    """Return the unit of measure of the predictions, which is that of their MAE."""
    return check.units_of_measure.get("mae")
