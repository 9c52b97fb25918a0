"""Find the quantisation of a graph's inputs and outputs: in the graph, or else in `[model]`."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx

from pytest_sensorrobust.plugin_api import Quantisation, SensorRobustError

from . import GraphOptions

_Direction = Literal["input", "output"]

# The index of the scale among an operator's inputs. The zero point follows it.
_SCALE_INDICES = {
    "input": {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearMatMul": 1, "QLinearConv": 1, "QGemm": 1},
    "output": {"QuantizeLinear": 1, "QLinearMatMul": 6, "QLinearConv": 6, "QLinearAdd": 6, "QGemm": 7},
}
# These change a tensor's shape or element order, but no value.
_LAYOUT_OPERATORS = {"Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


class _Alias(NamedTuple):
    """A tensor with the values of a graph's input or output."""

    name: str
    column_axis: int | None
    """The axis of the features or gases. None after an operator that may have merged or moved it."""


def find_quantisations(
    graph: Any, path: Path, options: GraphOptions, *, features_first: bool, scaled_output_names: set[str]
) -> dict[str, Quantisation]:
    """Return the quantisation of each input and output of `graph` that has one, keyed by tensor name.

    An integer output outside `scaled_output_names`, such as a flag, needs no scale, and `options` do not apply to it.
    """
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: _read_constant(node) for node in graph.node if node.op_type == "Constant"}
    inputs = [tensor_info for tensor_info in graph.input if tensor_info.name not in constants]
    tensor_infos_by_direction: dict[_Direction, Any] = {"input": inputs, "output": graph.output}
    quantisations: dict[str, Quantisation] = {}
    for direction, tensor_infos in tensor_infos_by_direction.items():
        column_axis = 1 if features_first and direction == "input" else -1
        has_stored_scale = False
        unscaled_infos = []
        for tensor_info in tensor_infos:
            aliases = _find_aliases(tensor_info, direction, column_axis, graph)
            candidates = (
                _read_quantisation(tensor_info, direction, alias, graph, constants, path.parent) for alias in aliases
            )
            if quantisation := next(filter(None, candidates), None):
                quantisations[tensor_info.name] = quantisation
                has_stored_scale = True
            elif _is_integer(_get_dtype(tensor_info)) and (
                direction == "input" or tensor_info.name in scaled_output_names
            ):
                unscaled_infos.append(tensor_info)

        scale, zero_point = getattr(options, f"{direction}_scale"), getattr(options, f"{direction}_zero_point")
        if scale is None and zero_point is None:
            if not all(direction == "output" and _is_label(tensor_info, inputs[0]) for tensor_info in unscaled_infos):
                raise SensorRobustError(
                    f"The {direction} of {path.name} is {_get_dtype(unscaled_infos[0])}, and the graph has no scale "
                    f"for it. Set `{direction}_scale` and `{direction}_zero_point` in [model]: a value is scale × "
                    f"(integer − zero point). For unscaled integers, set {direction}_scale = 1."
                )
            continue
        if not unscaled_infos:
            reason = "has a scale in the graph" if has_stored_scale else "is not an integer tensor"
            raise SensorRobustError(
                f"The {direction} of {path.name} {reason}. Remove `{direction}_scale` and `{direction}_zero_point`."
            )
        _validate_options(direction, scale, zero_point, unscaled_infos)
        for tensor_info in unscaled_infos:
            quantisations[tensor_info.name] = Quantisation(
                scale=np.array(scale), zero_point=np.array(zero_point or 0), dtype=_get_dtype(tensor_info).type
            )
    return quantisations


def _read_constant(node: Any) -> Any:
    """Return the tensor of a Constant node, or None if it is sparse or text."""
    attribute = node.attribute[0]
    if attribute.name == "value":
        return attribute.t
    if attribute.name not in _CONSTANT_DTYPES:
        return None
    value = onnx.helper.get_attribute_value(attribute)
    return onnx.numpy_helper.from_array(np.array(value, _CONSTANT_DTYPES[attribute.name]))


def _is_label(output_info: Any, input_info: Any) -> bool:
    """Return whether an integer output is a class label: int64 always is, and int32 unless the input is integer too."""
    if _is_integer(_get_dtype(input_info)):
        return _get_dtype(output_info).itemsize > 4
    return _get_dtype(output_info).itemsize > 2


