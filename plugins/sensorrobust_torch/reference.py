"""The reference networks of Schober et al., and their weights-only checkpoint format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pytest_sensorrobust.plugin_api import SensorRobustError, build_unknown_name_error, errors_from

FORMAT_VERSION = 1
HIDDEN_SIZE = 50
WINDOW_BY_ARCHITECTURE = {"mlp": None, "gru": 25, "lstm": 25}
_FORMAT_KEY = "sensorrobust_format"


class ReferenceNetwork(nn.Module):
    """A network with one hidden layer. It maps unscaled features to a concentration; the scaling is in its buffers."""

    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_scale: Tensor

    def __init__(self, architecture: str, feature_names: Sequence[str]) -> None:
        super().__init__()
        if architecture not in WINDOW_BY_ARCHITECTURE:
            raise build_unknown_name_error("architecture", architecture, WINDOW_BY_ARCHITECTURE)
        self.architecture = architecture
        self.window = WINDOW_BY_ARCHITECTURE[architecture]
        self.feature_names = tuple(map(str, feature_names))
        feature_count = len(self.feature_names)
        self.hidden: nn.Module
        if architecture == "mlp":
            self.hidden = nn.Linear(feature_count, HIDDEN_SIZE)
        elif architecture == "gru":
            self.hidden = nn.GRU(feature_count, HIDDEN_SIZE, batch_first=True)
        else:
            self.hidden = nn.LSTM(feature_count, HIDDEN_SIZE, batch_first=True)
        self.output = nn.Linear(HIDDEN_SIZE, 1)
        self.register_buffer("input_mean", torch.zeros(feature_count))
        self.register_buffer("input_scale", torch.ones(feature_count))
        self.register_buffer("target_mean", torch.zeros(()))
        self.register_buffer("target_scale", torch.ones(()))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (samples, features), or (samples, window, features) if recurrent, to (samples,)."""
        hidden = self.hidden((inputs - self.input_mean) / self.input_scale)
        if isinstance(hidden, Tensor):
            state = torch.relu(hidden)
        else:
            state = hidden[0][:, -1]
        predictions: Tensor = self.output(state).squeeze(-1) * self.target_scale + self.target_mean
        return predictions


def build_untrained_network(architecture: str, feature_names: Sequence[str], seed: int = 0) -> ReferenceNetwork:
    """Return an "mlp", "gru" or "lstm" with random weights, in eval mode. The global random state is unchanged."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return ReferenceNetwork(architecture, feature_names).eval()


def save_checkpoint(network: ReferenceNetwork, path: Path | str) -> None:
    """Write a file that `torch.load(weights_only=True)` reads, with all that is needed to rebuild the network."""
    contents = {
        _FORMAT_KEY: FORMAT_VERSION,
        "architecture": network.architecture,
        "window": network.window,
        "feature_names": list(network.feature_names),
        "state_dict": dict(network.state_dict()),
    }
    # Given a path, torch writes the file's name into it, and the same weights would hash differently.
    with Path(path).open("wb") as file:
        torch.save(contents, file)


def is_reference_checkpoint(contents: object) -> bool:
    """Return whether `contents`, the result of `torch.load`, is a reference checkpoint of any format version."""
    return isinstance(contents, dict) and _FORMAT_KEY in contents


def restore_checkpoint(contents: Any) -> tuple[nn.Module, int | None, tuple[str, ...]]:
    """Return the network in eval mode, its window and its feature names."""
    format_version = contents[_FORMAT_KEY]
    if format_version != FORMAT_VERSION:
        raise SensorRobustError(
            f"The checkpoint has format {format_version!r}, and this version reads format {FORMAT_VERSION}. Upgrade "
            "pytest-sensorrobust, or regenerate the file with `sensorrobust train`."
        )
    with errors_from("Reading the damaged checkpoint", "Regenerate it with `sensorrobust train`."):
        network = build_untrained_network(contents["architecture"], contents["feature_names"])
        network.load_state_dict(contents["state_dict"])
        if contents["window"] != network.window:
            raise ValueError(f"`window` must be {network.window}, got {contents['window']!r}")
    return network, network.window, network.feature_names
