"""Maximise a score over the unit cube: corners, a space-filling design, then pattern search."""

from collections.abc import Callable
from itertools import product

import numpy as np

from .._types.timeline import Floats

ScoreFunction = Callable[[Floats], Floats]
"""Maps points of shape (points, dimensions) to the severity of each point."""

_MAX_DIMENSIONS_FOR_ALL_CORNERS = 8
_MIN_SAMPLED_CORNERS = 64
_MIN_STEP = 1 / 128
_SHRINK_BISECTIONS = 7


def _compute_interior_budget(dimensions: int) -> int:
    return 24 + 8 * dimensions


def compute_default_budget(dimensions: int) -> int:
    """Return the number of points that a search evaluates if the check sets no budget."""
    corner_count = max(_MIN_SAMPLED_CORNERS, 4 * dimensions)
    if dimensions <= _MAX_DIMENSIONS_FOR_ALL_CORNERS:
        corner_count = 2**dimensions
    return corner_count + _compute_interior_budget(dimensions)


class _SearchState:
    def __init__(self, score_function: ScoreFunction, origin: Floats, budget: int, seed: int) -> None:
        self._score_function, self.remaining_budget = score_function, budget
        self._score_cache: dict[bytes, float] = {}
        self.random = np.random.default_rng(seed)
        self.worst_point, self.worst_score = origin, -np.inf

    def score_points(self, points: Floats) -> Floats:
        """Return the score of each of `points`. Points that exceed the budget get −∞."""
        new_points = {point.tobytes(): point for point in points if point.tobytes() not in self._score_cache}
        new_points = dict(list(new_points.items())[: self.remaining_budget])
        if new_points:
            self.remaining_budget -= len(new_points)
            scores = self._score_function(np.array(list(new_points.values())))
            self._score_cache |= dict(zip(new_points, scores.tolist(), strict=True))
            if scores.max() > self.worst_score:
                self.worst_point, self.worst_score = list(new_points.values())[scores.argmax()], scores.max()
        return np.array([self._score_cache.get(point.tobytes(), -np.inf) for point in points])

    def try_moves(self, destinations: list[Floats]) -> bool | None:
        """Move one axis at a time to each of `destinations`, then combine the moves that raised the score.

        Return whether `worst_score` increased, or None if no move changed the score.
        """
        start_point, start_score = self.worst_point, self.worst_score
        axis_masks = np.eye(len(start_point), dtype=bool)
        scores = np.array([self.score_points(np.where(axis_masks, point, start_point)) for point in destinations])
        worst_coordinates = np.array(destinations)[scores.argmax(axis=0), np.arange(len(start_point))]
        self.score_points(np.where(scores.max(axis=0) > start_score, worst_coordinates, start_point)[None])
        if (scores == start_score).all():
            return None
        return self.worst_score > start_score


def search_worst_point(score_function: ScoreFunction, origin: Floats, budget: int, seed: int) -> Floats:
    """Call `score_function` on at most `budget` points, chosen to maximise it. Return the highest-scoring one."""
    dimensions = len(origin)
    state = _SearchState(score_function, origin, budget, seed)
    state.score_points(origin[None])
    corner_budget = max(budget // 2, budget - _compute_interior_budget(dimensions))
    state.score_points(_select_corners(dimensions, corner_budget, state.random))
    state.score_points(_sample_latin_hypercube(dimensions, state.remaining_budget // 2, state.random))

    step = 1.0  # A full step reaches the faces of the cube, where a smooth model has its largest error.
    while state.remaining_budget and step >= _MIN_STEP and state.worst_score < np.inf:
        has_increased = state.try_moves([np.clip(state.worst_point + sign * step, 0, 1) for sign in (-1, 1)])
        if has_increased is None:
            break
        if not has_increased:
            step = min(step / 2, 1 / 4)
    state.score_points(_sample_latin_hypercube(dimensions, state.remaining_budget, state.random))
    return state.worst_point


def _select_corners(dimensions: int, max_count: int, random: np.random.Generator) -> Floats:
    if 2**dimensions <= max_count:
        return np.array(list(product([0.0, 1.0], repeat=dimensions)))
    # The rows of a Hadamard matrix and their complements contain all four combinations of bounds for any two axes.
    matrix_order = 1 << (dimensions - 1).bit_length()
    rows = np.bitwise_count(np.arange(matrix_order)[:, None] & np.arange(dimensions)) % 2
    # These rows are sufficient for that, so they come first.
    covering_rows = [0, *(1 << bit for bit in range(matrix_order.bit_length() - 1))]
    rows = rows[list(dict.fromkeys([*covering_rows, *range(matrix_order)]))]
    rows = np.vstack([rows, random.integers(2, size=(max_count, dimensions))])
    return np.stack([rows, 1 - rows], axis=1).reshape(-1, dimensions)[:max_count].astype(float)


def _sample_latin_hypercube(dimensions: int, count: int, random: np.random.Generator) -> Floats:
    """Return `count` points that are evenly spaced on every axis, so any interval wider than 1/`count` contains one."""
    ranks = random.random((count, dimensions)).argsort(axis=0)
    return (ranks + random.random(dimensions)) / max(count, 1)


def shrink_failure(is_failing: Callable[[Floats], bool], failing_point: Floats, origin: Floats) -> Floats:
    """Move `failing_point` towards `origin`: reset each axis that the failure does not need, then bisect the scale."""
    for axis in np.argsort(np.abs(failing_point - origin)):
        candidate = np.where(np.arange(len(origin)) == axis, origin, failing_point)
        if failing_point[axis] != origin[axis] and is_failing(candidate):
            failing_point = candidate
    if (failing_point == origin).all():
        return failing_point
    passing_scale, failing_scale = 0.0, 1.0
    for _ in range(_SHRINK_BISECTIONS):
        midpoint = (passing_scale + failing_scale) / 2
        if is_failing(origin + midpoint * (failing_point - origin)):
            failing_scale = midpoint
        else:
            passing_scale = midpoint
    if failing_scale == 1:
        return failing_point
    return origin + failing_scale * (failing_point - origin)
