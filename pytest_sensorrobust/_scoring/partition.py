"""Partition an evaluator's rows into data slices, and count the dropped rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest

import numpy as np
from numpy.typing import NDArray

from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import ExclusionReason, is_present
from .._types.cache import cache_per_instance
from .._types.errors import build_unknown_name_error
from .._types.timeline import Floats, Indices, split_by_unit
from .averaging import compute_row_durations, select_complete_periods
from .calibration_rows import explain_invalid_calibration, find_calibration_rows
from .empty_slices import SKIP_UNITS_HINT, explain_empty_group, explain_empty_unit, validate_slices
from .excluded_periods import mark_excused_rows
from .grouping import Group
from .history import merge_unscored_rows
from .lifetime import build_lifetime_slices
from .options import ScoringOptions
from .slices import INCOMPLETE_PERIOD, DataSlice, Partition, SliceCoverage, select_rows_in_range

_MIN_UNIT_TIME_FRACTION = 0.1  # Relative to the median scored time of the units.


@cache_per_instance
def get_partition(evaluator: Evaluator, scoring: ScoringOptions) -> Partition:
    """Return the cached result of `build_partition`."""
    return build_partition(evaluator, scoring)


def get_pooled_slices(evaluator: Evaluator) -> list[DataSlice]:
    """Return one data slice for each gas, with the rows of all units."""
    return get_partition(evaluator, ScoringOptions(pool_units=bool(evaluator.truth.units))).slices


def build_partition(evaluator: Evaluator, scoring: ScoringOptions) -> Partition:
    """Split the scored rows of `evaluator` by unit, gas and group."""
    partition = Partition(evaluator, scoring)
    builder = _PartitionBuilder(partition, evaluator)
    for unit, unit_rows in _select_units(partition):
        builder.add_unit(unit, unit_rows)
    if len(partition.unit_names) > 1 and scoring.lifetime is None:
        builder.flag_short_units()
    partition.slices = _collect_slices(partition)
    validate_slices(partition)
    return partition


class _PartitionBuilder:
    """Computes `partition.coverages`, one unit at a time."""

    def __init__(self, partition: Partition, evaluator: Evaluator) -> None:
        self._partition, self._evaluator = partition, evaluator
        self._row_selection = evaluator.rows
        self._is_fully_labelled = evaluator.truth.targets is not None and is_present(evaluator.truth.targets).all()
        self._signals, self._window = evaluator.signals, evaluator.inference.window or 1
        self._target_names = evaluator.target_names

    def add_unit(self, unit: str | None, unit_rows: slice) -> None:
        """Add the coverage of each gas on `unit`, whose raw rows are `unit_rows`."""
        partition = self._partition
        candidates = select_rows_in_range(self._row_selection.candidate_rows, unit_rows)
        groups, durations = None, None
        if partition.grouping.name or partition.scoring.average:
            groups = partition.grouping.split_rows(unit, candidates)
            if partition.scoring.average and len(candidates):
                durations = self._compute_durations(candidates, groups)
        start, stop = np.searchsorted(partition.raw_rows, [unit_rows.start, unit_rows.stop]).tolist()
        for column, target_name in enumerate(self._target_names):
            target = target_name if len(self._target_names) > 1 else None
            predicted_slice = DataSlice(
                partition=partition, column=column, target=target, unit=unit, rows=slice(start, stop)
            )
            coverage = self._build_coverage(predicted_slice, candidates, unit_rows)
            if groups is not None:
                coverage = self._split_coverage(coverage, groups, durations)
            fault = explain_invalid_calibration(self._evaluator, coverage, unit_rows)
            if fault or not len(coverage.scored_rows):
                fault = fault or explain_empty_unit(coverage, unit_rows)
                coverage = replace(coverage, slices=[replace(predicted_slice, rows=slice(0, 0), fault=fault)])
            elif partition.scoring.lifetime is not None:
                slices = build_lifetime_slices(coverage, self._find_colocation_rows(predicted_slice))
                coverage = replace(coverage, slices=slices)
            partition.coverages[unit, column] = coverage

    def flag_short_units(self) -> None:
        """Set a fault on each unit with far less scored time than the median, even if it has no absent rows."""
        partition = self._partition
        for column in range(len(self._target_names)):
            coverages = [partition.coverages[unit, column] for unit in partition.unit_names]
            weights = [int(partition.row_weights[coverage.scored_rows].sum()) for coverage in coverages]
            median_weight = float(np.median(weights))
            for coverage, weight in zip(coverages, weights, strict=True):
                if 0 < weight < _MIN_UNIT_TIME_FRACTION * median_weight:
                    fault = (
                        f"its {len(coverage.scored_rows):,} scored rows cover {weight / median_weight:.1%} of the "
                        f"median unit's time. {SKIP_UNITS_HINT}"
                    )
                    slices = [replace(coverage.ungrouped_slice, fault=fault)]
                    partition.coverages[coverage.ungrouped_slice.unit, column] = replace(coverage, slices=slices)

    def _build_coverage(self, predicted_slice: DataSlice, candidates: Indices, unit_rows: slice) -> SliceCoverage:
        """Select the scored rows: those that have the target of the slice's gas, outside co-locations."""
        column = predicted_slice.column
        ungrouped_slice = predicted_slice
        is_scored = self._mark_expected_rows(self._partition.raw_rows[predicted_slice.rows], column)
        if not is_scored.all():
            ungrouped_slice = replace(predicted_slice, rows=predicted_slice.indices[is_scored])
        dropped_rows = {}
        for reason, all_rows in self._row_selection.dropped_rows:
            rows = select_rows_in_range(all_rows, unit_rows)
            rows = rows[self._mark_expected_rows(rows, column)]
            if len(rows) and reason != ExclusionReason.WARM_UP:
                dropped_rows[reason] = rows
        return SliceCoverage(
            ungrouped_slice=ungrouped_slice,
            predicted_slice=predicted_slice,
            candidate_rows=candidates,
            calibration_rows=find_calibration_rows(self._evaluator, predicted_slice, unit_rows),
            slices=[ungrouped_slice],
            dropped_rows=dropped_rows,
        )

    def _find_colocation_rows(self, predicted_slice: DataSlice) -> Indices:
        rows = self._partition.raw_rows[predicted_slice.rows]
        corrector = self._partition.corrector
        if corrector is None:
            return rows[:0]
        return rows[corrector.is_calibration_row(rows) & self._has_target(rows, predicted_slice.column)]

    def _has_target(self, rows: Indices, column: int) -> NDArray[np.bool_]:
        """Return a mask of the raw `rows` that have a target in `column`; all true if targets are not used."""
        targets = self._partition.truth.targets
        if targets is None or self._partition.targets is None or self._is_fully_labelled:
            return np.ones(len(rows), bool)
        return is_present(targets[rows, column])

    def _mark_expected_rows(self, rows: Indices, column: int) -> NDArray[np.bool_]:
        """Return a mask of the raw `rows` that would be scored for `column` if they had a prediction."""
        is_expected = self._has_target(rows, column)
        corrector = self._partition.corrector
        if corrector:
            is_expected = is_expected & ~corrector.is_calibration_row(rows)
        return is_expected

    def _compute_durations(self, candidates: Indices, groups: list[Group]) -> Floats:
        """Return the duration of each row in `candidates`.

        A column may separate devices that share a file, so its groups are treated separately. Periods are not, so
        that a day with few rows keeps the sampling rate of its neighbours.
        """
        partition = self._partition
        average = str(partition.scoring.average)
        if (
            not partition.grouping.has_only_time_keys
            and not (np.diff(partition.timeline.microseconds[candidates]) > 0).all()
        ):
            durations = np.zeros(len(candidates))
            for group in groups:
                if len(rows := candidates[group.members]):
                    durations[group.members] = compute_row_durations(partition.timeline, rows, average)
            return durations
        return compute_row_durations(partition.timeline, candidates, average)

    def _split_coverage(self, coverage: SliceCoverage, groups: list[Group], durations: Floats | None) -> SliceCoverage:
        """Split the scored rows into `groups`. `durations` is None unless the rows are averaged."""
        partition = self._partition
        ungrouped_slice, candidates = coverage.ungrouped_slice, coverage.candidate_rows
        are_all_scored = ungrouped_slice.size == len(candidates)
        prediction_indices = np.full(len(candidates), -1)  # -1 marks a candidate that is not scored.
        if are_all_scored:
            prediction_indices[:] = ungrouped_slice.indices
        else:
            prediction_indices[np.searchsorted(candidates, coverage.scored_rows)] = ungrouped_slice.indices
        slices = []
        for group in groups:
            rows = prediction_indices[group.members]
            data_slice = replace(ungrouped_slice, label=group.label, ages=group.ages)
            if durations is not None:
                group_rows = candidates[group.members]
                period_indices = partition.assign_averaging_periods(group_rows)
                complete_indices, period_starts = select_complete_periods(
                    period_indices, durations[group.members], rows >= 0, partition.min_complete_seconds
                )
                rows = rows[complete_indices]
                data_slice = replace(data_slice, period_starts=period_starts, candidate_rows=group_rows)
            elif not are_all_scored:
                rows = rows[rows >= 0]
            slices.append(replace(data_slice, rows=compress_indices(rows)))

        if durations is not None:
            slices = merge_unscored_rows(slices)
        dropped_rows = dict(coverage.dropped_rows)
        incomplete_rows = None
        if sum(data_slice.size for data_slice in slices) < ungrouped_slice.size:
            complete_indices = np.concatenate([data_slice.indices for data_slice in slices])
            incomplete_indices = np.setdiff1d(ungrouped_slice.indices, complete_indices, assume_unique=True)
            incomplete_rows = partition.raw_rows[incomplete_indices]
            unscored_rows = np.union1d(coverage.calibration_rows, self._find_colocation_rows(coverage.predicted_slice))
            is_excused = mark_excused_rows(partition, candidates, incomplete_rows, unscored_rows)
            if not is_excused.all():
                dropped_rows[INCOMPLETE_PERIOD] = incomplete_rows[~is_excused]
        coverage = replace(coverage, slices=slices, dropped_rows=dropped_rows, incomplete_rows=incomplete_rows)
        if partition.scoring.include_unlabelled or not len(coverage.scored_rows):
            return coverage
        return replace(coverage, slices=list(self._flag_empty_groups(coverage, groups)))

    def _flag_empty_groups(self, coverage: SliceCoverage, groups: list[Group]) -> Iterator[DataSlice]:
        """Yield the slice of each group, with a fault if it has targets and no scored row."""
        for data_slice, group in zip(coverage.slices, groups, strict=True):
            if not data_slice.size and not group.has_missing_key:
                rows = coverage.candidate_rows[group.members]
                data_slice = replace(data_slice, fault=explain_empty_group(coverage, rows, self._signals, self._window))
            yield data_slice


