"""Remove the reports of an earlier run, so that none outlives a run that crashes."""

from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

import pytest

from .._types.errors import SensorRobustError
from .options import (
    FIRST_RELEASE_OPTION,
    OptionValue,
    get_first_release_path,
    get_option_values,
    get_report_paths,
    is_report,
)
from .private_api import read_ini_file_value


class _ReportOutput(NamedTuple):
    option: str
    report_format: str
    path: Path


def remove_old_reports(config: pytest.Config, arguments: Namespace) -> None:
    """Delete the report at each output path, even if other options are invalid. Raise for any other file there."""
    report_paths = get_report_paths(config, arguments)
    first_release_path = get_first_release_path(config, arguments)
    if not (report_paths or first_release_path):
        return
    from .._reports.output_files import REPORT_SIGNATURES, Outputs

    reference_paths = _get_reference_paths(config, arguments)
    protected_paths = _get_protected_paths(config, arguments)
    reports = [
        _ReportOutput(f"--sensor-{report_format}", report_format, path) for report_format, path in report_paths.items()
    ]
    error_messages = []
    if first_release_path:
        report_paths_in_use = [first_release_path, *filter(is_report, reference_paths)]
        existing_paths = [path for path in report_paths_in_use if Outputs.is_non_empty_file(path)]
        resolved_path = first_release_path.resolve()
        reference_paths = [path for path in reference_paths if path.resolve() != resolved_path]
        reports = [
            report for report in reports if report.report_format != "json" or report.path.resolve() != resolved_path
        ]
        if existing_paths:
            error_messages.append(
                f"{existing_paths[0]} exists, so this is not a first release. Remove {FIRST_RELEASE_OPTION} to "
                "compare with that report. If it is outdated, or its model was never released, delete it."
            )
            protected_paths.append(first_release_path)
        else:
            reports.insert(0, _ReportOutput(FIRST_RELEASE_OPTION, "json", first_release_path))

    outputs = Outputs([*protected_paths, *reference_paths])
    for report in reports:
        try:
            outputs.reserve_path(report.path, REPORT_SIGNATURES[report.report_format], create_directory=True)
            outputs.remove_file(report.path)
        except SensorRobustError as error:
            error_messages.append(f"{report.option}: {error}")
    if error_messages:
        raise pytest.UsageError(*error_messages)


def _get_reference_paths(config: pytest.Config, arguments: Namespace) -> list[Path]:
    """Return the `--sensor-compare` paths, and the ini file's, which is protected even if `-o` overrides it."""
    paths = [value.path for value in get_option_values(config, arguments, "compare")]
    ini_value = read_ini_file_value(config, "sensor_compare")
    if config.inipath and ini_value:
        texts = ini_value if isinstance(ini_value, list) else str(ini_value).splitlines()
        paths += [OptionValue(str(text).strip(), config.inipath.parent).path for text in texts if str(text).strip()]
    return paths


def _get_protected_paths(config: pytest.Config, arguments: Namespace) -> list[Path]:
    """Return the paths of the models, the specs and the JUnit report."""
    paths = [value.path for name in ("model", "spec") for value in get_option_values(config, arguments, name)]
    junit_path = getattr(arguments, "xmlpath", None)
    if junit_path:
        paths.append(config.invocation_params.dir / junit_path)
    return paths
