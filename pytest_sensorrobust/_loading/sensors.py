"""Load a sensor from the keys of `[sensor]`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.extensions import SensorKind, SensorRequest
from .._types.options import parse_options
from .._types.profile import Profile, parse_profile
from .._types.sensor import Sensor, UserFeatures, apply_profile
from .registry import get_registry
from .toml_file import read_toml
from .user_code import import_object, is_import_reference, use_import_paths
from .user_features import SensorWithFeatures

DEFAULT_KIND = "graphene"
_COMMON_KEYS = ("kind", "seed", "features", "causal")


@dataclass(frozen=True)
class _CommonOptions:
    kind: str = DEFAULT_KIND
    seed: Annotated[int, Meta(ge=0)] = 0
    features: Any = None
    causal: bool = True


def load_sensor(kind: str | os.PathLike[str] = DEFAULT_KIND, **options: Any) -> Sensor:
    """Load a sensor. `options` are the keys of `[sensor]`. If `kind` is the path of a spec, load its sensor."""
    if Path(kind).suffix.lower() != ".toml":
        return build_sensor({**options, "kind": kind}, Path.cwd())
    table = read_toml(Path(kind)).get("sensor")
    if not isinstance(table, dict):
        raise SensorRobustError(f"{Path(kind).name} has no [sensor] table. Specify a spec that has one.")
    return build_sensor({**table, **options}, Path(kind).absolute().parent)


def build_sensor(table: Mapping[str, Any], base_directory: Path, seed: int = 0) -> Sensor:
    """Load the sensor that the `[sensor]` table describes. A `seed` in `table` overrides the argument."""
    options = {"seed": seed, **table}
    common_table = {key: options.pop(key) for key in _COMMON_KEYS if key in options}
    common_options = parse_options(_CommonOptions, common_table, "[sensor]")
    for key in options:
        # The plugin does not know the common keys, so it cannot report a typo in one.
        if get_close_matches(key.casefold(), _COMMON_KEYS, cutoff=0.85):
            raise build_unknown_name_error("key", key, _COMMON_KEYS, where="[sensor]")
    if "kind" not in table and options.keys() & {"path", "data"}:
        raise SensorRobustError('[sensor] has `path` or `data` but no `kind`. Add kind = "recording" or kind = "twin".')
    kind = get_registry().get_extension(SensorKind, common_options.kind, "sensor kind")
    profile = None
    if isinstance(options.get("profile"), Mapping | Profile):  # A twin also takes a list, for its only gas.
        profile = parse_profile(options.pop("profile"))
    request = SensorRequest(options=options, base_directory=base_directory, seed=common_options.seed, profile=profile)
    has_import_reference = any(map(is_import_reference, options.values()))
    with use_import_paths(base_directory if has_import_reference else None):
        sensor = kind.load(request).with_seed(common_options.seed)
    sensor = apply_profile(sensor, profile)
    if common_options.features is None:
        if not common_options.causal:
            raise SensorRobustError("`causal` in [sensor] is for `features`. For a streaming model, put it in [model].")
        return sensor
    return SensorWithFeatures(sensor, _load_user_features(common_options, base_directory))


def _load_user_features(options: _CommonOptions, base_directory: Path) -> UserFeatures:
    function = options.features
    code_directory = None
    if isinstance(function, str):
        function = import_object(function, base_directory)
        code_directory = base_directory.resolve()
    if not callable(function):
        raise SensorRobustError(f"`features` must be a function or module:function, got {options.features!r}.")
    return UserFeatures(function, code_directory, options.causal)
