import argparse
import collections
import datetime
import pickle
import zipfile
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, load_model

torch = pytest.importorskip("torch")


@pytest.fixture
def save_checkpoint(tmp_path):
    def save_file(contents, **options):
        torch.save(contents, tmp_path / "net.pt", **options)
        return tmp_path / "net.pt"

    return save_file


def add_prefix(prefix, weights):
    return {prefix + key: value for key, value in weights.items()}


def rewrite_pickle(path, old_bytes, new_bytes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old_bytes in members["net/data.pkl"]
    members["net/data.pkl"] = members["net/data.pkl"].replace(old_bytes, new_bytes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


LAYOUTS = {
    "top level": lambda weights: weights,
    "with scalars": lambda weights: {**weights, "epoch": 3},
    "nested keys": lambda weights: {"epoch": 3, "best": {"net": weights}, "loss": torch.tensor(0.1)},
    "in a list": lambda weights: [weights, 3],
    "nested prefixes": lambda weights: {"state_dict": add_prefix("model.module._orig_mod.", weights)},
    "compiled layer": lambda weights: {
        key.replace("cell.", "cell._orig_mod."): value for key, value in weights.items()
    },
    "duplicate weights": lambda weights: {
        "last": weights,
        "best": {key: value.clone() for key, value in weights.items()},
    },
    "metadata": lambda weights: {
        "model_state_dict": weights,
        "loss": np.float64(0.1),
        "means": np.arange(3, dtype=np.float32),
        "columns": np.array(["a", "b"], dtype=object),
        "args": argparse.Namespace(out=Path("runs"), data=PureWindowsPath("C:/data"), steps=np.int64(3)),
        "torch": torch.__version__,
        "when": datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
        "history": collections.defaultdict(list, loss=[0.3]),
        "random": np.random.get_state(),
    },
}


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_state_dict_loads_without_trust(
    layout, is_zip, networks, save_checkpoint, load_and_predict, call_network, windows
):
    network = networks.RecurrentNetwork()
    path = save_checkpoint(LAYOUTS[layout](network.state_dict()), _use_new_zipfile_serialization=is_zip)
    safe_globals_before = set(torch.serialization.get_safe_globals())
    np.testing.assert_allclose(
        load_and_predict(path, windows, factory=networks.RecurrentNetwork), call_network(network, windows), rtol=1e-6
    )
    assert set(torch.serialization.get_safe_globals()) == safe_globals_before


def test_gpu_training_checkpoint_loads_on_cpu(networks, save_checkpoint, load_and_predict, call_network, windows):
    network = networks.RecurrentNetwork(hidden_size=4)
    optimizer = torch.optim.Adam(network.parameters())
    network(torch.from_numpy(windows)).sum().backward()
    optimizer.step()
    path = save_checkpoint({"model": network.state_dict(), "optimizer": optimizer.state_dict()})
    rewrite_pickle(path, b"X\x03\x00\x00\x00cpu", b"X\x06\x00\x00\x00cuda:0")
    if not torch.cuda.is_available():
        with pytest.raises(RuntimeError, match="CUDA"):
            torch.load(path)
    actual = load_and_predict(path, windows, factory="user_networks:RecurrentNetwork", factory_args={"hidden_size": 4})
    np.testing.assert_allclose(actual, call_network(network, windows), rtol=1e-6)


def test_checkpoint_with_numpy_1_values_loads(networks, save_checkpoint, load_and_predict, windows):
    path = save_checkpoint(
        {"model": networks.RecurrentNetwork().state_dict(), "loss": np.float32(1), "mean": np.ones(2)}
    )
    rewrite_pickle(path, b"numpy._core.", b"numpy.core.")
    assert load_and_predict(path, windows, factory=networks.RecurrentNetwork).shape == (7, 1)


def test_legacy_format_needs_trust_only_for_modules(networks, save_checkpoint, load_and_predict, call_network, windows):
    network = networks.RecurrentNetwork()
    path = save_checkpoint(network.state_dict(), _use_new_zipfile_serialization=False)
    np.testing.assert_allclose(
        load_and_predict(path, windows, factory=networks.RecurrentNetwork), call_network(network, windows), rtol=1e-6
    )
    with pytest.raises(SensorRobustError, match="can run code"):
        load_model(save_checkpoint(network, _use_new_zipfile_serialization=False))


def test_legacy_format_preserves_views_and_dtypes(save_checkpoint, load_and_predict, call_network, windows):
    def build_network():
        return torch.nn.Sequential(torch.nn.BatchNorm1d(9), torch.nn.Linear(9, 2))

    network, shared_storage = build_network(), torch.rand(30)
    network[1].weight.data, network[1].bias.data = shared_storage[5:23].view(9, 2).T, shared_storage[-2:]
    path = save_checkpoint(network.state_dict(keep_vars=True), _use_new_zipfile_serialization=False)
    np.testing.assert_allclose(
        load_and_predict(path, windows[:, 0], factory=build_network), call_network(network, windows[:, 0]), atol=1e-6
    )


def test_factory_may_wrap_trained_network(networks, save_checkpoint, load_and_predict, call_network, windows):
    network = networks.RecurrentNetwork()
    actual = load_and_predict(
        save_checkpoint(network.state_dict()), windows, factory=lambda: torch.nn.Sequential(networks.RecurrentNetwork())
    )
    np.testing.assert_allclose(actual, call_network(network, windows), rtol=1e-6)


def test_loading_does_not_modify_factory_module(networks, save_checkpoint):
    factory_network = networks.RecurrentNetwork()
    weights_before = factory_network.head.weight.clone()
    load_model(save_checkpoint(networks.RecurrentNetwork().state_dict()), factory=lambda: factory_network)
    assert torch.equal(factory_network.head.weight, weights_before)


def test_float64_precision_is_preserved(networks, save_checkpoint, load_and_predict, call_network, windows):
    network, inputs = networks.RecurrentNetwork().double(), windows.astype(float)
    actual = load_and_predict(save_checkpoint(network.state_dict()), inputs, factory=networks.RecurrentNetwork)
    np.testing.assert_allclose(actual, call_network(network, inputs), rtol=1e-12)


def test_single_module_in_checkpoint_needs_no_factory(
    networks, save_checkpoint, load_and_predict, call_network, windows
):
    network = networks.RecurrentNetwork()
    path = save_checkpoint({"model": network, "criterion": torch.nn.MSELoss(), "epoch": 3})
    np.testing.assert_allclose(load_and_predict(path, windows, trust=True), call_network(network, windows), rtol=1e-6)
    with pytest.raises(SensorRobustError, match="holds 2 networks"):
        load_model(save_checkpoint({"model": network, "ema": networks.RecurrentNetwork()}), trust=True)


def test_state_dict_without_factory_is_rejected(networks, save_checkpoint):
    with pytest.raises(SensorRobustError, match=r"net.pt holds weights only.*--sensor-model-factory"):
        load_model(save_checkpoint(networks.RecurrentNetwork().state_dict()), trust=True)


CONFLICTING_LAYOUTS = {
    "'state_dict', 'ema'": lambda weights, other_weights: {"state_dict": weights, "ema": other_weights},
    "'model', 'average'": lambda weights, other_weights: (
        add_prefix("model.", weights) | add_prefix("average.", other_weights)
    ),
    "'model', 'swa'": lambda weights, other_weights: {
        "model": weights,
        "swa": {"n": torch.tensor(2), **add_prefix("module.", other_weights)},
    },
    "'model', 'ema.shadow'": lambda weights, other_weights: {
        "model": weights,
        "ema": {"shadow": list(other_weights.values())},
    },
    "'the top level', 'module'": lambda weights, other_weights: weights | add_prefix("module.", other_weights),
}


@pytest.mark.parametrize("labels", CONFLICTING_LAYOUTS)
def test_multiple_weight_sets_are_rejected(labels, networks, save_checkpoint):
    path = save_checkpoint(
        CONFLICTING_LAYOUTS[labels](networks.RecurrentNetwork().state_dict(), networks.RecurrentNetwork().state_dict())
    )
    with pytest.raises(SensorRobustError, match=r"several sets of weights|unexpected keys"):
        load_model(path, factory=networks.RecurrentNetwork)


@pytest.mark.parametrize(
    ("trained_options", "factory_args", "message"),
    [
        ({"layer_count": 2}, {}, "unexpected keys cell.weight_ih_l1"),
        ({}, {"layer_count": 2}, "missing keys cell.weight_ih_l1"),
        ({"hidden_size": 4}, {}, r"cell.weight_ih_l0 has shape \(16, 9\) in net.pt, and \(24, 9\).*factory_args"),
        ({}, {"hidden": 3}, "The factory raised TypeError.*hidden"),
    ],
)
def test_mismatched_factory_error_names_cause(trained_options, factory_args, message, networks, save_checkpoint):
    with pytest.raises(SensorRobustError, match=message):
        load_model(
            save_checkpoint(networks.RecurrentNetwork(**trained_options).state_dict()),
            factory=networks.RecurrentNetwork,
            factory_args=factory_args,
        )


class CreatesFileOnLoad:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("options", [{}, {"pickle_protocol": 4}, {"_use_new_zipfile_serialization": False}])
def test_untrusted_checkpoint_runs_no_code(options, networks, save_checkpoint, tmp_path):
    path = save_checkpoint(
        {"model": networks.RecurrentNetwork().state_dict(), "note": CreatesFileOnLoad(tmp_path / "marker")}, **options
    )
    with pytest.raises(SensorRobustError, match=r"^net.pt is a checkpoint that holds .* use trust=True\.$"):
        load_model(path, factory=networks.RecurrentNetwork)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("module", [b"__main__", b"missing_module"])
def test_missing_class_error_names_module(module, networks, save_checkpoint):
    path = save_checkpoint(networks.RecurrentNetwork())
    rewrite_pickle(path, b"cuser_networks\n", b"c" + module + b"\n")
    with pytest.raises(SensorRobustError, match=f"class that cannot be imported.*{module.decode()}.*state_dict"):
        load_model(path, trust=True)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("kept_fraction", [0.02, 0.1, 0.5, 0.99])
def test_truncated_file_is_reported_as_truncated(kept_fraction, is_zip, networks, save_checkpoint):
    path = save_checkpoint(networks.RecurrentNetwork().state_dict(), _use_new_zipfile_serialization=is_zip)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept_fraction)])
    with pytest.raises(SensorRobustError, match=r"truncated or damaged: copy or save it again"):
        load_model(path, factory=networks.RecurrentNetwork)


