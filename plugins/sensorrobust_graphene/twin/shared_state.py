"""The loaded twin file and its recording, which all units of a twin and its training sensor share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pytest_sensorrobust.plugin_api import (
    Floats,
    Profile,
    SensorRequest,
    SensorRobustError,
    parse_options,
    select_names,
)

from . import twin_file
from .conditions import MAX_ROWS, Conditions
from .options import Options
from .recording import Recording, load_recording

_MAX_CLEAN_AIR_FRACTION = 0.02
"""The highest concentration that counts as clean air, as a fraction of the recording's maximum."""


@dataclass(frozen=True, kw_only=True, eq=False)
class SharedState:
    """The validated options and the contents of the twin file. The recording is loaded on first use."""

    options: Options
    path: Path
    file: twin_file.TwinFile
    recorded_conditions: Conditions
    channels: tuple[str, ...]
    seed: int

    @cached_property
    def recording(self) -> Recording:
        spec = self.path.parent / self.file.source.spec
        if not spec.is_file():
            raise SensorRobustError(
                f"{self.path.name} requires {self.file.source.spec}, the spec that it was fitted from, for `replay` or "
                "`features`, but that file does not exist. Restore it, or run `sensorrobust fit` again."
            )
        return load_recording(spec)

    @cached_property
    def starts_in_clean_air(self) -> bool:
        concentration = self.recorded_conditions.history.concentration
        return bool(concentration[0] <= _MAX_CLEAN_AIR_FRACTION * concentration.max())

    def validate_parameters(self, channel: str, suffixes: str | tuple[str, ...], operation: str, hint: str) -> None:
        """Raise if a parameter that `operation` depends on, selected by name `suffixes`, is undetermined."""
        undetermined_names = [name for name in self.file.undetermined.get(channel, ()) if name.endswith(suffixes)]
        if undetermined_names:
            raise SensorRobustError(
                f"{operation} depends on {', '.join(undetermined_names)} of channel {channel!r}, which the recording "
                f"does not determine. Record {hint} and fit again, or remove the channel from `channels`."
            )

    def is_extrapolated(self, concentration: Floats) -> bool:
        """Whether `concentration` exceeds the recording's maximum in any row."""
        return bool(concentration.max() > self._recorded_concentrations[-1])

    def sample_profile(self, profile: Profile) -> Conditions:
        """Return the rows of `profile`. Raise if the twin cannot simulate it."""
        if self.options.replay:
            raise SensorRobustError(
                "`profile` cannot be combined with `replay = true`, which uses the recorded concentrations. "
                "Remove `replay` or `profile`."
            )
        step_s = self.options.step_s or self.recorded_conditions.history.median_step_s
        defaults = {self.file.target: 0.0, **self._covariate_means}
        columns = profile.sample(step_s, defaults, covariates=self._covariate_means, max_rows=MAX_ROWS)
        concentration = columns[self.file.target]
        self._validate_concentrations(concentration)
        row_count = len(concentration)
        return Conditions(
            time=np.arange(row_count) * step_s,
            concentration=concentration,
            starts=np.zeros(1, np.intp),
            sequence_starts=np.zeros(1, np.intp),
            is_training=np.zeros(row_count, bool),
            covariates={name: columns[name] for name in self._covariate_means},
        )

    def _validate_concentrations(self, concentration: Floats) -> None:
        """Takes the sampled rows, since a ramp between two recorded concentrations passes through others."""
        recorded = self._recorded_concentrations
        nearest_above = recorded.take(np.searchsorted(recorded, concentration), mode="clip")
        unrecorded = concentration[nearest_above != concentration]
        is_extrapolated = self.is_extrapolated(concentration)
        for channel in self.channels:
            if len(unrecorded):
                operation = f"The unrecorded concentration {unrecorded[0]:g} in `profile`"
                self.validate_parameters(channel, "exponent", operation, "three or more concentrations")
            if is_extrapolated:
                operation = f"A `profile` above the recorded maximum of {recorded[-1]:g}"
                self.validate_parameters(channel, "gain", operation, "longer or stronger exposures")

    @cached_property
    def _recorded_concentrations(self) -> Floats:
        """Unique and ascending, with 0."""
        return np.union1d([0.0], self.recorded_conditions.history.concentration)

    @cached_property
    def _covariate_means(self) -> dict[str, float]:
        return {name: float(np.nanmean(values)) for name, values in self.recorded_conditions.covariates.items()}


def load_shared_state(request: SensorRequest) -> SharedState:
    """Read the twin file, and for a replay the recording too. Validate `request.options` against them."""
    options = parse_options(Options, request.options, "[sensor]")
    path = request.base_directory / options.path
    file, recorded_conditions = twin_file.read_twin_file(path)
    channels = tuple(select_names(options.channels, file.channels, "channel", where=path.name))
    state = SharedState(
        options=options,
        path=path,
        file=file,
        recorded_conditions=recorded_conditions,
        channels=channels,
        seed=request.seed,
    )
    if options.replay and state.recording.compute_sha256() != file.source.sha256:
        raise SensorRobustError(
            f"The recording in {file.source.spec} has changed since {path.name} was fitted, so the two no longer "
            "match. Run `sensorrobust fit` again."
        )
    return state
