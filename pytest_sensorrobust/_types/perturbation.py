"""Operators, and the immutable perturbations that they create."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import SensorRobustError, build_unknown_name_error
from .options import parse_finite_number, parse_options, select_names
from .time_window import WINDOW_KEYS, TimeWindow, WindowOptions, parse_window
from .timeline import Floats, Indices, Timeline, build_default_starts

Level = float | Mapping[str, float]


@dataclass(frozen=True, kw_only=True, eq=False)
class Channel:
    """One raw channel: the input of a signal operator. Its arrays are read-only, and NaN marks a missing value."""

    name: str
    values: Floats
    training_span: float
    baseline: float | Floats | None = None
    starts: Indices = dataclasses.field(default_factory=build_default_starts)
    """The start index of each sequence or exposure. An operator's state lasts from one to the next."""
    covariates: Mapping[str, Floats] = dataclasses.field(default_factory=dict)
    under_test: NDArray[np.bool_] | None = None
    """The rows that have a target and all inputs, and are not training data. None for all."""
    seed: tuple[int, ...] = (0,)
    timeline: Timeline = None  # type: ignore[assignment]
    """Each row's time, segment and unit. The default has no timestamps."""
    scored: NDArray[np.bool_] | None = None
    """(rows, gases): the rows that this model is scored on. By default, those under test."""
    target_names: tuple[str, ...] = ()
    """The gas of each column of `scored`. Empty if the sensor has no targets."""
    validate_span: Callable[[str], str | None] | None = None
    in_window: NDArray[np.bool_] | None = None
    """The rows from `start` to `end`, or None for all. It limits `under_test`; changes outside it are discarded."""
    is_training: NDArray[np.bool_] | None = None
    """The rows that are training data. None if there are none."""
    read_column: Callable[[str], Floats] | None = None
    """Takes the name of a target or of another numeric column, and returns its values in these rows."""
    get_column_scale: Callable[[str], tuple[float, float]] | None = None
    """Set under a check's profile. Takes a column's name, and returns its mean and range in the default profile."""

    def __post_init__(self) -> None:
        if self.timeline is None:
            object.__setattr__(self, "timeline", Timeline(size=len(self.values), starts=self.starts))

    @property
    def tested_mask(self) -> NDArray[np.bool_]:
        """A mask of `tested_rows`."""
        mask = ~np.isnan(self.values)
        if self.under_test is not None:
            mask &= self.under_test
        return mask

    @property
    def tested_rows(self) -> Indices:
        """The rows under test that have a value. An operator must change at least one."""
        return np.flatnonzero(self.tested_mask)

    @property
    def span(self) -> float:
        """Max − min over the training data. Raises if it is not a valid scale for levels."""
        return validate_channel_span(self.name, self.training_span, self.validate_span)

    def random(self, *, shared: bool = False) -> np.random.Generator:
        """Return a generator that depends on the seed and not on the level. `shared`: the same for all channels."""
        channel_seed = 0 if shared else zlib.crc32(self.name.encode())
        return np.random.default_rng([*self.seed, channel_seed])


def validate_channel_span(channel: str, span: float, validate_span: Callable[[str], str | None] | None) -> float:
    """Return `span`. Raise if it is 0, or if `validate_span` reports an error, such as an outlier."""
    if validate_span is not None:
        error_message = validate_span(channel)
        if error_message:
            raise SensorRobustError(error_message)
    if not span > 0:
        raise SensorRobustError(
            f"Channel {channel!r} has no span: it is constant in the training data, so this operator would "
            "have no effect. Exclude it with the operator's `channels`, or use training data in which it varies."
        )
    return span


ApplyFunction = Callable[[Channel, float, Any], Floats]
"""Takes a channel, the level and the operator's options, and returns the channel's new values."""


