"""One entry of a check's `perturb`: an operator and the levels that it may take."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.levels import build_even_levels, validate_range
from .._types.options import parse_finite_number, parse_options
from .._types.perturbation import Level, Operator, Perturbation
from .._types.time_window import WINDOW_KEYS
from .registry import get_registry


@dataclass(frozen=True)
class _RangeOptions:
    range: list[Any] | None = None
    steps: int | None = None
    levels: Any = None
    per_channel: bool = False
    channels: list[str] | str | None = None
    covariates: list[str] | str | None = None
    timed: bool = False


@dataclass(frozen=True)
class LevelRange:
    """The levels of one operator."""

    operator: Operator
    options: Mapping[str, Any]
    channels: list[str] | str | None
    low: float = 0.0
    high: float = 0.0
    levels: tuple[float, ...] | None = None
    """The levels to evaluate, if the spec sets `levels` or `steps`."""
    is_continuous: bool = False
    """Whether every level between `low` and `high` is allowed."""
    per_channel: bool = False
    fixed: Level | None = None
    """The per-channel levels, if `levels` is a table."""
    timed: bool = False
    """Whether generated examples draw `start` and `end`."""

    def build_perturbation(self, level: Level, **window: Any) -> Perturbation:
        """Build the perturbation for `level`: one number, or one for each channel. `window` is `start` and `end`."""
        if isinstance(level, Mapping) and self.per_channel:
            return self.operator(level, **self.options, **window)
        return self.operator(level, channels=self.channels, **self.options, **window)


def parse_range(operator: Operator | str, raw_value: object) -> LevelRange:
    """Parse `[low, high]`, one number, or a table, for an operator or the name of a registered one."""
    if not isinstance(operator, Operator):
        operator = get_registry().get_extension(Operator, operator, "operator")
    name = operator.name
    table: dict[str, Any]
    if isinstance(raw_value, Mapping):
        table = dict(raw_value)
    elif isinstance(raw_value, list | tuple):
        table = {"range": raw_value}
    else:
        table = {"levels": raw_value}
    option_names = [field.name for field in fields(operator.options)]
    option_names += WINDOW_KEYS  # An operator that accepts no window reports that itself.
    valid_keys = [*(field.name for field in fields(_RangeOptions)), *option_names]
    for key in table:
        if key not in valid_keys:
            raise build_unknown_name_error("key", key, valid_keys, where=name)
    options = {key: table.pop(key) for key in option_names if key in table}
    keys = parse_options(_RangeOptions, table, name)
    if keys.timed:
        _validate_timed(operator, options)
    if keys.per_channel and not operator.accepts_channels:
        raise SensorRobustError(f"{name} acts on the whole device and does not accept `per_channel`. Remove it.")
    if keys.covariates is not None:
        if keys.per_channel:
            raise SensorRobustError(
                f"`per_channel` of {name} does not apply to `covariates`. Use one check per covariate."
            )
        options["covariates"] = keys.covariates
    level_range = LevelRange(operator, options, keys.channels, timed=keys.timed, **_parse_levels(name, keys))
    # Building a perturbation validates its level and options.
    if level_range.fixed is None:
        level_range.build_perturbation(level_range.low)
        level_range.build_perturbation(level_range.high)
    else:
        level_range.build_perturbation(level_range.fixed)
    return level_range


def _validate_timed(operator: Operator, options: Mapping[str, Any]) -> None:
    if not operator.accepts_window:
        raise SensorRobustError(
            f"`timed` draws a time window, which {operator.name} does not accept. Remove `timed`, or use a signal "
            "operator."
        )
    for key in WINDOW_KEYS:
        if key in options:
            raise SensorRobustError(
                f"`timed` of {operator.name} draws `start` and `end`, got {key}={options[key]!r} too. "
                f"Remove `timed` or `{key}`."
            )


def _parse_levels(name: str, keys: _RangeOptions) -> dict[str, Any]:
    """Return the keyword arguments of `LevelRange` that define its levels."""
    if (keys.range is None) == (keys.levels is None) or (keys.steps is not None and keys.range is None):
        raise SensorRobustError(
            f"{name} must have either range = [low, high], with optional `steps`, or levels = […], "
            f"got range={keys.range!r}, steps={keys.steps!r}, levels={keys.levels!r}."
        )
    if keys.range is not None:
        if len(keys.range) != 2:
            raise SensorRobustError(
                f"`range` of {name} must be [low, high], got {keys.range!r}. "
                f"For a list of levels, use {{ levels = […] }}."
            )
        low, high = validate_range(*keys.range)
        levels = None if keys.steps is None else tuple(build_even_levels(low, high, keys.steps))
        return {"low": low, "high": high, "levels": levels, "is_continuous": True, "per_channel": keys.per_channel}
    if isinstance(keys.levels, dict) and not keys.per_channel:
        return {"fixed": keys.levels}
    raw_levels = keys.levels if isinstance(keys.levels, list) else [keys.levels]
    levels = tuple(sorted({parse_finite_number(level, f"A level of {name}") for level in raw_levels}))
    if not levels or (len(levels) == 1 and keys.per_channel):
        raise SensorRobustError(
            f"{name} has too few levels, got {raw_levels!r}. Use at least 1, or 2 with `per_channel`."
        )
    return {"low": levels[0], "high": levels[-1], "levels": levels, "per_channel": keys.per_channel}
