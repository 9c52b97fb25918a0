"""The lifetime over which the limits are met, with and without recalibration."""

import pickle
from contextlib import nullcontext
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_sensor, make_dataset
from pytest_sensorrobust.operators import additive_drift, site_blocking

NAN = np.nan


def to_timestamp(hours):
    return np.datetime64("2024-01-01T00") + hours * np.timedelta64(1, "h")


@pytest.fixture
def make_ageing_bench(make_bench):
    """Four rows a day with targets 0, 10, 20, 30. By default, the error grows by 1 every 10 days."""

    def build_bench(
        days=40, error=lambda day: day // 10, missing_days=(), unlabelled_days=(), gas=(0, 10, 20, 30), **sensor_options
    ):
        day, gas = np.arange(4 * days) // 4, np.resize(gas, 4 * days) * 1.0
        values = np.where(np.isin(day, missing_days), NAN, gas + error(day))
        targets = np.where(np.isin(day, unlabelled_days), NAN, gas)
        return make_bench(
            values=values, targets=targets, time=to_timestamp(6 * np.arange(4 * days)), span=[10], **sensor_options
        )

    return build_bench


def test_age_periods_start_at_trained_until(make_ageing_bench):
    assert make_ageing_bench().evaluate().metrics(by="10d").mae.tolist() == [0, 1, 2, 3]
    metrics_after_training = (
        make_ageing_bench(is_training=np.arange(160) < 20, trained_until=to_timestamp(120))
        .evaluate()
        .metrics(by=864000)
    )
    assert metrics_after_training.set_index("group").mae.to_dict() == {
        "0d to 10d": 0.5,
        "10d to 20d": 1.5,
        "20d to 30d": 2.5,
        "30d to 40d": 3,
    }


def test_by_accepts_week_list_of_keys_and_bins(make_bench):
    sensor_options = {"covariates": {"RH": np.array([0.0, 40, 100, 101])}, "columns": {"site": np.array([*"xyxy"])}}
    result = make_bench(
        values=[1, 2, 3, 4], targets=[0] * 4, time=to_timestamp(np.array([0, 167, 168, 800])), **sensor_options
    ).evaluate()

    def compute_mae_by_group(by):
        return result.metrics(by=by).set_index("group").mae.dropna().to_dict()

    assert compute_mae_by_group("week") == {"2024-W01": 1.5, "2024-W02": 3, "2024-W05": 4}
    assert compute_mae_by_group(["month", "site"]) == {"2024-01, x": 2, "2024-01, y": 2, "2024-02, y": 4}
    assert compute_mae_by_group({"RH": [0, 40, 100]}) == {"0 to 40": 1, "40 to 100": 2.5, "above 100": 4}


