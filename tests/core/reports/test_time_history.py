"""The data of the time history, as the HTML report receives them."""

import numpy as np
import pytest
from msgspec import to_builtins

from pytest_sensorrobust._verdict import time_history
from pytest_sensorrobust._verdict.history_predictions import PartialPredictions

PULSE = 'profile = { CO = [["2min", 0], ["3min", 60], ["1min", 0]], H2 = [["5min", 0], ["1min", 8]] }\n'
RECORDING_TABLE = '[sensor]\nkind = "recording"\npath = "log.csv"\nchannels = ["a"]\n'


def get_curves(panel):
    """Return each bin's maximum, by role."""
    return {curve.role: [time_bin.high for run in curve.runs for time_bin in run] for curve in panel.curves}


def test_timed_fault_under_profile_has_all_panels(run_report):
    result = run_report(
        PULSE + 'perturb.additive_drift = { range = [0, 0.1], start = "1min", end = "3min" }\n'
        "alarm = { above = 40, at = 38 }\nrequire = { max_mae = 1, max_missed_events = 0 }"
    )
    (history,) = result.histories
    assert (history.title, history.duration, history.notes) == ("the worst point", 300, [])
    assert {panel.label: get_curves(panel)["true"] for panel in history.quantities} == {
        "CO": [0, 0, 60, 60, 60, 0],
        "H2": [0, 0, 0, 0, 0, 8],
    }
    clean, perturbed = [0, 0, 60, 60, 60, 4], [0, 10, 70, 60, 60, 4]
    assert get_curves(history.signals[0]) == {"clean": clean, "perturbed": perturbed}
    assert history.faults == {"additive_drift(0.1, start='1min', end='3min')": [(60, 120)]}
    (panel,) = history.predictions
    assert get_curves(panel) == {"true": [0, 0, 60, 60, 60, 0], "clean": clean, "prediction": perturbed}
    assert panel.thresholds == {"above": 40, "at": 38}
    assert ">minutes<" in result.charts["Time history of the worst point"]
    assert "figures" not in result.report["checks"][0]


def test_check_without_profile_window_or_restart_has_only_predictions(run_report):
    (history,) = run_report("perturb.additive_drift = [0, 0.1]\nrequire = { max_mae = 1 }").histories
    assert (history.quantities, history.signals, list(history.faults)) == ([], [], ["additive_drift(0.1)"])
    curves = get_curves(history.predictions[0])
    assert (curves["true"], curves["prediction"]) == ([0] * 60 + [100] * 10, [10] * 60 + [110] * 10)


def test_check_without_clock_has_no_history(run_report, project):
    project.write_file("log.csv", "a,gas\n1,1\n2,2\n")
    assert run_report(sensor=f'{RECORDING_TABLE}target = "gas"').histories == []


@pytest.mark.parametrize("limit", ["max_mae = 9", "max_precision_sd = 9", "max_field_score = 99"])
def test_clean_fleet_shows_unit_with_largest_error(run_fleet_check, limit):
    assert "Time history of the worst point, unit z" in run_fleet_check(f"require = {{ {limit} }}").html


@pytest.mark.parametrize(
    ("model", "task", "missing_value"),
    [
        ("read_channel", "regression", np.nan),
        ("classify_reading", "classification", ""),
    ],
)
def test_flagged_rows_break_the_prediction(run_report, project, monkeypatch, model, task, missing_value):
    compute_predictions = time_history.compute_predictions

    def flag_rows(*arguments):
        values = compute_predictions(*arguments).values.copy()
        values[8:16] = missing_value
        return PartialPredictions(values)

    monkeypatch.setattr(time_history, "compute_predictions", flag_rows)
    targets = ["low" if task == "classification" else row % 2 for row in range(24)]
    rows = [f"2024-01-01T00:00:{row:02},{row % 2},{target}" for row, target in enumerate(targets)]
    project.write_file("log.csv", "\n".join(["time,a,gas", *rows, "2024-01-01T00:00:24,9,", ""]))
    limit = "min_accuracy = 0.5" if task == "classification" else "max_mae = 1"
    sensor = f'{RECORDING_TABLE}target = "gas"\ntime = "time"\ntask = "{task}"'
    (history,) = run_report(f"require = {{ {limit} }}", model=model, sensor=sensor).histories
    spans = {curve.role: [(run[0].start, run[-1].end) for run in curve.runs] for curve in history.predictions[0].curves}
    assert spans == {"true": [(0, 23)], "prediction": [(0, 7), (16, 23)]}


