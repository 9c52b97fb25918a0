"""Diagnose: explain the worst row of each limit. It may run the model, and never changes a verdict."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from .._analyses.channel_attribution import compute_channel_costs
from .._analyses.feature_importance import ImportanceQuantity, build_attribution
from .._analyses.field_score import FieldScore, compute_ranking_score
from .._analyses.units.description import describe_unit_variation
from .._analyses.units.variation import measure_variation
from .._analyses.units.virtual import VirtualUnit
from .._pipeline.derived_evaluators import get_profile_evaluator
from .._pipeline.evaluator import Evaluator
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.limits import Limit
from .._scoring.options import ScoringOptions
from .._scoring.partition import get_partition
from .._scoring.presets import list_uncovered_requirements
from .._types.errors import SensorRobustError
from .._types.verdict import (
    Attribution,
    ConfusionMatrix,
    ConstantComparison,
    ExampleSummary,
    Figures,
    LifeEnd,
    LifetimeSummary,
    Tolerance,
)
from .bootstrap import compute_bootstrap_interval
from .constant_comparison import compare_with_constant
from .figures import (
    build_confusion_matrix,
    build_original_histogram,
    build_reliability_bins,
    build_target_histogram,
    build_trace,
)
from .history_point import get_row_evaluator, select_history_point
from .limit_checks import compute_passing_age, find_life_end, has_passed
from .provenance import compute_data_hashes, compute_file_hashes, compute_reference_file_hashes
from .reference_report import REGENERATE_HINT
from .result_table import ResultTable, WorstResult, format_location
from .run_options import RunOptions
from .time_history import build_time_history
from .units_of_measure import collect_units_of_measure

_MISSING_RAMP_DETAIL = f"the released report lacks this ramp, so it is compared with another shape. {REGENERATE_HINT}"


@dataclass(kw_only=True)
class AnalysisResults:
    """What searches and the bench's analyses have found besides the result table."""

    tolerance: Tolerance | None = None
    smallest_failure: str | None = None
    """As Python code."""
    longest_interval: float | None = None
    life_end: LifeEnd | None = None
    """What ended the life that `Bench.lifetime` found."""
    field_score: float | None = None
    attribution: Attribution | None = None
    examples: ExampleSummary | None = None
    read_scorings: set[ScoringOptions] = field(default_factory=set)
    """The options with which a test has read values, for a bare assert."""


@dataclass(kw_only=True)
class Diagnostics:
    """Everything in a verdict that the result table does not hold."""

    model_name: str
    sensor_name: str
    analyses: AnalysisResults
    row_count: int
    excluded_counts: dict[str, int]
    field_score: float | None
    units_of_measure: dict[str, str] = field(default_factory=dict)
    lifetime: LifetimeSummary | None = None
    measured_unit_counts: tuple[int, int] | None = None
    """For virtual units: the number of real ones that had rows to measure, and of all real ones."""
    constant_comparisons: list[ConstantComparison] = field(default_factory=list)
    preset: str | None = None
    variation_notes: list[str] = field(default_factory=list)
    process: str | None = None
    recipe_name: str | None = None
    uncovered_requirements: list[str] = field(default_factory=list)
    reference_model_name: str | None = None
    failure_details: dict[Limit, str] = field(default_factory=dict)
    confidence_interval: tuple[float, float] | None = None
    no_interval_reason: str | None = None
    confusion_matrix: ConfusionMatrix | None = None
    channel_costs: dict[str, float] = field(default_factory=dict)
    figures: Figures | None = None
    data_hash: str | None = None
    rows_hash: str | None = None
    sequence_count: int | None = None
    file_hashes: dict[str, str] = field(default_factory=dict)


class _WorstCase:
    """The worst row of one limit, with its data. The predictions are fetched only if something needs them."""

    def __init__(self, worst: WorstResult, evaluator: Evaluator) -> None:
        self.limit_result, self.row = worst
        self.quantity = self.limit_result.limit.quantity
        self.evaluator = get_row_evaluator(self.row, evaluator)
        self.partition = get_partition(self.evaluator, self.row.task.scoring)
        self.data_slice = self.partition.slices[self.row.slice_index]
        self.has_predictions = bool(self.row.row_count and not self.row.point.fault)
        self.is_violated = self.limit_result.margin < 0

    @cached_property
    def point(self) -> EvaluatedPoint:
        (result,) = self.evaluator.evaluate_points([self.row.perturbations])  # Usually a cache hit.
        return EvaluatedPoint(self.evaluator, self.partition, self.row.perturbations, result)


