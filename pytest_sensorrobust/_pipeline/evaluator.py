"""Predictions for perturbations: from raw signals through features to the model, with a cache."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types.errors import SensorRobustError
from .._types.model import Model, build_untrained_model
from .._types.perturbation import Perturbation
from .._types.profile import Profile
from .._types.sensor import Sensor
from .._types.signals import Features, Signals
from .._types.timeline import Floats, Indices
from .ages import compute_age_origins, compute_ages
from .class_labels import validate_label_spelling
from .feature_checks import take_finite_rows, validate_finite_features
from .inference import BatchPredictor
from .inputs import scale_inputs, select_features
from .label_decoding import validate_score_columns
from .output_checks import NonFiniteError
from .output_decoding import decode_output
from .perturber import Perturber, read_signals
from .predictions import PredictionResult, result_cache, select_predictions
from .probabilities import has_unnamed_logits
from .probes import is_constant, probe_flag, probe_model, validate_informative_output, validate_interval_order
from .raw_output import RawOutput
from .restarts import insert_restarts, list_restart_levels
from .row_cache import RowCache
from .row_selection import ScoredRows, is_present, select_labelled_rows, select_rows, take_rows
from .training_data import TrainingData
from .unit_process import PendingResult, ProcessStages, ProgressReporter, UnitProcess, ignore_progress
from .unit_rows import make_read_only

Perturbations = tuple[Perturbation, ...]
"""A point: the perturbations that are applied together."""


def format_perturbations(point: Perturbations) -> str:
    """Write `point` as the arguments of `Bench.evaluate`."""
    return ", ".join(map(repr, point))


class ProfileSource(NamedTuple):
    """The profile of a check or of an example, and the evaluator of the sensor's own data."""

    profile: Profile
    root: Evaluator
    row_cache: RowCache
    defers_state_check: bool = False
    """Whether the probe for hidden state is left to `root`. It would cost as much as a short example."""


class OutputKind(NamedTuple):
    can_flag: bool
    has_unnamed_logits: bool


@dataclass(frozen=True, eq=False)
class EvaluatorSetup:
    """What another model needs to run on an evaluator's signals and rows. It does not keep the evaluator alive."""

    sensor: Sensor
    perturber: Perturber
    rows: Indices
    lifetime: float | None
    include_unlabelled: bool
    restart_rows: Indices | None
    source: ProfileSource | None
    process: UnitProcess | None
    parent: EvaluatorSetup | None


