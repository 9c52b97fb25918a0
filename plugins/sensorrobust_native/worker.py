"""A program that calls a shared library through ctypes, so that a crash or an `exit(0)` cannot terminate pytest.

It has few imports, because it starts once for each thread. A session is one load of the library, in a forked process.
This process never loads it, because the threads that a library starts on load would not survive a fork. Without
`os.fork`, the program runs one session itself and exits.

    stdin                  stdout, pickled
    START_SESSION          The exported symbols as a list, or the load error as a string
    A pickled job          Its output as bytes
    A pickled None         The session's exit code, which also replaces any other response after a crash
"""

import ctypes
import mmap
import os
import pickle
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

START_SESSION = b"\0"


def run_job(library: ctypes.CDLL, job: dict, *, is_first_job: bool) -> bytes:  # type: ignore[type-arg]
    """Predict each sample of `job`, and return the outputs."""
    predict, reset = library[job["function"]], getattr(library, "reset", lambda: None)
    predict.argtypes, predict.restype = [ctypes.c_void_p, ctypes.c_void_p], None
    input_stride, output_stride = len(job["inputs"]) // job["sample_count"], job["output_stride"]
    output_bytes = job["sample_count"] * output_stride
    input_buffer = ctypes.create_string_buffer(job["inputs"] + b"\xff" * job["padding_bytes"])
    output_buffer = mmap.mmap(-1, output_bytes + job["padding_bytes"])
    output_buffer[:] = b"\xff" * len(output_buffer)
    input_start = ctypes.addressof(input_buffer)
    output_start = ctypes.addressof(ctypes.c_char.from_buffer(output_buffer))
    input_addresses = range(input_start, input_start + len(job["inputs"]), input_stride)
    output_addresses = range(output_start, output_start + output_bytes, output_stride)
    if is_first_job:
        reset()
    if job["reset_per_sample"]:
        for addresses in zip(input_addresses, output_addresses, strict=True):
            reset()
            predict(*addresses)
    else:
        list(map(predict, input_addresses, output_addresses))
    return output_buffer[:output_bytes]


def run_session(library_path: str, symbol_names: tuple[str, ...], send_response: Callable[[object], None]) -> None:
    """Load the library, and run jobs on it until None arrives."""
    try:
        # Unlike CDLL, PyDLL does not release the GIL on each call. Without RTLD_DEEPBIND, the library's calls to its
        # own `expf` would resolve to the host's.
        library = ctypes.PyDLL(library_path, getattr(os, "RTLD_DEEPBIND", ctypes.DEFAULT_MODE))
    except OSError as error:
        send_response(str(error))
        return
    send_response([name for name in symbol_names if hasattr(library, name)])
    for job_index, job in enumerate(iter(lambda: pickle.load(sys.stdin.buffer), None)):
        send_response(run_job(library, job, is_first_job=job_index == 0))


def run_in_fork(function: Callable[[], None]) -> int | None:
    """Call `function` in a child process. Return its exit code, or None if stdin was closed."""
    read_fd, write_fd = os.pipe()  # `read_fd` hangs up when the child exits.
    child_pid = os.fork()
    if child_pid == 0:
        try:
            function()
        finally:
            os._exit(0)
    os.close(write_fd)
    poller = select.poll()
    poller.register(read_fd, select.POLLHUP)
    poller.register(0, select.POLLHUP)
    is_stdin_closed = 0 in dict(poller.poll())
    if is_stdin_closed:  # The library may never return.
        os.kill(child_pid, signal.SIGKILL)
    os.close(read_fd)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    return None if is_stdin_closed else exit_code


def select_library_path(library_path: str, library_fd: int) -> str:
    """Return a path of the file `library_fd`, which a rebuild may have replaced at `library_path`."""
    with suppress(FileNotFoundError):
        if os.path.samestat(os.stat(library_path), os.fstat(library_fd)):  # noqa: PTH116 (pathlib is slow to import)
            return library_path  # Dependencies may be located relative to it, through $ORIGIN.
    return f"/dev/fd/{library_fd}"


def serve_sessions(library_path: str, library_fd: str, *symbol_names: str) -> None:
    """Run sessions until stdin closes."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    response_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Redirect stdout to stderr, so that the library's prints cannot corrupt the responses.

    def send_response(response: object) -> None:
        pickle.dump(response, response_stream)
        response_stream.flush()

    while os.read(0, 1) == START_SESSION:  # Unbuffered, so that it cannot consume a session's jobs.
        if not hasattr(os, "fork"):
            with suppress(EOFError):
                run_session(library_path, symbol_names, send_response)
            return
        exit_code = run_in_fork(
            lambda: run_session(select_library_path(library_path, int(library_fd)), symbol_names, send_response)
        )
        if exit_code is None:
            return
        send_response(exit_code)


if __name__ == "__main__":
    serve_sessions(*sys.argv[1:])
