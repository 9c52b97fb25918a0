"""Each model output is mapped to the correct class or gas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

from pytest_sensorrobust import Bench, GateFailure, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.operators import additive_drift


@pytest.fixture
def make_classifier_bench(make_bench):
    return lambda model, labels, **options: make_bench(model, [0, 1], labels, options, task="classification")


@pytest.mark.parametrize(
    "model", [lambda inputs: np.hstack([1 - inputs, inputs]), lambda inputs: inputs[:, 0].astype(int)]
)
def test_classes_option_maps_score_columns_and_indices_to_labels(make_classifier_bench, model):
    assert make_classifier_bench(model, ["z", "a"], classes=["z", "a"]).evaluate().predictions.tolist() == ["z", "a"]


@pytest.mark.parametrize("options", [{}, {"classes": ["z", "a"]}])
def test_dataframe_column_names_are_used_as_class_names(make_classifier_bench, options):
    bench = make_classifier_bench(
        lambda inputs: pd.DataFrame({"a": inputs[:, 0], "z": 1 - inputs[:, 0]}), ["z", "a"], **options
    )
    assert bench.evaluate().accuracy == 1


def test_float32_label_matches_string_target(make_classifier_bench):
    assert (
        make_classifier_bench(lambda inputs: (4.7 * inputs[:, 0]).astype(np.float32), ["0", "4.7"]).evaluate().accuracy
        == 1
    )


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (lambda inputs: inputs[:, 0].astype(int), ["air", "gas"], {}, "Name its outputs"),
        (lambda inputs: 0.1 + inputs[:, 0] / 2, ["z", "a"], {"classes": ["z", "a"]}, "a score per class"),
        (lambda inputs: np.hstack([0 * inputs, 1 - inputs, inputs]), ["1", "2"], {}, "no class names"),
        (KNeighborsClassifier(1).fit([[0], [1]], ["z", "a"]), ["z", "a"], {"classes": ["z", "a"]}, "Remove `classes`"),
    ],
)
def test_ambiguous_class_mapping_is_rejected(make_classifier_bench, model, labels, options, message):
    with pytest.raises(SensorRobustError, match=message):
        make_classifier_bench(model, labels, **options).evaluate()


def test_missing_label_fails_the_point(make_classifier_bench):
    bench = make_classifier_bench(lambda inputs: pd.cut(inputs[:, 0], [-1, 0.5, 1], labels=["z", "a"]), ["z", "a"])
    with pytest.raises(GateFailure, match="1 of 2 predictions are NaN or None"):
        bench.evaluate(additive_drift(0.1))


def test_target_scaler_feature_names_determine_output_order(make_bench):
    scaler = MinMaxScaler().fit(pd.DataFrame({"NO2": [0, 100], "CO": [0, 2]}))
    bench = make_bench(
        lambda inputs: np.hstack([inputs, inputs]), [0, 1], [[0, 0], [2, 100]], {"target_scaler": scaler}
    )
    assert bench.evaluate().mae == {"CO": 0, "NO2": 0}


def score_first_and_last_class(inputs):
    return np.hstack([1 - inputs, 0 * inputs - 1, inputs])


@pytest.mark.parametrize("wrap_scores", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("labels", [["0", "2"], ["0", "1"], ["0", "0"]])
def test_score_columns_need_classes_if_target_lacks_a_class(make_classifier_bench, labels, wrap_scores):
    with pytest.raises(SensorRobustError, match="3 scores but no class names"):
        make_classifier_bench(lambda inputs: wrap_scores(score_first_and_last_class(inputs)), labels).evaluate()


@pytest.mark.parametrize("wrap_scores", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(("classes", "expected_accuracy"), [([0, 2, 5], 0.5), ([0, 1, 2], 1)])
def test_classes_identify_score_columns(make_classifier_bench, classes, expected_accuracy, wrap_scores):
    bench = make_classifier_bench(
        lambda inputs: wrap_scores(score_first_and_last_class(inputs)), ["0", "2"], classes=classes
    )
    assert bench.evaluate().accuracy == expected_accuracy


def test_training_rows_identify_score_columns(make_bench):
    is_training = np.array([True, False, False])
    bench = make_bench(
        score_first_and_last_class, [0.5, 0, 1], ["1", "0", "2"], task="classification", is_training=is_training
    )
    assert bench.evaluate().predictions.tolist() == [0, 2]


def test_probability_is_not_read_as_label(make_classifier_bench):
    """An int8 sigmoid returns exactly 0, but never 1, so an alarm on class 1 would never sound."""
    with pytest.raises(SensorRobustError, match=r"returned 0\.996094, but the target has the integer labels 0, 1"):
        make_classifier_bench(lambda inputs: inputs[:, 0] * 255 / 256, ["0", "1"]).evaluate()
    assert make_classifier_bench(lambda inputs: inputs[:, 0], ["0", "1"]).evaluate().accuracy == 1


@pytest.mark.parametrize(
    ("columns", "expected_mae"),
    [
        (["no2", " co"], {"CO": 1, "NO2": 1}),
        (["co", "no2"], {"CO": 0, "NO2": 0}),
        (["CO", "second"], {"CO": 0, "NO2": 0}),
        (["first", "second"], {"CO": 0, "NO2": 0}),
    ],
)
def test_output_columns_match_gases_in_any_letter_case(make_bench, columns, expected_mae):
    bench = make_bench(lambda inputs: pd.DataFrame(inputs * [1, 2], columns=columns), [0, 2], [[0, 0], [2, 4]])
    assert bench.evaluate().mae == expected_mae


def test_target_scaler_columns_match_gases_in_any_letter_case(make_bench):
    scaler = MinMaxScaler().fit(pd.DataFrame({"no2": [0, 100], "co": [0, 2]}))
    bench = make_bench(lambda inputs: inputs * [1, 1], [0, 1], [[0, 0], [2, 100]], {"target_scaler": scaler})
    assert bench.evaluate().mae == {"CO": 0, "NO2": 0}


def test_column_name_that_contradicts_its_position_is_rejected(make_bench, make_classifier_bench):
    bench = make_bench(lambda inputs: pd.DataFrame(inputs * [1, 2], columns=["O3", "CO"]), [0, 2], [[0, 0], [2, 4]])
    with pytest.raises(SensorRobustError, match="O3, CO, which match CO, NO2 neither by name nor by position"):
        bench.evaluate()
    bench = make_classifier_bench(
        lambda inputs: pd.DataFrame({"smoke": 1 - inputs[:, 0], "air": inputs[:, 0]}),
        ["air", "fire"],
        classes=["air", "fire"],
    )
    with pytest.raises(SensorRobustError, match="neither by name nor by position"):
        bench.evaluate()


@pytest.mark.parametrize("has_original", [False, True])
def test_score_columns_are_identified_by_whole_fleet_for_virtual_units(has_original):
    def score_classes(inputs):
        return -np.abs(inputs - [0, 1, 2])

    labels = np.tile([0, 1, 2], 120)
    labels[:90] %= 2  # The first unit, the base of the virtual ones, lacks class 2.
    signal = labels + np.random.default_rng(0).normal(0, 0.01, 360)
    frame = pd.DataFrame({"a": signal, "label": labels, "unit": np.repeat([*"pqrs"], 90)})
    sensor = load_sensor("recording", data=frame, channels=["a"], target="label", unit_id="unit", task="classification")
    model_options, limits = {}, {"min_accuracy": 0.5}
    if has_original:
        model_options, limits = {"original": lambda inputs: 2 * score_classes(inputs)}, {"max_mean_disagreement": 0}
    Bench(load_model(score_classes, **model_options), sensor).evaluate().require(units=8, **limits)


def test_score_columns_of_original_model_need_classes(make_classifier_bench):
    bench = make_classifier_bench(lambda inputs: 2 * inputs[:, 0], ["0", "2"], original=score_first_and_last_class)
    with pytest.raises(SensorRobustError, match="3 scores but no class names"):
        bench.evaluate().require(max_mean_disagreement=0)
