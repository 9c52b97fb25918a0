"""Format verdicts as text, for exceptions, the terminal and reports."""

import json
import re
from collections.abc import Iterator, Sequence

from .point_counts import format_count, format_failure_counts, format_worst_slice
from .value_formatting import format_bound, format_margin, format_rounded, format_value
from .value_formatting import format_number as format_number
from .verdict import (
    ConfusionMatrix,
    ConstantComparison,
    FailingExample,
    Levels,
    LimitSummary,
    Point,
    Tolerance,
    Verdict,
)

_LONG_LEVEL_MAPPING = re.compile(r"\{(?:[^{}:]*:){5}[^{}]*\}")
"""Matches a dict of levels for five or more channels."""
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_MAX_TABLE_ROWS = 8
LIFE_END_TEXTS = {"limit": "a limit ended the life", "data": "the data ended the life, not a limit"}
_MAX_LISTED_UNITS = 8
_MAX_LISTED_CHANNEL_COSTS = 4
NO_SKILL_TEXT = "no better than a constant"
_YIELD_LIMIT = "min_yield"


def format_limit_key(key: str, target: str | None) -> str:
    """Format one entry of a table by gas as a dotted key, such as `max_mae.NO2`."""
    if target is None:
        return key
    if not _BARE_KEY.fullmatch(target):
        target = json.dumps(target, ensure_ascii=False)
    return f"{key}.{target}"


def format_tolerance(tolerance: Tolerance) -> str:
    """Format the tolerated interval."""
    return f"{tolerance.operator} from {format_number(tolerance.low)} to {format_number(tolerance.high)}"


def format_row_counts(verdict: Verdict) -> str:
    """Format the number of scored rows, and the number of excluded rows by reason."""
    text = f"{format_count(verdict.rows or 0, 'row')} scored"
    if verdict.left_out:
        text += "; left out: " + ", ".join(f"{count:,} {reason}" for reason, count in verdict.left_out.items())
    return text


def escape_control_characters(text: str) -> str:
    """Escape non-printable characters, so that a name from a file cannot control the terminal or break a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_age(seconds: float) -> str:
    """Format an age in days, or in hours if it is less than 2 days."""
    if seconds >= 2 * 86400:
        return f"{seconds / 86400:.4g} days"
    return f"{seconds / 3600:.4g} hours"


def format_location(summary: LimitSummary) -> str:
    """Format a limit's worst point."""
    if summary.limit == _YIELD_LIMIT:  # `where` counts the passing units, and would read as the failing ones.
        return f"{summary.where} pass"
    return shorten_levels(summary.where)


def shorten_levels(location: str) -> str:
    """Replace each long dict of per-channel levels by its channel count."""
    return _LONG_LEVEL_MAPPING.sub(lambda match: f"{{{match[0].count(': ')} channels}}", location)


def format_constant_comparisons(verdict: Verdict) -> list[str]:
    return [
        format_constant_comparison(comparison, verdict.units_of_measure.get(comparison.metric))
        for comparison in verdict.constant_comparisons
    ]


def format_constant_comparison(comparison: ConstantComparison, unit_of_measure: str | None = None) -> str:
    """Format the model's error beside the constant's, with a prefix if it is not lower."""
    text = (
        f"{comparison.metric} {format_rounded(comparison.model_error, unit_of_measure)} against a constant's "
        f"{format_rounded(comparison.constant_error, unit_of_measure)} at {shorten_levels(comparison.where)}"
    )
    if comparison.beats_constant is False:
        return f"{NO_SKILL_TEXT.upper()}: {text}"
    if comparison.units_without_skill:
        text += f"; {format_units_without_skill(comparison)}"
    return text


def format_units_without_skill(comparison: ConstantComparison) -> str:
    return f"{NO_SKILL_TEXT} on {_format_truncated_list(comparison.units_without_skill, _MAX_LISTED_UNITS)}"


def format_diagnostics(verdict: Verdict) -> Iterator[str]:
    """Yield one line for each diagnostic of `verdict`."""
    if verdict.not_checked:
        yield f"not checked, as no limit covers the model's output for: {', '.join(verdict.not_checked)}"
    if verdict.process:
        yield f"with {verdict.process}"
    if verdict.recipe and verdict.recipe != verdict.model:
        yield f"this checks the recipe {verdict.recipe}, not {verdict.model}"
    units = verdict.units
    if units and units.count > 1:
        low, high = units.interval
        yield_texts = (format_value(summary) for summary in verdict.limits if summary.limit == _YIELD_LIMIT)
        line = (
            f"{units.count - len(units.failed):,} of {units.count:,} units pass "
            f"(yield {next(yield_texts, f'{units.share:.3g}')}, 95 % interval {low:.2f} to {high:.2f})"
        )
        if units.failed:
            line += f"; failed: {_format_truncated_list(units.failed, _MAX_LISTED_UNITS)}"
        yield line
    if units:
        yield from (note[:1].lower() + note[1:].removesuffix(".") for note in units.notes)
    lifetime = verdict.life
    if lifetime and lifetime.asked and lifetime.held is not None:
        line = f"the limits held for {format_age(lifetime.held)} of the {format_age(lifetime.asked)} asked for"
        if lifetime.ended_by:
            line += f"; {LIFE_END_TEXTS[lifetime.ended_by]}"
        yield line
    if verdict.longest_interval:
        yield f"the longest recalibration interval that meets the limits: {format_age(verdict.longest_interval)}"
    if verdict.examples and verdict.examples.count > 1:
        line = f"{verdict.examples.count:,} generated examples"
        for key, count in verdict.examples.skipped.items():
            line += f"; {count:,} could not check {key}"
        yield line
    if verdict.channel_costs:
        costs = [f"{channel} {fraction:.0%}" for channel, fraction in verdict.channel_costs.items()]
        yield f"costs most: {_format_truncated_list(costs, _MAX_LISTED_CHANNEL_COSTS)}"
    if verdict.saturated is not None:
        yield f"inputs outside the quantised range: up to {100 * verdict.saturated:.3g} %"
    if verdict.released:
        yield f"compared with the released {verdict.released}"
    if verdict.not_covered:
        protocol = "the EPA's protocol"
        if verdict.preset and verdict.preset.startswith("cen-"):
            protocol = f"CEN/TS 17660-1 ({verdict.preset})"
        yield f"of {protocol}, not covered: {'; '.join(verdict.not_covered)}. This is not a certification"


