import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust._cli.main import main

# (gain, adsorption, desorption) for each site class.
SITES = {"falling": [(-120, 4e-4, 0.03), (-60, 2e-5, 8e-4)], "rising": [(50, 2e-4, 0.01)]}


def simulate_response(seconds, ppb, sites):
    """Solve the adsorption equation row by row, independently of the twin's code."""
    response = np.zeros(len(seconds))
    for gain, adsorption, desorption in sites:
        coverage = 0
        for row in range(1, len(seconds)):
            rate = adsorption * ppb[row] + desorption
            equilibrium = adsorption * ppb[row] / rate
            coverage = equilibrium + (coverage - equilibrium) * np.exp(-rate * (seconds[row] - seconds[row - 1]))
            response[row] += gain * coverage
    return response


def make_table(row_count=600, hold_rows=25, sites=SITES):
    """Return irregularly sampled concentration steps, on a baseline of 1000 with white noise of 0.3."""
    rng = np.random.default_rng(0)
    seconds = np.cumsum(rng.integers(5, 16, row_count))
    ppb = np.repeat(np.resize([0, 30, 0, 100, 10, 60, 0], row_count // hold_rows), hold_rows).astype(float)
    channels = {
        name: 1000 + simulate_response(seconds, ppb, channel_sites) + rng.normal(0, 0.3, row_count)
        for name, channel_sites in sites.items()
    }
    time = pd.Timestamp("2024-05-01") + pd.to_timedelta(seconds, unit="s")
    return pd.DataFrame({"time": time, "ppb": ppb, **channels})


@dataclass
class TwinProject:
    """A directory with a recording, its spec and its twin file."""

    directory: Path
    sites = SITES
    simulate_response = staticmethod(simulate_response)
    make_table = staticmethod(make_table)

    def __post_init__(self):
        self.csv_path, self.spec_path, self.twin_path = (
            self.directory / name for name in ("log.csv", "log.sensor.toml", "twin.toml")
        )

    def write_recording(self, table, channels=("falling", "rising"), sensor_keys='target = "ppb"\ntime = "time"'):
        table.to_csv(self.csv_path, index=False)
        self.spec_path.write_text(
            f'[sensor]\nkind = "recording"\npath = "log.csv"\nchannels = {list(channels)}\n{sensor_keys}\n'
        )
        return self

    def run_fit(self, *arguments):
        return main(["fit", str(self.spec_path), *map(str, arguments)])

    def fit_twin(self):
        assert not self.run_fit("-o", self.twin_path)
        return self.read_twin_tables()

    def read_twin_tables(self):
        return tomllib.loads(self.twin_path.read_text())


@pytest.fixture
def project(tmp_path):
    return TwinProject(tmp_path)


@pytest.fixture(scope="session")
def fitted_project(tmp_path_factory):
    sensor_keys = 'target = "ppb"\ntime = "time"\ncovariates = ["RH"]\ntrained_until = 2024-05-01T00:50:00'
    project = TwinProject(tmp_path_factory.mktemp("fitted")).write_recording(
        make_table().assign(RH=[40.0, 50.0] * 300), sensor_keys=sensor_keys
    )
    project.fit_twin()
    return project
