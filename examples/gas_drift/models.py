"""A support vector classifier, trained on the spec's `trained_on` batch."""

from pathlib import Path

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pytest_sensorrobust import load_sensor, make_dataset

dataset = make_dataset(load_sensor(Path(__file__).with_name("gases.sensor.toml")).training())
classifier = make_pipeline(StandardScaler(), SVC(C=10)).fit(dataset.inputs, dataset.targets)
