"""Write the models and the data that both sides of the benchmark read."""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch

from pytest_sensorrobust import load_sensor, make_dataset, simulate, train_model
from sensorrobust_torch.reference import build_untrained_network, save_checkpoint


def main(output_directory, row_counts):
    feature_names = make_dataset(load_sensor()).feature_names
    # Inference time does not depend on the weights, so the networks are untrained.
    for architecture in ("lstm", "gru", "mlp"):
        network = build_untrained_network(architecture, feature_names)
        save_checkpoint(network, output_directory / f"{architecture}.pt")
    with warnings.catch_warnings(action="ignore"):
        example_inputs = (torch.zeros(2, 25, len(feature_names)),)
        dynamic_axes = {"x": {0: "batch"}}
        path = output_directory / "lstm.onnx"
        torch.onnx.export(
            build_untrained_network("lstm", feature_names),
            example_inputs,
            path,
            input_names=["x"],
            dynamic_axes=dynamic_axes,
            dynamo=False,
        )
    train_model("svr", output_directory / "svr.joblib", rows=2000)

    for row_count in row_counts:
        sensor = load_sensor(rows=row_count)
        signals = sensor.read({})
        np.savez(
            output_directory / f"{row_count}.npz",
            raw=signals.values,
            span=signals.span,
            target=sensor.truth.targets[:, 0],
        )
        frame = simulate(sensor).rename(columns={sensor.truth.names[0]: "ozone"})
        frame["time"] = np.datetime64("2024-01-01") + frame["time"].to_numpy().astype("timedelta64[s]")
        frame.to_csv(output_directory / f"{row_count}.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    main(Path(sys.argv[1]), map(int, sys.argv[2:]))
