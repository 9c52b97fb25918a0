"""Separate plugin frames from user frames, to shorten tracebacks and to find the origin of a skip."""

import traceback
from collections.abc import Iterable, Iterator
from itertools import takewhile
from types import TracebackType

import pytest

from .._types.errors import GateFailure, SensorRobustError

# The hooks wrap every test, so their frames precede the user's and do not count as plugin frames.
_HOOKS_MODULE = f"{__package__}.hooks"


def _get_module_name(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__"))


def _is_plugin_frame(entry: TracebackType) -> bool:
    module_name = _get_module_name(entry)
    if module_name == _HOOKS_MODULE:
        return False
    return module_name.startswith(("pytest_sensorrobust", "sensorrobust_", "importlib"))


def _iter_entries(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _build_traceback(entries: Iterable[TracebackType]) -> TracebackType | None:
    head = None
    for entry in reversed(list(entries)):
        head = TracebackType(head, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return head


def convert_nested_skip_to_error(call: pytest.CallInfo[None]) -> None:
    """Replace a skip or xfail from code that the plugin calls, such as a model, by an error. Only tests may skip."""
    if call.excinfo is None or not call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
        return
    module_names = {_get_module_name(entry) for entry in _iter_entries(call.excinfo.tb)} - {_HOOKS_MODULE}
    if any(module_name.startswith("pytest_sensorrobust.") for module_name in module_names):
        skip_reason = str(call.excinfo.value).rstrip(".")
        error = SensorRobustError(
            f"The model, or code that supplies its inputs, tried to skip the check: {skip_reason}. "
            "Install the missing dependency, or remove that call to pytest."
        )
        error.__cause__ = call.excinfo.value
        call.excinfo = pytest.ExceptionInfo.from_exception(error.with_traceback(call.excinfo.tb))


def hide_plugin_frames(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Remove plugin frames from a GateFailure or SensorRobustError. Other errors may be plugin bugs, and keep them."""
    error = call.excinfo and call.excinfo.value
    if not isinstance(error, GateFailure | SensorRobustError) or item.config.getoption("fulltrace"):
        return
    cause = error.__cause__
    if cause:
        cause_entries = _iter_entries(cause.__traceback__)
        cause.__traceback__ = _build_traceback(entry for entry in cause_entries if not _is_plugin_frame(entry))
    user_entries = takewhile(lambda entry: not _is_plugin_frame(entry), _iter_entries(error.__traceback__))
    user_traceback = _build_traceback(user_entries)
    if call.when == "setup":  # A fixture failed to load something, so the test has no line to show.
        error = pytest.fail.Exception(format_error(error), pytrace=False)
    call.excinfo = pytest.ExceptionInfo.from_exception(error.with_traceback(user_traceback))


def format_error(error: BaseException) -> str:
    """Return the message of `error`, followed by the traceback of its cause if user code raised one."""
    cause = error.__cause__
    if cause is None or cause.__traceback__ is None:
        return str(error)
    return f"{error}\n\n{''.join(traceback.format_exception(cause, chain=False))}"
