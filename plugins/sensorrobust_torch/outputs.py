"""Find the role of each tensor that a network returns, and skip its recurrent state."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pytest_sensorrobust.plugin_api import OUTPUT_ROLES, ModelRequest, SensorRobustError, assign_output_roles

SINGLE_OUTPUT = "output"
"""Replaces the role of a network's only output, whose columns the engine divides among `output_roles`."""
_AUXILIARY_ROLES = ("lower", "upper", "fault")


class _Output(NamedTuple):
    name: str
    """The dict key or the field name, or "" for an element of a plain tuple."""
    value: object
    is_nested: bool = False

    @property
    def has_role_name(self) -> bool:
        return self.name.casefold() in OUTPUT_ROLES


class OutputSelector:
    """Selects once for each structure of outputs, since in a sequence of one row a state has an output's shape."""

    def __init__(self, request: ModelRequest) -> None:
        self._output_roles = request.output_roles or ()
        self._time_axis = None
        if request.window == "full":
            self._time_axis = 2 if request.features_first else 1
        self._indices_by_structure: dict[object, dict[str, int]] = {}

    def extract_outputs(self, value: object, input_shape: Sequence[int]) -> dict[str, Tensor]:
        """Return the tensors in `value`, the network's result for a batch of `input_shape`, by role."""
        tensors = self._select_tensors(value, input_shape)
        return {role: _move_batch_axis_first(tensor, input_shape[0]) for role, tensor in tensors.items()}

    def find_roles(self, value: object, input_shape: Sequence[int]) -> dict[int, str]:
        """Return the role of each tensor in `value` that has one, keyed by `id`."""
        tensors = self._select_tensors(value, input_shape)
        return {id(tensor): "prediction" if role == SINGLE_OUTPUT else role for role, tensor in tensors.items()}

    def _select_tensors(self, value: object, input_shape: Sequence[int]) -> dict[str, Tensor]:
        if isinstance(value, Tensor):
            return {SINGLE_OUTPUT: value}
        outputs = list(_flatten_outputs(value))
        tensors = {index: output.value for index, output in enumerate(outputs) if isinstance(output.value, Tensor)}
        structure = tuple((output.name, getattr(output.value, "ndim", None)) for output in outputs)
        if structure not in self._indices_by_structure:
            self._indices_by_structure[structure] = self._assign_roles(outputs, tensors, input_shape)
        return {role: tensors[index] for role, index in self._indices_by_structure[structure].items()}

    def _assign_roles(
        self, outputs: list[_Output], tensors: dict[int, Tensor], input_shape: Sequence[int]
    ) -> dict[str, int]:
        for output in outputs:
            is_flag = isinstance(output.value, bool | np.bool_)
            if is_flag or (output.has_role_name and not isinstance(output.value, Tensor | None)):
                raise SensorRobustError(
                    f"The network's `{output.name or 'output'}` must be a tensor with one row for each sample, got a "
                    f"{type(output.value).__name__}."
                )
        indices = self._list_value_indices(outputs, tensors, input_shape)
        index_by_role = assign_output_roles(
            [outputs[index].name for index in indices],
            self._output_roles,
            descriptions=[f"{outputs[index].name} {tuple(tensors[index].shape)}".lstrip() for index in indices],
            model_name=f"For {input_shape[0]} samples the network",
        )
        if len(indices) == 1 and "prediction" in index_by_role:
            return {SINGLE_OUTPUT: indices[0]}
        return {role: indices[index] for role, index in index_by_role.items()}

    def _list_value_indices(
        self, outputs: list[_Output], tensors: dict[int, Tensor], input_shape: Sequence[int]
    ) -> list[int]:
        """Return the keys of the `tensors` that are not recurrent state."""
        sample_count = input_shape[0]

        def has_prediction(indices: list[int]) -> bool:
            return any(
                tensors[index].is_floating_point() and outputs[index].name.casefold() not in _AUXILIARY_ROLES
                for index in indices
            )

        table_indices = [index for index, tensor in tensors.items() if self._is_table(tensor, input_shape)]
        top_indices = [index for index in table_indices if outputs[index].has_role_name or not outputs[index].is_nested]
        if not has_prediction(top_indices) and 0 in table_indices:  # As in `(outputs, state)`.
            top_indices.append(0)
        row_count = sample_count * (input_shape[self._time_axis] if self._time_axis else 1)
        value_sizes = {row_count, *(tensors[index].numel() for index in top_indices)}

        def is_value(index: int) -> bool:
            tensor = tensors[index]
            if index in top_indices or outputs[index].has_role_name or tensor.dtype == torch.bool:
                return True
            if not tensor.is_floating_point():
                return tensor.ndim > 0  # A state may count its steps.
            is_batch_first = tensor.shape[:1] in ((sample_count,), (row_count,))
            return is_batch_first and tensor.numel() in value_sizes

        indices = list(filter(is_value, tensors))
        # A head on a recurrent layer's final state has the shape of a state with one unit.
        head_indices = [index for index in tensors if index in indices or tensors[index].shape == (1, sample_count, 1)]
        if len(head_indices) == len(self._output_roles) > 1:
            return head_indices
        if has_prediction(indices):
            return indices
        # A tensor with three axes may then be the prediction, and the others its flags.
        outer_indices = [index for index in tensors if not outputs[index].is_nested] or list(tensors)
        if not indices:
            return outer_indices
        return sorted({*indices, outer_indices[0], *(index for index in head_indices if index in outer_indices)})

    def _is_table(self, tensor: Tensor, input_shape: Sequence[int]) -> bool:
        """A recurrent layer's final state has three axes, and so has its output at every step of a window."""
        if tensor.ndim < 3:
            return True
        axis = self._time_axis
        return axis is not None and (tensor.shape[0], tensor.shape[axis]) == (input_shape[0], input_shape[axis])


def _flatten_outputs(value: object, *, is_nested: bool = False) -> Iterator[_Output]:
    for output in _list_elements(value):
        if isinstance(output.value, Mapping | tuple | list) and not output.has_role_name:
            yield from _flatten_outputs(output.value, is_nested=True)
        else:
            yield output._replace(is_nested=is_nested)


def _list_elements(value: object) -> list[_Output]:
    """Return the elements of a container, or else `value` alone."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return [_Output(str(key), _convert_array(element)) for key, element in value.items()]
    elements = value if isinstance(value, tuple | list) else [value]
    return [_Output("", _convert_array(element)) for element in elements]


def _convert_array(element: object) -> object:
    is_number_list = isinstance(element, list) and element and isinstance(element[0], int | float | np.bool_)
    if is_number_list or isinstance(element, np.ndarray):
        return torch.as_tensor(element)
    return element


def _move_batch_axis_first(tensor: Tensor, sample_count: int) -> Tensor:
    # A head on a recurrent layer's final state leaves a layer axis of size 1 before the batch axis.
    if tensor.ndim == 3 and tensor.shape[:2] == (1, sample_count) and sample_count > 1:
        return tensor[0]
    return torch.atleast_1d(tensor)
