"""Train the models of folds and refits, and assign each prediction to one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._pipeline.evaluator import Evaluator
from .._pipeline.output_checks import NonFiniteError
from .._pipeline.predictions import CorrectionFaults, PredictionResult, merge_faults
from .._pipeline.unit_process import ProgressReporter, ignore_progress
from .._types.model import Model
from .._types.signals import Features, Signals
from .._types.timeline import Indices
from .constant_models import add_constant_fold_faults, add_constant_refit_faults
from .fits import CalibrationWindow, FitError, FittedWindows, Stage
from .model_routes import ModelRoute, predict_routes, refit_model
from .recipes import get_recipe
from .row_indices import locate_rows
from .trained_units import TrainedUnits


class UnitModels:
    """The models that predict the rows of one evaluator."""

    def __init__(
        self,
        trained_units: TrainedUnits,
        evaluator: Evaluator,
        calibration: FittedWindows | None,
        recalibration: FittedWindows | None,
        report_progress: ProgressReporter,
        *,
        is_cross_validated: bool,
    ) -> None:
        self._trained_units, self._is_cross_validated = trained_units, is_cross_validated
        self._recalibration = recalibration
        refits = [step for step in (calibration, recalibration) if step and step.fit.stage is Stage.MODEL]
        self._refit_windows = [window for step in refits for window in step.windows]
        self._is_refitted = bool(refits)
        self._faults: CorrectionFaults = {}
        self._routes: list[ModelRoute] = []
        signals = evaluator.signals
        features = evaluator.compute_all_features(signals)
        has_default_model = np.ones(len(evaluator.rows.raw_indices), bool)
        if calibration and calibration.fit.stage is Stage.MODEL:
            has_default_model[:] = False
            if recalibration and recalibration.fit.stage is Stage.SIGNALS:
                # A refitted model expects the unit's own channels, which such a recalibration replaces.
                for window in recalibration.windows:
                    has_default_model[find_predictions(evaluator, window)] = True
            models = self._refit_models(calibration, evaluator, signals, self._faults, report_progress)
            models = ((model, indices[~has_default_model[indices]]) for model, indices in models)
            self._routes = self._build_routes(models, evaluator, features)
        default_indices = np.flatnonzero(has_default_model)
        self._routes += self._build_default_routes(default_indices, evaluator, features, report_progress)

    def predict_signals(
        self, evaluator: Evaluator, signals: Signals, faults: CorrectionFaults, *, is_clean: bool
    ) -> PredictionResult:
        """`signals` have corrected channels, and `faults` are those of that correction."""
        faults = merge_faults(faults, self._faults)
        try:
            features, routes = evaluator.compute_all_features(signals), self._routes
            if self._recalibration and self._recalibration.fit.stage is Stage.MODEL:
                models = self._refit_models(self._recalibration, evaluator, signals, faults)
                routes = [*routes, *self._build_routes(models, evaluator, features)]
            result = predict_routes(routes, features, evaluator)
        except NonFiniteError as error:
            return PredictionResult(np.empty((0, 0)), str(error))
        if not is_clean:
            faults = merge_faults(faults, evaluator.clean.unit_faults)
        elif self._is_refitted:
            add_constant_refit_faults(faults, evaluator, result.predictions, self._refit_windows)
        else:
            add_constant_fold_faults(faults, evaluator, result.predictions)
        return replace(result, unit_faults=faults)

    def _build_default_routes(
        self, indices: Indices, evaluator: Evaluator, features: Features, report_progress: ProgressReporter
    ) -> list[ModelRoute]:
        """Route the predictions at `indices` to their folds' models, or else to the bench's model."""
        trained_units = self._trained_units
        if not self._is_cross_validated:
            return self._build_routes([(trained_units.model, indices)], evaluator, features)
        folds = trained_units.folds
        row_folds = folds.assign_folds(evaluator.truth, evaluator.timeline.size)[evaluator.rows.raw_indices[indices]]
        fold_indices = np.flatnonzero(np.bincount(row_folds)).tolist()

        def train_folds() -> Iterator[tuple[Model, Indices]]:
            for count, fold_index in enumerate(fold_indices):
                model = trained_units.fold_models.get(fold_index)
                if model is None:
                    report_progress(count, len(fold_indices))
                    model = trained_units.recipe_runner.train_model(folds.build_training_sensor(fold_index))
                yield model, indices[row_folds == fold_index]

        routes = self._build_routes(train_folds(), evaluator, features)
        trained_units.fold_models |= {index: route.model for index, route in zip(fold_indices, routes, strict=True)}
        return routes

    def _refit_models(
        self,
        step: FittedWindows,
        evaluator: Evaluator,
        signals: Signals,
        faults: CorrectionFaults,
        report_progress: ProgressReporter = ignore_progress,
    ) -> Iterator[tuple[Model, Indices]]:
        """Yield the model of each window with the indices of its predictions, or add to `faults`."""
        runner = self._trained_units.recipe_runner
        for count, window in enumerate(step.windows):
            report_progress(count, len(step.windows))
            try:
                model = refit_model(step.fit, window, runner, evaluator.sensor, signals, faults)
            except FitError as error:
                window.add_faults(faults, error)
            else:
                yield model, find_predictions(evaluator, window)

    def _build_routes(
        self, models: Iterable[tuple[Model, Indices]], evaluator: Evaluator, features: Features
    ) -> list[ModelRoute]:
        """Each model is probed before `models` trains the next one, so that state which they share is detected."""
        routes = [ModelRoute(model, evaluator, indices, features) for model, indices in models if len(indices)]
        if len(routes) > 1:
            routes[0].validate_unchanged(get_recipe(self._trained_units.model, "train"))
        return routes


def find_predictions(evaluator: Evaluator, window: CalibrationWindow) -> Indices:
    """Return the indices of the predictions that `window` corrects."""
    indices = locate_rows(evaluator.rows.raw_indices, window.corrected_rows)
    if isinstance(indices, slice):
        return np.arange(indices.start, indices.stop)
    return indices
