"""Rewrite a graph where ONNX Runtime's kernels would not compute what the ONNX specification defines."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import TensorProto
from onnx.helper import make_node

from pytest_sensorrobust.plugin_api import SensorRobustError

from .messages import iterate_messages

_MIN_SEQUENCE_OPSET = 11
_NAME_PREFIX = "sensorrobust/"
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")

# For each integer matrix product: the input indices of the activation and its zero point, then of each weight and its.
_OPERAND_INDICES = {
    "MatMulInteger": [(0, 2), (1, 3)],
    "ConvInteger": [(0, 2), (1, 3)],
    "QLinearMatMul": [(0, 2), (3, 5)],
    "QLinearConv": [(0, 2), (3, 5)],
    "QGemm": [(0, 2), (3, 5)],
    "QAttention": [(0, 6), (1, 7)],
    "MatMulIntegerToFloat": [(0, 4), (1, 5)],
    "DynamicQuantizeMatMul": [(0, 0), (1, 3)],
    "DynamicQuantizeLSTM": [(0, 0), (1, 9), (2, 11)],
}


def rewrite_model(model: Any) -> Any | None:
    """Return a copy of `model` without uint8 × int8 products and with float16 rounding, or None if it needs neither."""
    nodes = list(iterate_messages(model, onnx.NodeProto))
    has_float16 = _has_float16(model)
    if not has_float16 and not any(node.op_type in _OPERAND_INDICES for node in nodes):
        return None
    model = onnx.inliner.inline_local_functions(model)
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    if has_float16 and opset < _MIN_SEQUENCE_OPSET:
        model = onnx.version_converter.convert_version(model, _MIN_SEQUENCE_OPSET)
    model = onnx.shape_inference.infer_shapes(model)
    _GraphRewriter(rounds_float16=has_float16).rewrite_graph(model.graph, {})
    return model


def _has_float16(model: Any) -> bool:
    element_types = {tensor.data_type for tensor in iterate_messages(model, TensorProto)}
    element_types |= {tensor_info.type.tensor_type.elem_type for tensor_info in model.graph.input}
    attributes = iterate_messages(model, onnx.AttributeProto)
    element_types |= {attribute.i for attribute in attributes if attribute.name in _TYPE_ATTRIBUTES}
    return TensorProto.FLOAT16 in element_types


def _get_element_types(graph: Any) -> dict[str, int]:
    """Return the element type of each value whose type is known. It is UNDEFINED for a sequence or a map."""
    element_types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    for value_info in (*graph.input, *graph.output, *graph.value_info):
        element_type = value_info.type.tensor_type.elem_type
        if element_type or value_info.type.WhichOneof("value") not in (None, "tensor_type"):
            element_types[value_info.name] = element_type
    return element_types


def _get_operand_type(node: Any, indices: tuple[int, int], element_types: dict[str, int]) -> int | None:
    """Return the type of an operand, which is also that of its zero point, or None if neither is known."""
    names = [node.input[index] for index in indices if index < len(node.input)]
    return next((element_types[name] for name in names if name in element_types), None)


class _GraphRewriter:
    """Inserts nodes into a graph and its subgraphs, in place."""

    def __init__(self, *, rounds_float16: bool) -> None:
        self._rounds_float16 = rounds_float16
        self._names = (f"{_NAME_PREFIX}{index}" for index in itertools.count())

    def rewrite_graph(self, graph: Any, outer_types: dict[str, int]) -> None:
        element_types = outer_types | _get_element_types(graph)
        nodes: list[Any] = []
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self.rewrite_graph(attribute.g, element_types)
            nodes += self._convert_signed_weights(node, element_types)
            nodes.append(node)
            if self._rounds_float16 and node.op_type != "Constant":
                nodes += self._round_outputs(node, element_types)
        rewritten_graph = onnx.GraphProto(node=nodes)
        graph.ClearField("node")
        graph.node.extend(rewritten_graph.node)

    def _convert_signed_weights(self, node: Any, element_types: dict[str, int]) -> Iterator[Any]:
        """Yield nodes that add 128 to the int8 weights of `node` and to their zero points, and connect them.

        On x86 without VNNI, the uint8 × int8 kernels saturate at 16 bits; the uint8 × uint8 kernels are exact.
        The option `session.x64quantprecision` does the same, but skips QLinearMatMul from opset 21, and cannot load a
        graph with shared weights or int8 activations.
        """
        if node.op_type not in _OPERAND_INDICES:
            return
        activation_indices, *weight_operands = _OPERAND_INDICES[node.op_type]
        if _get_operand_type(node, activation_indices, element_types) == TensorProto.INT8:
            return
        for weight_indices in weight_operands:
            weight_type = _get_operand_type(node, weight_indices, element_types)
            if weight_type is None:
                raise SensorRobustError(
                    f"The type of {node.input[weight_indices[0]]!r}, an operand of {node.op_type}, cannot be inferred, "
                    "and an int8 operand would overflow on some CPUs. Export it with a constant zero point."
                )
            if weight_type != TensorProto.INT8:
                continue
            node.input.extend([""] * (max(weight_indices) + 1 - len(node.input)))
            for index in weight_indices:
                yield from self._convert_input_to_uint8(node, index)

    def _convert_input_to_uint8(self, node: Any, index: int) -> Iterator[Any]:
        offset, widened, shifted, unsigned = itertools.islice(self._names, 4)
        if node.input[index]:
            yield _make_constant(offset, np.int32(128))
            yield make_node("Cast", [node.input[index]], [widened], to=TensorProto.INT32)
            yield make_node("Add", [widened, offset], [shifted])
            yield make_node("Cast", [shifted], [unsigned], to=TensorProto.UINT8)
        else:  # An omitted zero point is 0.
            yield _make_constant(unsigned, np.uint8(128))
        node.input[index] = unsigned

    def _round_outputs(self, node: Any, element_types: dict[str, int]) -> Iterator[Any]:
        """Yield nodes that pass each output of `node` that may be float16 through a sequence, and connect them.

        ONNX Runtime computes float16 operators in float32, and removes the casts between them, even explicit ones.
        It does store a sequence's elements in their declared type.
        """
        for index, name in enumerate(node.output):
            if name and element_types.get(name, TensorProto.FLOAT16) == TensorProto.FLOAT16:
                unrounded, sequence, position = itertools.islice(self._names, 3)
                node.output[index] = unrounded
                yield make_node("SequenceConstruct", [unrounded], [sequence])
                yield _make_constant(position, np.int64(0))
                yield make_node("SequenceAt", [sequence, position], [name])


def _make_constant(name: str, value: np.generic) -> Any:
    return make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(np.asarray(value)))
