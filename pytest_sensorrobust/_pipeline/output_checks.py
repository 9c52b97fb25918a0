"""What the decoding of numbers and of labels shares: the flags, and the rejection of values that are not finite."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.errors import GateFailure, SensorRobustError
from .._types.model import Model
from .raw_output import RawOutput

_FAULT_THRESHOLD = 0.5

type Mask = NDArray[np.bool_]


class NonFiniteError(GateFailure):
    """A feature or a prediction is NaN or infinite. This fails one point; the model may pass at others."""


def decode_flags(output: RawOutput, gas_count: int, model: Model) -> Mask | None:
    """Return a mask of shape (rows, gases), or None if the model has no `fault` output."""
    if "fault" not in output.tables:
        return None
    values = convert_to_numbers(output, "fault", model)
    if values.shape[1] not in (1, gas_count):
        raise SensorRobustError(
            f"The `fault` of {model.name} must have 1 column, or one for each of its {gas_count} predictions, got "
            f"{values.shape[1]}."
        )
    if nan_count := np.count_nonzero(np.isnan(values).any(axis=1)):
        raise NonFiniteError(f"{nan_count:,} of {len(values):,} values of `fault` are NaN")
    return np.broadcast_to(values > _FAULT_THRESHOLD, (len(values), gas_count))


def convert_to_numbers(output: RawOutput, role: str, model: Model) -> NDArray[Any]:
    table = output.tables[role]
    if table.dtype in (np.float32, np.float64):
        return table
    try:
        return table.astype(float)
    except TypeError, ValueError:
        raise SensorRobustError(
            f"The `{role}` of {model.name} must be numbers or booleans, got {table.dtype} such as "
            f"{str(table.flat[0])!r}. Check `output_roles`, or return a dict with an array for each role."
        ) from None


def validate_finite_output(output: NDArray[Any], is_flagged: Mask | None = None) -> None:
    is_valid = np.isfinite(output)
    if is_flagged is not None:
        is_valid |= is_flagged
    if not is_valid.all():
        non_finite_count = np.count_nonzero(~is_valid.all(axis=1))
        raise NonFiniteError(f"{non_finite_count:,} of {len(output):,} predictions are not finite (NaN or infinite)")
