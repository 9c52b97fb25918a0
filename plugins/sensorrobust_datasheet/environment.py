"""A profile sampled at the sensor's step. All units and seeds under that profile share it."""

from functools import cached_property, partial

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, Profile, Truth

from .channel import ChannelModel, Values
from .lag import apply_lag
from .options import Options
from .quantities import Quantities


class Environment:
    """Each quantity's value in each row. Caches the concentrations after each channel's lag."""

    def __init__(self, options: Options, quantities: Quantities, profile: Profile) -> None:
        self.profile, self._step, self._covariate_names = profile, options.step, quantities.covariates
        defaults = quantities.get_defaults(profile)
        self._sample_columns = partial(profile.sample, options.step, defaults, covariates=quantities.covariates)
        self._columns = self._sample_columns()
        for column in self._columns.values():
            column.flags.writeable = False
        self._lagged_columns: dict[tuple[str, float], Floats] = {}
        self.row_count = len(next(iter(self._columns.values())))
        self.model_covariates = {name: self._columns[name] for name in options.covariates}
        targets = None
        if options.targets:
            targets = np.column_stack([self._columns[name] for name in options.targets])
        self.truth = Truth(
            names=options.targets,
            targets=targets,
            target_unit=options.target_unit,
            time=np.arange(self.row_count) * options.step,
            columns={name: column for name, column in self._columns.items() if name not in options.targets},
        )

    def compute_reading(self, channel: ChannelModel) -> Values:
        """Return the reading of `channel` without noise."""
        gases = {name: self._get_lagged_column(name, channel.t90) for name in self._list_gases(channel)}
        return channel.compute_reading(gases, self._select_covariates(channel))

    def compute_baseline(self, channel: ChannelModel) -> Values:
        """Return the reading of `channel` with each gas at its reference."""
        gases = {name: channel.get_reference(name) for name in self._list_gases(channel)}
        return channel.compute_reading(gases, self._select_covariates(channel))

    def _list_gases(self, channel: ChannelModel) -> list[str]:
        return [name for name in channel.sensitivity if name not in self._covariate_names]

    def _select_covariates(self, channel: ChannelModel) -> dict[str, Floats]:
        return {name: self._columns[name] for name in channel.sensitivity if name in self._covariate_names}

    @cached_property
    def _left_limits(self) -> dict[str, Floats]:
        return self._sample_columns(left_limits=True)

    def _get_lagged_column(self, name: str, t90: float) -> Floats:
        column = self._columns[name]
        if not t90 or name not in self.profile.phases:
            return column
        if (name, t90) not in self._lagged_columns:
            self._lagged_columns[name, t90] = apply_lag(column, self._left_limits[name], t90 / self._step)
        return self._lagged_columns[name, t90]
