"""The sensor of kind "graphene": a device, a gas profile and the device operators."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pytest_sensorrobust.plugin_api import (
    Floats,
    Indices,
    Profile,
    Sensor,
    SensorRequest,
    SensorRobustError,
    Signals,
    Truth,
    build_unknown_name_error,
    parse_options,
    select_names,
)

from .device import CHANNELS, NOMINAL_DEVICE, SAMPLE_SECONDS, Device
from .features import compute_features
from .kinetics import compute_dose_fraction, compute_responsive_fraction
from .profiles import PRE_EXPOSURE_PPB, SPLITS, build_run_profile

MAX_ROWS = 3_444_000
_VARIATION_STREAM, _COUNTING_NOISE_STREAM, _READOUT_NOISE_STREAM = range(3)
_PROFILE_COUNTING_NOISE_STREAM, _PROFILE_READOUT_NOISE_STREAM = range(3, 5)
_SITE_CLASS_COUNT = 2
_COVERAGE_TERMS, _FLUCTUATION_TERMS = slice(0, 2), slice(2, 4)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keys of `[sensor]` for kind "graphene"."""

    split: str = "test"
    rows: int | None = None
    channels: tuple[str, ...] = CHANNELS
    pre_exposed: bool = False


def load_graphene_sensor(request: SensorRequest) -> Sensor:
    """Validate `request.options` and build the sensor."""
    location = "the graphene sensor"
    options = parse_options(Options, request.options, location)
    if options.split not in SPLITS:
        raise build_unknown_name_error("split", options.split, SPLITS, where=location)
    if options.rows is not None and not 1 <= options.rows <= MAX_ROWS:
        raise SensorRobustError(f"`rows` of {location} must be between 1 and {MAX_ROWS:,}, got {options.rows:,}.")
    if options.rows is not None and request.profile:
        raise SensorRobustError(
            f"`rows` cannot be combined with `profile` in [sensor], whose duration sets the row count, got "
            f"rows={options.rows:,}. Remove `rows`."
        )
    channels = tuple(select_names(options.channels, CHANNELS, "channel", where=location))
    return SplitSensor(replace(options, channels=channels), request.seed)


class GrapheneSensor(Sensor):
    """Caches the solution of the kinetics. Only `heater_offset` requires a new one."""

    device_operators = frozenset({"splitting_factor_shift", "site_blocking", "heater_offset", "poisoning"})
    features = staticmethod(compute_features)
    # The features are the readings and finite windows of them, so they cannot cancel a constant offset or gain.
    features_have_memory = False

    _readout_noise_stream: int

    def __init__(
        self, options: Options, seed: int, unit_index: int, device: Device, ppb: Floats, run_starts: Indices
    ) -> None:
        self.seed = seed
        self._options, self._unit_index, self._device = options, unit_index, device
        self._ppb, self._run_starts = ppb, run_starts
        self._channel_indices = [CHANNELS.index(name) for name in options.channels]
        self.truth = Truth(
            names=("O3",), targets=ppb[:, None], target_unit="ppb", time=np.arange(len(ppb)) * SAMPLE_SECONDS
        )

    def read(self, device: Mapping[str, Floats]) -> Signals:
        return Signals(
            channels=self._options.channels,
            values=self._compute_resistances(device).T,
            span=self.training()._span,
            baseline=np.zeros(len(self._channel_indices)),
            starts=self._run_starts,
        )

    @abstractmethod
    def training(self) -> GrapheneSensor: ...

    @abstractmethod
    def _solve_kinetics(self, heater_offset: Floats) -> Floats:
        """Return the terms of `Device.simulate_coverage` for each row. Both arrays cover all `CHANNELS`."""

    def _format_name(self, *details: str) -> str:
        if self._options.pre_exposed:
            details += ("pre-exposed",)
        if self._unit_index:
            details += (f"unit {self._unit_index}",)
        return f"graphene ({', '.join(details)})"

    def _compute_resistances(self, device_levels: Mapping[str, Floats]) -> Floats:
        splitting_shift, blocking, poisoning, heater_offset = (
            device_levels.get(name, np.zeros(len(self._channel_indices)))
            for name in ("splitting_factor_shift", "site_blocking", "poisoning", "heater_offset")
        )
        if heater_offset.any():
            all_heater_offsets = np.zeros(len(CHANNELS))
            all_heater_offsets[self._channel_indices] = heater_offset
            terms = self._solve_kinetics(all_heater_offsets)
        else:
            terms = self._nominal_terms
        resistances = self._readout_noise[self._channel_indices]
        for index, channel_index in enumerate(self._channel_indices):
            weights = self._device.compute_term_weights(channel_index, splitting_shift[index])
            responsive_fraction = compute_responsive_fraction(blocking[index], poisoning[index], self._dose_fraction)
            # Counting noise scales with the square root of the site count.
            noise_scale = np.sqrt(responsive_fraction)
            for term_slice, scale in (_COVERAGE_TERMS, responsive_fraction), (_FLUCTUATION_TERMS, noise_scale):
                # Unlike @, einsum never starts threads.
                response = np.einsum("k,kn->n", weights[term_slice], terms[channel_index, term_slice])
                response *= scale
                resistances[index] += response
        return resistances

    def _count_cycles(self, ppb: Floats) -> int:
        """Return the number of heater cycles that `_simulate_run` needs noise for."""
        if self._options.pre_exposed:
            return len(PRE_EXPOSURE_PPB) + len(ppb)
        return len(ppb)

    def _simulate_run(self, ppb: Floats, heater_offset: Floats, white_noise: Floats) -> Floats:
        if not self._options.pre_exposed:
            return self._device.simulate_coverage(ppb, heater_offset, white_noise)
        terms = self._device.simulate_coverage(np.concatenate([PRE_EXPOSURE_PPB, ppb]), heater_offset, white_noise)
        start = len(PRE_EXPOSURE_PPB)
        # The sensor is zeroed on the last row of the pre-exposure.
        return terms[..., start:] - terms[..., start - 1, None]

    def _create_rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self._unit_index, stream, SPLITS[self._options.split].random_stream])

    @cached_property
    def _dose_fraction(self) -> Floats:
        return compute_dose_fraction(self._ppb)

    @cached_property
    def _nominal_terms(self) -> Floats:
        return self._solve_kinetics(np.zeros(len(CHANNELS)))

    @cached_property
    def _readout_noise(self) -> Floats:
        # Sampled in row-major order, so that a shorter recording is a prefix of a longer one.
        rng = self._create_rng(self._readout_noise_stream)
        return rng.normal(0, self._device.readout_noise, (len(self._ppb), len(CHANNELS))).T.copy()

    @cached_property
    def _span(self) -> Floats:
        span: Floats = np.ptp(self._compute_resistances({}), axis=1)
        return span


