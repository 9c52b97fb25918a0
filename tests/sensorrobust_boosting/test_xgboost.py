import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import log_loss, mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import SensorRobustError, load_model

SMALL_MODEL_OPTIONS = {"n_estimators": 5, "n_jobs": 1}


@pytest.mark.parametrize("file_name", ["co.json", "co.ubj", None])
def test_columns_are_matched_by_name_and_best_iteration_is_used(
    file_name, frame, co_targets, make_recording_bench, tmp_path
):
    estimator = xgboost.XGBRegressor(n_estimators=60, early_stopping_rounds=8, n_jobs=1)
    estimator.fit(frame[:150], co_targets[:150], eval_set=[(frame[150:], co_targets[150:])], verbose=False)
    source = estimator.get_booster()
    assert np.abs(source.inplace_predict(frame) - estimator.predict(frame)).max() > 0.1
    if file_name:
        source = tmp_path / file_name
        estimator.save_model(source)
    actual = make_recording_bench(source, frame[["RH", "raw co", "T"]], co_targets, trust=True).evaluate().predictions
    np.testing.assert_array_equal(actual, estimator.predict(frame))


@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_array_trained_model_predicts_two_gases(booster, frame, co_targets, make_recording_bench, tmp_path):
    gases = np.column_stack([co_targets, -co_targets])
    estimator = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS, booster=booster).fit(frame.to_numpy(), gases)
    estimator.save_model(tmp_path / "gases.json")
    actual = make_recording_bench(tmp_path / "gases.json", frame, gases, trust=True).evaluate().predictions
    np.testing.assert_allclose(actual, estimator.predict(frame.to_numpy()), rtol=1e-6)


@pytest.mark.parametrize(
    ("objective", "bin_edges"), [("binary:logistic", [5]), ("multi:softprob", [3, 7]), ("multi:softmax", [3, 7])]
)
def test_classifier_predicts_indices_or_configured_classes(
    objective, bin_edges, frame, co_targets, make_recording_bench, tmp_path
):
    class_names, class_indices = (
        np.array(["low", "high", "alarm"][: len(bin_edges) + 1]),
        np.digitize(co_targets, bin_edges),
    )
    estimator = xgboost.XGBClassifier(**SMALL_MODEL_OPTIONS, objective=objective).fit(frame, class_indices)
    path = tmp_path / "level.ubj"
    estimator.save_model(path)
    task, expected = {"task": "classification"}, estimator.predict(frame)
    assert (
        make_recording_bench(path, frame, class_indices, task, trust=True).evaluate().predictions.tolist()
        == expected.tolist()
    )
    with pytest.raises(SensorRobustError, match="List them, in order, as `classes`"):
        make_recording_bench(path, frame, class_names[class_indices], task, trust=True).evaluate()
    actual = (
        make_recording_bench(path, frame, class_names[class_indices], task, trust=True, classes=list(class_names))
        .evaluate()
        .predictions
    )
    assert actual.tolist() == class_names[expected].tolist()


def test_untrusted_truncated_dumped_and_categorical_models_are_rejected(frame, co_targets, tmp_path):
    estimator, path = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS).fit(frame, co_targets), tmp_path / "co.json"
    estimator.save_model(path)
    with pytest.raises(SensorRobustError, match=r"an XGBoost model, which can run code.*trust=True"):
        load_model(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(SensorRobustError, match="truncated"):
        load_model(path, trust=True)
    estimator.get_booster().dump_model(path, dump_format="json")
    with pytest.raises(SensorRobustError, match=r"co.json is not a model.*`save_model`"):
        load_model(path, trust=True)
    frame["site"] = (frame["T"] > 0.5).map({True: 7, False: 3}).astype("category")
    with pytest.raises(SensorRobustError, match="categories"):
        load_model(
            xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS, enable_categorical=True).fit(frame, co_targets).get_booster()
        )


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:hinge", "reg:squarederror"])
def test_binary_classifier_matches_estimator(objective, frame, co_targets, make_recording_bench, tmp_path):
    labels, path = (co_targets > 5).astype(int), tmp_path / "alarm.json"
    estimator = xgboost.XGBClassifier(**SMALL_MODEL_OPTIONS, objective=objective).fit(frame, labels)
    estimator.save_model(path)
    bench = make_recording_bench(path, frame, labels, {"task": "classification"}, trust=True)
    assert bench.evaluate().predictions.tolist() == estimator.predict(frame).tolist()


@pytest.mark.filterwarnings("ignore:.*binary.logitraw")
def test_raw_logit_threshold_is_zero(frame, co_targets, make_recording_bench):
    labels = (co_targets > 5).astype(int)
    estimator = xgboost.XGBClassifier(**SMALL_MODEL_OPTIONS, objective="binary:logitraw").fit(frame, labels)
    bench = make_recording_bench(estimator.get_booster(), frame, labels, {"task": "classification"})
    assert bench.evaluate().predictions.tolist() == estimator.predict_proba(frame).argmax(axis=1).tolist()


@pytest.mark.parametrize("objective", ["reg:logistic", "binary:logistic", "binary:logitraw"])
@pytest.mark.filterwarnings("ignore:.*binary.logitraw")
def test_logistic_regressor_matches_estimator(objective, frame, make_recording_bench):
    fractions = frame[["T", "RH"]].to_numpy()
    estimator = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS, objective=objective).fit(frame, fractions)
    actual = make_recording_bench(estimator.get_booster(), frame, fractions).evaluate().predictions
    np.testing.assert_array_equal(actual, estimator.predict(frame))
    with pytest.raises(SensorRobustError, match="one label for each row, got 2"):
        make_recording_bench(estimator.get_booster(), frame, [0, 1] * 100, {"task": "classification"}).evaluate()


