"""The TOML file that holds a twin."""

import io
from pathlib import Path
from typing import Annotated, Any
from zipfile import BadZipFile
from zlib import error as ZlibError

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import SensorRobustError

from .conditions import Conditions
from .model import ChannelModel, Finite

FORMAT_VERSION = 1


class Source(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The recording that the twin was fitted to."""

    spec: str
    """Relative to the twin file."""
    sha256: str
    fitted_rows: Annotated[int, Meta(ge=1)]
    has_features: bool
    covariates: tuple[str, ...]
    profile: bytes
    """Its times, concentrations and covariates as a NumPy .npz file, so that the twin can run without it."""


class TwinFile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Every table but `source` has one entry for each channel."""

    format: int = FORMAT_VERSION
    target: str
    target_unit: str = ""
    holdout_r2: dict[str, Finite]
    undetermined: dict[str, list[str]]
    span: dict[str, Finite]
    noise_between_channels: dict[str, list[Annotated[float, Meta(ge=-1, le=1)]]]
    """The rows of the residuals' correlation matrix. The columns are in the order of this table's keys."""
    channels: Annotated[dict[str, ChannelModel], Meta(min_length=1)]
    source: Source


def encode_conditions(conditions: Conditions) -> bytes:
    """Return the value of `Source.profile`."""
    buffer = io.BytesIO()
    columns = (
        conditions.time,
        conditions.concentration,
        conditions.starts,
        conditions.is_training,
        *conditions.covariates.values(),
    )
    if np.array_equal(conditions.sequence_starts, _find_clock_resets(conditions.time)):
        np.savez_compressed(buffer, *columns)  # Earlier releases can read this too.
    else:
        np.savez_compressed(buffer, *columns, sequence_starts=conditions.sequence_starts)
    return buffer.getvalue()


def read_twin_file(path: Path) -> tuple[TwinFile, Conditions]:
    """Load a twin file, with the gas profile of its recording."""
    try:
        tables = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
        _validate_format_version(tables.get("format"), path)
        twin = msgspec.convert(tables, TwinFile)
        _validate_channel_tables(twin)
        return twin, _decode_conditions(twin.source)
    except OSError as error:
        raise SensorRobustError(f"Cannot read the twin file {path}: {error.strerror}. Check `path`.") from None
    except (ValueError, EOFError, BadZipFile, ZlibError) as error:
        raise SensorRobustError(
            f"{path.name} is not a valid twin file: {error}. Write it with `sensorrobust fit`."
        ) from None


def _validate_format_version(version: object, path: Path) -> None:
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SensorRobustError(
            f"{path.name} has twin format {version}; the latest supported format is {FORMAT_VERSION}. "
            "Upgrade pytest-sensorrobust to read it."
        )
    if version != FORMAT_VERSION:
        raise ValueError(f"`format` must be {FORMAT_VERSION}, got {version!r}")


def _validate_channel_tables(twin: TwinFile) -> None:
    matrix = twin.noise_between_channels
    is_square = all(len(row) == len(matrix) for row in matrix.values())
    if not (twin.span.keys() == matrix.keys() == twin.channels.keys() and is_square):
        raise ValueError(
            "`channels`, `span` and `noise_between_channels` (a square matrix) must have the same channels, got "
            f"{list(twin.channels)}, {list(twin.span)} and {list(matrix)}"
        )


def _find_clock_resets(time: NDArray[Any]) -> NDArray[np.intp]:
    return np.append(0, np.flatnonzero(time[1:] < time[:-1]) + 1)


def _decode_conditions(source: Source) -> Conditions:
    arrays = dict(np.load(io.BytesIO(source.profile)))
    sequence_starts = arrays.pop("sequence_starts", None)
    time, concentration, starts, is_training, *covariate_columns = arrays.values()
    if sequence_starts is None:
        sequence_starts = _find_clock_resets(time)
    return Conditions(
        time=time,
        concentration=concentration,
        starts=starts,
        sequence_starts=sequence_starts,
        is_training=is_training,
        covariates=dict(zip(source.covariates, covariate_columns, strict=True)),
    )
