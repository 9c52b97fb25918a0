"""The rows that would be scored if `calibrate` did not use them."""

import numpy as np

from .._pipeline.ages import compute_period_seconds
from .._pipeline.evaluator import Evaluator
from .._pipeline.row_selection import is_present, list_last_rows
from .._types.timeline import Indices, mark_members
from .slices import DataSlice, SliceCoverage

_MIN_SCORED_FRACTION = 0.1


def find_calibration_rows(evaluator: Evaluator, data_slice: DataSlice, unit_rows: slice) -> Indices:
    """Return those raw rows of one unit and gas that were logged and have a target, within the lifetime."""
    truth, is_reserved = evaluator.truth, evaluator.rows.reserved_mask
    if is_reserved is None:
        return np.empty(0, np.intp)
    rows = np.flatnonzero(is_reserved[unit_rows]) + unit_rows.start
    if truth.per_exposure:
        rows = rows[mark_members(rows, list_last_rows(evaluator.signals))]
    if truth.is_training is not None:
        rows = rows[~truth.is_training[rows]]
    if truth.targets is not None:
        rows = rows[is_present(truth.targets[rows, data_slice.column])]
    rows = rows[~np.isnan(evaluator.signals.values[rows]).all(axis=1)]
    if (lifetime := data_slice.partition.scoring.lifetime) is not None:
        ages = compute_period_seconds(truth, rows) - evaluator.age_origins[data_slice.unit]
        rows = rows[(ages >= 0) & (ages < lifetime)]
    return rows


def explain_invalid_calibration(evaluator: Evaluator, coverage: SliceCoverage, unit_rows: slice) -> str | None:
    """Return a fault if the calibration leaves too little of one unit to check, or would hide its ageing."""
    data_slice, calibration_rows = coverage.ungrouped_slice, coverage.calibration_rows
    hint = "Select fewer rows in calibrate.where"
    if _is_calibrated_in_service(evaluator, data_slice, unit_rows):
        return (
            "its calibration has rows after its first scored row, which would hide ageing within the `lifetime`. "
            f"{hint}, or use `recalibrate`"
        )
    if not len(calibration_rows):
        return None
    row_count = data_slice.size + len(calibration_rows)
    if data_slice.size < _MIN_SCORED_FRACTION * row_count:
        return f"the calibration leaves {data_slice.size:,} of {row_count:,} rows to score, less than a tenth. {hint}"
    truth = evaluator.truth
    if truth.task != "classification" or truth.targets is None or data_slice.partition.targets is None:
        return None
    unscored_classes = np.setdiff1d(truth.targets[calibration_rows, data_slice.column], data_slice.targets)
    if len(unscored_classes):
        trained_classes = evaluator.training_data.targets_by_name.get(truth.names[data_slice.column], unscored_classes)
        for label in np.intersect1d(unscored_classes, trained_classes):
            return f"the calibration takes all rows of the class {str(label)!r}, which is then never checked. {hint}"
    return None


def _is_calibrated_in_service(evaluator: Evaluator, data_slice: DataSlice, unit_rows: slice) -> bool:
    """Rows after the lifetime count too: the fit uses them."""
    partition, is_reserved = data_slice.partition, evaluator.rows.reserved_mask
    if is_reserved is None or partition.scoring.lifetime is None or not data_slice.size:
        return False
    times = partition.timeline.microseconds
    first_scored_time = times[partition.raw_rows[data_slice.rows]].min()
    return bool((times[unit_rows][is_reserved[unit_rows]] > first_scored_time).any())