class SplitSensor(GrapheneSensor):
    """The device under the built-in gas of a split."""

    _readout_noise_stream = _READOUT_NOISE_STREAM

    def __init__(
        self, options: Options, seed: int, unit_index: int = 0, nominal_sensor: SplitSensor | None = None
    ) -> None:
        """`nominal_sensor` is unit 0, whose training sensor the other units share."""
        self._nominal_sensor = nominal_sensor
        split = SPLITS[options.split]
        row_count = options.rows or split.row_count
        run_starts = np.arange(0, row_count, split.rows_per_run)
        self._run_profiles = np.array([build_run_profile(split, index) for index in range(len(run_starts))])
        self._run_profiles.flags.writeable = False
        device = _sample_device(seed, unit_index)
        super().__init__(options, seed, unit_index, device, self._run_profiles.ravel()[:row_count], run_starts)
        self.name = self._format_name(options.split)

    def with_profile(self, profile: Profile) -> Sensor:
        return ProfileSensor(self, _sample_ppb(profile), self._unit_index, self._device)

    def training(self) -> GrapheneSensor:
        if self._nominal_sensor:
            return self._nominal_sensor.training()
        if self._options.split == "train":
            return self
        return self._training_sensor

    def unit(self, number: int) -> Sensor:
        if not number:
            return self
        return SplitSensor(self._options, self.seed, number, self._nominal_sensor or self)

    def _solve_kinetics(self, heater_offset: Floats) -> Floats:
        terms = np.empty((len(CHANNELS), 4, *self._run_profiles.shape))
        rng = self._create_rng(_COUNTING_NOISE_STREAM)
        for run_index, ppb in enumerate(self._run_profiles):
            white_noise = rng.standard_normal((len(CHANNELS), _SITE_CLASS_COUNT, self._count_cycles(ppb)))
            terms[:, :, run_index] = self._simulate_run(ppb, heater_offset, white_noise)
        return terms.reshape(len(CHANNELS), 4, -1)[..., : len(self._ppb)]

    @cached_property
    def _training_sensor(self) -> GrapheneSensor:
        return SplitSensor(replace(self._options, split="train", rows=None), self.seed)


class ProfileSensor(GrapheneSensor):
    """The device under a `Profile`, as one run. `with_seed` changes only the noise."""

    _readout_noise_stream = _PROFILE_READOUT_NOISE_STREAM

    def __init__(self, default_sensor: GrapheneSensor, ppb: Floats, unit_index: int, device: Device) -> None:
        """`default_sensor` gives the options, the training sensor and the seed of the variation between units."""
        super().__init__(default_sensor._options, default_sensor.seed, unit_index, device, ppb, np.zeros(1, np.intp))
        self._default_sensor = default_sensor
        self.name = self._format_name(self._options.split, "profile")

    def with_profile(self, profile: Profile) -> Sensor:
        sensor = ProfileSensor(self._default_sensor, _sample_ppb(profile), self._unit_index, self._device)
        return sensor.with_seed(self.seed)

    def with_seed(self, seed: int) -> Self:
        sensor = super().with_seed(seed)
        if sensor is not self:
            for cache_name in "_nominal_terms", "_readout_noise":
                vars(sensor).pop(cache_name, None)
        return sensor

    def training(self) -> GrapheneSensor:
        return self._default_sensor.training()

    def unit(self, number: int) -> Sensor:
        if not number:
            return self
        device = _sample_device(self._default_sensor.seed, number)
        return ProfileSensor(self._default_sensor, self._ppb, number, device).with_seed(self.seed)

    def _solve_kinetics(self, heater_offset: Floats) -> Floats:
        # Time is the first axis of the samples, so that a row's noise does not depend on the row count.
        shape = self._count_cycles(self._ppb), len(CHANNELS), _SITE_CLASS_COUNT
        white_noise = self._create_rng(_PROFILE_COUNTING_NOISE_STREAM).standard_normal(shape)
        return self._simulate_run(self._ppb, heater_offset, white_noise.transpose(1, 2, 0))


def _sample_device(seed: int, unit_index: int) -> Device:
    if not unit_index:
        return NOMINAL_DEVICE
    return NOMINAL_DEVICE.apply_variation(np.random.default_rng([seed, unit_index, _VARIATION_STREAM]))


def _sample_ppb(profile: Profile) -> Floats:
    ppb = profile.sample(SAMPLE_SECONDS, {"O3": 0})["O3"]
    ppb.flags.writeable = False
    return ppb
