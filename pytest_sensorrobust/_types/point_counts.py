"""Count a verdict's points. A point is one set of perturbations under one profile.

`Verdict.points` has an entry for each point, unit, group and gas, so its length is not the number of points.
"""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from .verdict import Point

_SLICE_KEY_FUNCTIONS: dict[str, Callable[[Point], Hashable]] = {
    "unit": attrgetter("unit"),
    "group": attrgetter("group"),
}


def build_levels_key(entry: Point) -> Hashable:
    """Return a key that all entries of one point share."""
    return repr(entry.levels), repr(entry.options), entry.profile


def count_points(entries: Sequence[Point]) -> int:
    return len(set(map(build_levels_key, entries)))


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_failure_counts(entries: Sequence[Point]) -> str | None:
    """Format how many of the points, groups and gases fail. Return None if there is at most one of each."""
    failed_entries = [entry for entry in entries if entry.passed is False]
    key_functions: dict[str, Callable[[Point], Hashable]] = {
        "points": build_levels_key,
        "groups": attrgetter("group"),
        "gases": attrgetter("target"),
    }
    counts = []
    for noun, get_key in key_functions.items():
        total_count = _count_distinct_keys(entries, get_key)
        if total_count > 1:
            counts.append(f"{_count_distinct_keys(failed_entries, get_key):,} of {total_count:,} {noun}")
    if not counts:
        return None
    text = " and ".join(filter(None, [", ".join(counts[:-1]), counts[-1]])) + " fail"
    if _count_distinct_keys(entries, attrgetter("unit")) > 1:
        text += " on at least one unit"
    return text


def format_worst_slice(entries: Sequence[Point]) -> str:
    """Name the rows of a figure that covers one entry, as in "the worst point and unit"."""
    nouns = [noun for noun, get_key in _SLICE_KEY_FUNCTIONS.items() if _count_distinct_keys(entries, get_key) > 1]
    if not nouns:
        return "the worst point"
    return f"the worst {', '.join(['point', *nouns[:-1]])} and {nouns[-1]}"


def _count_distinct_keys(entries: Sequence[Point], get_key: Callable[[Point], Hashable]) -> int:
    return len(set(map(get_key, entries)) - {None})
