"""A channel that also responds to another quantity, such as humidity or an interfering gas."""

from dataclasses import dataclass

import numpy as np

from .._types.errors import IneffectivePerturbationError, SensorRobustError, build_unknown_name_error
from .._types.perturbation import Channel, Operator
from .._types.timeline import Floats


@dataclass(frozen=True)
class _CrossSensitivityOptions:
    covariate: str | None = None


def _apply_cross_sensitivity(channel: Channel, level: float, options: _CrossSensitivityOptions) -> Floats:
    name = options.covariate
    if name is None:
        if len(channel.covariates) != 1:
            raise SensorRobustError(
                f"cross_sensitivity needs one covariate, got covariate=None and covariates={list(channel.covariates)}. "
                'Select a covariate, a target or another numeric column, as in covariate="RH".'
            )
        (name,) = channel.covariates
    column = _read_column(channel, name)
    if channel.get_column_scale:
        mean, column_range = channel.get_column_scale(name)
    else:
        mean, column_range = _measure_column_scale(column, name)
    normalised_column: Floats = np.nan_to_num((column - mean) / column_range)
    return channel.values + level * channel.span * normalised_column


def _read_column(channel: Channel, name: str) -> Floats:
    if name in channel.covariates:
        return channel.covariates[name]
    if channel.read_column is None:
        raise build_unknown_name_error("column", name, channel.covariates, where="cross_sensitivity")
    return channel.read_column(name)


def _measure_column_scale(column: Floats, name: str) -> tuple[float, float]:
    """Return the mean and the range of `column`."""
    column_range = float(np.fmax.reduce(column) - np.fmin.reduce(column))
    if not column_range > 0:
        raise IneffectivePerturbationError(
            f"The column {name!r} is constant or empty, so cross_sensitivity to it has no effect. "
            "Set `covariate` to one that varies.",
            "cross_sensitivity",
        )
    return float(np.nanmean(column)), column_range


cross_sensitivity = Operator(
    name="cross_sensitivity",
    summary="The channel moves by level·span as a covariate or another gas crosses its range",
    apply=_apply_cross_sensitivity,
    options=_CrossSensitivityOptions,
)
