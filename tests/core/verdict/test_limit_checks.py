import math
from copy import deepcopy
from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_fields

from pytest_sensorrobust._bench.requirement_parser import parse_requirement
from pytest_sensorrobust._types.verdict import Point
from pytest_sensorrobust._verdict.execution import execute_points
from pytest_sensorrobust._verdict.limit_checks import check_limits, compute_passing_age, compute_severity, meets_yield
from pytest_sensorrobust._verdict.plan import build_plan
from pytest_sensorrobust._verdict.result_table import ResultRow, ResultTable, concatenate_tables
from pytest_sensorrobust._verdict.scoring import score_chunk
from pytest_sensorrobust.operators import additive_drift


@pytest.fixture
def make_plan(make_bench):
    """A factory for a plan with one task that has the limits in `bounds`."""

    def build_single_task_plan(max_failed_units=0, **bounds):
        plan = build_plan(parse_requirement(bounds, {}), make_bench()._evaluator)
        (task,) = plan.tasks
        return replace_fields(plan, tasks=(replace(task, max_failed_units=max_failed_units),))

    return build_single_task_plan


def make_row(plan, values, *, clean_values=None, passed=None, **point_fields):
    return ResultRow(
        task=plan.tasks[0],
        point_index=0,
        requested_point=(),
        perturbations=(),
        source_text="",
        unit_index=None,
        slice_index=0,
        row_count=11,
        point=Point(levels={}, group=None, metrics={}, passed=passed, **point_fields),
        values=values,
        clean_values=clean_values,
    )


def check_and_compute_severity(plan, *rows):
    return compute_severity(check_limits(ResultTable(rows), plan), plan)


@pytest.mark.parametrize(
    ("failed_units", "max_failed_units", "expected"),
    [
        (set(), 0, True),
        ({"A"}, 0, False),
        ({"A"}, 1, True),
        ({"A", "B"}, 1, False),
        ({0, 1}, 2, True),
        ({0, 1, 2}, 2, False),
    ],
)
def test_meets_yield_allows_at_most_max_failed_units(failed_units, max_failed_units, expected):
    assert meets_yield(failed_units, max_failed_units) is expected


@pytest.mark.parametrize("failed_units", [{None}, {None, "A"}])
def test_meets_yield_never_allows_failure_of_single_device_or_fleet(failed_units):
    assert meets_yield(failed_units, 5) is False


@pytest.mark.parametrize(("mae", "expected"), [(0, -1.5), (2, -1), (4, -0.5), (6, 0), (14, 2)])
def test_severity_is_minus_one_at_clean_value_and_zero_at_bound(make_plan, mae, expected):
    plan = make_plan(max_mae=6)
    assert check_and_compute_severity(plan, make_row(plan, {"mae": mae}, clean_values={"mae": 2})) == expected


@pytest.mark.parametrize(
    ("bound", "clean_values", "expected"),
    [(4, None, 0.5), (4, {"mae": 4}, 0.5), (4, {"mae": 5}, 0.5), (0, None, 6)],
    ids=["no clean value", "clean value at bound", "clean value violates limit", "bound is zero"],
)
def test_severity_is_scaled_by_bound_without_positive_clean_margin(make_plan, bound, clean_values, expected):
    plan = make_plan(max_mae=bound)
    assert check_and_compute_severity(plan, make_row(plan, {"mae": 6}, clean_values=clean_values)) == expected


@pytest.mark.parametrize(("r2", "expected"), [(1, -0.5), (0.25, 0.5)])
def test_severity_is_maximum_over_limits(make_plan, r2, expected):
    plan = make_plan(max_mae=6, min_r2=0.5)
    row = make_row(plan, {"mae": 4, "r2": r2}, clean_values={"mae": 2, "r2": 1})
    assert check_and_compute_severity(plan, row) == expected


@pytest.mark.parametrize(("max_failed_units", "expected"), [(0, 2), (1, 0.5), (2, -0.75), (3, -math.inf)])
def test_severity_ignores_max_failed_units_most_severe_units(make_plan, max_failed_units, expected):
    plan = make_plan(max_failed_units, max_mae=4)
    rows = [make_row(plan, {"mae": mae}, unit=unit) for unit, mae in [("A", 1), ("B", 12), ("B", 8), ("C", 6)]]
    assert check_and_compute_severity(plan, *rows) == expected


