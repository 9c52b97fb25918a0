"""A Bench that a test builds itself records into that test's results."""

import pytest

MODULE_HEADER = """
import gc, weakref
import pytest
import models
from pytest_sensorrobust import Bench, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift

SENSOR = load_sensor("recording", path="log.csv", channels=["a", "b"], target="gas", time="time")
OTHER_SENSOR = load_sensor("recording", path="log.csv", channels=["a"], target="gas", time="time")
"""


@pytest.fixture
def write_tests(project):
    return lambda source: project.write_file("test_own.py", MODULE_HEADER + source)


def test_own_bench_appears_in_the_reports(project, write_tests):
    write_tests(
        "def test_drift(): Bench(models.get_first_channel, SENSOR).evaluate(additive_drift(0.1)).require(max_mae=2)"
    )
    result = project.run_with_reports("--sensor-html=out/r.html")
    result.assert_outcomes(passed=1)
    (check,) = result.report["checks"]
    assert (check["id"], check["limits"][0]["value"]) == ("test_own.py::test_drift", pytest.approx(1))
    assert "test_own.py::test_drift" in project.read_file("out/r.html")


def test_shared_bench_records_into_the_test_that_uses_it(project, write_tests):
    write_tests(
        "BENCH = Bench(models.get_first_channel, SENSOR)\n"
        "def test_small(): BENCH.evaluate(additive_drift(0.1)).require(max_mae=2)\n"
        "def test_large(): BENCH.evaluate(additive_drift(0.3)).require(max_mae=2)\n"
        "def test_unrelated(): pass\n"
    )
    result = project.run_with_reports()
    assert result.statuses == {"test_own.py::test_small": "passed", "test_own.py::test_large": "failed"}
    assert [check["limits"][0]["value"] for check in result.report["checks"]] == pytest.approx([1, 3])


def test_each_model_of_a_test_is_compared_with_its_own_reference_values(project, write_tests):
    source = (
        "def test_both():\n"
        "    for model, sensor in [(models.add_offset, SENSOR), (models.{}, OTHER_SENSOR)]:\n"
        "        Bench(model, sensor).evaluate().require(max_mae_regression=0.1)\n"
    )
    write_tests(source.format("get_first_channel"))
    project.run_pytest("--sensor-compare=released.json", "--sensor-first-release").assert_outcomes(passed=1)
    result = project.run_with_reports("--sensor-compare=released.json")
    assert result.statuses == {"test_own.py::test_both": "passed", "test_own.py::test_both (bench 2)": "passed"}
    write_tests(source.format("add_offset"))
    result = project.run_with_reports("--sensor-compare=released.json")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*mae_regression is 2 *"])


def test_own_bench_does_not_count_as_running_a_named_spec(project, write_tests):
    project.write_spec(model='path = "models:get_first_channel"')
    write_tests("def test_own(): Bench(models.get_first_channel, SENSOR).evaluate().require(max_mae=2)")
    result = project.run_with_reports("--sensor-spec=co.sensor.toml", "-k", "test_own")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*A spec or a report was requested*"])


def test_discarded_benches_release_their_data(project, write_tests):
    write_tests(
        "def test_loop():\n"
        "    evaluators = weakref.WeakSet()\n"
        "    for _ in range(10):\n"
        "        bench = Bench(models.get_first_channel, SENSOR)\n"
        "        bench.evaluate().require(max_mae=2)\n"
        "        evaluators.add(bench._evaluator)\n"
        "    gc.collect()\n"
        "    assert len(evaluators) == 1\n"
    )
    result = project.run_with_reports()
    result.assert_outcomes(passed=1)
    assert len(result.report["checks"]) == 10


def test_assert_on_too_few_rows_fails_after_the_bench_is_discarded(project, write_tests):
    rows = [f"2024-01-01T00:{row:02},{row if row < 10 else ''},{row},{row}" for row in range(50)]
    project.write_file("log.csv", "\n".join(["time,a,b,gas", *rows, ""]))
    write_tests(
        "def test_sparse():\n"
        "    assert Bench(models.get_first_channel, SENSOR).evaluate().mae == 0\n"
        "    Bench(models.get_first_channel, SENSOR).evaluate().require(min_coverage=0.1, max_mae=1)\n"
    )
    result = project.run_pytest()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*coverage is 0.2 *"])


