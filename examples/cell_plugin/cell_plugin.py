"""A simulated electrochemical CO cell. Its parameters are assumed, not measured."""

from dataclasses import dataclass

import numpy as np

from pytest_sensorrobust.plugin_api import (
    Operator,
    Sensor,
    SensorKind,
    SensorRobustError,
    Signals,
    Truth,
    hookimpl,
    parse_options,
)

SENSITIVITY = 50.0  # nA per ppm
ZERO_CURRENT = 20.0  # nA at 20 °C; it doubles every 10 K
FULL_SCALE = 10.0  # ppm
STEP_SECONDS = 3600.0

drying = Operator(name="drying", summary="The cell loses this fraction of its sensitivity", device=True, bounds=(0, 1))


@dataclass(frozen=True)
class Options:
    hours: int = 240
    spread: float = 0.03  # log-normal standard deviation of the sensitivity between units


class Cell(Sensor):
    """The working electrode outputs the gas response plus the zero current; the auxiliary only the zero current."""

    name = "cell"
    device_operators = frozenset({"drying"})

    def __init__(self, options, unit_index=0, profile=None):
        self.options = options
        self.unit_index = unit_index
        self.profile = profile
        if profile is None:
            hours = np.arange(options.hours)
            self.concentration_ppm = FULL_SCALE * np.sin(np.pi * hours / 17) ** 2
            self.temperature_celsius = 20 + 15 * np.sin(2 * np.pi * hours / 24)
        else:
            columns = profile.sample(STEP_SECONDS, {"CO": 0, "T": 20}, covariates=["T"])
            self.concentration_ppm, self.temperature_celsius = columns["CO"], columns["T"]
        time = STEP_SECONDS * np.arange(len(self.concentration_ppm))
        self.truth = Truth(names=("CO",), targets=self.concentration_ppm, target_unit="ppm", time=time)

    def read(self, device):
        rng = np.random.default_rng([self.seed, self.unit_index])
        gain = 1  # Unit 0 is the nominal unit.
        if self.unit_index > 0:
            gain = rng.lognormal(0, self.options.spread)
        response = np.outer(self.concentration_ppm, [SENSITIVITY * gain, 0]) * (1 - device.get("drying", 0))
        zero_current = ZERO_CURRENT * 2 ** ((self.temperature_celsius[:, None] - 20) / 10)
        return Signals(
            channels=("working", "auxiliary"),
            values=response + zero_current + rng.normal(0, 1, response.shape),
            span=np.full(2, SENSITIVITY * FULL_SCALE),
            covariates={"T": self.temperature_celsius},
        )

    def unit(self, number):
        return Cell(self.options, number, self.profile)

    def with_profile(self, profile):
        return Cell(self.options, self.unit_index, profile).with_seed(self.seed)


def load_cell(request):
    options = parse_options(Options, request.options, "[sensor]")
    if options.hours < 1 or options.spread < 0:
        raise SensorRobustError(
            "In [sensor], `hours` must be at least 1 and `spread` at least 0, "
            f"got hours={options.hours} and spread={options.spread}."
        )
    if request.profile and "hours" in request.options:
        raise SensorRobustError("In [sensor], the duration of `profile` sets the row count. Remove `hours`.")
    return Cell(options)


cell = SensorKind(name="cell", summary="A simulated electrochemical CO cell", load=load_cell)


@hookimpl
def sensorrobust_extensions():
    return [cell, drying]
