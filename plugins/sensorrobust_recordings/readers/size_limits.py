"""Size limits for a recording."""

from pytest_sensorrobust.plugin_api import SensorRobustError

MAX_ROWS = 100_000_000
MAX_CELLS = 1_000_000_000
MAX_COLUMNS = 20_000
MAX_TOTAL_BYTES = 16 * 2**30
MAX_UNPACKED_WORKBOOK_BYTES = 2**30
MAX_LIBSVM_BYTES = 2**30


def validate_size(source_name: str, size: float, max_size: int, size_unit: str) -> None:
    """Raise an error if `size` exceeds `max_size`."""
    if size > max_size:
        raise SensorRobustError(
            f"{source_name} is too large: about {size:,.0f} {size_unit}, and the limit is {max_size:,}. "
            "Use a subset of it, or downsample it first."
        )


def validate_shape(source_name: str, row_count: float, column_count: int) -> None:
    """Raise an error if a table has too many rows, columns or cells."""
    validate_size(source_name, row_count, MAX_ROWS, "rows")
    validate_size(source_name, column_count, MAX_COLUMNS, "columns")
    validate_size(source_name, row_count * column_count, MAX_CELLS, "cells")
