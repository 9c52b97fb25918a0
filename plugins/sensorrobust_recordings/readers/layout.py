"""Find the header and the first data row among the first lines of a file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_sensorrobust.plugin_api import SensorRobustError

from .cell_patterns import KEY_AND_VALUE, MISSING_TOKENS, NUMBER_OR_TIME, has_numeric_prefix
from .column_names import Header, is_glob
from .protocol import EMPTY_LINES, TITLE_LINES, ReadRequest, build_no_rows_error, quote_value

Row = Sequence[str]
SAMPLE_LINE_COUNT = 400
_MAX_HEADER_CANDIDATES = 200
_MEASUREMENT_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°Ω].*|-+|pp[mbt]|[km]?ohms?|m?[sv]|units?|deg ?[cf]|[hk]?pa|", re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    """The position of a table among the lines of a file."""

    rows: Sequence[Row]
    """The cells of the first lines."""
    names: list[str]
    start: int
    """The index of the first data row in `rows`."""
    match_count: int
    """The number of requested names that the header contains."""
    header_index: int | None

    @property
    def has_header(self) -> bool:
        return self.header_index is not None

    def count_preamble_lines(self) -> Counter[str]:
        """Count the empty lines and title lines above the data. The header is not counted."""
        counts = Counter(TITLE_LINES if any(row) else EMPTY_LINES for row in self.rows[: self.start])
        return counts - Counter({TITLE_LINES: self.has_header})

    def validate_header(self, request: ReadRequest, file_name: str) -> None:
        """Raise an error if `request` names columns, and neither a header nor the `columns` option defines any."""
        if request and not self.has_header and not request.source.columns:
            raise SensorRobustError(
                f"{file_name} has no header that contains {quote_value(request[0])}: the data starts at line "
                f"{self.start + 1}, with {quote_value(' '.join(self.rows[self.start]))}. "
                "Name its columns in order with `columns = [...]`."
            )


def get_filled_width(row: Row) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1]), 0)


def select_table_rows(rows: Sequence[Row]) -> list[Row]:
    """Return the rows that contain numbers, excluding any boot log above a purely numeric table."""
    candidates = [row for row in rows if any(map(has_numeric_prefix, row))]
    if candidates and has_numeric_prefix(candidates[0][0]):
        return candidates
    numeric_indices = [
        index for index, row in enumerate(candidates) if len(row) > 1 and all(map(NUMBER_OR_TIME.fullmatch, row))
    ]
    if len(numeric_indices) > 2 and 2 * len(numeric_indices) > len(candidates) - numeric_indices[0]:
        return candidates[numeric_indices[0] :]
    return candidates


def compute_modal_width(rows: Sequence[Row]) -> tuple[int, float]:
    """Return the most common cell count of the table's rows, and the fraction of those rows that have it."""
    width_counts = Counter(map(len, select_table_rows(rows)))
    # Rows of one cell have half the weight.
    modal_width = max(width_counts, key=lambda width: (width_counts[width] * min(width, 2), width), default=0)
    return modal_width, width_counts[modal_width] / max(width_counts.total(), 1)


def find_layout(rows: Sequence[Row], request: ReadRequest, file_name: str) -> Layout:
    """Locate the header by the names in `request` or, if none matches, by the structure of `rows`."""
    if not any(map(any, rows)):
        raise build_no_rows_error(file_name)
    columns = request.source.columns
    if columns:
        return Layout(rows, columns, _find_first_data_row(rows, len(columns), request), len(request), None)
    match_count, header_index = _find_header_by_names(rows, request)
    if not match_count:
        start = _find_first_data_row(rows, compute_modal_width(rows)[0], request)
        candidates = [index for index in range(max(start - 4, 0), start) if _is_header_candidate(rows, index, start)]
        if not candidates:
            return Layout(rows, [f"column{index + 1}" for index in range(len(rows[start]))], start, 0, None)
        header_index = max(candidates, key=lambda index: (_count_distinct_names(rows[index]), -index))
    last_index = len(rows) - 1
    data_indices = (index for index in range(header_index + 1, last_index) if not is_unit_row(rows[index], request))
    start = max(next(data_indices, last_index), header_index + 1)
    return Layout(rows, _extract_names(rows, header_index, request), start, match_count, header_index)


def _count_distinct_names(row: Row) -> int:
    return len({cell for cell in row if not _MEASUREMENT_UNIT.fullmatch(cell)})


def _is_header_candidate(rows: Sequence[Row], index: int, data_start: int) -> bool:
    """Return whether `rows[index]` may be a header: not a partial row, a boot log line or part of a countdown."""
    row = rows[index]
    has_numbers = any(map(has_numeric_prefix, row))
    templates = [re.sub(r"\d+", "0", " ".join(neighbour)) for neighbour in rows[max(index - 1, 0) : index + 2]]
    is_countdown = templates.count(re.sub(r"\d+", "0", " ".join(row))) > 1 and has_numbers
    is_text = not all(map(NUMBER_OR_TIME.fullmatch, row)) or not has_numbers
    is_full_width = any(row) and len(row) >= get_filled_width(rows[data_start])
    return is_full_width and is_text and not is_countdown and not all(map(KEY_AND_VALUE.search, row))


