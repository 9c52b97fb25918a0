"""The automatic ramps of drift without a `shape`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._pipeline.evaluator import Evaluator, Perturbations
from .._scoring.options import ScoringOptions
from .._types.cache import cache_per_instance
from ..operators._drift import DriftShape, compute_ramp_bounds, is_shapeless_drift, set_drift_shape
from .unit_evaluators import get_unit_evaluator


class Ramp(NamedTuple):
    """One automatic ramp. It costs one evaluation of each point."""

    shape: DriftShape
    targets: tuple[str, ...] = ()
    """The gases that are scored under it, all of whose scored rows it spans. Empty if all gases share it."""

    def includes_target(self, target: str | None) -> bool:
        return not self.targets or target in self.targets


def list_ramps(evaluator: Evaluator, scoring: ScoringOptions) -> list[Ramp]:
    """Return a ramp for each kind of memory that could compensate a step, and for each range of scored rows."""
    shapes = _list_ramp_shapes(evaluator, scoring)
    if not shapes or evaluator.truth.targets is None or len(evaluator.truth.names) < 2:
        return [Ramp(shape) for shape in shapes]
    # A lifetime moves the last scored rows. Simulated and virtual units have the targets of the sensor's own units.
    evaluator = get_unit_evaluator(evaluator, None, ScoringOptions(lifetime=scoring.lifetime))
    return [ramp for shape in shapes for ramp in _split_ramp_by_target(evaluator, shape)]


def apply_ramp(points: Sequence[Perturbations], ramp: Ramp | None) -> dict[int, Perturbations]:
    """Return, by index, those of `points` that have drift without a shape, as `ramp`. For None, all of them."""
    if ramp is None:
        return dict(enumerate(points))
    target = ramp.targets[0] if ramp.targets else None
    return {
        index: set_drift_shape(point, ramp.shape, target)
        for index, point in enumerate(points)
        if any(map(is_shapeless_drift, point))
    }


def _list_ramp_shapes(evaluator: Evaluator, scoring: ScoringOptions) -> list[DriftShape]:
    """Each shape spans the rows that its kind of memory does."""
    if evaluator.truth.per_exposure:
        return []
    sensor = evaluator.sensor
    shapes: list[DriftShape] = []
    if evaluator.model.window == "full" or sensor.user_features or sensor.features_have_memory:
        shapes.append("scored_ramp")
    if scoring.correction and scoring.correction.is_periodic:
        shapes.append("age_ramp")
    return shapes


@cache_per_instance
def _split_ramp_by_target(evaluator: Evaluator, shape: DriftShape) -> list[Ramp]:
    """Gases share a ramp if their ramps would start and stop at the same times, on every unit."""
    targets_by_bounds: dict[bytes, list[str]] = {}
    for column, target in enumerate(evaluator.truth.names):
        unit_bounds = [
            compute_ramp_bounds(unit.timeline, unit.scored_mask[:, [column]], shape)
            for unit in evaluator.perturber.unit_rows
        ]
        targets_by_bounds.setdefault(np.concatenate(unit_bounds, axis=1).tobytes(), []).append(target)
    if len(targets_by_bounds) == 1:
        return [Ramp(shape)]
    return [Ramp(shape, tuple(targets)) for targets in targets_by_bounds.values()]
