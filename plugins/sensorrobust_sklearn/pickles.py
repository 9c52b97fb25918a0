"""Load joblib and pickle files."""

import zipfile
from pathlib import Path

import joblib

from pytest_sensorrobust.plugin_api import ModelRequest, SensorRobustError


def load_pickle(path: Path, request: ModelRequest) -> object:
    """Return the object in the file. Joblib's loader reads plain pickles too."""
    with path.open("rb") as file:
        if file.read(4) == b"PK\x03\x04":
            with zipfile.ZipFile(file) as archive:
                if "schema.json" in archive.namelist():
                    library, suffix = "skops", ".skops"
                else:
                    library, suffix = "torch", ".pt"
            raise SensorRobustError(
                f"{path.name} is a zip archive in the format of {library}, not a pickle. Rename it to end in {suffix}."
            )
        request.require_trust(path, "a pickle")
        return joblib.load(path)
