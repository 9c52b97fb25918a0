"""The bench: one model on one sensor, for tests and notebooks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from .._analyses.feature_importance import build_attribution
from .._analyses.field_score import UNDEFINED_FIELD_SCORE_REASON, compute_field_scores, compute_ranking_score
from .._analyses.shapley import SHAPLEY_METHODS
from .._loading.models import load_model
from .._pipeline.derived_evaluators import get_profile_evaluator
from .._pipeline.evaluator import Evaluator
from .._process.recipes import complete_model
from .._scoring.constant_output import validate_varying_output
from .._scoring.partition import get_pooled_slices
from .._scoring.requirement import Requirement
from .._types.errors import GateFailure, SensorRobustError
from .._types.levels import DEFAULT_STEPS, build_even_levels, validate_range
from .._types.perturbation import Perturbation
from .._types.profile import ProfileLike, parse_profile
from .._types.sensor import Sensor
from .._verdict.plan import build_plan
from .._verdict.runner import run_points
from .assertions import assert_limits
from .context import BenchContext
from .explanation import Explanation
from .hypothesis_test import discard_if_ineffective, get_example_log, is_generated_example
from .lifetime_search import Lifetime, find_lifetime, run_within_lifetime
from .metric_by_key import MetricByKey, unwrap_single_value
from .point_evaluation import evaluate_point, evaluate_points
from .requirement_parser import parse_keywords
from .result import Result
from .sweep import Sweep
from .tolerance_search import SweepLevels, find_tolerance


class Bench:
    """Joins a model and a sensor, and evaluates perturbations. Each point is evaluated once."""

    def __init__(self, model: object, sensor: Sensor) -> None:
        loaded_model = complete_model(load_model(model), validate_sensor(sensor))
        self._context = BenchContext(Evaluator(loaded_model, sensor))

    @classmethod
    def _from_context(cls, context: BenchContext) -> Self:
        """Return a bench whose evaluator a whole run shares."""
        bench = cls.__new__(cls)
        bench._context = context
        return bench

    @property
    def _evaluator(self) -> Evaluator:
        return self._context.evaluator

    def evaluate(self, *perturbations: Perturbation, profile: ProfileLike | None = None) -> Result:
        """Apply the perturbations together. With none, evaluate the clean sensor. `profile` is a simulator's gas."""
        context = self._select_context(profile)
        return Result(context, *evaluate_point(context, perturbations))

    def sweep(
        self,
        operator: Callable[..., Perturbation],
        low: float,
        high: float,
        *,
        steps: int = DEFAULT_STEPS,
        profile: ProfileLike | None = None,
        **options: Any,
    ) -> Sweep:
        """Evaluate even levels from `low` to `high`, and 0 if it lies inside. `options` go to the operator."""
        build_perturbation = partial(_validate_operator(operator), **options)
        levels = build_even_levels(*validate_range(low, high), steps)
        points = [(build_perturbation(level),) for level in levels]
        context = self._select_context(profile)
        return Sweep(context, SweepLevels(build_perturbation, levels), points, evaluate_points(context, points))

    def tolerance(
        self,
        operator: Callable[[float], Perturbation],
        low: float,
        high: float,
        *,
        profile: ProfileLike | None = None,
        **limits: Any,
    ) -> tuple[float, float]:
        """Return the widest interval around 0 in which the limits held, to 0.1 % of the range, on the safe side."""
        low, high = validate_range(low, high)
        requirement = parse_keywords(limits)
        if not low <= 0 <= high:
            raise SensorRobustError(f"tolerance() needs a range that includes 0, got low={low:g} and high={high:g}.")
        for limit in requirement.limits:
            if limit.is_regression:
                raise SensorRobustError(f"tolerance() takes no regression limit, got {limit.key}. Use sweep() for it.")
        build_perturbation = _validate_operator(operator)
        for level in (low, high):  # An impossible range raises before the search, not at its end.
            build_perturbation(level)
        self.evaluate(build_perturbation(0.0), profile=profile).require(**limits)
        context = self._select_context(profile)
        evaluator, recorder = context.evaluator, context.get_recorder()
        is_generated = is_generated_example(evaluator.profile)
        if is_generated:
            edge_point = (build_perturbation(high or low),)
            with discard_if_ineffective(get_example_log(context), evaluator.profile, edge_point):
                evaluator.perturber.compute_signals(edge_point)
        if not requirement.scoring.checks_recipe:
            validate_varying_output(evaluator.root if is_generated else evaluator, "tolerance()")

        if requirement.fallback_schedules:  # The shortest interval tolerates most.
            scoring = replace(requirement.scoring, correction=requirement.fallback_schedules[-1])
            requirement = replace(requirement, scoring=scoring)
        plan = build_plan(requirement, evaluator, recorder.options if recorder else None, is_generated=is_generated)
        tolerance = find_tolerance(plan, build_perturbation, low, high, {})
        assert tolerance is not None
        if recorder:
            recorder.analyses.tolerance = tolerance
            edge_points = [(build_perturbation(tolerance.low),), (build_perturbation(tolerance.high),)]
            recorder.add_table(run_points(plan, edge_points))
        return tolerance.low, tolerance.high

    def lifetime(self, *perturbations: Perturbation, profile: ProfileLike | None = None, **limits: Any) -> Lifetime:
        """Return the end of the last period up to which all limits held. `by` is "30d" unless it is given.

        The result is a timedelta, whose `ended_by` is "limit" or "data".
        """
        context = self._select_context(profile)
        lifetime = find_lifetime(context.evaluator, perturbations, parse_keywords(limits))
        recorder = self._context.get_recorder()
        if lifetime and recorder:  # The report shows the lifetime that was found.
            keywords = limits | {"lifetime": lifetime}
            if any(perturbation.window for perturbation in perturbations):
                plan = build_plan(parse_keywords(keywords), context.evaluator, recorder.options)
                recorder.add_table(run_within_lifetime(plan, perturbations))
            else:
                assert_limits(context, [perturbations], keywords, {})
            recorder.analyses.life_end = lifetime.ended_by
        return lifetime

    def explain(
        self,
        *perturbations: Perturbation,
        method: str = SHAPLEY_METHODS[0],
        groups: Mapping[str, Sequence[str]] | None = None,
        profile: ProfileLike | None = None,
    ) -> Explanation:
        """Give Shapley values per feature. `method="exact"` uses shap's exact explainer."""
        context = self._select_context(profile)
        evaluate_points(context, [perturbations])
        options: dict[str, Any] = {}
        if groups:
            options["groups"] = dict(groups)
        if method != SHAPLEY_METHODS[0]:
            options["method"] = method
        if recorder := self._context.get_recorder():
            recorder.analyses.attribution = build_attribution(context.evaluator, perturbations, 0, options)
        return Explanation(context, perturbations, options)

    def field_score(self) -> float | MetricByKey:
        """Return the expected error (MAE, or 1 − accuracy) under the built-in distribution of field drift."""
        evaluate_points(self._context, [()])
        scores = compute_field_scores(self._evaluator)
        if not all(map(math.isfinite, scores)):
            raise GateFailure(f"field_score is undefined: {UNDEFINED_FIELD_SCORE_REASON}")
        if recorder := self._context.get_recorder():
            recorder.add_value_read(Requirement(), {})
            recorder.analyses.field_score = compute_ranking_score(self._evaluator)
        slices = get_pooled_slices(self._evaluator)
        return unwrap_single_value({data_slice.target: scores[data_slice.column] for data_slice in slices})

    def _select_context(self, profile: ProfileLike | None) -> BenchContext:
        if profile is None:
            return self._context
        profile = parse_profile(profile)
        defers_state_check = is_generated_example(profile) and self._context.get_recorder() is not None
        evaluator = get_profile_evaluator(self._evaluator, profile, defers_state_check=defers_state_check)
        return BenchContext(evaluator, self._context)

    def __repr__(self) -> str:
        return f"<Bench of {self._evaluator.model.name} on {self._evaluator.sensor.name}>"


def validate_sensor(sensor: object) -> Sensor:
    if not isinstance(sensor, Sensor):
        raise SensorRobustError(
            f'A {type(sensor).__name__} is not a sensor. Use load_sensor("graphene"), or load_sensor("recording", …).'
        )
    return sensor


def _validate_operator(operator: Callable[..., Perturbation]) -> Callable[..., Perturbation]:
    if not callable(operator):
        raise SensorRobustError(f"`operator` must be the operator itself, such as additive_drift, got {operator!r}.")
    return operator
