"""A support-vector regressor, trained on the first 70 % of the recording."""

from pathlib import Path

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from pytest_sensorrobust import load_sensor, make_dataset

dataset = make_dataset(load_sensor(Path(__file__).with_name("no2.sensor.toml")).training())
regressor = make_pipeline(StandardScaler(), SVR(C=30)).fit(dataset.inputs, dataset.targets)
