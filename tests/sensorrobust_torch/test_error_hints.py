"""Applying the hint of each error leads to the same predictions as calling the network directly."""

import importlib
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from pytest_sensorrobust import SensorRobustError

ROWS = np.random.default_rng(0).normal(size=(30, 9)).round(3)
WINDOWS = np.stack([ROWS[start : start + 5] for start in range(26)]).astype(np.float32)


@pytest.fixture
def assert_hint_resolves_error(make_recording_bench, call_network, networks, tmp_path, monkeypatch):
    """Return a function that expects an error, applies `fix`, and compares with a direct call of `network`.

    `fix` is a dict of model options, or a function that returns one. An option that is None is removed.
    """
    monkeypatch.chdir(tmp_path)

    def assert_resolved(source, message, fix, network, inputs=WINDOWS, **options):
        with pytest.raises(SensorRobustError, match=message):
            make_recording_bench(source, ROWS, range(30), **options).evaluate()
        if callable(fix):
            fix = fix()
        options |= fix
        options = {key: value for key, value in options.items() if value is not None}
        actual = make_recording_bench(options.pop("path", source), ROWS, range(30), **options).evaluate().predictions
        np.testing.assert_allclose(actual, call_network(network, inputs).ravel(), rtol=1e-4, atol=1e-5)

    return assert_resolved


def build_convolution():
    return nn.Sequential(nn.Conv1d(9, 1, 2), nn.AdaptiveAvgPool1d(1))


def test_factory_hints_resolve_weights_only_and_shape_errors(assert_hint_resolves_error, networks):
    network = networks.RecurrentNetwork(hidden_size=4)
    torch.save(network.state_dict(), "net.pt")
    options = {"factory": "user_networks:RecurrentNetwork", "factory_args": {"hidden_size": 4}}
    assert_hint_resolves_error("net.pt", 'factory = "module:name"', options, network, window=5)
    assert_hint_resolves_error(
        "net.pt", "`factory_args` passes them", options, network, window=5, factory=options["factory"]
    )


def test_trust_hint_resolves_untrusted_module(assert_hint_resolves_error, networks):
    network = networks.RecurrentNetwork()
    torch.save(network, "net.pt")
    assert_hint_resolves_error("net.pt", "use trust=True", {"trust": True}, network, window=5)


def test_save_hint_resolves_multiple_weight_sets(assert_hint_resolves_error, networks):
    network = networks.RecurrentNetwork()
    checkpoint = {"last": networks.RecurrentNetwork().state_dict(), "ema": network.state_dict()}
    torch.save(checkpoint, "net.pt")

    def apply_fix():
        torch.save(checkpoint["ema"], "ema.pt")
        return {"path": "ema.pt"}

    assert_hint_resolves_error(
        "net.pt",
        r"torch.save\(checkpoint\[KEY\], PATH\)",
        apply_fix,
        network,
        window=5,
        factory=networks.RecurrentNetwork,
    )


def test_suffix_hint_resolves_misnamed_pickle(assert_hint_resolves_error, networks, tmp_path):
    path = tmp_path / "net.pt"
    network = networks.RecurrentNetwork()
    path.write_bytes(pickle.dumps(network))
    assert_hint_resolves_error(
        path, r"end in \.pkl", lambda: {"path": path.rename("net.pkl")}, network, window=5, trust=True
    )


def test_layout_hint_resolves_convolution_shape_error(assert_hint_resolves_error):
    network, features_first = build_convolution(), {"layout": "features first"}
    assert_hint_resolves_error(network, 'layout = "features first"', features_first, network, WINDOWS.mT, window=5)
    assert_hint_resolves_error(network, "Set `window`", {"window": 5}, network, WINDOWS.mT, **features_first)
    program = torch.export.export(network.eval(), (torch.zeros(1, 9, 5),))
    assert_hint_resolves_error(program, 'layout = "features first"', features_first, network, WINDOWS.mT)


def test_remove_layout_hint_resolves_recurrent_shape_error(assert_hint_resolves_error, networks):
    network = networks.RecurrentNetwork()
    assert_hint_resolves_error(network, "remove `layout`", {"layout": None}, network, window=5, layout="features first")


def test_window_hint_resolves_missing_sequence_axis(assert_hint_resolves_error, networks):
    network = networks.RecurrentNetwork()
    assert_hint_resolves_error(network, "set `window`", {"window": 5}, network)


