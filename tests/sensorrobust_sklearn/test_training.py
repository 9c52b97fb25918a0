import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import Pipeline

from pytest_sensorrobust.plugin_api import Dataset, SensorRobustError
from sensorrobust_sklearn.training import train_svr


def test_svr_is_standard_pipeline_and_learns_at_any_scale(tmp_path):
    inputs = np.random.default_rng(0).uniform(-1e-4, 1e-4, (400, 2))
    targets = 500 + 1e10 * inputs[:, 0] ** 2
    data = Dataset(inputs=inputs[:300], targets=targets[:300], feature_names=("a", "b"))
    np.random.seed(5)
    train_svr(data, data, tmp_path / "svr.joblib", 0, lambda _: None)
    assert np.random.random() == np.random.RandomState(5).random()

    pipeline = joblib.load(tmp_path / "svr.joblib")
    assert type(pipeline) is Pipeline
    assert pipeline.feature_names_in_.tolist() == ["a", "b"]
    errors = pipeline.predict(pd.DataFrame(inputs[300:], columns=["a", "b"])) - targets[300:]
    assert np.abs(errors).mean() < 0.15 * targets.std()


@pytest.mark.parametrize("targets", [np.ones((4, 2)), np.array(list("1212"))])
def test_svr_rejects_multiple_or_non_numeric_targets(tmp_path, targets):
    data = Dataset(inputs=np.eye(4, 2), targets=targets, feature_names=("a", "b"))
    with pytest.raises(SensorRobustError, match="one gas"):
        train_svr(data, data, tmp_path / "svr.joblib", 0, lambda _: None)
