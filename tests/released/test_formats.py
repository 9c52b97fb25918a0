"""Files that earlier versions wrote, from simulated data, still load without loss. Never regenerate them."""

import json
import shutil
import tomllib
from pathlib import Path

import msgspec
import pytest

from pytest_sensorrobust import Bench, load_sensor, make_dataset, simulate
from pytest_sensorrobust._verdict.reference_report import read_report
from pytest_sensorrobust.operators import site_blocking
from sensorrobust_graphene.twin import twin_file

RELEASED_DIRECTORY = Path(__file__).parent


def assert_contains(loaded, stored):
    """Assert that `loaded` contains every value of `stored`, recursively. A later release may add fields."""
    if isinstance(stored, dict):
        for key in stored:
            assert_contains(loaded[key], stored[key])
    elif isinstance(stored, list):
        for loaded_item, stored_item in zip(loaded, stored, strict=True):
            assert_contains(loaded_item, stored_item)
    else:
        assert loaded == stored


@pytest.mark.parametrize("name", ["report.json", "fleet/report.json"])
def test_released_report_loads_all_stored_fields(name):
    path = RELEASED_DIRECTORY / name
    assert_contains(msgspec.to_builtins(read_report(path)), json.loads(path.read_text()))


def test_released_checkpoint_matches_its_report_at_every_point(pytester):
    pytest.importorskip("torch")
    for name in ("ozone.toml", "checkpoint.pt", "report.json"):
        shutil.copy(RELEASED_DIRECTORY / name, pytester.path)
    options = "--sensor-spec=ozone.toml", "--sensor-model=checkpoint.pt", "--sensor-compare=report.json"
    pytester.runpytest(*options).assert_outcomes(passed=2)
    assert Bench("checkpoint.pt", load_sensor(rows=400)).evaluate().mae == pytest.approx(4.868803, abs=1e-4)


def test_released_twin_loads_all_stored_fields_and_reproduces_its_signals():
    loaded, _ = twin_file.read_twin_file(RELEASED_DIRECTORY / "twin.toml")
    assert_contains(msgspec.to_builtins(loaded), tomllib.loads((RELEASED_DIRECTORY / "twin.toml").read_text()))
    twin = load_sensor("twin", path=RELEASED_DIRECTORY / "twin.toml")
    assert (len(simulate(twin)), twin.truth.is_training.sum()) == (600, 292)
    assert simulate(twin).falling.mean() == pytest.approx(955.911844)
    assert simulate(twin, site_blocking(0.2)).falling.mean() == pytest.approx(964.730259)


def test_released_twin_generates_distinct_training_data_per_unit():
    dataset = make_dataset(load_sensor("twin", path=RELEASED_DIRECTORY / "twin.toml").training(), units=2)
    first_unit, second_unit = dataset.inputs[:, 0].reshape(2, 292)
    assert 0 < abs(first_unit - second_unit).mean() < 50
