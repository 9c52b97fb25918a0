"""The units of measure of a verdict's values."""

from .._analyses.field_score import FieldScore
from .._analyses.quantity_registry import get_quantities
from .._scoring.coverage import CampaignDays, ScoredHours
from .._scoring.quantities import Quantity
from .._types.signals import Truth
from .result_table import ResultTable

_TARGET_FIELD = "{target}"
_ANALYSIS_TEMPLATES = {
    FieldScore.name: _TARGET_FIELD,
    ScoredHours.name: "h",
    CampaignDays.name: "days",
    f"unflagged_{ScoredHours.name}": "h",
}


def collect_units_of_measure(table: ResultTable, truth: Truth) -> dict[str, str]:
    """Return the unit of measure of each quantity in `table` that has one, by name.

    `mae` is always included, because the predictions, the constant's error and the field score share its unit.
    """
    quantities = get_quantities() | {
        result.limit.quantity.name: result.limit.quantity for result, _ in table.worst_results
    }
    names = {"mae", *(result.limit.quantity.name for result, _ in table.worst_results)}
    for row in table.rows:
        names.update(row.point.metrics)
    units = {name: _resolve_unit_of_measure(quantities[name], truth) for name in sorted(names & quantities.keys())}
    return {name: unit for name, unit in units.items() if unit}


def _resolve_unit_of_measure(quantity: Quantity, truth: Truth) -> str | None:
    template = _get_template(quantity)
    if template is None or _TARGET_FIELD not in template:
        return template
    if not truth.target_unit or truth.task != "regression":  # For classes, such a quantity is a fraction of the rows.
        return None
    return template.replace(_TARGET_FIELD, truth.target_unit)  # `str.format` would reject any other brace.


def _get_template(quantity: Quantity) -> str | None:
    if quantity.metric is None:
        return _ANALYSIS_TEMPLATES.get(quantity.name)
    if quantity.mode == "ratio":
        return None
    if quantity.metric.is_duration:
        return "s"
    return quantity.metric.unit_of_measure
