"""How a model's reliance is distributed over its features, as quantities to limit."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._pipeline.evaluator import Evaluator, Perturbations, format_perturbations
from .._scoring.evaluated_point import EvaluatedPoint
from .._scoring.quantities import Quantity
from .._scoring.slices import DataSlice
from .._types.timeline import Floats
from .._types.verdict import Attribution
from .shapley import SHAPLEY_METHODS, ShapleyValues, compute_shapley_values, resolve_feature_groups


def explain_point(evaluator: Evaluator, point: Perturbations, options: Mapping[str, Any]) -> ShapleyValues:
    """Return the Shapley values at `point`. `options` may name the `method`."""
    perturbations = tuple(perturbation for perturbation in point if perturbation.max_abs_level)
    return compute_shapley_values(evaluator, perturbations, options.get("method", SHAPLEY_METHODS[0]))


def build_attribution(
    evaluator: Evaluator, point: Perturbations, column: int, options: Mapping[str, Any]
) -> Attribution:
    """Return the figure's data for one gas. It has the features' ranks, since their values are the user's raw data."""
    shapley = explain_point(evaluator, point, options)
    ranks = shapley.feature_values.argsort(axis=0).argsort(axis=0) / max(len(shapley.feature_values) - 1, 1)
    importances = np.nan_to_num(shapley.compute_importances(column))
    return Attribution(
        where=format_perturbations(point) or "clean",
        shares=dict(zip(shapley.feature_names, importances.tolist(), strict=True)),
        values=dict(zip(shapley.feature_names, shapley.values[:, :, column].T.tolist(), strict=True)),
        ranks=dict(zip(shapley.feature_names, ranks.T.tolist(), strict=True)),
    )


class ImportanceQuantity(Quantity):
    """The maximum of a value that each feature, or each group of features, has."""

    worse = "higher"
    value_range = (0, 1)

    def compute_value(self, point: EvaluatedPoint, data_slice: DataSlice, options: Mapping[str, Any]) -> float:
        return float(np.max(self._compute_values(point, data_slice.column, options)))

    @abstractmethod
    def _compute_values(self, point: EvaluatedPoint, column: int, options: Mapping[str, Any]) -> Floats: ...

    def explain_undefined_value(self, point: EvaluatedPoint, data_slice: DataSlice) -> str:
        return "no feature changes the output"


class FeatureShare(ImportanceQuantity):
    """The largest importance of one feature."""

    name = "feature_share"

    def _compute_values(self, point: EvaluatedPoint, column: int, options: Mapping[str, Any]) -> Floats:
        return explain_point(point.evaluator, point.perturbations, options).compute_importances(column)


class GroupShare(ImportanceQuantity):
    """The largest importance of one group of features."""

    name = "group_share"

    def _compute_values(self, point: EvaluatedPoint, column: int, options: Mapping[str, Any]) -> Floats:
        groups = resolve_feature_groups(point.evaluator, options.get("groups"))
        return np.array(
            list(
                explain_point(point.evaluator, point.perturbations, options)
                .compute_group_importances(column, groups)
                .values()
            )
        )


class ShareShift(ImportanceQuantity):
    """The largest change in one feature's importance from the unperturbed point."""

    name, needs_perturbation = "share_shift", True

    def _compute_values(self, point: EvaluatedPoint, column: int, options: Mapping[str, Any]) -> Floats:
        clean = explain_point(point.evaluator, (), options)
        return np.abs(
            explain_point(point.evaluator, point.perturbations, options).compute_importances(column)
            - clean.compute_importances(column)
        )
