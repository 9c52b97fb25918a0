import numpy as np
import pytest
from scipy.integrate import solve_ivp

from pytest_sensorrobust.plugin_api import SensorRobustError
from sensorrobust_graphene.kinetics import (
    compute_dose_fraction,
    compute_responsive_fraction,
    compute_start_states,
    shift_splitting_factor,
    solve_langmuir_step,
)


def compute_coverage(on_rate, off_rate, duration, initial_coverage=0.0):
    """Return the coverage at the end of each step, and its mean over each step."""
    end_map, mean_map = solve_langmuir_step(on_rate, off_rate, duration)
    starts = compute_start_states(end_map, initial_coverage)
    return end_map(starts), mean_map(starts)


def compute_derivatives(_time, state, on_rate, off_rate):
    """Return the time derivatives of θ and of its integral."""
    theta = state[0]
    return [on_rate * (1 - theta) - off_rate * theta, theta]


@pytest.mark.parametrize("step_count", [1, 2, 3, 4, 5, 6, 7, 23])
def test_irregular_steps_match_ode_solver(step_count):
    rng = np.random.default_rng(step_count)
    on_rate, duration = rng.uniform(0, 0.2, step_count), rng.uniform(0.1, 20, step_count)
    off_rate, initial_coverage = np.array([[0.3], [0.001]]), np.array([0.9, 0.1])
    ends, means = compute_coverage(on_rate, off_rate, duration, initial_coverage)

    for site_class in range(2):
        theta = initial_coverage[site_class]
        for step in range(step_count):
            rates = on_rate[step], off_rate[site_class, 0]
            theta, integral = solve_ivp(
                compute_derivatives,
                (0, duration[step]),
                [theta, 0],
                args=rates,
                rtol=1e-10,
                atol=1e-12,
            ).y[:, -1]
            assert (ends[site_class, step], means[site_class, step]) == pytest.approx(
                (theta, integral / duration[step]), abs=1e-8
            )


def test_long_series_converges_to_langmuir_equilibrium():
    ends, means = compute_coverage(np.full(100_001, 3.0), 1.0, 1e3)
    assert ends == pytest.approx(0.75)
    assert means[-1] == pytest.approx(0.75)


@pytest.mark.parametrize(("rate", "duration"), [(0.0, 5.0), (2.0, 0.0), (0.0, 0.0)])
def test_coverage_is_constant_with_zero_rate_or_duration(rate, duration):
    assert np.array(compute_coverage(np.full(3, rate), rate, duration, 0.4)) == pytest.approx(0.4)


def test_splitting_shift_moves_sites_between_classes():
    assert shift_splitting_factor(np.array([0.6, 0.2, 0.2]), 1.0) == pytest.approx([0.45, 0.15, 0.4])
    assert shift_splitting_factor(np.array([0.8, 0.2]), -1.0) == pytest.approx([1.0, 0.0])
    assert shift_splitting_factor(np.array([0.8, 0.2]), 0.0).tolist() == [0.8, 0.2]


def test_splitting_shift_rejects_level_above_total_site_count():
    with pytest.raises(SensorRobustError, match="at most 3"):
        shift_splitting_factor(np.array([0.75, 0.25]), 3.5)


def test_poisoning_is_proportional_to_dose_not_time():
    dose_fraction = compute_dose_fraction(np.array([10.0, 0.0, 10.0]), np.array([1.0, 50.0, 3.0]))
    assert compute_responsive_fraction(0.5, 0.4, dose_fraction) == pytest.approx([0.45, 0.45, 0.3])
    assert compute_dose_fraction(np.zeros(2)).tolist() == [0, 0]
