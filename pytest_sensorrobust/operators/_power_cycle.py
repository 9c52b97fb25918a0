"""A restart of the device. It changes no reading, so the pipeline implements it."""

from .._types.perturbation import Operator

power_cycle = Operator(
    name="power_cycle",
    summary="The device restarts after a fraction `level` of the scored time, and `warmup` applies again",
    bounds=(0, 1),
)
