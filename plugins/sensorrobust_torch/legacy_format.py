"""Read weights in torch's legacy (pre-zip) format, which torch itself reads only by executing the file's code."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch

_STORAGE_DTYPES = {
    "Double": torch.float64,
    "Float": torch.float32,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}
_STORAGE_HEADER_BYTES = 8


def read_legacy_format(data: bytes, placeholders: Mapping[str, object]) -> Any:
    """Return the saved object. Raise UnpicklingError if `data` references anything but tensors and `placeholders`."""
    stream = io.BytesIO(data)
    storages: dict[str, torch.Tensor] = {}
    allowed_globals = {
        **placeholders,
        **{
            f"{module}.{name}Storage": dtype
            for name, dtype in _STORAGE_DTYPES.items()
            for module in ("torch", "torch.cuda")
        },
        **{f"__builtin__.{name}": lambda *_: None for name in ("list", "dict", "long", "float", "set")},
        "_codecs.encode": lambda *_: None,  # The bytes of a numpy value.
        "collections.OrderedDict": OrderedDict,
        "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
        "torch._utils._rebuild_tensor_v2": (
            lambda storage, offset, size, stride, *_: storage.as_strided(size, stride, offset)
        ),
    }

    class LegacyUnpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in allowed_globals:
                raise pickle.UnpicklingError(name)
            return allowed_globals[f"{module}.{name}"]

        def persistent_load(self, reference: Any) -> Any:
            if reference[0] != "storage" or reference[5] is not None:  # A module's source, or a view of a storage.
                raise pickle.UnpicklingError(reference[0])
            _, dtype, key, _, length, _ = reference
            return storages.setdefault(key, torch.empty(length, dtype=dtype))

    # Five pickles: magic number, protocol version, system information, contents, and the storage keys in file order.
    *_, contents, storage_keys = (LegacyUnpickler(stream).load() for _ in range(5))
    for key in storage_keys:
        buffer = storages.pop(key).view(torch.uint8).numpy()
        byte_count = len(stream.read(_STORAGE_HEADER_BYTES)) + stream.readinto(buffer)
        if byte_count != _STORAGE_HEADER_BYTES + len(buffer):
            raise EOFError(f"unexpected end of file in the weights of storage {key}")
    if storages:
        raise EOFError(f"the file has no data for {len(storages)} of its weight storages")
    return contents
