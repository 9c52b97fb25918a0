import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import skops.io
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR

from pytest_sensorrobust import SensorRobustError, load_model

INPUTS = np.random.default_rng(0).normal(size=(40, 3))
TARGETS = INPUTS @ [1.0, 10.0, 100.0]
SAVERS = {
    "model.joblib": joblib.dump,
    "model.joblib.gz": joblib.dump,
    "model.pkl": lambda model, path: path.write_bytes(pickle.dumps(model)),
    "model.skops": skops.io.dump,
}


class CallCountingTransformer(TransformerMixin, BaseEstimator):
    call_count = 0

    def fit(self, inputs, targets=None):
        return self

    def transform(self, inputs):
        self.call_count += 1
        return inputs * self.call_count


def fit_estimator(estimator):
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(INPUTS, TARGETS)


def save_model(model, path):
    SAVERS[path.name](model, path)
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAVERS)
def test_each_format_restores_fitted_estimator(name, tmp_path):
    predictor = load_model(save_model(fit_estimator(LinearRegression()), tmp_path / name), trust=True).predictor
    np.testing.assert_allclose(predictor.predict(np.array([[1.0, 2.0, 3.0]])), [321])
    assert (predictor.feature_count, predictor.thread_safe) == (3, True)


@pytest.mark.parametrize("name", ["model.joblib", "model.pkl"])
def test_untrusted_pickle_runs_no_code(name, tmp_path):
    class CreatesFileOnLoad:
        def __reduce__(self):
            return open, (str(tmp_path / "marker"), "w")

    with pytest.raises(SensorRobustError, match=rf"^{name} is a pickle, which can run code.* use trust=True\.$"):
        load_model(save_model(CreatesFileOnLoad(), tmp_path / name))
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), SVR()),
        MLPRegressor(max_iter=3, random_state=0),
        GaussianProcessRegressor(),
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, scoring="neg_mean_absolute_error"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_common_skops_files_need_no_trust(estimator, tmp_path):
    path = save_model(fit_estimator(estimator), tmp_path / "model.skops")
    np.testing.assert_allclose(load_model(path).predictor.predict(INPUTS), estimator.predict(INPUTS))


@pytest.mark.parametrize(
    ("estimator", "unsafe_type"),
    [
        (RandomForestRegressor(2), "Tree"),
        (HistGradientBoostingRegressor(max_iter=2), "TreePredictor"),
        (KNeighborsRegressor(), "sklearn"),
        (make_pipeline(FunctionTransformer(np.copy), Ridge()), "numpy"),
    ],
)
def test_skops_files_with_raw_indices_or_functions_need_trust(estimator, unsafe_type, tmp_path):
    path = save_model(fit_estimator(estimator), tmp_path / "model.skops")
    with pytest.raises(SensorRobustError, match=f"is a skops file that holds .*{unsafe_type}.*trust=True"):
        load_model(path)
    np.testing.assert_allclose(load_model(path, trust=True).predictor.predict(INPUTS), estimator.predict(INPUTS))


@pytest.mark.parametrize("name", SAVERS)
def test_truncated_file_is_rejected(name, tmp_path):
    path = save_model(fit_estimator(Ridge()), tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SensorRobustError, match=r"truncated.*copy"):
        load_model(path, trust=True)


@pytest.mark.parametrize("module", ["__main__", "missing_module"])
def test_missing_class_error_names_module(module, tmp_path):
    (tmp_path / "model.pkl").write_bytes(f"c{module}\nBaseline\n.".encode())
    with pytest.raises(SensorRobustError, match=f"cannot be imported: .*{module}.*beside the spec"):
        load_model(tmp_path / "model.pkl", trust=True)


@pytest.mark.parametrize(
    ("saved_suffix", "wrong_suffix", "expected_suffix"), [("skops", "pkl", "skops"), ("pkl", "skops", "pkl")]
)
def test_wrong_suffix_error_names_correct_suffix(saved_suffix, wrong_suffix, expected_suffix, tmp_path):
    path = save_model(fit_estimator(Ridge()), tmp_path / f"model.{saved_suffix}").rename(
        tmp_path / f"other.{wrong_suffix}"
    )
    with pytest.raises(SensorRobustError, match=rf"ename it to end in \.{expected_suffix}"):
        load_model(path, trust=True)


@pytest.mark.filterwarnings("error")
def test_dataframe_estimator_receives_dataframe():
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["c", "a", "b"])), LinearRegression())
    predictor = load_model(pipeline.fit(pd.DataFrame(INPUTS, columns=list("abc")), TARGETS)).predictor
    assert predictor.feature_names == ["a", "b", "c"]
    np.testing.assert_allclose(predictor.predict(np.array([[1.0, 2.0, 3.0]])), [321])


def test_windows_are_flattened_in_row_major_order():
    estimator = LinearRegression(fit_intercept=False).fit(np.eye(4), [1, 10, 100, 1000])
    np.testing.assert_allclose(load_model(estimator).predictor.predict(np.array([[[1.0, 2.0], [3.0, 4.0]]])), [4321])
    with pytest.raises(SensorRobustError, match="fitted on single rows, got windows of 2"):
        load_model(estimator).predictor.predict(np.zeros((1, 2, 4)))


