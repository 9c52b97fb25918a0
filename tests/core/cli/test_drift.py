"""`sensorrobust drift` and the ranges of `init`, on recordings with a known drift."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import load_sensor
from pytest_sensorrobust._analyses.units.temporal_drift import measure_temporal_drift
from pytest_sensorrobust._cli.main import main

ROW_COUNT = 960
IS_SECOND_HALF = np.arange(ROW_COUNT) >= ROW_COUNT // 2
TIME = pd.date_range("2026-01-01", periods=ROW_COUNT, freq="h")
GAS = np.tile(np.linspace(0, 10, 24), ROW_COUNT // 24)
NOISE = np.random.default_rng(0).normal(0, 0.01, ROW_COUNT)
SENSOR_TOML = '[sensor]\nkind = "recording"\npath = "log.csv"\nchannels = ["a"]\ntime = "time"\n'
TRAINED_UNTIL_TOML = "trained_until = 2026-01-21T00:00:00\n"
TARGET_TOML = 'target = "gas"\n'


@pytest.fixture
def run_drift(pytester, capsys):
    def run_command(sensor_keys, *arguments, expected_status=0, **columns):
        pd.DataFrame({"time": TIME, "gas": GAS} | columns).to_csv("log.csv", index=False)
        pytester.makefile(".toml", spec=SENSOR_TOML + sensor_keys)
        assert main(["drift", "spec.toml", *arguments]) == expected_status
        return "".join(capsys.readouterr())

    return run_command


def parse_suggested_ranges(text):
    checks = tomllib.loads(text[text.index("# Checks to paste") :]).get("check", {})
    return {name: {key: entry["range"] for key, entry in check["perturb"].items()} for name, check in checks.items()}


def test_drift_recovers_offset_and_gain_as_operator_levels(run_drift):
    output = run_drift(
        TARGET_TOML + TRAINED_UNTIL_TOML + "baseline = 100\n",
        a=100 + GAS * (1 - 0.195 * IS_SECOND_HALF) + 2.45 * IS_SECOND_HALF + NOISE,
    )
    assert parse_suggested_ranges(output) == {
        "measured_drift": {"additive_drift": [0, 0.25], "multiplicative_drift": [-0.2, 0]}
    }
    assert "clear" in output
    assert "unsure" not in output


def test_drift_reports_gain_far_from_baseline_as_offset(run_drift):
    output = run_drift(TARGET_TOML + TRAINED_UNTIL_TOML, a=30_000 + (GAS - 5) * (1 + 0.19 * IS_SECOND_HALF) + NOISE)
    assert parse_suggested_ranges(output) == {"measured_drift": {"additive_drift": [-0.1, 0.1]}}
    assert "a *" in output


def test_drift_ignores_increased_gas_concentration(run_drift):
    gas = GAS * (1 + IS_SECOND_HALF)
    assert parse_suggested_ranges(run_drift(TARGET_TOML + TRAINED_UNTIL_TOML, gas=gas, a=gas + NOISE)) == {}
    assert parse_suggested_ranges(run_drift(TRAINED_UNTIL_TOML, a=np.maximum(GAS - 2, 0) * (1 + IS_SECOND_HALF))) == {}


def test_drift_flags_low_explained_variance(run_drift):
    output = run_drift(
        TARGET_TOML + TRAINED_UNTIL_TOML, a=GAS + IS_SECOND_HALF * np.random.default_rng(1).uniform(0, 10, ROW_COUNT)
    )
    assert "unsure: target and covariates explain only" in output
    assert "# based on levels marked as unsure" in output


def test_drift_flags_out_of_range_conditions(run_drift):
    gas = GAS + 5 * IS_SECOND_HALF
    assert "of its rows have new conditions" in run_drift(TARGET_TOML + TRAINED_UNTIL_TOML, gas=gas, a=gas**3 + NOISE)


def test_drift_without_target_reports_shift_with_low_confidence(run_drift):
    output = run_drift("", a=GAS + 2.5 * IS_SECOND_HALF)
    assert parse_suggested_ranges(output) == {"measured_drift": {"additive_drift": [0, 0.2]}}  # of a span of 12.5
    assert "unsure: without `target`" in output


def test_temporal_drift_has_low_false_positive_rate_on_noise(array_sensor):
    def detects_drift(seed):
        noise = np.random.default_rng(seed).standard_normal(ROW_COUNT)
        time_shifts = measure_temporal_drift(
            array_sensor(GAS + noise, GAS, time=TIME.to_numpy(), is_training=~IS_SECOND_HALF)
        )
        return time_shifts.significant_levels.additive.any()

    assert sum(map(detects_drift, range(40))) <= 5


def test_temporal_drift_detects_simulated_mox_ageing():
    time_shifts = measure_temporal_drift(load_sensor("mox", split="test", channels=["SnO2_RGTO_1"]))
    assert [start for _, start in time_shifts.cases] == [f"{(day - 1) * 86400:,} s" for day in (26, 37, 51)]
    assert time_shifts.has_training_reference
    assert (time_shifts.levels.additive > 0.3).all()
    assert time_shifts.significant_levels.additive[0, 0] > 0.3
    assert time_shifts.is_untested[:, 0].tolist() == [False, True, True]  # The later periods have only 21 exposures.


def build_fleet_columns(offsets):
    return {
        "time": np.tile(TIME, len(offsets)),
        "gas": np.tile(GAS, len(offsets)),
        "unit": np.repeat([f"${name}$" for name in "ABCDE"[: len(offsets)]], ROW_COUNT),
        "a": np.add.outer(offsets, GAS).ravel(),
    }


def test_drift_compares_units_with_trained_unit_and_suggests_runnable_check(run_drift, pytester):
    sensor_keys = TARGET_TOML + TRAINED_UNTIL_TOML + 'unit_id = "unit"\ntrained_units = ["$A$"]\n'
    output = run_drift(sensor_keys, "--plot", "drift.svg", **build_fleet_columns([0, -1, 1, 2, 3]))
    assert "5 units, compared side by side, against $A$" in output
    assert "+0.30" in output
    # 0.1 ± t(4) × s × √(1 + 1/5)
    assert parse_suggested_ranges(output)["unit_spread"] == {"additive_drift": pytest.approx([-0.27, 0.47], abs=0.04)}
    assert "Between units" in (pytester.path / "drift.svg").read_text()

    pytester.makepyfile(models="def model(x): return x[:, 0] + 0.5")
    pytester.makefile(".sensor.toml", gate=SENSOR_TOML + sensor_keys + output[output.index("# Checks to paste") :])
    pytester.runpytest("--sensor-model=models:model").stdout.fnmatch_lines(["*breaks max_mae_ratio*"])


def test_drift_with_two_units_reports_only_temporal_drift(run_drift):
    output = run_drift(TARGET_TOML + 'unit_id = "unit"\n', **build_fleet_columns([0, 1]))
    assert "Between units: not measured. Measuring unit variation requires three units" in output
    assert "Over time: " in output


def test_drift_rejects_short_recording_existing_plot_and_non_spec(run_drift, pytester):
    assert "too few rows" in run_drift("", expected_status=1, time=TIME[:20], gas=GAS[:20], a=GAS[:20])
    pytester.makefile(".png", photo="mine")
    assert "--force" in run_drift("", "--plot", "photo.png", expected_status=1, a=GAS)
    assert (pytester.path / "photo.png").read_text() == "mine"
    assert main(["drift", "log.csv"]) == 1


@pytest.mark.parametrize(
    ("columns", "expected_level"),
    [
        ({"a": GAS + NOISE}, 0.05),
        ({"a": GAS + 2.5 * IS_SECOND_HALF}, 0.2),
        (build_fleet_columns([0, -1, 1, 2, 3]), 0.26),
    ],
    ids=["steady", "drifting", "fleet"],
)
def test_init_writes_measured_ranges(pytester, columns, expected_level):
    pd.DataFrame({"time": TIME, "gas": GAS} | columns).to_csv("log.csv", index=False)
    assert main(["init", "log.csv"]) == 0
    checks = tomllib.loads((pytester.path / "log.sensor.toml").read_text())["check"]
    assert checks["offset_drift"]["perturb"]["additive_drift"] == pytest.approx(
        [-expected_level, expected_level], rel=0.12
    )
    assert ("production" in checks) == ("unit" in columns)


def test_temporal_drift_ignores_variance_between_exposures():
    for seed in range(3):
        time_shifts = measure_temporal_drift(
            load_sensor("mox", split="train", days=[1], repeats=8, seed=seed, channels=["SnO2_RGTO_1"])
        )
        assert not time_shifts.significant_levels.additive.any()


RANDOM_WALK = np.random.default_rng(0).normal(0, 0.1, ROW_COUNT).cumsum()


def test_drift_claims_nothing_if_recording_is_too_short_for_its_noise(run_drift, pytester):
    output = run_drift(TARGET_TOML, "--plot", "drift.svg", a=GAS + RANDOM_WALK)
    assert "unknown: too short for an interval" in output
    assert "± ?" in output
    assert "# No [check.measured_drift]: the recording is too short" in output
    assert "clear" not in output
    assert "significant" not in output
    assert "too short for an interval" in (pytester.path / "drift.svg").read_text()


def test_drift_names_untested_levels_beside_suggested_check(pytester, capsys):
    columns = {"time": TIME, "gas": GAS, "a": GAS + IS_SECOND_HALF + NOISE, "b": GAS + RANDOM_WALK}
    pd.DataFrame(columns).to_csv("log.csv", index=False)
    pytester.makefile(".toml", spec=SENSOR_TOML.replace('["a"]', '["a", "b"]') + TARGET_TOML)
    assert main(["drift", "spec.toml"]) == 0
    output = capsys.readouterr().out
    assert parse_suggested_ranges(output)["measured_drift"]["additive_drift"] == pytest.approx([0, 0.1], abs=0.011)
    assert "# Not covered: periods too short for an interval" in output


def test_drift_and_init_name_an_outlying_unit_and_keep_it_in_the_ranges(run_drift, pytester):
    sensor_keys = TARGET_TOML + TRAINED_UNTIL_TOML + 'unit_id = "unit"\ntrained_units = ["$A$"]\n'
    output = run_drift(sensor_keys, **build_fleet_columns([0, -0.1, 0.1, 0.2, 20]))
    assert (
        "Unit $E$ differs from the others: without it, the range of the offset of a is -0.01 to +0.02 spans instead of "
        "-0.01 to +2.00."
    ) in " ".join(output.split())
    assert parse_suggested_ranges(output)["unit_spread"]["additive_drift"][1] >= 2

    assert main(["init", "log.csv"]) == 0
    spec_text = (pytester.path / "log.sensor.toml").read_text()
    assert "\n# Unit $E$ differs from the others" in spec_text
    assert tomllib.loads(spec_text)["check"]["offset_drift"]["perturb"]["additive_drift"][1] > 0.5
