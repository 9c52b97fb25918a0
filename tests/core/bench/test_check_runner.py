import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_sensorrobust import SensorRobustError, operators
from pytest_sensorrobust._bench.check_runner import run_check
from pytest_sensorrobust._verdict.run_options import RunOptions

REQUIRE_LINE = "require = { max_mae = 1 }\n"


@pytest.fixture
def run_check_text(parse_spec, make_bench):
    """A function that runs the TOML body of one check, and returns its verdict."""

    def parse_and_run_check(check_text, seed=0, **bench_options):
        evaluator = make_bench(**bench_options)._evaluator
        spec = parse_spec(f"[check.c]\n{check_text}")
        return run_check(spec.checks[0], evaluator, RunOptions(compute_all_metrics=True), seed)

    return parse_and_run_check


def list_levels(verdict):
    return [point.levels for point in verdict.points]


def test_range_has_13_evenly_spaced_levels_and_zero(run_check_text):
    verdict = run_check_text(REQUIRE_LINE + "perturb.additive_drift = [-0.025, 0.095]")
    actual = [levels["additive_drift"] for levels in list_levels(verdict)]
    assert actual == sorted([0, *(step / 1000 for step in range(-25, 96, 10))])


def test_budget_enables_search_of_single_range(run_check_text):
    check = REQUIRE_LINE + "perturb.additive_drift = [-0.05, 0.05]\nbudget = 40"
    assert 30 < run_check_text(check).tried <= 40
    with pytest.raises(SensorRobustError, match="is for a search"):
        run_check_text(check.replace("[-0.05, 0.05]", "{ levels = [0, 1] }"))


def test_listed_levels_form_cartesian_product(run_check_text):
    check = "perturb.additive_drift = { levels = [0, 0.1] }\nperturb.noise = { range = [0, 1], steps = 3 }\n"
    verdict = run_check_text(REQUIRE_LINE + check + "perturb.spikes = 0.5")
    actual = {tuple(levels.values()) for levels in list_levels(verdict)}
    assert actual == {(drift, noise, 0.5) for drift in (0, 0.1) for noise in (0, 0.5, 1)}


def test_fuzz_adds_requested_point_count_and_is_deterministic_per_seed(run_check_text):
    check = REQUIRE_LINE + "perturb.additive_drift = [-0.05, 0.05]\nfuzz = 50"
    assert run_check_text(check).tried == 63
    point_levels = list_levels(run_check_text(check))
    assert list_levels(run_check_text(check)) == point_levels
    assert list_levels(run_check_text(check, seed=1)) != point_levels
    assert all(abs(levels["additive_drift"]) <= 0.05 for levels in point_levels)


def test_failed_range_reports_tolerance(run_check_text):
    verdict = run_check_text("require = { max_mae = 1.37 }\nperturb.additive_drift = [0.1, 0.5]")
    assert not verdict.passed
    assert verdict.tolerance.low == 0
    assert 0.1365 <= verdict.tolerance.high <= 0.137


def test_per_channel_finds_failure_that_needs_opposite_signs(run_check_text):
    bench_options = {
        "model": lambda inputs: inputs[:, 0] - inputs[:, 1] + inputs[:, 2],
        "values": [[0, 0, 0], [1, 1, 1]],
    }
    check = "require = { max_mae = 0.15 }\nperturb.additive_drift = { range = [-0.1, 0.1], channels = ['a', 'b']"
    assert run_check_text(check + " }", **bench_options).passed
    verdict = run_check_text(check + ", per_channel = true }", **bench_options)
    assert verdict.limits[0].value == pytest.approx(0.2)

    class FakeBench:
        def evaluate(self, perturbation):
            self.level = perturbation.level
            return self

        def require(self, max_mae):
            assert max_mae < abs(self.level["a"] - self.level["b"]) < 1.02 * max_mae
            return True

    assert eval(verdict.smallest_failing, {"sensor_bench": FakeBench(), "additive_drift": operators.additive_drift})


