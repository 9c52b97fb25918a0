"""Load a shared library in worker processes. `worker` documents the protocol."""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_sensorrobust.plugin_api import SensorRobustError

from . import worker

SIGNATURE = "`void predict(const float *inputs, float *outputs)`"


class _Worker:
    """A subprocess that runs one session at a time. It exits when this object is garbage-collected."""

    def __init__(self, arguments: list[str], inherited_fds: list[int]) -> None:
        command = [sys.executable, "-I", "-S", worker.__file__, *arguments]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=inherited_fds)
        weakref.finalize(self, _stop_process, self.process)
        self.is_reusable = False
        """Whether its session awaits a job. It is false after a crash or an interrupted request."""

    def fetch_response(self, request: bytes) -> Any:
        assert self.process.stdin and self.process.stdout
        self.is_reusable = False
        try:
            self.process.stdin.write(request)
            self.process.stdin.flush()
            response = pickle.load(self.process.stdout)
        except EOFError, OSError:
            return self.process.wait()
        self.is_reusable = isinstance(response, bytes | list)
        return response


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # Leaving the block closes the pipes and waits.
        pass


class WorkerPool:
    """The workers for one library file, which outlive their sessions because Python is slow to start."""

    def __init__(self, path: Path, symbol_names: list[str]) -> None:
        self.library_name = path.name
        self._inherited_fds = []
        library_fd = -1
        if hasattr(os, "fork"):  # Every session loads this file, even after a rebuild has replaced it.
            library_fd = os.open(path, os.O_RDONLY)
            weakref.finalize(self, os.close, library_fd)
            self._inherited_fds.append(library_fd)
        self._arguments = [str(path), str(library_fd), *symbol_names]
        self._idle_workers: list[_Worker] = []

    def acquire_worker(self) -> _Worker:
        """Return a worker that has no session."""
        with suppress(IndexError):
            idle_worker = self._idle_workers.pop()
            idle_worker.fetch_response(pickle.dumps(None))
            # Ctrl-C in a notebook terminates idle workers too. Without `os.fork`, a worker exits with its session.
            if idle_worker.process.poll() is None:
                return idle_worker
        return _Worker(self._arguments, self._inherited_fds)

    def release_worker(self, used_worker: _Worker) -> None:
        if used_worker.is_reusable:
            self._idle_workers.append(used_worker)


class Session:
    """One load of the library, whose state carries over from job to job. It ends when it is garbage-collected."""

    def __init__(self, pool: WorkerPool) -> None:
        self._library_name = pool.library_name
        self._worker = pool.acquire_worker()
        weakref.finalize(self, pool.release_worker, self._worker)
        self.exported_symbols: list[str] = self._fetch_response(worker.START_SESSION)

    def run_job(self, job: dict[str, Any]) -> bytes:
        output: bytes = self._fetch_response(pickle.dumps(job))
        return output

    def _fetch_response(self, request: bytes) -> Any:
        """Return the response to `request`. Raise if the library failed to load or crashed."""
        response = self._worker.fetch_response(request)
        if isinstance(response, str):
            raise SensorRobustError(
                f"{self._library_name} cannot be loaded: {response}. Build it for this machine, not for the target "
                "device, and link its dependencies: cc -shared -fPIC model.c -o model.so -lm"
            )
        if isinstance(response, int):
            cause = f"exit({response})"
            with suppress(ValueError):
                cause = signal.Signals(-response).name
            raise SensorRobustError(
                f"{self._library_name} crashed ({cause}). Check that it reads exactly as many inputs as it is passed, "
                f"and that its function has the signature {SIGNATURE}."
            )
        return response