def _compute_width_below(rows: Sequence[Row], index: int) -> int:
    return compute_modal_width(rows[index + 1 : index + 9])[0]


def _extract_names(rows: Sequence[Row], header_index: int, request: ReadRequest) -> list[str]:
    row = rows[header_index]
    first_name, *other_names = row
    # In a serial capture, the end of an earlier row may precede the header on the same line.
    if has_numeric_prefix(first_name):
        excess_count = len(row) - _compute_width_below(rows, header_index)
        if 0 < excess_count < len(row) and all(map(NUMBER_OR_TIME.fullmatch, row[:excess_count])):
            first_name, *other_names = row[excess_count:]
        stripped_name = first_name.lstrip("-.0123456789")
        has_removed_cells = len(other_names) + 1 < len(row)
        if stripped_name and first_name not in request and (has_removed_cells or stripped_name in request):
            first_name = stripped_name
    return [first_name.removeprefix("# "), *other_names]  # numpy.savetxt writes its header as a comment.


def _find_header_by_names(rows: Sequence[Row], request: ReadRequest) -> tuple[int, int]:
    """Return the highest number of requested names that a row matches, and the index of that row."""
    literal_names = Header(name for name in request if not is_glob(name))
    informative_names = [name for name in request if name.strip("*?")]
    best_matches: set[str] = set()
    best_index = 0
    has_seen_data = False
    candidate_count = 0
    for index, row in enumerate(rows):
        is_data = index > 0 and _is_data_row(row) and not literal_names.find_by_name(row[0])
        has_seen_data = has_seen_data or is_data
        if (has_seen_data and len(best_matches) == len(informative_names)) or candidate_count == _MAX_HEADER_CANDIDATES:
            break
        if is_data or not any(row):
            continue
        candidate_count += 1
        header = Header(_extract_names(rows, index, request))
        text_cells = Header(cell for cell in header.names if not has_numeric_prefix(cell))
        matches = {name for name in informative_names if header.find_by_name(name) or text_cells.find_by_pattern(name)}
        # A title may list the channels too. The header is then the line nearer to the data.
        is_nearer = matches == best_matches and not has_seen_data and len(row) == _compute_width_below(rows, index)
        if len(matches) > len(best_matches) or is_nearer:
            best_matches, best_index, has_seen_data = matches, index, False
    if not best_matches:
        return 0, best_index
    wildcard_count = len(request) - len(informative_names)
    return len(best_matches) + wildcard_count, best_index


def _is_data_row(row: Row) -> bool:
    numeric_count = sum(map(has_numeric_prefix, row))
    if numeric_count == 0 or row[0].startswith("#"):
        return False
    return 2 * numeric_count >= sum(cell.casefold() not in MISSING_TOKENS for cell in row)


def _build_missing_tokens(request: ReadRequest) -> frozenset[str]:
    return MISSING_TOKENS | {str(code).casefold() for code in request.source.missing}


def _find_first_data_row(rows: Sequence[Row], width: int, request: ReadRequest) -> int:
    """Return the index of the first row that has at least `width` cells, and numbers in the numeric columns."""
    candidates = [index for index, row in enumerate(rows) if len(row) >= width and any(row)]
    last_rows = select_table_rows([rows[index] for index in candidates])[-50:]
    numeric_columns = [
        column
        for column in range(width)
        if 2 * sum(has_numeric_prefix(row[column]) for row in last_rows) >= len(last_rows)
    ]
    missing_tokens = _build_missing_tokens(request)
    for index in candidates:
        row = rows[index]
        cells = [row[column] for column in numeric_columns]
        words = [cell for cell in cells if cell.casefold() not in missing_tokens and not has_numeric_prefix(cell)]
        is_message = len(set(words)) > 1 and cells[0] in words
        is_merged_line = (
            index == candidates[0] and len(candidates) > 1 and get_filled_width(row) > width == len(rows[candidates[1]])
        )
        if _is_data_row(cells) and not is_message and not is_merged_line and (width < 3 or sum(map(bool, row)) > 1):
            return index
    return next((index for index, row in enumerate(rows) if _is_data_row(row)), len(rows) - 1)


def is_unit_row(row: Row, request: ReadRequest) -> bool:
    """Return whether `row`, directly below the header, is empty or lists units of measurement."""
    if not any(row):
        return True
    # A first row of "NaN", or of codes listed in `missing`, is data.
    missing_tokens = _build_missing_tokens(request)
    words = [cell for cell in row if cell.casefold() not in missing_tokens]
    is_all_words = len(words) == len(row) and len(set(words)) > 1
    return (is_all_words or any(map(_MEASUREMENT_UNIT.fullmatch, words))) and not any(map(has_numeric_prefix, row))