def test_flatten_hint_resolves_linear_shape_error(assert_hint_resolves_error):
    layer = nn.Linear(45, 1)
    flattened = nn.Sequential(nn.Flatten(), layer)
    assert_hint_resolves_error(
        layer, r"start the network with nn.Flatten\(\)", {"path": flattened}, flattened, window=5
    )


def test_batch_first_hint_resolves_time_first_network(assert_hint_resolves_error, networks):
    time_first_network, batch_first_network = networks.RecurrentNetwork(batch_first=False), networks.RecurrentNetwork()
    assert_hint_resolves_error(
        time_first_network, "use batch_first=True", {"path": batch_first_network}, batch_first_network, window=5
    )


def test_eval_hint_resolves_export_in_training_mode(assert_hint_resolves_error):
    network = nn.Sequential(nn.Flatten(), nn.Dropout(0.5), nn.Linear(45, 1))

    def export_network():
        return torch.export.export(network, (torch.zeros(2, 5, 9),))

    def apply_fix():
        network.eval()
        return {"path": export_network()}

    assert_hint_resolves_error(export_network(), r"Switch off dropout \(training mode\)", apply_fix, network)


def test_import_hint_resolves_missing_module(assert_hint_resolves_error, networks, tmp_path):
    network = networks.RecurrentNetwork()
    torch.save(network, "net.pt", _use_new_zipfile_serialization=False)
    path = tmp_path / "net.pt"
    path.write_bytes(path.read_bytes().replace(b"cuser_networks\n", b"cmissing_module\n"))

    def apply_fix():
        shutil.copy(networks.__file__, "missing_module.py")
        importlib.invalidate_caches()
        return {}

    assert_hint_resolves_error(path, "missing_module.*where pytest starts", apply_fix, network, window=5, trust=True)


def test_remove_window_hint_resolves_conflict_with_export(assert_hint_resolves_error):
    network = nn.Sequential(nn.Flatten(), nn.Linear(45, 1))
    assert_hint_resolves_error(
        torch.export.export(network, (torch.zeros(2, 5, 9),)), "Remove `window`", {"window": None}, network, window=3
    )


def test_full_window_accepts_causal_convolution_and_rejects_look_ahead(make_recording_bench, call_network):
    network = nn.Sequential(nn.ConstantPad1d((2, 0), 0), nn.Conv1d(9, 1, 3))
    actual = (
        make_recording_bench(network, ROWS, range(30), window="full", layout="features first").evaluate().predictions
    )
    np.testing.assert_allclose(actual, call_network(network, ROWS.T[None].astype(np.float32)).ravel(), atol=1e-5)
    with pytest.raises(SensorRobustError, match="looks ahead"):
        make_recording_bench(
            nn.Conv1d(9, 1, 3, padding=1), ROWS, range(30), window="full", layout="features first"
        ).evaluate()


@pytest.mark.parametrize("is_exported", [False, True])
def test_layer_axis_of_final_state_is_removed(is_exported, make_recording_bench, call_network, networks):
    class FinalStateNetwork(networks.RecurrentNetwork):
        def forward(self, inputs):
            return self.head(self.cell(inputs)[1][0])

    network = source = FinalStateNetwork().eval()
    if is_exported:
        with pytest.warns(match="_flat_weights"):
            source = torch.export.export(network, (torch.zeros(3, 5, 9),)).module()
    actual = make_recording_bench(source, ROWS, range(30), window=5).evaluate().predictions
    np.testing.assert_allclose(actual, call_network(network, WINDOWS).ravel(), atol=1e-5)


HANGING_SCRIPT = """
import signal, time, torch
from pytest_sensorrobust import Bench, load_sensor
from pytest_sensorrobust.operators import additive_drift

class HangingNetwork(torch.nn.Module):
    def forward(self, inputs):
        if inputs.min() > 50:
            print("hung", flush=True)
            while True:
                torch.ones(200, 200) @ torch.ones(200, 200)
        time.sleep(0.01)  # A fast network would run on the main thread.
        return inputs[:, 0]

signal.signal(signal.SIGINT, signal.default_int_handler)
Bench(HangingNetwork(), load_sensor("recording", path="log.csv", channels=["a"])).evaluate(additive_drift(100))
"""


def test_single_sigint_stops_hanging_network(tmp_path):
    (tmp_path / "log.csv").write_text("a\n" + "1\n2\n" * 600)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HANGING_SCRIPT], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.read(4) == "hung"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
