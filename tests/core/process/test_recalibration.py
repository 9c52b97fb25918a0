"""`recalibrate` with the fits and the dates that it shares with `calibrate`. Schedules are in test_service_life.py."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

from pytest_sensorrobust import GateFailure, SensorRobustError
from pytest_sensorrobust.operators import additive_drift, noise, stuck_channel

FITS = ["line", "channels", "direct_standardisation", "refit"]
RECIPE = {"train": LinearRegression()}


@pytest.fixture
def aged_frame(make_fleet_frame):
    """Four days. From the third, unit B reads 8 more, which is 4 in the gas."""
    frame = make_fleet_frame({"A": (1, 0), "B": (2, 5)}, hours=96)
    frame.loc[(frame.unit == "B") & (frame.hour >= 48), "s"] += 8
    return frame


@pytest.mark.parametrize("fit", FITS)
def test_fit_at_listed_dates_corrects_the_following_rows(make_fleet_bench, aged_frame, fit):
    recalibrate = {"at": [date(2024, 1, 4), "2024-01-02"], "using": "4h", "fit": fit}
    metrics = make_fleet_bench(aged_frame, model_options=RECIPE).evaluate().metrics(recalibrate=recalibrate, by="1d")
    assert metrics[metrics.unit == "B"].mae.tolist() == pytest.approx([0, 4, 0], abs=1e-9)
    assert metrics[metrics.unit == "B"].rows.tolist() == [20, 24, 20]


@pytest.mark.parametrize("recalibration_fit", [*FITS, "offset"])
@pytest.mark.parametrize("calibration_fit", FITS)
def test_any_recalibration_follows_any_calibration(make_fleet_bench, aged_frame, calibration_fit, recalibration_fit):
    metrics = (
        make_fleet_bench(aged_frame, model_options=RECIPE)
        .evaluate()
        .metrics(
            calibrate={"where": {"hour": {"lt": 8}}, "fit": calibration_fit},
            recalibrate={"at": "2024-01-04", "using": "4h", "fit": recalibration_fit},
            by="1d",
        )
    )
    assert metrics[metrics.unit == "B"].mae.tolist() == pytest.approx([0, 4, 0], abs=1e-9)


@pytest.mark.parametrize("fit", FITS)
def test_recalibration_removes_a_step_but_not_a_ramp(make_fleet_bench, fit):
    bench = make_fleet_bench(model_options=RECIPE)
    keywords = {"recalibrate": {"using": "4h", "fit": fit}, "max_mae": 0.5}
    bench.evaluate(additive_drift(0.1, shape="step")).require(**keywords)
    with pytest.raises(GateFailure, match="age_ramp"):
        bench.evaluate(additive_drift(0.1)).require(**keywords)


def test_channel_that_is_stuck_in_a_colocation_fails_the_point(make_fleet_bench):
    with pytest.raises(GateFailure, match=r"the co-location at an age of 0.* has a constant 's' on this unit"):
        make_fleet_bench().evaluate(stuck_channel(1)).require(
            recalibrate={"using": "4h", "fit": "channels"}, max_mae=99
        )


def test_later_rows_of_a_unit_are_not_their_own_reference(make_fleet_bench, make_fleet_frame, read_mae):
    """The only trained unit has aged. Mapped onto its own later readings, it would keep its error."""
    frame = make_fleet_frame({"A": (1, 0)})
    frame["s"] += np.where(frame.hour >= 24, 6, 0)
    result = make_fleet_bench(frame).evaluate(noise(0))
    assert read_mae(result) == {"A": 6}
    assert read_mae(result, recalibrate={"using": "4h", "fit": "channels"}) == {"A": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": []}, "is an empty list"),
        ({"at": ["2024-01-02"], "every": "1d"}, "Remove `every` and `start`"),
        ({"at": ["2024-01-02T00:00", "2024-01-02T03:00"]}, "overlap"),
        ({"at": ["2024-01-01"]}, "must not precede `trained_until`"),
        ({"at": ["2024-02-01"]}, "would correct nothing"),
        ({"at": ["soon"]}, "recalibrate.at"),
        ({"at": ["3h"]}, "must be a timestamp"),
    ],
)
def test_invalid_dates_are_an_error(make_fleet_bench, options, message):
    with pytest.raises(SensorRobustError, match=message):
        make_fleet_bench().evaluate().require(recalibrate={"using": "4h", **options}, max_mae=99)


def test_colocation_before_a_units_first_row_does_not_apply(make_fleet_bench, make_fleet_frame):
    frame = make_fleet_frame({"A": (1, 0), "B": (1, 5)}, hours=72)
    result = make_fleet_bench(frame[(frame.unit == "A") | (frame.hour >= 36)]).evaluate()
    metrics = result.metrics(recalibrate={"at": pd.date_range("2024-01-02", periods=2), "using": "4h"}, by="1d")
    assert metrics[metrics.unit == "B"].mae.tolist() == pytest.approx([5, 0], abs=1e-9)


@pytest.mark.parametrize("limit", [{"max_mae_ratio": 1.1}, {"max_mae": 99}], ids=str)
def test_constant_refitted_models_fail(make_fleet_bench, limit):
    result = make_fleet_bench(model_options={"train": DummyRegressor()}).evaluate(additive_drift(0.1))
    with pytest.raises(GateFailure, match="has a constant output"):
        result.require(recalibrate={"every": "7h", "using": "3h", "fit": "refit"}, **limit)
