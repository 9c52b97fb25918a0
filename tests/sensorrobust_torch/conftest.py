import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def networks(monkeypatch):
    """The module `user_networks`, importable by name, with seeded weights."""
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield import_module("user_networks")


@pytest.fixture
def windows():
    return np.random.default_rng(0).normal(size=(7, 5, 9)).astype(np.float32)


@pytest.fixture
def call_network():
    """Return a function that calls a network directly, in eval mode."""
    import torch

    return lambda network, inputs: network.eval()(torch.from_numpy(inputs)).detach().numpy()


@pytest.fixture
def load_and_predict():
    """Return a function that loads a model and runs it, with warnings raised as errors."""
    from pytest_sensorrobust import load_model

    def run_model(source, inputs, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            predictor = load_model(source, **options).predictor
            with predictor.inference_context():
                return predictor.clone().predict(inputs.astype(predictor.dtype))

    return run_model
