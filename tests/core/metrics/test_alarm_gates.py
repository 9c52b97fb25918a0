"""The alarm metrics as limits: on a bench, in a spec, on the simulators and on a real recording."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor, make_dataset
from pytest_sensorrobust.operators import additive_drift, multiplicative_drift, site_blocking, slow_response

EVENT_TARGETS = np.repeat([0.0, 200, 0, 80, 0], [60, 30, 60, 30, 60])
ALARM_TABLE = {"above": 50, "hold": "20s"}


@pytest.fixture
def make_timed_bench(make_bench):
    """Return a bench factory. The default has a row every 10 s, two events of 200 and 80, and an exact model."""

    def build_bench(model=lambda inputs: inputs[:, 0], values=EVENT_TARGETS, step=10, **sensor_options):
        timestamps = np.datetime64("2024-03-04T10:00:00") + np.arange(len(values)) * np.timedelta64(step, "s")
        return make_bench(model, values, time=timestamps, **sensor_options)

    return build_bench


def test_time_to_alarm_limits_are_inclusive(make_timed_bench):
    result = make_timed_bench().evaluate(slow_response(3))  # 1 − 0.75ⁿ exceeds 50/200 at n = 2, and 50/80 at n = 4.
    result.require(alarm=ALARM_TABLE, min_time_to_alarm="30s", max_time_to_alarm=50)
    with pytest.raises(GateFailure, match="sounds 30s into the event at 2024-03-04 10:10:00"):
        result.require(alarm=ALARM_TABLE, min_time_to_alarm=31, max_time_to_alarm=50)
    with pytest.raises(GateFailure, match="sounds 50s into the event at 2024-03-04 10:25:00"):
        result.require(alarm=ALARM_TABLE, max_time_to_alarm="49s")


def test_missed_event_violates_any_max_time_to_alarm(make_timed_bench):
    with pytest.raises(GateFailure, match="misses the event at 2024-03-04 10:25:00"):
        make_timed_bench().evaluate(multiplicative_drift(-0.5)).require(alarm=ALARM_TABLE, max_time_to_alarm="300d")


def test_tolerance_finds_the_gain_at_which_an_event_is_missed(make_timed_bench):
    low, high = make_timed_bench().tolerance(multiplicative_drift, -1, 1, alarm=ALARM_TABLE, max_missed_events=0)
    assert -3 / 8 < low < -3 / 8 + 0.002
    assert high == 1


@pytest.mark.parametrize(
    "false_alarm_limit", [{"max_false_alarms_per_day": 1e6}, {"max_false_alarm_share": 0.99}], ids=str
)
@pytest.mark.parametrize("offset", [1000, -1000], ids=["always on", "never on"])
@pytest.mark.parametrize(
    ("run_lengths", "step", "alarm_options"),
    [
        ([60, 30, 60], 10, {}),
        ([0, 30, 60], 10, {"grace": "1d"}),
        ([1, 1, 1000], 3600, {"grace": "300d"}),
        ([2, 30, 0], 10, {"hold": "30s"}),
        ([4, 30, 9000], 10, {"hold": "30s", "grace": "300d"}),
        ([1, 1, 0], 1, {}),
    ],
)
def test_always_on_or_never_on_alarm_fails_despite_loose_limits(
    make_timed_bench, run_lengths, step, alarm_options, offset, false_alarm_limit
):
    result = make_timed_bench(
        lambda inputs: inputs[:, 0] + offset, np.repeat([0.0, 100, 0], run_lengths), step
    ).evaluate()
    with pytest.raises(GateFailure, match=r"always on|share is 1 |no quiet row|sounds in no event"):
        result.require(alarm={"above": 50, **alarm_options}, max_missed_events=5, **false_alarm_limit)


def test_data_without_events_supports_only_false_alarm_limits(make_timed_bench):
    result = make_timed_bench(values=EVENT_TARGETS / 10).evaluate()
    result.require(alarm=ALARM_TABLE, max_false_alarms_per_day=0)
    with pytest.raises(GateFailure, match="there is no event"):
        result.require(alarm=ALARM_TABLE, max_missed_events=0)


def test_false_alarm_rate_excludes_the_duration_of_unscored_rows(make_timed_bench):
    targets = np.where(np.arange(30) // 6 == 2, np.nan, 0)
    result = make_timed_bench(values=100.0 * (np.arange(30) == 3), step=3600, targets=targets).evaluate()
    assert result.metrics(alarm={"above": 50})["false_alarms_per_day"].tolist() == [1]


def test_event_without_predictions_is_missed(make_timed_bench):
    result = make_timed_bench(
        values=np.where(EVENT_TARGETS == 80, np.nan, EVENT_TARGETS), targets=EVENT_TARGETS
    ).evaluate()
    for limit in ("max_missed_events", "max_time_to_alarm"):
        with pytest.raises(GateFailure, match=r"misses the event at 2024-03-04 10:25:00 \(no row of it has a pre"):
            result.require(alarm={"above": 50}, **{limit: 0})


def test_time_to_alarm_includes_rows_without_a_prediction(make_timed_bench):
    result = make_timed_bench(
        values=np.where(np.arange(240) // 10 == 6, np.nan, EVENT_TARGETS), targets=EVENT_TARGETS
    ).evaluate()
    with pytest.raises(GateFailure, match="sounds 2min into the event at 2024-03-04 10:10:00"):
        result.require(alarm=ALARM_TABLE, max_time_to_alarm="1min")


def test_events_with_missing_predictions_match_the_reference_implementation(make_bench):
    generator = np.random.default_rng(0)
    for _ in range(100):
        targets, readings = (generator.choice([0.0, 9], 40).repeat(generator.integers(1, 4, 40))[:40] for _ in range(2))
        readings += generator.random(40)
        readings[(generator.random(20) < 0.3).repeat(2)] = np.nan
        starts = np.unique([0, *generator.integers(40, size=3)])
        timestamps = np.arange(40.0) - starts[np.searchsorted(starts, range(40), side="right") - 1]
        delays = []
        for row in np.flatnonzero(targets):
            if row in starts or not targets[row - 1]:
                onset_time = timestamps[row]
                delays.append(np.inf)
            if readings[row] > 5:
                delays[-1] = min(delays[-1], timestamps[row] - onset_time)
        bench = make_bench(values=readings, targets=targets, starts=starts, time=timestamps, file_starts=starts)
        actual = bench.evaluate().metrics(alarm={"above": 5})[["missed_events", "shortest_time_to_alarm"]]
        assert actual.iloc[0].tolist() == [delays.count(np.inf), min(delays)]


def test_event_that_spans_midnight_counts_once_on_the_first_day(make_timed_bench):
    values = np.repeat([0.0, 100, 0, 100, 0], [12, 4, 4, 4, 4])
    result = make_timed_bench(values=values, step=3600).evaluate()
    table = result.metrics(alarm={"above": 50, "hold": "3h"}, by="day")
    assert table[["missed_events", "time_to_alarm"]].to_numpy().tolist() == [[0, 10800], [0, 10800]]


@pytest.mark.parametrize(
    "requirement",
    [
        {"alarm": {"above": 5}, "max_time_to_alarm": 5},
        {"alarm": {"above": 5}, "max_false_alarms_per_day": 5},
        {"alarm": {"above": 5, "hold": 2}, "max_missed_events": 0},
        {"alarm": {"above": 5, "grace": 2}, "max_false_alarm_share": 0},
        {"max_t90": 5},
    ],
    ids=str,
)
def test_time_based_requirement_is_rejected_without_timestamps(make_bench, requirement):
    with pytest.raises(SensorRobustError, match=r"Set `time` in \[sensor\]"):
        make_bench().evaluate().require(**requirement)


@pytest.fixture
def classification_result(make_bench):
    targets, predictions = [0, 0, 0, 1, 1, 0, 0, 2, 2, 0], [0, 1, 0, 2, 1, 1, 0, 0, 0, 0]
    return make_bench(values=predictions, targets=targets, task="classification").evaluate()


@pytest.mark.parametrize(
    ("on", "expected"), [([1], [1 / 2, 1 / 3, 0, 2 / 8]), ([1, "2"], [2 / 4, 2 / 4, 1, 2 / 6]), (2, [0, 0, 1, 1 / 8])]
)
def test_alarm_classes_are_merged_into_one_positive_class(classification_result, on, expected):
    table = classification_result.metrics(alarm={"on": on})
    assert table[["recall", "precision", "missed_events", "false_alarm_share"]].iloc[0].tolist() == expected


def test_recall_and_precision_are_macro_averages_without_an_alarm(make_bench):
    generator = np.random.default_rng(0)
    targets, predictions = generator.integers(4, size=200), generator.integers(1, 5, size=200)
    result = make_bench(values=predictions, targets=targets, task="classification").evaluate()
    expected = metrics.precision_recall_fscore_support(targets, predictions, average="macro", zero_division=0)
    assert (result.precision, result.recall) == pytest.approx(expected[:2])


def test_alarm_table_that_does_not_match_the_target_is_rejected(classification_result, make_bench):
    with pytest.raises(SensorRobustError, match="Unknown class '11'"):
        classification_result.require(alarm={"on": [1, 11]}, max_false_alarm_share=0.5)
    with pytest.raises(SensorRobustError, match="`on` instead of `above`"):
        classification_result.require(alarm={"above": 0.5}, min_recall=0.1)
    with pytest.raises(SensorRobustError, match="`above` instead of `on`"):
        make_bench().evaluate().require(alarm={"on": [1]}, max_missed_events=0)


def test_search_finds_a_missed_event_at_an_interior_point_and_html_report_shows_it(pytester):
    # The model misses the event only at a gain near 0.7. Elsewhere, including the corners, every metric is constant.
    pytester.makepyfile(
        leak="""
        import numpy as np
        import pandas as pd

        def load_rows():
            gas = np.repeat([0.0, 100, 0], 30)
            return pd.DataFrame({"time": pd.date_range("2024-03-04", periods=90, freq="s"), "x": gas, "gas": gas})

        def predict(inputs):
            return np.where(abs(inputs[:, 0] - 70) < 4, 5, inputs[:, 0])
        """
    )
    pytester.makefile(
        ".sensor.toml",
        leak="""
        model.path = "leak:predict"
        sensor = { kind = "recording", data = "leak:load_rows", channels = ["x"], target = "gas", time = "time" }

        [check.field]
        alarm = { above = 50 }
        perturb = { multiplicative_drift = [-0.45, 0.2], additive_drift = [-0.01, 0.01] }
        require = { max_missed_events = 0, max_false_alarms_per_day = 0 }
        """,
    )
    result = pytester.runpytest("--sensor-html=report.html")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*misses the event at 2024-03-04 00:00:30*", "*smallest failure found: *(-0.2[56]*"])
    assert "misses the event at 2024-03-04 00:00:30" in (pytester.path / "report.html").read_text(encoding="utf-8")


def test_site_blocking_increases_missed_events_of_a_simulated_sensor():
    training = make_dataset(load_sensor("graphene", split="train"))
    bench = Bench(load_model(LinearRegression().fit(training.inputs, training.targets)), load_sensor("graphene"))
    is_event = pd.Series(bench.evaluate().targets > 80)
    missed_counts = []
    for result in (bench.evaluate(), bench.evaluate(site_blocking(0.9))):
        is_active = pd.Series(result.predictions > 60)
        missed_counts.append((~is_active[is_event].groupby((~is_event).cumsum()).any()).sum())
        assert result.metrics(alarm={"above": 80, "at": 60})["missed_events"].item() == missed_counts[-1]
    assert missed_counts[0] < missed_counts[1]


def test_alarm_metrics_and_tolerance_match_pandas_on_the_nanotube_recording(shared_data):
    frame = pd.read_csv(shared_data / "nanotube-no2" / "no2.csv", parse_dates=["time"])
    sensor = load_sensor("recording", data=frame, channels=["r_low"], target="no2_ppm", time="time")
    bench = Bench(load_model(lambda inputs: (6200 - inputs[:, 0]) / 10), sensor)
    is_event, is_active = frame["no2_ppm"] > 5, frame["r_low"] < 6150
    events = frame["time"][is_event].groupby((~is_event).cumsum())
    delays = [(timestamps[is_active].min() - timestamps.min()).total_seconds() for _, timestamps in events]
    is_false_alarm = is_active & ~is_event
    false_alarm_count = (is_false_alarm.astype(int).diff() == 1).sum()
    scored_days = ((frame["time"].max() - frame["time"].min()).total_seconds() + 52) / 86400
    table = bench.evaluate().metrics(alarm={"above": 5})
    assert (len(delays), table["missed_events"].item()) == (15, 0)
    assert (table["shortest_time_to_alarm"].item(), table["time_to_alarm"].item()) == (min(delays), max(delays))
    assert table["false_alarm_share"].item() == pytest.approx(is_false_alarm.sum() / 150)
    assert table["false_alarms_per_day"].item() == pytest.approx(false_alarm_count / scored_days)

    # The first exposure has the smallest response, and is missed once the drift exceeds its margin to the threshold.
    margin = (6150 - frame["r_low"][10:40].min()) / np.ptp(frame["r_low"])
    _, high = bench.tolerance(additive_drift, 0, 0.5, alarm={"above": 5}, max_missed_events=0)
    assert margin - 0.0005 < high < margin


def test_event_within_the_warmup_is_missed(make_timed_bench):
    bench = make_timed_bench(starts=[0, 148], options={"window": "full", "warmup": 40})
    with pytest.raises(GateFailure, match="missed_events is 1 "):
        bench.evaluate().require(alarm=ALARM_TABLE, max_missed_events=0)


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        (
            {"preset": "epa-o3", "alarm": ALARM_TABLE, "max_missed_events": 0},
            "max_missed_events would miss short events",
        ),
        ({"preset": "epa-o3", "max_t90": "2h"}, "max_t90 would miss short events"),
        (
            {"average": "10min", "alarm": ALARM_TABLE, "max_time_to_alarm": 30},
            "max_time_to_alarm is shorter than `average`",
        ),
    ],
)
def test_averaging_that_could_mask_an_event_or_a_delay_is_rejected(make_timed_bench, requirement, message):
    with pytest.raises(SensorRobustError, match=message):
        make_timed_bench().evaluate().require(**requirement)


STEP_TARGETS = np.repeat([0.0, 100, 0, 900, 0], 30)


def make_step_bench(readings, dropped_rows=()):
    frame = pd.DataFrame({"time": np.arange(150.0), "a": readings, "gas": STEP_TARGETS}).drop(index=list(dropped_rows))
    sensor = load_sensor("recording", data=frame, channels=["a"], target="gas", time="time")
    return Bench(lambda inputs: inputs[:, 0], sensor)


def test_t90_includes_rows_without_a_prediction():
    rows = np.arange(150)
    assert make_step_bench(np.where((rows >= 90) & (rows < 102), np.nan, STEP_TARGETS)).evaluate().t90 == 12
    with pytest.raises(GateFailure, match="never reaches 90 % of the step from 0 to 900 at 90s"):
        make_step_bench(np.where(STEP_TARGETS == 900, np.nan, STEP_TARGETS)).evaluate().require(max_t90=20)


def test_t90_detects_a_slow_response_despite_a_dropped_row_at_the_step():
    readings = np.where((STEP_TARGETS == 900) & (np.arange(150) < 115), 400, STEP_TARGETS)
    assert make_step_bench(readings).evaluate().t90 == 25
    assert make_step_bench(readings, dropped_rows=[90]).evaluate().t90 == 24
    assert make_step_bench(readings, dropped_rows=[91]).evaluate().t90 == 25
    assert make_step_bench(readings, dropped_rows=[95]).evaluate().t90 == 25
    assert make_step_bench(readings, dropped_rows=range(90, 95)).evaluate().t90 == 25


def test_one_lost_row_at_each_step_does_not_delay_an_exact_model():
    assert make_step_bench(STEP_TARGETS, dropped_rows=[30, 60, 90, 120]).evaluate().t90 == 0


def test_t90_counts_from_the_start_of_an_interval_without_a_target():
    with pytest.raises(GateFailure, match=r"takes 10s .* counted from 10s earlier, where the target is absent"):
        make_step_bench(STEP_TARGETS, dropped_rows=range(30, 40)).evaluate().require(max_t90=5)


def test_t90_ignores_a_step_across_an_interval_longer_than_its_plateau():
    assert make_step_bench(STEP_TARGETS, dropped_rows=range(30, 55)).evaluate().t90 == 0


@pytest.mark.parametrize(
    ("rows", "value", "expected"),
    [([91], 900, 10), ([115], 0, 10), (range(103, 106), 0, 16), (range(112, 120), 0, np.inf)],
    ids=["spike", "late dip", "ringing", "decay"],
)
def test_t90_ends_when_the_response_stays_past_the_threshold(rows, value, expected):
    readings = np.where((np.arange(150) >= 90) & (np.arange(150) < 100), 400, STEP_TARGETS)
    readings[list(rows)] = value
    assert make_step_bench(readings).evaluate().metrics()["t90"].item() == expected
