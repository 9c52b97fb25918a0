"""A loaded model and its input configuration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .errors import SensorRobustError
from .predictor import Predictor


@dataclass(frozen=True)
class Recipe:
    """The `train` of [model]."""

    source: Any
    """A function from a sensor of training data to a model, or an unfitted scikit-learn estimator."""
    name: str
    directory: Path | None
    """The directory from which its modules are imported."""
    device: str

    @property
    def is_estimator(self) -> bool:
        return hasattr(self.source, "__sklearn_clone__") and not isinstance(self.source, type)


class UntrainedPredictor(Predictor):
    """The predictor of a model that its recipe has yet to make."""

    kind = "training recipe"

    def predict(self, inputs: Any) -> Any:
        raise SensorRobustError(
            "[model] has `train` and no `path`, but the sensor has no training data, so only cross_validate and "
            'fit = "refit" have a model. Set `trained_until`, `trained_units` or `trained_on` in [sensor].'
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model:
    """The return type of `load_model`."""

    name: str
    predictor: Predictor
    window: int | Literal["full"] | None = None
    warmup: int = 0
    causal: bool = True
    """False declares a streaming algorithm that runs offline and may read later rows."""
    features_first: bool = False
    feature_count: int | None = None
    """The number of input features, if the model file specifies it."""
    original: Model | None = None
    """The model from which this one was converted."""
    recipe: Recipe | None = None
    source: object = None
    """The Python object that was loaded, of which `predictor` may hold a copy. None for a file."""
    classes: tuple[Any, ...] | None = None
    output_roles: tuple[str, ...] | None = None
    abstain_label: str | int | float | None = None
    requests_probabilities: bool = False
    """Whether a predictor that `has_separate_probabilities` computes them."""
    input_scaler: Any = None
    target_scaler: Any = None
    files: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    """Paths by role: "model", "factory", "train", and the scalers' keys; prefixed "original " for `original`."""
    code_directories: tuple[Path, ...] = ()
    """The directories of user code, which may import sibling modules at run time."""
    on_use: Callable[[], None] = lambda: None
    """Called on each request for predictions, to record that a test used the model."""

    @property
    def is_trained(self) -> bool:
        return not isinstance(self.predictor, UntrainedPredictor)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the input features, if the input scaler or the predictor specifies them."""
        names = getattr(self.input_scaler, "feature_names_in_", None)
        if names is None:
            names = self.predictor.feature_names
        if names is None:
            return None
        return tuple(map(str, names))

    def __repr__(self) -> str:
        return f"<Model {self.name}>"


def build_untrained_model(model: Model) -> Model:
    """Return a model with the recipe of `model` and the keys that select its rows, but nothing that was fitted."""
    return Model(
        name=model.recipe.name if model.recipe else model.name,
        predictor=UntrainedPredictor(),
        window=model.window,
        warmup=model.warmup,
        recipe=model.recipe,
        requests_probabilities=model.requests_probabilities,
    )


def build_axis_order_error(name: str, *, features_first: bool) -> SensorRobustError:
    """Build the error for a graph whose fixed input shape has its last two axes swapped."""
    if features_first:
        return SensorRobustError(f"{name} seems to take (batch, window, features). Remove `layout`.")
    return SensorRobustError(
        f'{name} seems to take (batch, features, window). Set layout = "features first" in [model].'
    )


def build_compared_model_error(error: SensorRobustError, key: str) -> SensorRobustError:
    """Attribute `error` to the model that `key` names, so that the user does not apply its hint to the checked one."""
    hint = f"If it needs other keys than the checked model, give {key} a TOML file with its own [model] table."
    if key == "`original`":
        hint = "Keys that only the original needs go in a TOML file of its own, for `original` to name."
    return SensorRobustError(f"{key}: {error} {hint}")
