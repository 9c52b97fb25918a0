"""Fine-tune the ozone LSTM on generated profiles, and write retrained.pt. Usage: python retrain.py [SEED]"""

import sys
from itertools import combinations
from pathlib import Path

import torch

from pytest_sensorrobust import load_sensor, make_dataset
from pytest_sensorrobust.operators import additive_drift, site_blocking, splitting_factor_shift
from pytest_sensorrobust.strategies import profiles
from sensorrobust_torch.reference import restore_checkpoint, save_checkpoint

EXAMPLE_DIRECTORY = Path(__file__).resolve().parent
ANY_DAY = profiles({"O3": (10, 100)}, duration="19h", min_phase="2min")
CHUNK_COUNT = 4
PROFILES_PER_CHUNK = 50  # Their windows take 300 MB until they are subsampled.
# Few generated profiles oscillate all day. Without these, the error on such a day stays large.
SQUARE_WAVES = [
    {"O3": [(f"{minutes}min", high), (f"{minutes}min", low)] * (570 // minutes)}
    for low, high in combinations((10, 40, 70, 100), 2)
    for minutes in (2, 5, 15)
]
# The largest levels that the built-in spec applies.
FAULTS = [
    additive_drift(-0.1),
    additive_drift(0.1),
    splitting_factor_shift(-0.3),
    splitting_factor_shift(0.3),
    site_blocking(0.1),
]
WINDOW_STRIDE = 5  # Adjacent windows share 24 of their 25 rows.
STEP_COUNT = 2000
WINDOWS_PER_SOURCE = 48


def convert_to_tensors(datasets):
    """Return the inputs and the targets of `datasets`, subsampled by `WINDOW_STRIDE`."""
    inputs, targets = [], []
    for dataset in datasets:
        inputs.append(torch.tensor(dataset.inputs[::WINDOW_STRIDE], dtype=torch.float32))
        targets.append(torch.tensor(dataset.targets[::WINDOW_STRIDE], dtype=torch.float32))
    return torch.cat(inputs), torch.cat(targets)


def generate_profile_datasets(window, seed):
    for chunk_index in range(CHUNK_COUNT):
        # The sensor's seed selects the profiles and the noise.
        sensor = load_sensor("graphene", split="train", seed=seed * CHUNK_COUNT + chunk_index)
        yield make_dataset(sensor, profiles=ANY_DAY, count=PROFILES_PER_CHUNK, window=window)


def generate_square_wave_datasets(window, seed):
    yield make_dataset(load_sensor("graphene", split="train", seed=seed), profiles=SQUARE_WAVES, window=window)


def generate_original_datasets(window, seed):
    """Yield the original training data, clean and under each of `FAULTS`, so that the network stays accurate on it."""
    sensor = load_sensor("graphene", split="train", seed=seed)
    yield make_dataset(sensor, window=window)
    for fault in FAULTS:
        yield make_dataset(sensor, fault, window=window)


def sample_batch(sources):
    """Return the inputs and the targets of `WINDOWS_PER_SOURCE` random windows from each of `sources`."""
    batch_inputs, batch_targets = [], []
    for inputs, targets in sources:
        indices = torch.randint(len(inputs), (WINDOWS_PER_SOURCE,))
        batch_inputs.append(inputs[indices])
        batch_targets.append(targets[indices])
    return torch.cat(batch_inputs), torch.cat(batch_targets)


def train_network(network, sources):
    optimiser = torch.optim.Adam(network.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.01, total_steps=STEP_COUNT)
    network.train()
    for _ in range(STEP_COUNT):
        inputs, targets = sample_batch(sources)
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(network(inputs), targets).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), max_norm=1)
        optimiser.step()
        scheduler.step()


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    # For your own model, replace the lines that load and save the network.
    network, window, _ = restore_checkpoint(torch.load(EXAMPLE_DIRECTORY.parent / "ozone" / "lstm.pt"))
    generators = generate_profile_datasets, generate_square_wave_datasets, generate_original_datasets
    train_network(network, [convert_to_tensors(generate_datasets(window, seed)) for generate_datasets in generators])
    save_checkpoint(network, EXAMPLE_DIRECTORY / "retrained.pt")
