import shutil
import tomllib

import pytest

from pytest_sensorrobust import load_sensor
from pytest_sensorrobust._cli.main import main


@pytest.fixture
def example_directory(copy_example, shared_data):
    directory = copy_example("twin")
    shutil.copy(shared_data / "nanotube-no2/no2.csv", directory)
    return directory


def test_example_fits_twin_and_passes_checks(example_directory, pytester):
    assert not main(["fit", "no2.sensor.toml", "-o", "twin.toml", "--plot", "fit.png"])
    r2 = tomllib.loads((example_directory / "twin.toml").read_text())["holdout_r2"]
    assert list(r2) == ["r_low", "r_mid", "r_high"]
    assert min(r2.values()) >= 0.95
    assert (example_directory / "fit.png").is_file()
    pytester.runpytest().assert_outcomes(passed=3)


def test_example_fails_without_baseline_features(example_directory, pytester):
    spec = example_directory / "no2.sensor.toml"
    spec.write_text(spec.read_text().replace("features =", "# features ="))
    assert not main(["fit", "no2.sensor.toml", "-o", "twin.toml"])
    result = pytester.runpytest()
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*site_blocking*"])


def test_twin_units_and_training_sensor_expose_recording_user_features(example_directory):
    assert not main(["fit", "no2.sensor.toml", "-o", "twin.toml"])
    twin, expected = load_sensor("twin", path="twin.toml"), load_sensor("no2.sensor.toml").user_features
    assert expected is not None
    assert [sensor.user_features for sensor in (twin, twin.unit(1), twin.training())] == [expected] * 3
