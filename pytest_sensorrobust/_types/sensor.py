"""The interface between a sensor and the engine."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from .errors import SensorRobustError
from .profile import Profile, ProfileLike, parse_profile
from .signals import Features, Signals, Truth
from .timeline import Floats


@dataclass(frozen=True)
class UserFeatures:
    """The `features` of a [sensor] table."""

    function: Callable[[Any], Any]
    directory: Path | None = None
    """The directory from which the modules of `function` are imported."""
    causal: bool = True


class Sensor(ABC):
    """A source of raw signals with their ground truth: simulated, recorded, or a twin."""

    name: str
    """Shown in headers and reports. Must not contain an absolute path."""
    truth: Truth
    seed: int = 0
    """Set by the engine after loading. Use it to seed the random numbers in `read`."""
    device_operators: frozenset[str] = frozenset()
    """The device operators that `read` implements."""
    files: tuple[Path, ...] = ()
    """The source files. Reports store their hashes."""
    left_out: Mapping[str, int] = MappingProxyType({})
    """The number of lines in `files` that produced no row, by reason."""
    user_features: UserFeatures | None = None
    """Set by the engine. A sensor that delegates `features` to another sensor copies this attribute from it."""

    @abstractmethod
    def read(self, device: Mapping[str, Floats]) -> Signals:
        """Return the raw signals. `device` maps the name of each active device operator to one level per channel.

        Equal levels must give equal signals, and the noise must not depend on the levels.
        """

    def features(self, signals: Signals) -> Features:
        """Compute the model's inputs from `signals`, which may be perturbed. Do not fit any parameters here."""
        return signals.stack_inputs()

    @property
    def features_have_memory(self) -> bool:
        """Whether `features` could compensate constant drift. If so, that drift is also evaluated as a ramp."""
        return type(self).features is not Sensor.features

    def with_seed(self, seed: int) -> Self:
        """Return a shallow copy whose seed is `seed`, or this sensor if it already has that seed."""
        if self.seed == seed:
            return self
        sensor = copy.copy(self)
        object.__setattr__(sensor, "seed", seed)  # A subclass may be a frozen dataclass.
        return sensor

    def with_profile(self, profile: Profile) -> Sensor:
        """Return the same device under `profile`, as one sequence. Its `unit`s get that profile too.

        The span and the training data must not depend on `profile`.
        """
        raise SensorRobustError(
            f"{self.name} cannot take a profile, which needs a simulator that implements `with_profile`. The gas of a "
            'recording is fixed: fit a twin to it, or use kind = "datasheet".'
        )

    def training(self) -> Sensor | None:
        """Return a sensor that has only the training data, with every row scored, or None if there are none.

        It must hold nothing of a unit that the model was not trained on.
        """
        return None

    def unit(self, number: int) -> Sensor:
        """Return the device with index `number` from the same production line. Index 0 is this device."""
        raise SensorRobustError(
            f"`units` needs a simulator, a twin or a fleet, but {self.name} is a single device. Set `unit_id`, or "
            "remove `units`."
        )


def apply_profile(sensor: Sensor, profile: ProfileLike | None) -> Sensor:
    """Return `sensor` under `profile`, with the same seed. None leaves it as it is."""
    if profile is None:
        return sensor
    return sensor.with_profile(parse_profile(profile)).with_seed(sensor.seed)
