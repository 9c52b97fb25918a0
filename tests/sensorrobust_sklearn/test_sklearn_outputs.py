import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, mean_absolute_error
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pytest_sensorrobust import SensorRobustError
from sensorrobust_mox import KNNANNClassifier

CLASSIFICATION = {"task": "classification"}
FRAME = pd.DataFrame(np.random.default_rng(0).uniform(size=(80, 2)).round(3), columns=["co", "rh"])
TARGETS = (10 * FRAME["co"] + np.random.default_rng(1).normal(0, 2, 80)).round(3).to_numpy()
LABELS = np.where(TARGETS > 5, "alarm", "clean")


def build_forest():
    return RandomForestClassifier(4, max_depth=2, random_state=0)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(copy=False), LogisticRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), build_forest()), {"standardscaler__with_std": [True]}, cv=2),
        ExtraTreesClassifier(2, random_state=0),
        BaggingClassifier(n_estimators=2, random_state=0),
        CalibratedClassifierCV(SVC(), cv=2),
        FixedThresholdClassifier(build_forest(), threshold=0.8),
        KNNANNClassifier(max_iter=5),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.parametrize("output_roles", [None, ["prediction", "probabilities"], ["logits"]])
def test_probabilities_and_labels_match_estimator(estimator, output_roles, make_recording_bench):
    estimator.fit(FRAME.to_numpy().copy(), LABELS)
    result = make_recording_bench(estimator, FRAME, LABELS, CLASSIFICATION, output_roles=output_roles).evaluate()
    assert result.predictions.tolist() == estimator.predict(FRAME.to_numpy().copy()).tolist()
    assert result.log_loss == pytest.approx(log_loss(LABELS, estimator.predict_proba(FRAME.to_numpy().copy())))


@pytest.mark.parametrize(("suffix", "dump"), [(".joblib", joblib.dump), (".skops", skops.io.dump)])
def test_saved_classifier_with_lag_columns_gives_probabilities(suffix, dump, make_recording_bench, tmp_path):
    lag_frame = pd.DataFrame({"rh_lag1": FRAME["rh"].shift(1), "co": FRAME["co"]})[1:]
    estimator, path = LogisticRegression().fit(lag_frame, LABELS[1:]), tmp_path / f"model{suffix}"
    dump(estimator, path)
    result = make_recording_bench(path, FRAME, LABELS, CLASSIFICATION, window=2, trust=True).evaluate()
    assert result.log_loss == pytest.approx(log_loss(LABELS[1:], estimator.predict_proba(lag_frame)))


def test_predict_proba_is_called_only_for_a_probability_metric(make_recording_bench, monkeypatch):
    bench = make_recording_bench(LogisticRegression().fit(FRAME, LABELS), FRAME, LABELS, CLASSIFICATION)
    monkeypatch.setattr(LogisticRegression, "predict_proba", lambda *arguments: pytest.fail("predict_proba"))
    bench.evaluate().require(min_accuracy=0.6)


def test_forest_runs_once_for_labels_and_probabilities(make_recording_bench, monkeypatch):
    forest = build_forest().fit(FRAME, LABELS)
    expected = forest.predict(FRAME)
    bench = make_recording_bench(forest, FRAME, LABELS, CLASSIFICATION)
    monkeypatch.setattr(RandomForestClassifier, "predict", lambda *arguments: pytest.fail("predict"))
    assert bench.evaluate().predictions.tolist() == expected.tolist()
    assert bench.evaluate().log_loss == pytest.approx(log_loss(LABELS, forest.predict_proba(FRAME)))


@pytest.mark.parametrize("output_roles", [None, ["logits"]])
def test_classifier_without_predict_proba_has_no_log_loss(output_roles, make_recording_bench):
    estimator = SVC().fit(FRAME, LABELS)
    result = make_recording_bench(estimator, FRAME, LABELS, CLASSIFICATION, output_roles=output_roles).evaluate()
    with pytest.raises(SensorRobustError, match="returns only labels"):
        _ = result.log_loss


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_fault_from_subclass_is_kept_beside_probabilities(container, make_recording_bench):
    class FlaggingClassifier(LogisticRegression):
        def predict(self, rows):
            return container({"prediction": super().predict(rows), "fault": rows["rh"].to_numpy() > 0.9})

    estimator, is_available = FlaggingClassifier().fit(FRAME, LABELS), FRAME["rh"] <= 0.9
    result = make_recording_bench(estimator, FRAME, LABELS, CLASSIFICATION).evaluate()
    expected = log_loss(LABELS[is_available], estimator.predict_proba(FRAME[is_available]))
    assert (result.availability, result.log_loss) == pytest.approx((is_available.mean(), expected))


def test_multi_output_regressor_columns_follow_output_roles(make_recording_bench):
    estimator = LinearRegression().fit(FRAME, np.column_stack([TARGETS - 1, TARGETS, TARGETS + 2]))
    lower, prediction, upper = estimator.predict(FRAME).T
    result = make_recording_bench(estimator, FRAME, TARGETS, output_roles=["lower", "prediction", "upper"]).evaluate()
    assert (result.mae, result.interval_width) == pytest.approx((mean_absolute_error(TARGETS, prediction), 3))
    assert result.interval_coverage == pytest.approx(np.mean((lower <= TARGETS) & (upper >= TARGETS)))
