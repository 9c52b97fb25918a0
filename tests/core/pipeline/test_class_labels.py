"""One class must have one spelling in the target, the model and `alarm.on`."""

import numpy as np
import pandas as pd
import pytest

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor

SPELLINGS = [("fire", "Fire"), ("fire", "fire "), ("fum\u00e9e", "fume\u0301e"), ("NO2", "NO\u2082")]


@pytest.fixture
def make_label_bench(make_bench):
    """Two events of two rows each. The model detects only the first, as `model_label`."""

    def build_bench(first_label, second_label, model_label):
        return make_bench(
            lambda inputs: np.where(inputs[:, 0] > 5, model_label, "air"),
            values=[0, 9, 9, 0, 1, 1, 0],
            targets=["air", first_label, first_label, "air", second_label, second_label, "air"],
            task="classification",
        )

    return build_bench


@pytest.mark.parametrize(("label", "variant"), SPELLINGS)
def test_two_spellings_in_the_target_are_rejected(make_label_bench, label, variant):
    with pytest.raises(SensorRobustError, match=r"The target has the labels .*\(2 rows\).*Use one spelling") as error:
        make_label_bench(label, variant, label).evaluate()
    assert ascii(label) in str(error.value)
    assert ascii(variant) in str(error.value)


@pytest.mark.parametrize(("label", "variant"), SPELLINGS)
def test_model_spelling_must_equal_the_target_spelling(make_label_bench, label, variant):
    with pytest.raises(SensorRobustError, match=r"has the label .* and the target has"):
        make_label_bench(label, label, variant).evaluate()


def test_declared_class_is_checked_although_it_is_not_predicted(make_bench):
    bench = make_bench(
        lambda inputs: (inputs[:, 0] > 5).astype(int),
        values=[0, 9, 1],
        targets=["air", "steam", "fire"],
        task="classification",
        options={"classes": ["air", "steam", "Fire"]},
    )
    with pytest.raises(SensorRobustError, match="has the label 'Fire' and the target has 'fire'"):
        bench.evaluate()


@pytest.mark.parametrize(("label", "variant"), SPELLINGS)
def test_alarm_spelling_must_equal_the_target_spelling(make_label_bench, label, variant):
    result = make_label_bench(label, label, label).evaluate()
    with pytest.raises(SensorRobustError, match="No row has this class"):
        result.require(max_false_alarm_share=0, alarm={"on": [variant]})


def test_missed_event_fails_with_one_spelling(make_label_bench):
    with pytest.raises(GateFailure, match="missed_events is 1 "):
        make_label_bench("fire", "fire", "fire").evaluate().require(max_missed_events=0, alarm={"on": ["fire"]})


def test_distinct_labels_are_accepted(make_label_bench):
    assert make_label_bench("NO", "NO2", "NO").evaluate().accuracy == pytest.approx(5 / 7)


@pytest.mark.parametrize("classes", [["0.0", "0.50", "10.0"], [False, True]], ids=str)
@pytest.mark.parametrize("returns_scores", [False, True])
def test_numeric_text_and_boolean_labels_match_the_normalised_target(classes, returns_scores):
    indices = np.arange(12) % len(classes)
    frame = pd.DataFrame({"x": indices, "y": np.array(classes)[indices]})
    sensor = load_sensor("recording", data=frame, channels=["x"], target="y", task="classification")
    model = load_model(lambda rows: np.array(classes)[rows[:, 0].astype(int)])
    if returns_scores:
        model = load_model(lambda rows: np.eye(len(classes))[rows[:, 0].astype(int)], classes=list(map(str, classes)))
    assert Bench(model, sensor).evaluate().accuracy == 1
