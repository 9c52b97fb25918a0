"""Virtual units: a real unit's rows, converted to coefficients sampled from the population."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import overload

import numpy as np

from ..._pipeline.row_selection import mark_labelled_rows, mark_rows_under_test
from ..._scoring.coverage import DEFAULT_MIN_COVERAGE
from ..._types.cache import LRUCache
from ..._types.errors import SensorRobustError
from ..._types.sensor import Sensor
from ..._types.signals import Signals
from ..._types.timeline import Floats, split_by_unit
from .population import PopulationDistribution
from .source_units import fit_check_population, fit_training_population
from .unit_views import UnitView, compute_fingerprint, extract_unit
from .variation import Variation

_BASE_CACHE_SIZE = 16
_RANDOM_STREAM_ID = 0x756E6974


class VirtualUnit(UnitView):
    """A sampled device. `base` is the real unit that provides its rows."""

    def __init__(
        self,
        base: UnitView,
        variation: Variation,
        *,
        base_name: str | None,
        coefficients: Floats,
        base_coefficients: Floats,
        trained_coefficients: Floats,
        name: str,
    ) -> None:
        super().__init__(base, base.read({}), base.truth, name)
        self.base, self.base_name = base, base_name
        self._variation = variation
        self._coefficients = coefficients
        self._base_coefficients = base_coefficients
        self._trained_coefficients = trained_coefficients

    def read(self, device: Mapping[str, Floats]) -> Signals:
        return self.apply_variation(self._signals)

    def training(self) -> Sensor | None:
        return self.base.training()

    def read_as_trained(self) -> Signals:
        """Return the signals of `base`, converted to the coefficients of the trained units."""
        return self._variation.convert_signals(self._signals, self._base_coefficients, self._trained_coefficients)

    def apply_variation(self, signals: Signals) -> Signals:
        """Convert `signals` from the coefficients of `base` to those of this unit."""
        return self._variation.convert_signals(signals, self._base_coefficients, self._coefficients)


class VirtualUnits(Sequence[VirtualUnit]):
    """A lazy sequence of virtual units. Each depends on the seed and its unit index, but not on the unit count."""

    def __init__(
        self, sensor: Sensor, population: PopulationDistribution, unit_indices: range, *, is_calibrated: bool = False
    ) -> None:
        self._is_calibrated = is_calibrated
        self._sensor, self._unit_indices, self._signals = sensor, unit_indices, sensor.read({})
        self._population, self._variation = population, population.variation
        self._base_cache = LRUCache[UnitView](_BASE_CACHE_SIZE)

    def __len__(self) -> int:
        return len(self._unit_indices)

    @overload
    def __getitem__(self, index: int) -> VirtualUnit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[VirtualUnit]: ...
    def __getitem__(self, index: int | slice) -> VirtualUnit | Sequence[VirtualUnit]:
        if isinstance(index, slice):
            return VirtualUnits(
                self._sensor, self._population, self._unit_indices[index], is_calibrated=self._is_calibrated
            )
        return self._build_unit(self._unit_indices[index])

    def _build_unit(self, unit_index: int) -> VirtualUnit:
        base_name = self.base_names[unit_index % len(self.base_names)]
        base = self._base_cache.get(base_name, lambda: extract_unit(self._sensor, self._signals, base_name))
        random = np.random.default_rng([self._sensor.seed, _RANDOM_STREAM_ID, unit_index])
        coefficients = self._population.sample_coefficients(random)
        base_coefficients = self._variation.compute_mean_coefficients((base_name,))
        if base_coefficients is None:  # An unmeasured base is treated as a random member of the population.
            base_coefficients = self._population.sample_coefficients(random)
        trained_units = self._sensor.truth.trained_units
        trained_coefficients = None
        if base_name not in trained_units:
            trained_coefficients = self._variation.compute_mean_coefficients(trained_units)
        if trained_coefficients is None:
            trained_coefficients = base_coefficients
        return VirtualUnit(
            base,
            self._variation,
            base_name=base_name,
            coefficients=coefficients,
            base_coefficients=base_coefficients,
            trained_coefficients=trained_coefficients,
            name=f"virtual unit {unit_index} of {self._sensor.name}",
        )

    @cached_property
    def base_names(self) -> list[str | None]:
        """The units with scored rows that serve as bases, in round-robin order; [None] for a single device.

        Preference goes to units that are not in `skip_units`, then to trained units, then to measured units. A
        calibration removes most of what is sampled and leaves the differences between bases, so any unit with enough
        coverage then ranks with the trained ones.
        """
        truth, values = self._sensor.truth, self._signals.values
        is_under_test = mark_rows_under_test(truth, self._signals)
        unit_slices = split_by_unit(truth.units, len(values))
        names = {name for name, unit_slice in unit_slices.items() if is_under_test[unit_slice].any()}
        if not names:
            raise SensorRobustError(
                f"Virtual units require a unit with scored rows, but {self._sensor.name} has none. "
                "Check `trained_until` and `target`."
            )
        trained_units: set[str | None] = set(truth.trained_units)
        if self._is_calibrated and trained_units:
            is_expected = np.ones(len(values), bool) if truth.targets is None else mark_labelled_rows(truth.targets)
            if truth.is_training is not None:
                is_expected &= ~truth.is_training
            trained_units |= {
                name
                for name, rows in unit_slices.items()
                if is_under_test[rows].sum() >= DEFAULT_MIN_COVERAGE * is_expected[rows].sum()
            }
        for preferred_names in (names.difference(truth.skip_units), trained_units, self._variation.units):
            names = names.intersection(preferred_names) or names
        return sorted(names, key=lambda name: compute_fingerprint(values[unit_slices[name]]))


def build_virtual_units(sensor: Sensor, count: int, *, is_calibrated: bool = False) -> VirtualUnits:
    """Return `count` virtual units of the fleet `sensor`, on which to evaluate a model."""
    return VirtualUnits(sensor, fit_check_population(sensor), range(count), is_calibrated=is_calibrated)


def build_virtual_training_units(sensor: Sensor, unit_indices: range) -> VirtualUnits:
    """Return virtual units on which to train a model. They are drawn from the trained units of `sensor`."""
    return VirtualUnits(sensor, fit_training_population(sensor), unit_indices)
