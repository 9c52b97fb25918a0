"""Separate a model's outputs by role: by their names, or by their positions in `output_roles`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._loading.callables import PythonPredictor
from .._types.model import Model
from .._types.output_roles import (
    OUTPUT_ROLES,
    PREDICTION_ROLES,
    SCORE_ROLES,
    UNUSED_ROLE,
    assign_output_roles,
    validate_role_combination,
)
from .._types.signals import Truth
from .frame_columns import split_frame

UNDIVIDED_TABLE = "table"
"""The key of a model's only output, whose columns `convert_outputs` divides among any `output_roles`."""


def split_outputs(value: Any, model: Model, truth: Truth) -> dict[str, Any]:
    """Return the parts of the `value` that a model has returned, by role, or else as the `UNDIVIDED_TABLE`."""
    if isinstance(value, np.ndarray):
        return {UNDIVIDED_TABLE: value}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    parts = None
    if isinstance(value, Mapping) and _has_final_roles(value, model):
        parts = dict(value)
    elif isinstance(value, Mapping):
        outputs = {str(name): output for name, output in value.items() if output is not None}
        values = list(outputs.values())
        if len(values) == 1 and model.output_roles:
            return {UNDIVIDED_TABLE: values[0]}
        index_by_role = assign_output_roles(list(outputs), model.output_roles, model_name=model.name)
        parts = {role: values[index] for role, index in index_by_role.items()}
    elif hasattr(value, "columns"):
        parts = split_frame(value, model, truth)
    elif model.output_roles and _is_output_sequence(value, len(model.output_roles)):
        parts = {role: output for role, output in zip(model.output_roles, value, strict=True) if role != UNUSED_ROLE}
    if parts is None:
        return {UNDIVIDED_TABLE: value}
    validate_role_combination(list(parts), f"The outputs of {model.name}")
    if truth.task == "regression" and len(parts) == 1 and parts.keys() <= set(SCORE_ROLES):
        return {"prediction": parts.popitem()[1]}  # Hugging Face models name any output "logits".
    return parts


def _has_final_roles(outputs: Mapping[Any, Any], model: Model) -> bool:
    """Return whether a format has assigned the roles. It knows its kind of scores better than `output_roles` does."""
    if isinstance(model.predictor, PythonPredictor) or any(output is None for output in outputs.values()):
        return False
    required_roles = set(model.output_roles or ()) - {*PREDICTION_ROLES, UNUSED_ROLE}
    return required_roles <= outputs.keys() <= set(OUTPUT_ROLES)


def _is_output_sequence(value: Any, role_count: int) -> bool:
    """A list of plain lists or numbers holds rows, not outputs."""
    if isinstance(value, list) and not all(getattr(element, "ndim", 0) for element in value):
        return False
    return isinstance(value, tuple | list) and len(value) == role_count
