"""Ramps, drift of covariates, and invariance to the layout of the data files."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_sensorrobust import Bench, SensorRobustError, load_model, load_sensor, operators
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, noise


def make_frame(row_count=50):
    gas = np.random.default_rng(0).uniform(1, 9, row_count)
    return pd.DataFrame({"time": np.arange(row_count, dtype=float), "a": gas, "gas": gas})


def load_recording(**sensor_options):
    return load_sensor("recording", **{"channels": ["a"], "target": "gas", "time": "time"} | sensor_options)


def compute_deviations(bench, *perturbations):
    result = bench.evaluate(*perturbations)
    return (result.predictions - result.clean_predictions).round(9).tolist()


def test_ramp_is_linear_in_time_and_ends_at_last_scored_row(make_bench):
    bench = make_bench(
        values=range(6), targets=[0, 1, 2, 3, np.nan, np.nan], time=np.array([0.0, 1, 2, 10, 50, 99]), span=[10]
    )
    assert compute_deviations(bench, additive_drift(1, shape="ramp")) == [0, 1, 2, 10]
    assert compute_deviations(bench, additive_drift(1, shape="ramp", start=0.2)) == [0, 0, 0, 10]
    assert compute_deviations(bench, additive_drift(1, start=0.2)) == [0, 0, 10, 10]


def test_ramp_reaches_full_level_for_gas_whose_reference_ends_first(make_bench):
    bench = make_bench(
        lambda inputs: inputs[:, [0, 0]], range(5), [[0, 0], [1, 1], [2, 2], [3, np.nan], [4, np.nan]], span=[10]
    )
    assert bench.evaluate(additive_drift(1, shape="ramp")).peak_error == {"CO": 10, "NO2": 10}


def test_ramp_restarts_in_each_file_without_dates(make_bench):
    bench = make_bench(values=range(5), starts=[0, 3], columns={"file": np.array([*"aaabb"])}, span=[10])
    assert compute_deviations(bench, additive_drift(1, shape="ramp")) == [0, 5, 10, 0, 10]


def test_covariate_drifts_only_if_listed_in_covariates(make_bench):
    bench = make_bench(
        lambda inputs: inputs, [0, 10], None, covariates={"T": np.array([5.0, 9]), "RH": np.array([30.0, 70])}
    )
    assert compute_deviations(bench, additive_drift(0.25, covariates=["RH"]))[0] == [0, 0, 10]
    assert compute_deviations(bench, multiplicative_drift(1, covariates="T", channels=["a"]))[1] == [10, 9, 0]
    with pytest.raises(SensorRobustError, match=r"It is a covariate: covariates=\['RH'\]"):
        bench.evaluate(additive_drift(1, channels=["RH"]))
    with pytest.raises(SensorRobustError, match="use a signal operator"):
        operators.site_blocking(0.1, covariates=["RH"])


def test_site_blocking_ramp_reaches_full_level_on_simulator():
    bench = Bench(lambda inputs: inputs[:, 0], load_sensor("graphene", rows=300))
    ramp = bench.evaluate(operators.site_blocking(0.5, shape="ramp")).predictions
    clean = bench.evaluate().predictions
    assert (ramp[0], ramp[-1]) == pytest.approx((clean[0], clean[-1] / 2))


COMBINED_PERTURBATIONS = (
    additive_drift(0.2, shape="ramp"),
    noise(0.05),
    operators.random_walk_drift(0.1),
    operators.spikes(0.1),
    operators.lost_samples(0.1),
    operators.stuck_channel(0.2, channels=["b"]),
)


def compute_perturbed_mae(
    directory, chunks, file_names, *, columns=("time", "a", "b", "gas"), model=None, **sensor_options
):
    for chunk, name in zip(chunks, file_names, strict=True):
        chunk[list(columns)].to_csv(directory / f"{name}.csv", index=False)
    recording = load_recording(path=directory / "*.csv", channels=["a", "b"], **sensor_options)
    bench = Bench(model or (lambda inputs: inputs[:, 0] + 0.3 * inputs[:, 1]), recording)
    return bench.evaluate(*COMBINED_PERTURBATIONS).mae


@settings(derandomize=True, max_examples=12, deadline=None)
@given(
    file_names=st.permutations("xyz"),
    columns=st.permutations(["time", "a", "b", "gas"]),
    has_dates=st.booleans(),
    is_fleet=st.booleans(),
)
def test_result_is_invariant_to_file_names_and_column_order(tmp_path_factory, file_names, columns, has_dates, is_fleet):
    frame = make_frame(60).assign(b=lambda frame: frame.a**2)
    if has_dates:
        frame["time"] = pd.date_range("2024-01-01", periods=60, freq="h")
    else:
        frame["time"] = np.tile(np.arange(20.0), 3)
    chunks = [frame[:20], frame[20:40], frame[40:]]
    sensor_options = {}
    if is_fleet:
        sensor_options["unit_id"] = "file"
    model = load_model(lambda inputs: inputs[:, -1, 0] + 0.3 * inputs[:, 0, 1], window=2)
    expected = compute_perturbed_mae(tmp_path_factory.mktemp("named"), chunks, "xyz", model=model, **sensor_options)
    actual = compute_perturbed_mae(
        tmp_path_factory.mktemp("renamed"), chunks, file_names, columns=columns, model=model, **sensor_options
    )
    if is_fleet:  # The keys are the file names.
        assert sorted(actual.values()) == pytest.approx(sorted(expected.values()))
    else:
        assert actual == pytest.approx(expected)
