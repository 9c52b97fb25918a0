"""The keys of `[model]` that name additional files, or that belong to one format."""

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import SensorRobustError, load_model
from pytest_sensorrobust._cli.main import main

INPUTS = np.array([[0.0], [1], [2], [5]])


@pytest.fixture(autouse=True)
def model_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shipped.py").write_text(
        "from inner import predict\nfrom joblib import load\nscaler = load('s.joblib')"
    )
    (tmp_path / "inner.py").write_text("def predict(x): return x[:, 0]")
    joblib.dump(LinearRegression().fit(INPUTS, INPUTS), "line.joblib")
    joblib.dump(StandardScaler().fit(INPUTS), "s.joblib")
    return tmp_path


def get_file_names(model):
    return {role: [path.name for path in paths] for role, paths in model.files.items()}


def test_model_files_include_source_files():
    model = load_model("shipped:predict", input_scaler="shipped:scaler", factory="inner:predict")
    assert get_file_names(model) == {
        "model": ["shipped.py", "inner.py"],
        "input_scaler": ["shipped.py"],
        "factory": ["inner.py"],
    }


def test_original_inherits_window_and_trust_but_not_scaler():
    with pytest.raises(SensorRobustError, match=r"^`original`: line.joblib is a pickle.*trust=True"):
        load_model("inner:predict", original="line.joblib")
    model = load_model("inner:predict", original="line.joblib", window=3, input_scaler="s.joblib", trust=True)
    assert (model.original.name, model.original.window, model.original.input_scaler) == ("line.joblib", 3, None)
    assert get_file_names(model) == {
        "model": ["inner.py"],
        "input_scaler": ["s.joblib"],
        "original model": ["line.joblib"],
    }
    assert load_model("inner:predict").original is None


def test_original_in_toml_file_inherits_no_window(model_directory):
    (model_directory / "float.toml").write_text(
        '[model]\npath = "line.joblib"\ninput_scaler = "s.joblib"\noriginal = "float.toml"'
    )
    model = load_model("inner:predict", original="float.toml", window=3, trust=True)
    assert (model.original.window, model.original.original) == (None, None)
    assert get_file_names(model)["original input_scaler"] == ["s.joblib"]


def test_original_inherits_class_names_unless_they_already_match():
    integer_classifier, string_classifier = (
        LogisticRegression().fit(INPUTS, labels) for labels in ([0, 0, 1, 1], ["b", "b", "a", "a"])
    )
    assert load_model("inner:predict", classes=["b", "a"], original=integer_classifier).original.classes == ("b", "a")
    assert load_model("inner:predict", classes=["b", "a"], original=string_classifier).original.classes is None


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("line.joblib", {"function": "run"}, "line.joblib does not take `function`"),
        ("inner:predict", {"input_scale": 2}, "inner:predict does not take `input_scale`"),
        ("inner:predict", {"functoin": "run"}, "Did you mean 'function'"),
        ("inner:predict", {"causal": False}, '`causal` is for streaming algorithms. Add window = "full"'),
        ("inner:predict", {"layout": "features first"}, "Set `window`"),
        ("inner:predict", {"layout": "NCHW"}, "Bad value.*layout"),
    ],
)
def test_load_model_rejects_inapplicable_key(source, keys, message):
    with pytest.raises(SensorRobustError, match=message):
        load_model(source, trust=True, **keys)


@pytest.mark.parametrize(("name", "text"), [("settings.json", '{"units": 16}'), ("log.txt", "tree,co\n1,2\n3,4\n")])
def test_load_model_rejects_json_or_text_file_that_is_not_a_model(name, text, model_directory):
    (model_directory / name).write_text(text)
    with pytest.raises(SensorRobustError, match=f"^{name} is not a model.*`save_model`.*module:name"):
        load_model(name)


def test_inspect_treats_non_model_text_file_as_recording(model_directory, capsys):
    (model_directory / "log.txt").write_text("tree,ozone\n1,2\n3,4\n")
    assert not main(["inspect", "log.txt"])
    assert "ozone" in capsys.readouterr().out


@pytest.mark.parametrize(("original", "extra_keys"), [("./line.joblib", ""), ("co.toml", 'input_scaler = "s.joblib"')])
def test_load_model_rejects_original_that_is_the_same_model(original, extra_keys, model_directory):
    (model_directory / "co.toml").write_text(
        f'[model]\npath = "line.joblib"\noriginal = "{original}"\ntrust = true\n{extra_keys}'
    )
    with pytest.raises(SensorRobustError, match=r"`original` is co\.toml itself"):
        load_model("co.toml")


def test_load_model_rejects_same_toml_file_as_model_and_original(model_directory):
    (model_directory / "co.toml").write_text('[model]\npath = "inner:predict"')
    with pytest.raises(SensorRobustError, match=r"`original` is co\.toml itself"):
        load_model("co.toml", original="co.toml")
