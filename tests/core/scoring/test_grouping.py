"""Grouping with `by`, averaging with `average`, and the presets."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift


def make_timestamps(count, step_minutes=15):
    return np.datetime64("2024-01-31T22:00") + np.arange(count) * np.timedelta64(step_minutes, "m")


def test_limits_apply_to_each_group(make_bench):
    errors = np.repeat([0, 3], 8)
    result = make_bench(values=np.arange(16) + errors, targets=range(16), time=make_timestamps(16)).evaluate()
    result.require(max_mae=1.5)
    result.require(max_mae=3, by="month")
    for by, group in (("month", "month 2024-02"), ("day", "day 2024-02-01")):
        with pytest.raises(GateFailure, match=f"clean, {group}: mae is 3 "):
            result.require(max_mae=1.5, by=by)


def test_ratio_is_computed_within_each_group(make_bench):
    bench = make_bench(values=[1, 10, 18, 21], targets=[0, 9, 8, 11], columns={"rig": np.array(list("xxyy"))})
    with pytest.raises(GateFailure, match=r"rig x: mae_ratio is 3 "):
        bench.evaluate(additive_drift(0.1)).require(max_mae_ratio=1.5, by="rig")
    with pytest.raises(SensorRobustError, match="Did you mean 'rig'"):
        bench.evaluate().require(max_mae=1, by="rigs")


def test_average_matches_pandas_with_default_completeness_of_75_percent(make_bench):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"target": rng.normal(size=400), "prediction": rng.normal(size=400)}, index=make_timestamps(400)
    )
    frame.loc[rng.random(400) < 0.25, "target"] = np.nan
    hourly_groups = frame.dropna().resample("1h")
    means = hourly_groups.mean()[hourly_groups.size() >= 3]
    mae = (means["prediction"] - means["target"]).abs().mean()

    result = make_bench(values=frame["prediction"], targets=frame["target"], time=make_timestamps(400)).evaluate()
    result.require(average="1h", min_rows=len(means), max_rows=len(means), min_mae=mae - 1e-9, max_mae=mae + 1e-9)
    result.require(average="1h", completeness=1, min_coverage=0.3, max_rows=(hourly_groups.size() == 4).sum())
    with pytest.raises(GateFailure):
        result.require(average="1h", max_mae=mae - 1e-6)


def test_average_does_not_cancel_errors_of_two_files_in_same_hour(make_bench):
    time, files = np.tile(make_timestamps(4), 2), np.repeat(["one", "two"], 4)
    bench = make_bench(values=[9] * 4 + [11] * 4, targets=[10] * 8, time=time, columns={"file": files})
    with pytest.raises(GateFailure, match="mae is 1 "):
        bench.evaluate().require(average="1h", max_mae=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"average": "1min"}, "at least the median time step of 900 s, got '1min'"),
        ({"average": "1d"}, "No period"),
        ({"average": "hourly"}, "such as"),
        ({"completeness": 0.5}, "is for averaging"),
        ({"preset": "epa-o3"}, "requires `target_unit`, which is not set"),
        ({"preset": "epa-03"}, "Did you mean 'epa-o3'"),
        ({"preset": "epa-o3", "average": "1d"}, "fixes"),
    ],
)
def test_invalid_averaging_options_raise(make_bench, options, message):
    with pytest.raises(SensorRobustError, match=message):
        make_bench(time=make_timestamps(11)).evaluate().require(max_mae=1, **options)


@pytest.mark.parametrize(
    ("preset", "target_unit", "passing_offset", "failing_offset"),
    [
        ("epa-o3", "ppb", 4.9, 5.1),
        ("epa-o3", "µg/m³", 9.7, 9.9),
        ("epa-no2", "ppm", 0.0049, 0.0051),
        ("epa-so2", "ppb", -4.9, -5.1),
        ("epa-co", "ppm", 0.049, 0.051),
        ("epa-co", "mg/m3", 0.057, 0.058),
    ],
)
def test_preset_limits_intercept_in_target_unit(make_bench, preset, target_unit, passing_offset, failing_offset):
    def evaluate_with_offset(offset):
        return make_bench(
            lambda inputs: inputs[:, 0] + offset,
            values=np.arange(540) % 11,
            time=make_timestamps(540, 60),
            target_unit=target_unit,
        ).evaluate()

    evaluate_with_offset(passing_offset).require(preset=preset)
    with pytest.raises(GateFailure, match="intercept"):
        evaluate_with_offset(failing_offset).require(preset=preset)


def test_explicit_limit_does_not_loosen_preset_limit(make_bench):
    result = make_bench(
        lambda inputs: 1.3 * inputs[:, 0], values=np.arange(540) % 11, time=make_timestamps(540, 60), target_unit="ppb"
    ).evaluate()
    result.require(preset="epa-no2")
    with pytest.raises(GateFailure, match=r"max_slope = 1\.2 "):
        result.require(preset="epa-o3", max_slope=2)


def test_average_does_not_cancel_errors_of_two_runs_in_one_file(make_bench):
    sensor_options = {"values": [9] * 4 + [11] * 4, "targets": [10] * 8, "columns": {"file": np.repeat("one", 8)}}
    with pytest.raises(GateFailure, match="mae is 1 "):
        make_bench(time=np.tile(make_timestamps(4), 2), **sensor_options).evaluate().require(average="1h", max_mae=0.5)


def test_average_of_duplicate_timestamps_requires_grouping_by_device(make_bench):
    columns = {"device": np.tile(["x", "y"], 4)}
    result = make_bench(
        values=[9, 11] * 4, targets=[10] * 8, time=make_timestamps(4).repeat(2), columns=columns
    ).evaluate()
    with pytest.raises(SensorRobustError, match="requires unique timestamps"):
        result.require(average="1h", max_mae=0.5)
    result.require(average="1h", by="device", min_mae=1, max_mae=1)


def test_completeness_follows_a_change_of_the_time_step(make_bench):
    time = np.append(make_timestamps(600, 1), make_timestamps(40) + np.timedelta64(10, "h"))
    bench = make_bench(values=np.arange(640) + np.repeat([0, 8], [600, 40]), targets=range(640), time=time)
    bench.evaluate().require(average="1h", min_mae=4, max_mae=4)


def test_group_with_targets_and_no_scored_row_fails_and_empty_file_raises(make_bench):
    columns = {"file": np.repeat(["january", "february"], 8)}
    result = make_bench(
        values=[*range(8), *[np.nan] * 8], targets=range(16), time=make_timestamps(16), columns=columns
    ).evaluate()
    with pytest.raises(GateFailure, match=r"month 2024-02: this group has targets, .* \(8 missing input\)"):
        result.require(by="month", max_mae=0, min_coverage=0.5)
    with pytest.raises(SensorRobustError, match="'february' has 0 rows that can be scored"):
        result.require(by="file", max_mae=0)


def test_file_without_scored_exposure_raises(make_bench):
    sensor_options = {
        "values": [*range(4), *[np.nan] * 4],
        "targets": range(8),
        "starts": [0, 2, 4, 6],
        "per_exposure": True,
    }
    files = {"file": np.repeat(["monday", "tuesday"], 4)}
    result = make_bench(
        lambda inputs: inputs[:, -1, 0], options={"window": 2}, columns=files, **sensor_options
    ).evaluate()
    with pytest.raises(SensorRobustError, match="'tuesday' has 0 rows that can be scored"):
        result.require(by="file", max_mae=0)


def test_day_with_sparse_rows_has_no_complete_hour(make_bench):
    time = np.append(make_timestamps(120, 1), make_timestamps(2, 300) + np.timedelta64(3, "h"))
    result = make_bench(values=range(122), time=time).evaluate()
    with pytest.raises(GateFailure, match="day 2024-02-01: rows is 0 "):
        result.require(by="day", average="1h", min_rows=1)
