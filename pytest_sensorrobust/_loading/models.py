"""Load a model from a path, a `module:name` reference or a Python object."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from .._types.errors import SensorRobustError
from .._types.model import Model, UntrainedPredictor, build_axis_order_error, build_compared_model_error
from .._types.predictor import ModelRequest, Predictor
from .callables import PythonPredictor, is_python_model
from .lag_columns import adapt_lag_columns
from .model_files import detect_model_format, load_model_file
from .model_keys import ModelKeys, ModelOptions, get_field_names, parse_model_options
from .recipe import load_recipe
from .registry import get_registry
from .user_code import import_object, is_import_reference, use_import_paths


def load_model(path_or_object: object = None, /, *, device: str = "cpu", **options: Any) -> Model:
    """Load a model from a file, a `module:name` or a Python object. `options` are the keys of `[model]`."""
    if isinstance(path_or_object, Model):
        if options or device != "cpu":
            raise SensorRobustError(
                f"{path_or_object.name} is already loaded. Pass the options to the call that loads it."
            )
        return path_or_object
    keys = ModelKeys().merge_table({**options, "path": path_or_object}, Path.cwd(), "trust=True", "load_model()")
    expanded_keys = keys.expand_toml_file()
    if expanded_keys is not keys:  # Keyword arguments override the keys in the TOML file.
        expanded_keys = expanded_keys.merge_table(options, Path.cwd(), "trust=True", "load_model()")
    name = format_model_name(options.get("train") if path_or_object is None else path_or_object)
    return build_model(expanded_keys, name=name, device=device)


def load_trained_model(source: object, model: Model) -> Model:
    """Load what the recipe of `model` has returned. It inherits the keys of `model` for inputs and outputs."""
    assert model.recipe is not None
    recipe = model.recipe
    if isinstance(source, Model):
        trained = replace(source, warmup=source.warmup or model.warmup)
    else:
        table = {"path": source, "window": model.window, "warmup": model.warmup, "causal": model.causal, "trust": True}
        if model.features_first and not recipe.is_estimator:
            table["layout"] = "features first"
        table["abstain_label"] = model.abstain_label
        if model.output_roles and not recipe.is_estimator:
            table["output_roles"] = list(model.output_roles)
        keys = ModelKeys().merge_table(table, Path.cwd(), "trust=True", "`train`").expand_toml_file()
        trained = build_model(keys, name=recipe.name, device="cpu" if recipe.is_estimator else recipe.device)
    if trained.classes is None and trained.predictor.classes is None:
        trained = replace(trained, classes=model.classes)
    code_directories = (*trained.code_directories, *filter(None, [recipe.directory]))
    return replace(trained, name=f"the model of {recipe.name}", code_directories=code_directories)


def format_model_name(source: object) -> str:
    """Return the display name of a model for reports. It never contains an absolute path."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.is_absolute():
            return path.name
        return path.as_posix()
    return str(getattr(source, "__name__", type(source).__name__))


