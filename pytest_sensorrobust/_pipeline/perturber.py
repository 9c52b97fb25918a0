"""Apply perturbations to a sensor: device operators first, then signal operators in argument order."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._loading.registry import get_registry
from .._types.cache import cache_per_instance
from .._types.errors import IneffectivePerturbationError, SensorRobustError
from .._types.extensions import StandIn
from .._types.perturbation import ApplyFunction, Operator, Perturbation, validate_channel_span
from .._types.sensor import Sensor
from .._types.signals import Signals
from .._types.timeline import Floats
from ..operators._drift import DriftOptions, is_constant_drift
from ..operators._power_cycle import power_cycle
from .active_rows import mark_raw_window, validate_window_within_data
from .columns import NumericColumns, get_default_column_scale, get_default_covariate_spans, measure_covariate_spans
from .operator_calls import OperatorCall, OperatorInputs
from .row_selection import ScoredRows, is_present, mark_rows_under_test
from .unit_rows import UnitRows, make_read_only, split_unit_rows

# A smaller level may round to no change at all. Hypothesis often generates such floats.
_MIN_EFFECTIVE_LEVEL = 1e-7


@dataclass(frozen=True)
class ResolvedPerturbation:
    """A perturbation, resolved for one sensor. If `apply` is None, the sensor simulates it."""

    perturbation: Perturbation
    levels: Floats
    """One level for each channel, then one for each covariate."""
    apply: ApplyFunction | None

    @property
    def key(self) -> Hashable:
        """A cache key that is equal for perturbations with the same operator, levels, options and window."""
        perturbation = self.perturbation
        return perturbation.operator, self.levels.tobytes(), repr(perturbation.options), perturbation.window


@dataclass(frozen=True, slots=True)
class _ChannelMatrix:
    """A substitute for `Channel` that holds all channels at once, one in each row of `values`.

    It is only for the built-in drift operators: it has just the attributes that they read when the drift is constant.
    """

    values: Floats
    signals: Signals
    get_spans: Callable[[], Floats]

    @property
    def span(self) -> Floats:
        return self.get_spans()

    @property
    def baseline(self) -> Floats | None:
        if self.signals.baseline is None:
            return None
        return np.atleast_2d(self.signals.baseline).T


def read_signals(sensor: Sensor, device_levels: Mapping[str, Floats] | None = None) -> Signals:
    """Read `sensor` at `device_levels`, and attach the timeline: the time, sequence and unit of each row."""
    signals = sensor.read(device_levels or {})
    return replace(signals, timeline=sensor.truth.build_timeline(signals))


def validate_perturbations(perturbations: Sequence[object]) -> None:
    """Raise if an element of `perturbations` is not a `Perturbation`."""
    for perturbation in perturbations:
        if isinstance(perturbation, Perturbation):
            continue
        example_name = "additive_drift"
        if isinstance(perturbation, Operator):
            example_name = perturbation.name
        raise SensorRobustError(
            f"Expected a perturbation, got {perturbation!r}. Call an operator with a level: {example_name}(0.1)."
        )


@cache_per_instance
def _get_shared_units(rows: ScoredRows) -> list[UnitRows]:
    """Profiles that share their scored rows also share these, and with them the ramps of drift."""
    return []


class Perturber:
    """Computes perturbed copies of one sensor's clean signals."""

    def __init__(
        self, sensor: Sensor, clean: Signals, rows: ScoredRows | None = None, default_sensor: Sensor | None = None
    ) -> None:
        """With `rows`, each perturbation must change one of the raw rows that the model receives.

        If `sensor` has a check's profile, `default_sensor` is the one without it, whose columns scale the levels.
        """
        self._default_sensor = default_sensor
        self.clean_signals = clean
        self._sensor = sensor
        self._rows = rows
        self._validated_spans = np.zeros((len(clean.channels), 1))
        self._is_span_validated = np.zeros(len(clean.channels), bool)
        self._lifetime_mask = rows.lifetime_mask if rows else None
        self.spans, self._validate_span = clean.span, clean.validate_span
        if self._lifetime_mask is not None and clean.measure_span:  # Later rows must not scale the levels.
            self.spans, self._validate_span = clean.measure_span(self._lifetime_mask)

    @cached_property
    def _under_test_mask(self) -> NDArray[np.bool_]:
        mask = mark_rows_under_test(self._sensor.truth, self.clean_signals)
        if self._lifetime_mask is not None:
            mask &= self._lifetime_mask
        if self._rows and self._rows.reserved_mask is not None:
            mask &= ~self._rows.reserved_mask
        return mask

    @cached_property
    def _relevant_row_mask(self) -> NDArray[np.bool_]:
        """The raw rows of which a perturbation must change at least one."""
        if self._rows is None:
            return self._under_test_mask
        return self._rows.model_input_mask

    @cached_property
    def _last_relevant_row(self) -> int:
        return len(self._relevant_row_mask) - 1 - int(self._relevant_row_mask[::-1].argmax())

    @cached_property
    def unit_rows(self) -> list[UnitRows]:
        """The rows of each unit, as the operators receive them."""
        shared_units = _get_shared_units(self._rows) if self._rows else []
        if not shared_units:
            shared_units += self._split_unit_rows()
        return shared_units

    def _split_unit_rows(self) -> list[UnitRows]:
        truth = self._sensor.truth
        scored_mask = self._under_test_mask
        if self._rows is not None:
            scored_mask = np.zeros(len(scored_mask), bool)
            scored_mask[self._rows.raw_indices] = True
        scored_mask_by_gas = scored_mask[:, None]
        if truth.targets is not None:
            scored_mask_by_gas = scored_mask_by_gas & is_present(truth.targets)
        is_included = np.ones(len(scored_mask), bool)
        if self._lifetime_mask is not None:
            is_included &= self._lifetime_mask
        if not truth.per_exposure:
            is_included[self.clean_signals.find_blank_rows()] = False
        return split_unit_rows(truth, self.clean_signals, is_included, self._under_test_mask, scored_mask_by_gas)

    @cached_property
    def _channel_spans(self) -> list[float]:
        return self.spans.tolist()

    @cached_property
    def _covariate_spans(self) -> list[float]:
        if self._default_sensor is None:
            spans = measure_covariate_spans(self._sensor, self.clean_signals, self._lifetime_mask)
        else:
            spans = get_default_covariate_spans(self._default_sensor)
        return [spans[name] for name in self.clean_signals.covariates]

    @cached_property
    def _operator_inputs(self) -> OperatorInputs:
        sensor = self._sensor
        get_column_scale = None
        if self._default_sensor is not None:
            get_column_scale = partial(get_default_column_scale, self._default_sensor)
        return OperatorInputs(
            units=self.unit_rows,
            seed=sensor.seed,
            validate_span=self._validate_span,
            read_column=NumericColumns(sensor, self.clean_signals).read_column,
            get_column_scale=get_column_scale,
        )

    def find_active_rows(self, perturbation: Perturbation) -> NDArray[np.bool_]:
        """Return a mask of the raw rows from `start` to `end` of `perturbation`. All are true if it has neither."""
        signals = self.clean_signals
        return mark_raw_window(perturbation, self.unit_rows, len(signals.values), signals.find_blank_rows())

    def resolve_perturbations(self, perturbations: Sequence[Perturbation]) -> list[ResolvedPerturbation]:
        """Validate that the sensor supports `perturbations`, and return the non-zero ones in application order."""
        validate_perturbations(perturbations)
        steps = []
        for perturbation in perturbations:
            if perturbation.operator is power_cycle:  # It changes no reading.
                continue
            levels = perturbation.expand_levels(self.clean_signals.channels, list(self.clean_signals.covariates))
            apply_function = self._get_apply_function(perturbation)
            if levels.any():
                steps.append(ResolvedPerturbation(perturbation, levels, apply_function))
        return sorted(steps, key=lambda step: not step.perturbation.operator.device)

    def compute_signals(self, perturbations: Sequence[Perturbation]) -> Signals:
        """Return the raw signals under `perturbations`."""
        return self.apply_steps(self.resolve_perturbations(perturbations))

    def apply_steps(self, steps: Sequence[ResolvedPerturbation]) -> Signals:
        """Return the raw signals under `steps`, the result of `resolve_perturbations`."""
        simulated_steps = [step for step in steps if step.apply is None]
        signal_steps = [step for step in steps if step.apply is not None]
        signals = self.clean_signals
        if simulated_steps:
            signals = self._simulate_steps(simulated_steps)
        if not signal_steps:
            return signals

        # Each row of `columns` is a channel or a covariate. The covariates are copied only if a step perturbs one.
        channel_count = len(self.clean_signals.channels)
        perturbs_covariates = any(step.levels[channel_count:].any() for step in steps)
        table = signals.values
        if perturbs_covariates:
            table = signals.stack_inputs().values
        columns = make_read_only(np.asarray(table.T, float))
        for step in signal_steps:
            previous_columns = columns
            columns = self._apply_step(step, signals, previous_columns)
            if self._has_changed(columns, previous_columns):
                continue
            # An earlier step, such as full blocking, may have masked this one, so also apply it to the clean signals.
            clean_columns = make_read_only(self.clean_signals.stack_inputs().values.T[: len(columns)])
            if not self._has_changed(self._apply_step(step, self.clean_signals, clean_columns), clean_columns):
                self._validate_levels_negligible([step])
        covariates = signals.covariates
        if perturbs_covariates:
            covariates = dict(zip(self.clean_signals.covariates, columns[channel_count:], strict=True))
        return replace(signals, values=columns[:channel_count].T, covariates=covariates)

    def _get_apply_function(self, perturbation: Perturbation) -> ApplyFunction | None:
        """Return the function that applies `perturbation` to the signals, or None if the sensor simulates it."""
        operator, sensor = perturbation.operator, self._sensor
        # A simulator takes one level for all rows, so a time-varying perturbation is applied to its signals instead.
        is_time_varying = perturbation.window is not None
        if isinstance(perturbation.options, DriftOptions):
            is_time_varying = not is_constant_drift(perturbation)
        if operator.device and operator.name in sensor.device_operators and not is_time_varying:
            unsupported_options = perturbation.arguments.keys() - {"channels", "shape"}
            if unsupported_options:
                raise SensorRobustError(
                    f"{sensor.name} simulates {operator.name} itself and accepts only the options `channels` and "
                    f"`shape`. Remove `{min(unsupported_options)}`."
                )
            return None
        if operator.apply is not None:
            return operator.apply
        fallback = get_registry().get_extensions(StandIn).get(operator.name)
        if fallback:
            return fallback.apply
        raise SensorRobustError(
            f"{sensor.name} does not support {operator.name}, a device operator that changes the sensor physics. Use a "
            "simulator or a twin that implements it, or a signal operator such as additive_drift."
        )

    def _simulate_steps(self, steps: Sequence[ResolvedPerturbation]) -> Signals:
        device_levels: dict[str, Floats] = {}
        for step in steps:
            name = step.perturbation.operator.name
            channel_levels = step.levels[: len(self.clean_signals.channels)]
            if name in device_levels and (device_levels[name] * channel_levels).any():
                raise SensorRobustError(f"{name} is given twice for one channel. Pass it once, with the total level.")
            device_levels[name] = device_levels.get(name, 0) + channel_levels
        signals = read_signals(self._sensor, device_levels)
        if not self._has_changed(signals.values.T, self.clean_signals.values.T):
            self._validate_levels_negligible(steps)
        return signals

    @np.errstate(over="ignore")  # An infinite reading fails its point as a feature that is not finite.
    def _apply_step(self, step: ResolvedPerturbation, signals: Signals, columns: Floats) -> Floats:
        """Return a perturbed copy of `columns`, of shape (channels and covariates, rows)."""
        assert step.apply is not None
        if is_constant_drift(step.perturbation) and len(columns) == len(signals.channels):
            # Constant drift does not depend on the row or the unit, so one call perturbs all channels.
            levels: Any = step.levels[: len(columns), None]
            channel_matrix: Any = _ChannelMatrix(columns, signals, partial(self._get_validated_spans, step.levels))
            return step.apply(channel_matrix, levels, step.perturbation.options)
        perturbed_columns = np.empty(columns.shape)
        operator_call = OperatorCall(step.perturbation, step.apply, signals, self._operator_inputs)
        validate_window_within_data(step.perturbation, self.unit_rows, has_lifetime=self._lifetime_mask is not None)
        for index, (level, column) in enumerate(zip(step.levels.tolist(), columns, strict=False)):
            if level:
                perturbed_columns[index] = operator_call.perturb_column(index, column, level, self._get_span(index))
            else:
                perturbed_columns[index] = column
        return perturbed_columns

    def _get_validated_spans(self, levels: Floats) -> Floats:
        """Return the spans, of shape (channels, 1). Each is validated when its channel first has a non-zero level."""
        for index in np.flatnonzero((levels[: len(self.spans)] != 0) & ~self._is_span_validated).tolist():
            self._validated_spans[index] = validate_channel_span(
                self.clean_signals.channels[index], self._channel_spans[index], self._validate_span
            )
            self._is_span_validated[index] = True
        return self._validated_spans

    def _get_span(self, column_index: int) -> float:
        channel_count = len(self.spans)
        if column_index < channel_count:
            return self._channel_spans[column_index]
        return self._covariate_spans[column_index - channel_count]

    def _has_changed(self, new_columns: Floats, old_columns: Floats) -> bool:
        return any(map(self._has_column_changed, new_columns, old_columns))

    def _has_column_changed(self, new_values: Floats, old_values: Floats) -> bool:
        """Return whether a relevant row differs. Comparing `old_values` with itself excludes its NaNs."""
        row = self._last_relevant_row  # Nearly every perturbation changes this row, which avoids a scan of all rows.
        if new_values[row] != old_values[row] and old_values[row] == old_values[row]:
            return True
        return bool(((new_values != old_values) & self._relevant_row_mask & (old_values == old_values)).any())

    def _validate_levels_negligible(self, ineffective_steps: Sequence[ResolvedPerturbation]) -> None:
        """Raise for steps that changed no value, unless their levels are small enough for rounding to explain it."""
        if any(step.perturbation.max_abs_level >= _MIN_EFFECTIVE_LEVEL for step in ineffective_steps):
            perturbations_text = ", ".join(repr(step.perturbation) for step in ineffective_steps)
            raise IneffectivePerturbationError(
                f"{perturbations_text} changes no raw value in the scored rows of {self._sensor.name}, so it would "
                "test nothing. Check its `channels`, its `start` and `end`, and the baseline.",
                ineffective_steps[0].perturbation.operator.name,
            )
