"""The tasks and the models, which were fixed before the method was tuned."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn import ensemble, linear_model, neighbors, neural_network, preprocessing, tree
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline

CHANNELS = ["no2_nA", "ox_nA", "no_nA", "co_nA"]
COVARIATES = ["T", "RH"]
CHANNEL_BY_GAS = {"ref_no2": "no2_nA", "ref_o3": "ox_nA", "ref_no": "no_nA"}
TRAINED_UNTIL = "2020-01-25T00:00:00"
SEEDS = {"development": range(100, 108), "reported": range(16)}
RETRAINED_MODELS = ("ridge", "MLP", "boosted trees")


@dataclass(frozen=True)
class Split:
    """Five `known_units`, of which the first provides the training data, and five held-out `unseen_units`."""

    seed: int
    known_units: list[str]
    unseen_units: list[str]


def generate_splits(unit_ids: list[str], part: str) -> Iterator[Split]:
    for seed in SEEDS[part]:
        shuffled_units = np.random.default_rng(seed).permutation(sorted(unit_ids)).tolist()
        yield Split(seed, shuffled_units[:5], shuffled_units[5:])


def build_models(gas: str) -> dict[str, BaseEstimator]:
    target_channel_selector = make_column_transformer(("passthrough", [CHANNELS.index(CHANNEL_BY_GAS[gas]), 4, 5]))
    network = neural_network.MLPRegressor(
        hidden_layer_sizes=(16,), solver="lbfgs", alpha=1, max_iter=80, random_state=0
    )
    steps_by_model = {
        "ridge": [linear_model.Ridge(1)],
        "strong ridge": [linear_model.Ridge(300)],
        "lasso": [linear_model.Lasso(1)],
        "own cell, linear": [target_channel_selector, linear_model.LinearRegression()],
        "PLS": [PLSRegression(2)],
        "quadratic": [preprocessing.PolynomialFeatures(), linear_model.Ridge(10)],
        "10-NN": [neighbors.KNeighborsRegressor(10)],
        "tree": [tree.DecisionTreeRegressor(max_depth=6, random_state=0)],
        "boosted trees": [
            ensemble.HistGradientBoostingRegressor(max_iter=30, learning_rate=0.2, max_depth=4, random_state=0)
        ],
        "MLP": [TransformedTargetRegressor(network, transformer=preprocessing.StandardScaler())],
    }
    return {name: make_pipeline(preprocessing.StandardScaler(), *steps) for name, steps in steps_by_model.items()}