def test_classifier_exposes_classes():
    predictor = load_model(LogisticRegression().fit(INPUTS, np.where(TARGETS > 0, "ozone", "air"))).predictor
    assert predictor.classes == ["air", "ozone"]
    assert predictor.predict(np.array([[0, 0, 9.0], [0, 0, -9.0]])).tolist() == ["ozone", "air"]


@pytest.mark.parametrize(
    "step", [CallCountingTransformer(), FunctionTransformer(lambda inputs: inputs), FunctionTransformer(fit_estimator)]
)
def test_pipeline_with_user_code_is_not_thread_safe(step):
    assert not load_model(make_pipeline(step, fit_estimator(Ridge()))).predictor.thread_safe


def test_step_state_is_isolated_in_each_clone():
    step = CallCountingTransformer()
    predictor = load_model(make_pipeline(step, fit_estimator(LinearRegression()))).predictor
    for _ in range(2):
        np.testing.assert_allclose(predictor.clone().predict(INPUTS), TARGETS)
    assert step.call_count == 0


def test_uncopyable_step_still_runs():
    step = CallCountingTransformer()
    step.lock = threading.Lock()
    np.testing.assert_allclose(
        load_model(make_pipeline(step, fit_estimator(LinearRegression()))).predictor.predict(INPUTS), TARGETS
    )


def test_threads_do_not_modify_warning_filters():
    predictor = load_model(fit_estimator(RandomForestRegressor(4, n_jobs=2))).predictor
    filters_before = list(warnings.filters)
    with predictor.inference_context(), ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(predictor.predict, [INPUTS] * 40))
    assert warnings.filters == filters_before
    assert np.ptp(predictions, axis=0).max() == 0


def test_forest_does_not_warn_after_filters_are_cleared(recwarn):
    predictor = load_model(fit_estimator(RandomForestRegressor(2))).predictor
    with predictor.inference_context():
        warnings.resetwarnings()  # As a forest on another thread does.
        predictor.predict(INPUTS)
        warnings.warn("user warning", stacklevel=1)
    assert [str(warning.message) for warning in recwarn] == ["user warning"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (Ridge(), {}, "not fitted"),
        (fit_estimator(StandardScaler()), {}, "input_scaler"),
        (fit_estimator(Ridge()), {"device": "cuda"}, "CPU only"),
    ],
)
def test_unfitted_estimator_scaler_and_gpu_device_are_rejected(source, options, message):
    with pytest.raises(SensorRobustError, match=message):
        load_model(source, **options)


def test_sklearn_config_is_propagated_to_threads(make_recording_bench):
    with sklearn.config_context(transform_output="pandas"):
        frame = pd.DataFrame(INPUTS.round(3), columns=list("abc"))
        column_selector = make_column_transformer(("passthrough", ["b"]))
        pipeline = make_pipeline(StandardScaler(), column_selector, LinearRegression()).fit(frame, 2 * frame["b"])
        predictor = load_model(pipeline).predictor.clone()
        with ThreadPoolExecutor(1) as pool:
            np.testing.assert_allclose(pool.submit(predictor.predict, frame.to_numpy()).result(), 2 * frame["b"])
        assert make_recording_bench(pipeline, frame, 2 * frame["b"]).evaluate().mae < 1e-9


@pytest.mark.parametrize("attribute_name", ["support_", "support_vectors_", "_dual_coef_", "_intercept_", "_n_support"])
@pytest.mark.parametrize("svm_type", [SVR, SVC])
def test_svm_with_inconsistent_arrays_is_rejected(svm_type, attribute_name, tmp_path):
    pipeline = make_pipeline(StandardScaler(), svm_type()).fit(INPUTS, np.digitize(TARGETS, [-50, 50]))
    intact_predictor = load_model(save_model(pipeline, tmp_path / "model.skops")).predictor
    np.testing.assert_allclose(intact_predictor.predict(INPUTS), pipeline.predict(INPUTS))
    setattr(pipeline[-1], attribute_name, getattr(pipeline[-1], attribute_name)[..., :-1].copy())
    with pytest.raises(
        SensorRobustError, match=f"arrays of its {svm_type.__name__} have inconsistent shapes.*save it again"
    ):
        load_model(save_model(pipeline, tmp_path / "model.skops"))


def test_suffix_hint_resolves_misnamed_skops_file(tmp_path):
    path = save_model(fit_estimator(LinearRegression()), tmp_path / "model.skops").rename(tmp_path / "model.pkl")
    with pytest.raises(SensorRobustError) as error_info:
        load_model(path)
    renamed = path.rename(path.with_suffix(str(error_info.value).split()[-1].rstrip(".")))
    np.testing.assert_allclose(load_model(renamed).predictor.predict(INPUTS), TARGETS)


def test_hints_resolve_scaler_and_window_errors(make_recording_bench):
    scaler = StandardScaler().fit(INPUTS)
    regressor = LinearRegression().fit(scaler.transform(INPUTS), TARGETS)
    with pytest.raises(SensorRobustError, match="Pass a scaler as `input_scaler`"):
        make_recording_bench(scaler, INPUTS, TARGETS)
    with pytest.raises(SensorRobustError, match="Remove `window`"):
        make_recording_bench(regressor, INPUTS, TARGETS, input_scaler=scaler, window=2).evaluate()
    assert make_recording_bench(regressor, INPUTS, TARGETS, input_scaler=scaler).evaluate().mae < 1e-9
