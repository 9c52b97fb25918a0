import dataclasses

import numpy as np
import pytest

from pytest_sensorrobust import SensorRobustError, operators
from pytest_sensorrobust._pytest import fixtures
from pytest_sensorrobust.plugin_api import Channel, Operator
from pytest_sensorrobust.testing import check_operator

NAN = np.nan
ALL_OPERATORS = [getattr(operators, name) for name in operators.__all__]
SIGNAL_OPERATORS = [operator for operator in ALL_OPERATORS if operator.apply]


def apply_perturbation(perturbation, values, name="a", **channel_options):
    channel = Channel(name=name, values=np.array(values, float), **{"training_span": 10.0} | channel_options)
    return perturbation.operator.apply(channel, perturbation.level, perturbation.options)


@pytest.mark.parametrize(
    ("perturbation", "values", "channel_options", "expected"),
    [
        (operators.additive_drift(0.1), [1, 2], {}, [2, 3]),
        (operators.additive_drift(0.2, shape="ramp"), [0, 0, 0], {}, [0, 1, 2]),
        (operators.additive_drift(0.1, start=0.5), [0, 0, 0, 0], {}, [0, 0, 1, 1]),
        (operators.additive_drift(-0.2, shape="ramp", start=0.5), [0] * 5, {}, [0, 0, 0, -1, -2]),
        (operators.multiplicative_drift(0.5), [2, -4], {}, [3, -6]),
        (operators.multiplicative_drift(0.5), [2, 6], {"baseline": 2.0}, [2, 8]),
        (operators.site_blocking(0.25), [2, 6], {"baseline": 2.0}, [2, 5]),
        (operators.stuck_channel(0.6), [1, 2, 3, NAN, 5, 6], {}, [1, 2, 2, NAN, 2, 2]),
        (operators.stuck_channel(1), [NAN, 2, 3], {}, [NAN, 2, 2]),
        (operators.lost_samples(1), [1, 2, 3, 4, NAN, 6, 7], {"starts": np.array([0, 2])}, [1, 1, 3, 3, NAN, 6, 6]),
        (operators.clipping(0.4), [0, 5, 10], {}, [2, 5, 8]),
        (operators.quantisation(0.2), [0.1, 1.9, 2.1], {}, [1, 1, 3]),
        (operators.slow_response(1), [0, 8, 8, 8, 2, 4], {"starts": np.array([0, 4])}, [0, 4, 6, 7, 2, 3]),
        (operators.cross_sensitivity(0.2), [0, 0, 0], {"covariates": {"RH": np.array([30.0, 50, 70])}}, [-1, 0, 1]),
    ],
    ids=lambda value: repr(value) if hasattr(value, "operator") else "",
)
def test_operator_matches_literal_results(perturbation, values, channel_options, expected):
    np.testing.assert_allclose(apply_perturbation(perturbation, values, **channel_options), expected)


def test_noise_scales_with_the_level_and_differs_by_seed_and_channel():
    weak_noise, strong_noise = (apply_perturbation(operators.noise(level), np.zeros(10_000)) for level in (0.1, 0.3))
    assert weak_noise.std() == pytest.approx(1, rel=0.03)
    np.testing.assert_allclose(strong_noise, 3 * weak_noise)
    for channel_options in ({"seed": (1,)}, {"name": "b"}):
        other_noise = apply_perturbation(operators.noise(0.1), np.zeros(10_000), **channel_options)
        assert abs(np.corrcoef(weak_noise, other_noise)[0, 1]) < 0.05


def test_spikes_of_a_higher_level_include_those_of_a_lower_level():
    sparse_spikes, dense_spikes = (
        apply_perturbation(operators.spikes(level, height_spans=2), np.zeros(100)) for level in (0.07, 0.2)
    )
    assert (np.count_nonzero(sparse_spikes), np.count_nonzero(dense_spikes), set(dense_spikes)) == (7, 20, {-20, 0, 20})
    assert np.array_equal(sparse_spikes[sparse_spikes != 0], dense_spikes[sparse_spikes != 0])


def test_lost_samples_drops_the_same_rows_in_every_channel():
    first_channel, second_channel = (
        apply_perturbation(operators.lost_samples(0.3), np.arange(1000), name) for name in "ab"
    )
    assert np.array_equal(first_channel, second_channel)
    assert np.count_nonzero(first_channel != np.arange(1000)) in (299, 300)


def test_random_walk_peaks_at_its_level_and_has_small_steps():
    walk = apply_perturbation(operators.random_walk_drift(0.3), np.zeros(10_000))
    assert np.abs(walk).max() == pytest.approx(3)
    assert np.abs(np.diff(walk)).max() < 0.3


@pytest.mark.parametrize("operator", SIGNAL_OPERATORS, ids=repr)
@pytest.mark.parametrize("level", [1e-4, 0.2, 1])
def test_every_signal_operator_passes_check_operator(operator, level):
    assert check_operator(operator, level) is None


def mutate_input(channel, level, _):
    channel.values[0] += level
    return channel.values


@pytest.mark.parametrize(
    ("apply", "expected_message"),
    [
        (mutate_input, "untouched"),
        (lambda channel, level, _: channel.values + level + 1, "level 0"),
        (lambda channel, level, _: channel.values + level * np.random.default_rng().random(), "same seed"),
        (lambda channel, level, _: channel.values[1:], "one value for each row"),
        (lambda channel, level, _: np.nan_to_num(channel.values) if level else channel.values, "missing"),
        (lambda channel, level, _: channel.values.copy(), "must change something"),
        (None, "nothing to check"),
    ],
)
def test_check_operator_detects_a_contract_violation(apply, expected_message):
    with pytest.raises(AssertionError, match=expected_message):
        check_operator(Operator(name="broken", summary="", apply=apply))


def test_perturbation_is_immutable_and_round_trips_through_repr():
    for perturbation in (operators.additive_drift({"R0": 0.1}, shape="ramp"), operators.noise(1, channels=["a"])):
        assert {eval(repr(perturbation), vars(operators))} == {perturbation}
        with pytest.raises(dataclasses.FrozenInstanceError):
            perturbation.channels = ()


@pytest.mark.parametrize("level", [NAN, "0.1", True, -0.1, 1.1, {}])
def test_invalid_level_is_rejected(level):
    with pytest.raises(SensorRobustError, match="level"):
        operators.site_blocking(level)


def test_every_operator_is_a_fixture(pytester):
    assert list(fixtures.OPERATOR_NAMES) == operators.__all__
    pytester.makepyfile("""
        from pytest_sensorrobust import operators

        def test_fixtures(request):
            assert all(request.getfixturevalue(name) is getattr(operators, name) for name in operators.__all__)
    """)
    pytester.runpytest().assert_outcomes(passed=1)