def diagnose_results(
    table: ResultTable,
    evaluator: Evaluator,
    options: RunOptions,
    analyses: AnalysisResults,
    *,
    include_channel_costs: bool = True,
) -> Diagnostics:
    """Diagnose the checked `table`. Channel costs take up to a hundred more evaluations, and only on a failure."""
    cases = [_WorstCase(worst, evaluator) for worst in table.worst_results]
    diagnostics = Diagnostics(
        model_name=evaluator.model.name,
        sensor_name=evaluator.sensor.name,
        analyses=analyses,
        row_count=len(evaluator.rows.raw_indices),
        excluded_counts=dict(evaluator.rows.excluded_counts),
        field_score=analyses.field_score,
        units_of_measure=collect_units_of_measure(table, evaluator.truth),
        figures=Figures(attribution=analyses.attribution) if options.include_figures else None,
    )
    checked_scorings = {row.task.scoring for row in table.rows if row.task.limits} | analyses.read_scorings
    if checked_scorings and all(scoring.checks_recipe for scoring in checked_scorings) and evaluator.model.recipe:
        diagnostics.recipe_name = evaluator.model.recipe.name
    if options.compute_all_metrics:
        diagnostics.data_hash, diagnostics.rows_hash = compute_data_hashes(evaluator.root)
        diagnostics.sequence_count = len(evaluator.root.timeline.sequence_starts)
        diagnostics.file_hashes = compute_file_hashes(evaluator)
    if diagnostics.figures:
        failure = analyses.examples.failure if analyses.examples else None
        # A test may have failed on any exception from a user's operator or simulator, which would recur here.
        with suppress(Exception if failure else SensorRobustError):
            if history_point := select_history_point(table, evaluator, failure):
                diagnostics.figures.history = build_time_history(history_point, evaluator)
    if not cases:
        return diagnostics

    _add_context(diagnostics, table, cases, evaluator, options)
    with suppress(SensorRobustError):  # The verdict stands even if the training data cannot be read.
        diagnostics.constant_comparisons = compare_with_constant(table, evaluator)
    is_failed = not has_passed(table)
    with suppress(SensorRobustError):  # The verdict stands even if the model cannot run again.
        _add_explanations(diagnostics, cases, options, is_failed=is_failed)
        if diagnostics.figures:
            _add_figures(diagnostics.figures, [case for case in cases if case.has_predictions])
        if include_channel_costs and is_failed:
            diagnostics.channel_costs = _attribute_to_channels(cases[0], evaluator)
    return diagnostics


def _add_context(
    diagnostics: Diagnostics, table: ResultTable, cases: list[_WorstCase], evaluator: Evaluator, options: RunOptions
) -> None:
    """Add what the check rests on: its rows, its lifetime, its units and its reference."""
    task = cases[0].row.task
    diagnostics.row_count, diagnostics.excluded_counts = cases[0].partition.count_rows()
    if task.scoring.correction:
        diagnostics.process = task.scoring.correction.format_description()
    corrector = cases[0].partition.corrector
    calibration_ages = corrector.list_calibration_ages(cases[0].data_slice.unit) if corrector else []
    if task.scoring.lifetime is not None or calibration_ages:
        passing_age, ended_by = None, diagnostics.analyses.life_end
        if task.scoring.lifetime is not None:
            rows = [row for row in table.rows if row.point.settings == task.scoring.settings]
            passing_age = compute_passing_age(rows, task.max_failed_units)
            if passing_age < task.scoring.lifetime:
                ended_by = find_life_end(rows, passing_age)
        diagnostics.lifetime = LifetimeSummary(task.scoring.lifetime, passing_age, calibration_ages, ended_by)
    if task.has_virtual_units:
        diagnostics.measured_unit_counts = len(measure_variation(evaluator.sensor).units), len(evaluator.truth.units)
        diagnostics.variation_notes = describe_unit_variation(evaluator.sensor)
        sensor = cases[0].evaluator.sensor
        if cases[0].is_violated and isinstance(sensor, VirtualUnit):
            diagnostics.variation_notes.append(
                f"Virtual unit {cases[0].row.unit_index} is laid on the rows of unit {sensor.base_name}."
            )
    if preset_task := next((case.row.task for case in cases if case.row.task.requirement.preset), None):
        diagnostics.preset = str(preset_task.requirement.preset)
        diagnostics.uncovered_requirements = list_uncovered_requirements(
            diagnostics.preset,
            preset_task.unit_count,
            are_units_real=not preset_task.requirement.units,
            explicit_keys={limit.key for limit in preset_task.requirement.limits},
        )
    regression_cases = [case for case in cases if case.limit_result.limit.is_regression]
    if regression_cases and options.load_reference_model:
        reference_model = options.load_reference_model(evaluator.root.model)
        diagnostics.reference_model_name = reference_model.name
        if options.compute_all_metrics:
            diagnostics.file_hashes = diagnostics.file_hashes | compute_reference_file_hashes(reference_model)
    if regression_cases and (reference_check := options.load_reference_check(evaluator)):
        diagnostics.reference_model_name = reference_check.model
        for case in regression_cases:
            if case.is_violated and case.row.task.ramp_shape and not reference_check.find_point(case.row.point):
                diagnostics.failure_details[case.limit_result.limit] = _MISSING_RAMP_DETAIL


