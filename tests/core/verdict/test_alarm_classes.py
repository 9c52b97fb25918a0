"""An alarm's class must be one that the model declares or predicts, or that some row of the sensor has."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift

SMOKE_ALARM = {"on": ["smoke"]}


def predict_label(inputs):
    return np.where(inputs[:, 0] > 5, "smoke", "air")


def build_frame(smoke_row_count=0):
    is_smoke = np.arange(20) >= 20 - smoke_row_count
    return pd.DataFrame({"time": range(20), "a": np.arange(20) % 2 + 9 * is_smoke}).assign(
        label=np.where(is_smoke, "smoke", "air")
    )


def load_recording(frame, **options):
    return load_sensor(
        "recording", data=frame, channels=["a"], target="label", time="time", task="classification", **options
    )


@pytest.fixture(params=["classes", "classes_"])
def clean_air_bench(request):
    model = KNeighborsClassifier(1).fit([[0], [10]], ["air", "smoke"])
    if request.param == "classes":
        model = load_model(lambda inputs: (inputs[:, 0] > 5).astype(int), classes=["air", "smoke"])
    return Bench(model, load_recording(build_frame()))


def test_declared_class_is_accepted_in_clean_air(clean_air_bench):
    clean_air_bench.evaluate().require(alarm=SMOKE_ALARM, max_false_alarm_share=0)
    with pytest.raises(GateFailure, match="false_alarm_share is 1 "):
        clean_air_bench.evaluate(additive_drift(9)).require(alarm=SMOKE_ALARM, max_false_alarm_share=0)


@pytest.mark.parametrize("limits", [{"max_missed_events": 0}, {"min_recall": 0.9}])
def test_detection_limit_fails_without_events(clean_air_bench, limits):
    with pytest.raises(GateFailure, match="undefined"):
        clean_air_bench.evaluate().require(alarm=SMOKE_ALARM, **limits)


def test_misspelt_class_is_rejected(clean_air_bench):
    with pytest.raises(SensorRobustError, match=r"Unknown class 'smok'.*'smoke'"):
        clean_air_bench.evaluate().require(alarm={"on": ["smok"]}, max_false_alarm_share=0)
    with pytest.raises(SensorRobustError, match="Unknown class 'smok'"):
        clean_air_bench.evaluate().metrics(alarm={"on": ["smoke", "smok"]})


def test_class_that_model_has_renamed_is_rejected():
    model = load_model(KNeighborsClassifier(1).fit([[0], [10]], [0, 1]), classes=["air", "smoke"])
    with pytest.raises(SensorRobustError, match="Unknown class '1'"):
        Bench(model, load_recording(build_frame())).evaluate().require(alarm={"on": [1]}, max_false_alarm_share=0)


def test_undeclared_class_without_rows_is_rejected():
    result = Bench(predict_label, load_recording(build_frame())).evaluate()
    with pytest.raises(SensorRobustError, match=r"Unknown class 'smoke'.*`classes`"):
        result.require(alarm=SMOKE_ALARM, max_false_alarm_share=0)


def test_class_of_another_unit_is_accepted():
    frame = pd.concat([build_frame().assign(unit="p"), build_frame(5).assign(unit="q")])
    result = Bench(predict_label, load_recording(frame, unit_id="unit")).evaluate()
    result.require(alarm=SMOKE_ALARM, max_false_alarm_share=0)


def test_class_of_training_rows_is_accepted():
    frame = pd.concat([build_frame(5), build_frame().assign(time=range(20, 40))])
    result = Bench(predict_label, load_recording(frame, trained_until=20)).evaluate()
    result.require(alarm=SMOKE_ALARM, max_false_alarm_share=0)
