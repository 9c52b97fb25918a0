"""`calibrate`: each unit's own calibration."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift, power_cycle

FITS = ["line", "channels", "direct_standardisation", "refit"]
RECIPE = {"train": LinearRegression()}
FIRST_HOURS = {"hour": {"lt": 8}}


def fit_polynomial(predictions, targets):
    return np.polynomial.Polynomial.fit(predictions, targets, 1)


@pytest.mark.parametrize("fit", [*FITS, fit_polynomial])
def test_fit_removes_gain_and_offset(make_fleet_bench, read_mae, fit):
    result = make_fleet_bench(model_options=RECIPE).evaluate()
    assert read_mae(result) == {"A": 0, "B": 20, "C": 10.5}
    assert read_mae(result, calibrate={"where": FIRST_HOURS, "fit": fit}) == {"A": 0, "B": 0, "C": 0}


def test_offset_needs_one_row_and_keeps_the_gain_error(make_fleet_bench, read_mae):
    calibrate = {"where": {"hour": 0}, "fit": "offset"}
    assert read_mae(make_fleet_bench().evaluate(), calibrate=calibrate) == {"A": 0, "B": 15, "C": 7.5}


def test_two_points_determine_a_line(make_fleet_bench):
    make_fleet_bench().evaluate().require(calibrate={"where": {"hour": [0, 3]}}, max_mae=1e-9)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("where", [FIRST_HOURS, {"hour": {"ge": 24, "lt": 32}}])
def test_drift_acts_after_the_calibration(make_fleet_bench, read_mae, fit, where):
    """The span is 30, so the drift adds 3 to each reading, which is 3 ÷ gain in the gas."""
    result = make_fleet_bench(model_options=RECIPE).evaluate(additive_drift(0.1))
    assert read_mae(result, calibrate={"where": where, "fit": fit}) == {"A": 3, "B": 1.5, "C": 6}


@pytest.mark.parametrize("fit", FITS)
def test_calibration_rows_are_not_scored_and_keep_the_coverage(make_fleet_bench, fit):
    calibrate = {"where": {"hour": {"ge": 24, "lt": 40}}, "fit": fit}
    metrics = make_fleet_bench(model_options=RECIPE).evaluate().metrics(calibrate=calibrate)
    assert (metrics.rows.tolist(), metrics.coverage.tolist()) == ([8, 8, 8], [1, 1, 1])


def test_fault_that_lies_within_the_calibration_is_an_error(make_fleet_bench):
    result = make_fleet_bench().evaluate(additive_drift(0.1, end=0.7))
    with pytest.raises(SensorRobustError, match="changes no raw value in the scored rows"):
        result.require(calibrate={"where": {"hour": {"lt": 40}}}, max_mae=99)


@pytest.mark.parametrize(
    ("fit", "defect", "message"),
    [
        *((fit, "no rows", r"no row matches calibrate.where = .* has 0 rows") for fit in [*FITS, "offset"]),
        *((fit, "one row", "the calibration has 1 rows and requires at least 2") for fit in FITS),
        *((fit, "one target", "the calibration has one target only") for fit in FITS),
        *((fit, "stuck", "singular") for fit in FITS[:3]),
        ("refit", "stuck", "has a constant output"),
    ],
)
def test_unusable_calibration_fails_only_its_unit(make_fleet_bench, make_fleet_frame, fit, defect, message):
    frame = make_fleet_frame()
    frame["step"] = np.where(frame.hour < 12, "factory", "field")
    is_defective = (frame.unit == "B") & (frame.hour < 12)
    if defect == "stuck":
        frame.loc[is_defective, "s"] = 7.0
    else:
        is_kept = {"no rows": False, "one row": frame.hour == 0, "one target": frame.gas == 10}[defect]
        frame.loc[is_defective & ~np.array(is_kept), "step"] = "field"
    result = make_fleet_bench(frame, model_options=RECIPE).evaluate()
    calibrate = {"where": {"step": "factory"}, "fit": fit}
    with pytest.raises(GateFailure, match=f"unit B.*{message}"):
        result.require(calibrate=calibrate, max_mae=99)
    result.require(calibrate=calibrate, max_mae=99, min_yield=0.6)


def test_direct_standardisation_undoes_crosstalk_and_channels_does_not(make_fleet_bench, make_fleet_frame, read_mae):
    frame = make_fleet_frame({"A": (1, 0), "B": (1, 0)})
    frame["other"] = 10.0 * (frame.hour % 3)
    frame.loc[frame.unit == "B", "s"] += frame.other
    result = make_fleet_bench(frame, channels=["s", "other"]).evaluate()
    where = {"hour": {"lt": 12}}
    assert read_mae(result, calibrate={"where": where, "fit": "direct_standardisation"})["B"] == 0
    assert read_mae(result, calibrate={"where": where, "fit": "channels"})["B"] > 4


def test_direct_standardisation_refuses_dependent_channels(make_fleet_bench, make_fleet_frame):
    frame = make_fleet_frame().assign(copy=lambda frame: 3 * frame.s)
    result = make_fleet_bench(frame, channels=["s", "copy"]).evaluate()
    with pytest.raises(GateFailure, match=r"1 independent channel\(s\) of 2"):
        result.require(calibrate={"where": FIRST_HOURS, "fit": "direct_standardisation"}, max_mae=99)


@pytest.mark.parametrize("difference", ["other time", "other air", "no clock"])
def test_channels_fall_back_to_the_same_target(make_fleet_bench, make_fleet_frame, read_mae, difference):
    """The response is cubic, so only the mean at each target is exact."""
    frame = make_fleet_frame({"A": (1, 0), "B": (1, 0)})
    is_other = frame.unit == "B"
    options = {"trained_until": None}
    if difference == "other time":
        frame.loc[is_other, "time"] += pd.Timedelta("30D")
    elif difference == "other air":
        frame.loc[is_other, "gas"] = 30 - frame.gas
    else:
        options["time"] = None
    frame["s"] = np.where(is_other, 2 * frame.gas**3 + 5, frame.gas**3)
    result = make_fleet_bench(frame, lambda rows: np.cbrt(rows[:, 0].round(6)), **options).evaluate()
    assert read_mae(result, calibrate={"where": FIRST_HOURS, "fit": "channels"}) == {"B": 0}


@pytest.mark.parametrize("fit", FITS[1:])
def test_classifier_on_exposures_is_calibrated_without_a_clock(exposure_frame, fit):
    columns = {"channels": ["s"], "target": "gas", "unit_id": "unit", "exposure": "run"}
    sensor = load_sensor("recording", data=exposure_frame, task="classification", trained_units=["A"], **columns)
    result = Bench(load_model(train=KNeighborsClassifier(1), window=2), sensor).evaluate()
    assert result.accuracy["B"] == 0.5
    metrics = result.metrics(calibrate={"where": {"index": {"lt": 4}}, "fit": fit})
    assert (metrics.accuracy.tolist(), metrics.rows.tolist()) == ([1, 1], [8, 8])
    with pytest.raises(SensorRobustError, match='set `fit` to "channels"'):
        result.metrics(calibrate={"where": {"index": 0}})


def test_each_gas_has_its_own_line(make_fleet_bench, make_fleet_frame):
    frame = make_fleet_frame().assign(other=lambda frame: 100 - 2 * frame.gas)
    result = make_fleet_bench(frame, lambda rows: rows[:, [0, 0]], target=["gas", "other"]).evaluate()
    result.require(calibrate={"where": FIRST_HOURS}, max_mae=1e-9)


@pytest.mark.parametrize("fit", FITS)
def test_simulated_units_are_calibrated(fit):
    channel = {"baseline": 10, "sensitivity": {"CO": 2}, "spread": {"baseline": 5, "sensitivity": 0.2}}
    profile = {"CO": [["10min", 0], ["10min", 100], ["40min", 0, 100]]}
    sensor = load_sensor("datasheet", step="10s", target="CO", profile=profile, channel={"s": channel})
    result = Bench(load_model(lambda rows: (rows[:, 0] - 10) / 2, **RECIPE), sensor).evaluate()
    with pytest.raises(GateFailure):
        result.require(units=10, max_mae=1)
    result.require(units=10, calibrate={"where": {"time": {"lt": "20min"}}, "fit": fit}, max_mae=1e-6)


@pytest.mark.parametrize("fit", FITS)
def test_virtual_units_are_calibrated(make_fleet_bench, make_fleet_frame, fit):
    frame = make_fleet_frame({"A": (1, 0), "B": (1.2, 5), "C": (0.9, -3), "D": (1.1, 2), "E": (0.8, 9)})
    result = make_fleet_bench(frame, model_options=RECIPE).evaluate()
    with pytest.raises(GateFailure):
        result.require(units=10, max_mae=1)
    result.require(units=10, calibrate={"where": FIRST_HOURS, "fit": fit}, max_mae=1e-6)


@pytest.mark.parametrize("fit", FITS)
def test_calibration_lasts_through_a_power_cycle(make_fleet_bench, fit):
    result = make_fleet_bench(model_options=RECIPE).evaluate(power_cycle(0.5))
    result.require(calibrate={"where": FIRST_HOURS, "fit": fit}, max_mae=1e-9)


@pytest.mark.parametrize("fit", FITS[:2])
def test_original_model_gets_the_same_calibration(make_fleet_bench, fit):
    result = make_fleet_bench(model_options={"original": lambda rows: rows[:, 0] + 1}).evaluate()
    metrics = result.metrics(calibrate={"where": FIRST_HOURS, "fit": fit})
    expected = {"line": [1, 0.5, 2], "channels": [1, 1, 1]}[fit]
    assert metrics.mean_disagreement.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("calibrate", "message"),
    [
        ({"fit": "line"}, "where"),
        ({"where": {"hours": 0}}, "Did you mean 'hour'"),
        ({"where": {"hour": 99}}, "no row has hour = 99"),
        ({"where": {"hour": {"ge": 0}}}, r"No row .* can be scored \(72 training, 72 calibration\)"),
        ({"where": FIRST_HOURS, "fit": "lines"}, 'calibrate.fit must be "line", "offset", "channels"'),
        ({"where": FIRST_HOURS, "fit": "refit"}, 'needs the recipe. Set train = "module:function"'),
    ],
)
def test_invalid_calibration_is_an_error(make_fleet_bench, calibrate, message):
    with pytest.raises(SensorRobustError, match=message):
        make_fleet_bench().evaluate().require(calibrate=calibrate, max_mae=99)


def test_user_fit_may_reuse_one_estimator(make_fleet_bench, read_mae):
    estimator = LinearRegression()

    def fit(predictions, targets):
        estimator.fit(predictions[:, None], targets)
        return lambda values: estimator.predict(values[:, None])

    result = make_fleet_bench().evaluate()
    assert read_mae(result, calibrate={"where": FIRST_HOURS, "fit": fit}) == {"A": 0, "B": 0, "C": 0}


def test_user_fit_cannot_centre_the_drifted_predictions(make_fleet_bench):
    def fit(predictions, targets):
        return lambda values: values - values.mean() + targets.mean()

    with pytest.raises(SensorRobustError, match="depends on the other predictions"):
        make_fleet_bench().evaluate(additive_drift(0.1)).require(
            calibrate={"where": FIRST_HOURS, "fit": fit}, max_mae=99
        )


def test_calibration_must_leave_a_tenth_of_the_rows(make_fleet_bench):
    result = make_fleet_bench().evaluate()
    result.require(calibrate={"where": {"hour": {"gt": 26}}}, max_mae=1)
    with pytest.raises(GateFailure, match="leaves 2 of 24 rows to score"):
        result.require(calibrate={"where": {"hour": {"gt": 25}}}, max_mae=1)


def test_calibration_must_leave_each_trained_class(exposure_frame):
    columns = {"channels": ["s"], "target": "gas", "unit_id": "unit", "exposure": "run"}
    sensor = load_sensor("recording", data=exposure_frame, task="classification", trained_units=["A"], **columns)
    model = load_model(lambda rows: np.where(rows[:, 1, 0] < 1.5, "beer", "wine"), window=2)
    with pytest.raises(GateFailure, match="takes all rows of the class 'wine'"):
        Bench(model, sensor).evaluate().require(
            calibrate={"where": {"gas": "wine"}, "fit": "channels"}, min_accuracy=0.9
        )


def test_calibration_rows_are_evidence_for_a_lifetime(make_fleet_bench, make_fleet_frame):
    bench = make_fleet_bench(make_fleet_frame(hours=24 * 9))
    assert bench.lifetime(by="1d", calibrate={"where": {"hour": {"ge": 24, "lt": 96}}}, max_mae=0.1).days == 8


@pytest.mark.parametrize(
    "keywords", [{"calibrate": {"where": {"hour": [24, 25, 26]}}}, {"recalibrate": {"using": "3h"}}], ids=str
)
def test_period_that_a_calibration_leaves_incomplete_keeps_the_coverage(make_fleet_bench, keywords):
    metrics = make_fleet_bench().evaluate().metrics(average="6h", **keywords)
    assert (metrics.rows.tolist(), metrics.coverage.tolist()) == ([3, 3, 3], [1, 1, 1])


def test_virtual_units_use_complete_untrained_units_and_name_them(make_fleet_bench, make_fleet_frame):
    """D stops early, and C has an error that no line removes."""
    frame = make_fleet_frame({"A": (1, 0), "B": (1.2, 5), "C": (0.9, -3), "D": (1.1, 2)})
    frame = frame[(frame.unit != "D") | (frame.hour < 30)]
    frame.loc[(frame.unit == "C") & (frame.hour >= 24), "s"] += 9
    result = make_fleet_bench(frame).evaluate()
    metrics = result.metrics(units=6, calibrate={"where": FIRST_HOURS})
    assert (sorted(metrics.mae.round(6)), set(metrics.coverage)) == ([0, 0, 0, 0, 10, 10], {1})
    with pytest.raises(GateFailure, match="is laid on the rows of unit C"):
        result.require(units=6, calibrate={"where": FIRST_HOURS}, max_mae=1)


def test_trained_units_mean_includes_the_units_own_calibration(make_fleet_bench, make_fleet_frame, read_mae):
    result = make_fleet_bench(make_fleet_frame({"A": (1, 0), "B": (1, 6)}), trained_units=None).evaluate()
    assert read_mae(result, calibrate={"where": {"hour": {"ge": 24, "lt": 32}}, "fit": "channels"}) == {"A": 3, "B": 3}


def test_refit_in_one_gas_fails_only_the_other(make_fleet_bench, make_fleet_frame):
    frame = make_fleet_frame().assign(other=lambda frame: np.where(frame.hour < 8, 0, frame.hour))
    result = make_fleet_bench(frame, lambda rows: rows[:, [0, 0]], RECIPE, target=["gas", "other"]).evaluate()
    calibrate = {"where": FIRST_HOURS, "fit": "refit"}
    result.require(calibrate=calibrate, max_mae={"gas": 0.1})
    with pytest.raises(GateFailure, match=r"other.*has one target only"):
        result.require(calibrate=calibrate, max_mae=99)


def test_limit_between_units_names_the_unit_without_a_calibration(make_fleet_bench, make_fleet_frame):
    frame = make_fleet_frame()
    result = make_fleet_bench(frame[(frame.unit != "B") | (frame.hour >= 8)]).evaluate()
    with pytest.raises(GateFailure, match="it needs every unit, but on B, no row matches"):
        result.require(calibrate={"where": FIRST_HOURS}, max_between_unit_sd=1, min_yield=0.6)


@pytest.mark.parametrize("where", [{"hour": [0, 1, 60, 61]}, {"hour": {"ge": 90}}], ids=str)
def test_lifetime_refuses_a_calibration_in_service(make_fleet_bench, make_fleet_frame, where):
    result = make_fleet_bench(make_fleet_frame(hours=96)).evaluate()
    with pytest.raises(GateFailure, match="would hide ageing"):
        result.require(calibrate={"where": where}, lifetime="2d", max_mae=99)


def test_constant_correction_cannot_pass_a_relative_limit(make_fleet_bench):
    def fit(predictions, targets):
        return lambda values: np.full(len(values), targets.mean())

    with pytest.raises(GateFailure, match="gives a constant output"):
        make_fleet_bench().evaluate(additive_drift(0.5)).require(
            calibrate={"where": FIRST_HOURS, "fit": fit}, max_mean_deviation=1
        )
