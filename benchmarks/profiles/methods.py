"""Four ways to search for a failure of one algorithm under one check, each with the same limits and budget."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import tomli_w
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from pytest_sensorrobust import GateFailure, Profile, operators
from pytest_sensorrobust._bench.check_runner import run_check
from pytest_sensorrobust._bench.context import record_benches
from pytest_sensorrobust._bench.example_assertions import assert_examples
from pytest_sensorrobust._bench.recorder import ResultRecorder
from pytest_sensorrobust._bench.spec import read_spec
from pytest_sensorrobust._types.durations import duration_seconds
from pytest_sensorrobust._verdict.run_options import RunOptions
from pytest_sensorrobust.strategies import perturbations, profiles

EXAMPLE_COUNT = 100


class Failure(NamedTuple):
    """A shrunk failure."""

    profile: Profile
    description: str


def search_with_spec(check, algorithm, seed_value):
    """Return the `Failure` that a spec with `profiles` finds, or None."""
    profile_table = {"ranges": check.ranges, **check.profile_options}
    if check.prefix:
        profile_table["prefix"] = check.prefix
    verdict = run_spec(check, algorithm, seed_value, profiles=profile_table, perturb=check.perturb)
    if verdict.passed:
        return None
    failure = verdict.examples.failure
    return Failure(Profile(failure.profile), failure.python.splitlines()[-1])


def search_with_given(check, algorithm, seed_value):
    """Search with a `@given` test on `profiles` and `perturbations`."""
    prefix = Profile(check.prefix) if check.prefix else None
    profile_strategy = profiles(check.ranges, prefix=prefix, **check.profile_options)
    return run_given_test(check, algorithm, seed_value, profile_strategy, perturbations(check.perturb))


def search_levels(check, algorithm, seed_value):
    """Search with a spec that has the default profile and no time windows. `fuzz` adds to its search of levels."""
    perturb = {name: omit_keys(entry, "timed") for name, entry in check.perturb.items()}
    verdict = run_spec(check, algorithm, seed_value, perturb=perturb)
    if verdict.passed:
        return None
    return Failure(Profile(check.sensor_table["profile"]), str(verdict.smallest_failing))


def search_with_plain_strategy(check, algorithm, seed_value):
    """Search with a `@given` test on lists of steps and on plain levels, with no time windows."""
    steps_by_quantity = {name: build_step_strategy(check, *bounds) for name, bounds in check.ranges.items()}
    profile_strategy = st.fixed_dictionaries(steps_by_quantity).map(check.build_profile)
    fault_strategies = [build_fault_strategy(name, entry) for name, entry in check.perturb.items()]
    return run_given_test(check, algorithm, seed_value, profile_strategy, st.tuples(*fault_strategies))


def build_step_strategy(check, low, high):
    step_minutes = round(duration_seconds(check.sensor_table["step"], "step") / 60)
    min_row_count = check.min_phase_minutes // step_minutes
    total_row_count = check.duration_minutes // step_minutes

    def fit_to_duration(steps):
        """Cut `steps` to the check's duration, or extend the last one to it."""
        phases, remaining_row_count = [], total_row_count
        for index, (row_count, value) in enumerate(steps):
            if index == len(steps) - 1 or remaining_row_count - row_count < min_row_count:
                return [*phases, (f"{remaining_row_count * step_minutes}min", value)]
            phases.append((f"{row_count * step_minutes}min", value))
            remaining_row_count -= row_count

    step_strategy = st.tuples(st.integers(min_row_count, total_row_count), st.floats(low, high))
    return st.lists(step_strategy, min_size=1).map(fit_to_duration)


def build_fault_strategy(operator_name, entry):
    operator, options = getattr(operators, operator_name), omit_keys(entry, "range", "timed")
    return st.floats(*entry["range"]).map(lambda level: operator(level, **options))


def omit_keys(table, *keys):
    return {key: value for key, value in table.items() if key not in keys}


class RunningTest:
    """Stands in for pytest, so that a bench treats its examples as it does in a test."""

    def __init__(self):
        self.recorder = None

    def get_recorder(self, context):
        self.recorder = self.recorder or ResultRecorder(context.evaluator, RunOptions(), {})
        return self.recorder


def run_spec(check, algorithm, seed_value, **keys):
    """Return the verdict on a spec's check, without starting pytest."""
    table = {"fuzz": EXAMPLE_COUNT, "require": check.limits, **check.options, **keys}
    with tempfile.TemporaryDirectory() as directory:
        spec_path = Path(directory) / "benchmark.sensor.toml"
        spec_path.write_text(tomli_w.dumps({"check": {check.name: table}}))
        (parsed_check,) = read_spec(spec_path).checks
    return run_check(parsed_check, check.build_bench(algorithm)._evaluator, RunOptions(), seed_value)


def run_given_test(check, algorithm, seed_value, profile_strategy, fault_strategy):
    bench = check.build_bench(algorithm)
    running_test, last_example = RunningTest(), None

    @seed(seed_value)
    @settings(
        max_examples=EXAMPLE_COUNT,
        phases=[Phase.generate, Phase.target, Phase.shrink],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(profile_strategy, fault_strategy)
    def test_limits(profile, faults):
        nonlocal last_example
        last_example = profile, faults
        check.assert_limits(bench, profile, faults)

    try:
        with record_benches(running_test):
            test_limits()
    except GateFailure:
        profile, faults = last_example  # Hypothesis runs the shrunk example last.
        return Failure(profile, f"{faults} under {profile!r}")
    assert_examples(running_test.recorder)
    running_test.recorder.example_log.counter.assert_enough_examples()
    return None


SEARCH_METHODS = {
    "Spec": search_with_spec,
    "@given": search_with_given,
    "Levels alone": search_levels,
    "Plain Hypothesis": search_with_plain_strategy,
}
