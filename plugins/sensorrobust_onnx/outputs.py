"""Find the role of each of a graph's outputs, and skip its recurrent state."""

from collections.abc import Collection, Mapping
from typing import Any

from pytest_sensorrobust.plugin_api import OUTPUT_ROLES, ModelRequest, Quantisation, assign_output_roles

from .classifiers import is_label_of_scores
from .tensors import format_tensor_infos, get_state_sizes, list_state_inputs

_LABEL_TYPES = ("tensor(int64)", "tensor(int32)", "tensor(string)")
_LABEL_NAMES = ("label", "labels", "output_label")
SCORE_ROLES = ("probabilities", "logits")
_AUXILIARY_ROLES = ("lower", "upper", "fault")


def list_value_outputs(session: Any, request: ModelRequest) -> list[Any]:
    """Return the outputs that are not recurrent state. One that is named after a role never is."""
    input_infos = session.get_inputs()
    state_sizes = [get_state_sizes(state_info) for state_info in list_state_inputs(session)]
    output_infos = [
        output_info
        for output_info in session.get_outputs()
        if _has_role_name(output_info) or len(output_info.shape) != 3 or get_state_sizes(output_info) not in state_sizes
    ]
    input_shape = input_infos[0].shape
    column_counts = [[1], *(output_info.shape[1:] for output_info in output_infos if len(output_info.shape) == 2)]

    def is_value(output_info: Any) -> bool:
        shape = output_info.shape
        if len(shape) < 3 or _has_role_name(output_info) or output_info.type in (*_LABEL_TYPES, "tensor(bool)"):
            return True
        if request.window == "full" and _has_time_axis(shape, input_shape, 2 if request.features_first else 1):
            return True
        sample_shape = [size for size in shape[1:] if size != 1] or [1]
        return _is_batch_first(shape, input_shape) and sample_shape in column_counts

    value_infos = list(filter(is_value, output_infos))
    # A head on a recurrent layer's final state has the shape of a state with one unit.
    head_infos = [info for info in output_infos if is_value(info) or get_state_sizes(info) == [1, 1]]
    if len(head_infos) == len(request.output_roles or ()) > 1:
        return head_infos
    # A 3-D output is a state only if another one can be the prediction. A flag cannot, and an integer may be a flag.
    types = {info.type for info in value_infos if info.name.casefold() not in _AUXILIARY_ROLES} - {"tensor(bool)"}
    may_be_flag = types <= set(_LABEL_TYPES) and len(output_infos) - len(value_infos) == 1
    if types and not may_be_flag:
        return value_infos
    return value_infos if len(value_infos) == len(request.output_roles or ()) > 1 else output_infos


def _has_role_name(output_info: Any) -> bool:
    return output_info.name.casefold() in OUTPUT_ROLES


def _has_time_axis(shape: list[Any], input_shape: list[Any], time_axis: int) -> bool:
    """An exporter may give the axes of an output other symbols than those of the input."""
    if len(input_shape) != 3:
        return False
    if shape[time_axis] == input_shape[time_axis] and shape[time_axis] is not None:
        return True
    return _is_batch_first(shape, input_shape) and not isinstance(shape[time_axis], int)


def _is_batch_first(shape: list[Any], input_shape: list[Any]) -> bool:
    return shape[:1] == input_shape[:1] or not isinstance(shape[0], int)


def is_label_output(output_info: Any, quantised_names: Collection[str]) -> bool:
    return output_info.type in _LABEL_TYPES and output_info.name not in quantised_names


def is_map_output(output_info: Any) -> bool:
    """Return whether the output is a ZipMap's, with a dict of scores by label for each row."""
    return bool(output_info.type.startswith("seq(map("))


def select_outputs(graph: Any, output_infos: list[Any], output_roles: tuple[str, ...] | None) -> dict[str, Any]:
    """Return the output with each role."""
    role_by_name = _find_classifier_roles(graph, output_infos)
    names = [role_by_name.get(output_info.name, output_info.name) for output_info in output_infos]
    descriptions = [format_tensor_infos([output_info]) for output_info in output_infos]
    index_by_role = assign_output_roles(names, output_roles, descriptions=descriptions, model_name="The ONNX graph")
    return {role: output_infos[index] for role, index in index_by_role.items()}


def _find_classifier_roles(graph: Any, output_infos: list[Any]) -> dict[str, str]:
    """Return the roles of a label and its scores by output name, if its name or `graph` shows that it is a label."""
    role_by_name = {info.name: "probabilities" for info in output_infos if is_map_output(info)}
    candidate_infos = [info for info in output_infos if info.name.casefold() not in _AUXILIARY_ROLES]
    score_infos = [info for info in candidate_infos if info.name.casefold() in SCORE_ROLES or is_map_output(info)]
    score_infos = score_infos or list(filter(_has_class_axis, candidate_infos))
    pairs = [
        (label_info, score_info)
        for label_info in candidate_infos
        for score_info in score_infos
        if label_info.type in _LABEL_TYPES and label_info is not score_info
        if label_info.name.casefold() in _LABEL_NAMES or is_label_of_scores(graph, label_info.name, score_info.name)
    ]
    if len(pairs) == 1:
        label_info, score_info = pairs[0]
        role_by_name |= {label_info.name: "prediction", score_info.name: "probabilities"}
    return {name: role for name, role in role_by_name.items() if name.casefold() not in OUTPUT_ROLES}


def _has_class_axis(output_info: Any) -> bool:
    is_numeric = output_info.type not in (*_LABEL_TYPES, "tensor(bool)")
    return is_numeric and len(output_info.shape) == 2 and output_info.shape[1] != 1


def describe_outputs(
    output_infos: list[Any], info_by_role: Mapping[str, Any], quantisations: Mapping[str, Quantisation]
) -> str:
    """Return a line for each output, with its role and its quantisation."""
    role_by_name = {output_info.name: role for role, output_info in info_by_role.items()}
    lines = []
    for output_info in output_infos:
        line = f"{role_by_name.get(output_info.name, 'unused')}: {format_tensor_infos([output_info])}"
        if output_info.name in quantisations:
            line += f", quantised as {quantisations[output_info.name]}"
        lines.append(line)
    return "\n".join(lines)
