"""Option schemas for `[sensor]` and `[sensor.reference]`."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from typing import Annotated, Any, Literal

from msgspec import Meta

from pytest_sensorrobust.plugin_api import RowFilter, SensorRobustError, parse_options, parse_row_filter

_LIST_KEYS = (
    "path",
    "time",
    "missing",
    "genuine",
    "channels",
    "covariates",
    "target",
    "trained_on",
    "trained_units",
    "skip_units",
)


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """The options that locate and parse a data source, shared by `[sensor]` and `[sensor.reference]`."""

    path: list[str] | None = None
    data: Any = None
    time: list[str] = field(default_factory=list)
    time_format: str | None = None
    utc_offset: float | str | None = None
    order: Literal["time", "file"] | None = None
    duplicates: Literal["first", "last", "mean", "keep"] | None = None
    missing: list[float | str] = field(default_factory=list)
    genuine: list[float] = field(default_factory=list)
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ","] | None = None
    format: str | None = None
    encoding: str | None = None
    separator: Annotated[str, Meta(pattern=r"^[\t !#-~]\Z")] | None = None
    sheet: str | None = None
    columns: Annotated[list[str], Meta(min_length=1)] | None = None
    skip_lines: str | None = None
    skip_broken: bool = False
    where: Any = None
    """A `RowFilter`, once `parse_source_options` has parsed it."""

    def __post_init__(self) -> None:
        if self.skip_lines is not None and compile_pattern(self.skip_lines, "skip_lines").search(""):
            raise SensorRobustError(
                f"`skip_lines` must not match the empty string, got {self.skip_lines!r}, which matches every line. "
                "Use a pattern that matches only the lines to drop."
            )
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except LookupError, ValueError, TypeError, AttributeError:
            raise SensorRobustError(
                f"Unknown `encoding` {self.encoding!r}. Use a codec name such as 'cp1251'."
            ) from None

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark that `decimal` or `thousands` implies, or None if neither is set."""
        return self.decimal or {",": ".", ".": ",", None: None}[self.thousands]


@dataclass(frozen=True, kw_only=True)
class ReferenceOptions(SourceOptions):
    """The options of `[sensor.reference]`, a second data source that provides the targets."""

    stamp: Literal["instant", "start", "end"] = "instant"
    sensor_stamp: Literal["instant", "start", "end"] = "instant"
    period: float | str | None = None


@dataclass(frozen=True, kw_only=True)
class RecordingOptions(SourceOptions):
    """The options of `[sensor]` for a recording."""

    channels: list[str] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    target: list[str] = field(default_factory=list)
    target_unit: str | None = None
    task: Literal["regression", "classification"] = "regression"
    trained_until: Any = None
    trained_on: list[str] | None = None
    unit_id: str | None = None
    trained_units: list[str | int] = field(default_factory=list)
    skip_units: list[str | int] = field(default_factory=list)
    span: float | list[float] | dict[str, float] | None = None
    baseline: float | list[float] | dict[str, float] | None = None
    exposure: str | None = None
    path_pattern: str | None = None
    max_gap: float | str | None = None
    restart: float | str | None = None
    reference: dict[str, Any] | None = None

    @property
    def is_classification(self) -> bool:
        return self.task == "classification"

    @property
    def numeric_columns(self) -> list[str]:
        """The inputs and regression targets that are read from the files, not from `path_pattern`."""
        names = [*self.channels, *self.covariates]
        if not self.is_classification:
            names += self.target
        return [name for name in names if name not in self.path_columns]

    @property
    def path_columns(self) -> list[str]:
        """The named groups of `path_pattern`."""
        if not self.path_pattern:
            return []
        return list(compile_pattern(self.path_pattern, "path_pattern").groupindex)


def parse_source_options[T](schema: type[T], raw_options: Mapping[str, Any], table_name: str) -> T:
    """Parse a spec table into `schema`. A scalar for one of `_LIST_KEYS` becomes a one-element list."""
    wrapped_scalars = {
        key: [raw_options[key]] for key in _LIST_KEYS if isinstance(raw_options.get(key), str | Real | PathLike)
    }
    options = _parse_where({**raw_options, **wrapped_scalars}, "where")
    if isinstance(options.get("reference"), Mapping):
        options["reference"] = _parse_where(options["reference"], "reference.where")
    return parse_options(schema, options, table_name)


def _parse_where(options: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Parse `where` before `parse_options`, which would convert a NumPy timestamp to an integer."""
    table = options.get("where")
    if table is None or isinstance(table, RowFilter):
        return dict(options)
    return {**options, "where": parse_row_filter(table, key)}


def compile_pattern(text: str, key: str) -> re.Pattern[str]:
    """Compile the regular expression `text`. `key` names the option in the error message."""
    try:
        return re.compile(text)
    except re.error as error:
        raise SensorRobustError(f"`{key}` must be a valid regular expression, got {text!r}: {error}.") from None
