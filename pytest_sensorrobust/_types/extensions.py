"""Plugin hooks, and the extension types that plugins supply."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from .metric import Metric
from .perturbation import ApplyFunction, Operator
from .predictor import ModelRequest, Predictor
from .profile import Profile
from .sensor import Sensor
from .signals import Dataset

if TYPE_CHECKING:
    import pandas as pd

PLUGIN_NAMESPACE = "sensorrobust"
hookspec = pluggy.HookspecMarker(PLUGIN_NAMESPACE)
hookimpl = pluggy.HookimplMarker(PLUGIN_NAMESPACE)


@dataclass(frozen=True, kw_only=True)
class SensorRequest:
    """The arguments for loading a sensor."""

    options: Mapping[str, Any]
    """The keys of `[sensor]`, except `kind`, `seed`, `features` and `profile`, which the engine handles."""
    base_directory: Path
    """The directory against which relative paths and `module:name` references are resolved."""
    seed: int
    profile: Profile | None = None
    """The table `profile` of `[sensor]`. The engine passes it to the loaded sensor's `with_profile`."""


class SensorKind:
    """A value for `kind` in `[sensor]`. Pass its members as keywords, or define them in a subclass."""

    name: str
    summary: str
    load: Callable[[SensorRequest], Sensor]
    suffixes: tuple[str, ...] = ()
    """Suffixes of the data files that `sensorrobust init` and `inspect` pass to this kind instead of "recording"."""
    describe_file: Callable[[Path], str] | None = None
    """Returns the text that `sensorrobust inspect` prints for a data file without a spec."""
    draft_keys: Callable[[Path, Path], str] | None = None
    """Takes a data file and the spec's directory; returns commented `[sensor]` keys for `sensorrobust init`."""

    def __init__(self, **members: Any) -> None:
        vars(self).update(members)
        for name in members:
            if name not in SensorKind.__annotations__:
                raise TypeError(f"SensorKind got the unknown keyword argument `{name}`.")
        for name in SensorKind.__annotations__:
            if not hasattr(self, name):
                raise TypeError(f"SensorKind requires `{name}`. Pass it as a keyword, or define it in a subclass.")


@dataclass(frozen=True, kw_only=True)
class ModelFormat:
    """A file format for models or scalers."""

    name: str
    summary: str
    suffixes: tuple[str, ...]
    load: Callable[[Path, ModelRequest], object]
    """Returns a `Predictor`, or the Python object in the file for `sensorrobust_adapt_model` to wrap."""
    recognises: Callable[[Path], bool] = lambda path: True
    """Returns whether a file is a model, for an ambiguous suffix such as `.json`."""
    keys: type[Any] | None = None
    """A dataclass of the keys that this format adds to `[model]`, each with a default. Passed as `request.keys`."""


@dataclass(frozen=True, kw_only=True)
class FileReader:
    """A file format for recordings."""

    name: str
    summary: str
    suffixes: tuple[str, ...]
    read: Callable[[Path, Sequence[str]], pd.DataFrame]
    """Takes the file and the column names or globs that the spec uses, which help to find the header."""


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """A reference model for `sensorrobust train`."""

    name: str
    summary: str
    suffix: str
    window: int | None = None
    train: Callable[[Dataset, Dataset, Path, int, Callable[[float], None]], None]
    """Takes training and validation data, the file to write, a seed, and a callback for progress from 0 to 1."""


@dataclass(frozen=True, kw_only=True)
class Command:
    """A subcommand of `sensorrobust`."""

    name: str
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], None]


@dataclass(frozen=True, kw_only=True)
class StandIn:
    """The effect on a raw channel of the device operator `name`, for sensors that cannot simulate it."""

    name: str
    apply: ApplyFunction


Extension = SensorKind | Operator | StandIn | Metric | ModelFormat | FileReader | Trainer | Command


class HookSpecs:
    """The hooks that a module in the entry-point group `sensorrobust` may implement."""

    @hookspec
    def sensorrobust_extensions(self) -> Iterable[Extension]:
        """Return the sensors, operators, metrics, model formats, file readers and commands that the plugin supplies."""
        raise NotImplementedError

    @hookspec(firstresult=True)
    def sensorrobust_adapt_model(self, model: object, request: ModelRequest) -> Predictor | None:
        """Wrap `model` in a `Predictor` if the plugin supports its type; otherwise return None."""
