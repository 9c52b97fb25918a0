"""The keys of `[model]`, merged from a spec, a model's TOML file and the command line."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.extensions import ModelFormat
from .._types.options import parse_options
from .._types.output_roles import OUTPUT_ROLES, UNUSED_ROLE, validate_role_combination
from .registry import get_registry
from .toml_file import read_toml

_INHERITED_KEYS = ("window", "warmup", "causal", "output_roles", "abstain_label")


@dataclass(frozen=True)
class ModelOptions:
    """The keys of `[model]`."""

    path: Any = None
    train: Any = None
    window: Annotated[int, Meta(ge=1)] | Literal["full"] | None = None
    warmup: Annotated[int, Meta(ge=0)] = 0
    factory: Any = None
    factory_args: dict[str, Any] | list[Any] = field(default_factory=dict)
    trust: bool = False
    classes: list[str | int | float] | None = None
    output_roles: list[str] | None = None
    abstain_label: str | int | float | None = None
    input_scaler: Any = None
    target_scaler: Any = None
    layout: Literal["features last", "features first"] = "features last"
    causal: bool = True
    original: Any = None


def get_field_names(schema: type[Any] | None) -> set[str]:
    """Return the field names of the dataclass `schema`, or an empty set for None."""
    if schema is None:
        return set()
    return {schema_field.name for schema_field in fields(schema)}


def parse_model_options(table: Mapping[str, Any], where: str) -> ModelOptions:
    """Parse the keys that all models accept. Every other key in `table` must belong to a registered format."""
    common_keys = get_field_names(ModelOptions)
    format_keys = [key for key in table if key not in common_keys]
    for key in format_keys:
        model_formats = get_registry().get_extensions(ModelFormat).values()
        valid_keys = common_keys.union(*(get_field_names(model_format.keys) for model_format in model_formats))
        if key not in valid_keys:
            raise build_unknown_name_error("key", key, sorted(valid_keys), where=where)
    options = parse_options(ModelOptions, {key: value for key, value in table.items() if key in common_keys}, where)
    if options.output_roles is not None:
        valid_roles = (*OUTPUT_ROLES, UNUSED_ROLE)
        for role in options.output_roles:
            if role not in valid_roles:
                raise build_unknown_name_error("role", role, valid_roles, where="`output_roles`")
        validate_role_combination(options.output_roles, "`output_roles`")
    return options


@dataclass(frozen=True)
class KeyOrigin:
    """Where a key was set. Only trust that was granted in the same table applies to the file that it names."""

    base_directory: Path
    trusted: bool
    trust_option: str

    def resolve_path(self, path: str | os.PathLike[str]) -> Path:
        """Expand `~` in `path` and join it to `base_directory`."""
        return self.base_directory / Path(path).expanduser()


@dataclass(frozen=True)
class ModelKeys:
    """The keys of `[model]`, each with its origin."""

    values: Mapping[str, Any] = field(default_factory=dict)
    origins: Mapping[str, KeyOrigin] = field(default_factory=dict)

    def merge_table(self, table: Mapping[str, Any], base_directory: Path, trust_option: str, where: str) -> ModelKeys:
        """Return a copy in which the keys of `table` override the existing ones."""
        origin = KeyOrigin(base_directory, parse_model_options(table, where).trust, trust_option)
        return ModelKeys({**self.values, **table}, {**self.origins, **dict.fromkeys(table, origin)})

    def build_original_keys(self) -> ModelKeys:
        """Return the keys of the `original` model. Unless it is a TOML file, it inherits `_INHERITED_KEYS`."""
        keys = ModelKeys({"path": self.values["original"]}, {"path": self.origins["original"]})
        expanded_keys = keys.expand_toml_file()
        if expanded_keys is not keys:
            return ModelKeys({**expanded_keys.values, "original": None}, expanded_keys.origins)
        inherited_values = {key: self.values[key] for key in _INHERITED_KEYS if key in self.values}
        inherited_origins = {key: self.origins[key] for key in inherited_values}
        return ModelKeys({**keys.values, **inherited_values}, {**keys.origins, **inherited_origins})

    def is_same_as_original(self) -> bool:
        """Return whether `original` is this model. False if only one of the two comes from the command line."""
        if self.origins["path"].trust_option != self.origins["original"].trust_option:
            return False
        return self.build_identity() == self.build_original_keys().build_identity()

    def build_identity(self) -> dict[str, Any]:
        """Return the values that identify the model, with paths resolved and objects replaced by their `id`."""
        identity = {
            key: value for key, value in self.values.items() if key not in ("original", "trust", "classes", "train")
        }
        for key in identity.keys() & {"path", "input_scaler", "target_scaler"}:
            source = identity[key]
            if isinstance(source, str | os.PathLike):
                identity[key] = self.origins[key].resolve_path(source).resolve()
            else:
                identity[key] = id(source)
        return identity

    def expand_toml_file(self) -> ModelKeys:
        """If `path` is a TOML file, return a copy overridden by its `[model]` table; otherwise return `self`."""
        source = self.values.get("path")
        if not isinstance(source, str | os.PathLike) or Path(source).suffix.lower() != ".toml":
            return self
        origin = self.origins["path"]
        toml_path = origin.resolve_path(source)
        table = read_toml(toml_path).get("model")
        if not isinstance(table, dict) or not isinstance(table.get("path"), str) or table["path"].endswith(".toml"):
            raise SensorRobustError(
                f"{toml_path.name} must have a [model] table whose `path` is the model, not another TOML file."
            )
        if origin.trusted:
            table["trust"] = True
        return self.merge_table(table, toml_path.parent, origin.trust_option, f"[model] of {toml_path.name}")
