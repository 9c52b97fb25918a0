"""The keys of `profiles`: the set of profiles that are generated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..._types.durations import duration_seconds, format_duration
from ..._types.errors import SensorRobustError
from ..._types.levels import compute_origin, validate_range
from ..._types.options import parse_finite_number, parse_options
from ..._types.profile import Phase, Profile, build_profile, parse_profile

_DEFAULT_MIN_PHASE_FRACTION = 0.01


@dataclass(frozen=True)
class _ProfilesOptions:
    ranges: Any
    duration: Any
    min_phase: Any = None
    prefix: Any = None


@dataclass(frozen=True)
class ProfileSpace:
    """Durations are in microseconds."""

    ranges: Mapping[str, tuple[float, float]]
    duration: int
    min_phase: int
    prefix: Profile | None
    has_default_min_phase: bool

    def fit_to_step(self, step: int) -> ProfileSpace:
        """Raise the default `min_phase` to the sensor's time `step`, since a shorter phase may get no row."""
        if step > self.min_phase and not self.has_default_min_phase:
            raise SensorRobustError(
                f"`min_phase` must be at least the sensor's time step, got {format_duration(self.min_phase / 1e6)} and "
                f"{format_duration(step / 1e6)}."
            )
        return replace(self, min_phase=max(self.min_phase, step))

    def add_prefix(self, profile: Profile) -> Profile:
        """A quantity that `prefix` omits has the value of its range that is nearest to 0."""
        if self.prefix is None:
            return profile
        phases = dict(self.prefix.phases)
        for name, (low, high) in self.ranges.items():
            origin = compute_origin(low, high)
            phases.setdefault(name, (Phase(round(self.prefix.duration * 1e6), origin, origin),))
        return build_profile(phases) + profile

    def build_spanning_profile(self) -> Profile:
        """Return one with both ends of each range, which a sensor accepts only if it accepts those values."""
        phases = {name: [Phase(self.duration, low, high)] for name, (low, high) in self.ranges.items()}
        return self.add_prefix(build_profile(phases))


def parse_profile_space(table: Mapping[str, Any]) -> ProfileSpace:
    """Parse the table `profiles` of a check, or the arguments of the strategy."""
    options = parse_options(_ProfilesOptions, table, "`profiles`")
    if not isinstance(options.ranges, Mapping) or not options.ranges:
        raise SensorRobustError(
            f"`ranges` must be a table of [low, high] by quantity, such as {{ CO = [0, 400] }}, got {options.ranges!r}."
        )
    duration = round(duration_seconds(options.duration, "duration") * 1e6)
    min_phase = max(round(_DEFAULT_MIN_PHASE_FRACTION * duration), 1)
    if options.min_phase is not None:
        min_phase = round(duration_seconds(options.min_phase, "min_phase") * 1e6)
    if 2 * min_phase > duration:
        raise SensorRobustError(
            f"`min_phase` must be at most half of `duration`, or no profile would vary, got {options.min_phase!r} and "
            f"{options.duration!r}."
        )
    ranges = {str(name): _parse_range(name, bounds) for name, bounds in options.ranges.items()}
    prefix = None if options.prefix is None else parse_profile(options.prefix)
    return ProfileSpace(ranges, duration, min_phase, prefix, options.min_phase is None)


def _parse_range(name: str, bounds: Any) -> tuple[float, float]:
    if not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise SensorRobustError(f"The range of {name} must be [low, high], got {bounds!r}.")
    low, high = (parse_finite_number(bound, f"A bound of {name}") for bound in bounds)
    if low == high:  # A constant, such as a humidity other than the sensor's default.
        return low, high
    return validate_range(low, high)
