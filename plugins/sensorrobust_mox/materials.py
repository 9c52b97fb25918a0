"""The ten sensors and their ageing curves.

The growth of each baseline by day 51 and the response ranges are the paper's. Every other number is assumed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_sensorrobust.plugin_api import Floats, SensorRobustError

SESSION_DAYS = (1, 2, 6, 8, 26, 30, 37, 51)
LAST_DAY = SESSION_DAYS[-1]
REFERENCE_PPM = 300.0
_TIME_CONSTANT_DAYS = 30.0


@dataclass(frozen=True, kw_only=True)
class Material:
    """The parameters common to all replicas of one sensor type."""

    name: str
    is_p_type: bool = False
    """Ethanol raises the resistance of a p-type oxide, and lowers that of an n-type one."""
    celsius: float
    half_saturation_ppm: float
    response_s: float
    recovery_s: float


@dataclass(frozen=True)
class Replica:
    """One sensor of the array."""

    material: Material
    serial_number: int
    initial_ohms: float
    baseline_growth: float
    """The baseline on day 51 divided by that on day 1."""
    responses: tuple[float, ...]
    """ΔR/R0 in 300 ppm of ethanol, on each of `SESSION_DAYS`."""
    stable_until_day: int = 1

    @property
    def name(self) -> str:
        return f"{self.material.name}_{self.serial_number}"

    def compute_baseline_factor(self, day: float | Floats) -> Floats:
        """Return the baseline on `day` divided by that on day 1. Its logarithm settles exponentially."""
        elapsed_days = np.maximum(np.asarray(day, dtype=float) - self.stable_until_day, 0)
        total_days = LAST_DAY - self.stable_until_day
        progress = np.expm1(-elapsed_days / _TIME_CONSTANT_DAYS) / np.expm1(-total_days / _TIME_CONSTANT_DAYS)
        return np.asarray(self.baseline_growth**progress)

    def compute_log_response(self, day: float | Floats) -> Floats:
        """Return ln(R/R0) at the end of an exposure to 300 ppm of ethanol on `day`."""
        response = np.interp(day, SESSION_DAYS, self.responses)
        if self.material.is_p_type:
            return np.asarray(np.log1p(response))
        return np.asarray(np.log1p(-response))


def group_by_material(names: Sequence[str], replicas: Sequence[Replica]) -> dict[str, tuple[str, ...]]:
    """Group `names`, one for each of `replicas`, by the name of the material."""
    groups: dict[str, tuple[str, ...]] = {}
    for name, replica in zip(names, replicas, strict=True):
        groups[replica.material.name] = (*groups.get(replica.material.name, ()), name)
    return groups


_GOLD_FILM = Material(name="SnO2Au_RGTO", celsius=450, half_saturation_ppm=150, response_s=12, recovery_s=80)
_FILM = Material(name="SnO2_RGTO", celsius=450, half_saturation_ppm=150, response_s=15, recovery_s=90)
_GOLD_WIRE = Material(name="SnO2Au_NW", celsius=350, half_saturation_ppm=600, response_s=22, recovery_s=105)
_COPPER_WIRE = Material(
    name="CuO_NW", is_p_type=True, celsius=350, half_saturation_ppm=100, response_s=28, recovery_s=110
)

REPLICAS = {
    replica.name: replica
    for replica in (
        Replica(_GOLD_FILM, 1, 180e3, 1.0, (0.935, 0.938, 0.932, 0.936, 0.930, 0.937, 0.933, 0.939)),
        Replica(_GOLD_FILM, 2, 12e3, 1.0, (0.055, 0.060, 0.048, 0.052, 0.040, 0.045, 0.036, 0.042)),
        Replica(_GOLD_FILM, 3, 240e3, 1.5367, (0.900, 0.892, 0.910, 0.905, 0.930, 0.922, 0.940, 0.948), 8),
        Replica(_FILM, 1, 45e3, 2.58, (0.830, 0.822, 0.838, 0.834, 0.855, 0.848, 0.862, 0.857)),
        Replica(_FILM, 2, 60e3, 2.76, (0.850, 0.842, 0.856, 0.860, 0.872, 0.864, 0.878, 0.873)),
        Replica(_FILM, 3, 52e3, 2.76, (0.840, 0.846, 0.835, 0.848, 0.860, 0.868, 0.858, 0.870)),
        Replica(_GOLD_WIRE, 1, 900e3, 2.0537, (0.600, 0.612, 0.592, 0.606, 0.585, 0.618, 0.596, 0.632)),
        Replica(_GOLD_WIRE, 2, 700e3, 1.7644, (0.540, 0.530, 0.552, 0.536, 0.558, 0.528, 0.548, 0.572)),
        Replica(_COPPER_WIRE, 1, 8e3, 1.3028, (0.700, 0.740, 0.770, 0.540, 0.360, 0.183, 0.470, 0.300)),
        Replica(_COPPER_WIRE, 2, 11e3, 1.2455, (0.420, 0.430, 0.415, 0.425, 0.405, 0.418, 0.400, 0.410)),
    )
}


def validate_day_shift(last_day: int, level: float, subject: str, hint: str) -> None:
    """Raise if `early_life_drift(level)` moves `last_day` past `LAST_DAY`. `subject` and `hint` go in the message."""
    if last_day + level > LAST_DAY:
        raise SensorRobustError(
            f"early_life_drift({level:g}) would move {subject} {last_day} to day {last_day + level:g}, but ageing is "
            f"known only up to day {LAST_DAY}. Keep the level at or below {LAST_DAY - last_day}, {hint}."
        )
