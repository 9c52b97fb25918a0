"""Plan: resolve a requirement against a sensor, once, into the tasks that every point runs in."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct

from .._pipeline.compared_models import ComparedModel
from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import ExclusionReason, is_present
from .._process.recalibration import UntestedIntervalError
from .._scoring.applicability import validate_applicable
from .._scoring.constant_output import validate_varying_output
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.limits import Limit
from .._scoring.options import ScoringOptions
from .._scoring.partition import get_partition
from .._scoring.quantities import Quantity
from .._scoring.requirement import Requirement
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.profile import Profile, compute_profile_id
from ..operators._drift import DriftShape
from .alarm_classes import validate_alarm_classes
from .plan_limits import build_implicit_limits, resolve_limits, select_limits_for_units
from .provenance import compute_data_hashes
from .ramps import Ramp, list_ramps
from .reference_model import REFERENCE_OPTION, validate_reference_skill
from .reference_report import ReferenceCheck
from .run_options import RunOptions
from .unit_evaluators import get_unit_evaluator, list_unit_indices

_SECONDS_PER_DAY = 86400


class TaskProfile(NamedTuple):
    """A profile, with what a report stores of it."""

    value: Profile
    id: str
    data_hash: str | None
    """None unless a report is written or read."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One set of rows, on one unit, under one shape of drift. It refers to no data, so results can keep it."""

    requirement: Requirement
    scoring: ScoringOptions
    """It selects the set of rows."""
    unit_indices: Sequence[int | None]
    """One simulated or virtual unit, or all of them if a limit compares them. None is the bench's own sensor."""
    ramp: Ramp | None = None
    """What drift without a shape becomes, and the gases that are scored. None evaluates the points as they are."""
    limits: tuple[Limit, ...]
    implicit_limits: tuple[Limit, ...] = ()
    """Limits that apply by default. They are reported only if they fail."""
    extra_quantities: tuple[Quantity, ...] = ()
    """Scored although no limit needs them."""
    unit_count: int
    max_failed_units: int
    group_name: str
    has_virtual_units: bool
    profile: TaskProfile | None = None
    is_generated: bool = False
    """Whether Hypothesis has drawn the profile or the points."""

    @property
    def ramp_shape(self) -> DriftShape | None:
        return self.ramp.shape if self.ramp else None

    @cached_property
    def quantities(self) -> list[Quantity]:
        """What is scored in each row, except for the implicit limits' quantities."""
        alternatives = [limit.alternative for limit in self.limits if limit.alternative]
        quantities = [*(limit.quantity for limit in (*self.limits, *alternatives)), *self.extra_quantities]
        return list({quantity.name: quantity for quantity in quantities}.values())


class Plan(Struct, frozen=True, kw_only=True, eq=False):
    """Everything that `run_points` needs besides the points."""

    evaluator: Evaluator
    requirement: Requirement
    options: RunOptions
    tasks: tuple[Task, ...]
    slice_count: int
    """The number of data slices on each simulated or virtual unit, or on the bench's own sensor."""
    reference_check: ReferenceCheck | None
    reference_model: ComparedModel | None = None
    """The released model, if regression limits compare with it instead of `reference_check`."""
    cached_points: Mapping[str, EvaluatedPoint] = {}
    """The points on `evaluator` that the caller has already evaluated, by their source text."""
    computes_severity: bool = False
    """Whether the unperturbed values are scored too, which `compute_severity` needs."""
    explains_values: bool = True
    """Whether a value that is not finite, or that can meet no limit, gets a reason."""
    is_searched: bool = False
    """Whether the points are drawn by a search or the fuzzer."""

    @property
    def limits(self) -> tuple[Limit, ...]:
        """The explicit limits and the preset's."""
        return self.tasks[0].limits

    @property
    def max_failed_units(self) -> int:
        return self.tasks[0].max_failed_units


