"""Hashes that identify the data and the files of a check."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._loading.user_code import use_import_paths
from .._pipeline.evaluator import Evaluator
from .._types.cache import cache_per_instance
from .._types.model import Model
from .._types.sensor import UserFeatures


@cache_per_instance
def compute_data_hashes(evaluator: Evaluator) -> tuple[str, str]:
    """Hash the data as they were read, so that the file's line endings do not count, and the set of scored rows."""
    signals, truth = evaluator.signals, evaluator.truth
    time = truth.time
    if time is not None:
        time = time.astype("M8[ms]" if time.dtype.kind == "M" else float)
    seed = np.array([evaluator.sensor.seed])
    # Absent rows follow from the others. Without them, the hashes equal those in released reports.
    rows = truth.build_timeline(signals).logged_rows if truth.absent else slice(None)
    baseline = signals.baseline
    if baseline is not None and baseline.ndim == 2:
        baseline = baseline[rows]
    row_arrays = [None if array is None else array[rows] for array in (truth.targets, time)]
    arrays = [*signals.stack_inputs().values[rows].T, signals.span, baseline, *row_arrays, seed]
    scored_rows = evaluator.rows.raw_indices
    if truth.absent:
        scored_rows = scored_rows - np.searchsorted(truth.absent.rows, scored_rows)
    return _hash_arrays(arrays), _hash_arrays([scored_rows])


def _hash_arrays(arrays: list[NDArray[Any] | None]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is None:
            continue
        if array.dtype.kind == "f":  # Single precision: a simulator's last bits differ from machine to machine.
            digest.update(np.where(np.isnan(array), np.inf, array).astype("<f4").tobytes())
        elif array.dtype.kind in "iM":
            digest.update(array.astype("<i8").tobytes())
        else:
            digest.update("\n".join(array.ravel().tolist()).encode())
    return digest.hexdigest()


@cache_per_instance
def compute_file_hashes(evaluator: Evaluator) -> dict[str, str]:
    """Hash the files of the model, its scalers, the features and the data."""
    sensor = evaluator.sensor
    paths_by_role = {
        **evaluator.model.files,
        "features": _find_source_files(sensor.user_features),
        "data": sensor.files,
    }
    return _hash_files(paths_by_role)


@cache_per_instance
def compute_reference_file_hashes(model: Model) -> dict[str, str]:
    return _hash_files({f"released {role}": paths for role, paths in model.files.items()})


def _hash_files(paths_by_role: Mapping[str, Sequence[Path]]) -> dict[str, str]:
    hashes = {}
    for role, paths in paths_by_role.items():
        has_duplicate_names = len({path.name for path in paths}) < len(paths)
        for position, path in enumerate(paths, 1):
            label = f"{role} {position}" if has_duplicate_names else role
            with suppress(FileNotFoundError), path.open("rb") as file:  # A test may have deleted its own file.
                hashes[f"{label}: {path.name}"] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def _find_source_files(user_features: UserFeatures | None) -> tuple[Path, ...]:
    if user_features is None:
        return ()
    with use_import_paths(user_features.directory):
        module = sys.modules.get(getattr(user_features.function, "__module__", ""))
    source = getattr(module, "__file__", None)
    return (Path(source),) if source and Path(source).is_file() else ()
