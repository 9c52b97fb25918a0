"""The Markdown report, sized for a pull-request comment."""

import re
from collections.abc import Iterator, Sequence

from .._types.formatting import escape_control_characters
from .._types.verdict import Relaxation, Report, Verdict
from .ranking import FIELD_SCORE_NOTE, RANKING_RULE, Ranking, rank_models
from .summary import (
    CODE_SPAN_PATTERN,
    COLUMNS,
    RELAXATIONS_TITLE,
    STATUS_LABELS,
    CodeBlock,
    Section,
    build_notes,
    build_sections,
    build_table_rows,
    format_headline,
    format_interval,
    list_example_blocks,
)

_MAX_REPORT_LENGTH = 60_000  # GitHub rejects a comment of more than 65,536 characters.
_MAX_CELL_LENGTH = 300
_MAX_CODE_LENGTH = 5000
_MAX_RELAXATIONS_LENGTH = 30_000
_NUMBER = r"[-+]?[\d.]+(?:e[-+]\d+)?"
_PLAIN_UNIT = r"(?: [A-Za-zµμ%°][A-Za-z\d/²³]*| per day)?"
_PLAIN_TEXT_PATTERN = re.compile(rf"|(?:[<>]= |{_NUMBER} to )?{_NUMBER}{_PLAIN_UNIT}|[A-Za-z\d][A-Za-z\d ,;]*")


def render_markdown(report: Report) -> str:
    """Render the verdict, then a table for each model, with the failed checks first.

    The first and the last line must match `REPORT_SIGNATURES`.
    """
    lines = []
    total_length = 0
    for line in _format_report(report):
        total_length += len(line) + 1
        if total_length > _MAX_REPORT_LENGTH:
            lines += ["", "The rest is cut off. The JSON and HTML reports are complete."]
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def _format_report(report: Report) -> Iterator[str]:
    yield f"## {'✅' if report.passed else '❌'} Sensor gate: {format_headline(report)}"
    if report.relaxations:
        yield from _format_relaxations(report.relaxations)
    if report.problems:
        yield from ("", "### Problems of the run", "")
        yield from (f"- {_escape_message(error_message)}" for error_message in report.problems)
    if ranking := rank_models(report):
        yield from _format_ranking(ranking)
    for section in sorted(build_sections(report), key=lambda section: all(check.passed for check in section.checks)):
        yield from _format_section(section)
    yield from ("", f"Seed {report.seed}. Intervals are 95 % block-bootstrap intervals of the deciding value.")


def _format_relaxations(relaxations: Sequence[Relaxation]) -> Iterator[str]:
    """They come first and have a budget of their own, so `_MAX_REPORT_LENGTH` never cuts them."""
    yield from ("", f"### ⚠️ {RELAXATIONS_TITLE}", "")
    total_length = 0
    for index, relaxation in enumerate(relaxations):
        line = f"- {_escape_text(relaxation.check)}: {_escape_message(relaxation.text)}"
        total_length += len(line) + 1
        if total_length > _MAX_RELAXATIONS_LENGTH:
            yield f"- **and {len(relaxations) - index:,} more**, which the JSON and HTML reports list"
            return
        yield line


def _format_ranking(ranking: Ranking) -> Iterator[str]:
    yield from ("", "### Models", "")
    yield f"| {' | '.join(_escape_text(column, is_table_cell=True) for column in ranking.columns)} |"
    yield "|---" * len(ranking.columns) + "|"
    for row in ranking.rows:
        status = STATUS_LABELS[row.status]
        if row.status != "passed":
            status = f"**{status}**"
        model, *cells = (_escape_text(cell, is_table_cell=True) for cell in (row.model, *row.cells))
        yield f"| {' | '.join([str(row.rank), model, status, *cells])} |"
    yield from ("", RANKING_RULE)
    if ranking.has_field_score:
        yield FIELD_SCORE_NOTE


def _format_section(section: Section) -> Iterator[str]:
    checks = sorted(section.checks, key=lambda check: check.passed)
    yield from ("", f"### {_escape_text(section.title)}", "", _escape_text(section.row_counts_text), "")
    yield f"| {' | '.join(COLUMNS)} | interval |"
    yield "|---" * (len(COLUMNS) + 1) + "|"
    for check in checks:
        yield from _format_table_rows(check)
    note_lines = [
        f"- {_escape_text(check.name)}: {_escape_message(note)}"
        for check in checks
        for note in build_notes(check, section)
    ]
    if note_lines:
        yield from ("", *note_lines)
    for check in checks:
        for block in list_example_blocks(check):
            yield _format_code_block(block, check.name)


def _format_code_block(block: CodeBlock, check_name: str) -> str:
    """Return one string, so that the report is never cut inside the fence."""
    heading = f"\n{block.title}, of {_escape_text(check_name)}"
    if len(block.code) > _MAX_CODE_LENGTH:
        return f"{heading}, has {len(block.code):,} characters. The JSON and HTML reports hold it."
    fence = "`" * max(_count_longest_backtick_run(block.code) + 1, 3)
    return f"{heading}:\n\n{fence}{block.language}\n{block.code}\n{fence}"


def _count_longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _format_table_rows(check: Verdict) -> Iterator[str]:
    for limit_index, (name, status, *cells) in enumerate(build_table_rows(check)):
        if status and not check.passed:
            status = f"**{status}**"
        interval = ""
        if check.limits:
            limit = check.limits[limit_index]
            interval = format_interval(limit)
            if not limit.no_interval_reason:  # It ends with the user's `target_unit`.
                interval = _escape_text(interval, is_table_cell=True)
        escaped_cells = [_escape_text(cell, is_table_cell=True) for cell in cells]
        yield f"| {' | '.join([_escape_text(name, is_table_cell=True), status, *escaped_cells, interval])} |"


def _escape_message(message: str) -> str:
    """Code spans do not nest, so the backticks around a key in `message` would be rendered literally."""
    return _escape_text(CODE_SPAN_PATTERN.sub(r"\1", message))


def _escape_text(text: str, *, is_table_cell: bool = False) -> str:
    """Wrap anything but plain words and numbers in a code span, so that it renders no link, mention, emoji or HTML."""
    text = escape_control_characters(text)
    if _PLAIN_TEXT_PATTERN.fullmatch(text):
        return text.replace("<=", "≤").replace(">=", "≥")
    if is_table_cell:
        if len(text) > _MAX_CELL_LENGTH:
            text = f"{text[:_MAX_CELL_LENGTH]}…"
        text = text.replace("\\|", "\\ |").replace("|", "\\|")
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (_count_longest_backtick_run(text) + 1)
    return f"{fence} {text} {fence}"
