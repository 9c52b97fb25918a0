import numpy as np
import pytest

from pytest_sensorrobust._pipeline.perturber import Perturber, read_signals


@pytest.fixture(scope="session")
def make_perturber(array_sensor):
    """By default: one channel 0…10 with a span of 10 that equals the target, and one row a minute."""

    def build_perturber(values=range(11), default_sensor=None, **sensor_options):
        defaults = {"targets": np.arange(len(values)), "span": [10], "time": 60.0 * np.arange(len(values))}
        sensor = array_sensor(values, **defaults | sensor_options)
        return Perturber(sensor, read_signals(sensor), default_sensor=default_sensor)

    return build_perturber


@pytest.fixture(scope="session")
def perturb(make_perturber):
    """A function that returns the first channel of `make_perturber`'s sensor under one perturbation."""

    def compute_values(perturbation, *arguments, **sensor_options):
        return make_perturber(*arguments, **sensor_options).compute_signals([perturbation]).values[:, 0]

    return compute_values