def test_power_cycle_marks_restart_and_both_warm_ups(run_report):
    (history,) = run_report(
        'profile = { CO = [["4min", 0], ["8min", 50]] }\n'
        "perturb.power_cycle = { levels = 0.45 }\nrequire = { max_mae = 1 }",
        model="subtract_first_reading",
        model_keys="warmup = 2",
    ).histories
    # Rows 2 to 11 are scored, and 45 % of their time ends in row 6.
    assert (history.restarts, history.faults) == ([420], {})
    assert history.unscored == {"warm-up": [(0, 60), (420, 480)]}
    assert get_curves(history.predictions[0])["prediction"] == [0, 0, 50, 50, 50, 0, 0, 0]


def test_recording_has_no_signals_and_no_single_rows(run_report, project):
    hours = [*range(14), *range(20, 28)]
    rows = [f"2024-01-{1 + hour // 24:02}T{hour % 24:02}:00,{hour},{hour}" for hour in hours]
    project.write_file("log.csv", "\n".join(["time,a,gas", *rows, ""]))
    (history,) = run_report(
        'perturb.additive_drift = { range = [0, 0.1], start = "4h", end = "16h" }\n'
        "require = { max_mae = 0.01, min_coverage = 0.5 }",
        sensor=f'{RECORDING_TABLE}target = "gas"\ntime = "time"\ntrained_until = 2024-01-01T06:00:00',
    ).histories
    assert history.signals == []
    assert history.notes == ["The raw signals are left out, since they may be those of a recording."]
    assert to_builtins(history.quantities[0].curves[0].runs) == [
        [[0, 3 * 3600, 6, 9], [4 * 3600, 7 * 3600, 10, 13]],
        [[14 * 3600, 17 * 3600, 20, 23], [18 * 3600, 21 * 3600, 24, 27]],
    ]
    assert list(history.faults.values()) == [[(4 * 3600, 7 * 3600), (14 * 3600, 15 * 3600)]]


def test_recording_from_data_frame_has_no_signals(run_report):
    test = """
def test_frame():
    import pandas as pd
    frame = pd.DataFrame({"a": range(40), "gas": range(40)})
    sensor = load_sensor("recording", data=frame, channels=["a"], target="gas", features=lambda raw: raw)
    Bench(lambda rows: rows[:, 0], sensor).evaluate(additive_drift(0.1, start=0.5)).require(max_mae=9)
"""
    (history,) = run_report(test=test).histories
    assert (history.signals, history.has_clock, history.duration) == ([], False, 39)


def test_fleet_shows_worst_unit_on_its_own_clock(run_fleet_check):
    result = run_fleet_check('perturb.additive_drift = { range = [0, 0.1], start = "1d" }\nrequire = { max_mae = 2 }')
    assert "Time history of the worst point, unit z" in result.html
    assert "The raw signals are left out" in result.html


def test_classifier_has_spans_for_each_class(run_report, project):
    rows = [f"{value},{'$high$' if value > 5 else 'low'}" for value in (0, 0, 4, 4, 10, 10, 0, 0)]
    project.write_file("log.csv", "\n".join(["a,gas", *rows, ""]))
    result = run_report(
        "perturb.additive_drift = { levels = 0.2, start = 0.4 }\nrequire = { min_accuracy = 1 }",
        model="classify_reading",
        sensor=f'{RECORDING_TABLE}target = "gas"\ntask = "classification"',
    )
    (panel,) = result.histories[0].predictions
    runs = {curve.role: to_builtins(curve.runs) for curve in panel.curves}
    assert panel.classes == ["$high$", "low"]
    assert runs["true"] == [[[4, 5, 0, 0]], [[0, 3, 1, 1]], [[6, 7, 1, 1]]]
    assert runs["prediction"] == [[[3, 5, 0, 0]], [[0, 2, 1, 1]], [[6, 7, 1, 1]]]
    assert ">$high$<" in result.charts["Time history of the worst point"]


