"""Write all of a run's reports, or none."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from .._types.errors import SensorRobustError
from .._types.verdict import Report
from .markdown import render_markdown
from .output_files import REPORT_SIGNATURES, Outputs


def _render_report(report_format: str, report: Report) -> str:
    if report_format == "html":
        from .html import render_html  # Deferred, because matplotlib is slow to import.

        return render_html(report)
    if report_format == "markdown":
        return render_markdown(report)
    report_data = msgspec.to_builtins(report)
    for check in report_data["checks"]:
        del check["figures"]
    return msgspec.json.format(msgspec.json.encode(report_data), indent=1).decode() + "\n"


def write_reports(report: Report, paths: Iterable[tuple[str, Path]]) -> None:
    """Write each (format, path) pair in `paths`. An error fails the run, so it removes all of these reports."""
    outputs = Outputs()
    content_by_path: dict[Path, bytes] = {}
    try:
        for report_format, path in paths:
            # The path was validated at start-up, but a test may have created a file there since.
            outputs.reserve_path(path, REPORT_SIGNATURES[report_format], create_directory=True)
            content_by_path[path] = _render_report(report_format, report).encode()
        for path, content in content_by_path.items():
            outputs.write_file(path, content)
    except BaseException as error:
        for reserved_path in content_by_path:
            with suppress(SensorRobustError):
                outputs.remove_file(reserved_path)
        if not isinstance(error, Exception):
            raise
        if isinstance(error, SensorRobustError):
            reason = str(error)
        else:
            reason = f"Cannot write {path}: {error!r}."
        raise SensorRobustError(f"{reason} No report was kept.") from error
