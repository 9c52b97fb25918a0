"""Write a point and its limits as Python, and as a check for a spec."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import tomli_w

from .. import operators
from .._loading.registry import get_registry
from .._pipeline.evaluator import Perturbations, format_perturbations
from .._types.durations import format_duration
from .._types.perturbation import Operator
from .._types.profile import Profile, convert_to_table
from .._types.verdict import FailingExample
from .._verdict.reference_report import describe_perturbations
from .._verdict.result_table import ResultTable
from .requirement_parser import list_option_keys, list_unused_metric_options

_MAX_PRINTED_PHASES = 10_000  # Only a profile from a user's own log has more.
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def format_replay_code(point: Perturbations, profile: Profile | None, keywords: Mapping[str, Any]) -> str:
    """Write the line of a Python test that checks `point`."""
    arguments = [format_perturbations(point)]
    if profile and sum(map(len, profile.phases.values())) > _MAX_PRINTED_PHASES:
        arguments.append("profile=profile")
    elif profile:
        arguments.append(f"profile={profile!r}")
    limits = ", ".join(f"{key}={_convert_to_builtin(value)!r}" for key, value in keywords.items())
    code = f"sensor_bench.evaluate({', '.join(filter(None, arguments))})"
    return f"{code}.require({limits})" if limits else code


def describe_failing_example(
    point: Perturbations, profile: Profile | None, seed: int, keywords: Mapping[str, Any], table: ResultTable
) -> FailingExample:
    """`table` has the example's results. `keywords` are empty if it has failed a bare assert."""
    keywords = _drop_skipped_limits(keywords, table)
    names = sorted({perturbation.operator.name for perturbation in point} & {*operators.__all__})
    python_lines = [format_replay_code(point, profile, keywords)]
    if names:
        python_lines.insert(0, f"from pytest_sensorrobust.operators import {', '.join(names)}")
    if profile:
        python_lines.insert(0, "from pytest_sensorrobust import Profile")
    check = _format_check(point, profile, keywords)
    if seed:  # It fixes the noise and the random faults.
        comment = f"# Needs --sensor-seed={seed}, or seed = {seed} in [sensor]."
        python_lines.insert(0, comment)
        check = check and f"{comment}\n{check}"
    levels, options = describe_perturbations(point)
    phases = convert_to_table(profile) if profile else None
    return FailingExample(phases, levels, options, "\n".join(python_lines), check)


def _drop_skipped_limits(keywords: Mapping[str, Any], table: ResultTable) -> Mapping[str, Any]:
    """A limit that the profile leaves undefined would fail the replay for any model."""
    skipped_limits = {
        limit
        for row in table.rows
        for limit in row.task.limits
        if limit.quantity.name in (row.skip_reasons or ()) and limit.applies_to(row.point.target)
    }
    skipped_limits -= {result.limit for result, _ in table.worst_results if result.margin < 0}
    if not skipped_limits:
        return keywords
    requirement = table.rows[0].task.requirement
    remaining_keywords = dict(keywords)
    for limit in skipped_limits.intersection(requirement.limits):
        bound = remaining_keywords[limit.key]
        if limit.target is not None and len(bound) > 1:
            remaining_keywords[limit.key] = {target: bound[target] for target in bound if target != limit.target}
        else:
            del remaining_keywords[limit.key]
    limits = tuple(limit for limit in requirement.limits if limit not in skipped_limits)
    unused_keys = list_unused_metric_options(replace(requirement, limits=limits))
    return {key: value for key, value in remaining_keywords.items() if key not in unused_keys}


def _format_check(point: Perturbations, profile: Profile | None, keywords: Mapping[str, Any]) -> str | None:
    names = [perturbation.operator.name for perturbation in point]
    if not keywords or len(set(names)) < len(names) or not set(names) <= get_registry().get_extensions(Operator).keys():
        return None
    entries: dict[str, Any] = {}
    if profile:
        entries["profile"] = convert_to_table(profile)
    for name, perturbation in zip(names, point, strict=True):
        entries[f"perturb.{_format_key(name)}"] = {"levels": perturbation.level, **perturbation.arguments}
    option_keys = list_option_keys()
    entries |= {key: value for key, value in keywords.items() if key in option_keys and value is not None}
    entries["require"] = {key: value for key, value in keywords.items() if key not in option_keys}
    try:
        lines = [f"{key} = {_format_inline_value(_convert_to_builtin(value))}" for key, value in entries.items()]
    except TypeError:  # Such as a function for `fit`.
        return None
    return "\n".join(["[check.failing_example]", *lines])


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, date):  # Its repr would need an import.
        return value.isoformat()
    if isinstance(value, timedelta):
        return format_duration(value.total_seconds())
    if isinstance(value, Mapping):
        return {key: _convert_to_builtin(member) for key, member in value.items()}
    if isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1:
        return list(map(_convert_to_builtin, value))
    return value


def _format_inline_value(value: Any) -> str:
    """tomli_w spreads tables and arrays over many lines, so it writes only the scalars."""
    if isinstance(value, dict):
        members = [f"{_format_key(key)} = {_format_inline_value(member)}" for key, member in value.items()]
        return f"{{ {', '.join(members)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_inline_value, value))}]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").strip()


def _format_key(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _format_inline_value(key)
