"""Parse and validate the keys of `[sensor]` and of its channels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_sensorrobust.plugin_api import Profile, SensorRequest, SensorRobustError, duration_seconds, parse_options

from .channel import ChannelModel

_REQUIRED_KEY_EXAMPLES = {
    "step": 'step = "10s"',
    "profile": 'profile = { CO = [["1h", 0], ["30min", 150]] }',
    "channel": "channel.nanoamps = { baseline = 10, sensitivity = { CO = 2 } }",
}


@dataclass(frozen=True)
class _SensorOptions:
    step: Any = None
    target: str | tuple[str, ...] = ()
    target_unit: str | None = None
    covariates: tuple[str, ...] = ()
    profile: Any = None
    channel: dict[str, Any] | None = None


@dataclass(frozen=True)
class _ChannelOptions:
    baseline: float = 0.0
    sensitivity: dict[str, Any] = field(default_factory=dict)
    reference: dict[str, Any] = field(default_factory=dict)
    t90: Any = 0
    noise: float = 0.0
    spread: Any = field(default_factory=dict)
    exponent: float | None = None


@dataclass(frozen=True)
class _SpreadOptions:
    baseline: float = 0.0
    sensitivity: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Options:
    """The parsed `[sensor]` table."""

    step: float
    """In seconds."""
    targets: tuple[str, ...]
    target_unit: str | None
    covariates: tuple[str, ...]
    """Those that the model receives."""
    profile: Profile
    channels: tuple[ChannelModel, ...]


def parse_request(request: SensorRequest) -> Options:
    """Parse each key on its own. `Quantities` validates the names that the keys share."""
    table = dict(request.options)
    if request.profile:
        table["profile"] = request.profile
    options = parse_options(_SensorOptions, table, "[sensor]")
    missing_keys = [key for key in _REQUIRED_KEY_EXAMPLES if table.get(key) is None]
    if missing_keys:
        raise SensorRobustError(
            f'kind = "datasheet" requires {", ".join(f"`{key}`" for key in missing_keys)} in [sensor]. For example: '
            + "; ".join(_REQUIRED_KEY_EXAMPLES[key] for key in missing_keys)
        )
    if not options.channel:
        raise SensorRobustError(f"`channel` in [sensor] is empty. Add one, as in {_REQUIRED_KEY_EXAMPLES['channel']}.")
    profile = options.profile
    if not isinstance(profile, Profile):
        profile = Profile(profile)
    targets = options.target
    if isinstance(targets, str):
        targets = (targets,)
    return Options(
        step=duration_seconds(options.step, "step"),
        targets=targets,
        target_unit=options.target_unit,
        covariates=options.covariates,
        profile=profile,
        channels=tuple(_parse_channel(name, channel_table) for name, channel_table in options.channel.items()),
    )


def _parse_channel(name: str, table: Any) -> ChannelModel:
    if not isinstance(table, Mapping):
        raise SensorRobustError(
            f"`channel.{name}` in [sensor] must be a table, got {table!r}. Give each channel a name, as in "
            "[sensor.channel.nanoamps]."
        )
    where = f"[sensor.channel.{name}]"
    options = parse_options(_ChannelOptions, table, where)
    spread = parse_options(_SpreadOptions, options.spread, f"`spread` of {where}")

    def parse_number(key: str, value: Any, minimum: float = -math.inf) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            raise SensorRobustError(f"`{key}` in {where} must be a finite number, got {value!r}.")
        if value < minimum:
            raise SensorRobustError(f"`{key}` in {where} must be at least {minimum:g}, got {value:g}.")
        return float(value)

    if options.exponent is not None:
        if not parse_number("exponent", options.exponent):
            raise SensorRobustError(f"`exponent` in {where} must not be 0. Remove it for a linear channel.")
        if options.baseline <= 0:
            raise SensorRobustError(
                f"`baseline` in {where} must be above 0, got {options.baseline:g}. With `exponent`, set it to the "
                "resistance in clean air."
            )
    for quantity in options.reference:
        if quantity not in options.sensitivity:
            raise SensorRobustError(
                f"{where} has a `reference` for {quantity!r}, but a `sensitivity` only to {list(options.sensitivity)}. "
                "Correct the name, or add the sensitivity, which may be 0."
            )
    return ChannelModel(
        name=name,
        baseline=parse_number("baseline", options.baseline),
        sensitivity={key: parse_number(f"sensitivity.{key}", value) for key, value in options.sensitivity.items()},
        reference={key: parse_number(f"reference.{key}", value) for key, value in options.reference.items()},
        t90=duration_seconds(options.t90, f"channel.{name}.t90", allow_zero=True),
        noise=parse_number("noise", options.noise, minimum=0),
        baseline_spread=parse_number("spread.baseline", spread.baseline, minimum=0),
        sensitivity_spread=parse_number("spread.sensitivity", spread.sensitivity, minimum=0),
        exponent=options.exponent,
    )
