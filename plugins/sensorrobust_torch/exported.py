"""Run a torch.export program within the batch sizes that it allows."""

import copy
import re
import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from pytest_sensorrobust.plugin_api import ModelRequest, SensorRobustError

from .base import TorchPredictor, pad_batch, run_in_batches
from .outputs import OutputSelector

_PLACEHOLDER_SIZE = 997  # For a dynamic axis. It is unlikely to equal a layer count or a hidden size.


class ExportedPredictor(TorchPredictor):
    """Wraps the result of `ExportedProgram.module()`."""

    kind = "torch.export program"

    def __init__(self, module: Any, device: torch.device, request: ModelRequest) -> None:
        examples = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        if len(examples) != 1 or not isinstance(examples[0], Tensor) or examples[0].ndim not in (2, 3):
            shapes = ", ".join(str(tuple(getattr(example, "shape", ()))) for example in examples)
            raise SensorRobustError(
                f"The exported program has inputs of shape {shapes}. Export it with one input, of shape (batch, "
                "features) or (batch, window, features)."
            )
        if any(tensor.device.type != device.type for tensor in module.parameters()):
            raise SensorRobustError(
                f"`device` must be the device of the exported program's parameters, got '{device}'. Change `device`, "
                "or save the program and pass the file."
            )
        super().__init__(device, examples, request)
        self._module = copy.deepcopy(module)
        self._has_in_place_operators = re.search(r"aten\.\w+_\.", module.code) is not None
        self._size_ranges = [_get_size_range(size, module.range_constraints) for size in examples[0].shape]
        fixed_sizes = [min_size if min_size == max_size else None for min_size, max_size in self._size_ranges]
        self.window = None
        if len(fixed_sizes) == 3:
            self.window = fixed_sizes[1]
        self.feature_count = fixed_sizes[-1]
        shape_text = ", ".join(str(size or "any") for size in fixed_sizes)
        self.inputs = f"{examples[0].dtype} [{shape_text}]".removeprefix("torch.")
        self.outputs = _describe_outputs(module, examples[0], request)
        self._uses_vmap = fixed_sizes[0] is not None

    def _call_module(self, batch: Tensor) -> object:
        module = self._module
        if self._has_in_place_operators:
            module = copy.deepcopy(module)
        return module.forward(batch)

    def _run_in_allowed_batches(self, samples: Tensor) -> dict[str, Tensor]:
        return run_in_batches(self._call_module, samples, self._output_selector, *self._size_ranges[0])

    def _run_batch(self, batch: Tensor) -> dict[str, Tensor]:
        self._validate_shape(batch)
        batch_size = self._size_ranges[0][0]
        if self._uses_vmap and len(batch) > batch_size:
            # vmap runs all fixed-size batches in one call. Unlike a larger batch, it cannot let their rows interact.
            padding_count = -len(batch) % batch_size
            batches = pad_batch(batch, len(batch) + padding_count).unflatten(0, (-1, batch_size))
            try:
                outputs = torch.vmap(self._run_in_allowed_batches)(batches)
                return {role: output.flatten(0, 1)[: len(batch)] for role, output in outputs.items()}
            except RuntimeError, Warning:  # The program has an operator that vmap does not support.
                self._uses_vmap = False
        return self._run_in_allowed_batches(batch)

    def _validate_shape(self, batch: Tensor) -> None:
        if batch.ndim != len(self._size_ranges):
            hint = "Remove `window`, or export it with nn.Flatten() as its first layer"
            if batch.ndim == 2:
                hint = "Set `window`"
            raise SensorRobustError(
                f"The exported program expects {len(self._size_ranges)} axes, got shape {tuple(batch.shape)}. {hint}."
            )
        for size, (min_size, max_size) in zip(batch.shape[1:], self._size_ranges[1:], strict=True):
            if not min_size <= size <= max_size:
                raise SensorRobustError(
                    f"The exported program does not allow samples of shape {tuple(batch.shape[1:])}; its input is "
                    f"{self.inputs}. Set `window` and the sensor's features to match it, or export it again with that "
                    "shape."
                )


def _describe_outputs(module: Any, example: Tensor, request: ModelRequest) -> str | None:
    """Return a line for each output, with its role. None if the program does not record them."""
    (output_node,) = module.graph.find_nodes(op="output")
    values = [getattr(node, "meta", {}).get("val") for node in pytree.tree_leaves(output_node.args[0])]
    output_spec = getattr(module, "_out_spec", None)
    if output_spec is None or output_spec.num_leaves != len(values):
        return None
    placeholders = [_build_placeholder(value) if isinstance(value, Tensor) else None for value in values]
    try:
        role_by_id = OutputSelector(request).find_roles(
            pytree.tree_unflatten(placeholders, output_spec), _build_placeholder(example).shape
        )
    except SensorRobustError:  # `predict` raises it, and `inspect` still shows the outputs.
        role_by_id = {}
    lines = []
    for value, placeholder in zip(values, placeholders, strict=True):
        if isinstance(value, Tensor):
            shape_text = ", ".join(str(size) if isinstance(size, int) else "any" for size in value.shape)
            dtype_name = str(value.dtype).removeprefix("torch.")
            lines.append(
                f"{role_by_id.get(id(placeholder), 'unused' if role_by_id else 'no role')}: {dtype_name} [{shape_text}]"
            )
    return "\n".join(lines)


def _build_placeholder(example: Tensor) -> Tensor:
    """Return a tensor without data and without symbolic sizes, since comparing those adds guards to the program."""
    shape = [size if isinstance(size, int) else _PLACEHOLDER_SIZE for size in example.shape]
    return torch.empty(shape, dtype=example.dtype, device="meta")


def _get_size_range(size: Any, constraints: Any) -> tuple[int, int]:
    """Return the inclusive bounds of an axis whose `size` is an integer or a symbol."""
    if isinstance(size, int):
        return size, size
    bounds = constraints.get(size.node.expr)
    if bounds is None:
        return 1, sys.maxsize
    return int(bounds.lower), int(min(bounds.upper, sys.maxsize))


def build_program_module(program: torch.export.ExportedProgram) -> nn.Module:
    """Return the module of `program`. With static shapes, recurrent layers are decomposed so that vmap can run them."""
    is_recurrent = re.search(r"aten\.(lstm|gru|rnn_)", program.graph_module.code)
    if is_recurrent and not program.range_constraints:
        program = program.run_decompositions()
    return program.module()
