"""The corrected predictions of one point, and their metrics."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._metrics.alarm_options import ALARM_OPTIONS
from .._pipeline.predictions import PredictionResult
from .._pipeline.row_selection import is_present
from .._pipeline.training_data import TrainingData
from .._types.metric import Metric, Series
from .._types.timeline import Timeline
from .constant_predictor import get_constant_prediction
from .extra_outputs import ExtraOutputs
from .history import get_averaged_history, get_group_rows, get_unit_history
from .presets import PresetUncertainty
from .slices import DataSlice, Partition


class MetricCache:
    """Computes each metric once in each data slice."""

    def __init__(
        self,
        partition: Partition,
        result: PredictionResult,
        evaluate_original: Callable[[], PredictionResult],
        training_data: TrainingData,
        get_clean: Callable[[], MetricCache] | None = None,
        *,
        has_logits: bool = False,
        is_corrected: bool = False,
    ) -> None:
        """`get_clean` returns the cache of the unperturbed point. It is None if this is that cache."""
        self._get_clean = get_clean
        self._partition, self._corrector = partition, partition.corrector
        if self._corrector and not (result.fault or is_corrected):
            result = self._corrector(result)
        self.result = result
        self.predictions, self.can_flag = result.predictions, result.can_flag
        self.outputs = ExtraOutputs(result, has_logits=has_logits)
        self._evaluate_original = evaluate_original
        self._training_data = training_data
        self._metric_options = dict(partition.scoring.metric_options)
        self._fault = result.fault
        self._correction_faults = result.unit_faults
        self._values: dict[tuple[Metric, DataSlice], float] = {}
        self._slice_predictions: dict[DataSlice, NDArray[Any]] = {}
        self._unflagged_slices: dict[tuple[DataSlice, str | None], DataSlice] = {}
        self._series: dict[Hashable, Series] = {}

    @property
    def clean(self) -> MetricCache:
        """The first access may run the model."""
        return self._get_clean() if self._get_clean else self

    def replace_result(self, result: PredictionResult) -> MetricCache:
        """Return the cache of the same point for `result`, which is corrected already."""
        arguments = self._evaluate_original, self._training_data, self._get_clean
        return MetricCache(self._partition, result, *arguments, has_logits=self.outputs.has_logits, is_corrected=True)

    def get_predictions(self, data_slice: DataSlice) -> NDArray[Any]:
        """Return the predictions in `data_slice`. The clean ones stay cached, since every point needs them."""
        if data_slice not in self._slice_predictions:
            self.release_predictions()
            self._slice_predictions[data_slice] = data_slice.select_values(self.predictions, skip_nan=self.can_flag)
        return self._slice_predictions[data_slice]

    def get_unflagged_slice(self, data_slice: DataSlice, reference: str | None = None) -> DataSlice:
        """Return `data_slice` without the rows that the model flags, here or in the predictions of `reference`."""
        reference_cache: MetricCache | PredictionResult | None = None
        if reference == "clean_predictions" and self.can_flag:
            reference_cache = self.clean
        elif reference == "original_predictions" and self.original.can_flag:
            reference_cache = self.original
        elif not self.can_flag:
            return data_slice
        key = data_slice, reference if reference_cache else None
        if key not in self._unflagged_slices:
            is_selected = np.ones(data_slice.size, bool)
            for source in filter(None, (self, reference_cache)):
                if source.can_flag:
                    is_selected &= is_present(source.predictions[:, data_slice.column][data_slice.rows])
            self._unflagged_slices[key] = data_slice.select_rows(is_selected)
        return self._unflagged_slices[key]

    def includes_flagged_rows(self, metric: Metric) -> bool:
        is_alarm = metric.options == ALARM_OPTIONS and ALARM_OPTIONS[0] in self._metric_options
        # Units without a clock are matched by their row indices.
        needs_positions = metric.across_units and self._partition.timeline.time is None
        return metric.needs_history or is_alarm or needs_positions or metric.output == "fault"

    def get_scored_slice(self, metric: Metric, data_slice: DataSlice) -> DataSlice:
        """Return the rows of `data_slice` that `metric` is computed on."""
        if self.includes_flagged_rows(metric):
            return data_slice
        uses_reference = not (metric.across_units or metric.name == "rows")
        return self.get_unflagged_slice(data_slice, metric.reference if uses_reference else None)

    def get_arguments(self, metric: Metric, data_slice: DataSlice) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the model's output and the reference that `metric` compares in `data_slice`."""
        data_slice = self.get_scored_slice(metric, data_slice)
        if metric.output != "prediction":
            output = self.outputs.select_output(metric.output, data_slice)
            if metric.reference is None:
                return output, output
            if metric.reference == "original_predictions":
                original_flags = ExtraOutputs(self.original).select_output(metric.output, data_slice)
                is_unpredicted = np.isin(data_slice.indices, self.original.unpredicted_rows)
                return output, np.where(is_unpredicted, output, original_flags)
            return output, self.outputs.select_targets(metric.output, data_slice)
        predictions = self.get_predictions(data_slice)
        if metric.reference == "targets":
            return predictions, data_slice.targets
        if metric.reference == "original_predictions":
            return predictions, data_slice.select_values(self.original.predictions)
        if self.can_flag:  # The slice is this point's own, so the clean cache would keep it for nothing.
            return predictions, data_slice.select_values(self.clean.predictions)
        return predictions, self.clean.get_predictions(data_slice)

    def release_predictions(self) -> None:
        """Drop the copy that `get_predictions` keeps for the metrics of one slice."""
        if self._get_clean:
            self._slice_predictions.clear()

    def get_fault(self, data_slice: DataSlice) -> str | None:
        """Return why no metric can be computed in `data_slice`, if that is so."""
        if data_slice.fault or self._fault or not self._correction_faults:
            return data_slice.fault or self._fault
        fault = self._correction_faults.get((data_slice.unit, data_slice.column))
        if fault is None or (data_slice.ages and data_slice.ages[1] <= fault.start_age):
            return None
        return fault.message

    @cached_property
    def original(self) -> PredictionResult:
        """The original model's corrected predictions at the same point."""
        result = self._evaluate_original()
        if self._corrector is None or result.fault:
            return result
        return self._corrector(result)

    def get_value(self, metric: Metric, data_slice: DataSlice) -> float:
        """Return `metric` in `data_slice`, or NaN where it is undefined."""
        value = self._values.get((metric, data_slice))
        if value is None:
            value = self._values[metric, data_slice] = self._compute_value(metric, data_slice)
        return value

    def explain_undefined_value(self, metric: Metric, data_slice: DataSlice) -> str:
        if metric.reference == "original_predictions" and self.original.fault:
            return f"for the original, {self.original.fault}"
        if self.get_fault(data_slice) or not data_slice.size:
            return metric.undefined_when
        scored_slice = self.get_scored_slice(metric, data_slice)
        if not scored_slice.size:
            reason = f"all {data_slice.size:,} rows are flagged"
            if not self.get_unflagged_slice(data_slice).size:
                return reason
            if metric.reference == "original_predictions":
                return f"{reason}, here or by the original"
            return f"{reason}, here or unperturbed"
        if metric.across_units and self.can_flag:
            return f"a time at which any unit is flagged counts as not shared, and {metric.undefined_when}"
        return self.outputs.explain_invalid_output(metric.output, scored_slice) or metric.undefined_when

    def get_series(self, metric: Metric, data_slice: DataSlice) -> Series:
        """Metrics with the same options and reference get the same object, so that they can share their work."""
        coverage = data_slice.partition.get_coverage(data_slice)
        if metric.needs_history and data_slice is coverage.ungrouped_slice:
            data_slice = coverage.predicted_slice
        if metric.is_row_wise:  # There is no work to share, and a cached series would keep a copy of the predictions.
            return self._build_series(metric, data_slice)
        key = (data_slice, metric.reference, metric.output, metric.options, metric.needs_history, metric.needs_constant)
        if key not in self._series:
            self._series[key] = self._build_series(metric, data_slice)
        return self._series[key]

    def _build_series(self, metric: Metric, data_slice: DataSlice) -> Series:
        coverage = data_slice.partition.get_coverage(data_slice)
        scored_slice = self.get_scored_slice(metric, data_slice)
        options = full_series = group_rows = history = constant_prediction = None
        if metric.options:
            options = self._metric_options.get(metric.options[0])
        if isinstance(options, PresetUncertainty):
            options = options.build_options(data_slice.partition.truth)
        if metric.needs_constant:
            constant_prediction = get_constant_prediction(self._training_data, data_slice)
        if data_slice.period_starts is not None:
            if metric.needs_history:
                history = get_averaged_history(data_slice)
        elif data_slice.label is not None and not metric.is_row_wise:
            full_series = self.get_series(metric, coverage.ungrouped_slice)
            if metric.needs_history:
                group_rows = get_group_rows(data_slice)
            else:
                unit_slice = self.get_scored_slice(metric, coverage.ungrouped_slice)
                group_rows = np.searchsorted(unit_slice.indices, scored_slice.indices)
        elif metric.needs_history:
            history = get_unit_history(coverage)
        predictions, reference = self.get_arguments(metric, data_slice)
        return Series(
            predictions=predictions,
            reference=reference,
            timeline=scored_slice.timeline,
            options=options,
            history=history,
            full_series=full_series,
            rows=group_rows,
            constant_prediction=constant_prediction,
        )

    @np.errstate(all="ignore")
    def _compute_value(self, metric: Metric, data_slice: DataSlice) -> float:
        if self.get_fault(data_slice):
            return math.nan
        if metric.reference == "original_predictions" and self.original.fault:
            return math.nan
        if metric.reference == "clean_predictions" and self.clean.get_fault(data_slice):
            return math.nan
        if metric.output == "probabilities" and not self.clean.get_fault(data_slice):
            self.clean.outputs.validate_output(metric, is_clean=True)
        self.outputs.validate_output(metric, is_clean=False)
        scored_slice = self.get_scored_slice(metric, data_slice)
        if scored_slice is not data_slice and not scored_slice.size:
            return 0.0 if metric.name == "rows" else math.nan
        if self.outputs.explain_invalid_output(metric.output, scored_slice):
            return math.nan
        try:
            if metric.compute:
                return float(metric.compute(*self.get_arguments(metric, data_slice)))
            assert metric.measure is not None
            return float(metric.measure(self.get_series(metric, data_slice)))
        except ArithmeticError:
            return math.nan


