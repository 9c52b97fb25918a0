"""Compare the patched `forward` of recurrent layers with torch's."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from pytest_sensorrobust import load_model
from sensorrobust_torch import recurrent


@pytest.fixture(autouse=True)
def step_builder_calls(monkeypatch):
    """Enable the patched `forward` on any CPU and at any size. Yield the calls of the step builders."""
    calls = []
    monkeypatch.setattr(recurrent, "_PATCHED_TYPES", (nn.LSTM, nn.GRU))
    monkeypatch.setattr(recurrent, "_MIN_STATE_SIZE", 1)

    def record_call(build_step, *arguments):
        calls.append(build_step)
        return build_step(*arguments)

    for name in ("_build_lstm_step", "_build_gru_step"):
        monkeypatch.setattr(recurrent, name, partial(record_call, getattr(recurrent, name)))
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        yield calls


def copy_and_patch(layer):
    patched_layer = copy.deepcopy(layer.eval())
    recurrent.patch_recurrent_forward(patched_layer)
    return patched_layer


@pytest.mark.parametrize("layer_type", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("layer_count", [1, 3])
@pytest.mark.parametrize("has_state", [True, False])
def test_outputs_and_states_match_torch(layer_type, batch_first, layer_count, has_state, step_builder_calls):
    layer, inputs = layer_type(3, 5, layer_count, batch_first=batch_first), 4 * torch.randn(7, 11, 3)
    hidden, cell = torch.randn(2, layer_count, 7 if batch_first else 11, 5)
    state = None
    if has_state:
        state = {nn.LSTM: (hidden, cell), nn.GRU: hidden}[layer_type]
    arguments_before = copy.deepcopy((inputs, state))
    actual, expected = copy_and_patch(layer)(inputs, state), layer(inputs, state)
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-6, check_stride=True)
    torch.testing.assert_close((inputs, state), arguments_before, rtol=0, atol=0)
    assert len(step_builder_calls) == layer_count


@pytest.mark.parametrize("layer_type", [nn.LSTM, nn.GRU])
def test_nan_and_large_inputs_match_torch(layer_type):
    layer, inputs = layer_type(3, 5, batch_first=True), torch.randn(4, 6, 3)
    inputs[0, 2, 1], inputs[1, 3, 0] = torch.nan, 1e20
    actual = copy_and_patch(layer)(inputs)[0]
    assert actual[0, 2:].isnan().all()
    torch.testing.assert_close(actual[1:], layer(inputs)[0][1:], rtol=0, atol=2e-6)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    "options", [{"bidirectional": True}, {"bias": False}, {"proj_size": 2}, {"dtype": torch.float64}]
)
def test_unsupported_layers_use_torch_forward(options, step_builder_calls):
    layer, inputs = nn.LSTM(3, 5, **options), torch.randn(4, 6, 3, dtype=options.get("dtype"))
    torch.testing.assert_close(copy_and_patch(layer)(inputs), layer(inputs), rtol=0, atol=0)
    assert step_builder_calls == []


def test_wrong_state_shape_is_rejected():
    with pytest.raises(RuntimeError, match="Expected hidden size"):
        copy_and_patch(nn.GRU(3, 5))(torch.randn(4, 6, 3), torch.zeros(1, 1, 5))


def test_user_network_runs_patched_copy(step_builder_calls):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn = nn.LSTM(3, 5, batch_first=True)

        def forward(self, inputs):
            state = self.rnn(inputs)[1]
            return (state[0] if type(self.rnn) is nn.LSTM else state).view(len(inputs), 5).sum(1)

    network, inputs = Network(), torch.randn(4, 6, 3)
    actual = load_model(network, window=6).predictor.clone().predict(inputs.numpy())
    np.testing.assert_allclose(actual, network(inputs), atol=2e-6)
    assert len(step_builder_calls) == 1
