"""Per-file statistics for a table of concatenated files. No file may affect how another is parsed."""

from typing import Any

import numpy as np

from pytest_sensorrobust.plugin_api import Indices, SensorRobustError


def build_read_separately_error() -> SensorRobustError:
    """Build the internal error that makes the loader retry with one table per file."""
    return SensorRobustError("The concatenated files differ in format, and must be read separately.")


def count_per_file(mask: Any, file_starts: Indices) -> Indices:
    """Count the true values of a NumPy or Arrow `mask` in each file. Nulls count as false."""
    if not isinstance(mask, np.ndarray):
        mask = mask.fill_null(False)
    rows = np.flatnonzero(mask)
    return np.diff(rows.searchsorted(file_starts), append=len(rows))


def get_common_value(per_file_values: Any) -> Any:
    """Return the value that all files have. If they differ, raise the error that has them read separately."""
    if (per_file_values != per_file_values[0]).any():
        raise build_read_separately_error()
    return per_file_values[0].item()
