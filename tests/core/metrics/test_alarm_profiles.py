"""`min_duration` and `quiet_below` on complete rows: literal results, a reference loop, and random gas profiles."""

import math
import runpy
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust._metrics import METRICS
from pytest_sensorrobust._metrics.alarm_options import AlarmOptions
from pytest_sensorrobust._scoring.options import ScoringOptions
from pytest_sensorrobust._types.metric import Series
from pytest_sensorrobust._types.options import parse_options
from pytest_sensorrobust._types.timeline import Timeline

METRIC_BY_NAME = {metric.name: metric for metric in METRICS}
NAMES = "missed_events", "time_to_alarm", "shortest_time_to_alarm", "false_alarms_per_day", "false_alarm_share"
INF, NAN = math.inf, math.nan
STEP = 10


def make_series(targets, predictions, *, step=1, starts=(0,), **alarm_options):
    """`targets` and `predictions` are arrays, or strings with one digit for each row."""
    time = np.arange(len(targets)) * float(step)
    return Series(
        predictions=np.array(list(predictions), float),
        reference=np.array(list(targets), float),
        timeline=Timeline(size=len(time), time=time, starts=np.array(starts)),
        options=AlarmOptions(**{"above": 5} | alarm_options),
    )


def compute_metrics(series, *names):
    return pytest.approx([METRIC_BY_NAME[name].measure(series) for name in names], nan_ok=True)


def draw_targets(generator, levels, max_phase_rows):
    """Return up to 12 holds and ramps, whose lengths are log-uniform from one row on."""
    phases = []
    for _ in range(generator.integers(1, 13)):
        start, end = generator.choice(levels, 2)
        row_count = round(max_phase_rows ** generator.random())
        phases.append(np.linspace(start, end if generator.random() < 0.25 else start, row_count, endpoint=False))
    return np.concatenate(phases)


@pytest.mark.parametrize(
    ("targets", "predictions", "options", "expected"),
    [
        ("09990990", "00000000", {}, [1, INF, INF]),
        ("09990990", "00900000", {}, [0, 1, 1]),
        ("09990", "00000", {"min_duration": 3.001}, [NAN, NAN, NAN]),
        ("09990", "00000", {"min_duration": 0.3, "step": 0.1}, [1, INF, INF]),
        ("00999", "00000", {"min_duration": 1, "step": 1 / 3}, [1, INF, INF]),
        ("99900", "00900", {}, [0, 2, 2]),
        ("99099", "00000", {}, [NAN, NAN, NAN]),
        ("099990", "000000", {"starts": [0, 3]}, [NAN, NAN, NAN]),
        ("0995990", "0000000", {"quiet_below": 2}, [NAN, NAN, NAN]),
        ("0900999", "0999999", {"grace": 2}, [0, 0, NAN]),
        ("0900999", "0990099", {"grace": 1}, [0, 1, 1]),
        ("0900999", "0900999", {"grace": 9, "starts": [0, 4]}, [0, 0, 0]),
        ("0999039990", "0009099990", {"quiet_below": 2}, [0, 2, 2]),
    ],
)
def test_event_metrics_match_literal_results(targets, predictions, options, expected):
    series = make_series(targets, predictions, **{"min_duration": 3} | options)
    assert compute_metrics(series, *NAMES[:3]) == expected


@pytest.mark.parametrize(
    ("targets", "predictions", "options", "expected"),
    [
        ("09000", "09900", {"min_duration": 3, "grace": 1}, 0),
        ("09000", "09990", {"min_duration": 3, "grace": 1}, 1 / 3),
        ("0235", "0999", {"quiet_below": 2}, 1 / 2),
        ("03000", "09900", {"quiet_below": 2, "grace": 1}, 0),
        ("03000", "09990", {"quiet_below": 2, "grace": 1}, 1 / 3),
        ("0100", "0990", {"quiet_below": 0}, 1 / 3),
        ("3333", "9999", {"quiet_below": 2}, NAN),
    ],
)
def test_false_alarm_share_matches_literal_results(targets, predictions, options, expected):
    assert compute_metrics(make_series(targets, predictions, **options), "false_alarm_share") == [expected]


@pytest.mark.parametrize(
    ("targets", "predictions", "expected"),
    [
        ("000999", "000099", 1),
        ("000999", "000888", INF),
        ("00099", "00000", NAN),
        ("00099000", "00012100", NAN),
        ("000369999", "000369999", NAN),
        ("00036999000", "00003699900", 1),
    ],
    ids=["step", "short response", "cut", "pulse", "ramp", "step after a ramp"],
)
def test_t90_with_min_duration_counts_only_steps_between_long_levels(targets, predictions, expected):
    assert compute_metrics(make_series(targets, predictions, min_duration=3), "t90") == [expected]


