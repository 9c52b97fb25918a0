"""The registry of extensions, by kind and name."""

from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, get_args

import pluggy

from .. import operators
from .._metrics import METRICS
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.extensions import PLUGIN_NAMESPACE, Extension, FileReader, HookSpecs, SensorKind
from .._types.metric import Metric

# Plugins supplied these before the core did, and an installed one must not break every run.
_REPLACEABLE_CORE_KEYS = {
    (Metric, name)
    for name in (
        *("p95_error", "skill", "availability", "interval_coverage", "interval_width"),
        *("log_loss", "brier_score", "calibration_error", "roc_auc"),
    )
}


class Registry:
    """The built-in operators and metrics, and the extensions of `plugins`."""

    def __init__(self, plugins: list[tuple[str, object]]) -> None:
        self.manager = pluggy.PluginManager(PLUGIN_NAMESPACE)
        self.manager.add_hookspecs(HookSpecs)
        self._extensions_by_kind: dict[type, dict[str, Any]] = {}
        self._suppliers: dict[tuple[type, str], str] = {}
        for extension in (*(getattr(operators, name) for name in operators.__all__), *METRICS):
            self._register_extension(extension, "core")
        for name, plugin in plugins:
            if self.manager.has_plugin(name):
                raise SensorRobustError(f"Two installed plugins are named {name!r}. Uninstall or rename one.")
            self.manager.register(plugin, name)
        try:
            self.manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise SensorRobustError(f"A plugin implements a hook that does not exist: {error}.") from None
        for hook in self.manager.hook.sensorrobust_extensions.get_hookimpls():
            for extension in hook.function():  # type: ignore[attr-defined]
                self._register_extension(extension, hook.plugin_name)

    def _register_extension(self, extension: Extension, supplier: str) -> None:
        key = _get_registry_key(extension)
        kind, name = key
        is_replaceable = key in _REPLACEABLE_CORE_KEYS and self._suppliers.get(key) == "core"
        if key in self._suppliers and not is_replaceable:
            raise SensorRobustError(
                f"The plugins {self._suppliers[key]!r} and {supplier!r} both supply the {kind.__name__} "
                f"{name!r}. Uninstall one, or rename it."
            )
        self._suppliers[key] = supplier
        self._extensions_by_kind.setdefault(kind, {})[name] = extension

    def get_extensions[E: Extension](self, kind: type[E]) -> dict[str, E]:
        """Return every extension of one kind, by name."""
        return self._extensions_by_kind.get(kind, {})

    def get_extension[E: Extension](self, kind: type[E], name: str, kind_label: str, *, where: str = "") -> E:
        """Return the extension `name`. `kind_label` names `kind` in the error for an unknown name."""
        if name not in self.get_extensions(kind):
            raise build_unknown_name_error(kind_label, name, self.get_extensions(kind), where=where)
        return self.get_extensions(kind)[name]

    def get_supplier(self, extension: Extension) -> str:
        """Return the name of the plugin that supplies `extension`."""
        return self._suppliers[_get_registry_key(extension)]


def _get_registry_key(extension: Extension) -> tuple[type, str]:
    """Return the kind and name of `extension`. A subclass is registered under its base kind."""
    for kind in get_args(Extension):
        if isinstance(extension, kind):
            return kind, extension.name
    raise SensorRobustError(
        f"A plugin supplies {extension!r}, which is not an extension. Return an instance of an extension type."
    )


@cache
def get_registry() -> Registry:
    """Return the registry of the installed plugins, which are loaded on the first call."""
    entries = sorted(entry_points(group=PLUGIN_NAMESPACE), key=lambda entry: entry.name)
    return Registry([(entry.name, entry.load()) for entry in entries])


def get_file_readers() -> list[FileReader]:
    """Return the file readers of all installed plugins."""
    return list(get_registry().get_extensions(FileReader).values())


def find_sensor_kind(path: Path, member: str) -> SensorKind:
    """Return the sensor kind that defines `member` and lists the suffix of `path`, or else "recording"."""
    kinds = get_registry().get_extensions(SensorKind).values()
    matching_kinds = [kind for kind in kinds if getattr(kind, member) and path.name.lower().endswith(kind.suffixes)]
    if len(matching_kinds) > 1:
        names = " and ".join(kind.name for kind in matching_kinds)
        raise SensorRobustError(
            f"The sensors {names} all accept {path.name}. Uninstall one, or write the spec manually."
        )
    if matching_kinds:
        return matching_kinds[0]
    return get_registry().get_extension(SensorKind, "recording", "sensor kind")
