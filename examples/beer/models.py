"""The paper's best classifier, trained on the first six days."""

from pathlib import Path

from pytest_sensorrobust import load_sensor, make_dataset
from sensorrobust_mox import KNNANNClassifier

SPEC_PATH = Path(__file__).with_name("beer.sensor.toml")


def train_classifier(sensor):
    dataset = make_dataset(sensor.training())
    return KNNANNClassifier(n_neighbors=15, architecture="relu-tanh").fit(dataset.inputs, dataset.targets)


classifier = train_classifier(load_sensor(SPEC_PATH))
