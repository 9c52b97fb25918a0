"""The sensor of kind "twin": a simulation, or the real recording plus a simulated difference."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pytest_sensorrobust.plugin_api import (
    Features,
    Floats,
    Profile,
    Sensor,
    SensorRequest,
    SensorRobustError,
    Signals,
    Truth,
)

from ..kinetics import compute_dose_fraction, compute_responsive_fraction, shift_splitting_factor
from .conditions import Conditions
from .model import ChannelModel
from .shared_state import SharedState, load_shared_state
from .subset import TwinSubset

_VARIATION_STREAM, _NOISE_STREAM, _TRAINING_NOISE_STREAM = range(3)


def load_twin(request: SensorRequest) -> Sensor:
    """Build the twin that `request.options` describes."""
    state = load_shared_state(request)
    conditions = state.recorded_conditions
    if state.options.replay:
        conditions = state.recording.conditions
    twin = Twin(state, conditions)
    if state.options.profile is None:
        return twin
    return twin.with_profile(Profile({state.file.target: state.options.profile}))


class Twin(Sensor):
    """Caches the solution of the kinetics. Only `heater_offset` requires a new one."""

    device_operators = frozenset({"splitting_factor_shift", "site_blocking", "heater_offset", "poisoning"})
    # The built-in features are the raw signals. `user_features` declares those of the recording's spec.
    features_have_memory = False

    def __init__(
        self,
        state: SharedState,
        conditions: Conditions,
        unit_index: int = 0,
        noise_stream: int = _NOISE_STREAM,
        default_twin: Twin | None = None,
    ) -> None:
        """`default_twin` is the twin that this one derives from, and whose training sensor it shares."""
        self._default_twin = default_twin
        self._state, self._conditions = state, conditions
        self._unit_index, self._noise_stream = unit_index, noise_stream
        self.name, self.seed, self.files = self._format_name(), state.seed, (state.path,)
        self._fitted_models = [state.file.channels[name] for name in state.channels]
        self._unit_models = self._fitted_models
        if unit_index:
            self._unit_models = [
                model.apply_variation(self._create_rng(name, _VARIATION_STREAM))
                for name, model in zip(state.channels, self._fitted_models, strict=True)
            ]
        if state.options.replay:
            recorded_sensor = state.recording.sensor
            self.truth, self.left_out = recorded_sensor.truth, recorded_sensor.left_out
            self.files = (state.path, state.path.parent / state.file.source.spec, *recorded_sensor.files)
        else:
            self.truth = Truth(
                names=(state.file.target,),
                targets=conditions.concentration,
                target_unit=state.file.target_unit or None,
                time=conditions.time,
                is_training=conditions.is_training,
            )

    def read(self, device: Mapping[str, Floats]) -> Signals:
        values = np.empty((len(self._unit_models), len(self._conditions.time)))
        for index in range(len(values)):
            levels = {name: float(channel_levels[index]) for name, channel_levels in device.items()}
            # Subtracting first makes level 0 add exactly zero.
            difference = self._compute_response(index, levels) - self._nominal_responses[index]
            values[index] = self._clean_signals.values[:, index] + difference
        return replace(self._clean_signals, values=values.T)

    def features(self, signals: Signals) -> Features:
        if self._state.file.source.has_features:
            return self._state.recording.sensor.features(signals)
        return signals.stack_inputs()

    @cached_property
    def user_features(self) -> Any:  # type: ignore[override]  # Lazy, since raw signals do not need the recording.
        if self._state.file.source.has_features:
            return self._state.recording.sensor.user_features
        return None

    def with_profile(self, profile: Profile) -> Sensor:
        return self._derive_twin(self._state.sample_profile(profile), self._unit_index)

    def with_seed(self, seed: int) -> Self:
        twin = super().with_seed(seed)
        if twin is not self:
            vars(twin).pop("_clean_signals", None)  # The only cache that includes noise.
        return twin

    def training(self) -> Sensor:
        return (self._default_twin or self)._training_sensor

    @cached_property
    def _training_sensor(self) -> Sensor:
        state = self._state
        conditions = state.recorded_conditions
        if state.options.replay:
            conditions = state.recording.conditions
        row_mask = conditions.is_training
        if not row_mask.any():
            if state.options.replay and state.channels == state.recording.signals.channels:
                # The recording may have its training data in separate files.
                training_sensor = state.recording.sensor.training()
                if training_sensor:
                    return training_sensor
            row_mask = np.arange(len(row_mask)) < state.file.source.fitted_rows
        return TwinSubset(Twin(state, conditions, 0, _TRAINING_NOISE_STREAM, self), row_mask)

    def unit(self, number: int) -> Sensor:
        if not number:
            return self
        return self._derive_twin(self._conditions, number)

    def _derive_twin(self, conditions: Conditions, unit_index: int) -> Twin:
        twin = Twin(self._state, conditions, unit_index, self._noise_stream, self._default_twin or self)
        return twin.with_seed(self.seed)

    def _format_name(self) -> str:
        details = [self._state.path.name]
        if self._state.options.replay:
            details.append("replay")
        if self._state.is_extrapolated(self._conditions.history.concentration):
            details.append("extrapolated")
        if self._unit_index:
            details.append(f"unit {self._unit_index}")
        return f"twin ({', '.join(details)})"

    def _compute_response(self, channel_index: int, levels: Mapping[str, float]) -> Floats:
        """Return the gas response of one channel of this unit, given the level of each device operator."""
        channel, model = self._state.channels[channel_index], self._unit_models[channel_index]
        blocking, poisoning = levels.get("site_blocking", 0), levels.get("poisoning", 0)
        heater_offset, splitting_shift = levels.get("heater_offset", 0), levels.get("splitting_factor_shift", 0)
        if (blocking or poisoning) and not self._state.starts_in_clean_air:
            self._state.validate_parameters(
                channel, ("baseline", "initial_coverage"), "site_blocking or poisoning", "from clean air"
            )
        coverage = self._unit_coverages[channel_index]
        if heater_offset:
            coverage = self._compute_heated_coverage(channel, model, heater_offset)
        gains = model.gains
        if splitting_shift:
            self._state.validate_parameters(channel, "gain", "splitting_factor_shift", "longer or stronger exposures")
            gains = _shift_gains(channel, gains, splitting_shift)
        responsive_fraction = compute_responsive_fraction(blocking, poisoning, self._dose_fraction)
        return _compute_weighted_sum(gains, coverage) * responsive_fraction

    def _compute_heated_coverage(self, channel: str, model: ChannelModel, heater_offset: float) -> Floats:
        celsius = self._state.options.celsius
        if celsius is None:
            raise SensorRobustError(
                "heater_offset on a twin requires the sensor temperature during the recording. "
                "Set `celsius` in [sensor]."
            )
        self._state.validate_parameters(channel, "desorption", "heater_offset", "a complete, finely sampled recovery")
        return self._compute_relative_coverage(model.apply_heater_offset(celsius + 273.15, heater_offset))

    def _compute_relative_coverage(self, model: ChannelModel) -> Floats:
        return model.compute_coverage(self._conditions.history) - self._get_reference_coverage(model)[:, None]

    def _get_reference_coverage(self, model: ChannelModel) -> Floats:
        """Return the coverage that counts as zero response: the initial one if the recording starts in clean air.

        The initial coverage is poorly determined, so it must not affect the result of an operator.
        """
        if self._state.starts_in_clean_air:
            return np.array([site.initial_coverage for site in model.sites])
        return np.zeros(len(model.sites))

    def _compute_baseline(self) -> Floats:
        """Return the baseline by (channel, row)."""
        # The linear drift is not extrapolated beyond the duration of the recording.
        elapsed_s = np.minimum(
            self._conditions.history.elapsed_s, self._state.recorded_conditions.history.elapsed_s[-1]
        )
        return np.array(
            [
                model.baseline + model.gains @ self._get_reference_coverage(model) + model.drift_per_s * elapsed_s
                for model in self._fitted_models
            ]
        )

    def _sample_noise(self) -> list[Floats]:
        # Sampled for all channels of the file, so that the `channels` option does not change any channel's noise.
        file = self._state.file
        correlations, row_count = file.noise_between_channels, len(self._conditions.time)
        eigenvalues, eigenvectors = np.linalg.eigh(list(correlations.values()))
        matrix_root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) @ eigenvectors.T
        white_noise = np.array(
            [self._create_rng(name, self._noise_stream).standard_normal(row_count) for name in correlations]
        )
        mixing_weights = dict(zip(correlations, matrix_root, strict=True))
        return [
            file.channels[name].shape_noise(_compute_weighted_sum(mixing_weights[name], white_noise))
            for name in self._state.channels
        ]

    def _create_rng(self, channel: str, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self._unit_index, stream, zlib.crc32(channel.encode())])

    @cached_property
    def _unit_coverages(self) -> list[Floats]:
        return [self._compute_relative_coverage(model) for model in self._unit_models]

    @cached_property
    def _nominal_responses(self) -> list[Floats]:
        """The unperturbed response of the fitted device, which is unit 0."""
        if self._unit_index:
            coverages = [self._compute_relative_coverage(model) for model in self._fitted_models]
        else:
            coverages = self._unit_coverages
        return [
            _compute_weighted_sum(model.gains, coverage)
            for model, coverage in zip(self._fitted_models, coverages, strict=True)
        ]

    @cached_property
    def _dose_fraction(self) -> Floats:
        return compute_dose_fraction(self._conditions.history.concentration, self._conditions.history.max_lead_s)

    @cached_property
    def _clean_signals(self) -> Signals:
        """The unperturbed readings of the fitted device."""
        state, baseline = self._state, self._compute_baseline()
        if state.options.replay:
            return _select_channels(state.recording.signals, state.channels, default_baseline=baseline.T)
        return Signals(
            channels=state.channels,
            values=(baseline + self._nominal_responses + self._sample_noise()).T,
            span=np.array([state.file.span[name] for name in state.channels]),
            baseline=baseline.T,
            covariates=self._conditions.covariates,
            starts=self._conditions.starts,
            sequence_starts=self._conditions.sequence_starts,
        )


def _select_channels(signals: Signals, channels: tuple[str, ...], default_baseline: Floats) -> Signals:
    indices = [signals.channels.index(name) for name in channels]
    baseline = default_baseline
    if signals.baseline is not None:
        baseline = signals.baseline[..., indices]
    return replace(
        signals,
        channels=channels,
        values=signals.values[:, indices],
        span=signals.span[indices],
        baseline=baseline,
        measure_span=None,
    )


def _shift_gains(channel: str, gains: Floats, splitting_shift: float) -> Floats:
    total_gain = gains.sum()
    if len(gains) < 2 or not total_gain:
        raise SensorRobustError(
            f"splitting_factor_shift requires at least 2 site classes with a non-zero total gain, got {len(gains)} "
            f"with a gain of {total_gain:g} on channel {channel!r}. Exclude it with the operator's `channels`."
        )
    return total_gain * shift_splitting_factor(gains / total_gain, splitting_shift)


def _compute_weighted_sum(weights: Floats, series: Floats) -> Floats:
    return np.asarray(np.einsum("k,kn->n", weights, series))  # Unlike @, einsum never starts threads.
