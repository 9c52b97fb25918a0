"""Train a model with the recipe that `train` names."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .._loading.models import load_trained_model
from .._loading.user_code import use_import_paths
from .._pipeline.dataset import build_dataset
from .._types.errors import SensorRobustError, errors_from
from .._types.model import Model, Recipe
from .._types.sensor import Sensor


class RecipeRunner:
    """Trains models with the recipe of one model. They inherit the keys that describe its inputs and outputs."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._first_source: object = None
        self._call_count = 0

    def train_model(self, training: Sensor) -> Model:
        recipe = get_recipe(self._model, "train")
        action = f"`train` ({recipe.name})"
        with errors_from(action), use_import_paths(recipe.directory), _seed_random_state(training.seed):
            if recipe.is_estimator:
                return load_trained_model(_fit_estimator(recipe, training, self._model), self._model)
            first_state = _serialise_state(self._first_source)
            result = recipe.source(training)
            if result is None:
                raise SensorRobustError(f"{action} must return the model, got None.")
            trained = load_trained_model(result, self._model)
            self._validate_new_model(recipe, trained.source, first_state)
            return trained

    def _validate_new_model(self, recipe: Recipe, source: object, first_state: bytes | None) -> None:
        """Compare the second call with the first. A wrapper may be new while the estimator inside it is reused."""
        first_source = self._first_source
        if first_source is not None and (source is first_source or _serialise_state(first_source) != first_state):
            raise build_shared_model_error(recipe)
        self._call_count += 1
        self._first_source = source if self._call_count == 1 else None


def _serialise_state(source: object) -> bytes | None:
    """Return None for a closure and the like. The probes detect a change in those."""
    try:
        return pickle.dumps(source)
    except Exception:
        return None


def build_shared_model_error(recipe: Recipe) -> SensorRobustError:
    return SensorRobustError(
        f"`train` ({recipe.name}) must build a new model in each call, but it reuses an earlier one, which has seen "
        "other rows. Create the estimator or the network inside the function."
    )


def get_recipe(model: Model, key: str) -> Recipe:
    """Return the recipe of `model`, which the check's `key` needs."""
    if model.recipe is None:
        raise SensorRobustError(
            f'{key} trains models, so it needs the recipe. Set train = "module:function" in [model], or pass `train` '
            "to load_model()."
        )
    return model.recipe


def complete_model(model: Model, sensor: Sensor) -> Model:
    """Return `model`; or, if it has `train` and no `path`, the result of training it on all training data."""
    if model.is_trained:
        return model
    training = sensor.training()
    if training is None:
        return model  # Only the checks that train their own models can run.
    trained = RecipeRunner(model).train_model(training.with_seed(sensor.seed))
    return replace(trained, name=model.name, recipe=model.recipe, files=model.files, on_use=model.on_use)


def _fit_estimator(recipe: Recipe, training: Sensor, model: Model) -> Any:
    if model.window == "full":
        raise SensorRobustError(
            f'The estimator {recipe.name} takes rows or windows, got window = "full". Set `window` to a number of '
            "rows, or set `train` to a function."
        )
    dataset = build_dataset(training, model.window)
    inputs: Any = dataset.inputs.reshape(len(dataset.inputs), -1)
    if model.window is None:
        import pandas as pd

        inputs = pd.DataFrame(inputs, columns=dataset.feature_names, copy=False)  # A pipeline may select by name.
    estimator = recipe.source.__sklearn_clone__()
    estimator.fit(inputs, dataset.targets)
    return estimator


@contextmanager
def _seed_random_state(seed: int) -> Iterator[None]:
    """Seed the global generators, which libraries use unless they are given a seed, and restore them on exit."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield
