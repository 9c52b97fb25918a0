"""How the model is trained."""

from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import make_dataset


def train(sensor):
    dataset = make_dataset(sensor)
    return make_pipeline(StandardScaler(), Ridge(alpha=1)).fit(dataset.inputs, dataset.targets)