@pytest.mark.parametrize(
    ("name", "targets", "options", "expected_text"),
    [
        ("missed_events", "090990", {}, "shorter than `min_duration` = 3s: the longest of 2 lasts 2s"),
        ("time_to_alarm", "090990", {}, "every event is shorter"),
        ("missed_events", "090", {"starts": [0, 1, 2]}, "as exposures do. Remove `min_duration`"),
        ("shortest_time_to_alarm", "03999", {"quiet_below": 2}, "no event starts directly after a quiet row"),
        ("false_alarm_share", "33999", {"quiet_below": 2}, "a target of at most `quiet_below` = 2"),
        ("t90", "0099", {}, "each last `min_duration` = 3s"),
    ],
)
def test_undefined_metric_states_the_cause(name, targets, options, expected_text):
    series = make_series(targets, targets, min_duration=3, **options)
    assert expected_text in METRIC_BY_NAME[name].incident(series).text


def compute_reference_metrics(series, starts):
    """Return the five alarm metrics, computed row by row. No false alarm may last an hour."""
    options, delays, clean_delays = series.options, [], []
    quiet_count = possible_count = false_row_count = false_alarm_count = 0
    quiet_below = options.above if options.quiet_below is None else options.quiet_below
    for targets, predictions in zip(
        np.split(series.reference, starts[1:]), np.split(series.predictions, starts[1:]), strict=True
    ):
        is_active, is_quiet = [], []
        triggered_count, last_gas_time, was_false = 0, -INF, False
        for row, (target, prediction) in enumerate(zip(targets, predictions, strict=True)):
            triggered_count = triggered_count + 1 if prediction > options.at else 0
            is_active.append((triggered_count - 1) * STEP >= options.hold)
            if target > quiet_below:
                last_gas_time = row * STEP
            is_quiet.append(row * STEP > last_gas_time + options.grace)
            is_false = is_quiet[row] and is_active[row]
            quiet_count += is_quiet[row]
            possible_count += is_quiet[row] and row * STEP >= options.hold
            false_row_count += is_false
            false_alarm_count += is_false and not was_false
            was_false = is_false
        for is_event, group in groupby(range(len(targets)), (targets > options.above).__getitem__):
            rows = list(group)
            is_cut = rows[-1] == len(targets) - 1 and (len(rows) - 1) * STEP < options.hold
            if is_event and not is_cut and len(rows) * STEP >= options.min_duration:
                delays.append(next(((row - rows[0]) * STEP for row in rows if is_active[row]), INF))
                has_key = options.min_duration or options.quiet_below is not None
                if not has_key or rows[0] == 0 or is_quiet[rows[0] - 1]:
                    clean_delays.append(delays[-1])
    metrics = [delays.count(INF) if delays else NAN, max(delays, default=NAN), min(clean_delays, default=NAN)]
    if not possible_count:
        return [*metrics, NAN, NAN]
    return [*metrics, false_alarm_count * 86400 / (len(series.reference) * STEP), false_row_count / quiet_count]


def test_alarm_metrics_match_the_reference_implementation():
    generator = np.random.default_rng(0)
    for _ in range(500):
        targets = np.append(draw_targets(generator, [0, 2, 4, 5, 9, 9], 15), generator.choice([0, 9], 4))
        predictions = np.resize(draw_targets(generator, [0, 4, 9], 15), len(targets))
        starts = [0, *generator.integers(1, len(targets), generator.integers(2))]
        options = {key: int(generator.choice([0, 10, 25, 60])) for key in ("hold", "grace", "min_duration")}
        options |= {"at": generator.choice([3.0, 5]), "quiet_below": generator.choice([None, 0, 2])}
        series = make_series(targets, predictions, step=STEP, starts=starts, **options)
        assert compute_metrics(series, *NAMES) == compute_reference_metrics(series, starts)


def test_target_alone_decides_whether_a_metric_is_undefined():
    generator = np.random.default_rng(1)
    for _ in range(100):
        targets = draw_targets(generator, [0, 4, 9], 15)
        options = {"hold": 2, "grace": 8, "min_duration": generator.choice([0, 6]), "quiet_below": 2}
        all_series = [make_series(targets, values, **options) for values in (targets, targets * 0, targets + 9)]
        for metric in map(METRIC_BY_NAME.get, [*NAMES, "t90"]):
            (is_undefined,) = {math.isnan(metric.measure(series)) for series in all_series}
            if is_undefined and metric.find_blocking_reason:
                assert not any(map(metric.find_blocking_reason, all_series))


