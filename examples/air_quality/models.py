"""A ridge regression, trained on the rows before the spec's `trained_until`."""

from pathlib import Path

from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_sensorrobust import load_sensor, make_dataset

dataset = make_dataset(load_sensor(Path(__file__).with_name("co.sensor.toml")).training())
ridge = make_pipeline(StandardScaler(), Ridge(alpha=1)).fit(dataset.inputs, dataset.targets)
