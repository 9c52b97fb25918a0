"""Flags, intervals and probabilities under calibration and recipes."""

import math

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import GateFailure, SensorRobustError, make_dataset
from pytest_sensorrobust.operators import additive_drift

FIRST_HOURS = {"hour": {"lt": 8}}


def predict_interval(rows):
    return {"prediction": rows, "lower": rows - 1, "upper": rows + 3}


@pytest.mark.parametrize(
    ("process", "expected_widths"),
    [
        ({"calibrate": {"where": FIRST_HOURS}}, [4, 2, 8]),
        ({"calibrate": {"where": FIRST_HOURS, "fit": lambda x, y: np.polynomial.Polynomial.fit(x, y, 1)}}, [4, 2, 8]),
        # 12 rows precede the first co-location, and 8 follow it.
        ({"recalibrate": {"every": "12h", "using": "4h"}}, [4, (12 * 4 + 8 * 2) / 20, (12 * 4 + 8 * 8) / 20]),
    ],
)
def test_correction_applies_to_the_interval(make_fleet_bench, make_fleet_frame, process, expected_widths):
    frame = make_fleet_frame({"A": (1, 0), "B": (2, 50), "C": (-0.5, 9)})
    metrics = make_fleet_bench(frame, predict_interval).evaluate().metrics(**process)
    assert metrics.interval_width.tolist() == pytest.approx(expected_widths)
    assert metrics.interval_coverage[1] == (1 if "calibrate" in process else 8 / 20)


def test_calibration_leaves_out_flagged_rows(make_fleet_bench, make_fleet_frame, read_mae):
    frame = make_fleet_frame()
    frame.loc[frame.hour.isin([2, 30]), "s"] = 999
    result = make_fleet_bench(frame, lambda rows: {"prediction": rows, "fault": rows > 900}).evaluate()
    assert read_mae(result, calibrate={"where": FIRST_HOURS}) == {"A": 0, "B": 0, "C": 0}
    with pytest.raises(GateFailure, match="has 1 rows that the model flags, and without them has 1 rows"):
        result.require(calibrate={"where": {"hour": [1, 2]}}, max_mae=9)


def test_refitted_models_keep_their_flags_and_intervals(make_fleet_bench):
    def train(sensor):
        dataset = make_dataset(sensor)
        line = np.polynomial.Polynomial.fit(dataset.inputs[:, 0], dataset.targets, 1)
        return lambda rows: np.hstack([*predict_interval(line(rows)).values(), line(rows) > 31])

    options = {"train": train, "output_roles": ["prediction", "lower", "upper", "fault"]}
    result = make_fleet_bench(model=None, model_options=options).evaluate(additive_drift(0.05))
    metrics = result.metrics(calibrate={"where": FIRST_HOURS, "fit": "refit"})
    assert metrics.availability.tolist() == [0.75, 1, 0.75]
    assert metrics.interval_coverage.tolist() == [0, 1, 0]


def test_probabilities_of_folds_with_different_classes_are_aligned(make_fleet_bench, make_fleet_frame):
    """Only unit A has the class 0, so the model of its fold lacks it."""

    def train(sensor):
        classes = np.unique(make_dataset(sensor).targets)

        def classify(rows):
            is_nearest = np.eye(len(classes))[abs(rows - classes).argmin(axis=1)]
            return pd.DataFrame(0.5 * is_nearest + 0.5 / len(classes), columns=[f"{label}.0" for label in classes])

        return classify

    frame = make_fleet_frame(dict.fromkeys("ABC", (1, 0)))
    frame["s"] = frame["gas"] = frame.gas.where((frame.unit == "A") | (frame.gas > 0), 10).astype(int)
    bench = make_fleet_bench(frame, None, {"train": train}, task="classification", trained_units=list("ABC"))
    metrics = bench.evaluate().metrics(cross_validate="unit")
    expected = [-(3 * math.log(2 / 3) + math.log(2**-52)) / 4, -math.log(0.625), -math.log(0.625)]
    assert metrics.log_loss.tolist() == pytest.approx(expected)


def test_recalibration_is_not_needed_where_every_row_is_flagged(make_fleet_bench):
    result = make_fleet_bench(model=lambda rows: {"prediction": rows, "fault": rows > 99}).evaluate(
        additive_drift(9, shape="step")
    )
    assert result.require(recalibrate={"every": "12h", "using": "4h"}, max_mae=1, min_availability=0) is None


def test_flag_is_probed_on_calibrated_channels(make_fleet_bench, make_fleet_frame):
    """The flag reads the next row. That exceeds 35 only on unit C, once it has drifted by 3 and is calibrated."""

    def predict(rows):
        return {"prediction": rows, "fault": np.append(rows[1:, 0] > 35, False)}

    frame = make_fleet_frame({"A": (1, 0), "C": (0.5, -3)})
    result = make_fleet_bench(frame, predict, {"window": "full"}).evaluate(additive_drift(0.1))
    with pytest.raises(SensorRobustError, match="looks ahead"):
        result.require(calibrate={"where": FIRST_HOURS, "fit": "channels"}, max_mae=99)
