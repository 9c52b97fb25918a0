"""Invalid and misspelt keys."""

import math

import pytest

from pytest_sensorrobust import Profile, SensorRobustError, load_sensor

CO_CHANNEL = {"sensitivity": {"CO": 2}}
CO_AND_TEMPERATURE = {"CO": [(60, 1)], "T": [(60, 20)]}


def test_missing_keys_are_listed_with_examples():
    with pytest.raises(SensorRobustError, match=r'requires `step`, `profile`, `channel` in \[sensor\].*step = "10s"'):
        load_sensor("datasheet")


@pytest.mark.parametrize(
    ("channel_keys", "message"),
    [
        ({"sensitivty": {}}, r"in \[sensor.channel.cell\]. Did you mean 'sensitivity'"),
        ({"sensitivity": 2}, r"\[sensor.channel.cell\].*`sensitivity`"),
        ({"sensitivity": {"CO": "2"}}, "`sensitivity.CO` .* finite number, got '2'"),
        ({"baseline": math.nan}, "`baseline` .* finite number, got nan"),
        ({"noise": -1}, "`noise` .* at least 0, got -1"),
        ({"t90": "fast"}, "`channel.cell.t90` is 'fast'"),
        ({"spread": 0.1}, "`spread` of .* must be a table"),
        ({"spread": {"gain": 0.1}}, "Unknown key 'gain' in `spread`"),
        ({"spread": {"sensitivity": -0.1}}, "`spread.sensitivity` .* at least 0"),
        ({"exponent": 0}, "`exponent` .* must not be 0"),
        ({"exponent": 0.5, "baseline": 0}, "`baseline` .* above 0, got 0"),
        ({"exponent": 0.5, "sensitivity": {"CO": -1}}, "must be above 0 in channel 'cell', got -149"),
        ({"sensitivity": {"CO": 1e307}}, "channel 'cell' overflows"),
        ({"reference": {"T": 20}}, "`reference` for 'T', but a `sensitivity` only to"),
        ({"reference": {"CO": -1}}, "`reference.CO` .* at least 0"),
        ({"sensitivity": {"CO": 0}}, "No channel responds to the target 'CO'"),
        ({"sensitivity": {"C0": 2}}, r"No channel responds to the target 'CO'; `sensitivity` names \['C0'\]"),
    ],
)
def test_invalid_channel_key_raises(load_cell, channel_keys, message):
    with pytest.raises(SensorRobustError, match=message):
        load_cell(channel_keys)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 0}, "`step` is 0"),
        ({"channels": {}}, "Did you mean 'channel'"),
        ({"channel": {}}, "`channel` in .* is empty"),
        ({"channel": {"baseline": 10}}, "Give each channel a name"),
        ({"channel": {"cell": CO_CHANNEL, "other": {"sensitivity": {"c0": 1}}}}, "names 'c0'.*Did you mean 'CO'"),
        ({"profile": [["1h", 0]]}, "A profile must be a table"),
        ({"profile": {"CO": [(60, -1)]}}, "at least 0, got CO = -1"),
        ({"profile": CO_AND_TEMPERATURE}, "Unknown quantity 'T' in the profile"),
        ({"target": ["CO", "CO"]}, "'CO' must appear only once"),
        ({"covariates": ["CO"]}, "'CO' must appear only once"),
        ({"covariates": ["cell"]}, "both a channel and a covariate"),
        ({"covariates": ["RH"]}, "covariate 'RH' is in no `sensitivity` and not in `profile`"),
    ],
)
def test_invalid_sensor_key_raises(load_cell, options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_cell(**options)


def test_unused_sensitivity_raises_if_a_covariate_has_none(load_cell):
    with pytest.raises(SensorRobustError, match=r"names 'Temp'.*Did you mean 'T'"):
        load_cell({"sensitivity": {"CO": 2, "Temp": 0.3}}, covariates=["T"], profile=CO_AND_TEMPERATURE)


def test_unused_sensitivity_is_accepted_until_a_profile_spells_it_differently(load_cell):
    sensor = load_cell({"sensitivity": {"CO": 2, "h2": 0.8}})
    with pytest.raises(SensorRobustError, match=r"Unknown quantity 'H2' in the profile. Did you mean 'h2'"):
        sensor.with_profile(Profile({"H2": [(60, 1)]}))


def test_covariate_without_sensitivity_reaches_model(load_cell):
    signals = load_cell(covariates=["T"], profile=CO_AND_TEMPERATURE).read({})
    assert signals.stack_inputs().values[0].tolist() == [12, 20]


def test_t90_without_gas_raises(load_cell):
    with pytest.raises(SensorRobustError, match=r"`t90` .* lags only gases"):
        load_cell({"reference": {"CO": 400}, "t90": 30}, target=[])