def build_model(
    keys: ModelKeys,
    *,
    name: str,
    device: str = "cpu",
    trust_all: bool = False,
    default_window: int | None = None,
    on_use: Callable[[], None] = lambda: None,
) -> Model:
    """Load the model and the scalers that `keys` name."""
    options = parse_model_options(keys.values, "[model]")
    features_first = options.layout == "features first"
    request = ModelRequest(
        factory=_bind_factory(options, keys),
        device=device,
        window=options.window or default_window,
        features_first=features_first,
        output_roles=None if options.output_roles is None else tuple(options.output_roles),
    )
    format_options = {key: value for key, value in keys.values.items() if key not in get_field_names(ModelOptions)}
    files: dict[str, tuple[Path, ...]] = {}
    if is_import_reference(options.factory):
        files["factory"] = _find_source_files(options.factory, keys.origins["factory"].base_directory)

    recipe = load_recipe(keys, device)
    if recipe and recipe.directory:
        files["train"] = _find_source_files(recipe.name, recipe.directory)

    def load_source(key: str, role: str, request: ModelRequest, format_options: dict[str, Any]) -> Any:
        """Return the object that `key` refers to, and record its paths in `files[role]`."""
        source = keys.values.get(key)
        if isinstance(source, str | os.PathLike):
            origin = keys.origins[key]
            path = origin.resolve_path(source)
            if path.exists() or not is_import_reference(str(source)):
                files[role] = (path,)
                model_format = detect_model_format(path)
                _validate_no_format_keys(format_options.keys() - get_field_names(model_format.keys), name)
                request = replace(request, trusted=trust_all or origin.trusted, trust_option=origin.trust_option)
                with use_import_paths(origin.base_directory):
                    return load_model_file(path, model_format, request, format_options)
            files[role] = _find_source_files(str(source), origin.base_directory)
            source = import_object(str(source), origin.base_directory)
        _validate_no_format_keys(format_options.keys(), name)
        return source

    code_directories = _find_code_directories(keys)
    predictor: Predictor = UntrainedPredictor()
    if options.path is not None or recipe is None:
        with use_import_paths(*code_directories):
            model_object = load_source("path", "model", request, format_options)
            predictor = _build_predictor(model_object, request, name, streaming=options.window == "full")
    else:
        _validate_no_format_keys(format_options.keys(), name)
    if predictor.extra_files:
        files["model"] = (*files.get("model", ()), *predictor.extra_files)
    scalers = {key: load_source(key, key, ModelRequest(), {}) for key in ("input_scaler", "target_scaler")}
    _validate_scalers(scalers)
    if options.classes is not None and len(set(options.classes)) < max(len(options.classes), 2):
        raise SensorRobustError(f"`classes` must have at least 2 names and no duplicates, got {options.classes}.")
    if isinstance(options.window, int):
        predictor = adapt_lag_columns(predictor, options.window, name, features_first=features_first)
    window, feature_count = _resolve_input_shape(options, predictor, name)
    # A model with feature names and no window takes single rows, so `default_window` does not apply.
    if not window:
        window = None if predictor.feature_names else default_window
    if features_first and (not window or (window == "full" and isinstance(predictor, PythonPredictor))):
        raise SensorRobustError("`layout` orders the axes of a window. Set `window` to its length, or remove `layout`.")
    model = Model(
        name=name,
        predictor=predictor,
        window=window,
        warmup=options.warmup,
        causal=options.causal,
        features_first=features_first,
        feature_count=feature_count,
        recipe=recipe,
        source=None if isinstance(options.path, str | os.PathLike) else options.path,
        classes=None if options.classes is None else tuple(options.classes),
        output_roles=request.output_roles,
        abstain_label=options.abstain_label,
        files=files,
        code_directories=code_directories,
        on_use=on_use,
        **scalers,
    )
    if options.original is None:
        return model
    return _attach_original(model, keys, trust_all=trust_all)


def _find_code_directories(keys: ModelKeys) -> tuple[Path, ...]:
    """Return the base directories of the string and path keys. The factory's is last, for the highest precedence."""
    path_keys = [
        key
        for key, value in keys.values.items()
        if isinstance(value, str | os.PathLike) and key not in ("original", "train")
    ]
    path_keys.sort(key=lambda key: key == "factory")
    return tuple(dict.fromkeys(keys.origins[key].base_directory.resolve() for key in path_keys))


def _validate_scalers(scalers: dict[str, Any]) -> None:
    for key, method in (("input_scaler", "transform"), ("target_scaler", "inverse_transform")):
        if scalers[key] is not None and not hasattr(scalers[key], method):
            raise SensorRobustError(
                f"`{key}` must be a fitted transformer, got a {type(scalers[key]).__name__}, which has no `{method}`."
            )


