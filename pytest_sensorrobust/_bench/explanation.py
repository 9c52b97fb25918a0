"""What `Bench.explain` returns."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._analyses.feature_importance import explain_point
from .._analyses.row_sampling import resample_by_weight
from .._analyses.shapley import resolve_feature_groups
from .._pipeline.evaluator import Perturbations, format_perturbations
from .._scoring.partition import get_pooled_slices
from .._types.errors import GateFailure
from .._types.timeline import Indices
from .assertions import assert_limits
from .context import BenchContext
from .metric_by_key import unwrap_single_value
from .result import NoBoolMixin

if TYPE_CHECKING:
    import shap


class Explanation(NoBoolMixin):
    """Shapley values per feature. A feature's whole window counts as one player."""

    def __init__(self, context: BenchContext, point: Perturbations, options: Mapping[str, Any]) -> None:
        self._context = context
        self._point = point
        self._options = options
        self._shapley = explain_point(context.evaluator, point, options)
        # shap's plots take no weights, so the samples are repeated instead.
        row_count = len(context.evaluator.rows.raw_indices)
        self._resampled_indices = resample_by_weight(self._shapley.sample_weights, row_count)

    @property
    def samples(self) -> Indices:
        """The explained rows, as indices into a result's `predictions`. Each repeats in proportion to its weight."""
        return self._shapley.sample_indices[self._resampled_indices]

    @property
    def shares(self) -> dict[str, Any]:
        """Each feature's fraction of the mean absolute Shapley value."""
        shapley, names = self._shapley, self._shapley.feature_names
        return self._collect_by_target(
            lambda column: dict(zip(names, shapley.compute_importances(column).tolist(), strict=True))
        )

    @property
    def group_shares(self) -> dict[str, Any]:
        """The sum of `shares` in each group of features."""
        groups = resolve_feature_groups(self._context.evaluator, self._options.get("groups"))
        return self._collect_by_target(lambda column: self._shapley.compute_group_importances(column, groups))

    def _collect_by_target(self, compute_importances: Callable[[int], dict[str, float]]) -> dict[str, Any]:
        slices = get_pooled_slices(self._context.evaluator)
        by_target = {data_slice.target: compute_importances(data_slice.column) for data_slice in slices}
        if not all(np.isfinite(list(importances.values())).all() for importances in by_target.values()):
            raise GateFailure("The shares are undefined: no feature changes the output.")
        names = next(iter(by_target.values()))
        return {name: unwrap_single_value({target: by_target[target][name] for target in by_target}) for name in names}

    def require(self, **limits: Any) -> None:
        """Fail unless the limits hold: `max_feature_share`, `max_group_share` or `max_share_shift`."""
        assert_limits(self._context, [self._point], {**self._options, **limits}, {})

    def to_shap(self) -> shap.Explanation:
        """Return the values of `samples` for shap's own plots. With several gases, they lie along a last axis."""
        import shap

        shapley, indices = self._shapley, self._resampled_indices
        gases = 0 if shapley.values.shape[2] == 1 else slice(None)
        return shap.Explanation(
            values=shapley.values[indices, :, gases],
            base_values=shapley.base_values[indices, gases],
            data=shapley.feature_values[indices],
            feature_names=list(shapley.feature_names),
        )

    def __repr__(self) -> str:
        source_text = format_perturbations(self._point) or "clean"
        return f"<Explanation of {len(self._shapley.feature_names)} features, {source_text}>"
