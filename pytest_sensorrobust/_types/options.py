"""Parse options from a spec or from keyword arguments into typed values."""

import dataclasses
import math
import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from numbers import Real
from typing import Any

import msgspec

from .errors import SensorRobustError, build_unknown_name_error


def parse_options[T](schema: type[T], options: Mapping[str, Any], where: str) -> T:
    """Build the dataclass `schema` from `options`. Fields typed `Any` take any Python object."""
    if not isinstance(options, Mapping):
        raise SensorRobustError(f"{where} must be a table of keys, got {options!r}.")
    valid_keys = [field.name for field in dataclasses.fields(schema)]  # type: ignore[arg-type]
    for key in options:
        if key not in valid_keys:
            raise build_unknown_name_error("key", key, valid_keys, where=where)
    try:
        return msgspec.convert({key: _convert_to_builtin(value) for key, value in options.items()}, schema)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`$.", "`").replace("enum ", "")
        raise SensorRobustError(f"Bad value in {where}: {reason}.") from None


def _convert_to_builtin(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_convert_to_builtin(item) for item in value]
    if type(value) is dict:
        return {key: _convert_to_builtin(item) for key, item in value.items()}
    if type(value).__module__ == "numpy" and not callable(value):
        return value.tolist()
    return value


def parse_finite_number(value: object, label: str) -> float:
    """Return `value` as a float, or raise if it is not a finite number. `label` names it in the error."""
    if isinstance(value, bool) or not isinstance(value, (float, Real)) or not math.isfinite(value):
        raise SensorRobustError(f"{label} must be a finite number, got {value!r}.")
    return float(value) + 0.0  # Adding zero turns -0.0 into 0.0.


def select_names(patterns: Iterable[str], available: Iterable[str], kind: str, *, where: str = "") -> list[str]:
    """Expand names and globs against `available`. A glob keeps the order of `available`."""
    names = list(available)
    selected_names: list[str] = []
    for pattern in patterns:
        if pattern in names:
            matches = [pattern]
        else:
            matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            raise build_unknown_name_error(kind, pattern, names, where=where)
        selected_names += matches
    if not selected_names:
        raise SensorRobustError(f"The list of {kind}s is empty. Name at least one.")
    return list(dict.fromkeys(selected_names))
