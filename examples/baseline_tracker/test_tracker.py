import pytest
from hypothesis import given

from pytest_sensorrobust.strategies import levels


@pytest.mark.sensorrobust(spec="tracker.sensor.toml")
@given(spike_rate=levels(0, 0.005), drift_level=levels(-0.05, 0.05))
def test_spikes_and_drift_keep_mean_deviation_within_limit(
    sensor_bench, spikes, additive_drift, spike_rate, drift_level
):
    result = sensor_bench.evaluate(spikes(spike_rate), additive_drift(drift_level, shape="ramp"))
    result.require(max_mean_deviation=0.01)
