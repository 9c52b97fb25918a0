"""`start` and `end`: their validation, the rows that they select, and what a level means within them."""

import json
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor, operators
from pytest_sensorrobust._analyses.units.virtual import build_virtual_units
from pytest_sensorrobust._pipeline.evaluator import Evaluator
from pytest_sensorrobust._pipeline.perturber import Perturber, read_signals
from pytest_sensorrobust._types.errors import IneffectivePerturbationError
from pytest_sensorrobust.operators import additive_drift, noise, stuck_channel
from pytest_sensorrobust.operators._drift import is_constant_drift
from pytest_sensorrobust.plugin_api import Operator

NAN = np.nan
ALL_OPERATORS = [getattr(operators, name) for name in operators.__all__]
WINDOW_OPERATORS = [operator for operator in ALL_OPERATORS if operator.accepts_window]
offset = Operator(name="offset", summary="", apply=lambda channel, level, _: channel.values + level)


def list_active_rows(perturber, perturbation):
    return np.flatnonzero(perturber.find_active_rows(perturbation)).tolist()


@pytest.mark.parametrize("operator", WINDOW_OPERATORS, ids=repr)
@pytest.mark.parametrize("window", [{"start": 0.2, "end": 0.5}, {"start": "20min", "end": timedelta(minutes=50)}])
def test_operator_changes_only_rows_in_window(perturb, operator, window):
    values = np.random.default_rng(0).uniform(1, 9, 101)
    values[[5, 30]] = NAN
    actual = perturb(operator(0.5, **window), values, baseline=0.5, covariates={"RH": np.arange(101.0)})
    is_outside = np.ones(101, bool)
    is_outside[20:50] = False
    np.testing.assert_array_equal(actual[is_outside], values[is_outside])
    assert np.array_equal(np.isnan(actual), np.isnan(values))
    assert np.nanmax(np.abs(actual - values)) > 0


@pytest.mark.parametrize("operator", [offset, additive_drift], ids=repr)
@pytest.mark.parametrize(
    ("window", "expected_rows"),
    [
        ({"start": 0.3, "end": 0.6}, [3, 4, 5]),
        ({"start": 0.85}, [9, 10]),
        ({"end": 0.2}, [0, 1]),
        ({"start": "8min", "end": "10min"}, [8, 9]),
        ({"start": "9min", "end": "11min"}, [9, 10]),
        ({"start": "90s", "end": 0.4}, [2, 3]),
        ({"start": 0, "end": 1}, list(range(11))),
    ],
)
@pytest.mark.parametrize(
    "time", [60.0 * np.arange(11), np.datetime64("2024-01-01T00:00:00.1") + np.arange(11).astype("m8[m]")]
)
def test_window_includes_start_and_excludes_end(make_perturber, operator, window, expected_rows, time):
    perturber, perturbation = make_perturber(time=time), operator(1, **window)
    assert np.flatnonzero(perturber.compute_signals([perturbation]).values[:, 0] - range(11)).tolist() == expected_rows
    assert list_active_rows(perturber, perturbation) == expected_rows


@pytest.mark.parametrize(
    ("perturbation", "expected"),
    [
        (stuck_channel(1, start=0.3, end=0.7), [0, 1, 2, 2, 2, 2, 2, 7, 8, 9, 10]),
        (stuck_channel(0.5, start=0.3, end=0.7), [0, 1, 2, 3, 4, 4, 4, 7, 8, 9, 10]),
        (stuck_channel(1, end=0.3), [0, 0, 0, 3, 4, 5, 6, 7, 8, 9, 10]),
        (stuck_channel(1, value=-1, end=0.3), [-1, -1, -1, 3, 4, 5, 6, 7, 8, 9, 10]),
        (operators.lost_samples(1, start=0.3, end=0.6), [0, 1, 2, 2, 2, 2, 6, 7, 8, 9, 10]),
        (operators.slow_response(1, start=0.3, end=0.6), [0, 1, 2, 2.5, 3.25, 4.125, 6, 7, 8, 9, 10]),
        (operators.time_stretch(0.5, start=0.3, end=0.7), [0, 1, 2, 3, 4.5, 6, 7.5, 7, 8, 9, 10]),
        (operators.clipping(0.5, start=0.2, end=0.7), [0, 1, 3, 3, 4, 5, 5, 7, 8, 9, 10]),
        (additive_drift(0.4, shape="ramp", start=0.2, end=0.7), [0, 1, 2, 4, 6, 8, 10, 7, 8, 9, 10]),
        (additive_drift(0.4, shape="ramp", start="2min", end="7min"), [0, 1, 2, 4, 6, 8, 10, 7, 8, 9, 10]),
        (additive_drift(0.4, shape="scored_ramp", start="8min"), [0, 1, 2, 3, 4, 5, 6, 7, 8, 11, 14]),
        (additive_drift(0.4, shape="ramp", start=0.3, end=0.4), [0, 1, 2, 7, 4, 5, 6, 7, 8, 9, 10]),
    ],
    ids=lambda value: repr(value) if hasattr(value, "operator") else "",
)
def test_level_refers_to_window(perturb, perturbation, expected):
    np.testing.assert_allclose(perturb(perturbation), expected)


