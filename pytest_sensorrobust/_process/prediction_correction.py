"""Correct a model's predictions, by the fits "offset", "line" and a user's function."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._analyses.units.unit_views import UnitView
from .._pipeline.evaluator import Evaluator
from .._pipeline.predictions import CorrectionFaults, PredictionResult, map_interval, merge_faults
from .._pipeline.probes import is_constant
from .._pipeline.row_selection import NoScoredRowError
from .._types.timeline import Floats, Indices
from .calibration import Calibration
from .constant_models import has_varying_targets
from .fits import CalibrationWindow, Fit, FitError, Stage, fit_predictions
from .recalibration import Recalibration, get_colocations
from .row_indices import locate_rows
from .stages import InputProcess

type _Correction = Callable[[Floats], Floats]


class _GasWindow(NamedTuple):
    """A window of one gas. Its rows are indices into predictions."""

    window: CalibrationWindow
    column: int
    calibration_indices: Indices
    targets: Floats
    corrected_indices: Indices | slice
    must_vary: bool
    """Whether a constant correction fails. It would meet any relative limit."""

    def fit_correction(self, fit: Fit, predictions: NDArray[Any], faults: CorrectionFaults) -> _Correction | None:
        values = predictions[self.calibration_indices, self.column].astype(float)
        is_unflagged = ~np.isnan(values)
        flagged_count = int(np.count_nonzero(~is_unflagged))
        # Its message counts the other unusable rows from the length.
        window = self.window._replace(calibration_rows=self.window.calibration_rows[flagged_count:])
        try:
            return fit_predictions(fit, window, self.column, values[is_unflagged], self.targets[is_unflagged])
        except FitError as error:
            if flagged_count:
                error = FitError(f"has {flagged_count:,} rows that the model flags, and without them {error}")
            self.window.add_faults(faults, error, [self.column])
            return None

    def apply_correction(self, correction: _Correction, result: PredictionResult, faults: CorrectionFaults) -> None:
        """Correct the arrays of `result` in place."""
        indices = self.corrected_indices
        if result.can_flag:
            indices = np.arange(len(result.predictions))[indices]
            indices = indices[~np.isnan(result.predictions[indices, self.column])]
            if not len(indices):
                return
        try:
            values = correction(result.predictions[indices, self.column])
            if not np.isfinite(values).all():
                raise FitError("gives a correction that is not finite")
            if self.must_vary and is_constant(values):
                raise FitError("gives a constant output, although the target varies")
            if result.interval is not None:
                result.interval[indices, self.column] = map_interval(result.interval[indices, self.column], correction)
        except FitError as error:
            self.window.add_faults(faults, error, [self.column])
        else:
            result.predictions[indices, self.column] = values


class PredictionCorrector:
    """Applies a unit's calibration, then its recalibrations, to the predictions of one evaluator."""

    def __init__(
        self,
        evaluator: Evaluator,
        calibration: Calibration | None,
        recalibration: Recalibration | None,
    ) -> None:
        self._colocations = get_colocations(evaluator, recalibration) if recalibration else None
        self._faults: CorrectionFaults = {}
        self._corrections: list[tuple[_GasWindow, _Correction]] = []
        self._replaced_indices = np.empty(0, np.intp)
        self._recalibration_windows: list[tuple[_GasWindow, Fit]] = []
        rows = evaluator.rows.raw_indices
        if calibration and calibration.fit.stage is Stage.PREDICTIONS:
            self._fit_calibration(calibration, evaluator)
        if not (recalibration and self._colocations):
            return
        if recalibration.fit.stage is Stage.PREDICTIONS:
            gas_windows = _split_by_gas(recalibration.fit, self._colocations.windows, evaluator, rows)
            self._recalibration_windows = [(gas_window, recalibration.fit) for gas_window in gas_windows]
        elif self._corrections:  # They were fitted to predictions that such a recalibration replaces.
            self._replaced_indices = locate_rows(rows, self._colocations.list_corrected_rows())

    def _fit_calibration(self, calibration: Calibration, evaluator: Evaluator) -> None:
        truth, signals = evaluator.truth, evaluator.signals
        is_calibration = calibration.mark_rows(truth, signals)
        rows, result = _predict_rows(evaluator, is_calibration)
        windows = calibration.build_windows(truth, signals, is_calibration)
        for gas_window in _split_by_gas(calibration.fit, windows, evaluator, rows):
            if result.fault:
                gas_window.window.add_faults(self._faults, FitError(f"cannot be fitted: on its rows, {result.fault}"))
            elif correction := gas_window.fit_correction(calibration.fit, result.predictions, self._faults):
                self._corrections.append((gas_window, correction))

    def is_calibration_row(self, rows: Indices) -> NDArray[np.bool_]:
        if self._colocations is None:
            return np.zeros(len(rows), bool)
        return self._colocations.is_calibration_row(rows)

    def list_calibration_ages(self, unit: str | None) -> list[tuple[float, float]]:
        if self._colocations is None:
            return []
        return self._colocations.list_calibration_ages(unit)

    def __call__(self, result: PredictionResult) -> PredictionResult:
        faults = dict(self._faults)
        calibrated = result
        if self._corrections:
            calibrated = _copy_outputs(result)
            for gas_window, correction in self._corrections:
                gas_window.apply_correction(correction, calibrated, faults)
            calibrated.predictions[self._replaced_indices] = result.predictions[self._replaced_indices]
            if calibrated.interval is not None and result.interval is not None:
                calibrated.interval[self._replaced_indices] = result.interval[self._replaced_indices]
        recalibrated = calibrated
        if self._recalibration_windows:
            recalibrated = _copy_outputs(calibrated)
        for gas_window, fit in self._recalibration_windows:
            if result.can_flag and np.isnan(result.predictions[gas_window.corrected_indices, gas_window.column]).all():
                continue  # Its own rows may be flagged too, but there is nothing to correct.
            if recalibration := gas_window.fit_correction(fit, calibrated.predictions, faults):
                gas_window.apply_correction(recalibration, recalibrated, faults)
        return replace(recalibrated, unit_faults=merge_faults(result.unit_faults, faults))