def test_multiclass_model_is_rejected_in_regression(frame, co_targets, make_recording_bench):
    estimator = xgboost.XGBClassifier(**SMALL_MODEL_OPTIONS).fit(frame, np.digitize(co_targets, [3, 7]))
    with pytest.raises(SensorRobustError, match=r'is a classifier.*Set task = "classification"'):
        make_recording_bench(estimator.get_booster(), frame, frame.to_numpy()).evaluate()


def build_lag_frame(frame):
    columns = {"T_lag1": frame["T"].shift(1), "raw co": frame["raw co"], "raw co_lag_2": frame["raw co"].shift(2)}
    return pd.DataFrame(columns | {"T_lag0": frame["T"]})[2:]


@pytest.mark.parametrize("options", [{}, {"layout": "features first"}])
@pytest.mark.parametrize("form", ["booster", "estimator"])
def test_lag_columns_are_matched_by_name(form, options, frame, co_targets, make_recording_bench):
    lag_frame = build_lag_frame(frame)
    estimator = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS).fit(lag_frame, co_targets[2:])
    source = estimator.get_booster() if form == "booster" else estimator
    actual = make_recording_bench(source, frame, co_targets, window=3, **options).evaluate().predictions
    np.testing.assert_array_equal(actual, estimator.predict(lag_frame))


def test_lag_column_errors_name_the_fix(frame, co_targets, make_recording_bench):
    lag_frame = build_lag_frame(frame)
    booster = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS).fit(lag_frame, co_targets[2:]).get_booster()
    with pytest.raises(SensorRobustError, match="set window = 3"):
        make_recording_bench(booster, frame, co_targets)
    with pytest.raises(SensorRobustError, match="`window` must be at least 3, got 2"):
        make_recording_bench(booster, frame, co_targets, window=2)
    with pytest.raises(SensorRobustError, match="fit it before adding lag columns"):
        make_recording_bench(booster, frame, co_targets, window=3, input_scaler=StandardScaler().fit(lag_frame))
    booster.feature_names = ["T_1", "T_2", "T_3", "T_4"]
    with pytest.raises(SensorRobustError, match="must be named FEATURE_lag1"):
        make_recording_bench(booster, frame[["T"]], co_targets, window=4)


def test_lag_columns_follow_input_scaler(frame, co_targets, make_recording_bench):
    scaler = StandardScaler().set_output(transform="pandas").fit(frame[["raw co", "T"]])
    lag_frame = build_lag_frame(scaler.transform(frame[["raw co", "T"]]))
    estimator = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS).fit(lag_frame, co_targets[2:])
    bench = make_recording_bench(estimator.get_booster(), frame, co_targets, window=3, input_scaler=scaler)
    np.testing.assert_array_equal(bench.evaluate().predictions, estimator.predict(lag_frame))


@pytest.mark.parametrize("output_roles", [None, ["prediction", "probabilities"], ["logits"]])
@pytest.mark.parametrize(
    ("objective", "bin_edges"),
    [("binary:logistic", [5]), ("binary:logitraw", [5]), ("multi:softprob", [3, 7]), ("multi:softmax", [3, 7])],
)
@pytest.mark.filterwarnings("ignore:.*binary.logitraw")
def test_log_loss_matches_predict_proba(objective, bin_edges, output_roles, frame, co_targets, make_recording_bench):
    labels = np.digitize(co_targets, bin_edges)
    options = {"base_score": 5} if len(bin_edges) > 1 else {}  # Every margin is then positive.
    estimator = xgboost.XGBClassifier(**SMALL_MODEL_OPTIONS, objective=objective, **options).fit(frame, labels)
    assert not options or estimator.predict(frame, output_margin=True).min() > 0
    for source in (estimator.get_booster(), estimator):
        bench = make_recording_bench(source, frame, labels, {"task": "classification"}, output_roles=output_roles)
        assert bench.evaluate().log_loss == pytest.approx(log_loss(labels, estimator.predict_proba(frame)), rel=1e-5)


def test_multiclass_model_with_fault_role_is_rejected(frame, co_targets):
    estimator = xgboost.XGBClassifier(**SMALL_MODEL_OPTIONS).fit(frame, np.digitize(co_targets, [3, 7]))
    with pytest.raises(SensorRobustError, match=r"only a score for each class.*`output_roles`"):
        load_model(estimator.get_booster(), output_roles=["probabilities", "fault"])


def test_quantiles_follow_output_roles(frame, co_targets, make_recording_bench, tmp_path):
    options, path = {"objective": "reg:quantileerror", "quantile_alpha": [0.05, 0.5, 0.95]}, tmp_path / "co.json"
    estimator = xgboost.XGBRegressor(**SMALL_MODEL_OPTIONS, **options, max_depth=2).fit(frame, co_targets)
    estimator.save_model(path)
    lower, median, upper = estimator.predict(frame).T
    bench = make_recording_bench(path, frame, co_targets, trust=True, output_roles=["lower", "prediction", "upper"])
    result = bench.evaluate()
    assert result.mae == pytest.approx(mean_absolute_error(co_targets, median), rel=1e-5)
    assert result.interval_width == pytest.approx(np.mean(upper - lower), rel=1e-5)
    assert result.interval_coverage == pytest.approx(np.mean((lower <= co_targets) & (co_targets <= upper)))
    for source in (path, estimator, make_pipeline(estimator)):
        with pytest.raises(SensorRobustError, match=r"quantiles 0.05, 0.5, 0.95, but `output_roles` is"):
            load_model(source, trust=True, output_roles=["prediction", "lower", "upper"])
        bench = make_recording_bench(
            source, frame, co_targets, trust=True, output_roles=["unused", "prediction", "unused"]
        )
        assert bench.evaluate().mae == pytest.approx(result.mae)
