"""Load a TFLite file, and detect its state storage and its quantisation."""

from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, Quantisation, SensorRobustError, errors_from

from .interpreters import LitePredictor, StateStorage, create_interpreter, format_tensor, read_quantisation
from .outputs import describe_outputs, list_outputs, select_outputs

_BUILTIN_OPERATORS_HINT = (
    "Convert it with built-in operators only. A Keras recurrent layer needs `unroll=True` for that."
)
# These change a tensor's shape or element order, but no value.
_LAYOUT_OPERATORS = {
    schema.BuiltinOperator.RESHAPE,
    schema.BuiltinOperator.TRANSPOSE,
    schema.BuiltinOperator.SQUEEZE,
    schema.BuiltinOperator.EXPAND_DIMS,
}


def load_tflite(path: Path, request: ModelRequest) -> Predictor:
    """Load the model at `path`. It needs trust, because LiteRT's developers advise treating a model as a program."""
    request.require_cpu("A TFLite model")
    content = path.read_bytes()
    if content[4:8] != b"TFL3":
        raise SensorRobustError(f"{path.name} is not a TFLite file. Check its name, or convert the model again.")
    request.require_trust(path, "a TFLite model")
    Interpreter(model_content=content)  # Verifies the flatbuffer, which the schema reader does not do.
    model = schema.ModelT.InitFromPackedBuf(content)
    resolver_type = _select_resolver_type(model)
    with errors_from(f"LiteRT cannot run {path.name}: it", _BUILTIN_OPERATORS_HINT):
        interpreter = create_interpreter(content, resolver_type)
    inputs, outputs = interpreter.get_input_details(), list_outputs(model, interpreter)
    if len(inputs) != 1 or len(inputs[0]["shape"]) not in (2, 3):
        raise SensorRobustError(
            f"{path.name} takes {', '.join(map(format_tensor, inputs))}. Convert it with one input, of shape (batch, "
            "features) or (batch, window, features)."
        )
    details_by_role = select_outputs(outputs, request.output_roles, path.name)
    predictor = LitePredictor(content, resolver_type, inputs[0], details_by_role, _detect_state_storage(model), request)
    predictor.has_single_output = len(outputs) == 1
    predictor.inputs = format_tensor(inputs[0])
    if len(outputs) == 1:
        predictor.outputs, predictor.output_quantisation = format_tensor(outputs[0]), read_quantisation(outputs[0])
    else:
        predictor.outputs = describe_outputs(outputs, details_by_role)
    predictor.input_quantisation = read_quantisation(inputs[0]) or _find_internal_quantisation(model, interpreter)
    return predictor


def _get_builtin_code(model: Any, opcode_index: int) -> int:
    operator_code = model.operatorCodes[opcode_index]
    return max(operator_code.builtinCode, operator_code.deprecatedBuiltinCode)


def _select_resolver_type(model: Any) -> OpResolverType:
    """Select the reference kernels if an operator has a quantised output: the optimised ones round differently."""
    for graph in model.subgraphs:
        for operator in graph.operators or ():
            quantisations = (graph.tensors[index].quantization for index in operator.outputs)
            if any(quantisation and quantisation.scale is not None for quantisation in quantisations):
                return OpResolverType.BUILTIN_REF
    return OpResolverType.AUTO


def _detect_state_storage(model: Any) -> StateStorage:
    builtin_codes = (_get_builtin_code(model, index) for index in range(len(model.operatorCodes or ())))
    if schema.BuiltinOperator.VAR_HANDLE in builtin_codes:
        return StateStorage.RESOURCES
    if any(tensor.isVariable for graph in model.subgraphs for tensor in graph.tensors):
        return StateStorage.TENSORS
    return StateStorage.NONE


def _find_internal_quantisation(model: Any, interpreter: Any) -> Quantisation | None:
    """Return the quantisation that a QUANTIZE operator applies to a float input, in any shape, or None."""
    graph = model.subgraphs[0]
    input_aliases = {graph.inputs[0]}
    for operator in graph.operators or ():  # They are stored in execution order.
        if operator.inputs is None or input_aliases.isdisjoint(operator.inputs[:1]):
            continue
        builtin_code = _get_builtin_code(model, operator.opcodeIndex)
        if builtin_code == schema.BuiltinOperator.QUANTIZE:
            tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
            return read_quantisation(tensors[operator.outputs[0]])
        if builtin_code in _LAYOUT_OPERATORS:
            input_aliases.add(operator.outputs[0])
    return None
