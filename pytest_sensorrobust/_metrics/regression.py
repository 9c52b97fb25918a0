"""Regression metrics."""

import math

import numpy as np

from .._types.metric import Metric
from .._types.timeline import Floats

_CONSTANT_TARGET_REASON = "the target is constant in these rows"


def compute_mean_absolute_error(predictions: Floats, reference: Floats) -> float:
    errors = predictions - reference
    return float(np.add.reduce(np.abs(errors, out=errors)) / len(errors))


def compute_max_absolute_error(predictions: Floats, reference: Floats) -> float:
    return float(np.abs(predictions - reference).max())


def _compute_p95_error(predictions: Floats, targets: Floats) -> float:
    return float(np.percentile(np.abs(predictions - targets), 95, overwrite_input=True))


def _compute_mean_squared_error(predictions: Floats, targets: Floats) -> float:
    return float(np.square(predictions - targets).mean())


def _compute_variance(values: Floats) -> float:
    """Return the variance, or NaN for constant `values`, whose rounding error would give a huge finite ratio."""
    if values.min() < values.max():
        return float(values.var())
    return math.nan


def _compute_r2(predictions: Floats, targets: Floats) -> float:
    return 1 - _compute_mean_squared_error(predictions, targets) / _compute_variance(targets)


def _compute_mape(predictions: Floats, targets: Floats) -> float:
    if not targets.all():
        return math.nan
    return 100 * float(np.abs((predictions - targets) / targets).mean())


def compute_slope(predictions: Floats, targets: Floats) -> float:
    covariance = float(((predictions - predictions.mean()) * (targets - targets.mean())).mean())
    return covariance / _compute_variance(targets)


def compute_intercept(predictions: Floats, targets: Floats) -> float:
    return predictions.mean() - compute_slope(predictions, targets) * targets.mean()


def _compute_pearson_r2(predictions: Floats, targets: Floats) -> float:
    return compute_slope(predictions, targets) ** 2 * _compute_variance(targets) / _compute_variance(predictions)


REGRESSION_METRICS = (
    Metric(
        name="mae",
        unit_of_measure="{target}",
        value_range=(0, math.inf),
        worse="higher",
        summary="Mean absolute error",
        compute=compute_mean_absolute_error,
    ),
    Metric(
        name="rmse",
        unit_of_measure="{target}",
        value_range=(0, math.inf),
        worse="higher",
        summary="Root mean square error",
        compute=lambda predictions, targets: math.sqrt(_compute_mean_squared_error(predictions, targets)),
    ),
    Metric(
        name="r2",
        value_range=(-math.inf, 1),
        worse="lower",
        summary="1 − SSres/SStot",
        compute=_compute_r2,
        ideal=1,
        undefined_when=_CONSTANT_TARGET_REASON,
    ),
    Metric(
        name="mape",
        unit_of_measure="%",
        value_range=(0, math.inf),
        worse="higher",
        summary="Mean absolute error in percent of the target",
        compute=_compute_mape,
        undefined_when="a target is 0, as in clean air; limit mae instead",
    ),
    Metric(
        name="bias",
        unit_of_measure="{target}",
        summary="Mean of prediction − target, with its sign",
        compute=lambda predictions, targets: (predictions - targets).mean(),
    ),
    Metric(
        name="peak_error",
        unit_of_measure="{target}",
        value_range=(0, math.inf),
        worse="higher",
        summary="Largest absolute error",
        compute=compute_max_absolute_error,
    ),
    Metric(
        name="p95_error",
        unit_of_measure="{target}",
        value_range=(0, math.inf),
        worse="higher",
        summary="95th percentile of the absolute error",
        compute=_compute_p95_error,
    ),
    Metric(
        name="slope",
        summary="Slope of the least-squares line of prediction on target",
        compute=compute_slope,
        ideal=1,
        undefined_when=_CONSTANT_TARGET_REASON,
    ),
    Metric(
        name="intercept",
        unit_of_measure="{target}",
        summary="Intercept of the least-squares line of prediction on target",
        compute=compute_intercept,
        undefined_when=_CONSTANT_TARGET_REASON,
    ),
    Metric(
        name="pearson_r2",
        value_range=(0, 1),
        worse="lower",
        summary="Squared Pearson correlation; invariant to offset and gain",
        compute=_compute_pearson_r2,
        ideal=1,
        undefined_when="the target or the prediction is constant in these rows",
    ),
)
