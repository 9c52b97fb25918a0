"""The thread pool that runs models. Each worker uses one core, on a batch that fits in that core's cache."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import cache, lru_cache, partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8  # Further threads would mostly wait for the GIL.
_POLL_INTERVAL_SECONDS = 0.2
_process_count = 1

type _JobQueue = SimpleQueue[tuple[Future[Any], Callable[[], Any], ThreadpoolController] | None]
"""The pending jobs of one pool. None is the sentinel that stops its workers."""


class _Pool(NamedTuple):
    job_queue: _JobQueue
    controller: ThreadpoolController


def set_process_count(process_count: int) -> None:
    """Set the number of processes of this run that share the machine's cores."""
    global _process_count
    _process_count = process_count


def get_thread_count() -> int:
    """Return the number of threads that this process may use. OMP_NUM_THREADS is an upper bound."""
    core_count = os.process_cpu_count() or 1
    thread_count = min(core_count // _process_count, _MAX_THREADS)
    requested_count = os.environ.get("OMP_NUM_THREADS", "")
    if requested_count.isdecimal():
        thread_count = min(thread_count, int(requested_count))
    return max(1, thread_count)


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Return a controller for the loaded numerical libraries.

    `module_count` is the cache key: the search takes milliseconds, and only an import loads a new library.
    """
    return ThreadpoolController()


@cache
def _get_job_queue(thread_count: int, process_id: int) -> _JobQueue:
    """Return the queue of a pool of `thread_count` workers, which the first call starts.

    `process_id` is in the cache key because threads do not survive a fork. The workers are daemon threads because
    the interpreter would wait at exit for a hung `ThreadPoolExecutor` thread.
    """
    job_queue: _JobQueue = SimpleQueue()
    for _ in range(thread_count):
        threading.Thread(target=_run_worker, args=(job_queue,), name="sensorrobust", daemon=True).start()
    return job_queue


def _run_worker(job_queue: _JobQueue) -> None:
    applied_controller = None
    for future, job, controller in iter(job_queue.get, None):
        if future.set_running_or_notify_cancel():
            try:
                # OpenMP's limit is per thread, and no other code runs on this one, so it is never restored.
                if controller is not applied_controller:
                    applied_controller = controller
                    controller.select(user_api="openmp").limit(limits=1)
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
        del future, job
    job_queue.put(None)  # Pass the sentinel to the next worker.


def _wait_until_done[T](future: Future[T]) -> Future[T]:
    while not future.done():
        with suppress(TimeoutError):  # A wait without a timeout would miss a Ctrl-C that arrives just as it starts.
            future.exception(timeout=_POLL_INTERVAL_SECONDS)
    return future


class BatchExecutor:
    """Runs one model's batches: in the thread pool if `parallel`, else on the caller's thread."""

    def __init__(self, *, parallel: bool) -> None:
        self._parallel = parallel
        self._pending_futures: list[Future[Any]] = []
        self._pool: _Pool | None = None
        self._is_active = False

    @contextmanager
    def execution_context(self) -> Iterator[None]:
        """Limit the numerical libraries' internal threads. On exit, cancel or wait for the pending jobs."""
        if self._is_active or not (self._parallel or _process_count > 1):
            yield
            return
        thread_count = get_thread_count()
        controller = _get_controller(len(sys.modules))
        self._is_active = True
        if self._parallel and thread_count > 1:
            self._pool = _Pool(_get_job_queue(thread_count, os.getpid()), controller)
        with ExitStack() as stack:
            stack.enter_context(controller.limit(limits=1 if self._parallel else thread_count))
            stack.push(lambda error_type, *_: self._finish_jobs(error_type))
            yield

    def _finish_jobs(self, error_type: type[BaseException] | None) -> None:
        """Cancel the queued jobs, and wait for the running ones unless `error_type` is an interrupt."""
        running_futures = [future for future in self._pending_futures if not (future.done() or future.cancel())]
        pool = self._pool
        self._pool, self._pending_futures, self._is_active = None, [], False
        try:
            if error_type is None or issubclass(error_type, Exception | GeneratorExit):
                for future in running_futures:
                    _wait_until_done(future)
        finally:
            # After Ctrl-C or a timeout, a job may never return, so later jobs get a new pool.
            if pool and not all(future.done() for future in running_futures):
                pool.job_queue.put(None)
                _get_job_queue.cache_clear()

    def submit_job[T](self, job: Callable[[], T]) -> Callable[[], T]:
        """Return a function that waits for the result of `job`. Without a pool, that function runs `job` itself."""
        if self._pool is None:
            return job
        future: Future[T] = Future()
        while self._pending_futures and self._pending_futures[0].done():
            del self._pending_futures[0]
        self._pending_futures.append(future)
        self._pool.job_queue.put((future, partial(copy_context().run, job), self._pool.controller))
        return lambda: _wait_until_done(future).result()
