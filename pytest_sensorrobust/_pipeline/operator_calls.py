"""Call a signal operator on each column and unit, within the perturbation's window."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.perturbation import ApplyFunction, Channel, Perturbation
from .._types.signals import Signals, SpanValidator
from .._types.timeline import Floats
from .active_rows import mark_unit_window
from .unit_rows import UnitRows, make_read_only


@dataclass(frozen=True, kw_only=True, eq=False)
class OperatorInputs:
    """What the operators receive from one sensor, besides its signals."""

    units: Sequence[UnitRows]
    seed: int
    validate_span: SpanValidator | None
    read_column: Callable[[str], Floats]
    """Returns a numeric column with one value for each raw row."""
    get_column_scale: Callable[[str], tuple[float, float]] | None


class OperatorCall:
    """One perturbation of `signals`, prepared for all of their columns."""

    def __init__(
        self, perturbation: Perturbation, apply: ApplyFunction, signals: Signals, inputs: OperatorInputs
    ) -> None:
        self._perturbation = perturbation
        self._apply = apply
        self._signals = signals
        self._inputs = inputs
        self._column_names = (*signals.channels, *signals.covariates)
        window_masks = [mark_unit_window(perturbation, unit) for unit in inputs.units]
        self._channel_factories = list(map(self._build_channel_factory, inputs.units, window_masks))

    def perturb_column(self, index: int, values: Floats, level: float, span: float) -> Floats:
        """Return a perturbed copy of `values`, the channel or covariate at `index`."""
        is_channel = index < len(self._signals.channels)
        baseline = None
        if is_channel and self._signals.baseline is not None:
            baseline = make_read_only(self._signals.baseline[..., index])
        perturbed_values = values
        for unit, build_channel in zip(self._inputs.units, self._channel_factories, strict=True):
            unit_baseline = baseline
            if baseline is not None and baseline.ndim:
                unit_baseline = baseline[unit.rows]
            channel = build_channel(
                name=self._column_names[index],
                values=make_read_only(values[unit.rows]),
                training_span=span,
                baseline=unit_baseline,
                validate_span=self._inputs.validate_span if is_channel else None,
            )
            unit_values = self._perturb_channel(channel, level)
            if len(unit_values) == len(values) and isinstance(unit.rows, slice):
                return unit_values
            if perturbed_values is values:  # Copy on the first write.
                perturbed_values = values.copy()
            perturbed_values[unit.rows] = unit_values
        return perturbed_values

    def _perturb_channel(self, channel: Channel, level: float) -> Floats:
        if channel.in_window is not None and not channel.in_window.any():
            return channel.values
        values = np.asarray(self._apply(channel, level, self._perturbation.options), dtype=float)
        if values.shape != channel.values.shape:
            raise SensorRobustError(
                f"The operator {self._perturbation.operator.name} must return one value per row: expected shape "
                f"{channel.values.shape}, got {values.shape}."
            )
        if channel.in_window is None:
            return values
        return np.where(channel.in_window, values, channel.values)

    def _build_channel_factory(self, unit: UnitRows, window_mask: NDArray[np.bool_] | None) -> Callable[..., Channel]:
        """Return `Channel` with the arguments that all columns of `unit` share."""
        under_test_mask = unit.under_test_mask
        if window_mask is not None:
            under_test_mask = make_read_only(under_test_mask & window_mask)
            if not under_test_mask.any():  # Rows without a target still reach a model that has memory.
                under_test_mask = window_mask
        read_column = self._inputs.read_column
        return partial(
            Channel,
            starts=unit.timeline.sequence_starts,
            covariates={name: make_read_only(column[unit.rows]) for name, column in self._signals.covariates.items()},
            timeline=unit.timeline,
            under_test=under_test_mask,
            scored=unit.scored_mask,
            target_names=unit.target_names,
            seed=(self._inputs.seed, zlib.crc32(self._perturbation.operator.name.encode()), *unit.fingerprint),
            in_window=window_mask,
            is_training=unit.training_mask,
            read_column=lambda name: make_read_only(read_column(name)[unit.rows]),
            get_column_scale=self._inputs.get_column_scale,
        )