def test_severity_never_ignores_fleet_row(make_plan):
    plan = make_plan(max_failed_units=1, max_mae=4)
    rows = [make_row(plan, {"mae": 12}, unit=None), make_row(plan, {"mae": 1}, unit="A")]
    assert check_and_compute_severity(plan, *rows) == 2


def test_severity_of_fault_is_infinite(make_plan):
    plan = make_plan(max_mae=4)
    assert check_and_compute_severity(plan, make_row(plan, {"mae": math.nan}, fault="NaN prediction")) == math.inf


def test_severity_with_only_regression_limits_is_distance_from_ideal(make_plan):
    plan = make_plan(max_mae_regression=0.1)
    assert check_and_compute_severity(plan, make_row(plan, {"mae_regression": 3})) == 3


def make_period_rows(plan, outcomes, unit=None):
    """Return a row for each of `outcomes`, in consecutive periods of 10 seconds from age 0."""
    return [
        make_row(plan, {}, passed=passed, unit=unit, ages=(10 * index, 10 * index + 10))
        for index, passed in enumerate(outcomes)
    ]


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ([True, True, True], 30),
        ([True, None, True], 30),
        ([True, True, False], 20),
        ([True, False, True], 10),
        ([True, False, False], 10),
        ([False, True, True], 0),
    ],
)
def test_passing_age_ends_at_start_of_first_failed_period(make_plan, outcomes, expected):
    rows = make_period_rows(make_plan(max_mae=1), outcomes)
    assert compute_passing_age(rows, 0) == expected
    assert compute_passing_age(reversed(rows), 0) == expected


@pytest.mark.parametrize(("max_failed_units", "expected"), [(0, 10), (1, 20), (2, 40)])
def test_passing_age_ignores_max_failed_units_with_earliest_failure_or_last_data(make_plan, max_failed_units, expected):
    plan = make_plan(max_mae=1)
    rows = [
        *make_period_rows(plan, [True, True, True, True], "A"),
        *make_period_rows(plan, [True, False, True, True], "B"),
        *make_period_rows(plan, [True, True], "C"),
    ]
    assert compute_passing_age(rows, max_failed_units) == expected


def test_passing_age_never_ignores_fleet_rows(make_plan):
    plan = make_plan(max_mae=1)
    rows = [*make_period_rows(plan, [True, False]), *make_period_rows(plan, [True, True], "A")]
    assert compute_passing_age(rows, 1) == 10


def score_drift_levels(bench, levels, **bounds):
    """Return the plan for `bounds`, and its unchecked table with one point for each level of additive drift."""
    plan = build_plan(parse_requirement(bounds, {}), bench._evaluator)
    (task,) = plan.tasks
    chunks = execute_points([(additive_drift(level),) for level in levels], task, plan)
    return plan, concatenate_tables(score_chunk(chunk, task, plan) for chunk in chunks)


def copy_row(row):
    return replace_fields(row, point=deepcopy(row.point), values=dict(row.values), limit_results=row.limit_results[:])


def test_check_limits_does_not_mutate_input_table(make_bench):
    plan, table = score_drift_levels(make_bench(), [0.25, 0.5], max_mae=3)
    expected_rows = [copy_row(row) for row in table.rows]

    checked_table = check_limits(table, plan)

    assert table.rows == expected_rows
    assert [(row.point.passed, row.point.metrics) for row in table.rows] == [(None, {}), (None, {})]
    assert [row.point.passed for row in checked_table.rows] == [True, False]
    assert [row.point.metrics for row in checked_table.rows] == [{"mae": 2.5}, {"mae": 5}]
    assert [row.limit_results[0].margin for row in checked_table.rows] == [0.5, -2]


def test_check_limits_does_not_call_model(make_bench):
    batch_sizes = []

    def predict(inputs):
        batch_sizes.append(len(inputs))
        return inputs[:, 0]

    plan, table = score_drift_levels(make_bench(predict), [0.25, 0.5], max_mae=3)
    assert batch_sizes
    batch_sizes.clear()

    checked_table = check_limits(table, plan)

    assert [row.point.passed for row in checked_table.rows] == [True, False]
    assert batch_sizes == []
