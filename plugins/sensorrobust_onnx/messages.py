"""Traverse the protobuf messages of a model."""

from collections.abc import Iterator
from typing import Any


def iterate_messages(message: Any, message_type: type) -> Iterator[Any]:
    """Yield the protobuf messages of `message_type` at any depth, including subgraphs, functions and attributes."""
    if isinstance(message, message_type):
        yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None or field.name in ("type", "value_info", "metadata_props"):
            continue
        value = getattr(message, field.name)
        if not field.has_presence:  # A repeated field.
            for child in value:
                yield from iterate_messages(child, message_type)
        elif message.HasField(field.name):
            yield from iterate_messages(value, message_type)
