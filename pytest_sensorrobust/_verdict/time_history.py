"""The data of the figure that shows one point's gas, signals, faults and predictions over time."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._analyses.units.virtual import VirtualUnit
from .._metrics.alarm_options import AlarmOptions
from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import ExclusionReason, is_present
from .._scoring.partition import get_partition
from .._types.errors import SensorRobustError
from .._types.profile import Phase
from .._types.timeline import Floats, Indices
from .._types.verdict import Curve, CurveRole, Panel, TimeBin, TimeHistory, TimeSpan
from ..operators._power_cycle import power_cycle
from ..operators._window import compute_elapsed_seconds
from .history_point import HistoryPoint
from .history_predictions import PartialPredictions, compute_predictions
from .time_bins import TimeBinner

_MAX_PANELS = 4
"""Of each kind: quantities, channels and predictions."""
_MAX_CLASSES = 10
_MIN_RECORDED_BIN_ROWS = 4
_WARM_UP_REASONS = (ExclusionReason.WARM_UP, ExclusionReason.SHORT_SEQUENCE, ExclusionReason.INCOMPLETE_WINDOW)


def build_time_history(point: HistoryPoint, bench_evaluator: Evaluator) -> TimeHistory | None:
    """Return the history of the unit of `point`, or None if that unit has no rows under test."""
    evaluator = point.evaluator
    data_slice = get_partition(evaluator, point.scoring).slices[point.slice_index]
    units = [unit for unit in evaluator.perturber.unit_rows if data_slice.unit in (None, *unit.timeline.units)]
    if not units:
        return None
    rows, seconds = np.arange(evaluator.timeline.size)[units[0].rows], compute_elapsed_seconds(units[0].timeline)
    if (is_training := units[0].training_mask) is not None:
        rows, seconds = rows[~is_training], seconds[~is_training]
    if not len(rows):
        return None
    order = np.argsort(seconds, kind="stable")  # The dates of two files may overlap.
    is_simulated = evaluator.profile is not None or _is_simulator(bench_evaluator.root)
    builder = _HistoryBuilder(point, rows[order], seconds[order] - seconds.min(), is_simulated=is_simulated)
    return builder.build_history()


def _is_simulator(evaluator: Evaluator) -> bool:
    """Only a simulator builds units without a fleet. A twin may replay its recording, so no file may be involved."""
    if evaluator.sensor.files or evaluator.truth.units:
        return False
    try:
        evaluator.sensor.unit(0)
    except SensorRobustError:
        return False
    return True


class _HistoryBuilder:
    """Builds the panels for the raw `rows`, whose times are `seconds`."""

    def __init__(self, point: HistoryPoint, rows: Indices, seconds: Floats, *, is_simulated: bool) -> None:
        self._point, self._rows, self._seconds, self._is_simulated = point, rows, seconds, is_simulated
        self._evaluator, self._truth = point.evaluator, point.evaluator.truth
        self._partition = get_partition(point.evaluator, point.scoring)
        self._slice = self._partition.slices[point.slice_index]
        self._binner = TimeBinner(seconds, 1 if is_simulated else _MIN_RECORDED_BIN_ROWS)
        self._faults = [fault for fault in point.perturbations if fault.max_abs_level]
        self._is_predicted = self._mark_rows(point.evaluator.rows.raw_indices)
        self._notes: list[str] = []

    def build_history(self) -> TimeHistory:
        evaluator, point = self._evaluator, self._point
        predictions = compute_predictions(evaluator, self._partition, point.perturbations)
        if predictions.fault:
            self._notes.append(f"At this point, {predictions.fault.rstrip('.')}.")
        if point.scoring.average:
            self._notes.append(f"The limits apply to means over {point.scoring.average}, which are not drawn.")
        title = point.title
        if (unit := self._slice.unit if point.unit_index is None else point.unit_index) is not None:
            title += f", virtual unit {unit}" if isinstance(evaluator.sensor, VirtualUnit) else f", unit {unit}"
        restart_seconds = []
        if evaluator.restart_rows is not None:
            restart_seconds = self._seconds[self._mark_rows(evaluator.restart_rows)].tolist()
        non_finite_spans = []
        if predictions.is_non_finite is not None:
            non_finite_spans = self._find_spans(evaluator.rows.raw_indices[predictions.is_non_finite])
        return TimeHistory(
            title=title,
            duration=float(self._seconds[-1]),
            has_clock=evaluator.timeline.time is not None,
            quantities=self._build_quantity_panels() if point.shows_inputs else [],
            signals=self._build_signal_panels() if point.shows_inputs else [],
            predictions=self._build_prediction_panels(predictions),
            faults={
                repr(fault): self._binner.find_spans(evaluator.perturber.find_active_rows(fault)[self._rows])
                for fault in self._faults
                if fault.operator is not power_cycle
            },
            restarts=restart_seconds,
            unscored=self._find_unscored_spans(predictions),
            non_finite=non_finite_spans,
            notes=self._notes,
        )

    def _build_quantity_panels(self) -> list[Panel]:
        truth, evaluator = self._truth, self._evaluator
        targets = {}
        if truth.targets is not None:
            targets = {self._format_target(column): truth.targets[self._rows, column] for column in self._sort_gases()}
        others = {}
        if evaluator.profile:
            for name, phases in evaluator.profile.phases.items():
                if name not in truth.names:
                    others[name] = self._read_quantity(name, phases)
        elif self._is_simulated:
            columns = {**truth.columns, **evaluator.signals.covariates}
            others = {name: column[self._rows] for name, column in columns.items() if column.dtype.kind == "f"}
        # The prediction panels repeat the targets, so the first target and the other quantities take precedence.
        quantities = targets | others
        names = [*list(targets)[:1], *others, *list(targets)[1:]]
        return [self._build_panel(name, {"true": quantities[name]}) for name in self._truncate(names, "quantities")]

    def _read_quantity(self, name: str, phases: Sequence[Phase]) -> Floats:
        for columns in (self._evaluator.signals.covariates, self._truth.columns):
            if name in columns:
                return np.asarray(columns[name], float)[self._rows]
        # A simulator need not expose what it has sampled.
        bounds = np.cumsum([0, *(phase.microseconds for phase in phases)]) / 1e6
        _, starts, ends = np.array(phases).T
        indices = np.minimum(np.searchsorted(bounds, self._seconds, side="right"), len(phases)) - 1
        fractions = np.minimum((self._seconds - bounds[indices]) / np.diff(bounds)[indices], 1)
        values: Floats = starts[indices] + fractions * (ends - starts)[indices]
        return values

    def _build_signal_panels(self) -> list[Panel]:
        if not self._is_simulated:
            self._notes.append("The raw signals are left out, since they may be those of a recording.")
            return []
        clean = self._evaluator.signals.stack_inputs()
        perturbed = self._evaluator.perturber.compute_signals(self._point.perturbations).stack_inputs()
        changes = {}
        for index in range(len(clean.names)):
            change = _measure_change(clean.values[self._rows, index], perturbed.values[self._rows, index])
            if change or index < len(self._evaluator.signals.channels):
                changes[index] = change
        panels = []
        ranked_indices = sorted(changes, key=lambda index: -changes[index])
        noun = "channels, the most perturbed first" if any(changes.values()) else "channels"
        for index in self._truncate(ranked_indices, noun):
            curves: dict[CurveRole, NDArray[Any]] = {"clean": clean.values[self._rows, index]}
            if changes[index]:
                curves["perturbed"] = perturbed.values[self._rows, index]
            panels.append(self._build_panel(clean.names[index], curves))
        return panels

    def _build_prediction_panels(self, predictions: PartialPredictions) -> list[Panel]:
        predictions_by_role: dict[CurveRole, PartialPredictions] = {}
        if self._faults:
            predictions_by_role["clean"] = compute_predictions(self._evaluator, self._partition, ())
        predictions_by_role["prediction"] = predictions
        panels = []
        for column in self._truncate(self._sort_gases(), "outputs"):
            curves: dict[CurveRole, NDArray[Any]] = {}
            if self._truth.targets is not None:
                curves["true"] = self._truth.targets[self._rows, column]
            for role, role_predictions in predictions_by_role.items():
                if role_predictions.values is not None:
                    curves[role] = self._expand_predictions(role_predictions, column)
            panel = self._build_panel(self._format_target(column), curves, predictions_by_role.keys())
            panel.thresholds = self._get_thresholds()
            panels.append(panel)
        return panels

    def _expand_predictions(self, predictions: PartialPredictions, column: int) -> NDArray[Any]:
        """Return a prediction or a missing value for each of the figure's rows."""
        assert predictions.values is not None
        values, scored_rows = predictions.values[:, column], self._evaluator.rows.raw_indices
        if predictions.is_non_finite is not None:
            values, scored_rows = values[~predictions.is_non_finite], scored_rows[~predictions.is_non_finite]
        expanded = np.full(self._evaluator.timeline.size, np.nan if values.dtype.kind == "f" else "", values.dtype)
        expanded[scored_rows] = values
        return expanded[self._rows]

    def _build_panel(
        self, label: str, curves: Mapping[CurveRole, NDArray[Any]], output_roles: Collection[CurveRole] = ()
    ) -> Panel:
        """The curves of `output_roles` are the model's, and break where it ran and gave no value."""
        expected_masks = dict.fromkeys(output_roles, self._is_predicted)
        if all(values.dtype.kind in "fiu" for values in curves.values()):
            runs_by_role = {
                role: self._binner.bin_values(values, expected_masks.get(role)) for role, values in curves.items()
            }
            return Panel(label, [Curve(role, runs) for role, runs in runs_by_role.items()])
        counts: Counter[str] = Counter()
        for values in curves.values():
            labels, label_counts = np.unique(values, return_counts=True)
            counts.update(dict(zip(labels.tolist(), label_counts.tolist(), strict=True)))
        ranked_classes = [name for name, _ in counts.most_common() if name]
        classes = sorted(self._truncate(ranked_classes, "classes, the most frequent", _MAX_CLASSES))
        panel = Panel(label, [], classes=classes)
        for role, values in curves.items():  # A range of class indices would include classes that never occur.
            has_value = is_present(values)
            if role in output_roles:
                has_value |= self._is_predicted
            runs = [
                [TimeBin(start, end, index, index)]
                for index, name in enumerate(classes)
                for start, end in self._binner.find_spans(values == name, has_value)
            ]
            panel.curves.append(Curve(role, runs))
        return panel

    def _find_unscored_spans(self, predictions: PartialPredictions) -> dict[str, list[TimeSpan]]:
        warm_up_rows = [rows for reason, rows in self._evaluator.rows.dropped_rows if reason in _WARM_UP_REASONS]
        spans = {}
        if warm_up_rows:
            spans["warm-up"] = self._find_spans(np.concatenate(warm_up_rows))
        if predictions.values is not None:
            is_flagged = ~is_present(predictions.values[:, self._slice.column])
            spans["flagged"] = self._find_spans(self._evaluator.rows.raw_indices[is_flagged])
        if corrector := self._partition.corrector:
            all_rows = np.arange(self._evaluator.timeline.size)
            spans["co-location"] = self._binner.find_spans(corrector.is_calibration_row(all_rows)[self._rows])
        return {reason: reason_spans for reason, reason_spans in spans.items() if reason_spans}

    def _get_thresholds(self) -> dict[str, float]:
        options = dict(self._point.scoring.metric_options).get("alarm")
        if not isinstance(options, AlarmOptions):
            return {}
        thresholds = {"above": options.above, "at": options.at, "quiet_below": options.quiet_below}
        if options.at == options.above:
            del thresholds["at"]
        return {key: value for key, value in thresholds.items() if value is not None}

    def _sort_gases(self) -> list[int]:
        """Return the columns of the predictions, with the deciding one first."""
        columns = dict.fromkeys(column for _, column in self._partition.coverages)
        return sorted(columns, key=lambda column: column != self._slice.column)

    def _format_target(self, column: int) -> str:
        truth = self._truth
        name = truth.names[column] if truth.names else f"output {column}"
        return f"{name} ({truth.target_unit})" if truth.target_unit else name

    def _mark_rows(self, raw_rows: Indices) -> NDArray[np.bool_]:
        return np.isin(self._rows, raw_rows, kind="table")

    def _find_spans(self, raw_rows: Indices) -> list[TimeSpan]:
        return self._binner.find_spans(self._mark_rows(raw_rows))

    def _truncate[T](self, items: list[T], noun: str, max_count: int = _MAX_PANELS) -> list[T]:
        note = f"Showing {max_count} of {len(items):,} {noun}."
        if len(items) > max_count and note not in self._notes:
            self._notes.append(note)
        return items[:max_count]


@np.errstate(all="ignore")
def _measure_change(clean: Floats, perturbed: Floats) -> float:
    """Return the largest change, as a fraction of the range of both. It is 1 if a reading is lost."""
    if np.array_equal(clean, perturbed, equal_nan=True):
        return 0.0
    both = np.concatenate([clean, perturbed])
    change = float(np.fmax.reduce(np.abs(perturbed - clean)) / (np.fmax.reduce(both) - np.fmin.reduce(both)))
    return change if change > 0 else 1.0
