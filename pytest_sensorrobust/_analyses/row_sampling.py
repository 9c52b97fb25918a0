"""Importance sampling of the scored rows, so that a few of them represent rare events too."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.timeline import Floats, Indices

_MIN_RESAMPLED_COUNT, _MAX_RESAMPLED_COUNT = 2**10, 2**15


class WeightedRows(NamedTuple):
    """A sample whose weighted mean estimates the mean over all scored rows."""

    indices: Indices
    weights: Floats
    """They sum to 1."""


class RowSampler:
    """Draws half of the rows uniformly, and half in proportion to their output's distance from the mean."""

    def __init__(self, clean_predictions: NDArray[Any]) -> None:
        self._clean_predictions = clean_predictions
        self._row_count = len(clean_predictions)
        sort_keys, distances = _compute_distances(clean_predictions)
        self._distance_sums = distances.sum(axis=0)
        distances = _normalise_columns(distances)
        self._probabilities = _normalise_columns(1 / self._row_count + distances.mean(axis=1))
        # Strata follow the gas that is furthest from its mean, and then its output, so they cover each gas's range.
        furthest_columns = distances.argmax(axis=1)
        self._sorted_indices = np.lexsort((sort_keys[np.arange(self._row_count), furthest_columns], furthest_columns))

    def draw_background(self, sample_count: int, rng: np.random.Generator) -> WeightedRows:
        """Draw exactly `sample_count` rows. One may occur several times."""
        indices = np.sort(self._draw_stratified(self._probabilities, sample_count, rng))
        return WeightedRows(indices, _normalise_columns(1 / self._probabilities[indices]))

    def draw_explained_rows(
        self, predictions: NDArray[Any], sample_count: int, rng: np.random.Generator
    ) -> WeightedRows:
        """Draw up to `sample_count` distinct rows, and up to half as many more where `predictions` are perturbed.

        The former do not depend on `predictions`, so most of the sampling error cancels between two points.
        """
        if self._row_count <= sample_count:
            return WeightedRows(np.arange(self._row_count), np.full(self._row_count, 1 / self._row_count))
        indices = self._draw_stratified(self._probabilities, sample_count, rng)
        expected_counts = sample_count * self._probabilities

        changes = _compute_changes(predictions, self._clean_predictions)
        change_sums = changes.sum(axis=0)
        # Per gas, the perturbation's part of the output's variation: from 0 to 1.
        change_fractions = change_sums / np.where(change_sums > 0, change_sums + self._distance_sums, 1)
        if extra_count := round(change_fractions.max() * sample_count / 2):
            probabilities = _normalise_columns((_normalise_columns(changes) * change_fractions).sum(axis=1))
            indices = np.append(indices, self._draw_stratified(probabilities, extra_count, rng))
            expected_counts = expected_counts + extra_count * probabilities

        unique_indices, counts = np.unique(indices, return_counts=True)
        return WeightedRows(unique_indices, _normalise_columns(counts / expected_counts[unique_indices]))

    def _draw_stratified(self, probabilities: Floats, sample_count: int, rng: np.random.Generator) -> Indices:
        """Draw one row from each of `sample_count` strata of equal probability."""
        cumulative_probabilities = probabilities[self._sorted_indices].cumsum()
        quantiles = (np.arange(sample_count) + rng.random(sample_count)) / sample_count
        return self._sorted_indices[np.searchsorted(cumulative_probabilities, quantiles * cumulative_probabilities[-1])]


def resample_by_weight(weights: Floats, row_count: int) -> Indices:
    """Return at most `row_count` ascending indices into `weights`, each repeated in proportion to its weight."""
    resampled_count = min(np.clip(2 / weights.min(), _MIN_RESAMPLED_COUNT, _MAX_RESAMPLED_COUNT), row_count)
    stop_indices = np.round(weights.cumsum() * resampled_count).astype(int)
    return np.arange(len(weights)).repeat(np.diff(stop_indices, prepend=0))


def _compute_distances(predictions: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
    """Return numeric sort keys, and each output's distance from the mean. Both have shape (rows, gases).

    For a label, the output is its indicator: 1 in its own row, with the label's frequency as the mean.
    """
    if predictions.dtype.kind == "f":
        return predictions, np.abs(predictions - predictions.mean(axis=0, dtype=float))
    codes = np.unique(predictions, return_inverse=True)[1].reshape(predictions.shape)
    frequencies = np.column_stack([np.bincount(column)[column] for column in codes.T]) / len(codes)
    return codes, 1 - frequencies


def _compute_changes(predictions: NDArray[Any], clean_predictions: NDArray[Any]) -> Floats:
    changes: Floats
    if predictions.dtype.kind == "f":
        changes = np.abs(predictions.astype(float) - clean_predictions)
    else:
        changes = (predictions != clean_predictions).astype(float)
    return changes


def _normalise_columns(values: Floats) -> Floats:
    """Scale the non-negative `values` to a sum of 1 along the first axis. A column of zeros is unchanged."""
    sums = values.sum(axis=0)
    normalised: Floats = values / np.where(sums > 0, sums, 1)
    return normalised
