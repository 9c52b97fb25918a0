import subprocess
import sys

import pytest

from pytest_sensorrobust import SensorRobustError, load_model


def test_loading_a_function_imports_no_model_library():
    code = """import sys, pytest_sensorrobust
pytest_sensorrobust.load_model(lambda inputs: inputs)
print({"torch", "sklearn", "onnxruntime", "joblib", "xgboost", "lightgbm", "ai_edge_litert"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("file_name", ["net.pt", "net.safetensors"])
def test_missing_torch_raises_one_line_install_hint(file_name, tmp_path, monkeypatch):
    (tmp_path / file_name).write_bytes(b"weights")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SensorRobustError, match=r"^This needs torch: install pytest-sensorrobust\[torch\]\.$"):
        load_model(tmp_path / file_name)


@pytest.mark.parametrize(
    ("file_name", "library", "extra"), [("net.onnx", "onnxruntime", "onnx"), ("net.tflite", "ai_edge_litert", "tflite")]
)
def test_missing_runtime_error_names_extra_and_supported_python(file_name, library, extra, tmp_path, monkeypatch):
    (tmp_path / file_name).write_bytes(b"graph")
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(SensorRobustError) as error_info:
        load_model(tmp_path / file_name)
    if sys.version_info[:2] == (3, 14):
        expected = f"This needs {library}: install pytest-sensorrobust[{extra}]."
    else:
        expected = (
            f"This needs {library}, which has no build for Python 3.{sys.version_info.minor} yet: "
            f"install pytest-sensorrobust[{extra}] on Python 3.14, and run the gate there."
        )
    assert str(error_info.value) == expected
