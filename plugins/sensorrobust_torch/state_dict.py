"""Find the state dict in a checkpoint that matches a network, and load it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pytest_sensorrobust.plugin_api import SensorRobustError, errors_from

from .modules import copy_module

_KeyPath = tuple[str, ...]
_WRAPPER_NAMES = {"module", "_orig_mod"}  # DataParallel and torch.compile add these, at any depth.
_MAX_DEPTH = 8
_MAX_NAMES_SHOWN = 4


@dataclass(frozen=True)
class _Container:
    """One dict, list or module in a checkpoint, and its path from the root."""

    path: _KeyPath
    values: Mapping[Any, Any]

    @property
    def tensors(self) -> dict[str, Tensor]:
        return {str(key): value for key, value in self.values.items() if isinstance(value, Tensor)}


@dataclass(frozen=True)
class _Match:
    """The keys of a container that match the network's keys under one prefix."""

    container: _Container
    prefix: _KeyPath
    saved_keys: dict[str, str]  # By the network's key.

    @property
    def label(self) -> str:
        return repr(".".join(self.container.path + self.prefix) or "the top level")

    def get_value(self, network_key: str) -> Any:
        return self.container.values[self.saved_keys[network_key]]


def contains_weights(contents: object) -> bool:
    """Return whether `contents` is a mapping, list or tuple with tensors or modules at any depth."""
    if not isinstance(contents, Mapping | list | tuple):
        return False
    return any(container.tensors for container in _iterate_containers(contents))


def load_network(contents: Any, factory: Callable[[], Any] | None, source_name: str) -> nn.Module:
    """Return the network that `factory` builds, or else the one in `contents`, with the weights from `contents`."""
    containers = list(_iterate_containers(contents))
    network = _build_network(containers, factory, source_name)
    expected_state = network.state_dict()
    matches = _find_matches(containers, network)
    if not matches:
        missing_keys, unexpected_keys = _find_unmatched_keys(expected_state, _select_largest_state_dict(containers))
        raise _build_key_mismatch_error(source_name, missing_keys, unexpected_keys)
    _validate_unique_weights(matches, containers, network, source_name)
    best_match = max(matches, key=lambda match: len(match.saved_keys))
    used_keys = {
        key for match in matches if match.container is best_match.container for key in match.saved_keys.values()
    }
    missing_keys = [key for key in expected_state if key not in best_match.saved_keys]
    # Unused tensors mean that the trained network had more layers than the one that was built.
    unexpected_keys = [key for key in best_match.container.tensors if key not in used_keys]
    if missing_keys or unexpected_keys:
        raise _build_key_mismatch_error(source_name, missing_keys, unexpected_keys)
    state = {key: best_match.get_value(key) for key in best_match.saved_keys}
    _validate_shapes(state, expected_state, source_name)
    if all(state[key].dtype == torch.float64 for key, _ in network.named_parameters()):
        network.double()
    network.load_state_dict(state)
    return network


def _iterate_containers(value: Any, path: _KeyPath = ()) -> Iterator[_Container]:
    if isinstance(value, nn.Module):
        yield _Container(path, value.state_dict())
    elif isinstance(value, Mapping | list | tuple) and len(path) < _MAX_DEPTH:
        values = value if isinstance(value, Mapping) else dict(enumerate(value))
        yield _Container(path, values)
        for key, child in values.items():
            yield from _iterate_containers(child, (*path, str(key)))


def _select_largest_state_dict(containers: list[_Container]) -> dict[str, Tensor]:
    return max((container.tensors for container in containers), key=len)


def _build_network(containers: list[_Container], factory: Callable[[], Any] | None, source_name: str) -> nn.Module:
    if factory is None:
        network = _find_saved_network(containers, source_name)
    else:
        with errors_from("The factory", "It is called with `factory_args` only, and must return the network."):
            network = factory()
    if not isinstance(network, nn.Module):
        raise SensorRobustError(f"`factory` must return a torch.nn.Module, got {type(network).__name__}.")
    # A factory may return the same module twice, or one that the caller still uses.
    return copy_module(network)


def _find_saved_network(containers: list[_Container], source_name: str) -> nn.Module:
    """Return the only module with parameters in `containers`."""
    modules = (value for container in containers for value in container.values.values() if isinstance(value, nn.Module))
    networks = {id(module): module for module in modules if next(module.parameters(), None) is not None}
    if len(networks) > 1:
        raise SensorRobustError(
            f"{source_name} holds {len(networks)} networks, expected 1. Save the one to deploy in a separate file."
        )
    if not networks:
        shapes = [f"{key} {tuple(tensor.shape)}" for key, tensor in _select_largest_state_dict(containers).items()]
        raise SensorRobustError(
            f"{source_name} holds weights only ({_format_names(shapes)}), which do not define the architecture. "
            'Specify the function or class that builds the network: factory = "module:name" in [model], '
            "--sensor-model-factory for pytest, or --factory for `sensorrobust inspect`."
        )
    return next(iter(networks.values()))


def _normalise_key(key: str) -> _KeyPath:
    """Split a state dict `key` at its dots, without wrapper names."""
    # The two implementations of weight_norm store the same pair of tensors under different names.
    key = re.sub(r"parametrizations\.(\w+)\.original([01])$", lambda match: f"{match[1]}_{'gv'[int(match[2])]}", key)
    *module_names, tensor_name = key.split(".")
    return (*(name for name in module_names if name not in _WRAPPER_NAMES), tensor_name)


def _has_suffix(path: _KeyPath, suffix: _KeyPath) -> bool:
    return path[-len(suffix) :] == suffix


def _find_matches(containers: list[_Container], network: nn.Module) -> list[_Match]:
    """Return a match for every prefix under which all parameters of `network` were saved."""
    paths = {key: _normalise_key(key) for key in network.state_dict()}
    required_keys = [key for key, _ in network.named_parameters()] or list(paths)
    if not required_keys:
        return []
    while True:
        matches = [match for container in containers for match in _match_container(container, paths, required_keys)]
        if matches:
            return matches
        # The factory may wrap the trained network, for example to reorder axes, which adds a common prefix.
        if len({path[0] for path in paths.values()}) > 1 or min(map(len, paths.values())) == 1:
            return []
        paths = {key: path[1:] for key, path in paths.items()}


def _match_container(container: _Container, paths: dict[str, _KeyPath], required_keys: list[str]) -> Iterator[_Match]:
    key_by_path = {_normalise_key(key): key for key in container.values if isinstance(key, str)}
    first_path = paths[required_keys[0]]
    for saved_path in key_by_path:
        if not _has_suffix(saved_path, first_path):
            continue
        prefix = saved_path[: -len(first_path)]
        saved_keys = {key: key_by_path[prefix + path] for key, path in paths.items() if prefix + path in key_by_path}
        if all(isinstance(container.values.get(saved_keys.get(key)), Tensor) for key in required_keys):
            yield _Match(container, prefix, saved_keys)


def _find_unmatched_keys(
    expected_state: Mapping[str, Any], saved_state: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """Return the missing and the unexpected keys of `saved_state`, whose keys may have any prefix."""
    matched_keys = set()
    matched_saved_keys = set()
    for key in expected_state:
        for saved_key in saved_state:
            if _has_suffix(_normalise_key(saved_key), _normalise_key(key)):
                matched_keys.add(key)
                matched_saved_keys.add(saved_key)
    missing_keys = [key for key in expected_state if key not in matched_keys]
    unexpected_keys = [key for key in saved_state if key not in matched_saved_keys]
    return missing_keys, unexpected_keys


def _validate_unique_weights(
    matches: list[_Match], containers: list[_Container], network: nn.Module, source_name: str
) -> None:
    """Raise if the checkpoint has several different sets of weights, such as the last and the averaged ones."""
    first_match, *other_matches = matches
    saved_tensors = first_match.container.tensors
    state = {
        key: saved_tensors[saved_key] for key, saved_key in first_match.saved_keys.items() if saved_key in saved_tensors
    }
    conflicting_labels = []
    for match in other_matches:
        common_keys = state.keys() & match.saved_keys.keys()
        if not all(_are_tensors_equal(state[key], match.get_value(key)) for key in common_keys):
            conflicting_labels.append(match.label)
    # Some weight-averaging libraries save the parameters as a list without names.
    parameters = [state[key] for key, _ in network.named_parameters()]
    parameter_shapes = [parameter.shape for parameter in parameters]
    for container in containers:
        tensors = list(container.tensors.values())
        is_parameter_list = 0 in container.values and [tensor.shape for tensor in tensors] == parameter_shapes
        if is_parameter_list and not all(map(_are_tensors_equal, tensors, parameters)):
            conflicting_labels.append(repr(".".join(container.path)))
    if conflicting_labels:
        labels = ", ".join([first_match.label, *conflicting_labels])
        raise SensorRobustError(
            f"{source_name} holds several sets of weights that match the network: {labels}. Save the one to deploy in "
            "a separate file, with torch.save(checkpoint[KEY], PATH)."
        )


def _validate_shapes(state: Mapping[str, Any], expected_state: Mapping[str, Any], source_name: str) -> None:
    for key, expected in expected_state.items():
        if isinstance(expected, Tensor) and not nn.parameter.is_lazy(expected) and expected.shape != state[key].shape:
            raise SensorRobustError(
                f"{key} has shape {tuple(state[key].shape)} in {source_name}, and {tuple(expected.shape)} in the "
                "factory's network. Build it with the sizes used in training; `factory_args` passes them."
            )


def _are_tensors_equal(left: Tensor, right: Tensor) -> bool:
    return left.dtype == right.dtype and torch.equal(left.cpu(), right.cpu())


def _build_key_mismatch_error(
    source_name: str, missing_keys: list[str], unexpected_keys: list[str]
) -> SensorRobustError:
    details = []
    if missing_keys:
        details.append(f"missing keys {_format_names(missing_keys)}")
    if unexpected_keys:
        details.append(f"unexpected keys {_format_names(unexpected_keys)}")
    return SensorRobustError(
        f"{source_name} does not fit the factory's network: {'; '.join(details)}. Build the same layers, with the same "
        "names, as in training."
    )


def _format_names(names: list[str]) -> str:
    text = ", ".join(names[:_MAX_NAMES_SHOWN])
    if len(names) > _MAX_NAMES_SHOWN:
        text += f" and {len(names) - _MAX_NAMES_SHOWN} more"
    return text