def test_lifetime_is_end_of_last_consecutive_passing_period(make_ageing_bench):
    assert make_ageing_bench().lifetime(by="10d", max_mae=1.5) == timedelta(days=20)
    assert make_ageing_bench(days=35).lifetime(by="10d", max_mae=9) == timedelta(days=35)
    assert make_ageing_bench(error=lambda day: 2 * (day // 10 == 1)).lifetime(by="10d", max_mae=1) == timedelta(days=10)
    assert make_ageing_bench().lifetime(additive_drift(1), max_mae=1) == timedelta(0)
    assert make_ageing_bench().lifetime(by="month", max_mae=2) == timedelta(days=31)


def test_lifetime_ends_at_first_period_with_too_few_scored_rows(make_ageing_bench):
    assert make_ageing_bench(unlabelled_days=range(10, 20)).lifetime(by="10d", max_mae=9) == timedelta(days=10)
    assert make_ageing_bench(missing_days=[day for day in range(20, 40) if day % 10]).lifetime(
        by="10d", max_mae=9
    ) == timedelta(days=20)


def test_lifetime_check_ignores_later_rows_and_reports_passing_age(make_ageing_bench):
    make_ageing_bench().evaluate().require(lifetime="20d", by="10d", max_mae=1)
    make_ageing_bench().evaluate().require(lifetime="30d", max_mae=1)
    with pytest.raises(
        GateFailure, match=r"age 30d to 40d: mae is 3 (.|\n)*held for 20 days of the 40 days.*a limit ended"
    ):
        make_ageing_bench().evaluate().require(lifetime="40d", by="10d", max_mae=1)


@pytest.mark.parametrize(
    ("bench_options", "message"),
    [
        ({"days": 38}, "end at an age of 38 days, more than a tenth of a period before the lifetime of 40d"),
        ({"unlabelled_days": range(32, 40)}, "end at an age of 32 days"),
        ({"missing_days": range(32, 40)}, "end at an age of 32 days"),
        ({"unlabelled_days": range(10, 20)}, "age 10d to 20d: no row of this period"),
    ],
)
def test_lifetime_fails_if_scored_rows_do_not_cover_it(make_ageing_bench, bench_options, message):
    with pytest.raises(GateFailure, match=message):
        make_ageing_bench(**bench_options).evaluate().require(lifetime="40d", by="10d", max_mae=9)


def test_ramp_reaches_its_level_at_end_of_lifetime(make_ageing_bench):
    frame = make_ageing_bench(error=lambda day: 0).evaluate(additive_drift(1, shape="ramp")).metrics(lifetime="10d")
    assert frame.peak_error.tolist() == [10]


@pytest.mark.parametrize(
    "fit", ["line", "offset", lambda predictions, targets: lambda values: values - np.median(predictions - targets)]
)
def test_correction_is_fitted_on_earlier_rows_that_are_not_scored(make_ageing_bench, fit):
    schedule = {"every": "15d", "using": "1d", "fit": fit}
    frame = make_ageing_bench().evaluate().metrics(by="5d", recalibrate=schedule)
    assert frame.mae.tolist() == pytest.approx([0, 0, 1, 0, 1, 1, 0, 0])
    assert (frame.rows.tolist(), set(frame.coverage)) == ([20, 20, 20, 16, 20, 20, 16, 20], {1})


def test_line_fit_corrects_gain_and_offset_fit_does_not(make_ageing_bench):
    result = make_ageing_bench(error=lambda day: np.resize([0, 5, 10, 15], len(day))).evaluate()
    result.require(recalibrate={"using": "1d"}, max_mae=1e-9)
    with pytest.raises(GateFailure, match="mae is 5 "):
        result.require(recalibrate={"using": "1d", "fit": "offset"}, max_mae=1)


def test_compensated_step_is_also_evaluated_as_ramp(make_ageing_bench):
    bench = make_ageing_bench(error=lambda day: 0)
    options = {"recalibrate": {"every": "10d", "using": "1d", "start": 0, "fit": "offset"}, "max_mae": 0.5}
    bench.evaluate(additive_drift(1, shape="step")).require(**options)
    with pytest.raises(
        GateFailure, match=r"additive_drift\(1.0, shape='age_ramp'\): mae is 1.258 "
    ):  # 20 of 159 rows, times 10.
        bench.evaluate(additive_drift(1)).require(**options)


def test_require_returns_longest_passing_recalibration_interval(make_ageing_bench):
    result, schedule = make_ageing_bench().evaluate(), {"every": ["5d", "20d", "10d"], "using": "1d"}
    assert result.require(recalibrate=schedule, max_mae=0.1) == timedelta(days=10)
    assert result.require(recalibrate=schedule, max_mae=0.6) == timedelta(days=20)
    with pytest.raises(GateFailure):
        result.require(recalibrate=schedule | {"every": ["15d", "20d"]}, max_mae=0.1)


@pytest.mark.parametrize(
    ("bench_options", "message"),
    [
        ({"unlabelled_days": [20]}, r"age of 20d \(2024-01-21T00:00:00\) has 0 rows"),
        ({"gas": [5] * 44 + [0, 10, 20, 30] * 29}, r"age of 10d \(2024-01-11T00:00:00\) has one target only"),
    ],
)
def test_unusable_colocation_fails_with_its_age_and_date(make_ageing_bench, bench_options, message):
    with pytest.raises(GateFailure, match=message):
        make_ageing_bench(**bench_options).evaluate().require(recalibrate={"every": "10d", "using": "1d"}, max_mae=99)


def test_age_and_correction_are_computed_per_unit(make_bench):
    gas, hours = np.resize([0.0, 10, 20, 30], 32), np.append(np.arange(16), 100 + np.arange(16))
    sensor_options = {"units": {"A": 0, "B": 16}, "starts": [0, 16], "file_starts": np.array([0, 16])}
    bench = make_bench(values=gas + np.repeat([5, -7], 16), targets=gas, time=to_timestamp(hours), **sensor_options)
    frame = bench.evaluate().metrics(recalibrate={"using": "4h"})
    assert frame[["mae", "rows"]].to_numpy().round(9).tolist() == [[0, 12], [0, 12]]
    assert bench.lifetime(by="16h", max_mae=6) == timedelta(0)
    assert bench.lifetime(by="16h", max_mae=6, min_yield=0.5) == timedelta(hours=16)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recalibrate": {"every": "1d"}}, "using"),
        (
            {"recalibrate": {"every": "1d", "using": "1d"}},
            "using must be less than recalibrate.every, got using='1d' and every='1d'",
        ),
        ({"recalibrate": {"every": "90d", "using": "1d"}}, "would correct nothing"),
        ({"recalibrate": {"using": "1d", "fit": "cubic"}}, "module:function"),
        ({"recalibrate": "90d"}, "must be a table"),
        ({"lifetime": "half a year"}, "must be a period"),
        ({"lifetime": "40d", "by": "1s"}, "must give at most 20,000 groups"),
        ({"by": {"a": [3, 1]}}, "rising edges"),
        ({"by": []}, "is empty"),
    ],
)
def test_invalid_lifetime_and_recalibration_options_raise(make_ageing_bench, options, message):
    with pytest.raises(SensorRobustError, match=message):
        make_ageing_bench().evaluate().require(max_mae=1, **options)


