"""Divide the columns of a DataFrame among roles, by their names or by `output_roles`."""

import re
from collections.abc import Sequence
from typing import Any

from .._types.errors import SensorRobustError
from .._types.model import Model
from .._types.output_roles import (
    LABEL_NAMES,
    OUTPUT_ROLES,
    PREDICTION_ROLES,
    SCORE_ROLES,
    build_output_role_error,
    can_override_names,
)
from .._types.signals import Truth
from .class_labels import list_declared_classes, list_target_labels
from .column_layout import list_column_roles

_ROLE_PATTERN = "|".join(OUTPUT_ROLES)
_COLUMN_PATTERNS = (
    re.compile(rf"(?P<role>{_ROLE_PATTERN})(?:[ _](?P<name>.+))?", re.IGNORECASE),
    re.compile(rf"(?P<name>.+)[ _](?P<role>{_ROLE_PATTERN})", re.IGNORECASE),
)

type _Column = tuple[str | None, str]
"""A role, or None; and the gas or the class, or "" for all."""


def normalise_name(name: str) -> str:
    return "_".join(name.casefold().split())


def split_frame(frame: Any, model: Model, truth: Truth) -> dict[str, Any] | None:
    """Return a DataFrame for each role, whose columns are named after gases or classes. None if it is one table."""
    labels = list(frame.columns)
    columns = [_parse_column_name(label, model, truth) for label in labels]
    if model.output_roles in (None, ("prediction",)) and _is_single_table(columns, truth):
        return None
    named_roles = [role for role, _ in columns]
    roles = _assign_column_roles(named_roles, model, truth)
    has_label = truth.task == "classification" and ("prediction", "") in columns
    if roles is None or (has_label and roles.count("prediction") > 1):
        raise build_output_role_error(f"The DataFrame of {model.name}", list(map(str, labels)), model.output_roles)
    parts = {}
    for role in OUTPUT_ROLES:
        if indices := [index for index, column_role in enumerate(roles) if column_role == role]:
            names = [columns[index][1] if named_roles[index] else labels[index] for index in indices]
            if all(named_roles[index] for index in indices):
                _validate_gas_names(role, names, model, truth)
            parts[role] = frame.iloc[:, indices].set_axis(names, axis=1)
    return parts


def _is_single_table(columns: list[_Column], truth: Truth) -> bool:
    """Return whether the columns are classes, or gases of which some are matched by position."""
    roles = {role for role, _ in columns}
    if truth.task != "regression" or len(columns) != len(truth.names):
        return roles <= {None}
    return roles <= {None, "prediction"} and (None in roles or not any(name for _, name in columns))


def _assign_column_roles(named_roles: list[str | None], model: Model, truth: Truth) -> Sequence[str | None] | None:
    """Apply the rule of `assign_output_roles` to roles that span several columns. None if a column has no role."""
    declared_roles = set(model.output_roles or ())
    roles = named_roles
    if set(roles).isdisjoint(PREDICTION_ROLES) and any(roles):
        other_role = next((role for role in SCORE_ROLES if role in declared_roles), "prediction")
        roles = [role or other_role for role in roles]
    if not declared_roles:
        return None if None in roles else roles
    if declared_roles <= set(roles):
        return roles
    column_roles = list_column_roles(len(roles), model, truth)
    score_names = {name for name, role in zip(named_roles, column_roles, strict=True) if role in SCORE_ROLES}
    has_extra_score = None in score_names and len(score_names) > 1
    if has_extra_score or not can_override_names(named_roles, column_roles):
        return None
    return column_roles


def _parse_column_name(label: Any, model: Model, truth: Truth) -> _Column:
    """Parse a name such as "lower", "lower_NO2" or ("NO2", "lower")."""
    text = " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
    is_regression = truth.task == "regression"
    gas_keys = list(map(normalise_name, truth.names))
    if is_regression and normalise_name(text) in gas_keys:
        return "prediction", text
    match = _COLUMN_PATTERNS[0].fullmatch(text) or _COLUMN_PATTERNS[1].fullmatch(text)
    is_label = not is_regression and text.casefold() in LABEL_NAMES
    if match is None and not is_label:
        return None, text
    if not is_regression and text in (*list_declared_classes(model), *list_target_labels(truth)):
        return None, text
    if match is None:
        return "prediction", ""
    role, name = match["role"].lower(), match["name"] or ""
    if name and gas_keys and role not in SCORE_ROLES and normalise_name(name) not in gas_keys:
        return None, text
    return role, name


def _validate_gas_names(role: str, names: list[str], model: Model, truth: Truth) -> None:
    """One gas's column must not stand for all."""
    if truth.task != "regression" or not truth.names or names == [""] or role in SCORE_ROLES:
        return
    if sorted(map(normalise_name, names)) != sorted(map(normalise_name, truth.names)):
        raise SensorRobustError(
            f"The DataFrame of {model.name} must have a `{role}` column for each of {', '.join(truth.names)}, got "
            f"those for {', '.join(name or 'all' for name in names)}."
        )
