"""Decide whether a gas-sensor model may ship. PYTEST_DONT_REWRITE"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._bench.bench import Bench as Bench
    from ._bench.datasets import make_dataset as make_dataset
    from ._bench.datasets import simulate as simulate
    from ._bench.datasets import train_model as train_model
    from ._loading.models import load_model as load_model
    from ._loading.sensors import load_sensor as load_sensor
    from ._types.errors import GateFailure as GateFailure
    from ._types.errors import SensorRobustError as SensorRobustError
    from ._types.profile import Profile as Profile

# Exported lazily: pytest imports this package in every project that has it installed.
_EXPORT_MODULES = {
    "Bench": "._bench.bench",
    "GateFailure": "._types.errors",
    "Profile": "._types.profile",
    "SensorRobustError": "._types.errors",
    "load_model": "._loading.models",
    "load_sensor": "._loading.sensors",
    "make_dataset": "._bench.datasets",
    "simulate": "._bench.datasets",
    "train_model": "._bench.datasets",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name], __name__), name)