def test_lifetime_requires_monotonic_time(make_bench):
    with pytest.raises(SensorRobustError, match="age of a row requires timestamps"):
        make_bench().lifetime(max_mae=1)
    with pytest.raises(SensorRobustError, match="have no dates and restart"):
        make_bench(values=range(4), time=np.array([0.0, 1, 0, 1])).lifetime(max_mae=1)


def make_air_quality_bench(shared_data, gas):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    options = {"channels": ["PT08.*"], "covariates": ["T", "RH"], "time": ["Date", "Time"], "missing": [-200]}
    path = shared_data / "air-quality/AirQualityUCI.csv"
    sensor = load_sensor("recording", path=path, target=gas, trained_until="2004-05-09T18:00", **options)
    dataset = make_dataset(sensor.training())
    return Bench(make_pipeline(StandardScaler(), Ridge()).fit(dataset.inputs, dataset.targets), sensor)


def test_air_quality_model_has_lifetime_of_90_days(shared_data):
    bench = make_air_quality_bench(shared_data, "CO(GT)")
    assert bench.evaluate().metrics(by="30d").mae[:4].tolist() == pytest.approx(
        [0.2925, 0.2506, 0.3352, 0.5176], abs=5e-5
    )
    assert bench.lifetime(max_mae=0.5) == timedelta(days=90)


@pytest.mark.parametrize(
    ("gas", "every", "rows", "mae"),
    [("CO(GT)", "90d", 5794, 0.3808), ("CO(GT)", "60d", 5499, 0.3477), ("NO2(GT)", "60d", 5610, 21.4194)],
)
def test_recalibrated_air_quality_model_has_expected_row_count_and_mae(shared_data, gas, every, rows, mae):
    frame = make_air_quality_bench(shared_data, gas).evaluate().metrics(recalibrate={"every": every, "using": "7d"})
    assert (frame.rows[0], frame.mae[0]) == (rows, pytest.approx(mae, abs=5e-5))


def test_interval_longer_than_data_is_not_reported(make_ageing_bench):
    result, schedule = make_ageing_bench().evaluate(), {"every": ["10d", "365d"], "using": "1d", "start": 0}
    assert result.require(recalibrate=schedule, max_mae=9) == timedelta(days=10)
    with pytest.raises(SensorRobustError, match="every='90d' cannot be checked"):
        result.require(recalibrate=schedule | {"every": ["90d", "365d"]}, max_mae=9)


def test_ramp_under_recalibration_starts_at_end_of_training(make_ageing_bench):
    bench = make_ageing_bench(error=lambda day: 0, baseline=0, is_training=np.arange(160) < 120)
    for perturbation in (additive_drift(1), site_blocking(0.9)):
        with pytest.raises(GateFailure, match="shape='age_ramp'"):
            bench.evaluate(perturbation).require(recalibrate={"using": "1d", "fit": "line"}, max_mae=4)


def test_empty_requested_bin_violates_min_rows(make_bench):
    with pytest.raises(GateFailure, match="a 20 to 30: rows is 0 "):
        make_bench().evaluate().require(by={"a": [0, 20, 30]}, max_mae=1, min_rows=1)


def test_period_with_one_scored_row_among_missing_rows_ends_lifetime():
    days = np.arange(180)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=180), "a": days % 7 * 1.0, "gas": days % 7})
    frame.loc[150:178, "a"] = np.nan
    bench = Bench(
        lambda inputs: inputs[:, 0], load_sensor("recording", data=frame, channels=["a"], target="gas", time="time")
    )
    assert bench.lifetime(max_mae=1).days == 150
    with pytest.raises(GateFailure, match="no row can be scored from an age of 150 days to 179 days"):
        bench.evaluate().require(max_mae=1, lifetime="180d")


