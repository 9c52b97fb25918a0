import json
import re
import zipfile

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_model

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore")  # For exporting. `load_and_predict` raises warnings as errors.


@pytest.fixture
def save_export(tmp_path):
    def save_program(network, shape):
        torch.export.save(torch.export.export(network.eval(), (torch.zeros(shape),)), tmp_path / "net.pt2")
        return tmp_path / "net.pt2"

    return save_program


@pytest.mark.parametrize(("cell", "batch_size"), [("LSTM", 1), ("GRU", 3)])
def test_export_with_len_sized_state_matches_network(
    cell, batch_size, networks, save_export, load_and_predict, call_network, windows
):
    network = networks.StateFromLenNetwork(cell=getattr(torch.nn, cell))
    actual = load_and_predict(save_export(network, (batch_size, 5, 9)), windows, trust=True)
    np.testing.assert_allclose(actual, call_network(network, windows), atol=1e-6)


def test_exported_module_is_not_modified(networks, load_and_predict, call_network, windows):
    network = networks.StateFromLenNetwork().eval()
    module = torch.export.export(network, (torch.zeros(1, 5, 9),)).module()
    code_before = module.code
    np.testing.assert_allclose(load_and_predict(module, windows), call_network(network, windows), atol=1e-6)
    assert module.code == code_before


def test_export_rejects_other_sample_shapes(networks, save_export, load_and_predict, windows):
    path = save_export(networks.ViewFromLenNetwork(), (1, 5, 9))
    with pytest.raises(SensorRobustError, match=r"does not allow samples of shape \(3, 9\)"):
        load_and_predict(path, windows[:, :3], trust=True)
    with pytest.raises(SensorRobustError, match=r"does not allow samples of shape \(5, 4\)"):
        load_and_predict(path, windows[:, :, :4], trust=True)
    with pytest.raises(SensorRobustError, match="Set `window`"):
        load_and_predict(path, windows[:, 0], trust=True)


def test_dynamically_quantised_module_runs_single_samples(networks, load_and_predict, call_network, windows):
    network = torch.ao.quantization.quantize_dynamic(
        networks.RecurrentNetwork().eval(), {torch.nn.LSTM, torch.nn.Linear}
    )
    expected = np.concatenate([call_network(network, window[None]) for window in windows])
    np.testing.assert_array_equal(load_and_predict(network, windows), expected)


def test_torchscript_error_suggests_working_export(
    networks, load_and_predict, call_network, windows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("net.pt", "w") as archive:
        for name in ("data.pkl", "constants.pkl", "code/__torch__.py", "version"):
            archive.writestr(f"net/{name}", "")
    with pytest.raises(SensorRobustError, match=r"^net.pt is TorchScript.*torch.export.*ONNX\.$") as error_info:
        load_model("net.pt")
    network = networks.ViewFromLenNetwork()
    suggested_code = re.search(r"with (torch.*\)), or", str(error_info.value))[1]
    exec(suggested_code, {"torch": torch, "model": network, "example": torch.zeros(2, 5, 9)})
    np.testing.assert_allclose(
        load_and_predict("model.pt2", windows, trust=True), call_network(network, windows), atol=1e-6
    )


def test_export_from_other_torch_version_loads_or_names_version(networks, save_export):
    path = save_export(networks.ViewFromLenNetwork(), (2, 5, 9))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def rewrite_metadata(**changes):
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in members.items():
                if name.endswith("/model.json"):
                    data = json.dumps(json.loads(data) | changes)
                archive.writestr(name, data)

    rewrite_metadata(torch_version="2.9.1")
    assert load_model(path, trust=True).window == 5
    rewrite_metadata(torch_version="2.9.1", schema_version={"major": 3, "minor": 1})
    with pytest.raises(
        SensorRobustError, match=r"exported by torch 2\.9\.1, and the installed version is .*export it again"
    ):
        load_model(path, trust=True)


@pytest.mark.parametrize(
    "batch_size", [1, 4, 16, torch.export.Dim("batch"), torch.export.Dim("batch", min=3, max=5)], ids=str
)
def test_export_runs_within_allowed_batch_sizes(
    batch_size, networks, load_and_predict, call_network, windows, tmp_path
):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(45, 2)).eval()
    if isinstance(batch_size, int):
        program = torch.export.export(network, (torch.zeros(batch_size, 5, 9),))
    else:
        program = torch.export.export(network, (torch.zeros(4, 5, 9),), dynamic_shapes=[{0: batch_size}])
    torch.export.save(program, tmp_path / "net.pt2")
    for source in (tmp_path / "net.pt2", program, program.module()):
        np.testing.assert_allclose(
            load_and_predict(source, windows, trust=True), call_network(network, windows), atol=1e-6
        )
    model = load_model(tmp_path / "net.pt2", trust=True)
    assert (model.window, model.predictor.feature_count) == (5, 9)


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("name", ["StateFromLenNetwork", "ViewFromLenNetwork"])
def test_fixed_batch_export_is_vectorised(name, batch_size, networks, call_network):
    network, chunk = getattr(networks, name)().eval(), torch.randn(50, 5, 9).numpy()
    predictor = load_model(torch.export.export(network, (torch.zeros(batch_size, 5, 9),))).predictor
    np.testing.assert_allclose(predictor.predict(chunk), call_network(network, chunk), atol=1e-6)
    matmul_counts = []
    for samples in (chunk[:8], chunk[:48]):
        with torch.profiler.profile() as profile:
            predictor.predict(samples)
        matmul_counts.append(sum(event.name in ("aten::addmm", "aten::mm") for event in profile.events()))
    assert 0 < matmul_counts[0] == matmul_counts[1]


