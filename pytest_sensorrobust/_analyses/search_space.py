"""A check's space of levels: one axis for each operator, or for each of its channels."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product, zip_longest

import numpy as np

from .._loading.ranges import LevelRange
from .._pipeline.evaluator import Perturbations
from .._types.levels import build_even_levels, round_level
from .._types.options import select_names
from .._types.perturbation import Level
from .._types.timeline import Floats
from .._types.verdict import Levels
from .search import compute_default_budget

LevelVector = tuple[float, ...]
"""One level for each axis."""


@dataclass(frozen=True)
class Axis:
    """One dimension of the search space."""

    range: LevelRange
    channel: str | None = None

    def select_level(self, coordinate: float, *, between_steps: bool = False) -> float:
        """Return the allowed level nearest to `coordinate`, which runs from 0 at the low end to 1 at the high end."""
        low, high, listed_levels = self.range.low, self.range.high, self.range.levels
        level = low + coordinate * (high - low)
        if listed_levels and not (between_steps and self.range.is_continuous):
            return min(listed_levels, key=lambda listed_level: abs(listed_level - level))
        if coordinate <= 0:
            return low
        if coordinate >= 1:
            return high
        return min(max(round_level(level, high - low), low), high)


class SearchSpace:
    """Converts between coordinates in the unit cube, level vectors and perturbations."""

    def __init__(self, ranges: Sequence[LevelRange], channels: Sequence[str]) -> None:
        self.ranges = ranges
        self.axes: list[Axis] = []
        for level_range in ranges:
            if level_range.per_channel:
                patterns = level_range.build_perturbation(0.0).channels
                names = select_names(channels if patterns is None else patterns, channels, "channel")
                self.axes += [Axis(level_range, name) for name in names]
            elif level_range.fixed is None:
                self.axes.append(Axis(level_range))

    @property
    def has_channel_axes(self) -> bool:
        return any(axis.channel for axis in self.axes)

    def build_grid(self, budget: int | None) -> list[LevelVector] | None:
        """Return every level vector to evaluate, or None if the space must be searched instead."""
        if len(self.axes) == 1 and budget is None:
            level_range = self.axes[0].range
            return [(level,) for level in level_range.levels or build_even_levels(level_range.low, level_range.high)]
        levels_by_axis = [axis.range.levels for axis in self.axes if axis.range.levels]
        if len(levels_by_axis) < len(self.axes):
            return None
        max_points = budget or compute_default_budget(len(self.axes))
        if self.has_channel_axes and math.prod(map(len, levels_by_axis)) > max_points:
            return None
        return list(product(*levels_by_axis))

    def cover_listed_levels(self, evaluated: Collection[LevelVector], base: LevelVector) -> list[LevelVector]:
        """Return the fewest level vectors that contain each listed level that `evaluated` lacks.

        An axis that lacks no further level keeps its level in `base`.
        """
        missing_levels_by_axis = []
        for index, axis in enumerate(self.axes):
            evaluated_levels = {levels[index] for levels in evaluated}
            missing_levels_by_axis.append([level for level in axis.range.levels or () if level not in evaluated_levels])
        return [
            tuple(base_level if level is None else level for level, base_level in zip(levels, base, strict=True))
            for levels in zip_longest(*missing_levels_by_axis)
        ]

    @property
    def origin(self) -> Floats:
        """The coordinates nearest to level 0 on every axis."""
        return self.compute_coordinates([0.0] * len(self.axes))

    def compute_coordinates(self, levels: Sequence[float]) -> Floats:
        """Map a level vector to the unit cube."""
        low, high = np.array([[axis.range.low, axis.range.high] for axis in self.axes]).T
        coordinates: Floats = np.clip((np.array(levels) - low) / np.where(high > low, high - low, 1), 0, 1)
        return coordinates

    def select_levels(self, coordinates: Sequence[float] | Floats, *, between_steps: bool = False) -> LevelVector:
        """Return the allowed level vector nearest to `coordinates`."""
        pairs = zip(self.axes, coordinates, strict=True)
        return tuple(axis.select_level(float(coordinate), between_steps=between_steps) for axis, coordinate in pairs)

    def build_point(self, levels: LevelVector) -> Perturbations:
        """Return the perturbations at `levels`, in the spec's order."""
        perturbations = []
        for level_range in self.ranges:
            range_levels = [pair for pair in zip(self.axes, levels, strict=True) if pair[0].range is level_range]
            level: Level
            if level_range.fixed is not None:
                level = level_range.fixed
            elif level_range.per_channel:
                level = {str(axis.channel): channel_level for axis, channel_level in range_levels}
            else:
                ((_, level),) = range_levels
            perturbations.append(level_range.build_perturbation(level))
        return tuple(perturbations)

    def find_levels(self, report_levels: Levels) -> LevelVector | None:
        """Return the level vector of a report's point, or None if it lies outside this space."""
        levels = []
        for axis in self.axes:
            level = report_levels.get(axis.range.operator.name)
            if axis.channel is not None:
                level = level.get(axis.channel) if isinstance(level, dict) else None
            if not isinstance(level, float) or not axis.range.low <= level <= axis.range.high:
                return None
            levels.append(level)
        return tuple(levels)
