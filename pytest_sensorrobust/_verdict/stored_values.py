"""Normalise values for a `CheckDefinition`, so that they are equal in every run and on every machine."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from numbers import Real
from pathlib import PurePath, PureWindowsPath

import numpy as np

from .._types.durations import format_duration
from .._types.formatting import format_number
from .._types.levels import MAX_POINTS, build_even_levels
from .._types.perturbation import Perturbation
from .._types.profile import Profile, compute_profile_id, summarise_profile


def format_stored_value(value: object) -> str:
    """Format `value` much as a spec writes it, without directories and object addresses."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, Real):
        return format_number(float(value))
    if isinstance(value, str | PurePath):
        path = PureWindowsPath(value)  # It accepts the separators of every platform.
        return f'"{path.name if path.root else value}"'
    if isinstance(value, timedelta):
        return f'"{format_duration(value.total_seconds())}"'
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Profile):  # The summary of a long profile omits its phases, so the id tells two apart.
        return f"{summarise_profile(value)} (id {compute_profile_id(value)})"
    if isinstance(value, Perturbation):
        arguments = [f"{key}={format_stored_value(item)}" for key, item in value.arguments.items()]
        return f"{value.operator.name}({', '.join([format_stored_value(value.level), *arguments])})"
    if is_dataclass(value) and not isinstance(value, type):
        value = {
            field.name: getattr(value, field.name)
            for field in fields(value)
            if format_stored_value(getattr(value, field.name)) != format_stored_value(field.default)
        }
    if isinstance(value, Mapping):
        entries = sorted(f"{key} = {format_stored_value(item)}" for key, item in value.items())
        return f"{{ {', '.join(entries)} }}" if entries else "{}"
    if isinstance(value, Set):
        return f"[{', '.join(sorted(map(format_stored_value, value)))}]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_stored_value, value))}]"
    return str(getattr(value, "__name__", type(value).__name__))


def infer_steps(levels: Sequence[float]) -> int | None:
    """Return the `steps` that give the ascending `levels`, or None if they are not evenly spaced."""
    for steps in (len(levels), len(levels) - 1):  # Level 0 may have been added to them.
        if 2 <= steps <= MAX_POINTS and build_even_levels(levels[0], levels[-1], steps) == list(levels):
            return steps
    return None
