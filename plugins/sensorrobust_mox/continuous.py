"""The array under a `Profile` of ethanol: one sequence of raw resistances, with a target in each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pytest_sensorrobust.plugin_api import Features, Floats, Profile, Sensor, SensorRobustError, Signals, Truth

from . import noise, physics
from .materials import LAST_DAY, Material, Replica, group_by_material, validate_day_shift
from .schedule import DAY_S, MAX_PPM, ROWS_PER_EXPOSURE, STEP_S

DEVICE_OPERATORS = frozenset({"early_life_drift", "site_blocking", "heater_offset", "poisoning"})
_ROWS_PER_DAY = DAY_S // STEP_S
_TRAINING_MAX_PPM = 500


@dataclass(frozen=True, kw_only=True, eq=False)
class SharedState:
    """What all profiles, units and seeds of one array share."""

    default_array: Sensor
    """The array without a profile. It gives the span, and the seed of the variation between units."""
    replicas: Sequence[Replica]
    split: str
    start_day: int

    @cached_property
    def span(self) -> Floats:
        return self.default_array.read({}).span

    @cached_property
    def training_sensor(self) -> Sensor:
        training_array = self.default_array.training()
        assert training_array is not None
        return training_array.with_profile(_build_training_profile())


@dataclass(frozen=True, kw_only=True, eq=False)
class _RandomFactors:
    """The multiplicative noise and unit variation of one sensor, by row."""

    baseline: Floats
    response: Floats
    readings: Floats


class ContinuousArray(Sensor):
    """Caches the solution of the kinetics. `with_seed` changes only the noise."""

    device_operators = DEVICE_OPERATORS
    features_have_memory = False  # The features are the raw resistances.

    def __init__(self, state: SharedState, ppm: Floats, seed: int, unit_index: int) -> None:
        self._state, self._ppm, self.seed, self._unit_index = state, ppm, seed, unit_index
        self._nominal_responses: dict[Material, Floats] = {}
        rows = np.arange(len(ppm))
        self._days = state.start_day + rows / _ROWS_PER_DAY
        self.name = f"mox (ethanol profile, from day {state.start_day})"
        if unit_index:
            self.name = f"mox (ethanol profile, from day {state.start_day}, unit {unit_index})"
        self.truth = Truth(
            names=("ethanol",),
            targets=ppm,
            target_unit="ppm",
            time=rows * float(STEP_S),
            columns={"day": self._days.astype(np.int64)},
        )

    def read(self, device: Mapping[str, Floats]) -> Signals:
        replicas = self._state.replicas
        resistances, baseline = (np.empty((len(replicas), len(self._ppm))) for _ in range(2))
        # The replicas of a material have the same kinetics.
        heated_responses: dict[tuple[Material, float], Floats] = {}
        for index, (replica, factors) in enumerate(zip(replicas, self._random_factors, strict=True)):
            levels = dict.fromkeys(self.device_operators, 0.0)
            levels |= {name: float(channel_levels[index]) for name, channel_levels in device.items()}
            days = self._shift_days(levels["early_life_drift"])
            material, heater_offset = replica.material, levels["heater_offset"]
            if (material, heater_offset) not in heated_responses:
                heated_responses[material, heater_offset] = self._compute_response(material, heater_offset)

            baseline[index] = replica.initial_ohms * replica.compute_baseline_factor(days) * factors.baseline
            baseline[index] *= physics.compute_thermal_baseline_factor(material, heater_offset)
            log_response = replica.compute_log_response(days) * heated_responses[material, heater_offset]
            change = np.expm1(log_response * factors.response)
            active_fraction = (1 - levels["site_blocking"]) * (1 - levels["poisoning"] * self._dose_fraction)
            resistances[index] = baseline[index] * (1 + active_fraction * change) * factors.readings
        return Signals(
            channels=tuple(replica.name for replica in replicas),
            values=resistances.T,
            span=self._state.span,
            baseline=baseline.T,
        )

    def features(self, signals: Signals) -> Features:
        return replace(signals.stack_inputs(), groups=group_by_material(signals.channels, self._state.replicas))

    def with_profile(self, profile: Profile) -> Sensor:
        return ContinuousArray(self._state, sample_ethanol(profile, self._state.start_day), self.seed, self._unit_index)

    def with_seed(self, seed: int) -> Self:
        array = super().with_seed(seed)
        if array is not self:
            vars(array).pop("_random_factors", None)
        return array

    def training(self) -> Sensor:
        return self._state.training_sensor

    def unit(self, number: int) -> Sensor:
        if not number:
            return self
        array = ContinuousArray(self._state, self._ppm, self.seed, number)
        array._nominal_responses = self._nominal_responses  # Units do not differ in their kinetics.
        return array

    def _compute_response(self, material: Material, heater_offset: float) -> Floats:
        if heater_offset:
            return physics.compute_continuous_response(material, self._ppm, heater_offset)
        if material not in self._nominal_responses:
            self._nominal_responses[material] = physics.compute_continuous_response(material, self._ppm, 0)
        return self._nominal_responses[material]

    def _shift_days(self, level: float) -> Floats:
        """Return the fractional day of each row under `early_life_drift(level)`. The age is constant on `LAST_DAY`."""
        hint = "shorten the profile, or start it earlier with `days` in [sensor]"
        validate_day_shift(int(self._days[-1]), level, "the end of the profile from day", hint)
        return np.minimum(self._days + level, LAST_DAY)

    @cached_property
    def _dose_fraction(self) -> Floats:
        dose: Floats = np.cumsum(self._ppm)
        if dose[-1] > 0:
            dose /= dose[-1]
        return dose

    @cached_property
    def _random_factors(self) -> list[_RandomFactors]:
        return [self._sample_factors(replica) for replica in self._state.replicas]

    def _sample_factors(self, replica: Replica) -> _RandomFactors:
        """The scatter between exposures becomes a slow noise: one sample per exposure's duration, interpolated."""
        state, row_count = self._state, len(self._ppm)
        unit_baseline, unit_response = noise.sample_unit_factors(replica, state.default_array.seed, self._unit_index)
        # Seeded by the split too, so that a model is never scored on the noise that it was trained on.
        rng = noise.create_rng(self.seed, self._unit_index, f"{replica.name} profile {state.split} {state.start_day}")
        # Sampled block by block, so that a row's noise does not depend on the row count.
        block_count = row_count // ROWS_PER_EXPOSURE + 2
        samples = rng.standard_normal((block_count, 2 + ROWS_PER_EXPOSURE))
        blocks, row_blocks = np.arange(block_count), np.arange(row_count) / ROWS_PER_EXPOSURE
        return _RandomFactors(
            baseline=np.interp(row_blocks, blocks, unit_baseline * np.exp(noise.BASELINE_STD * samples[:, 0])),
            response=np.interp(row_blocks, blocks, unit_response * np.exp(noise.RESPONSE_STD * samples[:, 1])),
            readings=1 + noise.READING_STD * samples[:, 2:].ravel()[:row_count],
        )


