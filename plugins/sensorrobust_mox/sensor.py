"""The simulated array: raw resistances, with one segment per exposure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pytest_sensorrobust.plugin_api import (
    Features,
    Floats,
    Profile,
    Sensor,
    SensorRequest,
    Signals,
    select_names,
)

from . import noise, physics
from .continuous import DEVICE_OPERATORS, ContinuousArray, SharedState, sample_ethanol
from .materials import REPLICAS, Replica, group_by_material, validate_day_shift
from .schedule import ROWS_PER_EXPOSURE, Options, build_schedule, parse_request


@dataclass(frozen=True, kw_only=True, eq=False)
class _RandomFactors:
    """The multiplicative noise and unit variation of one sensor."""

    baseline: Floats
    """By exposure."""
    response: Floats
    """By exposure."""
    readings: Floats
    """By (exposure, row)."""


class MoxArray(Sensor):
    """Metal-oxide sensors in one chamber."""

    device_operators = DEVICE_OPERATORS

    def __init__(self, options: Options, seed: int, unit_index: int = 0, state: SharedState | None = None) -> None:
        """`state` is that of unit 0."""
        self._options, self.seed, self._unit_index = options, seed, unit_index
        self._replicas = [REPLICAS[name] for name in select_names(options.channels, REPLICAS, "channel")]
        self._exposure_days, self._nominal_ppm, self.truth = build_schedule(options)
        self.name = self._format_name()
        self._state = state or SharedState(
            default_array=self, replicas=self._replicas, split=options.split, start_day=int(self._exposure_days[0])
        )

    def read(self, device: Mapping[str, Floats]) -> Signals:
        resistances, baseline = self._simulate_resistances(device)
        return Signals(
            channels=tuple(replica.name for replica in self._replicas),
            values=resistances.reshape(len(resistances), -1).T,
            span=self._span,
            baseline=np.repeat(baseline, ROWS_PER_EXPOSURE, axis=1).T,
            starts=np.arange(0, resistances[0].size, ROWS_PER_EXPOSURE),
        )

    def features(self, signals: Signals) -> Features:
        """Return ΔR/R0: from an exposure's first reading to its minimum, or to its maximum on a p-type sensor."""
        resistances = signals.values.T.reshape(len(self._replicas), -1, ROWS_PER_EXPOSURE)
        first_readings = resistances[:, :, 0]
        is_p_type = np.array([[replica.material.is_p_type] for replica in self._replicas])
        change = np.where(is_p_type, resistances.max(axis=2) - first_readings, first_readings - resistances.min(axis=2))
        names = tuple(f"{replica.name}_response" for replica in self._replicas)
        groups = group_by_material(names, self._replicas)
        return Features(names=names, values=(change / first_readings).T, groups=groups)

    def with_profile(self, profile: Profile) -> Sensor:
        ppm = sample_ethanol(profile, self._state.start_day)
        return ContinuousArray(self._state, ppm, self.seed, self._unit_index)

    def training(self) -> MoxArray:
        if self._options.split == "train" and not self._unit_index:
            return self
        options = self._options
        if options.split != "train":
            options = replace(options, split="train", days=None, repeats=None)
        return MoxArray(options, self.seed)

    def unit(self, number: int) -> MoxArray:
        if not number:
            return self
        return MoxArray(self._options, self.seed, number, self._state)

    def _format_name(self) -> str:
        days = np.unique(self._exposure_days)
        details: list[str] = [self._options.scenario]
        if len(days) == 1:
            details.append(f"day {days[0]}")
        else:
            details.append(f"days {days[0]} to {days[-1]}")
        if self._unit_index:
            details.append(f"unit {self._unit_index}")
        return f"mox ({', '.join(details)})"

    @cached_property
    def _span(self) -> Floats:
        resistances, _ = self.training()._simulate_resistances({})
        return np.asarray(np.ptp(resistances, axis=(1, 2)))

    def _simulate_resistances(self, device_levels: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """Return the resistances in ohms by (sensor, exposure, row), and the baseline by (sensor, exposure)."""
        ppm = self._actual_ppm
        resistances = np.empty((len(self._replicas), len(ppm), ROWS_PER_EXPOSURE))
        baseline = np.empty(resistances.shape[:2])
        dose_fraction = np.cumsum(ppm) / ppm.sum()
        for index, (replica, factors) in enumerate(zip(self._replicas, self._random_factors, strict=True)):
            levels = dict.fromkeys(self.device_operators, 0.0)
            levels |= {name: channel_levels[index] for name, channel_levels in device_levels.items()}
            days = self._shift_days(levels["early_life_drift"])
            material, heater_offset = replica.material, levels["heater_offset"]

            baseline[index] = replica.initial_ohms * replica.compute_baseline_factor(days) * factors.baseline
            baseline[index] *= physics.compute_thermal_baseline_factor(material, heater_offset)
            relative_response = physics.compute_relative_response(material, ppm, heater_offset)
            log_peaks = replica.compute_log_response(days) * relative_response * factors.response
            change = np.expm1(np.outer(log_peaks, physics.compute_response_curve(material, heater_offset)))
            active_fraction = (1 - levels["site_blocking"]) * np.maximum(1 - levels["poisoning"] * dose_fraction, 0)
            resistances[index] = baseline[index, :, None] * (1 + active_fraction[:, None] * change) * factors.readings
        return resistances, baseline

    def _shift_days(self, level: float) -> Floats:
        """Return the day of each exposure under `early_life_drift(level)`."""
        hint = "or remove `days` and `split` from [sensor] to start from day 1"
        validate_day_shift(int(self._exposure_days[-1]), level, "the measurements of day", hint)
        return self._exposure_days.astype(np.float64) + level

    @cached_property
    def _actual_ppm(self) -> Floats:
        """The concentration in the chamber for each exposure, which is the same for all sensors."""
        dose_std = noise.DOSE_STD[self._options.scenario]
        return self._nominal_ppm * self._create_rng("dose").lognormal(0, dose_std, len(self._nominal_ppm))

    @cached_property
    def _random_factors(self) -> list[_RandomFactors]:
        """Sampled once, so that they do not depend on the operator levels."""
        return [self._sample_factors(replica) for replica in self._replicas]

    def _sample_factors(self, replica: Replica) -> _RandomFactors:
        unit_baseline, unit_response = noise.sample_unit_factors(replica, self.seed, self._unit_index)
        rng, exposure_count = self._create_rng(replica.name), len(self._nominal_ppm)
        baseline = unit_baseline * rng.lognormal(0, noise.BASELINE_STD, exposure_count)
        response = unit_response * rng.lognormal(0, noise.RESPONSE_STD, exposure_count)
        readings = rng.normal(1, noise.READING_STD, (exposure_count, ROWS_PER_EXPOSURE))
        return _RandomFactors(baseline=baseline, response=response, readings=readings)

    def _create_rng(self, stream_name: str) -> np.random.Generator:
        # Seeded by split and days too, so that a model is never scored on the noise that it was trained on.
        days = np.unique(self._exposure_days).tolist()
        stream_key = f"{stream_name} {self._options.scenario} {self._options.split} {days}"
        return noise.create_rng(self.seed, self._unit_index, stream_key)


def load_mox_array(request: SensorRequest) -> MoxArray:
    """Build the array that `[sensor]` describes."""
    return MoxArray(parse_request(request), request.seed)
