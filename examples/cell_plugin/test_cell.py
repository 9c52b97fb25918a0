import numpy as np
import pytest
from cell_plugin import Cell, Options, cell

from pytest_sensorrobust import Profile
from pytest_sensorrobust.testing import check_sensor


def test_cell_satisfies_sensor_contract():
    check_sensor(cell, hours=48)


def test_profile_sets_gas_and_temperature():
    profile = Profile({"CO": [("500h", 4)], "T": [("500h", -10)]})
    readings = Cell(Options()).with_profile(profile).read({}).values
    assert readings.mean(axis=0) == pytest.approx([4 * 50 + 20 / 8, 20 / 8], abs=0.2)


def test_fully_dried_cell_outputs_only_zero_current():
    working, auxiliary = Cell(Options()).read({"drying": np.ones(2)}).values.T
    assert np.mean(working - auxiliary) == pytest.approx(0, abs=0.3)