def _format_truncated_list(items: Sequence[object], max_count: int) -> str:
    text = ", ".join(map(str, items[:max_count]))
    if len(items) > max_count:
        text += f" and {len(items) - max_count:,} more"
    return text


def format_failure(verdict: Verdict) -> str:
    """Format the failure message: each violated limit with its worst point, then the diagnostics."""
    violations = [summary for summary in verdict.limits if not summary.passed]
    failed_points = [point for point in verdict.points if point.passed is False]
    subject = verdict.recipe or verdict.model
    lines = [_format_violation(subject, summary) for summary in violations]
    if not violations and failed_points:
        lines.append(_format_failed_point(subject, failed_points[0]))
    if any(_LONG_LEVEL_MAPPING.search(summary.where) for summary in violations):
        lines += _format_largest_levels(verdict.points[violations[0].point].levels)
    if not verdict.examples and (failure_counts := format_failure_counts(verdict.points)):
        lines.append(failure_counts)
    lines += format_diagnostics(verdict)
    if verdict.tolerance:
        lines.append(f"tolerated: {format_tolerance(verdict.tolerance)}")
    if verdict.smallest_failing:
        lines.append(f"smallest failure found: {verdict.smallest_failing}")
    lines += format_constant_comparisons(verdict)
    if verdict.confusion:
        lines += _format_confusion_matrix(verdict.confusion, format_worst_slice(verdict.points))
    if verdict.examples and verdict.examples.failure:
        lines += format_example(verdict.examples.failure)
    return "\n".join(map(escape_control_characters, lines))


def format_example(example: FailingExample) -> list[str]:
    """Return the lines that replay `example`."""
    lines = []
    for title, code in (("as a check", example.check), ("in Python", example.python)):
        if code:
            lines += [f"the failing example, {title}:", *(f"    {line}" for line in code.split("\n"))]
    return lines


def _format_violation(model_name: str | None, summary: LimitSummary) -> str:
    bound = format_bound(summary)
    if summary.limit == _YIELD_LIMIT:
        return (
            f"{model_name} breaks {summary.limit} = {bound}: only {format_location(summary)}, "
            f"a yield of {format_value(summary)}; at least {bound} is required (margin {format_margin(summary)})"
        )
    description = summary.reason or f"{summary.metric} is {format_value(summary)} (margin {format_margin(summary)})"
    if summary.detail:
        description += f": {summary.detail}"
    key = format_limit_key(summary.limit, summary.target)
    return f"{model_name} breaks {key} = {bound} at {format_location(summary)}: {description}"


def _format_failed_point(model_name: str | None, point: Point) -> str:
    location = str(point.levels or "clean")
    if point.unit is not None:
        location += f", unit {point.unit}"
    return f"{model_name} fails at {location}: {point.fault}"


def _format_confusion_matrix(matrix: ConfusionMatrix, location: str) -> list[str]:
    rows = [[label, *map(str, counts)] for label, counts in zip(matrix.labels, matrix.counts, strict=False)]
    title = f"confusion matrix at {location} (rows are true, columns predicted):"
    return [title, *_format_table([["", *matrix.labels], *rows])]


def _format_largest_levels(levels: Levels) -> list[str]:
    """Tabulate the per-channel levels of the channels with the largest sum of absolute levels."""
    per_channel_levels = {operator: level for operator, level in levels.items() if isinstance(level, dict)}
    if not per_channel_levels:
        return []
    columns = per_channel_levels.values()
    channels = list(dict.fromkeys(channel for column in columns for channel in column))
    channels.sort(key=lambda channel: -sum(abs(column.get(channel, 0)) for column in columns))
    rows = [
        [channel, *(format_number(column.get(channel, 0.0)) for column in columns)]
        for channel in channels[:_MAX_TABLE_ROWS]
    ]
    lines = _format_table([["channel", *per_channel_levels], *rows])
    if len(channels) > _MAX_TABLE_ROWS:
        lines.append(f"  and {len(channels) - _MAX_TABLE_ROWS:,} more, which the JSON report lists")
    return lines


def _format_table(rows: list[list[str]]) -> list[str]:
    width = max(len(cell) for row in rows for cell in row) + 2
    return ["".join(cell.rjust(width) for cell in row) for row in rows]
