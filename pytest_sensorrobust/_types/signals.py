"""The outputs of a sensor: raw signals, features and ground truth."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .timeline import AbsentRows, Floats, Indices, Timeline, build_default_starts, remap_starts, remap_unit_starts

Task = Literal["regression", "classification"]
type SpanValidator = Callable[[str], str | None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Signals:
    """Raw channels over time. A missing value is NaN."""

    channels: tuple[str, ...]
    values: Floats
    """(rows, channels). Column-major order is fastest."""
    span: Floats
    """(channels,): max − min over the training data."""
    baseline: Floats | None = None
    """(channels,) or (rows, channels): the reading in clean air."""
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    starts: Indices = field(default_factory=build_default_starts)
    """The start index of each segment or exposure, ascending from 0. No window spans one."""
    sequence_starts: Indices | None = None
    """Those of `starts` at which the device restarts; it keeps running through the others. None for all."""
    validate_span: SpanValidator | None = None
    """Takes a channel name and returns an error message if its span is unreliable. Called only if the span is used."""
    measure_span: Callable[[NDArray[np.bool_]], tuple[Floats, SpanValidator]] | None = None
    """Set if the scored rows give the span. Takes a mask of rows, and returns their `span` and `validate_span`."""
    order_error: str | None = None
    """Set if the channel order is unreliable: the error message for a model that has no feature names."""
    timeline: Timeline | None = None
    """Filled in from the sensor's `truth`, before `features` is called."""

    def take(self, rows: Indices) -> Signals:
        """Select the ascending indices `rows`. A new segment starts after each omitted row."""
        baseline = self.baseline
        if baseline is not None and baseline.ndim == 2:
            baseline = baseline[rows]
        gap_indices = np.flatnonzero(np.diff(rows) > 1) + 1
        return replace(
            self,
            values=self.values.T.take(rows, axis=1).T,
            baseline=baseline,
            covariates={name: values[rows] for name, values in self.covariates.items()},
            starts=np.union1d(remap_starts(self.starts, rows), gap_indices),
            sequence_starts=None if self.sequence_starts is None else remap_starts(self.sequence_starts, rows),
            measure_span=None,
            timeline=None,
        )

    def get_sequence_starts(self) -> Indices:
        """Return `sequence_starts`, or its default."""
        return self.starts if self.sequence_starts is None else self.sequence_starts

    def find_blank_rows(self) -> Indices:
        """Return the rows without any input. Operators and `features` skip them, as if the log lacked them."""
        rows = np.flatnonzero(np.isnan(self.values[:, 0]))
        for column in (*self.values.T[1:], *self.covariates.values()):
            if not len(rows):
                break
            rows = rows[np.isnan(column[rows])]
        return rows

    def stack_inputs(self) -> Features:
        """Return the channels, then the covariates."""
        values = self.values
        if self.covariates:
            values = np.vstack([self.values.T, *self.covariates.values()]).T
        return Features(names=(*self.channels, *self.covariates), values=values)


@dataclass(frozen=True, kw_only=True, eq=False)
class Features:
    """The model's inputs: one row for each raw row, or one for each exposure."""

    names: tuple[str, ...]
    values: Floats
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Named groups of features, for `max_group_share`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """The ground truth and metadata of each raw row. No perturbation changes it."""

    names: tuple[str, ...] = ()
    """One for each gas. Empty for unlabelled data."""
    targets: NDArray[Any] | None = None
    """(rows, names) or (rows,): floats with NaN for missing, or class labels as text with "" for missing."""
    task: Task = "regression"
    target_unit: str | None = None
    time: NDArray[Any] | None = None
    """datetime64 on the recording's own clock, or seconds from the start."""
    is_training: NDArray[np.bool_] | None = None
    """Rows that are not scored: those that the model was trained on, and other units' rows from that time."""
    trained_until: np.datetime64 | float | None = None
    """The end of the training data, on the clock of `time`. Age is measured from it."""
    stamp: Literal["instant", "start", "end"] = "instant"
    """If each row is a mean over a period: whether `time` is the start or the end of that period."""
    file_starts: Indices = field(default_factory=build_default_starts)
    """The start index of each file, or of each unit's part of one. Without dates, each has a separate clock."""
    units: Mapping[str, int] = field(default_factory=dict)
    """For a fleet: each unit's start index, by name. A unit's rows are contiguous and start a segment and a file."""
    trained_units: tuple[str, ...] = ()
    """The units that the model was trained on. Empty for all."""
    skip_units: tuple[str, ...] = ()
    """Units that are excluded from checks on the real units."""
    per_exposure: bool = False
    """Whether each segment is an exposure, with one prediction that is assigned to its last row."""
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The columns that a check may group `by`, such as "file". Values are looked up lazily."""
    absent: AbsentRows | None = None

    def __post_init__(self) -> None:
        if self.targets is not None:
            object.__setattr__(self, "targets", np.reshape(self.targets, (len(self.targets), -1)))
            object.__setattr__(self, "names", tuple(self.names) or ("target",))

    def take(self, rows: Indices) -> Truth:
        """Select the ascending indices `rows`. None of them counts as training data."""
        return replace(
            self,
            targets=None if self.targets is None else self.targets[rows],
            time=None if self.time is None else self.time[rows],
            is_training=None,
            trained_until=None,
            file_starts=remap_starts(self.file_starts, rows),
            units=remap_unit_starts(self.units, rows),
            columns=_ColumnSelection(self.columns, rows),
            absent=self.absent and self.absent.take(rows),
        )

    def build_timeline(self, signals: Signals) -> Timeline:
        """Return the time, segment, sequence and unit of each row of `signals`."""
        return Timeline(
            size=len(signals.values),
            time=self.time,
            starts=signals.starts,
            sequence_starts=signals.get_sequence_starts(),
            file_starts=self.file_starts,
            units=self.units,
            absent=self.absent,
        )


@dataclass(frozen=True, eq=False)
class _ColumnSelection(Mapping[str, NDArray[Any]]):
    """A lazy view of `columns` at the indices `rows`."""

    columns: Mapping[str, NDArray[Any]]
    rows: Indices

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.asarray(self.columns[name])[self.rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Dataset:
    """Model inputs and targets, for training."""

    inputs: Floats
    """(samples, features), or (samples, window, features)."""
    targets: NDArray[Any]
    """(samples,), or (samples, gases)."""
    feature_names: tuple[str, ...]
