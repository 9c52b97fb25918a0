"""`skill` compares a model with a constant from the training data. `p95_error` is a percentile of its errors."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import Bench, GateFailure, Profile, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift, power_cycle

CELLS = ["no2_nA", "ox_nA", "no_nA", "co_nA"]


def add_one(inputs):
    return inputs[:, 0] + 1


def classify_first_channel(inputs):
    return np.where(inputs[:, 0] > 0.5, "b", "a")


@pytest.fixture
def make_trained_bench(array_sensor):
    """A factory for a bench whose sensor has `training` as its training data."""

    class TrainedSensor(array_sensor):
        def training(self):
            return self.training_sensor

    def build_bench(model, values, targets, training, **options):
        sensor = TrainedSensor(values, targets, **options)
        sensor.training_sensor = training
        return Bench(load_model(model), sensor)

    return build_bench


def test_p95_error_interpolates_between_order_statistics(make_bench):
    result = make_bench(values=[0, -1, 2, -3, 10], targets=[0, 0, 0, 0, 0.0]).evaluate()
    assert result.p95_error == pytest.approx(8.6)  # 3 + 0.8 × (10 − 3)
    result.require(max_p95_error=8.7)
    with pytest.raises(GateFailure, match=r"p95_error is 8\.6"):
        result.require(max_p95_error=8.5)


def test_constant_is_the_mean_of_the_scored_targets_without_training_data(make_bench):
    result = make_bench(add_one, [0, 0, 0, 8]).evaluate()
    assert result.skill == pytest.approx(2 / 3)  # The mean is 2, with an MAE of 3.
    result.require(min_skill=0.66)
    with pytest.raises(GateFailure, match=r"skill is 0\.6667"):
        result.require(min_skill=0.67)


def test_groups_share_one_constant(make_bench):
    bench = make_bench(add_one, [0, 0, 0, 8], columns={"site": np.array(["x", "x", "y", "y"])})
    assert bench.evaluate().metrics(by="site")["skill"].tolist() == [0.5, 0.75]


def test_constant_is_the_mean_of_the_complete_training_rows(make_trained_bench, array_sensor):
    training = array_sensor([1, 2, np.nan, 4], [10, 14, 99, np.nan])
    bench = make_trained_bench(add_one, [0, 4], [0, 4], training)
    assert bench.evaluate().skill == pytest.approx(0.9)  # The mean is 12, with an MAE of 10.


def test_most_frequent_training_class_counts_exposures_and_not_rows(make_trained_bench, array_sensor):
    training = array_sensor(range(6), list("aaaabb"), task="classification", per_exposure=True, starts=(0, 4, 5))
    bench = make_trained_bench(classify_first_channel, [0, 0, 0, 1, 1], list("aaaab"), training, task="classification")
    assert bench.evaluate().skill == pytest.approx(0.75)  # Error rates of 0.2, and of 0.8 for "b".


def test_training_data_are_read_once_and_only_if_needed(make_bench, array_sensor, monkeypatch):
    get_training = Mock(return_value=array_sensor([1, 2], [10, 14]))
    monkeypatch.setattr(array_sensor, "training", get_training)
    bench = make_bench(add_one, [0, 4])
    bench.evaluate().require(max_mae=1)
    assert get_training.call_count == 0
    bench.sweep(additive_drift, -0.1, 0.1).require(min_skill=0.5)
    assert get_training.call_count == 1


@pytest.mark.parametrize("offset", [0, 1])
def test_constant_without_error_fails_with_a_reason(make_bench, offset):
    bench = make_bench(lambda inputs: inputs[:, 0] + offset, [0.1] * 3)  # The mean is 0.1 plus a rounding error.
    with pytest.raises(GateFailure, match="skill is undefined: every target in these rows equals the constant"):
        bench.evaluate().require(min_skill=-100)


def test_group_with_only_the_most_frequent_class_fails_with_a_reason(make_bench):
    columns = {"site": np.array(list("xxyy"))}
    bench = make_bench(classify_first_channel, [0, 0, 0, 1], list("aaab"), task="classification", columns=columns)
    bench.evaluate().require(min_skill=1)
    with pytest.raises(GateFailure, match="site x: skill is undefined"):
        bench.evaluate().require(min_skill=0.1, by="site")


def test_skill_in_percent_is_rejected(make_bench):
    with pytest.raises(SensorRobustError, match=r"set min_skill = 0\.2"):
        make_bench().evaluate().require(min_skill=20)


def test_profiles_units_and_restarts_get_the_constant_of_the_root_sensor():
    sensor = load_sensor(
        "datasheet",
        step="1min",
        target="CO",
        profile={"CO": [["10min", 0], ["10min", 100]]},
        channel={"reading": {"sensitivity": {"CO": 1}, "spread": {"baseline": 1}}},
    )
    bench = Bench(load_model(add_one, window="full"), sensor)
    profile = Profile({"CO": [["10min", 0], ["10min", 20]]})
    metrics = bench.evaluate(power_cycle(0.5), profile=profile).metrics(units=3)
    assert (metrics["mae"] / (1 - metrics["skill"])).tolist() == pytest.approx([40] * 3)  # The mean is 50.


def test_real_and_virtual_units_get_the_mean_of_the_trained_unit(shared_data):
    path = shared_data / "airsenseur-fleet" / "fleet.csv"
    inputs = [*CELLS, "T", "RH"]
    training = pd.read_csv(path).query("unit == '4065D0' and time < '2020-01-25'").dropna(subset=[*inputs, "ref_no2"])
    model = make_pipeline(StandardScaler(), Ridge(alpha=1)).fit(training[inputs], training["ref_no2"])
    sensor = load_sensor(
        "recording",
        path=path,
        channels=CELLS,
        covariates=["T", "RH"],
        target="ref_no2",
        time="time",
        unit_id="unit",
        trained_units=["4065D0"],
        trained_until="2020-01-25",
    )
    result = Bench(load_model(model), sensor).evaluate()
    assert result.skill["40458D"] == pytest.approx(1 - 24.1187 / 5.8314, abs=1e-4)

    real, virtual = result.metrics(), result.metrics(units=6)
    real_errors = (real["mae"] / (1 - real["skill"])).to_numpy()
    for virtual_error in virtual["mae"] / (1 - virtual["skill"]):  # A virtual unit has the rows of a real one.
        assert np.isclose(real_errors, virtual_error).any()
