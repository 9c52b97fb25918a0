"""Model zoos that train quickly, one for each part of the tasks. No estimator configuration is in two zoos."""

import warnings
import zlib
from collections.abc import Iterator

import numpy as np
from sklearn import ensemble, linear_model, neighbors, preprocessing, svm, tree
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from tasks import Task

_ARCSINH = preprocessing.FunctionTransformer(np.arcsinh)
_SCALERS = {
    "development-1": {
        "standard": [preprocessing.StandardScaler()],
        "log": [_ARCSINH, preprocessing.StandardScaler()],
        "min-max": [preprocessing.MinMaxScaler((-2, 2))],
    },
    "development-2": {
        "standard": [preprocessing.StandardScaler()],
        "robust": [preprocessing.RobustScaler()],
        "root": [preprocessing.FunctionTransformer(np.cbrt), preprocessing.StandardScaler()],
    },
    "development-3": {
        "standard": [preprocessing.StandardScaler()],
        "log, robust": [_ARCSINH, preprocessing.RobustScaler()],
        "quantiles": [preprocessing.QuantileTransformer(n_quantiles=50, output_distribution="normal")],
    },
    "held-out": {
        "standard": [preprocessing.StandardScaler()],
        "log, min-max": [_ARCSINH, preprocessing.MinMaxScaler((-2, 2))],
        "robust 10-90": [preprocessing.RobustScaler(quantile_range=(10, 90))],
    },
}
_MLP_OPTIONS = {"solver": "lbfgs", "max_iter": 120}
_ESTIMATORS = {
    ("development-1", "regression"): {
        "ridge 0.01": linear_model.Ridge(0.01),
        "ridge 10": linear_model.Ridge(10),
        "ridge 300": linear_model.Ridge(300),
        "lasso 0.03": linear_model.Lasso(0.03),
        "PLS 2": PLSRegression(2),
        "PCA 3, linear": make_pipeline(PCA(3), linear_model.LinearRegression()),
        "quadratic": make_pipeline(PCA(0.999), preprocessing.PolynomialFeatures(), linear_model.Ridge(1)),
        "3-NN": neighbors.KNeighborsRegressor(3),
        "20-NN": neighbors.KNeighborsRegressor(20),
        "SVR 1": svm.SVR(C=1, epsilon=0.2),
        "SVR 30": svm.SVR(C=30, epsilon=0.2),
        "tree 6": tree.DecisionTreeRegressor(max_depth=6),
        "forest": ensemble.RandomForestRegressor(15, min_samples_leaf=3),
        "boosting": ensemble.GradientBoostingRegressor(n_estimators=50),
        "MLP 16": MLPRegressor(hidden_layer_sizes=16, alpha=0.01, **_MLP_OPTIONS),
        "MLP 8 tanh": MLPRegressor(hidden_layer_sizes=8, activation="tanh", alpha=1, **_MLP_OPTIONS),
    },
    ("development-2", "regression"): {
        "least squares": linear_model.LinearRegression(),
        "ridge 1": linear_model.Ridge(1),
        "ridge 100": linear_model.Ridge(100),
        "elastic net": linear_model.ElasticNet(0.1),
        "Huber": linear_model.HuberRegressor(),
        "PLS 3": PLSRegression(3),
        "splines": make_pipeline(preprocessing.SplineTransformer(4, extrapolation="linear"), linear_model.Ridge(0.3)),
        "cubic kernel": KernelRidge(3, kernel="poly"),
        "8-NN weighted": neighbors.KNeighborsRegressor(8, weights="distance"),
        "SVR 5 wide": svm.SVR(C=5, gamma=0.02),
        "SVR 5": svm.SVR(C=5),
        "tree": tree.DecisionTreeRegressor(min_samples_leaf=5),
        "extra trees": ensemble.ExtraTreesRegressor(20, min_samples_leaf=2),
        "boosted stumps": ensemble.GradientBoostingRegressor(max_depth=1, learning_rate=0.2),
        "MLP 24-12": MLPRegressor(hidden_layer_sizes=(24, 12), alpha=0.3, **_MLP_OPTIONS),
        "MLP 12 logistic": MLPRegressor(hidden_layer_sizes=12, activation="logistic", **_MLP_OPTIONS),
    },
    ("development-1", "classification"): {
        "logistic 0.05": linear_model.LogisticRegression(C=0.05),
        "logistic 100": linear_model.LogisticRegression(C=100),
        "ridge 0.1": linear_model.RidgeClassifier(0.1),
        "ridge 30": linear_model.RidgeClassifier(30),
        "LDA": LinearDiscriminantAnalysis(),
        "PCA 6, LDA": make_pipeline(PCA(6), LinearDiscriminantAnalysis()),
        "naive Bayes": GaussianNB(),
        "1-NN": neighbors.KNeighborsClassifier(1),
        "9-NN": neighbors.KNeighborsClassifier(9),
        "SVC 1": svm.SVC(C=1),
        "SVC 100": svm.SVC(C=100),
        "SVC linear": svm.SVC(kernel="linear"),
        "tree": tree.DecisionTreeClassifier(),
        "forest": ensemble.RandomForestClassifier(25),
        "MLP 16": MLPClassifier(hidden_layer_sizes=16, alpha=0.01, **_MLP_OPTIONS),
        "unit length, logistic": make_pipeline(preprocessing.Normalizer(), linear_model.LogisticRegression(C=30)),
    },
    ("development-2", "classification"): {
        "logistic 1": linear_model.LogisticRegression(),
        "ridge 3": linear_model.RidgeClassifier(3),
        "perceptron": linear_model.Perceptron(),
        "linear SVM 0.1": svm.LinearSVC(C=0.1),
        "LDA shrunk": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.05),
        "PCA 12, logistic": make_pipeline(PCA(12, whiten=True), linear_model.LogisticRegression(C=10)),
        "centroid": neighbors.NearestCentroid(),
        "3-NN cosine": neighbors.KNeighborsClassifier(3, metric="cosine"),
        "5-NN": neighbors.KNeighborsClassifier(5),
        "SVC 10": svm.SVC(C=10),
        "SVC cubic": svm.SVC(C=10, kernel="poly", coef0=1),
        "tree 6": tree.DecisionTreeClassifier(criterion="entropy", max_depth=6),
        "extra trees": ensemble.ExtraTreesClassifier(30),
        "bagged trees": ensemble.BaggingClassifier(max_features=0.3),
        "MLP 24-12": MLPClassifier(hidden_layer_sizes=(24, 12), alpha=0.3, **_MLP_OPTIONS),
        "MLP 12 tanh": MLPClassifier(hidden_layer_sizes=12, activation="tanh", **_MLP_OPTIONS),
    },
    ("development-3", "regression"): {
        "Bayesian ridge": linear_model.BayesianRidge(),
        "ridge 30": linear_model.Ridge(30),
        "ridge 1000": linear_model.Ridge(1000),
        "lasso 0.01": linear_model.Lasso(0.01),
        "matching pursuit 2": linear_model.OrthogonalMatchingPursuit(n_nonzero_coefs=2),
        "PLS 1": PLSRegression(1),
        "quadratic kernel": KernelRidge(0.5, kernel="poly", degree=2),
        "RBF kernel": KernelRidge(0.1, kernel="rbf"),
        "5-NN Manhattan": neighbors.KNeighborsRegressor(5, p=1),
        "40-NN weighted": neighbors.KNeighborsRegressor(40, weights="distance"),
        "SVR 10": svm.SVR(C=10, epsilon=0.15),
        "tree 4": tree.DecisionTreeRegressor(max_depth=4),
        "forest, half the inputs": ensemble.RandomForestRegressor(20, max_features=0.5),
        "histogram boosting": ensemble.HistGradientBoostingRegressor(max_iter=40),
        "MLP 32": MLPRegressor(hidden_layer_sizes=32, alpha=3, **_MLP_OPTIONS),
        "MLP 10-10 tanh": MLPRegressor(hidden_layer_sizes=(10, 10), activation="tanh", alpha=0.05, **_MLP_OPTIONS),
    },
    ("development-3", "classification"): {
        "logistic 0.2": linear_model.LogisticRegression(C=0.2),
        "logistic 10": linear_model.LogisticRegression(C=10),
        "ridge 1": linear_model.RidgeClassifier(1),
        "hinge SGD": linear_model.SGDClassifier(),
        "LDA, Ledoit-Wolf": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
        "PCA 8, naive Bayes": make_pipeline(PCA(8), GaussianNB()),
        "3-NN Manhattan": neighbors.KNeighborsClassifier(3, p=1),
        "15-NN weighted": neighbors.KNeighborsClassifier(15, weights="distance"),
        "SVC 3": svm.SVC(C=3),
        "SVC 300 wide": svm.SVC(C=300, gamma=0.001),
        "SVC quadratic": svm.SVC(C=30, kernel="poly", degree=2, coef0=1),
        "tree, leaves of 3": tree.DecisionTreeClassifier(min_samples_leaf=3),
        "forest 8": ensemble.RandomForestClassifier(30, max_depth=8),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=15, max_features="sqrt"),
        "MLP 32": MLPClassifier(hidden_layer_sizes=32, alpha=3, **_MLP_OPTIONS),
        "MLP 10-10 tanh": MLPClassifier(hidden_layer_sizes=(10, 10), activation="tanh", alpha=0.05, **_MLP_OPTIONS),
    },
    ("held-out", "regression"): {
        "ridge 0.1": linear_model.Ridge(0.1),
        "ridge 60": linear_model.Ridge(60),
        "lasso 0.1": linear_model.Lasso(0.1),
        "linear SVR": svm.LinearSVR(C=0.3),
        "PCA 2, linear": make_pipeline(PCA(2), linear_model.LinearRegression()),
        "PCA 3, cubic": make_pipeline(PCA(3), preprocessing.PolynomialFeatures(3), linear_model.Ridge(3)),
        "Laplacian kernel": KernelRidge(0.3, kernel="laplacian"),
        "1-NN": neighbors.KNeighborsRegressor(1),
        "12-NN": neighbors.KNeighborsRegressor(12),
        "SVR 3": svm.SVR(C=3, epsilon=0.25),
        "tree 8": tree.DecisionTreeRegressor(max_depth=8, min_samples_leaf=2),
        "forest 6": ensemble.RandomForestRegressor(20, max_depth=6),
        "extra trees, few inputs": ensemble.ExtraTreesRegressor(15, max_features="sqrt"),
        "boosting 2": ensemble.GradientBoostingRegressor(n_estimators=60, max_depth=2, subsample=0.6),
        "MLP 20": MLPRegressor(hidden_layer_sizes=20, alpha=0.5, **_MLP_OPTIONS),
        "MLP 6 tanh": MLPRegressor(hidden_layer_sizes=6, activation="tanh", alpha=0.1, **_MLP_OPTIONS),
    },
    ("held-out", "classification"): {
        "logistic 0.02": linear_model.LogisticRegression(C=0.02),
        "logistic 3": linear_model.LogisticRegression(C=3),
        "ridge 10": linear_model.RidgeClassifier(10),
        "linear SVM 1": svm.LinearSVC(),
        "LDA, little shrunk": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.005),
        "PCA 5, logistic": make_pipeline(PCA(5), linear_model.LogisticRegression()),
        "smoothed naive Bayes": GaussianNB(var_smoothing=0.01),
        "2-NN weighted": neighbors.KNeighborsClassifier(2, weights="distance"),
        "7-NN cosine": neighbors.KNeighborsClassifier(7, metric="cosine"),
        "SVC 30": svm.SVC(C=30),
        "SVC 0.5": svm.SVC(C=0.5),
        "tree 8": tree.DecisionTreeClassifier(max_depth=8),
        "forest, entropy": ensemble.RandomForestClassifier(20, criterion="entropy"),
        "extra trees, leaves of 2": ensemble.ExtraTreesClassifier(20, min_samples_leaf=2),
        "MLP 20": MLPClassifier(hidden_layer_sizes=20, alpha=0.5, **_MLP_OPTIONS),
        "MLP 8 tanh": MLPClassifier(hidden_layer_sizes=8, activation="tanh", alpha=0.1, **_MLP_OPTIONS),
    },
}


