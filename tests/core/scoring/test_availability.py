"""Flagged rows: what is scored without them, and what keeps a model from passing by flagging."""

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError, load_model
from pytest_sensorrobust.operators import additive_drift, power_cycle, stuck_channel

HOURS = np.arange(np.datetime64("2024-01-01T00"), np.datetime64("2024-01-02T00")).astype("M8[us]")


def flag_above(threshold):
    """Return a model that is exact, but returns nonsense where it flags a reading above `threshold`."""
    return lambda rows: {"prediction": np.where(rows > threshold, -999, rows), "fault": rows > threshold}


def test_errors_are_scored_on_the_other_rows(make_bench):
    result = make_bench(flag_above(10)).evaluate(additive_drift(0.2))
    assert (result.mae, result.peak_deviation, result.availability, result.rows) == (2, 2, 9 / 11, 9)
    assert np.isnan(result.predictions).tolist() == result.to_frame().fault.tolist() == 9 * [False] + 2 * [True]


def test_model_without_a_flag_is_always_available(make_bench):
    assert make_bench().evaluate().availability == 1
    assert "availability" not in make_bench().evaluate().metrics()


def test_default_availability_is_three_quarters(make_bench):
    bench = make_bench(flag_above(11), range(12))
    bench.evaluate(additive_drift(3 / 11)).require(max_mae=9)
    result = bench.evaluate(additive_drift(4 / 11))
    with pytest.raises(GateFailure, match=r"availability.*0.666.* set `min_availability`"):
        result.require(max_mae=9)
    result.require(max_mae=9, min_availability=0.6)
    with pytest.raises(GateFailure, match="availability"):
        result.require(max_mae=9, min_availability=0.7)


@pytest.mark.parametrize("perturbations", [(), (additive_drift(0.1),), (additive_drift(0),)])
@pytest.mark.parametrize("limits", [{}, {"min_availability": 0}, {"min_availability": 0, "by": "6h"}])
def test_model_that_always_flags_fails(make_bench, perturbations, limits):
    with pytest.raises(GateFailure, match=r"availability|all .* rows are flagged"):
        make_bench(flag_above(-1), range(24), time=HOURS).evaluate(*perturbations).require(max_mae=9, **limits)


def test_unperturbed_point_needs_the_default_only_in_a_check_that_perturbs(make_bench):
    bench = make_bench(flag_above(6))
    bench.evaluate().require(max_mae=1, min_availability=0.5)
    with pytest.raises(GateFailure, match=r"unperturbed_availability.*0.636"):
        bench.evaluate(additive_drift(-0.5)).require(max_mae=9, min_availability=0.5)


def test_perturbed_point_may_be_flagged_entirely_if_the_limit_allows(make_bench):
    result = make_bench(flag_above(10)).evaluate(additive_drift(2))
    result.require(max_mae=1, max_mean_deviation=1, min_availability=0, max_availability=0.01)
    with pytest.raises(GateFailure, match="availability"):
        result.require(max_mae=1)
    with pytest.raises(GateFailure, match="mae is undefined: all 11 rows are flagged"):
        _ = result.mae


def test_min_availability_of_zero_alone_is_rejected(make_bench):
    with pytest.raises(SensorRobustError, match="is met by every model"):
        make_bench().evaluate().require(min_availability=0)


def test_availability_holds_in_each_group_and_on_each_unit(make_bench):
    result = make_bench(flag_above(20), range(24), time=HOURS).evaluate()
    result.require(max_mae=1)
    assert result.metrics(by="6h").availability.tolist() == [1, 1, 1, 0.5]
    with pytest.raises(GateFailure, match="availability"):
        result.require(max_mae=1, by="6h")
    fleet = make_bench(flag_above(20), range(24), units={"x": 0, "y": 18}, starts=(0, 18)).evaluate()
    assert fleet.availability == {"x": 1, "y": 0.5}
    fleet.require(max_mae=1, min_yield=0.5)
    with pytest.raises(GateFailure, match="unit y"):
        fleet.require(max_mae=1)


def test_limit_for_one_gas_leaves_the_default_for_the_other(make_bench):
    values = np.column_stack([range(11), range(11)])
    result = make_bench(flag_above(6), values, values).evaluate()
    result.require(max_mae={"CO": 1}, min_availability={"CO": 0.5})
    with pytest.raises(GateFailure, match="NO2"):
        result.require(max_mae=1, min_availability={"CO": 0.5})


