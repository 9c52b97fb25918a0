"""The keys `calibrate`, `recalibrate` and `cross_validate` of one check."""

from dataclasses import dataclass

from .._pipeline.evaluator import Evaluator
from .._types.cache import cache_per_instance
from .._types.errors import SensorRobustError
from .._types.row_filter import validate_row_filter
from .calibration import Calibration
from .fits import Fit, Stage
from .prediction_correction import PredictionCorrector
from .recalibration import Recalibration
from .recipes import get_recipe
from .stages import InputProcess
from .trained_units import get_trained_units


@dataclass(frozen=True)
class Process:
    """What is done to each unit in production and in service."""

    calibration: Calibration | None = None
    recalibration: Recalibration | None = None
    is_cross_validated: bool = False

    @property
    def is_periodic(self) -> bool:
        return self.recalibration is not None

    @property
    def is_fitted_once(self) -> bool:
        return self.calibration is not None or self.is_cross_validated

    @property
    def interval(self) -> float | None:
        return self.recalibration.every if self.recalibration else None

    @property
    def trains_models(self) -> bool:
        return self.is_cross_validated or any(fit.stage is Stage.MODEL for fit in self._list_fits())

    def _list_fits(self) -> list[Fit]:
        return [step.fit for step in (self.calibration, self.recalibration) if step]

    def format_settings(self) -> str:
        parts = [step.format_settings() for step in (self.calibration, self.recalibration) if step]
        if self.is_cross_validated:
            parts.insert(0, "cross_validate unit")
        return ", ".join(parts)

    def format_description(self) -> str | None:
        parts = []
        if self.is_cross_validated:
            parts.append("each unit left out of the training")
        if calibration := self.calibration:
            parts.append(f'each unit calibrated by "{calibration.fit.name}" on {calibration.where.format_settings()}')
        return ", and ".join(parts) or None

    def prepare(self, evaluator: Evaluator) -> PredictionCorrector:
        return PredictionCorrector(evaluator, self.calibration, self.recalibration)

    def bind(self, evaluator: Evaluator) -> InputProcess | None:
        """Return what the evaluators of a bench's units must do, if anything. `evaluator` is the bench's own."""
        return _bind_process(evaluator, self)

    def validate_sensor(self, evaluator: Evaluator) -> None:
        truth = evaluator.truth
        if self.is_cross_validated:
            get_recipe(evaluator.model, "cross_validate")
        for fit in self._list_fits():
            if fit.stage is Stage.MODEL:
                get_recipe(evaluator.model, f'{fit.key}.fit = "refit"')
            if fit.stage is Stage.PREDICTIONS and (truth.task != "regression" or truth.targets is None):
                raise SensorRobustError(
                    f'`{fit.key}` with fit = "{fit.name}" fits predictions to numeric targets, so it requires task = '
                    f'"regression" and a `target`, got task = {truth.task!r} and target = {list(truth.names)}. '
                    'Set both in [sensor], or set `fit` to "channels", "direct_standardisation" or "refit".'
                )
        if self.trains_models and truth.targets is None:
            raise SensorRobustError(f"{evaluator.sensor.name} has no target to train on. Set `target`.")
        if self.calibration and not evaluator.profile:  # A generated profile may lack the rows.
            signals = evaluator.signals
            if self.is_cross_validated:
                sensor = get_trained_units(evaluator).folds.scored_sensor
                truth, signals = sensor.truth, sensor.read({})
            validate_row_filter(self.calibration.where, truth, signals)


@cache_per_instance
def _bind_process(evaluator: Evaluator, process: Process) -> InputProcess | None:
    process.validate_sensor(evaluator)
    recalibration = process.recalibration
    if recalibration and recalibration.fit.stage is Stage.PREDICTIONS:
        recalibration = None
    if not (process.calibration or recalibration or process.is_cross_validated):
        return None
    return InputProcess(get_trained_units(evaluator), process.calibration, recalibration, process.is_cross_validated)
