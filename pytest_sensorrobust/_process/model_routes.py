"""Predict different rows with different models: a fold's, or one that was refitted on a unit's own rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._analyses.units.unit_views import UnitView
from .._pipeline.class_labels import validate_label_spelling
from .._pipeline.evaluator import Evaluator
from .._pipeline.feature_checks import take_finite_rows
from .._pipeline.inference import BatchPredictor
from .._pipeline.inputs import scale_inputs, select_features
from .._pipeline.label_decoding import validate_score_columns
from .._pipeline.output_decoding import decode_output
from .._pipeline.predictions import CorrectionFaults, PredictionResult, assemble_predictions
from .._pipeline.probes import probe_model
from .._pipeline.row_selection import mark_labelled_rows
from .._scoring.partition import compress_indices
from .._types.errors import SensorRobustError
from .._types.model import Model, Recipe
from .._types.sensor import Sensor
from .._types.signals import Features, Signals
from .._types.timeline import Floats, Indices
from .fits import CalibrationWindow, Fit, FitError, select_targets
from .recipes import RecipeRunner, build_shared_model_error
from .row_indices import expand_exposures


class ModelRoute:
    """One model, and the predictions that it makes."""

    def __init__(self, model: Model, evaluator: Evaluator, indices: Indices, features: Features) -> None:
        """`indices` are ascending indices into the predictions of `evaluator`. The model is probed on `features`."""
        for key in ("window", "warmup"):
            expected, actual = getattr(evaluator.model, key), getattr(model, key)
            if actual != expected:
                raise SensorRobustError(
                    f"`train` must return a model with the {key} of [model], {expected!r}, got {actual!r}. Set `{key}` "
                    "in [model]."
                )
        self.model, self.indices = model, compress_indices(indices)
        rows = evaluator.rows
        window_ends = rows.window_ends[indices]
        start, stop = int(window_ends[0]), int(window_ends[-1]) + 1
        sequences = [sequence for sequence in rows.sequences if sequence.stop > start and sequence.start < stop]
        if sequences:
            start, stop = sequences[0].start, sequences[-1].stop
        elif isinstance(model.window, int):
            start -= model.window - 1
        self._has_valid_labels = False
        self._input_rows: Indices | slice
        if isinstance(rows.input_rows, slice):
            self._input_rows = slice(rows.input_rows.start + start, rows.input_rows.start + stop)
        else:
            self._input_rows = compress_indices(rows.input_rows[start:stop])
        self._rows = replace(
            rows,
            window_ends=window_ends - start,
            sequences=[slice(sequence.start - start, sequence.stop - start) for sequence in sequences],
        )
        self._inference = BatchPredictor(
            replace(model, requests_probabilities=evaluator.model.requests_probabilities), evaluator.truth, self._rows
        )
        with self._inference.inference_context():
            self._validate_state = probe_model(self._inference, self._prepare_inputs(features), self._rows)

    def _prepare_inputs(self, features: Features) -> Floats:
        features = select_features(replace(features, values=take_finite_rows(features, self._input_rows)), self.model)
        return scale_inputs(features.values, features.names, self.model)

    def predict_rows(self, features: Features) -> PredictionResult:
        """Return this route's predictions, given the features of every row."""
        inputs = self._prepare_inputs(features)
        with self._inference.inference_context():
            output = self._inference.submit_table(inputs)()
            self._validate_state()
        truth = self._inference.truth
        result = decode_output(output, self.model, truth)
        if not self._has_valid_labels:
            validate_score_columns(output, self.model, truth)
            validate_label_spelling(self.model, result.predictions, truth)
            self._has_valid_labels = True
        return result

    def validate_unchanged(self, recipe: Recipe) -> None:
        """Raise if training a later model has changed this one."""
        try:
            with self._inference.inference_context():
                self._validate_state()
        except SensorRobustError:
            raise build_shared_model_error(recipe) from None


def predict_routes(routes: Sequence[ModelRoute], features: Features, evaluator: Evaluator) -> PredictionResult:
    """Return the predictions of all rows. The later of two routes applies, and a failed unit has placeholders."""
    assert evaluator.targets is not None
    if not routes:
        return PredictionResult(np.zeros_like(evaluator.targets))
    return assemble_predictions(
        len(evaluator.targets), [(route.indices, route.predict_rows(features)) for route in routes]
    )


def refit_model(
    fit: Fit,
    window: CalibrationWindow,
    runner: RecipeRunner,
    sensor: Sensor,
    signals: Signals,
    faults: CorrectionFaults,
) -> Model:
    """Train a model on the calibration rows of `window`, as `signals` has them."""
    truth, rows = sensor.truth, window.calibration_rows
    assert truth.targets is not None
    raw_rows = expand_exposures(truth, signals, rows)
    unit_signals = signals.take(raw_rows)
    is_usable = mark_labelled_rows(truth.targets[rows])
    if not truth.per_exposure:
        is_usable &= np.isfinite(unit_signals.stack_inputs().values).all(axis=1)
    window.validate_row_count(int(is_usable.sum()), max(2, *window.min_row_counts))
    targets_by_column = select_targets(truth, rows[is_usable])
    window.validate_targets_vary(fit, targets_by_column)
    for column, targets in targets_by_column.items():
        try:
            window.validate_targets_vary(fit, {column: targets})
        except FitError as error:  # The model may still be sound for the other gases.
            window.add_faults(faults, error, [column])
    unit_truth = replace(truth.take(raw_rows), units={}, trained_units=(), skip_units=())
    try:
        return runner.train_model(UnitView(sensor, unit_signals, unit_truth, "one unit's calibration"))
    except SensorRobustError as error:
        raise FitError(f"cannot be fitted: {str(error).removesuffix('.')}") from error