def test_random_operators_reach_their_level_within_window(perturb):
    zeros, window = np.zeros(1001), {"start": 0.5, "end": 0.7}
    assert np.count_nonzero(perturb(operators.spikes(0.1, **window), zeros)) == 20
    assert np.count_nonzero(perturb(operators.lost_samples(0.1, **window), range(1001)) - range(1001)) == 20
    walk = perturb(operators.random_walk_drift(0.3, **window), zeros)
    assert np.abs(walk).max() == pytest.approx(3)
    assert abs(walk[500]) < 1
    assert np.array_equal(perturb(noise(0.1, **window), zeros)[500:700], perturb(noise(0.1), zeros)[500:700])


def test_origin_is_end_of_training_except_for_fractions_of_drift(make_perturber):
    perturber = make_perturber(is_training=np.arange(11) < 6)
    assert list_active_rows(perturber, offset(1, end=0.5)) == [6, 7]
    assert list_active_rows(perturber, offset(1, start="1min", end="3min")) == [7, 8]
    assert list_active_rows(perturber, additive_drift(1, start="1min", end="3min")) == [7, 8]
    assert list_active_rows(perturber, additive_drift(1, start=0.5, end=0.8)) == [5, 6, 7]


def test_window_is_measured_in_time_across_gaps_and_blank_rows(make_perturber, perturb):
    options = {"values": [0, 1, NAN, 3, NAN, 5, 6], "time": np.array([0.0, 1, 2, 3, 4, 9, 10]), "starts": [0, 5]}
    perturbation = stuck_channel(1, start=0.25, end=0.95)
    np.testing.assert_array_equal(perturb(perturbation, **options), [0, 1, NAN, 1, NAN, 1, 6])
    assert list_active_rows(make_perturber(**options), perturbation) == [3, 4, 5]


@pytest.mark.parametrize("layout", [{"units": {"A": 0, "B": 5}}, {"columns": {"file": np.array([*"aaaaabbbbbb"])}}])
def test_each_unit_and_each_file_without_dates_has_its_own_window(perturb, layout):
    options = {"time": np.array([0.0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 12]), "starts": [0, 5], **layout}
    assert perturb(stuck_channel(1, end="2s"), **options).tolist() == [0, 0, 2, 3, 4, 5, 5, 7, 8, 9, 10]
    assert perturb(offset(10, start="5s"), **options).tolist() == [*range(10), 20]


def test_virtual_unit_has_window_of_its_base_unit():
    generator = np.random.default_rng(0)
    gas = generator.uniform(1, 9, 200)
    time = pd.date_range("2024-01-01", periods=200, freq="h")
    frames = [
        pd.DataFrame({"time": time, "unit": name, "gas": gas, "a": gain * gas + generator.normal(0, 0.1, 200)})
        for name, gain in zip("ABCDE", [0.9, 0.95, 1, 1.05, 1.1], strict=True)
    ]
    options = {"channels": ["a"], "target": "gas", "time": "time", "unit_id": "unit", "trained_until": "2024-01-03"}
    (unit,) = build_virtual_units(load_sensor("recording", data=pd.concat(frames), **options), 1)
    is_active = Perturber(unit, read_signals(unit)).find_active_rows(noise(1, start="1d", end="2d"))
    assert np.array_equal(unit.truth.time[is_active], time[72:96])


def test_window_selects_rows_across_exposures(perturb):
    actual = perturb(offset(10, start=0.4, end=0.8), starts=[0, 4, 8], per_exposure=True)
    assert actual.tolist() == [0, 1, 2, 3, 14, 15, 16, 17, 8, 9, 10]


def test_lifetime_scales_fractions_and_truncates_durations(array_sensor):
    sensor = array_sensor(range(11), range(11), time=60.0 * np.arange(11))
    perturber = Evaluator(load_model(lambda inputs: inputs[:, 0]), sensor, lifetime=300).perturber
    assert list_active_rows(perturber, offset(1, start=0.5)) == [2, 3, 4]
    assert perturber.compute_signals([offset(1, start="3min", end="9min")]).values[:5, 0].tolist() == [0, 1, 2, 4, 5]
    with pytest.raises(IneffectivePerturbationError, match="past the end of the lifetime"):
        perturber.compute_signals([offset(1, start="5min")])


@pytest.mark.parametrize("window", [{"start": 0.3, "end": 0.6}, {"start": "3min", "end": "6min"}, {"end": "1min"}])
def test_automatic_ramp_in_window_is_defined_and_gate_fails(make_bench, window):
    options = {"window": "full", "warmup": 2}
    bench = make_bench(lambda inputs: inputs[:, 0] - inputs[0, 0], options=options, time=60.0 * np.arange(11))
    result = bench.evaluate(additive_drift(1, **window))
    assert not is_constant_drift(additive_drift(1, **window))
    assert bench.evaluate(additive_drift(1, shape="scored_ramp", **window)).peak_error == 10
    with pytest.raises(GateFailure):
        result.require(max_peak_error=9.9)