def test_period_averages_the_same_rows_of_prediction_and_target(make_bench):
    metrics = make_bench(flag_above(18), range(24), time=HOURS).evaluate().metrics(average="2h")
    assert (metrics.mae.item(), metrics.availability.item()) == (0, 19 / 24)


def test_tolerance_ends_where_the_availability_does(make_bench):
    bench = make_bench(flag_above(100), range(101))
    assert bench.tolerance(additive_drift, 0, 1, max_mae=99)[1] == pytest.approx(0.25, abs=0.002)
    assert bench.tolerance(additive_drift, 0, 1, max_mae=99, min_availability=0.5)[1] == pytest.approx(0.5, abs=0.002)


@pytest.mark.parametrize("limits", [{"max_mae": 99}, {"max_mae": 99, "min_availability": 0.75}])
def test_ramp_needs_the_availability_too(make_bench, limits):
    """The model subtracts its first reading, which cancels a step, and flags what a ramp adds."""

    def subtract_baseline(rows):
        return flag_above(1)(rows - rows[0])

    result = make_bench(subtract_baseline, 6 * [0, 1], options={"window": "full"}).evaluate(additive_drift(9))
    with pytest.raises(GateFailure, match=r"availability.*ramp"):
        result.require(**limits)


def test_alarm_is_silent_on_flagged_rows(make_bench):
    values = 10 * [0] + 2 * [9] + 12 * [0]
    bench = make_bench(
        lambda rows: {"prediction": rows + np.sin(rows), "fault": rows > 5},
        np.add(values, np.arange(24) / 99),
        time=HOURS,
    )
    with pytest.raises(GateFailure, match=r"the alarm misses .*flags"):
        bench.evaluate().require(alarm={"above": 5}, max_missed_events=0)


def test_recall_of_an_alarm_counts_an_abstention_as_a_miss(make_bench):
    def classify(rows):
        return np.array(["air", "smoke", "unknown"])[np.digitize(rows[:, 0], [7, 9])]

    labels = 7 * ["air"] + 4 * ["smoke"]
    bench = make_bench(classify, targets=labels, options={"abstain_label": "unknown"}, task="classification")
    assert bench.evaluate().recall == 1
    assert bench.evaluate().metrics(alarm={"on": "smoke"}).recall.item() == 0.5


def test_restart_keeps_flags_and_intervals(make_bench):
    def predict(rows):
        return flag_above(20)(rows) | {"lower": rows - 1, "upper": rows + 1}

    bench = make_bench(predict, range(24), options={"window": "full", "warmup": 1}, time=HOURS)
    result = bench.evaluate(power_cycle(0.5))
    assert (result.availability, result.interval_width_ratio, result.mean_deviation) == (19 / 22, 1, 0)


def test_preset_counts_flagged_rows_as_lost(make_bench):
    time = np.arange(np.datetime64("2024-01-01T00"), np.datetime64("2024-02-15T00")).astype("M8[us]")
    values = np.resize(np.arange(10) * 20.0, len(time))
    result = make_bench(flag_above(150), values, time=time, names=("NO2",), target_unit="ppb").evaluate()
    result.require(preset="cen-no2-class2")
    with pytest.raises(GateFailure, match=r"unflagged_data_capture.*0.8"):
        result.require(preset="cen-no2-class1")


def test_constant_is_compared_on_the_unflagged_rows(make_bench):
    """The mean is 5, whose MAE on 0…8 is 21/9."""
    result = make_bench(flag_above(10)).evaluate(additive_drift(0.2))
    assert result.skill == pytest.approx(1 - 2 / (21 / 9))
    with pytest.raises(GateFailure, match=r"constant's 2.333"):
        result.require(max_mae=1)


def test_field_score_does_not_reward_flagging(make_bench):
    values = np.resize(np.arange(11), 110)
    assert make_bench(flag_above(3), values).field_score() > make_bench(values=values).field_score()


def test_explanation_is_finite_where_mixed_inputs_are_flagged(make_bench):
    def predict(rows):
        return {"prediction": rows[:, 0], "fault": abs(rows[:, 0] - rows[:, 1]) > 8}

    shares = make_bench(predict, np.column_stack([range(11), range(11)])).explain().shares
    assert shares["a"] > 0.9


