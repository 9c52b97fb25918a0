"""Train a forest on the rows before `trained_until`, convert it to C, and compile it with the shim.

Command-line arguments are passed to the compiler.
"""

import subprocess
import sys

import setuptools  # noqa: F401  # emlearn needs its distutils.

# isort: split
import emlearn
import joblib
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from pytest_sensorrobust import load_sensor, make_dataset

dataset = make_dataset(load_sensor("co.sensor.toml").training())
byte_scaler = MinMaxScaler((0, 255)).fit([[350, 350], [2390, 2390]])  # The same mapping as in shim.c.
forest = RandomForestRegressor(10, max_depth=6, random_state=0)
forest.fit(byte_scaler.transform(dataset.inputs), dataset.targets)

joblib.dump(make_pipeline(byte_scaler, forest), "forest.joblib")
emlearn.convert(forest, dtype="uint8_t").save(file="forest.h", include_proba=False)
subprocess.run(["cc", "-O2", "-shared", "-fPIC", *sys.argv[1:], "shim.c", "-o", "co.so"], check=True)
