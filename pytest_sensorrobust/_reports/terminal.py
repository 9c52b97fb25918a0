"""The summary table at the end of a pytest run."""

from collections.abc import Iterator
from itertools import chain

from .._types.formatting import escape_control_characters
from .._types.verdict import Report
from .ranking import RANKING_RULE, Ranking, rank_models
from .summary import (
    COLUMNS,
    RELAXATIONS_TITLE,
    STATUS_LABELS,
    Section,
    build_notes,
    build_sections,
    build_table_rows,
    format_headline,
)

_STATUS_COLOURS = {"passed": "green", "failed": "red", "error": "red"}
_MIN_LAST_COLUMN_WIDTH = 48


def format_summary_lines(report: Report, terminal_width: int) -> Iterator[tuple[str, dict[str, bool]]]:
    """Yield each line with its markup keywords for pytest's terminal writer."""
    for section in build_sections(report):
        yield from _format_section(section, terminal_width)
    if ranking := rank_models(report):
        yield from _format_ranking(ranking)
    for error_message in report.problems:
        yield escape_control_characters(error_message), {"red": True}
    yield format_headline(report), {"bold": True, "green" if report.passed else "red": True}
    if report.relaxations:
        yield f"{RELAXATIONS_TITLE}:", {"bold": True, "yellow": True}
        for relaxation in report.relaxations:
            yield escape_control_characters(f"  {relaxation.check}: {relaxation.text}"), {"yellow": True}


def _format_ranking(ranking: Ranking) -> Iterator[tuple[str, dict[str, bool]]]:
    rows = [
        ranking.columns,
        *([str(row.rank), row.model, STATUS_LABELS[row.status], *row.cells] for row in ranking.rows),
    ]
    rows = [list(map(escape_control_characters, row)) for row in rows]
    column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    markups: list[dict[str, bool]] = [{}, *({_STATUS_COLOURS.get(row.status, "yellow"): True} for row in ranking.rows)]
    yield RANKING_RULE, {"bold": True}
    for row, markup in zip(rows, markups, strict=True):
        yield ("  " + "  ".join(map(str.ljust, row, column_widths))).rstrip(), markup
    yield "", {}


def _format_section(section: Section, terminal_width: int) -> Iterator[tuple[str, dict[str, bool]]]:
    title = section.title
    if section.row_counts_text:
        title += f" ({section.row_counts_text})"
    yield escape_control_characters(title), {"bold": True}
    rows_per_check = [
        [tuple(map(escape_control_characters, row)) for row in build_table_rows(check)] for check in section.checks
    ]
    columns = zip(COLUMNS, *chain.from_iterable(rows_per_check), strict=True)
    column_widths = [max(map(len, column)) for column in columns]
    yield _format_row(COLUMNS, column_widths, terminal_width), {}
    for check, rows in zip(section.checks, rows_per_check, strict=True):
        for row in rows:
            yield _format_row(row, column_widths, terminal_width), {_STATUS_COLOURS.get(check.status, "yellow"): True}
        for note in build_notes(check, section):
            yield f"    {escape_control_characters(note)}", {}
    yield "", {}


def _format_row(cells: tuple[str, ...], column_widths: list[int], terminal_width: int) -> str:
    """Pad `cells` to `column_widths`, and shorten the last cell to fit `terminal_width`."""
    *leading_cells, last_cell = cells
    prefix = "  " + "".join(cell.ljust(width + 2) for cell, width in zip(leading_cells, column_widths, strict=False))
    last_column_width = max(terminal_width - len(prefix), _MIN_LAST_COLUMN_WIDTH)
    if len(last_cell) > last_column_width:
        tail_length = last_column_width // 3  # The gas, the group and the unit come last.
        last_cell = f"{last_cell[: last_column_width - tail_length - 3]}...{last_cell[-tail_length:]}"
    return (prefix + last_cell).rstrip()