def _validate_options(direction: _Direction, scale: Any, zero_point: Any, tensor_infos: list[Any]) -> None:
    """Raise if the `scale` and `zero_point` from `[model]` cannot apply to `tensor_infos`."""
    if scale is None or not np.size(scale) or not (np.isfinite(scale) & np.greater(scale, 0)).all():
        raise SensorRobustError(
            f"`{direction}_scale` must be above 0, got {scale}. Use one number, or a list with one for each column."
        )
    dimensions = _get_dimensions(tensor_infos[0])
    valid_sizes = {1, *(dimension.dim_value for dimension in dimensions[1:])}
    if np.size(scale) not in valid_sizes or np.size(zero_point) not in valid_sizes:
        raise SensorRobustError(
            f"`{direction}_scale` and `{direction}_zero_point` must each be one number, or one for each of the "
            f"{dimensions[-1].dim_value} columns, got sizes {np.size(scale)} and {np.size(zero_point)}."
        )
    if not all(_is_representable(zero_point or 0, _get_dtype(tensor_info)) for tensor_info in tensor_infos):
        raise SensorRobustError(
            f"`{direction}_zero_point` must be in the range of {_get_dtype(tensor_infos[0])}, got {zero_point}. Use "
            f"the zero point that the graph's {direction} was quantised with."
        )


def _is_representable(values: Any, dtype: np.dtype[Any]) -> bool:
    return bool(np.iinfo(dtype).min <= np.min(values) and np.max(values) <= np.iinfo(dtype).max)


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu"


def _get_dimensions(tensor_info: Any) -> Any:
    return tensor_info.type.tensor_type.shape.dim


def _get_dtype(tensor_info: Any) -> np.dtype[Any]:
    element_type = tensor_info.type.tensor_type.elem_type
    if not element_type:
        return np.dtype(object)
    return onnx.helper.tensor_dtype_to_np_dtype(element_type)


def _get_rank(tensor_info: Any) -> int:
    return max(len(_get_dimensions(tensor_info)), 1)


def _find_aliases(tensor_info: Any, direction: _Direction, column_axis: int, graph: Any) -> list[_Alias]:
    """Return the tensor itself and, for a float input, the tensors that `_LAYOUT_OPERATORS` make of it."""
    rank = _get_rank(tensor_info)
    column_axis_by_name: dict[str, int | None] = {tensor_info.name: column_axis % rank}
    if direction == "input" and not _is_integer(_get_dtype(tensor_info)):
        for node in graph.node:  # They are sorted topologically.
            if node.op_type not in _LAYOUT_OPERATORS or node.input[0] not in column_axis_by_name:
                continue
            axis = column_axis_by_name[node.input[0]]
            if node.op_type == "Transpose" and axis is not None:
                permutation = list(node.attribute[0].ints) if node.attribute else list(range(rank))[::-1]
                axis = permutation.index(axis) if len(permutation) == rank else None
            elif node.op_type != "Identity":
                axis = None
            column_axis_by_name[node.output[0]] = axis
    return [_Alias(name, axis) for name, axis in column_axis_by_name.items()]


def _find_scale_inputs(tensor_name: str, direction: _Direction, graph: Any) -> tuple[Any, list[str]] | None:
    """Return the first quantised node that consumes the input or produces the output, and its parameters' names."""
    for node in graph.node:
        scale_index = _SCALE_INDICES[direction].get(node.op_type)
        connected_names = node.input[:1] if direction == "input" else node.output
        if scale_index is not None and tensor_name in connected_names:
            return node, [name for name in node.input[scale_index : scale_index + 2] if name]
    return None


def _read_quantisation(
    tensor_info: Any,
    direction: _Direction,
    alias: _Alias,
    graph: Any,
    constants: dict[str, Any],
    base_directory: Path,
) -> Quantisation | None:
    """Return the quantisation of `alias` in `graph`, if it is constant and either scalar or along its column axis."""
    scale_inputs = _find_scale_inputs(alias.name, direction, graph)
    if scale_inputs is None:
        return None
    node, names = scale_inputs
    if not names or any(constants.get(name) is None for name in names):  # A QGemm with float output has no scale.
        return None
    dtype = _get_dtype(tensor_info)
    if direction == "input" and node.op_type == "QuantizeLinear" and _is_integer(dtype):
        return None  # The scale describes the node's output, not its int32 input.
    scale, *zero_points = (onnx.numpy_helper.to_array(constants[name], str(base_directory)) for name in names)
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    scale_axis = attributes.get("axis", 1)
    is_per_column = scale.ndim <= 1 and scale_axis % _get_rank(tensor_info) == alias.column_axis
    if scale.size > 1 and not is_per_column:
        return None
    zero_point = zero_points[0] if zero_points else 0
    if not _is_integer(dtype):
        # A float input that the graph quantises first saturates too.
        output_dtype = onnx.helper.tensor_dtype_to_np_dtype(attributes.get("output_dtype") or onnx.TensorProto.UINT8)
        dtype = zero_points[0].dtype if zero_points else output_dtype
    if not _is_integer(dtype):
        return None
    return Quantisation(scale=scale, zero_point=zero_point, dtype=dtype.type)
