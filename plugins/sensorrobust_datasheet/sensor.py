"""The sensor of kind "datasheet"."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, Profile, Sensor, SensorRequest, SensorRobustError, Signals

from .channel import create_rng
from .environment import Environment
from .options import Options, parse_request
from .quantities import Quantities

_VARIATION_STREAM, _NOISE_STREAM, _TRAINING_NOISE_STREAM = range(3)


@dataclass(frozen=True, kw_only=True, eq=False)
class _SharedState:
    """What depends on neither the profile of a check, nor the unit, nor the noise."""

    options: Options
    quantities: Quantities
    default_environment: Environment
    span: Floats
    variation_seed: int
    """The seed at load time, so that `with_seed` changes a unit's noise and not its parameters."""

    def validate_span(self, channel_name: str) -> str | None:
        channel_names = [channel.name for channel in self.options.channels]
        if self.span[channel_names.index(channel_name)] > 0:
            return None
        return (
            f"Channel {channel_name!r} has no span: without noise, it is constant under `profile` of [sensor]. Make "
            "that profile cover the measuring range, or exclude the channel with the operator's `channels`."
        )


class DatasheetSensor(Sensor):
    """One unit under one profile."""

    features_have_memory = False

    def __init__(
        self,
        state: _SharedState,
        environment: Environment,
        seed: int,
        unit_index: int = 0,
        noise_stream: int = _NOISE_STREAM,
    ) -> None:
        self._state, self._environment = state, environment
        self._unit_index, self._noise_stream = unit_index, noise_stream
        self.name, self.truth, self.seed = "datasheet", environment.truth, seed
        self._channels = state.options.channels
        if unit_index:
            self.name = f"datasheet (unit {unit_index})"
            variation_seed = (state.variation_seed, unit_index, _VARIATION_STREAM)
            self._channels = tuple(channel.sample_unit(variation_seed) for channel in self._channels)

    def read(self, device: Mapping[str, Floats]) -> Signals:
        environment = self._environment
        values = np.empty((len(self._channels), environment.row_count))
        for channel, readings in zip(self._channels, values, strict=True):
            readings[:] = environment.compute_reading(channel)
            if channel.noise:
                rng = create_rng((self.seed, self._unit_index, self._noise_stream), channel.name)
                readings += rng.normal(0, channel.noise, len(readings))
        baselines = np.broadcast_arrays(*map(environment.compute_baseline, self._channels))
        return Signals(
            channels=tuple(channel.name for channel in self._channels),
            values=values.T,
            span=self._state.span,
            baseline=np.array(baselines).T,
            covariates=environment.model_covariates,
            validate_span=self._state.validate_span,
        )

    def with_profile(self, profile: Profile) -> DatasheetSensor:
        state = self._state
        environment = state.default_environment
        if profile != environment.profile:
            environment = Environment(state.options, state.quantities, profile)
        return DatasheetSensor(state, environment, self.seed, self._unit_index, self._noise_stream)

    def training(self) -> DatasheetSensor:
        state = self._state
        return DatasheetSensor(state, state.default_environment, self.seed, noise_stream=_TRAINING_NOISE_STREAM)

    def unit(self, number: int) -> DatasheetSensor:
        if not number:
            return self
        if not any(channel.has_spread for channel in self._channels):
            raise SensorRobustError(
                "`units` would test copies of one device, since no channel has a `spread`. Add one to "
                f"[sensor.channel.{self._channels[0].name}], such as spread = {{ sensitivity = 0.15 }}, or remove "
                "`units`."
            )
        return DatasheetSensor(self._state, self._environment, self.seed, number, self._noise_stream)


def load_datasheet_sensor(request: SensorRequest) -> DatasheetSensor:
    """Build the nominal unit that `[sensor]` describes, under its default profile."""
    options = parse_request(request)
    quantities = Quantities(options)
    environment = Environment(options, quantities, options.profile)
    span = np.array([np.ptp(environment.compute_reading(channel)) for channel in options.channels])
    span.flags.writeable = False
    state = _SharedState(
        options=options, quantities=quantities, default_environment=environment, span=span, variation_seed=request.seed
    )
    return DatasheetSensor(state, environment, request.seed)
