"""Detect the format of a torch file, and load it with the matching loader."""

import json
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from pytest_sensorrobust.plugin_api import ModelRequest, SensorRobustError, errors_from, import_extra

from .base import resolve_device
from .legacy_format import read_legacy_format
from .reference import is_reference_checkpoint, restore_checkpoint
from .state_dict import contains_weights, load_network

_ZIP_MAGIC = b"PK\x03\x04"
_PICKLE_MAGIC = b"\x80"
_LEGACY_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")  # In the header of torch's pre-zip format.
# Types of the metadata that training scripts save with their weights. They are loaded as placeholders.
_METADATA_GLOBALS = (
    *("numpy.dtype", "numpy.ndarray", "argparse.Namespace", "types.SimpleNamespace"),
    "torch.torch_version.TorchVersion",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"builtins.{name}" for name in ("list", "dict", "int", "float")),
    *(f"datetime.{name}" for name in ("date", "datetime", "timedelta", "timezone")),
    *(
        f"{module}.{name}Path"
        for module in ("pathlib", "pathlib._local")
        for name in ("Posix", "Windows", "PurePosix", "PureWindows")
    ),
)


def load_torch_file(path: Path, request: ModelRequest) -> object:
    """Return the network or the exported program in the file at `path`."""
    # Warnings from torch's loaders would fail under `-W error`.
    with warnings.catch_warnings(action="ignore"):
        members = _read_archive_members(path)
        if members.keys() & {"archive_format", "serialized_exported_program.json"}:
            return _load_program(path, members, request)
        if "constants.pkl" in members:
            raise SensorRobustError(
                f"{path.name} is TorchScript, which torch no longer runs: export the network from its Python class "
                'with torch.export.save(torch.export.export(model.eval(), (example,)), "model.pt2"), or to ONNX.'
            )
        if members and "data.pkl" not in members:
            raise SensorRobustError(
                f"{path.name} is a zip archive without the `data.pkl` that torch writes. Extract it or change its "
                "suffix."
            )
        contents = _unpickle_file(path, request, is_zip=bool(members))
        if is_reference_checkpoint(contents):
            return restore_checkpoint(contents)[0]
        if contains_weights(contents):
            return load_network(contents, request.factory, path.name)
        return contents


def load_safetensors(path: Path, request: ModelRequest) -> object:
    """Return the network that `request.factory` builds, with the weights from `path`."""
    safetensors = import_extra("safetensors.torch", "torch")
    with warnings.catch_warnings(action="ignore"):
        return load_network(safetensors.load_file(path), request.factory, path.name)


def _read_archive_members(path: Path) -> dict[str, str]:
    """Return the archive's member names, keyed by their path below its root directory. A legacy file has none."""
    with path.open("rb") as file:
        header = file.read(32)
    if header.startswith(_PICKLE_MAGIC):
        if _LEGACY_MAGIC in header:
            return {}
        raise SensorRobustError(f"{path.name} was written by pickle or joblib, not by torch. Rename it to end in .pkl.")
    if not header.startswith(_ZIP_MAGIC):
        raise SensorRobustError(f"{path.name} is not a torch file. Check its name and suffix, or copy it again.")
    with zipfile.ZipFile(path) as archive:
        # Torch does not verify the checksums that it writes, and would load corrupt weights.
        if any(member.CRC for member in archive.infolist()):
            corrupt_member = archive.testzip()
            if corrupt_member:
                raise zipfile.BadZipFile(f"checksum mismatch in {corrupt_member}")
        return {name.split("/", 1)[-1]: name for name in archive.namelist()}


def _load_program(path: Path, members: dict[str, str], request: ModelRequest) -> object:
    from torch.export.passes import move_to_device_pass

    request.require_trust(path, "a torch.export program")
    graph_file = zipfile.Path(path, members.get("models/model.json") or members["serialized_exported_program.json"])
    exporter_version = json.loads(graph_file.read_bytes()).get("torch_version", "(unknown version)")
    hint = (
        f"It was exported by torch {exporter_version}, and the installed version is {torch.__version__}: export it "
        "again with the installed version."
    )
    if exporter_version.split(".")[:2] == torch.__version__.split(".")[:2]:
        hint = "If it has custom operators, import them in conftest.py. Otherwise export it again."
    # Given a path instead of a file object, torch requires the suffix .pt2.
    with errors_from(f"Loading {path.name}", hint), path.open("rb") as file:
        return move_to_device_pass(torch.export.load(file), resolve_device(request.device))


def _unpickle_file(path: Path, request: ModelRequest, *, is_zip: bool) -> Any:
    placeholders: dict[str, Any] = dict.fromkeys(_METADATA_GLOBALS, _Placeholder)
    placeholders["collections.defaultdict"] = lambda *_: {}
    try:
        if not is_zip:
            return read_legacy_format(path.read_bytes(), placeholders)
        with torch.serialization.safe_globals([(placeholder, name) for name, placeholder in placeholders.items()]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        if "truncated" in str(error):
            raise
        request.require_trust(path, _describe_unsafe_contents(path))
    return torch.load(path, map_location="cpu", weights_only=False)


def _describe_unsafe_contents(path: Path) -> str:
    try:
        names = sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    except ValueError, pickle.UnpicklingError:  # The legacy format and newer pickle protocols are unsupported.
        names = []
    if any(name.startswith("torch.nn.modules.") for name in names):
        return "a whole torch module"
    if names:
        return f"a checkpoint that holds {names[0]}"
    return "a checkpoint that holds Python objects"


class _Placeholder:
    """Replaces a metadata object, so that no code of its class runs on the file's data."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass
