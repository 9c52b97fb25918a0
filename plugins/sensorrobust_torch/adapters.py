"""Select the predictor for a torch object."""

import sys
import warnings

import torch
from torch import nn

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor

from .base import resolve_device
from .exported import ExportedPredictor, build_program_module
from .modules import ModulePredictor
from .reference import ReferenceNetwork
from .state_dict import contains_weights, load_network


def adapt_torch_object(model: object, request: ModelRequest) -> Predictor | None:
    """Wrap a module, an exported program, or a state dict. Return None for anything else."""
    with warnings.catch_warnings(action="ignore"):  # Torch's internal warnings would fail under `-W error`.
        if contains_weights(model):
            model = load_network(model, request.factory, "The checkpoint")
        if isinstance(model, torch.export.ExportedProgram):
            model = build_program_module(model)
        if not isinstance(model, nn.Module):
            return None
        if isinstance(model, torch.fx.GraphModule) and hasattr(model, "range_constraints"):
            return ExportedPredictor(model, resolve_device(request.device), request)
        predictor = ModulePredictor(_unwrap_module(model), resolve_device(request.device), request)
    if isinstance(model, ReferenceNetwork):
        predictor.kind = f"reference {model.architecture.upper()}"
        predictor.window, predictor.feature_names = model.window, model.feature_names
    return predictor


def _unwrap_module(module: nn.Module) -> nn.Module:
    """Remove `torch.compile`, which would recompile for each copy, and `DataParallel`, which selects devices."""
    compiled_type = getattr(sys.modules.get("torch._dynamo"), "OptimizedModule", ())
    if isinstance(module, compiled_type):
        return _unwrap_module(module.get_submodule("_orig_mod"))
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrap_module(module.module)
    return module
