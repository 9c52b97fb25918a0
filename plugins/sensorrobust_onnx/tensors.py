"""Read the types and shapes of a session's inputs and outputs."""

from typing import Any

import numpy as np

FLOAT_DTYPES: dict[str, Any] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
}


def get_static_shape(tensor_info: Any) -> list[int | None]:
    """Return the shape of `tensor_info`, with None for each dynamic axis."""
    return [size if isinstance(size, int) and size > 0 else None for size in tensor_info.shape]


def get_state_sizes(tensor_info: Any) -> list[int | None]:
    """Return the layer count and the hidden size of a tensor of shape (layers, batch, hidden size)."""
    return get_static_shape(tensor_info)[::2]


def list_state_inputs(session: Any) -> list[Any]:
    """Return the inputs after the first, if that is a sequence and each is a recurrent state that an output matches."""
    sequence_info, *other_infos = session.get_inputs()
    output_sizes = [
        get_state_sizes(output_info) for output_info in session.get_outputs() if len(output_info.shape) == 3
    ]
    are_states = len(sequence_info.shape) == 3 and all(
        tensor_info.type in FLOAT_DTYPES
        and len(tensor_info.shape) == 3
        and get_state_sizes(tensor_info) in output_sizes
        and None not in get_state_sizes(tensor_info)
        for tensor_info in other_infos
    )
    return other_infos if are_states else []


def format_tensor_infos(tensor_infos: list[Any]) -> str:
    descriptions = []
    for tensor_info in tensor_infos:
        description = tensor_info.type
        if description.startswith("tensor("):
            description = f"{description.removeprefix('tensor(').removesuffix(')')} {tensor_info.shape}"
        descriptions.append(f"{tensor_info.name} ({description})")
    return ", ".join(descriptions) or "nothing"
