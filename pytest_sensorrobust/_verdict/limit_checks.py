"""Check: the only code that decides whether a limit, a unit or a check passes. It runs no model."""

import math
from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from .._scoring.limits import Limit
from .._scoring.quantities import compute_distance_from_ideal, compute_relative_value
from .._types.verdict import LifeEnd
from .plan import Plan
from .result_table import LimitResult, ResultRow, ResultTable, UnitId
from .scoring import convert_to_json_number

_FIRST_RELEASE_MESSAGE = "a first release has nothing to compare with"
_FLAGGED_MESSAGE = "every row is flagged, so the availability decides"
_NO_REFERENCE_MESSAGE = (
    "there is no released model to compare with. Name it or its report as `sensor_compare` in the ini file, "
    "or with --sensor-compare; --sensor-first-release writes the first report"
)


def check_limits(table: ResultTable, plan: Plan) -> ResultTable:
    """Return a copy of the scored `table` with each limit's margin, and whether each row passes."""
    return ResultTable([_check_row(row, plan) for row in table.rows])


def meets_yield(failed_units: Collection[UnitId], max_failed_units: int) -> bool:
    """The yield rule. The failure of None, a single device or the fleet as a whole, is never tolerated."""
    return None not in failed_units and len(failed_units) <= max_failed_units


def has_passed(table: ResultTable) -> bool:
    """Tell whether `table` has checked a limit, and few enough units have failed in any of its rows."""
    return bool(table.worst_results) and not has_violation(table)


def has_violation(table: ResultTable) -> bool:
    """Unlike `has_passed`, it accepts a `table` without a limit, as of an example for which all are skipped."""
    return not meets_yield(find_failed_units(table), get_max_failed_units(table))


def get_max_failed_units(table: ResultTable) -> int:
    """A test may have several requirements. The strictest yield applies."""
    return min((row.task.max_failed_units for _, row in table.worst_results), default=0)


def find_failed_units(table: ResultTable) -> set[UnitId]:
    """Return the units that have a fault or violate a limit in some row."""
    return {row.point.unit for row in table.rows if row.point.passed is False}


def fails_at_point(table: ResultTable, plan: Plan) -> bool:
    """Tell whether the rows of one point break the yield because of its levels."""
    if plan.reference_check is None and plan.reference_model is None:  # Then a regression limit fails at any level.
        table = ResultTable(list(filter(_fails_without_regression_limits, table.rows)))
    return not meets_yield(find_failed_units(table), plan.max_failed_units)


def compute_severity(table: ResultTable, plan: Plan) -> float:
    """Return the search objective for the rows of one point; values above 0 violate a limit."""
    severity_by_unit: dict[UnitId, float] = {}
    for row in table.rows:
        unit = row.point.unit
        severity_by_unit[unit] = max(severity_by_unit.get(unit, -math.inf), _compute_row_severity(row))
    return _select_deciding_value(severity_by_unit, plan.max_failed_units, is_higher_worse=True)


def compute_passing_age(rows: Iterable[ResultRow], max_failed_units: int) -> float:
    """Return the end, in seconds, of the last period up to which the limits and the yield hold."""
    last_age_by_unit: dict[UnitId, float] = {}
    failure_age_by_unit: dict[UnitId, float] = {}
    for row in rows:
        if row.is_excluded:
            continue
        unit = row.point.unit
        start, stop = row.point.ages or (0, 0)
        last_age_by_unit[unit] = max(last_age_by_unit.get(unit, 0), stop)
        if row.point.passed is False:
            failure_age_by_unit[unit] = min(failure_age_by_unit.get(unit, math.inf), start)
    age_by_unit = {unit: min(age, failure_age_by_unit.get(unit, math.inf)) for unit, age in last_age_by_unit.items()}
    return _select_deciding_value(age_by_unit, max_failed_units, is_higher_worse=False)


def find_life_end(rows: Iterable[ResultRow], passing_age: float) -> LifeEnd:
    """Tell whether the model violates a limit in the period that starts at `passing_age`, or data are lacking."""
    for row in rows:
        start_age, _ = row.point.ages or (0, 0)
        if start_age != passing_age or row.lacks_data or row.is_excluded:
            continue
        if row.point.fault or any(_is_model_failure(result, row) for result in row.limit_results):
            return "limit"
    return "data"


def _is_model_failure(result: LimitResult, row: ResultRow) -> bool:
    """A metric that the period leaves undefined, as one without an event does, says nothing about the model."""
    quantity = result.limit.quantity
    return result.margin < 0 and not quantity.is_data_size and not math.isnan(row.values[quantity.name])


def _select_deciding_value(values: Mapping[UnitId, float], max_failed_units: int, *, is_higher_worse: bool) -> float:
    """Fail the units from the worst value on, and return the value of the one that breaks the yield."""
    failed_units: set[UnitId] = set()
    for unit in sorted(values, key=values.__getitem__, reverse=is_higher_worse):
        failed_units.add(unit)
        if not meets_yield(failed_units, max_failed_units):
            return values[unit]
    return -math.inf if is_higher_worse else math.inf


