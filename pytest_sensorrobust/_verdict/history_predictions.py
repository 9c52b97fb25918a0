"""The predictions that a time history shows, also where the model fails."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._pipeline.evaluator import Evaluator, Perturbations
from .._pipeline.inputs import scale_inputs
from .._pipeline.output_checks import NonFiniteError
from .._scoring.slices import Partition
from .._types.errors import SensorRobustError


class PartialPredictions(NamedTuple):
    """`values` has the shape (scored rows, gases), or is None if no row has a prediction."""

    values: NDArray[Any] | None
    fault: str | None = None
    is_non_finite: NDArray[np.bool_] | None = None
    """A mask of the rows whose `values` are placeholders for NaN or infinity."""


def compute_predictions(evaluator: Evaluator, partition: Partition, point: Perturbations) -> PartialPredictions:
    """Return the corrected predictions at `point`."""
    try:
        (result,) = evaluator.evaluate_points([point])  # Usually a cache hit.
        if result.fault and not partition.corrector:
            with suppress(NonFiniteError):
                return _compute_finite_predictions(evaluator, point, result.fault)
        if result.fault:
            return PartialPredictions(None, result.fault)
        if partition.corrector:
            return PartialPredictions(partition.corrector(result).predictions)
        return PartialPredictions(result.predictions)
    except SensorRobustError:  # Its message may hold absolute paths, and the check has its own.
        return PartialPredictions(None, "the model raises an error")


def _compute_finite_predictions(evaluator: Evaluator, point: Perturbations, fault: str) -> PartialPredictions:
    """The evaluator discards an output that is not finite, but the figure has to show where that happens."""
    features = evaluator.compute_features(evaluator.perturber.compute_signals(point))
    inputs = scale_inputs(features, evaluator.feature_names, evaluator.model)
    with evaluator.inference.inference_context():
        output = evaluator.inference.submit_table(inputs)()
    table = output.tables.get("prediction")
    if table is None or table.dtype.kind != "f" or len(output.tables) > 1:
        return PartialPredictions(None, fault)
    is_non_finite = ~np.isfinite(table).all(axis=1)
    table[is_non_finite] = 0 if is_non_finite.all() else table[is_non_finite.argmin()]
    return PartialPredictions(evaluator.decode_output(output).predictions, fault, is_non_finite)
