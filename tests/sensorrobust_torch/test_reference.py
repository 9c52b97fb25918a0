import numpy as np
import pytest

from pytest_sensorrobust import Bench, SensorRobustError, load_model, load_sensor
from pytest_sensorrobust.plugin_api import Dataset

torch = pytest.importorskip("torch")

from sensorrobust_torch import training  # noqa: E402
from sensorrobust_torch.reference import (  # noqa: E402
    build_untrained_network,
    is_reference_checkpoint,
    restore_checkpoint,
    save_checkpoint,
)

FEATURE_NAMES = ("tiny", "constant")


def make_dataset(window, seed, sample_count=128):
    """Return a dataset with a target far from unit scale. With a `window`, it depends only on the second-last row."""
    rng = np.random.default_rng(seed)
    inputs = np.full((sample_count, window or 1, 2), 7.0)
    inputs[..., 0] = rng.normal(0, 1e-4, inputs.shape[:2])
    targets = 500 + 1e6 * inputs[:, -2 if window else 0, 0]
    return Dataset(inputs=inputs if window else inputs[:, 0], targets=targets, feature_names=FEATURE_NAMES)


def train_checkpoint(architecture, path, seed=0, progress=lambda _: None):
    window = None if architecture == "mlp" else 25
    getattr(training, f"train_{architecture}")(
        make_dataset(window, 1), make_dataset(window, 2, 32), path, seed, progress
    )
    return path.read_bytes()


@pytest.mark.parametrize(("architecture", "window"), [("mlp", None), ("gru", 25), ("lstm", 25)])
def test_trained_checkpoint_predicts_in_target_units(tmp_path, architecture, window):
    progress_values = []
    train_checkpoint(architecture, tmp_path / "model.pt", progress=progress_values.append)
    network, *metadata = restore_checkpoint(torch.load(tmp_path / "model.pt", weights_only=True))
    assert metadata == [window, FEATURE_NAMES]
    assert not network.training
    test_data = make_dataset(window, 3)
    errors = network(torch.tensor(test_data.inputs).float()).detach().numpy() - test_data.targets
    assert np.abs(errors).mean() < 0.3 * test_data.targets.std()
    assert progress_values == sorted(progress_values)
    assert progress_values[-1] == 1


def test_training_is_deterministic_and_preserves_global_state(tmp_path):
    rng_state, thread_count = torch.get_rng_state(), torch.get_num_threads()
    first_checkpoint = train_checkpoint("mlp", tmp_path / "a.pt")
    assert torch.equal(torch.get_rng_state(), rng_state)
    assert torch.get_num_threads() == thread_count
    with torch.no_grad():
        assert train_checkpoint("mlp", tmp_path / "b.pt") == first_checkpoint
    assert train_checkpoint("mlp", tmp_path / "c.pt", seed=1) != first_checkpoint


@pytest.mark.parametrize(
    ("targets", "message"),
    [(np.ones((4, 2)), "one gas"), (np.array(list("abab")), "one gas"), (np.full(4, np.nan), "finite loss")],
)
def test_invalid_targets_write_no_model(tmp_path, targets, message):
    data = Dataset(inputs=np.eye(4, 2), targets=targets, feature_names=FEATURE_NAMES)
    with pytest.raises(SensorRobustError, match=message):
        training.train_mlp(data, data, tmp_path / "model.pt", 0, lambda _: None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sensorrobust_format": 2}, "format 2.*Upgrade"),
        ({"architecture": "lsmt"}, "lstm"),
        ({"architecture": "gru"}, "damaged"),
        ({"feature_names": ["one"]}, "damaged"),
        ({"state_dict": {}}, "damaged"),
        ({"window": 0}, "damaged"),
    ],
)
def test_newer_or_corrupt_checkpoint_is_rejected(tmp_path, overrides, message):
    save_checkpoint(build_untrained_network("lstm", FEATURE_NAMES), tmp_path / "model.pt")
    contents = torch.load(tmp_path / "model.pt", weights_only=True) | overrides
    assert is_reference_checkpoint(contents)
    with pytest.raises(SensorRobustError, match=message):
        restore_checkpoint(contents)


def test_other_contents_are_not_reference_checkpoints():
    assert not is_reference_checkpoint({"state_dict": {}, "format": 1, "architecture": "lstm"})
    assert not is_reference_checkpoint(torch.zeros(1))


def test_example_lstm_is_accurate_on_graphene_sensor(repo):
    assert Bench(load_model(repo / "examples/ozone/lstm.pt"), load_sensor("graphene")).evaluate().r2 > 0.85