def test_dose_alarm_passes_on_every_profile_and_faulty_alarms_fail():
    """The dose, with a time constant of 1 h, reaches 38 within 61 min at 60 ppm, and from 30 in 79 s at 400 ppm.

    In 30 ppm it falls from 400 to 38 within 3.9 h.
    """
    firmware = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "co_alarm" / "firmware.py"))
    options = {"above": 60, "at": 38, "hold": 30, "grace": "4h", "min_duration": "65min", "quiet_below": 30}
    ranges = dict(zip(NAMES, [(0, 0), (0, 62 * 60), (90, 62 * 60), (0, 0), (0, 0)], strict=True))
    models = {
        "dose": lambda nanoamps: firmware["Dose"]().predict(nanoamps),
        "threshold": lambda nanoamps: firmware["Threshold"]().predict(nanoamps),
        "never on": lambda nanoamps: 0 * nanoamps[:, 0],
        "latching": lambda nanoamps: np.maximum.accumulate(firmware["Dose"]().predict(nanoamps)),
    }
    violated_names = {name: set() for name in models}
    generator = np.random.default_rng(0)
    for _ in range(60):
        targets = draw_targets(generator, [0, 0, 30, 45, 60.01, 150, 400], 2500)
        for model_name, predict in models.items():
            series = make_series(targets, predict(10 + 2 * targets[:, None]), step=STEP, **options)
            for name, (low, high) in ranges.items():
                metric = METRIC_BY_NAME[name]
                value = metric.measure(series)
                if value < low or value > high or (metric.find_blocking_reason and metric.find_blocking_reason(series)):
                    violated_names[model_name].add(name)
    assert violated_names == {
        "dose": set(),
        "threshold": {"shortest_time_to_alarm"},
        "never on": set(NAMES[:3]),
        "latching": set(NAMES[3:]),
    }


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"above": 5, "quiet_below": 5}, "`quiet_below` must be less than `above`"),
        ({"above": 5, "quiet_below": NAN}, "`quiet_below` must be a finite number"),
        ({"on": "smoke", "quiet_below": 0}, "`quiet_below` requires a numeric target"),
        ({"above": 5, "min_duration": -1}, "`min_duration` is -1"),
    ],
)
def test_invalid_key_is_rejected(table, message):
    with pytest.raises(SensorRobustError, match=message):
        parse_options(AlarmOptions, table, "`alarm`")


def test_min_duration_requires_timestamps(make_bench):
    with pytest.raises(SensorRobustError, match="`min_duration` requires a timestamp"):
        make_bench().evaluate().require(alarm={"above": 5, "min_duration": 2}, max_missed_events=0)


def test_min_duration_applies_to_classes(make_bench):
    targets, predictions = [0, 1, 0, 1, 1, 0], [0, 0, 0, 0, 1, 0]
    result = make_bench(values=predictions, targets=targets, task="classification", time=np.arange(6.0)).evaluate()
    result.require(alarm={"on": 1, "min_duration": 2}, max_missed_events=0)
    with pytest.raises(GateFailure, match="misses the event at 1s"):
        result.require(alarm={"on": 1, "min_duration": 1}, max_missed_events=0)


@pytest.mark.parametrize(
    ("keys", "suffix"),
    [
        ({}, ""),
        ({"min_duration": "0s"}, ""),
        ({"min_duration": "2min"}, ", min_duration=120.0"),
        ({"quiet_below": 0}, ", quiet_below=0.0"),
        ({"quiet_below": 2, "min_duration": 1}, ", min_duration=1.0, quiet_below=2.0"),
    ],
)
def test_settings_text_has_the_later_keys_only_if_they_are_set(keys, suffix):
    scoring = ScoringOptions(metric_options=(("alarm", AlarmOptions(above=5, **keys)),), average="1h")
    assert scoring.settings == f"('alarm', Alarm(above=5.0, at=5.0, on=None, hold=0.0, grace=0.0{suffix}))"


def test_settings_text_has_every_field_of_a_plugin_metric():
    @dataclass(frozen=True)
    class PluginOptions:
        min_duration: float = 0
        quiet_below: float | None = None

    scoring = ScoringOptions(metric_options=(("peak", PluginOptions()),))
    assert scoring.settings == "('peak', Peak(min_duration=0, quiet_below=None))"
