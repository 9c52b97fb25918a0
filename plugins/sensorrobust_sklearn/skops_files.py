"""Load skops files, which need no trust if every type in them is known to be safe."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import skops.io
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from pytest_sensorrobust.plugin_api import ModelRequest, SensorRobustError

from .traversal import collect_objects

# In addition to skops's trusted types: Python classes that only store numbers, and pure functions of arrays.
# Decision trees and neighbour trees are excluded on purpose. Compiled code uses their indices without bounds checks,
# so a crafted file can access arbitrary memory.
_SAFE_NAMES_BY_MODULE = {
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": (
        "ConstantKernel DotProduct Matern Product RBF RationalQuadratic Sum WhiteKernel"
    ),
    "sklearn.model_selection._split": "GroupKFold KFold ShuffleSplit StratifiedKFold TimeSeriesSplit",
    "sklearn.metrics._scorer": "_PassthroughScorer _Scorer",
    "sklearn.metrics._regression": "mean_absolute_error mean_squared_error r2_score root_mean_squared_error",
    "sklearn.metrics._classification": "accuracy_score balanced_accuracy_score f1_score",
    "sklearn.feature_selection._univariate_selection": "f_classif f_regression",
}
_SAFE_TYPES = {f"{module}.{name}" for module, names in _SAFE_NAMES_BY_MODULE.items() for name in names.split()}


def load_skops(path: Path, request: ModelRequest) -> object:
    """Return the object in the file."""
    if not zipfile.is_zipfile(path):
        raise SensorRobustError(
            f"{path.name} is not a complete skops archive. If it is truncated, copy it again; if pickle or joblib "
            "wrote it, rename it to end in .pkl."
        )
    data = path.read_bytes()
    untrusted_types = skops.io.get_untrusted_types(data=data)
    unsafe_types = sorted(set(untrusted_types) - _SAFE_TYPES)
    if unsafe_types:
        request.require_trust(path, f"a skops file that holds {unsafe_types[0]}")
    contents = skops.io.loads(data, trusted=untrusted_types)
    for estimator in collect_objects(contents):
        if isinstance(estimator, SVC | NuSVC | SVR | NuSVR | OneClassSVM) and hasattr(estimator, "support_"):
            if estimator.kernel == "precomputed" or not isinstance(estimator.support_vectors_, np.ndarray):
                request.require_trust(path, "a skops file that holds a sparse or precomputed support vector machine")
            elif not _has_consistent_arrays(estimator):
                raise ValueError(f"the arrays of its {type(estimator).__name__} have inconsistent shapes")
    return contents


def _has_consistent_arrays(svm: Any) -> bool:
    """Return whether the array sizes of `svm` are consistent. Neither libsvm nor skops validates them."""
    # Most of these attributes are private to scikit-learn.
    support_counts, vector_count = svm._n_support, len(svm.support_)
    pair_count = len(support_counts) * (len(support_counts) - 1) // 2
    has_consistent_shapes = (
        svm._impl == type(svm)._impl
        and not svm._sparse
        and svm.support_vectors_.shape == (vector_count, svm.n_features_in_)
        and svm._dual_coef_.shape == (len(support_counts) - 1, vector_count)
        and svm._intercept_.shape == (pair_count,)
        and svm._probA.shape == svm._probB.shape in ((0,), (pair_count,))
    )
    if not has_consistent_shapes:
        return False
    if isinstance(svm, SVC | NuSVC):
        return min(support_counts) >= 0 and sum(support_counts.tolist()) == vector_count
    return len(support_counts) == 2
