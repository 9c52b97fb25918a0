"""The gas and covariates that a twin is exposed to, row by row."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import Floats

MAX_ROWS = 2_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class GasHistory:
    """The inputs of the kinetics, with one element per row."""

    step_s: Floats
    """The time since the previous row. 0 where `is_restart` is true."""
    max_lead_s: Floats
    """The part of `step_s` in which the gas may already have had this row's concentration."""
    concentration: Floats
    is_restart: NDArray[np.bool_]
    """True where the coverage is reset to its initial value."""

    @cached_property
    def elapsed_s(self) -> Floats:
        return np.cumsum(self.step_s)

    @cached_property
    def median_step_s(self) -> float:
        return _compute_median_step(self.step_s)

    def take_prefix(self, row_count: int) -> GasHistory:
        """Return the first `row_count` rows."""
        return GasHistory(**{field.name: getattr(self, field.name)[:row_count] for field in fields(self)})


@dataclass(frozen=True, kw_only=True, eq=False)
class Conditions:
    """The rows of a recording without its channel readings, or those of a sampled profile."""

    time: NDArray[Any]
    concentration: Floats
    starts: NDArray[np.intp]
    sequence_starts: NDArray[np.intp]
    is_training: NDArray[np.bool_]
    covariates: Mapping[str, Floats]

    @cached_property
    def history(self) -> GasHistory:
        """The coverage keeps evolving during a gap. It is reset only where a segment starts at an earlier time."""
        time_steps = np.diff(self.time, prepend=self.time[:1])
        if time_steps.dtype.kind == "m":
            step_s = time_steps / np.timedelta64(1, "s")
        else:
            step_s = time_steps.astype(float)
        is_restart = ~(step_s >= 0)
        step_s[is_restart] = 0
        max_lead_s = step_s.copy()
        max_lead_s[self.starts] = np.minimum(step_s[self.starts], _compute_median_step(step_s))
        labelled_rows = np.flatnonzero(~np.isnan(self.concentration))
        interpolated = np.interp(np.arange(len(step_s)), labelled_rows, self.concentration[labelled_rows])
        # A reference analyser reads slightly below zero in clean air.
        concentration = np.maximum(interpolated, 0)
        return GasHistory(step_s=step_s, max_lead_s=max_lead_s, concentration=concentration, is_restart=is_restart)


def _compute_median_step(step_s: Floats) -> float:
    if not step_s.any():
        return 0.0
    return float(np.median(step_s[step_s > 0]))
