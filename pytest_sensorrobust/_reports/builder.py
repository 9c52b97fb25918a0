"""Build one report from the verdicts of a run."""

import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from msgspec.structs import replace

from .._types.verdict import REPORT_FORMAT, Relaxation, Report, Verdict

_LIBRARIES = ("pytest-sensorrobust", "pytest", "hypothesis", "numpy", "pandas", "scikit-learn", "torch", "onnxruntime")
_ABSOLUTE_DIRECTORY_PATTERN = re.compile(r"""(?<![^\s'"=(])(?:[A-Za-z]:\\|/)(?:[^\s/\\'"]+[/\\])+""")


def build_report(
    verdicts: list[Verdict],
    error_messages: list[str],
    *,
    passed: bool,
    seed: int,
    root: Path,
    include_versions: bool,
    relaxations: Sequence[Relaxation] = (),
) -> Report:
    """Build the report. Reports are shared, so paths in messages become relative to `root`, or bare file names."""

    def strip_absolute_paths(text: str) -> str:
        if root.name:
            text = text.replace(f"{root}/", "")
        return _ABSOLUTE_DIRECTORY_PATTERN.sub("", text)

    if not passed and not error_messages and all(verdict.status in ("passed", "skipped") for verdict in verdicts):
        error_messages = ["The pytest run failed outside the sensor checks."]
    return Report(
        format=REPORT_FORMAT,
        passed=passed,
        seed=seed,
        checks=[
            replace(verdict, message=verdict.message and strip_absolute_paths(verdict.message)) for verdict in verdicts
        ],
        problems=list(dict.fromkeys(map(strip_absolute_paths, error_messages))),
        relaxations=list(relaxations),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=_get_library_versions() if include_versions else {},
    )


def _get_library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions
