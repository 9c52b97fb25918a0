"""Train the reference support vector regressor of Schober et al."""

from collections.abc import Callable
from pathlib import Path

import joblib
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from pytest_sensorrobust.plugin_api import Dataset, SensorRobustError


def train_svr(training: Dataset, validation: Dataset, path: Path, seed: int, progress: Callable[[float], None]) -> None:
    """Fit and save a pipeline. There is no tuning and no randomness, so `validation` and `seed` are unused."""
    if training.targets.ndim != 1 or training.targets.dtype.kind != "f":
        raise SensorRobustError(
            f"The reference SVR predicts one gas, got targets of shape {training.targets.shape} and dtype "
            f"{training.targets.dtype}. Train it on a sensor with one numeric `target`."
        )
    # scikit-learn's default C and epsilon, as they would apply to a standardised target.
    scale = float(training.targets.std()) or 1.0
    pipeline = make_pipeline(StandardScaler(), SVR(C=scale, epsilon=0.1 * scale))
    # libsvm takes a seed from numpy's global generator unless `random_state` is set, though SVR never uses it.
    pipeline[-1].random_state = 0
    pipeline.fit(pd.DataFrame(training.inputs, columns=training.feature_names), training.targets)
    joblib.dump(pipeline, path)
    progress(1.0)
