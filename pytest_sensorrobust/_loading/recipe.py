"""Load the recipe that `train` names."""

from .._types.errors import SensorRobustError
from .._types.model import Recipe
from .model_keys import ModelKeys
from .user_code import import_object

# These describe the file in `path`. A scaler that was fitted elsewhere would show a fold the units that it scores.
_FILE_KEYS = ("factory", "factory_args", "input_scaler", "target_scaler", "original")


def load_recipe(keys: ModelKeys, device: str) -> Recipe | None:
    """Import `train`, if it is set."""
    source = keys.values.get("train")
    if source is None:
        return None
    if keys.values.get("path") is None:
        for key in _FILE_KEYS:
            if keys.values.get(key) is not None:
                raise SensorRobustError(
                    f"`{key}` belongs to `path`, which is not set. Let `train` return load_model(model, {key}=…)."
                )
    name, directory = str(getattr(source, "__name__", type(source).__name__)), None
    if isinstance(source, str):
        name, directory = source, keys.origins["train"].base_directory
        source = import_object(source, directory)
    recipe = Recipe(source, name, directory, device)
    if isinstance(source, type) and hasattr(source, "fit"):
        raise SensorRobustError(f"`train` must be an estimator, got its class. Define it as {source.__name__}().")
    if not (recipe.is_estimator or callable(source)):
        raise SensorRobustError(
            "`train` must be a function that takes a sensor and returns a model, or an unfitted scikit-learn "
            f"estimator, got a {type(source).__name__}."
        )
    if recipe.is_estimator and any(map(_is_frozen, [source, *source.get_params().values()])):
        raise SensorRobustError(
            f"`train` must be unfitted, but {name} holds a frozen estimator, which may have seen the units that it is "
            "scored on. Unfreeze it; or, if it has seen none of them, set `train` to a function."
        )
    return recipe


def _is_frozen(value: object) -> bool:
    """Such an estimator is its own clone."""
    clone = getattr(value, "__sklearn_clone__", None)
    return clone is not None and not isinstance(value, type) and clone() is value