def compute_inter_unit_metric(metric: Metric, unit_slices: Sequence[tuple[MetricCache, DataSlice]]) -> float:
    """Compute `metric` over the rows of several units."""
    assert metric.measure is not None
    if not unit_slices or any(cache.get_fault(data_slice) for cache, data_slice in unit_slices):
        return math.nan
    if not all(cache.get_scored_slice(metric, data_slice).size for cache, data_slice in unit_slices):
        return math.nan
    unit_series = [cache.get_series(metric, data_slice) for cache, data_slice in unit_slices]
    timelines = [series.timeline for series in unit_series]
    sizes = np.array([timeline.size for timeline in timelines])
    unit_starts = sizes.cumsum() - sizes
    times = [timeline.time for timeline in timelines if timeline.time is not None]
    segment_starts = [timeline.starts + start for timeline, start in zip(timelines, unit_starts, strict=True)]
    joined_series = Series(
        predictions=np.concatenate([series.predictions for series in unit_series]),
        reference=np.concatenate([series.reference for series in unit_series]),
        timeline=Timeline(
            size=int(sizes.sum()),
            time=np.concatenate(times) if times else None,
            starts=np.concatenate(segment_starts),
            file_starts=unit_starts,
            units={str(index): start for index, start in enumerate(unit_starts.tolist())},
        ),
        options=unit_series[0].options,
    )
    with np.errstate(all="ignore"):
        return float(metric.measure(joined_series))