def _copy_outputs(result: PredictionResult) -> PredictionResult:
    interval = None if result.interval is None else result.interval.astype(float)
    return replace(result, predictions=result.predictions.astype(float), interval=interval)


def _predict_rows(evaluator: Evaluator, is_selected: NDArray[np.bool_]) -> tuple[Indices, PredictionResult]:
    """Return those of the selected raw rows that have a target and a prediction, and their unperturbed predictions."""
    truth = replace(evaluator.truth, is_training=~is_selected)
    sensor = UnitView(evaluator.sensor, evaluator.signals, truth, evaluator.sensor.name)
    model, process = evaluator.model, None
    if isinstance(evaluator.process, InputProcess) and evaluator.process.trains_models:
        model = evaluator.process.trained_units.model
        if evaluator.process.is_cross_validated:
            process = InputProcess(evaluator.process.trained_units, is_cross_validated=True)
    try:
        selection = Evaluator(model, sensor, parent=evaluator, process=process)
    except NoScoredRowError:
        return np.empty(0, np.intp), PredictionResult(np.empty((0, len(truth.names))))
    return selection.rows.raw_indices, selection.clean


def _split_by_gas(
    fit: Fit, windows: list[CalibrationWindow], evaluator: Evaluator, fit_rows: Indices
) -> Iterator[_GasWindow]:
    """`fit_rows` are the raw rows of the predictions that are fitted."""
    targets = evaluator.truth.targets
    assert targets is not None
    for window in windows:
        indices = locate_rows(fit_rows, window.calibration_rows)
        corrected_indices = locate_rows(evaluator.rows.raw_indices, window.corrected_rows)
        if isinstance(corrected_indices, slice) and corrected_indices.start == corrected_indices.stop:
            continue
        for column, min_row_count in enumerate(window.min_row_counts):
            if min_row_count:
                gas_targets = targets[fit_rows[indices], column]
                is_labelled = ~np.isnan(gas_targets)
                must_vary = bool(fit.function) and has_varying_targets(evaluator, corrected_indices, column)
                yield _GasWindow(
                    window, column, indices[is_labelled], gas_targets[is_labelled], corrected_indices, must_vary
                )
