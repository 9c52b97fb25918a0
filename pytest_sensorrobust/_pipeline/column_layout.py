"""Divide the columns of a single table among `output_roles`, by position."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.model import Model
from .._types.output_roles import SCORE_ROLES, UNUSED_ROLE
from .._types.signals import Truth


def split_columns(table: NDArray[Any], model: Model, truth: Truth) -> dict[str, NDArray[Any]]:
    roles = list_column_roles(table.shape[1], model, truth)
    starts = {role: roles.index(role) for role in roles if role != UNUSED_ROLE}
    return {role: table[:, start : start + roles.count(role)] for role, start in starts.items()}


def list_column_roles(column_count: int, model: Model, truth: Truth) -> list[str]:
    """Return the role of each column."""
    roles = model.output_roles
    assert roles is not None
    if truth.task == "regression":
        layouts = _list_regression_layouts(roles, column_count, len(truth.names))
        expected = 'one column for each gas in each role, where "fault" may be one for all'
    else:
        layouts = _list_classification_layouts(roles, column_count)
        expected = 'one label or a score for each class, and one column for "fault"'
    if len(layouts) > 1:
        raise SensorRobustError(
            f"The {column_count} columns of {model.name} fit output_roles = {list(roles)} for several numbers of "
            "gases. Set `target` in [sensor], or return a dict."
        )
    if not layouts:
        raise SensorRobustError(
            f"{model.name} returned {column_count} value(s) per row, but output_roles = {list(roles)} requires "
            f"{expected}. List in `output_roles` the roles that the model returns."
        )
    return [role for role, width in zip(roles, layouts[0], strict=True) for _ in range(width)]


def _list_regression_layouts(roles: Sequence[str], column_count: int, gas_count: int) -> list[tuple[int, ...]]:
    """Return each possible number of columns by role. `gas_count` is 0 if the sensor has no target."""
    layouts = {
        tuple({"fault": fault_width, UNUSED_ROLE: 1}.get(role, width) for role in roles)
        for width in ([gas_count] if gas_count else range(1, column_count + 1))
        for fault_width in (1, width)
    }
    return [layout for layout in layouts if sum(layout) == column_count]


def _list_classification_layouts(roles: Sequence[str], column_count: int) -> list[tuple[int, ...]]:
    """The scores take the columns that the other roles leave."""
    wide_role = next((role for role in roles if role in SCORE_ROLES), "prediction")
    width = column_count - len(roles) + 1
    if width < 1:
        return []
    return [tuple(width if role == wide_role else 1 for role in roles)]
