import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

REPO_ROOT = Path(__file__).parents[1]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# By test file or directory name. If the library is missing, those tests are skipped and the others still run.
REQUIRED_LIBRARIES = {
    "sensorrobust_tflite": "ai_edge_litert",
    "test_xgboost.py": "xgboost",
    "test_lightgbm.py": "lightgbm",
    "sensorrobust_torch": "torch",
    "sensorrobust_onnx": "onnxruntime",
    "test_paper_studies.py": "torch",
}
LIBRARIES_WITHOUT_BUILD_AFTER_3_14 = ("onnxruntime", "ai_edge_litert")


def skip_if_library_missing(library):
    if find_spec(library):
        return
    if library in LIBRARIES_WITHOUT_BUILD_AFTER_3_14 and sys.version_info[:2] > (3, 14):
        pytest.skip(f"{library} has no build for this Python yet")
    pytest.skip(f"{library} is not installed")


class OptionalDependencyModule(pytest.Module):
    def collect(self):
        skip_if_library_missing(REQUIRED_LIBRARIES.get(self.path.name) or REQUIRED_LIBRARIES[self.path.parent.name])
        return super().collect()


def pytest_pycollect_makemodule(module_path, parent):
    if REQUIRED_LIBRARIES.keys() & {module_path.name, module_path.parent.name}:
        return OptionalDependencyModule.from_parent(parent, path=module_path)
    return None


@pytest.fixture(scope="session")
def skip_if_missing():
    """A function that skips the test, with the reason, if `library` is missing."""
    return skip_if_library_missing


@pytest.fixture(scope="session")
def strict_warning_options():
    """Hypothesis opts out of assertion rewriting, so a run inside this process warns that it is already imported."""
    return "-W", "error", "-W", "ignore:Module already imported so cannot be rewritten; hypothesis"


@pytest.fixture(scope="session")
def repo():
    return REPO_ROOT


@pytest.fixture(scope="session")
def reference_lstm():
    pytest.importorskip("torch")
    return REPO_ROOT / "examples" / "ozone" / "lstm.pt"


@pytest.fixture(scope="session")
def shared_data():
    data_directory = REPO_ROOT.parent / "shared" / "data"
    if not data_directory.is_dir():
        pytest.skip("the public data sets are not in ../shared/data; see CONTRIBUTING.md")
    return data_directory


@pytest.fixture
def copy_example(pytester):
    def copy_directory(name):
        shutil.copytree(REPO_ROOT / "examples" / name, pytester.path, dirs_exist_ok=True)
        return pytester.path

    return copy_directory


@pytest.fixture
def pytester(pytester, monkeypatch):
    # pytester unloads the modules that an in-process run imported, but numpy and torch cannot be imported twice.
    from _pytest.pytester import SysModulesSnapshot

    def unload_local_modules(snapshot):
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(pytester.path.parent)):
                del sys.modules[name]

    monkeypatch.setattr(SysModulesSnapshot, "restore", unload_local_modules)
    return pytester


@pytest.fixture
def make_recording_bench(tmp_path):
    """A factory for a Bench of `model` on a recording of `channels` and `targets`. `sensor` holds sensor options."""
    from pytest_sensorrobust import Bench, load_model, load_sensor

    def build_bench(model, channels, targets, sensor=None, **model_options):
        import pandas as pd

        if not isinstance(channels, pd.DataFrame):
            channels = pd.DataFrame(channels).add_prefix("s")
        targets = pd.DataFrame(targets).add_prefix("gas")
        pd.concat([channels, targets], axis=1).to_csv(tmp_path / "log.csv", index=False)
        columns = {"channels": list(channels), "target": list(targets)}
        return Bench(
            load_model(model, **model_options),
            load_sensor("recording", path=tmp_path / "log.csv", **columns, **sensor or {}),
        )

    return build_bench
