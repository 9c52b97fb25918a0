"""Reject tables that do not have one row per timestamp, and suggest a function that reshapes them."""

import re
from collections.abc import Mapping

from pytest_sensorrobust.plugin_api import SensorRobustError

from .cell_patterns import has_numeric_prefix
from .column_names import Header
from .layout import Layout, Row
from .protocol import ReadRequest

_HOUR_NAME = re.compile(r"(?i)(?:h|hr|hour|ora|hora|stunde)?[\W_]*(\d\d?)(?::00|h)*")
_TIME_NAME = re.compile(r"(?i)(time|elapsed|seconds)(?![a-z])")
_MESSAGE_TEMPLATE = """\
{file} has {shape}. Save this as reshape.py next to the spec, and replace `path` with \
`data = "reshape:load_table"`{hint}.

import pathlib, pandas

def load_table():
    table = pandas.{function}(pathlib.Path(__file__).parent / {file!r}, dtype=str, skiprows={skip_count}{arguments})
"""


def validate_orientation(
    layout: Layout, request: ReadRequest, file_name: str, pandas_function: str, **pandas_arguments: object
) -> None:
    """Reject a table with a column per hour or a row per channel. The suggested code calls `pandas_function`."""

    def build_error(
        shape: str, skip_count: int, code_lines: list[str], hint: str = "", **extra_arguments: object
    ) -> SensorRobustError:
        arguments = "".join(f", {key}={value!r}" for key, value in (pandas_arguments | extra_arguments).items())
        message = _MESSAGE_TEMPLATE.format(
            file=file_name, shape=shape, hint=hint, function=pandas_function, skip_count=skip_count, arguments=arguments
        )
        return SensorRobustError(message + "\n".join(f"    {line}" for line in code_lines))

    header = Header(layout.names)
    has_all_names = layout.match_count == len(request)
    hour_matches = enumerate(map(_HOUR_NAME.fullmatch, layout.names))
    index_by_hour = {int(match[1]): index for index, match in hour_matches if match}
    if request:
        uses_hour_columns = not header.find_by_patterns(request.targets).isdisjoint(index_by_hour.values())
    else:
        uses_hour_columns = bool(header.find_by_pattern("*date*"))
    if sorted(index_by_hour) in ([*range(24)], [*range(1, 25)]) and (uses_hour_columns or not has_all_names):
        hint = '. Add "hour" to `time`; it counts from 0, so hourly means need `stamp = "start"`'
        if uses_hour_columns:
            hint += ', and set `target` to "value" or the name of the gas'
        code_lines = _build_melt_code(layout, request, index_by_hour)
        raise build_error("a column for each hour", layout.header_index or 0, code_lines, hint)
    series_names = {index: row[0] for index, row in enumerate(layout.rows) if is_series_row(row)}
    if _has_channel_rows(layout, request, series_names):
        raise build_error("a row for each channel", min(series_names), ["return table.T"], header=None, index_col=0)


def _build_melt_code(layout: Layout, request: ReadRequest, index_by_hour: Mapping[int, int]) -> list[str]:
    header = Header(layout.names)
    cells = Header(cell for row in layout.rows[layout.start :] for cell in row)
    value_name = next(
        (name for name in request if not header.find_by_pattern(name) and not cells.find_by_pattern(name)), "value"
    )
    return [
        f"hours = list(table.columns[{[index_by_hour[hour] for hour in sorted(index_by_hour)]}])",
        f'table = table.melt(table.columns.difference(hours), hours, "hour", {value_name!r})',
        'return table.assign(hour=table["hour"].map(hours.index))',
    ]


def _has_channel_rows(layout: Layout, request: ReadRequest, series_names: Mapping[int, str]) -> bool:
    """Return whether the table is transposed. `series_names` maps the index of each series row to its first cell."""
    names = list(series_names.values())
    if len(set(names)) != len(names):
        return False
    if not request:
        return len(names) > 2 and _TIME_NAME.match(names[0]) is not None
    if layout.match_count == len(request) and layout.header_index not in series_names:
        return False
    row_indices = list(series_names)
    matches = Header(names).find_by_patterns(name for name in request if name.strip("*?"))
    return any(row_indices[index] != layout.header_index for index in matches)


def is_series_row(row: Row) -> bool:
    """Return whether `row` may be a channel name followed by its readings."""
    return len(row) > 3 and not has_numeric_prefix(row[0]) and 2 * sum(map(has_numeric_prefix, row)) > len(row)
