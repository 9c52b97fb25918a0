"""The models that options and specs name, each loaded once."""

import re
from collections.abc import Hashable, Iterable
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from ..._bench.spec import Spec
from ..._loading.model_keys import ModelKeys
from ..._loading.models import build_model, format_model_name
from ..._loading.user_code import is_import_reference, list_importable_names
from ..._types.errors import SensorRobustError
from ..._types.model import Model, build_compared_model_error
from ..._verdict.reference_model import REFERENCE_OPTION
from ..options import MARKER, TRUST_OPTION, Options
from .reference_model import build_reference_keys, validate_distinct_models, validate_same_inputs
from .specs import SpecCache, get_spec_key


class ModelCache:
    """In each method, `model_name` is a key of `options.models`, or None if the caller selects no model."""

    def __init__(self, options: Options, specs: SpecCache) -> None:
        self._options = options
        self._specs = specs
        self._default_name: str | None = None
        if len(options.models) == 1:
            self._default_name = next(iter(options.models))
        self._collected_specs: list[Spec] = []
        self._models: dict[Hashable, Model] = {}
        self._keys_by_model: WeakKeyDictionary[Model, ModelKeys] = WeakKeyDictionary()
        self._reference_models: WeakKeyDictionary[Model, Model] = WeakKeyDictionary()
        self._evaluated_names: set[str | None] = set()

    def set_collected_specs(self, specs: Iterable[Spec | None]) -> None:
        """Store the specs whose models the run will check."""
        self._collected_specs = list({spec.path: spec for spec in specs if spec}.values())

    def pop_evaluated_names(self) -> list[str]:
        """Return the names of the `--sensor-model` models that were evaluated since the previous call."""
        model_names = [name for name in self._options.models if name in self._evaluated_names]
        self._evaluated_names.clear()
        return model_names

    def build_model_keys(self, spec: Spec | None, model_name: str | None) -> ModelKeys:
        """Merge the `[model]` table of `spec` with the command-line options."""
        keys = ModelKeys()
        if spec is not None:
            trust_hint = f"trust = true in [model], or {TRUST_OPTION}"
            keys = keys.merge_table(spec.model, spec.path.parent, trust_hint, "[model]")
        if model_name is not None:
            option = self._options.models[model_name]
            if option.path.suffix.lower() == ".toml":  # The file is a complete description, so it inherits no keys.
                keys = ModelKeys()
            keys = keys.merge_table({"path": option.text}, option.base_directory, TRUST_OPTION, "--sensor-model")
        keys = keys.expand_toml_file()
        factory = self._options.model_factory
        if factory is not None:
            keys = keys.merge_table(
                {"factory": factory.text}, factory.base_directory, TRUST_OPTION, "--sensor-model-factory"
            )
        return keys

    def format_label(self, spec: Spec | None, model_name: str | None) -> str | None:
        """Return the model's name for reports, without loading it, or None if no model is specified."""
        model_name = model_name or self._default_name
        if model_name:
            return model_name
        if spec and (source := spec.model.get("path", spec.model.get("train"))) is not None:
            return format_model_name(source)
        return None

    def get_model(self, spec: Spec | None, model_name: str | None) -> Model:
        model_name = model_name or self._default_name
        if model_name is None and self._options.models:
            raise SensorRobustError(
                f"--sensor-model names {len(self._options.models)} models, but this test is not parametrized by model. "
                "Declare sensor_bench as a parameter of the test."
            )
        if model_name is not None:
            self._validate_specs_share_model()
        label = self.format_label(spec, model_name)
        if label is None:
            raise SensorRobustError(
                "There is no model to check. Pass --sensor-model=PATH, or name it in a spec: [model] path = …. "
                f'A Python test selects a spec\'s model with @pytest.mark.{MARKER}(spec="…").'
            )
        if spec and self._options.reference_model:
            validate_same_inputs(self._options.reference_model, spec.sensor)
        spec_key = None
        if spec and spec.model:
            spec_key = get_spec_key(spec.path)
        key = (model_name, spec_key)
        if key not in self._models:
            keys = self.build_model_keys(spec, model_name)
            self._models[key] = build_model(
                keys,
                name=label,
                device=self._options.device,
                trust_all=self._options.trust_model,
                default_window=self._options.model_window,
                on_use=partial(self._evaluated_names.add, model_name),
            )
            self._keys_by_model[self._models[key]] = keys
        return self._models[key]

    def get_reference_model(self, model: Model) -> Model:
        """Return the `--sensor-compare` model that `model` is compared with."""
        if model not in self._reference_models:
            self._reference_models[model] = self._load_reference_model(model)
        return self._reference_models[model]

    def _load_reference_model(self, model: Model) -> Model:
        option = self._options.reference_model
        assert option is not None
        model_keys = self._keys_by_model.get(model, ModelKeys())
        keys = build_reference_keys(option, model, model_keys)
        try:
            reference = build_model(
                keys,
                name=format_model_name(option.text),
                device=self._options.device,
                trust_all=self._options.trust_model,
                default_window=self._options.model_window,
            )
        except SensorRobustError as error:
            raise build_compared_model_error(error, REFERENCE_OPTION) from error.__cause__
        if len(self._options.models) < 2:  # Among several candidates, the released one is a useful baseline.
            validate_distinct_models(reference, model, keys, model_keys)
        return reference

    def _validate_specs_share_model(self) -> None:
        """Raise if `--sensor-model` would replace different models of different specs."""
        spec_by_model = {_resolve_model_source(spec): spec for spec in self._collected_specs if "path" in spec.model}
        if len(spec_by_model) > 1:
            labels = " and ".join(self._specs.format_label(spec.path) for spec in spec_by_model.values())
            raise SensorRobustError(
                f"{labels} name different models, and --sensor-model would replace them all. Run one spec at a time."
            )

    def validate_fixture_model(self, model: Model) -> None:
        """Raise if an overridden `sensor_model` fixture replaces the model that `--sensor-model` names."""
        model_names = self._options.models
        if model_names and not any(model is loaded_model for loaded_model in self._models.values()):
            raise SensorRobustError(
                f"--sensor-model names {', '.join(model_names)}, but this test's sensor_model fixture returns "
                f"{model.name}. Remove the override or the option, or deselect the test."
            )


def _resolve_model_source(spec: Spec) -> Path:
    """Return a key that is equal for specs whose `[model] path` refers to the same file or import."""
    source = str(spec.model["path"])
    spec_directory = spec.path.parent.resolve()
    if not is_import_reference(source):
        return (spec_directory / source).resolve()
    top_level_module = re.split("[.:]", source)[0]
    if top_level_module in list_importable_names(spec_directory):
        return spec_directory / source
    return Path(source)