def test_ramp_reaches_its_level_at_last_scored_row_in_window(make_bench):
    bench = make_bench(targets=[0, 1, 2, 3, 4, NAN, NAN, 7, 8, 9, 10])
    assert bench.evaluate(additive_drift(1, shape="ramp", start=0.2, end=0.7)).peak_error == 10


def test_site_blocking_in_window_acts_on_simulator_signals():
    bench = Bench(lambda inputs: inputs[:, 0], load_sensor("graphene", rows=301))
    result = bench.evaluate(operators.site_blocking(0.5, end=0.5))
    assert result.predictions[149] == pytest.approx(result.clean_predictions[149] / 2)
    assert np.array_equal(result.predictions[150:], result.clean_predictions[150:])


def test_cache_distinguishes_windows(make_bench):
    bench = make_bench()
    assert [bench.evaluate(offset(11, end=end)).mae for end in (0.1, 0.5, 1)] == [1, 5, 11]


@pytest.mark.parametrize(
    ("perturbation", "expected_text"),
    [
        (noise(1, start=timedelta(minutes=90), end="2.0 H"), "noise(1.0, start='90min', end='2h')"),
        (noise(1, start=np.timedelta64(0, "s"), end="0.1h"), "noise(1.0, start='0s', end='6min')"),
        (noise(1, start=0, end=1), "noise(1.0)"),
        (operators.spikes(1, burst=timedelta(seconds=0.5), end=np.float32(0.5)), "spikes(1.0, burst='0.5s', end=0.5)"),
        (
            additive_drift(1, target="CO", start=0.5, shape="ramp"),
            "additive_drift(1.0, shape='ramp', start=0.5, target='CO')",
        ),
    ],
)
def test_window_round_trips_through_repr_and_json(perturbation, expected_text):
    assert repr(perturbation) == expected_text
    rebuilt = perturbation.operator(perturbation.level, **json.loads(json.dumps(perturbation.arguments)))
    assert {rebuilt, eval(expected_text, vars(operators))} == {perturbation}


@pytest.mark.parametrize("operator", [noise, additive_drift], ids=repr)
@pytest.mark.parametrize(
    ("window", "expected_message"),
    [
        ({"start": 0.5, "end": 0.5}, "must be before `end`"),
        ({"start": "2h", "end": "90min"}, "must be before `end`"),
        ({"start": 1, "end": "1h"}, "must be before `end`"),
        ({"start": "1h", "end": 0}, "must be before `end`"),
        *(({"start": value}, "fraction of the time") for value in (-0.1, 90, NAN, True, "soon", timedelta(-1))),
    ],
)
def test_invalid_window_is_rejected(operator, window, expected_message):
    with pytest.raises(SensorRobustError, match=expected_message):
        operator(1, **window)


@pytest.mark.parametrize("operator", [noise, additive_drift], ids=repr)
@pytest.mark.parametrize(
    ("window", "expected_message"),
    [
        ({"start": "11min"}, "`start` of .* is past the end of the data, whose last row is at 10min"),
        ({"end": "12min"}, "`end` of .* is past the end"),
        ({"start": 0.51, "end": 0.52}, "changes no raw value"),
        ({"start": "8min", "end": 0.5}, "changes no raw value"),
    ],
)
def test_window_without_effect_is_ineffective(perturb, operator, window, expected_message):
    with pytest.raises(IneffectivePerturbationError, match=expected_message) as error_info:
        perturb(operator(1, **window))
    assert error_info.value.operator_name == operator.name


@pytest.mark.parametrize(
    "perturbation", [noise(1, end="1s"), additive_drift(1, start="1s"), operators.lost_samples(1, burst="1s")], ids=repr
)
def test_duration_without_clock_is_a_configuration_error(perturb, perturbation):
    with pytest.raises(SensorRobustError, match="no timestamps") as error_info:
        perturb(perturbation, time=None)
    assert error_info.type is SensorRobustError


def test_device_operators_and_power_cycle_reject_window():
    other_operators = [operator for operator in ALL_OPERATORS if not operator.accepts_window]
    expected_names = ["early_life_drift", "heater_offset", "poisoning", "power_cycle", "splitting_factor_shift"]
    assert list(map(repr, other_operators)) == expected_names
    for operator in other_operators:
        for key in ("start", "end"):
            with pytest.raises(SensorRobustError, match=f"{operator.name} does not accept `{key}`"):
                operator(0.1, **{key: 0.5})


@pytest.mark.parametrize(("level", "options"), [({"a": 1}, {}), (1, {"channels": ["a"]}), (1, {"covariates": "T"})])
def test_power_cycle_rejects_channels(level, options):
    with pytest.raises(SensorRobustError, match="whole device"):
        operators.power_cycle(level, **options)


def test_plugin_operator_keeps_its_own_start(perturb):
    @dataclass(frozen=True)
    class Options:
        start: int = 0

    def add_start(channel, level, options):
        return channel.values + options.start

    operator = Operator(name="own", summary="", apply=add_start, options=Options)
    assert not operator.accepts_window
    assert perturb(operator(1, start=5)).tolist() == list(range(5, 16))
    with pytest.raises(SensorRobustError, match="declares its own `start`"):
        operator(1, end=0.5)
