"""The content that the terminal, Markdown and HTML reports share."""

import re
from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from .._types.formatting import (
    escape_control_characters,
    format_constant_comparisons,
    format_diagnostics,
    format_example,
    format_limit_key,
    format_location,
    format_row_counts,
    format_tolerance,
)
from .._types.point_counts import format_count
from .._types.value_formatting import format_limit, format_margin, format_rounded, format_value
from .._types.verdict import LimitSummary, Report, Verdict
from .ranking import rank_models

_MAX_CODE_LENGTH = 400  # Longer code appears only in the failure message.
COLUMNS = ("check", "verdict", "metric", "value", "limit", "margin", "points", "worst at")
STATUS_LABELS = {
    "passed": "PASS",
    "failed": "FAIL",
    "error": "ERROR",
    "skipped": "SKIP",
    "not run": "NOT RUN",
    "incomplete": "INCOMPLETE",
    "blocked": "BLOCKED",
}
RELAXATIONS_TITLE = "Relaxed since the released report"
CODE_SPAN_PATTERN = re.compile(r"""(?<![^\s(\[])`([-\w .,=:/\[\]{}()"'*]+)`(?![\w`])""")
"""Matches a key or a call that a message quotes in backticks."""


@dataclass(frozen=True)
class Section:
    """The checks of one model on one sensor, from one spec."""

    title: str
    row_counts_text: str
    checks: list[Verdict]


class CodeBlock(NamedTuple):
    title: str
    language: str
    code: str


def format_headline(report: Report) -> str:
    """Return the overall verdict with the status counts."""
    counts_text = format_status_counts(report)
    if ranking := rank_models(report):
        counts_text = f"{ranking.format_counts()}; {counts_text}"
    return f"{'PASSED' if report.passed else 'FAILED'} ({counts_text})"


def format_status_counts(report: Report) -> str:
    """Return the number of checks, in total and for each status."""
    if not report.checks:
        return "no check ran"
    counts: Counter[str] = Counter(check.status for check in report.checks)
    if "error" in counts:
        counts["could not be evaluated"] = counts.pop("error")
    counts_text = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    total_text = format_count(len(report.checks), "check")
    if rank_models(report):
        total_text += " over all models"
    return f"{total_text}: {counts_text}"


def build_sections(report: Report) -> list[Section]:
    """Group the checks by model, sensor and spec."""
    default_sensors = {(check.model, check.spec): check.sensor for check in report.checks if check.sensor}
    checks_by_key: dict[tuple[str | None, ...], list[Verdict]] = {}
    for check in report.checks:
        sensor = check.sensor or default_sensors.get((check.model, check.spec))
        checks_by_key.setdefault((check.model, sensor, check.spec), []).append(check)

    sections = []
    for (model, sensor, spec), checks in checks_by_key.items():
        title = model or "no model"
        if sensor:
            title += f" on {sensor}"
        if spec:
            title += f", spec {spec}"
        row_counts_text = next((format_row_counts(check) for check in checks if check.rows), "")
        sections.append(Section(title, row_counts_text, checks))
    return sections


def list_subjects(report: Report) -> list[str]:
    """Name what the run checked. If a ranking names the models, only their sensors and specs are listed."""
    sections = build_sections(report)
    if not rank_models(report):
        return [section.title for section in sections]
    checks = [next(filter(attrgetter("sensor"), section.checks), None) for section in sections]
    subjects = [f"On {check.sensor}" + (f", spec {check.spec}" if check.spec else "") for check in checks if check]
    return list(dict.fromkeys(subjects))


def build_table_rows(check: Verdict) -> list[tuple[str, ...]]:
    """Return one row of `COLUMNS` for each limit, worst first. Only the first row has the check's own cells."""
    name = check.name
    if not check.spec:
        name = name.partition("::")[2] or name
    rows: list[tuple[str, ...]] = []
    for limit in check.limits:
        limit_cells = (format_metric(limit), format_value(limit), format_limit(limit), format_margin(limit))
        rows.append(("", "", *limit_cells, "", format_location(limit)))
    if not rows:
        rows.append(("",) * len(COLUMNS))
    rows[0] = (name, STATUS_LABELS[check.status], *rows[0][2:6], f"{check.tried:,}" if check.tried else "", rows[0][7])
    return rows


def format_metric(limit: LimitSummary) -> str:
    """Return the name of the limit's metric, with its gas for an entry of a table by gas, as in `mae.NO2`."""
    return format_limit_key(limit.metric, limit.target)


def build_notes(check: Verdict, section: Section) -> list[str]:
    """Return the messages and diagnostics that accompany the table rows of `check`."""
    notes = []
    if check.message and (check.status != "failed" or all(limit.passed for limit in check.limits)):
        notes.append(check.message.partition("\n")[0])
    notes += list_causes(check)
    notes += format_diagnostics(check)
    if check.tolerance:
        notes.append(f"tolerates {format_tolerance(check.tolerance)}")
    elif check.smallest_failing and len(check.smallest_failing) <= _MAX_CODE_LENGTH:
        notes.append(f"smallest failure found: {check.smallest_failing}")
    if is_margin_within_noise(check):
        notes.append(f"the margin is within noise: its 95 % interval is {format_interval(check.limits[0])}")
    notes += format_constant_comparisons(check)
    if check.rows and format_row_counts(check) != section.row_counts_text:
        notes.append(format_row_counts(check))
    return notes


def list_causes(check: Verdict) -> list[str]:
    """Return the distinct explanations of the undefined and the violating values."""
    return list(dict.fromkeys(filter(None, (limit.reason or limit.detail for limit in check.limits))))


def list_example_blocks(check: Verdict) -> list[CodeBlock]:
    """Return the code that replays the failing example of `check`, if it has one."""
    failure = check.examples.failure if check.examples else None
    if failure is None:
        return []
    blocks = []
    for title, language, code in (("as a check", "toml", failure.check), ("in Python", "python", failure.python)):
        if code:
            escaped_code = "\n".join(map(escape_control_characters, code.split("\n")))
            blocks.append(CodeBlock(f"The failing example, {title}", language, escaped_code))
    return blocks


def strip_example(check: Verdict) -> str:
    """Return the message of `check` without the code that `list_example_blocks` returns."""
    headings = set()
    if check.examples and check.examples.failure:
        headings = {line for line in format_example(check.examples.failure) if not line.startswith(" ")}
    lines, is_in_example = [], False
    for line in (check.message or "").split("\n"):
        is_in_example = line in headings or (is_in_example and line.startswith(" "))
        if not is_in_example:
            lines.append(line)
    return "\n".join(lines)


def is_margin_within_noise(check: Verdict) -> bool:
    """Return whether the bound of the worst limit is inside the confidence interval of its value."""
    if not check.limits:
        return False
    worst_limit = check.limits[0]
    return worst_limit.interval is not None and worst_limit.interval[0] < worst_limit.bound < worst_limit.interval[1]


def format_interval(limit: LimitSummary) -> str:
    """Return the confidence interval of the limit's value, or why the rows support none, or an empty string."""
    if limit.no_interval_reason:
        return f"none: {limit.no_interval_reason}"
    if limit.interval is None:
        return ""
    return f"{format_rounded(limit.interval[0], None)} to {format_rounded(limit.interval[1], limit.unit_of_measure)}"
