import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    return pd.DataFrame(np.random.default_rng(0).uniform(size=(200, 3)).round(3), columns=["raw co", "T", "RH"])


@pytest.fixture
def co_targets(frame):
    return (10 * frame["raw co"] + frame["T"] + np.random.default_rng(1).normal(size=200)).round(3).to_numpy()