@pytest.mark.parametrize(
    ("is_flagged", "message"),
    [
        (lambda rows: rows >= 19 * 144, "unflagged_scored_hours is 456"),
        (lambda rows: rows % 12 < 2, "unflagged_coverage is 0.5"),
    ],
)
def test_preset_counts_hours_as_if_flagged_rows_were_blank(make_bench, is_flagged, message):
    """24 days of 10-minute rows, of which the second channel is the index."""
    rows = np.arange(24 * 144)
    time = np.datetime64("2024-01-01", "us") + rows * np.timedelta64(10, "m")
    values = np.column_stack([rows // 6 % 10 * 20, rows])
    bench = make_bench(
        lambda inputs: {"prediction": inputs[:, 0], "fault": is_flagged(inputs[:, 1])},
        values,
        time=time,
        names=("NO2",),
        target_unit="ppb",
    )
    with pytest.raises(GateFailure, match=message):
        bench.evaluate().require(preset="epa-no2")
    bench.evaluate().require(preset="epa-no2", min_availability=0.75)


def test_conversion_that_loses_the_flag_disagrees(make_bench):
    result = make_bench(options={"original": flag_above(10)}).evaluate(additive_drift(0.2))
    with pytest.raises(GateFailure, match=r"flag_disagreement is 0.1818"):
        result.require(max_disagreement=0.001)
    result.require(max_disagreement=0.001, max_flag_disagreement=0.2)
    make_bench(flag_above(10), options={"original": flag_above(10)}).evaluate(additive_drift(0.2)).require(
        max_disagreement=0.001
    )


@pytest.mark.parametrize(
    ("window", "find_faults", "message"),
    [
        ("full", lambda values: np.append(np.diff(values) == 0, False), "looks ahead"),
        ("full", lambda values: np.full(len(values), (np.diff(values) == 0).any()), "looks ahead"),
        (None, lambda values: (values == values[:, None]).sum(axis=1) > 3, "other rows of its batch"),
    ],
)
def test_flag_that_only_a_fault_sets_must_not_use_other_rows(make_bench, window, find_faults, message):
    bench = make_bench(lambda rows: {"prediction": rows, "fault": find_faults(rows[:, 0])}, options={"window": window})
    with pytest.raises(SensorRobustError, match=message):
        bench.evaluate(stuck_channel(0.5))


def test_precision_leaves_out_the_times_at_which_a_unit_is_flagged(make_bench):
    values = [0, 1, 2, 3, 2, 3, 4, 9]
    result = make_bench(flag_above(8), values, units={"x": 0, "y": 4}, starts=(0, 4)).evaluate()
    assert result.between_unit_sd == pytest.approx(2**0.5)


def test_alarm_on_averages_ignores_single_flagged_rows(make_bench):
    """The first channel is a false alarm from the third hour on. The second flags one row in each hour."""
    rows = np.arange(60)
    time = np.datetime64("2024-01-01", "us") + rows * np.timedelta64(10, "m")
    values = np.column_stack([9 * (rows >= 12), rows % 6 == 0])
    bench = make_bench(lambda inputs: {"prediction": inputs[:, 0], "fault": inputs[:, 1]}, values, rows % 2, time=time)
    with pytest.raises(GateFailure, match="breaks max_false_alarms_per_day"):
        bench.evaluate().require(alarm={"above": 5}, average="1h", max_false_alarms_per_day=0)


@pytest.mark.parametrize(
    ("response_row", "flagged_row", "expected_hours"), [(12, 15, 0), (12, 12, 1), (14, 13, 2), (10, 11, np.inf)]
)
def test_response_time_rests_on_unflagged_rows(make_bench, response_row, flagged_row, expected_hours):
    rows = np.arange(24)
    values = np.column_stack([rows >= response_row, rows == flagged_row])
    bench = make_bench(
        lambda inputs: {"prediction": inputs[:, 0], "fault": inputs[:, 1]}, values, rows >= 12, time=HOURS
    )
    assert bench.evaluate().metrics().t90.item() == 3600 * expected_hours


def test_rows_that_the_original_lacks_are_no_flags(make_bench):
    original = load_model(lambda windows: flag_above(99)(windows[:, -1]), window=3)
    assert make_bench(options={"original": original}).evaluate().flag_disagreement == 0
