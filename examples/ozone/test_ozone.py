"""The same kinds of limit as in ozone.sensor.toml, written as Python tests. Errors are in ppb."""

import pytest
from hypothesis import given

from pytest_sensorrobust.strategies import levels

pytestmark = pytest.mark.sensorrobust(spec="ozone.sensor.toml")


def test_mae_is_within_limit_after_ageing(sensor_bench, site_blocking):
    assert sensor_bench.evaluate(site_blocking(0.1)).mae <= 8


def test_mae_is_within_limit_across_production_spread(sensor_bench, splitting_factor_shift):
    sensor_bench.sweep(splitting_factor_shift, -0.3, 0.3).require(max_mae=7)


@given(blocked_fraction=levels(0, 0.1), drift_level=levels(-0.05, 0.05))
def test_mae_is_within_limit_under_ageing_and_drift(
    sensor_bench, site_blocking, additive_drift, blocked_fraction, drift_level
):
    sensor_bench.evaluate(site_blocking(blocked_fraction), additive_drift(drift_level)).require(max_mae=12)


def test_no_single_feature_dominates(sensor_bench):
    sensor_bench.explain().require(max_feature_share=0.6)
