"""The training rows of a twin."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Features, Floats, Profile, Sensor, Signals


class TwinSubset(Sensor):
    """The rows of a twin that `row_mask` selects, all scored. The excluded rows still affect the coverage."""

    features_have_memory = False  # `features` delegates to a `Twin`.

    def __init__(self, twin: Sensor, row_mask: NDArray[np.bool_]) -> None:
        self._twin, self._row_mask, self._row_indices = twin, row_mask, np.flatnonzero(row_mask)
        self.name, self.seed, self.files = f"the training rows of {twin.name}", twin.seed, twin.files
        self.device_operators = twin.device_operators
        self.truth = twin.truth.take(self._row_indices)

    def read(self, device: Mapping[str, Floats]) -> Signals:
        return self._twin.read(device).take(self._row_indices)

    def features(self, signals: Signals) -> Features:
        return self._twin.features(signals)

    @cached_property
    def user_features(self) -> Any:  # type: ignore[override]
        return self._twin.user_features

    def with_profile(self, profile: Profile) -> Sensor:
        return self._twin.with_profile(profile).with_seed(self.seed)

    def unit(self, number: int) -> Sensor:
        return TwinSubset(self._twin.unit(number), self._row_mask)
