"""Fail the units whose trained model ignores its inputs. Such a model would meet any relative limit."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from .._pipeline.evaluator import Evaluator
from .._pipeline.predictions import CorrectionFault, CorrectionFaults
from .._pipeline.probes import is_constant
from .._pipeline.row_selection import is_present
from .._types.timeline import Indices, split_by_unit
from .fits import CalibrationWindow, FitError
from .row_indices import locate_rows

_DEFECT = "has a constant output, although the target varies"


def add_constant_refit_faults(
    faults: CorrectionFaults, evaluator: Evaluator, predictions: NDArray[Any], windows: Sequence[CalibrationWindow]
) -> None:
    """Check the model of each of `windows` on the rows that it predicts."""
    for window in windows:
        indices = locate_rows(evaluator.rows.raw_indices, window.corrected_rows)
        for column in range(predictions.shape[1]):
            if has_varying_targets(evaluator, indices, column) and is_constant(predictions[indices, column]):
                window.add_faults(faults, FitError(f"gives a model that {_DEFECT}"), [column])


def add_constant_fold_faults(faults: CorrectionFaults, evaluator: Evaluator, predictions: NDArray[Any]) -> None:
    """A sound model may saturate on some units, so it must be constant on each."""
    unit_slices = split_by_unit(evaluator.truth.units, evaluator.rows.raw_indices)
    for column in range(predictions.shape[1]):
        units = [unit for unit, indices in unit_slices.items() if has_varying_targets(evaluator, indices, column)]
        if all(is_constant(predictions[unit_slices[unit], column]) for unit in units):
            faults |= {(unit, column): CorrectionFault(f"the model of its fold {_DEFECT}", 0.0) for unit in units}


def has_varying_targets(evaluator: Evaluator, indices: Indices | slice, column: int) -> bool:
    assert evaluator.targets is not None
    targets = evaluator.targets[indices, column]
    targets = targets[is_present(targets)]
    return bool(len(targets)) and not is_constant(targets)