class Evaluator:
    """One model on one sensor."""

    def __init__(
        self,
        model: Model,
        sensor: Sensor,
        *,
        lifetime: float | None = None,
        include_unlabelled: bool = False,
        parent: Evaluator | None = None,
        source: ProfileSource | None = None,
        restart_rows: Indices | None = None,
        process: UnitProcess | None = None,
        report_progress: ProgressReporter = ignore_progress,
        age_rows: Indices | None = None,
    ) -> None:
        """`parent` is an evaluator on which `model` has already passed the probes.

        `restart_rows` restart the model and `features`. `parent` must then differ in nothing else.
        `age_rows` are the scored rows of another model, from which ages count instead.
        """
        trains_models = bool(process and process.trains_models)
        if trains_models:  # Each trained model selects its own features, and has its own thread settings.
            model = build_untrained_model(model)
        self.model, self.sensor, self.process = model, sensor, process
        self.truth = sensor.truth
        self.source, self.restart_rows, self._age_rows = source, restart_rows, age_rows
        self.profile = source.profile if source else None
        origin = parent or (source.root if source else None)
        self.training_data: TrainingData = origin.training_data if origin else TrainingData(sensor)
        self._uninterrupted = None if restart_rows is None else parent
        self.signals: Signals = self._uninterrupted.signals if self._uninterrupted else read_signals(sensor)
        if source and not self._uninterrupted:
            self.signals = source.row_cache.share_timeline(self.signals)
        self.timeline = self.signals.timeline or self.truth.build_timeline(self.signals)
        if self.signals.order_error and model.feature_names is None:
            raise SensorRobustError(self.signals.order_error)
        model_signals = insert_restarts(self.signals, self.truth, restart_rows)
        features = select_features(sensor.features(model_signals), model)
        validate_finite_features(sensor, model_signals, features)
        self.feature_names = features.names
        self.feature_groups = features.groups

        select_scored_rows = partial(
            select_rows,
            sensor,
            model_signals,
            features.values,
            model.window,
            model.warmup,
            include_unlabelled=include_unlabelled,
            restart_rows=restart_rows,
            reserved_masks=process.mark_reserved_rows(self.truth, self.signals) if process else None,
        )
        self.rows: ScoredRows
        if process:
            self.rows = select_scored_rows()
        elif parent and parent.sensor is sensor and not include_unlabelled and restart_rows is None:
            self.rows = parent.rows
        elif source:
            self.rows = source.row_cache.get_rows(sensor, model_signals, features.values, select_scored_rows)
        else:
            self.rows = select_scored_rows()
        self.lifetime, self.include_unlabelled = lifetime, include_unlabelled
        if lifetime is not None:
            age_origins = self.age_origins
            self.rows = select_scored_rows(lambda rows: compute_ages(self.truth, rows, age_origins) < lifetime)

        self.perturber: Perturber
        if self._uninterrupted:  # A restart changes no reading, so the other operators continue through it.
            self.perturber = self._uninterrupted.perturber
        else:
            self.perturber = Perturber(sensor, self.signals, self.rows, source.root.sensor if source else None)
        self.inference = BatchPredictor(model, self.truth, self.rows)
        self.setup: EvaluatorSetup = EvaluatorSetup(
            sensor=sensor,
            perturber=self.perturber,
            rows=self.rows.raw_indices,
            lifetime=lifetime,
            include_unlabelled=include_unlabelled,
            restart_rows=restart_rows,
            source=source,
            process=process,
            parent=parent.setup if parent else None,
        )
        self._is_probed = parent is not None
        self._validate_state: Callable[[], None] = lambda: None
        self._known_output_count = len(self.truth.names) if trains_models else None
        self._parent_output_kind: OutputKind | None = None
        self._flag_probes: set[frozenset[str]] = parent._flag_probes if parent else set()
        if parent and not trains_models:
            self._known_output_count = parent.output_count
            if not (parent.process and parent.process.trains_models):
                self._parent_output_kind = parent.output_kind
            if not (source and source.defers_state_check):
                self._validate_state = parent._validate_state
        self.cache_token = object()
        self._feature_row_count = len(features.values)
        self._initial_features: Floats | None = features.values
        # Importing `features` from another directory would hide the model's modules from the threads that run it.
        feature_directory = sensor.user_features and sensor.user_features.directory
        self._prefetch_count = int(not feature_directory or set(model.code_directories) <= {feature_directory})
        self._stages: ProcessStages | None = None
        if process and process.changes_predictions:
            self._initial_features = None
            self._stages = process.prepare_stages(self, report_progress)

    def derive_evaluator(
        self,
        sensor: Sensor,
        lifetime: float | None,
        *,
        include_unlabelled: bool = False,
        restart_rows: Indices | None = None,
        process: UnitProcess | None = None,
        report_progress: ProgressReporter = ignore_progress,
        include_probabilities: bool = False,
    ) -> Evaluator:
        """Return an evaluator of the same model on another unit, or on other rows."""
        return Evaluator(
            replace(self.model, requests_probabilities=True) if include_probabilities else self.model,
            sensor,
            lifetime=lifetime,
            include_unlabelled=include_unlabelled,
            parent=self,
            source=self.source,
            restart_rows=restart_rows,
            process=process,
            report_progress=report_progress,
        )

    @property
    def root(self) -> Evaluator:
        """Under a profile, the evaluator of the sensor's own data. Otherwise this one."""
        return self.source.root if self.source else self

    @property
    def probed_evaluator(self) -> Evaluator:
        """The evaluator whose clean output shows that the model is not constant. One profile need not."""
        return self.root if self._is_probed else self

    @property
    def output_count(self) -> int:
        """The number of predictions in a row. The first access probes the model."""
        return self._known_output_count or self.clean.predictions.shape[1]

    @property
    def target_names(self) -> Sequence[str]:
        """The name of each gas. Without targets, they are named after the model's outputs."""
        return self.truth.names or [f"output {column}" for column in range(self.output_count)]

    @cached_property
    def output_kind(self) -> OutputKind:
        """Decided once, where the model is probed: a short profile may have no negative score."""
        return self._parent_output_kind or OutputKind(self.clean.can_flag, has_unnamed_logits(self.clean))

    @cached_property
    def has_constant_output(self) -> bool:
        return any(map(is_constant, self.clean.predictions.T))

    def validate_state(self) -> None:
        """Raise if the model's output has changed since it was probed."""
        with self.inference.inference_context():
            self._validate_state()

    @property
    def labelled_rows(self) -> Indices:
        return select_labelled_rows(self.truth, self.rows.raw_indices)

    @cached_property
    def age_origins(self) -> dict[str | None, float]:
        """The time from which each unit's age counts."""
        if self._uninterrupted:
            return self._uninterrupted.age_origins
        if self._age_rows is not None:
            return compute_age_origins(self.truth, select_labelled_rows(self.truth, self._age_rows))
        return compute_age_origins(self.truth, self.labelled_rows)

    @cached_property
    def targets(self) -> NDArray[Any] | None:
        """The true values of the scored rows, of shape (rows, gases)."""
        if self.truth.targets is None:
            return None
        return make_read_only(self.truth.targets[self.rows.raw_indices])

    @cached_property
    def clean(self) -> PredictionResult:
        """The unperturbed predictions. The first access probes the model."""
        if self._uninterrupted:
            return select_predictions(
                self._uninterrupted.clean, self._uninterrupted.rows.raw_indices, self.rows.raw_indices
            )
        if self._stages:
            with self.inference.inference_context():
                return self._submit_signals(self.signals)()
        table, self._initial_features = self._initial_features, None
        if table is None:
            features = self.compute_features(self.signals)
        else:
            features = take_rows(table, self.rows.input_rows)
        inputs = scale_inputs(features, self.feature_names, self.model)
        with self.inference.inference_context():
            if not self._is_probed:
                self._validate_state = probe_model(self.inference, inputs, self.rows)
            try:
                output = self.inference.submit_table(inputs)()
                result = self.decode_output(output)
            except NonFiniteError as error:
                if self._is_probed:  # It fails one unit, not the whole check.
                    return PredictionResult(np.empty((0, len(self.truth.names) or 1)), str(error))
                raise SensorRobustError(f"{self.model.name} cannot be evaluated: on clean data, {error}.") from None
            self._validate_state()
        if not self._is_probed:
            validate_score_columns(output, self.model, self.truth)
            validate_label_spelling(self.model, result.predictions, self.truth)
            validate_interval_order(self.model.name, result)
            if not self.source:
                validate_informative_output(self.model.name, result.predictions, self.targets, self.truth)
        return replace(result, saturated=self.model.predictor.compute_saturation(inputs))

    def is_clean_result(self, result: PredictionResult) -> bool:
        """Compare with `clean` without computing it."""
        return result is vars(self).get("clean")

    def compute_features(self, signals: Signals) -> Floats:
        """Return the unscaled features of the rows that reach the model."""
        return take_finite_rows(self.compute_all_features(signals), self.rows.input_rows)

    def compute_all_features(self, signals: Signals) -> Features:
        """Return the unscaled features of every row."""
        features = select_features(
            self.sensor.features(insert_restarts(signals, self.truth, self.restart_rows)), self.model
        )
        if features.names != self.feature_names or len(features.values) != self._feature_row_count:
            raise SensorRobustError(
                "`features` must return the same columns and rows for perturbed signals as for clean ones: expected "
                f"{self._feature_row_count:,} rows of {self.feature_names}, got {len(features.values):,} rows of "
                f"{features.names}."
            )
        return features

    def decode_output(self, output: RawOutput) -> PredictionResult:
        """Convert the model's raw output to predictions."""
        return decode_output(output, self.model, self.truth)

    def evaluate_points(self, points: Iterable[Perturbations | Signals]) -> Iterator[PredictionResult]:
        """Yield one result for each of `points`: perturbations, or signals that the caller has changed.

        The model's thread settings are in force until the iterator is exhausted or closed.
        """
        _ = self.output_count
        self.model.on_use()
        pending: deque[PendingResult] = deque()
        with self.inference.inference_context():
            for point in points:  # Users' code prepares this point here while the thread pool runs the previous one.
                if isinstance(point, Signals):
                    pending.append(self._submit_signals(point))
                else:
                    pending.append(self._submit_point(point))
                if len(pending) > self._prefetch_count:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()

    def _submit_point(self, point: Perturbations) -> PendingResult:
        resolved = self.perturber.resolve_perturbations(point)
        has_restart = bool(list_restart_levels(point))
        if has_restart and self.restart_rows is None:
            raise SensorRobustError("power_cycle changes the scored rows, so this analysis cannot take it. Remove it.")
        key = (self.cache_token, *(perturbation.key for perturbation in resolved))
        is_clean = not resolved and not has_restart
        if is_clean or key in result_cache:
            self._validate_state()  # Code may have changed the model since the result was cached.
        if is_clean:
            return lambda: self.clean
        if key in result_cache:
            cached_result = result_cache.get(key, lambda: self.clean)  # Now: the previous point may evict it.
            return lambda: cached_result
        signals = self.perturber.apply_steps(resolved)
        wait_for_result = self._submit_signals(signals)
        operator_names = frozenset(perturbation.operator.name for perturbation in point)
        if self.model.is_trained and self.output_kind.can_flag and operator_names not in self._flag_probes:
            wait_for_result = partial(self._probe_flags, wait_for_result, signals, operator_names)
        return partial(result_cache.get, key, wait_for_result)

    def _probe_flags(
        self, wait_for_result: PendingResult, signals: Signals, operator_names: frozenset[str]
    ) -> PredictionResult:
        """Probe the first row that only the perturbation flags, once for each combination of operators."""
        result = wait_for_result()
        if result.fault or self.clean.fault or operator_names in self._flag_probes:
            return result
        is_new_flag = (is_present(self.clean.predictions) & ~is_present(result.predictions)).any(axis=1)
        if is_new_flag.any():
            if self._stages:
                signals = self._stages.correct_signals(self, signals, {})
            inputs = scale_inputs(self.compute_features(signals), self.feature_names, self.model)
            probe_flag(self.inference, inputs, self.rows, int(is_new_flag.argmax()))
            self._flag_probes.add(operator_names)
        return result

    def _submit_signals(self, signals: Signals) -> PendingResult:
        if self._stages:
            return self._stages.submit_signals(self, signals)
        return self.submit_to_model(signals)

    def submit_to_model(self, signals: Signals) -> PendingResult:
        """Start predicting from `signals`, which no process corrects any further."""
        try:
            inputs = scale_inputs(self.compute_features(signals), self.feature_names, self.model)
            wait_for_output = self.inference.submit_table(inputs)
            saturated = self.model.predictor.compute_saturation(inputs)
        except NonFiniteError as error:
            return partial(PredictionResult, np.empty((0, 0)), str(error))

        def wait_for_result() -> PredictionResult:
            output = wait_for_output()
            self._validate_state()
            try:
                result = self.decode_output(output)
            except NonFiniteError as error:
                return PredictionResult(np.empty((0, 0)), str(error))
            expected_shape = (len(self.rows.raw_indices), self.output_count)
            if result.predictions.shape != expected_shape:
                raise SensorRobustError(
                    f"{self.model.name} must return the same shape for perturbed inputs as for clean ones: expected "
                    f"{expected_shape}, got {result.predictions.shape}."
                )
            return result if saturated is None else replace(result, saturated=saturated)

        return wait_for_result
