"""End-to-end pytest runs on model files."""

import json
import shutil
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

torch = pytest.importorskip("torch")

CHANNELS = [f"r{index}" for index in range(9)]
SPEC = """
[sensor]
kind = "recording"
path = "log.csv"
channels = ["r*"]
target = {target}

[check.drift]
perturb = {{ additive_drift = {{ levels = [0.0, 0.1] }} }}
require = {{ max_mae = {limit} }}
"""


@pytest.fixture
def recording(pytester, networks):
    shutil.copy(networks.__file__, pytester.path)
    table = pd.DataFrame(np.random.default_rng(0).normal(3, 2, size=(301, 9)).round(3), columns=CHANNELS)
    table["co"], table["no2"] = 50 + 4 * table["r0"], 200 - 30 * table["r1"]
    table.to_csv(pytester.path / "log.csv", index=False)
    return table


@pytest.fixture
def run_gate(pytester, strict_warning_options):
    def run_pytest(*arguments, model="", target='"co"', limit=1000):
        (pytester.path / "rig.sensor.toml").write_text(model + SPEC.format(target=target, limit=limit))
        return pytester.runpytest(*strict_warning_options, "--sensor-json=report.json", *arguments)

    return run_pytest


def read_mae_by_model(pytester):
    checks = json.loads((pytester.path / "report.json").read_text())["checks"]
    return {check["model"]: [point["metrics"]["mae"] for point in check["points"]] for check in checks}


def build_windows(rows):
    return np.stack([rows[start : start + 5] for start in range(len(rows) - 4)]).astype(np.float32, order="C")


def save_in_torch_formats(network, example):
    from safetensors.torch import save_file

    torch.save(network.state_dict(), "weights.pth")
    torch.save({"state_dict": torch.nn.DataParallel(network).state_dict(), "loss": np.float32(1)}, "last.ckpt")
    torch.save(network, "whole.pt")
    save_file(network.state_dict(), "weights.safetensors")
    joblib.dump(network, "pickled.joblib")
    torch.export.save(torch.export.export(network, (example,)), "exported.pt2")
    return ["weights.pth", "last.ckpt", "whole.pt", "weights.safetensors", "pickled.joblib", "exported.pt2"]


def save_as_onnx(network, example):
    torch.onnx.export(network, (example,), "fixed.onnx", verbose=False)
    torch.onnx.export(network, (example,), "dynamic.onnx", verbose=False, dynamic_shapes=[{0: "batch"}])
    return ["fixed.onnx", "dynamic.onnx"]


@pytest.mark.parametrize(("save", "runtime"), [(save_in_torch_formats, "torch"), (save_as_onnx, "onnxruntime")])
def test_all_formats_of_one_network_give_same_metrics(
    save, runtime, skip_if_missing, pytester, networks, recording, run_gate, call_network
):
    skip_if_missing(runtime)
    network = networks.RecurrentNetwork().eval()
    with warnings.catch_warnings(action="ignore"):
        file_names = save(network, torch.zeros(8, 5, 9))

    options = [
        "--sensor-trust-model",
        "--sensor-model-window=5",
        "--sensor-model-factory=user_networks:RecurrentNetwork",
    ]
    run_gate(*options, *(f"--sensor-model={name}" for name in file_names)).assert_outcomes(passed=len(file_names))

    rows = recording[CHANNELS].to_numpy()
    drifted = [rows + level * np.ptp(rows, axis=0) for level in (0, 0.1)]
    expected = [
        np.abs(call_network(network, build_windows(inputs))[:, 0] - recording["co"][4:]).mean() for inputs in drifted
    ]
    assert read_mae_by_model(pytester) == dict.fromkeys(file_names, pytest.approx(expected, rel=1e-5))