def _check_row(row: ResultRow, plan: Plan) -> ResultRow:
    limit_results = [_check_limit(limit, row, plan) for limit in row.task.limits if _is_checked_in_row(limit, row)]
    for limit in row.task.implicit_limits:
        if _is_checked_in_row(limit, row) and (
            limit.quantity.is_always_reported or limit.compute_margin(row.values[limit.quantity.name]) < 0
        ):
            limit_results.append(_check_limit(limit, row, plan))
    if not limit_results and not _has_failing_fault(row):
        return row

    metrics = row.point.metrics.copy()
    passed = False if row.point.fault else None
    for limit_result in limit_results:
        quantity = limit_result.limit.quantity
        if quantity.mode == "regression" and quantity.metric:  # The next release compares with the metric itself.
            metrics[quantity.metric.name] = convert_to_json_number(row.values[quantity.name])
        if not row.point.fault or quantity.name not in metrics:  # A fault leaves the coverage defined.
            metrics[quantity.name] = convert_to_json_number(limit_result.value)
        passed = limit_result.margin >= 0 and passed is not False
    limit_results += [  # So that the reports list a limit that no row could check.
        LimitResult(limit, math.nan, math.inf, _FLAGGED_MESSAGE)
        for limit in (row.task.limits if row.vacuous_names else ())
        if limit.quantity.name in row.vacuous_names and limit.applies_to(row.point.target)
    ]
    return replace(row, point=replace(row.point, metrics=metrics, passed=passed), limit_results=limit_results)


def _is_checked_in_row(limit: Limit, row: ResultRow) -> bool:
    return limit.quantity.name in row.values and limit.applies_to(row.point.target)


def _has_failing_fault(row: ResultRow) -> bool:
    return bool(row.point.fault) and not row.is_excluded


def _check_limit(limit: Limit, row: ResultRow, plan: Plan) -> LimitResult:
    """A value that is not finite violates every limit."""
    if row.point.fault:
        return LimitResult(limit, math.nan, -math.inf, row.point.fault)
    name = limit.quantity.name
    value = row.values[name]
    comparison = row.comparisons.get(name) if row.comparisons else None
    if comparison and comparison.is_waived:
        return LimitResult(limit, math.nan, math.inf, comparison.reason)
    if (
        row.blocking_reasons
        and not (comparison and comparison.is_reference_blocked)
        and name in row.blocking_reasons
        and (limit.is_regression or limit.compute_margin(value) >= 0)
    ):
        return LimitResult(limit, math.nan, -math.inf, row.blocking_reasons[name])

    if row.undefined_reasons and name in row.undefined_reasons:
        limit_result = LimitResult(limit, value, -math.inf, row.undefined_reasons[name])
    elif limit.is_regression:
        limit_result = _check_regression_limit(limit, row, plan)
    else:
        limit_result = LimitResult(limit, value, limit.compute_margin(value))

    if limit_result.margin < 0 and limit.alternative:
        alternative_result = _check_limit(limit.alternative, row, plan)
        if alternative_result.margin >= 0:
            return alternative_result
    return limit_result


def _check_regression_limit(limit: Limit, row: ResultRow, plan: Plan) -> LimitResult:
    quantity = limit.quantity
    if row.comparisons:
        comparison = row.comparisons[quantity.name]
        if comparison.reason:
            return LimitResult(limit, math.nan, -math.inf, comparison.reason)
        value = compute_relative_value(quantity, comparison.value, comparison.reference_value)
        return LimitResult(limit, value, limit.compute_margin(value))
    if plan.options.is_first_release:
        return LimitResult(limit, math.nan, math.inf, _FIRST_RELEASE_MESSAGE)
    if plan.reference_check is None:
        return LimitResult(limit, math.nan, -math.inf, _NO_REFERENCE_MESSAGE)
    assert quantity.metric is not None
    step = row.requested_point if row.task.ramp_shape else None
    reference_value = plan.reference_check.get_value(row.point, quantity.metric.name, step)
    if reference_value is None and plan.reference_check.flags_all_rows(row.point):
        message = "the released model flagged all of these rows, and this one does not; compare with that model itself"
        return LimitResult(limit, math.nan, -math.inf, message)
    if reference_value is None:
        message = f"the released model's {quantity.metric.name} was not finite here"
        return LimitResult(limit, math.nan, -math.inf, message)
    value = compute_relative_value(quantity, row.values[quantity.name], reference_value)
    return LimitResult(limit, value, limit.compute_margin(value))


def _fails_without_regression_limits(row: ResultRow) -> bool:
    if _has_failing_fault(row):
        return True
    return any(result.margin < 0 and not result.limit.is_regression for result in row.limit_results)


def _compute_row_severity(row: ResultRow) -> float:
    """Put limits in any unit of measure on one scale: 0 at the bound, and −1 at the unperturbed value."""
    if _has_failing_fault(row):
        return math.inf
    severities = []
    for result in row.limit_results:
        limit = result.limit
        if not limit.is_regression or row.comparisons:  # A report has no values for the levels of a search.
            clean_margin = limit.compute_margin((row.clean_values or {}).get(limit.quantity.name, math.nan))
            scale = clean_margin if clean_margin > 0 else abs(limit.bound) or 1.0
            severities.append(-result.margin / scale)
    if severities or not row.limit_results:
        return max(severities, default=-math.inf)

    # With regression limits alone there is no bound to approach, so steer by the metric itself.
    quantity = row.limit_results[0].limit.quantity
    assert quantity.metric is not None
    value = row.values[quantity.name]
    return compute_distance_from_ideal(quantity.metric, value) if math.isfinite(value) else math.inf
