from itertools import combinations, product

import numpy as np
import pytest

from pytest_sensorrobust._analyses.search import compute_default_budget, search_worst_point, shrink_failure


def collect_search_points(score_point, dimensions, budget=None, seed=0):
    points = []

    def score_batch(batch):
        points.extend(batch.tolist())
        return np.array([score_point(point) for point in batch], float)

    search_worst_point(score_batch, np.full(dimensions, 0.5), budget or compute_default_budget(dimensions), seed)
    return np.array(points)


@pytest.mark.parametrize("dimensions", [2, 5, 8])
def test_search_evaluates_all_corners_in_few_dimensions(dimensions):
    assert set(product([0, 1], repeat=dimensions)) <= set(
        map(tuple, collect_search_points(lambda point: 0, dimensions))
    )


@pytest.mark.parametrize(("dimensions", "budget"), [(9, None), (16, 24), (128, 40)])
def test_search_covers_all_bound_combinations_of_each_axis_pair_in_many_dimensions(dimensions, budget):
    points = collect_search_points(lambda point: 0, dimensions, budget)
    corners = points[np.isin(points, [0, 1]).all(axis=1)]
    for first_axis, second_axis in combinations(range(dimensions), 2):
        assert len(set(2 * corners[:, first_axis] + corners[:, second_axis])) == 4


def test_refinement_finds_the_worst_of_65536_corners():
    weights = np.random.default_rng(3).normal(size=16)
    errors = np.abs((collect_search_points(lambda point: abs((point - 0.5) @ weights), 16) - 0.5) @ weights)
    assert errors.max() == pytest.approx(np.abs(weights).sum() / 2)


def test_refinement_converges_to_an_interior_maximum():
    optimum = np.random.default_rng(4).uniform(0.2, 0.8, 2)
    points = collect_search_points(lambda point: -np.abs(point - optimum).sum(), 2)
    assert np.abs(points - optimum).max(axis=1).min() < 0.04


@pytest.mark.parametrize("budget", [8, 9, 50, 300])
def test_search_respects_the_budget_and_is_determined_by_the_seed(budget):
    points = collect_search_points(np.prod, 6, budget)
    assert len(points) <= budget
    assert np.array_equal(points, collect_search_points(np.prod, 6, budget))
    assert not np.array_equal(points, collect_search_points(np.prod, 6, budget, seed=1))


def test_shrink_failure_resets_irrelevant_axes_and_approaches_the_boundary():
    shrunk_point = shrink_failure(lambda point: point[1] > 0.637, np.ones(4), np.full(4, 0.5))
    assert shrunk_point[[0, 2, 3]].tolist() == [0.5] * 3
    assert 0.637 < shrunk_point[1] < 0.642