def test_batch_dependent_export_keeps_its_batch_size(load_and_predict):
    class CentringNetwork(torch.nn.Module):
        def forward(self, inputs):
            return inputs[:, -1, 0] - inputs[:, :, 0].mean()

    chunk = torch.randn(50, 5, 9, generator=torch.Generator().manual_seed(0)).numpy()
    actual = load_and_predict(torch.export.export(CentringNetwork(), (torch.zeros(1, 5, 9),)), chunk)
    np.testing.assert_allclose(actual, chunk[:, -1, 0] - chunk[:, :, 0].mean(axis=1), atol=1e-6)


def test_rows_do_not_interact_under_drift():
    class BatchMaxNetwork(torch.nn.Module):
        def forward(self, inputs):
            return torch.where(inputs.max() > 100, -1, inputs[:, -1, 0])

    predictor = load_model(torch.export.export(BatchMaxNetwork(), (torch.zeros(1, 5, 9),))).predictor
    chunk = np.arange(50, dtype=np.float32).repeat(45).reshape(50, 5, 9)
    assert predictor.predict(chunk).tolist() == list(range(50))
    assert predictor.predict(chunk + 60).tolist() == [*range(60, 101), *[-1] * 9]


def test_time_first_export_is_rejected(networks, load_and_predict, windows):
    class TimeFirstNetwork(torch.nn.Module):
        def forward(self, inputs):
            return inputs.sum(dim=0)

    with pytest.raises(SensorRobustError, match="first axis must be the batch"):
        load_and_predict(torch.export.export(TimeFirstNetwork(), (torch.zeros(5, 1, 9),)), windows[:, :1])


def test_export_with_two_inputs_is_rejected():
    program = torch.export.export(torch.nn.Bilinear(9, 2, 1), (torch.zeros(1, 9), torch.zeros(1, 2)))
    with pytest.raises(SensorRobustError, match=r"has inputs of shape \(1, 9\), \(1, 2\). Export it with one input"):
        load_model(program)


@pytest.mark.parametrize("form", ["module", "export"])
def test_buffer_modified_by_call_is_restored(form, networks, windows):
    forms = {
        "module": lambda network: network,
        "export": lambda network: torch.export.export(network, (torch.zeros(2, 5, 9),)),
    }
    predictor = load_model(forms[form](networks.CallCountingNetwork())).predictor
    for _ in range(2):
        np.testing.assert_array_equal(predictor.predict(windows), windows[:, -1, 0] + 1)
