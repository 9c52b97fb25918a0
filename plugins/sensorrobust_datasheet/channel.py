"""One channel's transfer function, and its variation between units."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError

type Values = Floats | float
"""One value for each row, or one for all rows."""


@dataclass(frozen=True, kw_only=True)
class ChannelModel:
    """The keys of `[sensor.channel.NAME]`, for one unit."""

    name: str
    baseline: float
    sensitivity: Mapping[str, float]
    reference: Mapping[str, float]
    t90: float
    """In seconds. 0 for no lag."""
    noise: float
    baseline_spread: float
    sensitivity_spread: float
    exponent: float | None

    @property
    def has_spread(self) -> bool:
        return bool(self.baseline_spread or (self.sensitivity_spread and any(self.sensitivity.values())))

    def get_reference(self, quantity: str) -> float:
        return self.reference.get(quantity, 0.0)

    def sample_unit(self, seed: Sequence[int]) -> ChannelModel:
        """Draw a baseline and sensitivities whose means are the nominal values."""
        baseline_score = create_rng(seed, self.name).standard_normal()
        if self.exponent is None:
            baseline = self.baseline + self.baseline_spread * baseline_score
        else:  # A resistance must stay positive.
            baseline = self.baseline * _compute_lognormal_factor(self.baseline_spread / self.baseline, baseline_score)
        sensitivity = {}
        for quantity, nominal_value in self.sensitivity.items():
            score = create_rng(seed, self.name, quantity).standard_normal()
            sensitivity[quantity] = nominal_value * _compute_lognormal_factor(self.sensitivity_spread, score)
        return replace(self, baseline=baseline, sensitivity=sensitivity)

    @np.errstate(over="ignore", invalid="ignore")  # Reported below, with the channel's name.
    def compute_reading(self, gases: Mapping[str, Values], covariates: Mapping[str, Values]) -> Values:
        """Return the reading without noise. `gases` are the concentrations after the lag."""
        if self.exponent is None:
            reading = self.baseline + self._sum_effects(covariates) + self._sum_effects(gases)
        else:
            gas_factor = np.power(self._compute_power_base(gases), -self.exponent)
            reading = self.baseline * gas_factor * np.exp(self._sum_effects(covariates))
        if not np.isfinite(reading).all():
            raise SensorRobustError(
                f"The reading of channel {self.name!r} overflows with sensitivity = {dict(self.sensitivity)} and "
                f"reference = {dict(self.reference)}. Give them in the units of the profile."
            )
        return reading

    def _sum_effects(self, quantities: Mapping[str, Values]) -> Values:
        total: Values = 0.0
        for name, values in quantities.items():
            total = total + self.sensitivity[name] * (values - self.get_reference(name))
        return total

    def _compute_power_base(self, gases: Mapping[str, Values]) -> Values:
        base: Values = 1.0
        for name, values in gases.items():
            base = base + self.sensitivity[name] * values
        if np.min(base) <= 0:
            negative_names = [name for name in gases if self.sensitivity[name] < 0]
            raise SensorRobustError(
                f"1 + Σ sensitivity × gas must be above 0 in channel {self.name!r}, got {np.min(base):g}. Lower the "
                f"concentration of {', '.join(negative_names)}. If every gas raises the resistance, use positive "
                "sensitivities and a negative `exponent`."
            )
        return base


def create_rng(seed: Sequence[int], *names: str) -> np.random.Generator:
    """Seed by name, so that adding or reordering channels or quantities changes no other random number."""
    return np.random.default_rng([*seed, *(zlib.crc32(name.encode()) for name in names)])


def _compute_lognormal_factor(standard_deviation: float, score: float) -> float:
    """Map the standard normal `score` to a log-normal factor with mean 1 and this `standard_deviation`."""
    log_variance = math.log1p(standard_deviation * standard_deviation)
    return math.exp(math.sqrt(log_variance) * score - log_variance / 2)
