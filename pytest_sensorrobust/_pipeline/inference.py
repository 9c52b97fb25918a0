"""Run a model over a feature table, in batches."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._loading.callables import PythonPredictor
from .._loading.user_code import use_import_paths
from .._types.errors import SensorRobustError, errors_from
from .._types.model import Model
from .._types.predictor import Predictor
from .._types.signals import Truth
from .._types.timeline import Floats
from .output_splitting import split_outputs
from .raw_output import RawOutput, concatenate_outputs, convert_outputs
from .row_selection import ScoredRows, extract_windows
from .thread_pool import BatchExecutor

# A model that is not thread-safe may use threads internally, and may have a high overhead per call.
_ROWS_PER_SERIAL_BATCH = 51_200
_MIN_BATCH_SIZE = 16
_MIN_PARALLEL_SECONDS = 0.0004  # For shorter work, dispatching to the thread pool costs as much as it saves.

PendingOutput = Callable[[], RawOutput]


class BatchPredictor:
    """Runs one model on one set of scored rows."""

    def __init__(self, model: Model, truth: Truth, rows: ScoredRows) -> None:
        self.model = model
        self.truth = truth
        self.window = model.window if isinstance(model.window, int) else None
        self._rows = rows
        self._executor = BatchExecutor(parallel=model.predictor.thread_safe)
        self._min_seconds_per_sample = math.inf

    @contextmanager
    def inference_context(self) -> Iterator[None]:
        """Apply the model's import paths and thread settings, and restore the previous ones on exit."""
        with (
            use_import_paths(*self.model.code_directories),
            self.model.predictor.inference_context(),
            self._executor.execution_context(),
        ):
            yield

    def submit_table(self, table: Floats) -> PendingOutput:
        """Start predicting every scored row. `table` holds the scaled features of `ScoredRows.needed`."""
        window_ends = self._rows.window_ends
        if self.model.window == "full":
            jobs = [partial(self.predict_sequence, table[rows]) for rows in self._rows.sequences]
            wait_for_output = self._submit_jobs(jobs)
            return lambda: wait_for_output().take_rows(window_ends)
        dtype = self.model.predictor.dtype
        table = table.astype(dtype, copy=False)  # Two points are pending at a time, and float32 halves their memory.
        if self.model.predictor.accepts_views and self.window is None and len(window_ends) == len(table):
            return self.submit_batches(len(window_ends), table.__getitem__)
        return self.submit_batches(
            len(window_ends), lambda batch: extract_windows(table, window_ends[batch], self.window, dtype)
        )

    def submit_batches(self, sample_count: int, build_batch: Callable[[slice], NDArray[Any]]) -> PendingOutput:
        """Start predicting `sample_count` samples. `build_batch` returns the inputs for a slice of them."""
        batches = self._split_into_batches(sample_count)
        predictor = self.clone_predictor()

        def run_batch(batch: slice) -> RawOutput:
            return self.predict_batch(predictor, build_batch(batch))

        run_inline = self._min_seconds_per_sample * sample_count < _MIN_PARALLEL_SECONDS
        return self._submit_jobs([partial(run_batch, batch) for batch in batches], run_inline=run_inline)

    def _split_into_batches(self, sample_count: int) -> list[slice]:
        # The batches never depend on the thread count, so floating-point rounding does not either.
        predictor = self.model.predictor
        rows_per_batch, min_batch_count = _ROWS_PER_SERIAL_BATCH, 1
        if predictor.thread_safe:
            rows_per_batch = predictor.rows_per_batch
            if sample_count >= predictor.min_split_samples:
                min_batch_count = 2
        batch_size = max(_MIN_BATCH_SIZE, rows_per_batch // (self.window or 1))
        batch_count = max(math.ceil(sample_count / batch_size), min_batch_count)
        return [
            slice(sample_count * index // batch_count, sample_count * (index + 1) // batch_count)
            for index in range(batch_count)
        ]

    def _submit_jobs(self, jobs: Sequence[PendingOutput], *, run_inline: bool = False) -> PendingOutput:
        pending_outputs = jobs
        if not run_inline:
            pending_outputs = [self._executor.submit_job(job) for job in jobs]
        return lambda: concatenate_outputs([wait_for_output() for wait_for_output in pending_outputs], self.model.name)

    def clone_predictor(self) -> Predictor:
        """Return the model's predictor without any state from earlier calls."""
        with errors_from(f"Creating a new instance of {self.model.name}"):
            return self.model.predictor.clone()

    def predict_batch(self, predictor: Predictor, inputs: NDArray[Any]) -> RawOutput:
        """Predict one batch. The model may retain or mutate `inputs`."""
        start_time = time.perf_counter()
        parts = self._call_predictor(predictor, inputs)
        seconds_per_sample = (time.perf_counter() - start_time) / len(inputs)
        self._min_seconds_per_sample = min(self._min_seconds_per_sample, seconds_per_sample)
        return convert_outputs(parts, len(inputs), self.model, self.truth)

    def predict_sequence(self, sequence: Floats) -> RawOutput:
        """Run a streaming model over `sequence` from its initial state, and return one output per row."""
        predictor = self.clone_predictor()
        inputs = np.array(sequence, predictor.dtype, order="C")
        row_count = len(sequence)
        if isinstance(predictor, PythonPredictor):
            parts = self._call_predictor(predictor, inputs)
        else:
            parts = {role: value[0] for role, value in self._call_predictor(predictor, inputs[None]).items()}
            for role, value in parts.items():
                if self.model.features_first and np.shape(value)[1:] == (row_count,):
                    parts[role] = value.T
        if self.truth.per_exposure and any(np.shape(value)[:1] != (row_count,) for value in parts.values()):
            return convert_outputs(parts, 1, self.model, self.truth).take_rows(np.zeros(row_count, np.intp))
        return convert_outputs(parts, row_count, self.model, self.truth)

    def _call_predictor(self, predictor: Predictor, inputs: NDArray[Any]) -> dict[str, Any]:
        """Return the outputs by role."""
        if self.model.features_first:
            inputs = np.ascontiguousarray(inputs.mT)
        predict = predictor.predict
        if self.model.requests_probabilities and predictor.has_separate_probabilities:
            predict = predictor.predict_with_probabilities
        try:
            value = predict(inputs)
        except SensorRobustError:
            raise
        except (Exception, SystemExit) as error:
            message = f"{self.model.name} raised {error!r} on inputs of shape {inputs.shape}."
            if not self.model.window:
                message += " If it takes several rows per prediction, set `window`."
            raise SensorRobustError(message) from error
        return split_outputs(value, self.model, self.truth)
