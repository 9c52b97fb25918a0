"""Model-agnostic Shapley values per feature."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._pipeline.evaluator import Evaluator, Perturbations
from .._pipeline.unit_rows import make_read_only
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError, build_unknown_name_error
from .._types.options import select_names
from .._types.timeline import Floats, Indices
from .row_sampling import RowSampler
from .value_functions import (
    BACKGROUND_SIZE,
    StreamValueFunction,
    ValueFunction,
    WindowValueFunction,
    fill_flagged_predictions,
)

SHAPLEY_METHODS = ("permutation", "exact")
_SAMPLE_COUNT = 64
_MAX_EXACT_FEATURES = 14
_PLACEHOLDER_SOURCE = -1.0
_MAX_SOURCE_INDICES_PER_BATCH = 2**21


@dataclass(frozen=True, eq=False)
class ShapleyValues:
    """For each sample, `base_values` plus the sum of `values` over the features equals the model's output."""

    feature_names: tuple[str, ...]
    values: Floats
    """Shape (samples, features, gases)."""
    base_values: Floats
    """Shape (samples, gases)."""
    feature_values: Floats
    """Shape (samples, features): the feature values in the last row of each window."""
    sample_indices: Indices
    """The indices of the explained rows among the scored rows."""
    sample_weights: Floats
    """The fraction of the scored rows that each sample represents."""

    def compute_importances(self, gas_index: int) -> Floats:
        """Return each feature's mean absolute Shapley value as a fraction of their sum. NaN if the sum is 0."""
        mean_absolute_values = np.average(np.abs(self.values[:, :, gas_index]), axis=0, weights=self.sample_weights)
        importances: Floats = mean_absolute_values / (mean_absolute_values.sum() or np.nan)
        return importances

    def compute_group_importances(self, gas_index: int, groups: Mapping[str, Any]) -> dict[str, float]:
        """Return the sum of the feature importances in each of `groups`."""
        importance_by_name = dict(zip(self.feature_names, self.compute_importances(gas_index).tolist(), strict=True))
        return {group: sum(importance_by_name[name] for name in members) for group, members in groups.items()}


def resolve_feature_groups(evaluator: Evaluator, requested_groups: Mapping[str, Any] | None) -> dict[str, list[str]]:
    """Return the feature names in each of `requested_groups`, or else in each of the sensor's groups.

    Each ungrouped feature becomes a group with one member.
    """
    feature_names = evaluator.feature_names
    groups: dict[str, list[str]] = {}
    if requested_groups:
        for group, patterns in requested_groups.items():
            pattern_list = [patterns] if isinstance(patterns, str) else patterns
            groups[group] = select_names(pattern_list, feature_names, "feature", where="`groups`")
    elif evaluator.feature_groups:
        for group, members in evaluator.feature_groups.items():
            groups[group] = [name for name in members if name in feature_names]
    else:
        raise SensorRobustError(
            f"{evaluator.sensor.name} has no groups of features. Set `groups`, for example "
            'groups = { raw = ["R*"], … }.'
        )
    grouped_names = {name for group_names in groups.values() for name in group_names}
    return groups | {f"({name})": [name] for name in feature_names if name not in grouped_names}


@cache_per_instance
def compute_shapley_values(evaluator: Evaluator, perturbations: Perturbations, method: str) -> ShapleyValues:
    """Explain a weighted sample of the scored rows under `perturbations`, against a background of clean rows."""
    if method not in SHAPLEY_METHODS:
        raise build_unknown_name_error("method", method, SHAPLEY_METHODS)
    (result,) = evaluator.evaluate_points([perturbations])
    predictions = fill_flagged_predictions(result, evaluator)
    rng = np.random.default_rng(evaluator.sensor.seed)
    table = evaluator.compute_features(evaluator.perturber.compute_signals(perturbations))
    feature_count = len(evaluator.feature_names)
    # The background is drawn first, so that it is the same at every point.
    sampler = RowSampler(fill_flagged_predictions(evaluator.clean, evaluator))
    background_indices, background_weights = sampler.draw_background(BACKGROUND_SIZE, rng)
    sample_indices, sample_weights = sampler.draw_explained_rows(predictions, _SAMPLE_COUNT, rng)
    value_function: ValueFunction
    if evaluator.model.window == "full":
        value_function = StreamValueFunction(evaluator, table, sample_indices, predictions)
        background_weights = np.ones(BACKGROUND_SIZE)  # Its background sources are evenly spaced shifts.
    else:
        value_function = WindowValueFunction(evaluator, table, sample_indices, predictions, background_indices)
    explained_count = value_function.explained_count
    with evaluator.inference.inference_context():
        source_indices = np.arange(explained_count + BACKGROUND_SIZE)[:, None].repeat(feature_count, axis=1)
        outputs = value_function.compute_outputs(source_indices)
        if method == "exact":
            values = _compute_exact_values(value_function, feature_count, background_weights)
        else:
            values_by_background = _estimate_permutation_values(value_function, feature_count, outputs, rng)
            values = np.average(values_by_background, axis=1, weights=background_weights)
    mean_output = np.average(outputs[explained_count:], axis=0, weights=background_weights)
    base_values = np.broadcast_to(mean_output, (explained_count, 1, outputs.shape[1]))
    return ShapleyValues(
        feature_names=evaluator.feature_names,
        values=make_read_only(value_function.group_by_sample(values)),
        base_values=make_read_only(value_function.group_by_sample(base_values)[:, 0]),
        feature_values=make_read_only(table[evaluator.rows.window_ends[sample_indices]]),
        sample_indices=make_read_only(sample_indices),
        sample_weights=make_read_only(sample_weights),
    )


