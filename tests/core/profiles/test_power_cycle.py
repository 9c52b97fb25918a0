import numpy as np
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor, make_dataset, simulate
from pytest_sensorrobust.operators import additive_drift, power_cycle

STREAMING = {"window": "full"}


def count_rows(rows):
    return np.arange(len(rows)) + 0 * rows[:, 0]


def subtract_first_reading(rows):
    return rows[:, 0] - rows[0, 0]


def test_state_restarts_after_fraction_of_scored_time(make_bench):
    bench = make_bench(count_rows, range(10), options=STREAMING)
    assert bench.evaluate(power_cycle(0.3)).predictions.tolist() == [0, 1, 2, 0, 1, 2, 3, 4, 5, 6]
    assert bench.evaluate(power_cycle(0.8), power_cycle(0.2)).predictions.tolist() == [0, 1, 0, 1, 2, 3, 4, 5, 0, 1]
    assert bench.sweep(power_cycle, 0, 1, steps=3).peak_error.tolist() == [0, 5, 9]


def test_warmup_applies_again_and_deviation_compares_with_uninterrupted_run(make_bench):
    result = make_bench(count_rows, range(12), options=STREAMING | {"warmup": 2}).evaluate(power_cycle(0.5))
    assert result.time.tolist() == result.clean_predictions.tolist() == [2, 3, 4, 5, 6, 9, 10, 11]
    assert result.predictions.tolist() == [2, 3, 4, 5, 6, 2, 3, 4]
    with pytest.raises(GateFailure, match="peak_deviation is 7"):
        result.require(max_peak_deviation=1)
    result.require(min_coverage=1, max_peak_error=7)


def test_late_restart_leaves_one_scored_row_after_warmup(make_bench):
    bench = make_bench(count_rows, range(20), options=STREAMING | {"warmup": 8})
    result = bench.evaluate(power_cycle(1))
    assert (result.time.tolist(), result.peak_error, result.coverage) == ([8, 9, 10, 19], 11, 1)
    with pytest.raises(SensorRobustError, match="more than 11 scored rows"):
        make_bench(count_rows, range(20), options=STREAMING | {"warmup": 10}).evaluate(power_cycle(0.5))


def test_restart_resets_hold_of_alarm(make_ideal_bench):
    result = make_ideal_bench().evaluate(power_cycle(0.5), profile={"CO": [["45min", 0], ["55min", 100]]})
    assert result.metrics(alarm={"above": 50, "hold": "10min"})["time_to_alarm"].item() == (5 + 10) * 60


def test_each_unit_restarts_within_its_own_rows_and_not_at_gaps(make_bench):
    values = [0, 1, 2, 3, 0, 1, np.nan, 2, 3, 4, 5]
    bench = make_bench(count_rows, values, options=STREAMING, units={"a": 0, "b": 4}, starts=(0, 4))
    assert bench.evaluate(power_cycle(0.5)).predictions.tolist() == [0, 1, 0, 1, 0, 1, 2, 0, 1, 2]


def test_window_does_not_span_restart(make_bench):
    bench = make_bench(lambda windows: windows[:, -1, 0], range(10), options={"window": 3})
    assert bench.evaluate(power_cycle(0.5)).time.tolist() == [2, 3, 4, 5, 8, 9]


def test_drift_ramp_continues_through_restart(make_bench):
    bench = make_bench(lambda rows: rows[:, 0], range(11), options=STREAMING)
    result = bench.evaluate(additive_drift(1, shape="scored_ramp"), power_cycle(0.5))
    assert result.predictions == pytest.approx(2 * np.arange(11))


def test_features_restart_in_checks_and_in_datasets():
    channel = {"reading": {"sensitivity": {"CO": 1}}}
    profile = {"CO": [[6, 0, 6]]}
    sensor = load_sensor(
        "datasheet", step=1, target="CO", profile=profile, channel=channel, features=lambda raw: raw - raw.iloc[0]
    )
    expected = [0, 1, 2, 0, 1, 2]
    assert Bench(lambda rows: rows[:, 0], sensor).evaluate(power_cycle(0.5)).predictions.tolist() == expected
    assert make_dataset(sensor, power_cycle(0.5)).inputs.ravel().tolist() == expected
    assert simulate(sensor, power_cycle(0.5))["reading"].tolist() == expected


def test_event_outlasts_restart_so_that_lost_time_counts(make_ideal_bench):
    bench = make_ideal_bench(lambda rows: rows[:, 0] * (np.arange(len(rows)) >= 20), window="full")
    profile = {"CO": [["45min", 0], ["55min", 100]]}
    alarm = {"above": 50, "hold": "10min"}
    times = [
        bench.evaluate(power_cycle(level), profile=profile).metrics(alarm=alarm)["time_to_alarm"].item()
        for level in (0, 0.5)
    ]
    assert times == [10 * 60, (5 + 20 + 10) * 60]


def test_original_model_restarts_too(array_sensor):
    original = load_model(subtract_first_reading, window="full")
    bench = Bench(
        load_model(subtract_first_reading, window="full", original=original), array_sensor(range(9), range(9))
    )
    assert bench.evaluate(power_cycle(0.5)).disagreement == 0


def test_exposures_reject_power_cycle(make_bench):
    bench = make_bench(lambda rows: rows[:, 0], range(8), options=STREAMING, starts=(0, 4), per_exposure=True)
    with pytest.raises(SensorRobustError, match="got exposures"):
        bench.evaluate(power_cycle(0.5))


def test_spec_finds_restart_in_gas(cell_project):
    checks = "[check.reboot]\nperturb.power_cycle = [0, 1]\nrequire = { max_peak_error = 1 }"
    result, check = cell_project.run_spec(checks, "zeroes_at_start")
    assert (result.ret, check["limits"][0]["value"], check["limits"][0]["where"]) == (1, 100, "power_cycle(0.5)")
    assert cell_project.run_model("exact")[0].ret == 0
