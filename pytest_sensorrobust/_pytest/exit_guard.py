"""Fail a run whose process exits before pytest has finished, as when a model's C code calls `exit(0)`."""

import atexit
import ctypes
import os
import sys
from contextlib import nullcontext
from typing import NoReturn

import pytest


class ExitGuard:
    """Intercepts `os._exit` and, with glibc, `exit` and `quick_exit`. Nothing can intercept C's `_exit`."""

    def __init__(self, config: pytest.Config) -> None:
        self._capture = config.pluginmanager.get_plugin("capturemanager")
        self._process_id = os.getpid()
        self._is_installed = False
        self._original_exit = os._exit
        self._libc = _load_glibc()
        self._c_handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._handle_c_exit)
        self._dso_handle = ctypes.cast(self._c_handler, ctypes.c_void_p)  # Any unique address identifies the handlers.

    def install_handlers(self) -> None:
        self._is_installed = True
        os._exit = self._handle_os_exit
        if self._libc:
            self._libc["__cxa_atexit"](self._c_handler, None, self._dso_handle)
            self._libc["__cxa_at_quick_exit"](self._c_handler, self._dso_handle)
        # C handlers run after the interpreter is finalised, where a Python callback would crash.
        atexit.register(self.remove_handlers)

    def remove_handlers(self) -> None:
        if not self._is_installed:
            return
        self._is_installed = False
        atexit.unregister(self.remove_handlers)
        if os._exit == self._handle_os_exit:
            os._exit = self._original_exit
        if self._libc:
            self._libc["__cxa_finalize"](self._dso_handle)  # It calls the `exit` handler, and unregisters both.

    @property
    def _is_guarding(self) -> bool:
        return self._is_installed and os.getpid() == self._process_id  # A forked child's exit status is its own.

    def _handle_os_exit(self, status: int) -> NoReturn:
        if self._is_guarding and status % 256 == 0:  # The parent process receives only the low byte.
            self._exit_with_failure(f"os._exit({status})")
        self._original_exit(status)

    def _handle_c_exit(self, argument: int | None) -> None:
        if self._is_guarding:
            self._exit_with_failure("exit() in native code")

    def _exit_with_failure(self, call_description: str) -> NoReturn:
        location = os.environ.get("PYTEST_CURRENT_TEST", "no test")
        try:
            with self._capture.global_and_fixture_disabled() if self._capture else nullcontext():
                print(
                    f"\nsensorrobust: {call_description} terminated pytest while running {location}, so the run "
                    "fails. Make that code return an error instead.",
                    file=sys.stderr,
                    flush=True,
                )
        finally:
            self._original_exit(int(pytest.ExitCode.TESTS_FAILED))


def _load_glibc() -> ctypes.CDLL | None:
    """Return None for another C library. musl, for example, cannot unregister a handler."""
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)
    return libc if hasattr(libc, "gnu_get_libc_version") else None
