import numpy as np
import pytest
from hypothesis import find, given, seed, settings, target

from pytest_sensorrobust import Profile, SensorRobustError
from pytest_sensorrobust.operators import additive_drift, power_cycle, spikes
from pytest_sensorrobust.strategies import levels, perturbations, profiles

RANGES = [(0, 0.1), (-0.05, 0.05), (-0.9, 0.1), (0.2, 0.7), (-3, -1)]


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_levels_shrinks_to_failure_boundary(low, high):
    origin = min(max(0, low), high)
    for bound in {low, high} - {origin}:
        for fraction in np.random.default_rng(1).uniform(0.02, 0.99, 4):  # Not literals, which Hypothesis would draw.
            boundary = origin + fraction * (bound - origin)
            shrunk_level = find(
                levels(low, high),
                lambda level, boundary=boundary, sign=bound - origin: (level - boundary) * sign > 0,
                settings=settings(derandomize=True, database=None),
            )
            assert abs(shrunk_level - boundary) <= 0.005 * (high - low)


@pytest.mark.parametrize(("low", "high"), RANGES)
def test_levels_draws_both_bounds_and_nothing_outside(low, high):
    for seed_value in range(8):
        samples = set()

        @seed(seed_value)
        @settings(database=None)
        @given(levels(low, high))
        def collect_level(level):
            samples.add(level)  # noqa: B023

        collect_level()
        assert (min(samples), max(samples)) == (low, high)
        assert len(samples) > 50


def test_levels_rejects_reversed_range():
    with pytest.raises(SensorRobustError, match="reversed"):
        levels(1, 0)


SEEDED = settings(derandomize=True, database=None, max_examples=150, deadline=None)
ANY_DAY = profiles({"CO": (0, 400), "T": (-10, 40)}, duration="1d", min_phase="2min")


def draw_samples(strategy):
    samples = []

    @SEEDED
    @given(strategy)
    def collect_sample(sample):
        samples.append(sample)

    collect_sample()
    return samples


def find_example(strategy, condition):
    return find(strategy, condition, settings=SEEDED)


def test_profiles_fill_duration_with_holds_steps_and_slow_ramps_within_ranges():
    samples = draw_samples(ANY_DAY)
    for name, low, high in (("CO", 0, 400), ("T", -10, 40)):
        assert {sum(phase.microseconds for phase in sample.phases[name]) for sample in samples} == {86_400_000_000}
        seconds, starts, ends = np.array([phase for sample in samples for phase in sample.phases[name]]).T / [
            [1e6],
            [1],
            [1],
        ]
        assert (seconds.min(), ends.min(), ends.max()) == (120, low, high)
        assert np.histogram(seconds, [120, 600, 3600, 6 * 3600, 86_401])[0].min() > 30
        assert ((starts != ends) & (seconds >= 8 * 3600)).sum() > 5
    assert all(eval(repr(sample)) == sample for sample in samples)


def test_profiles_shrink_to_few_phases_and_round_numbers():
    def has_rise_then_fall(profile):
        co = profile.sample(60, {"CO": 0, "T": 0}, covariates=["T"])["CO"]
        return co[0] < 31 and co[-1] < 31 and (co > 233).sum() > 77

    shrunk = find_example(ANY_DAY, has_rise_then_fall)
    assert len(shrunk.phases["CO"]) <= 3
    assert all(phase.end % 50 == 0 and phase.microseconds % 60_000_000 == 0 for phase in shrunk.phases["CO"])
    assert shrunk.phases["T"] == ((86_400_000_000, 0, 0),)


def test_prefix_goes_first_and_omitted_quantity_has_value_nearest_to_zero():
    strategy = profiles({"CO": (0, 9), "RH": (50, 50)}, duration="1h", prefix=Profile({"CO": [("10min", 77)]}))
    assert find_example(strategy, lambda _: True) == Profile(
        {"CO": [("10min", 77), ("1h", 0)], "RH": [("10min", 50), ("1h", 50)]}
    )


def test_perturbations_respect_count_ranges_options_and_windows():
    ranges = {additive_drift: (-0.05, 0.05), "spikes": {"range": (0, 0.01), "burst": 3}, power_cycle: (0, 1)}
    samples = draw_samples(perturbations(ranges, max_count=2, timed=True))
    faults = [fault for sample in samples for fault in sample]
    assert {len(sample) for sample in samples} == {0, 1, 2}
    drift_levels = [fault.level for fault in faults if fault.operator is additive_drift]
    assert (min(drift_levels), max(drift_levels)) == (-0.05, 0.05)
    spike_keys = {tuple(sorted(fault.arguments)) for fault in faults if fault.operator is spikes}
    assert spike_keys == {("burst",), ("burst", "start"), ("burst", "end"), ("burst", "end", "start")}
    assert {tuple(fault.arguments) for fault in faults if fault.operator is power_cycle} == {()}


def test_perturbations_shrink_to_the_one_that_matters():
    strategy = perturbations({additive_drift: (-0.05, 0.05), spikes: (0, 0.01)}, timed=True)
    shrunk = find_example(strategy, lambda faults: any(fault.level < -0.021 for fault in faults))
    assert shrunk == (additive_drift(-0.025),)


@pytest.mark.parametrize(
    ("build_strategy", "message"),
    [
        (lambda: profiles({}, duration="1h"), "`ranges` must be a table"),
        (lambda: profiles({"CO": 5}, duration="1h"), r"must be \[low, high\]"),
        (lambda: profiles({"CO": (5, 1)}, duration="1h"), "reversed"),
        (lambda: profiles({"CO": (0, 1)}, duration="1h", min_phase="40min"), "at most half of `duration`"),
        (lambda: perturbations({spikes: (0, 2)}), "between 0 and 1"),
        (lambda: perturbations({"spike": (0, 1)}), "Did you mean 'spikes'"),
        (lambda: perturbations({spikes: (0, 1)}, max_count=0), "`max_count` must be"),
        (lambda: perturbations({spikes: {"range": (0, 1), "per_channel": True}}), "only in a spec"),
    ],
)
def test_strategies_reject_invalid_arguments(build_strategy, message):
    with pytest.raises(SensorRobustError, match=message):
        build_strategy()


def test_few_examples_repeat_also_under_steering():
    samples = []

    @SEEDED
    @given(profiles({"CO": (0, 400)}, duration="1d", min_phase="2min"))
    def collect_sample(profile):
        samples.append(profile)
        target(sum(phase.microseconds * phase.end for phase in profile.phases["CO"]))

    collect_sample()
    assert len(set(samples)) > 0.6 * len(samples)  # With nested public strategies, it is about a third.