def test_nan_prediction_fails_only_its_point(run_check_text):
    check = "require = { max_mae = 99 }\nperturb.additive_drift = { levels = [-0.1, 0.1] }"
    verdict = run_check_text(check, model=lambda inputs: np.where(inputs[:, 0] < 0, np.nan, inputs[:, 0]))
    assert [point.passed for point in verdict.points] == [False, True]


def test_units_option_is_rejected_for_single_unit_recording(run_check_text):
    with pytest.raises(SensorRobustError, match="needs a simulator"):
        run_check_text(REQUIRE_LINE + "units = 1")


@pytest.mark.parametrize("operator_name", ["additive_drift", "multiplicative_drift"])
def test_overflowing_drift_level_fails_without_a_warning(run_check_text, operator_name):
    verdict = run_check_text(f"{REQUIRE_LINE}perturb.{operator_name} = [0, 1e308]", baseline=0)
    assert "is not finite" in verdict.limits[0].reason or "is infinite" in verdict.limits[0].reason


SCALARS = st.sampled_from([0, 1, -1, 3, 0.1, -0.1, 1e308, 1e-320, float("nan"), True, "", "a", "1h", "ramp", "epa-o3"])
KEYS = "range steps levels per_channel channels shape start covariate a max_mae min_r2_ratio max_mae_regression"
VALUES = st.recursive(
    SCALARS,
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), children, max_size=3)
    ),
)
RANGES = st.lists(SCALARS, min_size=2, max_size=2) | st.sampled_from([[0, 0.1], 0.1, [-0.1, 0.2], [0, 1e-320]])
CHECKS = st.fixed_dictionaries(
    {"require": st.just({"max_mae": 1}) | VALUES},
    optional={"perturb": st.dictionaries(st.sampled_from(operators.__all__), RANGES | VALUES, max_size=2)},
)
CHECK_OPTIONS = st.dictionaries(
    st.sampled_from(["fuzz", "units", "budget", "by", "average", "preset", "groups", "completeness"]),
    VALUES,
    max_size=1,
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(check=CHECKS, options=CHECK_OPTIONS)
def test_arbitrary_check_returns_verdict_or_raises_sensorrobust_error(parse_spec, make_bench, check, options):
    evaluator = make_bench(baseline=0)._evaluator
    try:
        spec = parse_spec(tomli_w.dumps({"check": {"c": check | options}}))
        verdict = run_check(spec.checks[0], evaluator, RunOptions(), 0)
    except SensorRobustError as error:
        assert len(str(error)) > 20
    else:
        assert verdict.points


@pytest.mark.parametrize("seed", range(4))
def test_search_evaluates_every_listed_level(run_check_text, seed):
    """The first row is 0, so the additive drift is its reading ÷ 10. The model fails only at a drift of 0.001."""

    def predict_with_narrow_failure(inputs):
        return inputs[:, 0] + 1000 * np.isclose(inputs[:, 0], 0.01)

    check = "require = { max_mae = 20 }\nperturb.multiplicative_drift = [-0.01, 0.01]\n"
    check += "perturb.additive_drift = { levels = [0, 0.001, 0.002, 0.004, 1] }"
    verdict = run_check_text(check, seed, model=predict_with_narrow_failure)
    assert not verdict.passed
    verdict = run_check_text(check, seed)
    assert verdict.passed
    assert {levels["additive_drift"] for levels in list_levels(verdict)} == {0, 0.001, 0.002, 0.004, 1}


def test_search_evaluates_every_step_beyond_its_budget(run_check_text):
    check = "require = { max_mae = 20 }\nperturb.multiplicative_drift = [-0.01, 0.01]\nbudget = 8\n"
    verdict = run_check_text(check + "perturb.additive_drift = { range = [0, 1], steps = 21 }")
    assert {levels["additive_drift"] for levels in list_levels(verdict)} == {step / 20 for step in range(21)}
