"""Gas concentrations and covariates over time: the input of a simulator."""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .durations import duration_seconds, format_duration
from .errors import SensorRobustError, build_unknown_name_error
from .options import parse_finite_number
from .timeline import Floats

if TYPE_CHECKING:
    import pandas as pd

MAX_PROFILE_ROWS = 2_000_000
_MAX_PHASES = 1_000_000
_MAX_PHASES_IN_SUMMARY = 6
_HALF_ROW = 0.5 + 1e-7  # Rounding ties to even would leave some phases of one step without a row.

type ProfileLike = Profile | Mapping[str, Sequence[Sequence[Any]]]
type ProfileTable = dict[str, list[list[str | float]]]
"""A profile as a spec or a JSON report holds it."""


class Phase(NamedTuple):
    """A linear change from `start` to `end`. In a hold they are equal."""

    microseconds: int
    start: float
    end: float


class Profile:
    """An immutable list of phases for each quantity: `(duration, value)` holds, and `(duration, start, end)` ramps.

    A quantity that ends before the others keeps its last value. The `repr` is the Python code that creates it.
    """

    __module__ = "pytest_sensorrobust"
    _phases: dict[str, tuple[Phase, ...]]

    def __init__(self, phases: Mapping[str, Sequence[Sequence[Any]]]) -> None:
        if not isinstance(phases, Mapping) or not phases or not all(isinstance(name, str) for name in phases):
            raise SensorRobustError(
                f"A profile must be a table of phases by quantity, got {phases!r:.200}. "
                'Write it as in { CO = [["1h", 0], ["30min", 0, 150]] }.'
            )
        vars(self)["_phases"] = {name: _parse_phases(name, phases[name]) for name in phases}

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, time: str = "time") -> Profile:
        """Interpolate each other column linearly over `time`: dates, timedeltas or seconds. Blank cells are skipped."""
        from .profile_frames import convert_frame_to_phases

        return cls(convert_frame_to_phases(frame, time))

    @property
    def phases(self) -> Mapping[str, tuple[Phase, ...]]:
        return MappingProxyType(self._phases)

    @property
    def duration(self) -> float:
        """That of the longest quantity, in seconds."""
        return self._microseconds / 1e6

    @cached_property
    def _microseconds(self) -> int:
        return max(map(_sum_microseconds, self._phases.values()))

    def sample(
        self,
        step: float,
        defaults: Mapping[str, float],
        *,
        covariates: Collection[str] = (),
        max_rows: int = MAX_PROFILE_ROWS,
        left_limits: bool = False,
    ) -> dict[str, Floats]:
        """Return each quantity of `defaults` at the times 0, `step`, 2 × `step` and so on, in seconds.

        One that the profile omits has its value in `defaults`. Only `covariates` may be negative. With
        `left_limits`, a row at a jump has the value before the jump.
        """
        for name, phases in self._phases.items():
            if name not in defaults:
                raise build_unknown_name_error("quantity", name, defaults, where="the profile")
            if name not in covariates and (minimum := min(min(phase[1:]) for phase in phases)) < 0:
                raise SensorRobustError(f"A concentration must be at least 0, got {name} = {minimum:g} in the profile.")
        row_count = math.floor(self.duration / step + _HALF_ROW)
        if not 1 <= row_count <= max_rows:
            raise SensorRobustError(
                f"A profile must have 1 to {max_rows:,} rows, got {row_count:,}: {format_duration(self.duration)} "
                f"in steps of {format_duration(step)}. Change its duration."
            )
        columns = {}
        for name, default in defaults.items():
            if name in self._phases:
                columns[name] = _sample_phases(name, self._phases[name], step, row_count, left_limits=left_limits)
            else:
                columns[name] = np.full(row_count, float(default))
        return columns

    def __add__(self, other: Profile) -> Profile:
        """Append `other`. A quantity that it omits keeps its last value."""
        if not isinstance(other, Profile):
            return NotImplemented
        joined_phases = dict(self._phases)
        for name, tail in other._phases.items():
            if name not in self._phases:
                raise SensorRobustError(
                    f"The first of two added profiles has no value for {name}. Give it one, such as "
                    f'{name} = [["{format_duration(self.duration)}", 0]].'
                )
            head = self._phases[name]
            if padding := self._microseconds - _sum_microseconds(head):
                head += (Phase(padding, head[-1].end, head[-1].end),)
            joined_phases[name] = head + tail
        return build_profile(joined_phases)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self._phases == other._phases

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self._phases.items()))

    def __reduce__(self) -> tuple[object, ...]:
        return build_profile, (self._phases,)  # The cached hash differs between processes.

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Profile is immutable, so {name!r} cannot be set. Create another one.")

    def __repr__(self) -> str:
        table = {name: list(map(tuple, phases)) for name, phases in convert_to_table(self).items()}
        return f"Profile({table!r})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))