def _estimate_permutation_values(
    value_function: ValueFunction, feature_count: int, outputs: Floats, rng: np.random.Generator
) -> Floats:
    """Average the marginal contributions over antithetic permutations: a random feature order and its reverse.

    Each permutation replaces a background row's features with the sample's, one at a time. `outputs` holds the
    model's output for the samples, followed by that for the background rows. The result has shape
    (samples, background rows, features, outputs).
    """
    explained_count, output_count = value_function.explained_count, outputs.shape[1]
    sample_indices = np.arange(explained_count).repeat(2 * BACKGROUND_SIZE)
    background_indices = np.tile(np.arange(BACKGROUND_SIZE).repeat(2), explained_count) + explained_count
    permutation_count = len(sample_indices)
    feature_ranks = rng.random((permutation_count, feature_count)).argsort(axis=1)
    feature_ranks[1::2] = feature_count - 1 - feature_ranks[::2]

    # Axis 1 is the coalition size: the number of features that come from the sample.
    coalition_outputs = np.empty((permutation_count, feature_count + 1, output_count))
    coalition_outputs[:, 0] = outputs[background_indices]
    coalition_outputs[:, -1] = outputs[sample_indices]
    if feature_count > 1:
        batch_size = max(1, _MAX_SOURCE_INDICES_PER_BATCH // feature_count**2)
        for start in range(0, permutation_count, batch_size):
            batch = slice(start, start + batch_size)
            is_in_coalition = feature_ranks[batch, None, :] < np.arange(1, feature_count)[:, None]
            source_indices = np.where(
                is_in_coalition, sample_indices[batch, None, None], background_indices[batch, None, None]
            )
            batch_outputs = value_function.compute_outputs(source_indices.reshape(-1, feature_count))
            coalition_outputs[batch, 1:-1] = batch_outputs.reshape(-1, feature_count - 1, output_count)
    contributions = np.take_along_axis(np.diff(coalition_outputs, axis=1), feature_ranks[:, :, None], axis=1)
    values: Floats = contributions.reshape(explained_count, BACKGROUND_SIZE, 2, feature_count, -1).mean(axis=2)
    return values


def _compute_exact_values(value_function: ValueFunction, feature_count: int, background_weights: Floats) -> Floats:
    if feature_count > _MAX_EXACT_FEATURES:
        raise SensorRobustError(
            f'method="exact" would take 2^{feature_count} model evaluations for {feature_count} features; '
            f'the limit is {_MAX_EXACT_FEATURES} features. Use the default, method="permutation".'
        )
    import shap

    explained_count = value_function.explained_count
    background_sources = explained_count + np.arange(BACKGROUND_SIZE)[:, None]

    # shap's masker cannot weight its rows. So it gets one placeholder row, which this function expands.
    def compute_mean_outputs(sources: Floats) -> Floats:
        expanded_sources = np.where(sources[:, None] == _PLACEHOLDER_SOURCE, background_sources, sources[:, None])
        outputs = value_function.compute_outputs(expanded_sources.reshape(-1, feature_count))
        mean_outputs: Floats = np.average(
            outputs.reshape(len(sources), BACKGROUND_SIZE, -1), axis=1, weights=background_weights
        )
        return mean_outputs

    masker = shap.maskers.Independent(np.full((1, feature_count), _PLACEHOLDER_SOURCE))
    explainer = shap.explainers.Exact(compute_mean_outputs, masker)
    source_indices = np.arange(explained_count, dtype=float)[:, None].repeat(feature_count, axis=1)
    values: Floats = explainer(source_indices, silent=True).values
    return values.reshape(explained_count, feature_count, -1)
