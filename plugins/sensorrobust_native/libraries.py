"""Call a shared library's prediction function in worker processes."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, SensorRobustError

from .sessions import SIGNATURE, Session, WorkerPool

_MANGLED_RESET_NAME = "_Z5resetv"
_MAX_DETECTED_OUTPUTS = 1024
_MAX_DETECTION_SAMPLES = 1024
_ROWS_PER_JOB = 25_600  # Bounds the memory that the copies of the inputs take.
_PADDING_BYTES = 65_536  # After the inputs and the outputs, for a library that overruns a buffer.
_UNWRITTEN_SENTINEL = -1  # The workers fill the outputs with this int32, whose bits are a float32 NaN.


class LibraryPredictor(Predictor):
    """Runs each evaluation, or each segment for window = "full", in order on a single load of the library.

    State that shows only after many calls, such as a counter that overflows, then affects the outputs as on a device.
    """

    kind = "shared library"
    dtype = np.float32
    rows_per_batch = min_split_samples = sys.maxsize  # Parallel batches would each start from the initial state.

    def __init__(self, path: Path, request: ModelRequest) -> None:
        request.require_cpu("A shared library")
        request.require_trust(path, "a shared library")
        self._path = path.resolve()
        self._function_name, self._output_count = request.keys.function, request.keys.outputs
        self._window, self._output_roles = request.window, request.output_roles or ()
        # All windows may not fit in memory at once, so they arrive as serial batches, which share a `clone`.
        self.thread_safe = not isinstance(self._window, int)
        if self._window == "full" and request.features_first:
            raise SensorRobustError(
                'layout = "features first" cannot be used with window = "full", because a shared library is called '
                "once for each row. Remove `layout`."
            )
        self._pool = WorkerPool(self._path, [self._function_name, "reset", _MANGLED_RESET_NAME])
        exported_symbols = Session(self._pool).exported_symbols
        if self._function_name not in exported_symbols:
            raise SensorRobustError(
                f"{path.name} does not export `void {self._function_name}(const float *inputs, float *outputs)`. Set "
                '`function` in [model] to its name. It must not be `static`, and in C++ it needs `extern "C"`.'
            )
        if _MANGLED_RESET_NAME in exported_symbols and "reset" not in exported_symbols:
            raise SensorRobustError(
                f'The `reset` of {path.name} has C++ linkage, so it would never be called. Add `extern "C"`.'
            )
        if self._window == "full" and "reset" not in exported_symbols:
            raise SensorRobustError(
                f'{path.name} does not export `void reset(void)`, which window = "full" calls first. Add it.'
            )
        self.inputs = f"float32, to {self._function_name}()"
        self.outputs = f"float32 [{self._output_count or 'as many as it writes'}]"

    def clone(self) -> Predictor:
        if self.thread_safe:
            return self
        return _SessionPredictor(self, Session(self._pool))

    def predict(self, inputs: NDArray[Any]) -> NDArray[Any]:
        return self.predict_in_session(Session(self._pool), inputs)

    def predict_in_session(self, session: Session, inputs: NDArray[Any]) -> NDArray[Any]:
        is_full_window = self._window == "full"
        samples = inputs[0] if is_full_window else inputs
        is_detecting_outputs = self._output_count is None
        if self._output_count is None:
            self._output_count = self._detect_output_count(samples)
        # The extra slot detects a library that writes too many outputs.
        output = self._call_library(session, samples, self._output_count + 1)
        is_written = output.view(np.int32) != _UNWRITTEN_SENTINEL
        if is_written[:, -1].any():
            raise SensorRobustError(
                f"{self._path.name} writes more than {self._output_count} output(s). If it takes doubles, wrap it as "
                f"{SIGNATURE}. Otherwise set `outputs` to the output count."
            )
        if is_detecting_outputs and not is_full_window and not is_written.any():
            raise SensorRobustError(
                f"{self._path.name} writes no output. If it returns its value, wrap it as {SIGNATURE}. If it "
                "accumulates into its outputs, initialise them to 0."
            )
        if is_full_window:
            return output[None, :, :-1]
        return output[:, :-1]

    def _detect_output_count(self, samples: NDArray[Any]) -> int:
        # A flagged row may leave every output but its flag unwritten.
        sample_count = _MAX_DETECTION_SAMPLES if "fault" in self._output_roles else 1
        output = self._call_library(Session(self._pool), samples[:sample_count], _MAX_DETECTED_OUTPUTS)
        written_indices = np.flatnonzero((output.view(np.int32) != _UNWRITTEN_SENTINEL).any(axis=0))
        output_count = int(written_indices.max(initial=0)) + 1
        if self._output_roles[:1] == ("fault",) and output[:, 0].all():  # Every row is flagged, as during a warm-up.
            return max(output_count, len(self._output_roles))
        return output_count

    def _call_library(self, session: Session, samples: NDArray[Any], slot_count: int) -> NDArray[Any]:
        outputs = []
        for start in range(0, len(samples), _ROWS_PER_JOB):
            job_samples = samples[start : start + _ROWS_PER_JOB]
            job = {
                "function": self._function_name,
                "inputs": job_samples.astype(np.float32, copy=False).tobytes(),
                "sample_count": len(job_samples),
                "output_stride": 4 * slot_count,
                "padding_bytes": _PADDING_BYTES,
                "reset_per_sample": isinstance(self._window, int),
            }
            outputs.append(session.run_job(job))
        return np.frombuffer(b"".join(outputs), np.float32).reshape(len(samples), slot_count)


class _SessionPredictor(Predictor):
    """Runs all of its batches in one session."""

    dtype = np.float32

    def __init__(self, library: LibraryPredictor, session: Session) -> None:
        self._library = library
        self._session = session

    def predict(self, inputs: NDArray[Any]) -> NDArray[Any]:
        return self._library.predict_in_session(self._session, inputs)
