"""A faster `forward` for torch's LSTM and GRU layers on a batch of windows.

Torch's kernels spend a third of their time on tanh and on strided gates, except for its LSTM with AVX-512.
Here each gate is one contiguous block, and tanh(x) is 2·sigmoid(2x) − 1. The results differ only by rounding.
"""

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# The layer types for which this takes at least 25 % less time than torch 2.16, at hidden_size=50 and window=25.
_PATCHED_TYPES = {"AVX2": (nn.LSTM, nn.GRU), "AVX512": (nn.GRU,)}.get(torch.backends.cpu.get_cpu_capability(), ())
_MIN_STATE_SIZE = 8192  # Samples × hidden size. Below it, the call overhead exceeds the saving.
ROWS_PER_BATCH = 51_200  # Only one time step's gates need to fit the cache.


def patch_recurrent_forward(layer: nn.Module) -> bool:
    """Replace `layer.forward` if `layer` is a supported unidirectional LSTM or GRU. Return whether it was replaced."""
    if type(layer) not in _PATCHED_TYPES or not layer.bias or layer.bidirectional or layer.proj_size:
        return False
    layer.forward = MethodType(_run_forward, layer)  # The class is unchanged, because user code may inspect it.
    return True


def _run_forward(layer: nn.RNNBase, input: Any, hx: Any = None) -> Any:
    """Compute `layer.forward`. `input` and `hx` have torch's names, because callers may pass them by keyword."""
    is_lstm, hidden_size = isinstance(layer, nn.LSTM), layer.hidden_size
    if not _is_supported_input(layer, input):
        return type(layer).forward(layer, input, hx)
    sequence = _transpose_if_batch_first(layer, input)
    step_count, sample_count, _ = sequence.shape
    zeros = input.new_zeros(layer.num_layers, sample_count, hidden_size)
    state_count = 2 if is_lstm else 1
    if hx is None:
        states = [zeros] * state_count
    elif is_lstm:
        states = hx
    else:
        states = [hx]
    if [(state.shape, state.dtype) for state in states] != [(zeros.shape, zeros.dtype)] * state_count:
        return type(layer).forward(layer, input, hx)

    final_hidden, doubled_cell = zeros.clone(), 2 * states[-1].mT.contiguous()
    for layer_index, weights in enumerate(layer.all_weights):
        # One column for each sample: its hidden state, its inputs, and a 1 that multiplies the biases.
        step_buffer = input.new_ones(hidden_size + sequence.shape[2] + 1, sample_count)
        hidden = step_buffer[:hidden_size].T.copy_(states[0][layer_index])
        inputs = step_buffer[hidden_size:-1].T
        if is_lstm:
            run_step = _build_lstm_step(weights, step_buffer, doubled_cell[layer_index])
        else:
            run_step = _build_gru_step(weights, step_buffer)
        # Allocated by numpy: glibc fails to reuse torch's aligned blocks, so each thread's heap would keep growing.
        outputs = torch.from_numpy(np.empty((step_count, sample_count, hidden_size), np.float32))
        for step_inputs, step_output in zip(sequence, outputs, strict=True):
            inputs.copy_(step_inputs)
            run_step()
            step_output.copy_(hidden)
        sequence = outputs
        final_hidden[layer_index] = hidden
    output = _transpose_if_batch_first(layer, sequence)
    if is_lstm:
        return output, (final_hidden, doubled_cell.mT.contiguous() / 2)
    return output, final_hidden


def _transpose_if_batch_first(layer: nn.RNNBase, sequence: Tensor) -> Tensor:
    if layer.batch_first:
        return sequence.transpose(0, 1)
    return sequence


def _is_supported_input(layer: nn.RNNBase, inputs: object) -> bool:
    batch_axis = 0 if layer.batch_first else 1
    return (
        type(inputs) is Tensor
        and inputs.ndim == 3
        and inputs.numel() > 0
        and inputs.shape[2] == layer.input_size
        and inputs.shape[batch_axis] * layer.hidden_size >= _MIN_STATE_SIZE
        and inputs.is_cpu
        and inputs.dtype == layer.all_weights[0][0].dtype == torch.float32
        and not (layer.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    )


def _build_lstm_step(weights: Sequence[Tensor], step_buffer: Tensor, doubled_cell: Tensor) -> Callable[[], None]:
    """Return a function that advances `doubled_cell` and the hidden state in `step_buffer` by one step, in place."""
    input_weights, hidden_weights, input_bias, hidden_bias = weights
    hidden_size = hidden_weights.shape[1]
    fused_weights = torch.column_stack([hidden_weights, input_weights, input_bias + hidden_bias])
    fused_weights[2 * hidden_size : 3 * hidden_size] *= 2
    gates = step_buffer.new_empty(4 * hidden_size, step_buffer.shape[1])
    hidden = step_buffer[:hidden_size]
    input_gate, forget_gate, candidate, output_gate = gates.chunk(4)
    zero, half = step_buffer.new_zeros(()), step_buffer.new_full((), 0.5)

    def run_step() -> None:
        torch.mm(fused_weights, step_buffer, out=gates).sigmoid_()
        doubled_cell.mul_(forget_gate).addcmul_(input_gate, candidate.sub_(half), value=4)
        half_tanh_cell = torch.sigmoid(doubled_cell, out=candidate).sub_(half)
        torch.addcmul(zero, output_gate, half_tanh_cell, value=2, out=hidden)

    return run_step


def _build_gru_step(weights: Sequence[Tensor], step_buffer: Tensor) -> Callable[[], None]:
    """Return a function that advances the hidden state in `step_buffer` by one step, in place."""
    input_weights, hidden_weights, input_bias, hidden_bias = weights
    hidden_size = hidden_weights.shape[1]
    fused_weights = torch.column_stack([hidden_weights, torch.zeros_like(input_weights), hidden_bias])
    input_projection = torch.column_stack([input_weights, input_bias])
    fused_weights[: 2 * hidden_size, hidden_size:] += input_projection[: 2 * hidden_size]
    candidate_weights = 2 * input_projection[2 * hidden_size :]  # The reset gate does not act on this term.
    gates, candidate = step_buffer.new_empty(4 * hidden_size, step_buffer.shape[1]).split(3 * hidden_size)
    sigmoid_gates, hidden_candidate = gates.split(2 * hidden_size)
    reset_gate, update_gate = sigmoid_gates.chunk(2)
    hidden, inputs = step_buffer[:hidden_size], step_buffer[hidden_size:]
    minus_one = step_buffer.new_full((), -1)

    def run_step() -> None:
        torch.mm(fused_weights, step_buffer, out=gates)
        sigmoid_gates.sigmoid_()
        torch.mm(candidate_weights, inputs, out=candidate).addcmul_(reset_gate, hidden_candidate, value=2).sigmoid_()
        torch.lerp(torch.add(minus_one, candidate, alpha=2, out=candidate), hidden, update_gate, out=hidden)

    return run_step