def sample_ethanol(profile: Profile, start_day: int) -> Floats:
    """Return the concentration in ppm for each row. Raise if it is outside the range of the model."""
    max_days = LAST_DAY + 1 - start_day
    if profile.duration > max_days * DAY_S:
        raise SensorRobustError(
            f"A profile that starts on day {start_day} must last at most {max_days}d, since ageing is known only up "
            f"to day {LAST_DAY}, got {profile.duration / DAY_S:g}d. Shorten it."
        )
    ppm = profile.sample(STEP_S, {"ethanol": 0})["ethanol"]
    if ppm.max() > MAX_PPM:
        raise SensorRobustError(f"ethanol in a profile must be at most {MAX_PPM:,} ppm, got {ppm.max():g}.")
    ppm.flags.writeable = False
    return ppm


def _build_training_profile() -> Profile:
    """Return 24 h in 48 cycles of clean air, a hold, a step to another hold, and a ramp."""
    rng = np.random.default_rng(0)
    # Squared, because the response is steepest at low concentrations.
    levels = _TRAINING_MAX_PPM * rng.permutation(np.linspace(0, 1, 48 * 3)) ** 2
    phases: list[tuple[str | float, ...]] = []
    for first_ppm, second_ppm, third_ppm in levels.reshape(-1, 3).tolist():
        phases += [("10min", 0), ("5min", first_ppm), ("5min", second_ppm), ("10min", second_ppm, third_ppm)]
    return Profile({"ethanol": phases})
