"""Coverage: the fraction of the expected rows that are scored, for each gas."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor, make_dataset, simulate
from pytest_sensorrobust.operators import additive_drift

NAN = np.nan


def load_recording(frame, **sensor_options):
    return load_sensor("recording", data=frame, **{"channels": ["a"], "target": "gas", "time": "time"} | sensor_options)


@pytest.fixture(scope="module")
def slowing_sensor():
    """The time step grows from 1 min to 10 min after 2 hours, and from then on the error is 4."""
    minutes = np.append(np.arange(120), 120 + 10 * np.arange(100))
    gas = np.arange(220.0) % 7
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, unit="min")
    return load_recording(pd.DataFrame({"time": time, "gas": gas, "a": gas + 4 * (minutes >= 130)}), target_unit="ppb")


def test_slower_rate_is_averaged_only_if_max_gap_allows_it(slowing_sensor):
    result = Bench(lambda inputs: inputs[:, 0], slowing_sensor).evaluate()
    with pytest.raises(GateFailure, match=r"coverage is 0.107.*100 incomplete period.*increase `max_gap`"):
        result.require(average="1h", max_mae=1)
    result = Bench(lambda inputs: inputs[:, 0], load_recording(simulate(slowing_sensor), max_gap="15min")).evaluate()
    result.require(average="1h", min_mae=3, max_mae=4, min_coverage=0.95)


def test_coverage_is_a_fraction_of_time(slowing_sensor):
    """The 100 slow rows last 1,000 of the 1,120 minutes, and each is a segment."""
    bench = Bench(load_model(lambda inputs: inputs[:, -1, 0], window=3), slowing_sensor)
    assert bench.evaluate().coverage == (118 + 10) / 1120
    with pytest.raises(GateFailure, match=r"breaks min_coverage = 0.75 .*dropped: 101 incomplete window"):
        bench.evaluate().require(max_mae=1)


def test_coverage_excludes_training_warm_up_and_unlabelled_rows(make_bench):
    values, targets = [*range(16), NAN, NAN, NAN, NAN], [*range(8), *[NAN] * 4, *range(12, 20)]
    bench = make_bench(
        values=values, targets=targets, options={"window": "full", "warmup": 4}, is_training=np.arange(20) < 2
    )
    assert (bench.evaluate().rows, bench.evaluate().coverage) == (8, 8 / 12)


def test_min_coverage_applies_to_all_groups_together(make_bench):
    result = make_bench(
        values=[*range(9), NAN, NAN, NAN], targets=range(12), columns={"rig": np.repeat([*"xyz"], 4)}
    ).evaluate()
    result.require(max_mae=0, by="rig")
    with pytest.raises(GateFailure, match=r"min_coverage = 0.8 at clean: coverage is 0.75 .*3 missing input"):
        result.require(max_mae=0, by="rig", min_coverage=0.8)


def test_each_gas_is_scored_on_its_labelled_rows(make_bench):
    values = np.column_stack([[0, 1, 2, 13, 14, 15], range(6)])
    targets = np.column_stack([range(6), [0, 1, 3, NAN, NAN, NAN]])
    result = make_bench(lambda inputs: inputs, values, targets).evaluate()
    assert (result.mae, result.rows) == ({"CO": 5, "NO2": 1 / 3}, {"CO": 6, "NO2": 3})
    with pytest.raises(GateFailure, match="clean, CO: mae is 5 "):
        result.require(max_mae=1)


def test_gas_without_targets_fails(make_bench):
    result = make_bench(lambda inputs: inputs, [[0, 0], [1, 1]], [[0, NAN], [1, NAN]]).evaluate()
    with pytest.raises(GateFailure, match="NO2: no row can be scored"):
        result.require(max_mae=1, min_coverage=0)


def test_sparse_target_does_not_reduce_row_count_of_other_gas(shared_data):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def load_air_quality(target):
        sensor_options = {
            "channels": ["PT08.*"],
            "covariates": ["T", "RH"],
            "time": ["Date", "Time"],
            "missing": [-200],
        }
        path = shared_data / "air-quality/AirQualityUCI.csv"
        return load_sensor("recording", path=path, target=target, trained_until="2004-04-10", **sensor_options)

    dataset = make_dataset(load_air_quality(["CO(GT)", "NMHC(GT)"]).training())
    model = make_pipeline(StandardScaler(), Ridge()).fit(dataset.inputs, dataset.targets)
    two_gas_result = Bench(model, load_air_quality(["CO(GT)", "NMHC(GT)"])).evaluate()
    one_gas_result = Bench(lambda inputs: model.predict(inputs)[:, 0], load_air_quality("CO(GT)")).evaluate()
    assert (two_gas_result.rows["CO(GT)"], two_gas_result.mae["CO(GT)"]) == (6713, pytest.approx(one_gas_result.mae))


def compute_log_features(raw):
    with np.errstate(all="ignore"):
        return np.log(raw.rolling(2).mean())


def test_non_finite_feature_without_missing_input_raises():
    frame = pd.DataFrame({"time": np.arange(40.0), "a": np.arange(40.0) + 1, "gas": np.arange(40.0)})
    frame.loc[5, "a"] = NAN
    assert (
        Bench(lambda inputs: inputs[:, 0], load_recording(frame, features=compute_log_features)).evaluate().rows == 38
    )
    frame.loc[37:, "a"] = -100
    with pytest.raises(
        SensorRobustError, match="'a' is not finite in 3 rows although no input is missing, first at row 38"
    ):
        Bench(lambda inputs: inputs[:, 0], load_recording(frame, features=compute_log_features))


def test_preset_requires_540_hours_over_all_groups_and_accepts_ppbv(make_bench):
    def evaluate_hours(hour_count):
        time = np.datetime64("2024-01-20T00") + np.arange(hour_count).astype("m8[h]")
        return make_bench(values=np.arange(hour_count) % 50, time=time, target_unit="ppbv").evaluate()

    evaluate_hours(540).require(preset="epa-o3", by="month")
    evaluate_hours(48).require(preset="epa-o3", min_rows=48)
    with pytest.raises(GateFailure, match="breaks min_rows = 540 h at clean: scored_hours is 539 "):
        evaluate_hours(539).require(preset="epa-o3", by="month")


@pytest.mark.parametrize(("stamp", "offset_minutes"), [("start", 0), ("end", 15)])
def test_average_assigns_rows_to_periods_by_stamp_option(make_bench, stamp, offset_minutes):
    """The errors cancel within each hour, but not in windows that are shifted by one row."""
    targets = np.repeat([10.0, 30, 20], 4)
    time = np.datetime64("2024-01-01T00:00") + (offset_minutes + 15 * np.arange(12)).astype("m8[m]")
    errors = np.array([3, 0, 0, -3, -6, 0, 0, 6, 0, 0, 0, 0])
    result = make_bench(values=targets + errors, targets=targets, time=time, stamp=stamp).evaluate()
    assert result.metrics(average="1h")[["mae", "rows"]].to_numpy().tolist() == [[0, 3]]


@pytest.mark.parametrize(
    ("limits", "suggested_key"),
    [
        ({"max_mae_drop": 0.01}, "max_mae_ratio or max_mae"),
        ({"max_mae_drop": 0.01, "max_mae": 99}, "max_mae_ratio or max_mae"),
        ({"min_r2_drop": 0.01}, "max_r2_drop"),
        ({"min_mae": 0.01, "min_rows": 2}, "max_mae"),
        ({"max_r2": 1}, "min_r2"),
        ({"max_r2_ratio": 1.1}, "min_r2_ratio"),
        ({"min_mae_regression": 0}, "max_mae_regression"),
        ({"min_field_score": 0}, "max_field_score"),
    ],
)
def test_inverted_limit_raises_and_suggests_key(make_bench, limits, suggested_key):
    with pytest.raises(
        SensorRobustError, match=f"is met by an arbitrarily worse model. Did you mean {suggested_key}\\?"
    ):
        make_bench().evaluate(additive_drift(2)).require(**limits)
