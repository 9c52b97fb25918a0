"""The keys of the released model that `--sensor-compare` names."""

from collections.abc import Mapping
from typing import Any

from ..._loading.model_keys import ModelKeys
from ..._loading.toml_file import read_toml
from ..._types.errors import SensorRobustError
from ..._types.model import Model
from ..._verdict.reference_model import REFERENCE_OPTION
from ..options import TRUST_OPTION, OptionValue

# They describe a network's code and its inputs. Any other key may hold something that was fitted again since.
_INHERITED_KEYS = (
    *("window", "warmup", "causal", "layout", "factory", "factory_args"),
    *("classes", "output_roles", "abstain_label"),
)
_IGNORED_KEYS = ("path", "train", "trust", "original")


def build_reference_keys(option: OptionValue, model: Model, model_keys: ModelKeys) -> ModelKeys:
    """`model_keys` are those of the checked `model`. They are empty if a test has loaded it itself."""
    own_keys = ModelKeys().merge_table({"path": option.text}, option.base_directory, TRUST_OPTION, REFERENCE_OPTION)
    keys = own_keys.expand_toml_file()
    if keys is own_keys:
        _validate_no_fitted_keys(option, model, model_keys)
        inherited_names = [name for name in _INHERITED_KEYS if name in model_keys.values]
        values = {name: model_keys.values[name] for name in inherited_names}
        if not model_keys.values:
            values = _describe_loaded_model(model)
        origins = {name: model_keys.origins.get(name, own_keys.origins["path"]) for name in values}
        keys = ModelKeys({**values, **own_keys.values}, {**origins, **own_keys.origins})
    return keys


def validate_same_inputs(option: OptionValue, sensor_table: Mapping[str, Any]) -> None:
    """Raise if `option` is a spec whose [sensor] gave the released model other inputs than `sensor_table` does."""
    released_table = read_toml(option.path).get("sensor") if option.path.suffix.lower() == ".toml" else None
    if not isinstance(released_table, dict):
        return
    for key in ("features", "channels", "covariates", "baseline"):
        if released_table.get(key) != sensor_table.get(key):
            raise SensorRobustError(
                f"{option.path.name} has {key} = {released_table.get(key)!r} in [sensor], but both models get the "
                f"inputs of this run, which has {sensor_table.get(key)!r}. Name a function that derives the released "
                "model's inputs from these and calls it, or compare with its report."
            )


def _describe_loaded_model(model: Model) -> dict[str, object]:
    values = {
        "window": model.window,
        "warmup": model.warmup,
        "layout": "features first" if model.features_first else None,
        "classes": model.classes and list(model.classes),
        "output_roles": model.output_roles and list(model.output_roles),
    }
    return {name: value for name, value in values.items() if value} | {
        "causal": model.causal,
        "abstain_label": model.abstain_label,
    }


def _validate_no_fitted_keys(option: OptionValue, model: Model, model_keys: ModelKeys) -> None:
    """With the checked model's scaler, or with none, the released model would seem worse than it is."""
    names = {name for name in ("input_scaler", "target_scaler") if getattr(model, name) is not None}
    names |= model_keys.values.keys() - {*_INHERITED_KEYS, *_IGNORED_KEYS}
    if names:
        raise SensorRobustError(
            f"{model.name} has {', '.join(f'`{name}`' for name in sorted(names))}, and the released model may need "
            f"other values. Give {REFERENCE_OPTION} a TOML file whose [model] table has those, and path = "
            f'"{option.path.name}".'
        )


def validate_distinct_models(reference: Model, model: Model, keys: ModelKeys, model_keys: ModelKeys) -> None:
    """Raise if both names lead to the same files, which a retrained model has then replaced."""
    if model_keys.values.get("path") is not None:
        is_same = keys.build_identity() == model_keys.build_identity()
    else:
        reference_files, files = (
            [path.resolve() for path in candidate.files.get("model", ())] for candidate in (reference, model)
        )
        is_same = bool(files) and files == reference_files and reference.predictor.kind != "Python callable"
    if is_same:
        raise SensorRobustError(
            f"{REFERENCE_OPTION} names {model.name} itself, which cannot regress. Name a copy of the released model, "
            "as `git show main:FILE > released/FILE` makes it."
        )
