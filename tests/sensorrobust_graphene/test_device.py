"""Compare the simulator with a Monte Carlo simulation and with closed-form solutions."""

from dataclasses import replace

import numpy as np
import pytest

from sensorrobust_graphene.device import NOMINAL_DEVICE

NO_OFFSET = np.zeros(3)
NO_NOISE = np.zeros((3, 2, 1))


def compute_desorption_rate(celsius):
    return NOMINAL_DEVICE.attempt_frequency_hz * np.exp(-NOMINAL_DEVICE.binding_ev / (8.617333e-5 * (celsius + 273.15)))


def simulate_individual_sites(ppb, site_count, rng):
    """Sample every site in every second. Return the mean cool-phase occupancy by (channel, class, cycle, site)."""
    is_occupied = np.zeros((3, 2, site_count), bool)
    samples = []
    for concentration in ppb:
        adsorption_probability = NOMINAL_DEVICE.adsorption[..., None] * concentration
        cool_mean = np.zeros(is_occupied.shape)
        for second in range(20):
            desorption_probability = compute_desorption_rate(135 if second < 10 else 65)[..., None]
            uniform = rng.random(is_occupied.shape, np.float32)
            was_occupied = is_occupied
            is_occupied = np.where(was_occupied, uniform >= desorption_probability, uniform < adsorption_probability)
            if second >= 10:
                cool_mean += was_occupied / 20 + is_occupied / 20
        samples.append(cool_mean)
    return np.stack(samples, axis=2)


@pytest.fixture(scope="module")
def monte_carlo_result():
    ppb = np.repeat([1000.0, 100.0, 3000.0, 0.0], 15)
    return ppb, simulate_individual_sites(ppb, 8000, np.random.default_rng(0))


def test_expected_coverage_matches_monte_carlo_simulation(monte_carlo_result):
    ppb, occupancy = monte_carlo_result
    expected = NOMINAL_DEVICE.simulate_coverage(ppb, NO_OFFSET, NO_NOISE)[:, :2]
    standard_error = np.sqrt(expected * (1 - expected) / occupancy.shape[-1])
    assert np.all(np.abs(occupancy.mean(axis=-1) - expected) < 4 * standard_error + 2e-4)
    assert np.all(expected.max(axis=-1) > 8 * standard_error.max(axis=-1))


def test_counting_noise_covariance_matches_monte_carlo_simulation(monte_carlo_result):
    ppb, occupancy = monte_carlo_result
    white_noise = np.random.default_rng(1).standard_normal((1000, 3, 2, len(ppb)))
    noise = np.stack(
        [NOMINAL_DEVICE.simulate_coverage(ppb, NO_OFFSET, samples)[:, 2:] for samples in white_noise], axis=-1
    )
    for site_class in range(2):
        actual, expected = (np.cov(np.hstack(list(values[:, site_class, [43, 44]]))) for values in (noise, occupancy))
        assert actual == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("offset", [0.0, 25.0])
def test_fast_kinetics_reach_langmuir_equilibrium_in_cool_phase(offset):
    fast_device = replace(
        NOMINAL_DEVICE,
        adsorption=NOMINAL_DEVICE.adsorption * 1e9,
        attempt_frequency_hz=NOMINAL_DEVICE.attempt_frequency_hz * 1e9,
    )
    on_rate = NOMINAL_DEVICE.adsorption * 50
    coverage = fast_device.simulate_coverage(np.full(3, 50.0), np.full(3, offset), NO_NOISE)[:, :2, -1]
    assert coverage == pytest.approx(on_rate / (on_rate + compute_desorption_rate(65 + offset)), rel=1e-5)


def test_pulsed_heater_coverage_converges_to_closed_form_cycle():
    on_rate = NOMINAL_DEVICE.adsorption * 50
    hot_rate, cool_rate = on_rate + compute_desorption_rate(135), on_rate + compute_desorption_rate(65)
    hot_decay, cool_decay = np.exp(-10 * hot_rate), np.exp(-10 * cool_rate)
    after_hot = (on_rate / hot_rate * (1 - hot_decay) + on_rate / cool_rate * (1 - cool_decay) * hot_decay) / (
        1 - hot_decay * cool_decay
    )
    mean = on_rate / cool_rate + (after_hot - on_rate / cool_rate) * (1 - cool_decay) / (10 * cool_rate)
    coverage = NOMINAL_DEVICE.simulate_coverage(np.full(50_000, 50.0), NO_OFFSET, NO_NOISE)[:, :2, -1]
    assert coverage == pytest.approx(mean, rel=1e-5)
