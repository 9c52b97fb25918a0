"""The meaning of each of a model's outputs."""

from collections.abc import Sequence

from .errors import SensorRobustError

SCORE_ROLES = ("probabilities", "logits")
OUTPUT_ROLES = ("prediction", "lower", "upper", "fault", *SCORE_ROLES)
PREDICTION_ROLES = ("prediction", *SCORE_ROLES)
"""Each of these gives a prediction, and a model needs at least one."""
UNUSED_ROLE = "unused"
"""In `output_roles`, it skips one output or one column. Unlike the other roles, it means nothing as a name."""
LABEL_NAMES = ("label", "labels")


class OutputRoleError(SensorRobustError):
    """An output has no role, or its name contradicts `output_roles`."""

    output_descriptions: Sequence[str] = ()


def assign_output_roles(
    names: Sequence[str],
    output_roles: Sequence[str] | None,
    *,
    descriptions: Sequence[str] | None = None,
    model_name: str = "The model",
) -> dict[str, int]:
    """Return the index in `names` of the output with each role. Raise rather than drop an output without a role.

    `names` has an entry for each output that is neither None nor recurrent state, which is "" if it has no name.
    `output_roles` is the key of [model]; the engine applies it to the columns of a single output. An error lists the
    outputs as `descriptions`, which default to `names`.
    """
    named_roles = _find_named_roles(names)
    if len(names) == 1:
        return {"prediction" if output_roles or named_roles[0] not in SCORE_ROLES else names[0].casefold(): 0}
    roles = list(named_roles)
    if roles.count(None) == 1 and set(roles).isdisjoint(PREDICTION_ROLES):
        roles[roles.index(None)] = "prediction"
    if not output_roles:
        is_valid = None not in roles
    elif set(output_roles) <= set(roles):
        is_valid = True
    else:
        roles = list(output_roles)
        is_valid = len(roles) == len(names) and can_override_names(named_roles, output_roles)
    used_roles = [role for role in roles if role is not None and role != UNUSED_ROLE]
    requirement = _find_unmet_requirement(used_roles) if is_valid else None
    if requirement or not is_valid:
        raise build_output_role_error(model_name, descriptions or names, output_roles, requirement)
    return {role: roles.index(role) for role in used_roles}


def _find_named_roles(names: Sequence[str]) -> list[str | None]:
    keys = [name.casefold() for name in names]
    if "prediction" not in keys and not set(keys).isdisjoint(SCORE_ROLES):
        keys = ["prediction" if key in LABEL_NAMES else key for key in keys]
    return [key if key in OUTPUT_ROLES else None for key in keys]


def can_override_names(named_roles: Sequence[str | None], roles: Sequence[str]) -> bool:
    """Return whether the outputs whose names give `named_roles` may take `roles` by position.

    A position may ignore a named output or correct the kind of its scores, but not swap it with another output.
    """
    for named_role, role in zip(named_roles, roles, strict=True):
        if named_role in (None, role):
            continue
        is_same_kind = named_role in PREDICTION_ROLES and role in PREDICTION_ROLES
        if named_role in roles or not (is_same_kind or role == UNUSED_ROLE):
            return False
    return True


def build_output_role_error(
    model_name: str, descriptions: Sequence[str], output_roles: Sequence[str] | None, requirement: str | None = None
) -> OutputRoleError:
    cause = "so it is not clear what the prediction is, or what the other outputs are"
    if requirement:
        cause = f"but must have {requirement}"
    elif output_roles:
        cause = f"which fit output_roles = {list(output_roles)} neither by name nor by position"
    error = OutputRoleError(
        f"{model_name} returns {', '.join(descriptions) or 'nothing'}, {cause}. Give the role of each of these "
        f'{len(descriptions)}, in the order of the outputs, as `output_roles` in [model], with "{UNUSED_ROLE}" for one '
        f"to ignore. Or name them after their roles: {', '.join(OUTPUT_ROLES)}."
    )
    error.output_descriptions = descriptions
    return error


def validate_role_combination(roles: Sequence[str], subject: str) -> None:
    """Raise unless `roles` describe one prediction. `subject` starts the message."""
    if requirement := _find_unmet_requirement([role for role in roles if role != UNUSED_ROLE]):
        raise SensorRobustError(f"{subject} must have {requirement}, got {list(roles)}.")


def _find_unmet_requirement(roles: Sequence[str]) -> str | None:
    if len(set(roles)) != len(roles):
        return "each role at most once"
    if set(roles).isdisjoint(PREDICTION_ROLES):
        return '"prediction", "probabilities" or "logits"'
    if ("lower" in roles) != ("upper" in roles):
        return 'both "lower" and "upper", or neither'
    return None
