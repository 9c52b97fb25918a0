"""`calibrate`: one fit for each unit, on its unperturbed rows that match `where`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._pipeline.row_selection import get_prediction_rows, list_last_rows
from .._types.row_filter import RowFilter, match_rows
from .._types.signals import Signals, Truth
from .._types.timeline import split_by_unit
from .fits import CalibrationWindow, Fit

_HINT = "Select more rows in calibrate.where"


@dataclass(frozen=True)
class Calibration:
    where: RowFilter
    fit: Fit

    def format_settings(self) -> str:
        return f"calibrate {self.fit.name} where {self.where.format_settings()}"

    def mark_rows(self, truth: Truth, signals: Signals) -> NDArray[np.bool_]:
        """Return a mask of the raw rows that match `where`. An exposure matches as a whole, by its last row."""
        return match_rows(self.where, truth, signals)[get_prediction_rows(truth, signals)]

    def build_windows(
        self, truth: Truth, signals: Signals, is_calibration: NDArray[np.bool_]
    ) -> list[CalibrationWindow]:
        """Return a window for each unit. `is_calibration` is the result of `mark_rows`."""
        rows = np.flatnonzero(is_calibration)
        if truth.per_exposure:
            last_rows = list_last_rows(signals)
            rows = last_rows[is_calibration[last_rows]]
        column_count = len(truth.names) or 1
        calibration_slices = split_by_unit(truth.units, rows)
        windows = []
        for unit, unit_rows in split_by_unit(truth.units, len(is_calibration)).items():
            calibration_rows = rows[calibration_slices[unit]]
            subject, hint = "the calibration", _HINT
            if not len(calibration_rows):
                subject = f"no row matches calibrate.where = {self.where.format_settings()}, so the calibration"
                hint = f"{_HINT}, or record the unit's calibration"
            windows.append(
                CalibrationWindow(
                    unit=unit,
                    subject=subject,
                    hint=hint,
                    fault_age=0.0,
                    calibration_rows=calibration_rows,
                    corrected_rows=unit_rows,
                    min_row_counts=(1,) * column_count,
                    min_target_stds=(0.0,) * column_count,
                )
            )
        return windows
