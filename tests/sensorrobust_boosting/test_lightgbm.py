from itertools import product

import lightgbm
import numpy as np
import pytest
from sklearn.metrics import log_loss

from pytest_sensorrobust import SensorRobustError, load_model

SMALL_MODEL_OPTIONS = {"n_estimators": 5, "n_jobs": 1, "verbose": -1}


@pytest.mark.parametrize("form", ["file", "CRLF file", "booster", "estimator"])
def test_columns_are_matched_by_name(form, frame, co_targets, make_recording_bench, tmp_path):
    estimator, path = lightgbm.LGBMRegressor(**SMALL_MODEL_OPTIONS).fit(frame, co_targets), tmp_path / "co.txt"
    estimator.booster_.save_model(path)
    if form == "CRLF file":
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    source = {"booster": estimator.booster_, "estimator": estimator}.get(form, path)
    actual = make_recording_bench(source, frame[["RH", "raw co", "T"]], co_targets, trust=True).evaluate().predictions
    np.testing.assert_array_equal(actual, estimator.predict(frame))


def test_unnamed_booster_stops_at_best_iteration(frame, co_targets, make_recording_bench, tmp_path):
    rows, options = frame.to_numpy(), {"verbose": -1, "num_threads": 1, "learning_rate": 0.5, "early_stopping_round": 8}
    validation_sets = [lightgbm.Dataset(rows[150:], co_targets[150:])]
    booster = lightgbm.train(
        options, lightgbm.Dataset(rows[:150], co_targets[:150]), valid_sets=validation_sets, keep_training_booster=True
    )
    expected = booster.predict(rows, num_iteration=booster.best_iteration)
    assert np.abs(booster.predict(rows, num_iteration=-1) - expected).max() > 0.1
    booster.save_model(tmp_path / "co.txt")
    for source in (booster, tmp_path / "co.txt"):
        np.testing.assert_array_equal(
            make_recording_bench(source, frame, co_targets, trust=True).evaluate().predictions, expected
        )


@pytest.mark.parametrize("bin_edges", [[5], [3, 7]])
def test_classifier_predicts_estimator_labels(bin_edges, frame, co_targets, make_recording_bench, tmp_path):
    labels = np.array(["low", "high", "alarm"])[np.digitize(co_targets, bin_edges)]
    estimator = lightgbm.LGBMClassifier(**SMALL_MODEL_OPTIONS).fit(frame, labels)
    path = tmp_path / "level.txt"
    estimator.booster_.save_model(path)
    bench = make_recording_bench(
        path, frame, labels, {"task": "classification"}, trust=True, classes=list(estimator.classes_)
    )
    assert bench.evaluate().predictions.tolist() == estimator.predict(frame).tolist()


def test_untrusted_truncated_and_categorical_models_are_rejected(frame, co_targets, tmp_path):
    path = tmp_path / "co.txt"
    lightgbm.LGBMRegressor(**SMALL_MODEL_OPTIONS).fit(frame, co_targets).booster_.save_model(path)
    with pytest.raises(SensorRobustError, match=r"a LightGBM model, which can run code.*trust=True"):
        load_model(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(SensorRobustError, match="truncated"):
        load_model(path, trust=True)
    frame["site"] = (frame["T"] > 0.5).map({True: 7, False: 3}).astype("category")
    with pytest.raises(SensorRobustError, match="categories"):
        load_model(lightgbm.LGBMRegressor(**SMALL_MODEL_OPTIONS).fit(frame, co_targets).booster_)


@pytest.mark.parametrize("objective", ["binary", "cross_entropy", "cross_entropy_lambda"])
def test_task_selects_labels_or_numbers(objective, frame, co_targets, make_recording_bench):
    labels = (co_targets > 5).astype(int)
    estimator = lightgbm.LGBMClassifier(**SMALL_MODEL_OPTIONS, objective=objective).fit(frame, labels)
    bench = make_recording_bench(estimator.booster_, frame, labels, {"task": "classification"})
    assert bench.evaluate().predictions.tolist() == estimator.predict(frame).tolist()
    actual = make_recording_bench(estimator.booster_, frame, labels).evaluate().predictions
    np.testing.assert_array_equal(actual, estimator.predict_proba(frame)[:, 1])


@pytest.mark.parametrize(
    ("options", "bin_edges"),
    [
        ({"sigmoid": 2}, [5]),
        ({}, [3, 7]),
        ({"objective": "multiclassova"}, [3, 7]),
        ({"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}, [3, 7]),
    ],
)
def test_log_loss_matches_predict_proba(options, bin_edges, frame, co_targets, make_recording_bench, tmp_path):
    labels, path = np.digitize(co_targets, bin_edges), tmp_path / "level.txt"
    estimator = lightgbm.LGBMClassifier(**SMALL_MODEL_OPTIONS, **options).fit(frame, labels)
    estimator.booster_.save_model(path)
    probabilities = estimator.predict_proba(frame)
    probabilities /= probabilities.sum(axis=1, keepdims=True)  # Those of "multiclassova" do not sum to 1.
    for source, output_roles in product((path, estimator), (None, ["logits"])):
        model_options = {"trust": True, "output_roles": output_roles}
        result = make_recording_bench(source, frame, labels, {"task": "classification"}, **model_options).evaluate()
        assert result.log_loss == pytest.approx(log_loss(labels, probabilities))
        assert result.predictions.tolist() == estimator.predict(frame).tolist()