def test_own_bench_without_points_does_not_count_as_a_check(project, write_tests):
    write_tests(
        "def test_constant_is_rejected():\n"
        "    with pytest.raises(Exception, match='constant'):\n"
        "        Bench(lambda rows: 0 * rows[:, 0], SENSOR).evaluate()\n"
    )
    result = project.run_with_reports()
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*A spec or a report was *"])


BASELINE_LINE = "    Bench(models.add_offset, SENSOR).evaluate()\n"
CANDIDATE_LINE = "    Bench(models.{}, SENSOR).evaluate().require(max_mae_regression=0.1)\n"


@pytest.mark.parametrize("remaining_line", ["", BASELINE_LINE])
def test_candidate_is_not_compared_with_the_bench_that_had_its_index(project, write_tests, remaining_line):
    write_tests("def test_both():\n" + BASELINE_LINE + CANDIDATE_LINE.format("get_first_channel"))
    project.run_pytest("--sensor-compare=released.json", "--sensor-first-release").assert_outcomes(passed=1)
    write_tests("def test_both():\n" + CANDIDATE_LINE.format("add_offset") + remaining_line)
    result = project.run_with_reports("--sensor-compare=released.json")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*another bench than 'test_own.py::test_both' has this test's regression limits*"])


@pytest.mark.parametrize("first_release_option", [["--sensor-first-release"], []], ids=["first release", "comparison"])
def test_two_benches_with_regression_limits_on_the_same_data_are_rejected(project, write_tests, first_release_option):
    if not first_release_option:
        write_tests("def test_both():\n" + CANDIDATE_LINE.format("add_offset"))
        project.run_pytest("--sensor-compare=released.json", "--sensor-first-release").assert_outcomes(passed=1)
    write_tests("def test_both():\n" + CANDIDATE_LINE.format("add_offset") + CANDIDATE_LINE.format("get_first_channel"))
    result = project.run_pytest("--sensor-compare=released.json", *first_release_option)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*(bench 2)' both have regression limits on the same data*parametrize*"])


def test_swapped_benches_on_different_data_are_rejected(project, write_tests):
    lines = [CANDIDATE_LINE.format("add_offset"), CANDIDATE_LINE.format("add_offset").replace("SENSOR", "OTHER_SENSOR")]
    write_tests("def test_both():\n" + "".join(lines))
    project.run_pytest("--sensor-compare=released.json", "--sensor-first-release").assert_outcomes(passed=1)
    write_tests("def test_both():\n" + "".join(reversed(lines)))
    result = project.run_pytest("--sensor-compare=released.json")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*was made on other data*"])


def test_dropped_bench_with_a_regression_limit_fails_the_run(project, write_tests):
    candidate_line = CANDIDATE_LINE.format("get_first_channel")
    write_tests("def test_both():\n" + candidate_line + candidate_line.replace("SENSOR", "OTHER_SENSOR"))
    project.run_pytest("--sensor-compare=released.json", "--sensor-first-release").assert_outcomes(passed=1)
    write_tests("def test_both():\n" + candidate_line)
    result = project.run_with_reports("--sensor-compare=released.json", "test_own.py::test_both")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*did not run*test_own.py::test_both (bench 2)*"])


def test_failure_message_belongs_to_the_bench_that_failed(project, write_tests):
    write_tests(
        "def test_both():\n"
        "    for model in (models.get_first_channel, models.add_offset):\n"
        "        Bench(model, SENSOR).evaluate().require(max_mae=1)\n"
    )
    first_check, second_check = project.run_with_reports().report["checks"]
    assert first_check["message"] is None
    assert "breaks max_mae = 1 at clean: mae is 2 " in second_check["message"]
