"""Sentences about a fleet's measured variation, for the reports and the command line."""

from collections.abc import Sequence

from ..._types.errors import SensorRobustError
from ..._types.sensor import Sensor
from .outliers import OutlyingCoefficient, find_outlying_coefficients
from .row_alignment import format_names
from .source_units import select_source_units

_MAX_LISTED_GROUPS = 5
_MAX_LISTED_COEFFICIENTS = 3
_OUTLIER_HINT = (
    "Outlying units stay in the measured variation, even with `skip_units`, because production may make more of them. "
    "If production rejects such units, or the recording is at fault, exclude their rows with `where` in [sensor]."
)


def describe_unit_variation(sensor: Sensor) -> list[str]:
    """Return the source of the virtual units, then the outlying units. Empty if the variation is not measurable."""
    if not sensor.truth.units:
        return []
    try:
        return [describe_source_units(sensor), *describe_outlying_units(sensor)]
    except SensorRobustError:
        return []


def describe_source_units(sensor: Sensor) -> str:
    """Return a sentence that names the real units from which a check draws its virtual units."""
    source = select_source_units(sensor)
    measured_count = len(source.names)
    selection = f"all {measured_count:,} measured units"
    if source.excludes_trained_units:
        selection = f"the {measured_count:,} measured units that the model was not trained on"
        measured_count += source.trained_count
    text = f"Virtual units are drawn from {selection} ({format_names(source.names)})"
    if source.scale > 1:
        text += (
            f", with the spread widened × {source.scale:.2f} for a model trained on {source.trained_count:,} of them"
        )
    if measured_count < len(sensor.truth.units):
        text += f"; {len(sensor.truth.units) - measured_count:,} of {len(sensor.truth.units):,} had too few rows"
        if sensor.truth.trained_until is not None:
            text += " before `trained_until`"
    return text + "."


def describe_outlying_units(sensor: Sensor) -> list[str]:
    """Return a sentence for each group of units that are outliers in the same coefficients, and then a hint."""
    results_by_units: dict[tuple[str, ...], list[OutlyingCoefficient]] = {}
    for result in find_outlying_coefficients(sensor):
        results_by_units.setdefault(result.units, []).append(result)
    if not results_by_units:
        return []
    groups = list(results_by_units)
    sentences = [_describe_group(units, results_by_units[units]) for units in groups[:_MAX_LISTED_GROUPS]]
    omitted_units = set[str]().union(*groups[_MAX_LISTED_GROUPS:]).difference(*groups[:_MAX_LISTED_GROUPS])
    if omitted_units:
        sentences.append(f"Further outlying units, with smaller effects: {', '.join(sorted(omitted_units))}.")
    return [*sentences, _OUTLIER_HINT]


def _describe_group(units: Sequence[str], results: Sequence[OutlyingCoefficient]) -> str:
    text = f"Unit {units[0]} differs from the others: without it, "
    if len(units) > 1:
        text = f"Units {', '.join(units)} differ from the others: without them, "
    effects = [_describe_effect(result) for result in results[:_MAX_LISTED_COEFFICIENTS]]
    if len(results) > _MAX_LISTED_COEFFICIENTS:
        effects.append(f"other ranges that narrow: {len(results) - _MAX_LISTED_COEFFICIENTS:,}")
    return text + "; ".join(effects) + "."


def _describe_effect(result: OutlyingCoefficient) -> str:
    inlier_range, full_range = (
        f"{low:+z.2f} to {high:+z.2f}" for low, high in (result.inlier_range, result.full_range)
    )
    if result.coefficient != "gain":
        inlier_range += " spans"
    return f"the range of the {result.coefficient} of {result.column} is {inlier_range} instead of {full_range}"
