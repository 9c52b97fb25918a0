"""The classifier uses ΔR/R0, because early-life drift degrades its accuracy on raw resistances."""

import pytest
from models import SPEC_PATH, train_classifier

from pytest_sensorrobust import Bench, GateFailure, load_model, load_sensor


def compute_min_resistance(exposure):
    return exposure.min()


def build_bench(**sensor_options):
    sensor = load_sensor(SPEC_PATH, **sensor_options)
    return Bench(load_model(train_classifier(sensor)), sensor)


def test_relative_responses_meet_min_accuracy_on_every_day(early_life_drift):
    build_bench(split="fresh").sweep(early_life_drift, 0, 50, steps=51).require(min_accuracy=0.9)


def test_raw_resistances_meet_min_accuracy_on_fresh_sensors():
    build_bench(split="fresh", features=compute_min_resistance).evaluate().require(min_accuracy=0.9)


def test_raw_resistances_lose_accuracy_under_early_life_drift(early_life_drift):
    result = build_bench(split="fresh", features=compute_min_resistance).evaluate(early_life_drift(50))
    assert result.accuracy < 0.5


def test_raw_resistances_raise_gate_failure_on_test_split():
    with pytest.raises(GateFailure):
        build_bench(features=compute_min_resistance).evaluate().require(min_accuracy=0.9)
