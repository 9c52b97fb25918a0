"""Format the output of `sensorrobust inspect`."""

from pathlib import Path

from ..timestamps.types import GAP_STEP_FACTOR, compute_median_step
from .profiling import ColumnProfile, FileProfile, format_duration

_MAX_UNFILTERED_COLUMNS = 40
_LEADING_COLUMN_COUNT = 10
_MAX_LISTED_UNITS = 10


def describe_file(path: Path) -> str:
    """Return a summary of the file's contents, and of the issues that a spec must resolve."""
    profile = FileProfile(path)
    table = profile.table
    lines = [f"{path.name}: {len(table):,} rows, {len([*filter(None, table.header.names)]):,} columns"]
    if not table.has_header:
        lines.append("No header: name the columns with `columns`.")
    excluded_counts = [f"{count:,} {reason}" for reason, count in table.excluded_counts.items() if count > 0]
    if excluded_counts:
        lines.append("Left out: " + ", ".join(excluded_counts))
    if profile.quantity_column:
        lines.append(f"Long format: each name in {profile.quantity_column!r} counts as a column")
    if profile.unit_names:
        unit_list = ", ".join(map(repr, profile.unit_names[:_MAX_LISTED_UNITS]))
        if len(profile.unit_names) > _MAX_LISTED_UNITS:
            unit_list += ", …"
        lines.append(f"Units: {len(profile.unit_names):,} in {profile.unit_column!r}: {unit_list}")
    lines += [*_format_time_summary(profile), "", *_format_column_table(profile.columns)]
    if profile.issues:
        lines += ["", "To resolve in [sensor]:", *(f"- {issue}" for issue in profile.issues)]
    return "\n".join(lines)


def _format_column_table(columns: list[ColumnProfile]) -> list[str]:
    """Return one line per column. A wide file is reduced to its leading columns and those with findings."""
    listed_columns = columns
    if len(columns) > _MAX_UNFILTERED_COLUMNS:
        listed_columns = [
            column
            for index, column in enumerate(columns)
            if index < _LEADING_COLUMN_COUNT or column.notes or column.missing_count
        ]
    rows = [("column", "values", "missing", "")]
    for column in listed_columns:
        escaped_name = repr(column.name)[1:-1]
        rows.append((escaped_name, column.value_summary, f"{column.missing_count:,}", "; ".join(column.notes)))
    widths = [max(len(row[index]) for row in rows) for index in range(3)]
    lines = [
        f"{name:{widths[0]}}  {summary:{widths[1]}}  {missing_count:>{widths[2]}}  {notes}".rstrip()
        for name, summary, missing_count, notes in rows
    ]
    omitted_count = len(columns) - len(listed_columns)
    if omitted_count:
        lines.append(f"… and {omitted_count:,} more columns, none with missing or stuck values")
    return lines


def _format_time_summary(profile: FileProfile) -> list[str]:
    if not profile.time_columns:
        return ["Time: none found"]
    column_list = ", ".join(map(repr, profile.time_columns))
    if not profile.timestamps:
        return [f"Time: in {column_list}, not read"]
    lines = [f"Time: in {column_list}, from {profile.timestamps.format_range()}"]
    median_step = compute_median_step(profile.time_steps)
    if median_step:
        gap_count = (profile.time_steps > GAP_STEP_FACTOR * median_step).sum()
        step_line = f"Step: {format_duration(median_step)}; gaps: {gap_count:,}"
        if gap_count:
            step_line += f", the longest {format_duration(int(profile.time_steps.max()))}"
        lines.append(step_line)
    if profile.backward_step_count:
        lines.append(f"Order: {profile.backward_step_count:,} backward time steps")
    return lines
