"""Format the numbers of a limit, with their unit of measure."""

from .verdict import LimitSummary

_MIN_DIGITS = 4
_MAX_DIGITS = 17
_MAX_TYPED_DIGITS = 6
"""A bound with more significant digits counts as computed, as a preset's is, and may be rounded."""
_INFINITE_REASON = "{metric} is infinite"
"""The prefix of `LimitSummary.reason` for an infinite value, which JSON cannot store."""


def format_number(number: float) -> str:
    """Format `number` without rounding."""
    return repr(number).removesuffix(".0")


def append_unit(text: str, unit_of_measure: str | None) -> str:
    return f"{text} {unit_of_measure}" if unit_of_measure else text


def format_rounded(number: float, unit_of_measure: str | None) -> str:
    """Format a number that is not compared with a bound."""
    return append_unit(format_number(_round_number(number, _MIN_DIGITS)), unit_of_measure)


def format_value(summary: LimitSummary) -> str:
    """Format the value with enough digits that it compares with `format_bound` as the exact numbers do."""
    if summary.value is None:
        if (summary.reason or "").startswith(_INFINITE_REASON.format(metric=summary.metric)):
            return "infinite"
        return "undefined"
    return append_unit(format_number(_round_number(summary.value, _select_digits(summary))), summary.unit_of_measure)


def format_bound(summary: LimitSummary) -> str:
    """Format the bound with enough digits that it compares with `format_value` as the exact numbers do."""
    return append_unit(format_number(_round_bound(summary.bound, _select_digits(summary))), summary.unit_of_measure)


def format_limit(summary: LimitSummary) -> str:
    """Format the limit as an inequality."""
    comparison = "<=" if summary.limit.startswith("max_") else ">="
    return f"{comparison} {format_bound(summary)}"


def format_margin(summary: LimitSummary) -> str:
    """Format the margin with its sign. A negative margin violates the limit."""
    if summary.margin is None:
        return ""
    return append_unit(f"{float(f'{summary.margin:.3g}'):+g}", summary.unit_of_measure)


def _select_digits(summary: LimitSummary) -> int:
    if summary.value is None:
        return _MIN_DIGITS
    ordering = _compare_numbers(summary.value, summary.bound)
    for digits in range(_MIN_DIGITS, _MAX_DIGITS):
        if _compare_numbers(_round_number(summary.value, digits), _round_bound(summary.bound, digits)) == ordering:
            return digits
    return _MAX_DIGITS


def _round_bound(bound: float, digits: int) -> float:
    if _round_number(bound, _MAX_TYPED_DIGITS) == bound:
        return bound
    return _round_number(bound, digits)


def _round_number(number: float, digits: int) -> float:
    if number.is_integer() and abs(number) < 1e15:  # Counts are not rounded.
        return float(number)
    return float(f"{number:.{digits}g}")


def _compare_numbers(left: float, right: float) -> int:
    """Return -1, 0 or 1 if `left` is less than, equal to or greater than `right`."""
    return (left > right) - (left < right)
