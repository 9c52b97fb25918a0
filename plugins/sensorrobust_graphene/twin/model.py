"""One channel of a twin: its parameters, and the readings that they predict."""

import sys
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from pytest_sensorrobust.plugin_api import Floats

from ..kinetics import AffineMap, compute_start_states, solve_langmuir_step
from .conditions import GasHistory

Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
NonNegative = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
UnitInterval = Annotated[float, Meta(ge=0, le=1)]

# Neither is identifiable from one recording, so both are assumed.
_ATTEMPT_FREQUENCY_HZ = 1e12
_UNIT_RELATIVE_STD = {"gain": 0.03, "adsorption": 0.03, "desorption": 0.03}


class Site(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A site class, whose coverage follows dθ/dt = adsorption·cⁿ·(1 − θ) − desorption·θ, with t in seconds."""

    gain: Finite
    """The change in the reading at full coverage of this class."""
    adsorption: Positive
    desorption: Positive
    initial_coverage: UnitInterval = 0.0


class ChannelModel(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """reading = baseline + drift_per_s·t + Σ gain·θ + noise."""

    baseline: Finite
    drift_per_s: Finite = 0.0
    exponent: Positive = 1.0
    lead: UnitInterval = 1.0
    """The fraction of the time since the previous row that the sensor has spent at this row's concentration."""
    noise: NonNegative = 0.0
    noise_correlation: UnitInterval = 0.0
    """The lag-1 autocorrelation."""
    sites: Annotated[tuple[Site, ...], Meta(min_length=1)]
    """Ordered from the weakest binding to the strongest."""

    @property
    def gains(self) -> Floats:
        return np.array([site.gain for site in self.sites])

    def compute_coverage(self, history: GasHistory) -> Floats:
        """Return θ by (class, row)."""
        adsorption, desorption, initial_coverage = np.array(
            [(site.adsorption, site.desorption, site.initial_coverage) for site in self.sites]
        ).T
        return solve_coverage(history, adsorption, desorption, initial_coverage, self.exponent, self.lead)

    def predict_readings(self, history: GasHistory) -> Floats:
        """Return the readings without noise."""
        trend = self.baseline + self.drift_per_s * history.elapsed_s
        return np.asarray(trend + self.gains @ self.compute_coverage(history))

    def shape_noise(self, white_noise: Floats) -> Floats:
        """Filter standard normal `white_noise` into an AR(1) process with `noise` and `noise_correlation`."""
        innovations = np.sqrt(1 - self.noise_correlation**2) * np.roll(white_noise, -1)
        step_maps = AffineMap(np.array(self.noise_correlation), innovations)
        return self.noise * compute_start_states(step_maps, white_noise[0])

    def apply_heater_offset(self, kelvin: float, offset: float) -> ChannelModel:
        """Return the model at `kelvin` + `offset`, with desorption following ν·exp(−E/kT)."""
        power = kelvin / (kelvin + offset)
        sites = [
            replace(site, desorption=_ATTEMPT_FREQUENCY_HZ * (site.desorption / _ATTEMPT_FREQUENCY_HZ) ** power)
            for site in self.sites
        ]
        return replace(self, sites=tuple(sites))

    def apply_variation(self, rng: np.random.Generator) -> ChannelModel:
        """Return the model of the same channel on another unit."""
        sites = []
        for site in self.sites:
            changes = {field: getattr(site, field) * rng.lognormal(0, std) for field, std in _UNIT_RELATIVE_STD.items()}
            sites.append(replace(site, **changes))
        return replace(self, sites=tuple(sites))


def solve_coverage(
    history: GasHistory, adsorption: Floats, desorption: Floats, initial_coverage: Floats, exponent: float, lead: float
) -> Floats:
    """Return θ by (class, row). Each time step starts at the previous row's concentration and ends at its own."""
    on_rate = adsorption[:, None] * history.concentration**exponent
    off_rate = desorption[:, None]
    lead_s = lead * history.max_lead_s
    previous_gas_maps, _ = solve_langmuir_step(np.roll(on_rate, 1, axis=1), off_rate, history.step_s - lead_s)
    current_gas_maps, _ = solve_langmuir_step(on_rate, off_rate, lead_s)
    step_maps = previous_gas_maps.append_map(current_gas_maps)
    step_maps.scale[:, history.is_restart] = 0
    step_maps.offset[:, history.is_restart] = initial_coverage[:, None]
    return step_maps(compute_start_states(step_maps, initial_coverage))
