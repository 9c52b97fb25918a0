"""Compare the limits and the presets of two stored requirements."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._scoring.availability import DEFAULT_MAX_FLAG_DISAGREEMENT, DEFAULT_MIN_AVAILABILITY
from .._scoring.coverage import DEFAULT_MIN_COVERAGE
from .._scoring.presets import Preset, get_preset
from .._types.check_definition import StoredRequirement
from .._types.errors import SensorRobustError
from .._types.formatting import format_limit_key, format_number

DEFAULT_BOUNDS: dict[str, float | None] = {
    "min_coverage": DEFAULT_MIN_COVERAGE,
    "min_availability": DEFAULT_MIN_AVAILABILITY,
}
"""The limits that apply unless a check sets the same key. None is a bound that depends on the data."""
PRESET_KEY = "preset"


class Change(NamedTuple):
    """One way in which a requirement is weaker than before."""

    text: str
    is_removal: bool = False
    """Whether a call of `require` that the test did not reach could explain it."""


class _Bound(NamedTuple):
    value: float | None
    is_default: bool = False

    def format_text(self) -> str:
        if self.value is None:
            return "its default"
        return f"{'its default ' if self.is_default else ''}{format_number(self.value)}"


def is_looser(key: str, bound: float, other_bound: float) -> bool:
    """Tell whether the limit `key` admits more values with `bound` than with `other_bound`."""
    return bound > other_bound if key.startswith("max_") else bound < other_bound


def find_preset(name: str | None) -> Preset | None:
    """Return None too for a name that only another release knows."""
    with suppress(SensorRobustError):
        return get_preset(name) if name else None
    return None


def list_limit_keys(requirement: StoredRequirement) -> list[str]:
    """Return the keys that `compare_limit` takes: the explicit limits, `PRESET_KEY` and the default limits."""
    keys = [*requirement.limits, *([PRESET_KEY] if requirement.preset else []), *_get_default_bounds(requirement)]
    return list(dict.fromkeys(keys))


def has_explicit_limit(requirement: StoredRequirement, key: str) -> bool:
    return bool(requirement.preset) if key == PRESET_KEY else key in requirement.limits


def compare_limit(key: str, old: StoredRequirement, new: StoredRequirement, targets: Sequence[str]) -> list[Change]:
    """Return how the limit `key` is looser in `new`. `targets` are the sensor's gases, or empty if unknown."""
    if key == PRESET_KEY:
        return [] if key in old.varying else _compare_presets(str(old.preset), new.preset)
    if key in old.varying:
        is_removed = key in old.limits and key not in new.limits and key not in _get_default_bounds(new)
        return [Change(f"{key} was removed", is_removal=True)] if is_removed else []
    old_value, new_value = old.limits.get(key), new.limits.get(key)
    if old_value == new_value and old.preset == new.preset and new_value is not None:
        return []
    if old_value is None and new_value is None and old.preset and old.preset != new.preset:
        return []  # The entry for the preset covers its defaults.
    gases: Sequence[str | None] = [None]
    changes = []
    if isinstance(old_value, dict):
        gases = list(dict.fromkeys([*old_value, *(new_value if isinstance(new_value, dict) else ())]))
    elif isinstance(new_value, dict):
        gases = list(dict.fromkeys([*targets, *new_value]))
        if not targets and old_value is not None:
            changes.append(Change(f"{key} was restricted to {', '.join(new_value)}"))
    for gas in gases:
        changes += _compare_bounds(key, gas, _get_bound(old, key, gas), _get_bound(new, key, gas))
    return changes


def _get_default_bounds(requirement: StoredRequirement) -> dict[str, float | None]:
    """Mirrors `build_implicit_limits`. They are not stored, so a release that changes one lists no relaxation."""
    bounds = dict(DEFAULT_BOUNDS)
    if any("interval_coverage" in key for key in requirement.limits):
        bounds["max_interval_width"] = None
    if any("disagreement" in key for key in requirement.limits):
        bounds["max_flag_disagreement"] = DEFAULT_MAX_FLAG_DISAGREEMENT
    if preset := find_preset(requirement.preset):
        bounds |= {"min_coverage": preset.data_capture, "min_rows": preset.min_hours}
        if preset.is_cen and "min_rows" not in requirement.limits:
            bounds["min_campaign_days"] = preset.campaign_days
    return bounds


def _get_bound(requirement: StoredRequirement, key: str, gas: str | None) -> _Bound | None:
    value = requirement.limits.get(key)
    if isinstance(value, dict):
        value = value.get(str(gas))
    if value is not None:
        return _Bound(value)
    default_bounds = _get_default_bounds(requirement)
    return _Bound(default_bounds[key], is_default=True) if key in default_bounds else None


def _compare_bounds(key: str, gas: str | None, old: _Bound | None, new: _Bound | None) -> Iterator[Change]:
    if old is None or old == new:
        return
    name = format_limit_key(key, gas)
    if new is None:
        yield Change(f"{name} was removed (it was {old.format_text()})", is_removal=True)
    elif old.value is None or new.value is None:
        yield Change(f"{name} was changed from {old.format_text()} to {new.format_text()}", new.is_default)
    elif is_looser(key, new.value, old.value):
        verb = "raised" if new.value > old.value else "lowered"
        yield Change(f"{name} was {verb} from {old.format_text()} to {new.format_text()}", new.is_default)


def _compare_presets(old_name: str, new_name: str | None) -> list[Change]:
    if new_name is None:
        return [Change(f"the preset {old_name} was removed", is_removal=True)]
    if old_name == new_name or _is_stricter_preset(find_preset(new_name), find_preset(old_name)):
        return []
    return [Change(f"`preset` was changed from {old_name} to {new_name}")]


def _is_stricter_preset(preset: Preset | None, other: Preset | None) -> bool:
    """Only the classes of one standard and one gas are comparable."""
    if preset is None or other is None:
        return False
    if (preset.micrograms_per_ppb, preset.limit_value) != (other.micrograms_per_ppb, other.limit_value):
        return False
    bounds = {**preset.ratio_bounds, **preset.concentration_bounds}
    other_bounds = {**other.ratio_bounds, **other.concentration_bounds}
    return all(key in bounds and not is_looser(key, bounds[key], bound) for key, bound in other_bounds.items())
