"""Find the name, the order and the role of each output of a TFLite model."""

import re
from typing import Any

from pytest_sensorrobust.plugin_api import assign_output_roles

from .interpreters import format_tensor, read_quantisation

_NUMBERED_NAME_PATTERN = re.compile(r"(?P<stem>.*?)(?:[_:](?P<number>\d+))?", re.DOTALL)


def list_outputs(model: Any, interpreter: Any) -> list[Any]:
    """Return the details of each output, with the names and the order of the signature, if there is one.

    The converter shuffles the output tensors. It sorts the signature as text, which puts output_10 before output_2.
    """
    outputs: list[Any] = interpreter.get_output_details()
    details_by_index = {details["index"]: details for details in outputs}
    for signature in model.signatureDefs or ():
        entries = signature.outputs or ()
        if signature.subgraphIndex == 0 and {entry.tensorIndex for entry in entries} == details_by_index.keys():
            outputs = [details_by_index[entry.tensorIndex] | {"name": entry.name.decode()} for entry in entries]
            break
    if len({_split_name(details["name"])[0] for details in outputs}) == 1:
        outputs.sort(key=lambda details: _split_name(details["name"])[1])
    return outputs


def _split_name(name: str) -> tuple[str, int]:
    """Split a name such as "output_1" or "StatefulPartitionedCall:1" into its stem and its number."""
    match = _NUMBERED_NAME_PATTERN.fullmatch(name)
    assert match is not None
    return match["stem"], int(match["number"] or 0)


def select_outputs(outputs: list[Any], output_roles: tuple[str, ...] | None, file_name: str) -> dict[str, Any]:
    """Return the output with each role."""
    names, descriptions = [details["name"] for details in outputs], list(map(_format_output, outputs))
    index_by_role = assign_output_roles(names, output_roles, descriptions=descriptions, model_name=file_name)
    return {role: outputs[index] for role, index in index_by_role.items()}


def describe_outputs(outputs: list[Any], details_by_role: dict[str, Any]) -> str:
    """Return a line for each output, with its role and its quantisation."""
    role_by_name = {details["name"]: role for role, details in details_by_role.items()}
    lines = []
    for details in outputs:
        line = f"{role_by_name.get(details['name'], 'unused')}: {_format_output(details)}"
        if quantisation := read_quantisation(details):
            line += f", quantised as {quantisation}"
        lines.append(line)
    return "\n".join(lines)


def _format_output(details: Any) -> str:
    return f"{details['name']} ({format_tensor(details)})"