@dataclass(frozen=True)
class NoOptions:
    """The options of an operator that has none."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Operator:
    """An effect on a sensor, such as drift. Call it with a level to get a perturbation."""

    name: str
    summary: str
    apply: ApplyFunction | None = None
    """The effect on one raw channel. A device operator uses it on sensors that cannot simulate the operator."""
    device: bool = False
    bounds: tuple[float, float] = (-math.inf, math.inf)
    options: type = NoOptions
    """A frozen dataclass of its keyword arguments."""

    @property
    def accepts_channels(self) -> bool:
        """Whether it acts on channels. If not, as for `power_cycle`, it acts on the device as a whole."""
        return self.device or self.apply is not None

    @property
    def accepts_window(self) -> bool:
        """Whether `start` and `end` limit it to a time window. They do not if it declares either as its own option."""
        return self.apply is not None and (
            issubclass(self.options, WindowOptions) or not _list_declared_window_keys(self.options)
        )

    def __call__(
        self,
        level: Level,
        *,
        channels: Sequence[str] | None = None,
        covariates: Sequence[str] | None = None,
        **options: Any,
    ) -> Perturbation:
        if not self.accepts_channels and (isinstance(level, Mapping) or channels is not None or covariates is not None):
            raise SensorRobustError(
                f"{self.name} acts on the whole device and takes one level without `channels` or `covariates`, got "
                f"level={level!r}, channels={channels!r}, covariates={covariates!r}."
            )
        parsed_level: float | tuple[tuple[str, float], ...]
        if isinstance(level, Mapping):
            if channels is not None or covariates is not None or not level:
                raise SensorRobustError(
                    f"{self.name} takes either a non-empty mapping from channels to levels, or one level with "
                    f"`channels` or `covariates`, got level={level!r}, "
                    f"channels={channels!r}, covariates={covariates!r}."
                )
            parsed_level = tuple((str(name), self._parse_level(value)) for name, value in level.items())
        else:
            parsed_level = self._parse_level(level)
        if covariates is not None and self.device:
            raise SensorRobustError(
                f"{self.name} is a device operator and does not accept `covariates`, got {covariates!r}. "
                "For a covariate, use a signal operator."
            )
        window = None
        if "start" in options or "end" in options:
            window, options = self._extract_window(options)
        parsed_options: Any
        if options:
            parsed_options = parse_options(self.options, options, self.name)
        else:
            parsed_options = self.options()
        return Perturbation(
            self, parsed_level, _normalise_names(channels), parsed_options, _normalise_names(covariates), window
        )

    def _extract_window(self, options: Mapping[str, Any]) -> tuple[TimeWindow | None, dict[str, Any]]:
        """Return the window that `start` and `end` define, and the keyword arguments of `self.options`."""
        remaining_options = dict(options)
        if not self.accepts_window:
            self._validate_window_keys_declared(options)
            return None, remaining_options
        window = parse_window(remaining_options.pop("start", 0), remaining_options.pop("end", 1), self.name)
        if window and issubclass(self.options, WindowOptions):
            remaining_options |= window.arguments
        return window, remaining_options

    def _validate_window_keys_declared(self, options: Mapping[str, Any]) -> None:
        declared_keys = _list_declared_window_keys(self.options)
        for key in WINDOW_KEYS:
            if key not in options or key in declared_keys:
                continue
            if declared_keys:
                reason = f"It declares its own `{declared_keys[0]}`, which replaces the time window."
            elif self.device:
                reason = "A device operator acts on all rows. For a fault in a time window, use a signal operator."
            else:
                reason = "Its level sets its time."
            raise SensorRobustError(f"{self.name} does not accept `{key}`, got {key}={options[key]!r}. {reason}")

    def _parse_level(self, level: object) -> float:
        number = parse_finite_number(level, f"The level of {self.name}")
        low, high = self.bounds
        if not low <= number <= high:
            raise SensorRobustError(f"The level of {self.name} must be between {low:g} and {high:g}, got {number:g}.")
        return number

    def __repr__(self) -> str:
        return self.name

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.name)  # Hypothesis would list every field in its report of a failure.


@cache
def _get_option_defaults(options: Any) -> list[tuple[str, Any]]:
    return [(field.name, field.default) for field in dataclasses.fields(options)]


def _list_declared_window_keys(options: Any) -> list[str]:
    return [name for name, _ in _get_option_defaults(options) if name in WINDOW_KEYS]


def _normalise_names(names: Sequence[str] | None) -> tuple[str, ...] | None:
    if names is None:
        return None
    if isinstance(names, str):
        return (names,)
    return tuple(map(str, names))


@dataclass(frozen=True, repr=False)
class Perturbation:
    """An operator with a level. Its `repr` is the Python code that creates it."""

    operator: Operator
    _level: float | tuple[tuple[str, float], ...]
    channels: tuple[str, ...] | None
    options: Any
    covariates: tuple[str, ...] | None = None
    window: TimeWindow | None = None
    """Its `start` and `end`. None if it acts on all rows."""

    @property
    def level(self) -> float | dict[str, float]:
        """One number, or one for each named channel."""
        if isinstance(self._level, tuple):
            return dict(self._level)
        return self._level

    @cached_property
    def max_abs_level(self) -> float:
        """The maximum absolute level over all channels."""
        if isinstance(self._level, tuple):
            return max(abs(level) for _, level in self._level)
        return abs(self._level)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that differ from their defaults."""
        selectors = {"channels": self.channels, "covariates": self.covariates}
        arguments = {key: list(names) for key, names in selectors.items() if names is not None}
        for name, default in _get_option_defaults(self.operator.options):
            value = getattr(self.options, name)
            if value != default:
                arguments[name] = list(value) if isinstance(value, tuple) else value
        if self.window:
            return arguments | self.window.arguments
        return arguments

    def expand_levels(self, channels: Sequence[str], covariates: Sequence[str] = ()) -> Floats:
        """Return one level for each of the sensor's `channels`, then for each of its `covariates`."""
        if self.channels is None and self.covariates is None and not isinstance(self._level, tuple):
            return np.array([self._level] * len(channels) + [0.0] * len(covariates))

        level_by_name = dict.fromkeys([*channels, *covariates], 0.0)
        where = self.operator.name
        if isinstance(self._level, tuple):
            for name, level in self._level:
                self._validate_not_covariate(name, covariates)
                if name not in level_by_name:
                    raise build_unknown_name_error("channel", name, channels, where=where)
                level_by_name[name] = level
            return np.array(list(level_by_name.values()))

        for name in self.channels or ():
            self._validate_not_covariate(name, covariates)
        selected_names: list[str] = []
        if self.covariates is not None:
            selected_names += select_names(self.covariates, covariates, "covariate", where=where)
        if self.channels is not None:
            selected_names += select_names(self.channels, channels, "channel", where=where)
        level_by_name.update(dict.fromkeys(selected_names, self._level))
        return np.array(list(level_by_name.values()))

    def _validate_not_covariate(self, name: str, covariates: Sequence[str]) -> None:
        if name in covariates:
            raise SensorRobustError(
                f"Unknown channel {name!r} in {self.operator.name}. It is a covariate: covariates=[{name!r}]."
            )

    def __repr__(self) -> str:
        return self._source_text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._source_text)

    @cached_property
    def _source_text(self) -> str:
        keywords = "".join(f", {key}={value!r}" for key, value in self.arguments.items())
        return f"{self.operator.name}({self.level!r}{keywords})"
