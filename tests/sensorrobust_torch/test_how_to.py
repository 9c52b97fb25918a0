"""Follow docs/your-own-model.md with an LSTM and two scalers trained on real data."""

import json
import re
import runpy
import shlex
import shutil

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust._cli.main import main

torch = pytest.importorskip("torch")


def train_network(network_class):
    """Save the checkpoint and both scalers. Return the number of scorable test rows, and the MAE on them."""
    log = pd.read_csv("AirQualityUCI.csv", sep=";", decimal=",", na_values=[-200]).dropna(subset="Date")
    is_early = (pd.to_datetime(log["Date"] + log["Time"], format="%d/%m/%Y%H.%M.%S") < "2004-05-09 18:00").to_numpy()
    inputs, target = log.filter(regex="^PT08|^T$|^RH$"), log[["CO(GT)"]]
    input_scaler, target_scaler = StandardScaler().fit(inputs[is_early]), StandardScaler().fit(target[is_early])
    windows = torch.tensor(input_scaler.transform(inputs)).float().unfold(0, 6, 1).transpose(1, 2)
    targets = torch.tensor(target_scaler.transform(target)).float()[5:]
    is_complete = (windows.isfinite().all(dim=(1, 2)) & targets[:, 0].isfinite()).numpy()
    training_mask, test_mask = is_complete & is_early[5:], is_complete & ~is_early[5:]

    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = network_class(16)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        loss = (network(windows[training_mask]) - targets[training_mask]).square().mean()
        loss.backward()
        optimizer.step()
    checkpoint = {"model": network.state_dict(), "optimizer": optimizer.state_dict(), "loss": np.float64(loss.item())}
    torch.save(checkpoint, "co.pt")
    joblib.dump(input_scaler, "inputs.joblib")
    joblib.dump(target_scaler, "target.joblib")
    return test_mask.sum(), (
        network(windows[test_mask]) - targets[test_mask]
    ).abs().mean().item() * target_scaler.scale_[0]


def test_how_to_produces_documented_verdict(pytester, repo, shared_data):
    page = (repo / "docs" / "your-own-model.md").read_text(encoding="utf-8")
    shutil.copy(shared_data / "air-quality" / "AirQualityUCI.csv", pytester.path)
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language == "python":
            (pytester.path / "models.py").write_text(block)
            row_count, mae = train_network(runpy.run_path("models.py")["CoNet"])
        elif language == "toml":
            (pytester.path / "co.sensor.toml").write_text(block)
        elif block.startswith("sensorrobust"):
            assert not main(shlex.split(block)[1:])
        elif block == "pytest\n":
            result = pytester.runpytest("--sensor-json=report.json")
        else:
            documented_values = {line.split()[0]: float(line.split()[3]) for line in block.splitlines()[1:]}

    clean, drift = json.loads((pytester.path / "report.json").read_text())["checks"]
    assert (result.ret, clean["passed"], drift["passed"], clean["rows"]) == (1, True, False, row_count)
    assert clean["points"][0]["metrics"]["mae"] == pytest.approx(mae, rel=1e-5)
    worst_mae_ratio = max(point["metrics"]["mae_ratio"] for point in drift["points"])
    assert documented_values == pytest.approx({"clean": mae, "offset_drift": worst_mae_ratio}, rel=0.03)
