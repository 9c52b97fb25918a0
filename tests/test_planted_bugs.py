"""The bugs of benchmarks/profiles are real, pass a chamber test, and can be found within their checks' ranges."""

import runpy

import pytest

from pytest_sensorrobust import GateFailure, Profile

BUG_COUNT = 24


@pytest.fixture(scope="module")
def bugs(request):
    directory = request.path.parents[1] / "benchmarks" / "profiles"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        return runpy.run_path(directory / "planted_bugs.py")["BUGS"]


@pytest.fixture(params=range(BUG_COUNT))
def bug(request, bugs):
    return bugs[request.param]


def test_all_bugs_are_distinct_and_tested(bugs):
    assert len(bugs) == len({bug.algorithm for bug in bugs}) == BUG_COUNT


def test_witness_fails_buggy_algorithm_and_passes_corrected_one(bug):
    check = bug.check
    profile = check.build_profile(bug.witness_phases)
    check.assert_limits(check.build_bench(check.corrected_algorithm), profile, bug.witness_faults)
    with pytest.raises(GateFailure, match="breaks max_"):
        check.assert_limits(check.build_bench(bug.algorithm), profile, bug.witness_faults)


def test_buggy_algorithm_passes_default_profile(bug):
    bug.check.assert_limits(bug.check.build_bench(bug.algorithm))


def test_witness_is_within_ranges_of_check(bug):
    check = bug.check
    assert bug.witness_phases.keys() == check.ranges.keys()
    for name, phases in Profile(bug.witness_phases).phases.items():
        low, high = check.ranges[name]
        minutes = [phase.microseconds / 60e6 for phase in phases]
        assert sum(minutes) == check.duration_minutes
        assert min(minutes) >= check.min_phase_minutes
        assert all(low <= value <= high for phase in phases for value in (phase.start, phase.end))
    for fault in bug.witness_faults:
        entry = check.perturb[fault.operator.name]
        assert entry["range"][0] <= fault.level <= entry["range"][1]
        assert entry.get("timed") or not fault.window
        expected_options = {key: value for key, value in entry.items() if key not in ("range", "timed")}
        assert {key: value for key, value in fault.arguments.items() if key not in ("start", "end")} == expected_options
