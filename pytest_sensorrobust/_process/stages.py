"""The parts of a process that act before or instead of the model, on the rows of one evaluator."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._pipeline.evaluator import Evaluator
from .._pipeline.predictions import CorrectionFaults
from .._pipeline.row_selection import ExclusionReason
from .._pipeline.unit_process import PendingResult, ProgressReporter
from .._types.sensor import Sensor
from .._types.signals import Signals, Truth
from .calibration import Calibration
from .fits import CalibrationWindow, FittedWindows, Stage
from .recalibration import Recalibration, get_colocations
from .row_indices import expand_exposures
from .signal_correction import ChannelMap, ChannelWindow, apply_channel_maps, fit_channel_maps
from .trained_units import TrainedUnits, compute_time_range
from .unit_models import UnitModels, find_predictions


@dataclass(frozen=True)
class InputProcess:
    """What an evaluator does for a check's process. Corrections of the predictions are no part of it."""

    trained_units: TrainedUnits
    calibration: Calibration | None = None
    recalibration: Recalibration | None = None
    is_cross_validated: bool = False

    @property
    def trains_models(self) -> bool:
        return self.is_cross_validated or Stage.MODEL in self._list_stages()

    @property
    def changes_predictions(self) -> bool:
        return self.trains_models or Stage.SIGNALS in self._list_stages()

    def _list_stages(self) -> list[Stage]:
        return [step.fit.stage for step in (self.calibration, self.recalibration) if step]

    def mark_reserved_rows(self, truth: Truth, signals: Signals) -> dict[str, NDArray[np.bool_]]:
        masks: dict[str, NDArray[np.bool_]] = {}
        if self.is_cross_validated:
            masks[ExclusionReason.NO_FOLD] = self.trained_units.folds.mark_skipped_rows(truth, len(signals.values))
        if self.calibration:
            masks[ExclusionReason.CALIBRATION] = self.calibration.mark_rows(truth, signals)
        return masks

    def select_sensor(self) -> Sensor:
        """Return the sensor whose real units are scored."""
        if self.is_cross_validated:
            return self.trained_units.folds.scored_sensor
        return self.trained_units.sensor

    def prepare_stages(self, evaluator: Evaluator, report_progress: ProgressReporter) -> Stages:
        return Stages(self, evaluator, report_progress)


class Stages:
    """`calibrate` is fitted once, on the unperturbed signals. `recalibrate` is fitted for each point."""

    def __init__(self, process: InputProcess, evaluator: Evaluator, report_progress: ProgressReporter) -> None:
        self._process, self._trained_units = process, process.trained_units
        truth, signals = evaluator.truth, evaluator.signals
        calibration = recalibration = None
        if process.calibration and process.calibration.fit.stage is not Stage.PREDICTIONS:
            windows = process.calibration.build_windows(truth, signals, process.calibration.mark_rows(truth, signals))
            windows = [window for window in windows if len(find_predictions(evaluator, window))]
            calibration = FittedWindows(process.calibration.fit, windows)
        if process.recalibration:
            recalibration = FittedWindows(
                process.recalibration.fit, get_colocations(evaluator, process.recalibration).windows
            )

        self._faults: CorrectionFaults = {}
        self._channel_maps: list[ChannelMap] = []
        self._channel_windows: list[ChannelWindow] = []
        if calibration and calibration.fit.stage is Stage.SIGNALS:
            channel_windows = self._add_references(calibration.windows, evaluator, is_perturbed=False)
            self._channel_maps = fit_channel_maps(calibration.fit, channel_windows, truth, signals, self._faults)
        if recalibration and recalibration.fit.stage is Stage.SIGNALS:
            self._channel_windows = self._add_references(recalibration.windows, evaluator, is_perturbed=True)
        self._models = None
        if process.trains_models:
            self._models = UnitModels(
                self._trained_units,
                evaluator,
                calibration,
                recalibration,
                report_progress,
                is_cross_validated=process.is_cross_validated,
            )

    def _add_references(
        self, windows: list[CalibrationWindow], evaluator: Evaluator, *, is_perturbed: bool
    ) -> list[ChannelWindow]:
        channel_windows = []
        time_range = compute_time_range(evaluator, windows)
        for window in windows:
            fold_index = None
            if self._process.is_cross_validated:
                fold_index = self._trained_units.folds.index_by_unit[window.unit]
            rows = expand_exposures(evaluator.truth, evaluator.signals, window.calibration_rows)
            reference = self._trained_units.compute_reference(
                evaluator, window.unit, rows, fold_index, time_range, is_perturbed=is_perturbed
            )
            channel_windows.append(ChannelWindow(window, rows, reference))
        return channel_windows

    def correct_signals(self, evaluator: Evaluator, signals: Signals, faults: CorrectionFaults) -> Signals:
        signals = apply_channel_maps(self._channel_maps, signals)
        if recalibration := self._process.recalibration:
            channel_maps = fit_channel_maps(recalibration.fit, self._channel_windows, evaluator.truth, signals, faults)
            signals = apply_channel_maps(channel_maps, signals)
        return signals

    def submit_signals(self, evaluator: Evaluator, signals: Signals) -> PendingResult:
        """Start predicting from the raw `signals`, which may be perturbed."""
        faults, is_clean = dict(self._faults), signals is evaluator.signals
        signals = self.correct_signals(evaluator, signals, faults)
        if self._models:
            result = self._models.predict_signals(evaluator, signals, faults, is_clean=is_clean)
            return lambda: result
        wait_for_result = evaluator.submit_to_model(signals)
        return lambda: replace(wait_for_result(), unit_faults=faults)
