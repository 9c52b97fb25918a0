import pytest

from pytest_sensorrobust import load_sensor


@pytest.fixture
def load_cell():
    """A factory for a sensor with the single channel "cell". `channel_keys` are merged into that channel's table."""

    def load_single_channel(channel_keys=None, **options):
        channel = {"baseline": 10, "sensitivity": {"CO": 2}, **(channel_keys or {})}
        profile = {"CO": [("1min", 0), ("1min", 150)]}
        defaults = {"step": "10s", "target": "CO", "profile": profile, "channel": {"cell": channel}}
        return load_sensor("datasheet", **defaults | options)

    return load_single_channel
