"""Reject a scaler that is not row-wise. One that takes its statistics from its input would cancel a drift."""

from collections.abc import Callable

import numpy as np

from .._types.errors import SensorRobustError
from .._types.timeline import Floats

# StandardScaler, MinMaxScaler and the other classes of this module are row-wise, and a call costs up to 1 ms.
_ROW_WISE_MODULE = "sklearn.preprocessing._data"
# Another row count changes the rounding of a matrix product, which may be in single precision.
_RELATIVE_TOLERANCE = 1e-6
_STANDARD_DEVIATION_TOLERANCE = 1e-3


def apply_row_wise_scaler(key: str, scaler: object, transform: Callable[[Floats], Floats], table: Floats) -> Floats:
    """Return `transform(table)`. Raise unless it is row-wise.

    `transform` calls `scaler`, which is the value of `key` in `[model]`.
    """
    scaled_table = transform(table)
    if type(scaler).__module__ != _ROW_WISE_MODULE and not is_row_wise(transform, table, scaled_table):
        raise SensorRobustError(
            f"The output of `{key}` for one row depends on the other rows that it gets, which can hide a drift. Use a "
            "transformer whose statistics were fitted in training, such as a StandardScaler. Compute values from "
            'earlier rows in `features` in [sensor], or in a model with window = "full".'
        )
    return scaled_table


def is_row_wise(transform: Callable[[Floats], Floats], table: Floats, scaled_table: Floats) -> bool:
    """Return whether the rows with the minimum and the maximum of `scaled_table` are equal when transformed alone."""
    if len(table) < 2:
        return True
    column_count = scaled_table.shape[1]
    row_indices = scaled_table.argmin() // column_count, scaled_table.argmax() // column_count
    with np.errstate(all="ignore"):  # One row has a standard deviation of 0.
        return all(
            _are_rows_close(transform(table[[index]]), scaled_table[[index]], scaled_table) for index in row_indices
        )


def _are_rows_close(actual: Floats, expected: Floats, scaled_table: Floats) -> bool:
    if actual.shape != expected.shape:
        return False
    if np.array_equal(actual, expected, equal_nan=True):
        return True
    standard_deviations = np.where(np.isfinite(scaled_table), scaled_table, 0).std(axis=0)
    absolute_tolerance = _STANDARD_DEVIATION_TOLERANCE * standard_deviations
    return bool(np.isclose(actual, expected, rtol=_RELATIVE_TOLERANCE, atol=absolute_tolerance, equal_nan=True).all())