def test_corrupt_weights_fail_checksum(networks, save_checkpoint):
    network = networks.RecurrentNetwork()
    path = save_checkpoint(network.state_dict())
    path.write_bytes(path.read_bytes().replace(network.head.weight.detach().numpy().tobytes(), bytes(24)))
    with pytest.raises(SensorRobustError, match="checksum"):
        load_model(path, factory=networks.RecurrentNetwork)


@pytest.mark.parametrize(
    ("data", "message"), [(pickle.dumps([1]), "Rename it to end in .pkl"), (b"<html>Sign in", "not a torch file")]
)
def test_non_torch_file_is_rejected(data, message, tmp_path):
    (tmp_path / "net.pt").write_bytes(data)
    with pytest.raises(SensorRobustError, match=message):
        load_model(tmp_path / "net.pt", trust=True)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("order", [1, -1])
def test_weights_load_across_weight_norm_implementations(
    order, save_checkpoint, load_and_predict, call_network, windows
):
    saved_weight_norm, factory_weight_norm = (torch.nn.utils.weight_norm, torch.nn.utils.parametrizations.weight_norm)[
        ::order
    ]
    network = torch.nn.Sequential(saved_weight_norm(torch.nn.Linear(9, 2)))
    for tensor in network.parameters():
        torch.nn.init.normal_(tensor)
    actual = load_and_predict(
        save_checkpoint(network.state_dict()),
        windows[:, 0],
        factory=lambda: torch.nn.Sequential(factory_weight_norm(torch.nn.Linear(9, 2))),
    )
    np.testing.assert_allclose(actual, call_network(network, windows[:, 0]), atol=1e-5)
