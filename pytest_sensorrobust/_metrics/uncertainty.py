"""The expanded uncertainty at one concentration, as in the field test of CEN/TS 17660-1."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .._types.errors import SensorRobustError
from .._types.metric import FailureDetail, Metric, Series
from .regression import compute_intercept, compute_slope

UNCERTAINTY_KEY = "uncertainty"
_COVERAGE_FACTOR = 2
_MIN_ROW_COUNT = 3


@dataclass(frozen=True)
class UncertaintyOptions:
    """The `uncertainty` table of a check, in the target's unit."""

    at: float
    """The concentration at which the uncertainty is evaluated."""
    reference_sd: float = 0.0
    """The standard uncertainty of the reference instrument."""

    def __post_init__(self) -> None:
        if not 0 < self.at < math.inf:
            raise SensorRobustError(f"uncertainty.at must be a finite concentration above 0, got {self.at:g}.")
        validate_reference_sd(self.reference_sd)


def validate_reference_sd(reference_sd: float) -> None:
    if not 0 <= reference_sd < math.inf:
        raise SensorRobustError(f"uncertainty.reference_sd must be finite and at least 0, got {reference_sd:g}.")


class _ErrorTerms(NamedTuple):
    residual_sd: float
    """About the least-squares line of prediction on target."""
    bias: float
    """Of that line, at `UncertaintyOptions.at`."""


def _compute_error_terms(series: Series) -> _ErrorTerms | None:
    """Return None if the rows do not determine the line and its residuals."""
    predictions, targets = series.predictions, series.reference
    if len(targets) < _MIN_ROW_COUNT or targets.min() == targets.max():
        return None
    slope, intercept = compute_slope(predictions, targets), compute_intercept(predictions, targets)
    residuals = predictions - (intercept + slope * targets)
    residual_sd = math.sqrt(residuals @ residuals / (len(targets) - 2))
    return _ErrorTerms(residual_sd, float(intercept + (slope - 1) * series.options.at))


def _compute_expanded_uncertainty(series: Series) -> float:
    terms = _compute_error_terms(series)
    if terms is None:
        return math.nan
    # A generated example skips a metric that is undefined for an exact model, and must not skip the case below.
    if (series.predictions == series.reference).all():
        return 0.0
    random_variance = terms.residual_sd**2 - series.options.reference_sd**2
    if random_variance < 0:  # It would cancel the bias. Clipped to 0, it would hide any amount of noise.
        return math.nan
    return 100 * _COVERAGE_FACTOR * math.sqrt(random_variance + terms.bias**2) / float(series.options.at)


def _describe_error_terms(series: Series) -> FailureDetail | None:
    terms = _compute_error_terms(series)
    if terms is None:
        return None
    options = series.options
    if terms.residual_sd < options.reference_sd:
        return FailureDetail(
            text=f"uncertainty.reference_sd = {options.reference_sd:g} exceeds the residual standard deviation, "
            f"{terms.residual_sd:.4g}, which includes the reference's noise. Lower it; it is in the target's unit"
        )
    return FailureDetail(
        text=f"the bias at {options.at:.6g} is {terms.bias:.4g}, and the residual standard deviation is "
        f"{terms.residual_sd:.4g}"
    )


UNCERTAINTY_METRIC = Metric(
    name="expanded_uncertainty",
    unit_of_measure="%",
    summary="Expanded uncertainty (k = 2) at the concentration uncertainty.at, in percent of it",
    measure=_compute_expanded_uncertainty,
    options=(UNCERTAINTY_KEY, UncertaintyOptions),
    needs_options=True,
    is_row_wise=True,
    incident=_describe_error_terms,
    value_range=(0, math.inf),
    worse="higher",
    undefined_when=f"it requires at least {_MIN_ROW_COUNT} rows, and a target that is not constant",
)