def fit_models(task: Task, part: str) -> Iterator[tuple[str, BaseEstimator]]:
    """Fit each estimator twice: on all inputs, standardised, and on a random subset with a random scaler."""
    rng = np.random.default_rng(zlib.crc32(task.name.encode()))
    default_variant = ("all inputs", range(len(task.input_columns)), "standard")
    for estimator_name, estimator in _ESTIMATORS[part, task.kind].items():
        random_variant = (*_sample_input_subset(task, rng), str(rng.choice(list(_SCALERS[part]))))
        for subset_name, column_indices, scaler_name in (default_variant, random_variant):
            column_selector = make_column_transformer(("passthrough", list(column_indices)))
            model = clone(make_pipeline(column_selector, *_SCALERS[part][scaler_name], estimator))
            model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
            if task.kind == "regression":
                model = TransformedTargetRegressor(model, transformer=preprocessing.StandardScaler())
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(task.training[task.input_columns].to_numpy(float), task.training[task.target].to_numpy())
            yield f"{estimator_name}; {subset_name}; {scaler_name}", model


def _sample_input_subset(task: Task, rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """Return the name and the column indices of a random subset of `task.input_columns`."""
    column_indices = np.arange(len(task.input_columns))
    if task.covariates:
        channel_count = len(task.channels)
        sampled_channels = np.sort(rng.choice(channel_count, 3, replace=False))
        subsets = {
            "no covariates": column_indices[:channel_count],
            "3 channels": sampled_channels,
            "3 channels and covariates": np.r_[sampled_channels, column_indices[channel_count:]],
        }
    else:
        indices_by_sensor = column_indices.reshape(16, 8)
        subsets = {
            "4 sensors": rng.permutation(indices_by_sensor)[:4].ravel(),
            "1 kind of feature": indices_by_sensor[:, rng.integers(8)],
            "steady-state features": indices_by_sensor[:, :2].ravel(),
        }
    subset_name = str(rng.choice(list(subsets)))
    return subset_name, subsets[subset_name]