def build_profile(phases: Mapping[str, Sequence[Phase]]) -> Profile:
    """Create a profile from valid `phases`, without parsing them."""
    profile = Profile.__new__(Profile)
    vars(profile)["_phases"] = {name: tuple(phases[name]) for name in phases}
    return profile


def parse_profile(value: Any) -> Profile:
    """Accept a `Profile`, or the table that creates one."""
    if isinstance(value, Profile):
        return value
    return Profile(value)


def convert_to_table(profile: Profile) -> ProfileTable:
    """Return the argument that creates `profile`."""
    return {name: list(map(_convert_to_list, phases)) for name, phases in profile.phases.items()}


def compute_profile_id(profile: Profile) -> str:
    """Return a digest that is equal for equal profiles. Stored reports are matched on it, so it must never change."""
    phases = [(name, list(map(tuple, profile.phases[name]))) for name in sorted(profile.phases)]
    return hashlib.sha256(ascii(phases).encode()).hexdigest()[:12]


def summarise_profile(profile: Profile) -> str:
    """Describe `profile` in one short line."""
    phase_count = sum(map(len, profile.phases.values()))
    if phase_count > _MAX_PHASES_IN_SUMMARY:
        return f"a profile of {phase_count:,} phases over {format_duration(profile.duration)}"
    descriptions = []
    for name, phases in convert_to_table(profile).items():
        parts = [f"{' to '.join(map(str, values))} for {duration}" for duration, *values in phases]
        descriptions.append(f"{name} {', then '.join(parts)}")
    return "; ".join(descriptions)


def _convert_to_list(phase: Phase) -> list[str | float]:
    values = [phase.start] if phase.start == phase.end else [phase.start, phase.end]
    numbers = [int(value) if value.is_integer() and abs(value) < 1e15 else value for value in values]
    return [format_duration(phase.microseconds / 1e6), *numbers]


def _sum_microseconds(phases: Sequence[Phase]) -> int:
    return sum(phase.microseconds for phase in phases)


def _parse_phases(name: str, raw_phases: Any) -> tuple[Phase, ...]:
    if not isinstance(raw_phases, list | tuple | np.ndarray) or not 0 < len(raw_phases) <= _MAX_PHASES:
        raise SensorRobustError(
            f"{name} in a profile must be a list of 1 to {_MAX_PHASES:,} phases, got {raw_phases!r:.200}. "
            'Write a constant as in [["1h", 20]].'
        )
    phases = []
    for raw_phase in raw_phases:
        if not isinstance(raw_phase, list | tuple | np.ndarray) or len(raw_phase) not in (2, 3):
            raise SensorRobustError(
                f"A phase of {name} must be [duration, value] or [duration, start, end], got {raw_phase!r:.200}."
            )
        seconds = duration_seconds(raw_phase[0], f"duration of a phase of {name}")
        values = [parse_finite_number(value, f"A value of {name} in the profile") for value in raw_phase[1:]]
        phases.append(Phase(round(seconds * 1e6), values[0], values[-1]))
    return tuple(phases)


def _sample_phases(name: str, phases: Sequence[Phase], step: float, row_count: int, *, left_limits: bool) -> Floats:
    """Move each jump to the nearest row, and interpolate the continuous curve between two jumps at the rows' times."""
    values = np.empty(row_count)
    knot_seconds, knot_values, start_row = [0.0], [phases[0].start], 0
    elapsed_microseconds, value_before_jump = 0, {}
    for phase, next_phase in zip(phases, [*phases[1:], None], strict=True):
        elapsed_microseconds += phase.microseconds
        knot_seconds.append(elapsed_microseconds / 1e6)
        knot_values.append(phase.end)
        if next_phase and next_phase.start == phase.end:
            continue
        stop_row = math.floor(knot_seconds[-1] / step + _HALF_ROW) if next_phase else row_count
        if stop_row == start_row:
            raise _build_short_phase_error(name, phase, step)
        for neighbour in (phase, next_phase) if next_phase else ():
            if neighbour.start != neighbour.end and neighbour.microseconds < round(step * 1e6):
                raise _build_short_phase_error(name, neighbour, step)
        if len(set(knot_values)) == 1:
            values[start_row:stop_row] = phase.end
        else:
            values[start_row:stop_row] = np.interp(np.arange(start_row, stop_row) * step, knot_seconds, knot_values)
        if next_phase:
            value_before_jump[stop_row] = phase.end
            knot_seconds, knot_values, start_row = knot_seconds[-1:], [next_phase.start], stop_row
    if left_limits:
        values[list(value_before_jump)] = list(value_before_jump.values())
    return values


def _build_short_phase_error(name: str, phase: Phase, step: float) -> SensorRobustError:
    """A check would pass without having seen such a pulse."""
    return SensorRobustError(
        f"The phase {_convert_to_list(phase)} of {name} has no row of its own, since the sensor's step is "
        f"{format_duration(step)}. Make it, or `min_phase`, at least that long."
    )
