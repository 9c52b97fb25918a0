import os
import subprocess
import sys
from contextlib import suppress

import pytest

pty = pytest.importorskip("pty")


def test_progress_counter_is_shown_only_on_a_terminal(project):
    project.write_spec(model='path = "models:get_first_channel"')
    project.write_file(
        "conftest.py", "from pytest_sensorrobust._pytest import progress\nprogress._INITIAL_DELAY_SECONDS = 0"
    )
    controller_fd, terminal_fd = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "pytest"], stdin=subprocess.DEVNULL, stdout=terminal_fd):
        os.close(terminal_fd)
        output = b""
        with suppress(OSError), os.fdopen(controller_fd, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                output += chunk
    assert b" 1/13 points" in output
    assert "1/13" not in project.pytester.runpytest_subprocess().stdout.str()
