import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, make_dataset, simulate
from pytest_sensorrobust.operators import additive_drift


def test_simulate_prefixes_duplicate_column_names(array_sensor):
    sensor = array_sensor([10, 20, 30], [1, 2, 3], names=("a",), covariates={"time": np.zeros(3)}, time=np.arange(3.0))
    assert simulate(sensor, additive_drift(0.1)).to_dict("list") == {
        "row_time": [0, 1, 2],
        "a": [12, 22, 32],
        "time": [0, 0, 0],
        "true_a": [1, 2, 3],
    }


def test_simulate_adds_unit_column_for_fleet(array_sensor):
    sensor = array_sensor([1, 2, 3], None, starts=(0, 2), units={"A": 0, "B": 2})
    assert simulate(sensor).unit.tolist() == ["A", "A", "B"]


def test_make_dataset_keeps_only_rows_with_every_target(array_sensor):
    dataset = make_dataset(array_sensor([1, 2, 3, 4], [[1, 1], [2, np.nan], [3, 3], [np.nan, 4]]), window=2)
    assert (dataset.inputs.tolist(), dataset.targets.tolist()) == ([[[2], [3]]], [[3, 3]])
    with pytest.raises(SensorRobustError, match="No row of array has every target"):
        make_dataset(array_sensor([1, 2], [[1, np.nan], [np.nan, 2]]))
