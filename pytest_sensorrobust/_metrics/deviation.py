"""Metrics that need no target."""

import math

from .._types.metric import Metric
from .regression import compute_max_absolute_error, compute_mean_absolute_error

LABEL_FREE_METRICS = (
    Metric(
        name="mean_deviation",
        unit_of_measure="{target}",
        value_range=(0, math.inf),
        worse="higher",
        summary="Mean absolute difference from the unperturbed output",
        compute=compute_mean_absolute_error,
        reference="clean_predictions",
    ),
    Metric(
        name="peak_deviation",
        unit_of_measure="{target}",
        value_range=(0, math.inf),
        worse="higher",
        summary="Largest absolute difference from the unperturbed output",
        compute=compute_max_absolute_error,
        reference="clean_predictions",
    ),
    Metric(
        name="flip_rate",
        value_range=(0, 1),
        worse="higher",
        summary="Fraction of labels that differ from the unperturbed output",
        compute=lambda predictions, clean_predictions: (predictions != clean_predictions).mean(),
        task="classification",
        reference="clean_predictions",
    ),
    Metric(
        name="rows",
        value_range=(0, math.inf),
        summary="Number of scored rows",
        compute=lambda predictions, _: len(predictions),
        ideal=math.inf,
        task=None,
        reference="clean_predictions",
    ),
)
