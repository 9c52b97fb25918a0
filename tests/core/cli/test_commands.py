import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import load_sensor, make_dataset
from pytest_sensorrobust._cli.main import main


@pytest.fixture
def run_cli(pytester, capsys):
    def run_command(*arguments, expected_status=0):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == expected_status
        captured = capsys.readouterr()
        return captured.err if expected_status else captured.out

    return run_command


def test_list_prints_supplier_of_each_extension(run_cli):
    rows = {tuple(line.split()[:2]) for line in run_cli("list").splitlines()}
    assert {
        ("mox", "mox"),
        ("datasheet", "datasheet"),
        ("additive_drift", "core"),
        ("mae", "core"),
        *((name, "core") for name in ("coverage", "field_score", "feature_share", "group_share", "share_shift")),
        ("skops", "sklearn"),
        ("excel", "recordings"),
    } <= rows


def test_simulate_writes_model_inputs_and_targets(run_cli):
    run_cli("simulate", "--split=train", "-o", "clean.csv")
    run_cli(
        "simulate", "--split=train", "--perturb", "additive_drift={levels=0.1, channels=['R1']}", "-o", "drifted.csv"
    )
    clean, drifted = pd.read_csv("clean.csv"), pd.read_csv("drifted.csv")
    dataset = make_dataset(load_sensor(split="train"))
    assert len(clean) == 11_391
    np.testing.assert_allclose(clean[list(dataset.feature_names)], dataset.inputs, atol=1e-12)
    np.testing.assert_allclose(clean.iloc[:, -1], dataset.targets)
    np.testing.assert_allclose(drifted["R1"] - clean["R1"], 0.1 * np.ptp(clean["R1"]))
    assert drifted["R0"].equals(clean["R0"])


def test_simulate_uses_seed_from_spec(run_cli, pytester):
    pytester.makefile(".toml", spec="[sensor]\nseed = 5\nrows = 9")
    run_cli("simulate", "spec.toml", "-o", "out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")["R0"], load_sensor(seed=5, rows=9).read({}).values[:, 0])


def test_simulate_escapes_formulas_and_never_overwrites_inputs(run_cli, pytester):
    pytester.makefile(".csv", log="=SUM(1),gas\n1,@air\n2,-1\n3,@air\n")
    options = 'path = "log.csv"\nchannels = ["=SUM(1)"]\ntarget = "gas"\ntask = "classification"'
    pytester.makefile(".toml", spec=f'[sensor]\nkind = "recording"\n{options}')
    run_cli("simulate", "spec.toml", "-o", "out.csv")
    assert pd.read_csv("out.csv").to_dict("list") == {"'=SUM(1)": [1, 2, 3], "gas": ["'@air", "-1", "'@air"]}
    for source in "log.csv", "spec.toml":
        assert "also uses" in run_cli("simulate", "spec.toml", "-o", source, "--force", expected_status=1)


def test_simulate_overwrites_only_empty_file_unless_forced(run_cli, pytester):
    output_path = pytester.makefile(".csv", out="")
    run_cli("simulate", "--set", "rows=5", "-o", output_path)
    assert "--force" in run_cli("simulate", "--set", "rows=7", "-o", output_path, expected_status=1)
    assert len(pd.read_csv(output_path)) == 5
    run_cli("simulate", "--set", "rows=7", "-o", output_path, "--force")
    assert len(pd.read_csv(output_path)) == 7


def test_train_overwrites_only_empty_file_unless_forced(run_cli, pytester, reference_lstm, monkeypatch):
    monkeypatch.setattr(
        "pytest_sensorrobust._cli.train.train_model", lambda name, path, **options: path.write_text("new")
    )
    empty_path, model_path = pytester.makefile(".pt", empty=""), reference_lstm.copy(pytester.path / "old.pt")
    assert "--force" in run_cli("train", "lstm", "-o", model_path, expected_status=1)
    assert model_path.read_bytes() == reference_lstm.read_bytes()
    run_cli("train", "lstm", "-o", empty_path)
    run_cli("train", "lstm", "-o", model_path, "--force")
    assert empty_path.read_text() == model_path.read_text() == "new"


def test_train_writes_model_that_passes_gate(run_cli, pytester):
    assert run_cli("train", "svr", "--set", "rows=4000", "--augment", "site_blocking=0.05") == "wrote svr.joblib\n"
    assert "exists" in run_cli("train", "svr", expected_status=1)
    assert "--trust" in run_cli("inspect", "svr.joblib", expected_status=1)
    pytester.makefile(".sensor.toml", c="[check.c]\nrequire = { min_r2 = 0 }")
    pytester.runpytest("--sensor-model=svr.joblib", "--sensor-trust-model").assert_outcomes(passed=1)


def test_inspect_prints_model_features_and_window(run_cli, reference_lstm):
    output = run_cli("inspect", reference_lstm)
    assert "features  R0, R1, R2," in output
    assert "window    25" in output


def test_init_writes_recording_spec_that_passes_once_target_is_set(run_cli, pytester):
    pytester.makefile(".csv", log="\n".join(["a,gas", *(f"{row},{row}" for row in range(50)), ""]))
    pytester.makepyfile(models="def model(x): return x[:, 0] + 5")
    run_cli("init", "log.csv")
    assert "exists" in run_cli("init", "log.csv", expected_status=1)
    assert pytester.runpytest("--sensor-model=models:model").ret == 1

    spec = pytester.path / "log.sensor.toml"
    spec.write_text(spec.read_text().replace('"gas",', "").replace('# target = ""', 'target = "gas"'))
    pytester.runpytest("--sensor-model=models:model").assert_outcomes(passed=3)
    assert "scored    50 rows" in run_cli("inspect", spec)


@pytest.mark.parametrize(("kind", "check_count"), [("graphene", 7), ("mox", 3)])
def test_init_writes_collectable_spec_for_simulator(run_cli, pytester, kind, check_count):
    run_cli("init", kind, "--model", 'my "best".pt')
    assert len(pytester.inline_genitems()[0]) == check_count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init", "grapheen"], "Did you mean 'graphene'"),
        (["inspect", "missing.csv"], "missing.csv"),
        (["simulate", "--perturb", "noise"], "NAME=VALUE"),
        (["simulate", "--perturb", "noise=[0, 1]"], "one level"),
        (["train", "mlp", "-o", "no/such/directory.pt"], "an existing directory"),
    ],
)
def test_invalid_arguments_print_one_line_error(run_cli, arguments, message):
    *_, line = run_cli(*arguments, expected_status=1).splitlines()
    assert line.startswith("sensorrobust: ")
    assert message in line