def test_model_spec_applies_both_scalers_to_two_gases(pytester, networks, recording, run_gate, call_network):
    network, rows, gases = (
        networks.ViewFromLenNetwork(),
        recording[CHANNELS].to_numpy(),
        recording[["co", "no2"]].to_numpy(),
    )
    release_directory = pytester.mkdir("release")
    shutil.move("user_networks.py", release_directory)
    torch.save(network.state_dict(), release_directory / "net.pt")
    skops.io.dump(StandardScaler().fit(recording[CHANNELS]), release_directory / "inputs.skops")
    joblib.dump(StandardScaler().fit(gases), release_directory / "target.joblib")
    (release_directory / "net.toml").write_text("""[model]
        path = "net.pt"
        factory = "user_networks:ViewFromLenNetwork"
        window = 5
        input_scaler = "inputs.skops"
        target_scaler = "target.joblib"
    """)
    scaled = call_network(network, build_windows((rows - rows.mean(axis=0)) / rows.std(axis=0)))
    expected = np.abs(scaled * gases.std(axis=0) + gases.mean(axis=0) - gases[4:]).mean(axis=0)
    options = {"target": '["co", "no2"]', "limit": 1000}

    untrusted_result = run_gate("--sensor-model=release/net.toml", **options)
    assert untrusted_result.ret != 0
    untrusted_result.stdout.fnmatch_lines(["*target.joblib is a pickle*--sensor-trust-model*"])

    run_gate("--sensor-model=release/net.toml", "--sensor-trust-model", **options).assert_outcomes(passed=1)
    assert read_mae_by_model(pytester)["release/net.toml"][:2] == pytest.approx(expected, rel=1e-5)
    options["limit"] = expected.mean()  # Between the two gases.
    run_gate("--sensor-model=release/net.toml", "--sensor-trust-model", **options).assert_outcomes(failed=1)


def test_dataframe_estimator_receives_columns_by_name(pytester, recording, run_gate):
    skops.io.dump(Ridge(alpha=0).fit(recording[["r5", "r0"]], recording["co"]), "ridge.skops")
    run_gate(model='[model]\npath = "ridge.skops"\n').assert_outcomes(passed=1)
    assert read_mae_by_model(pytester)["ridge.skops"] == pytest.approx([0, 0.4 * np.ptp(recording["r0"])], abs=1e-6)


def build_batch_norm_network():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.BatchNorm1d(45), torch.nn.Linear(45, 1))


def save_export(network):
    with Path("net.pt").open("wb") as file:
        torch.export.save(torch.export.export(network, (torch.rand(4, 5, 9),)), file)


INVALID_NETWORKS = {
    "time first": (
        lambda networks: torch.save(networks.RecurrentNetwork(batch_first=False), "net.pt"),
        "batch_first=True",
    ),
    "exported with time first": (
        lambda networks: save_export(networks.RecurrentNetwork(batch_first=False).eval()),
        "batch_first=True",
    ),
    "exported with dropout": (lambda networks: save_export(networks.RecurrentNetwork()), "training mode"),
    "exported with batch norm": (lambda networks: save_export(build_batch_norm_network()), "training mode"),
    "four features": (
        lambda networks: torch.save(networks.RecurrentNetwork(feature_count=4), "net.pt"),
        "takes 4 features",
    ),
}


@pytest.mark.parametrize("case", INVALID_NETWORKS)
def test_invalid_network_fails_with_cause(case, networks, recording, run_gate):
    save, expected_message = INVALID_NETWORKS[case]
    with warnings.catch_warnings(action="ignore"):
        save(networks)
    result = run_gate(model='[model]\npath = "net.pt"\nwindow = 5\ntrust = true\n')
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert expected_message in " ".join(result.stdout.str().split())


@pytest.mark.parametrize(
    ("save", "kind"),
    [
        (lambda network: torch.save(network, "net.pt"), "a whole torch module"),
        (save_export, "a torch.export program"),
    ],
)
def test_spec_trust_does_not_apply_to_command_line_model(save, kind, networks, recording, run_gate):
    with warnings.catch_warnings(action="ignore"):
        save(networks.RecurrentNetwork().eval())
    result = run_gate("--sensor-model=net.pt", model="[model]\nwindow = 5\ntrust = true\n")
    assert result.ret != 0
    result.stdout.fnmatch_lines([f"*net.pt is {kind}, which can run code*--sensor-trust-model*"])
