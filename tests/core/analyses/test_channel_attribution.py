from dataclasses import replace

import numpy as np
import pytest

from pytest_sensorrobust import Bench, GateFailure, load_model, load_sensor
from pytest_sensorrobust._analyses.channel_attribution import compute_channel_costs
from pytest_sensorrobust._analyses.units.unit_views import UnitView
from pytest_sensorrobust._analyses.units.virtual import build_virtual_units
from pytest_sensorrobust._pipeline.evaluator import Evaluator
from pytest_sensorrobust._scoring.evaluated_point import EvaluatedPoint
from pytest_sensorrobust.operators import additive_drift


def compute_costs(model, sensor, *perturbations, unit=None, rows=slice(None), limit=0.1, **options):
    evaluator = Evaluator(load_model(model), sensor)

    def compute_severity(point):
        if point.result.fault:
            return np.inf
        return float(np.abs(point.result.predictions - evaluator.targets)[rows].mean()) / limit - 1

    (result,) = evaluator.evaluate_points([perturbations])
    evaluated_point = EvaluatedPoint(evaluator, None, perturbations, result)
    return compute_channel_costs(evaluated_point, unit, compute_severity, **options)


def make_linear_model_and_sensor(array_sensor, weights):
    values = np.random.default_rng(0).uniform(0, 1, (50, len(weights)))
    return lambda inputs: inputs @ weights, array_sensor(values, values @ weights, span=np.ones(len(weights)))


def test_cost_fractions_are_proportional_to_linear_weights(array_sensor):
    costs = compute_costs(*make_linear_model_and_sensor(array_sensor, np.array([1.0, 0, 3])), additive_drift(0.5))
    assert list(costs.items()) == [("c", pytest.approx(0.75)), ("a", pytest.approx(0.25))]


def test_three_of_160_channels_are_found_in_under_110_evaluations(array_sensor):
    weights = np.zeros(160)
    weights[[20, 77, 150]] = 5, 3, 2
    model, sensor = make_linear_model_and_sensor(array_sensor, weights)
    input_checksums = set()

    def record_and_predict(inputs):
        input_checksums.add(inputs.sum())
        return model(inputs)

    costs = compute_costs(record_and_predict, sensor, additive_drift(0.5))
    assert costs == pytest.approx({"c20": 0.5, "c77": 0.3, "c150": 0.2})
    assert len(input_checksums) < 110


def test_cost_is_attributed_to_channel_that_causes_nan(array_sensor):
    _, sensor = make_linear_model_and_sensor(array_sensor, np.ones(2))
    costs = compute_costs(
        lambda inputs: np.where(inputs[:, 1] < 0, np.nan, inputs.sum(axis=1)), sensor, additive_drift(-0.5)
    )
    assert costs == {"b": 1}


def test_costs_are_empty_if_model_fails_unperturbed(array_sensor):
    model, sensor = make_linear_model_and_sensor(array_sensor, np.ones(2))
    assert compute_costs(lambda inputs: model(inputs) + 50, sensor, additive_drift(0.1)) == {}
    assert compute_costs(lambda inputs: model(inputs) + 50, sensor) == {}


def predict_from_both_channels(inputs):
    return (inputs[:, 0] + 10 - inputs[:, 1]) / 2


@pytest.mark.parametrize("extra_units", [{}, {"C": ([1, 1], 1, 0)}], ids=["two units", "three units"])
def test_real_unit_costs_are_relative_to_trained_unit(make_fleet, extra_units):
    fleet = make_fleet({"A": (0, 1, 0), "B": ([-1, 4], 1, 0)} | extra_units, trained_units=("A",))
    costs = compute_costs(predict_from_both_channels, fleet, unit="B", rows=slice(200, 400))
    assert costs == pytest.approx({"b": 0.8, "a": 0.2}, abs=1e-3)


def test_virtual_unit_cost_is_attributed_to_varying_channel(make_fleet):
    fleet = make_fleet({"A": (0, 1, 0), "B": ([0, -4], 1, 0), "C": ([0, 3], 1, 0)}, trained_units=("A",))
    costs = compute_costs(predict_from_both_channels, build_virtual_units(fleet, 1)[0], limit=0.001)
    assert costs == pytest.approx({"b": 1})


def test_simulated_unit_costs_are_relative_to_nominal_unit():
    nominal = load_sensor("graphene", rows=400)
    feature_values = nominal.features(nominal.read({})).values
    polynomial = np.polyfit(feature_values[:, 1], nominal.truth.targets[:, 0], 1)
    signals = nominal.unit(1).read({})
    unit = UnitView(nominal, replace(signals, values=3 * signals.values), nominal.truth, "a sensitive unit")
    assert compute_costs(lambda inputs: np.polyval(polynomial, inputs[:, 1]), unit, nominal=nominal) == {"R1": 1}


def test_failure_within_lifetime_reports_channel_cost(make_fleet):
    fleet = make_fleet({"A": (0, 1, 0), "B": ([0, 4], 1, 0)}, trained_units=("A",))
    with pytest.raises(GateFailure, match="costs most: b 100%"):
        Bench(predict_from_both_channels, fleet).evaluate().require(max_mae=1, lifetime="4d", by="2d")


def predict_class(inputs):
    return np.where(inputs[:, 0] > 5, "high", "low")


def test_unit_with_constant_class_prediction_has_field_score_and_channel_cost(make_fleet):
    fleet = make_fleet(
        {"A": (0, 1, 0), "B": ([-20, 1], 1, 0), "C": (0, 1, 0)}, trained_units=("B", "C"), skip_units=("C",)
    )
    labels = np.where(fleet.truth.targets > 5, "high", "low")
    fleet.truth = replace(fleet.truth, task="classification", targets=labels)
    bench = Bench(predict_class, fleet)
    assert 0.3 < bench.field_score() < 0.6
    fleet.truth = replace(fleet.truth, trained_units=("A",))
    with pytest.raises(GateFailure, match="costs most: a 100%"):
        Bench(predict_class, fleet).evaluate().require(min_accuracy=0.9)


def test_virtual_unit_with_untrained_base_is_compared_with_trained_unit(make_fleet):
    coefficients = {"A": (0, 1, 0), "B": ([0, 9], 1, 0), "C": ([0, 10], 1, 0)}
    fleet = make_fleet(coefficients, trained_units=("A",), trained_until=None, is_training=np.arange(1200) < 400)
    for unit in build_virtual_units(fleet, 4):
        assert compute_costs(predict_from_both_channels, unit) == pytest.approx({"b": 1})
