"""The hand-written implementation, without the plugin: it loads the data once and calls the model once per level."""

import numpy as np

FEATURE_NAMES = ["R0", "R1", "R2", "dR0", "dR1", "dR2", "E01", "E02", "E12"]


def compute_features(raw_signals):
    derivatives = np.diff(raw_signals, axis=0, prepend=raw_signals[:1]) / 20
    products = raw_signals[:, [0, 0, 1]] * raw_signals[:, [1, 2, 2]]
    cumulative_sums = np.vstack([np.zeros((1, 3)), products[:1].repeat(49, axis=0), products]).cumsum(axis=0)
    return np.hstack([raw_signals, derivatives, 20 * (cumulative_sums[50:] - cumulative_sums[:-50])])


def load_data(sensor_kind, row_count):
    """Return a function from the drift level to the features, and the targets. Simulated signals are precomputed."""
    if sensor_kind == "simulated":
        arrays = dict(np.load(f"{row_count}.npz"))
        return lambda level: compute_features(arrays["raw"] + level * arrays["span"]), arrays["target"]
    import pandas as pd

    frame = pd.read_csv(f"{row_count}.csv")
    table = frame[FEATURE_NAMES].to_numpy()
    span = np.ptp(table, axis=0)
    return lambda level: table + level * span, frame["ozone"].to_numpy()


def build_windows(table):
    return np.ascontiguousarray(np.lib.stride_tricks.sliding_window_view(table, (25, 9))[:, 0], np.float32)


def convert_to_float32(table):
    return table.astype(np.float32)


def load_model(path):
    if path.endswith(".joblib"):
        import joblib
        import pandas as pd

        pipeline = joblib.load(path)
        return lambda table: pipeline.predict(pd.DataFrame(table, columns=FEATURE_NAMES))
    if path.endswith(".onnx"):
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda table: session.run(None, {"x": build_windows(table)})[0]
    import torch

    network = load_network(path)
    build_inputs = convert_to_float32 if path == "mlp.pt" else build_windows
    return torch.inference_mode()(lambda table: network(torch.from_numpy(build_inputs(table))).numpy())


def load_network(path):
    import torch
    from torch import nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            recurrent_class = {"lstm.pt": nn.LSTM, "gru.pt": nn.GRU}.get(path)
            if recurrent_class:
                self.hidden = recurrent_class(9, 50, batch_first=True)
            else:
                self.hidden = nn.Linear(9, 50)
            self.output = nn.Linear(50, 1)
            for name in ("input_mean", "input_scale"):
                self.register_buffer(name, torch.zeros(9))
            for name in ("target_mean", "target_scale"):
                self.register_buffer(name, torch.zeros(()))

        def forward(self, inputs):
            hidden = self.hidden((inputs - self.input_mean) / self.input_scale)
            if isinstance(hidden, tuple):
                hidden = hidden[0][:, -1]
            else:
                hidden = hidden.relu()
            return self.output(hidden)[:, 0] * self.target_scale + self.target_mean

    network = Network().eval()
    network.load_state_dict(torch.load(path)["state_dict"])
    return network


def build_mae_function(model_path, sensor_kind, row_count):
    """Return the MAE as a function of the drift level."""
    predict = load_model(model_path)
    compute_drifted_features, targets = load_data(sensor_kind, row_count)

    def compute_mae(level):
        predictions = predict(compute_drifted_features(level))
        return float(np.abs(predictions - targets[-len(predictions) :]).mean())

    return compute_mae
