import os
import subprocess
import sys

import pytest


@pytest.fixture
def install_example(copy_example, monkeypatch, tmp_path):
    """Install an example plugin for subprocesses, and remove its module from the copied directory."""

    def install_plugin(name):
        project_directory = copy_example(name)
        pip_arguments = [
            "install",
            "--quiet",
            "--no-index",
            "--no-deps",
            "--no-build-isolation",
            f"--target={tmp_path}",
        ]
        subprocess.run([sys.executable, "-m", "pip", *pip_arguments, project_directory], check=True)
        (project_directory / f"{name}.py").unlink()
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        return project_directory

    return install_plugin
