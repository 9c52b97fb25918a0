"""Train the reference networks as Schober et al. do: RMSE loss, a learning-rate schedule and early stopping."""

import copy
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from pytest_sensorrobust.plugin_api import Dataset, SensorRobustError

from .base import use_single_thread
from .reference import ReferenceNetwork, build_untrained_network, save_checkpoint

BATCH_SIZE = 128
LEARNING_RATE = 0.01
MAX_EPOCHS = 60
LEARNING_RATE_DECAY_EPOCHS = 3
EARLY_STOPPING_EPOCHS = 8

_Samples = tuple[torch.Tensor, torch.Tensor]


def _train_network(
    architecture: str, training: Dataset, validation: Dataset, path: Path, seed: int, progress: Callable[[float], None]
) -> None:
    samples = _convert_to_tensors(training)
    network = build_untrained_network(architecture, training.feature_names, seed)
    rows = training.inputs
    if network.window is not None:
        rows = rows[:, -1]
    for name, values in ("input", rows), ("target", training.targets):
        standard_deviation = values.std(axis=0)
        network.get_buffer(f"{name}_mean").copy_(torch.tensor(values.mean(axis=0)))
        network.get_buffer(f"{name}_scale").copy_(torch.tensor(np.where(standard_deviation > 0, standard_deviation, 1)))
    with use_single_thread(), torch.enable_grad():  # Otherwise the weights would depend on the thread count.
        _fit_weights(network, samples, _convert_to_tensors(validation), seed, progress)
    save_checkpoint(network, path)
    progress(1.0)


train_mlp = partial(_train_network, "mlp")
train_gru = partial(_train_network, "gru")
train_lstm = partial(_train_network, "lstm")


def _fit_weights(
    network: ReferenceNetwork, training: _Samples, validation: _Samples, seed: int, progress: Callable[[float], None]
) -> None:
    inputs, targets = training
    shuffle_generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, fused=True)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=0.3, patience=LEARNING_RATE_DECAY_EPOCHS - 1
    )
    best_loss, best_epoch, best_state = math.inf, 0, None
    for epoch in range(MAX_EPOCHS):
        network.train()
        for batch_indices in torch.randperm(len(inputs), generator=shuffle_generator).split(BATCH_SIZE):
            optimiser.zero_grad()
            _compute_scaled_rmse(network, inputs[batch_indices], targets[batch_indices]).backward()
            optimiser.step()
        with torch.no_grad():
            loss = float(_compute_scaled_rmse(network.eval(), *validation))
        if loss < best_loss:
            best_loss, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= EARLY_STOPPING_EPOCHS:
            break
        scheduler.step(loss)
        progress((epoch + 1) / MAX_EPOCHS)
    if best_state is None:
        raise SensorRobustError(
            "No epoch had a finite loss on the validation data. Check the features for infinite or very large values."
        )
    network.load_state_dict(best_state)


def _compute_scaled_rmse(network: ReferenceNetwork, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.mse_loss(network(inputs), targets).sqrt() / network.target_scale


def _convert_to_tensors(dataset: Dataset) -> _Samples:
    if dataset.targets.ndim != 1 or dataset.targets.dtype.kind != "f":
        raise SensorRobustError(
            f"The reference networks predict one gas, got targets of shape {dataset.targets.shape} and dtype "
            f"{dataset.targets.dtype}. Train them on a sensor with one numeric `target`."
        )
    return torch.tensor(dataset.inputs, dtype=torch.float32), torch.tensor(dataset.targets, dtype=torch.float32)
