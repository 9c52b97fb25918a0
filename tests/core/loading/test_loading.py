import sys

import pytest

from pytest_sensorrobust import Bench, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust._loading.registry import Registry
from pytest_sensorrobust.operators import additive_drift
from pytest_sensorrobust.plugin_api import Metric, hookimpl, import_extra, import_object


def test_import_object_isolates_same_named_modules_by_directory(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "parts.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / "models.py").write_text("from parts import NAME\nTOKEN = object()")
    original_sys_path = sys.path.copy()
    assert [import_object("models:NAME", tmp_path / name) for name in ("one", "two", "one")] == ["one", "two", "one"]
    assert import_object("models:TOKEN", tmp_path / "one") is import_object("models:TOKEN", tmp_path / "one")
    assert sys.path == original_sys_path
    assert "parts" not in sys.modules


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.pt", {}, "Cannot read"),
        ("pointer.pt", {}, "Git LFS pointer"),
        ("empty.pt", {}, "is empty"),
        ("model.h5", {}, "No plugin loads"),
        ("nowhere:model", {}, "Cannot find the module"),
        ("user_models:predcit", {}, "Did you mean 'predict'"),
        ("user_models:NUMBER", {}, "not a model"),
        ("broken:predict", {}, "No module named 'absent'"),
        ("user_models:predict", {"windw": 3}, "Did you mean 'window'"),
        ("user_models:predict", {"window": 0}, "window"),
        ("user_models:predict", {"warmup": 3}, 'window = "full"'),
        ("user_models:predict", {"input_scaler": "user_models:predict"}, "no `transform`"),
        ("bare.toml", {}, r"\[model\] table"),
    ],
)
def test_load_model_reports_cause_of_failure(tmp_path, monkeypatch, source, options, message):
    monkeypatch.chdir(tmp_path)
    files = {
        "pointer.pt": "version https://git-lfs.github.com/spec/v1\n",
        "empty.pt": "",
        "model.h5": "x",
        "user_models.py": "NUMBER = 1\npredict = len",
        "broken.py": "import absent",
        "bare.toml": "path = 'x'",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SensorRobustError, match=message):
        load_model(source, **options)


def test_load_model_rejects_window_that_differs_from_file(reference_lstm):
    with pytest.raises(SensorRobustError, match="windows of 25"):
        load_model(reference_lstm, window=10)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [("graphen", {}, "Did you mean 'graphene'"), ("graphene", {"feature": "a:b"}, "Did you mean 'features'")],
)
def test_load_sensor_suggests_name_for_typo(kind, options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_sensor(kind, **options)


def build_plugin(*extensions):
    class Plugin:
        @hookimpl
        def sensorrobust_extensions(self):
            return extensions

    return Plugin()


def test_registry_rejects_duplicate_plugin_name():
    with pytest.raises(SensorRobustError, match="Two installed plugins are named 'acme'"):
        Registry([("acme", build_plugin()), ("acme", build_plugin())])


def test_registry_rejects_duplicate_metric_name():
    with pytest.raises(SensorRobustError, match="'core' and 'acme' both supply the Metric 'mae'"):
        Registry([("acme", build_plugin(Metric(name="mae", summary="", compute=lambda predictions, targets: 0)))])


def test_one_plugin_may_replace_p95_error():
    metric = Metric(name="p95_error", summary="", compute=lambda predictions, targets: 0)
    assert Registry([("acme", build_plugin(metric))]).get_extensions(Metric)["p95_error"] is metric
    with pytest.raises(SensorRobustError, match="both supply the Metric 'p95_error'"):
        Registry([("acme", build_plugin(metric)), ("other", build_plugin(metric))])


def test_import_extra_names_extra_to_install():
    with pytest.raises(SensorRobustError, match=r"install pytest-sensorrobust\[torch\]"):
        import_extra("not_installed_anywhere", "torch")


def test_network_can_import_sibling_module_during_inference(tmp_path, array_sensor):
    torch = pytest.importorskip("torch")
    network_source = """
import torch
class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
    def forward(self, x):
        from gains import GAIN
        return GAIN * x
"""
    for gain in (2, 3):
        directory = tmp_path / str(gain)
        directory.mkdir()
        (directory / "nets.py").write_text(network_source)
        (directory / "gains.py").write_text(f"GAIN = {gain}")
        (directory / "net.toml").write_text('[model]\npath = "net.pt"\nfactory = "nets:Net"')
        torch.save(torch.nn.Linear(1, 1).state_dict(), directory / "net.pt")
    benches = [Bench(tmp_path / name / "net.toml", array_sensor(range(1001), range(1001))) for name in "23"]
    assert [bench.evaluate().mae for bench in benches] == [500, 1000]
    assert [bench.evaluate(additive_drift(1)).mae for bench in benches] == [2500, 4000]


def test_import_object_isolates_namespace_packages_by_directory(tmp_path):
    """Fails if Python changes the private attribute that holds a namespace package's directories."""
    for name in ("one", "two"):
        (tmp_path / name / "nets").mkdir(parents=True)
        (tmp_path / name / "nets" / "small.py").write_text(f"NAME = {name!r}")
    assert [import_object("nets.small:NAME", tmp_path / name) for name in ("one", "two")] == ["one", "two"]
    assert "nets" not in sys.modules