def build_plan(
    requirement: Requirement,
    evaluator: Evaluator,
    options: RunOptions | None = None,
    *,
    extra_quantities: Sequence[Quantity] = (),
    include_regression_limits: bool = True,
    include_unit_limits: bool = True,
    is_generated: bool = False,
) -> Plan:
    """Plan `requirement` under its first schedule. Unit limits bound a unit's rows as a whole, as coverage does."""
    options = options or RunOptions()
    if requirement.min_yield is not None and not (requirement.units or evaluator.truth.units):
        raise SensorRobustError(
            f"min_yield = {requirement.min_yield:g} needs several units, and {evaluator.sensor.name} has one. "
            "Set `units`, or `unit_id` in [sensor]."
        )
    _validate_lifetime_unit(requirement, evaluator)
    _validate_recipe_limits(requirement)
    limits = resolve_limits(requirement, evaluator)
    unit_indices = list_unit_indices(requirement)
    quantities = [*(limit.quantity for limit in limits), *extra_quantities]
    scoring = requirement.scoring
    if any(quantity.needs_probabilities for quantity in quantities):
        scoring = request_probabilities(scoring, evaluator)
    first_evaluator = get_unit_evaluator(evaluator, unit_indices[0], scoring, options.progress.show_training)
    has_unlabelled_rows = _has_unlabelled_rows(first_evaluator)
    if has_unlabelled_rows and any(quantity.metric and quantity.metric.needs_history for quantity in quantities):
        scoring = replace(scoring, predict_unlabelled=True)
        first_evaluator = get_unit_evaluator(evaluator, unit_indices[0], scoring)
    partition = get_partition(first_evaluator, scoring)
    unit_count = requirement.units or len(partition.unit_names)
    limits = select_limits_for_units(limits, requirement, unit_count)
    if not include_regression_limits:
        limits = tuple(limit for limit in limits if not limit.is_regression)
    implicit_limits = build_implicit_limits(requirement, evaluator)
    if not include_unit_limits:
        limits = _drop_unit_limits(limits)
        implicit_limits = _drop_unit_limits(implicit_limits)

    base_task = Task(
        requirement=requirement,
        scoring=scoring,
        unit_indices=unit_indices,
        limits=limits,
        implicit_limits=implicit_limits,
        extra_quantities=tuple(extra_quantities),
        unit_count=unit_count,
        max_failed_units=math.floor((1 - (requirement.min_yield or 1)) * unit_count + 1e-9),
        group_name=partition.grouping.name,
        has_virtual_units=bool(requirement.units and evaluator.truth.units),
        profile=_describe_profile(evaluator, options),
        is_generated=is_generated,
    )
    for quantity in base_task.quantities:
        if quantity.metric:
            validate_applicable(quantity.metric, partition)
        # Such an example skips it, and a recipe's constant model fails its units.
        if quantity.is_relative and not ((is_generated and evaluator.profile) or scoring.checks_recipe):
            validate_varying_output(evaluator, quantity.name)
    validate_alarm_classes(scoring, evaluator)
    ramps = list_ramps(evaluator, requirement.scoring)
    tasks = _expand_task(base_task, ramps)
    if has_unlabelled_rows and (unlabelled_task := _build_unlabelled_task(base_task)):
        tasks += _expand_task(unlabelled_task, ramps)

    reference_check = options.load_reference_check(evaluator) if requirement.has_regression_limit else None
    if reference_check and base_task.profile:
        reference_check.validate_profile(base_task.profile.id, base_task.profile.data_hash)
    return Plan(
        evaluator=evaluator,
        requirement=requirement,
        options=options,
        tasks=tuple(tasks),
        slice_count=len(partition.slices),
        reference_check=reference_check,
        reference_model=_load_reference_model(limits, scoring, evaluator, options),
    )


def request_probabilities(scoring: ScoringOptions, evaluator: Evaluator) -> ScoringOptions:
    """Return `scoring` for a check that needs probabilities. Most models return them unasked."""
    may_be_separate = scoring.checks_recipe or evaluator.model.predictor.has_separate_probabilities
    return replace(scoring, predict_probabilities=may_be_separate and evaluator.truth.task == "classification")


def _load_reference_model(
    limits: Sequence[Limit], scoring: ScoringOptions, evaluator: Evaluator, options: RunOptions
) -> ComparedModel | None:
    regression_limits = [limit for limit in limits if limit.is_regression]
    if not (regression_limits and options.load_reference_model):
        return None
    if scoring.checks_recipe:
        raise SensorRobustError(
            f"{regression_limits[0].key} compares with the {REFERENCE_OPTION} model, but cross_validate and "
            'fit = "refit" train other models. Compare this check with a report, or remove the limit.'
        )
    model = options.load_reference_model(evaluator.root.model)
    if options.are_reference_keys_inherited and not scoring.correction:
        validate_reference_skill(evaluator.root, ComparedModel(model, REFERENCE_OPTION))
    needs_probabilities = any(limit.quantity.needs_probabilities for limit in regression_limits)
    return ComparedModel(model, REFERENCE_OPTION, needs_probabilities and model.predictor.has_separate_probabilities)


def _drop_unit_limits(limits: Sequence[Limit]) -> tuple[Limit, ...]:
    return tuple(limit for limit in limits if limit.quantity.scope != "unit")