def _add_explanations(
    diagnostics: Diagnostics, cases: list[_WorstCase], options: RunOptions, *, is_failed: bool
) -> None:
    for case in reversed(cases):  # The deciding limit comes last, and overwrites the others.
        if case.is_violated and not case.limit_result.error_message:
            detail = case.quantity.describe_failure(case.point, case.data_slice)
            if detail:
                diagnostics.failure_details.setdefault(case.limit_result.limit, detail.text)
        if isinstance(case.quantity, FieldScore) and case.has_predictions:
            diagnostics.field_score = compute_ranking_score(case.evaluator)

    deciding = cases[0]
    if not deciding.has_predictions:
        return
    # Resampling one model alone would hide a regression in the noise that both share.
    if options.compute_all_metrics and deciding.quantity.name not in (deciding.row.comparisons or ()):
        interval = compute_bootstrap_interval(deciding.limit_result, deciding.point, deciding.data_slice)
        diagnostics.confidence_interval, diagnostics.no_interval_reason = interval
    if deciding.evaluator.truth.task == "classification" and (is_failed or options.compute_all_metrics):
        diagnostics.confusion_matrix = build_confusion_matrix(deciding.point, deciding.data_slice)


def _add_figures(figures: Figures, cases: list[_WorstCase]) -> None:
    """Draw each figure from the first of `cases` that it applies to."""
    for case in reversed(cases):
        if isinstance(case.quantity, ImportanceQuantity):
            analysis_options = case.row.task.requirement.analysis_options
            figures.attribution = build_attribution(
                case.evaluator, case.row.perturbations, case.data_slice.column, analysis_options
            )
    if cases and cases[0].evaluator.truth.task == "classification":
        case = next((case for case in cases if case.quantity.needs_probabilities), cases[0])
        location = format_location(WorstResult(case.limit_result, case.row))
        figures.reliability = build_reliability_bins(case.point, case.data_slice, location)
    for case in cases:
        metric = case.quantity.metric
        if metric is None:
            continue
        if case.evaluator.truth.task == "regression":
            figures.fit = figures.fit or build_target_histogram(case.point, case.data_slice)
            if metric.reference == "original_predictions" and not figures.against_original:
                figures.against_original = build_original_histogram(case.point, case.data_slice)
        if case.is_violated and not figures.trace:
            figures.trace = build_trace(case.quantity, case.point, case.data_slice)


def _attribute_to_channels(case: _WorstCase, evaluator: Evaluator) -> dict[str, float]:
    """Find the channels whose drift or variation violates a limit on the model's own predictions."""
    limit, metric, data_slice = case.limit_result.limit, case.quantity.metric, case.data_slice
    if (
        not metric
        or metric.reference == "original_predictions"
        or limit.is_regression
        or case.quantity.scope != "slice"
    ):
        return {}
    if case.evaluator.restart_rows is not None:  # A restart belongs to no channel.
        return {}
    input_count = len(evaluator.signals.channels) + len(evaluator.signals.covariates)
    if not case.is_violated or not data_slice.size or data_slice.fault or input_count == 1:
        return {}

    def compute_severity(point: EvaluatedPoint) -> float:
        value = case.quantity.compute_value(point, data_slice, {})
        if not math.isfinite(value):
            return math.inf
        return -limit.compute_margin(value) / (abs(limit.bound) or 1)

    nominal_sensor = None
    if case.row.task.requirement.units:
        nominal_sensor = get_profile_evaluator(evaluator, case.evaluator.profile).sensor
    correction = case.row.task.scoring.correction
    is_drift_only = correction is not None and correction.is_fitted_once
    return compute_channel_costs(
        case.point, data_slice.unit, compute_severity, nominal_sensor, is_drift_only=is_drift_only
    )
