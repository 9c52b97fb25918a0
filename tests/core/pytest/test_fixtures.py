import re

import pytest

EXACT_MODEL = "--sensor-model=models:get_first_channel"
SPEC_OPTION = "--sensor-spec=co.sensor.toml"
MODULE_HEADER = """
import pytest
from hypothesis import given, settings
from pytest_sensorrobust.strategies import levels
pytestmark = pytest.mark.sensorrobust(spec="limits.toml")
"""


@pytest.fixture
def write_tests(project):
    project.write_spec(name="limits.toml", model='path = "models:get_first_channel"')
    return lambda text: project.write_file("test_it.py", MODULE_HEADER + text)


def test_python_test_status_follows_the_pytest_outcome(project, write_tests):
    write_tests("""
def test_assert(sensor_bench, additive_drift):
    assert sensor_bench.evaluate(additive_drift(0.3)).mae <= 1
def test_sweep(sensor_bench, additive_drift):
    sensor_bench.sweep(additive_drift, -0.1, 0.1).require(max_mae=1.5)
def test_require(sensor_bench, additive_drift):
    sensor_bench.sweep(additive_drift, -0.2, 0.1).require(max_mae=1.5)
def test_fails_afterwards(sensor_bench):
    sensor_bench.evaluate().require(max_mae=1)
    raise KeyError
@pytest.fixture
def failing_teardown():
    yield
    raise OSError
def test_teardown(sensor_bench, failing_teardown):
    sensor_bench.evaluate().require(max_mae=1)
@pytest.mark.skip(reason="not today")
def test_skipped(sensor_bench):
    pass
""")
    result = project.run_with_reports()
    assert list(result.statuses.values()) == ["failed", "passed", "failed", "error", "error", "skipped"]
    assert result.report["checks"][0]["name"] == "test_it.py::test_assert"
    assert result.report["checks"][0]["points"][0]["metrics"]["mae"] == pytest.approx(3)
    result.stdout.fnmatch_lines(["E*models:get_first_channel breaks max_mae = 1.5 at additive_drift(-0.2): mae is 2 *"])
    assert "pytest_sensorrobust/_" not in result.stdout.str()


def test_given_without_settings_shrinks_to_the_limit(project, write_tests):
    write_tests("""
@given(drift=levels(0, 0.5))
def test_it(sensor_bench, additive_drift, drift):
    sensor_bench.evaluate(additive_drift(drift)).require(max_mae=1.37)
""")
    result = project.run_with_reports()
    result.assert_outcomes(failed=1)
    assert float(re.search(r"drift=([\d.]+)", result.stdout.str())[1]) == pytest.approx(0.1375, abs=0.0025)
    assert "pytest_sensorrobust/_" not in result.stdout.str()


def test_hypothesis_settings_are_adjusted_only_for_plugin_tests(project, write_tests):
    """Fails if Hypothesis renames the private attribute that holds a test's settings."""
    write_tests("""
@settings(max_examples=3)
@given(levels(0, 1))
def test_plugin_fixture(sensor_bench, level):
    assert (settings().deadline, settings().max_examples) == (None, 3)
class TestMethod:
    @settings(deadline=9000, max_examples=1)
    @given(levels(0, 1))
    def test_explicit_deadline(self, sensor_bench, level):
        assert settings().deadline.seconds == 9
""")
    project.write_file(
        "test_other.py",
        "from hypothesis import given, strategies\n@given(strategies.none())\ndef test_other(tmp_path, x): pass",
    )
    result = project.pytester.runpytest_subprocess("--hypothesis-profile=default")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*test_other' uses a function-scoped fixture*"])


def test_tests_are_parametrized_by_model_and_bound_to_a_single_spec(project):
    project.write_spec("[check.c]\nrequire = { max_mae = 9 }")
    project.write_file("test_it.py", "def test_it(sensor_bench): assert sensor_bench.evaluate().mae < 1")
    result = project.run_pytest("-v", SPEC_OPTION, EXACT_MODEL, "--sensor-model=models:add_offset")
    result.stdout.fnmatch_lines(
        ["*test_it[[]models:get_first_channel] PASSED*", "*test_it[[]models:add_offset] FAILED*"]
    )


def test_conftest_overrides_sensor_source_and_sensor_model_per_directory(project):
    for directory, gain in (("one", 1), ("two", 2)):
        project.write_file(
            f"{directory}/conftest.py",
            f"""
import pandas as pd, pytest
from pytest_sensorrobust import load_sensor
@pytest.fixture
def sensor_source():
    data = pd.DataFrame({{"a": [0, {gain}], "gas": [0, 1]}})
    return load_sensor("recording", data=data, channels=["a"], target="gas")
@pytest.fixture
def sensor_model():
    return lambda x: x[:, 0] + 10
""",
        )
        test_source = f"def test_it(sensor_bench): assert sensor_bench.evaluate().predictions[1] == {10 + gain}"
        project.write_file(f"{directory}/test_{directory}.py", test_source)
    project.run_pytest("--import-mode=importlib").assert_outcomes(passed=2)
    result = project.run_pytest("--import-mode=importlib", EXACT_MODEL)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["--sensor-model names models:get_first_channel, but this test's sensor_model fixture returns*"]
    )


def test_point_shared_by_checks_and_tests_is_evaluated_once(project):
    project.write_file(
        "models.py",
        "def get_first_channel(x):\n"
        "    if x.shape == (110, 2) and x[0, 0] == 1:\n        print('POINT')\n    return x[:, 0]",
    )
    check = "perturb.additive_drift = [0, 0.1]\nrequire = { max_mae = 9 }\n"
    project.write_spec(f"[check.a]\n{check}[check.b]\n{check}")
    project.write_file(
        "test_it.py", "def test_it(sensor_bench, additive_drift): assert sensor_bench.evaluate(additive_drift(0.1)).mae"
    )
    result = project.run_pytest("-s", SPEC_OPTION, EXACT_MODEL)
    result.assert_outcomes(passed=3)
    assert result.stdout.str().count("POINT") == 1


def test_marker_is_added_only_to_tests_with_plugin_fixtures(project):
    project.write_file(
        "test_it.py",
        """
import pytest
@pytest.fixture
def noise(): return 0
def test_plugin_fixture(simulated_sensor): assert simulated_sensor("mox", seed=1).seed == 1
def test_user_fixture(noise): assert noise == 0
""",
    )
    project.run_pytest("-m", "sensorrobust", "--strict-markers").assert_outcomes(passed=1, deselected=1)


def test_given_method_runs_for_each_model(project, write_tests):
    write_tests("""
class TestIt:
    @settings(max_examples=2)
    @given(level=levels(0, 0.1))
    def test_it(self, sensor_bench, noise, level):
        sensor_bench.evaluate(noise(level)).require(max_mae=9)
""")
    project.run_pytest(EXACT_MODEL, "--sensor-model=models:add_offset").assert_outcomes(passed=2)