def _describe_profile(evaluator: Evaluator, options: RunOptions) -> TaskProfile | None:
    if evaluator.profile is None:
        return None
    data_hash = None
    if options.compute_all_metrics or options.reference_report:
        data_hash, _ = compute_data_hashes(evaluator)
    return TaskProfile(evaluator.profile, compute_profile_id(evaluator.profile), data_hash)


def build_schedule_plans(
    requirement: Requirement, evaluator: Evaluator, options: RunOptions, **plan_options: Any
) -> Iterator[Plan]:
    """Yield a plan for each recalibration schedule, longest interval first; or the only plan."""
    if not requirement.fallback_schedules:
        yield build_plan(requirement, evaluator, options, **plan_options)
        return
    schedules = (requirement.scoring.correction, *requirement.fallback_schedules)
    for schedule in schedules:
        candidate = replace(requirement, scoring=replace(requirement.scoring, correction=schedule))
        try:
            plan = build_plan(candidate, evaluator, options, **plan_options)
        except UntestedIntervalError:
            if schedule is schedules[-1]:
                raise
        else:
            yield plan


def get_selected_interval(plan: Plan) -> float | None:
    """Return the seconds between the co-locations of `plan`, if its schedule is one of several candidates."""
    correction = plan.requirement.scoring.correction
    if correction is None or not plan.requirement.fallback_schedules:
        return None
    return correction.interval


def _validate_lifetime_unit(requirement: Requirement, evaluator: Evaluator) -> None:
    """A number of days or hours, read as seconds, would check only the first rows of a dated recording."""
    lifetime = requirement.scoring.lifetime
    if requirement.is_lifetime_unitless and evaluator.timeline.is_dated and lifetime and lifetime < _SECONDS_PER_DAY:
        raise SensorRobustError(
            f'lifetime = {lifetime:g} has no unit, so it would mean seconds. Write "{lifetime:g}d" for days, or '
            f'"{lifetime:g}s" for seconds.'
        )


def _validate_recipe_limits(requirement: Requirement) -> None:
    if not requirement.scoring.checks_recipe:
        return
    for limit in requirement.limits:
        if limit.quantity.metric and limit.quantity.metric.reference == "original_predictions":
            raise SensorRobustError(
                f'{limit.key} compares the shipped model with `original`, but cross_validate and fit = "refit" train '
                "other models. Give it a check of its own."
            )


def _expand_task(task: Task, ramps: Sequence[Ramp]) -> list[Task]:
    """Return `task` for each unit and each shape of drift."""
    shape_tasks = [task]
    # A limit on deviation asserts that the step is compensated, so it does not apply to a ramp.
    if not task.quantities or any(quantity.is_error for quantity in task.quantities):
        error_limits = tuple(limit for limit in task.limits if limit.quantity.is_error)
        error_quantities = tuple(quantity for quantity in task.extra_quantities if quantity.is_error)
        shape_tasks += [
            replace(task, ramp=ramp, limits=error_limits, extra_quantities=error_quantities) for ramp in ramps
        ]
    if len(task.unit_indices) == 1 or any(quantity.scope == "fleet" for quantity in task.quantities):
        return shape_tasks
    return [replace(shape_task, unit_indices=[index]) for index in task.unit_indices for shape_task in shape_tasks]


def _build_unlabelled_task(task: Task) -> Task | None:
    """Return the part of `task` that needs no target, on the rows with and without one."""
    if task.scoring.correction and task.scoring.correction.is_periodic:
        return None
    limits = tuple(
        limit for limit in task.limits if _is_label_free(limit.quantity) and limit in task.requirement.limits
    )
    extra_quantities = tuple(filter(_is_label_free, task.extra_quantities))
    if not limits and not extra_quantities:
        return None
    scoring = replace(task.scoring, include_unlabelled=True)
    implicit_limits = _drop_unit_limits(task.implicit_limits)
    return replace(
        task, scoring=scoring, limits=limits, implicit_limits=implicit_limits, extra_quantities=extra_quantities
    )


def _is_label_free(quantity: Quantity) -> bool:
    if quantity.metric is None or quantity.mode == "regression" or quantity.is_data_size:
        return False
    return quantity.metric.reference != "targets"


@cache_per_instance
def _has_unlabelled_rows(evaluator: Evaluator) -> bool:
    if ExclusionReason.NO_TARGET in evaluator.rows.excluded_counts:
        return True
    return evaluator.targets is not None and not is_present(evaluator.targets).all()