def test_unlabelled_data_show_unperturbed_prediction(run_report):
    (history,) = run_report(
        "perturb.additive_drift = { levels = 0.5, start = 0.5 }\nrequire = { max_peak_deviation = 1 }",
        sensor='[sensor]\nkind = "datasheet"\nstep = "1s"\nprofile = { CO = [["2s", 0], ["2s", 10]] }\n'
        "channel.reading = { sensitivity = { CO = 1 } }",
    ).histories
    assert [panel.label for panel in history.quantities] == ["CO"]
    assert get_curves(history.predictions[0]) == {"clean": [0, 0, 10, 10], "prediction": [0, 0, 15, 15]}


def test_deciding_gas_and_perturbed_channel_come_first_and_channels_are_capped(run_report):
    channels = "".join(
        f"channel.c{index} = {{ sensitivity = {{ {('CO', 'NO2')[index % 2]} = 1 }} }}\n" for index in range(6)
    )
    (history,) = run_report(
        'perturb.additive_drift = { levels = 0.5, start = 0.5, channels = ["c1", "c5"] }\nrequire = { max_mae = 1 }',
        model="read_two_channels",
        sensor='[sensor]\nkind = "datasheet"\nstep = "1s"\ntarget = ["CO", "NO2"]\n'
        f'profile = {{ CO = [["9s", 0, 9]], NO2 = [["9s", 0, 90]] }}\n{channels}',
    ).histories
    assert [panel.label for panel in history.predictions] == ["NO2", "CO"]
    assert [panel.label for panel in history.signals] == ["c1", "c5", "c0", "c2"]
    assert history.notes == ["Showing 4 of 6 channels, the most perturbed first."]


def test_simulated_units_show_signals_of_worst_unit(run_report):
    result = run_report('profile = { CO = [["3min", 0], ["3min", 9]] }\nunits = 4\nrequire = { max_mae = 0.01 }')
    worst_point = max(result.report["checks"][0]["points"], key=lambda point: point["metrics"]["mae"])
    (history,) = result.histories
    assert history.title == f"the worst point, unit {worst_point['unit']}"
    assert abs(get_curves(history.signals[0])["clean"][0]) == pytest.approx(worst_point["metrics"]["mae"])


@pytest.mark.parametrize(
    ("model", "statement", "expected_predictions", "expected_non_finite"),
    [
        ("read_channel", "assert result.predictions.max() <= 150", [0, 0, 151, 151], []),
        ("return_nan_above_150", "result.require(max_mae=1)", [0, 0], [(120, 180)]),
        ("raise_above_150", "result.require(max_mae=1)", None, []),
    ],
)
def test_failure_outside_require_draws_shrunk_example(
    run_report, model, statement, expected_predictions, expected_non_finite
):
    test = f"""
@seeded
@given(peak=st.integers(100, 300))
def test_peak(sensor_bench, peak):
    result = sensor_bench.evaluate(profile={{"CO": [("2min", 0), ("2min", peak)]}})
    {statement}
"""
    (history,) = run_report(test=test, model=model).histories
    curves = get_curves(history.predictions[0])
    assert (history.title, curves["true"]) == ("the failing example", [0, 0, 151, 151])
    assert (curves.get("prediction"), history.non_finite) == (expected_predictions, expected_non_finite)


def test_predictions_near_largest_float_do_not_break_report(run_report):
    test = """
def test_overflow(sensor_bench):
    assert sensor_bench.evaluate(spikes(0.2, height_spans=1e306, start=0.5)).predictions.max() < 200
"""
    result = run_report(test=test)
    assert max(get_curves(result.histories[0].predictions[0])["prediction"]) > 1e307


def test_quantity_that_simulator_does_not_expose_comes_from_profile(run_report):
    test = """
import numpy as np
from pytest_sensorrobust.plugin_api import Sensor, Signals, Truth

class Counter(Sensor):
    name = "counter"
    truth = Truth(targets=np.arange(6.0), time=np.arange(6.0))

    def read(self, device):
        return Signals(channels=("a",), values=np.arange(6.0)[:, None], span=np.ones(1))

    def with_profile(self, profile):
        return Counter()

def test_humidity():
    Bench(lambda rows: rows[:, 0], Counter()).evaluate(profile={"RH": [(2, 30), (2, 40, 60)]}).require(max_mae=1)
"""
    (history,) = run_report(test=test).histories
    assert get_curves(history.quantities[1]) == {"true": [30, 30, 40, 50, 60, 60]}
