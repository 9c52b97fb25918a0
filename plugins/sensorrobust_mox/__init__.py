"""Simulated metal-oxide sensors in their first 51 days, after Abbatangelo et al. (2020). PYTEST_DONT_REWRITE"""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pytest_sensorrobust.plugin_api import Extension, SensorKind, StandIn, deferred, hookimpl

if TYPE_CHECKING:
    from .classifier import ARCHITECTURES as ARCHITECTURES
    from .classifier import KNNANNClassifier as KNNANNClassifier

__all__ = ["ARCHITECTURES", "KNNANNClassifier"]


@hookimpl
def sensorrobust_extensions() -> Iterable[Extension]:
    return (
        SensorKind(
            name="mox",
            summary="Ten simulated metal-oxide sensors, exposed to beer or ethanol",
            load=deferred("sensorrobust_mox.sensor:load_mox_array"),
        ),
        StandIn(name="early_life_drift", apply=deferred("sensorrobust_mox.fallback:apply_early_life_drift")),
    )


def __getattr__(name: str) -> Any:
    # Imported lazily: the classifier needs scikit-learn, which would slow down loading the plugin.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".classifier", __name__), name)
