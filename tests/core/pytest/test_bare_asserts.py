"""A test that asserts on a number is subject to the same rules as one that calls require()."""

import pytest

ZEROING_SOURCE = "def subtract_first_row(x):\n    return x[:, 0] - x[0, 0]\n"
ZEROING_MODEL = "--sensor-model=zeroing:subtract_first_row"


def write_test(project, body):
    project.write_spec(model='window = "full"')
    project.write_file("zeroing.py", ZEROING_SOURCE)
    project.write_file(
        "test_gate.py",
        "import pytest\n\n@pytest.mark.sensorrobust(spec='co.sensor.toml')\n"
        f"def test_it(sensor_bench, additive_drift):\n    bench, drift = sensor_bench, additive_drift\n    {body}\n",
    )


@pytest.mark.parametrize(
    "body",
    [
        "assert bench.evaluate(drift(5)).mae < 1",
        "assert bench.sweep(drift, -5, 5).rmse.max() < 1",
        "result = bench.evaluate(drift(5)); result.require(min_rows=1, max_peak_deviation=1); assert result.mae < 1",
        "result = bench.evaluate(drift(0.1)); result.require(min_r2=0.5); assert result.mae < 0.1",
        "assert bench.evaluate(drift(5)).r2 > 0.9",
        "result = bench.evaluate(drift(5)); assert abs(result.predictions - result.targets).mean() < 1",
        "assert bench.evaluate(drift(5)).metrics().mae.max() < 1",
        "result = bench.evaluate(drift(5)); result.require(max_mae=99); assert result.mae < 1",
    ],
)
def test_assert_on_error_metric_fails_under_compensated_drift(project, body):
    write_test(project, body)
    result = project.run_pytest("test_gate.py", ZEROING_MODEL)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *assert *"])


@pytest.mark.parametrize(
    "body",
    [
        "assert bench.evaluate(drift(5, shape='step')).mae < 1",
        "assert bench.evaluate(drift(0.1, shape='stretch_ramp')).mae == pytest.approx(0.5)",
        "assert bench.evaluate(drift(5)).peak_deviation < 1e-9",
        "result = bench.evaluate(drift(0.1)); print(result.mae); result.require(max_mae=0.6)",
        "assert bench.evaluate().mae == 0",
        "result = bench.evaluate(drift(0.1)); print(result.mae); result.require(max_rmse=0.6)",
    ],
)
def test_compensated_drift_passes_with_shape_deviation_or_require(project, body):
    write_test(project, body)
    project.run_pytest("test_gate.py", ZEROING_MODEL).assert_outcomes(passed=1)


def test_assert_on_error_metric_passes_under_uncompensated_drift(project):
    write_test(project, "assert bench.evaluate(drift(0.1)).mae == pytest.approx(1)")
    project.run_pytest("test_gate.py", "--sensor-model=models:get_first_channel").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("extra_statement", "outcome"), [("", "failed"), ("; bench.evaluate().require(min_coverage=0.1)", "passed")]
)
def test_assert_on_low_coverage_fails_unless_min_coverage_allows_it(project, extra_statement, outcome):
    rows = [f"2024-01-01T00:{row:02},{row if row < 10 else ''},{row},{row}" for row in range(50)]
    project.write_file("log.csv", "\n".join(["time,a,b,gas", *rows, ""]))
    write_test(project, f"assert bench.evaluate().mae == 0{extra_statement}")
    result = project.run_pytest("test_gate.py", "--sensor-model=models:get_first_channel")
    result.assert_outcomes(**{outcome: 1})
    assert ("coverage is 0.2" in result.stdout.str()) == (outcome == "failed")


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("result = bench.evaluate(); assert (result.predictions == result.targets).all()", "failed"),
        ("assert bench.field_score() < 50", "failed"),
        ("assert bench.evaluate().clean_predictions.max() < 10", "failed"),
        ("assert bench.evaluate().to_frame().prediction.max() < 10", "failed"),
        ("assert bench.evaluate().metrics().mae.max() == 0", "failed"),
        ("assert bench.evaluate(drift(0.1)).peak_deviation < 5", "failed"),
        ("assert bench.sweep(drift, 0, 0.1).to_frame().mae.max() < 5", "failed"),
        ("assert bench.sweep(drift, 0, 0.1).predictions.max() < 20", "failed"),
        ("result = bench.evaluate(); result.require(min_coverage=0.1); assert result.predictions.max() < 10", "passed"),
        (
            "result = bench.evaluate(); assert (result.coverage, result.rows, len(result.targets)) == (0.2, 10, 10)",
            "passed",
        ),
    ],
)
def test_reading_predictions_or_metrics_requires_the_default_coverage(project, body, outcome):
    rows = [f"2024-01-01T00:{row:02},{row if row < 10 else ''},{row},{row}" for row in range(50)]
    project.write_file("log.csv", "\n".join(["time,a,b,gas", *rows, ""]))
    write_test(project, body)
    result = project.run_pytest("test_gate.py", "--sensor-model=models:get_first_channel")
    result.assert_outcomes(**{outcome: 1})
    assert ("coverage is 0.2" in result.stdout.str()) == (outcome == "failed")


@pytest.mark.parametrize(("keywords", "outcome"), [("", "passed"), ("average='1h'", "failed")])
def test_coverage_of_metrics_is_that_of_their_keywords(project, keywords, outcome):
    # The first hour is complete. The other three have 20 rows each, so averaging scores 60 of 120 rows.
    minutes = [minute for minute in range(240) if minute < 60 or minute % 60 < 20]
    rows = [f"2024-01-01T{minute // 60:02}:{minute % 60:02},{minute},{minute},{minute}" for minute in minutes]
    project.write_file("log.csv", "\n".join(["time,a,b,gas", *rows, ""]))
    write_test(project, f"assert bench.evaluate().metrics({keywords}).mae.max() == 0")
    result = project.run_pytest("test_gate.py", "--sensor-model=models:get_first_channel")
    result.assert_outcomes(**{outcome: 1})
    assert ("coverage is 0.5" in result.stdout.str()) == (outcome == "failed")


def test_printing_a_metric_without_a_limit_passes(project):
    write_test(project, "print(bench.evaluate(drift(5)).mae)")
    project.run_pytest("test_gate.py", ZEROING_MODEL).assert_outcomes(passed=1)
