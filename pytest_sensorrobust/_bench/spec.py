"""Parse spec files. Parsing imports no user code, and loads no model or data."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from .._analyses.examples.profile_space import ProfileSpace, parse_profile_space
from .._loading.model_keys import parse_model_options
from .._loading.ranges import LevelRange, parse_range
from .._loading.toml_file import read_toml
from .._scoring.requirement import Requirement, validate_unperturbed_requirement
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.levels import MAX_POINTS
from .._types.options import parse_options
from .._types.profile import Profile, parse_profile
from .requirement_parser import list_option_keys, parse_requirement

BUILTIN_SPEC = Path(__file__).resolve().with_name("builtin.toml")
_DEFAULT_EXAMPLE_COUNT = 100


@dataclass(frozen=True)
class _SpecSchema:
    model: dict[str, Any] = field(default_factory=dict)
    sensor: dict[str, Any] = field(default_factory=dict)
    check: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _CheckOptions:
    """The keys of a check, except those that are also options of `require()`."""

    require: dict[str, Any] = field(default_factory=dict)
    perturb: dict[str, Any] | None = None
    profile: Any = None
    profiles: dict[str, Any] | None = None
    fuzz: Annotated[int, Meta(ge=0)] | None = None
    budget: Annotated[int, Meta(ge=8)] | None = None


@dataclass(frozen=True)
class Check:
    """A parsed [check.NAME] table: level ranges, and the requirement that applies at each point."""

    name: str
    requirement: Requirement
    require_keywords: Mapping[str, Any]
    """The requirement, as keyword arguments of `require()`."""
    ranges: tuple[LevelRange, ...]
    fuzz: int
    """The number of points that the fuzzer adds, or of examples if the check `has_examples`."""
    budget: int | None
    """The maximum number of points in the search. None selects the default."""
    profile: Profile | None = None
    profiles: ProfileSpace | None = None
    space_text: str = ""
    """The keys that define the examples, as canonical JSON."""

    def list_operator_names(self) -> list[str]:
        """Return those of the operators that have a level other than 0."""
        return [level_range.operator.name for level_range in self.ranges if _has_nonzero_level(level_range)]

    @property
    def has_examples(self) -> bool:
        """Whether Hypothesis generates and shrinks the points."""
        return self.profiles is not None or any(level_range.timed for level_range in self.ranges)


@dataclass(frozen=True)
class Spec:
    """A parsed spec file."""

    path: Path
    model: Mapping[str, Any]
    sensor: Mapping[str, Any]
    checks: tuple[Check, ...]


def read_spec(path: Path) -> Spec:
    """Parse the spec at `path`. Raise if it has no check, or if a check or [model] is invalid."""
    tables = parse_options(_SpecSchema, read_toml(path), path.name)
    parse_model_options(tables.model, f"[model] of {path.name}")
    if not tables.check:
        raise SensorRobustError(
            f"{path.name} has no check, so nothing would be evaluated. "
            "Add one, such as [check.clean] require = { max_mae = 5 }."
        )
    checks = []
    for name, table in tables.check.items():
        try:
            checks.append(_parse_check(name, table, path.parent))
        except SensorRobustError as error:
            raise SensorRobustError(f"{path.name}, [check.{name}]: {error}") from None
    return Spec(path, tables.model, tables.sensor, tuple(checks))


def _parse_check(name: str, table: object, base_directory: Path) -> Check:
    if not isinstance(table, dict):
        raise SensorRobustError(
            f"A check must be a named table, got {table!r}. Put its keys under a header such as [check.clean]."
        )
    if not name.strip() or not name.isprintable() or "::" in name:
        raise SensorRobustError(
            f"A check's name is used as a test id, so it must be non-blank, printable and without '::', got {name!r}. "
            "Rename the check."
        )
    _validate_check_keys(table)

    requirement_options = {key: table[key] for key in list_option_keys() if key in table}
    remaining_options = {key: value for key, value in table.items() if key not in requirement_options}
    options = parse_options(_CheckOptions, remaining_options, "the check")
    requirement = parse_requirement(options.require, requirement_options, base_directory)
    ranges = _parse_ranges(options.perturb)
    if not any(map(_has_nonzero_level, ranges)):
        validate_unperturbed_requirement(requirement)
    if isinstance(options.profile, dict) and {"ranges", "duration"} <= options.profile.keys():
        raise SensorRobustError("`profile` is one fixed profile. To generate them from `ranges`, write `profiles`.")
    check = Check(
        name=name,
        requirement=requirement,
        require_keywords=requirement_options | options.require,
        ranges=ranges,
        fuzz=options.fuzz or 0,
        budget=options.budget,
        profile=None if options.profile is None else parse_profile(options.profile),
        profiles=None if options.profiles is None else parse_profile_space(options.profiles),
    )
    if check.has_examples:
        _validate_example_options(options)
        space_text = json.dumps([options.profile, options.profiles, options.perturb], sort_keys=True, default=str)
        check = replace(check, fuzz=options.fuzz or _DEFAULT_EXAMPLE_COUNT, space_text=space_text)
    elif options.fuzz and not any(level_range.is_continuous for level_range in ranges):
        raise SensorRobustError(
            f"fuzz = {options.fuzz} needs `profiles`, or a range in `perturb` to sample levels from. "
            "Add one, such as additive_drift = [-0.1, 0.1], or remove `fuzz`."
        )
    _validate_point_count(check)
    return check


def _validate_example_options(options: _CheckOptions) -> None:
    if options.profile is not None and options.profiles is not None:
        raise SensorRobustError(
            "A check takes `profile` or `profiles`, got both. To put fixed phases first, set `prefix` in `profiles`."
        )
    if options.fuzz == 0:
        raise SensorRobustError("fuzz = 0 generates no example, so nothing would be checked. Raise it, or remove it.")
    if options.budget:
        raise SensorRobustError(
            f"budget = {options.budget} does not apply to `profiles` or `timed`. Set their number with `fuzz`."
        )


def _validate_check_keys(table: Mapping[str, Any]) -> None:
    valid_keys = [*(option.name for option in fields(_CheckOptions)), *list_option_keys()]
    for key in table:
        if key not in valid_keys:
            raise build_unknown_name_error("key", key, valid_keys, where="the check")


def _parse_ranges(perturb: Mapping[str, Any] | None) -> tuple[LevelRange, ...]:
    if perturb is None:
        return ()
    if not perturb:
        raise SensorRobustError("`perturb` is empty. Name an operator, such as additive_drift = [-0.1, 0.1].")
    return tuple(parse_range(operator_name, raw_value) for operator_name, raw_value in perturb.items())


def _has_nonzero_level(level_range: LevelRange) -> bool:
    level = level_range.fixed or level_range.low or level_range.high
    return level_range.build_perturbation(level).max_abs_level != 0


def _validate_point_count(check: Check) -> None:
    points_per_unit = max(_count_grid_points(check.ranges), check.budget or 0) + check.fuzz
    point_count = points_per_unit * (check.requirement.units or 1)
    if point_count > MAX_POINTS:
        raise SensorRobustError(
            f"The check has {point_count:,} points; the maximum is {MAX_POINTS:,}. "
            "Reduce `steps`, `fuzz`, `budget` or `units`."
        )


def _count_grid_points(ranges: Sequence[LevelRange]) -> int:
    """Return the number of combinations of the listed levels, or 1 if a range does not list its levels."""
    is_grid = all(level_range.levels or level_range.fixed is not None for level_range in ranges)
    if not is_grid:
        return 1
    return math.prod(
        len(level_range.levels) for level_range in ranges if level_range.levels and not level_range.per_channel
    )