def _attach_original(model: Model, keys: ModelKeys, *, trust_all: bool) -> Model:
    original = keys.values["original"]
    if not isinstance(original, Model):
        if keys.is_same_as_original():
            raise SensorRobustError(
                f"`original` is {model.name} itself, so they cannot disagree. Set it to the model before conversion."
            )
        original_keys = keys.build_original_keys()
        inherits_keys = original_keys.values["path"] is original
        default_window = None
        if inherits_keys and isinstance(model.window, int):
            default_window = model.window
        try:
            original = build_model(
                original_keys, name=format_model_name(original), trust_all=trust_all, default_window=default_window
            )
        except SensorRobustError as error:
            raise build_compared_model_error(error, "`original`") from error.__cause__
        # Labels can only be compared under the same names.
        if inherits_keys and model.classes and set(original.predictor.classes or ()) != set(model.classes):
            original = replace(original, classes=model.classes)
    files = {f"original {role}": paths for role, paths in original.files.items()}
    return replace(model, original=original, files=model.files | files)


def _find_source_files(reference: str, directory: Path) -> tuple[Path, ...]:
    """Return the file of the module in `module:name`, and that of a sibling module that defines `name`."""
    with use_import_paths(directory):
        defining_module = getattr(import_object(reference, directory), "__module__", "")
        referenced_file = _get_module_file(reference.partition(":")[0])
        defining_file = _get_module_file(defining_module)
    if referenced_file is None:
        return ()
    if defining_file is None or defining_file == referenced_file:
        return (referenced_file,)
    if defining_file.is_relative_to(referenced_file.parent) and "site-packages" not in defining_file.parts:
        return (referenced_file, defining_file)
    return (referenced_file,)


def _get_module_file(module_name: str) -> Path | None:
    file_name = getattr(sys.modules.get(module_name), "__file__", None)
    return Path(file_name) if file_name else None


def _validate_no_format_keys(keys: Iterable[str], name: str) -> None:
    key_list = ", ".join(f"`{key}`" for key in sorted(keys))
    if key_list:
        raise SensorRobustError(
            f"{name} does not take {key_list}, which is for another format. Remove it from [model]."
        )


def _bind_factory(options: ModelOptions, keys: ModelKeys) -> Callable[[], Any] | None:
    factory, arguments = options.factory, options.factory_args
    if factory is None:
        if arguments:
            raise SensorRobustError('`factory_args` needs a factory. Add factory = "module:name".')
        return None
    if isinstance(factory, str):
        factory = import_object(factory, keys.origins["factory"].base_directory)
    if not callable(factory):
        raise SensorRobustError(f"`factory` must be a function or a class, got {options.factory!r}.")
    if isinstance(arguments, dict):
        return partial(factory, **arguments)
    return partial(factory, *arguments)


def _build_predictor(source: object, request: ModelRequest, name: str, *, streaming: bool) -> Predictor:
    if isinstance(source, Predictor):
        return source
    if not (streaming and hasattr(source, "predict")):
        predictor: Predictor | None = get_registry().manager.hook.sensorrobust_adapt_model(
            model=source, request=request
        )
        if predictor is not None:
            return predictor
    if not is_python_model(source):
        raise SensorRobustError(
            f"{name} is a {type(source).__name__}, not a model: it is not callable and has no `predict`. "
            "Specify the model object."
        )
    return PythonPredictor(source)


def _resolve_input_shape(
    options: ModelOptions, predictor: Predictor, name: str
) -> tuple[int | Literal["full"] | None, int | None]:
    """Return the window, and the feature count that the model file specifies."""
    for key, is_set in (("warmup", options.warmup), ("causal", not options.causal)):
        if is_set and options.window != "full":
            raise SensorRobustError(f'`{key}` is for streaming algorithms. Add window = "full", or remove it.')
    window, feature_count = predictor.window, predictor.feature_count
    features_first = options.layout == "features first"
    if features_first and window:
        window, feature_count = feature_count, window
    if options.window and window and options.window != window:
        if feature_count == options.window:
            raise build_axis_order_error(name, features_first=features_first)
        raise SensorRobustError(
            f"{name} takes windows of {window} rows, but `window` is {options.window!r}. Remove `window`."
        )
    return options.window or window, feature_count
