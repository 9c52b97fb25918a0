"""The examples on public data, compared with reference values computed with pandas and scikit-learn alone."""

import json
import shutil

import pytest


@pytest.fixture
def set_up_example(copy_example, shared_data):
    def set_up(name, dataset_name):
        directory = copy_example(name)
        for file in (shared_data / dataset_name).iterdir():
            shutil.copyfile(file, directory / file.name)
        return directory

    return set_up


def run_checks(pytester, *arguments):
    result = pytester.runpytest("--sensor-json=report.json", *arguments)
    report = json.loads((pytester.path / "report.json").read_text(encoding="utf-8"))
    return result, {check["name"]: check for check in report["checks"]}


def get_metric_by_group(check, metric):
    return {point["group"]: point["metrics"][metric] for point in check["points"]}


def replace_in_file(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_air_quality_example_matches_reference_errors(pytester, set_up_example):
    set_up_example("air_quality", "air-quality")
    result, checks = run_checks(pytester)
    result.assert_outcomes(passed=6)
    assert checks["clean"]["rows"] == 6221
    assert checks["clean"]["left_out"]["empty lines"] == 114
    assert round(get_metric_by_group(checks["clean"], "mae")[None], 4) == 0.5607
    monthly_mae = get_metric_by_group(checks["every_month"], "mae")
    assert [round(monthly_mae[month], 4) for month in ("2004-06", "2004-12", "2005-04")] == [0.2490, 0.8321, 0.9336]


def test_air_quality_example_fails_tighter_monthly_limit(pytester, set_up_example):
    replace_in_file(
        set_up_example("air_quality", "air-quality") / "co.sensor.toml", "max_mae = 1.0 }", "max_mae = 0.9 }"
    )
    result, checks = run_checks(pytester, "-k", "every_month")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert [point["group"] for point in checks["every_month"]["points"] if not point["passed"]] == ["2005-04"]


def test_air_quality_example_matches_reference_errors_for_no2(pytester, set_up_example):
    replace_in_file(set_up_example("air_quality", "air-quality") / "co.sensor.toml", "CO(GT)", "NO2(GT)")
    _, checks = run_checks(pytester, "-k", "clean or every_month")
    assert checks["clean"]["rows"] == 6282
    assert round(get_metric_by_group(checks["clean"], "mae")[None], 4) == 20.8499
    monthly_mae = get_metric_by_group(checks["every_month"], "mae")
    assert [round(monthly_mae[month], 4) for month in ("2004-06", "2004-12")] == [19.0060, 16.8647]


def test_gas_drift_example_matches_reference_accuracy(pytester, set_up_example):
    set_up_example("gas_drift", "gas-drift")
    result, checks = run_checks(pytester)
    result.assert_outcomes(failed=1)
    accuracy, row_counts = (get_metric_by_group(checks["each_batch"], metric) for metric in ("accuracy", "rows"))
    assert {file: (round(accuracy[file] * count), count) for file, count in row_counts.items()} == {
        "batch2.dat": (887, 1244),
        "batch3.dat": (830, 1586),
        "batch4.dat": (58, 161),
        "batch5.dat": (38, 197),
    }
    assert [point["group"] for point in checks["each_batch"]["points"] if point["passed"]] == ["batch2.dat"]
