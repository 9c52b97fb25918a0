"""The training targets of a bench, which all of its units, profiles and restarts share."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._types.sensor import Sensor
from .row_selection import is_present, list_last_rows


class TrainingData:
    """Calls `sensor.training()` on first use, which may run a simulation."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor

    @cached_property
    def targets_by_name(self) -> dict[str, NDArray[Any]]:
        """For each gas that has any: the targets of the rows or exposures with complete inputs."""
        training = self._sensor.training()
        if training is None or training.truth.targets is None:
            return {}
        signals = training.read({})
        is_sample = np.isfinite(signals.stack_inputs().values).all(axis=1)
        if training.truth.per_exposure:
            is_sample &= np.isin(np.arange(len(is_sample)), list_last_rows(signals))
        targets_by_name = {}
        for name, column in zip(training.truth.names, training.truth.targets.T, strict=True):
            targets = column[is_sample & is_present(column)]
            if len(targets):
                targets_by_name[name] = targets
        return targets_by_name
