"""Compare the conditions under which the limits of two stored requirements must hold: ranges, sizes and options."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from .._types.check_definition import CheckDefinition, StoredRange, StoredRequirement
from .._types.durations import duration_seconds, format_duration
from .._types.errors import SensorRobustError
from .._types.formatting import format_number
from .._types.point_counts import format_count
from .relaxed_limits import Change
from .stored_values import format_stored_value

_DURATION_KEYS = ("lifetime", "profiles.duration")
_MAX_LISTED_ITEMS = 8


def compare_conditions(old: StoredRequirement, new: StoredRequirement, definition: CheckDefinition) -> list[Change]:
    """Return how `new`, which belongs to `definition`, checks less than `old`, apart from their limits."""
    ignored_names = {*old.varying, *new.varying}
    changes: list[Change] = []
    if "min_yield" not in old.varying and new.min_yield < old.min_yield:
        changes.append(_describe_decrease("min_yield", old.min_yield, new.min_yield))
    changes += _compare_points(old, new, definition.channels, ignored_names)
    for key in dict.fromkeys([*old.sizes, *new.sizes]):
        if key not in ignored_names:
            changes += _compare_sizes(key, old.sizes.get(key), new.sizes.get(key), definition)
    if "by" not in ignored_names:
        changes += _compare_groups(old.by, new.by)
    skipped_units = [unit for unit in new.skip_units if unit not in old.skip_units]
    if skipped_units and "skip_units" not in ignored_names:
        changes.append(Change(f"`skip_units` now includes {_format_items(skipped_units)}"))
    changes += _compare_options("", old.options, new.options, ignored_names)
    # A key that only one of them has came or went with its limit.
    ignored_names |= old.metric_options.keys() ^ new.metric_options.keys()
    changes += _compare_options("", old.metric_options, new.metric_options, ignored_names)
    return changes


def _compare_points(
    old: StoredRequirement, new: StoredRequirement, channels: Sequence[str], ignored_names: Collection[str]
) -> Iterator[Change]:
    """A search and generated examples are compared by their ranges and sizes, and a grid by its levels."""
    if old.code_digest != new.code_digest:
        is_removal = old.is_generated != new.is_generated
        yield Change("the code under @given was changed, so it may check other points", is_removal)
    has_new_profiles = "profiles.duration" in new.sizes.keys() - old.sizes.keys()
    has_same_source = old.point_source == new.point_source
    if has_new_profiles:
        yield Change("`profiles` was added, which replaces the sensor's own data")
    elif old.point_source and new.point_source and not has_same_source:
        if old.ranges or new.point_source != "a search":  # A search includes the unperturbed point.
            yield Change(f"the points were changed from {_format_source(old)} to {_format_source(new)}")
    elif old.point_count and new.point_count and new.point_count < old.point_count and old.budget != new.budget:
        yield _describe_decrease("`budget`", old.point_count, new.point_count)

    for name in dict.fromkeys([*old.ranges, *new.ranges]):
        old_range, new_range = old.ranges.get(name), new.ranges.get(name)
        is_profile_range = name.startswith("profiles.")
        if name in ignored_names or old_range == new_range or (is_profile_range and has_new_profiles):
            continue
        if old_range and new_range:
            has_fuzz = bool(old.sizes.get("fuzz"))
            yield from _compare_levels(name, old_range, new_range, has_same_source=has_same_source, has_fuzz=has_fuzz)
            yield from _compare_operator_keys(name, old_range, new_range, channels)
        elif old_range:
            yield Change(f"{name} was removed (it was {_format_levels(old_range)})", is_removal=True)
        elif new_range and not old.is_generated and (is_profile_range or not _includes_zero(new_range)):
            # It acts at every point, and may cancel another operator.
            yield Change(f"{name} was changed from none to {_format_levels(new_range)}", is_removal=True)


def _compare_levels(
    name: str, old: StoredRange, new: StoredRange, *, has_same_source: bool, has_fuzz: bool
) -> Iterator[Change]:
    old_text, new_text = _format_levels(old), _format_levels(new)
    missing_levels = _subtract_levels(old.levels or (), new.levels or ())
    if old.fixed or new.fixed:
        if old.fixed != new.fixed:
            yield Change(f"{name} was changed from {old_text} to {new_text}")
    elif old.levels and new.levels and missing_levels and not old.steps:
        noun = "level" if len(missing_levels) == 1 else "levels"
        yield Change(f"{name} no longer includes the {noun} {_format_items(missing_levels)}")
    elif _subtract_levels([min(old.low, new.low), max(old.high, new.high)], [new.low, new.high]):
        verb = "narrowed" if old.low <= new.low and new.high <= old.high else "changed"
        yield Change(f"{name} was {verb} from {old_text} to {new_text}")
    elif old.steps and new.steps and new.steps < old.steps and old_text == new_text:
        yield _describe_decrease(f"`steps` of {name}", old.steps, new.steps)
    else:
        is_changed = has_same_source and (old.levels is None) != (new.levels is None)
        if old.levels and new.levels:  # `fuzz` draws between steps, but not between listed levels.
            is_changed = bool(missing_levels or (has_fuzz and old.steps and not new.steps))
        if is_changed:
            yield Change(f"{name} was changed from {_format_steps(old)} to {_format_steps(new)}")


def _compare_operator_keys(name: str, old: StoredRange, new: StoredRange, channels: Sequence[str]) -> Iterator[Change]:
    """Both selections of channels are applied to the current sensor, so that other data alone change nothing."""
    old_inputs, new_inputs = (
        [*_select_channels(stored_range, channels), *stored_range.covariates] for stored_range in (old, new)
    )
    if not (old.fixed or new.fixed):
        if dropped_inputs := [item for item in old_inputs if item not in new_inputs]:
            yield Change(f"{name} no longer acts on {_format_items(dropped_inputs)}")
        # A model that subtracts two channels cancels their common drift.
        added_inputs = [item for item in new_inputs if item not in old_inputs]
        if added_inputs and not (new.per_channel and _includes_zero(new)):
            yield Change(f"{name} was changed to act on {_format_items(added_inputs)} too")
    for key in ("per_channel", "timed"):
        if getattr(old, key) and not getattr(new, key):
            yield Change(f"`{key}` of {name} was removed")
    yield from _compare_options(f" of {name}", old.options, new.options, ())


def _select_channels(stored_range: StoredRange, channels: Sequence[str]) -> list[str]:
    patterns = stored_range.channels
    return [
        channel
        for channel in channels
        if patterns is None or channel in patterns or any(fnmatchcase(channel, pattern) for pattern in patterns)
    ]


def _includes_zero(stored_range: StoredRange) -> bool:
    if stored_range.fixed:
        return not any(stored_range.fixed.values())
    if stored_range.levels is None:
        return stored_range.low <= 0 <= stored_range.high
    return 0 in stored_range.levels


def _subtract_levels(levels: Sequence[float], other_levels: Sequence[float]) -> list[float]:
    """Return those of `levels` that `other_levels` lacks, apart from rounding errors."""
    other_texts = {f"{level + 0.0:.9g}" for level in other_levels}
    return [level for level in levels if f"{level + 0.0:.9g}" not in other_texts]


def _compare_sizes(key: str, old: float | None, new: float | None, definition: CheckDefinition) -> Iterator[Change]:
    format_size = format_duration if key in _DURATION_KEYS else format_number
    if old is None:
        # A lifetime excludes the later rows, virtual units replace the real ones, and `max_count` omits operators.
        if new is not None and (key in ("lifetime", "max_count") or (key == "units" and definition.has_real_units)):
            yield Change(f"`{key}` was changed from none to {format_size(new)}")
    elif new is None:
        if old and key != "max_count":
            yield Change(f"`{key}` was removed (it was {format_size(old)})", is_removal=True)
    elif new < old:
        verb = "shortened" if key in _DURATION_KEYS else "lowered"
        yield Change(f"`{key}` was {verb} from {format_size(old)} to {format_size(new)}")


def _compare_groups(old_keys: Sequence[str], new_keys: Sequence[str]) -> Iterator[Change]:
    if all(any(_is_refinement(new_key, old_key) for new_key in new_keys) for old_key in old_keys):
        return
    if new_keys:
        yield Change(f"`by` was changed from {', '.join(old_keys)} to {', '.join(new_keys)}")
    else:
        yield Change(f"`by` was removed (it was {', '.join(old_keys)})", is_removal=True)


def _is_refinement(key: str, other_key: str) -> bool:
    """Tell whether each group of `key` lies within one group of `other_key`."""
    if key == other_key or (key == "day" and other_key in ("week", "month")):
        return True
    column, _, edges = key.removesuffix("]").rpartition(" = [")
    other_column, _, other_edges = other_key.removesuffix("]").rpartition(" = [")
    if column:
        return column == other_column and set(other_edges.split(", ")) <= set(edges.split(", "))
    with suppress(SensorRobustError):
        return duration_seconds(other_key, "by") % duration_seconds(key, "by") == 0
    return False


def _compare_options(
    suffix: str, old: Mapping[str, str], new: Mapping[str, str], ignored_keys: Collection[str]
) -> Iterator[Change]:
    for key in dict.fromkeys([*old, *new]):
        if key not in ignored_keys and old.get(key) != new.get(key):
            yield Change(f"`{key}`{suffix} was changed from {old.get(key, 'none')} to {new.get(key, 'none')}")


def _describe_decrease(name: str, old: float, new: float) -> Change:
    return Change(f"{name} was lowered from {format_number(old)} to {format_number(new)}")


def _format_levels(stored_range: StoredRange) -> str:
    if stored_range.fixed:
        return format_stored_value(stored_range.fixed)
    if stored_range.low == stored_range.high:
        return format_number(stored_range.low)
    if stored_range.levels and not stored_range.steps:
        return f"the levels {_format_items(stored_range.levels)}"
    return format_stored_value([stored_range.low, stored_range.high])


def _format_steps(stored_range: StoredRange) -> str:
    if stored_range.levels is None:
        return f"any level in {_format_levels(stored_range)}"
    if stored_range.steps:
        return f"{stored_range.steps} steps in {_format_levels(stored_range)}"
    return _format_levels(stored_range)


def _format_source(requirement: StoredRequirement) -> str:
    if requirement.point_source == "generated examples":
        return format_count(int(requirement.sizes["fuzz"]), "generated example")
    return str(requirement.point_source)


def _format_items(items: Sequence[str] | Sequence[float]) -> str:
    texts = [item if isinstance(item, str) else format_number(item) for item in items[:_MAX_LISTED_ITEMS]]
    if len(items) > _MAX_LISTED_ITEMS:
        return f"{', '.join(texts)} and {len(items) - _MAX_LISTED_ITEMS:,} more"
    return ", ".join(texts)