def _select_units(partition: Partition) -> Iterator[tuple[str | None, slice]]:
    """Yield the name and the raw rows of each unit to check."""
    truth, scoring = partition.truth, partition.scoring
    for skipped_name in scoring.skip_units:
        if skipped_name not in truth.units:
            raise build_unknown_name_error("unit", skipped_name, truth.units, where="`skip_units`")
    if scoring.pool_units or not truth.units:
        yield None, slice(0, partition.timeline.size)
        return
    skipped_names = {*truth.skip_units, *scoring.skip_units}
    for name, unit_rows in split_by_unit(truth.units, partition.timeline.size).items():
        is_training_only = (
            truth.trained_until is None and truth.is_training is not None and truth.is_training[unit_rows.start]
        )
        if name not in skipped_names and not is_training_only:
            yield name, unit_rows


def compress_indices(indices: Indices) -> Indices | slice:
    """Return contiguous `indices` as a slice, which selects rows without copying them."""
    if len(indices) and indices[-1] - indices[0] + 1 == len(indices):
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


def _collect_slices(partition: Partition) -> list[DataSlice]:
    """Return the slices of all coverages, ordered by unit, then group, then gas."""
    slices: list[DataSlice] = []
    for _, unit_coverages in groupby(partition.coverages.values(), lambda coverage: coverage.ungrouped_slice.unit):
        for group_slices in zip_longest(*(coverage.slices for coverage in unit_coverages)):
            slices += [data_slice for data_slice in group_slices if data_slice is not None]
    return slices