def make_hourly_bench(select_hours, days=90):
    hours = np.arange(24 * days)
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(hours), freq="h"), "a": hours % 7 * 1.0})
    frame = frame.assign(gas=frame.a)[select_hours(hours)]
    return Bench(
        lambda inputs: inputs[:, 0], load_sensor("recording", data=frame, channels=["a"], target="gas", time="time")
    )


def test_period_with_one_recorded_row_ends_lifetime():
    bench = make_hourly_bench(lambda hours: (hours < 720) | (hours % 720 == 719))
    assert bench.lifetime(max_mae=1).days == 30
    with pytest.raises(GateFailure, match=r"from an age of 30 days to .* more than half of a period of 30d"):
        bench.evaluate().require(max_mae=1, lifetime="90d")


@pytest.mark.parametrize(
    ("first_lost_hour", "lost_hour_count", "passes"),
    [
        (1000, 360, True),
        (1000, 361, False),
        (24 * 87, 72, True),
        (24 * 87 - 1, 73, False),
    ],
)
def test_interval_without_rows_may_last_half_a_period_and_a_tenth_at_the_end(first_lost_hour, lost_hour_count, passes):
    bench = make_hourly_bench(
        lambda hours: (hours < first_lost_hour) | (hours >= first_lost_hour + lost_hour_count), 99
    )
    with nullcontext() if passes else pytest.raises(GateFailure, match="the data ended the life"):
        bench.evaluate().require(max_mae=1, lifetime="90d")


def test_one_late_row_does_not_extend_the_life():
    bench = make_hourly_bench(lambda hours: (hours < 24 * 75) | (hours == 24 * 200), 201)
    lifetime = bench.lifetime(max_mae=1)
    assert (lifetime, lifetime.ended_by) == (timedelta(days=75), "data")
    with pytest.raises(GateFailure, match="end at an age of 75 days"):
        bench.evaluate().require(max_mae=1, lifetime="90d")


@pytest.mark.parametrize(("hours_per_row", "passes"), [(72, True), (80, False)])
def test_each_period_needs_ten_scored_rows(hours_per_row, passes):
    result = make_hourly_bench(lambda hours: hours % hours_per_row == 0).evaluate()
    with nullcontext() if passes else pytest.raises(GateFailure, match=r"has 9 scored row.*needs 10"):
        result.require(max_mae=1, lifetime="90d")


@pytest.mark.parametrize("lifetime", ["61d", "65d", "89d"])
def test_short_last_period_of_daily_rows_supports_lifetime(lifetime):
    make_hourly_bench(lambda hours: hours % 24 == 0).evaluate().require(max_mae=1, lifetime=lifetime)


def test_lifetime_shorter_than_its_period_needs_rows_throughout():
    with pytest.raises(GateFailure, match="end at an age of"):
        make_hourly_bench(lambda hours: hours < 12).evaluate().require(max_mae=1, lifetime="2d")


def test_lifetime_without_a_unit_is_rejected_on_dated_rows():
    result = make_hourly_bench(lambda hours: hours >= 0).evaluate()
    result.require(max_mae=1, lifetime=90 * 86400)
    with pytest.raises(SensorRobustError, match=r'lifetime = 180 has no unit.*"180d"'):
        result.require(max_mae=1, lifetime=180)


@pytest.mark.parametrize(
    ("bench_options", "max_mae", "days", "ended_by"),
    [
        ({}, 1.5, 20, "limit"),
        ({}, 9, 40, "data"),
        ({"unlabelled_days": range(10, 20)}, 1.5, 10, "data"),
        ({"missing_days": [day for day in range(20, 40) if day % 3]}, 9, 20, "data"),
    ],
)
def test_lifetime_tells_whether_a_limit_or_the_data_ended_it(make_ageing_bench, bench_options, max_mae, days, ended_by):
    lifetime = pickle.loads(pickle.dumps(make_ageing_bench(**bench_options).lifetime(by="10d", max_mae=max_mae)))
    assert (lifetime, lifetime.ended_by) == (timedelta(days=days), ended_by)
    assert f"{ended_by} ended the life" in repr(lifetime)


def test_lifetime_that_ends_just_after_a_failure_begins_fails(make_ageing_bench):
    result = make_ageing_bench(days=90, error=lambda day: 10 * (day >= 60)).evaluate()
    with pytest.raises(GateFailure, match="held for 60 days of the 62 days asked for; a limit"):
        result.require(lifetime="62d", max_mae=1)


def test_rows_may_end_before_a_short_last_period(make_ageing_bench):
    make_ageing_bench(days=59).evaluate().require(lifetime="61d", max_mae=9)
