"""Read Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.utils.datetime import MAC_EPOCH, to_excel

from pytest_sensorrobust.plugin_api import SensorRobustError, build_unknown_name_error

from .column_names import Header
from .layout import SAMPLE_LINE_COUNT, Layout, Row, find_layout, get_filled_width
from .protocol import ReadRequest, build_frame, build_no_rows_error, build_text_columns
from .size_limits import MAX_UNPACKED_WORKBOOK_BYTES, validate_shape, validate_size
from .transposed_tables import validate_orientation

_FORMULA_WITHOUT_RESULT = re.compile(rb"(</f>|<f [^>]*/>)(<v ?/>|<v>0?</v>)?</c>")
_FULL_CALCULATION_ON_LOAD = re.compile(rb"""<(\w+:)?calcPr\s[^>]*\bfullCalcOnLoad\s*=\s*["'](1|true)["']""")


def read_excel_file(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """Return the table on the sheet that contains the columns in `names`."""
    request = ReadRequest(names)
    with zipfile.ZipFile(path) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
        validate_size(path.name, unpacked_size, MAX_UNPACKED_WORKBOOK_BYTES, "bytes when unpacked")
        sheet_contents = (archive.read(member) for member in archive.namelist() if "worksheets/" in member)
        may_lack_results = any(map(_FORMULA_WITHOUT_RESULT.search, sheet_contents))
    with _open_workbook(path, data_only=True) as workbook:
        title, layout = _select_sheet(workbook, request, path.name)
        validate_orientation(layout, request, path.name, "read_excel", sheet_name=title)
        layout.validate_header(request, path.name)
        if may_lack_results:
            _validate_formula_results(workbook[title], path, layout, request)
        rows = list(_iterate_rows(workbook[title]))
        attrs = {"is_1904": workbook.epoch == MAC_EPOCH, "sheet": title if len(workbook.worksheets) > 1 else None}
    body = rows[layout.start :]
    width = max([len(layout.names), *map(get_filled_width, body)])
    if request.source.columns and width > len(layout.names):
        raise SensorRobustError(
            f"`columns` must name all {width} columns of {path.name}, got {len(layout.names)} names. Add the others."
        )
    validate_shape(path.name, len(body), width)
    header = [*layout.names, *[""] * (width - len(layout.names))]
    line_numbers = range(layout.start + 1, len(rows) + 1)
    columns = build_text_columns(body, width)
    excluded_counts = layout.count_preamble_lines()
    return build_frame(header, columns, line_numbers, excluded_counts, has_header=layout.has_header, **attrs)


@contextmanager
def _open_workbook(path: Path, *, data_only: bool) -> Iterator[Any]:
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),  # openpyxl warns about styles.
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=data_only)) as workbook,
    ):
        yield workbook


def _validate_formula_results(sheet: Any, path: Path, layout: Layout, request: ReadRequest) -> None:
    """Reject a formula that was never calculated. Libraries save no result, or 0 together with `fullCalcOnLoad`."""
    requested_indices = Header(layout.names).find_by_patterns([*request, *request.where_columns])
    with _open_workbook(path, data_only=False) as workbook:
        formula_sheet = workbook[sheet.title]
        formula_sheet.reset_dimensions()
        row_pairs = zip(sheet.iter_rows(), formula_sheet.iter_rows(), strict=True)
        cell_pairs = [
            (result, formula)
            for row_pair in islice(row_pairs, layout.start, None)
            for index, (result, formula) in enumerate(zip(*row_pair, strict=True))
            if index in requested_indices and formula.data_type == "f" and result.data_type != "str"
        ]
    are_placeholders = not any(result.value for result, _ in cell_pairs) and _is_recalculation_requested(path)
    for result, formula in cell_pairs:
        if result.value is None or are_placeholders:
            raise SensorRobustError(
                f"{path.name}, cell {formula.coordinate}: the formula has no saved value. Open the workbook in a "
                "spreadsheet program, recalculate it, and save it."
            )


def _is_recalculation_requested(path: Path) -> bool:
    """Return `fullCalcOnLoad`. Its default in SpreadsheetML is false, but openpyxl's is true."""
    with zipfile.ZipFile(path) as archive:
        # The workbook part may have any name.
        members = [name for name in archive.namelist() if name.endswith(".xml") and "worksheets/" not in name]
        return any(_FULL_CALCULATION_ON_LOAD.search(archive.read(member)) for member in members)


def _select_sheet(workbook: Any, request: ReadRequest, file_name: str) -> tuple[str, Layout]:
    titles = [sheet.title for sheet in workbook.worksheets]
    requested_title = request.source.sheet
    if requested_title not in (None, *titles):
        raise build_unknown_name_error("sheet", requested_title, titles, where=file_name)
    if requested_title:
        titles = [requested_title]
    samples = {title: _pad_rows([*islice(_iterate_rows(workbook[title]), SAMPLE_LINE_COUNT)]) for title in titles}
    layouts = {title: find_layout(rows, request, file_name) for title, rows in samples.items() if any(map(any, rows))}
    if not layouts:
        raise build_no_rows_error(file_name)
    best_title = max(layouts, key=lambda title: (layouts[title].match_count, sum(map(len, samples[title]))))
    tied_titles = [
        title for title, layout in layouts.items() if layout.match_count == layouts[best_title].match_count > 0
    ]
    if len(tied_titles) > 1:
        sheets = ", ".join(map(repr, tied_titles))
        raise SensorRobustError(
            f"In {file_name}, the sheets {sheets} all contain the requested columns. Set `sheet` to one of them."
        )
    return best_title, layouts[best_title]


def _iterate_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs write wrong dimensions, which would truncate the table.
    for row in sheet.iter_rows(values_only=True):
        yield [_format_cell(value, sheet.parent.epoch) for value in row]


def _pad_rows(rows: list[Row]) -> list[Row]:
    width = max(map(get_filled_width, rows), default=0)
    return [[*row[:width], *[""] * (width - len(row))] for row in rows]


def _format_cell(value: object, epoch: datetime) -> str:
    if value is None:
        return ""
    # openpyxl returns a time of 24 hours or more as a date near the epoch.
    if isinstance(value, datetime) and value - epoch < timedelta(days=366):
        value = timedelta(seconds=round(to_excel(value, epoch) * 86_400, 3))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value).strip()
