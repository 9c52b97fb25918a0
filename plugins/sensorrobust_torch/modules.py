"""Run copies of a torch module, so that the original is never modified and no state persists between calls."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, SensorRobustError

from .base import TorchPredictor, run_in_batches, summarise_error
from .recurrent import ROWS_PER_BATCH, patch_recurrent_forward
from .reference import ReferenceNetwork


class ModulePredictor(TorchPredictor):
    """Copies the weights for each evaluation, and the attributes and buffers for each call."""

    kind = "torch module"

    def __init__(self, module: nn.Module, device: torch.device, request: ModelRequest) -> None:
        self._features_first = request.features_first
        module_copy = copy_module(module).to(device).eval()
        self._uncopyable = _find_uncopyable_attributes(module_copy)
        super().__init__(device, [*module_copy.parameters(), *module_copy.buffers()], request)
        if self._uncopyable:
            self.thread_safe = False
        self._stateless_names = [name for name, layer in module_copy.named_modules() if _is_stateless(layer)]
        self.runs_user_code = "" not in self._stateless_names  # The root module is named "".
        for name in self._stateless_names:
            if device.type == "cpu" and patch_recurrent_forward(module_copy.get_submodule(name)):
                self.rows_per_batch = ROWS_PER_BATCH
        # Dynamic quantisation derives its scale from the batch, and a deployed device has a batch size of 1.
        self._needs_single_samples = any(
            ".quantized.dynamic." in type(layer).__module__ for layer in module_copy.modules()
        )
        self._set_module(module_copy)

    def _set_module(self, module: nn.Module) -> None:
        self._module = module
        stateless_layers = map(module.get_submodule, self._stateless_names)
        self._shared = self._uncopyable | {id(layer): layer for layer in stateless_layers}

    def clone(self) -> Predictor:
        if id(self._module) in self._shared:
            return self
        predictor = copy.copy(self)
        predictor._set_module(_copy_unshared(self._module, self._uncopyable))
        return predictor

    def _run_batch(self, batch: Tensor) -> dict[str, Tensor]:
        module = self._module
        if id(module) not in self._shared:
            module = _copy_unshared(module, self._shared)
        try:
            if self._needs_single_samples:
                return run_in_batches(module, batch, self._output_selector, min_batch_size=1, max_batch_size=1)
            output = module(batch)
        except (RuntimeError, IndexError, ValueError, AssertionError) as error:
            hint = _explain_shape_error(module, batch, features_first=self._features_first)
            if hint:
                raise SensorRobustError(
                    f"The network cannot take inputs of shape {tuple(batch.shape)}: {summarise_error(error)}. {hint}"
                ) from error
            raise
        return self._output_selector.extract_outputs(output, batch.shape)


def _copy_unshared(module: nn.Module, shared: Mapping[int, object]) -> Any:
    """Deep-copy `module`, except for the objects in `shared`, which is keyed by `id`."""
    # Each layer has about a dozen empty hook dicts. Putting new ones in the memo is faster than `deepcopy`.
    values = (value for layer in module.modules() if id(layer) not in shared for value in vars(layer).values())
    empty_containers = {
        id(value): type(value)() for value in values if type(value) in (OrderedDict, dict, set) and not value
    }
    return copy.deepcopy(module, {**empty_containers, **shared})


def copy_module(module: nn.Module) -> nn.Module:
    """Deep-copy `module`. Attributes that cannot be copied are shared with the original."""
    with _DetachOnDeepcopy():
        try:
            return _copy_unshared(module, {})
        except Exception:
            return _copy_unshared(module, _find_uncopyable_attributes(module))


class _DetachOnDeepcopy(TorchFunctionMode):
    """Detaches non-leaf tensors, which `deepcopy` rejects. Training and `weight_norm` leave them on a module."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def _find_uncopyable_attributes(module: nn.Module) -> dict[int, object]:
    """Return the attributes that `deepcopy` rejects, such as locks and open files, keyed by `id`."""
    with suppress(Exception):
        _copy_unshared(module, {})
        return {}
    layers = {id(layer): layer for layer in module.modules()}
    values = (value for layer in layers.values() for value in vars(layer).values())
    return {id(value): value for value in values if not _is_copyable(value, layers)}


def _is_copyable(value: object, shared: Mapping[int, object]) -> bool:
    try:
        with _DetachOnDeepcopy():
            copy.deepcopy(value, dict(shared))
    except Exception:
        return False
    return True


def _is_stateless(module: nn.Module) -> bool:
    """Return whether all layers are built in and have no hook or replaced `forward`, so eval mode keeps no state."""
    return all(
        (type(layer).__module__.startswith("torch.nn.modules.") or type(layer) is ReferenceNetwork)
        and not (layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer))
        for layer in module.modules()
    )


def _explain_shape_error(module: nn.Module, batch: Tensor, *, features_first: bool) -> str | None:
    """Return a hint based on the first layer with weights, which is usually the one that reads `batch`."""
    layer = next((layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.RNNBase | nn.Conv1d)), None)
    if layer is None:
        return None
    subject = f"Its first layer, {type(layer).__name__},"
    size_attributes = ("in_features", "input_size", "in_channels")
    input_size = next(getattr(layer, name) for name in size_attributes if hasattr(layer, name))
    feature_count = batch.shape[1 if features_first else -1]
    if batch.ndim == 2 and not isinstance(layer, nn.Linear):
        return f"{subject} expects sequences: set `window` in [model], or --sensor-model-window."
    if batch.ndim == 3 and isinstance(layer, nn.Linear) and input_size == batch[0].numel():
        return f"{subject} takes a flattened window: start the network with nn.Flatten()."
    if input_size != feature_count:
        return (
            f"{subject} takes {input_size} features, got {feature_count} from the sensor. Use the `channels`, "
            "`covariates`, `features` and `window` that it was trained on."
        )
    if isinstance(layer, nn.Conv1d) and not features_first:
        return f'{subject} takes (batch, features, window): set layout = "features first" in [model].'
    if features_first and not isinstance(layer, nn.Conv1d):
        return f'{subject} takes the features on the last axis, got layout = "features first": remove `layout`.'
    if isinstance(layer, nn.RNNBase) and not layer.batch_first:
        return (
            f"{subject} has batch_first=False, but inputs have shape (batch, window, features). Use batch_first=True."
        )
    return None
